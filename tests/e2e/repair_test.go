package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/handler/repair"
	"sluice/tests/testbed"
)

const removalQuery = `DELETE FROM \S*`

// repairRig has a table with a view whose target keeps the positions. Its column v is mapped wrongly, until mend.
func repairRig(t *testing.T) *rig {
	t.Helper()
	r := newRig(t,
		"CREATE TABLE events (id Int64, n UInt8, v Int64, "+positionColumns+") ENGINE = MergeTree PARTITION BY id % 3 ORDER BY id"+windowSetting,
		"CREATE TABLE copies (id Int64, v Int64, "+positionColumns+", PROJECTION by_v (SELECT * ORDER BY v)) ENGINE = MergeTree ORDER BY id"+windowSetting,
		"CREATE MATERIALIZED VIEW to_copies TO copies AS SELECT * EXCEPT n FROM events")
	r.set("COLUMN_PATHS", "v=absent")
	return r
}

func (r *rig) mend() { r.set("COLUMN_PATHS", "v=id") }

// requireMended requires each id once, and that exactly these have the mended value.
func (r *rig) requireMended(ids []int64) {
	r.t.Helper()
	r.verify()
	for _, table := range []string{"events", "copies"} {
		testbed.RequireSame(r.t, "the mended rows of "+table, ids, r.db.Ints(r.t, "SELECT id FROM "+table+" WHERE v = id"))
	}
}

func (r *rig) reload(args ...string) repair.Report {
	r.t.Helper()
	return reportOf[repair.Report](r.t, 0, testbed.RunSluice(r.t, r.settings, append([]string{"reload", "--yes", "--json"}, args...)...))
}

func TestAReloadSaysWhatItWillDoAndReplacesOnlyItsRange(t *testing.T) {
	r := repairRig(t)
	for _, hours := range []int{30, 20, 10} {
		r.sendAgo(hours, r.wanted(30))
	}
	r.load()
	r.mend()
	question := r.sluice(2, "reload", "--from", "25h", "--to", "15h")
	for _, says := range []string{"Table " + r.db.Name + ".events", "View's target " + r.db.Name + ".copies"} {
		require.Contains(t, question, says+" takes the new rows, and loses up to 30 old ones.")
	}
	r.requireMended(nil)

	require.Regexp(t, "(?s)30 offsets are loaded again.*Reloaded 30 offsets", r.sluice(0, "reload", "--from", "25h", "--to", "15h", "--yes"))
	r.requireMended(testbed.Sequence(31, 61))
	require.Regexp(t, "(?s)30 offsets are loaded again.*The repair is over", r.sluice(0, "history", "--kind", "action"))
	r.audit(0)
}

func TestAReloadFollowsMessagesThatNowGiveOtherRowsOrNone(t *testing.T) {
	r := repairRig(t)
	r.send(30)
	rejected := r.sendBad(3)
	r.load()
	r.widen(rejected)
	r.set("COLUMN_PATHS", "", "INPUT_COLUMNS", "id Int64, n UInt16, "+positionColumns,
		"TRANSFORM", "SELECT *, id + throwIf(id = 7) AS v FROM input WHERE id % 10 != 0")
	r.giveUp(7, 10, 20, 30)
	r.bad = []string{`{"id":7,"n":1}`}
	require.Zero(t, r.reload("--from", "earliest").Kept)
	r.requireMended(r.good)
	r.audit(0)
}

func TestAReloadThatHaltsSaysHowItGoesOn(t *testing.T) {
	r := repairRig(t)
	r.send(6)
	r.sendBad(1)
	r.load()
	r.mend()
	require.Contains(t, r.sluice(3, "reload", "--from", "earliest", "--yes", "--on-bad-value", "halt"), "start again with --on-bad-value reject")
	r.reload("--from", "earliest", "--on-bad-value", "reject")
	r.requireMended(r.good)
}

