package handler

import (
	"context"
	"slices"
	"time"

	"sluice/handler/internal/intake"
	"sluice/offsets"
)

// startStep starts the worker's usual job: write a draft, if there is one, and
// then tend to the lane.
func (w *worker) startStep(d *intake.Draft) {
	owned, faults, stopping := w.intake.Owned(), w.gone, w.stopping()
	// A fault is judged once all that was read before it is written.
	if w.intake.Empty() {
		w.gone = nil
	} else {
		faults = nil
	}
	w.tendAt = w.Runtime.Now().Add(tendEvery)
	w.register.Rivals = w.guessRivals(len(owned))
	blocks := 0
	w.start(d != nil || w.register.Carrying(), func() {
		if d != nil {
			w.width.learn(w.target, d.Result.Block.Rows(), blocks)
		}
		for _, fault := range faults {
			w.intake.Retry(fault.Key)
		}
		if soon := w.Runtime.Now().Add(lookAgain); w.waiting(owned) && soon.Before(w.tendAt) {
			w.tendAt = soon
		}
	}, func(ctx context.Context) (err error) {
		switch {
		case d != nil:
			blocks, err = w.planner.load(ctx, d)
		case w.register.Owes():
			err = w.register.Deliver(ctx)
		default:
			err = w.register.Read(ctx)
		}
		if err != nil || stopping {
			return err
		}
		return w.tend(ctx, owned, faults)
	})
}

// letsSleep reports whether the worker leaves ClickHouse alone for now. It must have been
// quiet for a while, with nothing to wait for. A record or a rebalance ends that.
func (w *worker) letsSleep(now time.Time) bool {
	state := w.state()
	return w.target.table.Sleeps && w.lane == offsets.Live && w.intake.Empty() && len(w.gone) == 0 && !w.register.Owes() &&
		!state.Paused && len(state.Pending) == 0 && !w.quietSince.IsZero() && w.tendAt.Sub(w.quietSince) >= releaseAfter && now.Sub(w.tendAt) < sleepFor
}

// guessRivals takes it that each other worker owns as many partitions as this one.
func (w *worker) guessRivals(owned int) int {
	return max(0, len(w.state().Keys(w.lane))-1) / max(1, owned)
}

// waiting reports whether another worker's batch holds up something of this one's.
func (w *worker) waiting(owned []offsets.Key) bool {
	state := w.state()
	if w.lane != offsets.Live && w.intake.Empty() {
		return true // A backfill ends when its last copy does.
	}
	return len(w.gone) > 0 || slices.ContainsFunc(owned, func(k offsets.Key) bool {
		b := state.Holder(w.lane, k)
		return b != nil && !w.register.Carries(b)
	})
}

// tend does what the lane needs besides new batches.
func (w *worker) tend(ctx context.Context, owned []offsets.Key, faults []GoneError) error {
	if err := w.settler.recheck(ctx); err != nil {
		return err
	}
	if w.lane == offsets.Live && slices.ContainsFunc(owned, w.lacksCursor) {
		cluster, err := w.topics.list(ctx)
		if err != nil {
			return err
		}
		if err := w.startup.enrol(ctx, cluster); err != nil {
			return err
		}
	}
	if err := w.topics.explain(ctx, faults); err != nil {
		return err
	}
	if err := w.topics.vouchOld(ctx, owned); err != nil {
		return err
	}
	if err := w.settler.takeUpDue(ctx, owned); err != nil {
		return err
	}
	w.register.FlushIfDue(ctx)
	return nil
}

func (w *worker) lacksCursor(key offsets.Key) bool {
	_, ok := w.state().Cursor(w.lane, key)
	return !ok
}
