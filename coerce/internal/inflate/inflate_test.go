package inflate

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/require"
)

type form struct {
	method string
	packed []byte
}

// forms compresses data in each way that producers do.
func forms(t testing.TB, data []byte) []form {
	stream := func(method string, open func(io.Writer) io.WriteCloser) form {
		var out bytes.Buffer
		w := open(&out)
		_, err := w.Write(data)
		require.NoError(t, errors.Join(err, w.Close()))
		return form{method, out.Bytes()}
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithZeroFrames(true))
	require.NoError(t, err)
	return []form{
		{"zstd", encoder.EncodeAll(data, nil)},
		{"snappy", snappy.Encode(nil, data)},
		{"snappy", xerial.Encode(nil, data)},
		stream("zstd", func(w io.Writer) io.WriteCloser { encoder.Reset(w); return encoder }),
		stream("snappy", func(w io.Writer) io.WriteCloser { return snappy.NewBufferedWriter(w) }),
		stream("gzip", func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }),
		stream("zlib", func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) }),
		stream("lz4", func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) }),
		stream("deflate", func(w io.Writer) io.WriteCloser {
			deflater, err := flate.NewWriter(w, flate.BestSpeed)
			require.NoError(t, err)
			return deflater
		}),
	}
}

func TestPartsShareTheBound(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, size := range []int{20, 4096, 300_000} {
		data := make([]byte, size)
		for i := range data {
			data[i] = "aaaaaaab"[random.IntN(8)]
		}
		for _, f := range forms(t, data) {
			b := Buffer{Most: 2 * size}
			for range 2 {
				first, err := b.Part(f.method, f.packed)
				require.NoError(t, err, f.method)
				second, err := b.Part(f.method, f.packed)
				require.NoError(t, err, f.method)
				_, err = b.Part(f.method, f.packed)
				require.ErrorIs(t, err, ErrTooLarge, f.method)
				require.True(t, bytes.Equal(data, first) && bytes.Equal(data, second), f.method)
				b.Reset()
			}
			_, err := (&Buffer{Most: size - 1}).Part(f.method, f.packed)
			require.ErrorIs(t, err, ErrTooLarge, f.method)
		}
	}
}

func TestDataThatIsCutShortFails(t *testing.T) {
	data := bytes.Repeat([]byte(`{"n":1}`+"\n"), 100)
	for _, f := range forms(t, data) {
		b := Buffer{Most: 1 << 20}
		for size := 1; size < len(f.packed); size++ {
			// Only a stream that has no end mark can be cut to its bare header.
			if out, err := b.Part(f.method, f.packed[:size]); err == nil && f.method != "snappy" {
				require.Equal(t, string(data), string(out), "%s, cut to %d of %d bytes", f.method, size, len(f.packed))
			}
		}
		_, err := b.Part(f.method, data)
		require.Error(t, err, f.method)
	}
}

// FuzzPart checks that a verdict does not rest on what the buffer has held before.
func FuzzPart(f *testing.F) {
	all := forms(f, bytes.Repeat([]byte("sluice "), 900))
	for i, form := range all {
		f.Add(form.packed, uint8(i))
	}
	const most = 100_000
	used := Buffer{Most: most, data: make([]byte, 0, 2*most)}
	f.Fuzz(func(t *testing.T, packed []byte, form uint8) {
		method := all[int(form)%len(all)].method
		used.Reset()
		want, wantErr := used.Part(method, packed)
		got, err := (&Buffer{Most: most}).Part(method, packed)
		require.Equal(t, wantErr == nil, err == nil)
		require.True(t, bytes.Equal(want, got))
		require.LessOrEqual(t, len(got), most)
	})
}
