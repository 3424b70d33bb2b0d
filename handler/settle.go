package handler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"sluice/coerce"
	"sluice/handler/internal/intake"
	"sluice/offsets"
)

var (
	// errOver says that the batch is no longer pending: another worker finished it.
	errOver = errors.New("the batch is over")
	// errOvertaken says that the batch has gone on to another attempt.
	errOvertaken = errors.New("the attempt is over")
	// errTaken says that a worker with another setup has begun a new attempt.
	errTaken = errors.New("the batch is in other hands")
	// errForeign says that the batch needs a worker with other settings.
	errForeign = errors.New("the batch was planned under other settings")
)

// maxHeavy is how often running the server may refuse a batch for its size or time.
const maxHeavy = 5

// settler sees pending batches through: its worker's own, and those that others have left.
type settler struct {
	env
	target *target
	topics *topics
	// skipped holds other lanes' batches that this worker cannot finish.
	skipped map[offsets.BatchID]bool
	// loaded sums the batches that this worker has finished.
	loaded offsets.Counts
	// warnedOf is the table for which unknown fields were last reported.
	warnedOf *Table
}

// work is what a worker knows of a pending batch that it is finishing.
type work struct {
	// batch is as it was last read.
	batch offsets.Batch
	// records is nil until they are needed one by one, and so are read again.
	records  []coerce.Record
	phases   offsets.Phases
	oldestMs int64
	replayed bool
	heavy    int
	blocks   int
	attempt
}

// attempt is the part of work that starts anew with each attempt.
type attempt struct {
	// own says that this worker began the attempt, and joined that it has told
	// the one that did. It must do one or the other before it sends.
	own, joined bool
	// seen is when this worker first knew of the attempt.
	seen time.Time
	// result is nil until the records are decoded under the attempt's columns.
	result         *coerce.Result
	lettersWritten bool
	// found holds the records that the table was seen to have rows of.
	found  map[recordID]bool
	shards []shardWork
}

// shardWork is how far one shard has come in an attempt.
type shardWork struct {
	// sent says that rows may have left this worker under the shard's token.
	sent bool
	// ack is nil until the shard has its rows. Of them, given were sent.
	ack   *Ack
	given int
}

func plannedWork(b offsets.Batch, d *intake.Draft) *work {
	w := &work{records: d.Kept, phases: d.Phases, oldestMs: d.OldestMs}
	w.enter(b, time.Time{})
	w.own, w.result = true, &d.Result
	return w
}

// enter forgets all of the previous attempt.
func (w *work) enter(b offsets.Batch, now time.Time) {
	w.batch, w.heavy = b, 0
	w.attempt = attempt{seen: now, shards: make([]shardWork, len(b.Routing.Shards))}
}

// untouched reports whether no row can have left any worker under the attempt's
// tokens, going by the batch as it is now stored.
func (w *work) untouched(stored *offsets.Batch) bool {
	return w.own && stored.Attempt.Helper == "" && !slices.ContainsFunc(w.shards, func(s shardWork) bool { return s.sent })
}

// settle sees a pending batch through. When it returns nil, either the batch is
// over, or it has landed and the register carries its finish.
//
// The first write and every recovery take this same path.
func (s *settler) settle(ctx context.Context, w *work) error {
	began, away := s.Runtime.Now(), s.wait.Begin()
	for {
		err := s.try(ctx, w)
		if err == nil {
			w.phases.Write = s.since(began)
			report := s.report(w)
			s.register.Carry(report.Entry, func() { s.finished(report) })
			return nil
		}
		if err = s.mend(ctx, w, err); err != nil {
			err = away.Wait(ctx, err)
		}
		if err == nil {
			err = s.register.Read(ctx)
		}
		if err != nil {
			return unless(err, errOver)
		}
	}
}

// try makes one pass at the batch.
func (s *settler) try(ctx context.Context, w *work) error {
	if err := s.takeUp(ctx, w); err != nil {
		return err
	}
	if w.result == nil {
		if err := s.rebuild(ctx, w); err != nil {
			return err
		}
	}
	block, rejects, err := s.outstanding(ctx, w)
	if err != nil {
		return err
	}
	// Rejects go first. A crash after them leaves letters that the replay writes
	// again, unchanged.
	if len(rejects) > 0 && !w.lettersWritten {
		if err := s.writeLetters(ctx, w, rejects); err != nil {
			return err
		}
		w.lettersWritten = true
	}
	if err := s.send(ctx, w, block); err != nil {
		return err
	}
	return s.markLoaded(ctx, w)
}

// mend answers a failed try. It returns nil if another is worth making at once.
func (s *settler) mend(ctx context.Context, w *work, failure error) error {
	refused, isRefusal := errors.AsType[*RefusedError](failure)
	if !isRefusal || !refused.Heavy {
		w.heavy = 0
	}
	if doubt, ok := errors.AsType[*doubtError](failure); ok {
		return unless(s.answerDoubt(ctx, w, doubt), errOvertaken, ErrTableChanged)
	}
	switch {
	case errors.Is(failure, errOvertaken):
		return nil
	case errors.Is(failure, ErrTableChanged):
		return s.target.redescribe(ctx)
	case !isRefusal:
		return failure
	case !refused.Heavy:
		return unless(s.findRefused(ctx, w, refused), errOvertaken, ErrTableChanged)
	}
	if w.heavy++; w.heavy < maxHeavy {
		return &AwayError{"clickhouse", refused.Err}
	}
	err := s.haltBatch(ctx, w, offsets.HaltTooHeavy, fmt.Sprintf(
		"was refused %d times running for its size or time (%v). It is still pending, and nothing was skipped. Give the server more memory "+
			"and start again or, to give the batch more time, run: sluice resolve --deadline %s", maxHeavy, refused.Err, 4*w.batch.Deadline))
	return unless(err, errOvertaken)
}

