package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/lex"
	"sluice/infra/clickhouse/internal/quote"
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
		return nil, fault.Misconfigured("SLUICE_TABLE is not set")
	}
	err = t.entry.Use(ctx, func(s *conn.Session) error {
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
			name := quote.Table{Database: cmp.Or(local.Database, site.database, "default"), Name: local.Name}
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
func (t *target) follow(ctx context.Context, s *conn.Session, l *layout) (quote.Table, error) {
	name := t.cfg.target()
	var clauses string
	if err := s.Scan(ctx, "SELECT engine_full FROM system.tables WHERE engine = 'Distributed' AND "+name.Where("name"), &clauses); err != nil || clauses == "" {
		return name, err
	}
	args := lex.Split(clauses).Inside().Items()
	if len(args) < 3 || len(args[0]) != 1 || len(args[1]) != 1 || len(args[2]) != 1 {
		return name, fault.Misconfigured("%s is %s, which does not name its cluster and table plainly: give the local table in SLUICE_TABLE, and set SLUICE_CLUSTER", name, clauses)
	}
	cluster, err := expandMacros(ctx, s, args[0][0].Text)
	if err != nil {
		return name, err
	}
	if l.cluster != "" && l.cluster != cluster && l.cluster != args[0][0].Text {
		return name, fault.Misconfigured("SLUICE_CLUSTER is %q, but %s is distributed over %q: unset it", l.cluster, name, cluster)
	}
	l.cluster, l.distributed = cluster, true
	if len(args) > 3 {
		l.key = args[3].String()
	}
	return quote.Table{Database: args[1][0].Text, Name: args[2][0].Text}, nil
}

// expandMacros fills in the macros in a cluster's name, such as {cluster}.
func expandMacros(ctx context.Context, s *conn.Session, name string) (string, error) {
	if !strings.Contains(name, "{") {
		return name, nil
	}
	err := s.Query(ctx, conn.Query{SQL: "SELECT macro, substitution FROM system.macros"}, func(row conn.Row) error {
		var macro, value string
		err := row.Scan(&macro, &value)
		name = strings.ReplaceAll(name, "{"+macro+"}", value)
		return err
	})
	return name, err
}

func (t *target) sites(ctx context.Context, s *conn.Session, l *layout) (sites []site, err error) {
	if l.cluster != "" {
		if l.cluster, err = expandMacros(ctx, s, l.cluster); err != nil {
			return nil, err
		}
		if sites, err = clusterSites(ctx, s, l.cluster); err != nil {
			return nil, err
		}
	}
	given, err := parseShards(t.cfg.Shards, s.Dialer.Secure)
	switch {
	case err != nil || len(given) == 0 && len(sites) > 0:
		return sites, err
	case len(given) == 0:
		return []site{{addresses: s.Dialer.Options.Addr}}, nil
	case len(sites) == 0:
		sites = make([]site, len(given))
	case len(sites) != len(given):
		return nil, fault.Misconfigured("SLUICE_SHARDS has %d shards, but the cluster %q of %s has %d: list the same shards, in the same order",
			len(given), l.cluster, t.cfg.Target(), len(sites))
	}
	for i := range sites {
		sites[i].addresses = given[i]
	}
	return sites, nil
}

func clusterSites(ctx context.Context, s *conn.Session, cluster string) ([]site, error) {
	var sites []site
	var last uint32
	err := s.Query(ctx, conn.Query{SQL: "SELECT shard_num, toUInt64(shard_weight), host_name, port, default_database FROM system.clusters WHERE cluster = " +
		Literal(cluster) + " ORDER BY shard_num, replica_num"}, func(row conn.Row) error {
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
	known, err := s.Texts(ctx, conn.Query{SQL: "SELECT DISTINCT cluster FROM system.clusters ORDER BY cluster LIMIT 20"})
	if err != nil {
		return nil, err
	}
	return nil, fault.Misconfigured("%s has no cluster %q in system.clusters; it has %q. Check SLUICE_CLUSTER", s.Address, cluster, known)
}

// localTable gives the same value for the same shard each time, so that what was
// learnt of it is kept.
func (t *target) localTable(addresses []string, name quote.Table) *localTable {
	key := fmt.Sprint(addresses, name.SQL())
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.locals == nil {
		t.locals = map[string]*localTable{}
	}
	if t.locals[key] == nil {
		t.locals[key] = &localTable{target: t, replicas: t.servers.At(addresses), name: name, last: map[sighting]*reading{}, lost: map[quote.Table]uint64{}}
	}
	return t.locals[key]
}
