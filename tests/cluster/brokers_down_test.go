//go:build clusters

package cluster

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// failBrokers has each fail in turn, so that the leaders, the group's coordinator and the broker that the admin client asks all
// do. The pause is logged. It is required only to be far below librdkafka's own waits, of 60 and 300 s.
func failBrokers(t *testing.T, kafka *testbed.Kafka) {
	const partitions = 6
	topic, db := kafka.Topic(t, partitions), testbed.SharedClickHouse(t).Database(t)
	db.Exec(t, "CREATE TABLE events (id Int64) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 1000")
	settings := testbed.Settings{
		"KAFKA_BROKERS": kafka.Addr, "TOPICS": topic.Name, "CLICKHOUSE_DSN": db.DSN(), "TABLE": "events", "BATCH_INTERVAL": "100ms", "LOG_FORMAT": "text",
	}
	workers := []*testbed.Process{testbed.StartSluice(t, settings), testbed.StartSluice(t, settings), testbed.StartSluice(t, settings)}
	var sent int64
	// load returns how long the rows took to come, once Kafka had their records.
	load := func(via *testbed.Kafka) time.Duration {
		var values []string
		for range 10 * partitions {
			values, sent = append(values, fmt.Sprintf(`{"id":%d}`, sent)), sent+1
		}
		via.ExistingTopic(t, topic.Name, partitions).Send(t, values...)
		began := time.Now()
		workers[0].Await(t, "the rows", func() bool { return db.Int(t, "SELECT uniqExact(id) FROM events") == sent })
		return time.Since(began)
	}
	load(kafka)
	type step func(*testbed.Broker, testbed.TB)
	for _, fault := range []struct {
		name       string
		harm, mend step
	}{
		{"frozen", (*testbed.Broker).Freeze, (*testbed.Broker).Thaw},
		{"dead", (*testbed.Broker).Kill, (*testbed.Broker).Start},
		{"cut off", func(b *testbed.Broker, _ testbed.TB) { b.CutOff() }, func(b *testbed.Broker, _ testbed.TB) { b.Reconnect() }},
	} {
		for i, b := range kafka.Brokers {
			if testing.Short() && (i > 0 || fault.name != "dead") {
				continue
			}
			other, last := kafka.Brokers[(i+1)%3], kafka.Brokers[(i+2)%3]
			fault.harm(b, t)
			other.AwaitListed(t, b, false)
			last.AwaitListed(t, b, false)
			pause := load(kafka.Via(other, last))
			t.Logf("broker %d %s: loading went on after %s", b.ID, fault.name, pause.Round(100*time.Millisecond))
			require.Less(t, pause, 45*time.Second)
			if !testing.Short() {
				fault.mend(b, t)
				kafka.AwaitInSync(t)
				load(kafka)
			}
		}
	}
	for _, worker := range workers {
		require.Equal(t, 0, worker.Stop(t).Code)
	}
	testbed.RequireSame(t, "events", testbed.Sequence(0, sent), db.Ints(t, "SELECT id FROM events"))
}
