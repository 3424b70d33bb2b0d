package schema_test

import (
	"encoding/binary"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/coerce/avro"
	"sluice/coerce/internal/formattest"
	"sluice/coerce/json"
	"sluice/coerce/schema"
)

var errDown = errors.New("down")

// source gives each id a record with one field, named after the id.
type source struct {
	fetches int
	down    bool
}

func (s *source) Fetch(id schema.ID, _ int64) (*schema.Schema, error) {
	s.fetches++
	name := "v" + id.String()[:1]
	switch {
	case s.down:
		return nil, errDown
	case id.Number == 7:
		return &schema.Schema{Type: schema.Protobuf}, nil
	case id.Number == 8:
		return &schema.Schema{Type: schema.Avro, File: schema.File{Text: "{"}}, nil
	}
	return &schema.Schema{Type: schema.Avro, File: schema.File{Text: `{"type":"record","name":"R","fields":[{"name":"` + name + `","type":"int"}]}`}}, nil
}

func prefixed(id uint32, body string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, id), body...)
}

func header(value []byte) coerce.Header {
	return coerce.Header{Key: []byte(schema.ValueHeader), Value: value}
}

func TestWhereTheIDIs(t *testing.T) {
	tb := formattest.New(t, avro.NewRegistered(&source{}), coerce.Options{}, "v1", "v2")
	guid := []byte("\x01\x20bcdefghijklmnop")
	require.Equal(t, "3|∅", tb.Text(t, prefixed(1, "\x06")))
	require.Equal(t, "∅|3", tb.Text(t, append(guid[:17:17], 6)))
	require.Equal(t, "∅|3", tb.Text(t, []byte{6}, header(guid)))
	require.Equal(t, "3|∅", tb.Text(t, []byte{6}, header(guid), header(prefixed(1, ""))))
	require.Equal(t, "3|∅", tb.Text(t, prefixed(1, "\x06"), header(nil)))

	require.Contains(t, tb.Text(t, prefixed(1, "\x06"), header(guid[:9])), "header holds no schema id")
	for _, message := range []string{"\x00", "\x00\x00\x00\x01", "\x01short", `{"v1":3}`} {
		require.Contains(t, tb.Text(t, []byte(message)), "has no schema id")
	}
	require.Contains(t, tb.Text(t, prefixed(7, "\x06")), "schema 7 is of type PROTOBUF")
	require.Contains(t, tb.Text(t, prefixed(8, "\x06")), "schema 8 cannot be used")
}

func TestASourceThatIsDownFailsTheBatchAndIsAskedAgain(t *testing.T) {
	s := &source{down: true}
	tb := formattest.New(t, avro.NewRegistered(s), coerce.Options{}, "v1")
	require.ErrorIs(t, tb.Builder.Add([]coerce.Record{{Value: prefixed(1, "\x06")}}), errDown)
	s.down = false
	require.Equal(t, "3", tb.Text(t, prefixed(1, "\x06")))
}

func TestTheCacheIsBounded(t *testing.T) {
	s := &source{}
	cache := schema.NewCache(s, schema.Avro, func(s *schema.Schema) (string, error) { return s.Text, nil })
	get := func(id uint32) {
		_, err := cache.Get(schema.ID{Number: 100 + id}, 0)
		require.NoError(t, err)
	}
	for id := range uint32(schema.CacheSize) {
		get(id + 1)
		get(0)
	}
	require.Equal(t, schema.CacheSize+1, s.fetches)
	get(1)
	require.Equal(t, schema.CacheSize+2, s.fetches)
}

func TestKeysOfTombstones(t *testing.T) {
	tb := formattest.New(t, avro.NewRegistered(&source{}), coerce.Options{Tombstones: coerce.KeepTombstones}, "v1", "_key")
	for key, want := range map[string]string{
		string(prefixed(1, "\x06")): "3",
		"plain":                     "∅",
		`{"v1":4}`:                  "4",
		// Kafka's LongSerializer wrote these two.
		"\x00\x00\x00\x00\x00\x00\x00\x09": "∅",
		"\x00\x00\x00\x00\x01\x00\x00\x09": "∅",
	} {
		rows, reject := tb.Decode(t, coerce.Record{Key: []byte(key)})
		require.Nil(t, reject)
		require.Equal(t, [][]string{{want, key}}, rows)
	}
	_, reject := tb.Decode(t, coerce.Record{Key: prefixed(8, "\x06")})
	require.Contains(t, reject.Reason, "schema 8")
}

// FuzzIDs wants no crash, and the same result twice, wherever an id may be.
func FuzzIDs(f *testing.F) {
	f.Add(prefixed(1, "\x06"), []byte(nil), []byte(nil))
	f.Add([]byte{6}, prefixed(2, ""), prefixed(1, `{"v1":1}`))
	options := coerce.Options{Tombstones: coerce.KeepTombstones}
	tables := []*formattest.Table{
		formattest.New(f, avro.NewRegistered(&source{}), options, "v1", "v2"),
		formattest.New(f, schema.JSON{Format: json.Format{}}, options, "v1", "v2"),
	}
	f.Fuzz(func(t *testing.T, value, id, key []byte) {
		headers := []coerce.Header{header(id), {Key: []byte(schema.KeyHeader), Value: id}}
		for _, tb := range tables {
			for _, record := range []coerce.Record{{Value: value, Headers: headers}, {Key: key, Headers: headers}} {
				rows, reject := tb.Decode(t, record)
				rowsAgain, rejectAgain := tb.Decode(t, record)
				require.Equal(t, rows, rowsAgain)
				require.Equal(t, reject, rejectAgain)
			}
		}
	})
}

func TestJSONWithOrWithoutThePrefix(t *testing.T) {
	tb := formattest.New(t, schema.JSON{Format: json.Format{}}, coerce.Options{}, "a")
	require.Equal(t, "1", tb.Text(t, []byte(`{"a":1}`)))
	require.Equal(t, "1", tb.Text(t, prefixed('{', ` {"a":1}`)))
	require.Equal(t, "1; 2", tb.Text(t, []byte("\x01abcdefghijklmnop"+`[{"a":1},{"a":2}]`)))
	require.Contains(t, tb.Text(t, prefixed(1, "\x06")), "malformed")
}
