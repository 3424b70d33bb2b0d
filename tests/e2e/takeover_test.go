package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

func (r *rig) kafkaTable(name, group string) string {
	return fmt.Sprintf("CREATE TABLE %s (id Int64, n UInt8) ENGINE = Kafka SETTINGS kafka_broker_list = '%s', kafka_topic_list = '%s', "+
		"kafka_group_name = '%s', kafka_format = 'JSONEachRow', kafka_flush_interval_ms = 200", name, r.kafka.Addr, r.topic.Name, group)
}

func TestTakingOverFromTheKafkaEngineAsTheManualSays(t *testing.T) {
	t.Parallel()
	server := testbed.StartClickHouse(t, testbed.ClickHouseOptions{
		// The engine does not leave its group, so this is how long sluice waits for it.
		XML: "<kafka><session_timeout_ms>3000</session_timeout_ms><heartbeat_interval_ms>300</heartbeat_interval_ms></kafka>",
	})
	r, group := newRigOn(t, testbed.SharedKafka(t), server), testbed.Unique("engine")
	r.db.Exec(t, r.kafkaTable("queue", group),
		"CREATE TABLE orders (id Int64, facts String) ENGINE = MergeTree ORDER BY id",
		"CREATE MATERIALIZED VIEW to_orders TO orders AS SELECT id, assumeNotNull(toString((n * 2, _topic, _partition, _offset, _key, "+
			"toUnixTimestamp(_timestamp), toUnixTimestamp64Milli(_timestamp_ms), _headers.name, _headers.value))) AS facts FROM queue WHERE id % 5 != 0")
	var want []string
	send := func(count int) {
		records := stamped(time.UnixMilli(time.Now().Unix()*1000+123), r.unwanted(count))
		for _, record := range records {
			record.Key, record.Headers = []byte("k"), []testbed.Header{{Key: "h", Value: []byte("v")}}
		}
		r.topic.Produce(t, records...)
		for i, record := range records {
			if id := r.last - int64(count-1-i); id%5 != 0 {
				want = append(want, fmt.Sprintf("%d (2,'%s',%d,%d,'k',%d,%d,['h'],['v'])",
					id, r.topic.Name, record.Partition, record.Offset, record.Timestamp.Unix(), record.Timestamp.UnixMilli()))
			}
		}
	}
	stored := func() []string { return r.db.Strings(t, "SELECT concat(toString(id), ' ', facts) FROM orders") }
	send(60)
	testbed.Eventually(t, "the engine's rows", func() bool { return len(stored()) == len(want) })
	r.set("TABLE", "orders")
	require.Contains(t, r.sluice(2, "doctor"), "the Kafka table "+r.db.Name+".queue feeds "+r.db.Name+".orders")

	// The engine is dropped while it has records in hand.
	const heading = "From ClickHouse's Kafka engine"
	send(600)
	r.db.Exec(t, strings.Split(strings.TrimSuffix(printed(t, "migrating.md", heading, "sql"), ";"), ";")...)
	send(60)
	for line := range strings.Lines(printed(t, "migrating.md", heading, "sh")) {
		words := strings.Fields(strings.ReplaceAll(line, "=engine", "="+group))
		if words[0] == "sluice" {
			require.NotContains(t, r.sluice(0, words[1:]...), "Kafka table")
			continue
		}
		for _, word := range words[1:] {
			r.set(strings.Split(strings.TrimPrefix(word, "SLUICE_"), "=")...)
		}
	}
	testbed.RequireSame(t, "orders", want, stored())

	server.Stop(t)
	server.Start(t)
	send(60)
	r.sluice(0, "run")
	testbed.RequireSame(t, "orders after a restart", want, stored())
}

func TestDoctorNamesAKafkaTableThatARestartWouldBringBack(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.db.Exec(t, r.kafkaTable("queue", testbed.Unique("engine")), r.kafkaTable("unrelated", testbed.Unique("engine")),
		"CREATE TABLE between (id Int64) ENGINE = Null",
		"CREATE MATERIALIZED VIEW second TO copies AS SELECT id FROM between",
		"CREATE MATERIALIZED VIEW first TO between AS SELECT id FROM queue")
	returns := "the Kafka table " + r.db.Name + ".queue will feed " + r.db.Name + ".copies again when ClickHouse restarts"
	for _, step := range []string{"DETACH TABLE first SYNC", "DETACH TABLE queue SYNC"} {
		r.db.Exec(t, step)
		report := r.sluice(0, "doctor")
		require.Contains(t, report, returns, step)
		require.NotContains(t, report, "unrelated")
	}
	r.db.Exec(t, "ATTACH TABLE queue", "DETACH TABLE queue PERMANENTLY SYNC")
	require.NotContains(t, r.sluice(0, "doctor"), "Kafka table")
}

func TestPreviewRefusesWhatDoctorRefuses(t *testing.T) {
	r := newRig(t, "CREATE TABLE events (id Int64, at DateTime) ENGINE = MergeTree ORDER BY id")
	r.send(3)
	r.sluice(0, "preview") // A missing window is for doctor --fix, which follows.
	r.set("INPUT_COLUMNS", "id Int64", "TRANSFORM", "SELECT id, now() AS at FROM input")
	for _, command := range []string{"preview", "doctor"} {
		require.Contains(t, r.sluice(2, command), "the transform depends on now()")
	}
}
