package column

import "sluice/coerce/internal/value"

func (c *Context) refuseText(v *value.Value, typ string) Outcome {
	if v.Kind == value.Broken {
		return c.refuse(v, typ, "")
	}
	return c.refuse(v, typ, "it holds text that is not UTF-8, so it cannot be spelled as JSON")
}

// fixedString is a FixedString column. Shorter text is filled up with zeros.
type fixedString struct{ fixed }

func (f *fixedString) Append(v *value.Value, c *Context) Outcome {
	text, ok := c.text(v)
	if !ok {
		return c.refuseText(v, f.typ)
	}
	f.reserve(f.width)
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
	// An unknown label or number rejects its message even where the column is lenient.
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
