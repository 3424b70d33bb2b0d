package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/handler/status"
	"sluice/tests/testbed"
)

func (r *rig) awaitStall(cause status.StallCause) *status.Stall {
	r.t.Helper()
	var stall *status.Stall
	testbed.Eventually(r.t, "a stall of cause "+string(cause), func() bool {
		stall = r.status().Stall
		return stall != nil && stall.Cause == cause
	})
	return stall
}

func TestStatusSaysHowFreshTheTableIsAndWhoHoldsItUp(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.sendAgo(2, r.wanted(30))
	r.load()
	s := r.status()
	require.Nil(t, s.Stall)
	require.WithinDuration(t, s.Time, *s.Freshness.CompleteTo, time.Second)
	require.WithinDuration(t, s.Time.Add(-2*time.Hour), *s.Freshness.NewestRecord, testbed.Patience)

	r.sendAgo(1, r.wanted(6))
	require.Regexp(t, `(?s)Stalled on 3 partitions \(no_worker\).*Freshness +complete up to 2h\S+ ago`, r.sluice(0, "status"))

	r.db.Exec(t, "TRUNCATE TABLE sluice_history") // As if the last batch were long ago.
	r.kafka.Client(t, kgo.ConsumerGroup(r.group()), kgo.ConsumeTopics(r.topic.Name), kgo.ClientID("debugger"), kgo.DisableAutoCommit())
	require.Contains(t, r.awaitStall(status.Stranger).Message, `client "debugger"`)
	require.Regexp(t, `debugger +127.0.0.1 +3 +not named as one of sluice's workers`, r.sluice(0, "status"))
}

func TestStatusShowsTheErrorThatAWorkerIsWaitingOut(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.send(3)
	r.load()
	r.db.Exec(t, "SYSTEM STOP MERGES events", "ALTER TABLE events MODIFY SETTING parts_to_throw_insert = 1")
	r.send(3)
	worker := r.start()
	require.Contains(t, r.awaitStall(status.Failing).Message, "Too many parts")
	r.db.Exec(t, "ALTER TABLE events RESET SETTING parts_to_throw_insert")
	r.awaitCaughtUp(worker)
	require.Nil(t, r.status().Stall)
	r.verify()
}

func TestATableThatWasSwappedOrMadeAnewIsNoticed(t *testing.T) {
	const says = "events was swapped or made anew"
	r := newRig(t, evidenceSchema()...)
	r.send(6)
	worker := r.start()
	r.awaitCaughtUp(worker)
	r.db.Exec(t, "ALTER TABLE events ADD COLUMN more String", "CREATE TABLE spare AS events", "INSERT INTO spare SELECT * FROM events")
	require.NotContains(t, r.sluice(0, "doctor"), says)
	r.db.Exec(t, "EXCHANGE TABLES events AND spare")
	require.Contains(t, r.sluice(0, "doctor"), says)
	r.send(6)
	r.awaitCaughtUp(worker)
	r.stop(worker)
	require.Contains(t, worker.Stderr(), says)
	require.Regexp(t, says+".*sluice audit --fix", r.sluice(0, "status"))

	r.db.Exec(t, append([]string{"DROP TABLE events"}, evidenceSchema()...)...)
	require.Contains(t, r.sluice(0, "run"), says, "with nothing to load")
	require.Len(t, r.history("--kind", "action").Entries, 2)
	r.sluice(0, "audit", "--fix", "--yes")
	r.verify()
}
