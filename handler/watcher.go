package handler

import (
	"context"
	"slices"
	"time"

	"sluice/offsets"
)

const (
	// mirrorEvery spaces the commits to the group.
	mirrorEvery = 500 * time.Millisecond
	// remirrorEvery repeats them, since a partition's last owner may have
	// overwritten one with an older offset.
	remirrorEvery = 5 * time.Minute
	// lastMirrorWithin outlasts a rebalance. It is no longer than one commit waits
	// for an answer, so that a worker leaves as soon when Kafka is away.
	lastMirrorWithin = 5 * time.Second
	// surveyEvery spaces the questions about where the logs end.
	surveyEvery = 5 * time.Second
)

// watcher shows a worker's progress to the outside: it mirrors the next offsets
// to the group, for KEDA and lag tools, and reports the lag. It runs in the
// worker's loop, and never touches the parts that a job owns.
type watcher struct {
	env
	consumer Consumer

	seen  *offsets.State
	owned []offsets.Key
	// mirrored holds what the group has been told of each owned partition.
	mirrored     map[offsets.Key]int64
	unmirrored   bool
	mirrorAt     time.Time
	remirrorAt   time.Time
	mirrorFailed bool

	survey   *survey
	surveyAt time.Time
	ends     map[offsets.Key]offsets.Interval
	// lag is the sum over the owned partitions, in offsets.
	lag int64
}

// survey is a question to the brokers that is under way.
type survey struct {
	task   Task
	cancel context.CancelFunc
	bounds map[offsets.Key]offsets.Interval
}

// follow takes the latest state and assignment.
func (w *watcher) follow(state *offsets.State, owned []offsets.Key) {
	if !slices.Equal(owned, w.owned) {
		w.mirrored, w.surveyAt = nil, time.Time{}
	} else if state == w.seen {
		return
	}
	w.seen, w.owned, w.unmirrored = state, owned, true
	w.reportLag()
}

// tick does what is due. It waits for no broker but the group's coordinator.
func (w *watcher) tick(ctx context.Context) {
	now := w.Runtime.Now()
	if !now.Before(w.remirrorAt) {
		w.mirrored, w.unmirrored, w.remirrorAt = nil, true, now.Add(remirrorEvery)
	}
	if w.unmirrored && !now.Before(w.mirrorAt) {
		w.mirror(ctx)
	}
	if w.survey != nil && w.survey.task.Wait(0) {
		if w.survey.bounds != nil {
			w.ends = w.survey.bounds
		}
		w.survey.cancel()
		w.survey = nil
		w.reportLag()
	}
	if w.survey == nil && len(w.owned) > 0 && w.lane == offsets.Live && !now.Before(w.surveyAt) {
		s, keys := &survey{}, w.owned
		ctx, s.cancel = context.WithCancel(ctx)
		// A failure leaves the last figures standing, and the consumer reports it.
		s.task = w.Runtime.Go(func() { s.bounds, _ = w.Kafka.Bounds(ctx, keys) })
		w.survey, w.surveyAt = s, now.Add(surveyEvery)
	}
}

// mirror commits the next offsets that the group has not been told. The loader
// never resumes from them, so a failure is only tried again.
func (w *watcher) mirror(ctx context.Context) {
	if w.seen == nil || w.lane != offsets.Live {
		w.unmirrored = false
		return
	}
	commits := slices.DeleteFunc(w.commits(w.seen, w.owned), func(c Commit) bool {
		told, ok := w.mirrored[c.Key]
		return ok && told == c.Offset
	})
	if w.unmirrored = len(commits) > 0; !w.unmirrored {
		return
	}
	if err := w.consumer.Commit(ctx, commits); err != nil {
		if !w.mirrorFailed {
			w.Log.Warn("the offsets could not be mirrored to the group, so its lag reads too high for now", "error", err.Error())
		}
		w.mirrorAt, w.mirrorFailed = w.Runtime.Now().Add(4*mirrorEvery), true
		return
	}
	if w.mirrored == nil {
		w.mirrored = map[offsets.Key]int64{}
	}
	for _, c := range commits {
		w.mirrored[c.Key] = c.Offset
	}
	w.mirrorAt, w.unmirrored, w.mirrorFailed = w.Runtime.Now().Add(mirrorEvery), false, false
}

// commits gives the live lane's next offsets as the group holds them.
func (p *Pipeline) commits(state *offsets.State, keys []offsets.Key) []Commit {
	var commits []Commit
	for _, key := range keys {
		if c, ok := state.Cursor(offsets.Live, key); ok {
			commits = append(commits, Commit{Key: key, Offset: c.Next(), Metadata: commitMark(p.Options.Pipeline)})
		}
	}
	return commits
}

func (w *watcher) reportLag() {
	if w.seen == nil {
		return
	}
	lags := make([]Lag, 0, len(w.owned))
	w.lag = 0
	for _, key := range w.owned {
		c, _ := w.seen.Cursor(w.lane, key)
		todo := c.Todo
		if w.lane == offsets.Live {
			todo = todo.Within(offsets.Interval{End: w.ends[key].End})
		}
		lag := Lag{Key: key, Records: todo.Len()}
		if lag.Records > 0 {
			lag.Age = w.latency(c.TimestampMs)
		}
		lags, w.lag = append(lags, lag), w.lag+lag.Records
	}
	w.Observer.Lag(lags)
}

// close mirrors all offsets once more. A mirror that was missed would make KEDA
// start empty jobs for ever.
func (w *watcher) close(ctx context.Context) {
	if w.survey != nil {
		w.survey.cancel()
		await(w.survey.task)
	}
	w.mirrored = nil
	// A commit that meets a rebalance is refused, as happens when workers leave together.
	began, backoff := w.Runtime.Now(), w.Runtime.Backoff(mirrorEvery/5, mirrorEvery)
	for w.mirror(ctx); w.unmirrored && w.since(began) < lastMirrorWithin; w.mirror(ctx) {
		if wait, _ := backoff.Next(); w.Runtime.Sleep(ctx, wait) != nil {
			break
		}
	}
	w.Observer.Lag(nil)
}
