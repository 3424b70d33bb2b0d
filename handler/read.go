package handler

import (
	"context"
	"errors"
	"time"

	"sluice/coerce"
	"sluice/handler/internal/intake"
	"sluice/handler/internal/mirror"
	"sluice/offsets"
)

// The methods here are the part of a worker's loop that reads Kafka.

// attach gives the worker its place in the group.
func (w *worker) attach(consumer Consumer) {
	w.consumer, w.lag = consumer, lagMeter{env: w.env}
	w.intake = intake.Intake{
		Stop: consumer.Stop, Now: w.Runtime.Now, Interval: w.Options.BatchInterval, Share: w.Options.BatchPartitionRecords,
		Fetch: func(from []intake.Position) error {
			positions := make([]Position, len(from))
			for i, at := range from {
				positions[i] = Position(at)
			}
			return consumer.Fetch(positions)
		},
	}
	_, shared := consumer.(SharedConsumer)
	w.mirror = mirror.Mirror{
		Clock: w.Runtime, Log: w.Log,
		Commit: func(ctx context.Context, next map[offsets.Key]int64) error {
			return consumer.Commit(ctx, w.commits(next))
		},
		Go: func(f func()) mirror.Task {
			task := w.Runtime.Go(f)
			if !shared {
				await(task)
			}
			return task
		},
	}
}

// follow shows the worker's progress to the outside.
func (w *worker) follow() {
	state, owned := w.state(), w.intake.Owned()
	if w.lag.follow(state, owned) && w.lane == offsets.Live {
		w.mirror.Follow(state, owned)
	}
}

// align tells the intake where the lane will stand once the carried finish is stored.
func (w *worker) align() error {
	bound := coerce.Bound{Rows: w.width.rows(w.Options.BatchRows), Bytes: w.Options.BatchBytes}
	if w.Budget != nil {
		bound.Bytes = max(1, min(bound.Bytes, w.Budget.BatchBytes(w.lag.total)))
	}
	w.intake.Bound(bound)
	state, columns := w.state(), w.target.columns
	lane := state.Lane(w.lane)
	v := intake.View{Table: w.target.table.Version, NewBuilder: func() (*coerce.Builder, error) { return w.newBuilder(columns) }}
	if lane != nil {
		v.Generation = lane.Generation
	}
	v.Next = func(key offsets.Key) (offsets.Interval, int32, bool) {
		c, ok := state.Cursor(w.lane, key)
		if !ok || state.Paused || lane.Halt != nil {
			return offsets.Interval{}, 0, false
		}
		if b := state.Holder(w.lane, key); b != nil {
			part, _ := b.Part(key)
			c = c.Past(part)
			if !w.register.Carries(b) || len(c.Todo) == 0 {
				return offsets.Interval{}, 0, false
			}
		}
		return c.Todo[0], c.Epoch, true
	}
	return w.intake.Align(v)
}

// mayRead reports whether records may be polled or decoded now.
func (w *worker) mayRead() bool {
	return !w.stopping() && w.fetching == nil && !w.Runtime.Now().Before(w.readAt)
}

// poll takes what Kafka has for the open draft, and waits a little if that is nothing.
func (w *worker) poll() error {
	if w.fetching != nil && w.fetching.task.Wait(0) {
		err := w.fetching.end()
		w.fetching = nil
		if err := w.decoded(0, err); err != nil {
			return err
		}
	}
	if w.mayRead() && w.intake.Waiting() {
		if err := w.decoded(w.intake.Decode()); err != nil {
			return err
		}
	}
	polled, err := w.consumer.Poll(w.limit())
	if err != nil {
		if _, err := w.kafkaAway.Note(err); err != nil {
			return err
		}
	} else if len(polled.Runs) > 0 {
		w.kafkaAway.End()
	}
	if polled.Rebalanced {
		w.rebalanced(polled)
	}
	if len(polled.Runs) > 0 {
		w.runs = w.runs[:0]
		for _, run := range polled.Runs {
			w.runs = append(w.runs, intake.Run{Position: intake.Position(run.Position), Records: run.Records})
		}
		if err := w.decoded(w.intake.Add(w.runs)); err != nil {
			return err
		}
	}
	for _, g := range polled.Gone {
		if w.intake.Gone(g.Key) {
			w.gone, w.tendAt = append(w.gone, g), w.Runtime.Now()
		}
	}
	return nil
}

// limit bounds the next poll, which may wait until the loop has something else to do.
func (w *worker) limit() Limit {
	var limit Limit
	if w.mayRead() {
		limit.Records, limit.Bytes = w.intake.Room()
	}
	if rate := w.Options.RateLimit; rate > 0 {
		limit.Records = min(limit.Records, rate/10+1)
	}
	now := w.Runtime.Now()
	switch {
	case w.job != nil && limit.Records == 0 && w.fetching == nil && !now.Before(w.readAt):
		w.job.task.Wait(idlePoll) // Only the job's end can change anything.
	case w.job != nil || w.fetching != nil:
		limit.Wait = busyPoll
	default:
		limit.Wait = min(idlePoll, max(busyPoll, w.tendAt.Sub(now)))
		if !w.intake.Empty() {
			limit.Wait = min(limit.Wait, w.intake.DueIn())
		}
		if now.Before(w.readAt) {
			limit.Wait = min(limit.Wait, w.readAt.Sub(now))
		}
	}
	return limit
}

func (w *worker) rebalanced(polled Polled) {
	if w.quietSince.IsZero() {
		w.Observer.Ready(true)
	}
	w.intake.Rebalance(polled.Owned, polled.Revoked)
	w.quietSince, w.tendAt = w.Runtime.Now(), time.Time{}
	w.Log.Info("rebalanced", "partitions", len(polled.Owned), "revoked", len(polled.Revoked))
}

// decoded follows up a spell of decoding. What the codec misses is fetched beside the loop.
func (w *worker) decoded(taken int, failure error) error {
	now := w.Runtime.Now()
	if !w.intake.Empty() {
		w.quietSince = now
	}
	if taken > 0 {
		w.codecAway.End()
	}
	if rate := w.Options.RateLimit; rate > 0 && taken > 0 {
		// A tenth of a second may be caught up on, so that slow polls cost no rate.
		if earliest := now.Add(-time.Second / 10); w.readAt.Before(earliest) {
			w.readAt = earliest
		}
		w.readAt = w.readAt.Add(time.Duration(taken) * time.Second / time.Duration(rate))
	}
	if missing, ok := errors.AsType[*coerce.Missing](failure); ok {
		w.fetching = w.runAside(w.work, missing.Fetch)
		return nil
	}
	if failure == nil {
		return nil
	}
	wait, err := w.codecAway.Note(failure)
	w.readAt = now.Add(wait)
	return err
}
