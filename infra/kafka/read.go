package kafka

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"sluice/coerce"
	"sluice/handler"
	"sluice/offsets"
)

// readWait is how soon a Read notices that its context has ended.
const readWait = 100 * time.Millisecond

// reading is one call of Read.
type reading struct {
	client  *Client
	fetcher *fetcher
	each    func([]coerce.Record) error
	// left holds what remains of each range that is not finished.
	left map[offsets.Key]offsets.Interval
	// movedAt is the time of the last progress.
	movedAt time.Time
}

// Read implements handler.Kafka.
func (c *Client) Read(ctx context.Context, ranges []offsets.Range, each func([]coerce.Record) error) error {
	r := reading{client: c, each: each, left: map[offsets.Key]offsets.Interval{}, movedAt: time.Now()}
	var from []handler.Position
	for _, rg := range ranges {
		if rg.Len() > 0 {
			r.left[rg.Key] = rg.Interval
			from = append(from, handler.Position{Key: rg.Key, Offset: rg.Start, Epoch: offsets.NoEpoch})
		}
	}
	if len(from) == 0 {
		return nil
	}
	var err error
	r.fetcher, err = c.newLoneFetcher(roleFetcher)
	if err != nil {
		return err
	}
	// What was read stands, however the fetcher ends.
	defer func() { _ = within(closeTimeout, r.fetcher.close) }()
	if err := r.fetcher.start(from); err != nil {
		return err
	}
	ctx, done := c.health.watch(ctx)
	defer done()
	for len(r.left) > 0 && err == nil {
		err = r.step(ctx)
	}
	return err
}

func (r *reading) step(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	runs, gone, err := r.fetcher.poll(handler.Limit{Records: math.MaxInt, Bytes: math.MaxInt, Wait: readWait})
	if _, passing := errors.AsType[*handler.AwayError](err); err != nil && !passing {
		return err
	}
	if len(runs) > 0 {
		r.client.health.succeeded()
	}
	for _, run := range runs {
		if err := r.hand(run); err != nil {
			return err
		}
	}
	for _, g := range gone {
		if _, wanted := r.left[g.Key]; wanted {
			return &g
		}
	}
	if time.Since(r.movedAt) > callTimeout {
		return r.stalled(ctx)
	}
	return nil
}

// hand passes on the part of a run that lies in its range.
func (r *reading) hand(run handler.Run) error {
	left, wanted := r.left[run.Key]
	if !wanted || run.Offset <= left.Start {
		return nil
	}
	n, _ := slices.BinarySearchFunc(run.Records, left.End, func(r coerce.Record, end int64) int { return cmp.Compare(r.Offset, end) })
	if n > 0 {
		if err := r.each(run.Records[:n]); err != nil {
			return err
		}
	}
	return r.advance(run.Key, run.Offset)
}

func (r *reading) advance(key offsets.Key, to int64) error {
	r.movedAt = time.Now()
	end := r.left[key].End
	if to < end {
		r.left[key] = offsets.Interval{Start: to, End: end}
		return nil
	}
	delete(r.left, key)
	return r.fetcher.stop([]offsets.Key{key})
}

// stalled finds out why nothing has been delivered for a long time. It returns
// nil if librdkafka is making its way through aborted transactions.
func (r *reading) stalled(ctx context.Context) error {
	keys := slices.SortedFunc(maps.Keys(r.left), offsets.Key.Compare)
	if r.fetcher.used < len(r.fetcher.taken.Records) {
		return nil
	}
	moved := false
	for _, at := range r.fetcher.consumed(keys) {
		if key := keyOf(at); int64(at.Offset) > r.left[key].Start {
			moved = true
			if err := r.advance(key, int64(at.Offset)); err != nil {
				return err
			}
		}
	}
	if moved {
		return nil
	}
	ends, err := r.client.Heads(ctx, keys)
	if err != nil {
		return err
	}
	for _, key := range keys {
		if ends[key].End < r.left[key].End {
			return &handler.GoneError{Key: key, Offset: max(ends[key].End, r.left[key].Start)}
		}
	}
	if r.fetcher.in.role == roleFetcher {
		r.movedAt = time.Now()
		r.fetcher, err = r.fetcher.become(roleSlowFetcher)
		return err
	}
	return r.client.health.silence("reading " + offsets.Range{Key: keys[0], Interval: r.left[keys[0]]}.String())
}
