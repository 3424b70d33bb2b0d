package handler

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"sluice/offsets"
)

// recreated returns the halt for the first topic that has another id, or nil.
func recreated(state *offsets.State, cluster Cluster, keys []offsets.Key) *offsets.Halt {
	for _, key := range keys {
		p, id := state.Partition(key), cluster.topicID(key.Topic)
		if p != nil && p.TopicID != "" && id != "" && p.TopicID != id {
			return &offsets.Halt{Kind: offsets.HaltRecreated, Keys: []offsets.Key{key}, Message: fmt.Sprintf(
				"%s: the topic was deleted and created again (its id was %s, and is %s), so the stored offsets are not of this log. "+
					"Nothing of the new topic was loaded. To load it from its start, run: sluice resolve --adopt-topic", key, p.TopicID, id)}
		}
	}
	return nil
}

// deleted returns the halt for a pending batch whose topic is gone, or nil.
func deleted(state *offsets.State, lane string, cluster Cluster, keys []offsets.Key) *offsets.Halt {
	for _, key := range keys {
		if b := state.Holder(lane, key); b != nil && !cluster.has(key.Topic) {
			return &offsets.Halt{Kind: offsets.HaltRecreated, Keys: []offsets.Key{key}, Message: fmt.Sprintf(
				"%s: the topic was deleted while %s was pending, so its records cannot be read again, and may not have landed. "+
					"To go on without them, run: sluice resolve --adopt-topic", key, b)}
		}
	}
	return nil
}

// gaps lists what a lane has yet to load, and Kafka no longer has.
func gaps(state *offsets.State, lane string, keys []offsets.Key, bounds map[offsets.Key]offsets.Interval) []offsets.Range {
	var found []offsets.Range
	for _, key := range keys {
		if c, ok := state.Cursor(lane, key); ok && !c.Floating {
			found = append(found, c.Todo.Within(offsets.Interval{End: bounds[key].Start}).Of(key)...)
		}
	}
	return found
}

func retention(state *offsets.State, lane string, keys []offsets.Key, bounds map[offsets.Key]offsets.Interval) *offsets.Halt {
	found := gaps(state, lane, keys, bounds)
	if len(found) == 0 {
		return nil
	}
	first, others := found[0], ""
	if len(found) > 1 {
		others = fmt.Sprintf(" With %s, that makes %d in all.", offsets.Describe(found[1:]), offsets.Span(found))
	}
	h := &offsets.Halt{Kind: offsets.HaltRetention, Message: fmt.Sprintf(
		"%s: offset %d is next, but Kafka now starts at %d, so retention has deleted %d unloaded offsets.%s "+
			"Nothing was skipped. To accept the loss, run: sluice resolve --skip-gap",
		first.Key, first.Start, bounds[first.Key].Start, first.Len(), others)}
	for _, r := range found {
		h.Keys = append(h.Keys, r.Key)
	}
	h.Keys = slices.Compact(h.Keys)
	return h
}

// shortened returns the halt for the logs that end before an offset that was read
// from them, or nil.
func shortened(state *offsets.State, lane string, keys []offsets.Key, heads map[offsets.Key]offsets.Mark) *offsets.Halt {
	var short []offsets.Key
	var sign string
	for _, key := range keys {
		c, ok := state.Cursor(lane, key)
		if !ok {
			continue
		}
		reached := c.Next()
		if b := state.Holder(lane, key); b != nil {
			part, _ := b.Part(key)
			reached = part.End
		}
		// A leader that has not heard of its successor is short, too.
		head := heads[key]
		if head.End < reached && (head.Epoch == offsets.NoEpoch || head.Epoch >= state.Marks(key).Last().Epoch) {
			short = append(short, key)
			sign = cmp.Or(sign, fmt.Sprintf("the pipeline has reached offset %d, but the log now ends at %d", reached, head.End))
		}
	}
	if len(short) == 0 {
		return nil
	}
	return truncated(short, sign)
}

