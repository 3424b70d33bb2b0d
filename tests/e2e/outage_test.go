package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/offsets"
	"sluice/tests/testbed"
)

func (r *rig) memberID() string {
	r.t.Helper()
	r.awaitMembers(1)
	groups, err := r.kafka.Admin(r.t).DescribeGroups(r.t.Context(), r.group())
	require.NoError(r.t, err)
	require.Len(r.t, groups[r.group()].Members, 1)
	return groups[r.group()].Members[0].MemberID
}

func TestClickHouseIsAwayForLongerThanTheGroupWouldWait(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]func(*testbed.Proxy){"refusing": (*testbed.Proxy).Refuse, "silent": (*testbed.Proxy).Stall} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, viewSchema()...)
			r.set("INSERT_DEADLINE", "3s", "RDKAFKA_SESSION_TIMEOUT_MS", "6000", "RDKAFKA_MAX_POLL_INTERVAL_MS", "6000")
			proxy, settings := r.proxied()
			worker := testbed.StartSluice(t, settings)
			r.send(30)
			r.awaitCaughtUp(worker)
			member := r.memberID()

			sprung := proxy.Set(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeData, Deliver: true, Do: func() { outage(proxy) }})
			r.send(30)
			r.awaitSprung(worker, sprung)
			r.send(30)
			time.Sleep(8 * time.Second)
			proxy.Restore()

			r.awaitCaughtUp(worker)
			require.Equal(t, member, r.memberID(), "the worker kept its place in the group")
			r.stop(worker)
			r.verify()
		})
	}
}

func TestAWorkerStartsBeforeItsServers(t *testing.T) {
	t.Parallel()
	kafka, clickhouse := testbed.StartFakeKafka(t), testbed.StartClickHouse(t, testbed.ClickHouseOptions{})
	r := newRigOn(t, kafka, clickhouse, viewSchema()...)
	r.send(30)
	kafka.Stop(t)
	clickhouse.Stop(t)
	worker := r.start()
	worker.AwaitLog(t, "service=clickhouse")
	clickhouse.Start(t)
	worker.AwaitLog(t, "service=kafka")
	kafka.Start(t)
	r.awaitCaughtUp(worker)
	r.stop(worker)
	r.verify()
}

func TestTheBrokerIsKilled(t *testing.T) {
	t.Parallel()
	kafka := testbed.StartKafka(t, testbed.KafkaOptions{})
	r := newRigOn(t, kafka, testbed.SharedClickHouse(t), viewSchema()...)
	r.set("BATCH_ROWS", "100")
	r.send(1000)
	r.sendBad(3)
	killed := make(chan struct{})
	worker := r.trapped(testbed.Trap{Pattern: rowsQuery, Skip: 2, At: testbed.BeforeDataReply}, func(*testbed.Process) {
		defer close(killed)
		kafka.Kill(t)
	})
	<-killed
	kafka.Start(t)
	r.send(30)
	r.awaitCaughtUp(worker)
	r.stop(worker)
	r.verify()
}

func newRigWithOwnClickHouse(t *testing.T, schema []string) (*rig, *testbed.ClickHouse) {
	t.Helper()
	t.Parallel()
	clickhouse := testbed.StartClickHouse(t, testbed.ClickHouseOptions{})
	return newRigOn(t, testbed.SharedKafka(t), clickhouse, schema...), clickhouse
}

// An orderly restart must not need a person, even on a table that has no evidence.
func TestClickHouseRestartsInOrder(t *testing.T) {
	r, clickhouse := newRigWithOwnClickHouse(t, viewSchema())
	stopFlood := r.flood()
	worker := r.start()
	for range 3 {
		r.awaitProgress(worker)
		clickhouse.Stop(t)
		clickhouse.Start(t)
	}
	stopFlood()
	r.awaitCaughtUp(worker)
	r.stop(worker)
	r.verify()
}

func TestClickHouseRestartsInOrderBeforeItsAcknowledgementArrives(t *testing.T) {
	r, clickhouse := newRigWithOwnClickHouse(t, viewSchema())
	r.pending(30, testbed.BeforeDataReply)
	clickhouse.Stop(t)
	clickhouse.Start(t)
	r.load()
}

// After a kill, a token proves nothing: the server records it just before it commits the rows.
func TestClickHouseIsKilledWithATokenThatNothingBacks(t *testing.T) {
	r, clickhouse := newRigWithOwnClickHouse(t, viewSchema())
	r.pending(30, testbed.BeforeDataReply)
	r.db.Exec(t, "SYSTEM FLUSH LOGS", "TRUNCATE TABLE system.part_log", "TRUNCATE TABLE system.query_log") // As if they had not been written out yet.
	clickhouse.Kill(t)
	clickhouse.Start(t)
	r.requireHalt(offsets.HaltDoubt, "restarted")
	r.resolve("--landed")
	r.load()
}

func TestClickHouseIsKilledBeforeItsAcknowledgementArrives(t *testing.T) {
	r, clickhouse := newRigWithOwnClickHouse(t, evidenceSchema())
	r.set("INSERT_DEADLINE", "3s")
	r.send(30)
	worker := r.trapped(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeDataReply}, func(*testbed.Process) { clickhouse.Kill(t) })
	clickhouse.Start(t)
	r.awaitCaughtUp(worker)
	r.stop(worker)
	r.verify()
}

func TestAnErrorThatWaitingCannotCureEndsTheRun(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		setting, value, says string
	}{
		"an unknown topic":    {"TOPICS", "no_such_topic", "no_such_topic"},
		"an unknown table":    {"TABLE", "no_such_table", "no_such_table"},
		"a wrong password":    {"CLICKHOUSE_DSN", "clickhouse://default:hunter2@ADDR/DB", "password"},
		"an unknown database": {"CLICKHOUSE_DSN", "clickhouse://default@ADDR/no_such_database", "no_such_database"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, evidenceSchema()...)
			r.set(c.setting, strings.NewReplacer("ADDR", r.db.Server.Addr, "DB", r.db.Name).Replace(c.value))
			output := r.sluice(2)
			require.Contains(t, output, c.says)
			require.NotContains(t, output, "hunter2")
		})
	}
}

func TestTheTableIsDroppedUnderAWorker(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	worker := r.start()
	r.send(6)
	r.awaitCaughtUp(worker)
	r.db.Exec(t, "RENAME TABLE events TO elsewhere")
	r.send(6)
	result := worker.Wait(t)
	require.Equal(t, 2, result.Code)
	require.Contains(t, result.Stderr, "events")
	r.db.Exec(t, "RENAME TABLE elsewhere TO events")
	r.load()
}
