package handler

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"sluice/dedup"
	"sluice/offsets"
)

// lookAgain spaces the looks at something that another worker or the server is doing.
const lookAgain = 250 * time.Millisecond

// The methods here say which of other workers' batches this one needs finished.
// dedup says when it may take one over.

func (s *settler) owns(b *offsets.Batch) bool {
	owner, _ := b.Attempt.Owner()
	return owner == s.register.Worker
}

// own takes a batch over, or renews its lease.
func (s *settler) own(ctx context.Context, w *work) error {
	var owned offsets.Batch
	err := s.register.Update(ctx, func(state *offsets.State) error {
		if err := state.Own(&w.batch, s.register.Worker, s.register.Now()); err != nil {
			return err
		}
		owned = *state.Batch(w.batch.ID)
		return nil
	})
	if err == nil {
		w.batch = owned
	}
	return err
}

// keepLease renews the lease of a batch that takes its owner long.
func (s *settler) keepLease(ctx context.Context, w *work) error {
	if !s.owns(&w.batch) || !dedup.RenewalDue(&w.batch, s.register.Clock()) {
		return nil
	}
	return s.own(ctx, w)
}

func (s *settler) takeOver(ctx context.Context, w *work) error {
	owner, _ := w.batch.Attempt.Owner()
	s.Log.Info("finishing a pending batch", "batch", w.batch.String(), "lane", w.batch.Lane, "planned_by", w.batch.Attempt.Worker, "taken_from", owner)
	// This worker may be the one whose description is old.
	if err := s.target.describe(ctx); err != nil {
		return err
	}
	err := s.own(ctx, w)
	// The swap may have passed whatever it returned.
	w.Tries, w.Refusal, w.replayed = make([]dedup.Tries, len(w.Tries)), "", true
	w.forgetRows()
	s.mayBeOpen(w)
	return err
}

// work returns what this worker knows of a pending batch, and forgets those that are over.
func (s *settler) work(ctx context.Context, b *offsets.Batch) (*work, error) {
	s.forgetFinished()
	if s.known[b.ID] == nil {
		if err := s.wait.Retry(ctx, s.target.describe); err != nil {
			return nil, err
		}
		s.known[b.ID] = &work{batch: *b}
	}
	return s.known[b.ID], nil
}

func (s *settler) forgetFinished() {
	maps.DeleteFunc(s.known, func(id offsets.BatchID, _ *work) bool { return s.state().Batch(id) == nil })
}

func (s *settler) skips(b *offsets.Batch) bool { return s.known[b.ID] != nil && s.known[b.ID].skipped }

// takeUp finishes a batch, if its owner has left it. A failure on another lane is
// that lane's affair: the batch is then left alone.
func (s *settler) takeUp(ctx context.Context, b *offsets.Batch) error {
	if s.target.table == nil || s.skips(b) || !s.owns(b) && dedup.Leased(b, s.register.Clock(), true) {
		return nil
	}
	// The register has room for one finish.
	if err := s.register.Deliver(ctx); err != nil {
		return err
	}
	w, err := s.work(ctx, b)
	if err != nil {
		return err
	}
	err = s.settle(ctx, w)
	switch {
	case err == nil:
		return s.register.Deliver(ctx)
	case b.Lane == s.lane || w.Vouched || ctx.Err() != nil || awayService(err) != "":
		return err
	}
	w.skipped = true
	s.Log.Warn("left another lane's batch pending", "batch", b.String(), "lane", b.Lane, "error", err.Error())
	return nil
}

// awaitTurn finishes a batch if it can, and otherwise gives its owner a moment.
// It leaves a fresh state.
func (s *settler) awaitTurn(ctx context.Context, b *offsets.Batch) error {
	if err := s.takeUp(ctx, b); err != nil || s.state().Batch(b.ID) == nil {
		return err
	}
	// Others may be waiting on this worker's batch in just the same way.
	if err := s.register.Deliver(ctx); err != nil {
		return err
	}
	s.Observer.Alive()
	return cmp.Or(s.Runtime.Sleep(ctx, lookAgain), s.register.Read(ctx))
}

// others lists the pending batches that this worker could finish, but for the one that it has.
func (s *settler) others() []offsets.Batch {
	state := s.state()
	return slices.DeleteFunc(slices.Clone(state.Pending), func(b offsets.Batch) bool {
		if b.Lane != s.lane {
			return s.skips(&b) || state.Lane(b.Lane).Halt != nil
		}
		return s.register.Carries(&b)
	})
}

