package offsets

import (
	"math/bits"

	"github.com/cespare/xxhash/v2"
)

// Tail tells the last few records before a position from others, in any copy of the
// log. It has 16 bits for each, the latest lowest, and zeros for those not known.
type Tail uint64

// TailRecords is the number of records that a Tail tells of.
const TailRecords = 4

// Then returns the tail after one more record.
func (t Tail) Then(key, value []byte) Tail {
	sum := 31*xxhash.Sum64(key) + xxhash.Sum64(value)
	return t<<16 | Tail(max(1, uint16(sum)))
}

func (t Tail) records() int { return (bits.Len64(uint64(t)) + 15) / 16 }

// join returns the tail after so many more records, whose own tail is given.
func (t Tail) join(more Tail, records int64) Tail {
	if int64(more.records()) != records {
		return more
	}
	return t<<(16*records) | more
}

// Agrees reports whether two tails are the same as far back as both know.
func (t Tail) Agrees(other Tail) bool {
	known := 16 * min(t.records(), other.records())
	return (t^other)<<(64-known) == 0
}
