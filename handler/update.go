package handler

import (
	"context"
	"errors"
	"time"

	"sluice/offsets"
)

// errUnchanged is a change's word that the state is already as it wants it.
var errUnchanged = errors.New("unchanged")

func noChange(*offsets.State) error { return errUnchanged }

const (
	// A reading younger than this is swapped over without another read first,
	// by a session that has no rivals.
	freshFor = time.Second
	// A turn is the time that one worker is given at the register. It is what the
	// lost swap took, within these bounds.
	shortestTurn, longestTurn = 10 * time.Millisecond, 200 * time.Millisecond
	// longestRound bounds the wait after a lost swap.
	longestRound = 5 * time.Second
)

// read reads the state, for as long as that takes.
func (s *session) read(ctx context.Context) error {
	_, err := retrying(ctx, s, s.register.read)
	return err
}

// update swaps in a change, along with the finish of the acknowledged batch.
//
// The change may run many times, each on a copy of a newer state, which may
// already hold its own effect: a swap can pass and be overwritten before it is
// read back. It must notice that, and return errUnchanged. When it returns any
// error it must have left its argument alone.
func (s *session) update(ctx context.Context, change func(*offsets.State) error) error {
	swaps := swapper{session: s, outage: outage{session: s}}
	// An error of the change is believed only of a state read during this call.
	fresh := false
	for mustRead := s.rivals > 0 || s.since(s.register.latest().local) > freshFor; ; {
		if mustRead {
			if err := s.read(ctx); err != nil {
				return err
			}
			fresh = true
		}
		from := s.register.latest()
		next := from.Clone()
		carried := s.carry(next)
		verdict := change(next)
		switch {
		case verdict != nil && !fresh && (!carried || !errors.Is(verdict, errUnchanged)):
			mustRead = true
			continue
		case verdict != nil && !carried:
			s.delivered(from.State)
			return unless(verdict, errUnchanged)
		}
		won, err := swaps.try(ctx, from, next)
		if err != nil {
			return err
		}
		if won {
			s.delivered(next)
			return unless(verdict, errUnchanged)
		}
		fresh = true
		if mustRead, err = swaps.pause(ctx); err != nil {
			return err
		}
	}
}

// swapper makes the swaps of one update.
type swapper struct {
	*session
	outage outage
	losses int
	// took is how long the last try did.
	took time.Duration
	// spent counts the first seqs whose tokens the server still remembers from a
	// state that was deleted. They can never be written again, so they are passed.
	spent uint64
}

// try swaps, reads the state back, and reports whether it is the one written.
func (w *swapper) try(ctx context.Context, from reading, next *offsets.State) (bool, error) {
	next.Seq = from.Seq + 1
	if from.Seq == 0 {
		next.Seq += w.spent
	}
	began := w.Runtime.Now()
	failure := w.register.swap(ctx, from, next)
	if failure != nil {
		if err := w.outage.wait(ctx, failure); err != nil {
			return false, err
		}
	}
	back, err := retrying(ctx, w.session, w.register.read)
	if err != nil || back.WriteID == next.WriteID {
		return err == nil, err
	}
	if failure == nil {
		w.took = w.since(began)
		w.Observer.Conflict()
		if back.Seq == 0 && back.now.Sub(from.now) < w.Options.InsertDeadline {
			w.spent++
		}
	}
	return false, nil
}

// pause waits after a lost swap, and reports whether it did. Without rivals the
// first loss is not waited out, since it mostly means that the swap had passed
// after all, or that the reading was old.
//
// The wait is a random part of a round in which each rival has two turns. With
// less, the losers' tries crowd the server until hardly any swap passes. It does
// not grow with each loss, since that would starve whoever has lost most.
func (w *swapper) pause(ctx context.Context) (bool, error) {
	if w.losses++; w.losses == 1 && w.rivals == 0 {
		return false, nil
	}
	turn := min(max(w.took, shortestTurn), longestTurn)
	round := min(2*turn*time.Duration(max(w.rivals, 1)), longestRound)
	return true, w.Runtime.Sleep(ctx, time.Duration(w.Runtime.Random()%uint64(round)))
}

// carry applies what rides on every swap, and reports whether there was any.
func (s *session) carry(next *offsets.State) bool {
	entries := len(next.Journal)
	next.Forget(s.journal.flushed)
	forgot := len(next.Journal) < entries
	return s.acked != nil && next.Finish(s.acked.Entry) || forgot
}

// delivered notes that a stored state holds all that carry applies.
func (s *session) delivered(state *offsets.State) {
	s.journal.flushed = nil
	report := s.acked
	if report == nil {
		return
	}
	s.acked = nil
	if state.Batch(offsets.BatchID(report.ID)) != nil {
		return // A later attempt has taken it over.
	}
	for _, e := range state.Journal {
		if e.ID == report.ID && e.Worker != s.id {
			return // Another worker finished it first, and has counted it.
		}
	}
	s.Observer.Finished(*report)
	s.loaded = s.loaded.Plus(report.Counts)
	if report.UnknownFields > 0 && !s.warnedOfFields {
		s.warnedOfFields = true
		s.Log.Warn("some fields match no column, and are not loaded. To see which, run: sluice preview", "fields", report.UnknownFields)
	}
	s.Log.Debug("finished a batch", "batch", report.ID, "ranges", offsets.Describe(report.Ranges),
		"records", report.Counts.Records, "rows", report.Counts.Rows, "rejected", report.Counts.Rejected)
}

// finish swaps in what would otherwise wait for the next plan.
func (s *session) finish(ctx context.Context) error {
	if s.acked == nil && len(s.journal.flushed) == 0 {
		return nil
	}
	return s.update(ctx, noChange)
}
