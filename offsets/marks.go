package offsets

import (
	"cmp"
	"slices"
)

// Mark says that a log reaches End under a leader epoch. Kafka's replicas agree on
// all that precedes a record of one epoch and offset, so a log that still bears a
// mark out has lost nothing before it.
type Mark struct {
	Epoch int32 `json:"epoch"`
	End   int64 `json:"end"`
}

// maxMarks is how many epochs of a partition are remembered. All but the last serve
// only to find where a log parts from the one that was read.
const maxMarks = 8

// BorneOutBy takes the broker's word on where the mark's epoch ends. A log that lacks
// the epoch answers with an earlier one, however long it is.
func (m Mark) BorneOutBy(answer Mark) bool { return answer.Epoch >= m.Epoch && answer.End >= m.End }

// Marks is sorted by epoch, with one mark for each. It is never changed in place.
type Marks []Mark

// With returns the marks and some more.
func (ms Marks) With(more ...Mark) Marks {
	for _, m := range more {
		if m.Epoch < 0 || m.End <= 0 || ms.Implies(m) {
			continue
		}
		ms = slices.DeleteFunc(slices.Clone(ms), func(old Mark) bool { return old.Epoch == m.Epoch })
		ms = append(ms, m)
		slices.SortFunc(ms, func(a, b Mark) int { return cmp.Compare(a.Epoch, b.Epoch) })
	}
	return ms[max(0, len(ms)-maxMarks):]
}

// Implies reports whether a mark of the same epoch reaches as far.
func (ms Marks) Implies(m Mark) bool {
	return slices.ContainsFunc(ms, func(old Mark) bool { return old.Epoch == m.Epoch && old.End >= m.End })
}

// Through returns the marks of an epoch and those before it.
func (ms Marks) Through(epoch int32) Marks {
	n := len(ms)
	for n > 0 && ms[n-1].Epoch > epoch {
		n--
	}
	return ms[:n]
}

// Last returns the latest epoch's mark, or one of NoEpoch.
func (ms Marks) Last() Mark {
	if len(ms) == 0 {
		return Mark{Epoch: NoEpoch}
	}
	return ms[len(ms)-1]
}

// epochAt returns the earliest epoch that vouches for a position, or NoEpoch.
func (ms Marks) epochAt(offset int64) int32 {
	i := slices.IndexFunc(ms, func(m Mark) bool { return m.End >= offset })
	if i < 0 || offset == 0 {
		return NoEpoch
	}
	return ms[i].Epoch
}

// Marks returns all that the state knows of a log's epochs. An older build erases
// Partition.Marks, but keeps the epochs of cursors and parts.
func (s *State) Marks(key Key) Marks {
	p := s.Partition(key)
	if p == nil {
		return nil
	}
	marks := p.Marks
	for lane, c := range p.Cursors {
		marks = marks.With(Mark{c.Epoch, c.Next()})
		if b := s.Holder(lane, key); b != nil {
			part, _ := b.Part(key)
			marks = marks.With(Mark{part.Epoch, part.End})
		}
	}
	return marks
}

// Vouch adds marks to a partition's, and gives each cursor that lacks an epoch one.
func (s *State) Vouch(key Key, marks ...Mark) {
	p := s.Partition(key)
	p.Marks = s.Marks(key).With(marks...)
	for lane, c := range p.Cursors {
		p.setCursor(lane, c)
	}
}

// Unvouched gives each partition's highest position, if no mark reaches it: where a
// lane goes on, where it or its batch ends, or where the live lane is to begin.
func (s *State) Unvouched() map[Key]int64 {
	found := map[Key]int64{}
	for i := range s.Partitions {
		p, highest := &s.Partitions[i], int64(0)
		if _, live := p.Cursors[Live]; !live && p.Handover != nil {
			highest = *p.Handover
		}
		for lane, c := range p.Cursors {
			if b := s.Holder(lane, p.Key); b != nil && lane != Redrive {
				part, _ := b.Part(p.Key)
				highest = max(highest, part.End)
			}
			switch last := c.Todo[len(c.Todo)-1]; {
			case lane == Redrive:
			case last.End == Endless:
				highest = max(highest, last.Start)
			default:
				highest = max(highest, last.End)
			}
		}
		if highest > 0 && p.Marks.epochAt(highest) == NoEpoch && s.Marks(p.Key).epochAt(highest) == NoEpoch {
			found[p.Key] = highest
		}
	}
	return found
}
