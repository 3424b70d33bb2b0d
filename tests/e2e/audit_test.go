package e2e

import (
	"fmt"
	"testing"
	"time"

	json "github.com/goccy/go-json"
	"github.com/stretchr/testify/require"

	"sluice/handler/audit"
	"sluice/offsets"
	"sluice/tests/testbed"
)

// audit runs an audit, requires its exit code, and returns its report.
func (r *rig) audit(code int, args ...string) audit.Report {
	r.t.Helper()
	result := testbed.RunSluice(r.t, r.settings, append([]string{"audit", "--json"}, args...)...)
	require.Equal(r.t, code, result.Code, "the audit's exit code")
	var report audit.Report
	require.NoError(r.t, json.Unmarshal([]byte(result.Stdout), &report))
	return report
}

func (r *rig) span(partition int32, start, end int64) offsets.Range {
	return offsets.Range{Key: offsets.Key{Topic: r.topic.Name, Partition: partition}, Interval: offsets.Interval{Start: start, End: end}}
}

func (r *rig) deleteRows(table, where string) {
	r.t.Helper()
	r.db.Exec(r.t, "ALTER TABLE "+table+" DELETE WHERE "+where+" SETTINGS mutations_sync = 1")
}

func (r *rig) repeatRows(where string) {
	r.t.Helper()
	r.db.Exec(r.t, "INSERT INTO events SELECT * FROM events WHERE "+where+" SETTINGS insert_deduplication_token = '"+testbed.Unique("repeat")+"'")
}

func TestAuditFindsPlantedDifferences(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.send(30)
	r.sendBad(3)
	r.topic.Begin(t, r.unwanted(3)...).Abort(t)
	r.awaitEnds(13)
	r.topic.Produce(t, &testbed.Record{Key: []byte("gone")}, &testbed.Record{Value: []byte(`{"id":100}` + "\n" + `{"id":101}`)})
	r.good = append(r.good, 100, 101)
	r.load()
	r.topic.Produce(t, r.unwanted(3)...) // The pipeline has not passed these.

	clean := r.audit(0)
	require.Equal(t, []int64{35, 32, 31, 3, 1}, []int64{clean.Records, clean.Rows, clean.InTable, clean.DeadLettered, clean.Empty})
	require.Empty(t, clean.Limits)
	require.Contains(t, r.sluice(0, "audit"), "No difference.")

	// The rows that are lost and those that are added cancel out, also within one message.
	r.deleteRows("events", "_partition = 1 AND _offset BETWEEN 2 AND 4 OR id = 101")
	r.repeatRows("_partition = 2 AND _offset IN (0, 7) OR id = 100")
	r.db.Exec(t, fmt.Sprintf("INSERT INTO events (id, _topic, _partition, _offset) VALUES (200, '%s', 1, 11)", r.topic.Name))
	r.deleteRows("sluice_dead_letters", "partition = 2")
	require.Len(t, r.ids("events"), len(r.good))

	report := r.audit(3)
	require.Equal(t, []offsets.Range{r.span(0, 14, 15), r.span(1, 2, 5), r.span(2, 10, 11)}, report.Missing.Ranges)
	require.Equal(t, []offsets.Range{r.span(0, 14, 15), r.span(2, 0, 1), r.span(2, 7, 8)}, report.Repeated.Ranges)
	require.Equal(t, []offsets.Range{r.span(1, 11, 12)}, report.Unexpected.Ranges, "an aborted record")
	require.Contains(t, r.sluice(3, "audit"), "[2,5)")
	require.Equal(t, []offsets.Range{r.span(1, 2, 5)}, r.audit(3, "--partition", r.topic.Name+"/1").Missing.Ranges)
}

