package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/coerce"
	"sluice/handler"
)

// openInsert is an INSERT that a server has open.
type openInsert struct {
	handler.Try
	server *server
	// blocks is each table's count of blocks at the opening.
	blocks []int
}

var errTimedOut = &handler.AwayError{Service: "clickhouse", Err: errors.New("the insert passed its deadline")}

// fenced opens an insert, runs its check, and then lets the data arrive: at
// once or, to a client that has given up, some time before the deadline.
func (c *clickhouse) fenced(ctx context.Context, s *server, fence handler.Fence, arrive func(*openInsert) error) error {
	o := &openInsert{Try: fence.Try, server: s}
	for _, t := range s.tables {
		o.blocks = append(o.blocks, t.blocks)
	}
	c.open = append(c.open, o)
	end := func() bool {
		before := len(c.open)
		c.open = slices.DeleteFunc(c.open, func(other *openInsert) bool { return other == o })
		return len(c.open) < before
	}
	c.after(fence.Deadline, func() { end() })
	err := c.step(ctx, tense)
	if err == nil {
		err = fence.Check(ctx)
	}
	if err == nil {
		err = c.step(ctx, tense)
	}
	switch {
	case err != nil:
		end()
		return err
	case c.strikes(lateRequest, tense):
		c.after(c.between(0, fence.Deadline), func() {
			if end() {
				_ = arrive(o) // Nobody is left to hear.
			}
		})
		return errServerAway
	case !end():
		return errTimedOut
	}
	if err := arrive(o); err != nil {
		return err
	}
	return c.reply(ctx, tense)
}

// Insert implements handler.Target.
func (c *clickhouse) Insert(ctx context.Context, in handler.Insert) (handler.Ack, error) {
	s := c.server(in.Shard)
	if err := c.reach(ctx, tense, s); err != nil {
		return handler.Ack{}, err
	}
	if in.Table.Placement != c.placement() {
		return handler.Ack{}, handler.ErrTableChanged
	}
	origins, refusal := c.compute(in.Block)
	blocks := make([][]storedRow, c.tablePartitions)
	for _, o := range origins {
		tp := c.tablePartition(o)
		blocks[tp] = append(blocks[tp], storedRow{o, in.Batch, tp})
	}
	ack := handler.Ack{Rows: len(origins)}
	err := c.fenced(ctx, s, in.Fence, func(o *openInsert) error {
		if refusal != nil {
			return refusal
		}
		return c.commit(o, in.Token, blocks, &ack)
	})
	return ack, err
}

func (c *clickhouse) tablePartition(o coerce.Origin) int64 {
	return (o.Offset/(1+c.partitioning) + int64(o.Row) + c.partitioning) % c.tablePartitions
}

// commit writes one part for each table partition: in the target, then in the view's.
func (c *clickhouse) commit(o *openInsert, token string, blocks [][]storedRow, ack *handler.Ack) error {
	s := o.server
	for i, t := range s.tables {
		// The promise leaves out a request that stalls inside the server while a
		// window goes by. The check has used up to one half, so the other is the limit.
		if c.limitStalls && t.blocks-o.blocks[i]+len(blocks) >= c.window/2 {
			return errTimedOut
		}
	}
	for _, t := range s.tables {
		for tp, rows := range blocks {
			if len(rows) == 0 {
				continue
			}
			if c.strikes(partialInsert, crucial) {
				return errServerAway
			}
			ack.Blocks++
			if !c.admit(s, t, token, int64(tp)) {
				ack.Duplicates++
				continue
			}
			if !c.replicated && c.strikes(emptyToken, crucial) {
				c.restart(s, false, c.between(100*time.Millisecond, time.Second))
				return errServerAway
			}
			c.count(t, int64(tp))
			t.rows = append(t.rows, rows...)
			if s.log = append(s.log, o.Try); c.chance(0.3) {
				s.flushed = len(s.log)
			}
		}
	}
	return nil
}

// admit records a token, and reports false if the table remembers it already.
func (c *clickhouse) admit(s *server, t *table, token string, tablePartition int64) bool {
	if slices.ContainsFunc(t.tokens, func(b blockToken) bool {
		return b.token == token && b.tablePartition == tablePartition && b.release == s.release
	}) {
		return false
	}
	t.tokens = append(t.tokens, blockToken{token, tablePartition, s.release, c.now})
	t.tokens = t.tokens[max(0, len(t.tokens)-c.window):]
	for c.replicated && c.now-t.tokens[0].at > c.lifetime {
		t.tokens = t.tokens[1:]
	}
	return true
}

// count gives out a block number.
func (c *clickhouse) count(t *table, tablePartition int64) {
	name := ""
	if c.replicated {
		name = fmt.Sprint(tablePartition)
	}
	t.counters[name]++
	t.blocks++
}

// flood lets another writer put so many blocks into a table.
func (c *clickhouse) flood(s *server, t *table, blocks int) {
	for range blocks {
		c.admit(s, t, fmt.Sprint("other-", t.blocks), 0)
		c.count(t, 0)
	}
}
