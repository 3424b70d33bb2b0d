package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// shards is a database of one name on each server of a cluster, with a proxy before each.
type shards struct {
	*rig
	dbs     []*testbed.Database
	proxies []*testbed.Proxy
}

const window = " SETTINGS non_replicated_deduplication_window = 1000"

// newShards gives each shard a table with a view, so that nothing but tokens keeps it right.
func newShards(t *testing.T, servers []*testbed.ClickHouse) *shards {
	t.Helper()
	t.Parallel()
	s := &shards{}
	name := testbed.Unique("test")
	for _, server := range servers {
		db := server.NamedDatabase(t, name)
		db.Exec(t, "CREATE TABLE events (id Int64) ENGINE = MergeTree ORDER BY id"+window,
			"CREATE MATERIALIZED VIEW copies ENGINE = MergeTree ORDER BY id"+window+" AS SELECT id FROM events")
		s.dbs, s.proxies = append(s.dbs, db), append(s.proxies, testbed.StartProxy(t, server.Addr))
	}
	s.rig = newRig(t, testbed.Settings{"CLICKHOUSE_DSN": s.dbs[0].DSN(), "SHARD_KEY": "id"})
	return s
}

// via spells SLUICE_SHARDS for these shards' proxies.
func (s *shards) via(order ...int) testbed.Settings {
	var addresses []string
	for _, i := range order {
		addresses = append(addresses, s.proxies[i].Addr)
	}
	return testbed.Settings{"SHARDS": strings.Join(addresses, ";")}
}

func (s *shards) count(shard int) int64 { return s.dbs[shard].Int(s.t, "SELECT count() FROM copies") }

// placed requires that each id is once in the table and the view's, on the shard that it should be.
func (s *shards) placed(shardOf func(id int64) int64) {
	s.t.Helper()
	for i, db := range s.dbs {
		want := slices.DeleteFunc(slices.Clone(s.ids), func(id int64) bool { return shardOf(id) != int64(i) })
		for _, table := range []string{"events", "copies"} {
			testbed.RequireSame(s.t, fmt.Sprint(table, " on shard ", i), want, db.Ints(s.t, "SELECT id FROM "+table))
		}
	}
}

// halfLanded leaves a batch of 20 rows pending, which shard 0 has taken and shard 1 has not.
func (s *shards) halfLanded() {
	s.t.Helper()
	s.send(20)
	held := make(chan struct{})
	s.proxies[1].Set(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeData, Do: func() { <-held }})
	defer close(held)
	worker := testbed.StartSluice(s.t, s.settings.With(s.via(0, 1)).With(testbed.Settings{"BATCH_ROWS": "20", "BATCH_INTERVAL": "1m"}))
	worker.Await(s.t, "one shard to have its share", func() bool { return s.count(0) == 10 })
	worker.Kill()
	require.Zero(s.t, s.count(1))
}

