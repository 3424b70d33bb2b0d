package handler

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sethvargo/go-retry"

	"sluice/handler/internal/outage"
	"sluice/handler/internal/register"
	"sluice/offsets"
)

// env is what all parts of one worker, or of one command, share.
type env struct {
	*Pipeline
	// lane is the lane that the worker loads, or "" for a command.
	lane     string
	wait     *outage.Waiter
	register *register.Register
}

// state is the latest state that was read. It must not be changed.
func (e *env) state() *offsets.State { return e.register.State() }

func (e *env) since(t time.Time) time.Duration { return e.Runtime.Now().Sub(t) }

// parts are those of one worker or one command. One goroutine uses them at a time.
type parts struct {
	env
	target  *target
	topics  *topics
	startup *startup
	settler *settler
	planner *planner
}

func (p *Pipeline) newParts(lane string) parts {
	e := env{Pipeline: p, lane: lane}
	e.wait = &outage.Waiter{
		Clock: p.Runtime, Patience: p.Patience, Service: awayService,
		Backoff: func(first, most time.Duration) retry.Backoff {
			waits := p.Runtime.Backoff(first, most)
			return func(uint64) (time.Duration, bool) { return waits.Next() }
		},
		Publish: func(ctx context.Context) {
			if lane != "" {
				e.register.FlushErrors(ctx)
			}
		},
		Report: func(service string, err error, complain bool) {
			p.Observer.Retry(service)
			p.Observer.Alive()
			if complain {
				p.Log.Warn("waiting for a service", "service", service, "error", awayCause(err).Error())
				e.register.NoteError(err)
			}
		},
	}
	e.register = &register.Register{
		Pipeline: p.Options.Pipeline, Worker: fmt.Sprintf("%s/%012x", p.Host, p.Runtime.Random()>>16), Lane: lane, Deadline: p.Options.InsertDeadline,
		Store: storeRows{p.Store}, Runtime: p.Runtime, Wait: e.wait, Log: p.Log,
		Append:   func(ctx context.Context, entries []offsets.Entry) error { return p.History.Append(ctx, entries) },
		Conflict: func() { p.Observer.Conflict() },
	}
	table, source := &target{env: e}, &topics{env: e}
	e.register.Complete = source.vouchNew
	pending := &settler{env: e, target: table, topics: source, known: map[offsets.BatchID]*work{}}
	return parts{e, table, source, &startup{e, table, source}, pending, &planner{e, table, source, pending}}
}

func awayService(err error) string {
	if away, ok := errors.AsType[*AwayError](err); ok {
		return away.Service
	}
	if errors.Is(err, register.ErrBehind) {
		return "clickhouse"
	}
	return ""
}

func awayCause(err error) error {
	if away, ok := errors.AsType[*AwayError](err); ok {
		return away.Err
	}
	return err
}

// storeRows is a Store as the register takes it.
type storeRows struct{ store Store }

func (s storeRows) Read(ctx context.Context) ([]offsets.Row, time.Time, error) {
	snapshot, err := s.store.Read(ctx)
	return snapshot.Rows, snapshot.Now, err
}

func (s storeRows) Swap(ctx context.Context, after uint64, expires time.Time, token string, rows []offsets.Row) (passed bool, err error) {
	err = s.store.Swap(ctx, Swap{After: after, Expires: expires, Token: token, Rows: rows, Passed: func() { passed = true }})
	return passed, err
}

// aside is a call that runs beside a worker's loop.
type aside struct {
	task   Task
	cancel context.CancelFunc
	err    error
}

func (e *env) runAside(ctx context.Context, f func(context.Context) error) *aside {
	a := &aside{}
	ctx, a.cancel = context.WithCancel(ctx)
	a.task = e.Runtime.Go(func() { a.err = f(ctx) })
	return a
}

// end cancels the call, if there is one, and returns its error once it is over.
func (a *aside) end() error {
	if a == nil {
		return nil
	}
	a.cancel()
	await(a.task)
	return a.err
}

func await(task Task) {
	for done := false; !done; {
		done = task.Wait(time.Minute)
	}
}
