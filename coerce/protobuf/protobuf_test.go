package protobuf_test

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"sluice/coerce"
	"sluice/coerce/internal/formattest"
	"sluice/coerce/protobuf"
	"sluice/coerce/schema"
)

func number(field protowire.Number, n int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), uint64(n))
}

func text(field protowire.Number, s string) []byte { return sized(field, []byte(s)) }

func sized(field protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, field, protowire.BytesType), join(parts...))
}

func join(parts ...[]byte) []byte { return slices.Concat(parts...) }

func file(text string) *schema.Schema {
	return &schema.Schema{Type: schema.Protobuf, File: schema.File{Name: "test.proto", Text: text}}
}

func table(t testing.TB, source string, framing protobuf.Framing, columns ...string) *formattest.Table {
	t.Helper()
	format, err := protobuf.New(file(source), "M", protobuf.Options{Framing: framing})
	require.NoError(t, err)
	return formattest.New(t, format, coerce.Options{}, columns...)
}

// proto3 declares the fields in a message that has one more, so that it need not be empty.
func proto3(fields string) string {
	return `syntax = "proto3";
		import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto"; import "google/protobuf/wrappers.proto";
		import "google/protobuf/struct.proto"; import "google/type/date.proto"; import "google/type/timeofday.proto";
		import "confluent/type/decimal.proto"; import "confluent/meta.proto";
		enum E { option allow_alias = true; ZERO = 0; ONE = 1; UNO = 1; }
		message P { int32 x = 1; repeated int32 y = 2; }
		message M { ` + fields + ` bool pad = 15; }`
}

func TestValues(t *testing.T) {
	for _, c := range []struct {
		fields  string
		message []byte
		want    string
	}{
		{`int32 v = 1;`, number(1, -7), "-7"},
		{`int32 v = 1;`, number(1, math.MaxUint32), "-1"},
		{`sint32 v = 1;`, number(1, 3), "-2"},
		{`uint64 v = 1;`, number(1, -1), "18446744073709551615"},
		{`sfixed32 v = 1;`, []byte{0x0d, 0xfe, 0xff, 0xff, 0xff}, "-2"},
		{`float v = 1;`, binary.LittleEndian.AppendUint32([]byte{0x0d}, math.Float32bits(0.1)), "0.1"},
		{`bytes v = 536870911;`, text(536870911, "\xff"), "\xff"},
		{`E v = 1;`, number(1, 1), "ONE"},
		{`E v = 1;`, number(1, 9), "9"},
		{`string v = 1 [(confluent.field_meta) = {tags: "PII"}];`, join(text(1, "a"), number(99, 1), text(1, "b")), "b"},

		{`int64 v = 1;`, nil, "0"},
		{`string v = 1;`, nil, ""},
		{`E v = 1;`, nil, "ZERO"},
		{`optional int64 v = 1;`, nil, "∅"},
		{`optional int64 v = 1;`, number(1, 0), "0"},
		{`P v = 1;`, nil, "∅"},
		{`P v = 1;`, sized(1), `{"x":0,"y":[]}`},
		{`repeated string v = 1;`, nil, "[]"},
		{`map<string, P> v = 1;`, nil, "{}"},

		{`oneof o { int32 v = 1; string w = 2; }`, join(number(1, 5), text(2, "a")), "∅"},
		{`oneof o { P v = 1; string w = 2; }`, join(sized(1, number(1, 5)), text(2, "a"), sized(1, number(2, 6))), `{"x":0,"y":[6]}`},
		{`P v = 1;`, join(sized(1, number(1, 5), number(2, 1)), sized(1, number(2, 2))), `{"x":5,"y":[1,2]}`},
		{`repeated sint64 v = 1;`, join(sized(1, []byte{1, 2}), number(15, 1), number(1, 3), sized(1, []byte{4})), "[-1,1,-2,2]"},
		{`repeated P v = 1;`, join(sized(1, number(1, 5)), sized(1)), `[{"x":5,"y":[]},{"x":0,"y":[]}]`},
		{`map<string, int32> v = 1;`, join(sized(1, text(1, "b"), number(2, 1)), sized(1, number(2, 2)), sized(1, number(2, 3), text(1, "b"))), `{"":2,"b":3}`},
		{`map<sint32, P> v = 1;`, sized(1, number(1, 1)), `{"-1":{"x":0,"y":[]}}`},
		{`repeated VEntry v = 1; message VEntry { option map_entry = true; string key = 1; bool value = 2; }`, sized(1, text(1, "k")), `{"k":false}`},

		{`google.protobuf.Timestamp v = 1;`, sized(1, number(1, -1), number(2, 5e8)), "1969-12-31T23:59:59.5Z"},
		{`google.protobuf.Timestamp v = 1;`, nil, "∅"},
		{`google.protobuf.Duration v = 1;`, sized(1, number(1, -61), number(2, -5e8)), "-00:01:01.5"},
		{`google.protobuf.Int32Value v = 1;`, sized(1), "0"},
		{`google.protobuf.Struct v = 1;`, sized(1, sized(1, text(1, "k"), sized(2, sized(6, sized(1, text(3, "a")), sized(1, number(1, 0)))))), `{"k":["a",null]}`},
		{`google.type.Date v = 1;`, sized(1, number(1, 2032), number(2, 2), number(3, 29)), "2032-02-29"},
		{`google.type.Date v = 1;`, sized(1, number(1, 2031), number(2, 2), number(3, 30)), "2031-02-30"},
		{`google.type.TimeOfDay v = 1;`, sized(1, number(1, 23), number(3, 1)), "23:00:01"},
		{`confluent.type.Decimal v = 1;`, sized(1, text(1, "\xff\x85"), number(3, 2)), "-1.23"},
	} {
		require.Equal(t, c.want, table(t, proto3(c.fields), "", "v").Text(t, join(c.message, number(15, 1))), c.fields)
	}
}

