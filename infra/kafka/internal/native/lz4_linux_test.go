//go:build !dynamic

package native

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/require"
)

func lz4Frame(t testing.TB, data []byte, options ...lz4.Option) []byte {
	var frame bytes.Buffer
	w := lz4.NewWriter(&frame)
	require.NoError(t, w.Apply(options...))
	_, err := w.Write(data)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return frame.Bytes()
}

func TestLZ4FramesAreUnpackedAndDamageIsLeftToLibrdkafka(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	for _, size := range []int{1, 3, 15, 16, 17, 100, 65536, 65537, 200_000} {
		for _, alphabet := range []int{1, 4, 256} {
			data := make([]byte, size)
			for i := range data {
				data[i] = byte(rng.IntN(alphabet))
			}
			for _, block := range []lz4.BlockSize{lz4.Block64Kb, lz4.Block4Mb} {
				require.Equal(t, data, unpackLZ4(lz4Frame(t, data, lz4.BlockSizeOption(block), lz4.ChecksumOption(false))))
				frame := lz4Frame(t, data, lz4.BlockSizeOption(block))
				require.Equal(t, data, unpackLZ4(frame))
				for range 10 {
					at := rng.IntN(len(frame))
					require.Nil(t, unpackLZ4(frame[:at]))
					damaged := bytes.Clone(frame)
					damaged[at] ^= 1 << rng.IntN(8)
					if got := unpackLZ4(damaged); got != nil {
						require.Equal(t, data, got)
					}
				}
			}
		}
	}
	require.Nil(t, unpackLZ4(lz4Frame(t, []byte("text"), lz4.BlockChecksumOption(true))))
}

// FuzzLZ4 checks that whatever is unpacked is what another implementation reads.
func FuzzLZ4(f *testing.F) {
	text := bytes.Repeat([]byte("a line of a log, 0123456789\n"), 5)
	f.Add(lz4Frame(f, text, lz4.BlockSizeOption(lz4.Block64Kb)))
	f.Add(lz4Frame(f, text, lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)))
	f.Add(lz4Frame(f, []byte("short"), lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)))
	f.Fuzz(func(t *testing.T, frame []byte) {
		got := unpackLZ4(frame)
		if want, err := io.ReadAll(lz4.NewReader(bytes.NewReader(frame))); got != nil && err == nil && len(want) > 0 {
			require.Equal(t, want, got)
		}
	})
}
