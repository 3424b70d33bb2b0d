package kafka

import (
	"context"
	"fmt"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"sluice/offsets"
)

func partitionOf(key offsets.Key) rd.TopicPartition {
	return rd.TopicPartition{Topic: &key.Topic, Partition: key.Partition}
}

func partitionsOf(keys []offsets.Key) []rd.TopicPartition {
	out := make([]rd.TopicPartition, len(keys))
	for i, key := range keys {
		out[i] = partitionOf(key)
	}
	return out
}

func keyOf(p rd.TopicPartition) offsets.Key {
	return offsets.Key{Topic: *p.Topic, Partition: p.Partition}
}

// Bounds implements handler.Kafka.
func (c *Client) Bounds(ctx context.Context, keys []offsets.Key) (map[offsets.Key]offsets.Interval, error) {
	// The start is read first, so that it is never past the end.
	starts, err := c.listOffsets(ctx, keys, rd.EarliestOffsetSpec, rd.IsolationLevelReadCommitted)
	if err != nil {
		return nil, err
	}
	ends, err := c.listOffsets(ctx, keys, rd.LatestOffsetSpec, rd.IsolationLevelReadCommitted)
	if err != nil {
		return nil, err
	}
	out := make(map[offsets.Key]offsets.Interval, len(keys))
	for _, key := range keys {
		out[key] = offsets.Interval{Start: starts[key].End, End: max(starts[key].End, ends[key].End)}
	}
	return out, nil
}

// OffsetsAt implements handler.Kafka.
func (c *Client) OffsetsAt(ctx context.Context, keys []offsets.Key, t time.Time) (map[offsets.Key]int64, error) {
	// The end is read first. Read second, it could pass a record that arrived in between.
	heads, err := c.Heads(ctx, keys)
	if err != nil {
		return nil, err
	}
	// Timestamps are whole milliseconds, and negative ones mean other things.
	ms := max(0, t.Add(time.Millisecond-1).UnixMilli())
	found, err := c.listOffsets(ctx, keys, rd.NewOffsetSpecForTimestamp(ms), rd.IsolationLevelReadUncommitted)
	if err != nil {
		return nil, err
	}
	out := make(map[offsets.Key]int64, len(keys))
	for key, head := range heads {
		out[key] = head.End
		if at := found[key].End; at >= 0 {
			out[key] = min(head.End, at)
		}
	}
	return out, nil
}

// listOffsets returns an offset, and its epoch, for every key. Only a search by time can give -1.
func (c *Client) listOffsets(ctx context.Context, keys []offsets.Key, spec rd.OffsetSpec, level rd.IsolationLevel) (map[offsets.Key]offsets.Mark, error) {
	if len(keys) == 0 {
		return map[offsets.Key]offsets.Mark{}, nil
	}
	specs := make(map[rd.TopicPartition]rd.OffsetSpec, len(keys))
	asked := make(map[offsets.Key]bool, len(keys))
	for _, key := range keys {
		if !asked[key] {
			asked[key], specs[partitionOf(key)] = true, spec
		}
	}
	return ask(ctx, c, "listing offsets", func(ctx context.Context, a *rd.AdminClient) (map[offsets.Key]offsets.Mark, error) {
		result, err := a.ListOffsets(ctx, specs, rd.SetAdminIsolationLevel(level), rd.SetAdminRequestTimeout(callTimeout))
		if err != nil {
			return nil, err
		}
		out := make(map[offsets.Key]offsets.Mark, len(asked))
		for p, info := range result.ResultInfos {
			if err := failure(info.Error); err != nil {
				return nil, fmt.Errorf("%s: %w", keyOf(p), err)
			}
			if info.Offset >= 0 || spec >= 0 {
				out[keyOf(p)] = offsets.Mark{End: int64(info.Offset), Epoch: epochOf(info.LeaderEpoch)}
			}
		}
		for key := range asked {
			if _, ok := out[key]; !ok {
				return nil, away(fmt.Errorf("%s: the broker gave no offset", key))
			}
		}
		return out, nil
	})
}

func epochOf(epoch *int32) int32 {
	if epoch == nil {
		return offsets.NoEpoch
	}
	return *epoch
}
