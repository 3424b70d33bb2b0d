package coerce

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"sluice/coerce/internal/column"
	"sluice/coerce/internal/value"
)

// Block is rows, column by column. Stamp aside, it is safe for concurrent use.
type Block struct {
	plan    *plan
	columns []column.Column
	// missing has a byte for each row of a column with a default, but may leave out
	// zeros at the end.
	missing [][]byte
	origins []origin
	topics  []string
	// debts are in the order of their rows, and owed is the sum of their sizes.
	debts []debt
	owed  int
}

// origin is an Origin without a pointer for the collector to follow.
type origin struct {
	offset     int64
	partition  int32
	row, topic uint32
}

const originSize = 24

func newBlock(p *plan) Block {
	b := Block{plan: p, columns: make([]column.Column, len(p.slots)), missing: make([][]byte, len(p.slots))}
	for i := range p.slots {
		b.columns[i] = p.slots[i].Make()
	}
	return b
}

// Rows is the number of rows.
func (b *Block) Rows() int { return len(b.origins) }

// Origin tells where a row came from.
func (b *Block) Origin(row int) Origin {
	o := b.origins[row]
	return Origin{b.topics[o.topic], o.partition, o.offset, o.row}
}

// endRow counts a row that every column has.
func (b *Block) endRow(o Origin) {
	var topic int
	if n := len(b.origins); n > 0 && b.topics[b.origins[n-1].topic] == o.Topic {
		topic = int(b.origins[n-1].topic)
	} else if topic = slices.Index(b.topics, o.Topic); topic < 0 {
		topic, b.topics = len(b.topics), append(b.topics, strings.Clone(o.Topic))
	}
	b.origins = append(b.origins, origin{o.Offset, o.Partition, o.Row, uint32(topic)})
}

func (b *Block) markMissing(slot, row int) {
	marks := b.missing[slot]
	b.missing[slot] = append(append(marks, make([]byte, row-len(marks))...), 1)
}

func (b *Block) truncate(rows int) {
	b.truncateDebts(rows)
	for i, col := range b.columns {
		col.Truncate(rows)
		b.missing[i] = b.missing[i][:min(rows, len(b.missing[i]))]
	}
	if b.origins = b.origins[:rows]; rows == 0 {
		b.topics = b.topics[:min(len(b.topics), 1)]
	}
}

// span is the rows from one up to another.
type span struct{ from, to int }

// copy adds some of the rows of a block with the same plan.
func (b *Block) copy(src *Block, spans ...span) {
	b.copyDebts(src, spans)
	for i, col := range b.columns {
		row, marks := b.Rows(), src.missing[i]
		for _, s := range spans {
			col.Copy(src.columns[i], s.from, s.to)
			for at := s.from; at < min(s.to, len(marks)); at++ {
				if marks[at] == 1 {
					b.markMissing(i, row+at-s.from)
				}
			}
			row += s.to - s.from
		}
	}
	for _, s := range spans {
		for row := s.from; row < s.to; row++ {
			b.endRow(src.Origin(row))
		}
	}
}

func (b *Block) size() (used, held int) {
	used, held = column.Sizes(b.columns)
	return used + originSize*len(b.origins), held + originSize*cap(b.origins)
}

// Select returns a block of these rows, which must ascend. It has b's stamp.
func (b *Block) Select(rows []int) *Block {
	var spans []span
	for _, row := range rows {
		if last := len(spans) - 1; last >= 0 && spans[last].to == row {
			spans[last].to++
		} else {
			spans = append(spans, span{row, row + 1})
		}
	}
	out := newBlock(b.plan)
	out.origins = make([]origin, 0, len(rows))
	out.copy(b, spans...)
	return &out
}

// Stamp fills _batch and _batch_time, which are known only once the batch is planned.
func (b *Block) Stamp(batch uint64, planned time.Time) {
	for _, i := range b.plan.filled {
		from, col := b.plan.slots[i].source, b.columns[i]
		if (from != fromBatch && from != fromBatchTime) || b.Rows() == 0 {
			continue
		}
		col.Truncate(0)
		c := column.Context{Arena: new(value.Arena), Lenient: true}
		c.Put(col, from.stampValue(batch, planned))
		for col.Len() < b.Rows() {
			col.Copy(col, 0, min(col.Len(), b.Rows()-col.Len()))
		}
	}
}

// Cells gives access to the values of a column of scalars, to route by.
func (b *Block) Cells(name string) (Cells, error) {
	i := slices.IndexFunc(b.plan.columns, func(c Column) bool { return c.Name == name })
	if i < 0 {
		return Cells{}, fmt.Errorf("the column %q is not among those that are sent", name)
	}
	scalar, ok := b.columns[i].(column.Scalar)
	if !ok || b.plan.slots[i].Family >= column.Tuples {
		return Cells{}, fmt.Errorf("the column %q has the type %s, which is not a scalar", name, b.plan.columns[i].Type)
	}
	return Cells{Type: b.plan.slots[i].Bare, At: scalar.At}, nil
}

// Cells reads one column's values.
type Cells struct {
	// Type is the column's type without Nullable and LowCardinality.
	Type string
	// At returns a value's Native bytes, or a String's without their length.
	At func(row int) (value []byte, null bool)
}

// Native returns the columns as they go on the wire, in the builder's order.
func (b *Block) Native() []NativeColumn {
	out := make([]NativeColumn, len(b.columns))
	for i, col := range b.columns {
		out[i] = NativeColumn{Column: b.plan.columns[i]}
		if prefix := col.Prefix(nil); len(prefix) > 0 {
			out[i].Data = [][]byte{prefix}
		}
		out[i].Data = col.Data(out[i].Data)
		if marks := b.missing[i]; out[i].HasDefault {
			out[i].Missing = [][]byte{marks, make([]byte, b.Rows()-len(marks))}
		}
	}
	return out
}

// NativeColumn is one column of a Native block.
type NativeColumn struct {
	Column
	// Data, joined, is the column's serialization prefix and then its values.
	Data [][]byte
	// Missing, joined, has one byte for each row: 1 where the server must compute
	// the default. It is nil unless HasDefault.
	Missing [][]byte
}
