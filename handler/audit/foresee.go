package audit

import (
	"context"
	"errors"
	"time"

	"sluice/coerce"
	"sluice/handler"
	"sluice/handler/internal/blame"
)

// The bounds of what is decoded at a time.
const (
	chunkRows  = 100_000
	chunkBytes = 16 << 20
)

// foreseer works out the rows that records should give, as the loader would today.
type foreseer struct {
	target  Target
	table   *handler.Table
	builder *coerce.Builder
	// asksServer says that only a dry run can tell which rows are kept.
	asksServer bool
	now        time.Time
	// multiRow says that some message gave several rows.
	multiRow bool
	fresh    []coerce.Record
}

func newForeseer(codec *coerce.Codec, target Target, table *handler.Table, traits Traits, now time.Time) (*foreseer, error) {
	columns, err := codec.Fills(table.Columns)
	if err != nil {
		return nil, err
	}
	builder, err := codec.NewBuilder(columns)
	return &foreseer{target: target, table: table, builder: builder, asksServer: table.Transformed && traits.Blind == "", now: now}, err
}

func (f *foreseer) reset() { f.builder.Reset() }

// add decodes the records that have no dead letter. One that has may be what makes the transform throw.
func (f *foreseer) add(ctx context.Context, w *window, records []coerce.Record) error {
	f.fresh = f.fresh[:0]
	for i := range records {
		if s := w.at(records[i].Offset); s.lettered {
			s.record = badRecord
		} else {
			s.record = emptyRecord
			f.fresh = append(f.fresh, records[i])
		}
	}
	for rest := f.fresh; ; {
		taken, err := f.builder.Fill(ctx, rest, coerce.Bound{Rows: chunkRows, Bytes: chunkBytes})
		if rest = rest[taken:]; err != nil || len(rest) == 0 {
			return err
		}
		if err := f.flush(ctx, w); err != nil {
			return err
		}
	}
}

// flush enters what has been decoded in the window.
func (f *foreseer) flush(ctx context.Context, w *window) error {
	defer f.reset()
	result := f.builder.Result()
	for _, reject := range result.Rejects {
		w.at(reject.Record.Offset).record = badRecord
	}
	for _, origin := range result.Filtered {
		w.at(origin.Offset).record = goodRecord
	}
	if f.builder.Rows() == 0 {
		return nil
	}
	for row := range result.Block.Rows() {
		origin := result.Block.Origin(row)
		w.at(origin.Offset).record = goodRecord
		if !f.asksServer {
			f.want(w, origin)
		}
	}
	if !f.asksServer {
		return nil
	}
	result.Block.Stamp(0, f.now)
	return f.dryRun(ctx, w, result.Block)
}

func (f *foreseer) want(w *window, origin coerce.Origin) {
	if !f.table.HasRow {
		origin.Row = 0
	}
	s := w.at(origin.Offset)
	s.wanted.add(origin.Row)
	f.multiRow = f.multiRow || s.wanted.count > 1
}

// dryRun enters the rows that the server would store, and the messages that it refuses.
func (f *foreseer) dryRun(ctx context.Context, w *window, block *coerce.Block) error {
	return blame.Sift(block, func(piece *coerce.Block, alone bool) (bool, error) {
		origins, err := f.target.DryRun(ctx, f.table, piece)
		refusal, refused := errors.AsType[*handler.RefusedError](err)
		if !refused || alone && refusal.Heavy {
			for _, origin := range origins {
				f.want(w, origin)
			}
			return false, err
		}
		if alone {
			w.at(piece.Origin(0).Offset).record = badRecord
		}
		return true, nil
	})
}
