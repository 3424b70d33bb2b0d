package column

import (
	"encoding/binary"
	"slices"
	"sort"

	"sluice/coerce/internal/value"
)

// String is a String column. It grows by adding pages: one buffer that held most of
// a batch would leave several times its size behind as garbage.
type String struct {
	// page is the open one, which follows the full ones.
	page
	full []page
	// free has the buffers of pages that were cut off, with the next to use last.
	free [][]byte
	// ends has each row's end in its page.
	ends []uint32
}

// page holds the rows from first on: each value's length and then its bytes.
type page struct {
	data  []byte
	first int
}

const (
	// leastPage is the size up to which the first page grows by being copied.
	leastPage = 256 << 10
	// mostPage is passed only to hold one value.
	mostPage = 4 << 20
)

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
		s.reserve(binary.MaxVarintLen32 + len(text))
		s.data = append(binary.AppendUvarint(s.data, uint64(len(text))), text...)
	}
	s.ends = append(s.ends, uint32(len(s.data)))
}

// reserve makes room for size bytes in the open page.
func (s *String) reserve(size int) {
	if cap(s.data)-len(s.data) < size {
		s.grow(size)
	}
}

func (s *String) grow(size int) {
	if len(s.data) < leastPage/2 {
		s.data = slices.Grow(s.data, size)
		return
	}
	var next []byte
	if last := len(s.free) - 1; last >= 0 {
		next, s.free = s.free[last], s.free[:last]
	}
	if used, _ := s.Size(); cap(next) < size {
		next = make([]byte, 0, max(size, min(max(used/4, leastPage), mostPage)))
	}
	s.full, s.page = append(s.full, s.page), page{next, s.Len()}
}

// pageOf returns a row's page, and the row that follows that page.
func (s *String) pageOf(row int) (p page, next int) {
	if row >= s.first {
		return s.page, s.Len()
	}
	after := sort.Search(len(s.full), func(i int) bool { return s.full[i].first > row })
	if after == len(s.full) {
		return s.full[after-1], s.first
	}
	return s.full[after-1], s.full[after].first
}

// start is where a row begins in its page.
func (s *String) start(p page, row int) uint32 {
	if row == p.first {
		return 0
	}
	return s.ends[row-1]
}

// Append implements Column.
func (s *String) Append(v *value.Value, c *Context) Outcome {
	text := v.Text
	if v.Kind != value.String || v.Hint != value.NoHint {
		var ok bool
		if text, ok = c.text(v); !ok {
			return c.refuseText(v, "String")
		}
	}
	if v.Kind < value.Array && !c.Spend(len(text)) {
		return Failed
	}
	s.Add(value.Raw(text))
	return Stored
}

// AppendZero implements Column.
func (s *String) AppendZero() { s.Add(nil) }

// Copy implements Column.
func (s *String) Copy(src Column, from, to int) {
	other := src.(interface{ strings() *String }).strings()
	for from < to {
		p, next := other.pageOf(from)
		next = min(next, to)
		start := other.start(p, from)
		run := p.data[start:other.ends[next-1]]
		s.reserve(len(run))
		shift := uint32(len(s.data)) - start
		s.data = append(s.data, run...)
		for ; from < next; from++ {
			s.ends = append(s.ends, other.ends[from]+shift)
		}
	}
}

func (s *String) strings() *String { return s }

// Len implements Column.
func (s *String) Len() int { return len(s.ends) }

// Truncate implements Column.
func (s *String) Truncate(rows int) {
	for last := len(s.full) - 1; last >= 0 && rows <= s.first; last-- {
		s.free = append(s.free, s.data[:0])
		s.page, s.full = s.full[last], s.full[:last]
	}
	s.data, s.ends = s.data[:s.start(s.page, rows)], s.ends[:rows]
}

// Size implements Column.
func (s *String) Size() (used, held int) {
	used, held = len(s.data)+4*len(s.ends), cap(s.data)+4*cap(s.ends)
	for _, p := range s.full {
		used, held = used+len(p.data), held+cap(p.data)
	}
	for _, data := range s.free {
		held += cap(data)
	}
	return used, held
}

// Prefix implements Column.
func (s *String) Prefix(dst []byte) []byte { return dst }

// Data implements Column.
func (s *String) Data(dst [][]byte) [][]byte {
	for _, p := range s.full {
		dst = append(dst, p.data)
	}
	return append(dst, s.data)
}

// At implements Scalar.
func (s *String) At(row int) ([]byte, bool) {
	p, _ := s.pageOf(row)
	b := p.data[s.start(p, row):s.ends[row]]
	_, skip := binary.Uvarint(b)
	return b[skip:], false
}

func (s *String) spell(row int, c *Context) *value.Value {
	b, _ := s.At(row)
	return c.Arena.Text(value.String, value.View(c.Arena.Keep(b)))
}
