package handler

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"sluice/coerce"
	"sluice/handler/internal/blame"
	"sluice/handler/internal/intake"
	"sluice/handler/internal/outage"
	"sluice/handler/internal/register"
	"sluice/offsets"
)

// errFull stops the reading of dead letters at a batch's bounds.
var errFull = errors.New("the batch is full")

// errLeftOut stops it at a letter that the filter leaves out.
var errLeftOut = errors.New("the letter is left out")

// Discarded is the LoadedBy of a dead letter that a person has given up.
const Discarded offsets.BatchID = math.MaxUint64

// LetterFilter picks dead letters. Its empty fields match all.
type LetterFilter struct {
	// From and To bound the time of the reject. To is left out.
	From, To time.Time
	Cause    coerce.Cause
	Column   string
}

func (f LetterFilter) matches(l *Letter) bool {
	return !l.Time.Before(f.From) && (f.To.IsZero() || l.Time.Before(f.To)) &&
		(f.Cause == "" || f.Cause == l.Cause) && (f.Column == "" || f.Column == l.Column)
}

// RedriveRequest narrows a redrive. Its zero value asks for all dead letters.
type RedriveRequest struct {
	Filter LetterFilter
	// DryRun only counts what would become of them, and writes nothing.
	DryRun bool
}

type redrive struct {
	parts
	filter LetterFilter
}

// Redrive loads the dead letters again, once each. It resumes a redrive that was
// cut short. Those that are still bad stay, with their new reason.
func (p *Pipeline) Redrive(ctx context.Context) (offsets.Counts, error) {
	return p.RedriveSome(ctx, RedriveRequest{})
}

// RedriveSome is Redrive for the letters that a request picks.
func (p *Pipeline) RedriveSome(ctx context.Context, req RedriveRequest) (offsets.Counts, error) {
	s := &redrive{p.newParts(offsets.Redrive), req.Filter}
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
	if req.DryRun {
		return s.rehearse(ctx)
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
		if err := r.load(ctx, d); err != nil {
			return offsets.Counts{}, err
		}
		if err := r.register.Update(ctx, register.NoChange); err != nil {
			return offsets.Counts{}, err
		}
	}
}

// load moves the lane past the letters that the filter left out before the draft's, and writes the draft.
func (r *redrive) load(ctx context.Context, d *intake.Draft) error {
	if r.filter != (LetterFilter{}) {
		err := r.register.Update(ctx, func(state *offsets.State) error { return state.PassLetters(d.Generation, d.Parts) })
		if err != nil {
			return err
		}
	}
	for i := len(d.Parts) - 1; i >= 0; i-- {
		if d.Parts[i].Len() == 0 {
			d.Parts, d.Given = slices.Delete(d.Parts, i, i+1), slices.Delete(d.Given, i, i+1)
		}
	}
	if len(d.Parts) == 0 {
		return nil
	}
	_, err := r.planner.load(ctx, d)
	return err
}

// rehearse goes through a redrive on a copy of the state, with dry runs in place of inserts.
func (r *redrive) rehearse(ctx context.Context) (total offsets.Counts, err error) {
	state := r.state().Clone()
	state.Pending = nil
	state.RemoveLane(r.lane)
	if err := state.ClaimLetters(0, r.Runtime.Now()); err != nil {
		return total, err
	}
	for state.Remaining(r.lane) > 0 {
		d, err := outage.Value(ctx, r.wait, func(ctx context.Context) (*intake.Draft, error) { return r.draftLetters(ctx, state) })
		if err != nil {
			return total, err
		}
		counts, err := r.foresee(ctx, d.Result.Block)
		if err != nil {
			return total, err
		}
		total = total.Plus(counts).Plus(offsets.Counts{Records: d.Records(), Bytes: d.Bytes, Rejected: int64(len(d.Result.Rejects)), Empty: int64(d.Result.Empty)})
		for _, part := range d.Parts {
			part.Start = 0
			state.GiveUp(r.lane, part.Range)
		}
	}
	return total, nil
}

// foresee counts the rows of a block that the server would store, and the messages that it would refuse.
func (r *redrive) foresee(ctx context.Context, block *coerce.Block) (counts offsets.Counts, err error) {
	block.Stamp(0, r.register.Now())
	err = blame.Sift(block, func(piece *coerce.Block, alone bool) (bool, error) {
		stored, err := outage.Value(ctx, r.wait, func(ctx context.Context) ([]coerce.Origin, error) { return r.Target.DryRun(ctx, r.target.table, piece) })
		switch {
		case !is[*RefusedError](err) && stored == nil: // The table has no position columns to tell its rows by.
			counts.Rows += int64(piece.Rows())
		case !is[*RefusedError](err):
			counts = counts.Plus(offsets.Counts{Rows: int64(len(stored)), Filtered: int64(max(0, piece.Rows()-len(stored)))})
		case alone:
			counts.Rejected++
			return true, nil
		default:
			return true, nil
		}
		return false, err
	})
	return counts, err
}

// draftLetters reads and decodes the next dead letters, up to a batch's bounds. A range holds every open letter in it,
// so that any worker can rebuild the batch. So a part begins after the letters that the filter leaves out, which may
// leave it empty, and ends before the next such.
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
			switch matches := r.filter.matches(&l); {
			case !matches && part.Records == 0:
				part.Start = l.Record.Offset + 1
				return nil
			case !matches:
				part.End = l.Record.Offset
				return errLeftOut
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
		if err := unless(err, errFull, errLeftOut); err != nil {
			return nil, err
		}
		if part.End > c.Next() {
			d.Parts, d.Given = append(d.Parts, part), append(d.Given, part.Records)
		}
		if errors.Is(err, errFull) {
			break
		}
	}
	d.Result = builder.Result()
	return d, nil
}
