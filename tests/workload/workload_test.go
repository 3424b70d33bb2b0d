package workload_test

import (
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/coerce/json"
	"sluice/tests/workload"
)

func newBuilder(t testing.TB, w workload.Workload) *coerce.Builder {
	codec, err := coerce.NewCodec(json.Format{}, coerce.Options{})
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
	for _, w := range workload.All() {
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

// BenchmarkDecode reports the CPU-seconds that a million messages take, in batches
// of 50,000 that are added 1,000 at a time.
func BenchmarkDecode(b *testing.B) {
	const batch, share = 50_000, 1000
	for _, w := range workload.All() {
		b.Run(w.Name, func(b *testing.B) {
			records, builder := w.Records(1_000_000, 1_000_000+batch), newBuilder(b, w)
			decode := func() {
				builder.Reset()
				for at := 0; at < batch; at += share {
					require.NoError(b, builder.Add(records[at:at+share]))
				}
				builder.Result().Block.Native()
			}
			decode()
			runtime.GC()
			start := cpuTime(b)
			for b.Loop() {
				decode()
			}
			b.ReportMetric((cpuTime(b)-start).Seconds()*1e6/float64(b.N*batch), "cpu-s/million")
			b.ReportMetric(meanSize(records), "B/message")
			b.ReportMetric(float64(builder.Size())/batch, "B/row")
		})
	}
}