// checkTopics halts a lane if a topic is not the one that its offsets are of, or is gone
// with a batch pending. It returns the partitions that Kafka has.
func (t *topics) checkTopics(ctx context.Context, lane string, keys []offsets.Key) ([]offsets.Key, error) {
	cluster, err := t.describe(ctx, keys)
	if err != nil {
		return nil, err
	}
	return cluster.among(keys), t.register.HaltOn(ctx, lane, func(state *offsets.State) *offsets.Halt {
		return cmp.Or(recreated(state, cluster, keys), deleted(state, lane, cluster, keys))
	})
}

// checkLogs halts a lane if a log no longer holds what the lane needs next. A
// cursor that floats is moved to the start of its log instead.
func (t *topics) checkLogs(ctx context.Context, lane string, keys []offsets.Key) error {
	_, err := t.wholeLogs(ctx, lane, keys)
	return err
}

// wholeLogs is checkLogs, and returns the logs whose leader epochs show that they were not cut.
func (t *topics) wholeLogs(ctx context.Context, lane string, keys []offsets.Key) (map[offsets.Key]bool, error) {
	keys, err := t.checkTopics(ctx, lane, keys)
	if err != nil {
		return nil, err
	}
	whole, err := t.checkCuts(ctx, lane, keys)
	if err != nil {
		return nil, err
	}
	return whole, t.checkBounds(ctx, lane, keys)
}

func (t *topics) checkBounds(ctx context.Context, lane string, keys []offsets.Key) error {
	// An offset past a log's end is a fault only if it was stored before that end
	// was read, and one before its start only if it still is stored after.
	before := t.state()
	bounds, err := t.bounds(ctx, keys)
	if err != nil {
		return err
	}
	heads, err := t.heads(ctx, keys)
	if err != nil {
		return err
	}
	short := shortened(before, lane, keys, heads)
	if short != nil {
		// A broker that lost the end of one log has often lost others', and those must be
		// named before they grow back.
		all, err := t.existing(ctx, before.Keys(lane))
		if err != nil {
			return err
		}
		if len(all) > len(keys) {
			return t.checkLogs(ctx, lane, all)
		}
	}
	err = t.register.Update(ctx, func(state *offsets.State) error {
		verdict := offsets.ErrUnchanged
		for _, key := range keys {
			if c, ok := state.Cursor(lane, key); ok && c.Floating && c.Next() < bounds[key].Start {
				state.GiveUp(lane, offsets.Range{Key: key, Interval: offsets.Interval{End: bounds[key].Start}})
				verdict = nil
			}
		}
		return verdict
	})
	if err != nil {
		return err
	}
	return t.register.HaltOn(ctx, lane, func(state *offsets.State) *offsets.Halt {
		if h := retention(state, lane, keys, bounds); h != nil {
			return h
		}
		if sameGeneration(before, state, lane) {
			return short
		}
		return nil
	})
}

func sameGeneration(a, b *offsets.State, lane string) bool {
	x, y := a.Lane(lane), b.Lane(lane)
	return x != nil && y != nil && x.Generation == y.Generation
}

// explain halts for positions that Kafka does not have, unless the lane no longer
// needs them.
func (t *topics) explain(ctx context.Context, faults []GoneError) error {
	if len(faults) == 0 {
		return nil
	}
	if err := t.register.Deliver(ctx); err != nil {
		return err
	}
	keys := make([]offsets.Key, len(faults))
	for i, fault := range faults {
		keys[i] = fault.Key
	}
	slices.SortFunc(keys, offsets.Key.Compare)
	whole, err := t.wholeLogs(ctx, t.lane, slices.Compact(keys))
	if err != nil {
		return err
	}
	return t.register.HaltOn(ctx, t.lane, func(state *offsets.State) *offsets.Halt {
		for _, fault := range faults {
			// Where no broker can be asked, the consumer is believed about the stored position.
			c, ok := state.Cursor(t.lane, fault.Key)
			if ok && fault.Diverged && !whole[fault.Key] && c.Next() == fault.Offset && c.Epoch != offsets.NoEpoch {
				return truncated([]offsets.Key{fault.Key}, fmt.Sprintf("the leader no longer has the record before offset %d as it was read", c.Next()))
			}
		}
		return nil
	})
}
