package clickhouse

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// servers holds every address that was used, each once.
type servers struct {
	dialer *dialer
	log    *slog.Logger
	closed atomic.Bool

	mu  sync.Mutex
	all map[string]*server
}

func (p *servers) at(addresses []string) replicas {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.all == nil {
		p.all = map[string]*server{}
	}
	var out replicas
	for _, address := range addresses {
		if p.all[address] == nil {
			p.all[address] = &server{address: address, dialer: p.dialer, log: p.log, closed: &p.closed}
		}
		out = append(out, p.all[address])
	}
	return out
}

func (p *servers) close() {
	p.closed.Store(true)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, srv := range p.all {
		srv.hangUp()
	}
}

// server is one address, with its idle connections.
type server struct {
	address string
	dialer  *dialer
	log     *slog.Logger
	closed  *atomic.Bool

	sessions idle[*session]
	pipes    idle[*pipe]

	mu sync.Mutex
	// After a failure, the other replicas go first until restedAt.
	rest     time.Duration
	restedAt time.Time
}

// The bounds of a failed replica's rest, which doubles while it keeps failing.
const (
	minRest = 2 * time.Second
	maxRest = 2 * time.Minute
)

func (srv *server) hangUp() {
	srv.sessions.drain()
	srv.pipes.drain()
}

// note records how a call went.
func (srv *server) note(err error) {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	if !isAway(err) {
		srv.rest, srv.restedAt = 0, time.Time{}
		return
	}
	srv.rest = min(max(2*srv.rest, minRest), maxRest)
	srv.restedAt = time.Now().Add(srv.rest)
	if _, answered := errors.AsType[*exception](err); !answered {
		srv.hangUp()
	}
}

// resting is how much longer the other replicas go first.
func (srv *server) resting(now time.Time) time.Duration {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	return max(0, srv.restedAt.Sub(now))
}

// use lends a session to work, which runs again if a kept one turns out closed.
func (srv *server) use(ctx context.Context, work func(*session) error) error {
	for {
		s, kept := srv.sessions.take()
		if !kept {
			var err error
			if s, err = srv.connect(ctx); err != nil {
				return err
			}
		}
		err := work(s)
		srv.sessions.put(s, s.alive() && !srv.closed.Load())
		if _, last := errors.AsType[final](err); last || !kept || !errors.Is(err, errRedial) {
			return err
		}
	}
}

// idle holds connections between calls.
type idle[C interface{ close() }] struct {
	mu    sync.Mutex
	conns []C
}

func (p *idle[C]) take() (conn C, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.conns) == 0 {
		return conn, false
	}
	conn, p.conns = p.conns[len(p.conns)-1], p.conns[:len(p.conns)-1]
	return conn, true
}

func (p *idle[C]) put(conn C, usable bool) {
	const most = 4
	p.mu.Lock()
	defer p.mu.Unlock()
	if !usable || len(p.conns) >= most {
		conn.close()
		return
	}
	p.conns = append(p.conns, conn)
}

func (p *idle[C]) drain() {
	for conn, ok := p.take(); ok; conn, ok = p.take() {
		conn.close()
	}
}

// replicas are addresses that should lead to one table, in order of preference.
type replicas []*server

// final marks an error after which no other replica may be tried, because rows
// have already gone one way or the other.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// failOver tries work at each replica once, until one is not away.
func (r replicas) failOver(ctx context.Context, work func(*server) error) error {
	now := time.Now()
	order := slices.Clone(r)
	slices.SortStableFunc(order, func(a, b *server) int { return int(a.resting(now) - b.resting(now)) })
	var failures error
	for i, srv := range order {
		err := work(srv)
		srv.note(err)
		if last, ok := errors.AsType[final](err); ok {
			return last.error
		}
		if !isAway(err) || ctx.Err() != nil {
			return err
		}
		if i > 0 {
			err = away("%w; %w", errors.Unwrap(failures), errors.Unwrap(err))
		}
		failures = err
		if i+1 < len(order) {
			srv.log.Warn("trying another ClickHouse replica", "next", order[i+1].address, "error", err)
		}
	}
	return failures
}

// use is failOver with a session.
func (r replicas) use(ctx context.Context, work func(*session) error) error {
	return r.failOver(ctx, func(srv *server) error { return srv.use(ctx, work) })
}

// visit runs work at all replicas at once, and returns each one's error.
func (r replicas) visit(ctx context.Context, work func(i int, s *session) error) []error {
	return together(len(r), func(i int) error {
		err := r[i].use(ctx, func(s *session) error { return work(i, s) })
		r[i].note(err)
		return err
	})
}

// together runs n jobs at once, and returns each one's error.
func together(n int, job func(i int) error) []error {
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

// worst picks an error that waiting cannot cure, or else any.
func worst(errs []error) error {
	var found error
	for _, err := range errs {
		if err != nil && (found == nil || isAway(found) && !isAway(err)) {
			found = err
		}
	}
	return found
}

// unlessSomeAnswered is worst, but forgives replicas that are away if one is not.
func unlessSomeAnswered(errs []error) error {
	if err := worst(errs); !isAway(err) || !slices.Contains(errs, nil) {
		return err
	}
	return nil
}
