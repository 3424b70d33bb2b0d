package sim

import (
	"sluice/coerce"
	"sluice/offsets"
)

// fate is what a person's decisions, or Kafka's, have changed about the rule that
// a record is in the table once or has a dead letter.
type fate struct {
	// excused: it may be missing. alsoLetter: it may have rows and a letter.
	excused, alsoLetter bool
	// owed more copies must be there, and spare more may be.
	owed, spare int
	// damaged: somebody deleted or repeated its row, for a repair to mend.
	damaged bool
}

func missing(f *fate) { f.excused = true }

func repeated(f *fate) { f.spare, f.alsoLetter = f.spare+1, true }

// allow changes the fate of some rows' records.
func (w *world) allow(rows []storedRow, change func(*fate)) {
	for _, r := range rows {
		change(&w.kafka.record(r.Topic, r.Partition, r.Offset).fate)
	}
}

func (w *world) each(ranges []offsets.Range, change func(*fate)) {
	for _, r := range ranges {
		for offset := r.Start; offset < r.End; offset++ {
			change(&w.kafka.record(r.Topic, r.Partition, offset).fate)
		}
	}
}

// audit compares every record with the tables, by its identity.
func (w *world) audit() {
	c, state := w.clickhouse, w.state()
	w.excuseDamage()
	lettered := map[coerce.Origin]bool{}
	for _, l := range c.own.letters {
		lettered[coerce.Origin{Topic: l.Record.Topic, Partition: l.Record.Partition, Offset: l.Record.Offset}] = l.LoadedBy == 0
	}
	for i, t := range c.servers[0].tables {
		copies := c.copies(i)
		for _, l := range w.kafka.logs {
			for offset, r := range l.records {
				origin := coerce.Origin{Topic: l.key.Topic, Partition: l.key.Partition, Offset: int64(offset)}
				// A start of "earliest" moves with retention until the first plan.
				r.excused = r.excused || origin.Offset < l.first && origin.Offset < w.firstPlanned(l.key)
				if problem := r.judge(origin, copies, lettered[origin], c.replacing && i == 0); problem != "" {
					w.violate("%s: %s offset %d (%c) %s", t.name, l.key, offset, r.kind, problem)
				}
			}
		}
	}
	if !c.stateAlone {
		w.auditHistory(state)
	}
}

// firstPlanned is the first offset that was ever planned of a partition.
func (w *world) firstPlanned(key offsets.Key) int64 {
	for _, write := range w.clickhouse.own.writes {
		if state, err := offsets.Decode(pipelineName, write.rows); err == nil {
			if b := state.Holder(offsets.Live, key); b != nil {
				part, _ := b.Part(key)
				return part.Start
			}
		}
	}
	return offsets.Endless
}

// copies counts each row of one of the tables, over all shards.
func (c *clickhouse) copies(index int) map[coerce.Origin]int {
	copies := map[coerce.Origin]int{}
	for _, s := range c.servers {
		type key struct {
			coerce.Origin
			tablePartition int64
			sortingKey     uint64
		}
		merged := map[key]bool{}
		for _, p := range s.tables[index].parts {
			for _, r := range p.rows {
				at := key{r.Origin, p.tablePartition, p.sortingKey}
				if !merged[at] {
					copies[r.Origin]++
				}
				if c.replacing && index == 0 {
					merged[at] = true
				}
			}
		}
	}
	return copies
}

// judge says what is wrong with a record's rows and letter, or "".
func (r *record) judge(origin coerce.Origin, copies map[coerce.Origin]int, lettered, collapses bool) string {
	rejectable := r.kind == bad || r.kind == poison || r.kind == iffy || r.kind == barred
	if lettered && !rejectable && !r.alsoLetter {
		return "is good, but has a dead letter"
	}
	if r.kind.rows() == 0 {
		switch {
		case copies[origin] > 0:
			return "should have no row, but has"
		case rejectable && !lettered && !r.excused:
			return "is LOST: it has no dead letter"
		}
	}
	least, most := 1+r.owed, 1+r.owed+r.spare
	if collapses || r.kind == iffy || r.kind == barred || r.alsoLetter {
		least = 1
	}
	for row := range r.kind.rows() {
		origin.Row = uint32(row)
		switch n := copies[origin]; {
		case n > most:
			return "is REPEATED"
		// Where rows collapse, a redrive of such a letter leaves the one row.
		case lettered && n > 0 && !r.alsoLetter && !collapses && r.owed+r.spare == 0:
			return "is REPEATED: it has a row and a dead letter"
		case !lettered && n < least && !r.excused:
			return "is LOST"
		}
	}
	return ""
}

// auditHistory checks that the history has each batch, by checking that their
// ranges cover what the state calls loaded.
func (w *world) auditHistory(state *offsets.State) {
	unrecorded := map[offsets.Key]offsets.Intervals{}
	for _, p := range state.Partitions {
		unrecorded[p.Key] = p.Loaded
	}
	for _, entries := range [][]offsets.Entry{w.clickhouse.own.history, state.Journal} {
		for _, e := range entries {
			for _, r := range e.Ranges {
				if e.Kind == offsets.EntryBatch {
					unrecorded[r.Key] = unrecorded[r.Key].Without(r.Interval)
				}
			}
		}
	}
	for _, p := range state.Partitions {
		if left := unrecorded[p.Key]; len(left) > 0 {
			w.violate("the history lacks %s %v", p.Key, left)
		}
	}
}
