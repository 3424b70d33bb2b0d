package e2e

import (
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/offsets"
	"sluice/tests/testbed"
)

func TestARecordWithTooManyHeadersIsADeadLetter(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.send(3)
	heavy := r.unwanted(1)[0]
	heavy.Headers = make([]testbed.Header, 100_001)
	r.topic.Produce(t, heavy)
	r.bad = []string{string(heavy.Value)}
	r.send(6)
	r.load()
	require.Equal(t, [][]string{{"1", "over_limit"}}, r.db.Rows(t, "SELECT offset, cause FROM sluice_dead_letters FINAL"))
}

func TestAnOpenTransactionMovesNeitherABackfillsEndNorAStart(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	aged := func(records []*testbed.Record, age time.Duration) []*testbed.Record {
		for _, record := range records {
			record.Timestamp = time.Now().Add(-age)
		}
		return records
	}
	r.topic.Produce(t, aged(r.wanted(9), 150*time.Minute)...)
	open := r.topic.Begin(t, aged(r.wanted(3), 2*time.Hour)...)
	r.topic.Produce(t, aged(r.wanted(9), 90*time.Minute)...)
	r.topic.Produce(t, aged(r.unwanted(3), 45*time.Minute)...)
	recent := r.unwanted(3)
	r.topic.Produce(t, recent...)

	r.set("START", "30m")
	r.sluice(0, "run")
	require.Equal(t, []int64{8, 8, 8}, r.topic.Committed(t, r.group()))
	backfill := r.launch(r.settings, "backfill", "--from", "3h", "--to", "1h")
	backfill.Await(t, "the rows before the transaction", func() bool { return len(r.ids("events")) == 9 })
	open.Commit(t)
	require.Zero(t, backfill.Wait(t).Code)
	r.verify()
	r.good = append(r.good, r.last-2, r.last-1, r.last)
	r.load()
}

func TestATopicThatAPatternMatchedMayBeDeleted(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	kept := r.topic
	r.set("TOPICS", "^"+kept.Name)
	drop := func(topic *testbed.Topic) {
		admin := r.kafka.Admin(t)
		_, err := admin.DeleteTopic(t.Context(), topic.Name)
		require.NoError(t, err)
		testbed.Eventually(t, "the topic to go", func() bool {
			topics, err := admin.ListTopics(t.Context())
			return err == nil && !topics.Has(topic.Name)
		})
	}
	first, second := r.kafka.NamedTopic(t, kept.Name+".a", 1), r.kafka.NamedTopic(t, kept.Name+".b", 1)
	r.topic = first
	r.send(3)
	r.load()
	drop(first)
	r.topic = kept
	r.send(6)
	require.Equal(t, new(int64(6)), r.status().LagRecords)

	r.topic = second
	lost := r.send(4)
	r.asOneBatch(10, func() { r.killAt(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeData}) })
	drop(second)
	r.requireHalt(offsets.HaltRecreated, second.Name, "was deleted", "sluice resolve --adopt-topic")
	r.resolve("--adopt-topic")
	r.giveUp(lost...)
	r.load()
}

func TestAPendingBatchThatWasCompactedIsNoCutWhateverThePolicyIsNow(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.topic = r.kafka.Topic(t, 1, "cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0", "min.compaction.lag.ms=0")
	r.set("TOPICS", r.topic.Name)
	keyed := func(keys ...string) {
		records := r.wanted(len(keys))
		for i, key := range keys {
			records[i].Key = []byte(key)
		}
		r.topic.Produce(t, records...)
	}
	keyed("a", "b", "c")
	r.asOneBatch(3, func() { r.killAt(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeData}) })
	keyed("a")
	testbed.Eventually(t, "the cleaner", func() bool {
		keyed(testbed.Unique("roll"))
		reader := r.kafka.Client(t, kgo.ConsumeTopics(r.topic.Name))
		defer reader.Close()
		return reader.PollRecords(t.Context(), 1).Records()[0].Offset > 0
	})
	_, err := r.kafka.Admin(t).AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("delete")}}, r.topic.Name)
	require.NoError(t, err)
	r.giveUp(1)
	r.load()
}

func TestAnIdleWorkerStaysWhileAMemberThatLoadsNothingHoldsUnreadPartitions(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.send(3)
	r.load()
	// To the group, this is what a dead worker is until its session ends.
	silent := r.kafka.Client(t, kgo.ConsumerGroup(r.group()), kgo.ConsumeTopics(r.topic.Name), kgo.DisableAutoCommit(), kgo.HeartbeatInterval(300*time.Millisecond))
	r.awaitMembers(1)
	r.send(30)
	r.set("IDLE_EXIT", "300ms")
	worker := r.start()
	worker.AwaitLog(t, "idle, but stays")
	silent.Close()
	require.Zero(t, worker.Wait(t).Code)
	r.verify()
}

func TestAJoinThatDoesNotEndIsSaid(t *testing.T) {
	t.Parallel()
	kafka := testbed.StartFakeKafka(t)
	r := newRigOn(t, kafka, testbed.SharedClickHouse(t), evidenceSchema()...)
	r.send(3)
	over := make(chan struct{})
	kafka.Fake().ControlKey(kmsg.JoinGroup.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		kafka.Fake().SleepControl(func() { <-over })
		return nil, nil, false
	})
	r.set("IDLE_EXIT", "300ms")
	worker := r.start()
	worker.AwaitLog(t, "has not taken this worker in")
	close(over)
	require.Zero(t, worker.Wait(t).Code)
	r.verify()
}

func TestTheOldLoadersGroupMovingOnIsSaid(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.giveUp(r.send(3)...)
	r.send(6)
	old := testbed.Unique("old")
	r.topic.Commit(t, old, 1, 1, 1)
	r.set("START", "committed", "START_GROUP", old)
	r.load()
	movedOn := func(note string) bool { return strings.Contains(note, "has moved on") }
	require.False(t, slices.ContainsFunc(r.status().Notes, movedOn))

	r.topic.Commit(t, old, 3, 1, 2)
	require.True(t, slices.ContainsFunc(r.status().Notes, movedOn))
	addr := testbed.FreeAddr()
	worker := r.launch(r.settings.With(testbed.Settings{"HTTP_ADDR": addr}))
	worker.AwaitLog(t, "has moved on")
	reply, err := http.Get("http://" + addr + "/metrics")
	require.NoError(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	require.Regexp(t, regexp.MustCompile(`(?m)^sluice_start_group_ahead_records\{.*\} 3$`), string(body))
}
