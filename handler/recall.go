package handler

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"sluice/coerce"
	"sluice/handler/internal/intake"
	"sluice/offsets"
)

// Recaller is a Target that can give the rows that it has of some keys.
type Recaller interface {
	// Recall answers from reads that see every acknowledged insert. It calls each from
	// one goroutine at a time.
	Recall(ctx context.Context, lookup coerce.Lookup, each func(coerce.StoredRow)) error
}

// completeDraft completes a draft's rows. Only once all before it has landed does the
// table have what they rest on, so until then it is stale.
func (p *planner) completeDraft(ctx context.Context, d *intake.Draft, batch offsets.Batch) error {
	recall := d.Result.Recall()
	if recall == nil {
		return nil
	}
	if err := p.register.Deliver(ctx); err != nil {
		return err
	}
	if err := p.register.Read(ctx); err != nil {
		return err
	}
	if err := p.state().Clone().Plan(batch, d.Generation); err != nil {
		return err
	}
	return p.settler.complete(ctx, &d.Result, recall, &batch, p.target.columns, func() error { return nil })
}

// completeRebuilt does the same for a pending batch.
func (s *settler) completeRebuilt(ctx context.Context, w *work, result *coerce.Result) error {
	recall := result.Recall()
	if recall == nil {
		return nil
	}
	return s.complete(ctx, result, recall, &w.batch, s.target.named(w.batch.Attempt.Columns), func() error { return s.keepLease(ctx, w) })
}

// complete gives a result's rows what they take from earlier rows of their keys. It
// calls busy now and then.
func (s *settler) complete(ctx context.Context, result *coerce.Result, recall *coerce.Recall, b *offsets.Batch, columns []coerce.Column, busy func() error) error {
	lookUp := func(ctx context.Context) error {
		if table, ok := s.Target.(Recaller); ok {
			return table.Recall(ctx, recall.Lookup(), recall.Remember)
		}
		return nil
	}
	if err := s.wait.Retry(ctx, lookUp); err != nil {
		return err
	}
	if untilMs, needed := recall.Elsewhere(); needed && b.Lane != offsets.Redrive {
		ahead := lookAhead{settler: s, columns: columns, busy: busy}
		if err := s.wait.Retry(ctx, func(ctx context.Context) error { return ahead.run(ctx, recall, b, untilMs) }); err != nil {
			return err
		}
		// Other workers have gone on meanwhile, and more keys may matter.
		if err := s.wait.Retry(ctx, lookUp); err != nil {
			return err
		}
	}
	*result = recall.Complete()
	return nil
}

// lookAhead reads what a lane has not yet loaded of a batch's topics. Waiting for it
// instead could be waiting for this very worker.
type lookAhead struct {
	*settler
	columns []coerce.Column
	busy    func() error
}

func (a lookAhead) run(ctx context.Context, recall *coerce.Recall, b *offsets.Batch, untilMs int64) error {
	ranges, err := a.unloaded(ctx, b, untilMs)
	if err != nil || len(ranges) == 0 {
		return err
	}
	if err := a.read(ctx, ranges, (*coerce.Record).MovesKey, recall.Trace); err != nil {
		return err
	}
	return a.read(ctx, ranges, func(*coerce.Record) bool { return true }, recall.Learn)
}

func (a lookAhead) unloaded(ctx context.Context, b *offsets.Batch, untilMs int64) (ranges []offsets.Range, err error) {
	state, topics := a.state(), topicsOf(b.Keys())
	keys := slices.DeleteFunc(state.Keys(b.Lane), func(key offsets.Key) bool { return !slices.Contains(topics, key.Topic) })
	bounds, err := a.Kafka.Bounds(ctx, keys)
	if err != nil {
		return nil, err
	}
	// Where brokers set the timestamps, an earlier change may have a slightly later one.
	const slack = time.Second
	ends, err := a.Kafka.OffsetsAt(ctx, keys, time.UnixMilli(untilMs).Add(slack))
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		cursor, _ := state.Cursor(b.Lane, key)
		own, _ := b.Part(key)
		ranges = append(ranges, cursor.Todo.Within(offsets.Interval{Start: max(bounds[key].Start, own.End), End: ends[key]}).Of(key)...)
	}
	return ranges, nil
}

// read decodes the chosen records of some ranges, a few at a time.
func (a lookAhead) read(ctx context.Context, ranges []offsets.Range, chosen func(*coerce.Record) bool, each func(*coerce.Block)) error {
	builder, err := a.newBuilder(a.columns)
	if err != nil {
		return err
	}
	err = a.Kafka.Read(ctx, ranges, func(run []coerce.Record) error {
		a.Observer.Alive()
		records := slices.DeleteFunc(slices.Clone(run), func(r coerce.Record) bool { return !chosen(&r) })
		for len(records) > 0 {
			builder.Reset()
			taken, err := intake.Fill(ctx, builder, records, coerce.Bound{Rows: math.MaxInt, Bytes: 8 << 20})
			if err != nil {
				return err
			}
			each(builder.Result().Block)
			records = records[taken:]
		}
		return a.busy()
	})
	if gone, ok := errors.AsType[*GoneError](err); ok {
		return &AwayError{"kafka", gone}
	}
	return err
}
