package offsets

import (
	"errors"
	"slices"
	"time"
)

// ErrUnchanged is a change's word that the state is already as it wants it. A
// change may be applied to a state that holds its effect, since a swap can pass unseen.
var ErrUnchanged = errors.New("unchanged")

// SetPaused pauses or resumes all lanes.
func (s *State) SetPaused(paused bool) error {
	if s.Paused == paused && !s.Resetting {
		return ErrUnchanged
	}
	s.Paused, s.Resetting = paused, false
	return nil
}

// BeginReset pauses a running pipeline until EndReset.
func (s *State) BeginReset() error {
	if s.Paused {
		return ErrUnchanged
	}
	s.Paused, s.Resetting = true, true
	return nil
}

// EndReset resumes a pipeline that only a reset has paused.
func (s *State) EndReset() error {
	if !s.Resetting {
		return ErrUnchanged
	}
	return s.SetPaused(false)
}

// Signal raises the counts that workers watch, to at least these.
func (s *State) Signal(restarts, shutdowns uint64) error {
	if s.Restarts >= restarts && s.Shutdowns >= shutdowns {
		return ErrUnchanged
	}
	s.Restarts, s.Shutdowns = max(s.Restarts, restarts), max(s.Shutdowns, shutdowns)
	return nil
}

// SetHalt stops a lane, and records the entry, unless it has that halt already. A
// batch that the halt is about is then free for the next worker to try.
func (s *State) SetHalt(name string, h *Halt, e Entry) error {
	verdict := ErrUnchanged
	if b := s.Batch(h.Batch); b != nil && !b.Free {
		b.Free, b.Epoch, verdict = true, 0, nil
	}
	lane := s.Lane(name)
	if lane == nil || lane.Halt != nil && lane.Halt.Kind == h.Kind && lane.Halt.Batch == h.Batch {
		return verdict
	}
	// A person may be looking into the batch that it is halted for, and the remedy must not meet another.
	if old := lane.Halt; old != nil && h.Batch != 0 && old.Batch != h.Batch && s.Batch(old.Batch) != nil {
		return verdict
	}
	lane.Halt = h
	s.Record(e)
	return nil
}

// LiftHalt ends a lane's halt, if it is the given one, and starts a new run of records.
func (s *State) LiftHalt(name string, h *Halt) error {
	lane := s.Lane(name)
	if lane == nil || lane.Halt == nil || lane.Halt.Message != h.Message {
		return ErrUnchanged
	}
	lane.Halt, lane.Run = nil, Counts{}
	return nil
}

// OpenLane adds a lane that is new, and gives a state that is new its source. The
// lane's span is what has been claimed for it. The live lane has none.
func (s *State) OpenLane(source Source, name string, generation uint64, now time.Time) {
	s.Source = source
	if s.Lane(name) != nil {
		return
	}
	lane := Lane{Name: name, Generation: generation, Created: now.UTC()}
	if name != Live {
		lane.Span = s.Remaining(name)
	}
	s.Lanes = append(s.Lanes, lane)
}

// AddTopics adds names and patterns to a lane's, and reports whether any was new.
func (s *State) AddTopics(name string, topics []string) (added bool) {
	lane := s.Lane(name)
	for _, topic := range topics {
		if !slices.Contains(lane.Topics, topic) {
			lane.Topics, added = append(slices.Clone(lane.Topics), topic), true
		}
	}
	return added
}

// Start is where the live lane begins in a partition.
type Start struct {
	Offset   int64
	Floating bool
	// Inherited says that another loader has loaded all before it.
	Inherited bool
}

// Enrol gives the live lane a cursor, unless it has one, and reports whether it did.
func (p *Partition) Enrol(from Start) bool {
	if _, has := p.Cursors[Live]; has {
		return false
	}
	if from.Inherited {
		p.Inherited = from.Offset
	}
	p.Claim(Live, p.Free(Interval{Start: from.Offset, End: Endless}), from.Floating)
	return true
}

// HandOver has a live lane that starts later begin at an offset, unless that is fixed already.
func (p *Partition) HandOver(at int64) {
	if p.Handover == nil {
		p.Handover = &at
	}
}

