package coerce

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// jsonFormat is the JSON format, whose own package imports this one.
type jsonFormat struct{}

func (jsonFormat) Fingerprint() string               { return "json" }
func (jsonFormat) NewDecoder([]string) Decoder       { return jsonFormat{} }
func (jsonFormat) Decode(r *Record, w *Writer) error { return w.JSONRows(r.Value) }

// columnsOf reads a name and a type from each line. A star marks a default.
func columnsOf(lines ...string) (columns []Column) {
	for _, line := range lines {
		name, typ, _ := strings.Cut(line, " ")
		columns = append(columns, Column{Name: strings.TrimSuffix(name, "*"), Type: typ, HasDefault: strings.HasSuffix(name, "*")})
	}
	return columns
}

func everyKind() []Column {
	return columnsOf(
		"n UInt8", "s* String", "l LowCardinality(Nullable(String))", "t DateTime64(3, 'Europe/Oslo')", "d Nullable(Decimal(9, 2))",
		"e Enum8('a' = 1, 'b' = 2)", "a Array(LowCardinality(String))", "m Map(UInt8, Array(Float32))", "p Tuple(x Int8, y Nullable(UUID))",
		"v Variant(Array(UInt8), Date, Int8, String)", "y Dynamic", "j JSON(k Date, `q.r` Array(Decimal(9, 1)))", "g Geometry",
		"o.ref String", "o.ship.zone UInt8", "it.sku Array(String)", "it.q.n Array(UInt8)", "u Nested(a Int8, b String)",
		"a_name_of_more_than_sixteen_bytes Bool", "first String", "rest Map(String, String)", "_row UInt32", "_offset UInt64",
	)
}

func newTestBuilder(t testing.TB, options Options, columns []Column) *Builder {
	codec, err := NewCodec(jsonFormat{}, options)
	require.NoError(t, err)
	builder, err := codec.NewBuilder(columns)
	require.NoError(t, err)
	return builder
}

func recordsOf(messages ...string) (records []Record) {
	for i, m := range messages {
		records = append(records, Record{Topic: "t", Offset: int64(i), Value: []byte(m)})
	}
	return records
}

// outcome is a Result that can be compared, and owns its bytes.
type outcome struct {
	Result
	Origins []Origin
	Columns map[string][2][]byte
}

func outcomeOf(r Result) outcome {
	out := outcome{Result: r, Columns: map[string][2][]byte{}}
	var all []int
	for row := range r.Block.Rows() {
		all, out.Origins = append(all, row), append(out.Origins, r.Block.Origin(row))
	}
	// A copy has no values in its dictionaries but those of its rows.
	for _, c := range r.Block.Select(all).Native() {
		out.Columns[c.Name] = [2][]byte{bytes.Join(c.Data, nil), bytes.Join(c.Missing, nil)}
	}
	out.Block, out.Rejects, out.Filtered = nil, slices.Clone(r.Rejects), append([]Origin{}, r.Filtered...)
	if len(r.Rejects) > 0 {
		// How far a message was read before it was rejected may differ.
		out.unfilled, out.strays = nil, nil
	}
	slices.Sort(out.strays)
	return out
}

const goodMessage = `{"n":1,"s":"x","l":"y","t":"2031-02-03 04:05:06","d":1.5,"e":"b","a":["p"],"m":{"1":[0.5]},"p":{"x":1},"v":[1],` +
	`"y":[{"a":1},"b"],"j":{"k":22000,"q":{"r":["1.25"]},"z":[{"w":1}]},"g":{"type":"Point","coordinates":[1,2]},"o":{"ref":"r","ship.zone":3},` +
	`"it":[{"sku":"a","q":{"n":1}},{"q.n":2}],"u":{"a":[1],"b":["c"]},"a_name_of_more_than_sixteen_bytes":true,"other":{"x":1}}`

// FuzzBuilder checks for any message that the one-pass reading agrees with the
// tree's, that its neighbours are as they would be without it, and that a replay
// on its own gives the same rows.
func FuzzBuilder(f *testing.F) {
	for mode, seed := range []string{
		goodMessage, `[{"n":300,"N":2},{"s":null,"S":"x"}] {"n":1,"n":1}`, `{"o":"{\"ref\":5}","it":{"sku":["a"],"q.n":[1,2]},"new":[1.5]}`, "\xff\xfe{\x00}\x00",
		`{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","fields":[{"field":"d","type":"bytes","name":"org.apache.kafka.connect.data.Decimal",` +
			`"parameters":{"scale":"2"}},{"field":"t","name":"io.debezium.time.MicroTimestamp"},{"field":"m","type":"map","values":{"type":"array"}}]}]},` +
			`"payload":{"op":"c","after":{"d":"Bhs=","t":1900000000000000,"m":[[1,[2]]]}}}`,
		`a='x,y',b=c[0].d`,
	} {
		f.Add([]byte(seed), uint8(mode))
	}
	f.Fuzz(func(t *testing.T, message []byte, mode uint8) {
		checkSettingText(t, message)
		options := Options{Paths: ByColumn{"first": "it[0].sku"}}
		if mode&1 != 0 {
			options.OnBadValue = OnBadDefault
		}
		if mode&2 != 0 {
			options.UnmatchedColumn, options.NewColumns = "rest", true
		}
		good := goodMessage
		if mode&4 != 0 {
			options.Envelope, good = DebeziumEnvelope, `{"op":"c","after":`+good+`}`
		}
		records := recordsOf(good, string(message), good)
		builder := newTestBuilder(t, options, everyKind())
		decode := func(records ...Record) outcome {
			builder.Reset()
			require.NoError(t, builder.Add(records))
			for _, col := range builder.main.block.columns {
				require.Equal(t, builder.Rows(), col.Len())
			}
			return outcomeOf(builder.Result())
		}
		all := decode(records...)
		rows := builder.Rows()
		ends := outcomeOf(Result{Block: builder.Result().Block.Select([]int{0, rows - 1})})
		var between []int
		for row := 1; row < rows-1; row++ {
			between = append(between, row)
		}
		middle := outcomeOf(Result{Block: builder.Result().Block.Select(between)})
		require.Equal(t, ends.Columns, decode(records[0], records[2]).Columns)
		builder.main.plan.direct = false
		require.Equal(t, all, decode(records...))
		alone := decode(records[1])
		require.Equal(t, middle.Columns, alone.Columns)
		require.Equal(t, all.Rejects, alone.Rejects)
	})
}

func checkSettingText(t *testing.T, text []byte) {
	if steps, err := splitPath(string(text)); err == nil {
		require.True(t, len(steps) > 0 || string(text) == "$")
	}
	var first, second ByColumn
	if first.UnmarshalText(text) == nil && len(first) > 0 {
		require.NoError(t, second.UnmarshalText([]byte(first.String())))
		require.Equal(t, first, second)
	}
}
