package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// chore is ordinary work on a table, done while a batch of the ids 1 to 30 has landed and is still pending.
type chore struct {
	name   string
	schema []string
	sql    []string
	// then, if set, follows the statements.
	then func(*rig)
	// blind is what becomes of the batch where the server's logs cannot be read.
	blind blindOutcome
}

type blindOutcome int

const (
	// mayHalt: a person may be needed, but no row is repeated.
	mayHalt blindOutcome = iota
	goesOn
	// unpromised: only the logs show this work, as the guarantee's limits say.
	unpromised
)

// bareSchema is a table with neither views nor position columns.
func bareSchema() []string {
	return []string{"CREATE TABLE events (id Int64, n UInt8) ENGINE = MergeTree PARTITION BY id % 3 ORDER BY id" + windowSetting}
}

func expiringSchema() []string {
	return []string{"CREATE TABLE events (id Int64, n UInt8, at DateTime DEFAULT now(), " + positionColumns + ") " +
		"ENGINE = MergeTree PARTITION BY id % 3 ORDER BY id TTL at + INTERVAL 1 YEAR" + windowSetting}
}

const (
	setWindow  = "ALTER TABLE events MODIFY SETTING non_replicated_deduplication_window = "
	makeSpare  = "CREATE TABLE spare AS events"
	fillSpare  = "INSERT INTO spare SELECT * FROM events"
	quickClean = ", cleanup_delay_period = 0, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0, old_parts_lifetime = 0, " +
		"merge_tree_clear_old_parts_interval_seconds = 0"
)

func chores() []chore {
	return slices.Concat(choresOnRows(), choresOnViews(), choresOnDefinitions(), choresOfOtherWriters())
}

func choresOnRows() []chore {
	refill := []string{makeSpare, fillSpare, "TRUNCATE TABLE events", "INSERT INTO events SELECT * FROM spare"}
	reattach := []string{"ALTER TABLE events DETACH PARTITION 1", "ALTER TABLE events ATTACH PARTITION 1"}
	return []chore{
		{name: "nothing", schema: viewSchema(), blind: goesOn},
		{name: "the table is emptied and refilled", schema: bareSchema(), sql: refill},
		{name: "a table with positions is emptied and refilled", schema: evidenceSchema(), sql: refill, blind: goesOn},
		{name: "a copy is exchanged for the table", schema: viewSchema(), sql: []string{makeSpare, fillSpare, "EXCHANGE TABLES events AND spare"}},
		{name: "a copy with positions is renamed into its place", schema: evidenceSchema(), blind: goesOn,
			sql: []string{makeSpare, fillSpare, "RENAME TABLE events TO old, spare TO events"}},
		{name: "a partition is detached and attached", schema: viewSchema(), sql: reattach, blind: unpromised},
		{name: "a partition with positions is detached and attached", schema: evidenceSchema(), sql: reattach, blind: goesOn},
		{name: "a partition is replaced by its copy", schema: bareSchema(), blind: unpromised,
			sql: []string{makeSpare, fillSpare, "ALTER TABLE events REPLACE PARTITION 2 FROM spare"}},
		{name: "a partition is dropped", schema: viewSchema(), sql: []string{"ALTER TABLE events DROP PARTITION 1"}},
		{name: "a partition is moved to another table", schema: bareSchema(), sql: []string{makeSpare, "ALTER TABLE events MOVE PARTITION 1 TO TABLE spare"}},
		{name: "parts are merged and mutated", schema: viewSchema(), blind: goesOn, sql: []string{
			"INSERT INTO events (id) VALUES (-3)", "OPTIMIZE TABLE events FINAL", "OPTIMIZE TABLE copies FINAL",
			"ALTER TABLE events UPDATE n = 2 WHERE id < 9 SETTINGS mutations_sync = 1", "DELETE FROM events WHERE id = 7"}},
		{name: "rows are summed to nothing", blind: unpromised,
			schema: []string{
				"CREATE TABLE events (id Int64, n Int8) ENGINE = SummingMergeTree PARTITION BY id % 3 ORDER BY id" + windowSetting + quickClean,
				"INSERT INTO events SELECT 3 * number + 1, -1 FROM numbers(10)"},
			sql:  []string{"INSERT INTO events VALUES (-3, 1)", "OPTIMIZE TABLE events FINAL"},
			then: func(r *rig) { r.awaitNoParts("1") }},
	}
}

