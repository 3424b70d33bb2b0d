package handler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"sluice/coerce"
	"sluice/offsets"
)

// A move takes a pipeline to another Kafka cluster. The old one may be gone, so the
// new one is held against what the state knows of the last records loaded.

// searchMargin is how many offsets are read before and after those that must be, for a
// tail and the markers within it.
const searchMargin = 16

// moves reports whether the configured cluster is another than a state's.
func moves(state *offsets.State, cluster Cluster) bool {
	return state.Source.Cluster != "" && state.Source.Cluster != cluster.ID
}

// search looks in one log for the last records that a cursor has passed.
type search struct {
	offsets.Cursor
	seen offsets.Tail
	// matches counts the places found. The last lies after the record before last.Start,
	// and before the one at last.End.
	matches int
	last    offsets.Interval
}

// newSearch returns nil if the state knows nothing of the records before a cursor. An
// older build kept only the last one's timestamp.
func newSearch(p *offsets.Partition, c offsets.Cursor) *search {
	if c.Tail == 0 && (c.TimestampMs == 0 || len(p.Loaded.Within(offsets.Interval{Start: c.Next() - 1, End: c.Next()})) == 0) {
		return nil
	}
	return &search{Cursor: c}
}

func (s *search) take(r *coerce.Record) {
	s.seen, s.last.End = s.seen.Then(r.Key, r.Value), min(s.last.End, r.Offset)
	// A mirror keeps a record's timestamp, unless its topic sets its own.
	sameTime := max(0, r.TimestampMs) == s.TimestampMs || s.Tail != 0 && r.TimestampType == coerce.LogAppendTime
	if sameTime && s.Tail.Agrees(s.seen) {
		s.matches, s.last = s.matches+1, offsets.Interval{Start: r.Offset + 1, End: offsets.Endless}
	}
}

// search reads each log from the time of its search's last record on, up to the offset that end gives.
func (t *topics) search(ctx context.Context, searches map[offsets.Key]*search, logs map[offsets.Key]offsets.Interval, end func(*search) int64) error {
	var ranges []offsets.Range
	for _, key := range slices.SortedFunc(maps.Keys(searches), offsets.Key.Compare) {
		s, first := searches[key], map[offsets.Key]offsets.Start{}
		if s.TimestampMs > 0 {
			if err := t.locate(ctx, Point{Kind: AtTime, at: time.UnixMilli(s.TimestampMs)}, []offsets.Key{key}, first); err != nil {
				return err
			}
		}
		ranges = append(ranges, offsets.Intervals{}.With(offsets.Interval{Start: max(0, first[key].Offset-searchMargin), End: end(s)}).Within(logs[key]).Of(key)...)
	}
	t.Log.Info("looking for the last records loaded", "partitions", len(ranges), "offsets", offsets.Span(ranges))
	err := t.wait.Retry(ctx, func(ctx context.Context) error {
		for _, s := range searches {
			*s = search{Cursor: s.Cursor}
		}
		return t.Kafka.Read(ctx, ranges, func(records []coerce.Record) error {
			for i := range records {
				searches[keyOf(&records[i])].take(&records[i])
			}
			return nil
		})
	})
	for _, r := range ranges {
		searches[r.Key].last.End = min(searches[r.Key].last.End, r.End)
	}
	return err
}

// unbegun reports whether a cursor is still at the start of its log, wherever that is.
func unbegun(c offsets.Cursor) bool { return c.Floating || c.Next() == 0 }

// checkSameOffsets fails unless the new cluster has the same records before each stored position.
func (r *resolver) checkSameOffsets(ctx context.Context) error {
	logs, err := r.topics.bounds(ctx, r.cluster.Keys())
	if err != nil {
		return err
	}
	searches, doubts := map[offsets.Key]*search{}, map[offsets.Key]string{}
	for _, p := range r.state().Partitions {
		lanes := slices.DeleteFunc(slices.Sorted(maps.Keys(p.Cursors)), func(lane string) bool { return lane == offsets.Redrive })
		if len(lanes) == 0 || !r.startup.subscribes(p.Topic) {
			continue
		}
		c, live := p.Cursors[offsets.Live]
		if !live {
			c = p.Cursors[lanes[0]]
		}
		switch log, exists := logs[p.Key]; {
		case !exists:
			doubts[p.Key] = "is not there"
		case c.Next() <= log.Start && unbegun(c) || c.Next() == log.Start:
		case newSearch(&p, c) == nil:
			doubts[p.Key] = fmt.Sprintf("cannot be compared, since nothing was loaded just before offset %d", c.Next())
		default:
			searches[p.Key] = newSearch(&p, c)
		}
	}
	if err := r.topics.search(ctx, searches, logs, func(s *search) int64 { return s.Next() + searchMargin }); err != nil {
		return err
	}
	for key, s := range searches {
		if s.matches > 1 && s.last.Start > s.Next() {
			doubts[key] = fmt.Sprintf("has records around offset %d that cannot be told apart", s.Next())
		} else if s.matches == 0 || s.Next() < s.last.Start || s.Next() > s.last.End {
			doubts[key] = fmt.Sprintf("has other records before offset %d than those that were loaded", s.Next())
		}
	}
	if len(doubts) == 0 {
		return nil
	}
	return misconfigured("in the new cluster, %s. With the stored offsets, rows could be lost or repeated, so nothing was changed. "+
		"If it is a mirror, run: sluice resolve --follow-mirror. To choose the offsets yourself, run: sluice reset --to WHERE", spellDoubts(doubts))
}

