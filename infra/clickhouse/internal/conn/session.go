package conn

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"sync/atomic"
	"time"

	chgo "github.com/ClickHouse/clickhouse-go/v2"
	"github.com/sethvargo/go-retry"

	"sluice/infra/clickhouse/internal/quote"
	"sluice/infra/clickhouse/internal/settings"
)

// Session is one connection of clickhouse-go. The driver's own pool would redial
// unseen, perhaps to another server; a session stays with the server that it met,
// or fails. One goroutine uses it at a time.
type Session struct {
	*Server
	raw  net.Conn
	conn chgo.Conn
	Peer Peer
	// memos holds the value of each Memo.
	memos map[any]any
}

// Memo keeps a value for each session, for as long as that lasts.
type Memo[T any] struct{ _ byte }

// Get gives the session's value, or the zero one.
func (m *Memo[T]) Get(s *Session) T {
	value, _ := s.memos[m].(T)
	return value
}

// Set gives the session a value.
func (m *Memo[T]) Set(s *Session, value T) { s.memos[m] = value }

// Row is one row of a result.
type Row interface {
	Scan(dest ...any) error
}

// Query is a statement with its options.
type Query struct {
	SQL string
	// Settings are sent where the server knows them, and forced ones in any case.
	Settings, Forced settings.Set
	// Long lifts the limit on the statement's time, but not on the server's silence.
	Long bool
	// Quiet lifts that too, for Exec. The server sends nothing while it waits for a mutation.
	Quiet bool
}

var errRedial = errors.New("the connection was closed")

