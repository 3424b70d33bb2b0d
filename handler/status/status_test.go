package status

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/handler"
	"sluice/offsets"
)

// world is a pipeline's state, history and Kafka, as a test lays them out.
type world struct {
	handler.Kafka
	Archive

	now      time.Time
	state    *offsets.State
	dropRow  bool
	stored   []offsets.Entry
	cluster  handler.Cluster
	kafkaErr error
	log      offsets.Interval
	group    handler.Group
	// young is the first offset whose record came lately.
	young int64
}

type worldStore struct {
	handler.Store
	*world
}

func (w worldStore) Read(context.Context) (handler.Snapshot, error) {
	rows, err := w.state.Encode()
	if w.state.Seq == 0 {
		rows = nil
	} else if w.dropRow {
		rows = rows[1:]
	}
	return handler.Snapshot{Rows: rows, Now: w.now}, err
}

func (w *world) Describe(context.Context, []string) (handler.Cluster, error) {
	return w.cluster, w.kafkaErr
}

func (w *world) Group(context.Context, string, []offsets.Key) (handler.Group, error) {
	return w.group, nil
}

func (w *world) Bounds(_ context.Context, keys []offsets.Key) (map[offsets.Key]offsets.Interval, error) {
	bounds := map[offsets.Key]offsets.Interval{}
	for _, key := range keys {
		bounds[key] = w.log
	}
	return bounds, nil
}

func (w *world) OffsetsAt(context.Context, []offsets.Key, time.Time) (map[offsets.Key]int64, error) {
	return map[offsets.Key]int64{orders(0): w.young}, nil
}

func (w *world) Entries(_ context.Context, f Filter, _ int) ([]offsets.Entry, error) {
	return slices.DeleteFunc(slices.Clone(w.stored), func(e offsets.Entry) bool { return !f.matches(e) || slices.Contains(f.Except, e.ID) }), nil
}

func (w *world) Hours(ctx context.Context, f Filter) ([]Hour, error) {
	entries, err := w.Entries(ctx, f, 0)
	var hours []Hour
	for _, e := range entries {
		hours = append(hours, Hour{e.Time.Truncate(time.Hour), sumOf(e)})
	}
	return hours, err
}

func orders(partition int32) offsets.Key { return offsets.Key{Topic: "orders", Partition: partition} }

// newWorld has one partition, loaded to 70 of 100 a minute ago, and no worker.
func newWorld() *world {
	now := time.Date(2031, 5, 6, 3, 10, 0, 0, time.UTC)
	cursor := offsets.Cursor{Todo: offsets.Intervals{{Start: 70, End: offsets.Endless}}, TimestampMs: now.Add(-time.Minute).UnixMilli()}
	return &world{
		now: now, log: offsets.Interval{End: 100},
		state: &offsets.State{
			Seq: 1, Source: offsets.Source{Cluster: "main"}, Lanes: []offsets.Lane{{Name: offsets.Live}},
			Partitions: []offsets.Partition{{Key: orders(0), TopicID: "first", Cursors: map[string]offsets.Cursor{offsets.Live: cursor}}},
		},
		cluster: handler.Cluster{ID: "main", Topics: []handler.Topic{{Name: "orders", ID: "first", Partitions: 1}}},
		group:   handler.Group{Commits: map[offsets.Key]handler.Commit{orders(0): {}}},
	}
}

func (w *world) viewer() *Viewer {
	return &Viewer{Pipeline: "orders", Group: "g", Store: worldStore{world: w}, Archive: w, Kafka: w}
}

func (w *world) status(t *testing.T) Status {
	t.Helper()
	s, err := w.viewer().Status(t.Context())
	require.NoError(t, err)
	return s
}

func (w *world) batch(id uint64, ago time.Duration, rows int64) offsets.Entry {
	return offsets.Entry{ID: id, Kind: offsets.EntryBatch, Lane: offsets.Live, Time: w.now.Add(-ago), Counts: offsets.Counts{Rows: rows}}
}

func TestStates(t *testing.T) {
	justLoaded := func(w *world) { w.stored = []offsets.Entry{w.batch(1, time.Second, 1)} }
	for name, c := range map[string]struct {
		lay  func(*world)
		want State
	}{
		"no state":                        {func(w *world) { w.state.Seq = 0 }, New},
		"a member":                        {func(w *world) { w.group.Members = []handler.Member{{}} }, Running},
		"a worker that has just left":     {justLoaded, Idle},
		"a recent batch, and no Kafka":    {func(w *world) { justLoaded(w); w.kafkaErr = errors.New("away") }, Running},
		"a recent batch, and wrong group": {func(w *world) { justLoaded(w); w.group = handler.Group{} }, Running},
		"an old batch, and no Kafka": {func(w *world) {
			w.stored = []offsets.Entry{w.batch(1, time.Minute, 1)}
			w.kafkaErr = errors.New("away")
		}, Idle},
		"paused with a member": {func(w *world) { w.group.Members, w.state.Paused = []handler.Member{{}}, true }, Paused},
		"halted while paused":  {func(w *world) { w.state.Lanes[0].Halt, w.state.Paused = &offsets.Halt{}, true }, Halted},
		"a halted backfill": {func(w *world) {
			w.state.Lanes = append(w.state.Lanes, offsets.Lane{Name: "backfill:may", Halt: &offsets.Halt{}})
		}, Halted},
		"a state that is not whole": {func(w *world) { w.dropRow = true }, Halted},
	} {
		w := newWorld()
		c.lay(w)
		s := w.status(t)
		require.Equal(t, c.want, s.State, name)
		require.Equal(t, c.want == Halted, s.Halt != nil, name)
	}
}

