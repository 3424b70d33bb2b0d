package avro_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	hamba "github.com/hamba/avro/v2"
	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/coerce/avro"
	"sluice/coerce/internal/formattest"
	"sluice/coerce/schema"
)

// wire spells a message: an int as a long, a string with its length, bytes as they are.
func wire(parts ...any) (b []byte) {
	for _, part := range parts {
		switch part := part.(type) {
		case int:
			b = binary.AppendVarint(b, int64(part))
		case string:
			b = append(binary.AppendVarint(b, int64(len(part))), part...)
		case []byte:
			b = append(b, part...)
		}
	}
	return b
}

func table(t testing.TB, text string, columns ...string) *formattest.Table {
	t.Helper()
	format, err := avro.New(&schema.Schema{File: schema.File{Name: "test.avsc", Text: text}})
	require.NoError(t, err)
	return formattest.New(t, format, coerce.Options{}, columns...)
}

func record(fieldType string) string {
	return `{"type":"record","name":"R","fields":[{"name":"v","type":` + fieldType + `}]}`
}

func logical(base, name string) string {
	return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, base, name)
}

func TestValues(t *testing.T) {
	for _, c := range []struct {
		fieldType string
		message   []byte
		want      string
	}{
		{`"boolean"`, []byte{1}, "true"},
		{`"int"`, wire(math.MinInt32), "-2147483648"},
		{`"long"`, wire(math.MaxInt64), "9223372036854775807"},
		{`"float"`, binary.LittleEndian.AppendUint32(nil, math.Float32bits(0.1)), "0.1"},
		{`"double"`, binary.LittleEndian.AppendUint64(nil, math.Float64bits(-2.5)), "-2.5"},
		{`"bytes"`, wire("\xff\x00"), "\xff\x00"},
		{`{"type":"fixed","name":"F","size":2}`, []byte("ab"), "ab"},
		{`{"type":"enum","name":"E","symbols":["A","B"]}`, wire(1), "B"},
		{`["null","string"]`, wire(0), "∅"},
		{`["string","null","long"]`, wire(2, 7), "7"},
		{`{"type":"array","items":["null","int"]}`, wire(2, 0, 1, 5, -1, 2, 1, 6, 0), "[null,5,6]"},
		{`{"type":"array","items":"null"}`, wire(3, 0), "[null,null,null]"},
		{`{"type":"map","values":"string"}`, wire(1, "k", "x", 0), `{"k":"x"}`},
		{`["null","R"]`, wire(1, 1, 0), `{"v":{"v":null}}`},

		{logical("int", "date"), wire(-1), "1969-12-31"},
		{logical("int", "time-millis"), wire(3_723_004), "01:02:03.004"},
		{logical("long", "time-micros"), wire(3_723_000_004), "01:02:03.000004"},
		{logical("long", "timestamp-millis"), wire(-1), "1969-12-31T23:59:59.999Z"},
		{logical("long", "timestamp-micros"), wire(1_935_817_689_000_001), "2031-05-06T07:08:09.000001Z"},
		{logical("long", "timestamp-nanos"), wire(1), "1970-01-01T00:00:00.000000001Z"},
		{logical("long", "local-timestamp-nanos"), wire(1_000_000_000), "1970-01-01T00:00:01"},
		{logical("long", "not-yet-invented"), wire(5), "5"},
		{logical("string", "date"), wire("soon"), "soon"},
		{logical("bytes", "big-decimal"), wire(string(wire("\x04\xd2", 3))), "1.234"},
		{`{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}`, wire("\xff\x85"), "-1.23"},
		{`{"type":"bytes","logicalType":"decimal","scale":2}`, wire("\x7b"), "1.23"},
		{`{"type":"fixed","name":"F","size":9,"logicalType":"decimal","precision":20}`, []byte("\x01\x00\x00\x00\x00\x00\x00\x00\x00"), "18446744073709551616"},
		{`{"type":"fixed","name":"F","size":16,"logicalType":"uuid"}`, []byte("0123456789abcdef"), "30313233-3435-3637-3839-616263646566"},
		{`{"type":"fixed","name":"F","size":12,"logicalType":"duration"}`, []byte{1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0}, `{"months":1,"days":2,"milliseconds":3}`},
		{`{"type":"int","connect.name":"io.debezium.time.Date"}`, wire(1), "1970-01-02"},
		{`{"type":"record","name":"VariableScaleDecimal","namespace":"io.debezium.data","fields":[{"name":"scale","type":"int"},{"name":"value","type":"bytes"}]}`, wire(1, "\x0f"), "1.5"},
	} {
		require.Equal(t, c.want, table(t, record(c.fieldType), "v").Text(t, c.message), c.fieldType)
	}
}

