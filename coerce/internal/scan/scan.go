// Package scan reads JSON and ClickHouse's literals. Beyond RFC 8259 it takes what
// common producers write: NaN, Infinity, and text that was cut inside an emoji.
//
// A scanner copies its text in front of some zeros, so no loop checks for the end,
// and marks in one pass every byte that could end a string, so finding the end of
// most strings takes no loop at all.
package scan

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"strings"

	"sluice/coerce/internal/value"
)

// Failed is the position that a method returns when the text is wrong.
const Failed = -1

// slack is how many bytes may be read past any position up to the text's end.
const slack = 64

// Scanner reads one text. Its methods take a position and return the next.
type Scanner struct {
	// Text is a copy, followed by at least one zero and then by slack bytes.
	Text  []byte
	End   int
	Arena *value.Arena
	marks []byte

	failedAt int
	wanted   string
	limit    error
}

// Room is the number of bytes that Load needs for a text of that size.
func Room(size int) int {
	blocks := size/block + 1
	return blocks*block + slack + blocks*block/8 + 8
}

// Load starts on a text, which it copies to room.
func (s *Scanner) Load(text, room []byte) {
	marked := (len(text)/block + 1) * block
	s.Text, s.marks, s.End = room[:marked+slack], room[marked+slack:], len(text)
	clear(s.Text[marked-block : marked])
	copy(s.Text, text)
	mark(s.marks, s.Text[:marked])
}

// Parse reads a text that is one JSON value. It returns nil for any other.
func Parse(arena *value.Arena, text string) *value.Value {
	if arena.Full() {
		return nil
	}
	s := Scanner{Arena: arena}
	s.Load(value.Raw(text), arena.Room(Room(len(text))))
	v := arena.New()
	if at := s.Value(v, s.Space(0), 0); at == Failed || s.Space(at) != s.End {
		return nil
	}
	return v
}

// Fail notes what should have stood at a position.
func (s *Scanner) Fail(at int, wanted string) int {
	s.failedAt, s.wanted, s.limit = at, wanted, nil
	return Failed
}

// Err explains the last failure. It may be a value.LimitError.
func (s *Scanner) Err() error {
	switch {
	case s.limit != nil:
		return s.limit
	case s.failedAt >= s.End:
		return fmt.Errorf("the JSON ends after %d bytes, where %s should follow", s.End, s.wanted)
	default:
		return fmt.Errorf("the JSON has %s at byte %d, where %s should be",
			value.Quote(value.View(s.Text[s.failedAt:min(s.End, s.failedAt+20)])), s.failedAt, s.wanted)
	}
}

// Space skips white space.
func (s *Scanner) Space(at int) int {
	for {
		if c := s.Text[at]; c > ' ' || 1<<c&(uint64(1)<<' '|1<<'\n'|1<<'\r'|1<<'\t') == 0 {
			return at
		}
		at++
	}
}

// Mark finds the next quote, backslash, control or byte that is not ASCII.
func (s *Scanner) Mark(at int) int {
	for {
		if word := binary.LittleEndian.Uint64(s.marks[at>>3:]) >> (at & 7); word != 0 {
			return at + bits.TrailingZeros64(word)
		}
		at += 56
	}
}

// Value reads any value into v, which must be null. Depth counts its parents.
func (s *Scanner) Value(v *value.Value, at, depth int) int {
	switch s.Text[at] {
	case '"':
		if end := s.Mark(at + 1); s.Text[end] == '"' {
			v.Kind, v.Text = value.String, value.View(s.Text[at+1:end])
			return end + 1
		}
		return s.string(v, at+1)
	case '{':
		v.Kind = value.Object
		return s.members(v, at, depth, '}')
	case '[':
		v.Kind = value.Array
		return s.members(v, at, depth, ']')
	case 't':
		if string(s.Text[at:at+4]) == "true" {
			v.Kind, v.Int = value.Bool, 1
			return at + 4
		}
	case 'f':
		if string(s.Text[at:at+5]) == "false" {
			v.Kind = value.Bool
			return at + 5
		}
	case 'n':
		if string(s.Text[at:at+4]) == "null" {
			return at + 4
		}
	default:
		return s.Number(v, at)
	}
	return s.nonFinite(v, at)
}

