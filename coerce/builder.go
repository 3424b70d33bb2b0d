package coerce

import (
	"context"
	"errors"
	"math"

	"sluice/coerce/internal/column"
)

// Builder collects the rows of one batch. One goroutine uses it at a time.
type Builder struct {
	main *worker
	// helpers decode the later shares of a large Add, and are empty between calls.
	helpers []*worker
	// peak is the size of the largest batch so far.
	peak int
}

// maxSize keeps the offsets in a column within 32 bits.
const maxSize = 3 << 30

// Add is Take without a bound, which itself fetches whatever is Missing. A message
// is loaded whole or rejected whole, and rows keep the order of their records.
//
// An error is no fault of any message: a schema could not be fetched, say. It
// wraps the cause, and the builder must be Reset.
func (b *Builder) Add(records []Record) error {
	for {
		taken, err := b.Take(records, Bound{math.MaxInt, maxSize})
		records = records[taken:]
		missing, ok := errors.AsType[*Missing](err)
		switch {
		case err == nil && len(records) > 0:
			return errors.New("a batch has grown past 3 GiB; lower SLUICE_BATCH_BYTES")
		case !ok:
			return err
		}
		if err := missing.Fetch(context.Background()); err != nil {
			return records[0].failed(err)
		}
	}
}

// Rows is the number of rows so far.
func (b *Builder) Rows() int { return b.main.block.Rows() }

// Size is the number of bytes that the rows and rejects so far take.
func (b *Builder) Size() int { return b.main.size() }

// Result returns what the records became. It is good until the next Add, Take or Reset.
func (b *Builder) Result() Result {
	w := b.main
	r := Result{
		Block: &w.block, Rejects: w.rejects, Empty: w.empty, Filtered: w.leftOut, MultiRow: w.multiRow,
		UnknownFields: w.context.Unknown, NewColumns: w.news.columns(),
	}
	for i := range w.slots {
		if n := w.slots[i].lost[column.Replaced]; n > 0 {
			if r.Changed == nil {
				r.Changed = map[string]int{}
			}
			r.Changed[w.plan.columns[i].Name] = n
		}
	}
	return r
}

// Reset empties the builder and keeps its buffers.
func (b *Builder) Reset() {
	used, held := b.main.block.size()
	// Each column keeps room for its own largest batch. When now one column is large
	// and now another, or a huge message was rolled back, that is more than any needs.
	const slack = 4 << 20
	if b.peak = max(b.peak, used); held > b.peak+b.peak/2+slack {
		b.main, b.helpers = newWorker(b.main.plan), nil
		return
	}
	b.main.reset()
}

// Result is what some records became.
type Result struct {
	Block   *Block
	Rejects []Reject
	// Empty counts the messages that gave no row, such as tombstones. Filtered is
	// how many of those Options.Match left out.
	Empty, Filtered int
	// MultiRow says that some message held several rows.
	MultiRow bool
	// UnknownFields counts the fields that matched no column.
	UnknownFields int
	// Changed counts, by column, the values that OnBadDefault replaced.
	Changed map[string]int
	// NewColumns are the columns to add before these records are decoded again.
	// It is empty unless the options ask for that, and respects their cap.
	NewColumns []Column
}
