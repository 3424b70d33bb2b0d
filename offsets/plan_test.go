package offsets_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/offsets"
)

const generation = 7

func key(partition int32) offsets.Key { return offsets.Key{Topic: "orders", Partition: partition} }

func part(partition int32, start, end int64) offsets.Part {
	return offsets.Part{Range: offsets.Range{Key: key(partition), Interval: span(start, end)}, Records: end - start, Epoch: 3, TimestampMs: 1000 + end}
}

func batch(id offsets.BatchID, parts ...offsets.Part) offsets.Batch {
	return offsets.Batch{ID: id, Lane: offsets.Live, Parts: parts}
}

// fresh has two partitions, both next at 100.
func fresh() *offsets.State {
	s := &offsets.State{Pipeline: "db.orders", Lanes: []offsets.Lane{{Name: offsets.Live, Generation: generation}}}
	for p := range int32(2) {
		s.Add(key(p), "id").Claim(offsets.Live, offsets.Intervals{span(100, offsets.Endless)}, true)
	}
	return s
}

func load(t *testing.T, s *offsets.State, b offsets.Batch) {
	t.Helper()
	require.NoError(t, s.Plan(b, generation))
	require.True(t, s.Finish(offsets.Entry{ID: uint64(b.ID), Kind: offsets.EntryBatch}))
}

func cursor(t *testing.T, s *offsets.State, partition int32) offsets.Cursor {
	t.Helper()
	c, ok := s.Cursor(offsets.Live, key(partition))
	require.True(t, ok)
	return c
}

func TestAStalePlanChangesNothing(t *testing.T) {
	for name, spoil := range map[string]func(*offsets.State){
		"paused":          func(s *offsets.State) { s.Paused = true },
		"halted":          func(s *offsets.State) { s.Lanes[0].Halt = &offsets.Halt{} },
		"reset":           func(s *offsets.State) { s.Lanes[0].Generation++ },
		"no lane":         func(s *offsets.State) { s.RemoveLane(offsets.Live) },
		"moved on":        func(s *offsets.State) { load(t, s, batch(2, part(1, 100, 101))) },
		"moved back":      func(s *offsets.State) { s.Partition(key(1)).Move(99, false) },
		"held by another": func(s *offsets.State) { require.NoError(t, s.Plan(batch(2, part(1, 100, 101)), generation)) },
		"runs into a backfill": func(s *offsets.State) {
			s.Partition(key(1)).Claim(offsets.Live, offsets.Intervals{span(100, 105), span(200, offsets.Endless)}, false)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := fresh()
			spoil(s)
			before := s.Clone()
			require.ErrorIs(t, s.Plan(batch(1, part(0, 100, 110), part(1, 100, 110)), generation), offsets.ErrStale)
			require.Equal(t, before, s)
		})
	}
}

func TestOffsetsAdvanceAtTheFinishAndOnlyOnce(t *testing.T) {
	s := fresh()
	require.NoError(t, s.Plan(batch(1, part(0, 100, 110)), generation))
	require.EqualValues(t, 100, cursor(t, s, 0).Next())
	require.False(t, cursor(t, s, 0).Floating)
	require.True(t, cursor(t, s, 1).Floating)
	s.Lanes[0].Halt = &offsets.Halt{Kind: offsets.HaltDoubt, Batch: 1}

	entry := offsets.Entry{ID: 1, Kind: offsets.EntryBatch, Counts: offsets.Counts{Records: 10}}
	require.False(t, s.Finish(offsets.Entry{ID: 1, Attempt: 1}), "another attempt's acknowledgement")
	require.True(t, s.Finish(entry))
	require.False(t, s.Finish(entry))

	require.Equal(t, offsets.Cursor{Todo: offsets.Intervals{span(110, offsets.Endless)}, Began: 100, Epoch: 3, TimestampMs: 1110}, cursor(t, s, 0))
	require.Equal(t, offsets.Intervals{span(100, 110)}, s.Partition(key(0)).Loaded)
	require.Nil(t, s.Lanes[0].Halt, "a halt ends with its batch")
	require.EqualValues(t, 10, s.Lanes[0].Total.Records)
	require.Len(t, s.Journal, 1)
}

