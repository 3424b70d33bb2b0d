package e2e

import (
	"context"
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// batchSteps lists the points between the steps of a batch, as they show on the wire. With two batches, the first
// swap is a plan, the second finishes one batch and may plan the next, and so on.
func batchSteps() map[string]testbed.Trap {
	steps := map[string]testbed.Trap{}
	for swap := range 3 {
		steps[fmt.Sprintf("before swap %d", swap+1)] = testbed.Trap{Pattern: swapQuery, Skip: swap, At: testbed.BeforeRequest}
		steps[fmt.Sprintf("after swap %d", swap+1)] = testbed.Trap{Pattern: swapQuery, Skip: swap, At: testbed.BeforeReply}
	}
	for name, pattern := range map[string]string{"dead letters": lettersQuery, "rows": rowsQuery} {
		steps["before opening the "+name] = testbed.Trap{Pattern: pattern, At: testbed.BeforeRequest}
		steps["after opening the "+name] = testbed.Trap{Pattern: pattern, At: testbed.BeforeReply}
		steps["before sending the "+name] = testbed.Trap{Pattern: pattern, At: testbed.BeforeData}
		steps["after sending the "+name] = testbed.Trap{Pattern: pattern, At: testbed.BeforeDataReply}
	}
	return steps
}

// twoBatches leaves a pipeline that has a state, and two batches of good and bad messages to load.
func (r *rig) twoBatches() {
	r.t.Helper()
	r.send(6)
	r.load()
	r.set("BATCH_ROWS", "30")
	for range 2 {
		r.sendBad(3)
		r.send(27)
	}
}

func TestAWorkerIsKilledBetweenAnyTwoSteps(t *testing.T) {
	t.Parallel()
	for name, step := range batchSteps() {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, viewSchema()...)
			r.twoBatches()
			r.killAt(step)
			// The successor would cut other batches, so it must follow the recorded ranges.
			r.set("BATCH_ROWS", "17")
			r.send(5)
			r.load()
			require.Equal(t, r.topic.Ends(t), r.topic.Committed(t, r.group()))
		})
	}
}

func TestARequestOrReplyIsLostAtAnyStep(t *testing.T) {
	t.Parallel()
	for name, step := range batchSteps() {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, viewSchema()...)
			r.twoBatches()
			worker := r.trapped(step, func(*testbed.Process) {})
			r.awaitCaughtUp(worker)
			r.stop(worker)
			r.verify()
		})
	}
}

func TestTheWorkerThatReplaysIsKilledToo(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.pending(30, testbed.BeforeData)
	r.killAt(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeData})
	r.killAt(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeDataReply})
	r.load()
}

// A worker freezes, its successor finishes its batch, and the table forgets that batch's token. Then the first
// worker thaws. Only the fence stands between it and a duplicate.
func TestAFrozenWorkerWritesNothingLate(t *testing.T) {
	t.Parallel()
	for name, at := range map[string]testbed.Moment{"before it opens": testbed.BeforeRequest, "before its check": testbed.BeforeReply, "after its check": testbed.BeforeData} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, evidenceSchema()...)
			r.set("INSERT_DEADLINE", "3s")
			r.send(30)
			frozen := make(chan *testbed.Process, 1)
			thaw, release := context.WithCancel(t.Context())
			defer release()
			proxy, settings := r.proxied()
			held := make(chan struct{})
			sprung := proxy.Set(testbed.Trap{Pattern: rowsQuery, At: at, Deliver: true, Do: func() {
				(<-frozen).Signal(syscall.SIGSTOP)
				close(held)
				<-thaw.Done()
			}})
			worker := testbed.StartSluice(t, settings)
			frozen <- worker
			r.awaitSprung(worker, held)

			r.load()
			r.awaitNoInserts()
			r.forgetTokens()
			release()
			<-sprung
			worker.Signal(syscall.SIGCONT)

			r.send(9)
			r.awaitCaughtUp(worker)
			r.stop(worker)
			r.verify()
		})
	}
}

func (r *rig) awaitNoInserts() {
	r.t.Helper()
	testbed.Eventually(r.t, "the server to cut off open inserts", func() bool {
		return r.db.Int(r.t, "SELECT count() FROM system.processes WHERE query_kind = 'Insert' AND position(query, currentDatabase())") == 0
	})
}

// forgetTokens empties the table's window, at less cost than a thousand inserts, and leaves its rows as they are.
func (r *rig) forgetTokens() {
	r.t.Helper()
	const resize = "ALTER TABLE events MODIFY SETTING non_replicated_deduplication_window = "
	r.db.Exec(r.t, resize+"1", "INSERT INTO events (id) VALUES (-1)", resize+"1000")
}

func TestSIGTERMFinishesTheBatchInHand(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.set("RDKAFKA_SESSION_TIMEOUT_MS", "600000", "RDKAFKA_MAX_POLL_INTERVAL_MS", "600000")
	r.send(30)
	r.asOneBatch(30, func() {
		worker := r.trapped(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeReply, Deliver: true},
			func(p *testbed.Process) { p.Signal(syscall.SIGTERM) })
		require.Equal(t, 0, worker.Wait(t).Code)
	})
	r.verify()
	require.Equal(t, r.topic.Ends(t), r.topic.Committed(t, r.group()))
	r.awaitMembers(0)
}

func TestSIGTERMGivesUpAfterItsGrace(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.send(30)
	proxy, settings := r.proxied()
	sprung := proxy.Set(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeDataReply, Do: proxy.Refuse})
	worker := testbed.StartSluice(t, settings.With(testbed.Settings{"SHUTDOWN_GRACE": "1s"}))
	r.awaitSprung(worker, sprung)
	require.Equal(t, 1, worker.Stop(t).Code)
	r.load()
}
