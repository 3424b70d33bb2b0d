// Package lex splits SQL into tokens. The server checks all SQL: these only serve to
// find the clauses of a definition, and the names that an expression uses.
package lex

import (
	"regexp"
	"slices"
	"strings"

	"sluice/infra/clickhouse/internal/quote"
)

// Token is a word, a quoted name, a string or one other character.
type Token struct {
	// Text has no quotes or escapes.
	Text string
	// Quote is the mark that the token was in, or 0.
	Quote byte
	// Depth counts the brackets around the token. A bracket is outside itself.
	Depth int
	// raw is the token as it was written, with the space and comments before it.
	raw string
}

// Tokens is a run of SQL.
type Tokens []Token

var (
	gap     = regexp.MustCompile(`^(?:\s+|\x{feff}|(?:--|#[ !]|//)[^\n]*|(?s:/\*.*?\*/))*`)
	lexeme  = regexp.MustCompile("^(?s:\\w+|'(?:[^'\\\\]|\\\\.|'')*'|`(?:[^`\\\\]|\\\\.|``)*`|\"(?:[^\"\\\\]|\\\\.|\"\")*\"|\\$\\$.*?\\$\\$|.)")
	escapes = regexp.MustCompile(`(?s)\\.`)
)

// Split gives the tokens of a text.
func Split(sql string) Tokens {
	var out Tokens
	for depth := 0; ; {
		skipped := len(gap.FindString(sql))
		text := lexeme.FindString(sql[skipped:])
		if text == "" {
			return out
		}
		t := Token{Text: text, Depth: depth, raw: sql[:skipped+len(text)]}
		switch {
		case text == "(" || text == "[":
			depth++
		case text == ")" || text == "]":
			depth--
			t.Depth = depth
		case len(text) > 1 && strings.ContainsAny(text[:1], "'`\"$"):
			t.Quote, t.Text = text[0], unescape(text[1:len(text)-1], text[:1])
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

// Is says that the token is one of these keywords or characters.
func (t Token) Is(words ...string) bool {
	return t.Quote == 0 && slices.ContainsFunc(words, func(w string) bool { return strings.EqualFold(t.Text, w) })
}

// IsName says that the token can name a column, a table or a function.
func (t Token) IsName() bool {
	return t.Quote == '`' || t.Quote == '"' || t.Quote == 0 && quote.PlainName.MatchString(t.Text)
}

func (ts Tokens) String() string {
	var b strings.Builder
	for _, t := range ts {
		b.WriteString(t.raw)
	}
	return strings.TrimSpace(b.String())
}

// At is the token at an index, or an empty one past either end.
func (ts Tokens) At(i int) Token {
	if i < 0 || i >= len(ts) {
		return Token{}
	}
	return ts[i]
}

// Cut splits the run around the first of these keywords, in capitals as the server
// prints them, that is outside brackets.
func (ts Tokens) Cut(words ...string) (before, after Tokens, found bool) {
	for i, t := range ts {
		if t.Depth == ts[0].Depth && t.Quote == 0 && slices.Contains(words, t.Text) {
			return ts[:i], ts[i+1:], true
		}
	}
	return ts, nil, false
}

// Items splits the run at the commas that are outside brackets.
func (ts Tokens) Items() []Tokens {
	var out []Tokens
	for len(ts) > 0 {
		var item Tokens
		item, ts, _ = ts.Cut(",")
		out = append(out, item)
	}
	return out
}

// Inside is what the first pair of parentheses holds.
func (ts Tokens) Inside() Tokens {
	_, rest, _ := ts.Cut("(")
	for i, t := range rest {
		if t.Depth == ts[0].Depth {
			return rest[:i]
		}
	}
	return nil
}

// Calls lists the functions that the run calls.
func (ts Tokens) Calls() []string {
	var names []string
	for i, t := range ts {
		if t.IsName() && ts.At(i+1).Is("(") {
			names = append(names, t.Text)
		}
	}
	return names
}

// Names lists what may be columns. For a.b it gives a, b and a.b.
func (ts Tokens) Names() []string {
	var names []string
	for i, t := range ts {
		if !t.IsName() || ts.At(i+1).Is("(") || ts.At(i-1).Is("AS") {
			continue
		}
		name := t.Text
		names = append(names, name)
		for j := i; ts.At(j+1).Is(".") && ts.At(j+2).IsName(); j += 2 {
			name += "." + ts[j+2].Text
			names = append(names, name)
		}
	}
	return names
}

// Aliases gives, for each "expression AS name" at any depth, the expressions of
// that name, joined.
func (ts Tokens) Aliases() map[string]Tokens {
	out := map[string]Tokens{}
	for i, t := range ts {
		if !t.Is("AS") || !ts.At(i+1).IsName() {
			continue
		}
		start := i
		for start > 0 && (ts[start-1].Depth > t.Depth || ts[start-1].Depth == t.Depth && !ts[start-1].Is(",", "SELECT", "WITH", "FROM", "JOIN")) {
			start--
		}
		out[ts[i+1].Text] = append(out[ts[i+1].Text], ts[start:i]...)
	}
	return out
}
