package coerce

import (
	"maps"
	"slices"

	"sluice/coerce/internal/column"
	"sluice/coerce/internal/debezium"
	"sluice/coerce/internal/value"
)

// Recall completes the rows of change events that rest on their key's earlier rows: those
// that lack a large value, and those whose place in the source's log is not known.
//
// Each takes after the row just before it by version, wherever that is: in the batch, in
// the table, or in a partition that is not yet loaded so far. A replay finds that row or
// its own, unless a later one has replaced both, and then it is replaced as well.
type Recall struct {
	result Result
	plan   *plan
	// slots are those that some row lacks.
	slots []int
	// wanted numbers the keys that matter, whose values are in keys.
	wanted map[string]int
	keys   []column.Column
	// moves each hold a delete and its handover, of keys that do not matter so far.
	moves []*Block
	// overtaking holds all the batch's keys, if it may replace rows that other partitions
	// have yet to use, up to overtakenMs.
	overtaking  map[string]bool
	overtakenMs int64

	// stored holds the table's rows, whose fetched columns are in table, and logged the messages' rows.
	table          *Block
	stored, logged []*known
}

// known is a row of a key that matters.
type known struct {
	block *Block
	row   int
	key   int
	// partition is -1 where the table does not tell.
	partition int32
	// at is its version, and rank orders the rows of one version.
	at   debezium.Position
	rank int
	debt *debt
	// own says that it is one of the batch's.
	own bool
	// deleted is, for a handover, the delete under the old key.
	deleted *known

	// before is the row that it takes after, twin an earlier one at its very place, heir
	// a later one that lends what those lack, and sources the rows that have its values.
	before, twin, heir *known
	sources            map[int]*known
}

// Recall returns nil unless some rows must be completed before they are sent.
func (r Result) Recall() *Recall {
	if r.Block == nil || len(r.Block.debts) == 0 {
		return nil
	}
	return r.newRecall()
}

// MayOvertake says that a row may replace large values which a change of key has yet to
// take along, and gives the timestamp of the last such row.
func (r Result) MayOvertake() (newestMs int64, may bool) { return r.replacesMs, r.replacesMs > 0 }

// RecallOvertaking is Recall for a batch that is loaded before some records of the time
// when partitions were added. Those may have had its keys.
func (r Result) RecallOvertaking(addedMs int64) *Recall {
	c := r.newRecall()
	c.overtaking, c.overtakenMs = map[string]bool{}, addedMs
	for row := range r.Block.Rows() {
		c.overtaking[r.Block.keyOf(row)] = true
	}
	c.slots = slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.slots, c.plan.recall.large))))
	return c
}

func (r Result) newRecall() *Recall {
	b := r.Block
	c := &Recall{result: r, plan: b.plan, wanted: map[string]int{}, keys: newBlock(b.plan).columns}
	slots := map[int]bool{}
	for _, d := range b.debts {
		if c.want(b, d.row); d.handover() {
			c.want(b, d.row-1)
		}
		for _, i := range d.slots {
			slots[i] = true
		}
	}
	c.slots = slices.Sorted(maps.Keys(slots))
	return c
}

func (c *Recall) want(b *Block, row int) {
	key := b.keyOf(row)
	if _, found := c.wanted[key]; found {
		return
	}
	c.wanted[key] = len(c.wanted)
	for _, i := range c.plan.recall.keys {
		c.keys[i].Copy(b.columns[i], row, row+1)
	}
}

// Lookup asks a table for every row that it still has of some keys, deleted or replaced.
type Lookup struct {
	// Keys has so many Rows.
	Keys []NativeColumn
	Rows int
	// Columns are those whose values are wanted.
	Columns []string
}

// StoredRow is a row of the answer to a Lookup. Those of one key come as they were inserted.
type StoredRow struct {
	// Key is the row of Lookup.Keys. Partition is -1 in a table without that column.
	Key       int
	Partition int32
	// Values are as ClickHouse's toString spells them, and nil for NULL.
	Values []*string
}

