package handler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sluice/coerce"
	"sluice/dedup"
	"sluice/offsets"
)

// draft is a batch that has been read and decoded, but not planned.
type draft struct {
	// table and generation are those under which it was read.
	table      *Table
	generation uint64
	parts      []offsets.Part
	bytes      int64
	result     coerce.Result
	// records is nil where the draft did not keep them.
	records []coerce.Record
	phases  offsets.Phases
	// oldestMs is the lowest timestamp among the partitions' first records, or 0.
	oldestMs int64
}

func (d *draft) recordCount() (n int64) {
	for _, part := range d.parts {
		n += part.Records
	}
	return n
}

// load plans a draft and writes it. It returns the number of blocks that the
// widest shard took. A draft that has gone stale is dropped without an error:
// the state shows where to read again.
func (s *session) load(ctx context.Context, d *draft) (int, error) {
	began := s.Runtime.Now()
	w, err := s.plan(ctx, d)
	if err != nil {
		if err := unless(err, offsets.ErrStale, ErrTableChanged); err != nil {
			return 0, err
		}
		s.Log.Debug("dropped a batch before its plan", "reason", err.Error())
		return 0, nil
	}
	w.phases.Plan = s.since(began)
	err = s.settle(ctx, w)
	return w.blocks, unless(err, errTaken)
}

func (s *session) plan(ctx context.Context, d *draft) (*work, error) {
	batch := offsets.Batch{
		ID: dedup.BatchID(s.state(), s.lane, d.generation, d.parts), Lane: s.lane, Parts: d.parts,
		Records: d.recordCount(), Bytes: d.bytes, MultiRow: d.result.MultiRow,
		Provable: s.noEvidence(d.result.MultiRow) == "", Routing: d.table.Routing, Deadline: s.Options.InsertDeadline,
	}
	// Both checks come after the reading. Only then do they show that the records
	// are of the right log, and that no column was added for their fields.
	if s.lane != offsets.Redrive {
		if err := s.checkTopics(ctx, s.lane, batch.Keys()); err != nil {
			return nil, err
		}
	}
	gauges, err := s.clearWay(ctx)
	if err != nil {
		return nil, err
	}
	if d.table != s.table {
		return nil, ErrTableChanged
	}
	if err := s.addColumns(ctx, d.result.NewColumns); err != nil {
		return nil, err
	}
	var halt *offsets.Halt
	err = s.update(ctx, func(state *offsets.State) error {
		if b := state.Batch(batch.ID); b != nil && b.Attempt.Worker == s.id && b.PlannedAt.Equal(batch.PlannedAt) {
			return errUnchanged
		}
		if halt = s.judge(state, d); halt != nil {
			// Only a batch that is next has a say.
			if err := state.Clone().Plan(batch, d.generation); err != nil {
				return err
			}
			return halt
		}
		// The time is fixed at the first try, so that a swap which passed unseen is
		// told from an earlier plan of the same ranges.
		if batch.PlannedAt.IsZero() {
			batch.PlannedAt = s.now()
		}
		batch.Attempt = s.newAttempt(0, offsets.SendAll, gauges)
		if err := state.Plan(batch, d.generation); err != nil {
			return err
		}
		if lane := state.Lane(s.lane); lane.Run.Records >= int64(s.Options.RejectRun) {
			lane.Run = offsets.Counts{}
		}
		return nil
	})
	if halt != nil && errors.Is(err, halt) {
		return nil, s.halt(ctx, s.lane, halt)
	}
	if err != nil {
		return nil, err
	}
	return plannedWork(batch, d), nil
}

// addColumns adds the columns that new fields ask for. If there are any it fails
// with ErrTableChanged, since the records must be decoded again.
func (s *session) addColumns(ctx context.Context, columns []coerce.Column) error {
	columns = slices.DeleteFunc(slices.Clone(columns), func(c coerce.Column) bool { return s.computed[c.Name] })
	if len(columns) == 0 {
		return nil
	}
	before := s.table
	s.Log.Info("adding columns for new fields", "table", before.Name, "count", len(columns), "first", columns[0].Name)
	err := s.retry(ctx, func(ctx context.Context) error {
		if err := s.Target.AddColumns(ctx, columns); err != nil {
			return err
		}
		return s.describe(ctx)
	})
	if err != nil {
		return err
	}
	if s.table != before {
		return ErrTableChanged
	}
	// The table has them already, as columns that it computes itself.
	for _, c := range columns {
		s.computed[c.Name] = true
	}
	return nil
}

// judge returns the halt that a draft's rejects call for, or nil.
func (s *session) judge(state *offsets.State, d *draft) *offsets.Halt {
	lane, rejects := state.Lane(s.lane), d.result.Rejects
	if lane == nil || s.lane == offsets.Redrive {
		return nil
	}
	if len(rejects) > 0 && s.Codec.OnBadValue() == coerce.OnBadHalt {
		return s.badValue(rejects[0])
	}
	run, least := lane.Run, int64(s.Options.RejectRun)
	tooMany := func() bool {
		return run.Records >= least && float64(run.Rejected) > s.Options.MaxRejectShare*float64(run.Records)
	}
	if !tooMany() {
		if run.Records >= least {
			run = offsets.Counts{}
		}
		run = run.Plus(offsets.Counts{Records: d.recordCount(), Rejected: int64(len(rejects))})
	}
	if !tooMany() {
		return nil
	}
	example := "sluice dead-letters shows why"
	if len(rejects) > 0 {
		example = "the latest: " + spell(rejects[len(rejects)-1])
	}
	return &offsets.Halt{Kind: offsets.HaltRejects, Setup: s.setup(), Message: fmt.Sprintf(
		"%d of the last %d messages were rejected, which is over SLUICE_MAX_REJECT_SHARE=%g (%s). Loading stopped before %s, "+
			"and nothing was skipped. Mend the table or SLUICE_FORMAT, or raise the share, and start again. To see the messages, run: sluice preview",
		run.Rejected, run.Records, s.Options.MaxRejectShare, example, d.parts[0].Range)}
}

func (s *session) badValue(r coerce.Reject) *offsets.Halt {
	return &offsets.Halt{
		Kind: offsets.HaltBadValue, Setup: s.setup(), Keys: []offsets.Key{keyOf(&r.Record)},
		Message: spell(r) + ". SLUICE_ON_BAD_VALUE is halt, so loading stopped before its batch, and nothing was skipped. " +
			"Mend the table and start again or, to set such messages aside, run: sluice run --on-bad-value reject",
	}
}

// spell names a reject's record, column and reason.
func spell(r coerce.Reject) string {
	column := ""
	if r.Column != "" {
		column = fmt.Sprintf(", column %q", r.Column)
	}
	return fmt.Sprintf("%s offset %d%s: %s", keyOf(&r.Record), r.Record.Offset, column, strings.TrimSuffix(r.Reason, "."))
}

// setup hashes all that makes messages bad enough to halt.
func (s *session) setup() uint64 {
	limits := fmt.Sprint(s.Codec.OnBadValue(), s.Options.MaxRejectShare, s.Options.RejectRun)
	return dedup.Placement(s.Codec.Fingerprint()+limits, s.table.Placement, s.columns)
}

func keyOf(r *coerce.Record) offsets.Key { return offsets.Key{Topic: r.Topic, Partition: r.Partition} }

// latency is the time since a Kafka timestamp, or 0 where there is none.
func (s *session) latency(timestampMs int64) time.Duration {
	if timestampMs <= 0 {
		return 0
	}
	return max(0, s.since(time.UnixMilli(timestampMs)))
}
