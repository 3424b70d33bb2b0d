package schema_test

import (
	"bytes"
	"compress/zlib"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/coerce/avro"
	"sluice/coerce/internal/formattest"
	"sluice/coerce/json"
	"sluice/coerce/protobuf"
	"sluice/coerce/schema"
)

// registry has one schema of each language under every id but 9, and notes what it is asked.
type registry struct {
	schema.Source
	dialect schema.Dialect
	asked   []schema.Ref
}

// By their full names the types are Apple, Zoo, Zoo.Bird, Zoo.TagsEntry and Zoo.Wolf.
const zoo = `syntax = "proto3"; message Zoo { int32 v = 1; map<string, string> tags = 2; message Bird { int32 v = 1; }
	message Wolf { string name = 2; Wolf cub = 3; bool wild = 4; } } message Apple { int32 v = 1; }`

func (r *registry) Dialect() schema.Dialect { return r.dialect }

func (r *registry) Find(_ context.Context, ref schema.Ref, _ int64) (*schema.Schema, error) {
	r.asked = append(r.asked[:min(len(r.asked), 10)], ref)
	s := &schema.Schema{Type: ref.Want, File: schema.File{Name: "s", Text: `{"type":"record","name":"R","fields":[{"name":"v","type":"int"}]}`}}
	switch {
	case ref.ID.Number == 9:
		return nil, schema.Unusable("no such schema")
	case ref.Want == schema.Protobuf:
		s.Text = zoo
	case ref.ID.Number == 3:
		s.Type = "JSON"
	case ref.ID.Number == 4:
		s.Text = `"string"`
	case ref.ID.Number == 5:
		s.Text = `"bytes"`
	}
	return s, nil
}

func of(kind schema.Kind) *registry { return &registry{dialect: schema.Dialect{Kind: kind}} }

const glueID = "30313233-3435-3637-3839-616263646566"

func glued(body string) []byte { return []byte("\x03\x000123456789abcdef" + body) }

func gluedAndCompressed(body string) []byte {
	out := bytes.NewBufferString("\x03\x050123456789abcdef")
	w := zlib.NewWriter(out)
	_, _ = w.Write([]byte(body))
	_ = w.Close()
	return out.Bytes()
}

func named(name, value string) coerce.Header {
	return coerce.Header{Key: []byte(name), Value: []byte(value)}
}

func long(n uint64) string { return string(binary.BigEndian.AppendUint64(nil, n)) }

func TestGlue(t *testing.T) {
	options := coerce.Options{MaxMessageBytes: 1000}
	tb := formattest.New(t, avro.NewRegistered(of(schema.Glue)), options, "v", "_schema_id")
	require.Equal(t, "3|"+glueID, tb.Text(t, glued("\x06")))
	whole := gluedAndCompressed("\x06")
	require.Equal(t, "3|"+glueID, tb.Text(t, whole))
	for n := 1; n < len(whole); n++ {
		require.True(t, strings.HasPrefix(tb.Text(t, whole[:n]), "malformed"), "%d bytes", n)
	}
	require.Contains(t, tb.Text(t, gluedAndCompressed(strings.Repeat("a", 1001))), "over_limit")
	require.Contains(t, tb.Text(t, prefixed(1, "\x06")), "SLUICE_SCHEMA_REGISTRY_KIND=confluent")

	tb = formattest.New(t, protobuf.NewRegistered(of(schema.Glue), protobuf.Options{}), options, "v", "_schema_name")
	for index, want := range []string{"7|Apple", "7|Zoo", "7|Zoo.Bird", "name no message", "is in Zoo.Wolf", "name no message"} {
		require.Contains(t, tb.Text(t, gluedAndCompressed(fmt.Sprintf("%c\x08\x07", index))), want)
	}

	tb = formattest.New(t, schema.JSON{Format: json.Format{}}.In(schema.Dialect{Kind: schema.Glue}), options, "v", "_schema_id")
	require.Equal(t, "1|"+glueID, tb.Text(t, glued(`{"v":1}`)))
	require.Equal(t, "1|"+glueID, tb.Text(t, gluedAndCompressed(`{"v":1}`)))
	require.Equal(t, "1|∅", tb.Text(t, []byte(`{"v":1}`)))
}

