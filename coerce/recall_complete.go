package coerce

import (
	"cmp"
	"maps"
	"slices"

	"sluice/coerce/internal/column"
	"sluice/coerce/internal/debezium"
	"sluice/coerce/internal/value"
)

// histories gives each key's rows in the order in which they replace each other.
func (c *Recall) histories() [][]*known {
	all := make([][]*known, len(c.wanted))
	for rank, k := range slices.Concat(c.stored, c.logged, c.rowsOf(c.result.Block, true)) {
		k.rank, k.sources, k.before, k.twin = rank, map[int]*known{}, nil, nil
		if i := c.plan.recall.version; i >= 0 {
			cell, _ := k.block.columns[i].(column.Scalar).At(k.row)
			k.at = debezium.OfVersion(c.plan.ordering == byPosition, cell)
		}
		all[k.key] = append(all[k.key], k)
	}
	for _, rows := range all {
		// In the order of sending, a row that floats rises to the highest place so far.
		slices.SortStableFunc(rows, func(a, b *known) int { return cmp.Compare(a.at.Sent, b.at.Sent) })
		var highest debezium.Position
		for _, k := range rows {
			if k.at.ComparePlace(highest) > 0 {
				highest = k.at
			} else if k.debt != nil && k.debt.floats {
				k.at.Log, k.at.Step = highest.Log, highest.Step
			}
		}
		slices.SortFunc(rows, func(a, b *known) int { return cmp.Or(a.at.Compare(b.at), a.rank-b.rank) })
	}
	return all
}

// link returns the histories, having given each row the one that it takes after.
func (c *Recall) link() [][]*known {
	histories := c.histories()
	for _, rows := range histories {
		for i := 1; i < len(rows); i++ {
			k := rows[i]
			k.before = rows[i-1]
			switch moved := k.debt != nil && k.debt.moved; {
			case k.at.ComparePlace(k.before.at) == 0:
				k.twin = k.before
			case moved && k.before.at.ComparePlace(c.plan.handoverAt(k.at)) != 0, !moved && c.isDeleted(k.before):
				// What this key held before is another row's.
				k.before = nil
			}
		}
		c.distrust(rows)
	}
	for _, k := range slices.Concat(histories...) {
		// A handover that is sent again finds the old key deleted, by its first sending.
		if k.debt != nil && k.debt.handover() && (k.twin == nil || k.debt.floats) {
			if k.before = nil; k.deleted != nil {
				k.before = k.deleted.before
			}
		}
	}
	return histories
}

// distrust cuts the links to stored rows that another partition has overtaken. The rows
// between may be merged away, and the one that is left out of date.
func (c *Recall) distrust(rows []*known) {
	var last *known
	for _, k := range slices.Backward(rows) {
		switch {
		case c.isStored(k):
			last = cmp.Or(last, k)
		case last != nil && last.partition >= 0 && last.partition != k.partition && k.twin == nil && k.before != nil && c.isStored(k.before):
			k.before = nil
		}
	}
}

func (c *Recall) isDeleted(k *known) bool {
	if c.plan.recall.deleted < 0 {
		return false
	}
	cell, _ := k.block.columns[c.plan.recall.deleted].(column.Scalar).At(k.row)
	return len(cell) > 0 && cell[0] == 1
}

func (c *Recall) isStored(k *known) bool { return k.rank < len(c.stored) }

// source returns the row that holds a row's value for a slot, or nil if none is known.
func (c *Recall) source(k *known, slot int) *known {
	if k == nil || k.debt == nil || !slices.Contains(k.debt.slots, slot) {
		if k == nil || (slices.Contains(c.plan.recall.whole, slot) && column.IsEmpty(k.block.columns[slot], k.row)) {
			return nil
		}
		return k
	}
	if _, done := k.sources[slot]; !done {
		// Set first, so that versions which contradict each other end the search.
		k.sources[slot] = nil
		k.sources[slot] = cmp.Or(c.source(k.before, slot), c.source(k.twin, slot))
	}
	return k.sources[slot]
}

func (c *Recall) lacking(k *known) []int {
	return slices.DeleteFunc(slices.Clone(k.debt.slots), func(slot int) bool { return c.source(k, slot) != nil })
}