func choresOnViews() []chore {
	return []chore{
		{name: "a view's target is emptied and refilled", schema: viewSchema(), sql: []string{"TRUNCATE TABLE copies", "INSERT INTO copies SELECT id FROM events"}},
		{name: "a view is added and populated", schema: evidenceSchema(),
			sql: []string{"CREATE MATERIALIZED VIEW late ENGINE = MergeTree ORDER BY id" + windowSetting + " POPULATE AS SELECT id FROM events"}},
		{name: "a view's target is renamed and gets a new view", schema: viewSchema(), sql: []string{
			"DROP VIEW to_copies", "RENAME TABLE copies TO renamed", "CREATE MATERIALIZED VIEW to_renamed TO renamed AS SELECT id FROM events"}},
		{name: "a view's query moves its rows to another partition",
			schema: append(evidenceSchema(), "CREATE TABLE copies (id Int64, p UInt8) ENGINE = MergeTree PARTITION BY p ORDER BY id"+windowSetting,
				"CREATE MATERIALIZED VIEW to_copies TO copies AS SELECT id, 0 AS p FROM events"),
			sql: []string{"ALTER TABLE to_copies MODIFY QUERY SELECT id, 1 AS p FROM events"}},
		{name: "a view is dropped", schema: viewSchema(), sql: []string{"DROP VIEW to_copies"}},
	}
}

func choresOnDefinitions() []chore {
	return []chore{
		{name: "the window is taken away and given back", schema: viewSchema(), sql: []string{setWindow + "0"},
			then: func(r *rig) { r.sluice(0, "doctor", "--fix") }},
		{name: "the window is narrowed for a moment", schema: bareSchema(), then: (*rig).forgetTokens},
		{name: "the table is detached and attached", schema: viewSchema(), sql: []string{"DETACH TABLE events SYNC", "ATTACH TABLE events"}, blind: goesOn},
		{name: "a column is added", schema: viewSchema(), sql: []string{"ALTER TABLE events ADD COLUMN note String"}, blind: goesOn},
		{name: "a column is dropped", schema: viewSchema(), sql: []string{"ALTER TABLE events DROP COLUMN n"}},
		{name: "a TTL is added", schema: viewSchema(), sql: []string{"ALTER TABLE events MODIFY TTL toDateTime(if(id < 9, 1, 4000000000))"}},
		{name: "a table with a TTL forgets its tokens", schema: expiringSchema(), then: (*rig).forgetTokens, blind: goesOn},
	}
}

func choresOfOtherWriters() []chore {
	const window = 1000
	schema := []string{bareSchema()[0] + quickClean}
	return []chore{
		{name: "another writer fills the window, and its partition is dropped", schema: schema, blind: unpromised, then: func(r *rig) {
			r.db.Exec(r.t, fmt.Sprintf("INSERT INTO events (id) SELECT -3 * number - 1 FROM numbers(%d) ORDER BY ALL SETTINGS max_block_size = 1, "+
				"max_insert_block_size = 1, min_insert_block_size_rows = 1, min_insert_block_size_bytes = 1, "+
				"deduplicate_insert_select = 'enable_even_for_bad_queries'", window), "ALTER TABLE events DROP PARTITION -1")
			r.awaitNoParts("-1")
		}},
	}
}

func (r *rig) awaitNoParts(partition string) {
	r.t.Helper()
	testbed.Eventually(r.t, "the partition's parts to be cleaned up", func() bool {
		return r.db.Int(r.t, "SELECT count() FROM system.parts WHERE database = currentDatabase() AND table = 'events' AND partition = '"+partition+"'") == 0
	})
}

// atOnce runs the chores that pick accepts, several at a time within one parallel test, since they mostly wait.
func atOnce(t *testing.T, pick func(chore) bool, test func(*testing.T, chore)) {
	t.Helper()
	var running sync.WaitGroup
	turns := make(chan struct{}, 6)
	for _, c := range chores() {
		if pick(c) {
			turns <- struct{}{}
			running.Go(func() {
				defer func() { <-turns }()
				t.Run(c.name, func(t *testing.T) { test(t, c) })
			})
		}
	}
	running.Wait()
}

// holdings gives the ids up to last in each of the user's tables.
func (r *rig) holdings(last int64) map[string][]int64 {
	r.t.Helper()
	held := map[string][]int64{}
	for _, table := range r.db.Strings(r.t, "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine LIKE '%MergeTree' AND name NOT LIKE 'sluice%'") {
		held[table] = r.db.Ints(r.t, fmt.Sprintf("SELECT id FROM `%s` WHERE id BETWEEN 1 AND %d", table, last))
	}
	return held
}

// leavePending does a chore on a pending batch, and returns what the tables then hold. Six more messages follow.
func (r *rig) leavePending(c chore) (held map[string][]int64, later []int64) {
	r.t.Helper()
	r.landed(30)
	r.db.Exec(r.t, c.sql...)
	if c.then != nil {
		c.then(r)
	}
	return r.holdings(30), r.send(6)
}

// landed leaves good messages in a pending batch whose insert has ended well, whatever the table makes of its rows.
func (r *rig) landed(count int) {
	r.t.Helper()
	r.send(count)
	r.asOneBatch(count, func() { r.killAfterInsert() })
}

