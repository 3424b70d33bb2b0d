package intern

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTableAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var table Table
	for range 3 {
		ids := map[string]uint32{}
		for range 20_000 {
			// Few letters make strings that differ only in length, or in what follows them.
			room := make([]byte, random.IntN(40))
			for i := range room {
				room[i] = byte(random.IntN(8) / 7)
			}
			b := room[:random.IntN(len(room)+1)]
			if random.IntN(2) == 0 {
				b = b[:len(b):len(b)]
			}
			want, known := ids[string(b)]
			_, found := table.Find(b)
			require.Equal(t, known, found)
			if !known {
				want, ids[string(b)] = uint32(len(ids)), uint32(len(ids))
			}
			require.Equal(t, want, table.ID(b))
			require.Equal(t, string(b), string(table.At(want)))
		}
		require.Equal(t, len(ids), table.Len())
		table.Reset()
	}
}

func TestALargeTableShrinksOnceItIsLittleUsed(t *testing.T) {
	var table Table
	for i := range 10_000 {
		table.ID([]byte{byte(i), byte(i >> 8)})
	}
	for range 3 {
		table.Reset()
		require.Zero(t, table.ID([]byte("one")))
	}
	require.Less(t, len(table.entries), small)
}
