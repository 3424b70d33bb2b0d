package metrics

import (
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"sluice/coerce"
	"sluice/handler"
	"sluice/offsets"
)

const (
	// maxColumns bounds the values of a pipeline's column label.
	maxColumns = 100
	// other stands for the label values that are past a bound.
	other = "(other)"
)

// Observer is one pipeline's handler.Observer.
type Observer struct {
	name     string
	now      func() time.Time
	registry *prometheus.Registry
	series   series
	lag      *lagCollector

	mu      sync.Mutex
	ready   bool
	alive   time.Time
	halt    offsets.HaltKind
	columns map[string]bool
}

var _ handler.Observer = (*Observer)(nil)

func newObserver(pipeline string, now func() time.Time) *Observer {
	registry := prometheus.NewRegistry()
	labelled := prometheus.WrapRegistererWith(prometheus.Labels{"pipeline": labelValue(pipeline)}, registry)
	o := &Observer{
		name: pipeline, now: now, registry: registry,
		series: newSeries(labelled), lag: newLagCollector(), columns: map[string]bool{},
	}
	labelled.MustRegister(o.lag)
	return o
}

// labelValue mends what the client library would panic on.
func labelValue(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// Ready says whether the worker is loading. One that is ready is not halted.
func (o *Observer) Ready(ready bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ready, o.alive = ready, o.now()
	if !ready {
		o.series.ready.Set(0)
		return
	}
	o.series.ready.Set(1)
	o.halt = ""
	o.series.halted.Reset()
}

// Alive notes that the worker's loop turns.
func (o *Observer) Alive() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.alive = o.now()
}

// Finished counts a batch.
func (o *Observer) Finished(batch handler.BatchReport) {
	s, counts := &o.series, batch.Counts
	s.batches.Inc()
	s.lastBatch.Set(float64(o.now().UnixMilli()) / 1000)
	s.records.Add(float64(counts.Records))
	s.bytes.Add(float64(counts.Bytes))
	s.rows.Add(float64(counts.Rows))
	s.filtered.Add(float64(counts.Filtered))
	s.empty.Add(float64(counts.Empty))
	s.unknownFields.Add(float64(batch.UnknownFields))
	if batch.Replayed {
		s.replays.Inc()
	}
	for kind, n := range batch.Rejects {
		s.rejects.WithLabelValues(string(kind.Cause), o.column(kind.Column)).Add(float64(n))
	}
	for column, n := range batch.Changed {
		s.changed.WithLabelValues(o.column(column)).Add(float64(n))
	}
	for _, loss := range batch.Losses {
		s.inexact.WithLabelValues(o.column(loss.Column), string(loss.Kind)).Add(float64(loss.Values))
	}
	if batch.Gaps != nil {
		showGaps(s.unfilled, batch.Gaps.Columns)
		showGaps(s.unmatched, batch.Gaps.Fields)
	}
	if batch.Latency > 0 {
		s.latency.Observe(batch.Latency.Seconds())
	}
	p := batch.Phases
	for phase, took := range map[string]time.Duration{"read": p.Read, "decode": p.Decode, "plan": p.Plan, "write": p.Write} {
		s.phases.WithLabelValues(phase).Observe(took.Seconds())
	}
}

// showGaps lists columns or fields that have no partner. The label near is the likely one.
func showGaps(gauges *prometheus.GaugeVec, gaps []coerce.Gap) {
	gauges.Reset()
	for _, gap := range gaps[:min(len(gaps), maxColumns)] {
		gauges.WithLabelValues(labelValue(gap.Name), labelValue(gap.Near)).Set(1)
	}
}

// column gives the first maxColumns names a label of their own.
func (o *Observer) column(name string) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	if name != "" && !o.columns[name] {
		if len(o.columns) == maxColumns {
			return other
		}
		o.columns[name] = true
	}
	return labelValue(name)
}

// Lag replaces all earlier figures.
func (o *Observer) Lag(lags []handler.Lag) { o.lag.set(lags) }

// StartGroupAhead shows how far the group that was taken over from has gone on since.
func (o *Observer) StartGroupAhead(offsets int64) { o.series.startGroupAhead.Set(float64(offsets)) }

// Conflict counts a swap that lost.
func (o *Observer) Conflict() { o.series.conflicts.Inc() }

// Retry counts a failure that is being waited out.
func (o *Observer) Retry(service string) { o.series.retries.WithLabelValues(service).Inc() }

// Doubt counts a batch that was in doubt.
func (o *Observer) Doubt() { o.series.doubts.Inc() }

// Halted counts a halt, and shows it until the worker is ready again.
func (o *Observer) Halted(kind offsets.HaltKind) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ready, o.halt = false, kind
	o.series.ready.Set(0)
	o.series.halts.WithLabelValues(string(kind)).Inc()
	o.series.halted.Reset()
	o.series.halted.WithLabelValues(string(kind)).Set(1)
}

// Failed counts a run that ended with an error. The process calls it, since a
// wrong setting can end a run before there is a worker.
func (o *Observer) Failed() { o.series.failures.Inc() }

type health struct {
	ready bool
	halt  offsets.HaltKind
	// still is the time since the loop last turned.
	still time.Duration
}

func (o *Observer) health() health {
	o.mu.Lock()
	defer o.mu.Unlock()
	return health{ready: o.ready, halt: o.halt, still: o.now().Sub(o.alive)}
}
