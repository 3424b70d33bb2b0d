package coerce

import (
	"context"
	"errors"
	"math"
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

// Add is Fill without a bound. A message is loaded whole or rejected whole, and rows
// keep the order of their records.
//
// An error is no fault of any message: a schema could not be fetched, say. It
// wraps the cause, and the builder must be Reset.
func (b *Builder) Add(records []Record) error {
	taken, err := b.Fill(context.Background(), records, Bound{math.MaxInt, maxSize})
	if err == nil && taken < len(records) {
		return errors.New("a batch has grown past 3 GiB; lower SLUICE_BATCH_BYTES")
	}
	return err
}

// Fill is Take, and itself calls the Fetch of whatever is Missing.
func (b *Builder) Fill(ctx context.Context, records []Record, bound Bound) (taken int, err error) {
	for {
		more, err := b.Take(records[taken:], bound)
		taken += more
		missing, ok := errors.AsType[*Missing](err)
		if !ok {
			return taken, err
		}
		if err := missing.Fetch(ctx); err != nil {
			return taken, records[taken].failed(err)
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
		UnknownFields: w.context.Unknown, NewColumns: w.news.columns(), schemas: w.schemas, replacesMs: w.replacesMs,
	}
	w.countLosses(&r)
	r.unfilled, r.strays = w.coverage()
	return r
}

// Reset empties the builder and keeps its buffers.
func (b *Builder) Reset() {
	used, held := b.main.block.size()
	// Each column keeps room for its own largest batch. When now one column is large
	// and now another, or a huge message was rolled back, that is more than any needs.
	const slack = 4 << 20
	if b.main.outsized || held > max(b.peak, used)*3/2+slack {
		b.main, b.helpers = newWorker(b.main.plan), nil
		return
	}
	b.peak = max(b.peak, used)
	b.main.reset()
}

// Result is what some records became.
type Result struct {
	Block   *Block
	Rejects []Reject
	// Empty counts the messages that gave no row, such as tombstones. Filtered
	// lists those of them that Options.Match left out.
	Empty    int
	Filtered []Origin
	// MultiRow says that some message held several rows.
	MultiRow bool
	// UnknownFields counts the fields that matched no column.
	UnknownFields int
	// Changed counts, by column, the values that OnBadDefault replaced.
	Changed map[string]int
	// NewColumns are the columns to add before these records are decoded again.
	// It is empty unless the options ask for that, and respects their cap.
	NewColumns []Column
	// Losses counts, by column, the other ways in which values were not kept whole.
	Losses []Loss

	// unfilled lists the columns for which no row had a field, and strays names the
	// fields that no column took. Coverage reads them.
	unfilled []int
	strays   []string
	// schemas are for a SchemaWatch.
	schemas []schemaUse
	// replacesMs is for MayOvertake.
	replacesMs int64
}
