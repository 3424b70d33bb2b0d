package clickhouse_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/handler"
	"sluice/infra/clickhouse"
	"sluice/tests/testbed"
)

// partitioned defines a table with a window, whose partition key is the column day.
func partitioned(name, columns string) string {
	return "CREATE TABLE " + name + " (" + columns + ") ENGINE = MergeTree PARTITION BY toYYYYMM(day) ORDER BY tuple()" + window
}

func view(name, to, query string) string {
	return "CREATE MATERIALIZED VIEW " + name + " TO " + to + " AS " + query
}

func (r *rig) doctor(fix bool, levels ...clickhouse.Level) []clickhouse.Finding {
	r.t.Helper()
	findings, err := r.db.Doctor(r.t.Context(), fix)
	require.NoError(r.t, err)
	return slices.DeleteFunc(findings, func(f clickhouse.Finding) bool { return !slices.Contains(levels, f.Level) })
}

func TestAnUnsafeTableIsRefused(t *testing.T) {
	plain, daily := events("n UInt8"), partitioned("daily", "n UInt8, day Date")
	for want, statements := range map[string][]string{
		"does not exist":         nil,
		"has the engine Memory":  {"CREATE TABLE events (n UInt8) ENGINE = Memory"},
		"has the engine Buffer":  {"CREATE TABLE t (n UInt8) ENGINE = Null", "CREATE TABLE events AS t ENGINE = Buffer(currentDatabase(), t, 1, 1, 1, 1, 1, 1, 1)"},
		"has the engine Log":     {plain, "CREATE TABLE t (n UInt8) ENGINE = Log", view("v", "t", "SELECT n FROM events")},
		"is a materialized view": {"CREATE TABLE a (n UInt8) ENGINE = Null", "CREATE TABLE b AS a", view("events", "b", "SELECT n FROM a")},
		"window of 999 blocks":   {plain, "ALTER TABLE events MODIFY SETTING non_replicated_deduplication_window = 999"},
		"which was dropped":      {plain, "CREATE TABLE t AS events", view("v", "t", "SELECT n FROM events"), "DROP TABLE t SETTINGS check_table_dependencies = 0"},

		"now() through the DEFAULT column day":                                {partitioned("events", "day Date DEFAULT NOW()")},
		"through the DEFAULT column at through the MATERIALIZED column day":   {partitioned("events", "at DateTime DEFAULT now(), day Date MATERIALIZED at")},
		"rand() through the EPHEMERAL column e":                               {partitioned("events", "e UInt32 EPHEMERAL rand(), day Date DEFAULT toDate(e % 100)")},
		"daily, toYYYYMM(day), depends on today() through the view":           {plain, daily, view("v", "daily", "SELECT n, today() AS day FROM events")},
		"v's t through the view":                                              {plain, daily, view("v", "daily", "SELECT n, toDate(t) AS day FROM (SELECT n, now() AS t FROM events)")},
		"daily, toYYYYMM(day), depends on today() through the DEFAULT column": {events("n UInt8, day Date DEFAULT today()"), daily, view("v", "daily", "SELECT * FROM events")},
		"late, toYYYYMM(day), depends on today()":                             {plain, partitioned("late", "n UInt8, day Date DEFAULT today()"), view("v", "late", "SELECT n FROM events")},
		"_timestamp (the record's time) or _batch_time": {plain, daily, "CREATE TABLE hop (n UInt8, at DateTime) ENGINE = Null",
			view("v", "hop", "SELECT n, now() AS at FROM events"), view("w", "daily", "SELECT n, toDate(at) AS day FROM hop")},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			refusal := newRig(t, clickhouse.Config{}, statements...).refusal()
			require.Contains(t, strings.ReplaceAll(refusal, "NOW", "now"), want)
		})
	}
}

func TestTheClockIsAcceptedWhereItMovesNoRow(t *testing.T) {
	for name, statements := range map[string][]string{
		"outside the key":     {partitioned("events", "day Date, loaded DateTime DEFAULT now(), now UInt8, label String DEFAULT 'now()'")},
		"the batch's time":    {partitioned("events", "_batch_time DateTime DEFAULT now(), day Date MATERIALIZED _batch_time")},
		"a view's other item": {events("day Date"), partitioned("daily", "day Date, at DateTime"), view("v", "daily", "SELECT day, now() AS at FROM events")},
		"a default that a view overrides": {events("at Date, day Date DEFAULT today()"), partitioned("daily", "day Date DEFAULT today()"),
			view("v", "daily", "SELECT at AS day FROM events")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			require.NotEmpty(t, newRig(t, clickhouse.Config{}, statements...).describe().Columns)
		})
	}
}

func TestATransformMayNotDependOnTheClock(t *testing.T) {
	t.Parallel()
	database := testbed.SharedClickHouse(t).Database(t)
	function := testbed.Unique("stamp")
	database.Exec(t, partitioned("events", "day Date DEFAULT today()"), "CREATE FUNCTION "+function+" AS (x) -> today() - x")
	defer database.Exec(t, "DROP FUNCTION "+function)
	for transform, want := range map[string]string{
		"SELECT toDate(n) AS day FROM input WHERE rand() % 2 = 0":                         "the transform depends on rand()",
		"SELECT toDate(n) /* /* */ ' */ + rand() % 2 /* /* */ ' */ AS day FROM input":     "the transform depends on rand()",
		"SELECT toDate(n) + length($a$'$a$) + rand() % length($a$'$a$) AS day FROM input": "the transform depends on rand()",
		"SELECT CURRENT_DATE AS day FROM input":                                           "the transform depends on CURRENT_DATE",
		"SELECT " + function + "(n) AS day FROM input":                                    "today() through " + function,
		"SELECT toDate(nullIf(n, 0)) AS day FROM input":                                   "today() through the DEFAULT column day",
	} {
		require.Contains(t, rigOn(t, database, clickhouse.Config{InputColumns: "n UInt8", Transform: transform}).refusal(), want)
	}
	rigOn(t, database, clickhouse.Config{InputColumns: "n UInt8", Transform: "SELECT toDate(n) AS day FROM input"}).load(`{"n":1}`)
}

