package e2e

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/tests/testbed"
)

// stamped gives records a Kafka timestamp.
func stamped(at time.Time, records []*testbed.Record) []*testbed.Record {
	for _, record := range records {
		record.Timestamp = at
	}
	return records
}

func TestStartAtATime(t *testing.T) {
	t.Parallel()
	midnight := time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, -3)
	for name, start := range map[string]string{
		"RFC 3339":     midnight.In(time.FixedZone("", 5*3600)).Format(time.RFC3339),
		"a date":       midnight.Format(time.DateOnly),
		"seconds":      strconv.FormatInt(midnight.Unix(), 10),
		"milliseconds": strconv.FormatInt(midnight.UnixMilli(), 10),
		"a span":       (time.Since(midnight) + 2*time.Hour).Round(time.Minute).String(),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, evidenceSchema()...)
			r.topic.Produce(t, stamped(midnight.Add(-4*time.Hour), r.unwanted(6))...)
			// The third partition has nothing so late, and starts at its end.
			r.topic.Produce(t, stamped(midnight, r.wanted(2))...)
			r.set("START", start)
			r.load()
		})
	}
}

func TestStartIsForANewPipelineOnly(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.topic.Produce(t, r.unwanted(6)...)
	r.set("START", "latest")
	r.load()
	r.send(6)
	r.load()
	r.set("START", "earliest")
	r.load()
}

func TestStartAtEarliestFollowsRetentionUntilTheFirstBatch(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.load()
	r.topic.Produce(t, r.unwanted(6)...)
	for partition := range int32(3) {
		r.topic.Trim(t, partition, 2)
	}
	r.send(6)
	r.load()
}

func TestStartFromAnotherLoadersCommits(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	ids := r.send(9)
	old := testbed.Unique("old")
	r.set("START", "committed", "START_GROUP", old)

	r.topic.Commit(t, old, 1, 3)
	require.Contains(t, r.sluice(2), "SLUICE_START_FALLBACK", "one partition has no commit")

	r.set("START_FALLBACK", "earliest")
	member := r.kafka.Client(t, kgo.ConsumerGroup(old), kgo.ConsumeTopics(r.topic.Name), kgo.DisableAutoCommit())
	require.NoError(t, member.PollRecords(t.Context(), 1).Err())
	refused, offset := r.start(), int64(0)
	refused.Await(t, "the refusal of a loader that goes on committing", func() bool {
		offset++
		require.NoError(t, member.CommitRecords(t.Context(), &kgo.Record{Topic: r.topic.Name, Offset: offset, LeaderEpoch: -1}))
		return refused.Exited()
	})
	require.Equal(t, 2, refused.Wait(t).Code)
	require.Contains(t, refused.Stderr(), "Stop that loader")
	require.Empty(t, r.ids("events"))

	// A member that is only slow to go is waited for.
	require.NoError(t, member.CommitRecords(t.Context(), &kgo.Record{Topic: r.topic.Name, Offset: 0, LeaderEpoch: -1}))
	patient := r.launch(r.settings.With(testbed.Settings{"IDLE_EXIT": "300ms"}))
	patient.AwaitLog(t, "waiting for the members")
	member.Close()
	require.Zero(t, patient.Wait(t).Code)
	r.giveUp(ids[0], ids[1], ids[4], ids[7])
	r.load()
	require.Equal(t, []int64{1, 3, -1}, r.topic.Committed(t, old), "the other loader's commits are left alone")
}

func TestIdleExitWaitsForTheBacklogAndForQuiet(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.send(600)
	r.set("IDLE_EXIT", "1ms", "BATCH_ROWS", "40")
	r.load()

	r.set("IDLE_EXIT", "3s")
	began := time.Now()
	r.load()
	require.GreaterOrEqual(t, time.Since(began), 3*time.Second)
}

func TestMaxRuntimeEndsABusyWorker(t *testing.T) {
	r := newRig(t, viewSchema()...)
	stopFlood := r.flood()
	// On a slow machine, the time may be up before the worker has begun.
	for most, begun := 2*time.Second, false; !begun; most *= 2 {
		began := time.Now()
		result := testbed.RunSluice(t, r.settings.With(testbed.Settings{"MAX_RUNTIME": most.String()}))
		require.GreaterOrEqual(t, time.Since(began), most)
		if begun = len(r.ids("events")) > 0; begun {
			require.Equal(t, 0, result.Code)
		}
	}
	stopFlood()
	r.load()
}
