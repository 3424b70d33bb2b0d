package offsets

import (
	"slices"
	"time"
)

// EntryKind says what an entry of the history is about.
type EntryKind string

// The kinds of entry.
const (
	EntryBatch  EntryKind = "batch"
	EntryError  EntryKind = "error"
	EntryHalt   EntryKind = "halt"
	EntryAction EntryKind = "action"
	EntrySchema EntryKind = "schema"
)

// Entry is one row of a pipeline's history.
//
// An entry enters the state in the same swap as the change that it reports,
// and leaves once the history table has it. So a crash cannot lose one, and
// every copy of it is the same.
type Entry struct {
	// ID is the batch's id for a batch, and random otherwise.
	ID     uint64    `json:"id,string"`
	Kind   EntryKind `json:"kind"`
	Time   time.Time `json:"time"`
	Lane   string    `json:"lane,omitempty"`
	Worker string    `json:"worker"`
	// Ranges are what a batch loaded, or what an action gave up.
	Ranges   []Range `json:"ranges,omitempty"`
	Counts   Counts  `json:"counts,omitzero"`
	Phases   Phases  `json:"phases,omitzero"`
	Replayed bool    `json:"replayed,omitempty"`
	Attempt  int     `json:"attempt,omitempty"`
	Message  string  `json:"message,omitempty"`
}

// Counts says what became of some records.
type Counts struct {
	Records int64 `json:"records,omitempty"`
	Bytes   int64 `json:"bytes,omitempty"`
	// Rows were written, and Filtered counts the rows that the transform dropped and the
	// messages that were not chosen.
	Rows     int64 `json:"rows,omitempty"`
	Filtered int64 `json:"filtered,omitempty"`
	// Rejected and Empty count records, not rows.
	Rejected int64 `json:"rejected,omitempty"`
	Empty    int64 `json:"empty,omitempty"`
}

// Plus adds two counts.
func (c Counts) Plus(d Counts) Counts {
	return Counts{
		Records: c.Records + d.Records, Bytes: c.Bytes + d.Bytes,
		Rows: c.Rows + d.Rows, Filtered: c.Filtered + d.Filtered,
		Rejected: c.Rejected + d.Rejected, Empty: c.Empty + d.Empty,
	}
}

// Phases is the time that a batch spent in each step.
type Phases struct {
	Read   time.Duration `json:"read_ns,omitempty"`
	Decode time.Duration `json:"decode_ns,omitempty"`
	Plan   time.Duration `json:"plan_ns,omitempty"`
	Write  time.Duration `json:"write_ns,omitempty"`
}

// maxJournal bounds the state while the history table takes no writes. Past it
// the oldest entries are lost, since history must never stop loading.
const maxJournal = 256

// Record adds an entry to the journal.
func (s *State) Record(e Entry) {
	s.Journal = append(s.Journal, e)
	s.Journal = s.Journal[max(0, len(s.Journal)-maxJournal):]
}

// Forget drops the entries with these ids, which the history table now has.
func (s *State) Forget(ids []uint64) {
	s.Journal = slices.DeleteFunc(s.Journal, func(e Entry) bool { return slices.Contains(ids, e.ID) })
}
