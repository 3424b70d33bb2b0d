package clickhouse

import (
	"context"
	"slices"
	"strings"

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
	// keeper and path say where this replica lists its parts.
	keeper, path string
	replicas     uint64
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
	var root string
	err := s.Scan(ctx, "SELECT zookeeper_name, zookeeper_path, replica_path, toUInt64(total_replicas) FROM system.replicas WHERE "+name.Where("table"),
		&r.keeper, &root, &r.path, &r.replicas)
	if err == nil && r.replicas == 0 {
		err = fault.Away("%s on %s is not connected to Keeper", name, s.Address)
	}
	r.group = r.keeper + ":" + root
	return r, err
}

// quorum has a write wait for most replicas, where one of them may then be down.
func (r replication) quorum() settings.Set {
	if r.replicas < 3 {
		return nil
	}
	return settings.Set{"insert_quorum": "auto", "insert_quorum_parallel": "1"}
}

// sync waits until this replica has every part that was acknowledged anywhere.
func (r replication) sync(ctx context.Context, s *conn.Session, name quote.Table) error {
	if !r.replicated() {
		return nil
	}
	return s.Exec(ctx, conn.Query{
		SQL:      "SYSTEM SYNC REPLICA " + name.SQL() + " LIGHTWEIGHT",
		Settings: settings.Set{"receive_timeout": settings.Seconds(s.Dialer.Timeout)},
	})
}

// read runs a query on the table that sees every acknowledged write.
func (r replication) read(ctx context.Context, s *conn.Session, name quote.Table, q conn.Query, each func(conn.Row) error) error {
	if r.shared {
		q.Settings = q.Settings.With(settings.Set{"select_sequential_consistency": "1"})
	} else if err := r.sync(ctx, s, name); err != nil {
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

// confirm fails unless Keeper lists the parts. After an insert whose outcome is
// unknown, a replica shows a part that Keeper may never have taken, until it has
// found out.
func (r replication) confirm(ctx context.Context, s *conn.Session, parts map[string]bool) error {
	if r.path == "" || len(parts) == 0 {
		return nil
	}
	sql := "SELECT name FROM system.zookeeper WHERE path = " + Literal(r.path+"/parts")
	if r.keeper != "default" {
		sql += " AND zookeeperName = " + Literal(r.keeper)
	}
	listed, err := s.Texts(ctx, conn.Query{SQL: sql})
	if err != nil {
		return err
	}
	for part := range parts {
		if !slices.Contains(listed, part) {
			return fault.Away("%s shows the part %s, which Keeper does not list under %s", s.Address, part, r.path)
		}
	}
	return nil
}
