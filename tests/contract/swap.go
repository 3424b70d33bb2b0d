package contract

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/handler"
	"sluice/offsets"
)

func swapFacts() []fact {
	return []fact{
		{"a new pipeline has no rows, and the server has a time", Setup{}, func(s *scene) {
			first := s.read(s.Store)
			require.Empty(s, first.Rows)
			s.Sleep(20 * time.Millisecond)
			require.GreaterOrEqual(s, s.read(s.Store).Now.Sub(first.Now), 19*time.Millisecond)
		}},
		{"another worker reads a swap exactly as it was written", Setup{}, func(s *scene) {
			rows := state(1, math.MaxUint64, 3)
			rows[1].Topic, rows[1].NextOffset, rows[1].Data = "a'b\\`c", math.MaxInt64, "{\"text\":\"'\\\\ \x00 \n é \xff {x:String} ? $1\"}"
			s.swap(s.Store, 0, rows)
			s.top(s.Worker().Store, rows)
		}},
		{"of two swaps from one read, only the first passes, and is told so", Setup{}, func(s *scene) {
			other := s.Worker().Store
			require.True(s, s.swap(s.Store, 0, state(1, 11, 2)))
			require.False(s, s.swap(other, 0, state(1, 12, 2)))
			s.top(other, state(1, 11, 2))
			require.True(s, s.swap(other, 11, state(2, 22, 2)))
			require.False(s, s.swap(s.Store, 11, state(2, 21, 2)))
			s.top(s.Store, state(2, 22, 2))
		}},
		{"a swap that comes again does not undo a later one", Setup{}, func(s *scene) {
			s.swap(s.Store, 0, state(1, 11, 1))
			s.swap(s.Store, 11, state(2, 5, 1))
			s.swap(s.Store, 5, state(3, 7, 1))
			s.swap(s.Store, 11, state(2, 5, 1))
			s.top(s.Store, state(3, 7, 1))
		}},
		{"a swap from a read that is too old does not pass, and wedges nothing", Setup{}, func(s *scene) {
			late := handler.Swap{Expires: s.read(s.Store).Now.Add(50 * time.Millisecond), Token: "1", Rows: state(1, 11, 1)}
			s.Sleep(60 * time.Millisecond)
			require.NoError(s, s.Store.Swap(s.ctx, late))
			require.Empty(s, s.read(s.Store).Rows)
			s.swap(s.Store, 0, state(1, 12, 1))
			s.top(s.Store, state(1, 12, 1))
		}},
		{"a state of thousands of rows is written whole, and may shrink", Setup{}, func(s *scene) {
			s.swap(s.Store, 0, state(1, 11, 5000))
			s.top(s.Store, state(1, 11, 5000))
			s.swap(s.Store, 11, state(2, 12, 2))
			s.top(s.Store, state(2, 12, 2))
		}},
		{"a history entry counts once", Setup{}, func(s *scene) {
			now := s.read(s.Store).Now
			a := offsets.Entry{ID: 1, Kind: offsets.EntryBatch, Time: now}
			b := offsets.Entry{ID: math.MaxUint64, Kind: offsets.EntryError, Time: now}
			require.NoError(s, s.History.Append(s.ctx, []offsets.Entry{a}))
			require.NoError(s, s.Worker().History.Append(s.ctx, []offsets.Entry{a, b}))
			require.ElementsMatch(s, []uint64{a.ID, b.ID}, s.Entries())
		}},
	}
}

// state gives the rows of one write: the pipeline's, and then partitions'.
func state(seq, writeID uint64, count int) []offsets.Row {
	rows := make([]offsets.Row, count)
	for i := range rows {
		rows[i] = offsets.Row{
			Topic: "orders", Partition: int32(i), Seq: seq, WriteID: writeID, RowCount: uint32(count), Version: offsets.Version,
			Kind: offsets.KindPartition, NextOffset: int64(i), Data: fmt.Sprintf(`{"topic_id":"%0100d"}`, i),
		}
	}
	rows[0].Topic, rows[0].Partition, rows[0].Kind, rows[0].NextOffset, rows[0].Data = "", -1, offsets.KindPipeline, -1, "{}"
	return rows
}

func (s *scene) read(store handler.Store) handler.Snapshot {
	snapshot, err := store.Read(s.ctx)
	require.NoError(s, err)
	return snapshot
}

// swap reports whether the store said that it passed.
func (s *scene) swap(store handler.Store, after uint64, rows []offsets.Row) (passed bool) {
	swap := handler.Swap{After: after, Expires: s.read(store).Now.Add(patience), Token: fmt.Sprint(rows[0].Seq), Rows: rows}
	swap.Passed = func() { passed = true }
	require.NoError(s, store.Swap(s.ctx, swap))
	return passed
}

// top requires that these are all the rows at the highest seq.
func (s *scene) top(store handler.Store, want []offsets.Row) {
	s.Helper()
	rows := slices.DeleteFunc(s.read(store).Rows, func(r offsets.Row) bool { return r.Seq < want[0].Seq })
	slices.SortFunc(rows, func(a, b offsets.Row) int { return int(a.Partition - b.Partition) })
	require.Equal(s, want, rows)
}