// ClaimLetters gives the redrive, anew, all that is settled.
func (s *State) ClaimLetters(generation uint64, now time.Time) error {
	if s.Remaining(Redrive) > 0 {
		return ErrUnchanged
	}
	s.RemoveLane(Redrive)
	for i := range s.Partitions {
		p := &s.Partitions[i]
		p.Claim(Redrive, p.Settled(), false)
	}
	s.OpenLane(s.Source, Redrive, generation, now)
	return nil
}

// PassLetters moves the redrive up to where some parts begin, past letters that it is to leave as they are.
func (s *State) PassLetters(generation uint64, parts []Part) error {
	verdict := ErrUnchanged
	for _, part := range parts {
		c, ok := s.Cursor(Redrive, part.Key)
		if ok && c.Next() < part.Start && s.Lane(Redrive).Generation == generation && s.Holder(Redrive, part.Key) == nil {
			s.GiveUp(Redrive, Range{part.Key, Interval{End: part.Start}})
			verdict = nil
		}
	}
	return verdict
}

// EndRun starts a lane's next run of records, if the last has so many.
func (s *State) EndRun(name string, records int64) {
	if lane := s.Lane(name); lane.Run.Records >= records {
		lane.Run = Counts{}
	}
}

// Reset moves the live lane under a new generation, and returns what is thereby
// skipped, and what is loaded again. An unfinished redrive gives up the latter.
// Neither lane may have a pending batch.
func (s *State) Reset(to map[Key]Start, generation uint64) (skipped, repeated []Range) {
	for _, key := range s.Keys(Live) {
		if start, ok := to[key]; ok {
			p := s.Partition(key)
			redrive := p.Cursors[Redrive]
			redrive.Todo = redrive.Todo.Without(Interval{start.Offset, p.Cursors[Live].Next()})
			p.setCursor(Redrive, redrive)
			skips, repeats := p.Move(start.Offset, start.Floating)
			skipped, repeated = append(skipped, skips.Of(key)...), append(repeated, repeats.Of(key)...)
		}
	}
	lane := s.Lane(Live)
	lane.Generation, lane.Run = generation, Counts{}
	// Workers find any other cause again by themselves, if it is still there.
	stays := func(key Key) bool { _, moved := to[key]; return !moved }
	if h := lane.Halt; h != nil && (h.Kind != HaltTruncated || !slices.ContainsFunc(h.Keys, stays)) {
		lane.Halt = nil
	}
	return skipped, repeated
}

// Renew gives every lane a new generation, which drops each draft that was read
// before, and ends the halts of one kind.
func (s *State) Renew(generation func() uint64, ended HaltKind) {
	for i := range s.Lanes {
		lane := &s.Lanes[i]
		lane.Generation = generation()
		if lane.Halt != nil && lane.Halt.Kind == ended {
			lane.Halt = nil
		}
	}
}

// Adopt starts a partition of a topic that was created again from its beginning,
// or drops its cursors if the new topic lacks it. It returns what lanes give up.
func (s *State) Adopt(key Key, topicID string, exists bool) []Range {
	lost, p := s.Cut(key, 0), s.Partition(key)
	p.TopicID, p.Incarnation = topicID, p.Incarnation+1
	if !exists {
		p.Cursors = nil
	} else if c, live := p.Cursors[Live]; live {
		p.Claim(Live, c.Todo, true)
	}
	return lost
}

// Reconfigure takes another source and other topics, and has the workers restart.
// The live lane leaves each topic that it no longer loads. topicID gives a topic's
// id in the new source's cluster. No batch may be pending, unless only the table's name changes.
func (s *State) Reconfigure(source Source, topics []string, loads func(topic string) bool, topicID func(topic string) string) {
	for i := range s.Partitions {
		p := &s.Partitions[i]
		if !loads(p.Topic) {
			p.setCursor(Live, Cursor{})
		}
		if source.Cluster != s.Source.Cluster {
			p.TopicID, p.Marks = topicID(p.Topic), nil
			for lane, c := range p.Cursors {
				c.Epoch = NoEpoch
				p.Cursors[lane] = c
			}
		}
	}
	if live := s.Lane(Live); live != nil {
		live.Topics = slices.Clone(topics)
	}
	s.Source = source
	s.Restarts++
}
