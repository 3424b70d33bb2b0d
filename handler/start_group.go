package handler

import (
	"context"
	"maps"
	"time"

	"sluice/offsets"
)

const (
	// lingerFor outlasts the usual session, of 45 s, of a member that did not leave its group.
	lingerFor = time.Minute
	// startGroupEvery spaces a worker's looks at the group that it took over from.
	startGroupEvery = 30 * time.Second
)

// takeOver adds to found the commits of the loader that sluice replaces.
func (s *startup) takeOver(ctx context.Context, keys []offsets.Key, found map[offsets.Key]offsets.Start) error {
	if len(keys) == 0 {
		return nil
	}
	name := s.Options.StartGroup
	group, taken, err := s.awaitEmpty(ctx, keys)
	if err != nil || taken {
		return err
	}
	var lacking []offsets.Key
	for _, key := range keys {
		if c, ok := group.Commits[key]; ok {
			found[key] = offsets.Start{Offset: c.Offset, Inherited: true}
		} else {
			lacking = append(lacking, key)
		}
	}
	if len(lacking) > 0 && s.Options.StartFallback.Kind == "" {
		return misconfigured("group %q (SLUICE_START_GROUP) has no commit for %s (%d of %d partitions lack one). Nothing was loaded. "+
			"Check the group's name, or set SLUICE_START_FALLBACK to earliest, latest or a TIME", name, lacking[0], len(lacking), len(keys))
	}
	return s.topics.locate(ctx, s.Options.StartFallback.Point, lacking, found)
}

// awaitEmpty returns the group to take over from, once its last member's session has
// ended. taken says that another worker has taken over meanwhile.
func (s *startup) awaitEmpty(ctx context.Context, keys []offsets.Key) (group Group, taken bool, err error) {
	name, began, commits := s.Options.StartGroup, s.Runtime.Now(), 0
	for first := true; ; first = false {
		before := group.Commits
		group, err = s.topics.group(ctx, name, keys)
		if err != nil || len(group.Members) == 0 {
			return group, false, err
		}
		// Where sluice goes on in that very group, the members may be workers that started beside this one.
		if err := s.register.Read(ctx); err != nil {
			return group, false, err
		}
		if _, ok := s.state().Cursor(offsets.Live, keys[0]); ok {
			return group, true, nil
		}
		if first {
			s.Log.Info("waiting for the members of SLUICE_START_GROUP to leave", "group", name, "members", len(group.Members), "up_to", lingerFor.String())
		} else if !maps.Equal(before, group.Commits) {
			commits++
		}
		// A loader that is stopping may commit once more.
		if commits > 1 || s.since(began) >= lingerFor {
			return group, false, misconfigured("group %q (SLUICE_START_GROUP) has %d members, so its commits may still move. "+
				"Nothing was loaded. Stop that loader, then start sluice again", name, len(group.Members))
		}
		if err := s.Runtime.Sleep(ctx, time.Second); err != nil {
			return group, false, err
		}
	}
}

// StartGroupAhead lists what the group that a pipeline took over from has committed since.
// Its loader is then running again, and those records may be in the table twice.
func StartGroupAhead(ctx context.Context, kafka Kafka, name string, state *offsets.State) ([]offsets.Range, error) {
	keys := state.Keys(offsets.Live)
	group, err := kafka.Group(ctx, name, keys)
	var ahead []offsets.Range
	for _, key := range keys {
		// In a later incarnation, the offsets that were taken over mean nothing.
		if p, c := state.Partition(key), group.Commits[key]; p.Incarnation == 0 && !c.Marks(state.Pipeline) {
			ahead = append(ahead, offsets.Intervals{}.With(offsets.Interval{Start: p.Inherited, End: c.Offset}).Of(key)...)
		}
	}
	return ahead, err
}

// StartGroupObserver is an Observer that also hears of the group in START_GROUP.
type StartGroupObserver interface {
	// StartGroupAhead gives the number of offsets that it has committed since the takeover.
	StartGroupAhead(offsets int64)
}

// watchStartGroup says, each time that it has, that the old loader has moved on.
func (m *lagMeter) watchStartGroup(ctx context.Context, state *offsets.State) {
	name := m.Options.StartGroup
	if name == "" || m.since(m.startGroupAt) < startGroupEvery {
		return
	}
	ahead, err := StartGroupAhead(ctx, m.Kafka, name, state)
	m.startGroupAt = m.Runtime.Now()
	if err != nil {
		m.Log.Debug("the group in SLUICE_START_GROUP could not be read", "error", err.Error())
		return
	}
	if observer, ok := m.Observer.(StartGroupObserver); ok {
		observer.StartGroupAhead(offsets.Span(ahead))
	}
	if offsets.Span(ahead) > m.startGroupAhead {
		m.Log.Warn("the group in SLUICE_START_GROUP has moved on since the takeover: if its loader writes to this table, rows are there twice. Stop it for good",
			"group", name, "ranges", offsets.Describe(ahead))
	}
	m.startGroupAhead = offsets.Span(ahead)
}