func TestApicuriosIDs(t *testing.T) {
	for _, c := range []struct {
		prefix  schema.Space
		message string
		header  coerce.Header
		want    schema.Space
	}{
		{"", "\x06", named("apicurio.value.globalId", long(7)), schema.GlobalID},
		{schema.GlobalID, "\x06", named("apicurio.value.contentId", long(7)), schema.ContentID},
		{"", "\x00" + long(7) + "\x06", named("apicurio.key.globalId", long(8)), schema.GlobalID},
		{schema.ContentID, "\x00" + long(7) + "\x06", coerce.Header{}, schema.ContentID},
		{"", string(prefixed(7, "\x06")), coerce.Header{}, ""},
		{schema.GlobalID, string(prefixed(7, "\x06")), coerce.Header{}, schema.GlobalID},
	} {
		r := &registry{dialect: schema.Dialect{Kind: schema.Apicurio, Prefix: c.prefix}}
		require.Equal(t, "3|7", formattest.New(t, avro.NewRegistered(r), coerce.Options{}, "v", "_schema_id").Text(t, []byte(c.message), c.header))
		require.Equal(t, []schema.Ref{{ID: schema.ID{Number: 7, Space: c.want}, Want: schema.Avro}}, r.asked)
	}
	tb, id := formattest.New(t, avro.NewRegistered(of(schema.Apicurio)), coerce.Options{}, "v"), named("apicurio.value.globalId", long(7))
	require.Contains(t, tb.Text(t, []byte(`{"v":3}`), id, named("apicurio.value.encoding", "JSON")), "JSON encoding")
	require.Contains(t, tb.Text(t, []byte{6}, named("apicurio.value.globalId", "7")), "must have 8 bytes")
	require.Contains(t, tb.Text(t, []byte{6}, named("apicurio.value.globalId", long(1<<32+7))), "must have 8 bytes")

	tb = formattest.New(t, avro.NewRegistered(of(schema.Confluent)), coerce.Options{}, "v")
	require.Contains(t, tb.Text(t, []byte{6}, id), "SLUICE_SCHEMA_REGISTRY_KIND=apicurio")
	require.Contains(t, tb.Text(t, glued("\x06")), "SLUICE_SCHEMA_REGISTRY_KIND=glue")
}

func TestApicuriosNamesOfProtobufTypes(t *testing.T) {
	tb := formattest.New(t, protobuf.NewRegistered(of(schema.Apicurio), protobuf.Options{}), coerce.Options{}, "v", "_schema_name")
	const ref, indexes, body = "\x07\x0a\x05Apple", "\x02\x02", "\x08\x07"
	id, name := named("apicurio.value.globalId", long(7)), named("apicurio.protobuf.type", "Apple")
	for _, before := range []string{ref, ref + indexes, indexes} {
		require.Equal(t, "7|Apple", tb.Text(t, prefixed(7, before+body)), "%q", before)
	}
	require.Equal(t, "0|Apple", tb.Text(t, prefixed(7, ref)))
	require.Equal(t, "7|Apple", tb.Text(t, []byte(body), id, name))
	require.Equal(t, "7|Apple", tb.Text(t, []byte(ref+body), id, name))
	require.Equal(t, "7|Zoo", tb.Text(t, []byte(body), id))
	require.Contains(t, tb.Text(t, []byte(body), id, named("apicurio.protobuf.type", "Pear")), "name no message")
	require.Contains(t, tb.Text(t, prefixed(7, "\x06\x0a\x04Pear"+body)), "name no message")
}

