package handler

import (
	"context"
	"errors"
	"fmt"

	"sluice/offsets"
)

// errFull stops the reading of dead letters at a batch's bounds.
var errFull = errors.New("the batch is full")

// Redrive loads the dead letters again, once each. It resumes a redrive that was
// cut short. Those that are still bad stay, with their new reason.
func (p *Pipeline) Redrive(ctx context.Context) (offsets.Counts, error) {
	s := p.newSession(offsets.Redrive)
	if err := s.retry(ctx, s.describe); err != nil {
		return offsets.Counts{}, err
	}
	if err := s.readExisting(ctx); err != nil {
		return offsets.Counts{}, err
	}
	// Letters are read from ClickHouse, so the cluster does not matter.
	cluster := Cluster{ID: s.state().Source.Cluster}
	if err := s.conflict(s.state(), cluster); err != nil {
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
	if err := s.claimLetters(ctx, cluster); err != nil {
		return total, err
	}
	counts, err := s.redriveLane(ctx)
	return total.Plus(counts), err
}

// claimLetters starts a redrive of all that is settled, unless one is under way.
func (s *session) claimLetters(ctx context.Context, cluster Cluster) error {
	entry := s.entry(offsets.EntryAction, s.lane, "a redrive began")
	return s.update(ctx, func(state *offsets.State) error {
		if state.Remaining(s.lane) > 0 {
			return errUnchanged
		}
		state.RemoveLane(s.lane)
		for i := range state.Partitions {
			p := &state.Partitions[i]
			p.Claim(s.lane, p.Settled(), false)
		}
		s.ensureLane(state, cluster).Span = state.Remaining(s.lane)
		state.Record(entry)
		return nil
	})
}

// redriveLane loads the redrive's lane to its end.
func (s *session) redriveLane(ctx context.Context) (offsets.Counts, error) {
	for {
		if err := s.recheck(ctx); err != nil {
			return offsets.Counts{}, err
		}
		if err := s.drain(ctx, func(b *offsets.Batch) bool { return b.Lane == s.lane }); err != nil {
			return offsets.Counts{}, err
		}
		state := s.state()
		if state.Remaining(s.lane) == 0 {
			s.flush(ctx, true)
			return state.Lane(s.lane).Total, s.finish(ctx)
		}
		if state.Paused {
			return offsets.Counts{}, fmt.Errorf("pipeline %q is paused, so the redrive stopped. Its progress is kept: run sluice resume, then sluice redrive", state.Pipeline)
		}
		d, err := retrying(ctx, s, func(ctx context.Context) (*draft, error) { return s.draftLetters(ctx, state) })
		if err != nil {
			return offsets.Counts{}, err
		}
		if _, err := s.load(ctx, d); err != nil {
			return offsets.Counts{}, err
		}
		if err := s.update(ctx, noChange); err != nil {
			return offsets.Counts{}, err
		}
	}
}

// draftLetters reads the next dead letters, up to a batch's bounds.
func (s *session) draftLetters(ctx context.Context, state *offsets.State) (*draft, error) {
	d := &draft{table: s.table, generation: state.Lane(s.lane).Generation}
	for _, key := range state.Keys(s.lane) {
		c, _ := state.Cursor(s.lane, key)
		part := offsets.Part{Range: offsets.Range{Key: key, Interval: c.Todo[0]}, Epoch: offsets.NoEpoch}
		err := s.DeadLetters.Read(ctx, part.Range, s.incarnation(key), func(l Letter) error {
			if l.LoadedBy != 0 {
				return nil
			}
			if len(d.records) >= s.Options.BatchRows || d.bytes >= int64(s.Options.BatchBytes) {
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
	d.result, err = s.decode(s.columns, d.records)
	return d, err
}
