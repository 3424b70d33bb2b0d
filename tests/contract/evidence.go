package contract

import (
	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/handler"
	"sluice/offsets"
)

func evidenceFacts() []fact {
	return []fact{
		{"a table shows the rows of one batch, and no other's", Setup{}, func(s *scene) {
			require.Empty(s, s.table().NoEvidence)
			require.True(s, s.table().HasRow)
			require.False(s, s.table().Idempotent)
			s.insert("a", 0, 2)
			_, err := s.Target.Insert(s.ctx, s.insertOf(2, "b", s.good(1, 3)))
			require.NoError(s, err)

			first := s.Record(0, Good)
			whole := offsets.Range{Key: offsets.Key{Topic: first.Topic, Partition: first.Partition}, Interval: offsets.Interval{End: 3}}
			landed, err := s.Worker().Target.Landed(s.ctx, s.table(), &offsets.Batch{ID: 1, Parts: []offsets.Part{{Range: whole}}})
			require.NoError(s, err)
			require.ElementsMatch(s, origins(s.good(0, 2)), landed)
		}},
		{"a table with a view gives no evidence", Setup{View: true, Replacing: true}, func(s *scene) {
			require.NotEmpty(s, s.table().NoEvidence)
			require.False(s, s.table().Idempotent)
		}},
		{"a ReplacingMergeTree gives no evidence, and needs none", Setup{Replacing: true}, func(s *scene) {
			require.NotEmpty(s, s.table().NoEvidence)
			require.True(s, s.table().Idempotent)
		}},
		{"a dry run tells what would be stored or refused, and stores nothing", Setup{Transform: true}, func(s *scene) {
			got, err := s.Target.DryRun(s.ctx, s.table(), s.block(1, append(s.good(0, 1), s.Record(2, Filtered))))
			require.NoError(s, err)
			require.ElementsMatch(s, origins(s.good(0, 1)), got)
			_, err = s.Target.DryRun(s.ctx, s.table(), s.block(1, append(s.good(0), s.Record(3, Poison))))
			require.True(s, is[*handler.RefusedError](err), "got %v", err)
			s.holds()
		}},
		{"the log counts an attempt's parts, but not its duplicates", Setup{View: true}, func(s *scene) {
			gauge := s.probe().Gauges[0]
			ack := s.insert("a", 0, 1)
			s.insert("a", 0, 1)
			for try, want := range map[handler.Try]int{{Batch: 1}: ack.Blocks, {Batch: 1, Attempt: 1}: 0, {Batch: 11}: 0} {
				s.await("the log to show the parts", func() bool {
					got, err := s.Target.Committed(s.ctx, gauge.Shard, try, gauge.Now)
					require.NoError(s, err)
					require.LessOrEqual(s, got, want)
					return got == want
				})
			}
		}},
	}
}

func origins(records []coerce.Record) []coerce.Origin {
	out := make([]coerce.Origin, len(records))
	for i, r := range records {
		out[i] = coerce.Origin{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset}
	}
	return out
}
