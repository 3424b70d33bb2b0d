// Package mirror tells a group the live lane's next offsets, for KEDA and lag tools.
// No worker resumes from them, so a failure is only tried again.
package mirror

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/sethvargo/go-retry"

	"sluice/handler/internal/outage"
	"sluice/offsets"
)

const (
	// every spaces the commits.
	every = 500 * time.Millisecond
	// repeatEvery repeats them, since a partition's last owner may have overwritten
	// one with an older offset.
	repeatEvery = 5 * time.Minute
	// lastWithin outlasts a rebalance. It is no longer than one commit waits for an
	// answer, so that a worker leaves as soon when Kafka is away.
	lastWithin = 5 * time.Second
)

// Task is a function that runs beside the caller.
type Task interface {
	// Wait reports whether the function has returned, waiting up to d for that.
	Wait(d time.Duration) bool
}

// Mirror commits beside the loop that calls it, one commit at a time.
type Mirror struct {
	Commit func(ctx context.Context, next map[offsets.Key]int64) error
	Go     func(func()) Task
	Clock  outage.Clock
	Log    *slog.Logger

	owned []offsets.Key
	// next holds the owned partitions' offsets, and told what the group has of them.
	next, told map[offsets.Key]int64
	// behind says that the two may differ.
	behind          bool
	dueAt, repeatAt time.Time
	failing         bool
	running         *commit
}

// commit is one that is under way.
type commit struct {
	task   Task
	cancel context.CancelFunc
	next   map[offsets.Key]int64
	err    error
}

// Next gives the live lane's next offset in each of some partitions that it loads.
func Next(state *offsets.State, keys []offsets.Key) map[offsets.Key]int64 {
	next := make(map[offsets.Key]int64, len(keys))
	for _, key := range keys {
		if c, ok := state.Cursor(offsets.Live, key); ok {
			next[key] = c.Next()
		}
	}
	return next
}

// Follow takes the latest state and assignment.
func (m *Mirror) Follow(state *offsets.State, owned []offsets.Key) {
	if !slices.Equal(owned, m.owned) {
		clear(m.told)
	}
	m.owned, m.next, m.behind = owned, Next(state, owned), true
}

// Tick starts the commit that is due, and waits for nothing.
func (m *Mirror) Tick(ctx context.Context) {
	if m.running != nil && !m.collect(0) {
		return
	}
	now := m.Clock.Now()
	if !now.Before(m.repeatAt) {
		m.told, m.behind, m.repeatAt = map[offsets.Key]int64{}, true, now.Add(repeatEvery)
	}
	if !m.behind || now.Before(m.dueAt) {
		return
	}
	c := &commit{next: maps.Clone(m.next)}
	maps.DeleteFunc(c.next, func(key offsets.Key, offset int64) bool {
		told, ok := m.told[key]
		return ok && told == offset
	})
	m.behind = false
	if len(c.next) > 0 {
		ctx, c.cancel = context.WithCancel(ctx)
		c.task, m.running = m.Go(func() { c.err = m.Commit(ctx, c.next) }), c
	}
}

// collect takes the outcome of the running commit, if that ends within d.
func (m *Mirror) collect(d time.Duration) bool {
	c := m.running
	if !c.task.Wait(d) {
		return false
	}
	c.cancel()
	m.running, m.dueAt = nil, m.Clock.Now().Add(every)
	if m.note(c.err) == nil {
		maps.Copy(m.told, c.next)
	} else {
		m.behind, m.dueAt = true, m.Clock.Now().Add(4*every)
	}
	return true
}

// note warns of the first failure in a row.
func (m *Mirror) note(err error) error {
	if err != nil && !m.failing {
		m.Log.Warn("the offsets could not be mirrored to the group, so its lag reads too high for now", "error", err.Error())
	}
	m.failing = err != nil
	return err
}

// Close commits all offsets once more. One that was missed would make KEDA start
// empty jobs for ever.
func (m *Mirror) Close(ctx context.Context) {
	began := m.Clock.Now()
	if m.running != nil {
		for !m.collect(lastWithin) {
			m.running.cancel()
		}
	}
	if len(m.next) == 0 {
		return
	}
	// A commit that meets a rebalance is refused, as happens when workers leave together.
	again := func(uint64) (time.Duration, bool) {
		return 0, m.Clock.Now().Sub(began) >= lastWithin || m.Clock.Sleep(ctx, every/2) != nil
	}
	_ = retry.Do(ctx, again, func(ctx context.Context) error { return retry.RetryableError(m.note(m.Commit(ctx, m.next))) }) // It has warned.
}