// killAfterInsert kills a process once the server has finished its insert, and before it hears of that.
func (r *rig) killAfterInsert(args ...string) {
	r.t.Helper()
	r.trapped(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeDataReply}, func(p *testbed.Process) {
		r.awaitNoInserts()
		p.Kill()
	}, args...)
}

// runOrHalt runs a worker that may halt for a doubt, and reports whether it did.
func (r *rig) runOrHalt() bool {
	r.t.Helper()
	result := testbed.RunSluice(r.t, testbed.Settings{"IDLE_EXIT": "300ms"}.With(r.settings), "run")
	require.Contains(r.t, []int{0, 3}, result.Code)
	return result.Code == 3
}

func TestABatchWithAReceiptIsNeverSentAgain(t *testing.T) {
	t.Parallel()
	atOnce(t, func(chore) bool { return true }, func(t *testing.T, c chore) {
		t.Helper()
		r := newRigOn(t, testbed.SharedKafka(t), testbed.SharedClickHouse(t), c.schema...)
		held, later := r.leavePending(c)
		r.sluice(0, "run")
		for table, ids := range r.holdings(30) {
			testbed.RequireSame(t, table, held[table], ids)
		}
		testbed.RequireSame(t, "the later rows", later, r.db.Ints(t, "SELECT id FROM events WHERE id > 30"))
	})
}

// settlesBlind requires that the batch's rows end up in no table twice, and that none goes missing. It returns
// those that were gone, and have come back.
func (r *rig) settlesBlind(c chore) (back []int64) {
	r.t.Helper()
	held, later := r.leavePending(c)
	if r.runOrHalt() {
		require.Equal(r.t, mayHalt, c.blind, "it halted")
		r.resolve("--landed")
		r.sluice(0, "run")
	}
	for table, ids := range r.holdings(30) {
		difference := testbed.Compare(held[table], ids)
		require.Empty(r.t, difference.Lost, table)
		require.Empty(r.t, difference.Duplicated, table)
		back = append(back, difference.Unexpected...)
	}
	testbed.RequireSame(r.t, "the later rows", later, r.db.Ints(r.t, "SELECT id FROM events WHERE id > 30"))
	return back
}

func TestWithoutTheLogsNothingIsRepeated(t *testing.T) {
	t.Parallel()
	server := testbed.StartClickHouse(t, testbed.ClickHouseOptions{NoLogs: true})
	atOnce(t, func(c chore) bool { return c.blind != unpromised }, func(t *testing.T, c chore) {
		t.Helper()
		newRigOn(t, testbed.SharedKafka(t), server, c.schema...).settlesBlind(c)
	})
}

// restrictedServer has a user who may load any table, and has only these rights to the logs.
func restrictedServer(t *testing.T, logGrants ...string) *testbed.ClickHouse {
	t.Helper()
	grants := append([]string{
		"GRANT SHOW, SELECT, INSERT, CREATE TEMPORARY TABLE ON *.*", "REVOKE SELECT ON system.query_log", "REVOKE SELECT ON system.part_log",
	}, logGrants...)
	return testbed.StartClickHouse(t, testbed.ClickHouseOptions{
		Users: []testbed.User{{Name: "loader", Grants: grants}},
		XML:   "<access_control_improvements><select_from_system_db_requires_grant>true</select_from_system_db_requires_grant></access_control_improvements>",
	})
}

func newRestrictedRig(t *testing.T, server *testbed.ClickHouse, schema ...string) *rig {
	t.Helper()
	r := newRigOn(t, testbed.SharedKafka(t), server, schema...)
	r.sluice(0, "doctor", "--fix")
	r.set("CLICKHOUSE_USER", "loader")
	return r
}

func TestWithoutTheRightToTheLogsNothingIsRepeated(t *testing.T) {
	t.Parallel()
	server := restrictedServer(t)
	atOnce(t, func(c chore) bool { return c.name == "nothing" || strings.Contains(c.name, "refilled") }, func(t *testing.T, c chore) {
		t.Helper()
		newRestrictedRig(t, server, c.schema...).settlesBlind(c)
	})
}

// A receipt can be lost, and a batch that landed in part has none. The part log then shows what no definition does.
func TestThePartLogAloneShowsThatTokensAreGone(t *testing.T) {
	t.Parallel()
	server := restrictedServer(t, "GRANT SELECT ON system.part_log", "GRANT SYSTEM FLUSH LOGS ON *.*")
	atOnce(t, func(c chore) bool { return c.blind == unpromised || strings.Contains(c.name, "merged") }, func(t *testing.T, c chore) {
		t.Helper()
		if c.blind == unpromised {
			c.blind = mayHalt
		}
		require.Empty(t, newRestrictedRig(t, server, c.schema...).settlesBlind(c))
	})
}
