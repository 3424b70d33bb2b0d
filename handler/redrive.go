package handler

import (
	"context"
	"errors"
	"fmt"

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
		d, err := outage.Value(ctx, r.wait, func(ctx context.Context) (*draft, error) { return r.draftLetters(ctx, state) })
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

// draftLetters reads the next dead letters, up to a batch's bounds.
func (r *redrive) draftLetters(ctx context.Context, state *offsets.State) (*draft, error) {
	d := &draft{table: r.target.table, generation: state.Lane(r.lane).Generation}
	for _, key := range state.Keys(r.lane) {
		c, _ := state.Cursor(r.lane, key)
		part := offsets.Part{Range: offsets.Range{Key: key, Interval: c.Todo[0]}, Epoch: offsets.NoEpoch}
		err := r.DeadLetters.Read(ctx, part.Range, r.settler.incarnation(key), func(l Letter) error {
			if l.LoadedBy != 0 {
				return nil
			}
			if len(d.records) >= r.Options.BatchRows || d.bytes >= int64(r.Options.BatchBytes) {
				part.End = l.Record.Offset
				return errFull
			}
			d.records, d.bytes = append(d.records, l.Record.Clone()), d.bytes+int64(l.Record.Size())
			part.Records++
			return nil
		})
		if err := unless(err, errFull); err != nil {
			return nil, err
		}
		if part.Len() > 0 {
			d.parts = append(d.parts, part)
		}
		if err != nil {
			break
		}
	}
	var err error
	d.result, err = r.decode(r.target.columns, d.records)
	return d, err
}
