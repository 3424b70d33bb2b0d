package offsets

import (
	"maps"
	"slices"
)

// Beyond lists what some commits of the live lane show it to have passed, and this
// state does not. A state that has any was restored from an older copy.
func (s *State) Beyond(commits map[Key]int64) []Range {
	var passed []Range
	s = s.Clone()
	s.addLater(commits)
	for _, key := range slices.SortedFunc(maps.Keys(commits), Key.Compare) {
		c, ok := s.Cursor(Live, key)
		if ok && commits[key] > s.Partition(key).Reached {
			passed = append(passed, c.Todo.Within(Interval{End: commits[key]}).Of(key)...)
		}
	}
	return passed
}

// addLater gives the live lane the partitions that its topics have gained since the copy
// was made, as far as the commits show them.
func (s *State) addLater(commits map[Key]int64) {
	for key := range commits {
		first := Key{Topic: key.Topic}
		if _, followed := s.Cursor(Live, first); followed && s.Partition(key) == nil {
			s.Add(key, s.Partition(first).TopicID).Claim(Live, Intervals{{End: Endless}}, true)
		}
	}
}

// CatchUp takes what is Beyond the commits as loaded. A pending batch loses only
// that share: one partition's commit may have passed it by a person's skip.
func (s *State) CatchUp(commits map[Key]int64) {
	s.addLater(commits)
	for _, r := range s.Beyond(commits) {
		s.GiveUp(Live, r)
		p := s.Partition(r.Key)
		p.Loaded = p.Loaded.With(r.Interval)
	}
}

// Overrule keeps these commits from counting as Beyond the state.
func (s *State) Overrule(commits map[Key]int64) {
	s.addLater(commits)
	for key, offset := range commits {
		if p := s.Partition(key); p != nil {
			p.Reached = max(p.Reached, offset)
		}
	}
}