func TestAReloadRemovesNothingThatKafkaCannotGiveBack(t *testing.T) {
	r := repairRig(t)
	r.send(60)
	r.topic.Begin(t, r.unwanted(3)...).Abort(t)
	r.awaitEnds(22)
	later := r.send(3)
	r.load()
	// A row with no record behind it stands for one whose record compaction took.
	r.db.Exec(t, fmt.Sprintf("INSERT INTO events (id, _topic, _partition, _offset, _batch) SELECT 1000, '%s', 0, 20, max(_batch) FROM events", r.topic.Name))
	r.good = append(r.good, 1000)
	for partition := range int32(3) {
		r.topic.Trim(t, partition, 2)
	}
	r.mend()
	r.set("BATCH_ROWS", "12")
	require.Contains(t, r.sluice(2, "reload", "--from", "earliest"), "Kafka no longer has 6 earlier offsets")

	// Retention takes the first batch, which has landed, and the next, while the reload is dead.
	r.killAt(testbed.Trap{Pattern: swapQuery, Skip: 2, At: testbed.BeforeReply}, "reload", "--from", "earliest", "--yes")
	for partition := range int32(3) {
		r.topic.Trim(t, partition, 10)
	}
	require.EqualValues(t, 13, r.reload("--from", "earliest").Kept)
	r.requireMended(slices.Concat(testbed.Sequence(7, 19), testbed.Sequence(31, 61), later))
}

func TestAReloadIsKilledAndRunAgainBesideAWorker(t *testing.T) {
	t.Parallel()
	steps := map[string]testbed.Trap{
		"before its rows":      {Pattern: rowsQuery, At: testbed.BeforeData},
		"after later rows":     {Pattern: rowsQuery, Skip: 1, At: testbed.BeforeDataReply},
		"between its removals": {Pattern: removalQuery + "events", At: testbed.BeforeReply},
	}
	for name, step := range steps {
		t.Run(name, func(t *testing.T) {
			r := repairRig(t)
			r.send(30)
			r.load()
			r.mend()
			worker := r.start()
			r.set("BATCH_ROWS", "12")
			r.killAt(step, "reload", "--from", "earliest", "--yes")
			require.Contains(t, r.sluice(0, "status"), "is unfinished")
			r.send(9)
			require.True(t, r.reload("--from", "earliest").Resumed)
			r.awaitCaughtUp(worker)
			r.stop(worker)
			r.requireMended(r.good)
		})
	}
}

func TestAuditFixIsKilledAtEachStepInTurn(t *testing.T) {
	r := repairRig(t)
	r.send(30)
	r.load()
	r.deleteRows("events", "id IN (1, 2, 16)")
	r.repeatRows("id IN (9, 30)")
	for _, step := range []testbed.Trap{
		{Pattern: swapQuery, At: testbed.BeforeReply},
		{Pattern: rowsQuery, At: testbed.BeforeDataReply},
		{Pattern: removalQuery + "events", At: testbed.BeforeReply},
	} {
		r.killAt(step, "audit", "--fix", "--yes")
	}
	r.sluice(0, "audit", "--fix", "--yes")
	r.verify()
}

func TestTheReleasesWorkerFinishesARepairsBatchAndErasesNothingOfIt(t *testing.T) {
	r := repairRig(t)
	r.send(30)
	r.load()
	r.mend()
	r.set("BATCH_ROWS", "12")
	r.killAt(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeDataReply}, "reload", "--from", "earliest", "--yes")
	r.send(9)
	r.asRelease(func() { r.sluice(0, "run") })
	require.Empty(t, r.status().Pending)
	require.True(t, r.reload("--from", "earliest").Resumed)
	r.requireMended(r.good)
}

