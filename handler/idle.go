package handler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/handler/internal/outage"
	"sluice/offsets"
)

const (
	// slowJoin is how long joining the group may take before that is said.
	slowJoin = 10 * time.Second
	// unheldFor is how long an idle worker waits for the group to give unread partitions
	// to anybody. It outlasts the usual session of a member that died.
	unheldFor = time.Minute
)

// idleWatch is what an idle worker has seen of the partitions that it does not own.
// The group lists a dead member like any other, so only progress shows one to be alive.
type idleWatch struct {
	// quietSince and loaded are the worker's own, when the watch began. Progress that it
	// made itself shows nothing.
	quietSince time.Time
	loaded     offsets.Counts
	began      time.Time
	// first has each unread partition's position when it was first seen to be so.
	first map[offsets.Key]int64
	// unheldSince is zero while each unread partition has an owner.
	unheldSince time.Time
	warnedAt    time.Time
}

// idle reports whether the worker has been quiet for long enough to exit.
func (w *worker) idle() bool {
	quiet := w.since(w.quietSince)
	if w.quietSince.IsZero() {
		quiet = w.since(w.joiningAt) - outage.ComplainEvery
	}
	return w.lane == offsets.Live && w.Options.IdleExit > 0 && w.intake.Empty() && quiet >= w.Options.IdleExit
}

// warnOfSlowJoin says so, now and then, until the group has taken the worker in.
func (w *worker) warnOfSlowJoin() {
	if w.quietSince.IsZero() && w.since(w.joiningAt) >= slowJoin && w.since(w.joinWarnedAt) >= outage.ComplainEvery {
		w.joinWarnedAt = w.Runtime.Now()
		w.Log.Warn("the group has not taken this worker in yet, so it loads nothing: a dead member can hold a rebalance up until its session ends",
			"waited", w.since(w.joiningAt).Round(time.Second).String())
	}
}

// startIdleCheck starts the job that lets an idle worker go. Quiet is not enough,
// since Kafka may be away: the brokers must say that nothing is left. And no
// batch may stay pending, since there may be no worker after this one.
func (w *worker) startIdleCheck() {
	owned, quietSince, done := w.intake.Owned(), w.quietSince, false
	w.start(false, func() {
		w.leaveAt = w.Runtime.Now().Add(2 * lookAgain)
		if done && w.quietSince.Equal(quietSince) {
			w.stop("idle for SLUICE_IDLE_EXIT", nil)
		}
	}, func(ctx context.Context) (err error) {
		if err := w.register.Read(ctx); err != nil {
			return err
		}
		if err := w.settler.drain(ctx, everyBatch); err != nil {
			return err
		}
		if err := w.settler.recheck(ctx); err != nil {
			return err
		}
		if w.watch.first == nil || !w.watch.quietSince.Equal(quietSince) || w.watch.loaded != w.settler.loaded {
			w.watch = idleWatch{quietSince: quietSince, loaded: w.settler.loaded, began: w.Runtime.Now(), first: map[offsets.Key]int64{}}
		}
		done, err = w.mayLeave(ctx, owned)
		if away, ok := errors.AsType[*AwayError](err); ok {
			w.Observer.Retry(away.Service)
			return nil
		}
		return err
	})
}

// mayLeave reports whether all is read, but for what live members hold.
func (w *worker) mayLeave(ctx context.Context, owned []offsets.Key) (bool, error) {
	if w.state().Paused {
		return true, nil
	}
	cluster, err := w.Kafka.Describe(ctx, w.Options.Topics)
	if err != nil {
		return false, err
	}
	keys := cluster.Keys()
	bounds, err := w.Kafka.Bounds(ctx, keys)
	if err != nil {
		return false, err
	}
	var unread, moved []offsets.Key
	for _, key := range keys {
		next := bounds[key].Start
		c, enrolled := w.state().Cursor(w.lane, key)
		if enrolled {
			next = c.Next()
		}
		first, seen := w.watch.first[key]
		if seen && next != first {
			moved = append(moved, key)
		}
		if slices.Contains(owned, key) && (!enrolled || next < bounds[key].End) {
			return false, nil
		}
		if next < bounds[key].End {
			unread = append(unread, key)
			if !seen {
				w.watch.first[key] = next
			}
		}
	}
	if held, err := w.heldByTheLiving(ctx, unread, moved); err != nil || !held {
		return false, err
	}
	// A log that was cut, or a topic that was created again, may just be no longer than the old one.
	if len(owned) > 0 {
		err = w.topics.checkLogs(ctx, w.lane, owned)
	}
	return err == nil, err
}

// heldByTheLiving reports whether each unread partition is with a member that has moved one.
func (w *worker) heldByTheLiving(ctx context.Context, unread, moved []offsets.Key) (bool, error) {
	if len(unread) == 0 {
		return true, nil
	}
	group, err := w.Kafka.Group(ctx, w.Options.Group, nil)
	if err != nil {
		return false, err
	}
	alive := map[offsets.Key]bool{}
	for _, member := range group.Members {
		active := slices.ContainsFunc(member.Keys, func(k offsets.Key) bool { return slices.Contains(moved, k) })
		for _, key := range member.Keys {
			alive[key] = active
		}
	}
	watch, now := &w.watch, w.Runtime.Now()
	unheld := slices.IndexFunc(unread, func(k offsets.Key) bool { _, held := alive[k]; return !held })
	switch {
	case unheld < 0 || len(moved) > 0:
		watch.unheldSince = time.Time{}
	case watch.unheldSince.IsZero():
		watch.unheldSince = now
	case now.Sub(watch.unheldSince) >= unheldFor:
		return false, fmt.Errorf("%s has unread records, and for %s group %q has given it to no worker. Nothing is lost: start again, "+
			"and if that does not help, look at the group's coordinator", unread[unheld], unheldFor, w.Options.Group)
	}
	stuck := slices.IndexFunc(unread, func(k offsets.Key) bool { return !alive[k] })
	if stuck >= 0 && now.Sub(watch.began) >= slowJoin && now.Sub(watch.warnedAt) >= outage.ComplainEvery {
		watch.warnedAt = now
		w.Log.Warn("this worker is idle, but stays: a partition is unread, and no other worker is seen to load it", "partition", unread[stuck].String())
	}
	return stuck < 0, nil
}
