package handler

import (
	"cmp"
	"context"
	"fmt"

	"sluice/offsets"
)

// haltBatch halts for a batch's sake. The message follows the batch's name.
func (s *settler) haltBatch(ctx context.Context, w *work, kind offsets.HaltKind, message string) error {
	return s.haltAttempt(ctx, w, &offsets.Halt{Kind: kind, Batch: w.batch.ID, Keys: w.batch.Keys(), Message: w.batch.String() + " " + message})
}

// haltAttempt halts unless the batch has gone on meanwhile, as it does when a
// worker that holds the acknowledgement finishes it.
func (s *settler) haltAttempt(ctx context.Context, w *work, h *offsets.Halt) error {
	var moved error
	err := s.register.HaltOn(ctx, w.batch.Lane, func(state *offsets.State) *offsets.Halt {
		if _, moved = w.stored(state); moved != nil {
			return nil
		}
		return h
	})
	return cmp.Or(err, moved)
}

// recheck returns the halt of this worker's lane, unless its cause is gone. It
// then clears it.
func (s *settler) recheck(ctx context.Context) error {
	for {
		lane := s.state().Lane(s.lane)
		if lane == nil || lane.Halt == nil {
			return nil
		}
		h := lane.Halt
		if err := s.stillHolds(ctx, h); err != nil {
			return err
		}
		entry := s.register.Entry(offsets.EntryAction, s.lane, fmt.Sprintf("the cause of the %s halt is gone", h.Kind))
		err := s.register.Update(ctx, func(state *offsets.State) error {
			if err := state.LiftHalt(s.lane, h); err != nil {
				return err
			}
			state.Record(entry)
			return nil
		})
		if err != nil {
			return err
		}
		s.Log.Info(entry.Message)
	}
}

func (s *settler) stillHolds(ctx context.Context, h *offsets.Halt) error {
	if b := s.state().Batch(h.Batch); b != nil {
		return s.help(ctx, *b)
	}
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
