package clickhouse

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"sluice/coerce"
	"sluice/handler/status"
	"sluice/infra/clickhouse/internal/quote"
	"sluice/offsets"
)

// Archive reads a pipeline's history and dead letters, for reports.
func (db *DB) Archive(pipeline string) status.Archive { return archive{db, pipeline} }

type archive struct {
	db       *DB
	pipeline string
}

// during is the condition for the pipeline's rows in a period.
func (a archive) during(period status.Period) string {
	where := "pipeline = " + Literal(a.pipeline)
	// The server would wrap a time that DateTime64 cannot hold.
	last := time.Date(2262, 1, 1, 0, 0, 0, 0, time.UTC)
	bound := func(t time.Time) string { return Instant(time.UnixMilli(min(max(t.UnixMilli(), 0), last.UnixMilli()))) }
	if !period.From.IsZero() {
		where += " AND time >= " + bound(period.From)
	}
	if !period.To.IsZero() {
		where += " AND time < " + bound(period.To)
	}
	return where
}

// history is the FROM and WHERE of the entries that match.
func (a archive) history(filter status.Filter) string {
	sql := " FROM " + a.db.Own(historyTable) + " FINAL WHERE " + a.during(filter.Period)
	if len(filter.Kinds) > 0 {
		sql += " AND kind IN (" + quote.List(filter.Kinds, func(kind offsets.EntryKind) string { return Literal(string(kind)) }) + ")"
	}
	if filter.Lane != "" {
		sql += " AND lane = " + Literal(filter.Lane)
	}
	if len(filter.Except) > 0 {
		sql += " AND id NOT IN (" + quote.List(filter.Except, func(id uint64) string { return strconv.FormatUint(id, 10) }) + ")"
	}
	return sql
}

func (a archive) Entries(ctx context.Context, filter status.Filter, limit int) ([]offsets.Entry, error) {
	sql := `SELECT id, toString(kind), time, lane, worker, ranges.1, ranges.2, ranges.3, ranges.4,
		records, bytes, rows, filtered, rejected, empty,
		[read_seconds, decode_seconds, plan_seconds, write_seconds], replayed, attempt, message` +
		a.history(filter) + " ORDER BY time DESC, id DESC LIMIT " + strconv.Itoa(limit)
	var entries []offsets.Entry
	err := a.db.QueryState(ctx, historyTable, sql, func(row Row) error {
		entry, err := scanEntry(row)
		entries = append(entries, entry)
		return err
	})
	return entries, err
}

func scanEntry(row Row) (offsets.Entry, error) {
	var (
		e            offsets.Entry
		c            = &e.Counts
		kind         string
		topics       []string
		partitions   []int32
		starts, ends []int64
		phases       []float64
		attempt      uint32
	)
	if err := row.Scan(&e.ID, &kind, &e.Time, &e.Lane, &e.Worker, &topics, &partitions, &starts, &ends,
		&c.Records, &c.Bytes, &c.Rows, &c.Filtered, &c.Rejected, &c.Empty, &phases, &e.Replayed, &attempt, &e.Message); err != nil {
		return e, err
	}
	e.Kind, e.Attempt = offsets.EntryKind(kind), int(attempt)
	for i, topic := range topics {
		e.Ranges = append(e.Ranges, offsets.Range{
			Key: offsets.Key{Topic: topic, Partition: partitions[i]}, Interval: offsets.Interval{Start: starts[i], End: ends[i]},
		})
	}
	for i, phase := range []*time.Duration{&e.Phases.Read, &e.Phases.Decode, &e.Phases.Plan, &e.Phases.Write} {
		*phase = time.Duration(phases[i] * float64(time.Second))
	}
	return e, nil
}

func (a archive) Hours(ctx context.Context, filter status.Filter) ([]status.Hour, error) {
	sums := quote.List([]string{
		"records", "bytes", "rows", "filtered", "rejected", "empty", "read_seconds", "decode_seconds", "plan_seconds", "write_seconds",
		"toInt64(replayed)",
	}, func(column string) string { return "sumIf(" + column + ", kind = 'batch')" })
	counts := quote.List([]offsets.EntryKind{offsets.EntryBatch, offsets.EntryError, offsets.EntryHalt, offsets.EntryAction},
		func(kind offsets.EntryKind) string { return "toInt64(countIf(kind = " + Literal(string(kind)) + "))" })
	sql := "SELECT toStartOfHour(time) AS hour, " + sums + ", " + counts + a.history(filter) + " GROUP BY hour"
	var hours []status.Hour
	err := a.db.QueryState(ctx, historyTable, sql, func(row Row) error {
		var h status.Hour
		err := row.Scan(&h.Hour, &h.Records, &h.Bytes, &h.Rows, &h.Filtered, &h.Rejected, &h.Empty,
			&h.ReadSeconds, &h.DecodeSeconds, &h.PlanSeconds, &h.WriteSeconds, &h.Replays, &h.Batches, &h.Errors, &h.Halts, &h.Actions)
		hours = append(hours, h)
		return err
	})
	return hours, err
}

// Rejects keeps a bounded sample for each group as it scans, where sorting the
// letters would hold all of their messages.
func (a archive) Rejects(ctx context.Context, filter status.RejectFilter) ([]status.Rejects, error) {
	sql := fmt.Sprintf("SELECT toString(cause), toString(`column`), n, first, last, s.1, s.2, s.3, s.4, s.5, s.6, s.7 FROM ("+
		"SELECT cause, `column`, toInt64(count()) AS n, min(time) AS first, max(time) AS last, "+
		"groupArraySorted(%d)((-toUnixTimestamp64Milli(time), toString(topic), `partition`, `offset`, toString(reason), "+
		"substring(ifNull(value, ''), 1, %d), toInt64(length(ifNull(value, ''))))) AS s"+
		"%s GROUP BY cause, `column`) ORDER BY n DESC, cause, `column`",
		max(filter.Samples, 1), filter.SampleBytes, a.openLetters(filter.Letters()))
	var groups []status.Rejects
	err := a.db.QueryState(ctx, lettersTable, sql, func(row Row) error {
		group, err := scanRejects(row, filter.Samples)
		groups = append(groups, group)
		return err
	})
	return groups, err
}

func scanRejects(row Row, samples int) (status.Rejects, error) {
	var (
		cause                      string
		negatedTimes, at, sizes    []int64
		topics, reasons, beginning []string
		partitions                 []int32
	)
	g := status.Rejects{Samples: []status.Sample{}}
	if err := row.Scan(&cause, &g.Column, &g.Count, &g.First, &g.Last, &negatedTimes, &topics, &partitions, &at, &reasons, &beginning, &sizes); err != nil {
		return g, err
	}
	g.Cause = coerce.Cause(cause)
	for i := range min(samples, len(topics)) {
		g.Samples = append(g.Samples, status.Sample{
			Key: offsets.Key{Topic: topics[i], Partition: partitions[i]}, Offset: at[i], Time: time.UnixMilli(-negatedTimes[i]).UTC(),
			Reason: reasons[i], Value: []byte(beginning[i]), ValueBytes: sizes[i],
		})
	}
	return g, nil
}
