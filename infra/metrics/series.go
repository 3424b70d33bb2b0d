package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"sluice/offsets"
)

// series are a pipeline's metrics, but for lag. Their names are frozen.
type series struct {
	batches, records, bytes, rows, filtered, empty, unknownFields prometheus.Counter
	replays, conflicts, doubts, failures                          prometheus.Counter

	rejects, changed, inexact, retries, halts *prometheus.CounterVec

	ready, lastBatch, startGroupAhead prometheus.Gauge
	halted, unfilled, unmatched       *prometheus.GaugeVec

	latency prometheus.Histogram
	phases  *prometheus.HistogramVec
}

func newSeries(registry prometheus.Registerer) series {
	with := promauto.With(registry)
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	counter := func(name, help string) prometheus.Counter { return counters(name, help).WithLabelValues() }
	gauges := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return with.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
	}
	s := series{
		batches:       counter("sluice_batches_total", "Batches that this worker finished."),
		records:       counter("sluice_records_total", "Kafka records in finished batches."),
		bytes:         counter("sluice_record_bytes_total", "Bytes of those records: keys, values and headers."),
		rows:          counter("sluice_rows_total", "Rows written to the table."),
		filtered:      counter("sluice_filtered_rows_total", "Rows that the transform dropped, and messages that MATCH left out."),
		empty:         counter("sluice_empty_records_total", "Records that held no row, such as tombstones."),
		unknownFields: counter("sluice_unknown_fields_total", "Fields of messages that matched no column."),
		replays:       counter("sluice_replays_total", "Batches that were finished by a replay."),
		conflicts:     counter("sluice_swap_conflicts_total", "Swaps of the state that lost to another, and were tried again."),
		doubts:        counter("sluice_doubts_total", "Batches that were in doubt, whether or not that led to a halt."),
		failures:      counter("sluice_failures_total", "Runs that ended with an error."),

		rejects: counters("sluice_rejects_total", "Messages sent to the dead letters.", "cause", "column"),
		changed: counters("sluice_changed_values_total", "Bad values that ON_BAD_VALUE=default replaced.", "column"),
		inexact: counters("sluice_inexact_values_total", "Values that lost digits, their null, or a cut character.", "column", "kind"),
		retries: counters("sluice_retries_total", "Failures of a service that were waited out.", "service"),
		halts:   counters("sluice_halts_total", "Halts that this worker met.", "kind"),

		ready:           gauges("sluice_ready", "1 while the worker has passed its checks and is in its group.").WithLabelValues(),
		lastBatch:       gauges("sluice_last_batch_timestamp_seconds", "When this worker last finished a batch, or 0.").WithLabelValues(),
		startGroupAhead: gauges("sluice_start_group_ahead_records", "Offsets that the group in START_GROUP has committed since the takeover.").WithLabelValues(),
		halted:          gauges("sluice_halted", "1 while the pipeline is halted, and absent otherwise.", "kind"),
		unfilled:        gauges("sluice_unfilled_column", "1 for each column that no message has filled since the worker started.", "column", "near"),
		unmatched:       gauges("sluice_unmatched_field", "1 for each field that the worker has met and no column takes.", "field", "near"),

		latency: with.NewHistogram(prometheus.HistogramOpts{
			Name: "sluice_latency_seconds", Help: "From the Kafka timestamp of a batch's oldest first record to ClickHouse's acknowledgement.",
			Buckets: []float64{.1, .25, .5, 1, 1.5, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600, 6 * 3600, 24 * 3600},
		}),
		// The phase read includes the wait for records.
		phases: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "sluice_phase_seconds", Help: "Time that a batch spent in a phase: read, decode, plan or write.",
			Buckets: []float64{.005, .025, .1, .25, .5, 1, 2.5, 10, 30, 120},
		}, []string{"phase"}),
	}
	// increase() does not see the first step of a series that is born at 1.
	for _, kind := range offsets.HaltKinds() {
		s.halts.WithLabelValues(string(kind))
	}
	for _, service := range []string{"kafka", "clickhouse", "registry"} {
		s.retries.WithLabelValues(service)
	}
	return s
}