func TestProto2AndEditions(t *testing.T) {
	tb := table(t, `syntax = "proto2"; message M {
		required int32 id = 1; optional sint32 a = 2 [default = -4]; optional string b = 3; optional group G = 4 { optional int32 x = 5; } }`, "", "id", "a", "b", "g")
	require.Equal(t, `1|-4|∅|{"x":2}`, tb.Text(t, join(number(1, 1), []byte{0x23}, number(5, 2), []byte{0x24})))
	require.Contains(t, tb.Text(t, number(2, 1)), `required field "id" is missing`)

	tb = table(t, `edition = "2023"; message M { int32 id = 1; int32 a = 2; int32 b = 3 [features.field_presence = IMPLICIT]; }`, "", "id", "a", "b")
	require.Equal(t, "1|∅|0", tb.Text(t, number(1, 1)))
}

func TestRejects(t *testing.T) {
	nest := func(depth int, wrap func([]byte) []byte) (b []byte) {
		for range depth {
			b = wrap(b)
		}
		return b
	}
	for _, c := range []struct {
		fields  string
		message []byte
		want    string
	}{
		{`int32 v = 1;`, text(1, "a"), `field 1 is not written as "v" is`},
		{`int32 v = 1;`, number(1, 1<<40), "more than 32 bits"},
		{`uint32 v = 1;`, number(1, -1), "more than 32 bits"},
		{`int32 v = 1;`, number(2, 1), "no_match"},
		{`int32 v = 1;`, []byte{0x08}, "cut short"},
		{`int32 v = 1;`, []byte{0x0c}, "garbled"},
		{`int32 v = 1;`, join(number(1, 1), []byte{0}), "byte 2 starts no field"},
		{`int32 v = 1;`, join([]byte{0, 0, 0, 0, 1, 0}, number(1, 1)), "SLUICE_SCHEMA_REGISTRY_URL"},
		{`string v = 1;`, protowire.AppendVarint([]byte{0x0a}, math.MaxUint64), "cut short"},
		{`repeated double v = 1;`, text(1, "123456789"), "cut short"},
		{`google.protobuf.Duration v = 1;`, sized(1, number(1, 1e11)), "out_of_range"},
		{`M v = 1;`, nest(1000, func(b []byte) []byte { return sized(1, b) }), "over_limit"},
		{`google.protobuf.ListValue v = 1;`, sized(1, nest(1000, func(b []byte) []byte { return sized(1, sized(6, b)) })), "over_limit"},
		{`int32 v = 1;`, bytes.Repeat([]byte{0x13}, 100_000), "garbled"},
		{`repeated bool v = 1;`, sized(1, make([]byte, coerce.MaxValues+1)), "over_limit"},
	} {
		require.Contains(t, table(t, proto3(c.fields), "", "v").Text(t, c.message), c.want, c.fields)
	}
}

func TestUnknownFieldsAreCounted(t *testing.T) {
	tb := table(t, proto3(`map<string, P> v = 1;`), "", "v", "pad")
	tb.Text(t, join(number(98, 1), sized(1, number(3, 1), sized(2, text(99, "a")))))
	require.Equal(t, 3, tb.Builder.Result().UnknownFields)
}

func TestFraming(t *testing.T) {
	source, one := proto3(`int32 v = 1;`), number(1, 7)
	varint, fixed := table(t, source, protobuf.Varint, "v"), table(t, source, protobuf.Fixed64, "v")
	require.Equal(t, "7; 0; 7", varint.Text(t, join([]byte{2}, one, []byte{0, 2}, one)))
	require.Contains(t, varint.Text(t, join([]byte{2}, one, []byte{3}, one)), "the length at byte 3")
	require.Equal(t, "7; 7", fixed.Text(t, join(binary.LittleEndian.AppendUint64(nil, 2), one, binary.BigEndian.AppendUint64(nil, 2), one)))
	require.Contains(t, fixed.Text(t, one), "SLUICE_PROTOBUF_FRAMING")
}

