package register

import (
	"context"
	"errors"
	"slices"
	"time"

	"sluice/handler/internal/outage"
	"sluice/offsets"
)

const (
	// A snapshot younger than this is swapped over without another read first,
	// by a worker that has no rivals.
	freshFor = time.Second
	// A turn is the time that one worker is given at the register. It is what the
	// lost swap took, within these bounds.
	shortestTurn, longestTurn = 10 * time.Millisecond, 200 * time.Millisecond
	// longestRound bounds the wait after a lost swap.
	longestRound = 5 * time.Second
)

// Change changes a copy of the state.
//
// It may run many times, each on a newer state, which may already hold its own
// effect: a swap can pass and be overwritten before it is read back. It must
// notice that, and return offsets.ErrUnchanged. When it returns any error it must
// have left its argument alone.
type Change func(*offsets.State) error

// NoChange swaps in only what is carried.
func NoChange(*offsets.State) error { return offsets.ErrUnchanged }

// Update swaps in a change, along with the finish that is carried.
func (r *Register) Update(ctx context.Context, change Change) error {
	return r.update(ctx, change, false)
}

// UpdateFenced is Update for a change after which nothing is written until a fence has read
// the state again. So where the server says that the swap passed, it is not read back.
func (r *Register) UpdateFenced(ctx context.Context, change Change) error {
	return r.update(ctx, change, true)
}

func (r *Register) update(ctx context.Context, change Change, fenced bool) error {
	swaps := swapper{Register: r, outage: r.Wait.Begin()}
	// An error of the change is believed only of a state read during this call.
	fresh := false
	mustRead := r.Rivals > 0 || r.Runtime.Now().Sub(r.Latest().Local) > freshFor
	for {
		if mustRead {
			if err := r.Read(ctx); err != nil {
				return err
			}
			fresh = true
		}
		from := r.Latest()
		next := from.Clone()
		carried := r.carry(next)
		verdict := change(next)
		if verdict == nil && r.Complete != nil {
			if err := r.Complete(ctx, from.State, next); err != nil {
				return err
			}
		}
		unchanged := errors.Is(verdict, offsets.ErrUnchanged)
		stored := from.State
		switch {
		case verdict != nil && !fresh && (!carried || !unchanged):
			mustRead = true
			continue
		case verdict == nil || carried:
			if err := offsets.CheckChange(from.State, next); err != nil {
				return err
			}
			won, err := swaps.try(ctx, from, next, fenced && verdict == nil)
			if err == nil && !won {
				mustRead, err = swaps.pause(ctx)
			}
			if err != nil {
				return err
			}
			fresh, stored = true, next
			if !won {
				continue
			}
		}
		r.delivered(stored)
		if unchanged {
			return nil
		}
		return verdict
	}
}

// swapper makes the swaps of one update.
type swapper struct {
	*Register
	outage *outage.Outage
	// futile counts the latest of the losses, in which no other swap passed either.
	losses, futile int
	// took is how long the last try did.
	took time.Duration
	// spent counts the first seqs whose tokens the server still remembers from a
	// state that was deleted. They can never be written again, so they are passed.
	spent uint64
}

// try swaps, reads the state back, and reports whether it is the one written.
func (w *swapper) try(ctx context.Context, from Snapshot, next *offsets.State, fenced bool) (bool, error) {
	next.Seq = from.Seq + 1
	if from.Seq == 0 {
		next.Seq += w.spent
	}
	began := w.Runtime.Now()
	passed, failure := w.swap(ctx, from.WriteID, from.Now, next)
	if passed && fenced {
		w.believe(from, next)
		return true, nil
	}
	if failure != nil {
		if err := w.outage.Wait(ctx, failure); err != nil {
			return false, err
		}
	}
	back, err := outage.Value(ctx, w.Wait, w.TryRead)
	if err != nil || back.WriteID == next.WriteID {
		return err == nil, err
	}
	if failure == nil {
		w.took = w.Runtime.Now().Sub(began)
		w.Conflict()
		if w.futile++; back.WriteID != from.WriteID {
			w.futile = 0
		} else if w.futile%8 == 0 {
			w.Log.Warn("writes of the state come to nothing, though no other takes their place. If ClickHouse is overloaded, raise SLUICE_INSERT_DEADLINE",
				"seq", next.Seq, "took", back.Now.Sub(from.Now).String())
		}
		if back.Seq == 0 && back.Now.Sub(from.Now) < w.Deadline {
			w.spent++
		}
	}
	return false, nil
}

