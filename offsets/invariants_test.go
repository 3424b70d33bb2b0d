package offsets_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/offsets"
)

// pending has loaded partition 1 up to 120, and holds a batch of partition 0 that A owns.
func pending(t *testing.T) *offsets.State {
	t.Helper()
	s, b := fresh(), batch(1, part(0, 100, 110))
	load(t, s, batch(2, part(1, 100, 120)))
	b.Attempt = offsets.Attempt{Number: 1, Worker: "A", StartedAt: time.Unix(1, 0)}
	require.NoError(t, s.Plan(b, generation))
	return s
}

func TestAnIllegalChangeIsRefused(t *testing.T) {
	for says, change := range map[string]func(*offsets.State){
		"two lanes are named":  func(s *offsets.State) { s.Lanes = append(s.Lanes, s.Lanes[0]) },
		"which is not pending": func(s *offsets.State) { s.Lanes[0].Halt = &offsets.Halt{Batch: 9} },
		"out of order":         func(s *offsets.State) { s.Partitions[1].Loaded = offsets.Intervals{span(5, 9), span(1, 3)} },
		"has no lane":          func(s *offsets.State) { s.Lanes = nil },
		"pending twice":        func(s *offsets.State) { s.Pending = append(s.Pending, s.Pending[0]) },
		"is not next":          func(s *offsets.State) { s.Pending = append(s.Pending, batch(3, part(1, 121, 130))) },
		"two batches hold":     func(s *offsets.State) { s.Pending = append(s.Pending, batch(3, part(0, 100, 105))) },
		"an earlier attempt":   func(s *offsets.State) { s.Pending[0].Attempt.Number = 0 },
		"under its old tokens": func(s *offsets.State) { s.Partition(key(1)).Move(100, false) },
	} {
		from := pending(t)
		next := from.Clone()
		require.NoError(t, offsets.CheckChange(from, next))
		change(next)
		err := offsets.CheckChange(from, next)
		require.ErrorIs(t, err, offsets.ErrIllegal, says)
		require.ErrorContains(t, err, says)
	}
}

func TestAResetMayGoBackSinceItsTokensAreNew(t *testing.T) {
	from := fresh()
	load(t, from, batch(1, part(0, 100, 120)))
	next := from.Clone()
	_, repeated := next.Reset(map[offsets.Key]offsets.Start{key(0): {Offset: 100}}, generation+1)
	require.Equal(t, []offsets.Range{part(0, 100, 120).Range}, repeated)
	require.NoError(t, offsets.CheckChange(from, next))
}

// A swap can pass unseen, so its change is applied again to a state that has its effect.
func TestAChangeToABatchTakesEffectOnce(t *testing.T) {
	seen := pending(t).Pending[0]
	for name, change := range map[string]func(*offsets.State) error{
		"a takeover": func(s *offsets.State) error { return s.Own(&seen, "B", time.Unix(2, 0)) },
		"an attempt": func(s *offsets.State) error {
			return s.Begin(&seen, offsets.Batch{Attempt: offsets.Attempt{Worker: "A"}})
		},
		"a count": func(s *offsets.State) error { return s.Announce(&seen, &offsets.Expected{Rows: []int{10}}) },
		"a halt": func(s *offsets.State) error {
			return s.SetHalt(offsets.Live, &offsets.Halt{Kind: offsets.HaltDoubt, Batch: seen.ID}, offsets.Entry{ID: 5})
		},
	} {
		from := pending(t)
		once := from.Clone()
		require.NoError(t, change(once), name)
		require.NotEqual(t, from.Clone(), once, name)
		require.NoError(t, offsets.CheckChange(from, once), name)
		twice := once.Clone()
		require.Error(t, change(twice), name)
		require.Equal(t, once.Clone(), twice, name)
	}
}

func TestOnlyItsOwnerFinishesABatch(t *testing.T) {
	s := pending(t)
	seen := s.Pending[0]
	require.NoError(t, s.Own(&seen, "B", time.Unix(2, 0)))
	finish := offsets.Entry{ID: 1, Kind: offsets.EntryBatch, Attempt: 1, Worker: "A"}
	require.False(t, s.FinishOwned(finish))
	finish.Worker = "B"
	require.True(t, s.FinishOwned(finish))
	require.EqualValues(t, 110, cursor(t, s, 0).Next())
}
