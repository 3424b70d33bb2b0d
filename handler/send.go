package handler

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"sluice/dedup"
	"sluice/offsets"
)

// send makes one try at each of some shards, all at once.
func (s *settler) send(ctx context.Context, w *work, step dedup.Step) error {
	if s.Budget != nil {
		done, err := s.Budget.Insert(ctx, int(w.batch.Bytes))
		if err != nil {
			return err
		}
		defer done()
	}
	tries := make([]shardTry, len(step.Shards))
	var tasks []Task
	for i, shard := range step.Shards {
		insert := func() { tries[i] = s.insert(ctx, w, shard, slices.Contains(step.Steady, shard)) }
		if i == len(tries)-1 {
			insert()
		} else {
			tasks = append(tasks, s.Runtime.Go(insert))
		}
	}
	for _, task := range tasks {
		await(task)
	}
	w.outdate()
	// A failure that needs an answer goes before one that is only waited out.
	var grave, away error
	heavy := len(w.Heavy)
	for i, try := range tries {
		err := s.note(w, step.Shards[i], try)
		if awayService(err) != "" {
			away = err
		} else {
			grave = cmp.Or(grave, err)
		}
	}
	w.Heavy = w.Heavy[:min(len(w.Heavy), heavy+1)]
	return cmp.Or(grave, away)
}

// shardTry is the outcome of one insert.
type shardTry struct {
	// passed says that rows may have left.
	passed  bool
	receipt dedup.Receipt
	err     error
}

// insert makes one try on one shard. It runs beside others, and changes nothing of the work.
func (s *settler) insert(ctx context.Context, w *work, shard int, steady bool) (try shardTry) {
	id, block := w.batch.Routing.Shards[shard], w.rows[shard]
	if w.batch.Attempt.Send == offsets.SendMissing {
		block = w.missing[shard]
	}
	fence := s.fence(w, &try.passed, func(step dedup.Step) bool {
		return step.Action == dedup.Send && slices.Contains(step.Shards, shard) && (!steady || slices.Contains(step.Steady, shard))
	})
	ack, err := s.Target.Insert(ctx, Insert{
		Fence: fence, Table: s.target.table, Shard: id, Block: block,
		Token: dedup.Token(w.batch.ID, w.batch.Attempt.Number, id), Mark: dedup.ReceiptMark(&w.batch, id), Steady: steady,
		Replay: w.Tries[shard] != dedup.Never, FromMs: w.oldestMs,
	})
	try.receipt, try.err = dedup.Receipt{Sent: block.Rows(), Rows: ack.Rows, Blocks: ack.Blocks, Duplicates: ack.Duplicates, Steady: steady}, err
	return try
}

// fence runs between the opening of an insert and its rows. It asks for the next
// step again, from a fresh state and, if they count, fresh gauges. A worker that
// froze before it learns here that it may not write. One that freezes after it is
// cut off by the server, at the deadline.
func (s *settler) fence(w *work, passed *bool, allows func(dedup.Step) bool) Fence {
	return Fence{Try: Try{w.batch.ID, w.batch.Attempt.Number}, Deadline: w.batch.Deadline, Check: func(ctx context.Context) error {
		latest, err := s.register.TryRead(ctx)
		if err != nil {
			return err
		}
		stored, err := latest.Still(&w.batch)
		if err != nil {
			return err
		}
		c := s.caseOf(w, stored, latest.Now)
		c.Gauges = nil
		step := dedup.Next(c)
		if step.Action == dedup.ReadGauges {
			c.Gauges, err = s.target.gauges(ctx)
			if err != nil {
				return err
			}
			step = dedup.Next(c)
		}
		*passed = allows(step)
		if !*passed {
			return offsets.ErrMoved
		}
		return nil
	}}
}

// note takes the outcome of a try into the work, and returns what is left of its failure.
func (s *settler) note(w *work, shard int, try shardTry) error {
	refusal, refused := errors.AsType[*RefusedError](try.err)
	switch {
	case try.err == nil:
		w.Tries[shard], w.Acks[shard], w.blocks = dedup.Unknown, &try.receipt, max(w.blocks, try.receipt.Blocks)
		if try.receipt.Duplicates > 0 {
			w.ClearAt = s.register.Clock() // The part log may have to show this try too.
		}
	case refused && !refusal.Heavy:
		w.Refusal = refusal.Error()
		if try.passed && w.Tries[shard] == dedup.Never {
			w.Tries[shard] = dedup.Refused
		}
		return nil
	case try.passed:
		w.Tries[shard] = dedup.Unknown
		s.mayBeOpen(w)
	}
	if refused {
		w.Heavy = append(w.Heavy, refusal.Error())
		return &AwayError{"clickhouse", refusal.Err}
	}
	return try.err
}

// mayBeOpen notes that an insert has passed its fence, and was not heard to end.
func (s *settler) mayBeOpen(w *work) { w.Seen = dedup.Seen{Since: s.register.Clock()} }
