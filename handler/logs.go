package handler

import (
	"cmp"
	"fmt"
	"slices"

	"sluice/offsets"
)

// The functions here compare a state with Kafka's logs, and word the halts.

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
		var total int64
		for _, r := range found {
			total += r.Len()
		}
		others = fmt.Sprintf(" With %s, that makes %d in all.", offsets.Describe(found[1:]), total)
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
