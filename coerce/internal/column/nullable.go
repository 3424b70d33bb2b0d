package column

import "sluice/coerce/internal/value"

// nullable is a Nullable column: a byte for each row, 1 for NULL, and then values.
type nullable struct {
	nulls []byte
	inner Column
}

func (n *nullable) Append(v *value.Value, c *Context) Outcome {
	if v.Kind == value.Null {
		n.AppendZero()
		return Stored
	}
	o := n.inner.Append(v, c)
	if o == Stored || o == Clamped {
		n.nulls = append(n.nulls, 0)
	}
	return o
}

func (n *nullable) AppendZero() {
	n.nulls = append(n.nulls, 1)
	n.inner.AppendZero()
}

func (n *nullable) Copy(src Column, from, to int) {
	other := src.(*nullable)
	n.nulls = append(n.nulls, other.nulls[from:to]...)
	n.inner.Copy(other.inner, from, to)
}

func (n *nullable) Len() int { return len(n.nulls) }

func (n *nullable) Truncate(rows int) {
	n.nulls = n.nulls[:rows]
	n.inner.Truncate(rows)
}

func (n *nullable) Size() (used, held int) {
	used, held = n.inner.Size()
	return used + len(n.nulls), held + cap(n.nulls)
}

func (n *nullable) Prefix(dst []byte) []byte   { return n.inner.Prefix(dst) }
func (n *nullable) Data(dst [][]byte) [][]byte { return n.inner.Data(append(dst, n.nulls)) }

func (n *nullable) At(row int) ([]byte, bool) {
	b, _ := n.inner.(Scalar).At(row)
	return b, n.nulls[row] == 1
}

func (n *nullable) spell(row int, c *Context) *value.Value {
	if n.nulls[row] == 1 {
		return c.Arena.New()
	}
	return spell(n.inner, row, c)
}
