package clickhouse

import (
	"regexp"
	"slices"
	"strings"
)

// The server checks all SQL. These tokens only serve to find the clauses of a
// definition, and the names and functions that an expression uses.

// token is a word, a quoted name, a string or one other character.
type token struct {
	// text has no quotes or escapes.
	text string
	// quote is the mark that the token was in, or 0.
	quote byte
	// depth counts the brackets around the token. A bracket is outside itself.
	depth int
	// raw is the token as it was written, with the space and comments before it.
	raw string
}

// tokens is a run of SQL.
type tokens []token

var (
	gap     = regexp.MustCompile(`^(?:\s+|\x{feff}|(?:--|#[ !]|//)[^\n]*|(?s:/\*.*?\*/))*`)
	lexeme  = regexp.MustCompile("^(?s:\\w+|'(?:[^'\\\\]|\\\\.|'')*'|`(?:[^`\\\\]|\\\\.|``)*`|\"(?:[^\"\\\\]|\\\\.|\"\")*\"|\\$\\$.*?\\$\\$|.)")
	escapes = regexp.MustCompile(`(?s)\\.`)
)

func lex(sql string) tokens {
	var out tokens
	for depth := 0; ; {
		skipped := len(gap.FindString(sql))
		text := lexeme.FindString(sql[skipped:])
		if text == "" {
			return out
		}
		t := token{text: text, depth: depth, raw: sql[:skipped+len(text)]}
		switch {
		case text == "(" || text == "[":
			depth++
		case text == ")" || text == "]":
			depth--
			t.depth = depth
		case len(text) > 1 && strings.ContainsAny(text[:1], "'`\"$"):
			t.quote, t.text = text[0], unescape(text[1:len(text)-1], text[:1])
		}
		out, sql = append(out, t), sql[len(t.raw):]
	}
}

func unescape(text, mark string) string {
	if !strings.Contains(text, `\`) {
		return strings.ReplaceAll(text, mark+mark, mark)
	}
	return escapes.ReplaceAllStringFunc(text, func(escape string) string {
		if i := strings.Index("ntr0bf", escape[1:]); i >= 0 {
			return "\n\t\r\x00\b\f"[i : i+1]
		}
		return escape[1:]
	})
}

// is says that the token is one of these keywords or characters.
func (t token) is(words ...string) bool {
	return t.quote == 0 && slices.ContainsFunc(words, func(w string) bool { return strings.EqualFold(t.text, w) })
}

func (t token) isName() bool {
	return t.quote == '`' || t.quote == '"' || t.quote == 0 && plainName.MatchString(t.text)
}

func (ts tokens) String() string {
	var b strings.Builder
	for _, t := range ts {
		b.WriteString(t.raw)
	}
	return strings.TrimSpace(b.String())
}

// at is the token at an index, or an empty one past either end.
func (ts tokens) at(i int) token {
	if i < 0 || i >= len(ts) {
		return token{}
	}
	return ts[i]
}

// cut splits the run around the first of these keywords, in capitals as the server
// prints them, that is outside brackets.
func (ts tokens) cut(words ...string) (before, after tokens, found bool) {
	for i, t := range ts {
		if t.depth == ts[0].depth && t.quote == 0 && slices.Contains(words, t.text) {
			return ts[:i], ts[i+1:], true
		}
	}
	return ts, nil, false
}

// items splits the run at the commas that are outside brackets.
func (ts tokens) items() []tokens {
	var out []tokens
	for len(ts) > 0 {
		var item tokens
		item, ts, _ = ts.cut(",")
		out = append(out, item)
	}
	return out
}

// inside is what the first pair of parentheses holds.
func (ts tokens) inside() tokens {
	_, rest, _ := ts.cut("(")
	for i, t := range rest {
		if t.depth == ts[0].depth {
			return rest[:i]
		}
	}
	return nil
}

// calls lists the functions that the run calls.
func (ts tokens) calls() []string {
	var names []string
	for i, t := range ts {
		if t.isName() && ts.at(i+1).is("(") {
			names = append(names, t.text)
		}
	}
	return names
}

// names lists what may be columns. For a.b it gives a, b and a.b.
func (ts tokens) names() []string {
	var names []string
	for i, t := range ts {
		if !t.isName() || ts.at(i+1).is("(") || ts.at(i-1).is("AS") {
			continue
		}
		name := t.text
		names = append(names, name)
		for j := i; ts.at(j+1).is(".") && ts.at(j+2).isName(); j += 2 {
			name += "." + ts[j+2].text
			names = append(names, name)
		}
	}
	return names
}

// aliases gives, for each "expression AS name" at any depth, the expressions of
// that name, joined.
func (ts tokens) aliases() map[string]tokens {
	out := map[string]tokens{}
	for i, t := range ts {
		if !t.is("AS") || !ts.at(i+1).isName() {
			continue
		}
		start := i
		for start > 0 && (ts[start-1].depth > t.depth || ts[start-1].depth == t.depth && !ts[start-1].is(",", "SELECT", "WITH", "FROM", "JOIN")) {
			start--
		}
		out[ts[i+1].text] = append(out[ts[i+1].text], ts[start:i]...)
	}
	return out
}
