package testbed_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

func TestClickHouseKeepsItsLogsOverRestarts(t *testing.T) {
	t.Parallel()
	db := testbed.StartClickHouse(t, testbed.ClickHouseOptions{}).Database(t)
	db.Exec(t, "CREATE TABLE events (id Int64) ENGINE = MergeTree ORDER BY id", "INSERT INTO events SELECT 1")
	db.Server.Stop(t)
	db.Server.Start(t)
	db.Exec(t, "INSERT INTO events SELECT number FROM numbers(2)", "SYSTEM FLUSH LOGS")
	db.Server.Kill(t)
	db.Server.Start(t)
	require.Equal(t, []int64{1, 2}, db.Ints(t,
		"SELECT written_rows FROM system.query_log WHERE type = 'QueryFinish' AND startsWith(query, 'INSERT INTO events') ORDER BY ALL"))
	require.Equal(t, []int64{1, 2}, db.Ints(t, "SELECT rows FROM system.part_log WHERE event_type = 'NewPart' AND table = 'events' ORDER BY ALL"))
}
