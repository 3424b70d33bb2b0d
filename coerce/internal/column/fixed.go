package column

import (
	"encoding/binary"
	"runtime/debug"
	"slices"
)

// fixed holds values of one width.
type fixed struct {
	data  []byte
	width int
	typ   string
}

func (f *fixed) buffer() *fixed { return f }

// put adds the low bytes of a word, to a column no wider than that. It is too large to
// be inlined, so the commonest callers make its two calls themselves.
func (f *fixed) put(word uint64) {
	f.reserve(8)
	f.putReserved(word)
}

func (f *fixed) putReserved(word uint64) {
	at := len(f.data)
	binary.LittleEndian.PutUint64(f.data[at:at+8], word)
	f.data = f.data[:at+f.width]
}

// reserve makes room for n bytes.
func (f *fixed) reserve(n int) {
	if cap(f.data)-len(f.data) < n {
		f.grow(n)
	}
}

// grow doubles a large buffer, up to a little over what one message may take: growing by
// quarters would leave four times its size behind, in pieces that are too small to be
// used again.
func (f *fixed) grow(n int) {
	const least, most = 9 << 19, 72 << 20
	need := len(f.data) + n
	if need <= least || need > most {
		f.data = slices.Grow(f.data, n)
		return
	}
	size := least
	for size < need {
		size *= 2
	}
	if size == most {
		// This is a worker's peak, to which the earlier buffers must not add.
		debug.FreeOSMemory()
	}
	f.data = append(make([]byte, 0, size), f.data...)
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
	f.reserve(n)
	f.data = f.data[:at+n]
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