func TestAnotherRepairEndsAnUnfinishedOneAndALateRemovalHarmsNeither(t *testing.T) {
	r := repairRig(t)
	r.send(30)
	r.load()
	// The first reload, still under the wrong mapping, has its removal held up until the second is over.
	proxy, settings := r.proxied()
	held, release := make(chan struct{}), make(chan struct{})
	proxy.Set(testbed.Trap{Pattern: removalQuery + "events", Deliver: true, Do: func() { close(held); <-release }})
	first := testbed.StartSluice(t, settings, "reload", "--from", "earliest", "--yes")
	r.awaitSprung(first, held)
	require.Contains(t, r.sluice(1, "reset", "--to", "earliest", "--yes"), "is unfinished")
	r.mend()
	require.Contains(t, r.sluice(0, "reload", "--from", "earliest", "--yes"), "which had other arguments or settings, is ended")
	close(release)
	require.Equal(t, 1, first.Wait(t).Code)
	r.requireMended(r.good)
}

func TestAReloadThatWasEndedEarlyDoesNotPassForWhole(t *testing.T) {
	r := repairRig(t)
	r.send(30)
	r.load()
	r.mend()
	r.set("BATCH_ROWS", "12")
	reload := []string{"reload", "--from", "earliest", "--yes"}
	// It is held once its first batch is finished.
	proxy, settings := r.proxied()
	held, release := make(chan struct{}), make(chan struct{})
	proxy.Set(testbed.Trap{Pattern: swapQuery, Skip: 2, At: testbed.BeforeReply, Deliver: true, Do: func() { close(held); <-release }})
	first := testbed.StartSluice(t, settings.With(testbed.Settings{"CLICKHOUSE_TIMEOUT": testbed.Patience.String()}), reload...)
	r.awaitSprung(first, held)
	require.Contains(t, r.sluice(0, "audit", "--fix", "--yes"), "is ended")
	close(release)
	require.Equal(t, 1, first.Wait(t).Code)
	r.requireMended(testbed.Sequence(1, 13))

	// Nor is it resumed, with nothing left, where the command that ended it was killed.
	r.killAt(testbed.Trap{Pattern: swapQuery, At: testbed.BeforeReply}, reload...)
	r.killAt(testbed.Trap{Pattern: swapQuery, At: testbed.BeforeReply}, "audit", "--fix", "--yes")
	r.sluice(0, reload...)
	r.requireMended(r.good)
}

func TestAuditFixMendsEachKindOfDamageAndTouchesNothingElse(t *testing.T) {
	r := repairRig(t)
	r.send(30)
	rejected := r.sendBad(3)
	r.topic.Send(t, `{"id":100}`+"\n"+`{"id":101}`, `{"id":102}`+"\n"+`{"id":103}`)
	r.good = append(r.good, 100, 101, 102, 103)
	r.load()
	r.deleteRows("events", "id IN (4, 5, 101)")
	r.deleteRows("copies", "id = 5")
	r.repeatRows("id IN (9, 102)")
	r.deleteRows("sluice_dead_letters", fmt.Sprintf("position(value, '%d')", rejected[0]))
	r.db.Exec(t, "INSERT INTO events (id) VALUES (-1)")
	r.mend()
	require.Contains(t, r.sluice(2, "audit", "--fix"), "add --yes")
	r.audit(3)

	require.Contains(t, r.sluice(0, "audit", "--fix", "--yes"), "No difference.")
	r.requireMended([]int64{4, 5, 9, 100, 101, 102, 103})
	require.EqualValues(t, 1, r.db.Int(t, "SELECT count() FROM events WHERE id < 0"))
}

func TestAuditFixOfScatteredDamageTakesFewBatches(t *testing.T) {
	r := repairRig(t)
	r.send(3000)
	r.load()
	r.deleteRows("events", "id % 2 = 0")
	require.Contains(t, r.sluice(0, "audit", "--fix", "--yes"), "The damage is scattered")
	r.verify()
	require.EqualValues(t, 1, r.history("--lane", "repair:audit").Total.Batches)
}

