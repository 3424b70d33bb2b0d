package handler

import (
	"context"
	"errors"
	"maps"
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
	recall, err := p.settler.recallOf(ctx, d.Result, &batch)
	if recall == nil {
		return err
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
	recall, err := s.recallOf(ctx, *result, &w.batch)
	if recall == nil {
		return err
	}
	return s.complete(ctx, result, recall, &w.batch, s.target.named(w.batch.Attempt.Columns), func() error { return s.keepLease(ctx, w) })
}

// clockSlack allows for brokers that set the timestamps: an earlier change may have a slightly later one.
const clockSlack = time.Second

// recallOf returns nil where the rows can be sent as they are. Added partitions move keys,
// so a batch from after that time may overtake its keys' earlier changes.
func (s *settler) recallOf(ctx context.Context, result coerce.Result, b *offsets.Batch) (recall *coerce.Recall, err error) {
	newestMs, may := result.MayOvertake()
	if !may || b.Lane == offsets.Redrive {
		return result.Recall(), nil
	}
	err = s.wait.Retry(ctx, func(ctx context.Context) error {
		keys, err := s.partitionsOf(ctx, b)
		if err != nil {
			return err
		}
		addedMs, err := s.lastBegun(ctx, keys, newestMs+clockSlack.Milliseconds())
		if err != nil {
			return err
		}
		var behind []offsets.Range
		if addedMs > 0 {
			behind, err = s.unloaded(ctx, b, keys, addedMs)
		}
		if len(behind) > 0 {
			recall = result.RecallOvertaking(addedMs)
		} else if err == nil {
			recall = result.Recall()
		}
		return err
	})
	return recall, err
}

// partitionsOf asks the brokers, since the state may not have the added ones yet.
func (s *settler) partitionsOf(ctx context.Context, b *offsets.Batch) ([]offsets.Key, error) {
	cluster, err := s.Kafka.Describe(ctx, topicsOf(b.Keys()))
	return cluster.Keys(), err
}

// lastBegun is the last time, up to a limit, at which a partition that may have been added
// had its first record. It is 0 where there is none.
//
// If the new count of partitions is no multiple of the old, keys also move between the old
// ones, and may do so before that record. A change of key from before the addition can then
// be rejected, if the old key is used again in that time and loaded first.
func (s *settler) lastBegun(ctx context.Context, keys []offsets.Key, limitMs int64) (lastMs int64, err error) {
	unknown := slices.DeleteFunc(slices.Clone(keys), func(key offsets.Key) bool { return key.Partition == 0 || s.begun[key] != 0 })
	if len(unknown) > 0 {
		err = s.readBeginnings(ctx, unknown)
	}
	for _, key := range keys {
		if s.begun[key] <= limitMs {
			lastMs = max(lastMs, s.begun[key])
		}
	}
	return lastMs, err
}

func (s *settler) readBeginnings(ctx context.Context, keys []offsets.Key) error {
	bounds, err := s.Kafka.Bounds(ctx, keys)
	if err != nil {
		return err
	}
	var ranges []offsets.Range
	begun := map[offsets.Key]int64{}
	for _, key := range keys {
		// Retention or compaction may have taken the first records, and then it began long ago.
		if log := bounds[key]; log.End > 0 {
			begun[key] = -1
			if log.Start == 0 {
				ranges = append(ranges, offsets.Range{Key: key, Interval: offsets.Interval{End: 1}})
			}
		}
	}
	if len(ranges) > 0 {
		err = s.Kafka.Read(ctx, ranges, func(run []coerce.Record) error {
			for _, r := range run {
				begun[offsets.Key{Topic: r.Topic, Partition: r.Partition}] = r.TimestampMs
			}
			return nil
		})
	}
	if err == nil {
		maps.Copy(begun, s.begun)
		s.begun = begun
	}
	return awayIfGone(err)
}

// complete gives a result's rows what they take from earlier rows of their keys. It
// calls busy now and then.
func (s *settler) complete(ctx context.Context, result *coerce.Result, recall *coerce.Recall, b *offsets.Batch, columns []coerce.Column, busy func() error) error {
	lookUp := func(ctx context.Context) error {
		lookup := recall.Lookup()
		if table, ok := s.Target.(Recaller); ok && lookup.Rows > 0 {
			return table.Recall(ctx, lookup, recall.Remember)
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
	keys, err := a.partitionsOf(ctx, b)
	if err != nil {
		return err
	}
	ranges, err := a.unloaded(ctx, b, keys, untilMs)
	if err != nil || len(ranges) == 0 {
		return err
	}
	if err := a.read(ctx, ranges, (*coerce.Record).MovesKey, recall.Trace); err != nil {
		return err
	}
	return a.read(ctx, ranges, func(*coerce.Record) bool { return true }, recall.Learn)
}

func (s *settler) unloaded(ctx context.Context, b *offsets.Batch, keys []offsets.Key, untilMs int64) (ranges []offsets.Range, err error) {
	bounds, err := s.Kafka.Bounds(ctx, keys)
	if err != nil {
		return nil, err
	}
	ends, err := s.Kafka.OffsetsAt(ctx, keys, time.UnixMilli(untilMs).Add(clockSlack))
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		own, _ := b.Part(key)
		rest := offsets.Interval{Start: max(bounds[key].Start, own.End), End: ends[key]}
		if cursor, known := s.state().Cursor(b.Lane, key); known {
			ranges = append(ranges, cursor.Todo.Within(rest).Of(key)...)
		} else if b.Lane == offsets.Live && rest.Start < rest.End {
			ranges = append(ranges, offsets.Range{Key: key, Interval: rest})
		}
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
	return awayIfGone(err)
}

func awayIfGone(err error) error {
	if gone, ok := errors.AsType[*GoneError](err); ok {
		return &AwayError{"kafka", gone}
	}
	return err
}