func TestAuditKeepsToItsRangeAndCoversBackfills(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	for _, age := range []time.Duration{72 * time.Hour, 48 * time.Hour, 24 * time.Hour} {
		r.topic.Produce(t, stamped(time.Now().Add(-age), r.wanted(6))...)
	}
	r.set("START", "36h")
	r.sluice(0)
	require.EqualValues(t, 6, r.audit(0).InTable)
	r.sluice(0, "backfill", "--from", "earliest")
	require.EqualValues(t, 18, r.audit(0).InTable)

	r.deleteRows("events", "id = 1")
	require.EqualValues(t, 6, r.audit(0, "--from", "60h", "--to", "36h").InTable)
	require.EqualValues(t, 1, r.audit(3, "--to", "60h").Missing.Count)

	r.topic.Trim(t, 0, 2)
	require.Equal(t, []offsets.Range{r.span(0, 0, 2)}, r.audit(0).Gone.Ranges)

	r.sluice(2, "audit", "--from", "1h", "--to", "2h")
	r.sluice(2, "audit", "--partition", r.topic.Name+"/9")
	r.sluice(2, "audit", "--pipeline", "unknown")
}

func TestAuditRunsBesideWorkers(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.flood()
	worker := r.start()
	var checked int64
	for range 3 {
		worker.Await(t, "the audit to reach further", func() bool {
			r.awaitProgress(worker)
			before := checked
			checked = r.audit(0).InTable
			return checked > before
		})
	}
}

func TestAuditKnowsOfCompaction(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.topic = r.kafka.Topic(t, 1, "cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0", "min.compaction.lag.ms=0")
	r.set("TOPICS", r.topic.Name)
	keyed := func(keys ...string) {
		records := r.wanted(len(keys))
		for i, key := range keys {
			records[i].Key = []byte(key)
		}
		r.topic.Produce(t, records...)
	}
	keyed("a", "b", "c")
	r.load()
	keyed("a", "b")
	testbed.Eventually(t, "the cleaner", func() bool {
		keyed(testbed.Unique("roll"))
		r.load()
		return r.audit(0).Compacted == 2
	})
	r.repeatRows("id = 1")
	require.Equal(t, []offsets.Range{r.span(0, 0, 1)}, r.audit(3).Repeated.Ranges)
}

func TestAuditSaysWhatATableCannotShow(t *testing.T) {
	t.Parallel()
	const columns = "CREATE TABLE events (id Int64, n UInt8, " + positionColumns + ") ENGINE = "
	for name, c := range map[string]struct {
		table               string
		says                string
		unverified, missing int64
	}{
		"no position columns":     {"CREATE TABLE events (id Int64, n UInt8) ENGINE = MergeTree ORDER BY id", "_offset", 12, 0},
		"replaced by key":         {columns + "ReplacingMergeTree ORDER BY id", "replaced", 2, 0},
		"replaced by position":    {columns + "ReplacingMergeTree ORDER BY (_topic, _partition, _offset, _row)", "", 0, 2},
		"summed":                  {columns + "SummingMergeTree ORDER BY id", "SummingMergeTree", 12, 0},
		"rows expire":             {columns + "MergeTree ORDER BY id TTL toDate('2140-01-01') + n", "TTL", 1, 1},
		"old rows are repackaged": {columns + "MergeTree ORDER BY id TTL toDate('2140-01-01') + n RECOMPRESS CODEC(ZSTD)", "", 0, 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.table+windowSetting)
			r.send(12)
			r.sendBad(1)
			r.load()
			r.deleteRows("events", "id IN (1, 8)") // The first of one partition, and a later one of another.
			report := r.audit(int(min(c.missing, 1) * 3))
			require.Equal(t, []int64{c.unverified, c.missing, 1}, []int64{report.Unverified, report.Missing.Count, report.DeadLettered})
			if c.says == "" {
				require.Empty(t, report.Limits)
			} else {
				require.Contains(t, report.Limits[0], c.says)
			}

			r.deleteRows("sluice_dead_letters", "1")
			require.Equal(t, c.missing+1, r.audit(3).Missing.Count, "dead letters can be checked on any table")
		})
	}
}
