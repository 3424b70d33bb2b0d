package clickhouse

import (
	"context"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/quote"
)

// grant is a right that the user needs, and the reason.
type grant struct{ right, on, reason string }

func (g grant) sql() string { return g.right + " ON " + g.on }

// serverGrants are needed on every server that takes inserts.
func serverGrants(p conn.Peer) []grant {
	grants := []grant{{"SELECT", "system.processes", "to wait for late inserts"}}
	if p.Cloud() {
		grants = append(grants, grant{"REMOTE", "*.*", "to see late inserts on all replicas"}, grant{"CREATE TEMPORARY TABLE", "*.*", "to see late inserts on all replicas"})
	}
	return grants
}

// grants are needed to read a table on a replica that may lag.
func (r replication) grants(name quote.Table) []grant {
	if !r.replicated() {
		return nil
	}
	grants := []grant{{"SYSTEM SYNC REPLICA", name.Typed(), "to read what other replicas have written"}}
	if !r.shared {
		grants = append(grants, grant{"SELECT", "system.replicas", "to tell replicas from other tables"},
			grant{"SELECT", "system.zookeeper", "to believe only parts that Keeper lists"})
	}
	return grants
}

// grants are needed on a shard.
func (sh *shape) grants() []grant {
	name := sh.root.name.Typed()
	grants := append(serverGrants(sh.peer), grant{"INSERT", name, "to load it"}, grant{"SELECT", "system.parts", "to see how much of a window is used"})
	if sh.noEvidence() == "" {
		seen := slices.DeleteFunc(append(positionColumns(), "_row"), func(c string) bool { return !sh.stores(c) })
		if sh.root.path != "" {
			seen = append(seen, "_part")
		}
		grants = append(grants, grant{"SELECT(" + strings.Join(seen, ", ") + ")", name, "to see which rows of a batch have landed"})
	}
	if sh.selects() {
		grants = append(grants, grant{"CREATE TEMPORARY TABLE", "*.*", "to use input(), for defaults and transforms"})
	}
	for _, t := range sh.keepers() {
		grants = append(grants, t.grants(t.name)...)
	}
	return grants
}

// stateGrants are needed where sluice's own tables are, once they exist.
func (db *DB) stateGrants(s *conn.Session, h *home) []grant {
	grants := serverGrants(s.Peer)
	for _, t := range ownTables() {
		name := db.state.name(t.Name)
		grants = append(grants, grant{"SELECT, INSERT", name.Typed(), "to keep its own records"})
		grants = append(grants, h.grants(name)...)
	}
	return grants
}

// checkGrants reports each grant that is missing. It costs one query if none is.
func checkGrants(ctx context.Context, s *conn.Session, r *report, grants []grant) error {
	has := func(grants ...grant) (granted bool, err error) {
		err = s.Beside(ctx, func(s *conn.Session) error {
			return s.Scan(ctx, "CHECK GRANT "+quote.List(grants, grant.sql), &granted)
		})
		return granted, err
	}
	all, err := has(grants...)
	if fault.HasCode(err, proto.ErrSyntaxError) {
		r.add("grants", OK, "", "not checked, since ClickHouse %s has no CHECK GRANT: a missing grant shows when it is first needed", s.Peer.Version)
		return nil
	}
	user := s.Dialer.Options.Auth.Username
	for i := 0; err == nil && !all && i < len(grants); i++ {
		var granted bool
		if granted, err = has(grants[i]); err == nil && !granted {
			r.add("grants", Unsafe, "GRANT "+grants[i].sql()+" TO "+quote.Typed(user), "the user %s lacks %s, which sluice needs %s", user, grants[i].sql(), grants[i].reason)
		}
	}
	r.pass("grants", "the user %s has the grants that it needs", user)
	return err
}
