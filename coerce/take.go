package coerce

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"

	"sluice/coerce/internal/scan"
)

// Bound is how much a builder may hold, as its Rows and Size count.
type Bound struct{ Rows, Bytes int }

// Missing is the error of a Decoder that needs something from outside, such as a
// schema. It is no fault of the message.
type Missing struct { //nolint:errname // It is a request, and travels as an error.
	// What names it for a person, as in "schema 7".
	What string
	// Fetch gets it. Once that has returned nil, the record is loaded or rejected
	// without asking for the same thing again.
	Fetch func(ctx context.Context) error
}

func (m *Missing) Error() string { return m.What + " has not been fetched" }

// Take decodes records in their order until the builder is full, on several cores
// when there are enough of them. It does no I/O. The builder then holds all of
// records[:taken] and nothing of the others, and stays good after any error.
//
// If it takes fewer than all without an error, the builder is full: it has reached
// the bound, or the next message would take it far past. An empty one takes a
// record of any size.
//
// An error is about records[taken], and is no fault of that message. For one that
// wraps a *Missing, call its Fetch and then Take the rest.
func (b *Builder) Take(records []Record, bound Bound) (taken int, err error) {
	if shares := shares(records); shares > 1 {
		taken, err = b.spread(records, bound, shares)
	}
	if err == nil && taken < len(records) {
		var more int
		more, err = b.main.take(records[taken:], bound)
		taken += more
	}
	if err != nil {
		err = records[taken].failed(err)
	}
	return taken, err
}

func (r *Record) failed(err error) error {
	return fmt.Errorf("decoding %s/%d at offset %d: %w", r.Topic, r.Partition, r.Offset, err)
}

const (
	// shareBytes is the least that is worth a goroutine, and the copy of its rows.
	shareBytes = 128 << 10
	maxShares  = 8
	// stretchBytes is about how much is added between two measurements of a block.
	stretchBytes = 4 << 20
)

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

// spread gives each worker a share of the records and of the room. It keeps the
// work up to the first share that was not finished.
func (b *Builder) spread(records []Record, bound Bound, shares int) (taken int, err error) {
	for len(b.helpers) < shares-1 {
		b.helpers = append(b.helpers, newHelper(b.main.plan))
	}
	start := func(share int) int { return share * len(records) / shares }
	used := b.Size()
	room := (bound.Bytes - used) / shares
	var took [maxShares]int
	var running sync.WaitGroup
	for i, helper := range b.helpers[:shares-1] {
		// The main worker meets a helper's error again, when it goes on from there.
		running.Go(func() { took[i], _ = helper.take(records[start(i+1):start(i+2)], Bound{bound.Rows, room}) })
	}
	taken, err = b.main.take(records[:start(1)], Bound{bound.Rows, used + room})
	running.Wait()
	for i, helper := range b.helpers[:shares-1] {
		if taken == start(i+1) && b.Rows()+helper.block.Rows() <= bound.Rows && b.Size()+helper.size() <= bound.Bytes {
			b.main.absorb(helper)
			taken += took[i]
		}
		helper.reset()
	}
	return taken, err
}

// take is Take on one goroutine. Measuring a block visits every column, so it goes
// in stretches, within which it relies on what the messages were charged.
func (w *worker) take(records []Record, bound Bound) (taken int, err error) {
	defer w.trim()
	for taken < len(records) {
		w.compact()
		used := w.size()
		room := bound.Bytes - used
		if used > 0 && (room <= 0 || w.block.Rows() >= bound.Rows) {
			break
		}
		switch {
		case w.helps:
			w.context.Most = smallBytes
		case w.block.Rows() == 0:
			w.context.Most = w.plan.mostBytes
		default:
			w.context.Most = min(max(room, stretchBytes), w.plan.mostBytes)
		}
		for left := min(room, stretchBytes); ; {
			if taken+1 < len(records) {
				scan.Prefetch(records[taken+1].Value)
			}
			err := w.message(&records[taken])
			if w.context.Spent > outsizedBytes {
				w.afterOutsized()
			}
			if err != nil {
				if errors.Is(err, errNoRoom) {
					return taken, nil
				}
				return taken, err
			}
			taken, left = taken+1, left-w.context.Spent
			if taken == len(records) || left <= 0 || w.block.Rows() >= bound.Rows {
				break
			}
		}
	}
	return taken, nil
}

// afterOutsized gives back what reading a huge message took. Left to itself, the collector
// would first let the heap grow by a share of that.
func (w *worker) afterOutsized() {
	if _, held := w.block.size(); held <= w.held+outsizedBytes {
		return // It was refused before it took that.
	}
	w.outsized = true
	w.trim()
	debug.FreeOSMemory()
}

// compact moves the rows to new columns, if those have grown while much of their
// room was unused: by messages that were rolled back, or by now one large column
// and now another.
func (w *worker) compact() {
	const slack = 16 << 20
	if used, held := w.block.size(); held <= w.held+slack || held <= used+used/2+slack {
		return
	}
	old := w.block
	w.block = newBlock(w.plan)
	w.block.copy(&old, span{0, old.Rows()})
	for i, col := range w.block.columns {
		// A dictionary remembers its source, which would keep that alive.
		old.columns[i].Truncate(0)
		w.use(i, col)
	}
	_, w.held = w.block.size()
}