// pause waits after a lost swap, and reports whether it did. Without rivals the
// first loss is not waited out, since it mostly means that the swap had passed
// after all, or that the snapshot was old.
//
// The wait is a random part of a round in which each rival has two turns. With
// less, the losers' tries crowd the server until hardly any swap passes. It does
// not grow with each loss, since that would starve whoever has lost most.
func (w *swapper) pause(ctx context.Context) (bool, error) {
	w.losses++
	if w.losses == 1 && w.Rivals == 0 {
		return false, nil
	}
	turn := min(max(w.took, shortestTurn), longestTurn)
	round := min(2*turn*time.Duration(max(w.Rivals, 1)), longestRound)
	return true, w.Runtime.Sleep(ctx, time.Duration(w.Runtime.Random()%uint64(round)))
}

// carried is the finish of a batch that has landed.
type carried struct {
	offsets.Entry
	done func()
}

// Carry has a batch's finish ride on the next swap, and calls done if it counts
// as this worker's. There is room for one.
func (r *Register) Carry(finish offsets.Entry, done func()) { r.carried = &carried{finish, done} }

// Carrying reports whether a finish waits for a swap.
func (r *Register) Carrying() bool { return r.carried != nil }

// Carries reports whether the finish of this batch, as it now is, waits for a swap.
func (r *Register) Carries(b *offsets.Batch) bool {
	owner, _ := b.Attempt.Owner()
	return r.carried != nil && owner == r.Worker && r.carried.ID == uint64(b.ID) && r.carried.Attempt == b.Attempt.Number
}

// Owes reports whether anything at all waits for a swap.
func (r *Register) Owes() bool { return r.Carrying() || len(r.journal.flushed) > 0 }

// Deliver swaps in what would otherwise wait for the next change.
func (r *Register) Deliver(ctx context.Context) error {
	if !r.Owes() {
		return nil
	}
	return r.Update(ctx, NoChange)
}

// carry applies what rides on every swap, and reports whether there was any.
func (r *Register) carry(next *offsets.State) bool {
	entries := len(next.Journal)
	next.Forget(r.journal.flushed)
	forgot := len(next.Journal) < entries
	return r.carried != nil && next.FinishOwned(r.carried.Entry) || forgot
}

// delivered notes that a stored state holds all that carry applies.
func (r *Register) delivered(state *offsets.State) {
	finish := r.carried
	r.carried, r.journal.flushed = nil, nil
	if finish == nil {
		return
	}
	takenOver := state.Batch(offsets.BatchID(finish.ID)) != nil
	finishedByAnother := slices.ContainsFunc(state.Journal, func(e offsets.Entry) bool { return e.ID == finish.ID && e.Worker != r.Worker })
	if !takenOver && !finishedByAnother {
		finish.done()
	}
}

// Act swaps in a person's change once, along with its entry in the history. The
// change returns the entry's message, and the ranges that it gave up.
func (r *Register) Act(ctx context.Context, lane string, change func(*offsets.State) (string, []offsets.Range, error)) error {
	entry := r.Entry(offsets.EntryAction, lane, "")
	err := r.Update(ctx, func(state *offsets.State) (err error) {
		if slices.ContainsFunc(state.Journal, func(e offsets.Entry) bool { return e.ID == entry.ID }) {
			return offsets.ErrUnchanged
		}
		entry.Message, entry.Ranges, err = change(state)
		if err == nil {
			state.Record(entry)
		}
		return err
	})
	if err != nil {
		return err
	}
	// The entry stays in the state too, for a worker to drop.
	r.Flush(ctx, true)
	r.journal.flushed = nil
	return nil
}

// HaltOn stores the halt that find gives, if it gives one for the very state that
// the halt goes into, and returns it as an error.
func (r *Register) HaltOn(ctx context.Context, lane string, find func(*offsets.State) *offsets.Halt) error {
	h := find(r.State())
	if h == nil {
		return nil
	}
	entry := r.Entry(offsets.EntryHalt, lane, "")
	err := r.Update(ctx, func(state *offsets.State) error {
		h = find(state)
		if h == nil {
			return offsets.ErrUnchanged
		}
		h.Since, entry.Message = r.Now(), h.Message
		return state.SetHalt(lane, h, entry)
	})
	if err != nil || h == nil {
		return err
	}
	return h
}
