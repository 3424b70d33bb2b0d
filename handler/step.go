package handler

import (
	"context"
	"fmt"
	"slices"

	"sluice/offsets"
)

// startStep starts the worker's usual job: write a draft, if there is one, and
// then tend to the lane.
func (w *worker) startStep(d *draft) {
	owned, faults, stopping := w.intake.owned(), w.gone, w.stopping()
	// A fault is judged once all that was read before it is written.
	if w.intake.empty() {
		w.gone = nil
	} else {
		faults = nil
	}
	w.tendAt = w.Runtime.Now().Add(tendEvery)
	w.rivals = w.guessRivals(len(owned))
	blocks := 0
	w.start(d != nil || w.acked != nil, func() {
		if d != nil {
			w.width.learn(w.session, d.result.Block.Rows(), blocks)
		}
		for _, fault := range faults {
			if f := w.intake.feeds[fault.Key]; f != nil && f.status == gone {
				f.status = unplaced
			}
		}
		if soon := w.Runtime.Now().Add(lookAgain); w.waiting(owned) && soon.Before(w.tendAt) {
			w.tendAt = soon
		}
	}, func(ctx context.Context) (err error) {
		switch {
		case d != nil:
			blocks, err = w.load(ctx, d)
		case w.acked != nil || len(w.journal.flushed) > 0:
			err = w.finish(ctx)
		default:
			err = w.read(ctx)
		}
		if err != nil || stopping {
			return err
		}
		return w.tend(ctx, owned, faults)
	})
}

// guessRivals takes it that each other worker owns as many partitions as this one.
func (w *worker) guessRivals(owned int) int {
	return max(0, len(w.state().Keys(w.lane))-1) / max(1, owned)
}

// waiting reports whether another worker's batch holds up something of this one's.
func (w *worker) waiting(owned []offsets.Key) bool {
	state := w.state()
	if w.lane != offsets.Live && w.intake.empty() {
		return true // A backfill ends when its last copy does.
	}
	return len(w.gone) > 0 || slices.ContainsFunc(owned, func(k offsets.Key) bool {
		b := state.Holder(w.lane, k)
		return b != nil && !w.holdsAck(b)
	})
}

// tend does what the lane needs besides new batches.
func (s *session) tend(ctx context.Context, owned []offsets.Key, faults []GoneError) error {
	if err := s.recheck(ctx); err != nil {
		return err
	}
	if s.lane == offsets.Live && slices.ContainsFunc(owned, s.lacksCursor) {
		cluster, err := s.topics(ctx)
		if err != nil {
			return err
		}
		if err := s.enrol(ctx, cluster); err != nil {
			return err
		}
	}
	if err := s.explain(ctx, faults); err != nil {
		return err
	}
	if err := s.helpWhereDue(ctx, owned); err != nil {
		return err
	}
	s.flushIfDue(ctx)
	return nil
}

func (s *session) lacksCursor(key offsets.Key) bool {
	_, ok := s.state().Cursor(s.lane, key)
	return !ok
}

// explain halts for positions that Kafka does not have, unless the lane no longer
// needs them.
func (s *session) explain(ctx context.Context, faults []GoneError) error {
	if len(faults) == 0 {
		return nil
	}
	if err := s.finish(ctx); err != nil {
		return err
	}
	keys := make([]offsets.Key, len(faults))
	for i, fault := range faults {
		keys[i] = fault.Key
	}
	slices.SortFunc(keys, offsets.Key.Compare)
	if err := s.checkLogs(ctx, s.lane, slices.Compact(keys)); err != nil {
		return err
	}
	return s.haltOn(ctx, s.lane, func(state *offsets.State) *offsets.Halt {
		for _, fault := range faults {
			// A reset or a resolve since then has taken the epoch away.
			if c, ok := state.Cursor(s.lane, fault.Key); ok && fault.Diverged && c.Epoch != offsets.NoEpoch {
				return truncated(fault.Key, fmt.Sprintf("the leader no longer has the record before offset %d as it was read", c.Next()))
			}
		}
		return nil
	})
}