func TestWithoutBatchIDsRowsAreLoadedAndNoneRemoved(t *testing.T) {
	r := newRig(t, "CREATE TABLE events (id Int64, _partition Int32, _offset Int64) ENGINE = MergeTree ORDER BY id"+windowSetting)
	r.send(30)
	r.load()
	r.deleteRows("events", "id IN (4, 19)")
	r.sluice(0, "audit", "--fix", "--yes")
	r.verify()

	r.repeatRows("id = 4")
	require.Contains(t, r.sluice(2, "audit", "--fix", "--yes"), "ADD COLUMN _batch UInt64")
	r.db.Exec(t, "ALTER TABLE events ADD COLUMN _batch UInt64, ADD COLUMN _topic LowCardinality(String) DEFAULT '"+r.topic.Name+"'")
	r.sluice(0, "audit", "--fix", "--yes")
	r.verify()

	// Under that default, another writer's rows look like repeats of the first record.
	r.db.Exec(t, "INSERT INTO events (id) VALUES (-1), (-2)")
	require.Contains(t, r.sluice(2, "audit", "--fix", "--yes"), "may be another writer's")
	require.EqualValues(t, 2, r.db.Int(t, "SELECT count() FROM events WHERE id < 0"))
}

func TestARepairRefusesWhatItCannotKeepRight(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.send(6)
	r.load()
	before := r.db.Rows(t, "SELECT * FROM events ORDER BY id")
	view := func(engine, query string) []string {
		return []string{
			"CREATE TABLE other (id Int64, " + positionColumns + ") ENGINE = " + engine + " ORDER BY id" + windowSetting,
			"CREATE MATERIALIZED VIEW to_other TO other AS " + query,
		}
	}
	const whole = "SELECT * EXCEPT n FROM events"
	for says, schema := range map[string][]string{
		"SummingMergeTree, merges rows":         view("SummingMergeTree", whole),
		"may keep an old row in place of a new": view("ReplacingMergeTree", whole),
		"does not get _partition or _offset":    view("MergeTree", "SELECT id FROM events"),
		"does not get _offset from sluice":      view("MergeTree", "SELECT id, _topic, _partition, _offset + 1 AS _offset, _batch FROM events"),
		"does not get _batch from sluice":       append(view("MergeTree", "SELECT id, _topic, _partition, _offset FROM events"), "INSERT INTO other SELECT * EXCEPT n FROM events"),
		"some of its rows have no position":     append(view("MergeTree", whole), "INSERT INTO other (id) VALUES (1)"),
		"fills it too, perhaps from the same":   append(view("MergeTree", whole), "CREATE TABLE twin AS events", "CREATE MATERIALIZED VIEW from_twin TO other AS SELECT id FROM twin"),
	} {
		r.db.Exec(t, schema...)
		refusal := r.sluice(2, "reload", "--from", "earliest", "--yes")
		require.Contains(t, refusal, r.db.Name+".other, because")
		require.Contains(t, refusal, says)
		r.db.Exec(t, "DROP VIEW to_other", "DROP VIEW IF EXISTS from_twin", "DROP TABLE other")
	}
	require.Equal(t, before, r.db.Rows(t, "SELECT * FROM events ORDER BY id"))
}

func TestARepairRefusesRowsThatMayNotBeItsOwn(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.send(6)
	r.load()
	r.topic.Recreate(t)
	r.send(6)
	r.resolve("--adopt-topic")
	r.load()
	require.Contains(t, r.sluice(2, "reload", "--from", "earliest", "--yes"), "rows of its earlier log")

	r.sluice(0, "run", "--pipeline", "second", "--kafka-group", testbed.Unique("second"))
	require.Contains(t, r.sluice(2, "reload", "--from", "earliest", "--yes"), `pipeline "second" loads the same topic`)
}

