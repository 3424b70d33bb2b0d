package handler

import (
	"context"
	"errors"
	"fmt"

	"sluice/offsets"
)

// halt stores a halt on a lane, and returns it as an error.
func (s *session) halt(ctx context.Context, lane string, h *offsets.Halt) error {
	return s.haltIf(ctx, lane, h, func(*offsets.State) error { return nil })
}

// haltBatch halts for a batch's sake. The message follows the batch's name.
func (s *session) haltBatch(ctx context.Context, w *work, kind offsets.HaltKind, message string) error {
	return s.haltAttempt(ctx, w, &offsets.Halt{Kind: kind, Batch: w.batch.ID, Keys: w.batch.Keys(), Message: w.batch.String() + " " + message})
}

// haltAttempt halts unless the batch has gone on meanwhile, as it does when a
// worker that holds the acknowledgement finishes it.
func (s *session) haltAttempt(ctx context.Context, w *work, h *offsets.Halt) error {
	return s.haltIf(ctx, w.batch.Lane, h, func(state *offsets.State) error {
		_, err := w.stored(state)
		return err
	})
}

func (s *session) haltIf(ctx context.Context, name string, h *offsets.Halt, condition func(*offsets.State) error) error {
	entry := s.entry(offsets.EntryHalt, name, h.Message)
	h.Since = s.now()
	err := s.update(ctx, func(state *offsets.State) error {
		if err := condition(state); err != nil {
			return err
		}
		lane := state.Lane(name)
		if lane == nil || lane.Halt != nil && lane.Halt.Kind == h.Kind && lane.Halt.Batch == h.Batch {
			return errUnchanged
		}
		lane.Halt = h
		state.Record(entry)
		return nil
	})
	if err != nil {
		return err
	}
	return h
}

// recheck returns the halt of this session's lane, unless its cause is gone. It
// then clears it.
func (s *session) recheck(ctx context.Context) error {
	for {
		lane := s.state().Lane(s.lane)
		if lane == nil || lane.Halt == nil {
			return nil
		}
		h := lane.Halt
		if err := s.stillHolds(ctx, h); err != nil {
			return err
		}
		entry := s.entry(offsets.EntryAction, s.lane, fmt.Sprintf("the cause of the %s halt is gone", h.Kind))
		err := s.update(ctx, func(state *offsets.State) error {
			lane := state.Lane(s.lane)
			if lane == nil || lane.Halt == nil || lane.Halt.Message != h.Message {
				return errUnchanged
			}
			lane.Halt, lane.Run = nil, offsets.Counts{}
			state.Record(entry)
			return nil
		})
		if err != nil {
			return err
		}
		s.Log.Info(entry.Message)
	}
}

func (s *session) stillHolds(ctx context.Context, h *offsets.Halt) error {
	if b := s.state().Batch(h.Batch); b != nil {
		return s.help(ctx, *b)
	}
	switch h.Kind {
	case offsets.HaltRetention, offsets.HaltRecreated:
		return unless(s.checkLogs(ctx, s.lane, h.Keys), errOvertaken)
	case offsets.HaltBadValue, offsets.HaltRejects:
		if err := s.retry(ctx, s.describe); err != nil || h.Setup != s.setup() {
			return err
		}
		return h
	default:
		// A log that was truncated has grown since, so nothing shows it any more.
		return h
	}
}

// checkTopics halts a lane if a topic is not the one that its offsets are of.
func (s *session) checkTopics(ctx context.Context, lane string, keys []offsets.Key) error {
	cluster, err := retrying(ctx, s, func(ctx context.Context) (Cluster, error) { return s.describeTopics(ctx, keys) })
	if err != nil {
		return err
	}
	return s.haltOn(ctx, lane, func(state *offsets.State) *offsets.Halt { return recreated(state, cluster, keys) })
}

// checkLogs halts a lane if a log no longer holds what the lane needs next. A
// cursor that floats is moved to the start of its log instead.
func (s *session) checkLogs(ctx context.Context, lane string, keys []offsets.Key) error {
	if err := s.checkTopics(ctx, lane, keys); err != nil {
		return err
	}
	// An offset past a log's end is a fault only if it was stored before that end
	// was read, and one before its start only if it still is stored after.
	before := s.state()
	bounds, err := s.bounds(ctx, keys)
	if err != nil {
		return err
	}
	// A broker that lost the end of one log has often lost others', and those must be
	// named before they grow back.
	if all := before.Keys(lane); len(all) > len(keys) && shortened(before, lane, keys, bounds) != nil {
		return s.checkLogs(ctx, lane, all)
	}
	err = s.update(ctx, func(state *offsets.State) error {
		verdict := errUnchanged
		for _, key := range keys {
			if c, ok := state.Cursor(lane, key); ok && c.Floating && c.Next() < bounds[key].Start {
				state.GiveUp(lane, offsets.Range{Key: key, Interval: offsets.Interval{End: bounds[key].Start}})
				verdict = nil
			}
		}
		return verdict
	})
	if err != nil {
		return err
	}
	return s.haltOn(ctx, lane, func(state *offsets.State) *offsets.Halt {
		if h := retention(state, lane, keys, bounds); h != nil {
			return h
		}
		if sameGeneration(before, state, lane) {
			return shortened(before, lane, keys, bounds)
		}
		return nil
	})
}

func sameGeneration(a, b *offsets.State, lane string) bool {
	x, y := a.Lane(lane), b.Lane(lane)
	return x != nil && y != nil && x.Generation == y.Generation
}

// haltOn stores the halt that find gives, if it gives one for the very state
// that the halt goes into.
func (s *session) haltOn(ctx context.Context, lane string, find func(*offsets.State) *offsets.Halt) error {
	for {
		h := find(s.state())
		if h == nil {
			return nil
		}
		err := s.haltIf(ctx, lane, h, func(state *offsets.State) error {
			if find(state) == nil {
				return errOvertaken
			}
			return nil
		})
		if !errors.Is(err, errOvertaken) {
			return err
		}
	}
}
