package coerce

import (
	"math"

	"sluice/coerce/internal/declared"
	"sluice/coerce/internal/value"
)

// Declare gives the type of the message's next rows: a record of the very fields that
// are written. New and proposed columns then take their types from it. It holds until
// the message ends, and the same schema must give the same pointer.
func (w *Writer) Declare(row *declared.Type) { w.declared = row }

// Branch has write write one value, and notes which branch of its declared union that
// is. Only the first 255 can be told apart.
func (w *Writer) Branch(number int, write func()) {
	link := w.tail
	write()
	if *link != nil && number <= math.MaxUint8 {
		(*link).Branch = uint8(number)
	}
}

// Bits is Bytes for the bits of a number, the lowest byte first. A column of numbers
// takes that number.
func (w *Writer) Bits(b []byte) {
	v := w.add(value.Bytes)
	v.Text, v.Hint = value.View(b), value.LittleEndian
}
