package e2e

import (
	"context"
	"fmt"
	"math"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/offsets"
	"sluice/tests/testbed"
)

// newRigOwning makes the test parallel, and sets up a pipeline on a ClickHouse that the test may restart.
func newRigOwning(t *testing.T, options testbed.ClickHouseOptions, schema ...string) *rig {
	t.Helper()
	t.Parallel()
	return newRigOn(t, testbed.SharedKafka(t), testbed.StartClickHouse(t, options), schema...)
}

func withoutLogs() testbed.ClickHouseOptions { return testbed.ClickHouseOptions{NoLogs: true} }

func (r *rig) killServer() {
	r.t.Helper()
	r.db.Server.Kill(r.t)
	r.db.Server.Start(r.t)
}

// whileHeld starts a worker, and holds its first insert at a moment until the function that it returns is called.
func (r *rig) whileHeld(records int, at testbed.Moment) (worker *testbed.Process, letGo func()) {
	r.t.Helper()
	r.asOneBatch(records, func() {
		proxy, settings := r.proxied()
		held := make(chan struct{})
		hold, release := context.WithCancel(r.t.Context())
		sprung := proxy.Set(testbed.Trap{Pattern: rowsQuery, At: at, Deliver: true, Do: func() {
			close(held)
			<-hold.Done()
		}})
		worker = testbed.StartSluice(r.t, settings)
		letGo = func() {
			release()
			<-sprung
		}
		r.awaitSprung(worker, held)
	})
	return worker, letGo
}

// giveTime returns once the worker has caught up or ended, or has had time enough to take a batch over.
func (r *rig) giveTime(worker *testbed.Process) {
	r.t.Helper()
	began := time.Now()
	testbed.Eventually(r.t, "the worker to try", func() bool {
		return worker.Exited() || time.Since(began) > 7*time.Second || slices.Equal(r.topic.Ends(r.t), r.topic.Committed(r.t, r.group()))
	})
}

func TestABlockThatIsHeldOnItsWayIsWaitedFor(t *testing.T) {
	r := newRig(t, bareSchema()...)
	r.set("INSERT_DEADLINE", "5m")
	r.send(30)
	first, letGo := r.whileHeld(30, testbed.BeforeData)
	time.Sleep(300 * time.Millisecond) // for the mark that ends the insert to follow the block
	first.Signal(syscall.SIGSTOP)
	second := r.start()
	r.giveTime(second)
	r.forgetTokens()
	letGo()
	r.awaitNoInserts()
	first.Kill()
	r.awaitCaughtUp(second)
	r.stop(second)
	r.verify()
}

// The batch takes more than half of the window by itself, so its token is in doubt from the moment that it lands.
func TestAWideBatchOfASlowWorkerNeedsNoPerson(t *testing.T) {
	const tablePartitions = 520
	r := newRig(t, fmt.Sprintf("CREATE TABLE events (id Int64, n UInt8) ENGINE = MergeTree PARTITION BY id %% %d ORDER BY id%s", tablePartitions, windowSetting))
	r.set("INSERT_DEADLINE", "5m")
	r.send(tablePartitions)
	first, letGo := r.whileHeld(tablePartitions, testbed.BeforeDataReply)
	second := r.start()
	r.giveTime(second)
	letGo()
	r.awaitCaughtUp(second)
	r.stop(first)
	r.stop(second)
	r.verify()
}

func TestAReceiptNeedsNeitherTheRecordsNorTheSettings(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.sendBad(3)
	r.send(27)
	r.asOneBatch(30, func() { r.killAfterInsert() })
	for partition := range int32(3) {
		r.topic.Trim(t, partition, 10)
	}
	r.set("ON_BAD_VALUE", "default")
	r.send(6)
	r.load()
	require.EqualValues(t, 33, r.history().Total.Rows)
}

func TestARedriveThatIsFinishedByItsReceiptMarksItsLetters(t *testing.T) {
	r := newRig(t, viewSchema()...)
	ids := r.sendBad(6)
	r.load()
	r.widen(ids)
	r.killAfterInsert("redrive")
	r.forgetTokens()
	r.sluice(0, "redrive")
	r.sluice(0, "redrive")
	r.verify()
}