func TestShards(t *testing.T) {
	t.Parallel()
	servers := testbed.StartCluster(t, "three", 3)

	t.Run("a batch that landed on one shard is finished after a shard was put in front", func(t *testing.T) {
		s := newShards(t, servers)
		s.halfLanded()
		s.send(30)
		s.sluice(0, s.via(2, 0, 1), "run")
		s.placed(func(id int64) int64 {
			if id < 20 {
				return id % 2
			}
			return (id + 2) % 3
		})
	})

	t.Run("a batch whose shard is gone halts until that is back", func(t *testing.T) {
		s := newShards(t, servers)
		s.halfLanded()
		require.Contains(t, s.sluice(3, s.via(0, 2), "run"), "shard")
		s.sluice(0, s.via(0, 1), "run")
		s.placed(func(id int64) int64 { return id % 2 })
	})

	t.Run("a shard that is down stalls the pipeline and loses nothing", func(t *testing.T) {
		s := newShards(t, servers)
		worker := testbed.StartSluice(t, s.settings.With(s.via(0, 1, 2)))
		s.send(30)
		worker.Await(t, "the first rows", s.caughtUp)
		down := s.proxies[2].Set(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeDataReply, Do: s.proxies[2].Refuse})
		s.send(30)
		<-down
		s.send(30)
		worker.AwaitLog(t, s.proxies[2].Addr)
		require.False(t, s.caughtUp())

		s.proxies[2].Restore()
		worker.Await(t, "all rows", s.caughtUp)
		require.Equal(t, 0, worker.Stop(t).Code)
		s.placed(func(id int64) int64 { return id % 3 })
	})

	t.Run("a shard's second address takes over in mid-batch", func(t *testing.T) {
		s := newShards(t, servers)
		spare := testbed.StartProxy(t, servers[1].Addr)
		down := s.proxies[1].Set(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeDataReply, Do: s.proxies[1].Refuse})
		s.send(30)
		s.sluice(0, testbed.Settings{"SHARDS": testbed.FreeAddr() + "," + s.proxies[0].Addr + ";" + s.proxies[1].Addr + "," + spare.Addr}, "run")
		<-down
		s.placed(func(id int64) int64 { return id % 2 })
	})

	t.Run("a cluster gives the layout, and doctor mends each shard", func(t *testing.T) {
		s := newShards(t, servers)
		cluster := testbed.Settings{"CLUSTER": "three"}
		s.dbs[2].Exec(t, "ALTER TABLE events RESET SETTING non_replicated_deduplication_window")
		s.send(30)
		require.Contains(t, s.sluice(2, cluster, "run"), "on "+servers[2].Addr+" run: ALTER TABLE")
		s.sluice(0, cluster, "doctor", "--fix")
		s.sluice(0, cluster, "run")
		s.placed(func(id int64) int64 { return id % 3 })
	})

	t.Run("a Distributed table is followed, and gets new columns with its shards", func(t *testing.T) {
		s := newShards(t, servers)
		for _, db := range s.dbs {
			db.Exec(t, "CREATE TABLE control AS events")
		}
		s.dbs[0].Exec(t, "CREATE TABLE everywhere AS events ENGINE = Distributed(three, currentDatabase(), events, cityHash64(id))",
			"INSERT INTO FUNCTION cluster(three, currentDatabase(), control, cityHash64(id)) SELECT number FROM numbers(31) SETTINGS distributed_foreground_insert = 1")
		s.send(30)
		s.topic.Send(t, `{"id":30,"note":"new"}`)
		s.sluice(0, testbed.Settings{"TABLE": "everywhere", "SHARD_KEY": "", "NEW_COLUMNS": "true"}, "run")
		for _, db := range s.dbs {
			testbed.RequireSame(t, "a shard", db.Ints(t, "SELECT id FROM control"), db.Ints(t, "SELECT id FROM events"))
		}
		require.Equal(t, []int64{30}, s.dbs[0].Ints(t, "SELECT id FROM everywhere WHERE note = 'new'"))
	})

	t.Run("a wrong layout is refused", func(t *testing.T) {
		s := newShards(t, servers)
		s.dbs[0].Exec(t, "CREATE TABLE odd AS events ENGINE = Distributed(three, currentDatabase(), events, toUInt64(sqrt(id)))")
		s.send(3)
		for want, more := range map[string]testbed.Settings{
			`has no cluster "tree"`:       {"CLUSTER": "tree"},
			"the same table on both":      {"SHARDS": servers[0].Addr + ";" + s.proxies[0].Addr},
			"a different table on each":   {"SHARDS": servers[0].Addr + "," + servers[1].Addr},
			"sqrt(id)":                    {"TABLE": "odd", "SHARD_KEY": ""},
			"list the same shards":        s.via(0, 1).With(testbed.Settings{"TABLE": "odd"}),
			`is distributed over "three"`: {"TABLE": "odd", "CLUSTER": "other"},
		} {
			require.Contains(t, s.sluice(2, more, "run"), want)
		}
		s.ids = nil
		s.verify("events", s.dbs...)
	})
}
