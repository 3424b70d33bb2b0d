//go:build clusters

package cluster

import (
	"strings"
	"testing"

	"sluice/tests/testbed"
)

// replicated is a pipeline into shards of true replicas. Its table has a view, so that only receipts and tokens keep it right.
type replicated struct {
	*rig
	servers []testbed.Shard
	shards  []testbed.Copies
}

func replicatedTables() []string {
	const window = " SETTINGS replicated_deduplication_window_seconds = 604800"
	return []string{
		"CREATE TABLE events (id Int64) ENGINE = " + testbed.ReplicatedEngine("MergeTree", "events") + " ORDER BY id" + window,
		"CREATE TABLE copies (id Int64) ENGINE = " + testbed.ReplicatedEngine("MergeTree", "copies") + " ORDER BY id" + window,
		"CREATE MATERIALIZED VIEW copy TO copies AS SELECT id FROM events",
	}
}

func newReplicated(t *testing.T, servers ...testbed.Shard) *replicated {
	t.Helper()
	r := &replicated{servers: servers}
	name := testbed.Unique("test")
	var layout []string
	for _, shard := range servers {
		for _, replica := range shard {
			replica.AwaitActive(t)
		}
		copies := shard.Database(t, name, replicatedTables()...)
		r.shards, layout = append(r.shards, copies), append(layout, strings.Join(copies.Addrs(), ","))
	}
	r.rig = newRig(t, testbed.Settings{"CLICKHOUSE_DSN": r.shards[0].DSN()})
	if len(servers) > 1 {
		r.settings = r.settings.With(testbed.Settings{"SHARDS": strings.Join(layout, ";"), "SHARD_KEY": "id"})
	}
	return r
}

// beside makes the same database on another shard.
func (r *replicated) beside(shard testbed.Shard) testbed.Copies {
	return shard.Database(r.t, r.shards[0][0].Name, replicatedTables()...)
}

// verifyCopies requires that the shards hold each id once between them, on each replica and in the view's target.
func (r *replicated) verifyCopies(shards ...testbed.Copies) {
	r.t.Helper()
	for replica := range shards[0] {
		var dbs []*testbed.Database
		for _, copies := range shards {
			copies.Sync(r.t, "events", "copies")
			dbs = append(dbs, copies[replica])
		}
		r.verify("events", dbs...)
		r.verify("copies", dbs...)
	}
}