// silentFor is the time since a batch's owner last wrote to the state.
func (s *settler) silentFor(b *offsets.Batch) time.Duration {
	_, since := b.Attempt.Owner()
	return s.register.Now().Sub(since)
}

func (s *settler) overdue(b *offsets.Batch) bool {
	return s.register.Now().Sub(b.PlannedAt) > 2*b.Deadline
}

func atRisk(b *offsets.Batch, gauges []offsets.Gauge) bool {
	return slices.ContainsFunc(b.Attempt.Gauges, func(then offsets.Gauge) bool {
		now, ok := dedup.Find(gauges, then.Shard)
		return ok && dedup.AtRisk(then, now)
	})
}

// makeRoom returns fresh gauges once a new batch may be planned. None may while
// another is overdue, or its tokens are at risk: each new block pushes them
// further out of the window. This is also what paces a backfill.
func (s *settler) makeRoom(ctx context.Context) ([]offsets.Gauge, error) {
	s.forgetFinished()
	for fresh := false; ; fresh = true {
		gauges, err := s.target.probe(ctx)
		if err != nil {
			return nil, err
		}
		others := s.others()
		i := slices.IndexFunc(others, func(b offsets.Batch) bool { return s.overdue(&b) || atRisk(&b, gauges) })
		switch lane := s.state().Lane(s.lane); {
		case i < 0:
			return gauges, nil
		case lane == nil || lane.Halt != nil:
			return nil, offsets.ErrStale
		case fresh:
			err = s.awaitTurn(ctx, &others[i])
		default:
			err = s.register.Read(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
}

// takeUpDue finishes the batches that hold these partitions, and those that are
// overdue, where their owners have left them.
func (s *settler) takeUpDue(ctx context.Context, owned []offsets.Key) error {
	for _, b := range s.others() {
		holds := b.Lane == s.lane && slices.ContainsFunc(owned, func(k offsets.Key) bool { _, ok := b.Part(k); return ok })
		if s.state().Batch(b.ID) != nil && (holds || s.overdue(&b)) {
			if err := s.takeUp(ctx, &b); err != nil {
				return err
			}
		}
	}
	return nil
}

// drain returns once the batches that are pending now, and that the filter
// picks, are over or are beyond this worker.
func (s *settler) drain(ctx context.Context, pick func(*offsets.Batch) bool) error {
	for _, first := range s.others() {
		for pick(&first) {
			others := s.others()
			i := slices.IndexFunc(others, func(b offsets.Batch) bool { return b.ID == first.ID })
			if i < 0 {
				break
			}
			if err := s.awaitTurn(ctx, &others[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func everyBatch(*offsets.Batch) bool { return true }

// recheck returns the halt of this worker's lane, unless its cause is gone. It
// then clears it. A halt for a batch's sake ends with that batch.
func (s *settler) recheck(ctx context.Context) error {
	for {
		lane := s.state().Lane(s.lane)
		if lane == nil || lane.Halt == nil {
			return nil
		}
		var err error
		if b := s.state().Batch(lane.Halt.Batch); b != nil {
			err = s.awaitTurn(ctx, b)
		} else {
			err = s.lift(ctx, lane.Halt)
		}
		if err != nil {
			return err
		}
	}
}

func (s *settler) lift(ctx context.Context, h *offsets.Halt) error {
	if err := s.stillHolds(ctx, h); err != nil {
		return err
	}
	entry := s.register.Entry(offsets.EntryAction, s.lane, fmt.Sprintf("the cause of the %s halt is gone", h.Kind))
	s.Log.Info(entry.Message)
	return s.register.Update(ctx, func(state *offsets.State) error {
		if err := state.LiftHalt(s.lane, h); err != nil {
			return err
		}
		state.Record(entry)
		return nil
	})
}

func (s *settler) stillHolds(ctx context.Context, h *offsets.Halt) error {
	switch h.Kind {
	case offsets.HaltRetention, offsets.HaltRecreated:
		return s.topics.checkLogs(ctx, s.lane, h.Keys)
	case offsets.HaltBadValue, offsets.HaltRejects:
		if err := s.wait.Retry(ctx, s.target.describe); err != nil || h.Setup != s.target.setup() {
			return err
		}
		return h
	default:
		// A log that was truncated has grown since, so nothing shows it any more.
		return h
	}
}
