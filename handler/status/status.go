package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/offsets"
)

// State is what a pipeline or one of its lanes is doing.
type State string

// The states.
const (
	// New: no worker has run it yet.
	New State = "new"
	// Running: it has a worker. Where that cannot be seen, it has loaded lately.
	Running State = "running"
	Idle    State = "idle"
	Paused  State = "paused"
	Halted  State = "halted"
	// Done is for a lane that has an end.
	Done State = "done"
)

// lately is how long after its last batch a lane whose workers cannot be seen
// still counts as running.
const lately = 30 * time.Second

// newsFor is how long a table that was replaced stays in the notes. The history keeps it.
const newsFor = 24 * time.Hour

// Status is one pipeline at one time. What is not known is nil.
type Status struct {
	Pipeline string    `json:"pipeline"`
	Time     time.Time `json:"time"`
	// State is the first that holds for any lane, of Halted, Paused, Running and Idle.
	State  State         `json:"state"`
	Paused bool          `json:"paused"`
	Halt   *offsets.Halt `json:"halt"`
	Table  string        `json:"table"`
	Format string        `json:"format"`
	Topics []string      `json:"topics"`
	Group  string        `json:"group"`
	// Lag sums the partitions' records, and has the greatest of their seconds.
	Lag
	Freshness Freshness `json:"freshness"`
	// Stall is nil unless records wait for a reason other than a halt or a pause.
	Stall      *Stall      `json:"stall"`
	Workers    []Worker    `json:"workers"`
	Partitions []Partition `json:"partitions"`
	Pending    []Pending   `json:"pending"`
	Lanes      []Lane      `json:"lanes"`
	LastMinute Sum         `json:"last_minute"`
	LastHour   Sum         `json:"last_hour"`
	// RowsPerSecond is the mean over the last minute.
	RowsPerSecond float64 `json:"rows_per_second"`
	// LastError is the latest of the last hour.
	LastError *Entry `json:"last_error"`
	// Notes say what could not be seen, and why.
	Notes []string `json:"notes"`
}

// Lag is how far the live lane is behind.
type Lag struct {
	LagRecords *int64 `json:"lag_records"`
	// LagSeconds is the age of the last record loaded, or 0 when caught up.
	LagSeconds *float64 `json:"lag_seconds"`
}

// Partition is the live lane's place in a partition.
type Partition struct {
	offsets.Key
	// Position is the next offset to load, and End the last stable one.
	Position int64  `json:"position"`
	End      *int64 `json:"end"`
	Lag
	// Worker is the host that owns it, or empty.
	Worker string `json:"worker"`
}

// Pending is a batch that is planned and not finished.
type Pending struct {
	ID         offsets.BatchID `json:"id,string"`
	Lane       string          `json:"lane"`
	Ranges     []offsets.Range `json:"ranges"`
	Records    int64           `json:"records"`
	AgeSeconds float64         `json:"age_seconds"`
	Attempt    int             `json:"attempt"`
	Worker     string          `json:"worker"`
}

// Lane is the live load, a backfill or a redrive.
type Lane struct {
	Name  string        `json:"name"`
	State State         `json:"state"`
	Halt  *offsets.Halt `json:"halt"`
	// Span and Remaining count offsets. They are 0 for the live lane.
	Span      int64  `json:"span"`
	Remaining int64  `json:"remaining"`
	Total     Counts `json:"total"`
}

// Status fails only where the state cannot be read. A state that cannot be
// understood is a halt, and what Kafka or the history cannot give is a note.
func (v *Viewer) Status(ctx context.Context) (Status, error) {
	state, now, err := v.read(ctx)
	s := Status{
		Pipeline: v.Pipeline, Time: now.UTC(), State: New, Group: v.Group,
		Topics: []string{}, Partitions: []Partition{}, Pending: []Pending{}, Lanes: []Lane{}, Notes: []string{},
	}
	if halt, ok := errors.AsType[*offsets.Halt](err); ok {
		s.State, s.Halt = Halted, halt
		return s, nil
	}
	if err != nil || state.Seq == 0 {
		return s, err
	}
	s.addState(state)
	v.addKafka(ctx, &s, state)
	history := past{v.Archive, state.Journal}
	recent, err := s.addPast(ctx, history)
	if err == nil {
		err = s.addFreshness(ctx, state, history)
	}
	s.addLanes(state, recent)
	if err == nil {
		err = v.addStall(ctx, &s, recent)
	}
	if err == nil {
		err = v.addTruncates(ctx, &s)
	}
	if err != nil {
		s.Notes = append(s.Notes, "The recent past is not known: "+err.Error())
	}
	return s, ctx.Err()
}

