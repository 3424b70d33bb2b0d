package clickhouse

import (
	"context"
	"slices"
	"strings"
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

// replication reads how a table of this engine is replicated.
func (s *session) replication(ctx context.Context, name tableName, engine, uuid string) (replication, error) {
	var r replication
	switch {
	case strings.HasPrefix(engine, "Shared"):
		return replication{group: uuid, shared: true}, nil
	case !strings.HasPrefix(engine, "Replicated"):
		return r, nil
	}
	var root string
	err := s.scan(ctx, "SELECT zookeeper_name, zookeeper_path, replica_path, toUInt64(total_replicas) FROM system.replicas WHERE "+name.where("table"),
		&r.keeper, &root, &r.path, &r.replicas)
	if err == nil && r.replicas == 0 {
		err = away("%s on %s is not connected to Keeper", name, s.address)
	}
	r.group = r.keeper + ":" + root
	return r, err
}

// quorum has a write wait for most replicas, where one of them may then be down.
func (r replication) quorum() settings {
	if r.replicas < 3 {
		return nil
	}
	return settings{"insert_quorum": "auto", "insert_quorum_parallel": "1"}
}

// sync waits until this replica has every part that was acknowledged anywhere.
func (r replication) sync(ctx context.Context, s *session, name tableName) error {
	if !r.replicated() {
		return nil
	}
	return s.exec(ctx, query{
		sql:      "SYSTEM SYNC REPLICA " + name.sql() + " LIGHTWEIGHT",
		settings: settings{"receive_timeout": seconds(s.dialer.cfg.Timeout)},
	})
}

// read runs a query on the table that sees every acknowledged write.
func (r replication) read(ctx context.Context, s *session, name tableName, q query, each func(Row) error) error {
	if r.shared {
		q.settings = q.settings.with(settings{"select_sequential_consistency": "1"})
	} else if err := r.sync(ctx, s, name); err != nil {
		return err
	}
	return s.query(ctx, q, each)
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
func (r replication) confirm(ctx context.Context, s *session, parts map[string]bool) error {
	if r.path == "" || len(parts) == 0 {
		return nil
	}
	sql := "SELECT name FROM system.zookeeper WHERE path = " + Literal(r.path+"/parts")
	if r.keeper != "default" {
		sql += " AND zookeeperName = " + Literal(r.keeper)
	}
	listed, err := s.texts(ctx, query{sql: sql})
	if err != nil {
		return err
	}
	for part := range parts {
		if !slices.Contains(listed, part) {
			return away("%s shows the part %s, which Keeper does not list under %s", s.address, part, r.path)
		}
	}
	return nil
}
