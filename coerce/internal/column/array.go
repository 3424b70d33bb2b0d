package column

import (
	"sluice/coerce/internal/value"
)

// Array is an Array column: where each row ends, and then all the elements.
type Array struct {
	ends  fixed
	inner Column
	// width is about the number of bytes that an empty element takes.
	width int
	// total is the number of elements in whole rows.
	total int
	// shape is the GeoJSON type that the array stands for, if it is a geo type.
	shape string
}

func newArray(typ string, inner Column, width int) Array {
	return Array{ends: fixed{width: 8, typ: typ}, inner: inner, width: width}
}

// Append implements Column.
func (a *Array) Append(v *value.Value, c *Context) Outcome {
	if v.Kind != value.Array {
		if v = c.coordinates(c.open(v), a.shape); v.IsObject() && a.shape == "" {
			v = a.transpose(v, c)
		}
		if v.Kind != value.Array {
			return c.refuse(v, a.ends.typ, "")
		}
	}
	if !c.Spend(v.Len() * a.width) {
		return Failed
	}
	for m := v.First; m != nil; m = m.Next {
		if o := a.inner.Append(m, c); o != Stored && !c.complete(a.inner, m, o) {
			return Failed
		}
	}
	a.end(v.Len())
	return Stored
}

func (a *Array) end(elements int) {
	a.total += elements
	a.ends.reserve(8)
	a.ends.putReserved(uint64(a.total))
}

// coordinates returns those of a GeoJSON object of that type, and else v.
func (c *Context) coordinates(v *value.Value, shape string) *value.Value {
	if shape == "" {
		return v
	}
	if kind, in := v.Get("type"), v.Get("coordinates"); kind != nil && in != nil && kind.Text == shape {
		return in
	}
	return v
}

// transpose turns an object of arrays into an array of objects, for tuples with
// names. It returns any other object as it is.
func (a *Array) transpose(v *value.Value, c *Context) *value.Value {
	t, ok := a.inner.(*tuple)
	if !ok || len(t.names) == 0 {
		return v
	}
	rows := c.Arena.List(value.Array)
	matched := false
	for m := v.First; m != nil; m = m.Next {
		known := t.find(m.Key) >= 0
		if !known || m.Kind == value.Null {
			if !known {
				c.Unknown++
				c.noteStray(m.Key)
			}
			continue
		}
		if m.Kind != value.Array || (matched && m.Len() != rows.Len()) || !c.Arena.Expect(2*m.Len()-rows.Len()) {
			return c.Arena.Text(value.Broken, "an object whose members are not arrays of one length")
		}
		for matched = true; rows.Len() < m.Len(); {
			rows.Add(c.Arena.Text(value.Object, ""))
		}
		for row, cell := rows.First, m.First; row != nil; row, cell = row.Next, cell.Next {
			member := c.Arena.Copy(cell)
			member.Key, member.Next, row.First = m.Key, row.First, member
			row.Int++
		}
	}
	if !matched && v.Len() > 0 {
		return v
	}
	return rows.Value
}

// AppendZero implements Column.
func (a *Array) AppendZero() { a.end(0) }

// AppendZeros adds a row of that many default elements, if the message can spend that.
func (a *Array) AppendZeros(elements int, c *Context) bool {
	if !c.Spend(elements * a.width) {
		return false
	}
	for range elements {
		a.inner.AppendZero()
	}
	a.end(elements)
	return true
}

func (a *Array) start(row int) int {
	if row == 0 {
		return 0
	}
	return int(a.ends.word(row - 1))
}

// Elements is the length of a row.
func (a *Array) Elements(row int) int { return a.start(row+1) - a.start(row) }

// Copy implements Column.
func (a *Array) Copy(src Column, from, to int) {
	other := src.(interface{ array() *Array }).array()
	a.inner.Copy(other.inner, other.start(from), other.start(to))
	for row := from; row < to; row++ {
		a.end(other.Elements(row))
	}
}

func (a *Array) array() *Array { return a }

// Len implements Column.
func (a *Array) Len() int { return a.ends.Len() }

// Truncate implements Column.
func (a *Array) Truncate(rows int) {
	a.total = a.start(rows)
	a.ends.Truncate(rows)
	a.inner.Truncate(a.total)
}

// Size implements Column.
func (a *Array) Size() (used, held int) {
	used, held = a.inner.Size()
	return used + len(a.ends.data), held + cap(a.ends.data)
}

// Prefix implements Column.
func (a *Array) Prefix(dst []byte) []byte { return a.inner.Prefix(dst) }

// Data implements Column.
func (a *Array) Data(dst [][]byte) [][]byte { return a.inner.Data(a.ends.Data(dst)) }

func (a *Array) spell(row int, c *Context) *value.Value {
	list := c.Arena.List(value.Array)
	for i := a.start(row); i < a.start(row+1); i++ {
		element := spell(a.inner, i, c)
		if element == nil || c.Arena.Full() {
			return nil
		}
		list.Add(element)
	}
	return list.Value
}

// mapping is a Map column, which is laid out as an array of pairs. It keeps a key
// that repeats, as the server does.
type mapping struct {
	Array
	keys, values Column
	key          value.Value
}

func (p *mapping) Append(v *value.Value, c *Context) Outcome {
	if v = c.open(v); v.Kind == value.Array {
		return p.Array.Append(v, c)
	}
	if !v.IsObject() {
		return c.refuse(v, p.ends.typ, "")
	}
	if !c.Spend(v.Len() * p.width) {
		return Failed
	}
	for m := v.First; m != nil; m = m.Next {
		p.key.Kind, p.key.Text = value.String, m.Key
		c.noteName(m.Key)
		o := p.keys.Append(&p.key, c)
		if o == Missing {
			o = c.refuse(c.Arena.Text(value.Broken, "an empty key"), p.ends.typ, "")
		}
		if o != Stored && c.Settle(p.keys, o) == Failed {
			return Failed
		}
		if o = p.values.Append(m, c); o != Stored && !c.complete(p.values, m, o) {
			return Failed
		}
	}
	p.end(v.Len())
	return Stored
}

func (p *mapping) spell(row int, c *Context) *value.Value {
	object := c.Arena.List(value.Map)
	for i := p.start(row); i < p.start(row+1); i++ {
		key, member := spell(p.keys, i, c), spell(p.values, i, c)
		if key == nil || member == nil || c.Arena.Full() {
			return nil
		}
		text, _ := c.text(key)
		member.Key = value.View(c.Arena.Keep(value.Raw(text)))
		object.Add(member)
	}
	return object.Value
}
