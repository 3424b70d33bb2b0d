package status

import (
	"context"
	"fmt"
	"slices"
	"time"

	"sluice/offsets"
)

// Freshness says how up to date the table is. What is not known is nil.
type Freshness struct {
	// CompleteTo is the Kafka timestamp up to which every partition is loaded: the time of the look, where nothing waits.
	CompleteTo *time.Time `json:"complete_to"`
	// NewestRecord is the latest timestamp among the partitions' last loaded records.
	NewestRecord *time.Time `json:"newest_record"`
	// LastBatch is when the live lane planned its latest finished batch.
	LastBatch *time.Time `json:"last_batch"`
}

// StallCause is the kind of thing that keeps records waiting.
type StallCause string

// The causes, each given only where none before it holds.
const (
	// NoWorker: the group is empty.
	NoWorker StallCause = "no_worker"
	// Failing: a worker has recorded an error since the last batch.
	Failing StallCause = "failing"
	// Unfinished: a batch that holds the partitions stays pending.
	Unfinished StallCause = "pending"
	// Stranger: a member that is not one of sluice's workers owns partitions.
	Stranger StallCause = "stranger"
	// Unowned: the group has members, and has not given them these partitions.
	Unowned StallCause = "unowned"
	// Silent: the owners plan no batch, and have recorded no reason.
	Silent StallCause = "silent"
)

// Stall says why records wait in a pipeline that is neither halted nor paused.
type Stall struct {
	Cause   StallCause    `json:"cause"`
	Message string        `json:"message"`
	Keys    []offsets.Key `json:"partitions"`
}

// addFreshness follows the lag, on which it rests.
func (s *Status) addFreshness(ctx context.Context, state *offsets.State, past past) error {
	var newest int64
	for _, p := range state.Partitions {
		newest = max(newest, p.Cursors[offsets.Live].TimestampMs)
	}
	if newest > 0 {
		s.Freshness.NewestRecord = new(time.UnixMilli(newest).UTC())
	}
	unknown := func(p Partition) bool { return p.LagSeconds == nil }
	if s.LagSeconds != nil && !slices.ContainsFunc(s.Partitions, unknown) {
		s.Freshness.CompleteTo = new(s.Time.Add(-time.Duration(*s.LagSeconds * float64(time.Second))).Round(time.Millisecond))
	}
	filter := Filter{Period: Period{From: s.Time.Add(-time.Hour)}, Kinds: []offsets.EntryKind{offsets.EntryBatch}, Lane: offsets.Live}
	latest, err := past.entries(ctx, filter, 1)
	if err == nil && len(latest) == 0 {
		// Only a quiet pipeline is worth a scan of all its history.
		filter.Period = Period{}
		latest, err = past.entries(ctx, filter, 1)
	}
	if len(latest) > 0 {
		s.Freshness.LastBatch = &latest[0].Time
	}
	return err
}

// addStall looks for partitions whose records wait, given the batches that were loaded lately.
func (v *Viewer) addStall(ctx context.Context, s *Status, recent []Entry) error {
	if s.State == Halted || s.State == Paused || s.LagRecords == nil {
		return nil
	}
	moving := map[offsets.Key]bool{}
	for _, batch := range recent {
		for _, r := range batch.Ranges {
			moving[r.Key] = moving[r.Key] || batch.Lane == offsets.Live
		}
	}
	waiting := slices.DeleteFunc(slices.Clone(s.Partitions), func(p Partition) bool { return *p.LagRecords == 0 })
	if len(waiting) == 0 {
		return nil
	}
	e, last := s.LastError, s.Freshness.LastBatch
	switch {
	case s.Workers != nil && len(s.Workers) == 0:
		s.stall(NoWorker, waiting, "Group %q has no member. Start a worker: sluice run", s.Group)
		return nil
	case e != nil && e.Lane == offsets.Live && (last == nil || e.Time.After(*last)) && (len(s.Pending) > 0 || len(moving) == 0):
		s.stall(Failing, waiting, "Worker %s last reported: %s", e.Worker, e.Message)
		return nil
	}
	// A record that has only just come is no stall, however long the quiet before it.
	young, err := v.Kafka.OffsetsAt(ctx, keysOf(waiting), s.Time.Add(-lately))
	if err != nil {
		return err
	}
	s.explain(slices.DeleteFunc(waiting, func(p Partition) bool { return moving[p.Key] || p.Position >= young[p.Key] }))
	return nil
}

// explain names the cause for the first of the partitions that are stuck.
func (s *Status) explain(stuck []Partition) {
	if len(stuck) == 0 {
		return
	}
	first := stuck[0]
	holder := slices.IndexFunc(s.Pending, func(b Pending) bool {
		return b.Lane == offsets.Live && slices.ContainsFunc(b.Ranges, func(r offsets.Range) bool { return r.Key == first.Key })
	})
	owner := slices.IndexFunc(s.Workers, func(w Worker) bool { return w.Foreign && w.Host == first.Worker && w.Partitions > 0 })
	switch {
	case holder >= 0 && s.Pending[holder].AgeSeconds < lately.Seconds():
	case holder >= 0:
		b := s.Pending[holder]
		s.stall(Unfinished, stuck, "Batch %d has been pending for %.0f s, with worker %s. See that worker's log, and the server's system.processes",
			b.ID, b.AgeSeconds, b.Worker)
	case s.Workers == nil:
	case owner >= 0:
		s.stall(Stranger, stuck, "%s is owned by client %q at %s, which is not named as sluice names its workers. "+
			"Stop it, or give sluice a group of its own with SLUICE_KAFKA_GROUP", first.Key, s.Workers[owner].ClientID, first.Worker)
	case first.Worker == "":
		s.stall(Unowned, stuck, "Group %q has given %s to none of its members. It is rebalancing, or they load other topics", s.Group, first.Key)
	default:
		s.stall(Silent, stuck, "The worker on %s owns %s, and has loaded none of it for %s. It may be starting, frozen, cut off from ClickHouse, "+
			"or filling a batch for a long SLUICE_BATCH_INTERVAL. See its log", first.Worker, first.Key, lately)
	}
}

func (s *Status) stall(cause StallCause, partitions []Partition, format string, args ...any) {
	s.Stall = &Stall{Cause: cause, Message: fmt.Sprintf(format, args...), Keys: keysOf(partitions)}
}

func keysOf(partitions []Partition) []offsets.Key {
	keys := make([]offsets.Key, len(partitions))
	for i, p := range partitions {
		keys[i] = p.Key
	}
	return keys
}
