package handler

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"sluice/dedup"
	"sluice/handler/internal/outage"
	"sluice/offsets"
)

// ResetRequest says where the live lane goes: all of it to a point or to a group's
// commits, or single partitions to offsets. In another cluster than the state's, it moves there.
type ResetRequest struct {
	To      Point
	Offsets map[offsets.Key]int64
	// Group, in place of both, names a group whose commits the lane takes.
	Group string
}

// Reset moves the live lane. It is safe while workers run.
func (p *Pipeline) Reset(ctx context.Context, req ResetRequest, confirm Confirm) (Change, error) {
	r := &reset{Command: p.NewCommand(""), req: req}
	if r.req.To.Kind == Committed || r.req.To.Kind == "" && len(r.req.Offsets) == 0 && r.req.Group == "" {
		return Change{}, misconfigured("reset --to takes earliest, latest, a TIME, group:NAME, or topic/partition=offset")
	}
	cluster, err := r.startup.look(ctx)
	if err != nil {
		return Change{}, err
	}
	if err := r.startup.readExisting(ctx); err != nil {
		return Change{}, err
	}
	if moves(r.state(), cluster) && r.state().Lane(offsets.Live) != nil {
		return r.across(ctx, cluster, confirm)
	}
	if err := r.prepare(ctx, cluster); err != nil {
		return Change{}, err
	}
	r.move(r.state().Clone(), 0)
	if err := confirm(r.change); err != nil {
		return r.change, err
	}
	err = r.act(ctx, "", &Change{Summary: "The pipeline was paused."}, (*offsets.State).BeginReset)
	if err != nil {
		// The swap may pass yet, so no read can show that there is no pause to end.
		return r.change, mayBePaused(err)
	}
	if err := r.swap(ctx); err != nil {
		return r.change, r.resumeAfter(ctx, err)
	}
	if r.state().Paused {
		r.change.Summary += " The pipeline is paused: to go on, run: sluice resume"
	}
	r.topics.mirrorAlone(ctx)
	return r.change, nil
}

type reset struct {
	*Command
	req  ResetRequest
	keys []offsets.Key
	to   map[offsets.Key]offsets.Start
	// adoption takes the logs that were cut as they are, or their old epochs would halt the lane again.
	adoption *adoption
	change   Change
}

// resumeAfter ends the reset's own pause after a failure, which may be that ctx ended.
func (r *reset) resumeAfter(ctx context.Context, failure error) error {
	resuming := r.runAside(context.WithoutCancel(ctx), func(ctx context.Context) error {
		return r.act(ctx, "", &Change{Summary: "The pipeline was resumed."}, (*offsets.State).EndReset)
	})
	resuming.task.Wait(leaveWithin)
	if resuming.end() != nil {
		return mayBePaused(failure)
	}
	return failure
}

func mayBePaused(failure error) error {
	return fmt.Errorf("%w. The pipeline may still be paused: run the reset again, or run: sluice resume", failure)
}

// prepare checks the request, and finds its offsets.
func (r *reset) prepare(ctx context.Context, cluster Cluster) (err error) {
	if err := r.startup.conflict(r.state(), cluster); err != nil {
		return err
	}
	if state := r.state(); state.Repairing() {
		return fmt.Errorf("%q is unfinished, and a reset would leave out what it holds, so nothing was changed. "+
			"Let it finish or, to end it, run: sluice audit --fix", state.Repair().Lane)
	}
	r.keys = cluster.among(r.state().Keys(offsets.Live))
	if len(r.keys) == 0 {
		return misconfigured("pipeline %q has not begun to load these topics, so there is nothing to reset. Set SLUICE_START instead", r.Options.Pipeline)
	}
	if h := recreated(r.state(), cluster, r.keys); h != nil {
		return h
	}
	if err := r.locateAll(ctx); err != nil {
		return err
	}
	r.adoption, err = r.planAdoption(ctx, offsets.Live, slices.SortedFunc(maps.Keys(r.to), offsets.Key.Compare), r.state().Lane(offsets.Live).Halt)
	return err
}