func TestDoctorMendsEveryWindow(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.Config{},
		"CREATE TABLE events (n UInt8) ENGINE = MergeTree ORDER BY n", "CREATE TABLE `a b` AS events",
		view("v", "`a b`", "SELECT n FROM events"), "CREATE MATERIALIZED VIEW w ENGINE = MergeTree ORDER BY n AS SELECT n FROM `a b`")
	mend := "ALTER TABLE " + r.Name + ".`a b` MODIFY SETTING non_replicated_deduplication_window = 10000"
	require.Contains(t, r.refusal(), mend)
	_, err := r.db.Inspect(t.Context())
	require.NoError(t, err)

	unsafe := r.doctor(false, clickhouse.Unsafe)
	require.Len(t, unsafe, 3)
	require.Equal(t, mend, unsafe[1].SQL)
	require.Empty(t, r.Strings(t, "SHOW TABLES LIKE 'sluice%'"))

	require.Len(t, r.doctor(true, clickhouse.Fixed), 4, "three windows, and sluice's own tables")
	require.Empty(t, r.doctor(false, clickhouse.Unsafe, clickhouse.Warning))
	r.load(`{"n":1}`)
	require.Equal(t, []int64{1}, r.Ints(t, "SELECT n FROM w"))
}

func TestEvidence(t *testing.T) {
	table := func(columns, clauses string) string {
		return "CREATE TABLE events (at DateTime, " + columns + ") ENGINE = " + clauses + window
	}
	const sorted = "MergeTree ORDER BY at"
	for name, c := range map[string]struct{ table, transform, want string }{
		"a TTL that moves parts":  {table: table(positions, sorted+" TTL at + 1 TO VOLUME 'default', at + 2 RECOMPRESS CODEC(ZSTD)")},
		"a TTL on another column": {table: table(positions+", x UInt8 TTL at + 1", sorted)},
		"a TTL that deletes":      {table: table(positions, sorted+" TTL at + 1 TO VOLUME 'default', at + 2")},
		"a TTL on a position":     {table: table(positions+" TTL at + 1", sorted), want: "its TTL may have merged rows, or cleared their positions"},
		"an engine that sums":     {table: table(positions, "SummingMergeTree ORDER BY at"), want: "its engine, SummingMergeTree, merges rows"},
		"missing columns":         {table: table("_topic String, _partition Int32, _offset Int64 EPHEMERAL", sorted), want: "it does not store _offset, _batch"},
		"a transform that passes": {table: table(positions, sorted), transform: "SELECT * FROM input WHERE _offset > 0"},
		"a transform that drops":  {table(positions, sorted), "SELECT * EXCEPT _batch FROM input", "the transform does not pass on _batch unchanged"},
		"an alias without AS":     {table(positions, sorted), "SELECT at, _topic, _partition, input._offset + 1 _offset, _batch FROM input", "the transform does not pass on _offset unchanged"},
		"a transform that alters": {table(positions, sorted), "SELECT * REPLACE (_offset + 1 AS _offset) FROM input", "the transform does not pass on _offset unchanged"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			require.Equal(t, c.want, newRig(t, clickhouse.Config{Transform: c.transform}, c.table).describe().NoEvidence)
		})
	}
	t.Run("a ReplacingMergeTree whose key is by chance", func(t *testing.T) {
		t.Parallel()
		require.False(t, newRig(t, clickhouse.Config{}, table("id UUID DEFAULT generateUUIDv4()", "ReplacingMergeTree ORDER BY id")).describe().Idempotent)
	})
}

func TestPlacementChangesWithWhatMovesOrRejectsARow(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.Config{}, partitioned("events", "at DateTime, other UInt8, day Date MATERIALIZED at"))
	last := r.describe()
	for _, c := range []struct {
		alter   string
		changes bool
	}{
		{"ADD COLUMN added UInt8 DEFAULT 3", false},
		{"MODIFY COLUMN other DEFAULT 1", false},
		{"MODIFY COLUMN at DEFAULT 0", true},
		{"ADD CONSTRAINT c CHECK other < 5", true},
		{"MODIFY COLUMN other DEFAULT 9", true},
	} {
		r.Exec(t, "ALTER TABLE events "+c.alter)
		probe, err := r.target.Probe(t.Context())
		require.NoError(t, err)
		next := r.describe()
		require.Equal(t, next.Version, probe.Version)
		require.NotEqual(t, last.Version, next.Version, c.alter)
		require.Equal(t, c.changes, last.Placement != next.Placement, c.alter)
		last = next
	}
}

func TestARecreatedTableKeepsItsShardAndGetsANewWindow(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.Config{}, events("n UInt8"))
	before, err := r.target.Probe(t.Context())
	require.NoError(t, err)
	r.Exec(t, "DROP TABLE events")
	_, err = r.target.Probe(t.Context())
	require.ErrorIs(t, as[*handler.ConfigError](t, err), clickhouse.ErrNoTable)

	r.Exec(t, events("n UInt8"))
	after, err := r.target.Probe(t.Context())
	require.NoError(t, err)
	require.Equal(t, before.Gauges[0].Shard, after.Gauges[0].Shard)
	require.NotEqual(t, before.Gauges[0].Windows[0].ID, after.Gauges[0].Windows[0].ID)
	require.NotEqual(t, before.Version, after.Version)
}
