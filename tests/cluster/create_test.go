//go:build clusters

package cluster

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

func TestWorkersThatStartAtOnceCreateOneReplicatedTable(t *testing.T) {
	t.Parallel()
	keeper, name := testbed.StartKeeper(t), testbed.Unique("test")
	servers := []testbed.Shard{keeper.StartShard(t, "1", 2, testbed.ClickHouseOptions{}), keeper.StartShard(t, "2", 1, testbed.ClickHouseOptions{})}
	first, second := servers[0].Database(t, name), servers[1].Database(t, name)
	r := newRig(t, testbed.Settings{
		"CLICKHOUSE_DSN": first.DSN(), "SHARDS": strings.Join(first.Addrs(), ",") + ";" + second.Addrs()[0], "SHARD_KEY": "id", "CREATE_TABLE": "true",
	})
	r.send(40)
	workers := []*testbed.Process{testbed.StartSluice(t, r.settings), testbed.StartSluice(t, r.settings), testbed.StartSluice(t, r.settings)}
	workers[0].Await(t, "a lag of 0", r.caughtUp)
	for _, worker := range workers {
		require.Zero(t, worker.Stop(t).Code)
	}
	first.Sync(t, "events")
	r.verify("events", first[0], second[0])
	r.verify("events", first[1], second[0])
	doctor := testbed.RunSluice(t, r.settings, "doctor")
	require.Zero(t, doctor.Code, doctor.Stdout)
}
