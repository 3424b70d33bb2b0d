package status

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"sluice/offsets"
)

// Filter picks entries of the history. Its empty fields match all.
type Filter struct {
	Period
	Kinds []offsets.EntryKind
	Lane  string
	// Except lists the ids of entries to leave out.
	Except []uint64
}

func (f Filter) matches(e offsets.Entry) bool {
	return f.contains(e.Time) && (len(f.Kinds) == 0 || slices.Contains(f.Kinds, e.Kind)) && (f.Lane == "" || f.Lane == e.Lane)
}

// Sum adds up entries. Its counts and times are those of the batches.
type Sum struct {
	Batches int64 `json:"batches"`
	Counts
	Phases
	Replays int64 `json:"replays"`
	Errors  int64 `json:"errors"`
	Halts   int64 `json:"halts"`
	Actions int64 `json:"actions"`
}

// Phases is offsets.Phases for a report.
type Phases struct {
	ReadSeconds   float64 `json:"read_seconds"`
	DecodeSeconds float64 `json:"decode_seconds"`
	PlanSeconds   float64 `json:"plan_seconds"`
	WriteSeconds  float64 `json:"write_seconds"`
}

func phasesOf(p offsets.Phases) Phases {
	return Phases{p.Read.Seconds(), p.Decode.Seconds(), p.Plan.Seconds(), p.Write.Seconds()}
}

func (s Sum) plus(t Sum) Sum {
	return Sum{
		Batches: s.Batches + t.Batches,
		Counts:  Counts(offsets.Counts(s.Counts).Plus(offsets.Counts(t.Counts))),
		Phases: Phases{
			s.ReadSeconds + t.ReadSeconds, s.DecodeSeconds + t.DecodeSeconds,
			s.PlanSeconds + t.PlanSeconds, s.WriteSeconds + t.WriteSeconds,
		},
		Replays: s.Replays + t.Replays, Errors: s.Errors + t.Errors, Halts: s.Halts + t.Halts, Actions: s.Actions + t.Actions,
	}
}

func sumOf(e offsets.Entry) Sum {
	var s Sum
	switch e.Kind {
	case offsets.EntryBatch:
		s = Sum{Batches: 1, Counts: Counts(e.Counts), Phases: phasesOf(e.Phases)}
		if e.Replayed {
			s.Replays = 1
		}
	case offsets.EntryError:
		s.Errors = 1
	case offsets.EntryHalt:
		s.Halts = 1
	case offsets.EntryAction:
		s.Actions = 1
	case offsets.EntrySchema:
	}
	return s
}

// Hour is the sum of one hour's entries.
type Hour struct {
	Hour time.Time `json:"hour"`
	Sum
}

// Entry is offsets.Entry for a report, with the names of the history's columns.
type Entry struct {
	ID     uint64            `json:"id,string"`
	Kind   offsets.EntryKind `json:"kind"`
	Time   time.Time         `json:"time"`
	Lane   string            `json:"lane"`
	Worker string            `json:"worker"`
	Ranges []offsets.Range   `json:"ranges"`
	Counts
	Phases
	Replayed bool   `json:"replayed"`
	Attempt  int    `json:"attempt"`
	Message  string `json:"message"`
}

// History is a pipeline's past, oldest first.
type History struct {
	Pipeline string `json:"pipeline"`
	// Entries holds the latest entries. Hours and Total sum all that match.
	Entries []Entry `json:"entries"`
	Hours   []Hour  `json:"hours"`
	Total   Sum     `json:"total"`
}

// History returns up to limit of the entries that match, and the sums of all.
func (v *Viewer) History(ctx context.Context, filter Filter, limit int) (History, error) {
	past := past{archive: v.Archive}
	state, _, err := v.read(ctx)
	if err == nil {
		past.journal = state.Journal
	} else if _, unreadable := errors.AsType[*offsets.Halt](err); !unreadable {
		// With a broken state the table is shown alone: that is when it is needed most.
		return History{}, err
	}
	history := History{Pipeline: v.Pipeline}
	if history.Hours, history.Total, err = past.hours(ctx, filter); err != nil {
		return History{}, err
	}
	history.Entries, err = past.entries(ctx, filter, limit)
	return history, err
}

// past joins the history table and the state's journal.
//
// The journal is read first. An entry leaves it only once the table has it, so
// none is missed. One that is in both is taken from the journal alone.
type past struct {
	archive Archive
	journal []offsets.Entry
}

// split returns the journal's entries that match, and the filter for the rest.
func (p past) split(filter Filter) ([]offsets.Entry, Filter) {
	var matches []offsets.Entry
	for _, e := range p.journal {
		if filter.matches(e) {
			matches, filter.Except = append(matches, e), append(filter.Except, e.ID)
		}
	}
	return matches, filter
}

func (p past) entries(ctx context.Context, filter Filter, limit int) ([]Entry, error) {
	all, rest := p.split(filter)
	stored, err := p.archive.Entries(ctx, rest, limit)
	if err != nil {
		return nil, err
	}
	all = append(all, stored...)
	slices.SortFunc(all, func(a, b offsets.Entry) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.ID, b.ID)) })
	entries := []Entry{}
	for _, e := range all[max(0, len(all)-limit):] {
		entries = append(entries, Entry{
			ID: e.ID, Kind: e.Kind, Time: e.Time.UTC(), Lane: e.Lane, Worker: e.Worker, Ranges: append([]offsets.Range{}, e.Ranges...),
			Counts: Counts(e.Counts), Phases: phasesOf(e.Phases), Replayed: e.Replayed, Attempt: e.Attempt, Message: e.Message,
		})
	}
	return entries, nil
}

func (p past) hours(ctx context.Context, filter Filter) ([]Hour, Sum, error) {
	recent, rest := p.split(filter)
	parts, err := p.archive.Hours(ctx, rest)
	if err != nil {
		return nil, Sum{}, err
	}
	for _, e := range recent {
		parts = append(parts, Hour{e.Time.Truncate(time.Hour), sumOf(e)})
	}
	var total Sum
	sums := map[int64]Sum{}
	for _, part := range parts {
		sums[part.Hour.Unix()], total = sums[part.Hour.Unix()].plus(part.Sum), total.plus(part.Sum)
	}
	hours := []Hour{}
	for _, start := range slices.Sorted(maps.Keys(sums)) {
		hours = append(hours, Hour{time.Unix(start, 0).UTC(), sums[start]})
	}
	return hours, total, nil
}
