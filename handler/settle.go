package handler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"sluice/coerce"
	"sluice/dedup"
	"sluice/offsets"
)

// settler carries out the steps that dedup.Next gives, for its worker's own batches
// and for those that others have left. It decides nothing.
type settler struct {
	env
	target *target
	topics *topics
	// known holds what this worker knows of the pending batches that it has had to do with.
	known map[offsets.BatchID]*work
	// loaded sums the batches that this worker has finished.
	loaded offsets.Counts
	values valueLog
	// begun has the timestamp of each partition's first record, or -1, once that was needed.
	begun map[offsets.Key]int64
}

// work is what a worker knows of one pending batch.
type work struct {
	// batch is as it was last read.
	batch offsets.Batch
	dedup.Progress
	dedup.Seen
	built
	phases   offsets.Phases
	oldestMs int64
	// replayed says that something other than a first, acknowledged try has happened.
	replayed bool
	// logsTook is the length of the last reading of the logs.
	logsTook time.Duration
	// blocks is the most that one shard has taken.
	blocks int
	// skipped says that the batch is another lane's, and beyond this worker.
	skipped bool
}

// built is a batch's records, and what they became. It is large, so it is kept only
// while the batch is being settled.
type built struct {
	// records is nil until they are needed one by one, and so are read again.
	records []coerce.Record
	result  *coerce.Result
	// rows holds each shard's share of the result, and missing what a look left of that.
	rows, missing []*coerce.Block
	// found holds the records that an earlier try is known to have loaded.
	found map[recordID]bool
}

// settle takes a pending batch as far as this worker can. When it returns nil, the
// batch is over, is another's for now, or has landed and the register carries its finish.
func (s *settler) settle(ctx context.Context, w *work) error {
	began, away, waitingFor := s.Runtime.Now(), s.wait.Begin(), ""
	s.known[w.batch.ID] = w
	defer w.forgetRows()
	for warnedAt := began; ; {
		step := dedup.Next(s.follow(w))
		switch step.Action {
		case dedup.Leave, dedup.Shun:
			w.Open, w.skipped = nil, step.Action == dedup.Shun
			return nil
		case dedup.Finish:
			w.phases.Write = s.since(began)
			s.reportSchemas(w.result)
			s.finish(w, step)
			return nil
		case dedup.Wait:
			if step.Reason != waitingFor {
				s.Log.Info("a pending batch must wait", "batch", w.batch.String(), "reason", step.Reason)
			}
			waitingFor = step.Reason
		default:
		}
		if s.since(warnedAt) > max(time.Minute, 2*w.batch.Deadline) {
			warnedAt = s.Runtime.Now()
			s.Log.Warn("a batch is slow to settle. If ClickHouse is overloaded, raise SLUICE_INSERT_DEADLINE", "batch", w.batch.String(), "step", string(step.Action))
		}
		var err error
		if w.replayed {
			err = s.keepLease(ctx, w)
		}
		if err == nil {
			err = s.carryOut(ctx, w, step)
		}
		if err == nil {
			continue
		}
		w.replayed = w.replayed || !errors.Is(err, ErrTableChanged)
		w.outdate()
		if errors.Is(err, ErrTableChanged) {
			err = s.target.redescribe(ctx)
		}
		if unless(err, offsets.ErrMoved) != nil {
			if err := away.Wait(ctx, err); err != nil {
				return err
			}
		}
		if err := s.register.Read(ctx); err != nil {
			return err
		}
	}
}

