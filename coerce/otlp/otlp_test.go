package otlp

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/protowire"

	"sluice/coerce"
	"sluice/coerce/internal/formattest"
)

// sample is a message that OpenTelemetry's own library wrote.
func sample(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("../../tests/formats/testdata/otlp/" + name)
	require.NoError(t, err)
	return data
}

func everyField(t testing.TB, format Format) *formattest.Table {
	t.Helper()
	return formattest.New(t, format, coerce.Options{}, "Timestamp", "TraceId", "SpanId", "SeverityNumber", "Body", "ServiceName", "ScopeName",
		"ResourceAttributes", "LogAttributes", "LogAttributesKeys", "SpanAttributes", "SpanKind", "StatusCode", "Duration", "Events", "Links")
}

func logOf(record string) string {
	return `{"resourceLogs":[{"scopeLogs":[{"logRecords":[` + record + `]}]}]}`
}

// in wraps a message in fields of these numbers, the outermost first.
func in(message []byte, numbers ...protowire.Number) []byte {
	for i := len(numbers) - 1; i >= 0; i-- {
		message = protowire.AppendBytes(protowire.AppendTag(nil, numbers[i], protowire.BytesType), message)
	}
	return message
}

func TestJSONAsProducersWriteIt(t *testing.T) {
	table := formattest.New(t, Format{JSON: true}, coerce.Options{}, "Timestamp", "SeverityNumber", "SpanId", "Body", "ServiceName")
	const want = "2031-05-06T07:08:09.000000001Z|17|00000000000000ff|5|"
	usual := logOf(`{"timeUnixNano":"1935817689000000001","severityNumber":17,"spanId":"00000000000000ff","body":{"intValue":"5"}}`)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(usual)
	require.NoError(t, err)
	for _, message := range []string{
		usual, wide, "\ufeff" + usual + "\r\n", strings.NewReplacer(":", " :\t", ",", "\n, ", "[", "[ ", "}", " }").Replace(usual),
		logOf(`{"timeUnixNano":1935817689000000001,"severityNumber":"SEVERITY_NUMBER_ERROR","spanId":"00000000000000FF","body":{"intValue":5}}`),
		logOf(`{"time_unix_nano":"1935817689000000001","severity_number":"17","span_id":"AAAAAAAAAP8=","body":{"int_value":"5"},
			"traceId":"","attributes":null,"later":{"a":[1]}}`),
	} {
		require.Equal(t, want, table.Text(t, []byte(message)), message)
	}
	require.Equal(t, want+"; "+want, table.Text(t, []byte(usual+"\n"+usual)))
	require.Equal(t, "1970-01-01T00:00:00Z|0||NaN|late", table.Text(t, []byte(`{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"body":{"doubleValue":"NaN"}}]}],
		"resource":{"attributes":[{"value":{"stringValue":"late"},"key":"service.name"}]}}]}`)))
	for _, empty := range []string{"{}", " ", `{"resourceLogs":[{"scopeLogs":[{}]}]}`} {
		require.Empty(t, table.Text(t, []byte(empty)))
	}
}

func TestWhatIsNotTheSignalIsRejected(t *testing.T) {
	for _, c := range []struct {
		format  Format
		message []byte
		want    string
	}{
		{Format{}, sample(t, "traces.protobuf"), "not OTLP logs in Protobuf"},
		{Format{}, sample(t, "logs.json"), "not OTLP logs in Protobuf"},
		{Format{}, sample(t, "logs.protobuf")[:1000], "cut short"},
		{Format{}, in([]byte("abc"), 1, 2, 2, 9), "has 3 bytes, and not 16"},
		{Format{}, in(nil, 1, 1000, 2), "nothing under resourceLogs"},
		{Format{Traces: true}, sample(t, "logs.protobuf"), "not OTLP traces in Protobuf"},
		{Format{JSON: true}, sample(t, "traces.json"), "nothing under resourceLogs"},
		{Format{JSON: true}, sample(t, "logs.protobuf"), "not OTLP logs in JSON"},
		{Format{JSON: true}, sample(t, "logs.json")[:1000], "the JSON ends after 1000 bytes"},
		{Format{JSON: true}, []byte(logOf(`{"traceId":"abcd"}`)), `cannot have "abcd" as its traceId`},
		{Format{JSON: true}, []byte(logOf(`{"timeUnixNano":1.9e18}`)), "as its timeUnixNano"},
		{Format{JSON: true}, []byte(logOf(`{"severityNumber":"LOUD"}`)), "as its severityNumber"},
		{Format{JSON: true}, []byte(logOf(`{"body":{"boolValue":1}}`)), "as its boolValue"},
		{Format{JSON: true}, []byte(logOf(`{"body":"text"}`)), "where an object should be"},
	} {
		got := everyField(t, c.format).Text(t, c.message)
		require.Contains(t, got, "malformed: ")
		require.Contains(t, got, c.want)
	}
}

func TestAMapInAValue(t *testing.T) {
	table := formattest.New(t, Format{JSON: true}, coerce.Options{}, "Body")
	require.Equal(t, `{"a":"Infinity","b":2}`, table.Text(t, []byte(logOf(`{"body":{"kvlistValue":{"values":[
		{"key":"b","value":{"intValue":1}},{"key":"a","value":{"doubleValue":"Infinity"}},{"key":"b","value":{"intValue":2}}]}}}`))))
}