func TestAReceiptIsWaitedForWhereTheLogMayNotBeFlushed(t *testing.T) {
	t.Parallel()
	r := newRestrictedRig(t, restrictedServer(t, "GRANT SELECT ON system.query_log", "GRANT SELECT ON system.part_log"), viewSchema()...)
	r.landed(30)
	r.forgetTokens()
	r.load()
}

func TestAReceiptOutlivesAKillOfTheServer(t *testing.T) {
	r := newRigOwning(t, testbed.ClickHouseOptions{}, bareSchema()...)
	r.landed(30)
	// The batch's rows are there, though none bears its id.
	r.db.Exec(t, "ALTER TABLE events ADD COLUMN _batch UInt64", "SYSTEM FLUSH LOGS")
	r.killServer()
	r.forgetTokens()
	// An upgrade has set aside the log of a release that lacked today's columns.
	r.db.Exec(t, "CREATE TABLE system.query_log_9 (event_date Date, event_time DateTime) ENGINE = MergeTree ORDER BY event_time")
	r.load()
}

func TestAPendingBatchFollowsItsTableToAnotherName(t *testing.T) {
	r := newRig(t, bareSchema()...)
	r.landed(30)
	// The database's new name gives the shard another id as well.
	old, moved := r.db, r.db.Server.Database(t)
	old.Exec(t, makeSpare, "RENAME TABLE events TO renamed", "DROP DATABASE "+moved.Name, "RENAME DATABASE "+old.Name+" TO "+moved.Name)
	r.db = moved
	moved.Exec(t, "CREATE DATABASE "+old.Name)
	r.set("CLICKHOUSE_DSN", moved.DSN(), "PIPELINE", old.Name+".events", "TABLE", "spare")
	require.Contains(t, r.sluice(1, "resolve", "--accept-change", "--yes"), "is pending")
	r.set("TABLE", "renamed")
	r.resolve("--accept-change")
	r.send(6)
	r.sluice(0, "run")
	testbed.RequireSame(t, "renamed", r.good, r.ids("renamed"))
}

func TestRowsThatAreMissingAfterARestartVoidAReceipt(t *testing.T) {
	r := newRigOwning(t, testbed.ClickHouseOptions{}, evidenceSchema()...)
	r.landed(30)
	r.db.Exec(t, "ALTER TABLE events DROP PARTITION 1", "SYSTEM FLUSH LOGS")
	r.killServer()
	r.requireHalt(offsets.HaltDoubt)
	require.Len(t, r.ids("events"), 20)
}

func TestARestoredBackupVoidsAReceipt(t *testing.T) {
	t.Parallel()
	server := testbed.StartClickHouse(t, testbed.ClickHouseOptions{XML: "<backups><allowed_path>backups</allowed_path></backups>"})
	for name, empty := range map[string][]string{
		"into new tables":      {"DROP TABLE events SYNC", "DROP TABLE sluice_offsets SYNC"},
		"into the same tables": {"TRUNCATE TABLE events", "TRUNCATE TABLE sluice_offsets"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRigOn(t, testbed.SharedKafka(t), server, evidenceSchema()...)
			r.pending(30, testbed.BeforeData)
			tables := fmt.Sprintf(" TABLE %[1]s.events, TABLE %[1]s.sluice_offsets ", r.db.Name)
			r.db.Exec(t, "BACKUP"+tables+"TO File('"+r.db.Name+"')")
			r.killAfterInsert()
			require.Len(t, r.ids("events"), 30)
			r.db.Exec(t, append(empty, "RESTORE"+tables+"FROM File('"+r.db.Name+"')")...)
			require.Empty(t, r.ids("events"))
			r.load()
		})
	}
}

// Backup tools put partitions back, with no RESTORE.
func TestARestoredPartitionOfTheStateVoidsAReceipt(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.pending(30, testbed.BeforeData)
	r.db.Exec(t, "CREATE TABLE old_offsets AS sluice_offsets", "ALTER TABLE old_offsets ATTACH PARTITION tuple() FROM sluice_offsets")
	r.killAfterInsert()
	r.db.Exec(t, "ALTER TABLE sluice_offsets REPLACE PARTITION tuple() FROM old_offsets", "ALTER TABLE events DROP PARTITION ALL")
	r.load()
}

