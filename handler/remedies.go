package handler

import (
	"context"
	"fmt"
	"strings"

	"sluice/offsets"
)

// The remedies here answer changes in Kafka and in the settings.

func (r *resolver) skipGap(name string) treatment {
	return func(state *offsets.State) (Change, error) {
		lost, lane := gaps(state, name, r.cluster.Keys(), r.logs), state.Lane(name)
		if len(lost) == 0 {
			return Change{}, errResolved
		}
		for _, gap := range lost {
			state.GiveUp(name, gap)
		}
		if lane.Halt != nil && lane.Halt.Kind == offsets.HaltRetention {
			_ = state.LiftHalt(name, lane.Halt) // It is the lane's own.
		}
		return Change{Skipped: lost, Summary: fmt.Sprintf("The pipeline goes on past %d offsets that retention has deleted.", offsets.Span(lost))}, nil
	}
}

// acceptChange holds another cluster against the state before it takes it.
func (r *resolver) acceptChange(ctx context.Context) (treatment, error) {
	before := r.state()
	if !moves(before, r.cluster) {
		return r.reconfigure, nil
	}
	if len(before.Pending) > 0 {
		return nil, atRest(before)
	}
	return func(state *offsets.State) (Change, error) {
		if err := stoodStill(before, state); err != nil && moves(state, r.cluster) {
			return Change{}, err
		}
		return r.reconfigure(state)
	}, r.checkSameOffsets(ctx)
}

func (r *resolver) reconfigure(state *offsets.State) (Change, error) {
	found := r.startup.differences(state, r.cluster, true)
	if len(found) == 0 {
		return Change{}, errResolved
	}
	// A table that was renamed is no longer there under the old settings, and its batch can go along.
	table := r.target.table
	renamed := len(found) == 1 && state.Source.Target != table.Name && state.Tables.Same(table.IDs)
	if len(state.Pending) > 0 && !renamed {
		return Change{}, fmt.Errorf("%s is pending, so nothing was changed. Finish it with the old settings: sluice pause, then sluice resume", &state.Pending[0])
	}
	change := Change{Summary: fmt.Sprintf("The pipeline takes these settings, though %s. Its offsets stay as they are.", strings.Join(found, "; "))}
	if moves(state, r.cluster) {
		change.Summary += " The new cluster holds the same records there."
	}
	state.Reconfigure(r.startup.source(r.cluster), r.Options.Topics, r.startup.subscribes, r.cluster.topicID)
	// Workers with the old settings must not plan again, and are refused when they restart.
	state.Renew(r.Runtime.Random, "")
	return change, nil
}
