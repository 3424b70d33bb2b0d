package scan

import (
	"strings"

	"sluice/coerce/internal/value"
)

const spaces = " \t\r\n"

// Literal reads an array, a tuple or a map as ClickHouse writes it in CSV and TSV:
// ['a'], (1,'b'), {'k':NULL}. A tuple is an array, and a bare word is a Cell. It
// returns nil for any other text.
func Literal(arena *value.Arena, text string) *value.Value {
	l := literal{arena, text}
	if v := l.value(0); v != nil && v.Kind != value.Cell && l.peek() == 0 && l.rest == "" {
		return v
	}
	return nil
}

type literal struct {
	arena *value.Arena
	rest  string
}

// peek skips white space, and returns the next byte, or 0 at the end.
func (l *literal) peek() byte {
	if l.rest = strings.TrimLeft(l.rest, spaces); l.rest == "" {
		return 0
	}
	return l.rest[0]
}

func (l *literal) take(c byte) bool {
	if l.peek() != c {
		return false
	}
	l.rest = l.rest[1:]
	return true
}

func (l *literal) value(depth int) *value.Value {
	switch {
	case depth >= value.MaxDepth || l.arena.Full():
		return nil
	case l.take('['):
		return l.members(value.Array, ']', depth)
	case l.take('('):
		return l.members(value.Array, ')', depth)
	case l.take('{'):
		return l.members(value.Map, '}', depth)
	case l.peek() == '\'':
		text, rest, ok := Unquote(l.arena.Room(len(l.rest))[:0], l.rest)
		if !ok {
			return nil
		}
		l.arena.Return(cap(text) - len(text))
		l.rest = rest
		return l.arena.Text(value.String, value.View(text))
	}
	size := strings.IndexAny(l.rest, `,:()[]{}'"`+spaces)
	if size <= 0 {
		return nil
	}
	word := l.rest[:size]
	if l.rest = l.rest[size:]; strings.EqualFold(word, "null") {
		return l.arena.New()
	}
	return l.arena.Text(value.Cell, word)
}

func (l *literal) members(kind value.Kind, closer byte, depth int) *value.Value {
	list := l.arena.List(kind)
	for !l.take(closer) {
		if list.Len() > 0 && !l.take(',') {
			return nil
		}
		m := l.value(depth + 1)
		if m != nil && kind == value.Map {
			key := m
			if !key.IsText() || !l.take(':') {
				return nil
			}
			if m = l.value(depth + 1); m != nil {
				m.Key = key.Text
			}
		}
		if m == nil {
			return nil
		}
		list.Add(m)
	}
	return list.Value
}

// Unquote appends the text that s quotes with its first byte, by ClickHouse's
// escapes, and returns what follows the closing quote.
func Unquote(dst []byte, s string) (text []byte, rest string, ok bool) {
	for i := 1; i < len(s); i++ {
		switch c, more := s[i], i+1 < len(s); {
		case c == s[0] && (!more || s[i+1] != c):
			return dst, s[i+1:], true
		case c == s[0]:
			dst, i = append(dst, c), i+1
		case c != '\\' || !more:
			dst = append(dst, c)
		case s[i+1] == 'x' && i+3 < len(s) && Hex(s[i+2])|Hex(s[i+3]) <= 15:
			dst, i = append(dst, Hex(s[i+2])<<4|Hex(s[i+3])), i+3
		default:
			if at := strings.IndexByte("0abfnrtv\\'\"`/", s[i+1]); at >= 0 {
				c, i = "\x00\a\b\f\n\r\t\v\\'\"`/"[at], i+1
			}
			dst = append(dst, c)
		}
	}
	return dst, "", false
}

// Guess returns what a Cell spells: a number, a bool, an array or an object, or
// else a String. Any other value is returned as it is.
func Guess(arena *value.Arena, v *value.Value) *value.Value {
	if v.Kind != value.Cell {
		return v
	}
	if v.Text != "" && strings.IndexByte("-0123456789tf[{", v.Text[0]) >= 0 {
		if parsed := Inside(arena, v); parsed != nil && parsed.Kind != value.Float64 {
			return parsed
		}
	}
	return arena.Text(value.String, v.Text)
}

// Inside returns the value that some text holds as JSON, or a Cell as a literal,
// or nil.
func Inside(arena *value.Arena, v *value.Value) *value.Value {
	parsed := Parse(arena, v.Text)
	if parsed == nil && v.Kind == value.Cell {
		return Literal(arena, v.Text)
	}
	return parsed
}
