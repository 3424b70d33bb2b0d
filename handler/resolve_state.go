package handler

import (
	"cmp"
	"context"
	"fmt"

	"sluice/offsets"
)

// replaceState writes a new state over one that is lost or broken.
func (r *resolver) replaceState(ctx context.Context, remedy Remedy, confirm Confirm) (Change, error) {
	state := &offsets.State{Pipeline: r.Options.Pipeline, Rules: offsets.CurrentRules}
	starts, err := r.startup.starts(ctx, state, r.cluster.Keys())
	if err != nil {
		return Change{}, err
	}
	change := Change{Summary: fmt.Sprintf("The pipeline starts anew, at %s. Rows that are in the table stay there, and may be loaded again.", r.Options.Start)}
	commits, err := r.topics.ownCommits(ctx, r.cluster)
	if err != nil {
		return Change{}, err
	}
	if remedy == FromCommits {
		forgets := false
		for key, offset := range commits {
			start := starts[key]
			from := min(start.Offset, offset)
			forgets = forgets || !start.Floating && !start.Inherited && from > 0
			starts[key] = offsets.Start{Offset: from, Inherited: start.Inherited}
		}
		change.Summary = fmt.Sprintf("The pipeline goes on from the commits of group %q, which has them for %d of %d partitions; any others start at %s. "+
			"Batches that were finished after their commit are loaded again.", r.Options.Group, len(commits), len(starts), r.Options.Start)
		if forgets {
			change.Summary += " What was loaded before SLUICE_START is forgotten: an audit leaves it out, and a backfill would load it again. " +
				"To keep it, add --start with the time of the first record that was loaded."
		} else {
			change.Summary += " All before the commits counts as loaded."
		}
	}
	if err := confirm(change); err != nil {
		return change, err
	}
	if err := r.wait.Retry(ctx, r.Store.Prepare); err != nil {
		return change, err
	}
	if err := r.startup.addCursors(state, r.cluster, starts); err != nil {
		return change, err
	}
	if remedy == FromCommits {
		state.CatchUp(commits)
	}
	state.Overrule(commits)
	state.Record(r.register.Entry(offsets.EntryAction, offsets.Live, change.Summary))
	if err := r.topics.vouchNew(ctx, &offsets.State{}, state); err != nil {
		return change, err
	}
	replaced, err := r.register.Replace(ctx, state)
	if err != nil || !replaced {
		return change, cmp.Or(err, errResolved)
	}
	r.topics.mirrorAlone(ctx)
	return change, nil
}

// olderState goes on from a state that was restored from an older copy: past what the
// group's commits show to be loaded, or through it again.
func (r *resolver) olderState(ctx context.Context, remedy Remedy) (treatment, error) {
	commits, err := r.topics.ownCommits(ctx, r.cluster)
	return func(state *offsets.State) (Change, error) {
		passed := state.Beyond(commits)
		if len(passed) == 0 {
			return Change{}, errResolved
		}
		// The server may hold tokens that this state knows nothing of, with their rows or without.
		state.Renew(r.Runtime.Random, "")
		if remedy == FromCommits {
			state.CatchUp(commits)
			return Change{Summary: fmt.Sprintf("The pipeline counts %s as loaded, as the commits of group %q say. Batches that were finished "+
				"after their commit, and what backfills have loaded since the copy was made, are loaded again.", offsets.Describe(passed), r.Options.Group)}, nil
		}
		state.Overrule(commits)
		return Change{Repeated: passed, Summary: "The pipeline goes on from the restored state. Rows that the table has kept will be there twice."}, nil
	}, err
}
