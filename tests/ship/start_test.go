//go:build chart

package ship

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// BenchmarkFirstRow measures the time from the start of a job until its first row
// can be read. The pipeline exists, and the broker has no rebalance delay.
func BenchmarkFirstRow(b *testing.B) {
	for name, records := range map[string]int{"trickle": 10, "backlog": 150_000} {
		b.Run(name, func(b *testing.B) {
			j := newJob(b, 8)
			settings := j.settings().With(testbed.Settings{"BATCH_INTERVAL": ""})
			run := func() time.Duration {
				before := j.sent
				j.send(b, records)
				began := time.Now()
				worker := testbed.StartSluice(b, settings)
				for j.db.Int(b, "SELECT count() FROM events") == before && !worker.Exited() && time.Since(began) < testbed.Patience {
					time.Sleep(10 * time.Millisecond)
				}
				took := time.Since(began)
				worker.Await(b, "the rows", func() bool { return j.loaded(b) })
				require.Zero(b, worker.Stop(b).Code)
				return took
			}
			run()
			var times []time.Duration
			for b.Loop() {
				times = append(times, run())
			}
			j.requireEachOnce(b)
			slices.Sort(times)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(times[len(times)/2].Seconds(), "median-s")
			b.ReportMetric(times[len(times)-1].Seconds(), "worst-s")
		})
	}
}
