//go:build chart || monitoring || image || dist

package ship

import (
	"fmt"
	"testing"

	"sluice/tests/testbed"
)

// job is the main job: a topic of numbered events, and a table for them.
type job struct {
	kafka *testbed.Kafka
	topic *testbed.Topic
	db    *testbed.Database
	sent  int64
}

func newJob(t testing.TB, partitions int) *job {
	t.Helper()
	j := &job{kafka: testbed.SharedKafka(t), db: testbed.SharedClickHouse(t).Database(t)}
	j.topic = j.kafka.Topic(t, partitions)
	j.db.Exec(t, `CREATE TABLE events (id Int64, at DateTime('Asia/Kolkata')) ENGINE = MergeTree ORDER BY id
		SETTINGS non_replicated_deduplication_window = 10000`)
	return j
}

func (j *job) table() string { return j.db.Name + ".events" }

func (j *job) settings() testbed.Settings {
	return testbed.Settings{
		"KAFKA_BROKERS": j.kafka.Addr, "TOPICS": j.topic.Name, "CLICKHOUSE_DSN": j.db.DSN(), "TABLE": j.table(),
		"BATCH_INTERVAL": "100ms",
	}
}

// events makes the next n. Their time has no zone, so reading it takes time-zone data.
func (j *job) events(n int) []string {
	values := make([]string, n)
	for i := range values {
		values[i] = fmt.Sprintf(`{"id": %d, "at": "2031-05-06 05:30:00"}`, j.sent)
		j.sent++
	}
	return values
}

func (j *job) send(t testing.TB, n int) {
	t.Helper()
	j.topic.Send(t, j.events(n)...)
}

func (j *job) loaded(t testing.TB) bool {
	t.Helper()
	return j.db.Int(t, "SELECT count() FROM events") >= j.sent
}

func (j *job) requireEachOnce(t testing.TB) {
	t.Helper()
	testbed.RequireSame(t, j.table(), testbed.Sequence(0, j.sent),
		j.db.Ints(t, "SELECT if(at = toDateTime('2031-05-06 00:00:00', 'UTC'), id, -1) FROM events"))
}
