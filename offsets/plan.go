package offsets

import (
	"errors"
	"fmt"
	"slices"
)

// ErrStale says that a batch was read under a state that has since moved on.
// The worker drops it, and reads again from the next offsets.
var ErrStale = errors.New("the batch is stale")

// Batch returns the pending batch with that id, or nil.
func (s *State) Batch(id BatchID) *Batch {
	for i := range s.Pending {
		if s.Pending[i].ID == id {
			return &s.Pending[i]
		}
	}
	return nil
}

// Holder returns the lane's pending batch that holds the partition, or nil.
func (s *State) Holder(lane string, key Key) *Batch {
	for i := range s.Pending {
		if b := &s.Pending[i]; b.Lane == lane {
			if _, ok := b.Part(key); ok {
				return b
			}
		}
	}
	return nil
}

// Plan makes a batch pending. It was read under that generation of its lane.
// On an error, which wraps ErrStale, the state is unchanged.
func (s *State) Plan(b Batch, generation uint64) error {
	lane := s.Lane(b.Lane)
	switch {
	case lane == nil || lane.Generation != generation:
		return fmt.Errorf("%w: its lane was reset", ErrStale)
	case s.Paused || lane.Halt != nil:
		return fmt.Errorf("%w: its lane is paused or halted", ErrStale)
	case !s.mayPlanRepair(b):
		return fmt.Errorf("%w: its repair has moved on", ErrStale)
	}
	for _, part := range b.Parts {
		c, ok := s.Cursor(b.Lane, part.Key)
		if !ok || part.Start != c.Next() || part.End > c.Todo[0].End {
			return fmt.Errorf("%w: %s is not next", ErrStale, part.Range)
		}
		if s.Holder(b.Lane, part.Key) != nil {
			return fmt.Errorf("%w: another batch holds %s", ErrStale, part.Key)
		}
	}
	for _, part := range b.Parts {
		p := s.Partition(part.Key)
		b.Reload = b.Reload || len(p.Loaded.Within(part.Interval)) > 0
		c := p.Cursors[b.Lane]
		c.Floating = false
		p.Cursors[b.Lane] = c
	}
	s.Pending = append(s.Pending, b)
	return nil
}

// Finish takes a batch out, moves its lane past it and records the entry. It
// reports false, and changes nothing, unless the batch is pending at the
// entry's attempt: a later attempt may sort its records differently.
func (s *State) Finish(e Entry) bool {
	b := s.Batch(BatchID(e.ID))
	if b == nil || b.Attempt.Number != e.Attempt {
		return false
	}
	lane := s.Lane(b.Lane)
	lane.Total, lane.Run = lane.Total.Plus(e.Counts), lane.Run.Plus(e.Counts)
	e.Ranges = b.Ranges()
	s.Record(e)
	s.pass(b)
	return true
}

// pass takes a batch out, and its ranges as loaded.
func (s *State) pass(b *Batch) {
	for _, part := range b.Parts {
		p := s.Partition(part.Key)
		p.Loaded = p.Loaded.With(part.Interval)
		p.setCursor(b.Lane, p.Cursors[b.Lane].Past(part))
	}
	s.drop(b.ID)
}

// GiveUp moves a lane past a range without loading it. The range must start at
// or before the lane's next offset. A pending batch loses that share of its
// records and keeps its tokens, so what has landed of the rest is not repeated.
func (s *State) GiveUp(lane string, r Range) {
	if b := s.Holder(lane, r.Key); b != nil {
		var parts []Part
		for _, part := range b.Parts {
			if part.Key == r.Key && part.Start < r.End {
				part.Start, part.Trimmed = r.End, true
			}
			if part.Len() > 0 {
				parts = append(parts, part)
			}
		}
		if b.Parts = parts; len(parts) == 0 {
			s.drop(b.ID)
		}
	}
	if c, ok := s.Cursor(lane, r.Key); ok {
		c.Todo, c.Epoch, c.Tail = c.Todo.Without(r.Interval), NoEpoch, 0
		s.Partition(r.Key).setCursor(lane, c)
	}
}

// drop takes a batch out, and with it any halt that is about it.
func (s *State) drop(id BatchID) {
	s.Pending = slices.DeleteFunc(s.Pending, func(b Batch) bool { return b.ID == id })
	s.liftHalts(id)
}

func (s *State) liftHalts(id BatchID) {
	for i := range s.Lanes {
		if h := s.Lanes[i].Halt; h != nil && h.Batch == id {
			s.Lanes[i].Halt = nil
		}
	}
}

// setCursor stores a cursor, or removes it once it has nothing left.
func (p *Partition) setCursor(lane string, c Cursor) {
	if was, had := p.Cursors[lane]; had && lane == Live && (len(c.Todo) == 0 || c.Next() < was.Next()) {
		p.Reached = max(p.Reached, was.Next())
	}
	if len(c.Todo) == 0 {
		delete(p.Cursors, lane)
		return
	}
	if c.Epoch == NoEpoch && lane != Redrive {
		c.Epoch = p.Marks.epochAt(c.Next())
	}
	if p.Cursors == nil {
		p.Cursors = map[string]Cursor{}
	}
	p.Cursors[lane] = c
}
