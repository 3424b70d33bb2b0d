package fleet_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

func TestImportedPipelineGoesOnWhereSinkerStopped(t *testing.T) {
	r := newRig(t)
	topic, group := r.kafka.Topic(t, 2), testbed.Unique("sinker")
	r.db.Exec(t, "CREATE TABLE events (id Int64, buyer String, items UInt8, at DateTime('UTC'), __kafka_topic String, __kafka_partition Int32, __kafka_offset Int64) "+
		"ENGINE = ReplacingMergeTree ORDER BY (__kafka_topic, __kafka_partition, __kafka_offset) SETTINGS non_replicated_deduplication_window = 1000")
	var values []string
	for id := range 10 {
		values = append(values, fmt.Sprintf(`{"id":%d,"user":{"name":"u%[1]d"},"items":300,"at":"2031-01-02 03:00:00"}`, id))
	}
	topic.Send(t, values...)
	// The old loader has loaded ids 0, 2 and 4 from the first partition, and never got to the second.
	topic.Commit(t, group, 3)

	host, port, _ := net.SplitHostPort(r.db.Server.Addr)
	path := filepath.Join(t.TempDir(), "sinker.hjson")
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, `{
		clickhouse: {hosts: [[%q]], port: %s, db: %q, username: "default", retryTimes: 3}
		kafka: {brokers: %q}
		task: {
			name: %q, topic: %[5]q, consumerGroup: %q, earliest: true, parser: "gjson", tableName: "events", timeZone: "Asia/Tokyo", flushInterval: 1
			dims: [{name: "id"}, {name: "buyer", sourceName: "user.name"}, {name: "items"}, {name: "at"}, {name: "__kafka_offset"}]
		}
	}`, host, port, r.db.Name, r.kafka.Addr, topic.Name, group), 0o600))
	imported := r.sluice(nil, 0, "import", path)
	require.Contains(t, imported.Stderr, "clickhouse.retryTimes")
	require.NoError(t, os.WriteFile(r.path, []byte(imported.Stdout), 0o600))

	r.sluice(r.fromFile(), 0, "run", "--idle-exit", "1s")
	testbed.RequireSame(t, "events", []int64{6, 8, 1, 3, 5, 7, 9}, r.db.Ints(t, "SELECT id FROM events FINAL"))
	require.Equal(t, [][]string{{"u9", "255", "2031-01-01 18:00:00", "4"}}, r.db.Rows(t, "SELECT buyer, items, at, __kafka_offset FROM events WHERE id = 9"))
}
