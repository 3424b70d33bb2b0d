package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/quote"
	"sluice/infra/clickhouse/internal/settings"
)

// replication says how a table's copies are kept alike. It is zero for a table
// that has none.
type replication struct {
	// group names the table on all of its replicas.
	group string
	// shared says that the replicas have one storage, as on ClickHouse Cloud.
	shared bool
	// root is the table's path in a Keeper, and path is this replica's.
	keeper, root, path string
	// unreadable says that the server cannot show that Keeper: until mid-2025 it showed only the default one.
	unreadable bool
	replicas   uint64
	table      quote.Table
}

func (r replication) replicated() bool { return r.group != "" }

// readReplication reads how a table of this engine is replicated.
func readReplication(ctx context.Context, s *conn.Session, name quote.Table, engine, uuid string) (replication, error) {
	var r replication
	switch {
	case strings.HasPrefix(engine, "Shared"):
		return replication{group: uuid, shared: true}, nil
	case !strings.HasPrefix(engine, "Replicated"):
		return r, nil
	}
	r.table = name
	err := s.Scan(ctx, "SELECT zookeeper_name, zookeeper_path, replica_path, toUInt64(total_replicas), "+
		"zookeeper_name != 'default' AND assumeNotNull((SELECT count() FROM system.columns WHERE database = 'system' AND table = 'zookeeper' AND name = 'zookeeperName')) = 0 "+
		"FROM system.replicas WHERE "+name.Where("table"),
		&r.keeper, &r.root, &r.path, &r.replicas, &r.unreadable)
	if err == nil && r.replicas == 0 {
		err = fault.Away("%s on %s is not connected to Keeper", name, s.Address)
	}
	r.group = r.keeper + ":" + r.root
	return r, err
}

// quorum has rows wait for most replicas, where one of them may then be down. On two
// there is none: to switch between 2 and 1 would lose rows.
func (r replication) quorum(deadline time.Duration) settings.Set {
	quorum := quorumOf("auto", deadline)
	if r.replicas < 3 {
		// The wait also bounds a quorum that the user asks for.
		delete(quorum, "insert_quorum")
	}
	return quorum
}

func quorumOf(replicas string, wait time.Duration) settings.Set {
	return settings.Set{"insert_quorum": replicas, "insert_quorum_parallel": "1", "insert_quorum_timeout": strconv.FormatInt(wait.Milliseconds(), 10)}
}

// sync waits until this replica has every part that was acknowledged anywhere.
func (r replication) sync(ctx context.Context, s *conn.Session, name quote.Table, wait time.Duration) error {
	if !r.replicated() {
		return nil
	}
	err := s.Exec(ctx, conn.Query{SQL: "SYSTEM SYNC REPLICA " + name.SQL() + " LIGHTWEIGHT", Settings: settings.Set{"receive_timeout": settings.Seconds(wait)}})
	if !fault.HasCode(err, proto.ErrTimeoutExceeded) || r.shared {
		return err
	}
	var down []string
	_ = s.Beside(ctx, func(s *conn.Session) error {
		return s.Scan(ctx, "SELECT mapKeys(mapFilter((name, up) -> NOT up, replica_is_active)) FROM system.replicas WHERE "+name.Where("table"), &down)
	})
	if len(down) > 0 {
		return fault.Away("%s lacks parts of %s that only a replica which is down may have (%s). sluice waits for that to return, and does not guess: %w",
			s.Address, name, strings.Join(down, ", "), errors.Unwrap(err))
	}
	return fault.Away("%s is behind in fetching the parts of %s: %w", s.Address, name, errors.Unwrap(err))
}

// read runs a query on the table that sees every acknowledged write.
func (r replication) read(ctx context.Context, s *conn.Session, name quote.Table, q conn.Query, each func(conn.Row) error) error {
	if r.shared {
		q.Settings = q.Settings.With(settings.Set{"select_sequential_consistency": "1"})
		return s.Query(ctx, q, each)
	}
	// The server gives up before its silence counts, and for a quick read soon enough to ask another replica.
	wait := max(time.Second, (s.Dialer.Timeout * 3 / 4).Truncate(time.Second))
	if !q.Long {
		wait = min(wait, 3*time.Second)
	}
	if err := r.sync(ctx, s, name, wait); err != nil {
		return err
	}
	return s.Query(ctx, q, each)
}

// partSQL selects a row's part where confirm needs that, since it takes a grant.
func (r replication) partSQL() string {
	if r.path == "" {
		return "''"
	}
	return "_part"
}