func TestAClonesChangesStayItsOwn(t *testing.T) {
	s, want := fresh(), fresh()
	require.NoError(t, s.Plan(batch(1, part(0, 100, 110), part(1, 100, 110)), generation))
	require.NoError(t, want.Plan(batch(1, part(0, 100, 110), part(1, 100, 110)), generation))
	clone := s.Clone()
	clone.GiveUp(offsets.Live, offsets.Range{Key: key(0), Interval: span(0, 105)})
	require.True(t, clone.Finish(offsets.Entry{ID: 1}))
	clone.Cut(key(1), 3)
	clone.RemoveLane(offsets.Live)
	require.Equal(t, want, s)
}

func TestGivingUpTrimsThePendingBatch(t *testing.T) {
	s := fresh()
	require.NoError(t, s.Plan(batch(1, part(0, 100, 110), part(1, 100, 110)), generation))
	s.GiveUp(offsets.Live, offsets.Range{Key: key(0), Interval: span(100, 104)})
	s.GiveUp(offsets.Live, offsets.Range{Key: key(1), Interval: span(100, 150)})
	require.Equal(t, []offsets.Range{{Key: key(0), Interval: span(104, 110)}}, s.Batch(1).Ranges())
	require.True(t, s.Finish(offsets.Entry{ID: 1}))
	require.Equal(t, offsets.Intervals{span(104, 110)}, s.Partition(key(0)).Loaded)
	require.Empty(t, s.Partition(key(1)).Loaded)
	require.EqualValues(t, 150, cursor(t, s, 1).Next())
}

func TestAMoveReportsTheReloadThatItCallsOff(t *testing.T) {
	s := fresh()
	load(t, s, batch(1, part(0, 100, 120)))
	s.Partition(key(0)).Move(100, false)
	load(t, s, batch(2, part(0, 100, 105)))

	skipped, repeated := s.Partition(key(0)).Move(150, false)
	require.Equal(t, offsets.Intervals{span(105, 150)}, skipped)
	require.Empty(t, repeated)
}

func TestAMoveSaysWhatItSkipsAndRepeats(t *testing.T) {
	s := fresh()
	load(t, s, batch(1, part(0, 100, 120)))
	p := s.Partition(key(0))
	p.Claim("backfill:b", offsets.Intervals{span(60, 80)}, false)

	skipped, repeated := p.Move(150, false)
	require.Equal(t, offsets.Intervals{span(120, 150)}, skipped)
	require.Empty(t, repeated)
	require.Equal(t, offsets.Intervals{span(0, 60), span(80, 100), span(120, 150)}, p.Free(span(0, 999)), "a backfill may fill the skip in")

	skipped, repeated = p.Move(50, false)
	require.Empty(t, skipped)
	require.Equal(t, offsets.Intervals{span(100, 120)}, repeated)
	require.Equal(t, offsets.Intervals{span(50, 60), span(80, offsets.Endless)}, cursor(t, s, 0).Todo, "it stays out of the backfill")
	require.Empty(t, p.Settled())

	load(t, s, batch(2, part(0, 50, 60)))
	require.EqualValues(t, offsets.NoEpoch, cursor(t, s, 0).Epoch, "the epoch was not that of offset 80")
	require.NoError(t, s.Plan(batch(3, part(0, 80, 101)), generation))
	require.True(t, s.Batch(3).Reload)
}

func TestACutForgetsTheLogsTail(t *testing.T) {
	s := fresh()
	load(t, s, batch(1, part(0, 100, 120)))
	require.NoError(t, s.Plan(batch(2, part(0, 120, 130), part(1, 100, 110)), generation))
	lost := s.Cut(key(0), 115)
	require.Equal(t, []offsets.Range{{Key: key(0), Interval: span(120, 130)}}, lost)
	require.Equal(t, offsets.Intervals{span(115, offsets.Endless)}, cursor(t, s, 0).Todo)
	require.Equal(t, offsets.Intervals{span(100, 115)}, s.Partition(key(0)).Loaded)
	require.Equal(t, []offsets.Key{key(1)}, s.Batch(2).Keys(), "the batch's other partition is still owed")
}

func TestTheJournalIsBounded(t *testing.T) {
	s := fresh()
	for id := range uint64(1000) {
		s.Record(offsets.Entry{ID: id})
	}
	require.Len(t, s.Journal, 256)
	s.Forget([]uint64{999})
	require.EqualValues(t, 998, s.Journal[254].ID)
	require.Len(t, s.Journal, 255)
}
