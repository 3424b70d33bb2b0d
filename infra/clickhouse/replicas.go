package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/sethvargo/go-retry"

	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/quote"
	"sluice/offsets"
)

// What a shard's replicas add to a gauge, and to the settling of a batch.

// unfetched is the key, among a gauge's counters, of the blocks that the replica has yet to fetch.
const unfetched = "unfetched blocks"

// progress is how far one replica of a table has come.
type progress struct{ unfetched, lost uint64 }

// follow reads the progress of the replicated tables. It waits for no fetch, since a replica that
// is down may hold parts that no other has. It gives nil if the number of replicas has changed.
func (sh *shape) follow(ctx context.Context, s *conn.Session) (map[quote.Table]progress, error) {
	found := map[quote.Table]progress{}
	var followed, altering []*table
	for _, t := range sh.keepers() {
		if t.path != "" {
			followed = append(followed, t)
		} else if err := t.sync(ctx, s, t.name, s.Dialer.Timeout); err != nil {
			return nil, err
		}
	}
	if len(followed) == 0 {
		return found, nil
	}
	same := true
	err := s.Query(ctx, conn.Query{SQL: "SELECT database, table, toUInt64(if(is_readonly OR is_session_expired, 0, total_replicas)), " +
		"toUInt64(inserts_in_queue + greatest(0, log_max_index + 1 - log_pointer) * (log_max_index > 0)), toUInt64(lost_part_count), " +
		"queue_size > inserts_in_queue + merges_in_queue + part_mutations_in_queue " +
		"FROM system.replicas WHERE " + among(namesOf(followed), "table")}, func(row conn.Row) error {
		var name quote.Table
		var p progress
		var replicas uint64
		var queued bool
		if err := row.Scan(&name.Database, &name.Name, &replicas, &p.unfetched, &p.lost, &queued); err != nil {
			return err
		}
		if replicas == 0 {
			return fault.Away("%s on %s is not connected to Keeper", name, s.Address)
		}
		t := sh.find(name)
		found[name], same = p, same && replicas == t.replicas
		if queued {
			altering = append(altering, t)
		}
		return nil
	})
	if err != nil || !same {
		return nil, err
	}
	for _, t := range altering {
		var behind bool
		err := s.Scan(ctx, "SELECT version > (SELECT metadata_version FROM system.tables WHERE "+t.name.Where("name")+")"+t.nodes(t.root)+" AND name = 'metadata'", &behind)
		if err == nil && behind {
			err = fault.Away("an ALTER of %s has not reached %s yet", t.name, s.Address)
		}
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// agreed narrows a reading's windows to the least that any replica was last seen to have: a
// table's settings are not replicated, and each replica trims the shared tokens by its own.
// It also reports parts that the replicas have given up for lost.
func (l *localTable) agreed(r *reading) *reading {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, p := range r.progress {
		before, known := l.lost[name]
		if known && p.lost > before {
			l.target.log.Error("ClickHouse has lost parts for good, and with them rows that it had acknowledged. To find which, run: sluice audit",
				"table", name.String(), "parts", p.lost-before)
		}
		l.lost[name] = p.lost
	}
	narrowed := *r
	narrowed.gauge.Windows = slices.Clone(r.gauge.Windows)
	for _, other := range l.last {
		if !r.replicated || other.id != r.id || other.peer.UUID == r.peer.UUID {
			continue
		}
		for _, f := range other.findings {
			if f.Check == "window" && f.Level == Unsafe {
				f.Message = "on the replica " + f.Server + ", " + f.Message
				narrowed.elsewhere = append(narrowed.elsewhere, f)
			}
		}
		for i := range narrowed.gauge.Windows {
			w := &narrowed.gauge.Windows[i]
			if j := slices.IndexFunc(other.gauge.Windows, func(o offsets.Window) bool { return o.ID == w.ID }); j >= 0 {
				w.Blocks, w.Seconds = min(w.Blocks, other.gauge.Windows[j].Blocks), min(w.Seconds, other.gauge.Windows[j].Seconds)
			}
		}
	}
	return &narrowed
}

// sighted is how many of the table's servers to ask behind an address: all, if it is a load balancer's.
func (r replication) sighted(srv *conn.Server) int {
	if srv.Balanced() {
		return max(1, int(r.replicas))
	}
	return 1
}

// replication is that of the table that names the shard. It is zero unless all are replicated.
func (sh *shape) replication() replication {
	if !sh.replicated {
		return replication{}
	}
	return sh.keepers()[0].replication
}

// activity says, by name, which of the table's replicas Keeper shows as active.
func (r replication) activity(ctx context.Context, s *conn.Session) (map[string]bool, error) {
	var states map[string]uint8
	err := s.Scan(ctx, "SELECT replica_is_active FROM system.replicas WHERE "+r.table.Where("table"), &states)
	active := map[string]bool{}
	for name, state := range states {
		active[name] = state != 0
	}
	return active, err
}

func (r replication) replicaName() string { return path.Base(r.path) }

// awaitQuorums waits until each part whose quorum is open has reached it, or was rolled back.
// Till then the server calls a replay a duplicate, of rows that may yet go.
func (sh *shape) awaitQuorums(ctx context.Context, s *conn.Session) error {
	for _, t := range sh.keepers() {
		if t.path == "" {
			continue
		}
		var open map[string]uint64
		err := retry.Do(context.WithoutCancel(ctx), retry.WithMaxRetries(20, retry.NewConstant(100*time.Millisecond)), func(context.Context) error {
			if t.unreadable {
				return t.sync(ctx, s, t.name, s.Dialer.Timeout)
			}
			st, err := t.stand(ctx, s, nil)
			if open == nil {
				open = st.open
			}
			maps.DeleteFunc(open, func(name string, _ uint64) bool { return st.open[name] == 0 })
			if err != nil || len(open) == 0 {
				return err
			}
			return retry.RetryableError(fault.Away("too few replicas hold the part %s of %s, which may yet be rolled back", slices.Min(slices.Collect(maps.Keys(open))), t.name))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// doubt says what any replica shows against the tokens that were sent since a gauge, or "".
// Reading them all also brings their windows up to date for the next gauge.
func (l *localTable) doubt(ctx context.Context, group replication, then offsets.Gauge) (string, error) {
	if err := l.use(ctx, func(s *conn.Session, r *reading) error { return r.awaitQuorums(ctx, s) }); err != nil {
		return "", err
	}
	reasons := make([]string, len(l.replicas))
	err := conn.UnlessSomeAnswered(l.replicas.VisitEach(ctx, group.sighted, func(i int, s *conn.Session) error {
		r, err := l.read(ctx, s)
		if err != nil {
			return err
		}
		reason, err := r.replicaDoubt(ctx, s, then)
		if err == nil {
			reasons[i] = cmp.Or(reasons[i], reason)
		}
		return err
	}))
	return cmp.Or(reasons...), err
}

// replicaDoubt says what one replica shows against the tokens that were sent since a gauge, or "".
func (sh *shape) replicaDoubt(ctx context.Context, s *conn.Session, then offsets.Gauge) (string, error) {
	for _, t := range sh.keepers() {
		i := slices.IndexFunc(then.Definitions, func(d offsets.Definition) bool { return d.Table == t.name.String() })
		// A change of its columns has a version, and is judged by that. One of its settings has only a time.
		if t.path != "" && i >= 0 && then.Definitions[i].Server != digest(sh.peer.UUID) && then.Definitions[i].Version == t.metadataVersion && t.modified > then.Now.Unix() {
			return fmt.Sprintf("%s was altered on the replica %s, which trims the tokens of all by its own settings", t.name, s.Address), nil
		}
		part, err := t.mergedAndFailed(ctx, s, then.Now)
		if err != nil || part != "" {
			return fmt.Sprintf("the part %s of %s was rolled back with its token, but a replica had merged its rows, and brings them back", part, t.name), err
		}
	}
	return "", nil
}

// mergedAndFailed names a part that was rolled back since a time, after a replica had merged it into another.
func (r replication) mergedAndFailed(ctx context.Context, s *conn.Session, since time.Time) (string, error) {
	if r.path == "" {
		return "", nil
	}
	made := func(sql string) (map[string]time.Time, error) {
		times := map[string]time.Time{}
		return times, s.Query(ctx, conn.Query{SQL: "SELECT name, ctime" + sql + " AND ctime >= " + Instant(since.Add(-2*time.Second))}, func(row conn.Row) error {
			var name string
			var at time.Time
			err := row.Scan(&name, &at)
			// A part's first holder made it, and the others fetched it later.
			if first, seen := times[name]; !seen || at.Before(first) {
				times[name] = at
			}
			return err
		})
	}
	failed, err := made(r.nodes(r.root + "/quorum/failed_parts"))
	if err != nil || len(failed) == 0 {
		return "", err
	}
	lists, err := s.Texts(ctx, conn.Query{SQL: "SELECT concat(path, '/', name, '/parts')" + r.nodes(r.root+"/replicas")})
	if err != nil || len(lists) == 0 {
		return "", err
	}
	held, err := made(r.nodes(lists...))
	for part, failedAt := range failed {
		for merged, at := range held {
			if merged != part && covers(merged, part) && at.Before(failedAt) {
				return part, err
			}
		}
	}
	return "", err
}
