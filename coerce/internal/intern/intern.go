// Package intern numbers distinct byte strings in the order of their arrival.
//
// It does what a map[string]uint32 does, but a string of up to 16 bytes is found
// with no call and no branch on its length, which is most of the work on a JSON
// key or a LowCardinality value.
package intern

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
)

// Short is the length up to which a string is its own Sign.
const Short = 16

// Sign is a string's first Short bytes, filled up with zeros.
type Sign struct{ A, B uint64 }

// SignOf is fastest when b has room for Short bytes, which it reads and ignores.
func SignOf(b []byte) Sign {
	// Without room, two loads that may overlap cover the string.
	switch n := uint(len(b)); {
	case cap(b) >= Short:
		return roomySign(b)
	case n >= 8:
		return Sign{binary.LittleEndian.Uint64(b), binary.LittleEndian.Uint64(b[n-8:]) >> (8 * (16 - n))}
	case n >= 4:
		return Sign{A: uint64(binary.LittleEndian.Uint32(b)) | uint64(binary.LittleEndian.Uint32(b[n-4:]))<<(8*(n-4))}
	case n > 0:
		return Sign{A: uint64(b[0]) | uint64(b[n/2])<<(8*(n/2)) | uint64(b[n-1])<<(8*(n-1))}
	}
	return Sign{}
}

// roomySign is SignOf for a b that has room for Short bytes.
func roomySign(b []byte) Sign {
	n := uint(len(b)) * 8
	b = b[:Short]
	return Sign{
		binary.LittleEndian.Uint64(b) & (1<<n - 1),
		binary.LittleEndian.Uint64(b[8:]) & (1<<(max(n, 64)-64) - 1),
	}
}

// small is the number of entries up to which their memory is of no concern.
const small = 1024

type entry struct {
	// sign holds a longer string's hash.
	sign Sign
	size uint32
	// id is 0 in a free entry, and else the string's number plus 1.
	id uint32
}

// Table is a set of strings. Its zero value is ready. Its hashes are seeded at
// random, but no number depends on them.
type Table struct {
	entries []entry
	salt    Sign
	seed    maphash.Seed
	bytes   []byte
	ends    []uint32
}

// Len is the number of strings.
func (t *Table) Len() int { return len(t.ends) }

// At returns the string of that number.
func (t *Table) At(id uint32) []byte {
	if id == 0 {
		return t.bytes[:t.ends[0]]
	}
	return t.bytes[t.ends[id-1]:t.ends[id]]
}

// Size is the bytes that the strings take, and those that the table holds on to.
func (t *Table) Size() (used, held int) {
	const entrySize = 24
	return len(t.bytes) + 4*len(t.ends) + 2*entrySize*len(t.ends), cap(t.bytes) + 4*cap(t.ends) + entrySize*len(t.entries)
}

// Reset empties the table.
func (t *Table) Reset() {
	if len(t.ends) == 0 {
		return
	}
	// A table that was once large must not make every later reset as slow.
	if len(t.entries) > max(small, 64*len(t.ends)) {
		t.entries = nil
	}
	clear(t.entries)
	t.bytes, t.ends = t.bytes[:0], t.ends[:0]
}

func (t *Table) home(s Sign) uint64 {
	hi, lo := bits.Mul64(s.A^t.salt.A, s.B^t.salt.B)
	return (hi ^ lo) * 0x9E3779B97F4A7C15 >> 32
}

// ID returns the number of b, which is Len if b is new.
func (t *Table) ID(b []byte) uint32 {
	// Nearly every short string is in its first entry.
	if entries := t.entries; len(b) <= Short && len(entries) > 0 {
		var sign Sign
		if cap(b) >= Short {
			sign = roomySign(b)
		} else {
			sign = SignOf(b)
		}
		if e := &entries[t.home(sign)&uint64(len(entries)-1)]; e.sign == sign && e.size == uint32(len(b)) && e.id != 0 {
			return e.id - 1
		}
	}
	id, _ := t.look(b, true)
	return id
}

// Find returns the number of b, if it has one.
func (t *Table) Find(b []byte) (id uint32, ok bool) { return t.look(b, false) }

// look is ID if add, and else Find.
func (t *Table) look(b []byte, add bool) (id uint32, ok bool) {
	if len(t.entries) == 0 {
		t.entries, t.salt, t.seed = make([]entry, 4), Sign{rand.Uint64(), rand.Uint64()}, maphash.MakeSeed()
	}
	var sign Sign
	switch {
	case len(b) > Short:
		sign.A = maphash.Bytes(t.seed, b)
	case cap(b) >= Short:
		sign = roomySign(b)
	default:
		sign = SignOf(b)
	}
	entries := t.entries
	for at := t.home(sign); ; at++ {
		e := &entries[at&uint64(len(entries)-1)]
		if e.id == 0 {
			if !add {
				return 0, false
			}
			return t.add(e, sign, b), true
		}
		if (e.sign.A^sign.A)|(e.sign.B^sign.B)|uint64(e.size^uint32(len(b))) == 0 &&
			(len(b) <= Short || string(t.At(e.id-1)) == string(b)) {
			return e.id - 1, true
		}
	}
}

func (t *Table) add(free *entry, sign Sign, b []byte) uint32 {
	t.bytes = append(t.bytes, b...)
	t.ends = append(t.ends, uint32(len(t.bytes)))
	*free = entry{sign, uint32(len(b)), uint32(len(t.ends))}
	// A collision costs a mispredicted branch, so a small table is kept sparse.
	if n := len(t.ends); 2*n > len(t.entries) || (n > 1 && 8*n > len(t.entries) && len(t.entries) < small) {
		t.grow()
	}
	return uint32(len(t.ends) - 1)
}

func (t *Table) grow() {
	old := t.entries
	t.entries = make([]entry, 2*len(old))
	mask := uint64(len(t.entries) - 1)
	for _, e := range old {
		if e.id == 0 {
			continue
		}
		at := t.home(e.sign)
		for t.entries[at&mask].id != 0 {
			at++
		}
		t.entries[at&mask] = e
	}
}
