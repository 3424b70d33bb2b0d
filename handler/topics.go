package handler

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"time"

	"sluice/handler/internal/mirror"
	"sluice/handler/internal/outage"
	"sluice/offsets"
)

// topics asks Kafka about a pipeline's topics, and holds the answers against the state.
type topics struct {
	env
	// vouchedAt is the last try at finding epochs for stored positions.
	vouchedAt time.Time
}

func (t *topics) list(ctx context.Context) (Cluster, error) {
	return outage.Value(ctx, t.wait, func(ctx context.Context) (Cluster, error) { return t.Kafka.Describe(ctx, t.Options.Topics) })
}

// describe asks Kafka about the topics of some partitions. One that only a pattern
// matched may have been deleted, and is then left out.
func (t *topics) describe(ctx context.Context, keys []offsets.Key) (Cluster, error) {
	return outage.Value(ctx, t.wait, func(ctx context.Context) (Cluster, error) {
		names := topicsOf(keys)
		cluster, err := t.Kafka.Describe(ctx, names)
		if !is[*ConfigError](err) {
			return cluster, err
		}
		for i, name := range names {
			if !slices.Contains(t.Options.Topics, name) {
				names[i] = "^" + regexp.QuoteMeta(name) + "$"
			}
		}
		return t.Kafka.Describe(ctx, names)
	})
}

// existing leaves out the partitions that Kafka no longer has.
func (t *topics) existing(ctx context.Context, keys []offsets.Key) ([]offsets.Key, error) {
	cluster, err := t.describe(ctx, keys)
	return cluster.among(keys), err
}

// among returns those of some partitions that the cluster has.
func (c Cluster) among(keys []offsets.Key) []offsets.Key {
	all := c.Keys()
	return slices.DeleteFunc(slices.Clone(keys), func(key offsets.Key) bool {
		_, found := slices.BinarySearchFunc(all, key, offsets.Key.Compare)
		return !found
	})
}

func (t *topics) bounds(ctx context.Context, keys []offsets.Key) (map[offsets.Key]offsets.Interval, error) {
	return outage.Value(ctx, t.wait, func(ctx context.Context) (map[offsets.Key]offsets.Interval, error) {
		return t.Kafka.Bounds(ctx, keys)
	})
}

// topicsOf lists the topics of sorted keys.
func topicsOf(keys []offsets.Key) []string {
	topics := make([]string, len(keys))
	for i, k := range keys {
		topics[i] = k.Topic
	}
	return slices.Compact(topics)
}

// Keys lists the partitions of the cluster's topics, sorted.
func (c Cluster) Keys() []offsets.Key {
	var keys []offsets.Key
	for _, t := range c.Topics {
		for p := range t.Partitions {
			keys = append(keys, offsets.Key{Topic: t.Name, Partition: p})
		}
	}
	return keys
}

func (c Cluster) has(name string) bool {
	return slices.ContainsFunc(c.Topics, func(t Topic) bool { return t.Name == name })
}

func (c Cluster) topicID(name string) string {
	for _, t := range c.Topics {
		if t.Name == name {
			return t.ID
		}
	}
	return ""
}

// ownCommits returns the offsets that this pipeline has mirrored to its group.
func (t *topics) ownCommits(ctx context.Context, cluster Cluster) (map[offsets.Key]int64, error) {
	group, err := t.group(ctx, t.Options.Group, cluster.Keys())
	commits := map[offsets.Key]int64{}
	for key, c := range group.Commits {
		if c.Marks(t.Options.Pipeline) {
			commits[key] = c.Offset
		}
	}
	return commits, err
}

func (t *topics) group(ctx context.Context, name string, keys []offsets.Key) (Group, error) {
	return outage.Value(ctx, t.wait, func(ctx context.Context) (Group, error) { return t.Kafka.Group(ctx, name, keys) })
}

// locate adds to found the offset of a point in each partition.
func (t *topics) locate(ctx context.Context, point Point, keys []offsets.Key, found map[offsets.Key]offsets.Start) error {
	if len(keys) == 0 {
		return nil
	}
	if point.Kind == AtTime {
		at := point.Time(t.Runtime.Now())
		result, err := outage.Value(ctx, t.wait, func(ctx context.Context) (map[offsets.Key]int64, error) {
			return t.Kafka.OffsetsAt(ctx, keys, at)
		})
		for key, offset := range result {
			found[key] = offsets.Start{Offset: offset}
		}
		return err
	}
	bounds, err := t.bounds(ctx, keys)
	for key, log := range bounds {
		if point.Kind == Latest {
			found[key] = offsets.Start{Offset: log.End}
		} else {
			found[key] = offsets.Start{Offset: log.Start, Floating: true}
		}
	}
	return err
}

// mirrorAlone shows the group the new offsets where no worker is there to do it,
// so that KEDA sees the lag.
func (t *topics) mirrorAlone(ctx context.Context) {
	state := t.state()
	keys := state.Keys(offsets.Live)
	group, err := t.Kafka.Group(ctx, t.Options.Group, keys)
	if err == nil && len(group.Members) == 0 && len(keys) > 0 {
		err = t.Kafka.Commit(ctx, t.Options.Group, t.commits(mirror.Next(state, keys)))
	}
	if err != nil {
		t.Log.Warn("the new offsets were not mirrored to the group, so its lag is wrong until a worker runs", "error", err.Error())
	}
}

// commits gives next offsets as the group holds them, sorted.
func (p *Pipeline) commits(next map[offsets.Key]int64) []Commit {
	commits := make([]Commit, 0, len(next))
	for _, key := range slices.SortedFunc(maps.Keys(next), offsets.Key.Compare) {
		commits = append(commits, Commit{Key: key, Offset: next[key], Metadata: commitMark(p.Options.Pipeline)})
	}
	return commits
}
