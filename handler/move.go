package handler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sluice/handler/internal/follow"
	"sluice/offsets"
)

// moves reports whether the configured cluster is another than a state's.
func moves(state *offsets.State, cluster Cluster) bool {
	return state.Source.Cluster != "" && state.Source.Cluster != cluster.ID
}

func (r *resolver) finder() follow.Finder {
	return follow.Finder{State: r.state(), Keys: r.cluster.Keys(), Kafka: r.Kafka, Wait: r.wait, Log: r.Log}
}

// checkSameOffsets fails unless the new cluster has the same records before each stored position.
func (r *resolver) checkSameOffsets(ctx context.Context) error {
	doubts, err := r.finder().SameOffsets(ctx, r.startup.subscribes)
	if err != nil || len(doubts) == 0 {
		return err
	}
	return misconfigured("in the new cluster, %s. With the stored offsets, rows could be lost or repeated, so nothing was changed. "+
		"If it is a mirror, run: sluice resolve --follow-mirror. To choose the offsets yourself, run: sluice reset --to WHERE", doubts)
}

// findPlaces finds the live lane's place in each partition of a mirror, or fails.
func (r *resolver) findPlaces(ctx context.Context) (map[offsets.Key]offsets.Place, error) {
	places, doubts, err := r.finder().Places(ctx)
	if err != nil || len(doubts) == 0 {
		return places, err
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
		doubts, strings.Join(choices, ","))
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
