package offsets

import (
	"maps"
	"slices"
)

// Beyond lists what some commits of the live lane show it to have passed, and this
// state does not. A state that has any was restored from an older copy.
func (s *State) Beyond(commits map[Key]int64) []Range {
	var passed []Range
	for _, key := range slices.SortedFunc(maps.Keys(commits), Key.Compare) {
		c, ok := s.Cursor(Live, key)
		if ok && commits[key] > s.Partition(key).Reached {
			passed = append(passed, c.Todo.Within(Interval{End: commits[key]}).Of(key)...)
		}
	}
	return passed
}

// CatchUp takes what is Beyond the commits as loaded. A pending batch loses only
// that share: one partition's commit may have passed it by a person's skip.
func (s *State) CatchUp(commits map[Key]int64) {
	for _, r := range s.Beyond(commits) {
		s.GiveUp(Live, r)
		p := s.Partition(r.Key)
		p.Loaded = p.Loaded.With(r.Interval)
	}
}

// Overrule keeps these commits from counting as Beyond the state.
func (s *State) Overrule(commits map[Key]int64) {
	for key, offset := range commits {
		if p := s.Partition(key); p != nil {
			p.Reached = max(p.Reached, offset)
		}
	}
}
