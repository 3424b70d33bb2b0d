package handler

import (
	"context"
	"fmt"
	"time"

	"sluice/coerce"
	"sluice/dedup"
	"sluice/handler/internal/register"
	"sluice/offsets"
)

// longWait is a slice of a wait that has no end of its own.
const longWait = time.Minute

// send writes a block to the shards that have not acknowledged it, all at once.
func (s *settler) send(ctx context.Context, w *work, block *coerce.Block) error {
	block.Stamp(uint64(w.batch.ID), w.batch.PlannedAt)
	blocks, err := w.batch.Routing.Split(block)
	if err != nil {
		return fmt.Errorf("routing %s: %w", &w.batch, err)
	}
	if s.Budget != nil {
		done, err := s.Budget.Insert(ctx, int(w.batch.Bytes))
		if err != nil {
			return err
		}
		defer done()
	}
	errs := make([]error, len(blocks))
	var tasks []Task
	for i, block := range blocks {
		switch insert := func() { errs[i] = s.insert(ctx, w, i, block) }; {
		case block.Rows() == 0 || w.shards[i].ack != nil:
		case i == len(blocks)-1:
			insert()
		default:
			tasks = append(tasks, s.Runtime.Go(insert))
		}
	}
	for _, task := range tasks {
		await(task)
	}
	for _, shard := range w.shards {
		if shard.ack != nil {
			w.blocks = max(w.blocks, shard.ack.Blocks)
		}
	}
	return gravest(errs)
}

func await(task Task) {
	for done := false; !done; {
		done = task.Wait(longWait)
	}
}

// gravest picks one of the shards' failures. One that needs an answer goes
// before one that is only waited out.
func gravest(errs []error) error {
	var away error
	for _, err := range errs {
		if awayService(err) != "" {
			away = err
		} else if err != nil {
			return err
		}
	}
	return away
}

// insert makes one try on one shard. It touches only that shard's work.
func (s *settler) insert(ctx context.Context, w *work, shard int, block *coerce.Block) error {
	progress, id := &w.shards[shard], w.batch.Routing.Shards[shard]
	fence := w.fence(func(ctx context.Context) error {
		if err := s.mayWrite(ctx, w, id, progress.sent); err != nil {
			return err
		}
		progress.sent = true
		return nil
	})
	ack, err := s.Target.Insert(ctx, Insert{
		Fence: fence, Table: s.target.table, Shard: id, Block: block,
		Token: dedup.Token(w.batch.ID, w.batch.Attempt.Number, id),
	})
	if err != nil {
		return err
	}
	if ack.Duplicates > 0 {
		if err := s.believeDuplicates(ctx, w, id, ack); err != nil {
			return err
		}
	}
	progress.ack, progress.given = &ack, block.Rows()
	return nil
}

func (w *work) try() Try { return Try{w.batch.ID, w.batch.Attempt.Number} }

func (w *work) fence(check func(context.Context) error) Fence {
	return Fence{Try: w.try(), Deadline: w.batch.Deadline, Check: check}
}

// stillPending checks, by a fresh read, that the batch is pending at this attempt.
func (s *settler) stillPending(ctx context.Context, w *work) (*offsets.Batch, register.Snapshot, error) {
	latest, err := s.register.TryRead(ctx)
	if err != nil {
		return nil, latest, err
	}
	b, err := w.stored(latest.State)
	return b, latest, err
}

// mayWrite runs between the opening of an insert and its rows. A worker that
// froze before it learns here that the batch is over. One that freezes after it
// is cut off by the server, at the deadline.
func (s *settler) mayWrite(ctx context.Context, w *work, shardID string, sentBefore bool) error {
	b, latest, err := s.stillPending(ctx, w)
	if err != nil {
		return err
	}
	// A token that was never sent cannot have been forgotten.
	if w.own && !sentBefore && b.Attempt.Helper == "" && latest.Now.Sub(b.Attempt.StartedAt) < b.Deadline {
		return nil
	}
	then, now, err := s.gauges(ctx, w, shardID)
	if err != nil {
		return err
	}
	if reason := dedup.Doubt(then, now, b.Deadline); reason != "" {
		return &doubtError{reason: reason}
	}
	return nil
}

// gauges returns a shard's reading from before the attempt, and a fresh one.
func (s *settler) gauges(ctx context.Context, w *work, shardID string) (then, now offsets.Gauge, err error) {
	probe, err := s.Target.Probe(ctx)
	if err != nil {
		return then, now, err
	}
	now, found := dedup.Find(probe.Gauges, shardID)
	if !found || probe.Version != s.target.table.Version {
		return then, now, ErrTableChanged
	}
	then, _ = dedup.Find(w.batch.Attempt.Gauges, shardID)
	return then, now, nil
}

// believeDuplicates checks the server's word that it had some of the rows already.
// After a restart, only its log of committed parts backs that word.
func (s *settler) believeDuplicates(ctx context.Context, w *work, shardID string, ack Ack) error {
	then, now, err := s.gauges(ctx, w, shardID)
	if err != nil || !dedup.MayHoldEmptyToken(then, now) {
		return err
	}
	// The log gives only a count, so it says something only if every try sent the
	// same rows. It may hold the parts of this very insert: it must show them all.
	if w.batch.Attempt.Send == offsets.SendAll && (w.records == nil || int64(len(w.records)) == w.batch.Records) {
		committed, err := s.Target.Committed(ctx, shardID, w.try(), then.Now)
		if err != nil || committed >= ack.Blocks {
			return err
		}
	}
	return &doubtError{reason: "ClickHouse has restarted since, and holds its token, but a kill can leave a token without its rows"}
}
