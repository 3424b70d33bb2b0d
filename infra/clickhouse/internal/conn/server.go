// Package conn keeps the connections to ClickHouse servers, through both drivers, and
// goes from a replica that is away to the next.
package conn

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sethvargo/go-retry"

	"sluice/infra/clickhouse/internal/fault"
)

// Servers holds every address that was used, each once.
type Servers struct {
	Dialer *Dialer
	Log    *slog.Logger
	closed atomic.Bool

	mu  sync.Mutex
	all map[string]*Server
}

// At gives the servers at these addresses, in their order.
func (p *Servers) At(addresses []string) Replicas {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.all == nil {
		p.all = map[string]*Server{}
	}
	var out Replicas
	for _, address := range addresses {
		if p.all[address] == nil {
			p.all[address] = &Server{Address: address, Dialer: p.Dialer, log: p.Log, closed: &p.closed}
		}
		out = append(out, p.all[address])
	}
	return out
}

// Close closes the idle connections, and each other one when its call returns.
func (p *Servers) Close() {
	p.closed.Store(true)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, srv := range p.all {
		srv.hangUp()
	}
}

// Server is one address, with its idle connections.
type Server struct {
	Address string
	Dialer  *Dialer
	log     *slog.Logger
	closed  *atomic.Bool

	sessions idle[*Session]
	pipes    idle[*Pipe]

	mu sync.Mutex
	// After failures in a row, the other replicas go first until restedAt.
	failures uint64
	restedAt time.Time
}

// rest gives a replica's rest after so many earlier failures.
var rest = retry.WithCappedDuration(2*time.Minute, retry.NewExponential(2*time.Second))

// atOnce paces tries that wait for nothing but another goroutine.
var atOnce = retry.NewConstant(100 * time.Microsecond)

func (srv *Server) hangUp() {
	srv.sessions.drain()
	srv.pipes.drain()
}

// note records how a call went.
func (srv *Server) note(err error) {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	if !fault.IsAway(err) {
		srv.failures, srv.restedAt = 0, time.Time{}
		return
	}
	wait, _ := rest(srv.failures)
	srv.failures, srv.restedAt = srv.failures+1, time.Now().Add(wait)
	if _, answered := errors.AsType[*fault.Exception](err); !answered {
		srv.hangUp()
	}
}

// resting is how much longer the other replicas go first.
func (srv *Server) resting(now time.Time) time.Duration {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	return max(0, srv.restedAt.Sub(now))
}

// Use lends a session to work, which runs again if a kept one turns out closed.
func (srv *Server) Use(ctx context.Context, work func(*Session) error) error {
	// The end of ctx is left to the session, which classifies it.
	return retry.Do(context.WithoutCancel(ctx), atOnce, func(context.Context) (err error) {
		s, kept := srv.sessions.take(func(*Session) bool { return true })
		if !kept {
			s, err = srv.connect(ctx)
		}
		if err != nil {
			return err
		}
		err = work(s)
		srv.sessions.put(s, s.alive() && !srv.closed.Load())
		_, last := errors.AsType[fault.Final](err)
		if kept && !last && errors.Is(err, errRedial) {
			return retry.RetryableError(err)
		}
		return err
	})
}

// idle holds connections between calls.
type idle[C interface{ Close() }] struct {
	mu    sync.Mutex
	conns []C
}

// take gives the connection that was used last, of those that fit.
func (p *idle[C]) take(fits func(C) bool) (conn C, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, c := range slices.Backward(p.conns) {
		if fits(c) {
			p.conns = slices.Delete(p.conns, i, i+1)
			return c, true
		}
	}
	return conn, false
}

func (p *idle[C]) put(conn C, usable bool) {
	const most = 4
	p.mu.Lock()
	defer p.mu.Unlock()
	if !usable || len(p.conns) >= most {
		conn.Close()
		return
	}
	p.conns = append(p.conns, conn)
}

func (p *idle[C]) drain() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		conn.Close()
	}
	p.conns = nil
}

// Replicas are addresses that should lead to one table, in order of preference.
type Replicas []*Server

// failOver tries work at each replica once, until one is not away.
func (r Replicas) failOver(ctx context.Context, work func(*Server) error) error {
	now := time.Now()
	order := slices.Clone(r)
	slices.SortStableFunc(order, func(a, b *Server) int { return int(a.resting(now) - b.resting(now)) })
	var failures error
	for i, srv := range order {
		err := work(srv)
		srv.note(err)
		if last, ok := errors.AsType[fault.Final](err); ok {
			return last.Err
		}
		if !fault.IsAway(err) || ctx.Err() != nil {
			return err
		}
		if i > 0 {
			err = fault.Away("%w; %w", errors.Unwrap(failures), errors.Unwrap(err))
		}
		failures = err
		if i+1 < len(order) {
			srv.log.Warn("trying another ClickHouse replica", "next", order[i+1].Address, "error", err)
		}
	}
	return failures
}

// Use is failOver with a session.
func (r Replicas) Use(ctx context.Context, work func(*Session) error) error {
	return r.failOver(ctx, func(srv *Server) error { return srv.Use(ctx, work) })
}

// Visit runs work at all replicas at once, and returns each one's error.
func (r Replicas) Visit(ctx context.Context, work func(i int, s *Session) error) []error {
	return Together(len(r), func(i int) error {
		err := r[i].Use(ctx, func(s *Session) error { return work(i, s) })
		r[i].note(err)
		return err
	})
}

// Together runs n jobs at once, and returns each one's error.
func Together(n int, job func(i int) error) []error {
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := 1; i < n; i++ {
		wg.Go(func() { errs[i] = job(i) })
	}
	if n > 0 {
		errs[0] = job(0)
	}
	wg.Wait()
	return errs
}

// Worst picks an error that waiting cannot cure, or else any.
func Worst(errs []error) error {
	var found error
	for _, err := range errs {
		if err != nil && (found == nil || fault.IsAway(found) && !fault.IsAway(err)) {
			found = err
		}
	}
	return found
}

// UnlessSomeAnswered is worst, but forgives replicas that are away if one is not.
func UnlessSomeAnswered(errs []error) error {
	if err := Worst(errs); !fault.IsAway(err) || !slices.Contains(errs, nil) {
		return err
	}
	return nil
}
