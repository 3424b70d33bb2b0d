package handler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"sluice/handler/internal/outage"
	"sluice/offsets"
)

// adoption takes logs that were cut as they now are.
type adoption struct {
	*Command
	cuts map[offsets.Key]cut
	// reused lists the partitions in which offsets that were read now have other records.
	reused []offsets.Key
}

// planAdoption finds the cuts among some logs. Those that a halt names count as cut,
// whatever their epochs say.
func (c *Command) planAdoption(ctx context.Context, lane string, keys []offsets.Key, halt *offsets.Halt) (*adoption, error) {
	state := c.state()
	cuts, _, err := c.topics.findCuts(ctx, state, keys)
	if err != nil {
		return nil, err
	}
	a := &adoption{Command: c, cuts: cuts}
	for _, key := range keys {
		found, shown := cuts[key]
		if !shown && (halt == nil || halt.Kind != offsets.HaltTruncated || !slices.Contains(halt.Keys, key)) {
			continue
		}
		if !shown || found.unsure {
			cursor, _ := state.Cursor(lane, key)
			at, err := a.guess(ctx, key, cursor)
			if err != nil {
				return nil, err
			}
			if shown {
				at = min(at, found.at)
			}
			cuts[key] = cut{at: at, unsure: true}
		}
		if state.Partition(key) != nil && len(state.Read(key).Without(offsets.Interval{End: cuts[key].at})) > 0 {
			a.reused = append(a.reused, key)
		}
	}
	return a, nil
}

// guess takes the first record that is newer than the last one loaded.
func (a *adoption) guess(ctx context.Context, key offsets.Key, c offsets.Cursor) (int64, error) {
	point, found := Point{Kind: Latest}, map[offsets.Key]offsets.Start{}
	if c.TimestampMs > 0 {
		point = Point{Kind: AtTime, at: time.UnixMilli(c.TimestampMs + 1)}
	}
	err := a.topics.locate(ctx, point, []offsets.Key{key}, found)
	if len(c.Todo) == 0 {
		return found[key].Offset, err
	}
	return min(c.Next(), found[key].Offset), err
}

// apply has the state forget what the logs have lost.
func (a *adoption) apply(state *offsets.State) (change Change) {
	var places []string
	for _, key := range slices.SortedFunc(maps.Keys(a.cuts), offsets.Key.Compare) {
		c, how := a.cuts[key], ""
		if c.unsure {
			how = " (a guess by time, for want of leader epochs)"
			change.Repeated = append(change.Repeated, state.Read(key).Within(offsets.Interval{Start: c.at, End: offsets.Endless}).Of(key)...)
		}
		places = append(places, fmt.Sprintf("%s from offset %d%s", key, c.at, how))
		change.Skipped = append(change.Skipped, state.Cut(key, c.at)...)
	}
	for _, key := range a.reused {
		state.Reincarnate(key)
	}
	change.Summary = "The pipeline goes on with " + strings.Join(places, ", ") + ". Rows of the records that Kafka lost stay in the table."
	return change
}

// carryLetters takes the dead letters of the records that survived into the next
// incarnation. It comes before the swap, and may be done again. Each is copied before
// it is closed, so a crash loses none.
func (a *adoption) carryLetters(ctx context.Context) error {
	fence := Fence{Try: Try{Batch: Carried}, Deadline: a.Options.InsertDeadline, Check: func(context.Context) error { return nil }}
	for _, key := range a.reused {
		incarnation := a.state().Partition(key).Incarnation
		for left := (offsets.Range{Key: key, Interval: offsets.Interval{End: a.cuts[key].at}}); left.Len() > 0; {
			next, err := outage.Value(ctx, a.wait, func(ctx context.Context) (int64, error) {
				var copies, closed []Letter
				next, bytes := left.End, 0
				err := a.DeadLetters.Read(ctx, left, incarnation, func(l Letter) error {
					if len(copies) >= a.Options.BatchRows || bytes >= a.Options.BatchBytes {
						next = l.Record.Offset
						return errFull
					}
					if l.LoadedBy == Carried {
						return nil
					}
					l.Record, bytes = l.Record.Clone(), bytes+l.Record.Size()
					copies = append(copies, l)
					copies[len(copies)-1].Incarnation++
					if l.LoadedBy == 0 {
						l.LoadedBy = Carried
						closed = append(closed, l)
					}
					return nil
				})
				if err := unless(err, errFull); err != nil {
					return 0, err
				}
				if err := a.DeadLetters.Write(ctx, fence, copies); err != nil {
					return 0, err
				}
				return next, a.DeadLetters.Write(ctx, fence, closed)
			})
			if err != nil {
				return err
			}
			left.Start = next
		}
	}
	return nil
}

