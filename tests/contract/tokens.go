package contract

import (
	"github.com/stretchr/testify/require"

	"sluice/handler"
	"sluice/offsets"
)

func tokenFacts() []fact {
	return []fact{
		{"a token is taken once, and equal rows under another are not duplicates", Setup{}, func(s *scene) {
			require.Equal(s, handler.Ack{Rows: 4, Blocks: 3}, s.insert("a", 0, 1, 2, 3))
			require.Equal(s, handler.Ack{Rows: 4, Blocks: 3, Duplicates: 3}, s.insert("a", 0, 1, 2, 3))
			s.holds(0, 1, 2, 3)
			require.Zero(s, s.insert("b", 0, 1, 2, 3).Duplicates)
			s.holds(0, 1, 2, 3, 0, 1, 2, 3)
		}},
		{"a token is kept for each table partition, whatever the rows", Setup{}, func(s *scene) {
			s.insert("a", 0)
			ack := s.insert("a", 0, 1, 2, 3)
			require.Equal(s, 3, ack.Blocks)
			require.Positive(s, ack.Duplicates)
			s.holds(0, 1, 2)
		}},
		{"a token holds in a view's target", Setup{View: true}, func(s *scene) {
			require.Equal(s, handler.Ack{Rows: 2, Blocks: 4}, s.insert("a", 0, 1))
			require.Equal(s, handler.Ack{Rows: 2, Blocks: 4, Duplicates: 4}, s.insert("a", 0, 1))
			require.Len(s, s.Stored(), 2)
			s.holds(0, 1)
			require.Len(s, s.probe().Gauges[0].Windows, 2)
		}},
		{"a token holds under a transform, whose rows are counted", Setup{Transform: true, View: true}, func(s *scene) {
			require.True(s, s.table().Transformed)
			insert := s.insertOf(1, "a", append(s.good(0, 1), s.Record(2, Filtered)))
			for _, duplicates := range []int{0, 4} {
				ack, err := s.Target.Insert(s.ctx, insert)
				require.NoError(s, err)
				require.Equal(s, handler.Ack{Rows: 2, Blocks: 4, Duplicates: duplicates}, ack)
			}
			s.holds(0, 1)
		}},
		{"a refused block spends no token", Setup{}, func(s *scene) {
			_, err := s.Target.Insert(s.ctx, s.insertOf(1, "a", append(s.good(0, 1), s.Record(2, Poison))))
			var refused *handler.RefusedError
			require.ErrorAs(s, err, &refused)
			require.False(s, refused.Heavy)
			s.holds()
			s.insert("a", 0, 1)
			s.holds(0, 1)
		}},
		{"the counter shows the blocks that evict a token", Setup{Floods: true}, func(s *scene) {
			start := s.window()
			require.Equal(s, int64(Window), start.Blocks)
			require.False(s, start.Replicated)
			s.insert("a", 0, 1)
			require.Equal(s, int64(2), s.window().Counters[""]-start.Counters[""])

			s.Flood(Window - 2)
			require.Equal(s, int64(Window), s.window().Counters[""]-start.Counters[""])
			require.Equal(s, 2, s.insert("a", 0, 1).Duplicates)
			s.holds(0, 1)

			s.Flood(2)
			require.Zero(s, s.insert("a", 0, 1).Duplicates)
			s.holds(0, 1, 0, 1)
			require.Equal(s, start.ID, s.window().ID)
		}},
		{"tokens, counters and the state outlast a restart, which shows in the gauge", Setup{Restarts: true}, func(s *scene) {
			s.insert("a", 0)
			s.swap(s.Store, 0, state(1, 11, 2))
			var before offsets.Gauge
			s.await("the server to be old enough", func() bool {
				before = s.probe().Gauges[0]
				return before.Now.Sub(before.Booted) >= 2*offsets.BootSlack
			})
			require.LessOrEqual(s, s.probe().Gauges[0].Booted.Sub(before.Booted).Abs(), offsets.BootSlack)

			s.Restart()
			after := s.probe().Gauges[0]
			require.Greater(s, after.Booted.Sub(before.Booted), offsets.BootSlack)
			require.Equal(s, before.Shard, after.Shard)
			require.Equal(s, before.Release, after.Release)
			require.Equal(s, before.Windows, after.Windows)
			require.Equal(s, 1, s.insert("a", 0).Duplicates)
			s.holds(0)
			s.top(s.Store, state(1, 11, 2))
		}},
	}
}

func (s *scene) window() offsets.Window { return s.probe().Gauges[0].Windows[0] }
