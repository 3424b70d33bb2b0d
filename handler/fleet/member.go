package fleet

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"sluice/handler"
	"sluice/offsets"
)

const (
	firstRetry = time.Second
	lastRetry  = time.Minute
	// longestRest is the most that an idle pipeline waits, while others work,
	// before it looks for records again.
	longestRest = 2 * time.Second
)

// member is one definition of a pipeline, from its start until it is replaced.
type member struct {
	Pipeline
	log      *slog.Logger
	observer handler.Observer
	stop     context.CancelFunc
	// stopped is closed when its last run has ended.
	stopped chan struct{}

	mu sync.Mutex
	standing
	// interrupt ends the run that is under way, and is nil between runs. The next
	// run then waits for aside, if that is set.
	interrupt context.CancelFunc
	aside     func(context.Context)
}

// standing is what decides whether a pipeline holds up its process's exit.
type standing struct {
	// worked says that some run got ready.
	worked bool
	// idle says that a run reached IDLE_EXIT, and no batch was loaded since.
	idle     bool
	shutDown bool
	// failure ended the last run, and no run got ready since.
	failure error
	// unfinished is the error with which it stopped when told to.
	unfinished error
}

func (m *member) name() string { return m.Options.Pipeline }

func (m *member) update(change func(*standing)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.standing)
}

func (m *member) state() standing {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.standing
}

// stepAside ends the run between batches, and holds back the next one until wait returns.
func (m *member) stepAside(wait func(context.Context)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.interrupt != nil {
		m.aside = wait
		m.interrupt()
	}
}

// runOnce returns what stepAside asked to wait for, if it ended the run.
func (m *member) runOnce(ctx context.Context, account *account) (aside func(context.Context), err error) {
	if m.Broken != nil {
		return nil, m.Broken
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m.mu.Lock()
	m.interrupt = cancel
	m.mu.Unlock()

	err = m.Run(ctx, Seat{
		Budget: account, Observer: watcher{m.observer, m},
		OnShutdown: func() { m.update(func(s *standing) { s.shutDown = true }) },
	})
	account.release()

	m.mu.Lock()
	defer m.mu.Unlock()
	aside, m.aside, m.interrupt = m.aside, nil, nil
	return aside, err
}

// watcher notes a worker's signs of life on their way to its observer.
type watcher struct {
	handler.Observer
	member *member
}

func (w watcher) Ready(ready bool) {
	if ready {
		w.member.update(func(s *standing) { s.worked, s.failure = true, nil })
	}
	w.Observer.Ready(ready)
}

func (w watcher) Finished(batch handler.BatchReport) {
	w.member.update(func(s *standing) { s.idle = false })
	w.Observer.Finished(batch)
}

// keep runs a pipeline again and again, until ctx ends or it is shut down.
func (f *fleet) keep(ctx context.Context, m *member, account *account) {
	backoff := f.Runtime.Backoff(firstRetry, lastRetry)
	for ctx.Err() == nil {
		began := f.Runtime.Now()
		aside, err := m.runOnce(ctx, account)
		if f.Runtime.Now().Sub(began) > lastRetry {
			backoff = f.Runtime.Backoff(firstRetry, lastRetry)
		}
		switch {
		case ctx.Err() != nil:
			if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, handler.ErrRestart) {
				m.log.Error("the pipeline did not stop cleanly", "error", err)
				m.update(func(s *standing) { s.unfinished = err })
			}
		case errors.Is(err, handler.ErrRestart):
			m.log.Info("restarting the pipeline, as was asked for")
			f.reloadNow(ctx)
		case aside != nil && (err == nil || errors.Is(err, context.Canceled)) && !m.state().shutDown:
			aside(ctx)
		case err != nil:
			wait, _ := backoff.Next()
			f.fail(m, err, wait)
			_ = f.Runtime.Sleep(ctx, wait)
		case m.Options.IdleExit > 0 && !m.state().shutDown:
			m.update(func(s *standing) { s.idle, s.failure = true, nil })
			f.wake()
			_ = f.Runtime.Sleep(ctx, min(m.Options.IdleExit, longestRest))
		default:
			m.log.Info("the pipeline is shut down in this worker, until its definition changes or the worker starts again")
			m.update(func(s *standing) { s.shutDown, s.failure = true, nil })
			return
		}
	}
}

func (f *fleet) fail(m *member, err error, wait time.Duration) {
	what := "the pipeline failed"
	if is[*offsets.Halt](err) {
		what = "the pipeline is halted"
	}
	m.log.Error(what+"; the others go on, and it will be tried again", "error", err, "retry_in", wait.Round(time.Millisecond).String())
	f.Monitor.Failed(m.name())
	m.update(func(s *standing) { s.failure = err })
	f.wake()
}
