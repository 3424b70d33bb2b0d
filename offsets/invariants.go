package offsets

import (
	"errors"
	"fmt"
	"slices"
)

// ErrIllegal marks a change that would break an invariant.
var ErrIllegal = errors.New("this is a fault in sluice, and the change was not stored: please report it")

// CheckChange fails unless next may follow from. It runs before every swap. A
// state that was stored with a fault is not held against the change.
func CheckChange(from, next *State) error {
	err := next.check()
	if err != nil && from.check() != nil {
		return nil //nolint:nilerr // Refusing would stop the very commands that mend it.
	}
	if err == nil {
		err = checkStep(from, next)
	}
	if err != nil {
		return fmt.Errorf("in pipeline %q, %w: %w", next.Pipeline, err, ErrIllegal)
	}
	return nil
}

// check holds a state's own invariants.
func (s *State) check() error {
	for i := range s.Lanes {
		lane := &s.Lanes[i]
		if s.Lane(lane.Name) != lane {
			return fmt.Errorf("two lanes are named %q", lane.Name)
		}
		if h := lane.Halt; h != nil && h.Batch != 0 && s.Batch(h.Batch) == nil {
			return fmt.Errorf("lane %q is halted for batch %d, which is not pending", lane.Name, h.Batch)
		}
	}
	for i := range s.Partitions {
		p := &s.Partitions[i]
		if i > 0 && s.Partitions[i-1].Compare(p.Key) >= 0 || !p.Loaded.valid() {
			return fmt.Errorf("%s, or what is loaded of it, is out of order", p.Key)
		}
		for lane, c := range p.Cursors {
			if s.Lane(lane) == nil || len(c.Todo) == 0 || !c.Todo.valid() {
				return fmt.Errorf("the cursor of lane %q on %s has no lane, or no position", lane, p.Key)
			}
		}
	}
	for i := range s.Pending {
		if err := s.checkBatch(&s.Pending[i]); err != nil {
			return err
		}
	}
	return nil
}

// checkBatch holds that a batch is next in each of its partitions, and alone there.
func (s *State) checkBatch(b *Batch) error {
	if s.Batch(b.ID) != b || len(b.Parts) == 0 {
		return fmt.Errorf("%s is empty, or pending twice", b)
	}
	for _, part := range b.Parts {
		c, ok := s.Cursor(b.Lane, part.Key)
		if !ok || part.Len() == 0 || part.Start != c.Next() || part.End > c.Todo[0].End {
			return fmt.Errorf("%s is not next in %s", b, part.Key)
		}
		if s.Holder(b.Lane, part.Key) != b {
			return fmt.Errorf("two batches hold %s", part.Key)
		}
	}
	return nil
}

// checkStep holds what no swap may undo.
func checkStep(from, next *State) error {
	for i := range from.Pending {
		was := &from.Pending[i]
		b := next.Batch(was.ID)
		if b != nil && (b.Attempt.Number < was.Attempt.Number || !b.PlannedAt.Equal(was.PlannedAt)) {
			return fmt.Errorf("%s goes back to an earlier attempt, or is planned anew", b)
		}
	}
	for _, lane := range from.Lanes {
		now := next.Lane(lane.Name)
		if now == nil || now.Generation != lane.Generation {
			continue
		}
		for i := range from.Partitions {
			p := &from.Partitions[i]
			was, had := p.Cursors[lane.Name]
			c, has := next.Cursor(lane.Name, p.Key)
			if had && has && c.Next() < was.Next() {
				return fmt.Errorf("lane %q goes back in %s under its old tokens", lane.Name, p.Key)
			}
		}
	}
	return nil
}

func (s Intervals) valid() bool {
	for i := 1; i < len(s); i++ {
		if s[i-1].End >= s[i].Start {
			return false
		}
	}
	return !slices.ContainsFunc(s, func(i Interval) bool { return i.Len() == 0 })
}
