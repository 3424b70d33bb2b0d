package login

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// jaas is one login module with its options, as sasl.jaas.config gives it:
//
//	org.apache.kafka.common.security.plain.PlainLoginModule required username="u" password="p";
type jaas struct {
	module  string
	options map[string]string
}

// parseJAAS reads what Java reads, and also a line without its last semicolon.
// Its errors never quote the text, any part of which may be a password.
func parseJAAS(text string) (jaas, error) {
	words, err := jaasWords(text)
	if err != nil {
		return jaas{}, err
	}
	if end := slices.Index(words, jaasWord{";", true}); end >= 0 {
		if end < len(words)-1 {
			return jaas{}, errors.New("text follows the semicolon, and Kafka takes one login module only")
		}
		words = words[:end]
	}
	flags := []string{"required", "requisite", "sufficient", "optional"}
	if len(words) < 2 || words[0].mark || !slices.Contains(flags, strings.ToLower(words[1].text)) {
		return jaas{}, errors.New("it must start with a login module's class and the word required")
	}
	out := jaas{module: words[0].text, options: map[string]string{}}
	for i, option := range slices.Collect(slices.Chunk(words[2:], 3)) {
		if len(option) < 3 || option[0].mark || option[1] != (jaasWord{"=", true}) || option[2].mark {
			return jaas{}, fmt.Errorf(`option %d is not of the form name="value"`, i+1)
		}
		out.options[option[0].text] = option[2].text
	}
	return out, nil
}

// jaasWord is a name or a value, or else a mark: = or ;.
type jaasWord struct {
	text string
	mark bool
}

func jaasWords(text string) ([]jaasWord, error) {
	var words []jaasWord
	for {
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
		var word jaasWord
		switch {
		case text == "":
			return words, nil
		case strings.HasPrefix(text, "//"):
			_, text, _ = strings.Cut(text, "\n")
			continue
		case strings.HasPrefix(text, "/*"):
			_, text, _ = strings.Cut(text[2:], "*/")
			continue
		case text[0] == '=' || text[0] == ';':
			word, text = jaasWord{text[:1], true}, text[1:]
		case text[0] == '"' || text[0] == '\'':
			var closed bool
			if word.text, text, closed = jaasQuoted(text); !closed {
				return nil, errors.New("a quotation mark is never closed")
			}
		default:
			end := strings.IndexFunc(text+" ", func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`=;"'`, r) })
			word.text, text = text[:end], text[end:]
			if strings.ContainsAny(word.text, "“”‘’") {
				return nil, errors.New(`it has curly quotation marks, as a word processor makes them: use "`)
			}
		}
		words = append(words, word)
	}
}

// jaasQuoted reads the string that text starts with, by the rules of Java's StreamTokenizer.
func jaasQuoted(text string) (value, rest string, closed bool) {
	var out strings.Builder
	for i := 1; i < len(text); i++ {
		switch c := text[i]; {
		case c == text[0]:
			return out.String(), text[i+1:], true
		case c != '\\' || i+1 == len(text):
			out.WriteByte(c)
		default:
			escaped, n := jaasEscape(text[i+1:])
			out.WriteString(escaped)
			i += n
		}
	}
	return "", "", false
}

// jaasEscape returns what the text after a backslash stands for, and its length.
func jaasEscape(text string) (string, int) {
	for n := min(3, len(text)); n > 0; n-- {
		if code, err := strconv.ParseUint(text[:n], 8, 8); err == nil {
			return string(rune(code)), n
		}
	}
	if i := strings.IndexByte("abfnrtv", text[0]); i >= 0 {
		return "\a\b\f\n\r\t\v"[i : i+1], 1
	}
	return text[:1], 1
}
