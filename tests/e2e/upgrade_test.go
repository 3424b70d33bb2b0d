package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/dedup"
	"sluice/offsets"
	"sluice/tests/testbed"
)

// particulars gives, for each mark in a stored sample, the value that it has on this test's servers. It reads them
// from a batch that is pending there.
func (r *rig) particulars() []string {
	r.t.Helper()
	of := func(kind, value string) string {
		return r.db.Value(r.t, fmt.Sprintf("SELECT %s FROM sluice_offsets WHERE kind = '%s' ORDER BY seq DESC LIMIT 1", value, kind))
	}
	return []string{
		"<gauges>", of("batch", "JSONExtractRaw(data, 'attempt', 'gauges')"),
		"<shard>", of("batch", "JSONExtractString(data, 'routing', 'shards', 1)"),
		"<cluster>", of("pipeline", "JSONExtractString(data, 'source', 'cluster')"),
		"<topic id>", of("partition", "JSONExtractString(data, 'topic_id')"),
		"<topic>", r.topic.Name,
		"<database>", r.db.Name,
	}
}

// The sample is what a worker of format 1 left when it was killed. The table has a view, so nothing but the stored
// batch's own token and placement hash can finish it: any drift in either is a duplicate or a halt.
func TestAPendingBatchOfFormat1IsFinished(t *testing.T) {
	r := newRig(t, viewSchema()...)
	records := r.wanted(6)
	for _, record := range records {
		record.Timestamp = time.UnixMilli(1798182200354) // The sample's, by which a replay knows its records.
	}
	r.topic.Produce(t, records...)
	r.asOneBatch(6, func() { r.killAt(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeData}) })
	particulars := r.particulars()
	sample, err := os.ReadFile("testdata/format1.sql")
	require.NoError(t, err)
	r.db.Exec(t, "TRUNCATE TABLE sluice_offsets", strings.NewReplacer(particulars...).Replace(string(sample)))

	// One of its three table partitions had landed.
	const batch offsets.BatchID = 13742513884661803117
	r.db.Exec(t, fmt.Sprintf("INSERT INTO events (id, n, _batch) SETTINGS async_insert = 0, insert_deduplication_token = '%s', "+
		"deduplicate_blocks_in_dependent_materialized_views = 0 VALUES (3, 1, %[2]d), (6, 1, %[2]d)", dedup.Token(batch, 0, particulars[3]), batch),
		"TRUNCATE TABLE copies")
	r.send(3)
	r.load()
	testbed.RequireSame(t, "the batch's rows", testbed.Sequence(1, 7), r.db.Ints(t, fmt.Sprint("SELECT id FROM events WHERE _batch = ", batch)))
}
