package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync/atomic"
	"time"

	chgo "github.com/ClickHouse/clickhouse-go/v2"
)

// session is one connection of clickhouse-go. The driver's own pool would redial
// unseen, perhaps to another server; a session stays with the server that it met,
// or fails. One goroutine uses it at a time.
type session struct {
	*server
	raw  net.Conn
	conn chgo.Conn
	peer peer
	// home is what this connection has shown of the offsets table, once that exists.
	home *home
}

// peer is what holds for as long as a connection does.
type peer struct {
	uuid, version, zone string
	// settings holds those of sluice's settings that the server knows.
	settings map[string]setting
}

// setting is a setting's value for the user, who cannot change it if it is locked.
type setting struct {
	value  string
	locked bool
}

// accepted leaves out the settings that the server would refuse.
func (p peer) accepted(all settings) settings {
	out := maps.Clone(all)
	maps.DeleteFunc(out, func(name, _ string) bool {
		s, known := p.settings[name]
		return !known || s.locked
	})
	return out
}

// before says that the server is older than a feature release.
func (p peer) before(year, month int) bool {
	var y, m int
	_, _ = fmt.Sscanf(p.version, "%d.%d", &y, &m)
	return y < year || y == year && m < month
}

func (p peer) cloud() bool { return p.settings["cloud_mode"].value == "1" }

// Row is one row of a result.
type Row interface {
	Scan(dest ...any) error
}

// query is a statement with its options.
type query struct {
	sql string
	// settings are sent where the server knows them, and forced ones in any case.
	settings, forced settings
	// long lifts the limit on the statement's time, but not on the server's silence.
	long bool
}

var errRedial = errors.New("the connection was closed")

func (srv *server) connect(ctx context.Context) (*session, error) {
	raw, err := srv.dialer.dial(ctx, srv.address)
	if err != nil {
		return nil, err
	}
	var dialed atomic.Bool
	const forever = 100 * 365 * 24 * time.Hour
	s := &session{server: srv, raw: raw}
	s.conn, err = chgo.Open(&chgo.Options{
		Addr: []string{srv.address}, Auth: srv.dialer.options.Auth,
		ClientInfo:   chgo.ClientInfo{Products: []struct{ Name, Version string }{{Name: "sluice", Version: "1"}}},
		MaxOpenConns: 1, MaxIdleConns: 1, ConnMaxLifetime: forever,
		DialTimeout: srv.dialer.timeout(), ReadTimeout: forever, FreeBufOnConnRelease: true,
		DialContext: func(context.Context, string) (net.Conn, error) {
			if dialed.Swap(true) {
				return nil, errRedial
			}
			return raw, nil
		},
	})
	if err == nil {
		err = s.watch(ctx, srv.dialer.timeout(), func(ctx context.Context, _ *time.Timer) error { return s.conn.Ping(ctx) })
	}
	if err != nil {
		s.close()
		return nil, srv.dialer.greetingError(ctx, srv.address, err)
	}
	if err := s.meet(ctx); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *session) meet(ctx context.Context) error {
	names := slices.Sorted(maps.Keys(pinned().with(light(), lenient(), strict(), occasional())))
	known := map[string]setting{}
	err := s.query(ctx, query{forced: fresh(), sql: "SELECT toString(serverUUID()), version(), timezone(), name, value, readonly != 0 " +
		"FROM system.settings WHERE NOT is_obsolete AND name IN (" + list(names, Literal) + ")"},
		func(row Row) error {
			var name string
			var value setting
			err := row.Scan(&s.peer.uuid, &s.peer.version, &s.peer.zone, &name, &value.value, &value.locked)
			known[name] = value
			return err
		})
	s.peer.settings = known
	return err
}

// alive says whether the connection is still open at this end. The driver closes
// it after any error.
func (s *session) alive() bool { return s.raw.SetWriteDeadline(time.Time{}) == nil }

func (s *session) close() {
	_ = s.raw.Close()
	if s.conn != nil {
		_ = s.conn.Close()
	}
}

// watch runs a call of the driver, and closes the connection when ctx ends or the
// timer fires. The driver sees no deadline, which it would send to the server in
// place of max_execution_time.
func (s *session) watch(ctx context.Context, limit time.Duration, call func(context.Context, *time.Timer) error) error {
	var silent atomic.Bool
	timer := time.AfterFunc(limit, func() {
		silent.Store(true)
		_ = s.raw.Close()
	})
	defer timer.Stop()
	defer context.AfterFunc(ctx, func() { _ = s.raw.Close() })()

	err := call(context.WithoutCancel(ctx), timer)
	// The driver hands out a result's last row just before it takes the connection back.
	for errors.Is(err, errRedial) && s.alive() {
		time.Sleep(100 * time.Microsecond)
		err = call(context.WithoutCancel(ctx), timer)
	}
	if err != nil && silent.Load() {
		return silence(limit)
	}
	return err
}

// silence is the error for a server that sent nothing for so long.
type silence time.Duration

func (s silence) Error() string { return "no answer for " + time.Duration(s).String() }
func (silence) Timeout() bool   { return true }

// settingsOf gives all that is sent with a query.
func (s *session) settingsOf(q query) settings {
	own := exact().with(light(), lenient(), settings{"send_profile_events": "0", "max_execution_time": seconds(s.dialer.cfg.Timeout)})
	if q.long {
		own["max_execution_time"] = "0"
		delete(own, "max_threads")
	}
	return dsnSettings(s.dialer.options).with(s.peer.accepted(own.with(q.settings)), q.forced)
}

func (s *session) context(ctx context.Context, q query, timer *time.Timer) context.Context {
	sent := chgo.Settings{}
	for name, value := range s.settingsOf(q) {
		sent[name] = value
	}
	return chgo.Context(ctx, chgo.WithSettings(sent),
		chgo.WithProgress(func(*chgo.Progress) { timer.Reset(s.dialer.cfg.Timeout) }))
}

// exec runs a statement that gives no rows. Its error is classified.
func (s *session) exec(ctx context.Context, q query) error {
	return classify(ctx, s.address, s.watch(ctx, s.dialer.cfg.Timeout, func(ctx context.Context, timer *time.Timer) error {
		return s.conn.Exec(s.context(ctx, q, timer), q.sql)
	}))
}

// query hands over a statement's rows. Its error is each's own, or else classified.
func (s *session) query(ctx context.Context, q query, each func(Row) error) error {
	var stopped error
	limit := s.dialer.cfg.Timeout
	err := s.watch(ctx, limit, func(ctx context.Context, timer *time.Timer) error {
		rows, err := s.conn.Query(s.context(ctx, q, timer), q.sql)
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
	return classify(ctx, s.address, err)
}

// scan reads a statement's only row, and leaves dest alone if there is none.
func (s *session) scan(ctx context.Context, sql string, dest ...any) error {
	return s.query(ctx, query{sql: sql}, func(row Row) error { return row.Scan(dest...) })
}

// texts reads a statement's only column.
func (s *session) texts(ctx context.Context, q query) ([]string, error) {
	var out []string
	err := s.query(ctx, q, func(row Row) error {
		out = append(out, "")
		return row.Scan(&out[len(out)-1])
	})
	return out, err
}
