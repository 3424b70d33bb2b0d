// Package offsets decides when a pipeline's position may advance.
//
// A range is planned before its insert and finished after it, so any worker
// can rebuild the same batch. The package does no I/O and reads no clock.
//
// The JSON names of its types are the stored format: see Version.
package offsets

import (
	"maps"
	"slices"
	"time"
)

// Live is the name of the lane that follows the topics as they grow.
const Live = "live"

// Redrive is the name of the lane that loads dead letters again.
const Redrive = "redrive"

// BackfillPrefix starts the name of every backfill's lane.
const BackfillPrefix = "backfill:"

// State is all that is known of a pipeline. It is written whole, by a swap.
//
// The live load, each backfill and a redrive are lanes of one state. Their
// claims on offsets are therefore totally ordered, and cannot overlap by a race.
type State struct {
	Pipeline string `json:"-"`
	// Seq counts swaps. It is 0 for a pipeline that has no state yet.
	Seq uint64 `json:"-"`
	// WriteID is the random mark of the swap that wrote this state.
	WriteID uint64 `json:"-"`

	// Rules is CurrentRules as it was when the pipeline began. Defaults that decide a
	// row's shard or version keep to it. It is 0 for a pipeline of the first release.
	Rules int `json:"-"`

	Source Source `json:"source"`
	Paused bool   `json:"paused,omitempty"`
	// Resetting says that the pause is only a reset's. If that was killed, the next ends it.
	Resetting bool `json:"resetting,omitempty"`
	// Restarts and Shutdowns count those commands. A worker obeys when a count
	// differs from the one that it started with.
	Restarts  uint64 `json:"restarts,omitempty"`
	Shutdowns uint64 `json:"shutdowns,omitempty"`
	Lanes     []Lane `json:"lanes"`
	Tables    Tables `json:"tables,omitzero"`

	// Partitions is sorted by key.
	Partitions []Partition `json:"-"`
	Pending    []Batch     `json:"-"`
	// Journal holds history that may not have reached the history table yet.
	Journal []Entry `json:"-"`

	// foreign holds rows of kinds that this build does not know.
	foreign []Row
}

// Source is what a pipeline's offsets are offsets of. A worker that was set up
// for anything else must not use them.
type Source struct {
	Cluster string `json:"cluster"`
	Format  string `json:"format"`
	Target  string `json:"target"`
}

// Lane is one line of progress through the partitions.
type Lane struct {
	Name string `json:"name"`
	// Generation is new at creation and at each reset, and is part of every
	// token, so that an old token cannot swallow a reload.
	Generation uint64    `json:"generation,string"`
	Created    time.Time `json:"created"`
	// Topics are the names and patterns as they were configured.
	Topics []string `json:"topics,omitempty"`
	Halt   *Halt    `json:"halt,omitempty"`
	// Span is the number of positions that a lane with an end set out to load.
	Span int64 `json:"span,omitempty"`
	// Total sums the lane's finished batches.
	Total Counts `json:"total,omitzero"`
	// Run counts the latest run of records, for the limit on rejects.
	Run Counts `json:"run,omitzero"`
}

// Partition is a pipeline's knowledge of one Kafka partition.
type Partition struct {
	Key `json:"-"`
	// TopicID is empty where the broker has no topic ids.
	TopicID string `json:"topic_id,omitempty"`
	// Incarnation counts the times that offsets which were read went to other records.
	// It keeps apart the dead letters of records with equal offsets.
	Incarnation uint32 `json:"incarnation,omitempty"`
	// Loaded holds the positions whose records are in the table or the dead
	// letters. What was skipped is not in it, so a backfill can fill that in.
	Loaded Intervals `json:"loaded,omitempty"`
	// Inherited is the commit of the loader that this pipeline took over from.
	// All before it counts as that loader's, and a backfill leaves it out.
	Inherited int64 `json:"inherited,omitempty"`
	// Handover is where an open-ended backfill stops, and so where a live lane
	// that starts later begins.
	Handover *int64 `json:"handover,omitempty"`
	// Reached is the furthest that the live lane had come when it was moved back. The
	// group may still hold a commit up to there.
	Reached int64 `json:"reached,omitempty"`
	// Marks holds the latest leader epochs of the log as it was read.
	Marks Marks `json:"marks,omitempty"`
	// Cursors is keyed by lane. A lane with nothing left here has none.
	Cursors map[string]Cursor `json:"cursors,omitempty"`
}

