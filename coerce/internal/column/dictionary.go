package column

import (
	"encoding/binary"
	"math/bits"

	"sluice/coerce/internal/intern"
	"sluice/coerce/internal/value"
)

// Dictionary is a LowCardinality column: each distinct value once, and a key for
// each row. The server then hashes values once a block, not once a row.
type Dictionary struct {
	// keys are as narrow as the number of values allows.
	keys   fixed
	values intern.Table
	// first is the key of the first value. It is 1 where 0 stands for NULL.
	first uint32
	// one converts a value, and is empty between calls.
	one  Scalar
	text bool
	// known maps another dictionary's values to keys here, plus 1, while copied
	// is that dictionary at its generation.
	known      []uint32
	copied     *Dictionary
	copiedAt   int
	generation int
}

// IsText says that the values are Strings, and so that Add may be called.
func (d *Dictionary) IsText() bool { return d.text }

// Add adds a row by its bytes.
func (d *Dictionary) Add(b []byte) {
	key := d.values.ID(b) + d.first
	if key < 256 && d.keys.width == 1 {
		d.keys.data = append(d.keys.data, byte(key))
		return
	}
	d.addKey(key)
}

func (d *Dictionary) addKey(key uint32) {
	for uint64(key)>>(8*d.keys.width) != 0 {
		d.widen()
	}
	d.keys.put(uint64(key))
}

// widen works in place, from the end, so that a buffer serves batch after batch.
func (d *Dictionary) widen() {
	rows, narrow := d.Len(), d.keys.width
	d.keys.pad(rows * narrow)
	d.keys.width *= 2
	for row := rows - 1; row >= 0; row-- {
		key := d.keys.data[2*row*narrow:][:2*narrow]
		copy(key, d.keys.data[row*narrow:][:narrow])
		clear(key[narrow:])
	}
}

// Append implements Column.
func (d *Dictionary) Append(v *value.Value, c *Context) Outcome {
	switch {
	case d.text && v.IsText():
		if !c.Spend(EntryBytes + len(v.Text)) {
			return Failed
		}
		c.noteMended(v)
		d.Add(value.Raw(v.Text))
		return Stored
	case v.Kind == value.Null && d.first == 1:
		d.addKey(0)
		return Stored
	}
	if !c.Spend(EntryBytes) {
		return Failed
	}
	o := d.one.Append(v, c)
	if o == Stored || o == Clamped {
		d.addOne()
	}
	return o
}

func (d *Dictionary) addOne() {
	b, _ := d.one.At(0)
	d.Add(b)
	d.one.Truncate(0)
}

// AppendZero implements Column.
func (d *Dictionary) AppendZero() {
	if d.first == 1 {
		d.addKey(0)
		return
	}
	d.one.AppendZero()
	d.addOne()
}

// Copy implements Column.
func (d *Dictionary) Copy(src Column, from, to int) {
	other := src.(*Dictionary)
	if d.copied != other || d.copiedAt != other.generation {
		d.known, d.copied, d.copiedAt = d.known[:0], other, other.generation
	}
	for len(d.known) < other.values.Len() {
		d.known = append(d.known, 0)
	}
	for row := from; row < to; row++ {
		key := other.key(row)
		if key >= d.first {
			known := &d.known[key-d.first]
			if *known == 0 {
				*known = d.values.ID(other.values.At(key-d.first)) + d.first + 1
			}
			key = *known - 1
		}
		d.addKey(key)
	}
}

func (d *Dictionary) key(row int) uint32 {
	if d.keys.width == 1 {
		return uint32(d.keys.data[row])
	}
	return uint32(d.keys.word(row))
}

// Len implements Column.
func (d *Dictionary) Len() int { return d.keys.Len() }

// Truncate implements Column. Values that no row uses stay until it is empty.
func (d *Dictionary) Truncate(rows int) {
	d.keys.Truncate(rows)
	if rows == 0 {
		d.values.Reset()
		d.keys.width, d.copied = 1, nil
		d.generation++
	}
}

// Size implements Column.
func (d *Dictionary) Size() (used, held int) {
	used, held = d.values.Size()
	return used + len(d.keys.data), held + cap(d.keys.data) + 4*cap(d.known)
}

// Prefix implements Column.
func (d *Dictionary) Prefix(dst []byte) []byte {
	const version = 1
	return binary.LittleEndian.AppendUint64(dst, version)
}

// Data implements Column.
func (d *Dictionary) Data(dst [][]byte) [][]byte {
	if d.Len() == 0 {
		return dst
	}
	// The block brings its own values, and shares none with another.
	const ownValues = 1<<9 | 1<<10
	used, _ := d.values.Size()
	head := make([]byte, 0, used+64)
	head = binary.LittleEndian.AppendUint64(head, ownValues|uint64(bits.TrailingZeros(uint(d.keys.width))))
	head = binary.LittleEndian.AppendUint64(head, uint64(d.values.Len())+uint64(d.first))
	if d.first == 1 {
		head = append(head, d.placeholder()...)
	}
	for id := range uint32(d.values.Len()) {
		b := d.values.At(id)
		if d.text {
			head = binary.AppendUvarint(head, uint64(len(b)))
		}
		head = append(head, b...)
	}
	return append(dst, binary.LittleEndian.AppendUint64(head, uint64(d.Len())), d.keys.data)
}

// placeholder is what stands among the values for NULL.
func (d *Dictionary) placeholder() []byte {
	if d.text {
		return []byte{0}
	}
	return make([]byte, d.one.(interface{ buffer() *fixed }).buffer().width)
}

// At implements Scalar.
func (d *Dictionary) At(row int) ([]byte, bool) {
	key := d.key(row)
	if key < d.first {
		return nil, true
	}
	return d.values.At(key - d.first), false
}

func (d *Dictionary) spell(row int, c *Context) *value.Value {
	b, null := d.At(row)
	switch {
	case null:
		return c.Arena.New()
	case d.text:
		return c.Arena.Text(value.String, value.View(c.Arena.Keep(b)))
	}
	one := d.one.(interface{ buffer() *fixed }).buffer()
	one.data = append(one.data, b...)
	defer one.Truncate(0)
	return spell(d.one, 0, c)
}
