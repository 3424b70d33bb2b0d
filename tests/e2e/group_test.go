package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

func TestASecondWorkerJoinsAndLeaves(t *testing.T) {
	r := newRig(t, viewSchema()...)
	stopFlood := r.flood()
	first := r.start()
	r.awaitProgress(first)

	for _, leave := range []func(*testbed.Process){r.stop, (*testbed.Process).Kill} {
		const writers = "SELECT uniqExact(worker) FROM sluice_history WHERE kind = 'batch'"
		first.Await(t, "history", func() bool { return r.db.Int(t, writers) > 0 })
		before := r.db.Int(t, writers)
		second := r.start()
		second.Await(t, "a batch from the second worker", func() bool { return r.db.Int(t, writers) > before })
		leave(second)
		r.awaitMembers(1)
		r.awaitProgress(first)
	}
	stopFlood()
	r.awaitCaughtUp(first)
	r.stop(first)
	r.verify()
}

// In two groups, both workers believe that they own every partition.
func TestTwoOwnersOfAPartitionRepeatNothing(t *testing.T) {
	r := newRig(t, viewSchema()...)
	stopFlood := r.flood()
	first := r.start()
	second := testbed.StartSluice(t, r.settings.With(testbed.Settings{"KAFKA_GROUP": testbed.Unique("rival"), "BATCH_ROWS": "13"}))
	for range 10 {
		r.awaitProgress(second)
	}
	stopFlood()
	r.stop(first)
	r.stop(second)
	r.load()
}

func TestManyWorkersStartAtOnce(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.topic.Grow(t, 6)
	r.send(600)
	r.sendBad(6)
	r.set("IDLE_EXIT", "1s", "BATCH_ROWS", "50")
	workers := make([]*testbed.Process, 8)
	for i := range workers {
		workers[i] = r.start()
	}
	for _, worker := range workers {
		require.Equal(t, 0, worker.Wait(t).Code)
	}
	r.verify()
	require.Equal(t, r.topic.Ends(t), r.topic.Committed(t, r.group()))
}

func TestANewGroupResumesFromTheOffsetsTable(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.send(30)
	r.load()
	group := testbed.Unique("renamed")
	r.set("KAFKA_GROUP", group)
	r.load()
	require.Equal(t, r.topic.Ends(t), r.topic.Committed(t, group), "an idle worker mirrors its offsets too")

	// Commits are only a mirror: moving them moves nothing.
	r.send(30)
	r.topic.Commit(t, group, 0, 20, 3)
	r.load()
}

func TestAbortedTransactionsAreLeftOutAndLagReachesZero(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.topic.Begin(t, r.unwanted(9)...).Abort(t)
	r.topic.Begin(t, r.wanted(9)...).Commit(t)
	r.send(9)
	r.topic.Begin(t, r.unwanted(9)...).Abort(t)
	r.awaitEnds(15)
	r.load()
	require.Equal(t, []int64{15, 15, 15}, r.topic.Committed(t, r.group()))

	// An open transaction holds back all that follows it.
	worker := r.start()
	open := r.topic.Begin(t, r.unwanted(3)...)
	r.send(3)
	r.awaitMembers(1)
	require.Len(t, r.ids("events"), 18)
	open.Abort(t)
	r.awaitEnds(18)
	r.awaitCaughtUp(worker)

	// A range may hold nothing but aborted records and their marker.
	r.topic.Begin(t, r.unwanted(3)...).Abort(t)
	r.awaitEnds(20)
	r.awaitCaughtUp(worker)
	r.stop(worker)
	r.verify()
	r.sluice(0, "audit")
}

// awaitEnds waits for transactions' markers, which the broker writes a moment later.
func (r *rig) awaitEnds(end int64) {
	r.t.Helper()
	testbed.Eventually(r.t, "the markers", func() bool { return slices.Min(r.topic.Ends(r.t)) == end })
}

func TestAReplayLeavesOutAbortedRecords(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.send(6)
	r.topic.Begin(t, r.unwanted(9)...).Abort(t)
	r.awaitEnds(6)
	r.send(6)
	r.asOneBatch(12, func() { r.killAt(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeData}) })
	r.load()
}

func TestAddedPartitionsAreLoadedFromTheirStart(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.topic.Produce(t, r.unwanted(6)...)
	r.set("START", "latest", "RDKAFKA_TOPIC_METADATA_REFRESH_INTERVAL_MS", "500")
	worker := r.start()
	r.awaitCaughtUp(worker)

	r.topic.Grow(t, 4)
	r.send(12)
	r.awaitCaughtUp(worker)
	r.stop(worker)
	r.verify()

	// So are those added while no worker runs.
	r.topic.Grow(t, 5)
	r.send(15)
	r.load()
}

func TestSeveralTopicsAndAPattern(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	named, prefix := r.topic, testbed.Unique("logs")
	r.set("TOPICS", named.Name+",^"+prefix+"-.*", "RDKAFKA_TOPIC_METADATA_REFRESH_INTERVAL_MS", "500")
	r.send(6)
	r.topic = r.kafka.NamedTopic(t, prefix+"-a", 2)
	r.send(6)
	worker := r.start()
	r.awaitCaughtUp(worker)

	r.topic = r.kafka.NamedTopic(t, prefix+"-b", 1)
	r.send(6)
	r.awaitCaughtUp(worker)
	r.topic = named
	r.awaitCaughtUp(worker)
	r.stop(worker)
	r.verify()
	require.Equal(t, []int64{6, 6, 6}, r.db.Ints(t, "SELECT count() FROM events GROUP BY _topic"))
	r.sluice(0, "audit")
}
