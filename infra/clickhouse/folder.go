package clickhouse

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
)

// ownRoot holds, in Keeper, a folder for each group of sluice's own tables. Its name is
// the database's digest, alone where the first release made it.
const ownRoot = "/clickhouse/sluice"

// ownFolder says where in Keeper a server's copies of sluice's own tables belong, or gives ""
// if they are not to be replicated. The survey is nil without a target.
//
// Clusters that share a Keeper may each have a database of this name. A folder is this
// cluster's only if a server that holds the target is in it.
func (db *DB) ownFolder(ctx context.Context, s *conn.Session, h *home, v *survey) (string, error) {
	switch {
	case h.replicated() && strings.HasPrefix(h.root, ownRoot+"/"):
		return path.Dir(h.root), nil
	case h.replicated():
		return ownRoot + "/" + digest(db.state.database) + "-" + digest(h.group), nil
	case v == nil || !slices.ContainsFunc(v.readings, func(r *reading) bool { return r.replicated }):
		return "", nil
	}
	folder, _, err := db.findFolder(ctx, s, v)
	return folder, err
}

// findFolder finds the folder that a server of the target has joined, or else names a new one.
// That is named after a host, so that pipelines of different tables, which may start at once
// on different replicas, choose the same.
func (db *DB) findFolder(ctx context.Context, s *conn.Session, v *survey) (folder string, joined bool, _ error) {
	prefix := digest(db.state.database)
	spare := ownRoot + "/" + prefix + "-" + slices.MinFunc(v.readings, func(a, b *reading) int { return cmp.Compare(a.id, b.id) }).id
	ours, err := v.members(ctx)
	if err != nil || len(ours) == 0 {
		return spare, false, err
	}
	folder = ownRoot + "/" + prefix + "-" + digest(slices.MinFunc(ours, func(a, b member) int { return cmp.Compare(a.host, b.host) }).host)
	keeper := replication{keeper: "default"}
	known, err := s.Texts(ctx, conn.Query{SQL: "SELECT concat(path, '/', name)" + keeper.nodes(ownRoot) + " AND startsWith(name, " + Literal(prefix) + ") ORDER BY ctime, name"})
	for _, other := range known {
		keeper.root = other + "/" + offsetsTable
		theirs, err := keeper.members(ctx, s)
		if err != nil || slices.ContainsFunc(theirs, func(m member) bool { return m.among(ours) }) {
			return other, true, err
		}
		if other == folder && len(theirs) > 0 {
			folder = spare
		}
	}
	return folder, false, err
}

// confirmAbsent fails if a server lacks the offsets table only because it has not joined
// the replicas that have it. Its silence would pass for a pipeline that has never run.
func (db *DB) confirmAbsent(ctx context.Context, s *conn.Session) error {
	v, err := db.target.known(ctx)
	if err != nil && !fault.IsAway(err) {
		return nil // With no target to go by, there is nothing to find.
	}
	if err != nil {
		return err
	}
	folder, joined, err := db.findFolder(ctx, s, v)
	if err == nil && joined {
		return fault.Away("%s has no copy of %s, which other replicas keep under %s. To give it one, run: sluice doctor --fix",
			s.Address, db.state.name(offsetsTable), folder)
	}
	return err
}

// member is a replica of some table, as Keeper lists it.
type member struct {
	name string
	// host is where other replicas reach its server.
	host string
	// server names the server while the replica is active, and is empty otherwise.
	server string
}

// among says that the same server holds one of the others. Two clusters may use equal host names.
func (m member) among(others []member) bool {
	return slices.ContainsFunc(others, func(o member) bool {
		return m.host == o.host && (m.server == o.server || m.server == "" || o.server == "")
	})
}

func (r replication) members(ctx context.Context, s *conn.Session) ([]member, error) {
	paths, err := s.Texts(ctx, conn.Query{SQL: "SELECT concat(path, '/', name)" + r.nodes(r.root+"/replicas")})
	if err != nil || len(paths) == 0 {
		return nil, err
	}
	var members []member
	err = s.Query(ctx, conn.Query{SQL: "SELECT path, anyIf(replaceRegexpOne(value, 'host: (.*?)\\nport: (\\\\d+).*', '\\\\1:\\\\2'), name = 'host'), anyIf(value, name = 'is_active')" +
		r.nodes(paths...) + " GROUP BY path ORDER BY path"}, func(row conn.Row) error {
		var m member
		err := row.Scan(&m.name, &m.host, &m.server)
		m.name = path.Base(m.name)
		// A replica that is being made has no host yet.
		if m.host != "" {
			members = append(members, m)
		}
		return err
	})
	return members, err
}

// members lists the replicas of all shards.
func (v *survey) members(ctx context.Context) ([]member, error) {
	found := make([][]member, len(v.shards))
	err := conn.Worst(conn.Together(len(v.shards), func(i int) error {
		return v.shards[i].use(ctx, func(s *conn.Session, r *reading) (err error) {
			if keepers := r.keepers(); r.replicated && keepers[0].path != "" {
				found[i], err = keepers[0].members(ctx, s)
			}
			return err
		})
	}))
	return slices.Concat(found...), err
}

// A replica's name must differ across shards, which {replica} alone need not. Some releases
// store {server_uuid} expanded, so a tool that copies the DDL to a new replica gives it a name that is taken.
const (
	macroName = "{shard}-{replica}"
	uuidName  = "{server_uuid}"
)

func replicaName(ctx context.Context, s *conn.Session) (string, error) {
	err := s.Beside(ctx, func(s *conn.Session) error {
		return s.Exec(ctx, conn.Query{SQL: "SELECT getMacro('shard'), getMacro('replica')"})
	})
	if fault.HasCode(err, proto.ErrNoElementsInConfig, proto.ErrSyntaxError, proto.ErrAccessDenied) {
		return uuidName, nil
	}
	return macroName, err
}
