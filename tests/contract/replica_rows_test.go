//go:build clusters

package contract_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/coerce/json"
	"sluice/dedup"
	"sluice/handler"
	"sluice/infra/clickhouse"
	"sluice/offsets"
	"sluice/tests/testbed"
)

// batch is a pending batch of three rows, planned at a worker.
func (r *replicas) batch(db *clickhouse.DB) *offsets.Batch {
	r.Helper()
	b := &offsets.Batch{ID: 7, PlannedAt: time.Now(), Deadline: 2 * time.Second}
	r.patiently(func() error {
		probe, err := db.Target().Probe(r.Context())
		b.Attempt.Gauges, b.Attempt.StartedAt = probe.Gauges, time.Now()
		return err
	})
	return b
}

// try sends the batch's rows once.
func (r *replicas) try(db *clickhouse.DB, b *offsets.Batch, replay bool) (handler.Ack, error) {
	r.Helper()
	table, err := db.Target().Describe(r.Context())
	if err != nil {
		return handler.Ack{}, err
	}
	codec, err := coerce.NewCodec(json.Format{}, coerce.Options{})
	require.NoError(r, err)
	columns, err := codec.Fills(table.Columns)
	require.NoError(r, err)
	builder, err := codec.NewBuilder(columns)
	require.NoError(r, err)
	for n := range int64(3) {
		require.NoError(r, builder.Add([]coerce.Record{{Topic: "t", Offset: n, Value: fmt.Appendf(nil, `{"n":%d}`, n)}}))
	}
	block := builder.Result().Block
	block.Stamp(uint64(b.ID), b.PlannedAt)
	return db.Target().Insert(r.Context(), handler.Insert{
		Fence: handler.Fence{Try: handler.Try{Batch: b.ID}, Deadline: b.Deadline, Check: func(context.Context) error { return nil }},
		Table: table, Shard: table.Routing.Shards[0], Token: "token", Block: block, Replay: replay,
	})
}

// replay sends them until that is acknowledged, with time to spare.
func (r *replicas) replay(db *clickhouse.DB, b offsets.Batch) (ack handler.Ack) {
	r.Helper()
	b.Deadline = testbed.Patience
	r.patiently(func() (err error) {
		ack, err = r.try(db, &b, true)
		return err
	})
	return ack
}

// leaveOpen has the first replica commit the rows, with a quorum that no other replica helps to reach.
func (r *replicas) leaveOpen(b *offsets.Batch) {
	r.Helper()
	r.dbs[1:].Exec(r, "SYSTEM STOP FETCHES events")
	testbed.Eventually(r, "a part whose quorum is open", func() bool {
		_, err := r.try(r.at(0), b, false)
		require.Error(r, err)
		return r.openQuorums(0, "events") == 1
	})
}

func (r *replicas) requireRowsOnce() {
	r.Helper()
	r.dbs.Sync(r, "events")
	for _, db := range r.dbs {
		testbed.RequireSame(r, db.Server.Addr, []int64{0, 1, 2}, db.Ints(r, "SELECT n FROM events WHERE n >= 0"))
	}
}

