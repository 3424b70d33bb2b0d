package sim

import (
	"context"
	"slices"
	"time"

	"sluice/coerce"
	"sluice/dedup"
	"sluice/handler"
	"sluice/offsets"
)

// The methods here tell a worker what became of earlier tries.

var _ handler.Witness = (*clickhouse)(nil)

// OpenTries implements handler.Witness.
func (c *clickhouse) OpenTries(ctx context.Context) (open handler.OpenTries, _ error) {
	if err := c.reach(ctx, calm, c.servers...); err != nil {
		return open, err
	}
	for _, o := range c.open {
		if c.silent(o.node) {
			o.unseen = o.committing
		} else {
			open.Tries = append(open.Tries, o.Try)
		}
	}
	for _, s := range c.servers {
		for _, n := range s.nodes {
			if c.silent(n) {
				open.Silent = append(open.Silent, dedup.Server{Address: n.name, Inactive: n.inactiveFrom <= c.now && c.now < n.inactiveUntil})
			}
		}
	}
	return open, c.reply(ctx, calm)
}

// Running implements handler.Target.
func (c *clickhouse) Running(ctx context.Context) ([]handler.Try, error) {
	open, err := c.OpenTries(ctx)
	if len(open.Silent) > 0 {
		return nil, errServerAway
	}
	return open.Tries, err
}

// Logged implements handler.Witness.
func (c *clickhouse) Logged(ctx context.Context, shardID string, b *offsets.Batch) (logged dedup.Logged, _ error) {
	s := c.server(shardID)
	if err := c.reach(ctx, calm, s); err != nil {
		return logged, err
	}
	gauge, _ := dedup.Find(b.Attempt.Gauges, shardID)
	id, since := queryID{handler.Try{Batch: b.ID, Attempt: b.Attempt.Number}, dedup.ReceiptMark(b, shardID)}, gauge.Now.Sub(epoch())
	s.logsTrustedUntil = c.now + b.Deadline
	logged.Restored = epoch().Add(c.own.made).After(b.PlannedAt)
	for _, n := range s.nodes {
		switch {
		case c.silent(n) || c.logs == noLogs:
			continue
		case c.logs == unflushedLogs:
			logged.Lag = flushEvery
		default:
			n.flushLogs()
		}
		c.readPartLog(&logged, s, n, id, since)
		if c.logs != partLogOnly {
			c.readQueryLog(&logged, n, id, since)
		}
	}
	return logged, c.reply(ctx, calm)
}

func (c *clickhouse) readQueryLog(logged *dedup.Logged, n *node, id queryID, since time.Duration) {
	for _, e := range n.queryLog.written(c.now) {
		switch {
		case e.entry.restore:
			logged.Restored = logged.Restored || e.at >= since
		case e.entry.id == id:
			logged.Receipts = append(logged.Receipts, e.entry.receipt)
		}
	}
}

func (c *clickhouse) readPartLog(logged *dedup.Logged, s *server, n *node, id queryID, since time.Duration) {
	for _, e := range n.partLog.written(c.now) {
		made := e.entry
		if e.at < since {
			continue
		}
		if logged.Taken == nil {
			logged.Taken = map[string]int64{}
		}
		logged.Taken[made.table] += int64(made.slots)
		if made.id != id {
			continue
		}
		logged.Parts++
		live := func(p *part) bool { return p.number == made.number && p.tablePartition == made.tablePartition }
		if !slices.ContainsFunc(s.tables, func(t *table) bool { return t.name == made.table && slices.ContainsFunc(t.parts, live) }) {
			logged.Vanished = made.table
		}
	}
}

// Committed implements handler.Target.
func (c *clickhouse) Committed(ctx context.Context, shardID string, try handler.Try, _ time.Time) (parts int, _ error) {
	s := c.server(shardID)
	if err := c.reach(ctx, calm, s); err != nil || c.logs == noLogs {
		return 0, err
	}
	n := c.serving(s)
	if c.logs != unflushedLogs {
		n.flushLogs()
	}
	for _, e := range n.partLog.written(c.now) {
		if e.entry.id.Try == try {
			parts++
		}
	}
	return parts, nil
}

// Landed implements handler.Target.
func (c *clickhouse) Landed(ctx context.Context, _ *handler.Table, batch *offsets.Batch) ([]coerce.Origin, error) {
	var origins []coerce.Origin
	for _, s := range c.servers {
		if err := c.reachSynced(ctx, tense, s); err != nil {
			return nil, err
		}
		if c.noEvidence() != "" {
			return nil, handler.ErrTableChanged
		}
		s.tables[0].rowsOf(batch.ID, func(r storedRow) { origins = append(origins, r.Origin) })
	}
	return origins, c.reply(ctx, tense)
}

// Census implements handler.Witness.
func (c *clickhouse) Census(ctx context.Context, shardID string, b *offsets.Batch, downstream bool) ([]handler.TableCount, error) {
	s := c.server(shardID)
	if err := c.reachSynced(ctx, calm, s); err != nil {
		return nil, err
	}
	var counts []handler.TableCount
	for i, t := range s.tables {
		count := handler.TableCount{Shard: shardID, Table: t.name, Expected: -1, Found: -1, Parts: -1}
		if i == 0 && c.positions {
			count.Found, count.Exact = 0, !c.replacing && !c.expires
			t.rowsOf(b.ID, func(storedRow) { count.Found++ })
		}
		if i == 0 || downstream {
			counts = append(counts, count)
		}
	}
	return counts, c.reply(ctx, calm)
}
