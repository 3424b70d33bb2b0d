package coerce

import (
	"cmp"
	"errors"
	"runtime"
	"sync"
)

// Builder collects the rows of one batch. One goroutine uses it at a time.
type Builder struct {
	main *worker
	// helpers decode the later shares of a large Add, and are empty between calls.
	helpers []*worker
	// peak is the size of the largest batch so far.
	peak int
}

const (
	// shareBytes is the least that is worth a goroutine, and the copy of its rows.
	shareBytes = 128 << 10
	maxShares  = 8
	// maxSize keeps the offsets in a column within 32 bits.
	maxSize = 3 << 30
)

// Add decodes records, on several cores when there are enough of them. A message
// is loaded whole or rejected whole, and rows keep the order of their records.
//
// An error is no fault of any message: a schema could not be fetched, say. It
// wraps the cause, and the builder must be Reset.
func (b *Builder) Add(records []Record) error {
	var err error
	if shares := shares(records); shares > 1 {
		err = b.spread(records, shares)
	} else {
		err = b.main.add(records)
	}
	if err == nil && b.Size() > maxSize {
		return errors.New("a batch has grown past 3 GiB; lower SLUICE_BATCH_BYTES")
	}
	return err
}

// shares says on how many goroutines to decode. One core is left for the consumer
// and the insert, which run meanwhile: with two, spreading would only add a copy.
func shares(records []Record) int {
	size := 0
	for i := range records {
		size += len(records[i].Value)
	}
	if size < 2*shareBytes {
		return 1
	}
	return min(runtime.GOMAXPROCS(0)-1, size/shareBytes, len(records), maxShares)
}

func (b *Builder) spread(records []Record, shares int) error {
	for len(b.helpers) < shares-1 {
		b.helpers = append(b.helpers, newWorker(b.main.plan))
	}
	share := func(i int) []Record { return records[i*len(records)/shares : (i+1)*len(records)/shares] }
	var errs [maxShares]error
	var running sync.WaitGroup
	for i, helper := range b.helpers[:shares-1] {
		running.Go(func() { errs[i+1] = helper.add(share(i + 1)) })
	}
	errs[0] = b.main.add(share(0))
	running.Wait()
	for _, helper := range b.helpers[:shares-1] {
		b.main.absorb(helper)
		helper.reset()
	}
	return cmp.Or(errs[:]...)
}

// Rows is the number of rows so far.
func (b *Builder) Rows() int { return b.main.block.Rows() }

// Size is the number of bytes that the rows and rejects so far take.
func (b *Builder) Size() int {
	used, _ := b.main.block.size()
	return used + b.main.rejectBytes
}

// Result returns what the records became. It is good until the next Add or Reset.
func (b *Builder) Result() Result {
	w := b.main
	r := Result{
		Block: &w.block, Rejects: w.rejects, Empty: w.empty, MultiRow: w.multiRow,
		UnknownFields: w.context.Unknown, NewColumns: w.news.columns(),
	}
	for i := range w.slots {
		if n := w.slots[i].changed; n > 0 {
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
	// Empty counts the messages that held no row, such as tombstones.
	Empty int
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