// oneSchema knows its schema by any id.
type oneSchema string

func (s oneSchema) Fetch(schema.ID, int64) (*schema.Schema, error) { return file(string(s)), nil }

const indexedSource = `syntax = "proto3"; message A { int32 a = 1; } message B { int32 b = 1; map<int32, int32> m = 2; message C { int32 c = 1; } }`

func TestMessageIndexes(t *testing.T) {
	tb := formattest.New(t, protobuf.NewRegistered(oneSchema(indexedSource), protobuf.Options{}), coerce.Options{}, "a", "b", "c")
	prefix := []byte{0, 0, 0, 0, 1}
	for indexes, want := range map[string]string{"\x00": "7|∅|∅", "\x02\x00": "7|∅|∅", "\x02\x02": "∅|7|∅", "\x04\x02\x02": "∅|∅|7"} {
		require.Equal(t, want, tb.Text(t, join(prefix, []byte(indexes), number(1, 7))))
		require.Equal(t, want, tb.Text(t, number(1, 7), coerce.Header{Key: []byte(schema.ValueHeader), Value: join(prefix, []byte(indexes))}))
	}
	require.Equal(t, "0|∅|∅", tb.Text(t, join(prefix, []byte{0})))
	for _, indexes := range []string{"", "\x01", "\x02", "\x02\x04", "\x02\x01", "\x04\x02\x04", "\xfe\xff\xff\xff\xff\xff\xff\xff\x7f\x00"} {
		require.Contains(t, tb.Text(t, join(prefix, []byte(indexes))), "name no message", "%q", indexes)
	}
}

// Index 1 in Outer is Text to Go's serializer, which counts the map, and Number to Java's.
const siblings = `syntax = "proto3"; message Outer { map<string, string> m = 1;
	message Text { string text = 1; bool flag = 2; bool on = 3; Text in = 4; string name = 5; }
	message Number { int32 number = 1; bool set = 2; int32 count = 3; Number in = 4; bytes raw = 5; } }`

func TestIndexesThatCountMapsOrDoNot(t *testing.T) {
	for _, c := range []struct {
		indexes protobuf.Indexes
		index   byte
		body    []byte
		want    string
		warned  bool
	}{
		{"", 0, text(1, "a"), "Outer.Text", false},
		{"", 1, text(1, "a"), "Outer.Text", false},
		{"", 1, number(1, 7), "Outer.Number", false},
		{"", 2, number(1, 7), "Outer.Number", false},
		{"", 1, number(2, 1), "Outer.Text", true},
		{"", 1, number(3, 2), "Outer.Number", false},
		{"", 1, sized(4, number(1, 7)), "Outer.Number", false},
		{"", 1, sized(4, text(1, "a")), "Outer.Text", false},
		{"", 1, text(5, "\xff"), "Outer.Number", false},
		{protobuf.JavaIndexes, 1, number(2, 1), "Outer.Number", false},
		{protobuf.GoIndexes, 1, number(2, 1), "Outer.Text", false},
		{protobuf.GoIndexes, 0, number(2, 1), "name no message", false},
		{protobuf.JavaIndexes, 2, number(2, 1), "name no message", false},
	} {
		format := protobuf.NewRegistered(oneSchema(siblings), protobuf.Options{Indexes: c.indexes})
		tb := formattest.New(t, format, coerce.Options{}, "_schema_name", "text", "number")
		require.Contains(t, tb.Text(t, join([]byte{0, 0, 0, 0, 1, 4, 0, 2 * c.index}, c.body)), c.want, "%+v", c)
		notes := new(coerce.SchemaWatch).Review(tb.Builder.Result())
		require.Equal(t, c.warned, len(notes) == 1 && strings.Contains(notes[0].Text, "SLUICE_PROTOBUF_INDEXES"), "%+v", c)
	}
}

func TestWrongSchemas(t *testing.T) {
	for want, c := range map[string][2]string{
		"the file has A, B, B.C":              {indexedSource, ""},
		"name one message":                    {indexedSource, "D"},
		"test.proto:1:":                       {"message {", ""},
		"imports were not found: other.proto": {`syntax = "proto3"; import "other.proto"; message M { Other o = 1; }`, ""},
		"have the number 1":                   {`syntax = "proto3"; message M { int32 a = 1; int32 b = 1; }`, ""},
	} {
		_, err := protobuf.New(file(c[0]), c[1], protobuf.Options{})
		require.ErrorContains(t, err, want)
	}
}

func TestNoAllocations(t *testing.T) {
	tb := table(t, proto3(`string s = 1; P p = 2; map<int32, E> m = 3; google.protobuf.Timestamp t = 4;`), "", "s", "p.x")
	message := join(text(1, strings.Repeat("a", 200)), sized(2, sized(2, []byte{1, 2})), sized(3, number(1, 2), number(2, 9)), sized(3), sized(4, number(1, 5)))
	require.Zero(t, tb.Allocations(t, message))
}