// carryOut makes one try at a step.
func (s *settler) carryOut(ctx context.Context, w *work, step dedup.Step) (err error) {
	s.Observer.Alive()
	switch step.Action {
	case dedup.TakeOver:
		return s.takeOver(ctx, w)
	case dedup.Wait:
		w.Open = nil
		w.outdate()
		return cmp.Or(s.Runtime.Sleep(ctx, lookAgain), s.register.Read(ctx))
	case dedup.ListTries:
		return s.listTries(ctx, w)
	case dedup.ReadLogs:
		return s.readLogs(ctx, w, step.Shards)
	case dedup.ReadGauges:
		w.Gauges, err = s.target.gauges(ctx)
		return err
	case dedup.CountRows:
		return s.countRows(ctx, w, step.Shards)
	case dedup.Look:
		return s.look(ctx, w)
	case dedup.Build:
		return s.rebuild(ctx, w)
	case dedup.FindRefused:
		return s.findRefused(ctx, w, step.Shards)
	case dedup.WriteLetters:
		return s.writeLetters(ctx, w)
	case dedup.Announce:
		err = s.register.Update(ctx, func(state *offsets.State) error { return state.Announce(&w.batch, w.Built) })
		w.Announced = err == nil
		return err
	case dedup.Send:
		return s.send(ctx, w, step)
	case dedup.MarkLetters:
		return s.markLoaded(ctx, w)
	case dedup.Begin:
		return s.begin(ctx, w, step)
	default:
		if step.Kind == offsets.HaltDoubt {
			s.Observer.Doubt()
		}
		if step.Predated {
			if err := s.register.Update(ctx, func(state *offsets.State) error { return state.Predate(&w.batch) }); err != nil {
				return err
			}
		}
		return s.halt(ctx, w, &offsets.Halt{Kind: step.Kind, Keys: w.batch.Keys(), Message: w.batch.String() + " " + step.Reason})
	}
}

// follow brings work in line with the latest state, and returns its case.
func (s *settler) follow(w *work) dedup.Case {
	b, now := s.state().Batch(w.batch.ID), s.register.Clock()
	switch {
	case b == nil:
		return dedup.Case{}
	case w.Tries == nil || b.Attempt.Number != w.batch.Attempt.Number || !b.PlannedAt.Equal(w.batch.PlannedAt):
		records := w.records
		w.forgetRows()
		w.Progress, w.Seen = dedup.Fresh(b, s.register.Worker, now)
		w.records = records
	}
	if !b.SameParts(&w.batch) {
		w.forgetRows()
	}
	w.batch = *b
	return s.caseOf(w, b, now)
}

func (s *settler) caseOf(w *work, stored *offsets.Batch, now time.Time) dedup.Case {
	table := s.target.table
	return dedup.Case{Batch: stored, Now: now, Progress: w.Progress, Seen: w.Seen, Worker: dedup.Worker{
		ID: s.register.Worker, Lane: s.lane, Agrees: s.target.agrees(stored.Attempt), Shards: table.Routing.Shards,
		Idempotent: table.Idempotent, Transformed: table.Transformed, NoEvidence: s.target.noEvidence(stored.MultiRow),
		Replays: s.Options.OnDoubt == DoubtReplay, TrustsRestarts: s.Options.OnDoubt == DoubtToken,
	}}
}

// outdate drops what was seen of the servers, as after a try or a wait.
func (w *work) outdate() {
	w.Logs, w.Found, w.Gauges, w.Missing, w.missing = nil, nil, nil, nil, nil
}

// forgetRows drops the records, and all that rests on them.
func (w *work) forgetRows() {
	w.built, w.Built, w.LettersWritten, w.Announced = built{}, nil, false, false
	w.outdate()
}

// begin swaps in the next attempt, under this worker's table and settings.
func (s *settler) begin(ctx context.Context, w *work, step dedup.Step) error {
	gauges, err := s.target.probe(ctx)
	if err != nil {
		return err
	}
	next := offsets.Batch{
		Routing: s.target.table.Routing, Provable: s.target.noEvidence(w.batch.MultiRow) == "",
		Attempt: s.target.newAttempt(step.Attempt, gauges, s.register.Clock()),
	}
	next.Attempt.Replaces = step.Replaces
	if step.Reason != "" {
		s.Observer.Doubt()
		s.Log.Warn("a batch is in doubt, and gets a new attempt", "batch", w.batch.String(), "reason", step.Reason, "send", string(step.Attempt))
	}
	if step.Risky {
		s.register.NoteError(fmt.Errorf("%s was replayed in doubt, so its rows may be there twice: %s", &w.batch, step.Reason))
	}
	w.replayed = w.replayed || step.Reason != "" || !s.owns(&w.batch)
	return s.register.Update(ctx, func(state *offsets.State) error { return state.Begin(&w.batch, next) })
}

// halt stops the batch's lane, unless the batch has moved on.
func (s *settler) halt(ctx context.Context, w *work, h *offsets.Halt) error {
	h.Batch = w.batch.ID
	return cmp.Or(s.register.HaltOn(ctx, w.batch.Lane, func(state *offsets.State) *offsets.Halt {
		if _, moved := state.Still(&w.batch); moved == nil {
			return h
		}
		return nil
	}), offsets.ErrMoved)
}