func TestEachDialectHasItsOwnFingerprint(t *testing.T) {
	var all []string
	for _, d := range []schema.Dialect{{Kind: schema.Confluent}, {Kind: schema.Glue}, {Kind: schema.Apicurio}, {Kind: schema.Apicurio, Prefix: schema.GlobalID}} {
		all = append(all, avro.NewRegistered(&registry{dialect: d}).Fingerprint(), protobuf.NewRegistered(&registry{dialect: d}, protobuf.Options{}).Fingerprint(),
			schema.JSON{Format: json.Format{}}.In(d).Fingerprint())
	}
	require.Equal(t, []string{"avro registry", "protobuf registry framing=none", json.Format{}.Fingerprint()}, all[:3])
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(all))), len(all))
}

func TestADecoderOnlySaysWhatIsMissing(t *testing.T) {
	r := of(schema.Confluent)
	builder := formattest.New(t, avro.NewRegistered(r), coerce.Options{}, "v").Builder
	var records []coerce.Record
	for offset, id := range []uint32{1, 9, 1, 9} {
		records = append(records, coerce.Record{Topic: "a", Offset: int64(offset), Value: prefixed(id, "\x06")})
	}
	records = append(records, coerce.Record{Topic: "b", Value: prefixed(1, "\x06")})
	var asked []string
	for len(records) > 0 {
		taken, err := builder.Take(records, coerce.Bound{Rows: 100, Bytes: 1 << 20})
		require.Len(t, r.asked, len(asked), "a decoder has fetched")
		if records = records[taken:]; err != nil {
			var missing *coerce.Missing
			require.ErrorAs(t, err, &missing)
			require.NoError(t, missing.Fetch(t.Context()))
			asked = append(asked, missing.What+" for "+r.asked[len(asked)].Subject())
		}
	}
	// A denial holds for one record, and an id for one topic.
	require.Equal(t, []string{"schema 1 for a-value", "schema 9 for a-value", "schema 9 for a-value", "schema 1 for b-value"}, asked)
	require.Equal(t, 3, builder.Rows())
	require.Len(t, builder.Result().Rejects, 2)
}

func TestKeysAreReadAsValuesAre(t *testing.T) {
	jsonIn := func(kind schema.Kind) coerce.Format {
		return schema.JSON{Format: json.Format{}}.In(schema.Dialect{Kind: kind})
	}
	for _, c := range []struct {
		format     coerce.Format
		key, value []byte
		path, want string
	}{
		{avro.NewRegistered(of(schema.Confluent)), prefixed(2, "\x0e"), prefixed(1, "\x06"), "_key.v", "7"},
		{avro.NewRegistered(of(schema.Confluent)), prefixed(3, `{"v":7}`), prefixed(1, "\x06"), "_key.v", "7"},
		{avro.NewRegistered(of(schema.Confluent)), prefixed(4, "\x06ash"), prefixed(1, "\x06"), "_key", "ash"},
		{avro.NewRegistered(of(schema.Confluent)), prefixed(5, "ash"), prefixed(1, "\x06"), "_key", "ash"},
		{avro.NewRegistered(of(schema.Glue)), gluedAndCompressed("\x0e"), gluedAndCompressed("\x06"), "_key.v", "7"},
		{avro.NewRegistered(of(schema.Apicurio)), []byte("\x00" + long(2) + "\x0e"), prefixed(1, "\x06"), "_key.v", "7"},
		{protobuf.NewRegistered(of(schema.Confluent), protobuf.Options{}), prefixed(2, "\x02\x02\x08\x07"), prefixed(1, "\x00\x08\x03"), "_key.v", "7"},
		{jsonIn(schema.Confluent), prefixed(2, `{"v":7}`), []byte(`{"v":3}`), "_key.v", "7"},
		{jsonIn(schema.Confluent), prefixed(2, `"ash"`), []byte(`{"v":3}`), "_key", "ash"},
		{jsonIn(schema.Confluent), []byte(long(7)), []byte(`{"v":3}`), "_key", long(7)},
		// This is a number from the LongSerializer, and not a digit behind a prefix.
		{jsonIn(schema.Confluent), []byte(long(0x202031)), []byte(`{"v":3}`), "_key", long(0x202031)},
		{jsonIn(schema.Glue), gluedAndCompressed(`{"v":7}`), []byte(`{"v":3}`), "_key.v", "7"},
	} {
		tb := formattest.New(t, c.format, coerce.Options{Paths: coerce.ByColumn{"k": c.path}}, "k", "v")
		rows, reject := tb.Decode(t, coerce.Record{Key: c.key, Value: c.value})
		require.Nil(t, reject, "%q", c.key)
		require.Equal(t, [][]string{{c.want, "3"}}, rows, "%q", c.key)
	}
	tb := formattest.New(t, avro.NewRegistered(of(schema.Confluent)), coerce.Options{Paths: coerce.ByColumn{"k": "_key.v"}}, "k", "v")
	for _, key := range [][]byte{prefixed(9, "\x0e"), prefixed(2, "\x0e\x0e"), prefixed(2, "")} {
		_, reject := tb.Decode(t, coerce.Record{Key: key, Value: prefixed(1, "\x06")})
		require.Contains(t, reject.Reason, "the key cannot be read")
	}
}

