package handler

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"sluice/coerce"
	"sluice/dedup"
	"sluice/handler/internal/intake"
	"sluice/offsets"
)

// planner turns drafts into pending batches, and has them settled.
type planner struct {
	env
	target  *target
	topics  *topics
	settler *settler
}

// load plans a draft and writes it. It returns the number of blocks that the
// widest shard took. A draft that has gone stale is dropped without an error:
// the state shows where to read again.
func (p *planner) load(ctx context.Context, d *intake.Draft) (int, error) {
	began := p.Runtime.Now()
	w, err := p.plan(ctx, d)
	if err != nil {
		if err := unless(err, offsets.ErrStale, ErrTableChanged); err != nil {
			return 0, err
		}
		p.Log.Debug("dropped a batch before its plan", "reason", err.Error())
		return 0, nil
	}
	w.phases.Plan = p.since(began)
	err = p.settler.settle(ctx, w)
	return w.blocks, err
}

func (p *planner) plan(ctx context.Context, d *intake.Draft) (*work, error) {
	if err := d.Check(); err != nil {
		return nil, err
	}
	described := p.target.table
	batch := offsets.Batch{
		ID: dedup.BatchID(p.state(), p.lane, d.Generation, d.Parts), Lane: p.lane, Parts: d.Parts,
		Records: d.Records(), Bytes: d.Bytes, MultiRow: d.Result.MultiRow,
		Provable: p.target.noEvidence(d.Result.MultiRow) == "", Routing: described.Routing, Deadline: p.Options.InsertDeadline,
	}
	// Both checks come after the reading. Only then do they show that the records
	// are of the right log, and that no column was added for their fields.
	if p.lane != offsets.Redrive {
		if err := p.topics.checkDraft(ctx, d); err != nil {
			return nil, err
		}
	}
	gauges, err := p.settler.makeRoom(ctx)
	if err != nil {
		return nil, err
	}
	if d.Table != described.Version || described != p.target.table {
		return nil, ErrTableChanged
	}
	if err := p.target.noticeSwap(ctx); err != nil {
		return nil, err
	}
	if err := p.target.addColumns(ctx, d.Result.NewColumns); err != nil {
		return nil, err
	}
	if err := p.completeDraft(ctx, d, batch); err != nil {
		return nil, err
	}
	w := &work{built: built{records: d.Kept}, phases: d.Phases, oldestMs: d.OldestMs}
	var halt *offsets.Halt
	update := p.register.UpdateFenced
	if d.Result.Block.Rows() == 0 {
		update = p.register.Update // It may pass no fence.
	}
	err = update(ctx, func(state *offsets.State) error {
		if b := state.Batch(batch.ID); b != nil && b.Attempt.Worker == p.register.Worker && b.PlannedAt.Equal(batch.PlannedAt) {
			return offsets.ErrUnchanged
		}
		if halt = p.judge(state, d); halt != nil {
			// Only a batch that is next has a say.
			if err := state.Clone().Plan(batch, d.Generation); err != nil {
				return err
			}
			return halt
		}
		// The time is fixed at the first try, so that a swap which passed unseen is
		// told from an earlier plan of the same ranges.
		if batch.PlannedAt.IsZero() {
			batch.PlannedAt = p.register.Now()
			batch.Attempt = p.target.newAttempt(offsets.SendAll, gauges, batch.PlannedAt)
			w.batch = batch
			w.Progress, w.Seen = dedup.Fresh(&batch, p.register.Worker, batch.PlannedAt)
			if err := w.take(&d.Result); err != nil {
				return err
			}
			batch.Attempt.Expected, w.Announced = w.Built, true
		}
		batch.Attempt.StartedAt = p.register.Now()
		if err := state.Plan(batch, d.Generation); err != nil {
			return err
		}
		for key, marks := range d.Marks {
			state.Vouch(key, marks...)
		}
		state.KnowTables(described.IDs)
		state.EndRun(p.lane, int64(p.Options.RejectRun))
		return nil
	})
	if halt != nil && errors.Is(err, halt) {
		return nil, p.register.HaltOn(ctx, p.lane, func(*offsets.State) *offsets.Halt { return halt })
	}
	return w, err
}

// judge returns the halt that a draft's rejects call for, or nil.
func (p *planner) judge(state *offsets.State, d *intake.Draft) *offsets.Halt {
	lane, rejects := state.Lane(p.lane), d.Result.Rejects
	if lane == nil || p.lane == offsets.Redrive {
		return nil
	}
	for _, r := range rejects {
		if p.Codec.Halts(r.Column) {
			return p.target.badValue(r)
		}
	}
	run, least := lane.Run, int64(p.Options.RejectRun)
	tooMany := func() bool {
		return run.Records >= least && float64(run.Rejected) > p.Options.MaxRejectShare*float64(run.Records)
	}
	if !tooMany() {
		if run.Records >= least {
			run = offsets.Counts{}
		}
		run = run.Plus(offsets.Counts{Records: d.Records(), Rejected: int64(len(rejects))})
	}
	if !tooMany() {
		return nil
	}
	example := "sluice dead-letters shows why"
	if len(rejects) > 0 {
		example = "the latest: " + spell(rejects[len(rejects)-1])
	}
	return &offsets.Halt{Kind: offsets.HaltRejects, Setup: p.target.setup(), Message: fmt.Sprintf(
		"%d of the last %d messages were rejected, which is over SLUICE_MAX_REJECT_SHARE=%g (%s). Loading stopped before %s, "+
			"and nothing was skipped. Mend the table or SLUICE_FORMAT, or raise the share, and start again. To see the messages, run: sluice preview",
		run.Rejected, run.Records, p.Options.MaxRejectShare, example, d.Parts[0].Range)}
}

// spell names a reject's record, column and reason.
func spell(r coerce.Reject) string {
	column := ""
	if r.Column != "" {
		column = fmt.Sprintf(", column %q", r.Column)
	}
	return fmt.Sprintf("%s offset %d%s: %s", keyOf(&r.Record), r.Record.Offset, column, strings.TrimSuffix(r.Reason, "."))
}

func keyOf(r *coerce.Record) offsets.Key { return offsets.Key{Topic: r.Topic, Partition: r.Partition} }

// latency is the time since a Kafka timestamp, or 0 where there is none.
func (s *env) latency(timestampMs int64) time.Duration {
	if timestampMs <= 0 {
		return 0
	}
	return max(0, s.since(time.UnixMilli(timestampMs)))
}
