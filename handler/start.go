package handler

import (
	"context"

	"sluice/offsets"
)

// enrol gives the live lane a cursor on each of the cluster's partitions that
// lacks one, and creates the lane and the state if they are new.
func (s *startup) enrol(ctx context.Context, cluster Cluster) error {
	for {
		seen := s.state()
		starts, err := s.starts(ctx, seen, cluster.Keys())
		if err != nil {
			return err
		}
		again := false
		err = s.register.Update(ctx, func(state *offsets.State) error {
			if err := s.conflict(state, cluster); err != nil {
				return err
			}
			// A backfill that came in between may have moved a start.
			if again = len(starts) > 0 && handovers(state) != handovers(seen); again {
				return offsets.ErrUnchanged
			}
			return s.addCursors(state, cluster, starts)
		})
		if err != nil || !again {
			return err
		}
	}
}

func handovers(state *offsets.State) (n int) {
	for _, p := range state.Partitions {
		if p.Handover != nil {
			n++
		}
	}
	return n
}

func (s *startup) addCursors(state *offsets.State, cluster Cluster, starts map[offsets.Key]offsets.Start) error {
	changed := state.Lane(offsets.Live) == nil
	s.openLane(state, cluster, offsets.Live)
	changed = state.AddTopics(offsets.Live, s.Options.Topics) || changed
	for _, key := range cluster.Keys() {
		id, known := cluster.topicID(key.Topic), state.Partition(key)
		// A broker that was upgraded has ids for topics that had none.
		changed = changed || known == nil || known.TopicID == "" && id != ""
		p := state.Add(key, id)
		if from, ok := starts[key]; ok && p.Enrol(from) {
			changed = true
		}
	}
	if !changed {
		return offsets.ErrUnchanged
	}
	return nil
}

// starts finds where the live lane begins in each partition that it has no cursor on.
func (s *startup) starts(ctx context.Context, state *offsets.State, keys []offsets.Key) (map[offsets.Key]offsets.Start, error) {
	loading, handedOver := map[string]bool{}, map[string]bool{}
	for _, p := range state.Partitions {
		_, live := p.Cursors[offsets.Live]
		loading[p.Topic] = loading[p.Topic] || live
		handedOver[p.Topic] = handedOver[p.Topic] || p.Handover != nil
	}
	starts := map[offsets.Key]offsets.Start{}
	var added, fresh []offsets.Key
	for _, key := range keys {
		p := state.Partition(key)
		switch _, has := state.Cursor(offsets.Live, key); {
		case has:
		case loading[key.Topic]:
			added = append(added, key)
		case s.Options.Start.Kind == Committed || !handedOver[key.Topic]:
			fresh = append(fresh, key)
		case p != nil && p.Handover != nil:
			starts[key] = offsets.Start{Offset: *p.Handover}
		default:
			added = append(added, key)
		}
	}
	// A partition that was added to a topic is loaded whole, whatever START says.
	if err := s.topics.locate(ctx, Point{Kind: Earliest}, added, starts); err != nil {
		return nil, err
	}
	if s.Options.Start.Kind == Committed {
		return starts, s.takeOver(ctx, fresh, starts)
	}
	return starts, s.topics.locate(ctx, s.Options.Start, fresh, starts)
}
