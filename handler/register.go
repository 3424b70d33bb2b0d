package handler

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"sluice/dedup"
	"sluice/offsets"
)

// register reads and swaps a pipeline's state, and keeps the latest that it saw.
// It is safe for concurrent use: each shard's insert checks the state by itself.
type register struct {
	*Pipeline

	mu   sync.Mutex
	last reading
	// written is the state of the latest swap, which need not be decoded again.
	written *offsets.State
	// behind counts the reads in a row that gave an older state than the last.
	behind int
}

// reading is a state with the time of its read, by both clocks.
type reading struct {
	*offsets.State
	now, local time.Time
}

// maxBehind is how many reads in a row may lag, as one from a replica that is
// catching up might, before the newer state counts as lost.
const maxBehind = 8

func (r *register) latest() reading {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.last
}

// read makes one try.
func (r *register) read(ctx context.Context) (reading, error) {
	before, local := r.latest(), r.Runtime.Now()
	snapshot, err := r.Store.Read(ctx)
	if err != nil {
		return reading{}, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	state, err := r.decode(snapshot.Rows)
	if err != nil {
		return reading{}, err
	}
	if before.State != nil && state.Seq < before.Seq {
		if r.behind++; r.behind >= maxBehind {
			return reading{}, stateLost(r.Options.Pipeline, fmt.Sprintf("is at seq %d, though this worker has seen seq %d", state.Seq, before.Seq))
		}
		return reading{}, &AwayError{"clickhouse", errors.New("a read gave an older state than the one before")}
	}
	r.behind = 0
	if r.last.State == nil || state.Seq >= r.last.Seq {
		r.last = reading{state, snapshot.Now, local}
	}
	return r.last, nil
}

func (r *register) decode(rows []offsets.Row) (*offsets.State, error) {
	for _, known := range []*offsets.State{r.written, r.last.State} {
		if known != nil && known.StoredAs(rows) {
			return known, nil
		}
	}
	return offsets.Decode(r.Options.Pipeline, rows)
}

// swap tries once to write next over the state that was read. Only a read tells
// whether it passed.
func (r *register) swap(ctx context.Context, from reading, next *offsets.State) error {
	next.WriteID = r.Runtime.Random() | 1
	rows, err := next.Encode()
	if err != nil {
		return err
	}
	r.mu.Lock()
	r.written = next
	r.mu.Unlock()
	return r.Store.Swap(ctx, Swap{
		After:   from.WriteID,
		Expires: from.now.Add(r.Options.InsertDeadline),
		Token:   dedup.SwapToken(next.Pipeline, from.WriteID, next.Seq),
		Rows:    rows,
	})
}

func stateLost(pipeline, how string) *offsets.Halt {
	return &offsets.Halt{Kind: offsets.HaltStateLost, Message: fmt.Sprintf(
		"the state of pipeline %q in sluice_offsets %s. Nothing was written. Check SLUICE_STATE_DATABASE, or restore the table. "+
			"To go on from the group's commits, which may repeat the last batches, run: sluice resolve --from-commits. "+
			"To load again from SLUICE_START, run: sluice resolve --start-over", pipeline, how)}
}