func TestAMessageThatIsOnlyBytes(t *testing.T) {
	tb := formattest.New(t, avro.NewRegistered(of(schema.Confluent)), coerce.Options{}, "value")
	for body, want := range map[string]string{"\xff\x00raw": "\xff\x00raw", "": "", "\x06raw": "raw", "\x04raw": "\x04raw"} {
		require.Equal(t, want, tb.Text(t, prefixed(5, body)))
	}
}

// FuzzDialects wants no crash, and the same result twice, from every way of naming a schema.
func FuzzDialects(f *testing.F) {
	f.Add(gluedAndCompressed("\x02\x08\x07"), []byte(nil), "")
	f.Add(glued(`{"v":1}`), []byte(nil), "")
	f.Add([]byte("\x00"+long(7)+"\x07\x0a\x05Apple\x02\x02\x08\x07"), []byte(nil), "Bird")
	f.Add([]byte("\x08\x07"), []byte(long(7)), "Apple")
	f.Add(prefixed(5, "\x04\x00\x02\x08\x07"), prefixed(1, "\x04\x00\x00"), "")
	f.Add(prefixed(5, "\x04\x00\x02\x12\x01a\x1a\x02\x20\x01"), []byte(nil), "")
	var tables []*formattest.Table
	for _, kind := range []schema.Kind{schema.Confluent, schema.Glue, schema.Apicurio} {
		for _, format := range []coerce.Format{
			avro.NewRegistered(of(kind)), protobuf.NewRegistered(of(kind), protobuf.Options{}), schema.JSON{Format: json.Format{}}.In(schema.Dialect{Kind: kind}),
		} {
			tables = append(tables, formattest.New(f, format, coerce.Options{Paths: coerce.ByColumn{"k": "_key"}}, "v", "value", "k", "_schema_id"))
		}
	}
	f.Fuzz(func(t *testing.T, message, id []byte, name string) {
		// Reading up to a slice's capacity would go unnoticed otherwise.
		message, id = slices.Clip(message), slices.Clip(id)
		record := coerce.Record{Key: message, Value: message, Headers: []coerce.Header{
			header(id), named("apicurio.value.globalId", string(id)), named("apicurio.protobuf.type", name),
		}}
		for _, tb := range tables {
			rows, reject := tb.Decode(t, record)
			rowsAgain, rejectAgain := tb.Decode(t, record)
			require.Equal(t, rows, rowsAgain)
			require.Equal(t, reject, rejectAgain)
		}
	})
}
