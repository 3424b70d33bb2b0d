package handler

import (
	"context"
	"fmt"
	"strings"
	"time"

	"sluice/offsets"
)

// The remedies here answer changes in Kafka and in the settings.

func (r *resolver) skipGap(name string) treatment {
	return func(state *offsets.State) (Change, error) {
		lost, lane := gaps(state, name, r.cluster.Keys(), r.logs), state.Lane(name)
		if len(lost) == 0 {
			return Change{}, errResolved
		}
		for _, gap := range lost {
			state.GiveUp(name, gap)
		}
		if lane.Halt != nil && lane.Halt.Kind == offsets.HaltRetention {
			_ = state.LiftHalt(name, lane.Halt) // It is the lane's own.
		}
		return Change{Skipped: lost, Summary: fmt.Sprintf("The pipeline goes on past %d offsets that retention has deleted.", span(lost))}, nil
	}
}

// adoptRecreated starts every topic that has a new id from its beginning.
func (r *resolver) adoptRecreated(state *offsets.State) (Change, error) {
	var change Change
	var adopted []offsets.Key
	for i := range state.Partitions {
		p := &state.Partitions[i]
		if recreated(state, r.cluster, []offsets.Key{p.Key}) == nil {
			continue
		}
		_, exists := r.logs[p.Key]
		change.Skipped = append(change.Skipped, state.Adopt(p.Key, r.cluster.topicID(p.Topic), exists)...)
		adopted = append(adopted, p.Key)
	}
	if len(adopted) == 0 {
		return change, errResolved
	}
	state.Renew(r.Runtime.Random, offsets.HaltRecreated)
	change.Summary = fmt.Sprintf("The pipeline loads the new %q from the start. What it had not loaded of the old is gone.", topicsOf(adopted))
	return change, nil
}

// adoptTruncated goes back to where each truncated log was cut.
func (r *resolver) adoptTruncated(ctx context.Context, t Trouble) (treatment, error) {
	cuts, places := make([]int64, len(t.halt.Keys)), make([]string, len(t.halt.Keys))
	for i, key := range t.halt.Keys {
		var err error
		if cuts[i], err = r.findCut(ctx, t.Lane, key); err != nil {
			return nil, err
		}
		places[i] = fmt.Sprintf("%s from offset %d", key, cuts[i])
	}
	return func(state *offsets.State) (Change, error) {
		if lane := state.Lane(t.Lane); lane == nil || lane.Halt == nil || lane.Halt.Kind != offsets.HaltTruncated {
			return Change{}, errResolved
		}
		change := Change{Summary: "The pipeline goes on with " + strings.Join(places, ", ") + ". Rows of the records that Kafka lost stay in the table."}
		for i, key := range t.halt.Keys {
			log := r.logs[key]
			if b := state.Holder(t.Lane, key); b != nil {
				part, _ := b.Part(key)
				change.Repeated = append(change.Repeated, offsets.Intervals{part.Interval}.Within(log).Of(key)...)
			}
			change.Repeated = append(change.Repeated, state.Partition(key).Loaded.Within(offsets.Interval{Start: cuts[i], End: log.End}).Of(key)...)
			change.Skipped = append(change.Skipped, state.Cut(key, cuts[i])...)
		}
		state.Renew(r.Runtime.Random, offsets.HaltTruncated)
		return change, nil
	}, nil
}

// findCut takes the first record newer than the last one loaded, since Kafka does
// not say where a log was cut.
func (r *resolver) findCut(ctx context.Context, lane string, key offsets.Key) (int64, error) {
	c, ok := r.state().Cursor(lane, key)
	log, exists := r.logs[key]
	if !ok || !exists {
		return 0, misconfigured("%s is not among the partitions of SLUICE_TOPICS, so nothing was changed", key)
	}
	cut := min(c.Next(), log.End)
	if c.TimestampMs > 0 {
		newer := map[offsets.Key]offsets.Start{}
		if err := r.topics.locate(ctx, Point{Kind: AtTime, at: time.UnixMilli(c.TimestampMs + 1)}, []offsets.Key{key}, newer); err != nil {
			return 0, err
		}
		cut = min(cut, newer[key].Offset)
	}
	return cut, nil
}

func (r *resolver) acceptChange(state *offsets.State) (Change, error) {
	found := r.startup.differences(state, r.cluster, true)
	if len(found) == 0 {
		return Change{}, errResolved
	}
	if len(state.Pending) > 0 {
		return Change{}, fmt.Errorf("%s is pending, so nothing was changed. Finish it with the old settings: sluice pause, then sluice resume", &state.Pending[0])
	}
	change := Change{Summary: fmt.Sprintf("The pipeline takes these settings, though %s. Its offsets stay as they are.", strings.Join(found, "; "))}
	if state.Source.Cluster != r.cluster.ID {
		change.Summary += " Unless the new cluster has the same offsets, follow this with: sluice reset"
	}
	state.Reconfigure(r.startup.source(r.cluster), r.Options.Topics, r.startup.subscribes, r.cluster.topicID)
	// Workers with the old settings must not plan again, and are refused when they restart.
	state.Renew(r.Runtime.Random, "")
	return change, nil
}
