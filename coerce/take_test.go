package coerce

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// fetching is JSON in which a message that starts with a space needs a schema.
type fetching struct {
	fetched atomic.Bool
	away    error
}

func (*fetching) Fingerprint() string           { return "fetching" }
func (f *fetching) NewDecoder([]string) Decoder { return f }

func (f *fetching) Decode(r *Record, w *Writer) error {
	if err := w.JSONRows(r.Value); err != nil || r.Value[0] != ' ' || f.fetched.Load() {
		return err
	}
	return &Missing{What: "schema 7", Fetch: func(context.Context) error {
		f.fetched.Store(f.away == nil)
		return f.away
	}}
}

func TestTakeStopsBeforeWhatIsMissingAndGoesOn(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	for _, at := range []int{0, 10, 1500, 1999} {
		format := &fetching{away: errors.New("the registry is away")}
		codec, err := NewCodec(format, Options{})
		require.NoError(t, err)
		builder, err := codec.NewBuilder(everyKind())
		require.NoError(t, err)
		messages := slices.Repeat([]string{goodMessage}, 2000)
		messages[at] = " " + goodMessage
		records := recordsOf(messages...)

		taken, err := builder.Take(records, Bound{math.MaxInt, math.MaxInt})
		require.ErrorContains(t, err, fmt.Sprintf("t/0 at offset %d: schema 7 has not been fetched", at))
		require.Equal(t, []int{at, at}, []int{taken, builder.Rows()})
		require.ErrorIs(t, builder.Add(records[taken:]), format.away)
		format.away = nil
		require.NoError(t, builder.Add(records[taken:]))

		straight := newTestBuilder(t, Options{}, everyKind())
		require.NoError(t, straight.Add(records))
		require.Equal(t, outcomeOf(straight.Result()), outcomeOf(builder.Result()))
	}
}

func TestTakeKeepsToItsBoundOnAnyNumberOfCores(t *testing.T) {
	var messages []string
	for i := range 3000 {
		messages = append(messages, []string{goodMessage, "{", "", goodMessage + goodMessage}[i%4])
	}
	// These are too large for a helper, the one by its bytes and the other by its values.
	messages[1001] = `{"w":[` + strings.Repeat("null,", 50) + `null]}`
	messages[2001] = `{"s":[` + strings.Repeat("0,", 2*smallValues) + `0]}`
	records, columns := recordsOf(messages...), append(everyKind(), Column{Name: "w", Type: "Array(FixedString(100000))"})
	for _, bound := range []Bound{{math.MaxInt, math.MaxInt}, {700, math.MaxInt}, {math.MaxInt, 300_000}} {
		for _, cores := range []int{1, 8} {
			before := runtime.GOMAXPROCS(cores)
			builder := newTestBuilder(t, Options{}, columns)
			rows, rejects := 0, 0
			for rest := records; len(rest) > 0; builder.Reset() {
				taken, err := builder.Take(rest, bound)
				require.NoError(t, err)
				require.LessOrEqual(t, builder.Rows()-1, bound.Rows)
				require.True(t, builder.Size()/2 < bound.Bytes || builder.Size() > 51*100_000, "%d bytes", builder.Size())
				alone := newTestBuilder(t, Options{}, columns)
				require.NoError(t, alone.Add(rest[:taken]))
				require.Equal(t, outcomeOf(alone.Result()), outcomeOf(builder.Result()))
				rest, rows, rejects = rest[taken:], rows+builder.Rows(), rejects+len(builder.Result().Rejects)
			}
			require.Equal(t, []int{3*750 + 2, 750 - 2}, []int{rows, rejects})
			runtime.GOMAXPROCS(before)
		}
	}
}

func TestNoRoomIsKeptForAHugeMessage(t *testing.T) {
	builder := newTestBuilder(t, Options{}, columnsOf("a Array(FixedString(1000000))"))
	require.NoError(t, builder.Add(recordsOf(`{"a":[0`+strings.Repeat(",0", 29)+`]}`)))
	require.Equal(t, 1, builder.Rows())
	builder.Reset()
	_, held := builder.main.block.size()
	require.Less(t, held, 1<<20)
}

