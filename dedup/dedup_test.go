package dedup_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/dedup"
	"sluice/offsets"
)

type identity struct {
	pipeline, target, lane, topicID string
	generation                      uint64
	r                               offsets.Range
}

func (i identity) id() offsets.BatchID {
	s := &offsets.State{Pipeline: i.pipeline, Source: offsets.Source{Target: i.target}}
	s.Add(i.r.Key, i.topicID)
	return dedup.BatchID(s, i.lane, i.generation, []offsets.Part{{Range: i.r}})
}

func someIdentity() identity {
	return identity{"p", "db.t", offsets.Live, "id", 1, offsets.Range{Key: offsets.Key{Topic: "orders"}, Interval: offsets.Interval{Start: 100, End: 200}}}
}

// A batch that one release left pending is finished by the next, under these very values.
func TestHashesNeverChange(t *testing.T) {
	require.Equal(t, offsets.BatchID(14012040654526069756), someIdentity().id())
	require.Equal(t, "sluice-5-1-d24ec4f1a98c6e5b", dedup.Token(5, 1, "a"))
	require.Equal(t, "sluice-swap-f5ee3ce1a06552ef-0000000000000007-8", dedup.SwapToken("p", 7, 8))
	require.Equal(t, uint64(5525400022526197016), dedup.Placement("json", "toDate(t)", []coerce.Column{{Name: "t", Type: "DateTime", Zone: "UTC"}}))
}

func TestEachPartOfAnIdentityCounts(t *testing.T) {
	seen := map[offsets.BatchID]bool{someIdentity().id(): true}
	for n, change := range []func(*identity){
		func(i *identity) { i.pipeline = "q" },
		func(i *identity) { i.pipeline, i.target = "pd", "b.t" },
		func(i *identity) { i.lane = offsets.Redrive },
		func(i *identity) { i.topicID = "other" },
		func(i *identity) { i.generation++ },
		func(i *identity) { i.r.Topic = "other" },
		func(i *identity) { i.r.Partition++ },
		func(i *identity) { i.r.Start++ },
		func(i *identity) { i.r.End++ },
	} {
		i := someIdentity()
		change(&i)
		require.False(t, seen[i.id()], "change %d", n)
		seen[i.id()] = true
	}
}

func gauge(replicated bool) offsets.Gauge {
	now := time.Unix(1_900_000_000, 0)
	w := offsets.Window{Table: "db.t", ID: "t", Blocks: 1000, Counters: map[string]int64{"": 5000}}
	if replicated {
		w.Replicated, w.Seconds, w.Counters = true, 3600, map[string]int64{"old": 9000, "new": 10}
	}
	return offsets.Gauge{Now: now, Booted: now.Add(-time.Hour), Release: "26.7", Windows: []offsets.Window{w}}
}

func TestDoubt(t *testing.T) {
	type change func(*offsets.Gauge, *offsets.Window)
	take := func(partition string, blocks int64, after time.Duration) change {
		return func(g *offsets.Gauge, w *offsets.Window) { w.Counters[partition] += blocks; g.Now = g.Now.Add(after) }
	}
	for name, test := range map[string]struct {
		replicated bool
		change     change
		doubt      string
		atRisk     bool
	}{
		"a year with few blocks":    {false, take("", 249, 365*24*time.Hour), "", false},
		"a quarter of the window":   {false, take("", 250, 0), "", true},
		"just under half":           {false, take("", 499, 0), "", true},
		"half":                      {false, take("", 500, 0), "taken 500 blocks", true},
		"emptied":                   {false, take("", -1, 0), "replaced or emptied", false},
		"replaced":                  {false, func(_ *offsets.Gauge, w *offsets.Window) { w.ID = "u" }, "replaced or emptied", false},
		"window turned off":         {false, func(_ *offsets.Gauge, w *offsets.Window) { w.Blocks = 0 }, "remembers only 0", true},
		"upgraded":                  {false, func(g *offsets.Gauge, _ *offsets.Window) { g.Release = "26.8" }, "26.7 to 26.8", false},
		"a view was dropped":        {false, func(g *offsets.Gauge, _ *offsets.Window) { g.Windows = nil }, "", false},
		"a new table partition":     {true, take("newer", 500, 0), "taken 500 blocks", true},
		"old, with nothing written": {true, take("new", 0, 2*time.Hour), "", false},
		"expires during the insert": {true, take("new", 1, 59*time.Minute), "for 1h0m0s", false},
		"young":                     {true, take("new", 1, 58*time.Minute), "", false},
		"a gone table partition hides nothing": {true, func(_ *offsets.Gauge, w *offsets.Window) {
			w.Counters = map[string]int64{"new": 510}
		}, "taken 500 blocks", true},
	} {
		t.Run(name, func(t *testing.T) {
			then, now := gauge(test.replicated), gauge(test.replicated)
			test.change(&now, &now.Windows[0])
			reason := dedup.Doubt(then, now, time.Minute)
			require.Equal(t, test.doubt == "", reason == "", reason)
			require.Contains(t, reason, test.doubt)
			require.Equal(t, test.atRisk, dedup.AtRisk(then, now))
		})
	}
}

func TestARestartMattersOnlyWithoutReplication(t *testing.T) {
	for _, replicated := range []bool{false, true} {
		then, now := gauge(replicated), gauge(replicated)
		now.Booted = now.Booted.Add(time.Second)
		require.False(t, dedup.MayHoldEmptyToken(then, now), "the same boot, read a second off")
		now.Booted = now.Now.Add(-time.Second / 2)
		require.Equal(t, !replicated, dedup.MayHoldEmptyToken(then, now))
		require.Equal(t, !replicated, dedup.TooYoung(now) == 1500*time.Millisecond)
		require.Zero(t, dedup.TooYoung(then))
	}
}
