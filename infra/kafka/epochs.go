package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/sethvargo/go-retry"

	"sluice/handler"
	"sluice/offsets"
)

var _ handler.Epochs = (*Client)(nil)

// truncation is librdkafka's report that a log does not reach a position.
type truncation struct {
	// checked is the position, and answer the end of its epoch in the log.
	checked, answer offsets.Mark
}

// librdkafka has one code for all positions that it cannot read from, and gives a
// truncation's offsets in words alone. This is the only place that reads them.
var truncationText = regexp.MustCompile(`offset (\d+) \(leader epoch (\d+)\): broker end offset is (-?\d+) \(offset leader epoch (-?\d+)\)`)

// truncationIn returns nil for a report of a position that is merely out of range.
func truncationIn(report []byte) *truncation {
	match := truncationText.FindSubmatch(report)
	if match == nil {
		return nil
	}
	number := func(i int) int64 {
		n, _ := strconv.ParseInt(string(match[i]), 10, 64) // It was printed from one.
		return n
	}
	return &truncation{offsets.Mark{End: number(1), Epoch: int32(number(2))}, offsets.Mark{End: number(3), Epoch: int32(number(4))}}
}

// Heads implements handler.Epochs.
func (c *Client) Heads(ctx context.Context, keys []offsets.Key) (map[offsets.Key]offsets.Mark, error) {
	return c.listOffsets(ctx, keys, rd.LatestOffsetSpec, rd.IsolationLevelReadUncommitted)
}

// A broker that has not heard of its successor knows no later epoch either. So that
// answer is believed only when it has come from so many new connections.
const staleRetries = 8

// briefClose is how long an answer waits for its fetcher to close, which a frozen broker can hold up.
const briefClose = 200 * time.Millisecond

var errUnknownEpoch = errors.New("the leader is older than the epoch")

// EpochEnds implements handler.Epochs.
func (c *Client) EpochEnds(ctx context.Context, epochs map[offsets.Key]int32) (ends map[offsets.Key]offsets.Mark, err error) {
	if len(epochs) == 0 {
		return nil, nil
	}
	err = retry.Do(ctx, retry.WithMaxRetries(staleRetries, retry.NewConstant(time.Second)), func(ctx context.Context) (err error) {
		ends, err = bounded(ctx, c, "asking where leader epochs end", func(ctx context.Context) (map[offsets.Key]offsets.Mark, error) {
			return c.askEpochs(ctx, epochs)
		})
		if slices.ContainsFunc(slices.Collect(maps.Values(ends)), func(m offsets.Mark) bool { return m.Epoch < 0 }) {
			return retry.RetryableError(errUnknownEpoch)
		}
		return err
	})
	if errors.Is(err, errUnknownEpoch) {
		err = nil
	}
	return ends, err
}

// askEpochs sends OffsetForLeaderEpoch. librdkafka does that only to check a seek, so
// each partition seeks past every offset, and the refusal holds the answer. A broker
// that lacks the request refuses the fetch instead.
func (c *Client) askEpochs(ctx context.Context, epochs map[offsets.Key]int32) (map[offsets.Key]offsets.Mark, error) {
	f, err := c.newLoneFetcher(roleFetcher)
	if err != nil {
		return nil, err
	}
	defer func() { _ = within(briefClose, f.close) }() // The answers stand, however it ends.
	var idle []rd.TopicPartition
	beyond := map[offsets.Key]rd.TopicPartition{}
	for key, epoch := range epochs {
		f.source.Attach(key)
		p := partitionOf(key)
		p.Offset = rd.OffsetEnd
		idle = append(idle, p)
		p.Offset, p.LeaderEpoch = math.MaxInt64/2, &epoch
		beyond[key] = p
	}
	if err := f.consumer.IncrementalAssign(idle); err != nil {
		return nil, err
	}
	f.findLeaders()
	ends := map[offsets.Key]offsets.Mark{}
	for seeks := maps.Clone(beyond); len(beyond) > 0 && ctx.Err() == nil; {
		if err := f.validate(slices.Collect(maps.Values(seeks))); err != nil {
			return nil, err
		}
		clear(seeks)
		f.source.Take(&f.taken, readWait)
		for i, event := range f.taken.Records {
			key := offsets.Key{Topic: event.Topic, Partition: event.Partition}
			switch code := f.taken.Notes[i].Code; code {
			case rd.ErrAutoOffsetReset:
				delete(beyond, key)
				delete(seeks, key)
				if cut := truncationIn(event.Value); cut != nil {
					ends[key] = cut.answer
				}
			case rd.ErrNoError, rd.ErrPartitionEOF:
				// A late answer about the log's end has undone the seek.
				if p, open := beyond[key]; open {
					seeks[key] = p
				}
			case rd.ErrTopicAuthorizationFailed:
				return nil, fmt.Errorf("%s: %w", key, rd.NewError(code, string(event.Value), false))
			default:
			}
		}
	}
	return ends, ctx.Err()
}
