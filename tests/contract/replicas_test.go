//go:build clusters

package contract_test

import (
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"sluice/dedup"
	"sluice/handler"
	"sluice/infra/clickhouse"
	"sluice/offsets"
	"sluice/tests/contract"
	"sluice/tests/testbed"
)

// replicas is a target with a view on each replica of a shard, and sluice's own tables.
type replicas struct {
	*testing.T
	shard testbed.Shard
	dbs   testbed.Copies
}

func replicatedTables() []string {
	const window = " SETTINGS replicated_deduplication_window_seconds = 604800"
	return []string{
		"CREATE TABLE events (n Int64, _topic String, _partition Int32, _offset Int64, _batch UInt64) ENGINE = " +
			testbed.ReplicatedEngine("MergeTree", "events") + " ORDER BY n" + window,
	}
}

func newReplicas(t *testing.T, shard testbed.Shard) *replicas {
	t.Helper()
	for _, r := range shard {
		r.AwaitActive(t)
	}
	r := &replicas{T: t, shard: shard, dbs: shard.Database(t, testbed.Unique("test"), replicatedTables()...)}
	store := r.open(r.dbs.Addrs()...).Store()
	r.patiently(func() error { return store.Prepare(t.Context()) })
	r.dbs[0].AwaitReplicas(t, "sluice_offsets", len(shard))
	return r
}

// at gives a worker that knows only one replica.
func (r *replicas) at(replica int) *clickhouse.DB { return r.open(r.shard[replica].Addr) }

func (r *replicas) open(addrs ...string) *clickhouse.DB {
	db, err := clickhouse.Open(clickhouse.Config{DSN: r.dbs[0].DSNVia(addrs...), Table: "events"}, "p", nil)
	require.NoError(r, err)
	r.Cleanup(func() { require.NoError(r, db.Close()) })
	return db
}

// patiently repeats a call while ClickHouse is away, as a worker does.
func (r *replicas) patiently(call func() error) {
	r.Helper()
	testbed.Eventually(r, "ClickHouse to answer", func() bool {
		err := call()
		if err != nil {
			_ = r.away(err)
		}
		return err == nil
	})
}

func (r *replicas) away(err error) error {
	r.Helper()
	var away *handler.AwayError
	require.ErrorAs(r, err, &away)
	return err
}

func (r *replicas) read(db *clickhouse.DB) (snapshot handler.Snapshot) {
	r.Helper()
	r.patiently(func() (err error) {
		snapshot, err = db.Store().Read(r.Context())
		return err
	})
	return snapshot
}

// says is what a state holds, which must be one whole write.
func (r *replicas) says(db *clickhouse.DB) string {
	r.Helper()
	rows := r.read(db).Rows
	require.Len(r, rows, 1)
	return rows[0].Data
}

var writeIDs atomic.Uint64

func swapAfter(read handler.Snapshot, data string) handler.Swap {
	seq, after := offsets.Top(read.Rows)
	return handler.Swap{
		After: after, Expires: read.Now.Add(testbed.Patience), Token: dedup.SwapToken("p", after, seq+1),
		Rows: []offsets.Row{{Partition: -1, Seq: seq + 1, WriteID: writeIDs.Add(1), RowCount: 1, Version: 1, Kind: offsets.KindPipeline, Data: data}},
	}
}

// write swaps, and does not read back.
func (r *replicas) write(db *clickhouse.DB, data string) {
	r.Helper()
	swap := swapAfter(r.read(db), data)
	r.patiently(func() error { return db.Store().Swap(r.Context(), swap) })
}

// kill ends a replica, and waits until Keeper has noticed.
func (r *replicas) kill(replica, witness int) {
	r.Helper()
	r.shard[replica].Kill(r)
	r.dbs[witness].AwaitReplicas(r, "events", len(r.shard)-1)
}

func (r *replicas) revive(replica int) {
	r.Helper()
	r.shard[replica].Start(r)
	r.shard[replica].AwaitActive(r)
}

func (r *replicas) openQuorums(replica int, table string) int64 {
	root := r.dbs[replica].Value(r, "SELECT zookeeper_path FROM system.replicas WHERE database = currentDatabase() AND table = '"+table+"'")
	return r.dbs[replica].Int(r, "SELECT count() FROM system.zookeeper WHERE path = '"+root+"/quorum/parallel'")
}

