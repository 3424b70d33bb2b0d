package column

import (
	"encoding/binary"

	"sluice/coerce/internal/value"
)

// String is a String column.
type String struct {
	// data is each value's length and then its bytes.
	data []byte
	ends []uint32
}

// Add adds a row. It may read on into the room that text has.
func (s *String) Add(text []byte) {
	// Copying a fixed number of bytes takes no call, and no branch on the length.
	const short = 48
	if at := len(s.data); len(text) <= short && cap(text) >= short && cap(s.data)-at > short {
		dst, src := (*[1 + short]byte)(s.data[at:at+1+short]), (*[short]byte)(text[:short])
		dst[0] = byte(len(text))
		*(*[16]byte)(dst[1:]) = [16]byte(src[:])
		*(*[16]byte)(dst[17:]) = [16]byte(src[16:])
		*(*[16]byte)(dst[33:]) = [16]byte(src[32:])
		s.data = s.data[:at+1+len(text)]
	} else {
		s.data = append(binary.AppendUvarint(s.data, uint64(len(text))), text...)
	}
	s.ends = append(s.ends, uint32(len(s.data)))
}

// Append implements Column.
func (s *String) Append(v *value.Value, c *Context) Outcome {
	text, ok := c.text(v)
	if !ok {
		return c.refuseText(v, "String")
	}
	s.Add(value.Raw(text))
	return Stored
}

func (c *Context) refuseText(v *value.Value, typ string) Outcome {
	if v.Kind == value.Broken {
		return c.refuse(v, typ, "")
	}
	return c.refuse(v, typ, "it holds text that is not UTF-8, so it cannot be spelled as JSON")
}

// AppendZero implements Column.
func (s *String) AppendZero() { s.Add(nil) }

func (s *String) start(row int) uint32 {
	if row == 0 {
		return 0
	}
	return s.ends[row-1]
}

// Copy implements Column.
func (s *String) Copy(src Column, from, to int) {
	other := src.(interface{ strings() *String }).strings()
	shift := uint32(len(s.data)) - other.start(from)
	s.data = append(s.data, other.data[other.start(from):other.start(to)]...)
	for _, end := range other.ends[from:to] {
		s.ends = append(s.ends, end+shift)
	}
}

func (s *String) strings() *String { return s }

// Len implements Column.
func (s *String) Len() int { return len(s.ends) }

// Truncate implements Column.
func (s *String) Truncate(rows int) { s.data, s.ends = s.data[:s.start(rows)], s.ends[:rows] }

// Size implements Column.
func (s *String) Size() (used, held int) {
	return len(s.data) + 4*len(s.ends), cap(s.data) + 4*cap(s.ends)
}

// Prefix implements Column.
func (s *String) Prefix(dst []byte) []byte { return dst }

// Data implements Column.
func (s *String) Data(dst [][]byte) [][]byte { return append(dst, s.data) }

// At implements Scalar.
func (s *String) At(row int) ([]byte, bool) {
	b := s.data[s.start(row):s.ends[row]]
	_, skip := binary.Uvarint(b)
	return b[skip:], false
}

func (s *String) spell(row int, c *Context) *value.Value {
	b, _ := s.At(row)
	return c.Arena.Text(value.String, value.View(c.Arena.Keep(b)))
}

// fixedString is a FixedString column. Shorter text is filled up with zeros.
type fixedString struct{ fixed }

func (f *fixedString) Append(v *value.Value, c *Context) Outcome {
	text, ok := c.text(v)
	if !ok {
		return c.refuseText(v, f.typ)
	}
	if len(text) > f.width {
		f.data = append(f.data, text[:f.width]...)
		return c.clamped(v, f.typ)
	}
	f.data = append(f.data, text...)
	f.pad(f.width - len(text))
	return Stored
}

func (f *fixedString) spell(row int, c *Context) *value.Value {
	b, _ := f.At(row)
	return c.Arena.Text(value.String, value.View(c.Arena.Keep(b)))
}

// enum is an Enum8 or Enum16 column.
type enum struct {
	fixed
	*enumType
}

type enumType struct {
	numbers map[string]int16
	labels  map[int16]string
	least   int16
}

func (e *enum) Append(v *value.Value, c *Context) Outcome {
	if v.Kind == value.Null || v.Kind >= value.Instant {
		return c.refuse(v, e.typ, "")
	}
	// A number is a number even where some label spells it.
	text, _ := c.text(v)
	if number, ok := e.numbers[text]; ok && (v.Kind == value.Bool || v.Kind >= value.String) {
		e.put(uint64(number))
		return Stored
	}
	var n numeral
	if v.Kind != value.Label && c.numeral(&n, v) {
		size, cut, fits := n.scaled(0)
		number := int64(size[0])
		if n.negative {
			number = -number
		}
		if _, ok := e.labels[int16(number)]; ok && fits && !cut && !size.above(&wide{1 << 15}) && number < 1<<15 {
			e.put(uint64(number))
			return Stored
		}
	}
	if c.refuse(v, e.typ, "the enum has no such label or number") == Missing {
		return Missing
	}
	return Failed
}

// AppendZero adds the least member, as the server does: 0 may be none of them.
func (e *enum) AppendZero() { e.put(uint64(e.least)) }

func (e *enum) spell(row int, c *Context) *value.Value {
	number := int16(e.word(row))
	if e.width == 1 {
		number = int16(int8(number))
	}
	return c.Arena.Text(value.String, e.labels[number])
}
