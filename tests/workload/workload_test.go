package workload_test

import (
	"reflect"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	goccy "github.com/goccy/go-json"
	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/coerce/json"
	"sluice/coerce/otlp"
	"sluice/tests/workload"
)

func newBuilder(t testing.TB, w workload.Workload) *coerce.Builder {
	codec, err := coerce.NewCodec(json.Format{}, w.Options)
	require.NoError(t, err)
	builder, err := codec.NewBuilder(w.Columns)
	require.NoError(t, err)
	return builder
}

func meanSize(records []coerce.Record) float64 {
	size := 0
	for _, r := range records {
		size += len(r.Value)
	}
	return float64(size) / float64(len(records))
}

func TestMessagesHaveTheStatedSizes(t *testing.T) {
	require.InDelta(t, 756, meanSize(workload.Main().Records(1_000_000, 1_002_000)), 3)
	require.InDelta(t, 100, meanSize(workload.Small().Records(1_000_000, 1_002_000)), 3)
}

func TestEveryMessageLoadsAndAllocatesNothing(t *testing.T) {
	for _, w := range append(workload.All(), workload.Changes()) {
		t.Run(w.Name, func(t *testing.T) {
			records, builder := w.Records(0, 1000), newBuilder(t, w)
			require.Equal(t, records, w.Records(0, 1000))
			var err error
			decode := func() {
				builder.Reset()
				err = builder.Add(records)
			}
			decode()
			allocations := testing.AllocsPerRun(3, decode)
			require.NoError(t, err)
			require.Empty(t, builder.Result().Rejects)
			require.Equal(t, len(records), builder.Rows())
			require.Equal(t, w.Name == "shuffled", builder.Result().UnknownFields > 0)
			require.Zero(t, allocations)
		})
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkGoccy is a yardstick for BenchmarkDecode on a machine whose speed varies:
// the main workload into a struct, with no columns made.
func BenchmarkGoccy(b *testing.B) {
	w := workload.Main()
	var fields []reflect.StructField
	for _, c := range w.Columns {
		typ := reflect.TypeFor[string]()
		for prefix, other := range map[string]any{"DateTime": time.Time{}, "Int": 0, "UInt": 0, "Float": 0.0, "Bool": false} {
			if strings.HasPrefix(c.Type, prefix) {
				typ = reflect.TypeOf(other)
			}
		}
		fields = append(fields, reflect.StructField{Name: "F" + c.Name, Type: typ, Tag: reflect.StructTag(`json:"` + c.Name + `"`)})
	}
	records, row := w.Records(1_000_000, 1_000_000+batch), reflect.New(reflect.StructOf(fields)).Interface()
	measure(b, func() {
		for i := range records {
			if err := goccy.Unmarshal(records[i].Value, row); err != nil {
				b.Fatal(err)
			}
		}
	})
}

const batch, share = 50_000, 1000

// measure reports the median CPU time of decoding a batch, for a million messages.
func measure(b *testing.B, decode func()) {
	decode()
	runtime.GC()
	var times []time.Duration
	for b.Loop() {
		start := cpuTime(b)
		decode()
		times = append(times, cpuTime(b)-start)
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1e6/batch, "cpu-s/million")
}

// BenchmarkDecode reports the CPU-seconds that a million messages take, in batches
// of 50,000 that are added 1,000 at a time.
func BenchmarkDecode(b *testing.B) {
	for _, w := range append(workload.All(), workload.Changes()) {
		b.Run(w.Name, func(b *testing.B) {
			records, builder := w.Records(1_000_000, 1_000_000+batch), newBuilder(b, w)
			measure(b, func() {
				builder.Reset()
				for at := 0; at < batch; at += share {
					require.NoError(b, builder.Add(records[at:at+share]))
				}
				builder.Result().Block.Native()
			})
			b.ReportMetric(meanSize(records), "B/message")
			b.ReportMetric(float64(builder.Size())/batch, "B/row")
		})
	}
}

// BenchmarkLogs is BenchmarkDecode for OTLP, by the log record.
func BenchmarkLogs(b *testing.B) {
	w := workload.Logs()
	codec, err := coerce.NewCodec(otlp.Format{}, w.Options)
	require.NoError(b, err)
	builder, err := codec.NewBuilder(w.Columns)
	require.NoError(b, err)
	var records []coerce.Record
	for n := range batch / workload.LogsPerMessage {
		records = append(records, coerce.Record{Offset: int64(n), Value: workload.AppendLogs(nil, n)})
	}
	measure(b, func() {
		builder.Reset()
		require.NoError(b, builder.Add(records))
		require.Equal(b, batch, builder.Result().Block.Rows())
	})
}
