package handler

import (
	"cmp"
	"fmt"
	"maps"

	"sluice/coerce"
	"sluice/dedup"
	"sluice/offsets"
)

// finish has the register carry the finish of a batch that has landed.
func (s *settler) finish(w *work, step dedup.Step) {
	b := &w.batch
	report := &BatchReport{Latency: s.latency(w.oldestMs), Entry: offsets.Entry{
		ID: uint64(b.ID), Kind: offsets.EntryBatch, Time: b.PlannedAt, Lane: b.Lane, Worker: s.register.Worker, Ranges: b.Ranges(),
		Counts: w.counts(step.Receipts), Phases: w.phases, Replayed: w.replayed, Attempt: b.Attempt.Number,
	}}
	if step.Risky {
		s.Observer.Doubt()
		s.Log.Warn("a batch is in doubt, and its token is trusted", "batch", b.String(), "reason", step.Reason)
		s.register.NoteError(fmt.Errorf("the token of %s was trusted in doubt, so rows may be missing: %s", b, step.Reason))
	}
	if result := w.result; result != nil {
		s.describeResult(report, result)
		s.values.describe(report, result, s.Log)
	}
	s.register.Carry(report.Entry, func() { s.finished(report) })
}

// counts says what became of the batch's records, as far as that is known.
func (w *work) counts(receipts []dedup.Receipt) offsets.Counts {
	counts := offsets.Counts{Records: w.batch.Records, Bytes: w.batch.Bytes}
	expected := cmp.Or(w.Built, w.batch.Attempt.Expected)
	if expected != nil {
		counts = expected.Counts
	}
	for _, r := range receipts {
		counts.Rows += int64(r.Rows)
		counts.Filtered += int64(max(0, r.Sent-r.Rows))
		if expected != nil {
			counts.Rows -= int64(r.Sent)
		}
	}
	return counts
}

func (s *settler) describeResult(report *BatchReport, result *coerce.Result) {
	report.Changed, report.UnknownFields = maps.Clone(result.Changed), result.UnknownFields
	if len(result.Rejects) == 0 {
		return
	}
	report.Rejects = map[RejectKind]int{}
	for _, r := range result.Rejects {
		report.Rejects[RejectKind{r.Cause, r.Column}]++
		if r.Truncates() {
			s.Log.Warn(spell(r), "table", s.target.table.Name)
		}
	}
	s.Log.Warn("rejected messages went to the dead letters", "count", len(result.Rejects), "first", spell(result.Rejects[0]))
}

// finished reports a batch whose finish is stored.
func (s *settler) finished(report *BatchReport) {
	s.Observer.Finished(*report)
	s.loaded = s.loaded.Plus(report.Counts)
	s.Log.Debug("finished a batch", "batch", report.ID, "ranges", offsets.Describe(report.Ranges),
		"records", report.Counts.Records, "rows", report.Counts.Rows, "rejected", report.Counts.Rejected)
}