func TestWhatIsNotARecord(t *testing.T) {
	r := record(`"int"`)
	for _, c := range []struct {
		schema  string
		message []byte
		want    string
	}{
		{`"string"`, wire("a"), "∅|a"},
		{`{"type":"map","values":"int"}`, wire(1, "v", 3, 0), "3|∅"},
		{`{"type":"array","items":` + r + `}`, wire(2, 1, 2, 1, 3, 0), "1|∅; 2|∅; 3|∅"},
		{`["null",` + r + `]`, wire(1, 4), "4|∅"},
		{`["null",` + r + `]`, wire(0), ""},
	} {
		require.Equal(t, c.want, table(t, c.schema, "v", "value").Text(t, c.message), c.schema)
	}
}

func TestSchemasThatOnlyJavaTakes(t *testing.T) {
	const text = `{"type":"record","name":"Value","namespace":"db-1.shop","fields":[{"name":"v","type":["string","null"],"default":null}]}`
	require.Equal(t, "a", table(t, text, "v").Text(t, wire(0, "a")))
}

func TestRejects(t *testing.T) {
	bomb := `{"type":"record","name":"B0","fields":[]}`
	for i := range 40 {
		bomb = fmt.Sprintf(`{"type":"record","name":"B%d","fields":[{"name":"a","type":%s},{"name":"b","type":"B%d"}]}`, i+1, bomb, i)
	}
	for _, c := range []struct {
		fieldType string
		message   []byte
		want      string
	}{
		{`"long"`, []byte{0x80}, `it ends too soon (byte 0 of 1, in the field "v")`},
		{`"long"`, bytes.Repeat([]byte{0xff}, 11), "more than 64 bits"},
		{`"int"`, wire(math.MaxInt32 + 1), "more than 32 bits"},
		{`"int"`, wire(1, 2), "goes on after the schema's last field"},
		{`"int"`, []byte{0, 0, 0, 0, 1, 2}, "set SLUICE_SCHEMA_REGISTRY_URL"},
		{`"int"`, []byte("Obj\x01"), "container file"},
		{`"double"`, []byte{1}, "ends too soon"},
		{`"boolean"`, []byte{2}, "neither 0 nor 1"},
		{`"string"`, wire(1 << 60), "runs past its end"},
		{`"string"`, wire(-1), "runs past its end"},
		{`["null","int"]`, wire(2), "no such branch"},
		{`{"type":"enum","name":"E","symbols":["A"]}`, wire(-1), "no such symbol"},
		{logical("long", "time-micros"), wire(math.MaxInt64), "centuries"},
		{logical("bytes", "big-decimal"), wire("\x7f"), "big-decimal"},
		{`{"type":"array","items":"int"}`, wire(1 << 40), "more items than it has bytes"},
		{`{"type":"array","items":"null"}`, wire(math.MinInt64, 0), "more items than it has bytes"},
		{`{"type":"array","items":"null"}`, wire(math.MaxInt64), "over_limit"},
		{`{"type":"array","items":{"type":"array","items":"null"}}`, wire(2, 40000, 0, 40000, 0, 0), "over_limit"},
		{`["null","R"]`, bytes.Repeat(wire(1), 100_000), "over_limit"},
		{`"R"`, wire(0), "over_limit"},
		{bomb, wire(0), "over_limit"},
	} {
		require.Contains(t, table(t, record(c.fieldType), "v").Text(t, c.message), c.want, c.fieldType)
	}
}

const node = `{"type":"record","name":"Node","fields":[
	{"name":"n","type":"long"},{"name":"i","type":"int"},{"name":"s","type":"string"},{"name":"b","type":"boolean"},
	{"name":"e","type":{"type":"enum","name":"E","symbols":["A","B"]}},{"name":"raw","type":"bytes"},
	{"name":"maybe","type":["null","string"]},{"name":"m","type":{"type":"map","values":"long"}},
	{"name":"kids","type":{"type":"array","items":"Node"}}]}`