func spellDoubts(doubts map[offsets.Key]string) string {
	const most = 5
	var spelt []string
	for _, key := range slices.SortedFunc(maps.Keys(doubts), offsets.Key.Compare)[:min(most, len(doubts))] {
		spelt = append(spelt, key.String()+" "+doubts[key])
	}
	if len(doubts) > most {
		spelt = append(spelt, fmt.Sprintf("and %d more partitions are in doubt", len(doubts)-most))
	}
	return strings.Join(spelt, "; ")
}

// mirrorOf names a topic's copy. MirrorMaker puts the source's alias before the name, so
// one name may end in the other.
func mirrorOf(topic string, state *offsets.State, cluster Cluster) string {
	var named []string
	for _, t := range cluster.Topics {
		if t.Name == topic {
			return topic
		}
		_, taken := state.Cursor(offsets.Live, offsets.Key{Topic: t.Name})
		if !taken && (strings.HasSuffix(t.Name, "."+topic) || strings.HasSuffix(topic, "."+t.Name)) {
			named = append(named, t.Name)
		}
	}
	if len(named) != 1 {
		return ""
	}
	return named[0]
}

// findPlaces finds the live lane's place in each partition of a mirror, or fails.
func (r *resolver) findPlaces(ctx context.Context) (map[offsets.Key]offsets.Place, error) {
	state := r.state()
	logs, err := r.topics.bounds(ctx, r.cluster.Keys())
	if err != nil {
		return nil, err
	}
	places, searches, doubts := map[offsets.Key]offsets.Place{}, map[offsets.Key]*search{}, map[offsets.Key]string{}
	for _, old := range state.Keys(offsets.Live) {
		c, _ := state.Cursor(offsets.Live, old)
		key := offsets.Key{Topic: mirrorOf(old.Topic, state, r.cluster), Partition: old.Partition}
		switch log, exists := logs[key]; {
		case !exists:
			doubts[old] = "has no copy among SLUICE_TOPICS, or several"
		case len(c.Todo) > 1:
			doubts[key] = "was loaded in part beyond its position"
		case unbegun(c):
			places[key] = offsets.Place{Start: offsets.Start{Offset: log.Start, Floating: true}}
		case newSearch(state.Partition(old), c) == nil:
			doubts[key] = "has had nothing loaded just before its position"
		default:
			searches[key] = newSearch(state.Partition(old), c)
		}
	}
	if err := r.topics.search(ctx, searches, logs, func(*search) int64 { return offsets.Endless }); err != nil {
		return nil, err
	}
	for key, s := range searches {
		switch s.matches {
		case 0:
			doubts[key] = "lacks the last records that were loaded (the mirror may be behind)"
		case 1:
			places[key] = offsets.Place{Start: offsets.Start{Offset: s.last.Start}, Tail: s.Tail, TimestampMs: s.TimestampMs}
		default:
			doubts[key] = fmt.Sprintf("is ambiguous: %d places follow records like the last that were loaded, the latest at offset %d", s.matches, s.last.Start)
		}
	}
	if len(doubts) == 0 {
		return places, nil
	}
	var choices []string
	for _, key := range r.cluster.Keys() {
		choice := "OFFSET"
		if place, found := places[key]; found {
			choice = fmt.Sprint(place.Offset)
		}
		choices = append(choices, key.String()+"="+choice)
	}
	return nil, misconfigured("in the new cluster, %s. Nothing was changed. To go on from the places that were found, fill in the others and run: sluice reset --to %s",
		spellDoubts(doubts), strings.Join(choices, ","))
}

