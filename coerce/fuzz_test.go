package coerce

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/goccy/go-json"
	"github.com/klauspost/compress/gzip"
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
		`a='x,y',b=c[0].d`, `{"e":"a","n":1,"it":[{"sku":"\ud83c","n":null,"x":1},"{\"d\":1.234}",[]],"x":NaN}`,
		`"{\"n\":1,\"e\":\"b\"}"`, `{"schema":null,"payload":{"id":[1]}}`,
	} {
		f.Add([]byte(seed), uint8(mode))
		for bit := range 8 {
			f.Add([]byte(seed), uint8(1<<bit|mode&3))
		}
	}
	f.Fuzz(func(t *testing.T, message []byte, mode uint8) {
		checkSettingText(t, message)
		options, records := fuzzCase(t, message, mode)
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
		var rows [2][]int
		for row, origin := range all.Origins {
			rows[origin.Offset%2] = append(rows[origin.Offset%2], row)
		}
		ends := outcomeOf(Result{Block: builder.Result().Block.Select(rows[0])})
		middle := outcomeOf(Result{Block: builder.Result().Block.Select(rows[1])})
		require.NotEmpty(t, ends.Origins)
		require.Equal(t, 1, min(len(rows[1]), 1)+len(all.Rejects)+all.Empty, "a message gives rows, a reject or a counted skip")
		require.Equal(t, ends.Columns, decode(records[0], records[2]).Columns)
		require.Equal(t, all, decode(records...), "by the schemas that are known now")
		builder.main.plan.direct, builder.main.plan.remembers = false, false
		require.Equal(t, all, decode(records...))
		alone := decode(records[1])
		require.Equal(t, middle.Columns, alone.Columns)
		require.Equal(t, all.Rejects, alone.Rejects)
		if mode < 4 {
			checkWrappings(t, options, message, alone)
		}
	})
}

// fuzzCase puts a message between two good ones, under the options that a mode's bits choose.
func fuzzCase(t *testing.T, message []byte, mode uint8) (Options, []Record) {
	options, good := Options{Paths: ByColumn{"first": "it[0].sku"}}, goodMessage
	if mode&1 != 0 {
		options.OnBadValue = OnBadDefault
	}
	if mode&2 != 0 {
		options.UnmatchedColumn, options.NewColumns = "rest", true
	}
	if mode&4 != 0 {
		options.Envelope, good = DebeziumEnvelope, `{"op":"c","after":`+good+`}`
	}
	if mode&8 != 0 {
		options.Match = ByColumn{"e": "a|b", "_topic": "t"}
	}
	if mode&16 != 0 {
		options.Explode, good = "in.rows", strings.Replace(good, `{"n":1`, `{"in":[{"rows":[{"n":2},{}]}],"n":1`, 1)
	}
	records := recordsOf(good, string(message), good)
	if mode&32 != 0 {
		options.Paths["y"], options.Paths["v"], options.Tombstones = "_key.id", "_key.id", KeepTombstones
		records[1].Key = message
		if len(message)%2 == 0 {
			records[1].Value = nil
		}
	}
	if mode&64 != 0 {
		options.OnBadValue = cmp.Or(options.OnBadValue, OnBadReject) + ",n=default,m=default,s=reject,it.sku=reject"
	}
	if mode&128 != 0 {
		options.Decompress = Gzip
		for i := range records {
			if records[i].Value != nil {
				records[i].Value = gzipped(t, records[i].Value)
			}
		}
	}
	return options, records
}

func gzipped(t testing.TB, data []byte) []byte {
	var out bytes.Buffer
	w, err := gzip.NewWriterLevel(&out, gzip.StatelessCompression)
	require.NoError(t, err)
	_, err = w.Write(data)
	require.NoError(t, errors.Join(err, w.Close()))
	return out.Bytes()
}

// checkWrappings holds an object that was encoded twice, or is an element to explode, to its plain form.
func checkWrappings(t *testing.T, options Options, message []byte, plain outcome) {
	if !json.Valid(message) || !utf8.Valid(message) || message[0] != '{' || len(plain.Origins) != 1 || bytes.Count(message, []byte("["))+bytes.Count(message, []byte("{")) > 100 {
		return
	}
	check := func(wrapped []byte) {
		builder := newTestBuilder(t, options, everyKind())
		require.NoError(t, builder.Add([]Record{{Topic: "t", Offset: 1, Value: wrapped}}))
		require.Equal(t, plain, outcomeOf(builder.Result()))
	}
	quoted, err := json.Marshal(string(message))
	require.NoError(t, err)
	check(quoted)
	options.Explode = "elements"
	check(slices.Concat([]byte(`{"elements":[`), message, []byte(`]}`)))
}

func checkSettingText(t *testing.T, text []byte) {
	if steps, err := splitPath(string(text)); err == nil {
		require.True(t, len(steps) > 0 || string(text) == "$")
	}
	tight := strings.ReplaceAll(string(text), " ", "_")
	require.Equal(t, tight, strings.Join(escapeBars(alternatives(tight)), "|"))
	require.Len(t, alternatives(string(text)), len(alternatives(tight)))
	var first, second ByColumn
	if first.UnmarshalText(text) == nil && len(first) > 0 {
		require.NoError(t, second.UnmarshalText([]byte(first.String())))
		require.Equal(t, first, second)
	}
}

func escapeBars(words []string) []string {
	for i, word := range words {
		words[i] = strings.ReplaceAll(word, "|", `\|`)
	}
	return words
}
