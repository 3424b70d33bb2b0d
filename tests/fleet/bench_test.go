package fleet_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// These run once each: go test ./tests/fleet -run NONE -bench . -benchtime 1x

// flood sends messages of about 250 bytes.
func (f *flow) flood(n int) {
	const chunk = 50_000
	for ; n > 0; n -= chunk {
		f.sendText(min(n, chunk), strings.Repeat("0123456789", 23))
	}
}

// defaults leaves every setting of the process as it is.
func (r *rig) defaults() testbed.Settings { return testbed.Settings{"CONFIG": r.path} }

// BenchmarkFiftyPipelines starts one process on fifty backlogs, five of them large.
func BenchmarkFiftyPipelines(b *testing.B) {
	r := sharedRig(b)
	var flows []*flow
	var defs []string
	for i := range 50 {
		f := r.flow("fifty", 2)
		f.flood(map[bool]int{true: 200_000, false: 10_000}[i%10 == 0])
		flows, defs = append(flows, f), append(defs, f.def("batch_interval: ''", "rdkafka_heartbeat_interval_ms: ''"))
	}
	r.write(defs...)
	worker := testbed.StartSluice(b, r.defaults(), "run")
	awaitLoaded(worker, flows...)
	peak := worker.PeakMB(b)
	r.stop(worker)

	b.ReportMetric(peak, "peak-MB")
	b.ReportMetric((worker.State().UserTime() + worker.State().SystemTime()).Seconds(), "CPU-s")
	require.Less(b, peak, 500.0)
}

// BenchmarkQuietBesideFlooded times a trickle from produce to insert: alone, and
// while four backlogs load in the same process.
func BenchmarkQuietBesideFlooded(b *testing.B) {
	r := sharedRig(b)
	quiet := r.flow("quiet", 1)
	defs := []string{quiet.def("batch_interval: 200ms")}
	r.write(defs...)
	var flooded []*flow
	for range 4 {
		f := r.flow("flooded", 2)
		f.flood(400_000)
		flooded, defs = append(flooded, f), append(defs, f.def("batch_interval: ''"))
	}
	worker := testbed.StartSluice(b, r.defaults(), "run")
	sendAndAwait(worker, quiet)
	trickle := func(name string, done func() bool) {
		first := quiet.sent
		for tick := time.Tick(20 * time.Millisecond); (quiet.sent-first)%25 != 0 || !done(); <-tick {
			quiet.send(1)
		}
		awaitLoaded(worker, quiet)
		for _, percent := range []int{50, 99} {
			b.ReportMetric(float64(r.db.Int(b, fmt.Sprintf("SELECT quantileExact(0.%d)(dateDiff('millisecond', _timestamp, loaded)) FROM %s WHERE id >= %d",
				percent, quiet.table, first))), fmt.Sprintf("%s-p%d-ms", name, percent))
		}
		b.ReportMetric(float64(quiet.sent-first), name+"-records")
	}
	enough := quiet.sent + 250
	trickle("alone", func() bool { return quiet.sent >= enough })

	r.write(defs...)
	r.awaitLog(worker, "rebalanced", flooded[0].Name)
	trickle("flooded", func() bool { return !slices.ContainsFunc(flooded, func(f *flow) bool { return f.rows() < f.sent }) })
	awaitLoaded(worker, flooded...)
	r.stop(worker)
}

// BenchmarkSpread starts three workers, one after another, on nine topics of one
// partition. Three topics have backlogs, which a rate limit keeps from draining.
func BenchmarkSpread(b *testing.B) {
	for name, interval := range map[string]string{"off": "0", "default": ""} {
		b.Run(name, func(b *testing.B) {
			r := sharedRig(b)
			admin := r.kafka.Admin(b)
			var flows []*flow
			var defs []string
			for _, backlog := range []int{200_000, 150_000, 100_000, 1, 1, 1, 1, 1, 1} {
				f := r.flow("unequal", 1)
				f.send(backlog)
				flows, defs = append(flows, f), append(defs, f.def("rate_limit: 100", "batch_interval: 2s", "rdkafka_heartbeat_interval_ms: ''"))
			}
			r.write(defs...)
			for range 3 {
				worker := testbed.StartSluice(b, r.defaults().With(testbed.Settings{"SPREAD_INTERVAL": interval, "LOG_LEVEL": "debug"}), "run")
				worker.Await(b, "all groups", func() bool { return logged(worker, "rebalanced") >= len(flows) })
			}
			began := time.Now()
			even := func() bool {
				return slices.Equal(r.held(admin, flows[:3]...), []int{1, 1, 1}) && slices.Equal(r.held(admin, flows...), []int{3, 3, 3})
			}
			for time.Since(began) < time.Minute && !even() {
				time.Sleep(time.Second)
			}
			b.ReportMetric(float64(slices.Max(r.held(admin, flows[:3]...))), "most-lagging-on-a-worker")
			b.ReportMetric(float64(slices.Max(r.held(admin, flows...))), "most-on-a-worker")
			b.ReportMetric(time.Since(began).Seconds(), "waited-s")
			require.Equal(b, interval != "0", even(), "whether the workers ended up even")
		})
	}
}