func TestTheStateOnTwoReplicas(t *testing.T) {
	t.Parallel()
	shard := testbed.StartKeeper(t).StartShard(t, "1", 2, testbed.ClickHouseOptions{})

	t.Run("of swaps that race at both replicas, one passes", func(t *testing.T) {
		r := newReplicas(t, shard)
		r.dbs.Exec(t, "SYSTEM STOP MERGES sluice_offsets")
		workers := []*clickhouse.DB{r.at(0), r.at(1), r.at(0), r.at(1)}
		for round := range 5 {
			var racers errgroup.Group
			var swaps []handler.Swap
			told := make(chan string, len(workers))
			for i, db := range workers {
				swaps = append(swaps, swapAfter(r.read(db), fmt.Sprint(round, i)))
				swaps[i].Passed = func() { told <- fmt.Sprint(round, i) }
			}
			for i, db := range workers {
				racers.Go(func() error { return db.Store().Swap(t.Context(), swaps[i]) })
			}
			require.NoError(t, racers.Wait())
			require.Equal(t, r.says(workers[0]), r.says(workers[1]))
			// The winner is not told where its quorum was slow.
			for len(told) > 0 {
				require.Equal(t, r.says(workers[0]), <-told)
			}
		}
		require.Empty(t, r.dbs[0].Ints(t, "SELECT seq FROM sluice_offsets GROUP BY seq HAVING count() > 1"))
		require.EqualValues(t, 5, r.dbs[0].Int(t, "SELECT uniqExact(data) FROM sluice_offsets"))
	})

	t.Run("a read costs Keeper no more after many swaps", func(t *testing.T) {
		r := newReplicas(t, shard)
		r.dbs.Exec(t, "SYSTEM STOP MERGES sluice_offsets")
		db := r.at(0)
		var sent atomic.Int64
		shard[0].ToKeeper.Watch(func(request []byte) { sent.Add(int64(len(request))) })
		defer shard[0].ToKeeper.Watch(nil)
		requests := func(swaps int) int64 {
			for range swaps {
				r.write(db, "any")
			}
			r.dbs.Sync(t, "sluice_offsets")
			// The replica has work of its own with Keeper, so the least of some counts.
			least := int64(math.MaxInt64)
			for range 5 {
				before := sent.Load()
				r.read(db)
				least = min(least, sent.Load()-before)
			}
			return least
		}
		few := requests(2)
		require.Positive(t, few)
		require.Less(t, requests(40), 2*few)
	})

	t.Run("a replica that lags holds up one write, and no more", func(t *testing.T) {
		r := newReplicas(t, shard)
		a := r.at(0)
		r.dbs[1].Exec(t, "SYSTEM STOP FETCHES sluice_offsets")
		for _, data := range []string{"first", "second", "third"} {
			r.write(a, data)
			require.Equal(t, data, r.says(a))
		}
		require.EqualValues(t, 1, r.openQuorums(0, "sluice_offsets"))
		_, err := r.at(1).Store().Read(t.Context())
		require.ErrorContains(t, r.away(err), "is behind")
		require.Equal(t, "third", r.says(r.open(shard[1].Addr, shard[0].Addr)))
		r.dbs[1].Exec(t, "SYSTEM START FETCHES sluice_offsets")
		require.Equal(t, "third", r.says(r.at(1)))
	})

	t.Run("a write that only the dead replica had is rolled back, and stays so", func(t *testing.T) {
		r := newReplicas(t, shard)
		a, b := r.at(0), r.at(1)
		r.write(a, "both have it")
		require.Equal(t, "both have it", r.says(b))
		r.dbs[1].Exec(t, "SYSTEM STOP FETCHES sluice_offsets")
		open := swapAfter(r.read(a), "open")
		open.Passed = func() { t.Error("a write whose quorum is open was said to have passed") }
		require.NoError(t, a.Store().Swap(t.Context(), open))
		// A merge keeps the rows of a part that is rolled back.
		r.dbs[0].Exec(t, "OPTIMIZE TABLE sluice_offsets FINAL SETTINGS alter_sync = 1")
		r.kill(0, 1)
		r.dbs[1].Exec(t, "SYSTEM START FETCHES sluice_offsets")
		require.Equal(t, "both have it", r.says(b))
		r.write(b, "alone")
		require.Equal(t, "alone", r.says(b))

		r.dbs[1].Exec(t, "SYSTEM STOP MERGES sluice_offsets")
		r.revive(0)
		r.dbs[0].Exec(t, "SYSTEM STOP MERGES sluice_offsets")
		require.Equal(t, []string{"alone", "alone"}, []string{r.says(a), r.says(b)})
	})

	t.Run("an open write is believed once it is written over, and then the other replica, left alone, waits", func(t *testing.T) {
		r := newReplicas(t, shard)
		a, b := r.at(0), r.at(1)
		r.write(a, "both have it")
		r.dbs[1].Exec(t, "SYSTEM STOP FETCHES sluice_offsets")
		require.NoError(t, a.Store().Swap(t.Context(), swapAfter(r.read(a), "open")))
		r.kill(1, 0)
		require.Equal(t, "open", r.says(a))

		shard[0].Kill(t)
		r.revive(1)
		r.dbs[1].AwaitReplicas(t, "sluice_offsets", 1)
		_, err := b.Store().Read(t.Context())
		require.ErrorContains(t, r.away(err), "only a replica which is down may have (1-r1)")
		r.revive(0)
		require.Equal(t, []string{"open", "open"}, []string{r.says(b), r.says(a)})
	})
}

// replicatedServer is a contract.Server of true replicas. Each new worker prefers another.
type replicatedServer struct {
	*server
	copies testbed.Copies
}

func (s replicatedServer) Worker() contract.Ports {
	defer slices.Reverse(s.addrs)
	return s.server.Worker()
}

func (s replicatedServer) sync() {
	s.copies.Sync(s.t, s.db.Strings(s.t, "SELECT table FROM system.replicas WHERE database = currentDatabase()")...)
}

func (s replicatedServer) Stored() [][]int64 {
	s.sync()
	return s.server.Stored()
}

func (s replicatedServer) Entries() []uint64 {
	s.sync()
	return s.server.Entries()
}

func TestRealReplicas(t *testing.T) {
	t.Parallel()
	shard := testbed.StartKeeper(t).StartShard(t, "1", 2, testbed.ClickHouseOptions{})
	contract.RunReplicated(t, func(t *testing.T, setup contract.Setup, body func(contract.Server)) {
		t.Helper()
		copies := shard.Database(t, testbed.Unique("test"), tables(setup, "replicated", func(family, table string) string { return testbed.ReplicatedEngine(family, table) })...)
		defer copies.Exec(t, "DROP DATABASE "+copies[0].Name)
		body(replicatedServer{&server{t: t, db: copies[0], setup: setup, addrs: copies.Addrs()}, copies})
	})
}
