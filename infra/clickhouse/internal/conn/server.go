// Package conn keeps the connections to ClickHouse servers, through both drivers, and
// goes from a replica that is away to the next.
package conn

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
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
			p.all[address] = &Server{Address: address, Dialer: p.Dialer, log: p.Log, closed: &p.closed, open: map[net.Conn]bool{}}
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
	// After a failure, the other replicas go first until restedAt.
	failures uint64
	restedAt time.Time
	// mute is the failure of a server that neither answers nor refuses, until it answers again.
	mute    error
	probing bool
	// open holds every connection, so that all calls can be ended at once.
	open map[net.Conn]bool
	// version is that of the server that was met last, and balanced says that the address has led to two.
	version, uuid string
	balanced      bool
}

// atOnce paces tries that wait for nothing but another goroutine.
var atOnce = retry.NewConstant(100 * time.Microsecond)

func (srv *Server) hangUp() {
	srv.sessions.drain()
	srv.pipes.drain()
}

// dial connects, and keeps track of the connection.
func (srv *Server) dial(ctx context.Context) (net.Conn, error) {
	conn, err := srv.Dialer.dial(ctx, srv.Address)
	if err != nil {
		return nil, err
	}
	srv.mu.Lock()
	defer srv.mu.Unlock()
	maps.DeleteFunc(srv.open, func(c net.Conn, _ bool) bool { return c.SetWriteDeadline(time.Time{}) != nil })
	srv.open[conn] = true
	return conn, nil
}

func (srv *Server) met(p Peer) {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	srv.balanced = srv.balanced || srv.uuid != "" && srv.uuid != p.UUID
	srv.version, srv.uuid = p.Version, p.UUID
}

// Version is that of the server that was met last at the address, or empty.
func (srv *Server) Version() string {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	return srv.version
}

// Balanced says that the address has led to more than one server.
func (srv *Server) Balanced() bool {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	return srv.balanced
}

// Use lends a session to work, which runs again if a kept one turns out closed.
func (srv *Server) Use(ctx context.Context, work func(*Session) error) error {
	return srv.useFitting(ctx, func(*Session) bool { return true }, work)
}

// Beside lends work another session with the same server. An error closes a session,
// so this suits a statement that may well be refused.
func (s *Session) Beside(ctx context.Context, work func(*Session) error) error {
	return s.useFitting(ctx, func(other *Session) bool { return other.Peer.UUID == s.Peer.UUID || s.Peer.Cloud() }, work)
}

// dials bounds the search for one server behind an address that balances over several.
const dials = 12

var errElsewhere = errors.New("it leads to another server than the one that is wanted")

func (srv *Server) useFitting(ctx context.Context, fits func(*Session) bool, work func(*Session) error) error {
	// The end of ctx is left to the session, which classifies it.
	return retry.Do(context.WithoutCancel(ctx), retry.WithMaxRetries(dials+mostIdle, atOnce), func(context.Context) (err error) {
		s, kept := srv.sessions.take(fits)
		if !kept {
			s, err = srv.connect(ctx)
		}
		if err != nil {
			return err
		}
		if !kept && !fits(s) {
			s.Close()
			return retry.RetryableError(fault.Away("%s: %w", srv.Address, errElsewhere))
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

// each runs work at one server behind the address after another, for as long as more says so of the last.
func (srv *Server) each(ctx context.Context, more func(done int, err error) bool, work func(*Session) error) (err error) {
	var seen []string
	for {
		var uuid string
		next := srv.useFitting(ctx, func(s *Session) bool { return !slices.Contains(seen, s.Peer.UUID) }, func(s *Session) error {
			uuid = s.Peer.UUID
			return work(s)
		})
		if errors.Is(next, errElsewhere) && uuid == "" {
			return err
		}
		err, seen = next, append(seen, uuid)
		if uuid == "" || !more(len(seen), err) {
			return err
		}
	}
}

const mostIdle = 4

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
	p.mu.Lock()
	defer p.mu.Unlock()
	if !usable || len(p.conns) >= mostIdle {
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
