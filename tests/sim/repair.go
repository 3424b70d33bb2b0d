package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/coerce"
	"sluice/handler"
	"sluice/handler/audit"
	"sluice/handler/repair"
	"sluice/offsets"
)

func within(ranges []offsets.Range, o coerce.Origin) bool {
	return slices.ContainsFunc(ranges, func(r offsets.Range) bool {
		return r.Topic == o.Topic && r.Partition == o.Partition && r.Start <= o.Offset && o.Offset < r.End
	})
}

func (t *table) eachRow(each func(storedRow)) {
	for _, p := range t.parts {
		for _, r := range p.rows {
			each(r)
		}
	}
}

// deleteRows is a mutation. A part that it empties goes, and its token with it.
func (t *table) deleteRows(pick func(storedRow) bool) {
	t.remove(func(p *part) bool {
		had := len(p.rows)
		p.rows = slices.DeleteFunc(slices.Clone(p.rows), pick)
		return had > 0 && len(p.rows) == 0
	})
}

// scan reads the rows in some ranges, one table of one shard at a time.
func (c *clickhouse) scan(ctx context.Context, ranges []offsets.Range, each func(table int, r storedRow)) error {
	for _, s := range c.servers {
		for i := range len(s.tables) {
			if err := c.reachSynced(ctx, calm, s); err != nil {
				return err
			}
			s.tables[min(i, len(s.tables)-1)].eachRow(func(r storedRow) {
				if within(ranges, r.Origin) {
					each(i, r)
				}
			})
		}
	}
	return c.reply(ctx, calm)
}

// Reach implements repair.Tables.
func (c *clickhouse) Reach(ctx context.Context, ranges []offsets.Range) ([]repair.Reached, error) {
	var tables []repair.Reached
	for _, t := range c.servers[0].tables {
		tables = append(tables, repair.Reached{Name: t.name})
	}
	return tables, c.scan(ctx, ranges, func(table int, _ storedRow) { tables[min(table, len(tables)-1)].Rows++ })
}

// Batches implements repair.Tables.
func (c *clickhouse) Batches(ctx context.Context, r offsets.Range, each func(int64, offsets.BatchID)) error {
	return c.scan(ctx, []offsets.Range{r}, func(_ int, row storedRow) { each(row.Offset, row.batch) })
}

// Remove implements repair.Tables. A mutation that the server has taken runs whenever it likes.
func (c *clickhouse) Remove(ctx context.Context, ranges []offsets.Range, batches []offsets.BatchID) error {
	doomed := func(r storedRow) bool { return within(ranges, r.Origin) && slices.Contains(batches, r.batch) }
	for _, s := range c.servers {
		for _, t := range slices.Clone(s.tables) {
			if err := c.reachSynced(ctx, tense, s); err != nil {
				return err
			}
			if c.strikes(lateRequest, crucial) {
				c.errand(c.between(0, 10*deadline), func() { c.removeOld(t, doomed) })
				return errServerAway
			}
			c.removeOld(t, doomed)
			if err := c.reply(ctx, tense); err != nil {
				return err
			}
		}
	}
	return nil
}

// removeOld holds, at the moment of each removal, that no record is left with neither a row nor a dead letter.
// The ledger alone would excuse one that compaction takes later.
func (c *clickhouse) removeOld(t *table, doomed func(storedRow) bool) {
	var removed []coerce.Origin
	t.deleteRows(func(r storedRow) bool {
		if doomed(r) {
			removed = append(removed, r.Origin)
		}
		return doomed(r)
	})
	if !slices.ContainsFunc(c.servers, func(s *server) bool { return s.tables[0] == t }) || len(c.outcome.Halts) > 0 || c.struck(droppedPartition, powerCut) {
		return
	}
	copies := c.copies(0)
	for _, o := range removed {
		lettered := slices.ContainsFunc(c.own.letters, func(l handler.Letter) bool {
			return l.LoadedBy == 0 && l.Record.Partition == o.Partition && l.Record.Offset == o.Offset
		})
		if copies[o] == 0 && !lettered && c.options.OnDoubt != handler.DoubtToken {
			c.violate("partition %d offset %d is LOST: a repair removed its only row", o.Partition, o.Offset)
		}
	}
}

