package offsets

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// Endless is the end of an interval that has none: the live lane's last.
const Endless = math.MaxInt64

// NoEpoch stands for a leader epoch that is not known.
const NoEpoch = -1

// Key names a Kafka partition.
type Key struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

func (k Key) String() string { return fmt.Sprintf("%s/%d", k.Topic, k.Partition) }

// Compare orders keys by topic, then partition.
func (k Key) Compare(other Key) int {
	return cmp.Or(strings.Compare(k.Topic, other.Topic), cmp.Compare(k.Partition, other.Partition))
}

// Interval is a half-open span of consumer positions. It covers transaction
// markers and compacted holes, so it may hold no record.
type Interval struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

func (i Interval) String() string {
	if i.End == Endless {
		return fmt.Sprintf("[%d,…)", i.Start)
	}
	return fmt.Sprintf("[%d,%d)", i.Start, i.End)
}

// Len is the number of positions in the interval.
func (i Interval) Len() int64 { return max(0, i.End-i.Start) }

// Range is an interval of one partition.
type Range struct {
	Key
	Interval
}

func (r Range) String() string { return r.Key.String() + " " + r.Interval.String() }

// Span counts the offsets in some ranges.
func Span(ranges []Range) (n int64) {
	for _, r := range ranges {
		n += r.Len()
	}
	return n
}

// Describe spells ranges for a message, and stops after the first few.
func Describe(ranges []Range) string {
	const most = 8
	var parts []string
	for _, r := range ranges[:min(len(ranges), most)] {
		parts = append(parts, r.String())
	}
	if len(ranges) > most {
		parts = append(parts, fmt.Sprintf("and %d more", len(ranges)-most))
	}
	return strings.Join(parts, ", ")
}

// Intervals is a set of positions: sorted, with no empty, touching or
// overlapping members. Its methods never change their receiver.
type Intervals []Interval

// With adds i to the set.
func (s Intervals) With(i Interval) Intervals {
	if i.Len() == 0 {
		return s
	}
	out := make(Intervals, 0, len(s)+1)
	for _, have := range s {
		if have.End < i.Start || have.Start > i.End {
			out = append(out, have)
			continue
		}
		i = Interval{min(i.Start, have.Start), max(i.End, have.End)}
	}
	at, _ := slices.BinarySearchFunc(out, i, func(a, b Interval) int { return cmp.Compare(a.Start, b.Start) })
	return slices.Insert(out, at, i)
}

// Without takes each of cuts out of the set.
func (s Intervals) Without(cuts ...Interval) Intervals {
	for _, cut := range cuts {
		if cut.Len() == 0 {
			continue
		}
		var out Intervals
		for _, have := range s {
			if left := (Interval{have.Start, min(have.End, cut.Start)}); left.Len() > 0 {
				out = append(out, left)
			}
			if right := (Interval{max(have.Start, cut.End), have.End}); right.Len() > 0 {
				out = append(out, right)
			}
		}
		s = out
	}
	return s
}

// Within is the part of the set that lies in i.
func (s Intervals) Within(i Interval) Intervals {
	var out Intervals
	for _, have := range s {
		if both := (Interval{max(have.Start, i.Start), min(have.End, i.End)}); both.Len() > 0 {
			out = append(out, both)
		}
	}
	return out
}

// Contains reports whether the set holds the position.
func (s Intervals) Contains(offset int64) bool {
	return slices.ContainsFunc(s, func(i Interval) bool { return i.Start <= offset && offset < i.End })
}

// Len is the number of positions in the set.
func (s Intervals) Len() int64 {
	var n int64
	for _, i := range s {
		n += i.Len()
	}
	return n
}

// Of names the partition that the set belongs to.
func (s Intervals) Of(key Key) []Range {
	var out []Range
	for _, i := range s {
		out = append(out, Range{key, i})
	}
	return out
}