func TestTheManualsWayPastAViewThatSums(t *testing.T) {
	const heading = "A view that cannot be repaired"
	recipe := printed(t, "mending.md", heading, "sh")
	r := newRig(t, "CREATE TABLE orders (id Int64, n UInt8, "+positionColumns+") ENGINE = MergeTree ORDER BY id"+windowSetting,
		"CREATE TABLE totals (n UInt8, total UInt64) ENGINE = SummingMergeTree ORDER BY n"+windowSetting,
		"CREATE MATERIALIZED VIEW to_totals TO totals AS SELECT n, count() AS total FROM orders GROUP BY n")
	r.set("TABLE", "orders", "KAFKA_GROUP", r.group())
	r.send(30)
	worker := r.start()
	r.awaitCaughtUp(worker)
	r.db.Exec(t, "INSERT INTO orders SELECT * FROM orders WHERE id < 4")
	stop := r.flood()
	require.Contains(t, r.sluice(2, "audit", "--fix", "--yes"), "drop the view")
	r.follow(recipe)
	stop()
	r.awaitCaughtUp(worker)
	r.stop(worker)
	testbed.RequireSame(t, "orders", r.good, r.ids("orders"))
	require.EqualValues(t, len(r.good), r.db.Int(t, "SELECT sum(total) FROM totals"))
}

func TestAFrozenRepairDoesNotTakeALaterOnesRowsForOld(t *testing.T) {
	r := repairRig(t)
	r.send(9)
	r.load()
	proxy, settings := r.proxied()
	held, release := make(chan struct{}), make(chan struct{})
	proxy.Set(testbed.Trap{Pattern: `_batch FROM \S*events`, Deliver: true, Do: func() { close(held); <-release }})
	first := testbed.StartSluice(t, settings.With(testbed.Settings{"CLICKHOUSE_TIMEOUT": testbed.Patience.String()}), "reload", "--from", "earliest", "--yes")
	r.awaitSprung(first, held)
	r.mend()
	r.killAt(testbed.Trap{Pattern: removalQuery + "events", Skip: 1}, "reload", "--from", "earliest", "--yes")
	close(release)
	require.Equal(t, 1, first.Wait(t).Code)
	require.True(t, r.reload("--from", "earliest").Resumed)
	r.requireMended(r.good)
}

// Only the views can tell which rows a Null table's messages give, so their silence is believed.
func TestAReloadThroughANullTableWithTheGrantsThatTheManualLists(t *testing.T) {
	t.Parallel()
	grants := []string{
		"GRANT SELECT, INSERT ON d.events", "GRANT SHOW TABLES, SHOW COLUMNS ON d.*", "GRANT SELECT ON system.parts", "GRANT SELECT ON system.processes",
		"GRANT SELECT, INSERT ON d.sluice_offsets", "GRANT SELECT, INSERT ON d.sluice_dead_letters", "GRANT SELECT, INSERT ON d.sluice_history",
		"GRANT SELECT(_topic, _partition, _offset, _batch) ON d.copies",
	}
	server := testbed.StartClickHouse(t, testbed.ClickHouseOptions{Users: []testbed.User{
		{Name: "loader", Password: "p", Grants: grants},
		{Name: "mender", Password: "p", Grants: append(slices.Clone(grants), "GRANT ALTER DELETE, ALTER UPDATE ON d.copies")},
	}})
	r := newRigOn(t, testbed.SharedKafka(t), server)
	r.db = server.NamedDatabase(t, "d")
	r.db.Exec(t, "CREATE TABLE events (id Int64, v Int64, "+positionColumns+") ENGINE = Null",
		"CREATE TABLE copies AS events ENGINE = ReplacingMergeTree ORDER BY (_partition, _offset)"+windowSetting,
		"CREATE MATERIALIZED VIEW to_copies TO copies AS SELECT * FROM events WHERE v != 5")
	r.set("CLICKHOUSE_DSN", r.db.DSN(), "KAFKA_GROUP", r.topic.Name, "COLUMN_PATHS", "v=absent")
	r.send(9)
	r.load()
	r.mend()
	r.set("CLICKHOUSE_USER", "loader", "CLICKHOUSE_PASSWORD", "p")
	require.Contains(t, r.sluice(2, "reload", "--from", "earliest", "--yes"), "GRANT ALTER DELETE, ALTER UPDATE ON d.copies TO loader")
	r.set("CLICKHOUSE_USER", "mender")
	r.reload("--from", "earliest")
	r.giveUp(5)
	r.verify()
	testbed.RequireSame(t, "the mended rows", r.good, r.db.Ints(t, "SELECT v FROM copies"))
}