func TestLagCountsAPartitionThatNoWorkerHasSeen(t *testing.T) {
	w := newWorld()
	w.cluster.Topics[0].Partitions, w.log.Start = 2, 10
	w.group.Members = []handler.Member{
		{ClientID: ClientID("pod-7", 0xabc), Host: "/10.0.0.7", Keys: []offsets.Key{orders(0)}},
		{ClientID: "sluice-renamed", Host: "/10.0.0.8", Keys: []offsets.Key{orders(1)}},
	}
	s := w.status(t)
	require.Equal(t, []Partition{
		{Key: orders(0), Position: 70, End: new(int64(100)), Lag: Lag{new(int64(30)), new(60.0)}, Worker: "pod-7"},
		{Key: orders(1), Position: 10, End: new(int64(100)), Lag: Lag{LagRecords: new(int64(90))}, Worker: "10.0.0.8"},
	}, s.Partitions)
	require.Equal(t, Lag{new(int64(120)), new(60.0)}, s.Lag)
	require.Empty(t, s.Notes)
}

func TestALagThatWouldMisleadIsNotGiven(t *testing.T) {
	for note, lay := range map[string]func(*world){
		"but these brokers are of": func(w *world) { w.cluster.ID = "staging" },
		"deleted and created":      func(w *world) { w.cluster.Topics[0].ID = "second" },
	} {
		w := newWorld()
		lay(w)
		s := w.status(t)
		require.Nil(t, s.LagRecords)
		require.EqualValues(t, 70, s.Partitions[0].Position)
		require.Contains(t, s.Notes[0], note)
	}
}

func TestLossesAreNotedBeforeAWorkerHaltsOnThem(t *testing.T) {
	w := newWorld()
	w.log.Start = 80
	require.Contains(t, w.status(t).Notes[0], "orders/0 [70,80)")
	w.log = offsets.Interval{End: 60}
	require.Contains(t, w.status(t).Notes[0], "orders/0 [60,70)")
}

func TestABatchCountsOnceInTheTableTheJournalOrBoth(t *testing.T) {
	w := newWorld()
	old, both, fresh := w.batch(1, time.Hour, 1), w.batch(2, 2*time.Minute, 10), w.batch(3, time.Second, 120)
	failure := offsets.Entry{ID: 4, Kind: offsets.EntryError, Time: w.now, Message: "away"}
	w.stored, w.state.Journal = []offsets.Entry{old, both}, []offsets.Entry{both, fresh, failure}

	h, err := w.viewer().History(t.Context(), Filter{Kinds: []offsets.EntryKind{offsets.EntryBatch}}, 2)
	require.NoError(t, err)
	require.Equal(t, []uint64{2, 3}, []uint64{h.Entries[0].ID, h.Entries[1].ID})
	require.Equal(t, Sum{Batches: 3, Counts: Counts{Rows: 131}}, h.Total)
	require.Equal(t, []Hour{
		{w.now.Add(-70 * time.Minute), Sum{Batches: 1, Counts: Counts{Rows: 1}}},
		{w.now.Add(-10 * time.Minute), Sum{Batches: 2, Counts: Counts{Rows: 130}}},
	}, h.Hours)

	s := w.status(t)
	require.InDelta(t, 2, s.RowsPerSecond, 0)
	require.Equal(t, "away", s.LastError.Message)

	w.dropRow = true
	h, err = w.viewer().History(t.Context(), Filter{}, 10)
	require.NoError(t, err)
	require.EqualValues(t, 11, h.Total.Rows, "a broken state hides only its journal")
}

func TestASampleIsTextOnlyWhereThatLosesNothing(t *testing.T) {
	require.Equal(t, "aé", Sample{Value: []byte("aé"), ValueBytes: 3}.text())
	require.Equal(t, "a", Sample{Value: []byte("a\xe6\xbc"), ValueBytes: 9}.text())
	require.Empty(t, Sample{Value: []byte("a\xff"), ValueBytes: 2}.text())
	require.Empty(t, Sample{Value: []byte("\xffabcdef"), ValueBytes: 9}.text())
}
