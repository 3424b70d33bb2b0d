package offsets

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
)

// A repair replaces the rows of offsets that were loaded before. It is two lanes
// over the same offsets. The first loads them again, in batches like any other.
// The second follows it, and has the old rows removed. So a row never goes before
// its replacement has landed, and a worker that knows nothing of repairs can
// finish any of its batches, and erases nothing that it rests on.

// RepairPrefix starts the name of the lane in which a repair loads.
const RepairPrefix = "repair:"

// Removal is the name of the lane that removes a repair's old rows. It plans no
// batch, and exists for as long as the repair is unfinished.
const Removal = "removal"

// ErrRepairOvertaken says that another repair has begun, or has ended this one, since the state was read.
var ErrRepairOvertaken = errors.New("another repair has begun meanwhile, or has ended this one before it was whole. To go on, run this again")

// Repair is the latest repair. The zero Repair is none.
type Repair struct {
	Lane string
	// First is the id of its first batch. Each later one adds the offsets that were
	// done before it, so that a row's _batch tells whether this repair wrote it.
	First BatchID
	Span  int64
}

// Wrote reports whether a batch is one of the repair's.
func (r Repair) Wrote(id BatchID) bool { return uint64(id-r.First) < uint64(r.Span) }

// Repair returns the latest repair, finished or not.
func (s *State) Repair() Repair {
	for _, lane := range s.Lanes {
		if strings.HasPrefix(lane.Name, RepairPrefix) {
			// The generation would not do: adopting a topic renews it.
			seed := xxhash.Sum64String(fmt.Sprintf("%q %q %d", s.Pipeline, lane.Name, lane.Created.UnixNano()))
			return Repair{Lane: lane.Name, First: BatchID(seed>>2 + 1), Span: lane.Span}
		}
	}
	return Repair{}
}

// Repairing reports whether the latest repair is unfinished.
func (s *State) Repairing() bool { return s.Lane(Removal) != nil }

// NextRepairBatch is the id that the repair's next batch must have.
func (s *State) NextRepairBatch() BatchID {
	r := s.Repair()
	return r.First + BatchID(r.Span-s.Remaining(r.Lane))
}

// mayPlanRepair keeps two of a repair's batches from having one id.
func (s *State) mayPlanRepair(b Batch) bool {
	return !strings.HasPrefix(b.Lane, RepairPrefix) || b.ID == s.NextRepairBatch() && len(s.PendingOf(b.Lane)) == 0
}

// RepairClaim is a repair that is about to begin.
type RepairClaim struct {
	Lane string
	// After is the latest repair when the tables were looked at.
	After  Repair
	Ranges []Range
	// Removes is false where the offsets have no rows to remove.
	Removes bool
	// Setup hashes the table and settings that it loads with.
	Setup      uint64
	Generation uint64
	Now        time.Time
}

// BeginRepair claims offsets that are loaded, and that no lane holds.
func (s *State) BeginRepair(c RepairClaim) error {
	if lane := s.Lane(c.Lane); lane != nil && lane.Generation == c.Generation {
		return ErrUnchanged
	}
	if s.Repairing() || s.Repair() != c.After {
		return ErrRepairOvertaken
	}
	todo, err := s.Repairable(c.Ranges)
	if err != nil {
		return err
	}
	s.RemoveLane(c.After.Lane)
	for key, intervals := range todo {
		// Both float: what retention takes from a repair keeps its rows, and is no loss.
		s.Partition(key).Claim(c.Lane, intervals, true)
		if c.Removes {
			s.Partition(key).Claim(Removal, intervals, true)
		}
	}
	s.OpenLane(s.Source, c.Lane, c.Generation, c.Now)
	s.OpenLane(s.Source, Removal, c.Setup, c.Now)
	return nil
}

// RepairsWith reports whether the unfinished repair has that lane and began under that setup.
func (s *State) RepairsWith(lane string, setup uint64) bool {
	return s.Repairing() && s.Repair().Lane == lane && s.Lane(Removal).Generation == setup
}

// Repairable gives what is loaded of the ranges. It fails if a lane is loading any of that again.
func (s *State) Repairable(ranges []Range) (map[Key]Intervals, error) {
	todo := map[Key]Intervals{}
	for _, r := range ranges {
		p := s.Partition(r.Key)
		if p == nil {
			continue
		}
		for _, loaded := range p.Loaded.Within(r.Interval) {
			for _, lane := range s.Lanes {
				if held := p.Cursors[lane.Name].Todo.Within(loaded); len(held) > 0 {
					return nil, fmt.Errorf("lane %q has yet to load %s again, so nothing was changed. Let that finish, and run this again",
						lane.Name, Range{r.Key, held[0]})
				}
			}
			todo[r.Key] = todo[r.Key].With(loaded)
		}
	}
	return todo, nil
}

// Removable is what the repair has loaded, or given up, and whose old rows may still be there.
func (s *State) Removable() []Range {
	var ranges []Range
	lane := s.Repair().Lane
	for _, p := range s.Partitions {
		ranges = append(ranges, p.Cursors[Removal].Todo.Without(p.Cursors[lane].Todo...).Of(p.Key)...)
	}
	return ranges
}

// Removed moves the removal past ranges whose old rows are gone, or are to stay.
func (s *State) Removed(r Repair, ranges []Range) error {
	return s.forgo(r, ranges, Removal)
}

// Spare takes ranges out of a repair that has no pending batch, unless it has loaded them. They keep their rows.
func (s *State) Spare(r Repair, ranges []Range) error {
	if len(s.PendingOf(r.Lane)) > 0 {
		return ErrUnchanged
	}
	var unloaded []Range
	for _, spared := range ranges {
		c, _ := s.Cursor(r.Lane, spared.Key)
		unloaded = append(unloaded, c.Todo.Within(spared.Interval).Of(spared.Key)...)
	}
	return s.forgo(r, unloaded, r.Lane, Removal)
}

// Abandon spares all that a repair has left. Its lanes take a new generation, so that
// no run of it, now or later, takes the lack of work for success.
func (s *State) Abandon(r Repair, generation uint64) error {
	if err := s.Spare(r, s.Todo(r.Lane)); err != nil {
		return err
	}
	s.Lane(r.Lane).Generation, s.Lane(Removal).Generation = generation, generation
	return nil
}

func (s *State) forgo(r Repair, ranges []Range, lanes ...string) error {
	verdict := ErrUnchanged
	for _, lane := range lanes {
		for _, passed := range ranges {
			if c, _ := s.Cursor(lane, passed.Key); s.Repair() == r && len(c.Todo.Within(passed.Interval)) > 0 {
				s.GiveUp(lane, passed)
				verdict = nil
			}
		}
	}
	return verdict
}

// EndRepair finishes a repair that has nothing left, along with any halt of its lane.
func (s *State) EndRepair(r Repair) error {
	if s.Repair() != r || !s.Repairing() || s.Remaining(r.Lane)+s.Remaining(Removal) > 0 {
		return ErrUnchanged
	}
	s.RemoveLane(Removal)
	s.Lanes[slices.IndexFunc(s.Lanes, func(l Lane) bool { return l.Name == r.Lane })].Halt = nil
	return nil
}