func TestRejectedMessagesLeaveNoMemoryBehind(t *testing.T) {
	var columns []Column
	messages := []string{`{"n":1,"l":"kept"}`}
	for i := range 20 {
		columns = append(columns, Column{Name: fmt.Sprint("c", i), Type: "Array(FixedString(1000000))"})
		messages = append(messages, fmt.Sprintf(`{"c%d":[0,0,0,0,0,0,0,0,0,0],"n":300}`, i))
	}
	builder := newTestBuilder(t, Options{}, append(columns, columnsOf("n UInt8", "l LowCardinality(String)")...))
	require.NoError(t, builder.Add(recordsOf(append(messages, `{"n":2,"l":"next"}`)...)))
	_, held := builder.main.block.size()
	require.Less(t, held, 40<<20)
	block := builder.Result().Block
	require.Equal(t, []string{"kept", "next"}, []string{string(cell(t, block, "l", 0)), string(cell(t, block, "l", 1))})
}

func TestTooManyHeaders(t *testing.T) {
	records := recordsOf(`{"n":1}`, `{"n":2}`, `{"n":3}`)
	records[0].Headers, records[1].Headers, records[2].Headers = make([]Header, MaxHeaders), make([]Header, MaxHeaders+1), LostHeaders()
	builder := newTestBuilder(t, Options{}, columnsOf("n UInt8", "_headers Map(String, String)"))
	require.NoError(t, builder.Add(records))
	require.Equal(t, 1, builder.Rows())
	require.Len(t, builder.Result().Rejects, 2)
	for _, reject := range builder.Result().Rejects {
		require.Equal(t, "over_limit: the record has more than 100000 headers, which is the limit", string(reject.Cause)+": "+reject.Reason)
	}
}

func TestLimitsOfKeysAndOfAllRows(t *testing.T) {
	builder := newTestBuilder(t, Options{Paths: ByColumn{"id": "_key.id"}, Explode: "e"}, columnsOf("id UInt8", "p Tuple(x UInt8)"))
	records := recordsOf(`{"p":[1],"e":[{}]}`, `{"p":{"x":1,"y":"`+strings.Repeat("y", 100_000)+`"},"e":[{}`+strings.Repeat(",{}", 10_000)+`]}`)
	records[0].Key = []byte(`{"id":[0` + strings.Repeat(",0", smallValues) + `]}`)
	require.NoError(t, builder.Add(records))
	require.Len(t, builder.Result().Rejects, 2)
	for i, want := range []string{"the key holds more than 65536 values", "the message's rows hold more than 16777216 values"} {
		require.Equal(t, OverLimit, builder.Result().Rejects[i].Cause)
		require.Contains(t, builder.Result().Rejects[i].Reason, want)
	}
}

func TestCoverageForgetsWhatALaterBatchFills(t *testing.T) {
	builder := newTestBuilder(t, Options{}, columnsOf("n UInt8", "name String", "at* DateTime"))
	var coverage Coverage
	add := func(messages ...string) bool {
		builder.Reset()
		require.NoError(t, builder.Add(recordsOf(messages...)))
		return coverage.Add(new(builder.Result()))
	}
	require.True(t, add(`{"naem":"no field matches"}`))
	require.Equal(t, Gaps{Fields: []Gap{{Name: "naem", Near: "name"}}}, coverage.Gaps())
	require.True(t, add(`{"n":1}`))
	require.Equal(t, []Gap{{Name: "name", Near: "naem"}, {Name: "at", HasDefault: true}}, coverage.Gaps().Columns)
	require.True(t, add(`{"name":"x"}`))
	require.False(t, add(`{"n":1,"naem":"y"}`))
	require.Equal(t, []Gap{{Name: "at", HasDefault: true}}, coverage.Gaps().Columns)
	for n := range 3 {
		var members []string
		for i := range maxStrays {
			members = append(members, fmt.Sprintf(`"key%d_%d":0`, n, i))
		}
		add(`{` + strings.Join(members, ",") + `}`)
	}
	require.Len(t, coverage.Gaps().Fields, maxStrays)
}