func (srv *Server) connect(ctx context.Context) (*Session, error) {
	s, err := srv.greet(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.meet(ctx); err != nil {
		s.Close()
		return nil, err
	}
	srv.met(s.Peer)
	return s, nil
}

// greet makes a connection that has passed ClickHouse's handshake.
func (srv *Server) greet(ctx context.Context) (*Session, error) {
	raw, err := srv.dial(ctx)
	if err != nil {
		return nil, err
	}
	var dialed atomic.Bool
	const forever = 100 * 365 * 24 * time.Hour
	s := &Session{Server: srv, raw: raw, memos: map[any]any{}}
	s.conn, err = chgo.Open(&chgo.Options{
		Addr: []string{srv.Address}, Auth: srv.Dialer.Options.Auth,
		ClientInfo:   chgo.ClientInfo{Products: []struct{ Name, Version string }{{Name: "sluice", Version: "1"}}},
		MaxOpenConns: 1, MaxIdleConns: 1, ConnMaxLifetime: forever,
		DialTimeout: srv.Dialer.SetupTimeout(), ReadTimeout: forever, FreeBufOnConnRelease: true,
		DialContext: func(context.Context, string) (net.Conn, error) {
			if dialed.Swap(true) {
				return nil, errRedial
			}
			return raw, nil
		},
	})
	if err == nil {
		err = s.watch(ctx, srv.Dialer.SetupTimeout(), func(ctx context.Context, _ *time.Timer) error { return s.conn.Ping(ctx) })
	}
	if err != nil {
		s.Close()
		return nil, srv.Dialer.greetingError(ctx, srv.Address, err)
	}
	return s, nil
}

func (s *Session) meet(ctx context.Context) error {
	names := slices.Sorted(maps.Keys(settings.Pinned().With(settings.Light(), settings.Lenient(), settings.Strict(), settings.Occasional())))
	known := map[string]Setting{}
	err := s.Query(ctx, Query{Forced: settings.Fresh(), SQL: "SELECT toString(serverUUID()), version(), timezone(), name, value, readonly != 0, ifNull(min, ''), ifNull(max, '') " +
		"FROM system.settings WHERE NOT is_obsolete AND name IN (" + quote.List(names, quote.Literal) + ")"},
		func(row Row) error {
			var name string
			var value Setting
			err := row.Scan(&s.Peer.UUID, &s.Peer.Version, &s.Peer.Zone, &name, &value.Value, &value.Locked, &value.Min, &value.Max)
			known[name] = value
			return err
		})
	s.Peer.Settings = known
	return err
}

// alive says whether the connection is still open at this end. The driver closes
// it after any error.
func (s *Session) alive() bool { return s.raw.SetWriteDeadline(time.Time{}) == nil }

// Close hangs up.
func (s *Session) Close() {
	_ = s.raw.Close()
	if s.conn != nil {
		_ = s.conn.Close()
	}
}

// watch runs a call of the driver, and closes the connection when ctx ends or the
// timer fires. The driver sees no deadline, which it would send to the server in
// place of max_execution_time.
func (s *Session) watch(ctx context.Context, limit time.Duration, call func(context.Context, *time.Timer) error) error {
	var silent atomic.Bool
	timer := time.AfterFunc(limit, func() {
		silent.Store(true)
		_ = s.raw.Close()
	})
	defer timer.Stop()
	defer context.AfterFunc(ctx, func() { _ = s.raw.Close() })()

	err := retry.Do(context.WithoutCancel(ctx), atOnce, func(ctx context.Context) error {
		err := call(ctx, timer)
		// The driver hands out a result's last row just before it takes the connection back.
		if errors.Is(err, errRedial) && s.alive() {
			return retry.RetryableError(err)
		}
		return err
	})
	if err != nil && silent.Load() {
		return silence(limit)
	}
	return err
}

// silence is the error for a server that sent nothing for so long.
type silence time.Duration

func (s silence) Error() string { return "no answer for " + time.Duration(s).String() }
func (silence) Timeout() bool   { return true }

// SettingsOf gives all that is sent with a query.
func (s *Session) SettingsOf(q Query) settings.Set {
	own := settings.Exact().With(settings.Light(), settings.Lenient(), settings.Set{"send_profile_events": "0", "max_execution_time": settings.Seconds(s.Dialer.Timeout)})
	if q.Long {
		own["max_execution_time"] = "0"
		delete(own, "max_threads")
	}
	return s.Dialer.DSNSettings.With(s.Peer.Accepted(own.With(q.Settings)), q.Forced)
}

func (s *Session) context(ctx context.Context, q Query, timer *time.Timer) context.Context {
	sent := chgo.Settings{}
	for name, value := range s.SettingsOf(q) {
		sent[name] = value
	}
	return chgo.Context(ctx, chgo.WithSettings(sent),
		chgo.WithProgress(func(*chgo.Progress) { timer.Reset(s.Dialer.Timeout) }))
}

// Exec runs a statement that gives no rows. Its error is classified.
func (s *Session) Exec(ctx context.Context, q Query) error {
	return s.Peer.classify(ctx, s.Address, s.watch(ctx, s.Dialer.Timeout, func(ctx context.Context, timer *time.Timer) error {
		if q.Quiet {
			timer.Stop()
			timer = time.NewTimer(0) // A packet of progress must not start the limit again.
		}
		return s.conn.Exec(s.context(ctx, q, timer), q.SQL)
	}))
}

// Query hands over a statement's rows. Its error is each's own, or else classified.
func (s *Session) Query(ctx context.Context, q Query, each func(Row) error) error {
	var stopped error
	limit := s.Dialer.Timeout
	err := s.watch(ctx, limit, func(ctx context.Context, timer *time.Timer) error {
		rows, err := s.conn.Query(s.context(ctx, q, timer), q.SQL)
		if err != nil {
			return err
		}
		for stopped == nil && rows.Next() {
			// The time that the caller takes is not the server's silence.
			timer.Reset(24 * time.Hour)
			stopped = each(rows)
			timer.Reset(limit)
		}
		if stopped != nil {
			_ = s.raw.Close()
		}
		return errors.Join(rows.Err(), rows.Close())
	})
	if stopped != nil {
		return stopped
	}
	return s.Peer.classify(ctx, s.Address, err)
}

// Scan reads a statement's only row, and leaves dest alone if there is none.
func (s *Session) Scan(ctx context.Context, sql string, dest ...any) error {
	return s.Query(ctx, Query{SQL: sql}, func(row Row) error { return row.Scan(dest...) })
}

// Texts reads a statement's only column.
func (s *Session) Texts(ctx context.Context, q Query) ([]string, error) {
	var out []string
	err := s.Query(ctx, q, func(row Row) error {
		out = append(out, "")
		return row.Scan(&out[len(out)-1])
	})
	return out, err
}
