package handler

import (
	"context"
	"errors"
	"slices"
	"time"

	"sluice/dedup"
	"sluice/offsets"
)

const (
	// grace is how long a batch is left to the worker that last took it up, when
	// others need it finished. It is a matter of cost, never of safety.
	grace = 2 * time.Second
	// rolloutGrace is the same for a batch that was planned under other settings.
	// Taking that over means doubt, and in a rollout its worker is still alive.
	rolloutGrace = 15 * time.Second
)

// help finishes a batch that another worker planned. A failure on another lane
// is that lane's affair: the batch is then left alone.
func (s *settler) help(ctx context.Context, b offsets.Batch) error {
	// There is room for one acknowledged batch.
	if err := s.register.Deliver(ctx); err != nil {
		return err
	}
	if err := s.wait.Retry(ctx, s.target.describe); err != nil {
		return err
	}
	s.Log.Info("finishing a pending batch", "batch", b.String(), "lane", b.Lane, "planned_by", b.Attempt.Worker)
	w := &work{}
	w.enter(b, s.Runtime.Now())
	err := s.settle(ctx, w)
	if unless(err, errTaken) == nil {
		return s.register.Deliver(ctx)
	}
	if b.Lane == s.lane || ctx.Err() != nil || awayService(err) != "" {
		return err
	}
	s.skipped[b.ID] = true
	if !errors.Is(err, errForeign) {
		s.Log.Warn("left another lane's batch pending", "batch", b.String(), "lane", b.Lane, "error", err.Error())
	}
	return nil
}

// others lists the pending batches that this worker could finish, but for its own.
func (s *settler) others() []offsets.Batch {
	state := s.state()
	return slices.DeleteFunc(slices.Clone(state.Pending), func(b offsets.Batch) bool {
		if b.Lane != s.lane {
			return s.skipped[b.ID] || state.Lane(b.Lane).Halt != nil
		}
		return s.register.Carries(&b)
	})
}

// abandoned reports whether nobody has taken a batch up for so long.
func (s *settler) abandoned(b *offsets.Batch, after time.Duration) bool {
	a := b.Attempt
	if a.Worker == "" {
		return true
	}
	if s.target.table != nil && !s.target.agrees(a) {
		after = max(after, min(rolloutGrace, b.Deadline))
		if a.Number > 0 {
			// The attempt must have time to wait out the one before and be sent, or
			// two setups would take the batch from each other for ever.
			after = 3 * b.Deadline
		}
	}
	return s.register.Now().Sub(a.StartedAt) >= after && s.register.Now().Sub(a.HelpedAt) >= after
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

// clearWay returns fresh gauges once a new batch may be planned. None may while
// another is overdue, or its tokens are at risk: each new block pushes them
// further out of the window. This is also what paces a backfill.
func (s *settler) clearWay(ctx context.Context) ([]offsets.Gauge, error) {
	for fresh := false; ; fresh = true {
		gauges, err := s.target.probe(ctx)
		if err != nil {
			return nil, err
		}
		others := s.others()
		i := slices.IndexFunc(others, func(b offsets.Batch) bool { return s.overdue(&b) || atRisk(&b, gauges) })
		if i < 0 {
			return gauges, nil
		}
		if lane := s.state().Lane(s.lane); lane == nil || lane.Halt != nil {
			return nil, offsets.ErrStale
		}
		if fresh {
			turn := others[i].Deadline
			if atRisk(&others[i], gauges) {
				turn = grace
			}
			if err := s.helpOrWait(ctx, others[i], turn); err != nil {
				return nil, err
			}
		}
		if err := s.register.Read(ctx); err != nil {
			return nil, err
		}
	}
}

// helpOrWait finishes a batch if it has been left alone for so long, and
// otherwise gives its worker a moment.
func (s *settler) helpOrWait(ctx context.Context, b offsets.Batch, after time.Duration) error {
	if s.target.table != nil && !s.skipped[b.ID] && s.abandoned(&b, after) {
		return s.help(ctx, b)
	}
	// Others may be waiting on this worker's batch in just the same way.
	if err := s.register.Deliver(ctx); err != nil {
		return err
	}
	s.Observer.Alive()
	return s.Runtime.Sleep(ctx, lookAgain)
}

// helpWhereDue finishes the batches that hold these partitions, and those that
// are overdue, where nobody else is at it.
func (s *settler) helpWhereDue(ctx context.Context, owned []offsets.Key) error {
	for _, b := range s.others() {
		holds := b.Lane == s.lane && slices.ContainsFunc(owned, func(k offsets.Key) bool { _, ok := b.Part(k); return ok })
		if s.state().Batch(b.ID) != nil && (holds && s.abandoned(&b, grace) || s.overdue(&b) && s.abandoned(&b, b.Deadline)) {
			if err := s.help(ctx, b); err != nil {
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
			if err := s.helpOrWait(ctx, others[i], grace); err != nil {
				return err
			}
			if err := s.register.Read(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func everyBatch(*offsets.Batch) bool { return true }
