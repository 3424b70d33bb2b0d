package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/handler/status"
	"sluice/offsets"
	"sluice/tests/testbed"
)

// asRelease makes the processes that do starts those of the release.
func (r *rig) asRelease(do func()) {
	r.t.Helper()
	r.binary = testbed.ReleaseBinary(r.t)
	defer func() { r.binary = "" }()
	do()
}

func TestAllThatTheReleaseStoredOpensWhole(t *testing.T) {
	r := newRig(t, viewSchema()...)
	var rejected []int64
	r.asRelease(func() {
		r.sendAgo(30, r.wanted(12))
		r.set("START", "20h")
		r.send(30)
		rejected = r.sendBad(6)
		r.sluice(0, "run")
		r.set("BATCH_ROWS", "6")
		r.killAt(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeDataReply}, "backfill", "--from", "40h", "--name", "old")
		r.set("BATCH_ROWS", "")
		r.sluice(0, "pause")
		r.sluice(0, "resume")
		r.send(9)
		r.sendBad(3)
		r.asOneBatch(12, func() { r.killAt(testbed.Trap{Pattern: lettersQuery, At: testbed.BeforeDataReply}) })
	})
	s := r.status()
	require.Len(t, s.Pending, 1)
	require.EqualValues(t, 12, s.Pending[0].Records)
	require.Len(t, s.Lanes, 2)
	require.Regexp(t, "(?s)backfill.*paused.*resumed", r.sluice(0, "history", "--kind", "action"))
	require.EqualValues(t, 9, reportOf[status.DeadLetters](t, 0, testbed.RunSluice(t, r.settings, "dead-letters", "--json")).Count)

	r.send(6)
	require.True(t, r.backfill("--from", "40h", "--name", "old").Resumed)
	r.load()
	r.widen(append(rejected, testbed.Sequence(58, 61)...))
	r.sluice(0, "redrive")
	r.verify()
	require.EqualValues(t, len(r.good), r.audit(0).InTable)
	require.EqualValues(t, len(r.good), r.history().Total.Rows)
}

// Only its token can settle a batch on a table with a view, so any drift in what that rests on shows here.
func TestABatchThatOneReleaseLeftPendingIsFinishedByTheOther(t *testing.T) {
	t.Parallel()
	for name, at := range map[string]testbed.Moment{"unsent": testbed.BeforeData, "landed": testbed.BeforeDataReply} {
		t.Run("upgrade, "+name, func(t *testing.T) {
			r := newRig(t, viewSchema()...)
			r.asRelease(func() { r.pending(30, at) })
			r.send(6)
			r.load()
		})
		t.Run("rollback, "+name, func(t *testing.T) {
			r := newRig(t, viewSchema()...)
			r.pending(30, at)
			r.send(6)
			r.asRelease(r.load)
		})
	}
}

func TestAHaltThatTheReleaseStoredIsResolved(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.asRelease(func() {
		r.pending(30, testbed.BeforeData)
		r.putInDoubt()
		r.sluice(3, "run")
	})
	require.Equal(t, offsets.HaltDoubt, r.status().Halt.Kind)
	r.resolve("--replay")
	r.load()
}

func TestARollingUpgradeWithKills(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.sendBad(3)
	stop := r.flood()
	var old *testbed.Process
	r.asRelease(func() { old = r.start() })
	r.awaitProgress(old)
	current := r.start()
	r.awaitMembers(2)

	// A third worker of each kind in turn dies in mid-batch, and the two that stay take its partitions.
	for _, at := range []testbed.Moment{testbed.BeforeDataReply, testbed.BeforeData} {
		trap := testbed.Trap{Pattern: rowsQuery, Skip: 1, At: at}
		r.asRelease(func() { r.killAt(trap) })
		r.killAt(trap)
	}
	r.awaitMembers(2)
	r.steer("pause")
	r.asRelease(func() { r.sluice(0, "resume") })
	r.awaitProgress(old)
	old.Kill()
	r.awaitProgress(current)
	stop()
	r.sendBad(3)
	r.awaitCaughtUp(current)
	r.stop(current)
	r.verify()
	require.EqualValues(t, len(r.good), r.history().Total.Rows)
	r.asRelease(func() { require.Contains(t, r.sluice(0, "audit"), "No difference.") })
}
