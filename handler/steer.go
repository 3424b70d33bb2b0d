package handler

import (
	"context"
	"fmt"
	"slices"

	"sluice/offsets"
)

// equip lets a command finish abandoned batches itself, if it has what that takes.
func (c *Command) equip(ctx context.Context) error {
	if c.Kafka == nil || c.Codec == nil || c.Target == nil {
		return nil
	}
	return c.wait.Retry(ctx, c.target.describe)
}

func (c *Command) setPaused(ctx context.Context, paused bool) error {
	what := Change{Summary: "The pipeline was resumed."}
	if paused {
		what.Summary = "The pipeline was paused."
	}
	return c.act(ctx, "", &what, func(state *offsets.State) error { return state.SetPaused(paused) })
}

// Pause stops new batches, and returns once the pending ones have finished. It
// finishes abandoned ones itself if Kafka, Codec and Target are set.
func (p *Pipeline) Pause(ctx context.Context) error {
	c := p.NewCommand("")
	if err := c.startup.readExisting(ctx); err != nil {
		return err
	}
	if err := c.setPaused(ctx, true); err != nil {
		return err
	}
	return c.awaitPending(ctx, everyBatch)
}

// awaitPending returns once a paused pipeline has none of the batches that the
// filter picks. It fails for one that is halted, or that no worker takes up.
func (c *Command) awaitPending(ctx context.Context, pick func(*offsets.Batch) bool) error {
	began, equipped := c.Runtime.Now(), false
	for {
		state := c.state()
		i := slices.IndexFunc(state.Pending, func(b offsets.Batch) bool { return pick(&b) })
		if i < 0 {
			return nil
		}
		b := state.Pending[i]
		if h := state.Lane(b.Lane).Halt; h != nil && (h.Batch != 0 || c.settler.silentFor(&b) >= b.Deadline) {
			return h
		}
		if !state.Paused {
			return fmt.Errorf("pipeline %q was resumed meanwhile, so nothing more was done", state.Pipeline)
		}
		if c.since(began) > leaveWithin && c.settler.silentFor(&b) >= 3*b.Deadline && (c.target.table == nil || c.settler.skips(&b)) {
			return fmt.Errorf("pipeline %q is paused, but %s is still pending, and no worker has taken it up. "+
				"Start a worker, or give this command the workers' settings, and run it again", state.Pipeline, &b)
		}
		if !equipped {
			if err := c.equip(ctx); err != nil {
				return err
			}
			equipped = true
		}
		if err := c.settler.awaitTurn(ctx, &b); err != nil {
			return err
		}
	}
}

// Resume undoes Pause.
func (p *Pipeline) Resume(ctx context.Context) error {
	c := p.NewCommand("")
	if err := c.startup.readExisting(ctx); err != nil {
		return err
	}
	return c.setPaused(ctx, false)
}

// Restart makes running workers finish their batches and return ErrRestart.
func (p *Pipeline) Restart(ctx context.Context) error {
	return p.signal(ctx, "The workers were told to restart.", 1, 0)
}

// Shutdown makes running workers finish their batches and exit.
func (p *Pipeline) Shutdown(ctx context.Context) error {
	return p.signal(ctx, "The workers were told to shut down.", 0, 1)
}

// signal adds to the counts that workers watch.
func (p *Pipeline) signal(ctx context.Context, summary string, restarts, shutdowns uint64) error {
	c := p.NewCommand("")
	if err := c.startup.readExisting(ctx); err != nil {
		return err
	}
	seen := c.state()
	return c.act(ctx, "", &Change{Summary: summary}, func(state *offsets.State) error {
		return state.Signal(seen.Restarts+restarts, seen.Shutdowns+shutdowns)
	})
}