func TestAnOlderCopyOfTheStateIsNoticed(t *testing.T) {
	t.Parallel()
	for name, pending := range map[string]bool{"at rest": false, "with a batch pending": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, viewSchema()...)
			r.send(6)
			r.load()
			if pending {
				r.landed(6)
			}
			r.db.Exec(t, "CREATE TABLE old_offsets AS sluice_offsets", "INSERT INTO old_offsets SELECT * FROM sluice_offsets")
			r.send(9)
			r.load()
			r.db.Exec(t, "EXCHANGE TABLES old_offsets AND sluice_offsets")
			r.forgetTokens()
			r.send(3)
			r.requireHalt(offsets.HaltStateLost, "sluice resolve --from-commits")
			r.resolve("--from-commits")
			r.load()
		})
	}
}

func TestAReplacingTableIsNotSentRowsWhoseKeysHaveChanged(t *testing.T) {
	r := newRigOwning(t, withoutLogs(), "CREATE TABLE events (id Int64, at DateTime('UTC')) ENGINE = ReplacingMergeTree ORDER BY (id, at)"+windowSetting)
	r.topic.Send(t, `{"id":1,"at":"2030-01-01 12:00:00"}`, `{"id":2,"at":"2030-01-01 13:00:00"}`)
	r.set("INSERT_DEADLINE", "3s")
	r.asOneBatch(2, func() { r.killAfterInsert() })
	r.set("TIME_ZONE", "Europe/Oslo")
	r.sluice(3, "run")
	testbed.RequireSame(t, "events", []int64{1, 2}, r.ids("events FINAL"))
}

// A record is refused for a reason that passes. Its batch lands without it, and is replayed when it would be taken.
func TestARefusalThatPassesLeavesARowOrALetter(t *testing.T) {
	t.Parallel()
	server := testbed.StartClickHouse(t, withoutLogs())
	for name, key := range map[string]string{"alone in its table partition": "id", "beside others": "id % 3"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRigOn(t, testbed.SharedKafka(t), server, "CREATE TABLE barred (id Int64) ENGINE = Set", "INSERT INTO barred VALUES (5)")
			r.db.Exec(t, "CREATE TABLE events (id Int64, n UInt8, CONSTRAINT let_in CHECK id NOT IN "+r.db.Name+".barred) "+
				"ENGINE = MergeTree PARTITION BY "+key+" ORDER BY id"+windowSetting)
			r.send(9)
			r.asOneBatch(9, func() {
				proxy, settings := r.proxied()
				// The insert that lands is the first after the letter.
				proxy.Set(testbed.Trap{Pattern: lettersQuery, At: testbed.BeforeData, Deliver: true, Do: func() {
					proxy.Set(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeDataReply, Do: proxy.Refuse})
				}})
				worker := testbed.StartSluice(t, settings)
				worker.Await(t, "the other rows to land", func() bool { return len(r.ids("events")) == 8 })
				worker.Kill()
			})
			r.db.Exec(t, "TRUNCATE TABLE barred")
			r.sluice(0, "run")
			r.sluice(0, "redrive")
			r.verify()
		})
	}
}

func TestResolveShowsTheRowsAndTakesAPersonsWordThatTheyLanded(t *testing.T) {
	r := newRigOwning(t, withoutLogs(), append(evidenceSchema(),
		"CREATE TABLE copies (id Int64, _batch UInt64, _offset Int64 DEFAULT -1) ENGINE = MergeTree ORDER BY id"+windowSetting,
		"CREATE MATERIALIZED VIEW to_copies TO copies AS SELECT id, _batch FROM events",
		"CREATE MATERIALIZED VIEW uncountable ENGINE = MergeTree ORDER BY _batch"+windowSetting+" AS SELECT hex(id) AS _batch FROM events")...)
	r.landed(30)
	r.forgetTokens()
	r.db.Exec(t, "DELETE FROM copies WHERE id > 23")
	r.requireHalt(offsets.HaltDoubt)
	shown := r.sluice(3, "resolve")
	require.Regexp(t, `(?m)\.events\s+30\s+30\b`, shown)
	require.Regexp(t, `(?m)\.copies\s.*\b23\b`, shown)

	r.db.Exec(t, "INSERT INTO copies (id, _batch) SELECT id, _batch FROM events WHERE id > 23")
	r.resolve("--landed")
	r.send(6)
	r.load()
	r.backfill("--from", "earliest")
	r.verify()
	require.Zero(t, r.givenUp())
}

