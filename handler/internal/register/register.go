// Package register reads a pipeline's state, swaps a change in, and reads it back.
package register

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"sluice/dedup"
	"sluice/handler/internal/outage"
	"sluice/offsets"
)

// Store is the offsets table, as handler.Store describes it.
type Store interface {
	Read(ctx context.Context) (rows []offsets.Row, now time.Time, err error)
	Swap(ctx context.Context, after uint64, expires time.Time, token string, rows []offsets.Row) (passed bool, err error)
}

// Runtime is the caller's time and chance.
type Runtime interface {
	outage.Clock
	Random() uint64
}

// ErrBehind says that a replica has yet to catch up. It is waited out.
var ErrBehind = errors.New("a read gave an older state than the one before")

// Register is one worker's, or one command's, hold on a pipeline's state. One
// goroutine uses it at a time, but any may call State, TryRead and NoteError.
type Register struct {
	Pipeline string
	// Worker differs from that of every other register, also on the same host.
	Worker string
	// Lane is the lane that the worker loads, or "" for a command.
	Lane string
	// Deadline is how long after its read a swap may pass.
	Deadline time.Duration
	// Rivals is a guess at how many other workers swap.
	Rivals int

	Store Store
	// Append writes to the history table.
	Append  func(context.Context, []offsets.Entry) error
	Runtime Runtime
	Wait    *outage.Waiter
	Log     *slog.Logger
	// Conflict is told of each swap that lost to another.
	Conflict func()
	// Complete, if set, may add to a changed state before it is swapped in.
	Complete func(ctx context.Context, from, next *offsets.State) error

	carried *carried
	journal journal

	mu   sync.Mutex
	last Snapshot
	// written is the state of the latest swap, which need not be decoded again.
	written *offsets.State
	// behind counts the reads in a row that gave an older state than the last, since behindAt.
	behind   int
	behindAt time.Time
}

// Snapshot is a state with the time of its read, by the server's clock and by the worker's.
type Snapshot struct {
	*offsets.State
	Now, Local time.Time
}

// A replica that is catching up may lag for this many reads in a row, and for this
// long: one round of a batch's shards makes many reads at once. After both, the
// newer state counts as lost.
const (
	maxBehind     = 8
	longestBehind = 5 * time.Second
)

// Latest is the newest state that was read.
func (r *Register) Latest() Snapshot {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.last
}

// State is the newest state that was read, or nil. It must not be changed.
func (r *Register) State() *offsets.State { return r.Latest().State }

// Now is the server's time at that read.
func (r *Register) Now() time.Time { return r.Latest().Now }

// Clock is the server's time now, going by that read. It is in whole milliseconds, as stored times are.
func (r *Register) Clock() time.Time {
	latest := r.Latest()
	return latest.Now.Add(r.Runtime.Now().Sub(latest.Local).Truncate(time.Millisecond))
}

// Read reads the state, for as long as that takes.
func (r *Register) Read(ctx context.Context) error {
	_, err := outage.Value(ctx, r.Wait, r.TryRead)
	return err
}

// TryRead makes one try.
func (r *Register) TryRead(ctx context.Context) (Snapshot, error) {
	before, local := r.Latest(), r.Runtime.Now()
	rows, now, err := r.Store.Read(ctx)
	if err != nil {
		return Snapshot{}, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	state, err := r.decode(rows)
	if err != nil {
		return Snapshot{}, err
	}
	if before.State != nil && state.Seq < before.Seq {
		r.behind++
		if r.behind == 1 {
			r.behindAt = local
		}
		if r.behind >= maxBehind && local.Sub(r.behindAt) >= longestBehind {
			return Snapshot{}, Lost(state, fmt.Sprintf("is at seq %d, though this worker has seen seq %d", state.Seq, before.Seq))
		}
		return Snapshot{}, ErrBehind
	}
	r.behind = 0
	if r.last.State == nil || state.Seq >= r.last.Seq {
		r.last = Snapshot{state, now, local}
	}
	return r.last, nil
}

func (r *Register) decode(rows []offsets.Row) (*offsets.State, error) {
	for _, known := range []*offsets.State{r.written, r.last.State} {
		if known != nil && known.StoredAs(rows) {
			return known, nil
		}
	}
	return offsets.Decode(r.Pipeline, rows)
}

// swap tries once to write next over the write that was read at a time. Unless the
// server says that it passed, only a read tells.
func (r *Register) swap(ctx context.Context, after uint64, readAt time.Time, next *offsets.State) (passed bool, err error) {
	next.WriteID = r.Runtime.Random() | 1
	rows, err := next.Encode()
	if err != nil {
		return false, err
	}
	r.mu.Lock()
	r.written = next
	r.mu.Unlock()
	return r.Store.Swap(ctx, after, readAt.Add(r.Deadline), dedup.SwapToken(next.Pipeline, after, next.Seq), rows)
}

// believe takes a state that has been swapped in for the latest, with the times of the read before it.
func (r *Register) believe(from Snapshot, next *offsets.State) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if next.Seq > r.last.Seq {
		r.last = Snapshot{next, from.Now, from.Local}
	}
}

// Replace swaps a state in over rows that make none, and reports whether it is
// the one that is there now. Each swap takes a later seq, since the server may
// still remember a token of the state that was lost.
func (r *Register) Replace(ctx context.Context, state *offsets.State) (bool, error) {
	return outage.Value(ctx, r.Wait, func(ctx context.Context) (bool, error) {
		for {
			rows, now, err := r.Store.Read(ctx)
			if err != nil {
				return false, err
			}
			stored, err := offsets.Decode(state.Pipeline, rows)
			if err == nil && stored.Seq > 0 {
				live := stored.Lane(offsets.Live)
				_, err = r.TryRead(ctx)
				return live != nil && live.Generation == state.Lane(offsets.Live).Generation, err
			}
			seq, writeID := offsets.Top(rows)
			state.Seq = max(seq, state.Seq) + 1
			if _, err := r.swap(ctx, writeID, now, state.Clone()); err != nil {
				return false, err
			}
		}
	})
}

// Lost is the halt for a state that is missing, or is an older copy. how says what shows that.
func Lost(state *offsets.State, how string) *offsets.Halt {
	message := "the state of pipeline %q in sluice_offsets %s. Nothing was written. Check SLUICE_STATE_DATABASE, or restore the table. " +
		"To go on from the group's commits, which may repeat the last batches, run: sluice resolve --from-commits. " +
		"To load again from SLUICE_START, run: sluice resolve --start-over"
	if state.Seq > 0 {
		message = "the state of pipeline %q in sluice_offsets %s, so it is an older copy. Nothing was written. " +
			"If the target table has kept its rows, go on from the group's commits: sluice resolve --from-commits. " +
			"If it was restored from the same backup, load them again: sluice resolve --replay"
	}
	return &offsets.Halt{Kind: offsets.HaltStateLost, Message: fmt.Sprintf(message, state.Pipeline, how)}
}