// Cursor is what a lane still has to load of one partition.
type Cursor struct {
	// Todo is never empty. It includes the range of a pending batch.
	Todo Intervals `json:"todo"`
	// Began is the offset at which the lane started.
	Began int64 `json:"began"`
	// Epoch is the leader epoch of the position before the next, or NoEpoch.
	Epoch int32 `json:"epoch"`
	// TimestampMs is the Kafka timestamp of the last record loaded, or 0.
	TimestampMs int64 `json:"timestamp_ms,omitempty"`
	// Tail tells of the last records before the next position, or is 0.
	Tail Tail `json:"tail,string,omitempty"`
	// Floating marks a start of "earliest" before the first plan. It moves
	// forward with retention, where any other cursor halts.
	Floating bool `json:"floating,omitempty"`
}

// Next is the first position that the lane has not finished.
func (c Cursor) Next() int64 { return c.Todo[0].Start }

// Past is the cursor once a part is finished. Its Todo may be empty.
func (c Cursor) Past(part Part) Cursor {
	c.Todo, c.Epoch = c.Todo.Without(part.Interval), part.Epoch
	c.Tail = c.Tail.join(part.Tail, part.Records)
	if len(c.Todo) > 0 && c.Next() != part.End {
		c.Epoch, c.Tail = NoEpoch, 0 // An old epoch with a later offset would read as truncation.
	}
	if part.Records > 0 {
		c.TimestampMs = part.TimestampMs
	}
	return c
}

// Clone returns a state that can be changed without touching s.
func (s *State) Clone() *State {
	out := *s
	out.Lanes = slices.Clone(s.Lanes)
	out.Pending = slices.Clone(s.Pending)
	out.Journal = slices.Clone(s.Journal)
	out.Partitions = slices.Clone(s.Partitions)
	for i := range out.Partitions {
		out.Partitions[i].Cursors = maps.Clone(out.Partitions[i].Cursors)
	}
	return &out
}

// Lane returns the lane of that name, or nil.
func (s *State) Lane(name string) *Lane {
	for i := range s.Lanes {
		if s.Lanes[i].Name == name {
			return &s.Lanes[i]
		}
	}
	return nil
}

// Partition returns the partition, or nil.
func (s *State) Partition(key Key) *Partition {
	if i, ok := s.search(key); ok {
		return &s.Partitions[i]
	}
	return nil
}

func (s *State) search(key Key) (int, bool) {
	return slices.BinarySearchFunc(s.Partitions, key, func(p Partition, k Key) int { return p.Compare(k) })
}

// Cursor returns a lane's cursor on a partition, if it has one.
func (s *State) Cursor(lane string, key Key) (Cursor, bool) {
	p := s.Partition(key)
	if p == nil {
		return Cursor{}, false
	}
	c, ok := p.Cursors[lane]
	return c, ok
}

// Keys lists the partitions on which a lane has a cursor.
func (s *State) Keys(lane string) []Key {
	var keys []Key
	for _, p := range s.Partitions {
		if _, ok := p.Cursors[lane]; ok {
			keys = append(keys, p.Key)
		}
	}
	return keys
}

// Remaining is the number of positions left to a lane that has an end.
func (s *State) Remaining(lane string) int64 {
	var n int64
	for _, p := range s.Partitions {
		n += p.Cursors[lane].Todo.Len()
	}
	return n
}