func (s *Scanner) members(v *value.Value, start, depth int, closer byte) int {
	if depth >= value.MaxDepth {
		s.limit = value.TooDeep()
		return Failed
	}
	at := s.Space(start + 1)
	for tail, more := &v.First, s.Text[at] != closer; more; {
		m := s.Arena.New()
		if s.Arena.Full() {
			s.limit = value.TooMany()
			return Failed
		}
		*tail, tail = m, &m.Next
		v.Int++
		if closer == '}' {
			if m.Key, at = s.Key(at); at == Failed {
				return Failed
			}
		}
		// The first two cases only save a call.
		end := at
		if s.Text[at] == '"' {
			end = s.Mark(at + 1)
		}
		switch c := s.Text[end]; {
		case c == '"':
			m.Kind, m.Text, at = value.String, value.View(s.Text[at+1:end]), end+1
		case c-'0' <= 9:
			at = s.Number(m, at)
		default:
			at = s.Value(m, at, depth+1)
		}
		if at == Failed {
			return Failed
		}
		switch at = s.Space(at); s.Text[at] {
		case ',':
			at = s.Space(at + 1)
		case closer:
			more = false
		default:
			return s.Fail(at, "a comma or a closing bracket")
		}
	}
	v.Text = value.View(s.Text[start : at+1])
	return at + 1
}

// Key reads a member's name and its colon, up to the value.
func (s *Scanner) Key(at int) (key string, next int) {
	if s.Text[at] != '"' {
		return "", s.Fail(at, "a name in double quotes")
	}
	if end := s.Mark(at + 1); s.Text[end] == '"' {
		key, next = value.View(s.Text[at+1:end]), end+1
	} else {
		var name value.Value
		if next = s.string(&name, at+1); next == Failed {
			return "", Failed
		}
		key = name.Text
	}
	if next = s.Space(next); s.Text[next] != ':' {
		return "", s.Fail(next, "a colon")
	}
	return key, s.Space(next + 1)
}

// Number gives an Int for an integer of up to 18 digits, and else a Number.
func (s *Scanner) Number(v *value.Value, start int) int {
	text, first := s.Text, start
	if text[first] == '-' {
		first++
	}
	var n int64
	at := first
	for ; text[at]-'0' <= 9; at++ {
		n = n*10 + int64(text[at]-'0')
	}
	if at == first || (text[first] == '0' && at > first+1) {
		return s.nonFinite(v, start)
	}
	whole := at
	if text[at] == '.' {
		for at++; text[at]-'0' <= 9; at++ {
			n = n*10 + int64(text[at]-'0')
		}
		if at == whole+1 {
			return s.Fail(at, "a digit")
		}
	}
	// Minus zero is no int64.
	exact := at-first <= 18 && (n != 0 || first == start)
	if text[at]|0x20 == 'e' {
		exact = false
		if at++; text[at] == '+' || text[at] == '-' {
			at++
		}
		if at = s.digits(at); at == Failed {
			return Failed
		}
	}
	if v.Text = value.View(text[start:at]); first != start {
		n = -n
	}
	switch {
	case !exact:
		v.Kind = value.Number
	case at == whole:
		v.Kind, v.Int = value.Int, n
	default:
		v.Kind, v.Int, v.Places = value.Number, n, uint8(at-whole-1)
	}
	return at
}

// nonFinite reads the words that Python, Java, C and Go write for such a float.
func (s *Scanner) nonFinite(v *value.Value, start int) int {
	at, sign := start, 1
	switch s.Text[at] {
	case '-':
		at, sign = at+1, -1
	case '+':
		at++
	}
	for i, word := range [...]string{"nan", "infinity", "inf"} {
		if strings.EqualFold(value.View(s.Text[at:at+len(word)]), word) {
			v.Kind, v.Int = value.Float64, int64(math.Float64bits([...]float64{math.NaN(), math.Inf(sign)}[min(i, 1)]))
			return at + len(word)
		}
	}
	return s.Fail(start, "a value")
}

func (s *Scanner) digits(start int) int {
	at := start
	for s.Text[at]-'0' <= 9 {
		at++
	}
	if at == start {
		return s.Fail(at, "a digit")
	}
	return at
}