func TestRowsOnTwoReplicas(t *testing.T) {
	t.Parallel()
	shard := testbed.StartKeeper(t).StartShard(t, "1", 2, testbed.ClickHouseOptions{})

	t.Run("a replica that goes while it lists the open tries is passed over", func(t *testing.T) {
		r := newReplicas(t, shard)
		proxy := testbed.StartProxy(t, shard[0].Addr)
		both := r.open(proxy.Addr, shard[1].Addr)
		r.batch(both)
		gone := proxy.Set(testbed.Trap{Pattern: "SELECT replica_is_active FROM"})
		_, err := both.Target().(handler.Witness).OpenTries(t.Context())
		require.NoError(t, err)
		<-gone
	})

	t.Run("a replay at the survivor is a duplicate, and the rows appear once when the other returns", func(t *testing.T) {
		r := newReplicas(t, shard)
		both := r.open(r.dbs.Addrs()...)
		b := r.batch(both)
		r.dbs[1].Exec(t, "SYSTEM STOP FETCHES events")
		require.Zero(t, r.replay(r.at(0), *b).Duplicates)
		r.kill(0, 1)
		r.dbs[1].Exec(t, "SYSTEM START FETCHES events")

		witness := both.Target().(handler.Witness)
		r.dbs[1].AwaitReplicas(t, "sluice_offsets", 1)
		open, err := witness.OpenTries(t.Context())
		require.NoError(t, err)
		require.Equal(t, []dedup.Server{{Address: shard[0].Addr, Inactive: true}}, open.Silent)
		require.Equal(t, map[string]int64{"unfetched blocks": 1}, r.batch(both).Attempt.Gauges[0].Windows[0].Counters)
		require.Equal(t, 1, r.replay(both, *b).Duplicates)
		r.revive(0)
		r.requireRowsOnce()
	})

	t.Run("a commit whose reply from Keeper is lost past the deadline keeps its rows with its token", func(t *testing.T) {
		r := newReplicas(t, shard)
		a := r.at(0)
		b := r.batch(a)
		r.dbs[1].Exec(t, "SYSTEM STOP FETCHES events")
		lost := shard[0].ToKeeper.Set(testbed.Trap{Pattern: "/events/log/log-", At: testbed.BeforeReply, Do: func() { time.Sleep(b.Deadline + time.Second) }})
		testbed.Eventually(t, "a commit", func() bool {
			_, err := r.try(a, b, false)
			require.Error(t, err)
			return r.dbs[1].Int(t, "SELECT inserts_in_queue FROM system.replicas WHERE database = currentDatabase() AND table = 'events'") > 0
		})
		<-lost
		require.Equal(t, 1, r.replay(a, *b).Duplicates)
		r.dbs[1].Exec(t, "SYSTEM START FETCHES events")
		r.requireRowsOnce()
	})
}

func TestRowsOnThreeReplicas(t *testing.T) {
	t.Parallel()
	shard := testbed.StartKeeper(t).StartShard(t, "1", 3, testbed.ClickHouseOptions{})

	t.Run("neither rows nor a duplicate are believed while their quorum is open", func(t *testing.T) {
		r := newReplicas(t, shard)
		b := r.batch(r.at(0))
		r.leaveOpen(b)
		_, err := r.at(0).Target().Landed(t.Context(), nil, b)
		require.ErrorContains(t, r.away(err), "too few replicas hold")
		_, err = r.try(r.at(1), b, true)
		require.ErrorContains(t, r.away(err), "may yet be rolled back")

		r.kill(0, 1)
		r.dbs[1:].Exec(t, "SYSTEM START FETCHES events")
		require.Zero(t, r.replay(r.at(1), *b).Duplicates, "the token went with the part")
		r.revive(0)
		r.requireRowsOnce()
	})

	t.Run("a part that was merged before it was rolled back comes back, which is a doubt", func(t *testing.T) {
		r := newReplicas(t, shard)
		r.dbs[0].Exec(t, "INSERT INTO events (n) VALUES (-1)")
		r.dbs.Sync(t, "events")
		b := r.batch(r.at(0))
		r.leaveOpen(b)
		r.dbs[0].Exec(t, "OPTIMIZE TABLE events FINAL SETTINGS alter_sync = 1")
		r.kill(0, 1)
		r.dbs[1:].Exec(t, "SYSTEM START FETCHES events")
		witness := r.open(r.dbs.Addrs()...).Target().(handler.Witness)
		requireDoubt := func(when string) {
			var logged dedup.Logged
			r.patiently(func() (err error) {
				logged, err = witness.Logged(t.Context(), b.Attempt.Gauges[0].Shard, b)
				return err
			})
			require.Contains(t, logged.Doubt, "brings them back", when)
		}
		requireDoubt("while its holder is down")
		time.Sleep(time.Second) // Keeper's times are read in seconds.
		r.revive(0)
		r.dbs.Exec(t, "SYSTEM SYNC REPLICA events")
		requireDoubt("once the others have fetched it")
		r.requireRowsOnce()
	})
}