// The halt comes in a second attempt, which has written nothing. The first one's rejects are still rejects.
func TestAPersonsWordThatABatchLandedLeavesItsLettersOpen(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.transform("arrayJoin([id, -id]) AS id, n", "")
	r.sendBad(3)
	r.giveUp(r.send(27)...)
	r.asOneBatch(30, func() { r.killAt(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeData}) })
	r.forgetTokens()
	require.Contains(t, r.sluice(3), "the transform multiplies rows")
	r.resolve("--landed")
	r.verify()
}

func TestAProfileThatIsInTheWayOfTheLogs(t *testing.T) {
	r := newRigOwning(t, testbed.ClickHouseOptions{Users: []testbed.User{
		{Name: "unlogged", Settings: map[string]string{"log_queries": "0"}, Constraints: "<log_queries><readonly/></log_queries>"},
		{Name: "limited", Settings: map[string]string{"max_rows_to_read": "5000"}},
	}}, viewSchema()...)
	require.Contains(t, r.sluice(0, "doctor", "--clickhouse-user", "unlogged"), "holds log_queries at 0")

	r.set("CLICKHOUSE_USER", "limited")
	r.landed(30)
	r.db.Exec(t, "SYSTEM FLUSH LOGS", "INSERT INTO system.query_log (type, event_date, event_time, event_time_microseconds) "+
		"SELECT 'QueryFinish', today(), now(), now64(6) FROM numbers(6000)")
	r.load()
}

func TestAPersonCanTrustTheToken(t *testing.T) {
	r := newRigOwning(t, withoutLogs(), viewSchema()...)
	r.landed(30)
	// As if the insert had not reached the view.
	r.db.Exec(t, "TRUNCATE TABLE copies")
	r.putInDoubt()
	r.requireHalt(offsets.HaltDoubt)
	r.resolve("--token")
	r.load()
}

func TestOnDoubtTokenAnswersARestartAndNothingElse(t *testing.T) {
	r := newRigOwning(t, withoutLogs(), viewSchema()...)
	r.landed(30)
	r.killServer()
	r.sluice(3, "run")
	r.set("ON_DOUBT", "token")
	r.load()

	r.landed(30)
	r.killServer()
	r.forgetTokens()
	r.sluice(3, "run")
	r.verify()
}

// queriesForEachBatch loads a backlog, and counts the server's queries from the first insert of rows to the last.
func (r *rig) queriesForEachBatch() float64 {
	r.t.Helper()
	const batches = 30
	r.set("BATCH_ROWS", "3", "BATCH_INTERVAL", "1m")
	r.send(3 * batches)
	r.load()
	r.db.Exec(r.t, "SYSTEM FLUSH LOGS")
	inserts := r.db.Strings(r.t, "SELECT query_start_time_microseconds FROM system.query_log WHERE current_database = currentDatabase() "+
		"AND type = 'QueryFinish' AND match(query, '^INSERT INTO \\\\S*events') ORDER BY ALL")
	require.Len(r.t, inserts, batches)
	queries := r.db.Int(r.t, fmt.Sprintf("SELECT count() FROM system.query_log WHERE current_database = currentDatabase() AND type = 'QueryStart' "+
		"AND query_start_time_microseconds >= '%s' AND query_start_time_microseconds < '%s'", inserts[0], inserts[batches-1]))
	return float64(queries) / (batches - 1)
}

func TestABatchCostsFewerQueriesThanInTheRelease(t *testing.T) {
	today := newRig(t, viewSchema()...)
	released := newRigOn(t, today.kafka, today.db.Server, viewSchema()...)
	var then float64
	released.asRelease(func() { then = released.queriesForEachBatch() })
	now := today.queriesForEachBatch()
	t.Logf("queries for each batch: %.2f, and %.2f in the release", now, then)
	// The fractions are what a worker does by the clock.
	require.Less(t, math.Floor(now), math.Floor(then))
}
