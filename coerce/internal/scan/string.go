package scan

import (
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"sluice/coerce/internal/value"
)

// WithoutBOM returns UTF-8 for text that may start with a byte-order mark. Text that
// starts in ASCII is not copied.
func WithoutBOM(text []byte) []byte {
	if len(text) > 0 && text[0] >= utf8.RuneSelf {
		text, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	return text
}

// string reads a string from the byte after its opening quote.
func (s *Scanner) string(v *value.Value, start int) int {
	at := s.plain(start)
	switch {
	case at == Failed:
		return Failed
	case s.Text[at] == '"':
		v.Kind, v.Text = value.String, value.View(s.Text[start:at])
		return at + 1
	default:
		return s.unescape(v, start, at)
	}
}

// plain finds the next quote, backslash or cut emoji, and checks the bytes before it.
func (s *Scanner) plain(at int) int {
	for {
		at = s.Mark(at)
		switch c := s.Text[at]; {
		case c == '"' || c == '\\':
			return at
		case c < ' ':
			return s.Fail(at, "a closing quote, or an escape for a control character,")
		}
		for s.Text[at] >= utf8.RuneSelf {
			_, size := utf8.DecodeRune(s.Text[at:])
			if size == 1 {
				if s.cutEmoji(at) > 0 {
					return at
				}
				return s.Fail(at, "UTF-8")
			}
			at += size
		}
	}
}

// cutEmoji is the length of the start of an emoji that stands where no whole
// character does, or 0. Text in Latin-1 has no such bytes, and must still fail.
func (s *Scanner) cutEmoji(at int) int {
	switch text := s.Text[at:]; {
	case text[0] == 0xf0 && text[1] == 0x9f && !utf8.RuneStart(text[2]):
		return 3
	case text[0] == 0xed && text[1] == 0xa0 && text[2]&0xfc == 0xbc && text[3] != 0xed: // The first surrogate, alone.
		return 3
	case text[0] == 0xf0 && text[1] == 0x9f, text[0] == 0xe2 && text[1] >= 0x98 && text[1] <= 0x9e, text[0] == 0xef && text[1] == 0xb8:
		return 2
	case text[0] == 0xf0 && text[1] == '"' && (s.Text[at-1] == ' ' || s.Text[at-1] >= utf8.RuneSelf):
		return 1
	}
	return 0
}

// unescape goes on from a string's first backslash or cut emoji.
func (s *Scanner) unescape(v *value.Value, start, at int) int {
	// No escape is shorter than what it stands for. If cut emojis make the text
	// longer, it leaves the room.
	room := s.Arena.Room(s.End - start)
	out, whole := room[:0], true
	out = append(out, s.Text[start:at]...)
	for s.Text[at] != '"' {
		if s.Text[at] != '\\' {
			out, start, whole = utf8.AppendRune(out, utf8.RuneError), at+s.cutEmoji(at), false
		} else if c := escaped(s.Text[at+1]); c != 0 {
			out, start = append(out, c), at+2
		} else {
			r, size := s.codePoint(at)
			if size == 0 {
				return s.Fail(at, "an escape that JSON has")
			}
			whole = whole && !utf16.IsSurrogate(r)
			out, start = utf8.AppendRune(out, r), at+size
		}
		if at = s.plain(start); at == Failed {
			return Failed
		}
		out = append(out, s.Text[start:at]...)
	}
	s.Arena.Return(max(len(room)-len(out), 0))
	v.Kind, v.Text = value.String, value.View(out)
	if !whole {
		v.Hint = value.Mended
	}
	return at + 1
}

// escaped returns what a backslash and c stand for, or 0.
func escaped(c byte) byte {
	switch c {
	case '"', '\\', '/':
		return c
	case 'n':
		return '\n'
	case 't':
		return '\t'
	case 'r':
		return '\r'
	case 'b':
		return '\b'
	case 'f':
		return '\f'
	}
	return 0
}

// codePoint reads one \uXXXX, or the two that make a pair. Size is 0 for neither.
func (s *Scanner) codePoint(at int) (r rune, size int) {
	if r = s.unit(at); r < 0 {
		return 0, 0
	}
	if utf16.IsSurrogate(r) {
		if pair := utf16.DecodeRune(r, s.unit(at+6)); pair != utf8.RuneError {
			return pair, 12
		}
	}
	return r, 6
}

func (s *Scanner) unit(at int) rune {
	if s.Text[at] != '\\' || s.Text[at+1] != 'u' {
		return -1
	}
	var r rune
	for _, c := range s.Text[at+2 : at+6] {
		digit := Hex(c)
		if digit > 15 {
			return -1
		}
		r = r<<4 | rune(digit)
	}
	return r
}

// Hex returns a hexadecimal digit's value, or 0xff for any other byte.
func Hex(c byte) byte { return hexValues[c] }

const (
	none16    = "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"
	digits16  = "\x00\x01\x02\x03\x04\x05\x06\x07\x08\x09\xff\xff\xff\xff\xff\xff"
	letters16 = "\xff\x0a\x0b\x0c\x0d\x0e\x0f\xff\xff\xff\xff\xff\xff\xff\xff\xff"
	hexValues = none16 + none16 + none16 + digits16 + letters16 + none16 + letters16 + none16 +
		none16 + none16 + none16 + none16 + none16 + none16 + none16 + none16
)
