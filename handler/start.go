package handler

import (
	"context"
	"slices"

	"sluice/offsets"
)

// start is where the live lane begins in a partition.
type start struct {
	offset   int64
	floating bool
	// inherited says that another loader has loaded all before it.
	inherited bool
}

// enrol gives the live lane a cursor on each of the cluster's partitions that
// lacks one, and creates the lane and the state if they are new.
func (s *session) enrol(ctx context.Context, cluster Cluster) error {
	for {
		seen := s.state()
		starts, err := s.starts(ctx, seen, cluster.Keys())
		if err != nil {
			return err
		}
		again := false
		err = s.update(ctx, func(state *offsets.State) error {
			if err := s.conflict(state, cluster); err != nil {
				return err
			}
			// A backfill that came in between may have moved a start.
			if again = len(starts) > 0 && handovers(state) != handovers(seen); again {
				return errUnchanged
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

func (s *session) addCursors(state *offsets.State, cluster Cluster, starts map[offsets.Key]start) error {
	changed := state.Lane(offsets.Live) == nil
	lane := s.ensureLane(state, cluster)
	for _, topic := range s.Options.Topics {
		if !slices.Contains(lane.Topics, topic) {
			lane.Topics, changed = append(slices.Clone(lane.Topics), topic), true
		}
	}
	for _, key := range cluster.Keys() {
		id, known := cluster.topicID(key.Topic), state.Partition(key)
		// A broker that was upgraded has ids for topics that had none.
		changed = changed || known == nil || known.TopicID == "" && id != ""
		p := state.Add(key, id)
		if from, ok := starts[key]; ok && p.Cursors[offsets.Live].Todo == nil {
			if from.inherited {
				p.Inherited = from.offset
			}
			p.Claim(offsets.Live, p.Free(offsets.Interval{Start: from.offset, End: offsets.Endless}), from.floating)
			changed = true
		}
	}
	if !changed {
		return errUnchanged
	}
	return nil
}

// starts finds where the live lane begins in each partition that it has no cursor on.
func (s *session) starts(ctx context.Context, state *offsets.State, keys []offsets.Key) (map[offsets.Key]start, error) {
	loading, handedOver := map[string]bool{}, map[string]bool{}
	for _, p := range state.Partitions {
		_, live := p.Cursors[offsets.Live]
		loading[p.Topic] = loading[p.Topic] || live
		handedOver[p.Topic] = handedOver[p.Topic] || p.Handover != nil
	}
	starts := map[offsets.Key]start{}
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
			starts[key] = start{offset: *p.Handover}
		default:
			added = append(added, key)
		}
	}
	// A partition that was added to a topic is loaded whole, whatever START says.
	if err := s.locate(ctx, Point{Kind: Earliest}, added, starts); err != nil {
		return nil, err
	}
	if s.Options.Start.Kind == Committed {
		return starts, s.takeOver(ctx, fresh, starts)
	}
	return starts, s.locate(ctx, s.Options.Start, fresh, starts)
}

// locate adds to found the offset of a point in each partition.
func (s *session) locate(ctx context.Context, point Point, keys []offsets.Key, found map[offsets.Key]start) error {
	if len(keys) == 0 {
		return nil
	}
	if point.Kind == AtTime {
		at := point.Time(s.Runtime.Now())
		result, err := retrying(ctx, s, func(ctx context.Context) (map[offsets.Key]int64, error) {
			return s.Kafka.OffsetsAt(ctx, keys, at)
		})
		for key, offset := range result {
			found[key] = start{offset: offset}
		}
		return err
	}
	bounds, err := s.bounds(ctx, keys)
	for key, log := range bounds {
		if point.Kind == Latest {
			found[key] = start{offset: log.End}
		} else {
			found[key] = start{offset: log.Start, floating: true}
		}
	}
	return err
}

// takeOver adds to found the commits of the loader that sluice replaces.
func (s *session) takeOver(ctx context.Context, keys []offsets.Key, found map[offsets.Key]start) error {
	if len(keys) == 0 {
		return nil
	}
	name := s.Options.StartGroup
	group, err := s.group(ctx, name, keys)
	if err != nil {
		return err
	}
	if n := len(group.Members); n > 0 {
		// Where sluice goes on in that very group, the members may be workers that
		// started beside this one, and have taken over already.
		if err := s.read(ctx); err != nil {
			return err
		}
		if _, ok := s.state().Cursor(offsets.Live, keys[0]); ok {
			return nil
		}
		return misconfigured("group %q (SLUICE_START_GROUP) has %d members, so its commits may still move. "+
			"Nothing was loaded. Stop that loader, then start sluice again", name, n)
	}
	var lacking []offsets.Key
	for _, key := range keys {
		if c, ok := group.Commits[key]; ok {
			found[key] = start{offset: c.Offset, inherited: true}
		} else {
			lacking = append(lacking, key)
		}
	}
	if len(lacking) > 0 && s.Options.StartFallback.Kind == "" {
		return misconfigured("group %q (SLUICE_START_GROUP) has no commit for %s (%d of %d partitions lack one). Nothing was loaded. "+
			"Check the group's name, or set SLUICE_START_FALLBACK to earliest, latest or a TIME", name, lacking[0], len(lacking), len(keys))
	}
	return s.locate(ctx, s.Options.StartFallback.Point, lacking, found)
}
