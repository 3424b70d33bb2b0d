//go:build clusters

package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// The mended mapping changes each row's shard key, so that its new row and its old one are on different shards.
func TestRepairAndForgetOnShardsOfReplicas(t *testing.T) {
	t.Parallel()
	keeper, name := testbed.StartKeeper(t), testbed.Unique("test")
	const columns = "(id Int64, k Int64, _topic String, _partition Int32, _offset Int64, _row UInt32, _batch UInt64)"
	var dbs [2][]*testbed.Database
	var addresses [2][]string
	var last *testbed.Replica
	for shard := range dbs {
		for _, replica := range keeper.StartShard(t, fmt.Sprint(shard), 2, testbed.ClickHouseOptions{}) {
			last = replica
			db := replica.NamedDatabase(t, name)
			for _, table := range []string{"events", "copies"} {
				db.Exec(t, fmt.Sprintf("CREATE TABLE %s %s ENGINE = ReplicatedMergeTree('/%s/{shard}/%[1]s', '{replica}') ORDER BY id", table, columns, name))
			}
			db.Exec(t, "CREATE MATERIALIZED VIEW to_copies TO copies AS SELECT * FROM events")
			dbs[shard], addresses[shard] = append(dbs[shard], db), append(addresses[shard], replica.Addr)
		}
	}
	proxy := testbed.StartProxy(t, addresses[1][0])
	addresses[1][0] = proxy.Addr
	r := newRig(t, testbed.Settings{
		"CLICKHOUSE_DSN": dbs[0][0].DSNVia(addresses[0]...), "SHARD_KEY": "k", "COLUMN_PATHS": "k=absent",
		"SHARDS": strings.Join(addresses[0], ",") + ";" + strings.Join(addresses[1], ","),
	})
	everywhere := func() {
		t.Helper()
		for _, table := range []string{"events", "copies"} {
			for replica := range 2 {
				for shard := range dbs {
					dbs[shard][replica].Exec(t, "SYSTEM SYNC REPLICA "+table+" LIGHTWEIGHT")
					require.Zero(t, dbs[shard][replica].Int(t, fmt.Sprintf("SELECT count() FROM %s WHERE k != id OR k %% 2 != %d", table, shard)))
				}
				r.verify(table, dbs[0][replica], dbs[1][replica])
			}
		}
	}
	r.send(40)
	r.sluice(0, nil, "run")

	r.settings = r.settings.With(testbed.Settings{"COLUMN_PATHS": "k=id"})
	worker := testbed.StartSluice(t, r.settings)
	started := make(chan *testbed.Process, 1)
	proxy.Set(testbed.Trap{Pattern: `_batch FROM \S*copies`, Do: func() { (<-started).Kill() }})
	reload := testbed.StartSluice(t, r.settings, "reload", "--from", "earliest", "--yes")
	started <- reload
	require.Equal(t, -1, reload.Wait(t).Code)
	r.send(10)
	r.sluice(0, nil, "reload", "--from", "earliest", "--yes")
	worker.Await(t, "a lag of 0", r.caughtUp)
	require.Zero(t, worker.Stop(t).Code)
	everywhere()

	dbs[0][1].Exec(t, "ALTER TABLE events DELETE WHERE id = 4 SETTINGS mutations_sync = 2", "INSERT INTO events SELECT * FROM events WHERE id = 6")
	dbs[1][0].Exec(t, "INSERT INTO events SELECT * FROM events WHERE id = 9")
	dbs[0][0].Exec(t, "INSERT INTO events SELECT * FROM remote('"+dbs[1][1].Server.Addr+"', "+name+".events) WHERE id = 7")
	// A replica that is down removes its old rows when it returns.
	last.Kill(t)
	require.Contains(t, r.sluice(0, nil, "audit", "--fix", "--yes"), "No difference.")
	last.Start(t)
	testbed.Eventually(t, "the replica to catch up", func() bool {
		_, err := dbs[1][1].Try("SYSTEM SYNC REPLICA events")
		_, viewErr := dbs[1][1].Try("SYSTEM SYNC REPLICA copies")
		return err == nil && viewErr == nil && dbs[1][1].Int(t, "SELECT count() FROM system.mutations WHERE NOT is_done") == 0
	})
	everywhere()

	r.sluice(0, nil, "forget", "--yes")
	for _, db := range dbs[0] {
		require.Zero(t, db.Int(t, "SELECT count() FROM sluice_offsets"))
	}
}