// Carried is the LoadedBy of a dead letter that lives on under a later incarnation.
const Carried = offsets.BatchID(1<<64 - 2)

// logTrouble returns the halt that a lane would come to for a topic that was created
// again, deleted or cut, or nil.
func (r *resolver) logTrouble(ctx context.Context, state *offsets.State) (string, *offsets.Halt, error) {
	keys := r.cluster.Keys()
	h := cmp.Or(recreated(state, r.cluster, keys), deleted(state, offsets.Live, r.cluster, state.Keys(offsets.Live)))
	if h != nil {
		return offsets.Live, h, nil
	}
	cuts, _, err := r.topics.findCuts(ctx, state, keys)
	for _, lane := range state.Lanes {
		if lane.Name != offsets.Redrive && slices.ContainsFunc(state.Keys(lane.Name), func(k offsets.Key) bool { _, ok := cuts[k]; return ok }) {
			return lane.Name, cutHalt(state, cuts), err
		}
	}
	return "", nil, err
}

// adoptTruncated goes back to where each truncated log was cut.
func (r *resolver) adoptTruncated(ctx context.Context, t Trouble) (treatment, error) {
	before, keys := r.state(), r.cluster.Keys()
	for _, key := range t.halt.Keys {
		if !slices.Contains(keys, key) {
			return nil, misconfigured("%s is not among the partitions of SLUICE_TOPICS, so nothing was changed", key)
		}
	}
	a, err := r.planAdoption(ctx, t.Lane, keys, t.halt)
	if err != nil {
		return nil, err
	}
	r.beforeSwap = a.carryLetters
	return func(state *offsets.State) (Change, error) {
		if !sameGeneration(before, state, t.Lane) {
			return Change{}, errResolved
		}
		if len(a.reused) > 0 && state.Remaining(offsets.Redrive) > 0 {
			return Change{}, errors.New("a redrive is under way, so nothing was changed. Let it end, or finish it with: sluice redrive")
		}
		change := a.apply(state)
		state.Renew(r.Runtime.Random, offsets.HaltTruncated)
		return change, nil
	}, nil
}

// adoptRecreated starts every topic that has a new id from its beginning, and gives up
// those that are gone.
func (r *resolver) adoptRecreated(state *offsets.State) (Change, error) {
	var change Change
	var renewed, gone []offsets.Key
	for _, p := range state.Partitions {
		switch keys := []offsets.Key{p.Key}; {
		case recreated(state, r.cluster, keys) != nil:
			renewed = append(renewed, p.Key)
		case len(p.Cursors) > 0 && r.startup.subscribes(p.Topic) && !r.cluster.has(p.Topic):
			gone = append(gone, p.Key)
		}
	}
	if len(renewed)+len(gone) == 0 {
		return change, errResolved
	}
	for _, key := range slices.Concat(renewed, gone) {
		_, exists := r.logs[key]
		change.Skipped = append(change.Skipped, state.Adopt(key, r.cluster.topicID(key.Topic), exists)...)
	}
	state.Renew(r.Runtime.Random, offsets.HaltRecreated)
	if len(renewed) > 0 {
		change.Summary = fmt.Sprintf("The pipeline loads the new %q from the start. What it had not loaded of the old is gone. ", topicsOf(renewed))
	}
	if len(gone) > 0 {
		change.Summary += fmt.Sprintf("The pipeline goes on without %q, which was deleted. Rows that have landed stay in the table.", topicsOf(gone))
	}
	change.Summary = strings.TrimSpace(change.Summary)
	return change, nil
}
