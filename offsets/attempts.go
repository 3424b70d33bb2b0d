package offsets

import (
	"errors"
	"slices"
	"time"
)

// ErrMoved says that a pending batch is no longer as a worker saw it: it is over,
// has gone on to another attempt, was trimmed, or has another owner.
var ErrMoved = errors.New("the batch has moved on")

// Owner is the one worker that may send and finish the attempt, with the time at
// which it last said so. It is empty for an attempt that nobody has begun.
//
// It rests on fields that every release keeps, and only a worker writes its own
// name there. So one that finds its name knows that nobody has come between.
func (a *Attempt) Owner() (worker string, since time.Time) {
	if a.Helper != "" {
		return a.Helper, a.HelpedAt
	}
	return a.Worker, a.StartedAt
}

// Still returns the stored batch, if it is pending just as it was seen.
func (s *State) Still(seen *Batch) (*Batch, error) {
	b := s.Batch(seen.ID)
	if b == nil || b.Attempt.Number != seen.Attempt.Number || !b.SameParts(seen) {
		return nil, ErrMoved
	}
	owner, since := b.Attempt.Owner()
	seenOwner, seenSince := seen.Attempt.Owner()
	if owner != seenOwner || !since.Equal(seenSince) {
		return nil, ErrMoved
	}
	return b, nil
}

// Own takes a batch over, or renews its owner's lease.
func (s *State) Own(seen *Batch, worker string, now time.Time) error {
	b, err := s.Still(seen)
	if err != nil {
		return err
	}
	b.Attempt.Helper, b.Attempt.HelpedAt = worker, now
	b.Epoch, b.Free = b.Epoch+1, false
	return nil
}

// Begin replaces a batch's attempt with the next, which has new tokens. The batch
// takes next's routing only if a person asked for the attempt, or each of its own
// shards was exchanged for another. It stays provable only if next is.
func (s *State) Begin(seen *Batch, next Batch) error {
	b, err := s.Still(seen)
	if err != nil {
		return err
	}
	left := slices.ContainsFunc(b.Routing.Shards, func(id string) bool { return slices.Contains(next.Routing.Shards, id) })
	if b.Attempt.Worker == "" || !left && len(b.Routing.Shards) == len(next.Routing.Shards) {
		b.Routing = next.Routing
	}
	a := next.Attempt
	a.Number = b.Attempt.Number + 1
	// An attempt's dead letters are known by its time.
	if !a.StartedAt.After(b.Attempt.StartedAt) {
		a.StartedAt = b.Attempt.StartedAt.Add(time.Millisecond)
	}
	b.Attempt, b.Provable, b.Free = a, b.Provable && next.Provable, false
	return nil
}

// Announce stores what the attempt writes. Its dead letters must be written already.
func (s *State) Announce(seen *Batch, e *Expected) error {
	b, err := s.Still(seen)
	switch {
	case err != nil:
		return err
	case b.Attempt.Expected.Equal(e):
		return ErrUnchanged
	}
	b.Attempt.Expected = e
	return nil
}

// Predate notes that the attempt's tokens were sent before its gauges were read. The
// server may have restarted in between, so no later try can vouch that it has not.
func (s *State) Predate(seen *Batch) error {
	b, err := s.Still(seen)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(b.Attempt.Gauges, func(g Gauge) bool { return !g.Booted.IsZero() }) {
		return ErrUnchanged
	}
	b.Attempt.Gauges = slices.Clone(b.Attempt.Gauges)
	for i := range b.Attempt.Gauges {
		b.Attempt.Gauges[i].Booted = time.Time{}
	}
	return nil
}

// FinishOwned is Finish, but only for the batch's owner. Another worker's try may
// be under way, and could land after the window has lost its token.
func (s *State) FinishOwned(e Entry) bool {
	b := s.Batch(BatchID(e.ID))
	if b == nil {
		return false
	}
	owner, _ := b.Attempt.Owner()
	return owner == e.Worker && s.Finish(e)
}

// The changes below are a person's answers to a halted batch. Each ends the halt.

// RaiseDeadline gives a batch more time for each insert.
func (s *State) RaiseDeadline(id BatchID, deadline time.Duration) {
	s.Batch(id).Deadline = deadline
	s.liftHalts(id)
}

// AskAttempt has the next worker begin a new attempt, with its own setup.
func (s *State) AskAttempt(id BatchID, send Send) {
	b := s.Batch(id)
	b.Attempt = Attempt{Number: b.Attempt.Number + 1, Send: send}
	s.liftHalts(id)
}

// TrustToken has the attempt's tokens rest on the tables and settings as they are
// now, so that nothing which happened before is held against them.
func (s *State) TrustToken(id BatchID, gauges []Gauge, placement uint64) {
	a := &s.Batch(id).Attempt
	a.Gauges, a.Placement = gauges, placement
	s.liftHalts(id)
}

// Skip moves a batch's lane past it, without counting it as loaded.
func (s *State) Skip(id BatchID) {
	b := *s.Batch(id)
	for _, r := range b.Ranges() {
		s.GiveUp(b.Lane, r)
	}
}