func (r *resolver) followMirror(ctx context.Context) (treatment, error) {
	before := r.state()
	if err := atRest(before); err != nil {
		return nil, err
	}
	places, err := r.findPlaces(ctx)
	if err != nil {
		return nil, err
	}
	move, err := r.planMove(ctx, r.cluster, places)
	return func(state *offsets.State) (Change, error) {
		if !moves(state, r.cluster) {
			return Change{}, errResolved
		}
		if err := stoodStill(before, state); err != nil {
			return Change{}, err
		}
		return move(state), nil
	}, err
}

// atRest fails unless the live lane's positions are all that a state has under way.
func atRest(state *offsets.State) error {
	if len(state.Pending) > 0 {
		return fmt.Errorf("%s is pending, so nothing was changed. Finish it with the old settings: sluice pause", &state.Pending[0])
	}
	for _, lane := range state.Lanes {
		if lane.Name != offsets.Live && state.Remaining(lane.Name) > 0 {
			return fmt.Errorf("%q is unfinished, and its offsets are the old cluster's, so nothing was changed. Finish or cancel it first", lane.Name)
		}
	}
	if state.Lane(offsets.Live) == nil {
		return misconfigured("pipeline %q has no live load to move", state.Pipeline)
	}
	return nil
}

// stoodStill fails if workers on the old cluster have gone on since a state was read.
func stoodStill(before, state *offsets.State) error {
	if len(state.Pending) > 0 || !slices.Equal(before.Todo(offsets.Live), state.Todo(offsets.Live)) {
		return errors.New("workers are still loading from the old cluster, so nothing was changed. First run: sluice pause")
	}
	return nil
}

// planMove returns the change that takes the live lane to places in another cluster.
func (c *Command) planMove(ctx context.Context, cluster Cluster, places map[offsets.Key]offsets.Place) (func(*offsets.State) Change, error) {
	var spelt []string
	for _, key := range slices.SortedFunc(maps.Keys(places), offsets.Key.Compare) {
		spelt = append(spelt, fmt.Sprintf("%s from offset %d", key, places[key].Offset))
	}
	summary := fmt.Sprintf("The pipeline moves to Kafka cluster %q, and goes on with %s. Rows that are in the table keep the old cluster's offsets.",
		cluster.ID, strings.Join(spelt, ", "))
	open := 0
	for _, p := range c.state().Partitions {
		err := c.wait.Retry(ctx, func(ctx context.Context) error {
			counted := open
			err := c.DeadLetters.Read(ctx, offsets.Range{Key: p.Key, Interval: offsets.Interval{End: offsets.Endless}}, p.Incarnation, func(l Letter) error {
				if l.LoadedBy == 0 {
					counted++
				}
				return nil
			})
			if err == nil {
				open = counted
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	if open > 0 {
		summary += fmt.Sprintf(" %d dead letters stay, but cannot be redriven after the move: to load them, first run sluice redrive.", open)
	}
	return func(state *offsets.State) Change {
		change := Change{Summary: summary}
		for i := range state.Pending {
			change.Repeated = append(change.Repeated, state.Pending[i].Ranges()...)
		}
		lost := state.Rebase(c.startup.source(cluster), c.Options.Topics, cluster.topicID, places)
		change.Skipped = slices.DeleteFunc(lost, func(r offsets.Range) bool { return slices.Contains(change.Repeated, r) })
		// Workers with the old settings must not plan again, and are refused when they restart.
		state.Renew(c.Runtime.Random, offsets.HaltTruncated)
		return change
	}, nil
}

// across is a reset to another cluster. The person vouches for the places.
func (r *reset) across(ctx context.Context, cluster Cluster, confirm Confirm) (Change, error) {
	if err := r.startup.conflict(r.state(), Cluster{ID: r.state().Source.Cluster}); err != nil {
		return Change{}, err
	}
	r.keys = cluster.Keys()
	if err := r.locateAll(ctx); err != nil {
		return Change{}, err
	}
	places := map[offsets.Key]offsets.Place{}
	for _, key := range r.keys {
		start, given := r.to[key]
		if !given {
			return Change{}, misconfigured("these brokers are of another cluster than pipeline %q reads, so a reset needs an offset for each partition, "+
				"and %s has none. Nothing was changed", r.Options.Pipeline, key)
		}
		places[key] = offsets.Place{Start: start}
	}
	move, err := r.planMove(ctx, cluster, places)
	if err != nil {
		return Change{}, err
	}
	change := move(r.state().Clone())
	if err := confirm(change); err != nil {
		return change, err
	}
	err = r.act(ctx, offsets.Live, &change, func(state *offsets.State) error {
		if !moves(state, cluster) {
			return offsets.ErrUnchanged
		}
		change = move(state)
		return nil
	})
	if err == nil {
		r.topics.mirrorAlone(ctx)
	}
	return change, err
}
