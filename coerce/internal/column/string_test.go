package column

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func requireRows(t *testing.T, s *String, want [][]byte) {
	t.Helper()
	require.Equal(t, len(want), s.Len())
	var native []byte
	for row, text := range want {
		got, _ := s.At(row)
		require.True(t, bytes.Equal(text, got), "row %d", row)
		native = append(binary.AppendUvarint(native, uint64(len(text))), text...)
	}
	require.True(t, bytes.Equal(native, slices.Concat(s.Data(nil)...)), "the Native bytes differ")
	used, _ := s.Size()
	require.Equal(t, len(native)+4*len(want), used)
}

func TestStringsKeepTheirRowsAcrossPages(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	noise := make([]byte, mostPage+leastPage)
	for i := 0; i < len(noise); i += 8 {
		binary.LittleEndian.PutUint64(noise[i:], random.Uint64())
	}
	var columns [2]String
	var rows [2][][]byte
	mostPages := 0
	for step := range 1500 {
		i := random.IntN(2)
		switch s, choice := &columns[i], random.IntN(40); choice {
		case 0:
			keep := random.IntN(len(rows[i])+1) * random.IntN(2)
			s.Truncate(keep)
			rows[i] = rows[i][:keep]
		case 1, 2:
			other := random.IntN(2) // A column may copy its own rows.
			from := random.IntN(len(rows[other]) + 1)
			to := min(len(rows[other]), from+random.IntN(40))
			s.Copy(&columns[other], from, to)
			rows[i] = append(rows[i], rows[other][from:to]...)
		default:
			size := random.IntN([]int{1, 60, 60, 300, leastPage}[choice%5])
			if step%500 == 250 {
				size = mostPage + 1
			}
			text := noise[random.IntN(1000):][:size]
			s.Add(text)
			rows[i] = append(rows[i], text)
		}
		if mostPages = max(mostPages, len(columns[i].full)); step%25 == 0 {
			requireRows(t, &columns[i], rows[i])
		}
	}
	require.Greater(t, mostPages, 5)
}

func TestStringsUseTheirPagesAgain(t *testing.T) {
	var s String
	text := make([]byte, 1_000_000)
	fill := func() {
		s.Truncate(0)
		for range 48 {
			s.Add(text)
		}
	}
	fill()
	require.Zero(t, testing.AllocsPerRun(2, fill))
	used, held := s.Size()
	require.Less(t, held, used+used/4)
}