type tree struct {
	N     int64            `avro:"n" json:"n"`
	I     int64            `avro:"i" json:"i"`
	S     string           `avro:"s" json:"s"`
	B     bool             `avro:"b" json:"b"`
	E     string           `avro:"e" json:"e"`
	Raw   []byte           `avro:"raw" json:"raw,omitempty"`
	Maybe *string          `avro:"maybe" json:"maybe"`
	M     map[string]int64 `avro:"m" json:"m,omitempty"`
	Kids  []tree           `avro:"kids" json:"kids,omitempty"`
}

func sample() []byte {
	leaf := wire(-5, 6, "", []byte{0}, 0, "", 0, 0, 0)
	return wire(1<<40, -3, "é", []byte{1}, 1, "raw", 1, "so", 1, "k", 9, 0, 2, leaf, leaf, 0)
}

func TestEveryCutIsRejected(t *testing.T) {
	tb, whole := table(t, node, "n"), sample()
	require.Equal(t, "1099511627776", tb.Text(t, whole))
	for n := 1; n < len(whole); n++ {
		require.True(t, strings.HasPrefix(tb.Text(t, whole[:n]), "malformed"), "%d bytes", n)
	}
}

func TestAPaddedNumberIsReadToItsEnd(t *testing.T) {
	one, tb := []byte("\x82\x80\x80\x80\x80\x00"), table(t, node, "i", "e", "maybe")
	rows, reject := tb.Decode(t, coerce.Record{Value: wire(0, one, "", []byte{0}, one, "", one, "so", 0, 0)})
	require.Nil(t, reject)
	require.Equal(t, [][]string{{"1", "B", "so"}}, rows)
}

func TestNoAllocations(t *testing.T) {
	require.Zero(t, table(t, node, "n", "s", "e", "maybe").Allocations(t, sample()))
}

// FuzzAgainstLibrary wants each message that is loaded to hold what the library reads in it.
func FuzzAgainstLibrary(f *testing.F) {
	f.Add(sample())
	// The library misreads an int that is padded past 5 bytes. A long is written the same way.
	tb, parsed := table(f, record(node), "v"), hamba.MustParse(strings.Replace(node, `"int"`, `"long"`, 1))
	f.Fuzz(func(t *testing.T, message []byte) {
		rows, reject := tb.Decode(t, coerce.Record{Value: message})
		// The library also misreads the index of a union or an enum that is padded so.
		if reject != nil || len(message) == 0 || !utf8.ValidString(rows[0][0]) || bytes.Contains(message, []byte("\x80\x80\x80\x80\x00")) {
			return
		}
		var want, got tree
		require.NoError(t, hamba.Unmarshal(parsed, message, &want))
		require.NoError(t, json.Unmarshal([]byte(rows[0][0]), &got))
		wantText, _ := json.Marshal(want)
		gotText, _ := json.Marshal(got)
		if !bytes.Contains(wantText, []byte(`\ufffd`)) {
			require.JSONEq(t, string(wantText), string(gotText))
		}
	})
}

// FuzzAnySchema wants no crash, and the same result twice, from any schema and message.
func FuzzAnySchema(f *testing.F) {
	f.Add(node, sample())
	f.Add(`{"type":"record","name":"R","fields":[{"name":"v","aliases":["was"],"default":{"k":["ÿ"]},"type":["null","R",{"type":"map","values":{"type":"array","items":"bytes"}}]}]}`, wire(1, 1, 0))
	for _, name := range []string{"decimal", "big-decimal", "uuid", "duration"} {
		f.Add(record(`[{"type":"fixed","name":"F","size":12,"scale":3,"logicalType":"`+name+`"},`+logical("bytes", name)+`]`), wire(1, "\x02\x01\x02"))
	}
	f.Add(`{"type":"array","items":`+record(logical("long", "time-micros"))+`}`, wire(1, 5, 0))
	f.Fuzz(func(t *testing.T, text string, message []byte) {
		format, err := avro.New(&schema.Schema{File: schema.File{Text: text}})
		if err != nil {
			return
		}
		tb := formattest.New(t, format, coerce.Options{}, "v", "value", "kids", "v.F", "v.R.v", "was Tuple(v Array(String), n Int64)", "e UInt8")
		require.Equal(t, tb.Text(t, message), tb.Text(t, slices.Clone(message)))
		new(coerce.SchemaWatch).Review(tb.Builder.Result())
	})
}
