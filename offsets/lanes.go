package offsets

import (
	"maps"
	"slices"
)

// Add returns the partition, which it creates if it is new. The pointer is good
// until the next Add.
func (s *State) Add(key Key, topicID string) *Partition {
	i, ok := s.search(key)
	if !ok {
		s.Partitions = slices.Insert(s.Partitions, i, Partition{Key: key})
	}
	p := &s.Partitions[i]
	if p.TopicID == "" {
		p.TopicID = topicID
	}
	return p
}

// Free is the part of an interval that no lane has loaded or holds, and that is
// not an earlier loader's.
func (p *Partition) Free(i Interval) Intervals {
	return p.unheld(i).Without(p.inTable()...)
}

// inTable is what this pipeline or the loader before it has loaded.
func (p *Partition) inTable() Intervals { return p.Loaded.With(Interval{End: p.Inherited}) }

// Settled is what is loaded, and is not about to be loaded again. Only there is
// a dead letter the last word on its record.
func (p *Partition) Settled() Intervals {
	settled := p.Loaded
	for _, c := range p.Cursors {
		settled = settled.Without(c.Todo...)
	}
	return settled
}

func (p *Partition) unheld(i Interval) Intervals {
	free := Intervals{}.With(i)
	for _, c := range p.Cursors {
		free = free.Without(c.Todo...)
	}
	return free
}

// Claim gives a lane its offsets in this partition.
func (p *Partition) Claim(lane string, todo Intervals, floating bool) {
	if len(todo) > 0 {
		p.setCursor(lane, Cursor{Todo: todo, Began: todo[0].Start, Epoch: NoEpoch, Floating: floating})
	}
}

// Move puts the live lane at an offset, and returns what it will thereby skip
// and what it will load a second time. It stays out of what a backfill holds.
// No batch of the lane may be pending.
func (p *Partition) Move(to int64, floating bool) (skipped, repeated Intervals) {
	c := p.Cursors[Live]
	// A reload that is called off counts too: its rows may have been deleted for it.
	skipped = c.Todo.Within(Interval{0, to})
	todo := c.Todo.Within(Interval{to, Endless})
	for _, back := range p.unheld(Interval{to, c.Next()}) {
		todo = todo.With(back)
	}
	for _, loaded := range p.inTable() {
		repeated = append(repeated, todo.Within(loaded)...)
	}
	p.setCursor(Live, Cursor{Todo: todo, Began: min(c.Began, to), Epoch: NoEpoch, Floating: floating})
	return skipped, repeated
}

// Cut forgets the log from an offset on, because other records now have those
// offsets, and returns what lanes thereby give up. The live lane goes on from
// the cut, unless it is still before it. A pending batch keeps its tokens, and what
// it holds before the cut, so that is loaded once whether or not it has landed.
func (s *State) Cut(key Key, at int64) (lost []Range) {
	p, tail := s.Partition(key), Interval{at, Endless}
	p.Marks = slices.DeleteFunc(slices.Clone(s.Marks(key)), func(m Mark) bool { return m.End >= at })
	for _, lane := range slices.Sorted(maps.Keys(p.Cursors)) {
		if b := s.Holder(lane, key); b != nil {
			part, _ := b.Part(key)
			lost = append(lost, Intervals{part.Interval}.Within(tail).Of(key)...)
			if part.Start >= at {
				s.GiveUp(lane, part.Range)
			} else if part.End > at {
				b.Parts = slices.Clone(b.Parts)
				b.Parts[slices.Index(b.Parts, part)] = Part{Range: Range{key, Interval{part.Start, at}}, Records: part.Records, Trimmed: true, Epoch: NoEpoch}
			}
		}
		c, ok := p.Cursors[lane]
		if !ok {
			continue
		}
		c.Epoch = NoEpoch
		if c.Next() > at {
			c.Tail = 0
		}
		if lane == Live {
			c.Todo, c.Began = c.Todo.With(tail), min(c.Began, at)
		} else {
			lost = append(lost, c.Todo.Within(tail).Of(key)...)
			c.Todo = c.Todo.Without(tail)
		}
		p.setCursor(lane, c)
	}
	p.Loaded, p.Inherited = p.Loaded.Without(tail), min(p.Inherited, at)
	if p.Handover != nil && *p.Handover > at {
		p.Handover = &at
	}
	return lost
}

// Read is the positions whose records are loaded, or in a pending batch.
func (s *State) Read(key Key) Intervals {
	read := s.Partition(key).Loaded
	for i := range s.Pending {
		if part, ok := s.Pending[i].Part(key); ok {
			read = read.With(part.Interval)
		}
	}
	return read
}

// Reincarnate keeps the dead letters that a partition has apart from those to come.
func (s *State) Reincarnate(key Key) { s.Partition(key).Incarnation++ }

// Todo lists what a lane has left.
func (s *State) Todo(lane string) []Range {
	var ranges []Range
	for _, p := range s.Partitions {
		ranges = append(ranges, p.Cursors[lane].Todo.Of(p.Key)...)
	}
	return ranges
}

// RemoveLane forgets a lane and what it has left. None of its batches may be pending.
func (s *State) RemoveLane(name string) {
	s.Lanes = slices.DeleteFunc(s.Lanes, func(l Lane) bool { return l.Name == name })
	for _, p := range s.Partitions {
		delete(p.Cursors, name)
	}
}

// PendingOf lists the ids of a lane's pending batches.
func (s *State) PendingOf(lane string) []BatchID {
	var ids []BatchID
	for _, b := range s.Pending {
		if b.Lane == lane {
			ids = append(ids, b.ID)
		}
	}
	return ids
}