// nodes is the FROM and WHERE of the children of some paths in the table's Keeper.
// The server fetches every child.
func (r replication) nodes(paths ...string) string {
	sql := " FROM system.zookeeper WHERE path IN (" + quote.List(paths, Literal) + ")"
	switch {
	case r.unreadable:
		return " FROM system.zookeeper WHERE path = '/' AND 0"
	case r.keeper != "default":
		return sql + " AND zookeeperName = " + Literal(r.keeper)
	}
	return sql
}

// standing is what a replica knows of its table's group just now.
type standing struct {
	active uint64
	// open has, for each part whose quorum is not reached, the number of replicas that hold it.
	// Such a part is rolled back, with its token, if none of them is active.
	open map[string]uint64
	// session is how long the replica has been connected to Keeper, rounded down, at the time now.
	session time.Duration
	now     time.Time
}

var holdersIn = regexp.MustCompile(`actual_number_of_replicas: (\d+)`)

// stand reads the standing, and fails unless Keeper lists the parts. After an insert
// whose outcome is unknown, a replica shows a part that Keeper may never have taken,
// until it has checked. Only then are the parts listed, which costs Keeper a request for each.
func (r replication) stand(ctx context.Context, s *conn.Session, parts map[string]bool) (standing, error) {
	st := standing{open: map[string]uint64{}}
	var names, values []string
	var unchecked bool
	var seconds uint32
	uptime := "zookeeperSessionUptime()"
	if r.keeper != "default" {
		uptime = "uptime()"
	}
	err := s.Scan(ctx, "WITH (SELECT (groupArray(name), groupArray(value))"+r.nodes(r.root+"/quorum/parallel")+") AS open "+
		"SELECT open.1, open.2, toUInt64(if(is_readonly OR is_session_expired, 0, active_replicas)), parts_to_check > 0, "+uptime+", now64(3, 'UTC') "+
		"FROM system.replicas WHERE "+r.table.Where("table"), &names, &values, &st.active, &unchecked, &seconds, &st.now)
	if err != nil {
		return st, err
	}
	if st.active == 0 {
		return st, fault.Away("%s on %s is not connected to Keeper", r.table, s.Address)
	}
	st.session = time.Duration(seconds) * time.Second
	for i, name := range names {
		st.open[name] = 1
		if m := holdersIn.FindStringSubmatch(values[i]); m != nil {
			st.open[name], _ = strconv.ParseUint(m[1], 10, 64)
		}
	}
	if !unchecked || len(parts) == 0 {
		return st, nil
	}
	listed, err := s.Texts(ctx, conn.Query{SQL: "SELECT name" + r.nodes(r.path+"/parts")})
	for part := range parts {
		if err == nil && !slices.Contains(listed, part) {
			return st, fault.Away("%s shows the part %s, which Keeper does not list under %s", s.Address, part, r.path)
		}
	}
	return st, err
}

// within lists the parts with an open quorum that are among these, or were merged into them.
func (st standing) within(parts map[string]bool) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(st.open)), func(open string) bool {
		for part := range parts {
			if covers(part, open) {
				return false
			}
		}
		return true
	})
}

// covers says that one part's range of blocks holds another's. A name is partition_first_last_level.
func covers(outer, inner string) bool {
	var partitions [2]string
	var first, last [2]int64
	for i, name := range []string{outer, inner} {
		_, _ = fmt.Sscan(strings.ReplaceAll(name, "_", " "), &partitions[i], &first[i], &last[i])
	}
	return partitions[0] == partitions[1] && first[0] <= first[1] && last[1] <= last[0]
}

// confirm fails unless the parts, whose rows were read, will stay.
func (r replication) confirm(ctx context.Context, s *conn.Session, parts map[string]bool) error {
	if r.path == "" || len(parts) == 0 {
		return nil
	}
	st, err := r.stand(ctx, s, parts)
	if open := st.within(parts); err == nil && len(open) > 0 {
		return fault.Away("%s shows the part %s of %s, which too few replicas hold yet", s.Address, open[0], r.table)
	}
	return err
}

// behind says how many of the table's servers to look for behind each address, which may be a
// load balancer's. A search costs some connections, so none is made where each replica has an address.
func (r replication) behind(all conn.Replicas) func(*conn.Server) int {
	return func(srv *conn.Server) int {
		if r.path == "" || !srv.Balanced() && uint64(len(all)) >= max(2, r.replicas) {
			return 1
		}
		return 16
	}
}
