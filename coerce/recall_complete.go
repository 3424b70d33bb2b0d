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
			cell, _ := k.columns[i].(column.Scalar).At(k.row)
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
			if k.before = rows[i-1]; k.at.ComparePlace(k.before.at) == 0 {
				k.twin = k.before
			}
		}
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

// source returns the row that holds a row's value for a slot, or nil if none is known.
func (c *Recall) source(k *known, slot int) *known {
	if k == nil || k.debt == nil || !slices.Contains(k.debt.slots, slot) {
		if k == nil || (slices.Contains(c.plan.recall.whole, slot) && column.IsEmpty(k.columns[slot], k.row)) {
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
	for _, rows := range c.link() {
		// heir is the nearest later row that is whole.
		var heir *known
		for _, k := range slices.Backward(rows) {
			if k.own && k.debt != nil {
				owing[k.row] = k
			}
			if k.debt == nil || k.debt.record == nil || c.settle(k, heir, &result, rejected) {
				heir = k
			}
		}
	}
	slices.SortStableFunc(result.Rejects, func(a, b Reject) int {
		return cmp.Or(cmp.Compare(a.Record.Topic, b.Record.Topic), cmp.Compare(a.Record.Partition, b.Record.Partition), cmp.Compare(a.Record.Offset, b.Record.Offset))
	})
	out := newBlock(c.plan)
	for row := range b.Rows() {
		if o := b.Origin(row); !rejected[Origin{o.Topic, o.Partition, o.Offset, 0}] {
			c.copyRow(&out, row, owing[row])
		}
	}
	result.Block = &out
	return result
}

const noEarlierRow = "the update left this large value alone, and no earlier row of its key has it; " +
	"load that row and redrive this one, or have Debezium take an incremental snapshot"

// settle deals with the values that no earlier row has, and says whether the row stands.
func (c *Recall) settle(k, heir *known, result *Result, rejected map[Origin]bool) bool {
	lacking := c.lacking(k)
	if len(lacking) == 0 || !k.own {
		return len(lacking) == 0
	}
	if heir != nil {
		for _, slot := range lacking {
			k.sources[slot] = c.source(heir, slot)
		}
		return true
	}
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

// copyRow adds one of the batch's rows to a block. K is nil unless it has a debt.
func (c *Recall) copyRow(out *Block, row int, k *known) {
	b := c.result.Block
	for i, col := range out.columns {
		switch marks := b.missing[i]; {
		case k != nil && slices.Contains(k.debt.slots, i):
			if source := c.source(k, i); source != nil {
				col.Copy(source.columns[i], source.row, source.row+1)
			} else {
				col.AppendZero()
			}
		case k != nil && k.debt.floats && i == c.plan.recall.version:
			context := column.Context{Arena: new(value.Arena)}
			context.Put(col, new(k.at.Version(c.plan.ordering == byPosition, context.Arena)))
		default:
			if col.Copy(b.columns[i], row, row+1); row < len(marks) && marks[row] == 1 {
				out.markMissing(i, out.Rows())
			}
		}
	}
	out.endRow(b.Origin(row))
}