func TestLimits(t *testing.T) {
	deep := func(levels int) (value []byte) {
		for range levels {
			value = in(value, arrayValue, 1)
		}
		return in(value, 1, 2, 2, 5)
	}
	times := func(n int, message []byte) []byte { return bytes.Repeat(message, n) }
	long := bytes.Repeat([]byte("k"), 1<<20)
	table := formattest.New(t, Format{}, coerce.Options{}, "Body", "LogAttributesKeys")
	require.Equal(t, strings.Repeat("[", 127)+"null"+strings.Repeat("]", 127)+"|[]", table.Text(t, deep(127)))
	for want, message := range map[string][]byte{
		"128":              deep(2000),
		"65536 attributes": in(times(70_000, in(nil, 6)), 1, 2, 2),
		"repeat more than": in(append(in(long, 1, 1, 1), in(times(2000, in(nil, 2)), 2)...), 1),
		"the paths":        in(append(in(long, 1), in(append(in(in([]byte("a"), 1), 1), distinct(9)...), 2, kvlistValue)...), 1, 2, 2, 6),
	} {
		got := table.Text(t, message)
		require.Contains(t, got, "over_limit: ", want)
		require.Contains(t, got, want)
	}
	nested := strings.Repeat(`{"arrayValue":{"values":[`, 100_000)
	require.Contains(t, everyField(t, Format{JSON: true}).Text(t, []byte(logOf(`{"body":`+nested))), "over_limit: ")
	require.Contains(t, everyField(t, Format{Traces: true}).Text(t, in(times(300_000, in(nil, 11)), 1, 2, 2)), "over_limit: ")
}

// distinct is the members of a map with so many keys.
func distinct(n int) (members []byte) {
	for i := range n {
		members = append(members, in([]byte{byte('0' + i)}, 1, 1)...)
	}
	return members
}

// A length that is padded to two bytes means the same, and only a cursor reads it.
func TestShortAttributesAreReadAsAnyOthers(t *testing.T) {
	table := everyField(t, Format{})
	message := func(seed uint64, padded bool) []byte {
		r := rand.New(rand.NewPCG(seed, 0))
		field := func(number byte, inner []byte) []byte {
			if padded && len(inner) < 0x80 {
				return append([]byte{number<<3 | byte(protowire.BytesType), 0x80 | byte(len(inner)), 0}, inner...)
			}
			return in(inner, protowire.Number(number))
		}
		pick := func(from ...[]byte) []byte { return from[r.IntN(len(from))] }
		text := func() []byte {
			return pick(nil, []byte("a"), []byte("b\xff"), bytes.Repeat([]byte("c"), 123+r.IntN(7)))
		}
		// An unknown field, one of the wrong type, and one that is cut short.
		odd := func() []byte { return pick(field(15, text()), []byte{1 << 3, 1}, []byte{1<<3 | 2, 0x7f}) }
		var record []byte
		for range 1 + r.IntN(3) {
			plain := field(stringValue, text())
			value := pick(plain, plain, plain, nil, []byte{intValue << 3, 7}, field(bytesValue, text()), field(arrayValue, field(1, plain)),
				slices.Concat(plain, field(stringValue, text())), slices.Concat(plain, odd()))
			k, v := field(1, text()), field(2, value)
			pair := slices.Concat(k, v)
			record = append(record, in(pick(pair, pair, pair, k, v, slices.Concat(v, k), slices.Concat(pair, field(1, text())), slices.Concat(pair, odd())), 6)...)
		}
		return in(record, 1, 2, 2)
	}
	for seed := range uint64(2000) {
		require.Equal(t, table.Text(t, message(seed, true)), table.Text(t, message(seed, false)), "seed %d", seed)
	}
}

func TestDecodingAllocatesLittle(t *testing.T) {
	for name, format := range map[string]Format{"traces.protobuf": {Traces: true}, "traces.json": {Traces: true, JSON: true}} {
		require.Less(t, formattest.New(t, format, coerce.Options{}, "TraceId").Allocations(t, sample(t, name)), 10.0, name)
	}
}

// FuzzDecode holds that any bytes give rows or a reject, the same each time, and leave
// no trace on the next message.
func FuzzDecode(f *testing.F) {
	var tables []*formattest.Table
	var samples [][]byte
	var wants []string
	for i, name := range []string{"logs.protobuf", "logs.json", "traces.protobuf", "traces.json"} {
		table := everyField(f, Format{Traces: i >= 2, JSON: i%2 == 1})
		tables, samples = append(tables, table), append(samples, sample(f, name))
		wants = append(wants, table.Text(f, samples[i]))
		f.Add(uint8(i), samples[i])
	}
	f.Add(uint8(0), in([]byte{intValue << 3, 7}, 1, 2, 2, 6, 2, kvlistValue, 1, 2))
	f.Add(uint8(1), []byte(logOf(`{"attributes":[{"key":"a","value":{"arrayValue":{"values":[{"doubleValue":1e-7}]}}}]}`)))
	f.Fuzz(func(t *testing.T, which uint8, message []byte) {
		i := int(which) % len(tables)
		first := tables[i].Text(t, message)
		require.Equal(t, wants[i], tables[i].Text(t, samples[i]))
		require.Equal(t, first, tables[i].Text(t, message))
	})
}
