package contract

import (
	"context"
	"errors"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/dedup"
	"sluice/handler"
	"sluice/offsets"
)

// plan describes batch 1 as a worker plans it now, with a state to hold it.
func (s *scene) plan() *offsets.Batch {
	var gauge offsets.Gauge
	s.await("a gauge that the next change can be told from", func() bool {
		gauge = s.probe().Gauges[0]
		return dedup.TooYoung(gauge) == 0
	})
	first := s.Record(0, Good)
	whole := offsets.Range{Key: offsets.Key{Topic: first.Topic, Partition: first.Partition}, Interval: offsets.Interval{End: 100}}
	return &offsets.Batch{
		ID: 1, Parts: []offsets.Part{{Range: whole}}, Routing: s.table().Routing, Deadline: patience, PlannedAt: gauge.Now,
		Attempt: offsets.Attempt{StartedAt: gauge.Now, Gauges: []offsets.Gauge{gauge}},
	}
}

// try is an insert of a planned batch.
func (s *scene) try(b *offsets.Batch, records []coerce.Record) handler.Insert {
	insert := s.insertOf(b.ID, "a", records)
	insert.Attempt, insert.Mark = b.Attempt.Number, dedup.ReceiptMark(b, insert.Shard)
	return insert
}

func (s *scene) send(insert handler.Insert) handler.Ack {
	ack, err := s.Target.Insert(s.ctx, insert)
	require.NoError(s, err)
	return ack
}

// witness is another worker's.
func (s *scene) witness() handler.Witness {
	if s.other == nil {
		var ok bool
		s.other, ok = s.Worker().Target.(handler.Witness)
		require.True(s, ok)
	}
	return s.other
}

func (s *scene) logged(b *offsets.Batch) dedup.Logged {
	logged, err := s.witness().Logged(s.ctx, b.Routing.Shards[0], b)
	require.NoError(s, err)
	return logged
}

func receiptFacts() []fact {
	return []fact{
		{"each try that completes has a receipt, which tells duplicates", Setup{View: true, Transform: true}, func(s *scene) {
			b := s.plan()
			insert := s.try(b, append(s.good(0, 1), s.Record(2, Filtered)))
			s.send(insert)
			insert.Steady = true
			s.send(insert)
			logged := s.logged(b)
			require.ElementsMatch(s, []dedup.Receipt{{Sent: 3, Rows: 2, Blocks: 4}, {Sent: 3, Rows: 2, Blocks: 4, Duplicates: 4, Steady: true}}, logged.Receipts)
			require.Equal(s, 4, logged.Parts)
			require.Zero(s, logged.Lag)
			require.Empty(s, logged.Vanished)
			require.False(s, logged.Restored)
		}},
		{"a receipt is of one plan and one attempt", Setup{}, func(s *scene) {
			b := s.plan()
			s.send(s.try(b, s.good(0)))
			replanned, next := *b, *b
			replanned.PlannedAt = b.PlannedAt.Add(time.Millisecond)
			next.Attempt.Number++
			require.Len(s, s.logged(b).Receipts, 1)
			require.Empty(s, s.logged(&replanned).Receipts)
			require.Empty(s, s.logged(&next).Receipts)
		}},
		{"dead letters, a refusal and an insert that got no block leave no receipt", Setup{}, func(s *scene) {
			b := s.plan()
			require.NoError(s, s.Letters.Write(s.ctx, fence(b.ID), []handler.Letter{letter(0, coerce.Malformed)}))
			_, err := s.Target.Insert(s.ctx, s.try(b, append(s.good(0), s.Record(1, Poison))))
			require.Error(s, err)
			stopped := s.try(b, s.good(0))
			stopped.Check = func(context.Context) error { return errors.New("the batch is over") }
			_, err = s.Target.Insert(s.ctx, stopped)
			require.Error(s, err)
			s.await("the inserts to be over", func() bool { return len(s.running()) == 0 })
			require.Empty(s, s.logged(b).Receipts)
		}},
		{"a log that may not be flushed says how late it is", Setup{Logs: Unflushed}, func(s *scene) {
			b := s.plan()
			s.send(s.try(b, s.good(0)))
			lag := s.logged(b).Lag
			require.Positive(s, lag)
			s.await("the server to write its logs", func() bool {
				s.Sleep(lag / 8)
				logged := s.logged(b)
				return len(logged.Receipts) == 1 && logged.Parts == 1
			})
		}},
		{"a server without logs shows nothing", Setup{Logs: None}, func(s *scene) {
			b := s.plan()
			s.send(s.try(b, s.good(0)))
			require.Equal(s, dedup.Logged{}, s.logged(b))
		}},
		{"a kill keeps the receipts that were read, and loses the latest", Setup{Restarts: true}, func(s *scene) {
			b := s.plan()
			s.send(s.try(b, s.good(0)))
			require.Len(s, s.logged(b).Receipts, 1)
			// Now and then the server writes its log in the moment between.
			s.await("a kill to lose a receipt", func() bool {
				kept := len(s.logged(b).Receipts)
				s.send(s.try(b, s.good(0)))
				s.Kill()
				receipts := s.logged(b).Receipts
				require.GreaterOrEqual(s, len(receipts), kept)
				return len(receipts) == kept
			})
			s.holds(0)
		}},
		{"a receipt outlives a backup that is restored in place", Setup{Restarts: true}, func(s *scene) { restored(s, true) }},
		{"a receipt outlives a backup that is restored into new tables", Setup{Restarts: true}, func(s *scene) { restored(s, false) }},
		{"a census counts a batch's rows", Setup{View: true}, func(s *scene) {
			b := s.plan()
			s.send(s.try(b, s.good(0, 1, 2)))
			s.send(s.insertOf(2, "b", s.good(3)))
			counts, err := s.witness().Census(s.ctx, b.Routing.Shards[0], b, true)
			require.NoError(s, err)
			require.Len(s, counts, 2)
			require.Equal(s, 3, counts[0].Found)
			require.True(s, counts[0].Exact)
			require.Negative(s, counts[1].Found, "the view's target has no _batch")
		}},
	}
}

func restored(s *scene, inPlace bool) {
	b := s.plan()
	s.Backup()
	s.send(s.try(b, s.good(0)))
	s.Sleep(time.Second)
	s.Restore(inPlace)
	s.holds()
	s.other = nil
	logged := s.logged(b)
	require.Len(s, logged.Receipts, 1)
	require.True(s, logged.Restored)
}
