package sim

import (
	"fmt"
	"slices"
	"time"
)

// The chores here are ordinary work on a table. None loses or repeats a row by itself.

// chore does the work that a fault names, on one of a shard's tables.
func (c *clickhouse) chore(f fault, s *server, t *table) {
	tablePartition := c.rand.Int64N(c.tablePartitions)
	switch f {
	case changedSortingKey:
		c.changeSortingKey()
	case refilledTable:
		c.refill(t)
	case swappedTable:
		c.swap(s, t)
	case reattachedPartition:
		c.onlyLogsShow(s, t)
		c.reattach(t, tablePartition)
	case droppedPartition:
		c.dropPartition(t, tablePartition)
	case resetWindow:
		c.resetWindow(t)
		c.excuseTheTime()
	case hiddenWriter:
		c.onlyLogsShow(s, t)
		c.floodUnseen(s, t, c.window/4+c.rand.IntN(2*c.window))
	case addedView:
		c.addView()
	case changedView:
		c.changeView()
	default:
		c.dropView()
	}
}

// settled reports whether every replica has every part.
func (c *clickhouse) settled() bool {
	return !slices.ContainsFunc(c.servers, func(s *server) bool { return !s.synced(nil) })
}

// quiet reports whether an operator can copy rows without missing some that are on their way.
func (c *clickhouse) quiet() bool { return len(c.open) == 0 && c.settled() }

func everyPart(*part) bool { return true }

// refill is TRUNCATE, and an insert of a copy.
func (c *clickhouse) refill(t *table) {
	c.emptied(t)
	parts := t.remove(everyPart)
	t.tokens = nil
	c.attach(t, parts)
}

// emptied comes before a TRUNCATE. A replicated table numbers each table partition's blocks by themselves, so a gauge
// does not show that for one which had no rows.
func (c *clickhouse) emptied(t *table) {
	if c.replicated {
		c.allowPending(t, everyPart)
	}
}

// swap puts a copy in a table's place.
func (c *clickhouse) swap(s *server, t *table) {
	twin := c.newTable(t.name)
	twin.text, twin.modified = t.text, c.now
	c.attach(twin, t.parts)
	s.tables[slices.Index(s.tables, t)] = twin
	c.version++
}

// reattach is DETACH PARTITION and ATTACH PARTITION.
func (c *clickhouse) reattach(t *table, tablePartition int64) {
	c.attach(t, t.remove(func(p *part) bool { return p.tablePartition == tablePartition }))
}

func (c *clickhouse) dropPartition(t *table, tablePartition int64) {
	for _, p := range t.remove(func(p *part) bool { return p.tablePartition == tablePartition }) {
		c.allow(p.rows, missing)
	}
}

// resetWindow sets the window to 0 and back, which leaves nothing but its time. On a replicated table the
// setting is each replica's own, and the tokens in Keeper are only trimmed later.
func (c *clickhouse) resetWindow(t *table) {
	t.modified = c.now
	if !c.replicated {
		t.tokens = nil
	}
}

// floodUnseen uses up slots that the block numbers do not show: by asynchronous inserts, which are flushed as one
// part, or by blocks whose table partition is then dropped.
func (c *clickhouse) floodUnseen(s *server, t *table, slots int) {
	c.takeSlots(s, t, slots)
	c.attach(t, []*part{{tablePartition: strangers}})
	if c.logs == unflushedLogs {
		c.allowPending(t, everyPart)
	}
}

// addView is CREATE MATERIALIZED VIEW … POPULATE.
func (c *clickhouse) addView() {
	name := fmt.Sprint("db.view_", c.version)
	for _, s := range c.servers {
		t := c.newTable(name)
		t.modified = c.now
		c.attach(t, s.tables[0].parts)
		s.tables = append(s.tables, t)
	}
	c.version++
}

// changeView is a MODIFY QUERY that moves the last view's rows to other table partitions, where no token waits for them.
func (c *clickhouse) changeView() {
	for _, s := range c.servers {
		t := s.tables[len(s.tables)-1]
		t.text, t.tokens = t.text+1, nil
		c.alter(t)
	}
	c.version++
}

// changeSortingKey gives a column of the key another expression, so that a row no longer replaces its earlier self.
func (c *clickhouse) changeSortingKey() {
	c.sortingKey++
	c.version++
	for _, s := range c.servers {
		s.tables[0].text++
		c.alter(s.tables[0])
	}
}

func (c *clickhouse) dropView() {
	for _, s := range c.servers {
		s.tables = s.tables[:len(s.tables)-1]
	}
	c.version++
}

// addColumns adds columns to the target.
func (c *clickhouse) addColumns(count int) {
	c.extraColumns += int64(count)
	c.version++
	for _, s := range c.servers {
		c.alter(s.tables[0])
	}
	c.excuseTheTime()
}

// excuseTheTime notes a limit of the promise: an added column hides a change that was undone.
func (c *clickhouse) excuseTheTime() {
	if c.outcome.Faults[resetWindow] > 0 && c.extraColumns > 0 {
		for _, s := range c.servers {
			c.allowPending(s.tables[0], everyPart)
		}
	}
}

// onlyLogsShow comes before work that leaves no trace in a gauge. The promise leaves out the pending rows of a table
// without evidence, unless the part log has them, and has yet to be read for their replay.
func (c *clickhouse) onlyLogsShow(s *server, t *table) {
	c.allowPending(t, func(p *part) bool {
		if c.logs == noLogs || c.replicas > 1 || c.now < s.logsTrustedUntil {
			return true
		}
		return !slices.ContainsFunc(s.nodes[0].partLog.entries, func(e timed[partEntry]) bool {
			return e.entry.table == t.name && e.entry.number == p.number
		})
	})
}

// allowPending lets the pending batches' rows in some of a table's parts be repeated.
func (c *clickhouse) allowPending(t *table, pick func(*part) bool) {
	state := c.state()
	for _, p := range t.parts {
		if len(p.rows) == 0 {
			continue
		}
		b := state.Batch(p.rows[0].batch)
		if b != nil && (!b.Provable || c.noEvidence() != "" || c.transform || c.replicas > 1) && pick(p) {
			c.allow(p.rows, repeated)
		}
	}
}

// cutPower kills a server and the workers, and loses the parts of pending batches, which it had not synced.
func (c *clickhouse) cutPower(s *server, down time.Duration) {
	state := c.state()
	c.killWorkers()
	c.restart(s, s.nodes[0], c.chance(0.7), down)
	t := s.tables[0]
	t.parts = slices.DeleteFunc(t.parts, func(p *part) bool { return len(p.rows) > 0 && state.Batch(p.rows[0].batch) != nil && c.chance(0.7) })
}