func (r *reset) locateAll(ctx context.Context) error {
	r.to = map[offsets.Key]offsets.Start{}
	if r.req.To.Kind != "" {
		if err := r.topics.locate(ctx, r.req.To, r.keys, r.to); err != nil {
			return err
		}
	}
	if r.req.Group == "" && len(r.req.Offsets) == 0 {
		return nil
	}
	bounds, err := r.topics.bounds(ctx, r.keys)
	if err != nil {
		return err
	}
	given := r.req.Offsets
	if r.req.Group != "" {
		given, err = r.groupOffsets(ctx, bounds)
	}
	for _, key := range slices.SortedFunc(maps.Keys(given), offsets.Key.Compare) {
		log, loaded := bounds[key]
		if !loaded {
			return misconfigured("pipeline %q does not load %s. To list its partitions, run: sluice status", r.Options.Pipeline, key)
		}
		if given[key] < log.Start || given[key] > log.End {
			return misconfigured("%s has no offset %d: choose one from %d to %d. Nothing was changed", key, given[key], log.Start, log.End)
		}
		r.to[key] = offsets.Start{Offset: given[key]}
	}
	return err
}

// groupOffsets returns a group's commits. Only an empty partition may lack one.
func (r *reset) groupOffsets(ctx context.Context, bounds map[offsets.Key]offsets.Interval) (map[offsets.Key]int64, error) {
	group, err := r.topics.group(ctx, r.req.Group, r.keys)
	if err != nil {
		return nil, err
	}
	if len(group.Members) > 0 {
		r.Log.Warn("the group has members, so its commits may still move", "group", r.req.Group)
	}
	found := map[offsets.Key]int64{}
	for _, key := range r.keys {
		commit, has := group.Commits[key]
		switch {
		case has:
			found[key] = commit.Offset
		case len(group.Commits) > 0 && bounds[key].Len() == 0:
			found[key] = bounds[key].Start
		default:
			return nil, misconfigured("group %q has no commit for %s, so nothing was changed. Check its name, or give each topic/partition=offset", r.req.Group, key)
		}
	}
	return found, nil
}

// move applies the reset to a state, and notes what that skips and repeats.
func (r *reset) move(state *offsets.State, generation uint64) {
	r.adoption.apply(state)
	r.change.Skipped, r.change.Repeated = state.Reset(r.to, generation)
	where := "the given offsets"
	if r.req.To.Kind != "" {
		where = r.req.To.Text
	} else if r.req.Group != "" {
		where = fmt.Sprintf("the commits of group %q", r.req.Group)
	}
	r.change.Summary = fmt.Sprintf("Reset to %s: %d offsets are skipped, and %d are loaded again. Rows that are in the table stay there.",
		where, offsets.Span(r.change.Skipped), offsets.Span(r.change.Repeated))
}

// swap resets a paused pipeline, and resumes it unless a person paused it.
func (r *reset) swap(ctx context.Context) error {
	inTheWay := func(b *offsets.Batch) bool { return b.Lane == offsets.Live || b.Lane == offsets.Redrive }
	if err := r.awaitPending(ctx, inTheWay); err != nil {
		return err
	}
	if err := r.waitOutLate(ctx); err != nil {
		return err
	}
	// The workers may have passed what was the end when the question was asked.
	if r.req.To.Kind == Latest {
		if err := r.locateAll(ctx); err != nil {
			return err
		}
	}
	if err := r.adoption.carryLetters(ctx); err != nil {
		return err
	}
	generation := r.Runtime.Random()
	return r.act(ctx, offsets.Live, &r.change, func(state *offsets.State) error {
		if state.Lane(offsets.Live).Generation == generation {
			return offsets.ErrUnchanged
		}
		if !state.Paused || slices.ContainsFunc(state.Pending, func(b offsets.Batch) bool { return inTheWay(&b) }) {
			return fmt.Errorf("pipeline %q was resumed meanwhile, so it was not reset. Run the reset again", state.Pipeline)
		}
		r.move(state, generation)
		if state.EndReset() == nil {
			state.Record(r.register.Entry(offsets.EntryAction, "", "The pipeline was resumed."))
		}
		return nil
	})
}

// waitOutLate returns once no insert of a finished batch can still land, after
// the reload has pushed its token out of the window.
//
// Any such insert was open before its batch finished, so the server lists it.
// Replicas may hide behind one address, and there the deadline is waited out too.
func (r *reset) waitOutLate(ctx context.Context) error {
	probe, err := outage.Value(ctx, r.wait, r.Target.Probe)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(probe.Gauges, dedup.Replicated) {
		r.Log.Info("waiting for late inserts", "for", r.Options.InsertDeadline.String())
		if err := r.Runtime.Sleep(ctx, r.Options.InsertDeadline); err != nil {
			return err
		}
	}
	for {
		running, err := outage.Value(ctx, r.wait, r.Target.Running)
		if err != nil || !slices.ContainsFunc(running, func(t Try) bool { return r.state().Batch(t.Batch) == nil }) {
			return err
		}
		if err := r.Runtime.Sleep(ctx, lookAgain); err != nil {
			return err
		}
	}
}