func (s *Status) addState(state *offsets.State) {
	s.Paused, s.Table, s.Format = state.Paused, state.Source.Target, state.Source.Format
	for _, lane := range state.Lanes {
		s.Topics = append(s.Topics, lane.Topics...)
	}
	if at := state.Tables.Replaced; s.Time.Sub(at) < newsFor {
		s.Notes = append(s.Notes, fmt.Sprintf("By %s, table %s %s", at.Format(time.RFC3339), s.Table, offsets.ReplacedTable))
	}
	if state.Repairing() {
		s.Notes = append(s.Notes, fmt.Sprintf("%q is unfinished, so some rows may be there twice. If it is not running, run it again.", state.Repair().Lane))
	}
	slices.Sort(s.Topics)
	s.Topics = slices.Compact(s.Topics)
	for _, key := range state.Keys(offsets.Live) {
		cursor, _ := state.Cursor(offsets.Live, key)
		s.Partitions = append(s.Partitions, Partition{Key: key, Position: cursor.Next()})
	}
	for _, b := range state.Pending {
		worker := b.Attempt.Worker
		if b.Attempt.Helper != "" {
			worker = b.Attempt.Helper
		}
		s.Pending = append(s.Pending, Pending{
			ID: b.ID, Lane: b.Lane, Ranges: b.Ranges(), Records: b.Records,
			AgeSeconds: max(0, s.Time.Sub(b.PlannedAt).Seconds()), Attempt: b.Attempt.Number, Worker: worker,
		})
	}
}

// addPast also returns the batches that were loaded lately.
func (s *Status) addPast(ctx context.Context, past past) (recent []Entry, err error) {
	// Far more than the batches that one register can take in that time.
	const mostBatches = 5000
	since := func(d time.Duration, kinds ...offsets.EntryKind) Filter {
		return Filter{Period: Period{From: s.Time.Add(-d)}, Kinds: kinds}
	}
	if _, s.LastHour, err = past.hours(ctx, since(time.Hour)); err != nil {
		return recent, err
	}
	if _, s.LastMinute, err = past.hours(ctx, since(time.Minute)); err != nil {
		return recent, err
	}
	s.RowsPerSecond = float64(s.LastMinute.Rows) / time.Minute.Seconds()
	recent, err = past.entries(ctx, since(lately, offsets.EntryBatch), mostBatches)
	if err != nil || s.LastHour.Errors == 0 {
		return recent, err
	}
	failures, err := past.entries(ctx, since(time.Hour, offsets.EntryError), 1)
	if len(failures) > 0 {
		s.LastError = &failures[0]
	}
	return recent, err
}

func (s *Status) addLanes(state *offsets.State, recent []Entry) {
	active := map[string]bool{}
	for _, b := range s.Pending {
		active[b.Lane] = active[b.Lane] || b.AgeSeconds < lately.Seconds()
	}
	for _, batch := range recent {
		active[batch.Lane] = true
	}
	if s.Workers != nil {
		active[offsets.Live] = len(s.Workers) > 0
	}
	s.State = Idle
	for _, stored := range state.Lanes {
		lane := Lane{Name: stored.Name, State: Idle, Halt: stored.Halt, Total: Counts(stored.Total)}
		if lane.Name != offsets.Live {
			lane.Span, lane.Remaining = stored.Span, state.Remaining(lane.Name)
		}
		switch {
		case lane.Halt != nil:
			lane.State = Halted
		case lane.Name != offsets.Live && lane.Remaining == 0:
			lane.State = Done
		case state.Paused:
			lane.State = Paused
		case active[lane.Name]:
			lane.State, s.State = Running, Running
		}
		if lane.Halt != nil && (s.Halt == nil || lane.Name == offsets.Live) {
			s.Halt = lane.Halt
		}
		s.Lanes = append(s.Lanes, lane)
	}
	if s.Halt != nil {
		s.State = Halted
	} else if state.Paused {
		s.State = Paused
	}
}
