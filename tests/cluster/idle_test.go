package cluster

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

func TestAnIdleWorkerLetsCloudSleep(t *testing.T) {
	t.Parallel()
	db := testbed.StartClickHouse(t, testbed.ClickHouseOptions{Users: []testbed.User{{Name: "cloud", Settings: map[string]string{"cloud_mode": "1"}}}}).Database(t)
	db.Exec(t, "CREATE TABLE events (id Int64) ENGINE = MergeTree ORDER BY id"+window)
	proxy := testbed.StartProxy(t, db.Server.Addr)
	var heard atomic.Int64
	proxy.Watch(func([]byte) { heard.Store(time.Now().UnixMilli()) })
	r := newRig(t, testbed.Settings{"CLICKHOUSE_DSN": db.DSNVia(proxy.Addr), "CLICKHOUSE_USER": "cloud"})
	worker := testbed.StartSluice(t, r.settings)
	r.send(10)
	worker.Await(t, "a lag of 0", r.caughtUp)
	worker.Await(t, "three reads of the state to be left out", func() bool { return time.Since(time.UnixMilli(heard.Load())) > 7*time.Second })
	r.send(10)
	worker.Await(t, "a lag of 0", r.caughtUp)
	require.Zero(t, worker.Stop(t).Code)
	r.verify("events", db)
}
