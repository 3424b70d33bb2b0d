package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"sluice/offsets"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/sethvargo/go-retry"

	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/quote"
)

// localTable is the target on one shard, at any of its replicas.
type localTable struct {
	target   *target
	replicas conn.Replicas
	name     quote.Table

	mu sync.Mutex
	// last holds the latest reading at each address.
	last map[string]*reading
	// pinned is the reading that set the shard's id. An address that shows another
	// id is no replica of it.
	pinned *reading
	// compared says that the replicas were found to be one table.
	compared bool
}

// reading is a shape, and the gauge that was read while it held.
type reading struct {
	*shape
	gauge offsets.Gauge
}

// use runs work at a replica, with a fresh reading.
func (l *localTable) use(ctx context.Context, work func(*conn.Session, *reading) error) error {
	return l.replicas.Use(ctx, func(s *conn.Session) error {
		r, err := l.read(ctx, s)
		if err = l.admit(s.Address, r, err); err != nil {
			return err
		}
		return work(s, r)
	})
}

// admit passes on a reading's error, and fails if the reading is of another table
// than the shard's. The address that named the shard may name it anew, as after a
// restore: a batch that was routed to the old name then halts.
func (l *localTable) admit(address string, r *reading, err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.pinned == nil || l.pinned.address == address:
		if err == nil {
			l.pinned = r
		}
	case errors.Is(err, ErrNoTable) || err == nil && r.id != l.pinned.id:
		return fault.Away("%s does not hold the %s that %s does, so it is not used in its place", address, l.name, l.pinned.address)
	}
	return err
}

func (l *localTable) cached(address string) *reading {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last[address]
}

func (l *localTable) keep(address string, r *reading) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last[address] = r
}

// read takes a reading. It costs one query, unless a table or the server has changed.
func (l *localTable) read(ctx context.Context, s *conn.Session) (*reading, error) {
	if last := l.cached(s.Address); last != nil && last.peer.UUID == s.Peer.UUID && last.peer.Version == s.Peer.Version {
		r, err := last.measure(ctx, s)
		if fault.HasCode(err, proto.ErrUnknownTable) {
			// The error has ended this session, so the next call reads what is left.
			l.keep(s.Address, nil)
			return nil, fault.Away("a table that inserts into %s reach was dropped on %s", l.name, s.Address)
		}
		if err != nil {
			return nil, err
		}
		// A restart may have changed the windows that the server gives by default.
		if r != nil && r.gauge.Booted.Sub(last.gauge.Booted).Abs() <= offsets.BootSlack {
			return r, nil
		}
	}
	// The shape takes several queries, and an ALTER may fall between them.
	return retry.DoValue(context.WithoutCancel(ctx), retry.WithMaxRetries(2, retry.NewConstant(time.Millisecond)), func(context.Context) (*reading, error) {
		sh, err := l.target.readShape(ctx, s, l.name)
		if err != nil {
			return nil, err
		}
		r, err := sh.measure(ctx, s)
		if err != nil {
			return nil, err
		}
		if r == nil {
			return nil, retry.RetryableError(fault.Away("%s on %s keeps changing", l.name, s.Address))
		}
		l.keep(s.Address, r)
		return r, nil
	})
}

// compare checks, once, that all replicas that answer are the same table.
func (l *localTable) compare(ctx context.Context) error {
	l.mu.Lock()
	done := l.compared || len(l.replicas) == 1
	l.mu.Unlock()
	if done {
		return nil
	}
	readings := make([]*reading, len(l.replicas))
	err := conn.UnlessSomeAnswered(l.replicas.Visit(ctx, func(i int, s *conn.Session) (err error) {
		readings[i], err = l.read(ctx, s)
		return err
	}))
	if err == nil {
		err = sameTable(readings)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.compared = err == nil
	return err
}

// sameTable fails unless all readings that are not nil are of one shard.
func sameTable(readings []*reading) error {
	var first *reading
	for _, r := range readings {
		switch {
		case r == nil:
		case first == nil:
			first = r
		case r.id != first.id:
			return fault.Misconfigured("%s and %s are given as replicas, but %s is a different table on each, or a view of it writes to one that is not replicated. "+
				"A batch that was tried on both would be loaded twice. Name only one of them, or make them shards with SLUICE_SHARDS",
				first.address, r.address, r.root.name)
		}
	}
	return nil
}

// measure reads the gauge. It gives nil if the shape no longer holds.
func (sh *shape) measure(ctx context.Context, s *conn.Session) (*reading, error) {
	keepers := sh.keepers()
	r := &reading{shape: sh, gauge: sh.gauged}
	r.gauge.Release, r.gauge.Windows = release(s.Peer.Version), make([]offsets.Window, len(keepers))
	counters, gone := map[quote.Table]map[string]int64{}, map[quote.Table]map[string]int64{}
	for i, t := range keepers {
		// A replica that lags would show too few blocks.
		if err := t.sync(ctx, s, t.name, s.Dialer.Timeout); err != nil {
			return nil, err
		}
		counters[t.name], gone[t.name] = map[string]int64{}, map[string]int64{}
		if !t.replicated() {
			counters[t.name][""] = 0
		}
		r.gauge.Windows[i] = offsets.Window{
			Table: t.name.String(), ID: sh.windowID(t), Replicated: t.replicated(),
			Blocks: t.window.blocks, Seconds: t.window.seconds, Counters: counters[t.name], Gone: gone[t.name],
		}
	}
	holds := false
	err := s.Query(ctx, conn.Query{SQL: sh.measureSQL()}, func(row conn.Row) error {
		var name quote.Table
		var partition string
		var a, b uint64
		var uptime uint32
		if err := row.Scan(&r.gauge.Now, &uptime, &name.Database, &name.Name, &partition, &a, &b); err != nil {
			return err
		}
		r.gauge.Booted = r.gauge.Now.Add(-time.Duration(uptime) * time.Second)
		switch t := sh.find(name); {
		case t == nil:
			holds = a == sh.definitions && b == sh.uuids
		case t.replicated():
			// A replicated table numbers its blocks from 0, and any other from 1.
			counters[name][partition], gone[name][partition] = int64(a)+1, int64(b)
		default:
			counters[name][""], gone[name][""] = max(counters[name][""], int64(a)), int64(b)-1
		}
		return nil
	})
	if err != nil || !holds {
		return nil, err
	}
	return r, nil
}

// measureSQL gives one row with the shape's sums, and others with block numbers.
func (sh *shape) measureSQL() string {
	const clock = "now64(3, 'UTC'), uptime()"
	sql := fmt.Sprintf("SELECT %s, '', '', '', sum(%s), sum(%s) FROM system.tables WHERE %s", clock, definitionHash, uuidHash, among(sh.watched(), "name"))
	keepers := sh.keepers()
	if len(keepers) == 0 {
		return sql
	}
	return fmt.Sprintf("%s UNION ALL SELECT %s, database, table, if(engine LIKE 'Replicated%%' OR engine LIKE 'Shared%%', partition_id, '') AS p, "+
		"toUInt64(max(max_block_number)), toUInt64(minIf(min_block_number, active AND rows > 0)) FROM system.parts WHERE %s GROUP BY database, table, p", sql, clock, among(namesOf(keepers), "table"))
}

// release cuts a version down to its feature release, such as 26.7.
func release(version string) string {
	parts := strings.SplitN(version, ".", 3)
	return strings.Join(parts[:min(2, len(parts))], ".")
}
