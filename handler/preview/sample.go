package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"sluice/coerce"
	"sluice/handler"
	"sluice/offsets"
)

// MaxSampleBytes ends a sample of large messages early.
const MaxSampleBytes = 64 << 20

// recordOverhead is about what a record takes beside its bytes.
const recordOverhead = 128

var errFull = errors.New("the sample is full")

// sample reads an even share of each partition, and returns it oldest first.
func (p *Preview) sample(ctx context.Context, req Request) ([]coerce.Record, error) {
	left, err := p.ranges(ctx, req)
	if err != nil {
		return nil, err
	}
	var records []coerce.Record
	size := 0
	keep := func(read []coerce.Record) error {
		for i := range read {
			records, size = append(records, read[i].Clone()), size+read[i].Size()+recordOverhead
			// Going backwards, the records that are wanted are the last of a range.
			if size >= MaxSampleBytes || len(records) == req.Sample && !req.backwards() {
				return errFull
			}
		}
		return nil
	}
	// Offsets may be holes or markers, so each round reaches twice as far as the last.
	for reach := int64(1); len(left) > 0 && len(records) < req.Sample; reach = min(2*reach, 1<<30) {
		share := int64((req.Sample-len(records)-1)/len(left) + 1)
		var round []offsets.Range
		round, left = cut(left, share*reach, req.backwards())
		if err := p.Kafka.Read(ctx, round, keep); errors.Is(err, errFull) {
			break
		} else if err != nil {
			return nil, err
		}
	}
	inOrder(records)
	return records[max(len(records)-req.Sample, 0):], nil
}

// cut takes n offsets off one end of each range.
func cut(ranges []offsets.Range, n int64, backwards bool) (taken, left []offsets.Range) {
	for _, rest := range ranges {
		take, n := rest, min(n, rest.Len())
		if backwards {
			take.Start, rest.End = rest.End-n, rest.End-n
		} else {
			take.End, rest.Start = rest.Start+n, rest.Start+n
		}
		if taken = append(taken, take); rest.Len() > 0 {
			left = append(left, rest)
		}
	}
	return taken, left
}

// inOrder sorts records by time, as far as that keeps each partition's own order.
func inOrder(records []coerce.Record) {
	byPlace := func(a, b coerce.Record) int {
		return cmp.Or(keyOf(a).Compare(keyOf(b)), cmp.Compare(a.Offset, b.Offset))
	}
	slices.SortFunc(records, byPlace)
	reached := make(map[coerce.Origin]int64, len(records))
	for i, r := range records {
		at := r.TimestampMs
		if i > 0 && keyOf(records[i-1]) == keyOf(r) {
			at = max(at, reached[originOf(records[i-1])])
		}
		reached[originOf(r)] = at
	}
	slices.SortStableFunc(records, func(a, b coerce.Record) int { return cmp.Compare(reached[originOf(a)], reached[originOf(b)]) })
}

func keyOf(r coerce.Record) offsets.Key { return offsets.Key{Topic: r.Topic, Partition: r.Partition} }

func originOf(r coerce.Record) coerce.Origin {
	return coerce.Origin{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset}
}

// ranges returns all that the request may read. None of them is empty.
func (p *Preview) ranges(ctx context.Context, req Request) ([]offsets.Range, error) {
	keys, err := p.keys(ctx, req.Partition)
	if err != nil || len(keys) == 0 {
		return nil, err
	}
	bounds, err := p.Kafka.Bounds(ctx, keys)
	if err != nil {
		return nil, err
	}
	starts, err := p.starts(ctx, req, keys)
	if err != nil {
		return nil, err
	}
	var ranges []offsets.Range
	for _, key := range keys {
		r := offsets.Range{Key: key, Interval: bounds[key]}
		if r.Start = max(r.Start, starts[key]); r.Len() > 0 {
			ranges = append(ranges, r)
		}
	}
	return ranges, nil
}

func (p *Preview) keys(ctx context.Context, only *int32) ([]offsets.Key, error) {
	cluster, err := p.Kafka.Describe(ctx, p.Topics)
	if err != nil {
		return nil, err
	}
	var keys []offsets.Key
	for _, topic := range cluster.Topics {
		for partition := range topic.Partitions {
			if only == nil || *only == partition {
				keys = append(keys, offsets.Key{Topic: topic.Name, Partition: partition})
			}
		}
	}
	if len(keys) == 0 && only != nil {
		return nil, &handler.ConfigError{Err: fmt.Errorf("none of the topics has a partition %d", *only)}
	}
	return keys, nil
}

// starts leaves out the partitions that are read from their first offset.
func (p *Preview) starts(ctx context.Context, req Request, keys []offsets.Key) (map[offsets.Key]int64, error) {
	starts := map[offsets.Key]int64{}
	switch {
	case req.Offset != nil:
		for _, key := range keys {
			starts[key] = *req.Offset
		}
	case req.From.Kind == handler.AtTime:
		return p.Kafka.OffsetsAt(ctx, keys, req.From.Time(p.Now))
	case req.From.Kind == handler.Committed:
		group, err := p.Kafka.Group(ctx, p.Group, keys)
		if err != nil {
			return nil, err
		}
		for key, commit := range group.Commits {
			starts[key] = commit.Offset
		}
	}
	return starts, nil
}