// Complete returns the result with its rows completed. A message whose value no row has
// is rejected, unless a later row replaces its own.
func (c *Recall) Complete() Result {
	result, b := c.result, c.result.Block
	result.Rejects, result.Changed = slices.Clone(result.Rejects), maps.Clone(result.Changed)
	owing, rejected := map[int]*known{}, map[Origin]bool{}
	histories := c.link()
	for _, rows := range histories {
		// heir is the nearest later row that is whole, and ownHeir says that the batch has one.
		var heir *known
		ownHeir := false
		for _, k := range slices.Backward(rows) {
			if k.own && k.debt != nil {
				owing[k.row] = k
			}
			switch {
			case k.debt == nil || k.debt.record == nil || len(c.lacking(k)) == 0:
				heir, ownHeir = k, ownHeir || k.own
			case !k.own:
			case heir == nil && c.settle(k, &result, rejected):
				heir, ownHeir = k, true
			case ownHeir:
				// In a replay, this is most often where its values went. It is replaced in the
				// same insert, so no later row can take after it.
				k.heir = heir
			}
		}
	}
	slices.SortStableFunc(result.Rejects, func(a, b Reject) int {
		return cmp.Or(cmp.Compare(a.Record.Topic, b.Record.Topic), cmp.Compare(a.Record.Partition, b.Record.Partition), cmp.Compare(a.Record.Offset, b.Record.Offset))
	})
	stands := func(row int) bool {
		o := b.Origin(row)
		return !rejected[Origin{o.Topic, o.Partition, o.Offset, 0}]
	}
	out, early := newBlock(c.plan), c.endangered(histories, stands)
	var next Origin
	for row := range b.Rows() {
		if !stands(row) {
			continue
		}
		if o := b.Origin(row); o.Row == 0 {
			next = o
		}
		for _, k := range append([]*known{cmp.Or(owing[row], &known{block: b, row: row})}, early[row]...) {
			c.copyRow(&out, k, next)
			next.Row++
		}
	}
	result.MultiRow = result.MultiRow || len(early) > 0
	result.Block = &out
	return result
}

const noEarlierRow = "the update left this large value alone, and no earlier row of its key has it; " +
	"load that row and redrive this one, or have Debezium take an incremental snapshot"

// settle deals with the values that no row has, and says whether the row stands.
func (c *Recall) settle(k *known, result *Result, rejected map[Origin]bool) bool {
	lacking := c.lacking(k)
	record := k.debt.record
	origin := Origin{record.Topic, record.Partition, record.Offset, 0}
	if i := slices.IndexFunc(lacking, func(slot int) bool { return !c.plan.slots[slot].lenient }); i >= 0 {
		if !rejected[origin] {
			result.Rejects = append(result.Rejects, Reject{*record, BadValue, c.plan.columns[lacking[i]].Name, noEarlierRow})
		}
		rejected[origin] = true
		return false
	}
	if result.Changed == nil {
		result.Changed = map[string]int{}
	}
	for _, slot := range lacking {
		result.Changed[c.plan.columns[slot].Name]++
	}
	return true
}

// endangered finds the handovers that are not loaded yet, and whose old key one of the
// batch's rows is about to take, as when two rows swap keys. Their values would be replaced
// before their turn, so they go along with that row. They are deleted rows, and come again.
func (c *Recall) endangered(histories [][]*known, stands func(row int) bool) map[int][]*known {
	var waiting, takers []*known
	for _, k := range slices.Concat(histories...) {
		if k.own && stands(k.row) {
			takers = append(takers, k)
		} else if !k.own && k.deleted != nil {
			waiting = append(waiting, k)
		}
	}
	early := map[int][]*known{}
	for _, first := range takers {
		for todo := []*known{first}; len(todo) > 0; todo = todo[1:] {
			waiting = slices.DeleteFunc(waiting, func(k *known) bool {
				taken := k.deleted.key == todo[0].key && k.deleted.at.Compare(todo[0].at) < 0
				if taken {
					early[first.row], todo = append(early[first.row], k), append(todo, k)
				}
				return taken
			})
		}
	}
	return early
}

// copyRow adds a message's row to a block, with its debt paid.
func (c *Recall) copyRow(out *Block, k *known, o Origin) {
	for i, col := range out.columns {
		switch marks := k.block.missing[i]; {
		case k.debt != nil && slices.Contains(k.debt.slots, i):
			if source := cmp.Or(c.source(k, i), c.source(k.heir, i)); source != nil {
				col.Copy(source.block.columns[i], source.row, source.row+1)
			} else {
				col.AppendZero()
			}
		case k.debt != nil && k.debt.floats && i == c.plan.recall.version:
			context := column.Context{Arena: new(value.Arena)}
			context.Put(col, new(k.at.Version(c.plan.ordering == byPosition, context.Arena)))
		default:
			if col.Copy(k.block.columns[i], k.row, k.row+1); k.row < len(marks) && marks[k.row] == 1 {
				out.markMissing(i, out.Rows())
			}
		}
	}
	out.endRow(o)
}
