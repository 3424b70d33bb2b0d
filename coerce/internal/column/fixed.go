package column

import (
	"encoding/binary"
	"slices"
)

// fixed holds values of one width.
type fixed struct {
	data  []byte
	width int
	typ   string
}

func (f *fixed) buffer() *fixed { return f }

// put adds the low bytes of a word, to a column no wider than that.
func (f *fixed) put(word uint64) {
	at := len(f.data)
	if cap(f.data)-at < 8 {
		f.data = slices.Grow(f.data, 8)
	}
	binary.LittleEndian.PutUint64(f.data[at:at+8], word)
	f.data = f.data[:at+f.width]
}

// word is the inverse of put, and extends no sign.
func (f *fixed) word(row int) uint64 {
	var b [8]byte
	copy(b[:f.width], f.data[row*f.width:])
	return binary.LittleEndian.Uint64(b[:])
}

func (f *fixed) AppendZero() {
	if f.width <= 8 {
		f.put(0)
		return
	}
	f.pad(f.width)
}

func (f *fixed) pad(n int) {
	at := len(f.data)
	f.data = slices.Grow(f.data, n)[:at+n]
	clear(f.data[at:])
}

func (f *fixed) Copy(src Column, from, to int) {
	data := src.(interface{ buffer() *fixed }).buffer().data
	f.data = append(f.data, data[from*f.width:to*f.width]...)
}

func (f *fixed) Len() int                   { return len(f.data) / f.width }
func (f *fixed) Truncate(rows int)          { f.data = f.data[:rows*f.width] }
func (f *fixed) Size() (used, held int)     { return len(f.data), cap(f.data) }
func (f *fixed) Prefix(dst []byte) []byte   { return dst }
func (f *fixed) Data(dst [][]byte) [][]byte { return append(dst, f.data) }

func (f *fixed) At(row int) ([]byte, bool) {
	return f.data[row*f.width : (row+1)*f.width], false
}
