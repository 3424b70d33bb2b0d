package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// transform sets a transform that passes the positions on.
func (r *rig) transform(columns, rest string) {
	r.set("INPUT_COLUMNS", "id Int64, n UInt8, "+positionColumns,
		"TRANSFORM", "SELECT "+columns+", _topic, _partition, _offset, _row, _batch FROM input "+rest)
}

// sendPoison produces a message that only the server can find fault with: its n is 0.
func (r *rig) sendPoison() {
	r.t.Helper()
	_, value := r.event(0)
	r.topic.Send(r.t, value)
	r.bad = append(r.bad, value)
}

func TestATransformFiltersAndKeepsThePromise(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.transform("id, n + 41 AS n", "WHERE id % 5 != 0")
	r.send(30)
	r.giveUp(5, 10, 15, 20, 25, 30)
	r.asOneBatch(30, func() { r.killAt(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeDataReply}) })
	r.load()
	require.Equal(t, []int64{42}, r.db.Ints(t, "SELECT DISTINCT n FROM events"))
	require.EqualValues(t, 6, r.db.Int(t, "SELECT sum(filtered) FROM sluice_history FINAL"))

	report := r.audit(0)
	require.Equal(t, []int64{24, 6}, []int64{report.InTable, report.Filtered})
	r.deleteRows("events", "id = 4")
	require.Equal(t, []int64{1}, []int64{r.audit(3).Missing.Count})
}

func TestATransformFiltersAWholeBatch(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.transform("id, n", "WHERE id > 6")
	r.topic.Produce(t, r.unwanted(6)...)
	r.load()
	require.Equal(t, r.topic.Ends(t), r.topic.Committed(t, r.group()))
	r.send(6)
	r.load()
}

func TestAMessageThatMakesTheServerThrowIsSetAsideAlone(t *testing.T) {
	t.Parallel()
	for name, arrange := range map[string]func(*rig){
		"a transform":  func(r *rig) { r.transform("id, intDiv(1, n) AS n", "") },
		"a constraint": func(r *rig) { r.db.Exec(r.t, "ALTER TABLE events ADD CONSTRAINT positive CHECK n > 0") },
		"a column's expression": func(r *rig) {
			r.db.Exec(r.t, "ALTER TABLE events ADD COLUMN share UInt8 MATERIALIZED intDiv(100, n)")
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, viewSchema()...)
			arrange(r)
			for range 3 {
				r.send(20)
				r.sendPoison()
			}
			// The first worker finds them, and dies before it has sent the rest.
			r.asOneBatch(63, func() { r.killAt(testbed.Trap{Pattern: lettersQuery, At: testbed.BeforeDataReply}) })
			r.load()
			require.Equal(t, []string{"refused"}, r.db.Strings(t, "SELECT DISTINCT cause FROM sluice_dead_letters"))
			require.EqualValues(t, 3, r.audit(0).DeadLettered)
		})
	}
}

func TestManyRefusedRowsAreFoundInFewQueries(t *testing.T) {
	r := newRig(t, evidenceSchema()[0], "ALTER TABLE events ADD CONSTRAINT positive CHECK n > 0")
	var records []*testbed.Record
	for range 100 {
		records = append(records, r.wanted(19)...)
		_, value := r.event(0)
		records, r.bad = append(records, r.topic.Records(value)...), append(r.bad, value)
	}
	r.topic.Produce(t, records...)
	r.set("BATCH_ROWS", "2000", "BATCH_INTERVAL", "1m")
	output := r.sluice(0, "run")
	r.verify()
	r.db.Exec(t, "SYSTEM FLUSH LOGS query_log")
	queries := r.db.Int(t, "SELECT count() FROM system.query_log WHERE type != 'QueryStart' AND current_database = currentDatabase() AND interface = 1")
	t.Logf("%d queries, from the worker's start to its exit", queries)
	require.Greater(t, queries, int64(5))
	require.Less(t, queries, int64(150))
	require.Contains(t, output, "searched for the cause")
}

func TestViewsFanOutFromANullTable(t *testing.T) {
	r := newRig(t, slices.Concat([]string{
		"CREATE TABLE events (id Int64, n UInt8) ENGINE = Null",
		"CREATE TABLE totals (n UInt8, total Int64) ENGINE = SummingMergeTree ORDER BY n" + windowSetting,
		"CREATE MATERIALIZED VIEW to_totals TO totals AS SELECT n, count() AS total FROM events GROUP BY n",
	}, copyView("id"))...)
	// Each batch gives totals the very same row, which must not pass for a duplicate.
	for _, at := range []testbed.Moment{testbed.BeforeDataReply, testbed.BeforeData} {
		r.send(30)
		r.asOneBatch(30, func() { r.killAt(testbed.Trap{Pattern: rowsQuery, At: at}) })
		r.load()
	}
	require.EqualValues(t, 60, r.db.Int(t, "SELECT sum(total) FROM totals"))
	require.EqualValues(t, 60, r.audit(0).Unverified)
}
