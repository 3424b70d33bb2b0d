package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
)

// layout says where the target's rows go.
type layout struct {
	shards []*localTable
	// weights is empty unless the shards come from a cluster.
	weights []uint64
	cluster string
	// distributed says that the target is a Distributed table, and key is its
	// sharding key, if it has one.
	distributed bool
	key         string
}

// fixed says that the layout follows from the settings alone.
func (l *layout) fixed() bool { return l.cluster == "" }

// site is one shard as a cluster or SLUICE_SHARDS gives it.
type site struct {
	addresses []string
	// database is the cluster's default for the shard.
	database string
	weight   uint64
}

// readLayout asks a server of the DSN where the shards are.
func (t *target) readLayout(ctx context.Context) (l *layout, err error) {
	if t.cfg.Table == "" {
		return nil, misconfigured("SLUICE_TABLE is not set")
	}
	err = t.entry.use(ctx, func(s *session) error {
		l = &layout{cluster: t.cfg.Cluster}
		local, err := t.follow(ctx, s, l)
		if err != nil {
			return err
		}
		sites, err := t.sites(ctx, s, l)
		if err != nil {
			return err
		}
		for _, site := range sites {
			name := tableName{cmp.Or(local.database, site.database, "default"), local.table}
			l.shards = append(l.shards, t.localTable(site.addresses, name))
			if l.cluster != "" {
				l.weights = append(l.weights, site.weight)
			}
		}
		return nil
	})
	return l, err
}

// follow gives the table that holds the rows: the target itself, or the one behind
// it if it is Distributed. Inserts into that engine are queued, and not deduplicated.
func (t *target) follow(ctx context.Context, s *session, l *layout) (tableName, error) {
	name := t.cfg.target()
	var clauses string
	if err := s.scan(ctx, "SELECT engine_full FROM system.tables WHERE engine = 'Distributed' AND "+name.where("name"), &clauses); err != nil || clauses == "" {
		return name, err
	}
	args := lex(clauses).inside().items()
	if len(args) < 3 || len(args[0]) != 1 || len(args[1]) != 1 || len(args[2]) != 1 {
		return name, misconfigured("%s is %s, which does not name its cluster and table plainly: give the local table in SLUICE_TABLE, and set SLUICE_CLUSTER", name, clauses)
	}
	cluster, err := s.expand(ctx, args[0][0].text)
	if err != nil {
		return name, err
	}
	if l.cluster != "" && l.cluster != cluster && l.cluster != args[0][0].text {
		return name, misconfigured("SLUICE_CLUSTER is %q, but %s is distributed over %q: unset it", l.cluster, name, cluster)
	}
	l.cluster, l.distributed = cluster, true
	if len(args) > 3 {
		l.key = args[3].String()
	}
	return tableName{args[1][0].text, args[2][0].text}, nil
}

// expand fills in the macros in a cluster's name, such as {cluster}.
func (s *session) expand(ctx context.Context, name string) (string, error) {
	if !strings.Contains(name, "{") {
		return name, nil
	}
	err := s.query(ctx, query{sql: "SELECT macro, substitution FROM system.macros"}, func(row Row) error {
		var macro, value string
		err := row.Scan(&macro, &value)
		name = strings.ReplaceAll(name, "{"+macro+"}", value)
		return err
	})
	return name, err
}

func (t *target) sites(ctx context.Context, s *session, l *layout) (sites []site, err error) {
	if l.cluster != "" {
		if l.cluster, err = s.expand(ctx, l.cluster); err != nil {
			return nil, err
		}
		if sites, err = s.clusterSites(ctx, l.cluster); err != nil {
			return nil, err
		}
	}
	given, err := parseShards(t.cfg.Shards, t.cfg.secure(s.dialer.options))
	switch {
	case err != nil || len(given) == 0 && len(sites) > 0:
		return sites, err
	case len(given) == 0:
		return []site{{addresses: s.dialer.options.Addr}}, nil
	case len(sites) == 0:
		sites = make([]site, len(given))
	case len(sites) != len(given):
		return nil, misconfigured("SLUICE_SHARDS has %d shards, but the cluster %q of %s has %d: list the same shards, in the same order",
			len(given), l.cluster, t.cfg.Target(), len(sites))
	}
	for i := range sites {
		sites[i].addresses = given[i]
	}
	return sites, nil
}

func (s *session) clusterSites(ctx context.Context, cluster string) ([]site, error) {
	var sites []site
	var last uint32
	err := s.query(ctx, query{sql: "SELECT shard_num, toUInt64(shard_weight), host_name, port, default_database FROM system.clusters WHERE cluster = " +
		Literal(cluster) + " ORDER BY shard_num, replica_num"}, func(row Row) error {
		var (
			next   site
			number uint32
			host   string
			port   uint16
		)
		if err := row.Scan(&number, &next.weight, &host, &port, &next.database); err != nil {
			return err
		}
		if number != last {
			sites, last = append(sites, next), number
		}
		current := &sites[len(sites)-1]
		current.addresses = append(current.addresses, net.JoinHostPort(host, strconv.Itoa(int(port))))
		return nil
	})
	if err != nil || len(sites) > 0 {
		return sites, err
	}
	known, err := s.texts(ctx, query{sql: "SELECT DISTINCT cluster FROM system.clusters ORDER BY cluster LIMIT 20"})
	if err != nil {
		return nil, err
	}
	return nil, misconfigured("%s has no cluster %q in system.clusters; it has %q. Check SLUICE_CLUSTER", s.address, cluster, known)
}

// localTable gives the same value for the same shard each time, so that what was
// learnt of it is kept.
func (t *target) localTable(addresses []string, name tableName) *localTable {
	key := fmt.Sprint(addresses, name.sql())
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.locals == nil {
		t.locals = map[string]*localTable{}
	}
	if t.locals[key] == nil {
		t.locals[key] = &localTable{target: t, replicas: t.servers.at(addresses), name: name, last: map[string]*reading{}}
	}
	return t.locals[key]
}
