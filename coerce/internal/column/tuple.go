package column

import (
	"strings"

	"sluice/coerce/internal/value"
)

// tuple is a Tuple column: one column after another.
type tuple struct {
	typ      string
	elements []Column
	// names is empty for a tuple that has none.
	names []string
	// folded has the elements by their names in lower case, once one has been looked for.
	folded  map[string][]int
	longest int
	// shape is the GeoJSON type that the tuple stands for, if it is a Point.
	shape  string
	picked []*value.Value
}

func (t *tuple) Append(v *value.Value, c *Context) Outcome {
	switch v = c.coordinates(c.open(v), t.shape); {
	case v.Kind == value.Array && v.Len() == len(t.elements):
		t.picked = t.picked[:0]
		for m := v.First; m != nil; m = m.Next {
			t.picked = append(t.picked, m)
		}
	case v.IsObject() && len(t.names) > 0:
		if hint := t.pick(v, c); hint != "" {
			return c.refuse(v, t.typ, hint)
		}
	default:
		return c.refuse(v, t.typ, "")
	}
	for i, element := range t.elements {
		if !c.Put(element, t.picked[i]) {
			return Failed
		}
	}
	return Stored
}

// pick matches members to elements, or says why it cannot.
func (t *tuple) pick(v *value.Value, c *Context) (hint string) {
	t.picked = t.picked[:0]
	for range t.elements {
		t.picked = append(t.picked, nil)
	}
	unknown, next := 0, 0
	for m := v.First; m != nil; m = m.Next {
		at := next
		if at == len(t.names) || t.names[at] != m.Key {
			if at = t.find(m.Key); at < 0 {
				unknown++
				c.noteStray(m.Key)
				continue
			}
		}
		switch earlier, exact := t.picked[at], m.Key == t.names[at]; {
		case earlier == nil:
			t.picked[at] = m
		case exact != (earlier.Key == t.names[at]):
			if unknown++; exact {
				t.picked[at] = m
			}
		case !value.Equal(earlier, m):
			return "it has two different values for " + value.Quote(m.Key)
		}
		next = at + 1
	}
	if unknown > 0 && unknown == v.Len() {
		return "none of its members matches an element"
	}
	c.Unknown, c.cut = c.Unknown+unknown, c.cut || unknown > 0
	return ""
}

// find returns the element of that name, or else the only one in another case, or -1.
func (t *tuple) find(name string) int {
	if t.folded == nil {
		t.folded = map[string][]int{}
		for i, own := range t.names {
			lower := strings.ToLower(own)
			t.folded[lower], t.longest = append(t.folded[lower], i), max(t.longest, len(own))
		}
	}
	// No letter is over three times as long in one case as in another.
	if len(name) > 3*t.longest {
		return -1
	}
	alike := t.folded[strings.ToLower(name)]
	for _, i := range alike {
		if len(alike) == 1 || t.names[i] == name {
			return i
		}
	}
	return -1
}

func (t *tuple) AppendZero() {
	for _, element := range t.elements {
		element.AppendZero()
	}
}

func (t *tuple) Copy(src Column, from, to int) {
	for i, element := range t.elements {
		element.Copy(src.(*tuple).elements[i], from, to)
	}
}

func (t *tuple) Len() int { return t.elements[len(t.elements)-1].Len() }

func (t *tuple) Truncate(rows int) {
	for _, element := range t.elements {
		element.Truncate(rows)
	}
}

func (t *tuple) Size() (used, held int)     { return Sizes(t.elements) }
func (t *tuple) Prefix(dst []byte) []byte   { return prefixes(dst, t.elements) }
func (t *tuple) Data(dst [][]byte) [][]byte { return allData(dst, t.elements) }

func (t *tuple) spell(row int, c *Context) *value.Value {
	list := c.Arena.List(value.Array)
	for _, element := range t.elements {
		member := spell(element, row, c)
		if member == nil {
			return nil
		}
		list.Add(member)
	}
	return list.Value
}

// Sizes adds up the sizes of some columns.
func Sizes(columns []Column) (used, held int) {
	for _, col := range columns {
		u, h := col.Size()
		used, held = used+u, held+h
	}
	return used, held
}

func prefixes(dst []byte, columns []Column) []byte {
	for _, col := range columns {
		dst = col.Prefix(dst)
	}
	return dst
}

func allData(dst [][]byte, columns []Column) [][]byte {
	for _, col := range columns {
		dst = col.Data(dst)
	}
	return dst
}
