package fleet

import (
	"context"
	"sync"
	"time"

	"sluice/offsets"
)

// Every worker is a member of every pipeline's group, so no partition is ever
// without a taker. But each group is balanced alone, and keeps what it has
// assigned: all single-partition topics would stay with the first worker.
//
// So at the same moments by the clock, all workers read the groups and compute
// the same plan. For a move, its owner and the other members without a partition
// leave the group, until the one that is left has taken over. Workers that
// disagree cost a pipeline at most longestAside, and never a record.

const (
	// longestAside is the most that a worker stays out of a group.
	longestAside = 15 * time.Second
	asidePoll    = 500 * time.Millisecond
	// settleRounds is how long a pipeline stays where it was moved to.
	settleRounds = 4
	// surveyors is the number of groups that are read at once.
	surveyors = 8
)

// spreader holds what one round must know of earlier ones.
type spreader struct {
	*fleet
	round   int
	movedIn map[string]int
	// commits holds the last round's commits, by pipeline.
	commits map[string]map[offsets.Key]int64
}

func (f *fleet) spreadOften(ctx context.Context) {
	every := f.Options.SpreadInterval
	if every == 0 {
		return
	}
	s := &spreader{fleet: f, movedIn: map[string]int{}}
	for {
		now := f.Runtime.Now()
		if f.Runtime.Sleep(ctx, now.Truncate(every).Add(every).Sub(now)) != nil {
			return
		}
		s.round++
		s.spread(ctx)
	}
}

func (s *spreader) spread(ctx context.Context) {
	members := s.list(false)
	surveys, ok := s.surveyAll(ctx, members)
	if !ok {
		return
	}
	placements := make([]placement, len(members))
	commits := map[string]map[offsets.Key]int64{}
	index := map[string]int{}
	for i, m := range members {
		placements[i], commits[m.name()], index[m.name()] = s.place(m, surveys[i]), surveys[i].commits, i
	}
	s.commits = commits
	for _, mv := range plan(placements) {
		s.movedIn[mv.pipeline] = s.round
		m := members[index[mv.pipeline]]
		share, joined := placements[index[mv.pipeline]].shares[s.Worker]
		if mv.from == s.Worker {
			m.log.Info("passing the pipeline to a less busy worker", "to", mv.to)
		}
		if mv.from == s.Worker || joined && share.partitions == 0 && mv.to != s.Worker {
			m.stepAside(func(ctx context.Context) { s.awaitMove(ctx, m, mv) })
		}
	}
}

// survey is one reading of a pipeline's group.
type survey struct {
	owned         map[string][]offsets.Key
	commits, ends map[offsets.Key]int64
}

// surveyAll gives up a round that takes so long that the others have acted already.
// A group that cannot be read is left out, so that one cluster does not hold up the rest.
func (s *spreader) surveyAll(ctx context.Context, members []*member) ([]survey, bool) {
	began := s.Runtime.Now()
	surveys := make([]survey, len(members))
	var all sync.WaitGroup
	for first := range min(surveyors, len(members)) {
		all.Add(1)
		s.Runtime.Go(func() {
			defer all.Done()
			for i := first; i < len(members); i += surveyors {
				var err error
				if surveys[i], err = members[i].survey(ctx); err != nil {
					members[i].log.Debug("the group cannot be read, so the pipeline stays where it is", "error", err)
				}
			}
		})
	}
	all.Wait()
	took := s.Runtime.Now().Sub(began)
	if took >= longestAside {
		s.Log.Warn("no pipeline moves this time, since the brokers took too long to describe the groups", "took", took.String())
	}
	return surveys, ctx.Err() == nil && took < longestAside
}

// owners gives the partitions of each worker in the pipeline's group.
func (m *member) owners(ctx context.Context) (map[string][]offsets.Key, error) {
	group, err := m.Kafka.Group(ctx, m.Options.Group, nil)
	owned := map[string][]offsets.Key{}
	for _, worker := range group.Members {
		owned[worker.ClientID] = append(owned[worker.ClientID], worker.Keys...)
	}
	return owned, err
}

func (m *member) survey(ctx context.Context) (survey, error) {
	if m.Broken != nil {
		return survey{}, m.Broken
	}
	owned, err := m.owners(ctx)
	var keys []offsets.Key
	for _, some := range owned {
		keys = append(keys, some...)
	}
	if err != nil || len(owned) < 2 || len(keys) == 0 {
		return survey{owned: owned}, err
	}
	group, err := m.Kafka.Group(ctx, m.Options.Group, keys)
	if err != nil {
		return survey{}, err
	}
	bounds, err := m.Kafka.Bounds(ctx, keys)
	if err != nil {
		return survey{}, err
	}
	v := survey{owned, map[offsets.Key]int64{}, map[offsets.Key]int64{}}
	for key, commit := range group.Commits {
		v.commits[key], v.ends[key] = commit.Offset, bounds[key].End
	}
	return v, nil
}

func (s *spreader) place(m *member, v survey) placement {
	moved, hasMoved := s.movedIn[m.name()]
	p := placement{
		pipeline: m.name(), shares: map[string]load{},
		fixed: hasMoved && s.round-moved <= settleRounds,
		// A move starts the wait for IDLE_EXIT over.
		onlyIfBehind: m.Options.IdleExit > 0,
	}
	for worker, keys := range v.owned {
		var lag int64
		moving := false
		for _, key := range keys {
			before, seen := s.commits[m.name()][key]
			lag, moving = lag+v.ends[key]-v.commits[key], moving || !seen || before != v.commits[key]
		}
		share := load{partitions: len(keys)}
		// The lag of a pipeline that is paused or stalled costs its worker nothing.
		if lag > behindRecords && moving {
			share.lag = coarse(lag * int64(m.Priority))
		}
		p.shares[worker] = share
	}
	return p
}

// awaitMove returns once the taker has a partition, or cannot get one.
func (f *fleet) awaitMove(ctx context.Context, m *member, mv move) {
	for began := f.Runtime.Now(); f.Runtime.Now().Sub(began) < longestAside && f.Runtime.Sleep(ctx, asidePoll) == nil; {
		owned, err := m.owners(ctx)
		if keys, joined := owned[mv.to]; err != nil || !joined || len(keys) > 0 {
			return
		}
	}
}