// audited is the table as an audit reads it.
type audited struct{ *clickhouse }

func (a audited) Inspect(ctx context.Context) (*handler.Table, audit.Traits, error) {
	table, err := a.Describe(ctx)
	return table, audit.Traits{HasTopic: true}, err
}

func (a audited) Rows(ctx context.Context, r offsets.Range, each func(offset int64, row uint32)) error {
	return a.scan(ctx, []offsets.Range{r}, func(table int, row storedRow) {
		if table == 0 {
			each(row.Offset, row.Row)
		}
	})
}

func (audited) Count(context.Context) (int64, error) {
	return 0, errors.New("a table with positions is not counted")
}

// arrangeRepair has a person reload the topic or, after some damage, run audit --fix. Copies of either may run at once.
func (w *world) arrangeRepair(when time.Duration, fix bool) {
	c := w.clickhouse
	if !c.positions || c.replacing {
		return
	}
	if len(c.own.writes) == 0 {
		w.errand(when, func() { w.arrangeRepair(time.Second, fix) })
		return
	}
	c.repairs = true
	if fix {
		// An audit of an older state would not look as far as the damage.
		w.enabled[staleReplica] = false
		w.damage()
	}
	// A setting that takes other messages turns rows into dead letters, or back.
	mended := w.chance(0.5)
	for i := range 1 + w.rand.IntN(2) {
		w.errand(w.between(0, time.Duration(i)*deadline), func() {
			w.supervise(fmt.Sprint("repair-", i), true, func(ctx context.Context, p *process) error {
				err := w.repair(ctx, w.pipeline(p, w.strict != mended), fix)
				if errors.Is(err, offsets.ErrRepairOvertaken) {
					return handler.ErrRestart
				}
				return err
			})
		})
	}
}

func (w *world) repair(ctx context.Context, p *handler.Pipeline, fix bool) error {
	if !fix {
		_, err := repair.Run(ctx, p, repair.Request{Name: "reload", From: handler.Point{Kind: handler.Earliest}}, agree)
		return err
	}
	auditor := audit.Auditor{
		Pipeline: pipelineName, Codec: p.Codec, Kafka: p.Kafka, Store: p.Store, Target: audited{w.clickhouse}, DeadLetters: p.DeadLetters,
		Runtime: p.Runtime, Log: p.Log, Patience: progressEnd,
	}
	_, err := auditor.Fix(ctx, audit.Request{}, p, agree)
	return err
}

// damage deletes some settled rows from the table alone, and repeats others in it and in its views' targets.
func (w *world) damage() {
	c := w.clickhouse
	var settled []offsets.Range
	for _, p := range w.state().Partitions {
		settled = append(settled, p.Settled().Of(p.Key)...)
	}
	for _, s := range c.servers {
		var twice []storedRow
		s.tables[0].deleteRows(func(r storedRow) bool {
			record := w.kafka.record(r.Topic, r.Partition, r.Offset)
			if !within(settled, r.Origin) || record.damaged || w.chance(0.6) {
				return false
			}
			record.damaged = true
			if w.chance(0.5) {
				twice = append(twice, r)
				return false
			}
			return true
		})
		for i := 0; len(twice) > 0 && i < len(s.tables); i++ {
			c.attach(s.tables[i], []*part{{rows: twice}})
		}
		w.tracef("damage on %s, which repeats %v", s.id, twice)
	}
}

// excuseDamage lets damage stay where Kafka no longer has the record to mend it with, or where a person gave up a batch.
// And a letter stays open if compaction takes its record between two tries at loading it again.
func (w *world) excuseDamage() {
	for _, l := range w.kafka.logs {
		for offset, r := range l.records {
			if r.damaged && (r.removed || int64(offset) < l.first || r.excused) {
				missing(&r.fate)
				repeated(&r.fate)
			}
			r.alsoLetter = r.alsoLetter || r.removed && w.clickhouse.repairs
		}
	}
	if w.state().Repairing() {
		w.violate("a repair is unfinished, though its command has succeeded")
	}
}
