package values_test

import (
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/coerce"
	"sluice/infra/config"
	"sluice/infra/formats"
	"sluice/tests/testbed"
)

var expansions = flag.Int("expansions", 1, "the number of tables to try with each kind of message that expands")

// The default bounds of a batch, and the most that one message may become.
var defaultBound = coerce.Bound{Rows: 100_000, Bytes: 48 << 20}

const mostOfAMessage = 64 << 20

// openCodec needs no server.
func openCodec(t testing.TB, more testbed.Settings) *coerce.Codec {
	values := testbed.Settings{"KAFKA_BROKERS": "127.0.0.1:1", "TOPICS": "events", "TABLE": "t", "CLICKHOUSE_DSN": "clickhouse://127.0.0.1:1"}
	settings, err := config.Sources{Variables: config.Values(values.With(more))}.Load(config.ToLoad())
	require.NoError(t, err)
	codec, err := formats.Open(t.Context(), settings.Format, settings.Values, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	return codec
}

func openBuilder(t testing.TB, e expander, c container, more testbed.Settings) *coerce.Builder {
	builder, err := openCodec(t, e.variables(t).With(c.settings).With(more)).NewBuilder(c.table())
	require.NoError(t, err)
	return builder
}

func numbered(messages ...[]byte) (records []coerce.Record) {
	for i, message := range messages {
		records = append(records, coerce.Record{Topic: "events", Offset: int64(i), Value: message})
	}
	return records
}

// verdicts loads records in batches, on the builders in turn. It spells what became of each.
func verdicts(t testing.TB, records []coerce.Record, bound coerce.Bound, builders ...*coerce.Builder) map[int64]string {
	all := map[int64]string{}
	for batch := 0; len(records) > 0; batch++ {
		builder := builders[batch%len(builders)]
		builder.Reset()
		taken, err := builder.Take(records, bound)
		require.NoError(t, err)
		require.Positive(t, taken)
		// Beside the one large message there may be a stretch of small ones, and its dead letter.
		require.Less(t, builder.Size(), max(bound.Bytes, mostOfAMessage)+24<<20)
		result, rows := builder.Result(), map[int64]int{}
		for row := range result.Block.Rows() {
			rows[result.Block.Origin(row).Offset]++
		}
		for _, r := range records[:taken] {
			all[r.Offset] = fmt.Sprint(rows[r.Offset], " rows")
			delete(rows, r.Offset)
		}
		require.Empty(t, rows, "rows of records that were not taken")
		for _, reject := range result.Rejects {
			require.Equal(t, "0 rows", all[reject.Record.Offset])
			all[reject.Record.Offset] = string(reject.Cause) + ": " + reject.Reason
		}
		records = records[taken:]
	}
	return all
}

// Whatever a message is and wherever it stands, a batch stays near its bound, and
// the message's verdict is the one that it gets alone.
func TestSmallMessagesThatExpandAreBounded(t *testing.T) {
	t.Parallel()
	tables := containers()
	for i, e := range expanders(t) {
		for seed := range *expansions {
			// In as many rounds as there are tables, each message meets each.
			c, random := tables[(i+seed)%len(tables)], rand.New(rand.NewPCG(uint64(seed), uint64(i)))
			t.Run(e.name+" into "+c.name+" "+strconv.Itoa(seed), func(t *testing.T) {
				mode := testbed.Settings{"ON_BAD_VALUE": []string{"default", "default", "reject"}[random.IntN(3)]}
				plain, large := e.write(0), e.write(1+random.IntN(e.most)>>random.IntN(4))
				builder := openBuilder(t, e, c, mode)
				alone := verdicts(t, numbered(plain, large), coerce.Bound{Rows: 1, Bytes: 1}, builder)
				got := verdicts(t, numbered(plain, large, plain), coerce.Bound{Rows: defaultBound.Rows, Bytes: 1 + random.IntN(defaultBound.Bytes)}, builder)
				require.Equal(t, map[int64]string{0: alone[0], 1: alone[1], 2: alone[0]}, got)
			})
		}
	}
}

func TestAMessagePastALimitIsRejectedByItsName(t *testing.T) {
	t.Parallel()
	const columns, values = "more than 67108864 bytes of columns", "a row holds more than 1048576 values"
	for _, c := range []struct {
		message, table string
		parts          int
		reason         string
	}{
		{"json long key", "json", 100_000, columns},
		{"json nulls", "array", 100_000, columns},
		{"json members", "map", 30_000, columns},
		{"json empty objects", "flattened", 4000, values},
		{"json nulls", "typed json", 4000, values},
		{"json compressed", "string", 400_000, "expands to more than 16777216 bytes by zstd"},
		{"avro nulls", "array", 65_000, columns},
		{"avro long names", "string", 10_000, columns},
		{"avro long decimals", "string", 200_000, "more than 67108864 bytes of text"},
		{"tsv lines", "unmatched", 10_000, columns},
		{"otlp protobuf", "unmatched", 10_000, columns},
		{"connect", "string", 300_000, "hold more than 16777216 values"},
		{"protobuf framed", "typed json", 30_000, "hold more than 16777216 values"},
	} {
		e, table := named(t, c.message, c.table)
		got := verdicts(t, numbered(e.write(0), e.write(c.parts), e.write(0)), defaultBound, openBuilder(t, e, table, nil))
		require.Contains(t, got[1], "over_limit: ", c)
		require.Contains(t, got[1], c.reason, c)
		require.Equal(t, []string{"1 rows", "1 rows"}, []string{got[0], got[2]}, c)
	}
}

// Each of these would take minutes if a part of it were searched once for each other part.
func TestAMessagesWorkIsNotTheSquareOfItsSize(t *testing.T) {
	t.Parallel()
	const many = 30_000
	nulls := `{"type":"record","name":"m","fields":[{"name":"v","type":"null"},` + joined(many, `{"name":"#","type":"null"}`, ",") + `]}`
	twins := field(1, field(1, field(2, field(6, strings.Repeat(field(1, ""), many)))))
	for name, c := range map[string]struct {
		settings     testbed.Settings
		typ, message string
	}{
		"members that a tuple lacks": {nil, "Tuple(" + joined(many, "f# UInt8", ", ") + ")", `{"v":{"f0":1,` + joined(20*many, `"g000":0`, ",") + "}}"},
		"fields that a payload lacks": {testbed.Settings{"ENVELOPE": "connect"}, "UInt8",
			`{"schema":{"type":"struct","fields":[` + joined(5*many, `{"field":"f"}`, ",") + `]},"payload":{"v":1,` + joined(5*many, `"g":0`, ",") + "}}"},
		"declared fields that get no column": {testbed.Settings{"FORMAT": "avro", "NEW_COLUMNS": "true"}, "UInt8", string(containerFile(nulls, "null", 50, nil))},
		"the keys of a resource": {testbed.Settings{"FORMAT": "protobuf", "ENVELOPE": "otlp-logs", "COLUMN_PATHS": "v=ResourceAttributesKeys"}, "Array(String)",
			field(1, twins+field(2, strings.Repeat(field(2, ""), 2*many)))},
	} {
		builder, err := openCodec(t, c.settings).NewBuilder([]coerce.Column{{Name: "v", Type: c.typ}})
		require.NoError(t, err)
		began := time.Now()
		verdict := verdicts(t, numbered([]byte(c.message)), defaultBound, builder)[0]
		require.Less(t, time.Since(began), 30*time.Second, name)
		require.Regexp(t, `^([1-9]\d* rows|over_limit: .* values)`, verdict, name)
	}
}

// Each of these spells a long text once, and has it read again for every row or element.
func TestTextThatIsReadAgainAndAgainCountsAsValues(t *testing.T) {
	t.Parallel()
	const many = 3000
	long := strings.Repeat("k", 500_000)
	avro := func(typ string) string {
		return string(containerFile(`{"type":"record","name":"m","fields":[{"name":"v","type":`+typ+`}]}`, "null", many, make([]byte, many)))
	}
	for name, c := range map[string]struct {
		settings     testbed.Settings
		typ, message string
	}{
		"a header's name":   {testbed.Settings{"FORMAT": "csv", "CSV_HEADER": "true"}, "UInt8", "v," + long + strings.Repeat("\n1,1", many)},
		"a field's name":    {testbed.Settings{"FORMAT": "avro"}, "Tuple(a UInt8)", avro(`{"type":"record","name":"e","fields":[{"name":"a","type":"int"},{"name":"` + long + `","type":"null"}]}`)},
		"an enum's label":   {testbed.Settings{"FORMAT": "avro"}, "UUID", avro(`{"type":"enum","name":"e","symbols":["` + long + `"]}`)},
		"an inherited text": {testbed.Settings{"EXPLODE": "e"}, "Float64", `{"v":"0.` + strings.Repeat("1", len(long)) + `","e":[` + joined(many, "{}", ",") + "]}"},
		"an inherited name": {testbed.Settings{"EXPLODE": "e"}, "Tuple(a UInt8)", `{"v":{"a":1,"` + long + `":1},"e":[` + joined(many, "{}", ",") + "]}"},
	} {
		builder, err := openCodec(t, c.settings.With(testbed.Settings{"ON_BAD_VALUE": "default"})).NewBuilder([]coerce.Column{{Name: "v", Type: c.typ}})
		require.NoError(t, err)
		assert.Contains(t, verdicts(t, numbered([]byte(c.message)), defaultBound, builder)[0], "hold more than 16777216 values", name)
	}
}

// Each of these messages is within the limits, and 20 MB in the table.
func TestAPollThatExpandsIsTakenInParts(t *testing.T) {
	t.Parallel()
	e, table := named(t, "avro nulls", "array")
	builder := openBuilder(t, e, table, nil)
	taken, err := builder.Take(numbered(slices.Repeat([][]byte{e.write(8000)}, 1000)...), defaultBound)
	require.NoError(t, err)
	require.Equal(t, 2, taken)
	require.Equal(t, 2, builder.Rows())
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// ladder is messages of falling sizes, so that some are past the limits and some just within.
func (e expander) ladder() (messages [][]byte) {
	for parts := e.most; parts > 1000; parts = parts * 2 / 3 {
		messages = append(messages, e.write(parts))
	}
	return messages
}

// BenchmarkExpansion gives every kind of message to every table, on two builders as a
// worker has. It reports the peak of Go's heap, and the CPU time of the largest message.
func BenchmarkExpansion(b *testing.B) {
	defer debug.SetGCPercent(debug.SetGCPercent(25))
	lenient := testbed.Settings{"ON_BAD_VALUE": "default"}
	for _, e := range expanders(b) {
		for _, c := range containers() {
			b.Run(e.name+"/"+c.name, func(b *testing.B) {
				records, peak, done := numbered(e.ladder()...), uint64(0), make(chan struct{})
				runtime.GC()
				var watching sync.WaitGroup
				watching.Go(func() {
					for sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}; ; {
						metrics.Read(sample)
						peak = max(peak, sample[0].Value.Uint64())
						select {
						case <-done:
							return
						case <-time.After(2 * time.Millisecond):
						}
					}
				})
				for b.Loop() {
					first, second := openBuilder(b, e, c, lenient), openBuilder(b, e, c, lenient)
					began := cpuTime(b)
					verdicts(b, records[:1], defaultBound, first)
					b.ReportMetric((cpuTime(b) - began).Seconds(), "cpu-s/largest")
					verdicts(b, records[1:], defaultBound, second, first)
				}
				close(done)
				watching.Wait()
				b.ReportMetric(float64(peak)/1e6, "heap-MB")
			})
		}
	}
}

// BenchmarkWorkerPeak runs the binary at default settings on topics of such messages,
// and reports its peak resident memory.
func BenchmarkWorkerPeak(b *testing.B) {
	for _, pair := range [][2]string{
		{"json long key", "json"}, {"json nulls", "array"}, {"json lines", "sparse"}, {"json empty objects", "flattened"},
		{"avro nulls", "array"}, {"avro long names", "string"}, {"avro long decimals", "strings"}, {"json compressed", "array"},
		{"json exploded", "array"}, {"avro long decimals", "string"}, {"json padded", "arrays"}, {"avro long labels", "strings"},
		{"avro container", "sparse"}, {"otlp protobuf", "unmatched"}, {"protobuf absent fields", "json"}, {"tsv lines", "unmatched"},
	} {
		e, c := named(b, pair[0], pair[1])
		b.Run(e.name+"/"+c.name, func(b *testing.B) {
			kafka := testbed.SharedKafka(b)
			topic, messages := kafka.Topic(b, 1, "max.message.bytes=20000000"), e.ladder()
			client := kafka.Client(b, kgo.ProducerBatchMaxBytes(20_000_000), kgo.DefaultProduceTopic(topic.Name))
			for _, message := range slices.Concat(messages, messages) {
				require.NoError(b, client.ProduceSync(b.Context(), &kgo.Record{Value: message}).FirstErr())
			}
			for b.Loop() {
				db := testbed.SharedClickHouse(b).Database(b)
				db.Exec(b, "CREATE TABLE t ("+c.definition()+") ENGINE = Null")
				worker := testbed.StartSluice(b, e.variables(b).With(c.settings).With(testbed.Settings{
					"KAFKA_BROKERS": kafka.Addr, "TOPICS": topic.Name, "CLICKHOUSE_DSN": db.DSN(), "TABLE": "t", "KAFKA_GROUP": db.Name,
				}))
				worker.Await(b, "the topic to be loaded", func() bool { return topic.Committed(b, db.Name)[0] == int64(2*len(messages)) })
				b.ReportMetric(worker.PeakMB(b), "peak-MB")
				worker.Stop(b)
			}
		})
	}
}
