//go:build clusters

package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// through puts a proxy before each replica of the first shard.
func (r *replicated) through() []*testbed.Proxy {
	var proxies []*testbed.Proxy
	var addrs []string
	for _, replica := range r.servers[0] {
		proxies = append(proxies, testbed.StartProxy(r.t, replica.Addr))
		addrs = append(addrs, proxies[len(proxies)-1].Addr)
	}
	r.settings["CLICKHOUSE_DSN"] = r.shards[0][0].DSNVia(addrs...)
	return proxies
}

// start starts a worker, and waits until it has loaded something. Its deadline is past all patience, so it cannot wait that out.
func (r *replicated) start() *testbed.Process {
	r.t.Helper()
	worker := testbed.StartSluice(r.t, r.settings.With(testbed.Settings{"INSERT_DEADLINE": "10m", "CLICKHOUSE_TIMEOUT": "10m"}))
	r.load(worker)
	return worker
}

func (r *replicated) load(worker *testbed.Process) {
	r.t.Helper()
	r.send(20)
	worker.Await(r.t, "a lag of 0", r.caughtUp)
}

// pending leaves a batch pending, by killing its worker at a moment of its insert through a proxy.
func (r *replicated) pending(proxy *testbed.Proxy, at testbed.Moment) {
	r.t.Helper()
	r.send(20)
	workers := make(chan *testbed.Process, 1)
	killed := proxy.Set(testbed.Trap{Pattern: rowsQuery, At: at, Do: func() { (<-workers).Kill() }})
	workers <- testbed.StartSluice(r.t, r.settings.With(testbed.Settings{"BATCH_ROWS": "20", "BATCH_INTERVAL": "1m"}))
	r.await(killed)
}

func (r *replicated) await(sprung <-chan struct{}) {
	r.t.Helper()
	select {
	case <-sprung:
	case <-time.After(testbed.Patience):
		r.t.Fatal("no insert came")
	}
}

// resumes logs how soon loading goes on, once Keeper has noticed that a replica is gone.
func (r *replicated) resumes(worker *testbed.Process, survivor *testbed.Database, active int) {
	r.t.Helper()
	survivor.AwaitReplicas(r.t, "events", active)
	noticed := time.Now()
	r.load(worker)
	r.t.Logf("loading went on %s after Keeper noticed", time.Since(noticed).Round(100*time.Millisecond))
	r.load(worker)
}

func TestOneOfTwoReplicasFails(t *testing.T) {
	t.Parallel()
	shard := testbed.StartKeeper(t).StartShard(t, "1", 2, testbed.ClickHouseOptions{})
	for name, c := range map[string]struct{ fail, mend func(testbed.TB) }{
		"killed": {shard[0].Kill, shard[0].Start},
		"frozen": {shard[0].Freeze, shard[0].Thaw},
	} {
		t.Run(name+", with parts that the other lacks", func(t *testing.T) {
			r := newReplicated(t, shard)
			dbs, proxies := r.shards[0], r.through()
			worker := r.start()
			dbs[1].Exec(t, "SYSTEM STOP FETCHES events")
			failed := proxies[0].Set(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeDataReply, Do: func() { c.fail(t) }})
			r.send(20)
			r.await(failed)
			dbs[1].Exec(t, "SYSTEM START FETCHES events")
			r.resumes(worker, dbs[1], 1)

			c.mend(t)
			r.load(worker)
			require.Zero(t, worker.Stop(t).Code)
			r.verifyCopies(dbs)
		})
	}
}

func TestAZoneFails(t *testing.T) {
	t.Parallel()
	keeper := testbed.StartKeeper(t)
	r := newReplicated(t, keeper.StartShard(t, "1", 2, testbed.ClickHouseOptions{}), keeper.StartShard(t, "2", 2, testbed.ClickHouseOptions{}))
	// All four servers keep sluice's own tables, as after ON CLUSTER.
	r.settings["CLICKHOUSE_DSN"] = append(r.shards[0], r.shards[1]...).DSN()
	worker := r.start()
	r.shards[1][1].AwaitReplicas(t, "sluice_offsets", 4)
	r.send(20)
	for _, shard := range r.servers {
		shard[0].Kill(t)
	}
	r.resumes(worker, r.shards[1][1], 1)
	for _, shard := range r.servers {
		shard[0].Start(t)
	}
	r.load(worker)
	require.Zero(t, worker.Stop(t).Code)
	r.verifyCopies(r.shards...)
}

