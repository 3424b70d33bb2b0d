package handler

import (
	"context"
	"fmt"
	"slices"

	"sluice/offsets"
)

// readExisting reads the state of a pipeline that must have run before.
func (s *session) readExisting(ctx context.Context) error {
	if err := s.read(ctx); err != nil || s.state().Seq > 0 {
		return err
	}
	return misconfigured("there is no pipeline %q in sluice_offsets. Check SLUICE_PIPELINE and SLUICE_STATE_DATABASE; "+
		"to list the pipelines, run: sluice status --all", s.Options.Pipeline)
}

// equip lets a command finish abandoned batches itself, if it has what that takes.
func (s *session) equip(ctx context.Context) error {
	if s.Kafka == nil || s.Codec == nil || s.Target == nil {
		return nil
	}
	return s.retry(ctx, s.describe)
}

// act swaps in a person's change once, along with its entry in the history.
func (s *session) act(ctx context.Context, lane string, what *Change, change func(*offsets.State) error) error {
	entry := s.entry(offsets.EntryAction, lane, "")
	err := s.update(ctx, func(state *offsets.State) error {
		if slices.ContainsFunc(state.Journal, func(e offsets.Entry) bool { return e.ID == entry.ID }) {
			return errUnchanged
		}
		if err := change(state); err != nil {
			return err
		}
		entry.Message, entry.Ranges = what.Summary, what.Skipped
		state.Record(entry)
		return nil
	})
	if err != nil {
		return err
	}
	// The entry stays in the state too, for a worker to drop.
	s.flush(ctx, true)
	s.journal.flushed = nil
	return nil
}

func (s *session) setPaused(ctx context.Context, paused bool) error {
	what := Change{Summary: "The pipeline was resumed."}
	if paused {
		what.Summary = "The pipeline was paused."
	}
	return s.act(ctx, "", &what, func(state *offsets.State) error {
		if state.Paused == paused {
			return errUnchanged
		}
		state.Paused = paused
		return nil
	})
}

// Pause stops new batches, and returns once the pending ones have finished. It
// finishes abandoned ones itself if Kafka, Codec and Target are set.
func (p *Pipeline) Pause(ctx context.Context) error {
	s := p.newSession("")
	if err := s.readExisting(ctx); err != nil {
		return err
	}
	if err := s.setPaused(ctx, true); err != nil {
		return err
	}
	return s.awaitPending(ctx, everyBatch)
}

// awaitPending returns once a paused pipeline has none of the batches that the
// filter picks. It fails for one that is halted, or that no worker takes up.
func (s *session) awaitPending(ctx context.Context, pick func(*offsets.Batch) bool) error {
	began, equipped := s.Runtime.Now(), false
	for {
		state := s.state()
		i := slices.IndexFunc(state.Pending, func(b offsets.Batch) bool { return pick(&b) })
		if i < 0 {
			return nil
		}
		b := state.Pending[i]
		if h := state.Lane(b.Lane).Halt; h != nil && (h.Batch != 0 || s.abandoned(&b, b.Deadline)) {
			return h
		}
		if !state.Paused {
			return fmt.Errorf("pipeline %q was resumed meanwhile, so nothing more was done", state.Pipeline)
		}
		if s.since(began) > 2*grace && s.abandoned(&b, 3*b.Deadline) && (s.table == nil || s.shunned[b.ID]) {
			return fmt.Errorf("pipeline %q is paused, but %s is still pending, and no worker has taken it up. "+
				"Start a worker, or give this command the workers' settings, and run it again", state.Pipeline, &b)
		}
		if !equipped {
			if err := s.equip(ctx); err != nil {
				return err
			}
			equipped = true
		}
		if err := s.helpOrWait(ctx, b, grace); err != nil {
			return err
		}
		if err := s.read(ctx); err != nil {
			return err
		}
	}
}

// Resume undoes Pause.
func (p *Pipeline) Resume(ctx context.Context) error {
	s := p.newSession("")
	if err := s.readExisting(ctx); err != nil {
		return err
	}
	return s.setPaused(ctx, false)
}

// Restart makes running workers finish their batches and return ErrRestart.
func (p *Pipeline) Restart(ctx context.Context) error {
	return p.signal(ctx, "The workers were told to restart.", func(state *offsets.State) *uint64 { return &state.Restarts })
}

// Shutdown makes running workers finish their batches and exit.
func (p *Pipeline) Shutdown(ctx context.Context) error {
	return p.signal(ctx, "The workers were told to shut down.", func(state *offsets.State) *uint64 { return &state.Shutdowns })
}

// signal raises one of the counts that workers watch.
func (p *Pipeline) signal(ctx context.Context, summary string, count func(*offsets.State) *uint64) error {
	s := p.newSession("")
	if err := s.readExisting(ctx); err != nil {
		return err
	}
	raised := *count(s.state()) + 1
	return s.act(ctx, "", &Change{Summary: summary}, func(state *offsets.State) error {
		if *count(state) >= raised {
			return errUnchanged
		}
		*count(state) = raised
		return nil
	})
}
