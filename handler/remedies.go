package handler

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"sluice/offsets"
)

// The remedies here answer changes in Kafka, in the settings, and to the state itself.

func (r *resolver) skipGap(name string) treatment {
	return func(state *offsets.State) (Change, error) {
		lost, lane := gaps(state, name, r.cluster.Keys(), r.logs), state.Lane(name)
		if len(lost) == 0 {
			return Change{}, errResolved
		}
		var count int64
		for _, gap := range lost {
			count += gap.Len()
			state.GiveUp(name, gap)
		}
		if lane.Halt != nil && lane.Halt.Kind == offsets.HaltRetention {
			lane.Halt = nil
		}
		return Change{Skipped: lost, Summary: fmt.Sprintf("The pipeline goes on past %d offsets that retention has deleted.", count)}, nil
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
		change.Skipped = append(change.Skipped, state.Cut(p.Key, 0)...)
		p.TopicID, p.Incarnation = r.cluster.topicID(p.Topic), p.Incarnation+1
		if _, exists := r.logs[p.Key]; !exists {
			p.Cursors = nil
		} else if c, live := p.Cursors[offsets.Live]; live {
			p.Claim(offsets.Live, c.Todo, true)
		}
		adopted = append(adopted, p.Key)
	}
	if len(adopted) == 0 {
		return change, errResolved
	}
	r.renew(state, offsets.HaltRecreated)
	change.Summary = fmt.Sprintf("The pipeline loads the new %q from the start. What it had not loaded of the old is gone.", topicsOf(adopted))
	return change, nil
}

// renew drops every draft that was read before a log was adopted, and ends the
// halts that called for it.
func (r *resolver) renew(state *offsets.State, kind offsets.HaltKind) {
	for i := range state.Lanes {
		lane := &state.Lanes[i]
		if lane.Generation = r.Runtime.Random(); lane.Halt != nil && lane.Halt.Kind == kind {
			lane.Halt = nil
		}
	}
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
		r.renew(state, offsets.HaltTruncated)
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
		newer := map[offsets.Key]start{}
		if err := r.locate(ctx, Point{Kind: AtTime, at: time.UnixMilli(c.TimestampMs + 1)}, []offsets.Key{key}, newer); err != nil {
			return 0, err
		}
		cut = min(cut, newer[key].offset)
	}
	return cut, nil
}

func (r *resolver) acceptChange(state *offsets.State) (Change, error) {
	found := r.differences(state, r.cluster, true)
	if len(found) == 0 {
		return Change{}, errResolved
	}
	if len(state.Pending) > 0 {
		return Change{}, fmt.Errorf("%s is pending, so nothing was changed. Finish it with the old settings: sluice pause, then sluice resume", &state.Pending[0])
	}
	change := Change{Summary: fmt.Sprintf("The pipeline takes these settings, though %s. Its offsets stay as they are.", strings.Join(found, "; "))}
	moved, live := state.Source.Cluster != r.cluster.ID, state.Lane(offsets.Live)
	if moved {
		change.Summary += " Unless the new cluster has the same offsets, follow this with: sluice reset"
	}
	for i := range state.Partitions {
		p := &state.Partitions[i]
		if !r.subscribes(p.Topic) {
			delete(p.Cursors, offsets.Live)
		}
		if moved {
			p.TopicID = r.cluster.topicID(p.Topic)
			for lane, c := range p.Cursors {
				c.Epoch = offsets.NoEpoch
				p.Cursors[lane] = c
			}
		}
	}
	if state.Source = r.source(r.cluster); live != nil {
		live.Topics = slices.Clone(r.Options.Topics)
	}
	// Workers with the old settings must not plan again, and are refused when they restart.
	r.renew(state, "")
	state.Restarts++
	return change, nil
}

// replaceState writes a new state over one that is lost or broken.
func (r *resolver) replaceState(ctx context.Context, remedy Remedy, confirm Confirm) (Change, error) {
	state := &offsets.State{Pipeline: r.Options.Pipeline}
	starts, err := r.starts(ctx, state, r.cluster.Keys())
	if err != nil {
		return Change{}, err
	}
	change := Change{Summary: fmt.Sprintf("The pipeline starts anew, at %s. Rows that are in the table stay there, and may be loaded again.", r.Options.Start)}
	if remedy == FromCommits {
		commits, err := r.ownCommits(ctx, r.cluster)
		if err != nil {
			return Change{}, err
		}
		for key, offset := range commits {
			starts[key] = start{offset: offset}
		}
		change.Summary = fmt.Sprintf("The pipeline goes on from the commits of group %q, which has them for %d of %d partitions; any others start at %s. "+
			"Batches that were finished after their commit are loaded again.", r.Options.Group, len(commits), len(starts), r.Options.Start)
	}
	if err := confirm(change); err != nil {
		return change, err
	}
	if err := r.retry(ctx, r.Store.Prepare); err != nil {
		return change, err
	}
	r.lane = offsets.Live
	if err := r.addCursors(state, r.cluster, starts); err != nil {
		return change, err
	}
	state.Record(r.entry(offsets.EntryAction, offsets.Live, change.Summary))
	if err := r.retry(ctx, func(ctx context.Context) error { return r.overwrite(ctx, state) }); err != nil {
		return change, err
	}
	r.mirrorAlone(ctx)
	return change, nil
}

// overwrite swaps a state in over whatever rows there are, unless they make a
// whole state. Each swap takes a later seq, since the server may still remember
// a token of the state that was lost.
func (r *resolver) overwrite(ctx context.Context, state *offsets.State) error {
	for {
		snapshot, err := r.Store.Read(ctx)
		if err != nil {
			return err
		}
		if stored, err := offsets.Decode(state.Pipeline, snapshot.Rows); err == nil && stored.Seq > 0 {
			if live := stored.Lane(offsets.Live); live == nil || live.Generation != state.Lane(offsets.Live).Generation {
				return errResolved
			}
			_, err = r.register.read(ctx)
			return err
		}
		seq, writeID := offsets.Top(snapshot.Rows)
		state.Seq = max(seq, state.Seq) + 1
		if err := r.register.swap(ctx, reading{State: &offsets.State{WriteID: writeID}, now: snapshot.Now}, state.Clone()); err != nil {
			return err
		}
	}
}