// takeUp brings work in line with the stored batch, and wins the right to send.
func (s *settler) takeUp(ctx context.Context, w *work) error {
	b := s.state().Batch(w.batch.ID)
	if b == nil {
		return errOver
	}
	trimmed := !slices.Equal(b.Parts, w.batch.Parts)
	if trimmed {
		w.records = nil
	}
	if trimmed || b.Attempt.Number != w.batch.Attempt.Number {
		w.enter(*b, s.Runtime.Now())
	}
	w.batch = *b
	switch unbegun := b.Attempt.Worker == ""; {
	case b.Lane != s.lane && (unbegun || !s.target.agrees(b.Attempt)):
		return errForeign
	case unbegun:
		return s.nextAttempt(ctx, w, b.Attempt.Send, nil)
	}
	gone := slices.IndexFunc(b.Routing.Shards, func(id string) bool { return !slices.Contains(s.target.table.Routing.Shards, id) })
	if gone >= 0 || !s.target.agrees(b.Attempt) {
		// It may be this worker that is behind.
		before := s.target.table
		if err := s.target.describe(ctx); err != nil {
			return err
		}
		if s.target.table != before {
			return errOvertaken
		}
	}
	if gone >= 0 {
		return s.haltBatch(ctx, w, offsets.HaltShardGone, fmt.Sprintf(
			"is routed to shard %s, which is no longer among the table's. It is still pending, and nothing was skipped. Bring the shard back "+
				"and start again or, to send all of the batch by today's routing and risk duplicates, run: sluice resolve --replay", b.Routing.Shards[gone]))
	}
	if !s.target.agrees(b.Attempt) {
		if !w.own && !w.joined && s.state().Lane(b.Lane).Halt == nil && !s.abandoned(b, 0) {
			return errTaken
		}
		return &doubtError{reason: "the table or the settings that decide where its rows go have changed"}
	}
	if w.own || w.joined {
		return nil
	}
	return s.join(ctx, w)
}

// join marks the attempt as taken up. That tells other helpers to wait their
// turn, and the worker that began it that its send may not be the first.
func (s *settler) join(ctx context.Context, w *work) error {
	w.replayed = true
	var at time.Time
	err := s.register.Update(ctx, func(state *offsets.State) error {
		b, err := w.stored(state)
		if err != nil {
			return err
		}
		if !at.IsZero() && b.Attempt.Helper != "" {
			return offsets.ErrUnchanged
		}
		at = s.register.Now()
		b.Attempt.Helper, b.Attempt.HelpedAt = s.register.Worker, at
		return nil
	})
	w.joined = err == nil
	return err
}

// stored returns the batch in a state, if it is still pending at work's attempt.
func (w *work) stored(state *offsets.State) (*offsets.Batch, error) {
	switch b := state.Batch(w.batch.ID); {
	case b == nil:
		return nil, errOver
	case b.Attempt.Number != w.batch.Attempt.Number || !slices.Equal(b.Parts, w.batch.Parts):
		return nil, errOvertaken
	default:
		return b, nil
	}
}

// report describes a batch that has landed.
func (s *settler) report(w *work) *BatchReport {
	b, result := &w.batch, w.result
	counts := offsets.Counts{
		Records: b.Records, Bytes: b.Bytes, Rows: int64(result.Block.Rows()),
		Rejected: int64(len(result.Rejects)), Empty: int64(result.Empty),
	}
	if w.records != nil {
		counts.Records = int64(len(w.records))
	}
	for _, shard := range w.shards {
		if shard.ack != nil {
			counts.Rows += int64(shard.ack.Rows - shard.given)
			counts.Filtered += int64(max(0, shard.given-shard.ack.Rows))
		}
	}
	report := &BatchReport{
		Entry: offsets.Entry{
			ID: uint64(b.ID), Kind: offsets.EntryBatch, Time: b.PlannedAt, Lane: b.Lane, Worker: s.register.Worker, Ranges: b.Ranges(),
			Counts: counts, Phases: w.phases, Replayed: w.replayed, Attempt: b.Attempt.Number,
		},
		Changed: maps.Clone(result.Changed), UnknownFields: result.UnknownFields, Latency: s.latency(w.oldestMs),
	}
	if len(result.Rejects) > 0 {
		report.Rejects = map[RejectKind]int{}
		for _, r := range result.Rejects {
			report.Rejects[RejectKind{r.Cause, r.Column}]++
		}
		s.Log.Warn("rejected messages went to the dead letters", "count", len(result.Rejects), "first", spell(result.Rejects[0]))
	}
	return report
}

// finished reports a batch whose finish is stored.
func (s *settler) finished(report *BatchReport) {
	s.Observer.Finished(*report)
	s.loaded = s.loaded.Plus(report.Counts)
	if report.UnknownFields > 0 && s.warnedOf != s.target.table {
		s.warnedOf = s.target.table
		s.Log.Warn("some fields match no column, and are not loaded. To see which, run: sluice preview", "fields", report.UnknownFields)
	}
	s.Log.Debug("finished a batch", "batch", report.ID, "ranges", offsets.Describe(report.Ranges),
		"records", report.Counts.Records, "rows", report.Counts.Rows, "rejected", report.Counts.Rejected)
}
