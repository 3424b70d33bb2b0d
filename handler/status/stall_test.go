package status

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/handler"
	"sluice/offsets"
)

func TestTheCauseOfAStall(t *testing.T) {
	held := []offsets.Range{{Key: orders(0), Interval: offsets.Interval{Start: 70, End: 80}}}
	pending := func(age time.Duration) func(*world) {
		return func(w *world) {
			w.state.Pending = []offsets.Batch{{ID: 1, Lane: offsets.Live, PlannedAt: w.now.Add(-age), Parts: []offsets.Part{{Range: held[0]}}}}
		}
	}
	failure := func(w *world, ago time.Duration) offsets.Entry {
		return offsets.Entry{ID: 9, Kind: offsets.EntryError, Lane: offsets.Live, Time: w.now.Add(-ago), Message: "too many parts"}
	}
	for name, c := range map[string]struct {
		lay  func(*world)
		want StallCause
	}{
		"an owner that does nothing": {func(*world) {}, Silent},
		"an empty group":             {func(w *world) { w.group.Members = nil }, NoWorker},
		"another program's member":   {func(w *world) { w.group.Members[0].ClientID = "console-consumer" }, Stranger},
		"a rebalance":                {func(w *world) { w.group.Members[0].Keys = nil }, Unowned},
		"an old pending batch":       {pending(time.Minute), Unfinished},
		"an error since the last batch": {func(w *world) {
			w.stored = []offsets.Entry{w.batch(1, time.Minute, 1), failure(w, time.Second)}
		}, Failing},
		"an error before the last batch": {func(w *world) {
			w.stored = []offsets.Entry{w.batch(1, time.Minute, 1), failure(w, 2*time.Minute)}
		}, Silent},
		"only other partitions move": {func(w *world) {
			w.stored = []offsets.Entry{w.batch(1, time.Second, 1)}
			w.stored[0].Ranges = []offsets.Range{{Key: orders(1)}}
		}, Silent},

		"a young pending batch":       {pending(time.Second), ""},
		"records that have just come": {func(w *world) { w.young = 70 }, ""},
		"no lag, and no worker":       {func(w *world) { w.log.End, w.group.Members = 70, nil }, ""},
		"a pause":                     {func(w *world) { w.state.Paused = true }, ""},
		"a backlog that is being loaded": {func(w *world) {
			w.stored = []offsets.Entry{w.batch(1, time.Second, 1)}
			w.stored[0].Ranges = held
		}, ""},
	} {
		w := newWorld()
		w.young = 100
		w.group.Members = []handler.Member{{ClientID: ClientID("pod-7", 1), Host: "/10.0.0.7", Keys: []offsets.Key{orders(0)}}}
		c.lay(w)
		var got StallCause
		if s := w.status(t); s.Stall != nil {
			got = s.Stall.Cause
		}
		require.Equal(t, c.want, got, name)
	}
}

func TestFreshness(t *testing.T) {
	w := newWorld()
	w.stored = []offsets.Entry{w.batch(1, 3*time.Hour, 1), w.batch(2, 2*time.Hour, 1)}
	minuteAgo := w.now.Add(-time.Minute)
	require.Equal(t, Freshness{CompleteTo: &minuteAgo, NewestRecord: &minuteAgo, LastBatch: &w.stored[1].Time}, w.status(t).Freshness)

	w.log.End = 70
	require.Equal(t, &w.now, w.status(t).Freshness.CompleteTo, "nothing waits")
	w.cluster.Topics[0].Partitions = 2
	require.Nil(t, w.status(t).Freshness.CompleteTo, "a partition has loaded nothing yet")
}
