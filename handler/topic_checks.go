package handler

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"sluice/handler/internal/outage"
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
		others = fmt.Sprintf(" With %s, that makes %d in all.", offsets.Describe(found[1:]), span(found))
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
func shortened(state *offsets.State, lane string, keys []offsets.Key, bounds map[offsets.Key]offsets.Interval) *offsets.Halt {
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
		if end := bounds[key].End; end < reached {
			short = append(short, key)
			sign = cmp.Or(sign, fmt.Sprintf("the pipeline has reached offset %d, but the log now ends at %d", reached, end))
		}
	}
	if len(short) == 0 {
		return nil
	}
	if len(short) > 1 {
		sign += fmt.Sprintf(" (%d partitions are short in this way)", len(short))
	}
	halt := truncated(short[0], sign)
	halt.Keys = short
	return halt
}

func truncated(key offsets.Key, sign string) *offsets.Halt {
	return &offsets.Halt{Kind: offsets.HaltTruncated, Keys: []offsets.Key{key}, Message: fmt.Sprintf(
		"%s: %s, so the log was truncated, and other records may now have offsets that were loaded. Nothing was skipped. "+
			"To go on from the first record that is newer than the last one loaded, run: sluice resolve --adopt-topic", key, sign)}
}

// checkTopics halts a lane if a topic is not the one that its offsets are of.
func (t *topics) checkTopics(ctx context.Context, lane string, keys []offsets.Key) error {
	cluster, err := outage.Value(ctx, t.wait, func(ctx context.Context) (Cluster, error) { return t.describeTopics(ctx, keys) })
	if err != nil {
		return err
	}
	return t.register.HaltOn(ctx, lane, func(state *offsets.State) *offsets.Halt { return recreated(state, cluster, keys) })
}

// checkLogs halts a lane if a log no longer holds what the lane needs next. A
// cursor that floats is moved to the start of its log instead.
func (t *topics) checkLogs(ctx context.Context, lane string, keys []offsets.Key) error {
	if err := t.checkTopics(ctx, lane, keys); err != nil {
		return err
	}
	// An offset past a log's end is a fault only if it was stored before that end
	// was read, and one before its start only if it still is stored after.
	before := t.state()
	bounds, err := t.bounds(ctx, keys)
	if err != nil {
		return err
	}
	// A broker that lost the end of one log has often lost others', and those must be
	// named before they grow back.
	if all := before.Keys(lane); len(all) > len(keys) && shortened(before, lane, keys, bounds) != nil {
		return t.checkLogs(ctx, lane, all)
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
			return shortened(before, lane, keys, bounds)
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
	if err := t.checkLogs(ctx, t.lane, slices.Compact(keys)); err != nil {
		return err
	}
	return t.register.HaltOn(ctx, t.lane, func(state *offsets.State) *offsets.Halt {
		for _, fault := range faults {
			// A reset or a resolve since then has taken the epoch away.
			if c, ok := state.Cursor(t.lane, fault.Key); ok && fault.Diverged && c.Epoch != offsets.NoEpoch {
				return truncated(fault.Key, fmt.Sprintf("the leader no longer has the record before offset %d as it was read", c.Next()))
			}
		}
		return nil
	})
}
