package coerce

import (
	"fmt"
	"slices"

	"sluice/coerce/internal/column"
	"sluice/coerce/internal/value"
)

// slot is a column and what the row in hand has for it.
type slot struct {
	// seen is the serial of the last row that had a field for it.
	seen uint64
	// text or words is the column, if it is a String or a LowCardinality(String).
	text  *column.String
	words *column.Dictionary
	col   column.Column
	index int
	// value is the best field so far. It is nil if that was stored at once.
	value *value.Value
	rank  rank
	// twice says that another field, as good, had another value.
	twice bool
	// absent is the serial of the last row that gave it no value.
	absent uint64
	// hollow is the serial of the last row whose elements had nothing for it, and full
	// that of the last row before which had a field.
	hollow, full uint64
	lost         column.Losses
}

// use gives a slot its column.
func (w *worker) use(i int, col column.Column) {
	s := &w.slots[i]
	s.col, s.words = col, nil
	if lenient := w.plan.slots[i].lenient; lenient != w.context.Lenient {
		s.col = column.WithMode(col, lenient)
	}
	s.text, _ = col.(*column.String)
	if words, ok := col.(*column.Dictionary); ok && words.IsText() {
		s.words = words
	}
}

// rowState is the row in hand.
type rowState struct {
	serial uint64
	// waiting lists the slots that have a value to store, and found counts those
	// and the ones that have stored theirs.
	waiting []int
	found   int
	matched bool
	// overtaken says that a slot stored a field at once, and then met another.
	overtaken bool
	// quiet says that fields which match nothing are not unknown.
	quiet     bool
	unmatched value.List
	// owed lists the slots that a Recall must fill.
	owed []int
	exploding
}

// begin starts a row, with what comes from outside it.
func (w *worker) begin(event *value.Value) {
	w.newRow()
	if len(w.plan.facts.children) > 0 {
		w.bindFacts(event)
	}
}

func (w *worker) newRow() {
	w.rowState = rowState{serial: w.serial + 1, waiting: w.waiting[:0]}
	if w.plan.collects {
		w.unmatched = w.writer.arena.List(value.Object)
	}
}

// finish stores what the slots wait with, and completes the other columns.
func (w *worker) finish() error {
	if err := w.admit(); err != nil {
		return err
	}
	w.context.Spent += w.plan.width
	for _, i := range w.waiting {
		s := &w.slots[i]
		if w.change.partial && w.owe(s) {
			continue
		}
		// A lenient column keeps the first of the two.
		if s.twice {
			if !w.plan.slots[i].lenient {
				return w.badColumn(i, BadValue, "the message has two different values for it")
			}
			w.context.Lose(column.Replaced)
		}
		if !w.store(s, s.value) && !w.forgo(s) {
			return w.badValue(i)
		}
	}
	if w.found < len(w.plan.bound) {
		for _, i := range w.plan.bound {
			if s := &w.slots[i]; s.seen != w.serial && !w.lack(s) {
				return w.badValue(i)
			}
		}
	}
	if err := w.fill(); err != nil {
		return err
	}
	for _, group := range w.plan.nested {
		if err := w.align(group); err != nil {
			return err
		}
	}
	if w.context.Over() {
		return w.overLimit()
	}
	w.noteNews()
	if w.change.side != "" {
		w.noteDebt()
	}
	w.block.endRow(Origin{w.record.Topic, w.record.Partition, w.record.Offset, uint32(w.block.Rows() - w.first)})
	return nil
}

// admit rejects a row that has nothing for the table, or is one too many.
func (w *worker) admit() error {
	if rows := w.block.Rows() - w.first; rows > 0 {
		if err := w.checkRows(rows); err != nil {
			return err
		}
		w.foldLosses()
	}
	if w.plan.needsKey {
		if err := w.needKey(); err != nil {
			return err
		}
	}
	switch {
	case w.matched || (w.tombstone && w.keyFound()) || (!w.tombstone && !w.plan.needsMatch):
		return nil
	case w.plan.codec.options.UnmatchedColumn != "" && w.unmatched.Value != nil && w.unmatched.Len() > 0:
		return nil
	case len(w.plan.columns) == 0:
		// Only a proposal has no columns, and it wants every field.
		return nil
	case w.tombstone:
		return Rejectf(NoMatch, "no field of the tombstone's key matches any column; add a _key column, or map one to _key in SLUICE_COLUMN_PATHS")
	}
	// The fields may be just what new columns are for.
	w.noteNews()
	return Rejectf(NoMatch, "no field matches any column; check the names, SLUICE_COLUMN_PATHS and SLUICE_ENVELOPE")
}

