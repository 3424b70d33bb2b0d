package coerce

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// script is a format whose every message is whatever a function writes.
type script func(w *Writer) error

func (script) Fingerprint() string                 { return "script" }
func (s script) NewDecoder([]string) Decoder       { return s }
func (s script) Decode(_ *Record, w *Writer) error { return s(w) }

func run(t *testing.T, s script, columns []Column) (Result, error) {
	codec, err := NewCodec(s, Options{})
	require.NoError(t, err)
	builder, err := codec.NewBuilder(columns)
	require.NoError(t, err)
	err = builder.Add(recordsOf("x"))
	return builder.Result(), err
}

func cell(t *testing.T, b *Block, column string, row int) []byte {
	cells, err := b.Cells(column)
	require.NoError(t, err)
	value, _ := cells.At(row)
	return value
}

func le(n int64) string { return string(binary.LittleEndian.AppendUint64(nil, uint64(n))) }

func TestTypedValues(t *testing.T) {
	object := func(w *Writer) {
		_ = w.BeginMap()
		w.Key("b")
		w.Bytes([]byte{0xff})
		w.Key("f")
		w.Float64(math.NaN())
		w.Key("t")
		w.Instant(0, -1e6)
		w.End()
	}
	for _, c := range []struct {
		typ   string
		write func(w *Writer)
		want  string
	}{
		{"String", func(w *Writer) { w.Float32(0.1) }, "0.1"},
		{"Decimal(18, 2)", func(w *Writer) { w.Float64(19.99) }, le(1999)},
		{"String", func(w *Writer) { w.Decimal([]byte{0xff, 0xfb}, 3) }, "-0.005"},
		{"String", func(w *Writer) { w.Decimal([]byte{0xff, 0, 0, 0, 0, 0, 0, 0, 0}, -1) }, "-184467440737095516160"},
		{"UInt64", func(w *Writer) { w.Uint(math.MaxUint64) }, le(-1)},
		{"Int64", func(w *Writer) { w.Uint(math.MaxUint64) }, "out_of_range"},
		{"Float32", func(w *Writer) { w.Float64(1e300) }, "out_of_range"},
		{"Int64", func(w *Writer) { w.Float64(math.Inf(1)) }, "bad_value"},
		{"Int64", func(w *Writer) { w.Enum("x", 5) }, le(5)},
		{"Enum8('other' = 5)", func(w *Writer) { w.Enum("x", 5) }, "bad_value"},
		{"Int64", func(w *Writer) { w.Instant(5, 0) }, "bad_value"},
		{"DateTime64(0, 'Asia/Tokyo')", func(w *Writer) { w.Instant(5, 0) }, le(5)},
		{"DateTime64(0, 'Asia/Tokyo')", func(w *Writer) { w.Date(1) }, le(15 * 3600)},
		{"DateTime64(9)", func(w *Writer) { w.Instant(math.MinInt64, math.MinInt64) }, "out_of_range"},
		{"Date32", func(w *Writer) { w.Date(math.MaxInt64) }, "out_of_range"},
		{"String", func(w *Writer) { w.TimeOfDay(-3661e9 - 5e8) }, "-01:01:01.5"},
		{"IPv4", func(w *Writer) { w.Bytes([]byte{1, 2, 3, 4}) }, "\x04\x03\x02\x01"},
		{"String", object, `{"b":"/w==","f":"NaN","t":"1969-12-31T23:59:59.999Z"}`},
	} {
		result, err := run(t, func(w *Writer) error {
			w.BeginRow()
			w.Key("v")
			c.write(w)
			return w.EndRow()
		}, columnsOf("v "+c.typ))
		require.NoError(t, err)
		if len(result.Rejects) > 0 {
			require.Equal(t, c.want, string(result.Rejects[0].Cause), result.Rejects[0].Reason)
		} else {
			require.Equal(t, c.want, string(cell(t, result.Block, "v", 0)), c.typ)
		}
	}
}

