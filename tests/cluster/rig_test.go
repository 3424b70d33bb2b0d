// Package cluster runs the real binary against several ClickHouse servers.
package cluster

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// rowsQuery is what an insert into the target looks like on the wire.
const rowsQuery = `INSERT INTO \S*events`

// rig is one pipeline, and the ids that it should have loaded.
type rig struct {
	t        *testing.T
	topic    *testbed.Topic
	settings testbed.Settings
	ids      []int64
}

func newRig(t *testing.T, settings testbed.Settings) *rig {
	t.Helper()
	kafka := testbed.SharedKafka(t)
	topic := kafka.Topic(t, 2)
	return &rig{t: t, topic: topic, settings: testbed.Settings{
		"KAFKA_BROKERS": kafka.Addr, "TOPICS": topic.Name, "KAFKA_GROUP": topic.Name, "TABLE": "events",
		"BATCH_INTERVAL": "100ms", "LOG_FORMAT": "text",
		"RDKAFKA_SESSION_TIMEOUT_MS": "3000", "RDKAFKA_HEARTBEAT_INTERVAL_MS": "300",
	}.With(settings)}
}

// send produces messages with new ids.
func (r *rig) send(count int) {
	r.t.Helper()
	values := make([]string, count)
	for i := range values {
		r.ids = append(r.ids, int64(len(r.ids)))
		values[i] = fmt.Sprintf(`{"id":%d}`, len(r.ids)-1)
	}
	r.topic.Send(r.t, values...)
}

// sluice runs a command, requires its exit code, and returns all that it wrote. A worker exits once it is idle.
func (r *rig) sluice(code int, more testbed.Settings, args ...string) string {
	r.t.Helper()
	result := testbed.RunSluice(r.t, r.settings.With(testbed.Settings{"IDLE_EXIT": "300ms"}).With(more), args...)
	require.Equal(r.t, code, result.Code, result.Stderr)
	return result.Stdout + result.Stderr
}

// caughtUp says that the group shows no lag, which it does only once batches have finished.
func (r *rig) caughtUp() bool {
	return slices.Equal(r.topic.Ends(r.t), r.topic.Committed(r.t, r.topic.Name))
}

// verify requires that the tables of that name hold each id once between them.
func (r *rig) verify(table string, databases ...*testbed.Database) {
	r.t.Helper()
	var got []int64
	for _, db := range databases {
		got = append(got, db.Ints(r.t, "SELECT id FROM "+table)...)
	}
	testbed.RequireSame(r.t, table, r.ids, got)
}
