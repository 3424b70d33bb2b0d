package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

func (r *rig) kafkaTable(name, group string) string {
	return fmt.Sprintf("CREATE TABLE %s (id Int64, n UInt8) ENGINE = Kafka SETTINGS kafka_broker_list = '%s', kafka_topic_list = '%s', "+
		"kafka_group_name = '%s', kafka_format = 'JSONEachRow', kafka_flush_interval_ms = 200", name, r.kafka.Addr, r.topic.Name, group)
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