func TestOnlyABadMessageIsRejected(t *testing.T) {
	away := errors.New("the registry is away")
	_, err := run(t, func(*Writer) error { return away }, columnsOf("n UInt8"))
	require.ErrorIs(t, err, away)

	result, err := run(t, func(w *Writer) error {
		require.NoError(t, w.BareRow())
		return fmt.Errorf("line 2: %w", Rejectf(Malformed, "no"))
	}, columnsOf("n UInt8"))
	require.NoError(t, err)
	require.Zero(t, result.Block.Rows())
	require.Equal(t, []Reject{{Record: recordsOf("x")[0], Cause: Malformed, Reason: "no"}}, result.Rejects)
}

func TestLimits(t *testing.T) {
	nested := func(depth int) string {
		return `{"s":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
	}
	builder := newTestBuilder(t, Options{}, columnsOf("s String", "_content String"))
	require.NoError(t, builder.Add(recordsOf(
		nested(MaxDepth), nested(MaxDepth+1), `{"s":[`+strings.Repeat("0,", MaxValues)+"0]}", strings.Repeat(`{"s":1}`, 10_000),
	)))
	require.Equal(t, 1, builder.Rows())
	for i, want := range []string{"nests more than 128 levels", "more than 1048576 values", "more than 67108864 bytes of columns"} {
		require.Equal(t, OverLimit, builder.Result().Rejects[i].Cause)
		require.Contains(t, builder.Result().Rejects[i].Reason, want)
	}
	builder.Reset()
	_, held := builder.main.block.size()
	require.Less(t, held, 1<<20, "what the rejected rows took is given back")

	result, err := run(t, func(w *Writer) (err error) {
		for w.BeginRow(); err == nil; {
			err = w.BeginArray()
		}
		return err
	}, columnsOf("s String"))
	require.NoError(t, err)
	require.Equal(t, OverLimit, result.Rejects[0].Cause)
}

func TestManyCoresGiveWhatOneGives(t *testing.T) {
	var messages []string
	for i := range 1500 {
		messages = append(messages, []string{
			goodMessage, goodMessage, "", "{", fmt.Sprintf(`[{"n":%d,"l":"word %d","new%d":1},{"y":%d.5,"new0":"x"}]`, i, i, i/100, i),
		}[i%5]+strings.Repeat(" ", 200))
	}
	records := recordsOf(messages...)
	records[700].Topic = "other"
	decode := func(cores int) (outcome, int) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
		builder := newTestBuilder(t, Options{OnBadValue: OnBadDefault, NewColumns: true}, everyKind())
		require.NoError(t, builder.Add(records[:1000]))
		builder.Reset()
		require.NoError(t, builder.Add(records[:800]))
		require.NoError(t, builder.Add(records[800:]))
		return outcomeOf(builder.Result()), len(builder.helpers)
	}
	one, _ := decode(1)
	many, helpers := decode(8)
	require.Positive(t, helpers)
	require.Equal(t, one, many)
	require.Equal(t, map[string]int{"n": 249}, one.Changed)
	require.Equal(t, 300, one.Empty)
	require.True(t, one.MultiRow)
	require.Len(t, one.Rejects, 300)
}

func TestMessagesWhoseKeysAreData(t *testing.T) {
	builder := newTestBuilder(t, Options{}, columnsOf("n UInt16"))
	for n := range maxKeys + 10 {
		require.NoError(t, builder.Add(recordsOf(fmt.Sprintf(`{"key%d":0}`, n))))
	}
	require.NoError(t, builder.Add(recordsOf(`{"other":1,"N":258}`)))
	require.Len(t, builder.main.keys.known, maxKeys)
	require.Equal(t, []byte{2, 1}, cell(t, builder.Result().Block, "n", 0))
}

func TestSelectStampAndCells(t *testing.T) {
	builder := newTestBuilder(t, Options{}, columnsOf("l LowCardinality(Nullable(String))", "_batch UInt64", "j JSON"))
	require.NoError(t, builder.Add(recordsOf(`{"l":"a"}`, `[{"l":null},{"l":"c"}]`)))
	block := builder.Result().Block
	block.Stamp(1, time.Time{})
	block.Stamp(7, time.Time{})
	some := block.Select([]int{1, 2})
	require.Equal(t, Origin{Topic: "t", Offset: 1, Row: 1}, some.Origin(1))
	require.Equal(t, le(7), string(cell(t, some, "_batch", 1)))
	require.Equal(t, "c", string(cell(t, some, "l", 1)))
	cells, err := some.Cells("l")
	require.NoError(t, err)
	_, null := cells.At(0)
	require.True(t, null)
	require.Equal(t, "String", cells.Type)
	require.Zero(t, block.Select(nil).Rows())
	_, err = block.Cells("j")
	require.ErrorContains(t, err, "not a scalar")
}

// A pending batch records the fingerprint, so this text is part of the stored format.
func TestFingerprint(t *testing.T) {
	of := func(o Options) string {
		codec, err := NewCodec(jsonFormat{}, o)
		require.NoError(t, err)
		return codec.Fingerprint()
	}
	require.Equal(t, `rules=1 format="json"`, of(Options{}))
	require.Equal(t, of(Options{}), of(Options{OnBadValue: OnBadHalt, NewColumns: true, MaxMessageBytes: 16 << 20, Envelope: NoEnvelope}))
	require.Equal(t,
		`rules=1 format="json" bad="default" bytes="9" constants="c=1" envelope="connect" exclude="[x y]" layout="*=%F" paths="a=p,b=q" `+
			`tombstones="keep" unit="t=s" unmatched="rest" zone="*=UTC"`,
		of(Options{
			OnBadValue: OnBadDefault, MaxMessageBytes: 9, Paths: ByColumn{"b": "q", "a": "p"}, Constants: ByColumn{"c": "1"}, Exclude: []string{"y", "x"},
			TimeZone: ByColumn{"*": "UTC"}, TimeLayout: ByColumn{"*": "%F"}, TimeUnit: ByColumn{"t": "s"},
			Envelope: ConnectEnvelope, Tombstones: KeepTombstones, UnmatchedColumn: "rest",
		}))
}

func TestByColumn(t *testing.T) {
	for text, want := range map[string]ByColumn{
		"%b %d, %Y":                {"*": "%b %d, %Y"},
		" a = x=y , 'b,''' = ' ,'": {"a": "x=y", "b,'": " ,"},
		"ms,a=s,b=":                {"*": "ms", "a": "s", "b": ""},
		`{"a": "x,y"}`:             {"a": "x,y"},
		"a=1,a=2":                  nil, "a='x": nil, "a='x'y": nil, "=x": nil, "{": nil,
		`{"a":"1","a":"2"}`: nil, `{"":"x"}`: nil, `{"a":null}`: nil, `{"a":"x","b":1}`: nil,
	} {
		var got ByColumn
		require.Equal(t, want == nil, got.UnmarshalText([]byte(text)) != nil, text)
		require.Equal(t, want, got, text)
	}
}

func TestPropose(t *testing.T) {
	codec, err := NewCodec(jsonFormat{}, Options{})
	require.NoError(t, err)
	messages := []string{"not JSON", `{"id":1,"big":-1,"x":1,"level":"info","rare":true,"none":null,"_offset":1}`}
	for range 3 {
		messages = append(messages, `{"id":2,"big":18446744073709551615,"x":0.5,"level":"info","at":"2031-02-03T04:05:06.000001Z","day":"2031-02-03",`+
			`"ip":"::1","u":"6ba7b810-9dad-11d1-80b4-00c04fd430c8","tags":[1,null],"doc":{"a":1}}`)
	}
	got, err := codec.Propose(recordsOf(messages...))
	require.NoError(t, err)
	require.Equal(t, columnsOf(
		"id Int64", "big Int256", "x Float64", "level LowCardinality(String)", "rare Nullable(Bool)", "none Nullable(String)", "at Nullable(DateTime64(6))",
		"day Nullable(Date32)", "ip Nullable(IPv6)", "u Nullable(UUID)", "tags Array(Nullable(Int64))", "doc JSON",
	), got)
}

// BenchmarkTinyBatch is a new builder for three messages, as a simulation makes them.
func BenchmarkTinyBatch(b *testing.B) {
	codec, err := NewCodec(jsonFormat{}, Options{})
	require.NoError(b, err)
	columns, records := columnsOf("id UInt64", "_topic String", "_partition Int32", "_offset Int64"), recordsOf(`{"id":1}`, `{"id":2}`, `{"id":3}`)
	b.ReportAllocs()
	for b.Loop() {
		builder, _ := codec.NewBuilder(columns)
		require.NoError(b, builder.Add(records))
	}
}
