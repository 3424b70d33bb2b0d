package handler

import (
	"cmp"
	"context"
	"errors"
	"time"

	"sluice/offsets"
)

// leaveWithin bounds what a leaving worker does that the next could do as well.
const leaveWithin = 3 * time.Second

// Heard is how many shutdowns a process knows of. Its zero value is for a new process.
type Heard struct {
	known     bool
	shutdowns uint64
}

// listen takes the commands that the state holds at the start as already obeyed.
func (w *worker) listen() {
	w.restarts, w.heard = w.state().Restarts, cmp.Or(w.Heard, &Heard{})
	if !w.heard.known || w.heard.shutdowns > w.state().Shutdowns {
		*w.heard = Heard{true, w.state().Shutdowns}
	}
}

func (w *worker) stopping() bool { return !w.stoppedAt.IsZero() }

// stop makes the worker write what it has read, and then return outcome.
func (w *worker) stop(why string, outcome error) {
	if !w.stopping() {
		w.stoppedAt, w.outcome = w.Runtime.Now(), outcome
		w.Log.Info("stopping", "reason", why)
	}
}

// heed watches the caller and the clock.
func (w *worker) heed(ctx context.Context) {
	if ctx.Err() != nil {
		w.stop("told to", nil)
	}
	if most := w.Options.MaxRuntime; most > 0 && w.since(w.began) >= most {
		w.stop("SLUICE_MAX_RUNTIME has passed", nil)
	}
	if !w.stopping() || w.job == nil {
		return
	}
	grace := w.Options.ShutdownGrace
	if !w.job.vital && w.intake.Empty() {
		grace = min(grace, leaveWithin)
	}
	if w.since(w.stoppedAt) >= grace {
		w.giveUp()
	}
}

// obey follows the commands that have reached the state.
func (w *worker) obey(state *offsets.State) {
	switch {
	case w.stopping():
	case state.Shutdowns != w.heard.shutdowns:
		w.heard.shutdowns = state.Shutdowns
		w.stop("sluice shutdown was run", nil)
		if w.OnShutdown != nil {
			w.OnShutdown()
		}
	case state.Restarts != w.restarts:
		w.stop("sluice restart was run", ErrRestart)
	case w.lane != offsets.Live && state.Remaining(w.lane) == 0:
		w.stop("nothing is left to load", nil)
	}
}

// leave does, briefly, what is still worth doing after the loop has ended with err.
func (w *worker) leave(err error) error {
	if w.job != nil {
		w.awaitBriefly()
		_ = w.collect() // The loop's own failure is the one to report.
	}
	if err != nil && !is[*offsets.Halt](err) && !errors.Is(err, ErrRestart) && w.consumer != nil {
		w.register.NoteError(err)
	}
	w.work, w.giveUp = context.WithCancel(context.WithoutCancel(w.work))
	defer w.giveUp()
	if state := w.state(); state != nil && state.Seq > 0 && (w.consumer != nil || is[*offsets.Halt](err)) {
		w.start(false, nil, func(ctx context.Context) error {
			if err := w.register.Deliver(ctx); err != nil {
				return err
			}
			w.register.Flush(ctx, true)
			return w.register.Deliver(ctx)
		})
		w.awaitBriefly()
		if err := w.collect(); err != nil {
			w.Log.Debug("the last swap is left to the next worker", "error", err.Error())
		}
	}
	if w.consumer != nil {
		_ = w.fetching.end() // Its records are read again by the next worker.
		w.follow()
		w.mirror.Close(context.WithoutCancel(w.work))
		w.lag.close()
	}
	return err
}

func (w *worker) awaitBriefly() {
	if !w.job.task.Wait(leaveWithin) {
		w.giveUp()
		await(w.job.task)
	}
}
