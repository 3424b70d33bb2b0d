package coerce

import (
	"encoding/binary"
	"slices"
	"sort"

	"sluice/coerce/internal/column"
	"sluice/coerce/internal/debezium"
	"sluice/coerce/internal/value"
)

// recallPlan is how a plan finds the earlier rows of a key. Without keys it cannot.
type recallPlan struct {
	keys []int
	// version is the slot by which the table orders a key's rows, and deleted one that
	// marks a delete. Either may be -1.
	version, deleted int
	// large lists the slots that may be fed by a large value, and whole those of them
	// that hold all of one, and so are never empty then.
	large, whole []int
	handsOver    bool
	// floats says that the table orders rows by a position, which Recall may raise.
	floats bool
}

func (p *plan) planRecall() {
	r := recallPlan{version: -1, deleted: -1}
	if n := p.facts.below["_deleted"]; n != nil && len(n.slots) > 0 && p.slots[n.slots[0]].Family <= column.Integers {
		r.deleted = n.slots[0]
	}
	for i, col := range p.columns {
		switch {
		case col.Role == KeyRole && p.slots[i].Family >= column.Tuples:
			return
		case col.Role == KeyRole:
			r.keys = append(r.keys, i)
		case col.Role == VersionRole && p.slots[i].Family < column.Tuples:
			r.version = i
		}
	}
	var visit func(n *node, depth int)
	visit = func(n *node, depth int) {
		for _, i := range n.slots {
			family := p.slots[i].Family
			if whole := depth == 1 && family >= column.Strings; p.columns[i].Role == NoRole && (whole || depth > 1) {
				if r.large = append(r.large, i); whole {
					r.whole = append(r.whole, i)
				}
			}
		}
		for _, c := range n.children {
			visit(c.node, depth+1)
		}
	}
	visit(p.root, 0)
	r.floats = len(r.keys) > 0 && p.ordering != byOffset && slices.Contains(p.facts.below["_version"].slots, r.version)
	r.handsOver = r.floats && len(r.large) > 0 && r.deleted >= 0 && p.explode == nil
	p.recall = r
}

// debt is what a row lacks until a Recall has completed it.
type debt struct {
	row int
	// slots take their values from the key's row before.
	slots []int
	// floats says that its version must be raised, and moved that its key was another.
	floats, moved bool
	// record is for the reject, should no row have the values. It is nil for a handover,
	// which takes what there is from the key of the row before it.
	record      *Record
	timestampMs int64
}

func (d *debt) handover() bool { return d.record == nil && len(d.slots) > 0 }

// debtBytes is what a row that lacks values is taken to grow by, towards a batch's bound.
const debtBytes = 16 << 10

func (d *debt) size() int {
	switch {
	case d.record != nil:
		return debtBytes + d.record.footprint()
	case d.handover():
		return debtBytes
	default:
		return 0
	}
}

// owe leaves a slot open, if its value is a placeholder that a Recall can replace.
func (w *worker) owe(s *slot) bool {
	if s.value.Hint != value.Unchanged || len(w.plan.recall.keys) == 0 || w.plan.columns[s.index].Role != NoRole {
		return false
	}
	s.col.AppendZero()
	s.absent, w.owed = w.serial, append(w.owed, s.index)
	return true
}

// noteDebt comes just before the row in hand ends.
func (w *worker) noteDebt() {
	if w.plan.recall.handsOver && w.change.connector == debezium.PostgreSQL {
		w.replacesMs = max(w.replacesMs, w.record.TimestampMs)
	}
	// Without the time of sending, a change that is loaded again would pass later ones.
	floats := w.change.floats && w.plan.recall.floats && (w.plan.ordering == byPosition || w.change.position.Log == 0)
	d := debt{row: w.block.Rows(), slots: w.owed, floats: floats, timestampMs: w.record.TimestampMs}
	switch {
	case w.change.handover:
		d.slots = w.plan.recall.large
	case len(d.slots) > 0:
		d.record, d.moved = new(w.record.Clone()), w.record.header(oldKeyHeader) != nil
	case !floats:
		return
	}
	w.block.addDebt(d)
	w.context.Spent += d.size()
}

func (b *Block) addDebt(d debt) { b.debts, b.owed = append(b.debts, d), b.owed+d.size() }

// debtsIn lists the debts of some rows.
func (b *Block) debtsIn(s span) []debt {
	from := sort.Search(len(b.debts), func(i int) bool { return b.debts[i].row >= s.from })
	to := sort.Search(len(b.debts), func(i int) bool { return b.debts[i].row >= s.to })
	return b.debts[from:to]
}

// copyDebts comes before the rows are added.
func (b *Block) copyDebts(src *Block, spans []span) {
	row := b.Rows()
	for _, s := range spans {
		for _, d := range src.debtsIn(s) {
			d.row += row - s.from
			b.addDebt(d)
		}
		row += s.to - s.from
	}
}

func (b *Block) truncateDebts(rows int) {
	for last := len(b.debts) - 1; last >= 0 && b.debts[last].row >= rows; last-- {
		b.owed -= b.debts[last].size()
		b.debts = slices.Delete(b.debts, last, last+1)
	}
}

// keyOf spells the values by which the table tells a row from others.
func (b *Block) keyOf(row int) string {
	var key []byte
	for _, i := range b.plan.recall.keys {
		cell, null := b.columns[i].(column.Scalar).At(row)
		if key = append(binary.AppendUvarint(key, uint64(len(cell))), cell...); null {
			key = append(key, 0)
		}
	}
	return string(key)
}
