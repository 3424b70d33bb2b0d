package e2e

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

func windowlessSchema() []string {
	return []string{
		"CREATE TABLE events (id Int64, n UInt8) ENGINE = MergeTree ORDER BY id",
		"CREATE TABLE copies (id Int64) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 10",
		"CREATE MATERIALIZED VIEW to_copies TO copies AS SELECT id FROM events",
	}
}

func TestARefusalGivesTheSQLThatMendsTheTable(t *testing.T) {
	r := newRig(t, windowlessSchema()...)
	r.send(6)
	mends := regexp.MustCompile(`ALTER TABLE \S+ MODIFY SETTING \w+ = \d+`).FindAllString(r.sluice(2), -1)
	require.Len(t, mends, 2, "one for the table, and one for its view's target")
	require.Empty(t, r.ids("events"))
	r.db.Exec(t, mends...)
	r.load()
}

func TestDoctorFixMakesATableSafe(t *testing.T) {
	r := newRig(t, windowlessSchema()...)
	require.Contains(t, r.sluice(2, "doctor"), "non_replicated_deduplication_window")
	r.sluice(2)
	r.sluice(0, "doctor", "--fix")
	r.sluice(0, "doctor")
	r.pending(30, testbed.BeforeDataReply)
	r.load()
}

func TestDoctorWarnsOfANewNameForAnOldLoad(t *testing.T) {
	const warning = "may be loaded twice"
	r := newRig(t, viewSchema()...)
	r.send(6)
	r.load()
	require.NotContains(t, r.sluice(0, "doctor"), warning)

	r.set("PIPELINE", testbed.Unique("it's"))
	require.Contains(t, r.sluice(0, "doctor"), `"`+r.db.Name+`.events" has loaded one of its topics`)
	r.db.Exec(t, "CREATE TABLE other AS events")
	require.NotContains(t, r.sluice(0, "doctor", "--table", "other"), warning)
	require.NotContains(t, r.sluice(0, "doctor", "--topics", testbed.SharedKafka(t).Topic(t, 1).Name), warning)
	require.NotContains(t, r.sluice(0, "doctor", "--topics", "^no-such-topic$"), warning)

	r.sluice(0, "run", "--start", "latest", "--idle-exit", "1s")
	require.NotContains(t, r.sluice(0, "doctor"), warning)
}

func TestWhatNoSettingCanMendIsRefused(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		schema   []string
		settings testbed.Settings
		says     string
	}{
		"an engine without tokens": {schema: []string{"CREATE TABLE events (id Int64) ENGINE = Log"}, says: "Log"},
		"a Buffer table": {schema: []string{
			"CREATE TABLE stored (id Int64) ENGINE = MergeTree ORDER BY id" + windowSetting,
			"CREATE TABLE events AS stored ENGINE = Buffer(currentDatabase(), stored, 1, 1, 2, 1, 10, 1, 1000)",
		}, says: "Buffer"},
		"a partition key on the clock": {schema: []string{
			"CREATE TABLE events (id Int64, at DateTime DEFAULT now()) ENGINE = MergeTree PARTITION BY toDate(at) ORDER BY id" + windowSetting,
		}, says: "_batch_time"},
		"a filter by chance": {schema: evidenceSchema(), says: "rand", settings: testbed.Settings{
			"INPUT_COLUMNS": "id Int64", "TRANSFORM": "SELECT id FROM input WHERE rand() % 2 = 0",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.schema...)
			r.settings = r.settings.With(c.settings)
			r.send(6)
			require.Contains(t, r.sluice(2), c.says)
			require.Contains(t, r.sluice(2, "doctor", "--fix"), c.says)
			require.Empty(t, r.ids("events"))
		})
	}
}

func TestATableThatBecomesUnsafeStopsItsWorker(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	worker := r.start()
	r.send(6)
	r.awaitCaughtUp(worker)
	r.db.Exec(t, "ALTER TABLE events MODIFY SETTING non_replicated_deduplication_window = 0")
	r.send(6)
	require.Equal(t, 2, worker.Wait(t).Code)
	require.Len(t, r.ids("events"), 6)
	r.sluice(0, "doctor", "--fix")
	r.load()
}
