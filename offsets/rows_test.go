package offsets_test

import (
	"os"
	"slices"
	"testing"
	"time"

	json "github.com/goccy/go-json"
	"github.com/stretchr/testify/require"

	"sluice/offsets"
	"sluice/shard"
)

// sample sets every stored field.
func sample() *offsets.State {
	at, handover := time.Date(2031, 5, 6, 7, 8, 9, 123e6, time.UTC), int64(100)
	counts := offsets.Counts{Records: 6, Bytes: 5, Rows: 4, Filtered: 3, Rejected: 2, Empty: 1}
	trimmed := part(0, 120, 130)
	trimmed.Trimmed = true
	return &offsets.State{
		Pipeline: "db.orders", Seq: 12, WriteID: 1<<63 + 1,
		Source: offsets.Source{Cluster: "cluster", Format: "json", Target: "db.orders"}, Paused: true, Restarts: 1, Shutdowns: 2,
		Lanes: []offsets.Lane{
			{Name: offsets.Live, Generation: 1<<63 + 2, Created: at, Topics: []string{"orders"}, Total: counts, Run: counts,
				Halt: &offsets.Halt{Kind: offsets.HaltDoubt, Message: "in doubt", Since: at, Batch: 1<<63 + 3, Keys: []offsets.Key{key(0)}, Setup: 9}},
			{Name: "backfill:from 36h", Generation: 4, Created: at, Span: 100},
		},
		Partitions: []offsets.Partition{{
			Key: key(0), TopicID: "id", Incarnation: 1, Inherited: 10, Loaded: offsets.Intervals{span(0, 40), span(100, 120)}, Handover: &handover,
			Cursors: map[string]offsets.Cursor{
				offsets.Live:        {Todo: offsets.Intervals{span(120, offsets.Endless)}, Began: 100, Epoch: 3, TimestampMs: 1120},
				"backfill:from 36h": {Todo: offsets.Intervals{span(40, 100)}, Epoch: offsets.NoEpoch, Floating: true},
			},
		}},
		Pending: []offsets.Batch{{
			ID: 1<<63 + 3, Lane: offsets.Live, Parts: []offsets.Part{trimmed}, Records: 10, Bytes: 700,
			MultiRow: true, Provable: true, Reload: true, Deadline: time.Minute, PlannedAt: at,
			Routing: shard.Routing{Shards: []string{"a", "b"}, Weights: []uint64{1, 2}, Rule: "stripe", Key: "id", Size: 8},
			Attempt: offsets.Attempt{
				Number: 1, Send: offsets.SendMissing, Worker: "w/1", StartedAt: at, Helper: "w/2", HelpedAt: at, Columns: []string{"id"}, Placement: 1<<63 + 5,
				Gauges: []offsets.Gauge{{Shard: "a", Now: at, Booted: at, Release: "26.7", Windows: []offsets.Window{
					{Table: "db.orders", ID: "t", Replicated: true, Blocks: 1000, Seconds: 3600, Counters: map[string]int64{"203105": 17}},
				}}},
			},
		}},
		Journal: []offsets.Entry{{
			ID: 6, Kind: offsets.EntryBatch, Time: at, Lane: offsets.Live, Worker: "w/1", Ranges: []offsets.Range{part(0, 100, 120).Range},
			Counts: counts, Phases: offsets.Phases{Read: 1, Decode: 2, Plan: 3, Write: 4}, Replayed: true, Attempt: 2, Message: "m",
		}},
	}
}

func encode(t *testing.T, s *offsets.State) []offsets.Row {
	t.Helper()
	rows, err := s.Encode()
	require.NoError(t, err)
	return rows
}

// The file is what a release stored. It never changes: a new format adds another.
func TestFormat1OpensWhole(t *testing.T) {
	data, err := os.ReadFile("testdata/format1.json")
	require.NoError(t, err)
	var rows []offsets.Row
	require.NoError(t, json.Unmarshal(data, &rows))
	state, err := offsets.Decode("db.orders", rows)
	require.NoError(t, err)
	require.Equal(t, sample(), state)
}

func TestTheStateIsTheRowsAtTheHighestSeq(t *testing.T) {
	old := sample()
	newer := old.Clone()
	newer.Seq, newer.WriteID, newer.Pending, newer.Journal = 13, 5, nil, nil
	rows := slices.Concat(encode(t, newer), encode(t, old), encode(t, newer))
	slices.Reverse(rows)
	state, err := offsets.Decode("db.orders", rows)
	require.NoError(t, err)
	require.Equal(t, newer, state)
	require.False(t, old.StoredAs(rows))
	require.True(t, newer.StoredAs(slices.Concat(encode(t, old), encode(t, newer))))
	require.False(t, newer.StoredAs(encode(t, newer)[1:]))

	none, err := offsets.Decode("db.orders", nil)
	require.NoError(t, err)
	require.Zero(t, none.Seq)
}

func TestRowsOfUnknownKindsAreCopied(t *testing.T) {
	rows := encode(t, sample())
	rows = append(rows, rows[0])
	stranger := &rows[len(rows)-1]
	stranger.Partition, stranger.Kind, stranger.Data = -9, "later", "anything"
	for i := range rows {
		rows[i].RowCount++
	}
	state, err := offsets.Decode("db.orders", rows)
	require.NoError(t, err)
	require.ElementsMatch(t, rows, encode(t, state.Clone()))
}

func TestAStateThatIsNotWholeHalts(t *testing.T) {
	for name, test := range map[string]struct {
		spoil func([]offsets.Row) []offsets.Row
		want  offsets.HaltKind
	}{
		"a row is missing": {func(r []offsets.Row) []offsets.Row { return r[1:] }, offsets.HaltStateBroken},
		"two write ids":    {func(r []offsets.Row) []offsets.Row { r[1].WriteID++; return r }, offsets.HaltStateBroken},
		"bad JSON":         {func(r []offsets.Row) []offsets.Row { r[0].Data = "{"; return r }, offsets.HaltStateBroken},
		"an empty cursor": {func(r []offsets.Row) []offsets.Row {
			r[len(r)-1].Data = `{"cursors":{"live":{}}}`
			return r
		}, offsets.HaltStateBroken},
		"a newer format": {func(r []offsets.Row) []offsets.Row { r[0].Version++; return r }, offsets.HaltNewerFormat},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := offsets.Decode("db.orders", test.spoil(encode(t, sample())))
			var halt *offsets.Halt
			require.ErrorAs(t, err, &halt)
			require.Equal(t, test.want, halt.Kind)
			require.Contains(t, halt.Message, "run: sluice")
		})
	}
}
