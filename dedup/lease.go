package dedup

import (
	"time"

	"sluice/offsets"
)

// A lease is a matter of cost, never of safety: the fence is what keeps an owner
// who has lost a batch from writing.
const (
	firstLease = 2 * time.Second
	// rolloutLease is the least for a batch that was planned under other settings.
	// Taking that over may mean doubt, and in a rollout its owner is still alive.
	rolloutLease = 15 * time.Second
	// linger is how long a live owner may take from its acknowledgement to its finish.
	linger = 1500 * time.Millisecond
)

// lease doubles with each takeover and renewal, so that slow workers do not take a
// batch from each other for ever, and a long wait costs few swaps.
func lease(b *offsets.Batch) time.Duration {
	return min(firstLease<<min(b.Epoch, 16), 2*b.Deadline)
}

// Leased reports whether a batch is left to its owner by a worker that does or does
// not agree with it.
func Leased(b *offsets.Batch, now time.Time, agrees bool) bool {
	owner, since := b.Attempt.Owner()
	length := lease(b)
	if !agrees {
		length = max(length, min(rolloutLease, b.Deadline))
	}
	return owner != "" && !b.Free && now.Sub(since) < length
}

// RenewalDue reports whether an owner who needs more time should say so.
func RenewalDue(b *offsets.Batch, now time.Time) bool {
	_, since := b.Attempt.Owner()
	return now.Sub(since) > lease(b)/2
}

// takeOver gives the step of a worker that does not own the batch.
func (c *Case) takeOver() Step {
	b := c.Batch
	owner, since := b.Attempt.Owner()
	switch {
	case b.Lane != c.Lane && !c.Vouched && (owner == "" || !c.Agrees):
		return Step{Action: Shun}
	case owner == "":
		return Step{Action: Begin, Attempt: b.Attempt.Send}
	case Leased(b, c.Now, c.Agrees):
		return Step{Action: Leave}
	case b.Free || c.Now.Sub(since) > 2*b.Deadline:
	// An open insert stands for a lease: it would have to be waited for anyway.
	case c.Open == nil:
		return Step{Action: ListTries}
	case c.Open.Running || c.Open.At.Sub(c.ClearAt) < linger:
		return Step{Action: Leave}
	}
	return Step{Action: TakeOver}
}

// Note takes a listing of the open inserts.
func (s *Seen) Note(open Open, now time.Time) {
	s.Open = &open
	switch {
	case open.Running:
		s.ClearAt = time.Time{}
	case s.ClearAt.IsZero():
		s.ClearAt = now
	}
}