// Lookup forgets the answer to any earlier one.
func (c *Recall) Lookup() Lookup {
	c.stored, c.table = nil, &Block{columns: make([]column.Column, len(c.plan.slots))}
	l := Lookup{Rows: len(c.wanted)}
	for _, i := range c.plan.recall.keys {
		l.Keys = append(l.Keys, NativeColumn{Column: c.plan.columns[i], Data: c.keys[i].Data([][]byte{c.keys[i].Prefix(nil)})})
	}
	for _, i := range c.fetched() {
		// The server's text is not read by the settings for the messages' times.
		plain, _ := column.Compile(c.plan.columns[i].Type, column.Times{ServerZone: c.plan.columns[i].Zone})
		l.Columns, c.table.columns[i] = append(l.Columns, c.plan.columns[i].Name), plain.Make()
	}
	return l
}

func (c *Recall) fetched() []int {
	return slices.DeleteFunc(append(slices.Clone(c.slots), c.plan.recall.version, c.plan.recall.deleted), func(slot int) bool { return slot < 0 })
}

// Remember takes a row of the answer. A value that cannot be read back counts as empty.
func (c *Recall) Remember(row StoredRow) {
	context := column.Context{Arena: new(value.Arena), FirstRules: true}
	for n, i := range c.fetched() {
		if text := row.Values[n]; text == nil || !context.Try(c.table.columns[i], &value.Value{Kind: value.Cell, Text: *text}, false) {
			c.table.columns[i].AppendZero()
		}
	}
	c.stored = append(c.stored, &known{block: c.table, row: len(c.stored), key: row.Key, partition: row.Partition})
}

// Elsewhere says that a row which matters may be in another partition, and not in the
// table yet: its key was changed, or partitions were added. It gives the timestamp of the
// last record that may rest on one.
//
// The caller then gives what is not loaded up to that time to Trace and to Learn, in
// that order, and makes a new Lookup.
func (c *Recall) Elsewhere() (untilMs int64, needed bool) {
	untilMs, needed = c.overtakenMs, c.overtaking != nil
	for _, k := range slices.Concat(c.link()...) {
		d := k.debt
		if !k.own || d == nil {
			continue
		}
		// Nothing can be missing after a row that came earlier in the same partition.
		apart := k.before != nil && !d.moved && ((k.before.partition >= 0 && k.before.partition != k.partition) || k.before.at.Sent > k.at.Sent)
		if len(d.slots) > 0 && (d.handover() || apart || len(c.lacking(k)) > 0) {
			untilMs, needed = max(untilMs, d.timestampMs), true
		}
	}
	return untilMs, needed
}

// Trace takes the rows of the records that move a key. Where one end of a move matters,
// so does the other.
func (c *Recall) Trace(b *Block) {
	for _, d := range b.debts {
		if d.handover() {
			c.moves = append(c.moves, b.Select([]int{d.row - 1, d.row}))
		}
	}
	for before := -1; before != len(c.moves); {
		before = len(c.moves)
		c.moves = slices.DeleteFunc(c.moves, func(move *Block) bool {
			_, from := c.wanted[move.keyOf(0)]
			_, to := c.wanted[move.keyOf(1)]
			if from = from || c.overtaking[move.keyOf(0)]; from || to {
				c.want(move, 0)
				c.want(move, 1)
			}
			return from || to
		})
	}
}

// Learn keeps the rows of the keys that matter.
func (c *Recall) Learn(b *Block) {
	var rows []int
	for row := range b.Rows() {
		if _, found := c.wanted[b.keyOf(row)]; found {
			rows = append(rows, row)
		}
	}
	c.logged = append(c.logged, c.rowsOf(b.Select(rows), false)...)
}

func (c *Recall) rowsOf(b *Block, own bool) (rows []*known) {
	for row := range b.Rows() {
		key, found := c.wanted[b.keyOf(row)]
		if !found {
			continue
		}
		k := &known{block: b, row: row, key: key, partition: b.origins[row].partition, own: own}
		if debts := b.debtsIn(span{row, row + 1}); len(debts) > 0 {
			k.debt = &debts[0]
		}
		if last := len(rows) - 1; k.debt != nil && k.debt.handover() && last >= 0 && rows[last].row == row-1 {
			k.deleted = rows[last]
		}
		rows = append(rows, k)
	}
	return rows
}