func TestReplicasThatDiffer(t *testing.T) {
	t.Parallel()
	keeper := testbed.StartKeeper(t)
	least := []string{
		"GRANT SHOW, SELECT, INSERT, CREATE TABLE, CREATE VIEW, SYSTEM SYNC REPLICA ON test*.*", "GRANT TABLE ENGINE ON *",
		"GRANT SELECT ON system.parts", "GRANT SELECT ON system.processes", "GRANT SELECT ON system.replicas", "GRANT SELECT ON system.replicated_merge_tree_settings",
	}
	shard := keeper.StartShard(t, "1", 2, testbed.ClickHouseOptions{Users: []testbed.User{
		{Name: "lacking", Grants: least}, {Name: "least", Grants: append(slices.Clone(least), "GRANT SELECT ON system.zookeeper")},
	}})

	t.Run("the documented grants are enough for a replay", func(t *testing.T) {
		r := newReplicated(t, shard)
		require.Contains(t, r.sluice(2, testbed.Settings{"CLICKHOUSE_USER": "lacking"}, "doctor"), "GRANT SELECT ON system.zookeeper TO lacking")
		r.settings["CLICKHOUSE_USER"] = "least"
		r.pending(r.through()[0], testbed.BeforeDataReply)
		r.sluice(0, testbed.Settings{"CLICKHOUSE_DSN": r.shards[0][1].DSN()}, "run")
		r.verifyCopies(r.shards[0])
	})

	t.Run("a load balancer, and an ALTER that has reached only one", func(t *testing.T) {
		r := newReplicated(t, shard)
		dbs := r.shards[0]
		balancer := testbed.StartProxy(t, dbs.Addrs()...)
		r.settings["CLICKHOUSE_DSN"] = dbs[0].DSNVia(balancer.Addr)
		worker := r.start()
		dbs[1].Exec(t, "SYSTEM STOP REPLICATION QUEUES events")
		dbs[0].Exec(t, "ALTER TABLE events ADD COLUMN note String SETTINGS alter_sync = 1")
		require.Regexp(t, `differs from .* in its columns: .*events.note String`, r.sluice(0, nil, "doctor"))
		var noted []int64
		for range 4 {
			balancer.Cut()
			lost := balancer.Set(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeDataReply})
			id := int64(len(r.ids))
			r.ids, noted = append(r.ids, id), append(noted, id)
			r.topic.Send(t, fmt.Sprintf(`{"id":%d,"note":"new"}`, id))
			r.await(lost)
			worker.Await(t, "a lag of 0", r.caughtUp)
		}
		require.Zero(t, worker.Stop(t).Code)
		require.NotContains(t, worker.Stderr(), "was renamed or dropped")
		dbs[1].Exec(t, "SYSTEM START REPLICATION QUEUES events")
		r.verifyCopies(dbs)
		testbed.RequireSame(t, "the notes", noted, dbs[1].Ints(t, "SELECT id FROM events WHERE note = 'new'"))
	})

	t.Run("a column that is renamed during an insert keeps its values", func(t *testing.T) {
		r := newReplicated(t, shard)
		dbs := r.shards[0]
		dbs[0].Exec(t, "ALTER TABLE events ADD COLUMN note String SETTINGS alter_sync = 2")
		proxy := r.through()[0]
		r.settings["CLICKHOUSE_DSN"] = dbs[0].DSNVia(proxy.Addr)
		worker := r.start()
		renamed := proxy.Set(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeData, Deliver: true, Do: func() {
			dbs[0].Exec(t, "ALTER TABLE events RENAME COLUMN note TO remark SETTINGS alter_sync = 2")
		}})
		id := int64(len(r.ids))
		r.ids = append(r.ids, id)
		r.topic.Send(t, fmt.Sprintf(`{"id":%d,"note":"kept"}`, id))
		r.await(renamed)
		r.load(worker)
		require.Zero(t, worker.Stop(t).Code)
		r.verifyCopies(dbs)
		for _, db := range dbs {
			require.Equal(t, []int64{id}, db.Ints(t, "SELECT id FROM events WHERE remark = 'kept'"))
		}
		require.Contains(t, worker.Stderr(), "was renamed or dropped")
		dbs[0].Exec(t, "ALTER TABLE events ADD COLUMN note String SETTINGS alter_sync = 2", "ALTER TABLE events DROP COLUMN note SETTINGS alter_sync = 2",
			"ALTER TABLE events DROP COLUMN remark SETTINGS alter_sync = 2")
	})

	t.Run("a replay on one that lags", func(t *testing.T) {
		r := newReplicated(t, shard)
		dbs := r.shards[0]
		dbs[1].Exec(t, "SYSTEM STOP FETCHES events", "SYSTEM STOP FETCHES copies")
		r.pending(r.through()[0], testbed.BeforeDataReply)
		r.sluice(0, testbed.Settings{"CLICKHOUSE_DSN": dbs[1].DSN()}, "run")
		require.True(t, r.caughtUp())
		dbs[1].Exec(t, "SYSTEM START FETCHES events", "SYSTEM START FETCHES copies")
		r.verifyCopies(dbs)
	})

	t.Run("a window that only the other has lost", func(t *testing.T) {
		r := newReplicated(t, shard)
		dbs := r.shards[0]
		r.pending(r.through()[0], testbed.BeforeData)
		time.Sleep(time.Second) // The server times an ALTER in whole seconds.
		dbs[1].Exec(t, "ALTER TABLE copies MODIFY SETTING replicated_deduplication_window = 1")
		direct := testbed.Settings{"CLICKHOUSE_DSN": dbs.DSN()}
		require.Contains(t, r.sluice(2, direct, "run"), "on the replica "+shard[1].Addr)
		require.Contains(t, r.sluice(2, direct, "doctor"), "the replica "+shard[1].Addr+" (r2) differs from")
		r.sluice(0, direct, "doctor", "--fix")
		require.Contains(t, r.sluice(3, direct, "run"), "was altered on the replica "+shard[1].Addr)
	})

	t.Run("an EXCHANGE under a batch that has landed", func(t *testing.T) {
		r := newReplicated(t, shard)
		dbs := r.shards[0]
		r.pending(r.through()[0], testbed.BeforeDataReply)
		dbs.Exec(t, strings.ReplaceAll(replicatedTables()[0], "events", "spare"))
		dbs[0].Exec(t, "INSERT INTO spare SELECT * FROM events")
		dbs.Exec(t, "DROP VIEW copy", "EXCHANGE TABLES events AND spare", replicatedTables()[2])
		r.send(20)
		r.sluice(0, nil, "run")
		r.verifyCopies(dbs)
	})

	t.Run("an EXCHANGE under a batch that has not", func(t *testing.T) {
		r := newReplicated(t, shard)
		dbs := r.shards[0]
		r.pending(r.through()[0], testbed.BeforeData)
		dbs.Exec(t, strings.ReplaceAll(replicatedTables()[0], "events", "spare"), "DROP VIEW copy", "EXCHANGE TABLES events AND spare", replicatedTables()[2])
		r.sluice(0, testbed.Settings{"ON_DOUBT": "replay"}, "run")
		r.verifyCopies(dbs)
	})

	t.Run("a third that comes under a running worker brings a quorum", func(t *testing.T) {
		r := newReplicated(t, shard)
		dbs := r.shards[0]
		worker := r.start()
		r.beside(testbed.Shard{keeper.StartReplica(t, "1", "r3", testbed.ClickHouseOptions{})})
		r.load(worker)
		require.Zero(t, worker.Stop(t).Code)
		dbs[0].Exec(t, "SYSTEM FLUSH LOGS query_log")
		quorums := dbs[0].Strings(t, "SELECT Settings['insert_quorum'] FROM system.query_log WHERE type = 'QueryFinish' AND query_kind = 'Insert' "+
			"AND has(tables, currentDatabase() || '.events') ORDER BY event_time_microseconds")
		require.Equal(t, []string{"", "auto"}, slices.Compact(quorums))
		require.Contains(t, r.sluice(0, nil, "doctor"), "the replica r3 of")
	})
}
