//go:build clusters

package cluster

import (
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

func TestClustersThatShareAKeeper(t *testing.T) {
	t.Parallel()
	keeper := testbed.StartKeeper(t)
	east := keeper.StartShard(t, "east", 2, testbed.ClickHouseOptions{})
	west := keeper.StartShard(t, "west", 1, testbed.ClickHouseOptions{})
	folder := func(db *testbed.Database) string {
		return db.Value(t, "SELECT zookeeper_path FROM system.replicas WHERE database = currentDatabase() AND table = 'sluice_offsets'")
	}

	t.Run("each gets every row", func(t *testing.T) {
		first := newReplicated(t, east)
		second := first.beside(west)
		first.send(20)
		first.sluice(0, nil, "run")
		first.sluice(0, testbed.Settings{"CLICKHOUSE_DSN": second.DSN(), "KAFKA_GROUP": first.topic.Name + "-west"}, "run")
		first.verifyCopies(first.shards[0])
		first.verifyCopies(second)
		require.Equal(t, folder(first.shards[0][0]), folder(first.shards[0][1]))
	})

	t.Run("pipelines that start at once on different replicas share one folder", func(t *testing.T) {
		r := newReplicated(t, east)
		dbs := r.shards[0]
		var doctors []*testbed.Process
		for i, table := range []string{"events", "copies"} {
			doctors = append(doctors, testbed.StartSluice(t, r.settings.With(testbed.Settings{"CLICKHOUSE_DSN": dbs[i].DSN(), "TABLE": table}), "doctor", "--fix"))
		}
		for _, doctor := range doctors {
			require.Zero(t, doctor.Wait(t).Code)
		}
		require.Equal(t, folder(dbs[0]), folder(dbs[1]))
	})

	t.Run("tables that the release made stay, and only their own cluster joins them", func(t *testing.T) {
		first := newReplicated(t, east)
		second, dbs := first.beside(west), first.shards[0]
		first.send(20)
		runRelease(first, dbs[0])
		made := folder(dbs[0])

		first.send(20)
		newcomer := testbed.Settings{"CLICKHOUSE_DSN": dbs[1].DSN()}
		require.Contains(t, first.sluice(1, newcomer, "status"), "has no copy of")
		first.sluice(0, newcomer, "doctor", "--fix")
		first.sluice(0, newcomer, "run")
		first.sluice(0, testbed.Settings{"CLICKHOUSE_DSN": second.DSN(), "KAFKA_GROUP": first.topic.Name + "-west"}, "run")
		first.verifyCopies(dbs)
		first.verifyCopies(second)
		require.Equal(t, []string{made, made}, []string{folder(dbs[0]), folder(dbs[1])})
		require.NotContains(t, dbs[1].Value(t, "SHOW CREATE TABLE sluice_offsets"), "server_uuid")
	})

	t.Run("doctor names another cluster that the release let in", func(t *testing.T) {
		r := newReplicated(t, east)
		runRelease(r, r.shards[0][0])
		r.settings["KAFKA_GROUP"] += "-west"
		runRelease(r, r.beside(west)[0])
		require.Contains(t, r.sluice(0, nil, "doctor", "--fix"), "holds no shard of this table")
	})
}

func runRelease(r *replicated, db *testbed.Database) {
	r.t.Helper()
	release := testbed.SluiceCommand(r.t, r.settings.With(testbed.Settings{"CLICKHOUSE_DSN": db.DSN(), "IDLE_EXIT": "300ms"}), "run")
	release.Path = testbed.ReleaseBinary(r.t)
	require.Zero(r.t, testbed.StartProcess(r.t, release).Wait(r.t).Code)
}