// store adds a value to a slot's column. It is false for one that rejects the message.
func (w *worker) store(s *slot, v *value.Value) bool {
	o := s.col.Append(v, &w.context)
	return (o == column.Stored && !w.context.Noted) || w.settle(s, v, o)
}

func (w *worker) settle(s *slot, v *value.Value, o column.Outcome) bool {
	o = w.context.Settle(s.col, o)
	if o == column.Missing {
		w.leave(s)
		if s.seen == w.serial && w.missesNull(s) {
			w.context.NoteZero(w.block.columns[s.index], v)
		}
	}
	w.noteLosses(s.index)
	return o != column.Failed
}

// lack completes a slot for which the row has no field. It is false as store is.
func (w *worker) lack(s *slot) bool {
	if p := &w.plan.slots[s.index]; p.fallback != fromField {
		return w.store(s, w.valueOf(p.fallback, p.Family))
	}
	w.leave(s)
	return true
}

// leave adds a row that has no value.
func (w *worker) leave(s *slot) {
	s.col.AppendZero()
	if s.absent = w.serial; w.plan.columns[s.index].HasDefault {
		w.block.markMissing(s.index, w.block.Rows())
	}
}

// fill completes the columns that take no field.
func (w *worker) fill() error {
	for _, i := range w.plan.filled {
		s, p := &w.slots[i], &w.plan.slots[i]
		var v *value.Value
		switch p.source {
		case fromBatch, fromBatchTime:
			s.col.AppendZero()
			continue
		case fromConstant:
			v = &p.constant
		case fromKey:
			w.spare = w.wholeKey(p)
			v = &w.spare
		case fromUnmatched:
			v = w.unmatched.Value
		default:
			v = w.valueOf(p.source, p.Family)
		}
		losses := len(w.losses)
		if !w.store(s, v) || (len(w.losses) > losses && w.losses[losses].Losses[column.Replaced] > 0 && p.source.isPosition()) {
			return w.badValue(i)
		}
	}
	return nil
}

// align gives the arrays of a Nested column one length, as the server demands.
// Lenient arrays that differ all become empty, and an absent one is filled with zeros. If
// that one has a DEFAULT, it must give the right length, or the server refuses the row.
func (w *worker) align(group []int) error {
	row, length, first := w.block.Rows(), 0, -1
	lenient := !slices.ContainsFunc(group, func(i int) bool { return !w.plan.slots[i].lenient })
	for _, i := range group {
		s := &w.slots[i]
		n := w.block.columns[i].(*column.Array).Elements(row)
		switch {
		case s.absent == w.serial:
		case first < 0:
			first, length = i, n
		case n != length && !lenient:
			return w.badColumn(i, BadValue, fmt.Sprintf("it has %d elements and %q has %d, but the arrays of a Nested column must be of one length", n, w.plan.columns[first].Name, length))
		case n != length:
			length = 0
		}
	}
	for _, i := range group {
		s := &w.slots[i]
		if array := w.block.columns[i].(*column.Array); array.Elements(row) != length {
			array.Truncate(row)
			if !array.AppendZeros(length, &w.context) {
				return w.overLimit()
			}
			if s.absent != w.serial {
				w.context.Lose(column.Replaced)
				w.noteLosses(i)
			}
		}
	}
	return nil
}

func (w *worker) badValue(slot int) error {
	if w.context.Fault.OutOfRange {
		return w.badColumn(slot, OutOfRange, w.context.Fault.String())
	}
	return w.badColumn(slot, BadValue, w.context.Fault.String())
}

func (w *worker) badColumn(slot int, cause Cause, reason string) error {
	if row := w.block.Rows() - w.first; row > 0 {
		reason = fmt.Sprintf("in row %d of the message, %s", row+1, reason)
	}
	return &BadMessage{cause, w.plan.columns[slot].Name, reason}
}
