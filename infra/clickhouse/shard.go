package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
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

	// searched says that each address was searched for several servers behind it.
	searched atomic.Bool
	written  atomic.Pointer[written]

	mu sync.Mutex
	// last holds the latest reading of each server, at each address.
	last map[sighting]*reading
	// lost holds the count of lost parts that was last seen of each table.
	lost map[quote.Table]uint64
	// pinned is the reading that set the shard's id. An address that shows another
	// id is no replica of it.
	pinned *reading
	// compared is when the replicas were last read, after they were found to be one table.
	compared time.Time
}

// sighting is a server at an address, which may lead to several.
type sighting struct{ address, server string }

// reading is a shape, and the gauge that was read while it held.
type reading struct {
	*shape
	gauge offsets.Gauge
	// asked is when the gauge was asked for, by this process's clock.
	asked    time.Time
	progress map[quote.Table]progress
	// elsewhere holds what is unsafe on the other replicas.
	elsewhere []Finding
}

// use runs work at a replica, with a fresh reading.
func (l *localTable) use(ctx context.Context, work func(*conn.Session, *reading) error) error {
	return l.replicas.Use(ctx, func(s *conn.Session) error {
		r, err := l.read(ctx, s)
		if err = l.admit(s.Address, r, err); err != nil {
			return err
		}
		if r.replicated {
			if err := sameTokens(ctx, s, l.replicas); err != nil {
				return err
			}
		}
		return work(s, l.agreed(r))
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

func (l *localTable) cached(s *conn.Session) *reading {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last[sighting{s.Address, s.Peer.UUID}]
}

func (l *localTable) keep(s *conn.Session, r *reading) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last[sighting{s.Address, s.Peer.UUID}] = r
	if r == nil {
		delete(l.last, sighting{s.Address, s.Peer.UUID})
	}
}

// read takes a reading. It costs one query, unless a table or the server has changed.
func (l *localTable) read(ctx context.Context, s *conn.Session) (*reading, error) {
	if last := l.cached(s); last != nil && last.peer.Version == s.Peer.Version {
		r, err := last.measure(ctx, s)
		if fault.HasCode(err, proto.ErrUnknownTable) {
			// The error has ended this session, so the next call reads what is left.
			l.keep(s, nil)
			return nil, fault.Away("a table that inserts into %s reach was dropped on %s", l.name, s.Address)
		}
		if err != nil {
			return nil, err
		}
		// A restart may have changed the windows that the server gives by default.
		if r != nil && r.gauge.Booted.Sub(last.gauge.Booted).Abs() <= offsets.BootSlack {
			l.warnOfStranded(r)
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
		l.keep(s, r)
		l.warnOfStranded(r)
		return r, nil
	})
}

// survey takes a reading, after it has compared the replicas if that is due.
func (l *localTable) survey(ctx context.Context) (r *reading, err error) {
	take := func(_ *conn.Session, taken *reading) error {
		r = taken
		return nil
	}
	if !l.searched.Load() && len(l.replicas) == 1 {
		// Only a reading tells whether one address may have replicas behind it.
		if err := l.use(ctx, take); err != nil || r.replication().path == "" {
			return r, err
		}
	}
	if err := l.compare(ctx); err != nil {
		return nil, err
	}
	err = l.use(ctx, take)
	return r, err
}

// compareEvery is how often all replicas are read, for the windows that each has of its own.
const compareEvery = 15 * time.Second

// compare reads all replicas that answer, and the first time checks that they are the same
// table. Later, an EXCHANGE that has reached only one is waited out.
func (l *localTable) compare(ctx context.Context) error {
	var group replication
	l.mu.Lock()
	first, due := l.compared.IsZero(), time.Since(l.compared) > compareEvery
	if l.pinned != nil {
		group = l.pinned.replication()
	}
	l.mu.Unlock()
	most := group.sighted
	switch {
	case first && len(l.replicas) > 1:
	case !due || group.path == "":
		return nil
	case !l.searched.Swap(true):
		most = group.behind(l.replicas)
	}
	readings := make([][]*reading, len(l.replicas))
	err := conn.UnlessSomeAnswered(l.replicas.VisitEach(ctx, most, func(i int, s *conn.Session) error {
		r, err := l.read(ctx, s)
		if err == nil {
			readings[i] = append(readings[i], r)
		}
		return err
	}))
	all := slices.Concat(readings...)
	if first {
		err = cmp.Or(err, sameTable(all))
	}
	if first && err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.compared = time.Now()
	// A replica that is down trims nothing, and may be gone for good.
	maps.DeleteFunc(l.last, func(_ sighting, r *reading) bool {
		return !slices.ContainsFunc(all, func(seen *reading) bool { return seen.peer.UUID == r.peer.UUID })
	})
	return nil
}

// sameTable fails unless all readings are of one shard.
func sameTable(readings []*reading) error {
	var first *reading
	for _, r := range readings {
		switch {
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
	var err error
	r.progress, err = sh.follow(ctx, s)
	if err != nil || r.progress == nil {
		return nil, err
	}
	counters, gone := map[quote.Table]map[string]int64{}, map[quote.Table]map[string]int64{}
	for i, t := range keepers {
		counters[t.name], gone[t.name] = map[string]int64{}, map[string]int64{}
		if !t.replicated() {
			counters[t.name][""] = 0
		}
		if blocks := r.progress[t.name].unfetched; blocks > 0 {
			counters[t.name][unfetched] = int64(blocks)
		}
		r.gauge.Windows[i] = offsets.Window{
			Table: t.name.String(), ID: sh.windowID(t), Replicated: t.replicated(),
			Blocks: t.window.blocks, Seconds: t.window.seconds, Counters: counters[t.name], Gone: gone[t.name],
		}
	}
	holds := false
	r.asked = time.Now()
	err = s.Query(ctx, conn.Query{SQL: sh.measureSQL()}, func(row conn.Row) error {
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
