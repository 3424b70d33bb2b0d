package handler

import (
	"context"
	"errors"
	"fmt"

	"sluice/coerce"
	"sluice/handler/internal/intake"
	"sluice/handler/internal/outage"
	"sluice/handler/internal/register"
	"sluice/offsets"
)

// errFull stops the reading of dead letters at a batch's bounds.
var errFull = errors.New("the batch is full")

type redrive struct{ parts }

// Redrive loads the dead letters again, once each. It resumes a redrive that was
// cut short. Those that are still bad stay, with their new reason.
func (p *Pipeline) Redrive(ctx context.Context) (offsets.Counts, error) {
	s := &redrive{p.newParts(offsets.Redrive)}
	if err := s.wait.Retry(ctx, s.target.describe); err != nil {
		return offsets.Counts{}, err
	}
	if err := s.startup.readExisting(ctx); err != nil {
		return offsets.Counts{}, err
	}
	// Letters are read from ClickHouse, so the cluster does not matter.
	cluster := Cluster{ID: s.state().Source.Cluster}
	if err := s.startup.conflict(s.state(), cluster); err != nil {
		return offsets.Counts{}, err
	}
	// What a run that was cut short has passed may have been mended since, so it
	// is followed by a whole one. Letters that were loaded are in neither.
	var total offsets.Counts
	if lane := s.state().Lane(s.lane); lane != nil && s.state().Remaining(s.lane) > 0 {
		before := lane.Total
		resumed, err := s.redriveLane(ctx)
		if err != nil {
			return total, err
		}
		loaded := resumed.Records - resumed.Rejected - (before.Records - before.Rejected)
		total = offsets.Counts{Records: loaded, Rows: resumed.Rows - before.Rows, Filtered: resumed.Filtered - before.Filtered}
	}
	if err := s.claimLetters(ctx); err != nil {
		return total, err
	}
	counts, err := s.redriveLane(ctx)
	return total.Plus(counts), err
}

// claimLetters starts a redrive of all that is settled, unless one is under way.
func (r *redrive) claimLetters(ctx context.Context) error {
	entry := r.register.Entry(offsets.EntryAction, r.lane, "a redrive began")
	return r.register.Update(ctx, func(state *offsets.State) error {
		if err := state.ClaimLetters(r.Runtime.Random(), r.Runtime.Now()); err != nil {
			return err
		}
		state.Record(entry)
		return nil
	})
}

// redriveLane loads the redrive's lane to its end.
func (r *redrive) redriveLane(ctx context.Context) (offsets.Counts, error) {
	for {
		if err := r.settler.recheck(ctx); err != nil {
			return offsets.Counts{}, err
		}
		if err := r.settler.drain(ctx, func(b *offsets.Batch) bool { return b.Lane == r.lane }); err != nil {
			return offsets.Counts{}, err
		}
		state := r.state()
		if state.Remaining(r.lane) == 0 {
			r.register.Flush(ctx, true)
			return state.Lane(r.lane).Total, r.register.Deliver(ctx)
		}
		if state.Paused {
			return offsets.Counts{}, fmt.Errorf("pipeline %q is paused, so the redrive stopped. Its progress is kept: run sluice resume, then sluice redrive", state.Pipeline)
		}
		d, err := outage.Value(ctx, r.wait, func(ctx context.Context) (*intake.Draft, error) { return r.draftLetters(ctx, state) })
		if err != nil {
			return offsets.Counts{}, err
		}
		if _, err := r.planner.load(ctx, d); err != nil {
			return offsets.Counts{}, err
		}
		if err := r.register.Update(ctx, register.NoChange); err != nil {
			return offsets.Counts{}, err
		}
	}
}

// draftLetters reads and decodes the next dead letters, up to a batch's bounds.
func (r *redrive) draftLetters(ctx context.Context, state *offsets.State) (*intake.Draft, error) {
	d := &intake.Draft{Table: r.target.table.Version, Generation: state.Lane(r.lane).Generation}
	builder, err := r.newBuilder(r.target.columns)
	if err != nil {
		return nil, err
	}
	bound := coerce.Bound{Rows: r.Options.BatchRows, Bytes: r.Options.BatchBytes}
	for _, key := range state.Keys(r.lane) {
		c, _ := state.Cursor(r.lane, key)
		part := offsets.Part{Range: offsets.Range{Key: key, Interval: c.Todo[0]}, Epoch: offsets.NoEpoch}
		err := r.DeadLetters.Read(ctx, part.Range, r.settler.incarnation(key), func(l Letter) error {
			if l.LoadedBy != 0 {
				return nil
			}
			if len(d.Kept) < bound.Rows && d.Bytes < int64(bound.Bytes) {
				record := l.Record.Clone()
				taken, err := intake.Fill(ctx, builder, []coerce.Record{record}, bound)
				if err != nil || taken == 1 {
					d.Kept, d.Bytes, part.Records = append(d.Kept, record), d.Bytes+int64(record.Size()), part.Records+1
					return err
				}
			}
			part.End = l.Record.Offset
			return errFull
		})
		if err := unless(err, errFull); err != nil {
			return nil, err
		}
		if part.Len() > 0 {
			d.Parts, d.Given = append(d.Parts, part), append(d.Given, part.Records)
		}
		if err != nil {
			break
		}
	}
	d.Result = builder.Result()
	return d, nil
}
