package testbed_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

func TestClickHouseKeepsItsLogsOverRestarts(t *testing.T) {
	t.Parallel()
	db := testbed.StartClickHouse(t, testbed.ClickHouseOptions{}).Database(t)
	insert := func(sql string) {
		db.Exec(t, sql)
		// The server may answer before it logs the query.
		testbed.Eventually(t, "the insert to end", func() bool {
			return db.Int(t, "SELECT count() FROM system.processes WHERE startsWith(query, 'INSERT INTO events')") == 0
		})
	}
	db.Exec(t, "CREATE TABLE events (id Int64) ENGINE = MergeTree ORDER BY id")
	insert("INSERT INTO events SELECT 1")
	db.Server.Stop(t)
	db.Server.Start(t)
	insert("INSERT INTO events SELECT number FROM numbers(2)")
	db.Exec(t, "SYSTEM FLUSH LOGS")
	db.Server.Kill(t)
	db.Server.Start(t)
	require.Equal(t, []int64{1, 2}, db.Ints(t,
		"SELECT written_rows FROM system.query_log WHERE type = 'QueryFinish' AND startsWith(query, 'INSERT INTO events') ORDER BY ALL"))
	require.Equal(t, []int64{1, 2}, db.Ints(t, "SELECT rows FROM system.part_log WHERE event_type = 'NewPart' AND table = 'events' ORDER BY ALL"))
}
