package avro_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/hamba/avro/v2/ocf"
	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/coerce/avro"
	"sluice/coerce/internal/formattest"
)

// file is a container file that the library writes, with two records in a block.
func file(t testing.TB, codec ocf.CodecName, values ...string) []byte {
	t.Helper()
	var out bytes.Buffer
	encoder, err := ocf.NewEncoder(record(`"string"`), &out, ocf.WithCodec(codec), ocf.WithBlockLength(2), ocf.WithSyncBlock([16]byte([]byte(marker))))
	require.NoError(t, err)
	for _, v := range values {
		require.NoError(t, encoder.Encode(map[string]any{"v": v}))
	}
	require.NoError(t, encoder.Close())
	return out.Bytes()
}

const marker = "0123456789abcdef"

// spelled is a container file of one block, which need not be sound.
func spelled(text, codec string, count int, block string) []byte {
	return wire([]byte("Obj\x01"), 2, "avro.schema", text, "avro.codec", codec, 0, []byte(marker), count, block, []byte(marker))
}

var codecs = []ocf.CodecName{ocf.Null, ocf.Deflate, ocf.Snappy, ocf.ZStandard}

func TestContainerFiles(t *testing.T) {
	tb := formattest.New(t, avro.NewSelfDescribing(), coerce.Options{MaxMessageBytes: 10_000}, "v", "_schema_name")
	for _, codec := range codecs {
		whole := file(t, codec, "a", "b", "c")
		require.Equal(t, "a|R; b|R; c|R", tb.Text(t, whole), codec)
		require.Equal(t, "a; b; c", table(t, `"long"`, "v").Text(t, whole), "a file's own schema goes first")
		require.Empty(t, tb.Text(t, file(t, codec)))
		for n := 1; n < len(whole); n++ {
			// Nothing in a file says how many blocks it has.
			if !bytes.HasSuffix(whole[:n], []byte(marker)) {
				require.True(t, strings.HasPrefix(tb.Text(t, whole[:n]), "malformed"), "%d bytes of %s", n, codec)
			}
		}
		// Each block is within the limit, and their sum is not.
		require.Contains(t, tb.Text(t, file(t, codec, slices.Repeat([]string{strings.Repeat("a", 3000)}, 4)...)), "over_limit", codec)
	}
}

func TestContainerFilesThatAreRejected(t *testing.T) {
	tb, anInt := formattest.New(t, avro.NewSelfDescribing(), coerce.Options{}, "v"), record(`"int"`)
	for want, message := range map[string][]byte{
		"SLUICE_SCHEMA must say":        wire(1),
		`codec is "xz"`:                 spelled(anInt, "xz", 1, "\x02"),
		"does not match its checksum":   spelled(anInt, "snappy", 1, "\x01\x00\x02crc!"),
		"cannot be decompressed":        spelled(anInt, "deflate", 1, "\xff"),
		"does not end in its marker":    append(spelled(anInt, "null", 1, "\x02"), wire(1, "\x02", []byte("another marker..."))...),
		"goes on after":                 spelled(anInt, "null", 1, "\x02\x02"),
		"more items than it has":        spelled(anInt, "null", 1<<50, "\x02"),
		"items that take no bytes":      spelled(record(`"null"`), "null", 1<<50, ""),
		"must be JSON":                  spelled("{", "null", 1, "\x02"),
		"over_limit: an Avro namespace": spelled(`{"type":"fixed","size":1,"name":"`+strings.Repeat("a", 501)+`.F"}`, "null", 1, "\x02"),
		"which is the limit":            spelled(anInt+strings.Repeat(" ", avro.MaxEmbeddedSchema), "null", 1, "\x02"),
	} {
		require.Contains(t, tb.Text(t, message), want)
	}
}

func TestADatumThatStartsAsAContainerFileDoes(t *testing.T) {
	tb := table(t, record(`{"type":"fixed","name":"F","size":6}`), "v")
	require.Equal(t, "Obj\x01\x00\x00", tb.Text(t, []byte("Obj\x01\x00\x00")))
}

// FuzzContainer wants no crash, and the same result twice, from any file.
func FuzzContainer(f *testing.F) {
	for _, codec := range codecs {
		f.Add(file(f, codec, "a", "bbbbbbbbbbbbbbbbbbbb", "c"))
	}
	f.Add(spelled(node, "null", 1, string(sample())))
	tb := formattest.New(f, avro.NewSelfDescribing(), coerce.Options{MaxMessageBytes: 1 << 16}, "v", "value", "kids")
	f.Fuzz(func(t *testing.T, message []byte) {
		require.Equal(t, tb.Text(t, slices.Clip(message)), tb.Text(t, slices.Clone(message)))
	})
}
