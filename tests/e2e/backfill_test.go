package e2e

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	json "github.com/goccy/go-json"
	"github.com/stretchr/testify/require"

	"sluice/handler/status"
	"sluice/offsets"
	"sluice/tests/testbed"
)

// backfillSummary is what `sluice backfill --json` writes.
type backfillSummary struct {
	Name       string
	Complete   bool
	Resumed    bool
	Todo, Gone []offsets.Range
	LeftOut    []offsets.Range `json:"left_out"`
	Span       int64
	Remaining  int64
	Total      status.Counts
	Seconds    float64
}

// reportOf requires a command's exit code, and reads its report.
func reportOf[Report any](t *testing.T, code int, result testbed.Result) Report {
	t.Helper()
	require.Equal(t, code, result.Code, result.Stderr)
	var report Report
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report), result.Stdout)
	return report
}

func (r *rig) startBackfill(args ...string) *testbed.Process {
	r.t.Helper()
	return testbed.StartSluice(r.t, r.settings, append([]string{"backfill", "--json"}, args...)...)
}

func (r *rig) backfill(args ...string) backfillSummary {
	r.t.Helper()
	summary := reportOf[backfillSummary](r.t, 0, r.startBackfill(args...).Wait(r.t))
	require.True(r.t, summary.Complete)
	return summary
}

// sendAgo produces records whose timestamps lie so many hours back.
func (r *rig) sendAgo(hours int, records []*testbed.Record) {
	r.t.Helper()
	r.topic.Produce(r.t, stamped(time.Now().Add(-time.Duration(hours)*time.Hour), records)...)
}

func offsetsIn(ranges []offsets.Range) (n int64) {
	for _, r := range ranges {
		n += r.Len()
	}
	return n
}

func TestABackfillLoadsItsRangeOnce(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.sendAgo(30, r.unwanted(30))
	r.sendAgo(20, r.wanted(60))
	r.sendAgo(10, r.unwanted(30))
	span := []string{"--from", "25h", "--to", "15h"}

	require.Contains(t, r.sluice(0, append([]string{"backfill", "--dry-run"}, span...)...), "would load 60 offsets")
	require.ElementsMatch(t, []string{"copies", "events", "to_copies"}, r.db.Strings(t, "SHOW TABLES"), "a dry run writes nothing")
	require.Empty(t, r.ids("events"))

	first := r.backfill(span...)
	require.Equal(t, [2]int64{60, 60}, [2]int64{first.Span, first.Total.Rows})
	r.verify()
	require.Equal(t, []int64{-1, -1, -1}, r.topic.Committed(t, r.group()), "the live group is not touched")

	// Its offsets were fixed, so a late record with an old timestamp is no part of it.
	r.sendAgo(20, r.unwanted(3))
	require.Contains(t, r.sluice(0, append([]string{"backfill"}, span...)...), "was complete already")
	r.verify()
}

func TestABackfillRunsByVariablesAlone(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.sendAgo(30, r.unwanted(9))
	r.send(30)
	r.sendBad(2)
	r.set("BACKFILL_FROM", strconv.FormatInt(time.Now().Add(-time.Hour).Unix(), 10), "BACKFILL_NAME", "it's `May`", "IDLE_EXIT", "1ms")
	out := r.sluice(0)
	require.Contains(t, out, "Backfill \"it's `May`\" is complete: 32 offsets")
	require.Contains(t, out, "32 records read, 30 rows written, 2 rejected")
	require.Contains(t, out, "backfill progress")
	r.verify()
}

func TestABackfillEndsWhereARunningPipelineBegan(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.sendAgo(5, r.wanted(300))
	r.set("START", "latest")
	worker := r.start()
	r.awaitCaughtUp(worker)
	stop := r.flood()
	r.awaitProgress(worker)
	member := func() string {
		groups, err := r.kafka.Admin(t).DescribeGroups(t.Context(), r.group())
		require.NoError(t, err)
		require.Len(t, groups[r.group()].Members, 1)
		return groups[r.group()].Members[0].MemberID
	}
	before := member()

	require.EqualValues(t, 300, r.backfill("--from", "6h").Total.Rows)
	require.Equal(t, before, member())
	stop()
	r.awaitCaughtUp(worker)
	r.verify()
}

func TestAPipelineThatStartsLaterGoesOnFromABackfill(t *testing.T) {
	for _, start := range []string{"earliest", "latest"} {
		t.Run(start, func(t *testing.T) {
			r := newRig(t, viewSchema()...)
			r.sendAgo(30, r.unwanted(9))
			r.sendAgo(5, r.wanted(30))
			r.backfill("--from", "6h")
			r.send(30)
			r.set("START", start)
			r.load()
		})
	}
}

func TestAPipelineStartsWhileABackfillIsUnfinished(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.send(90)
	r.set("BATCH_ROWS", "20")
	r.killAt(testbed.Trap{Pattern: rowsQuery, Skip: 1, At: testbed.BeforeDataReply}, "backfill", "--from", "1h")
	r.send(30)
	r.sluice(0, "run")
	require.True(t, r.backfill("--from", "1h").Resumed)
	r.verify()
}

func TestBackfillsLeaveOutWhatIsLoadedUnlessToldAgain(t *testing.T) {
	r := newRig(t, viewSchema()...)
	for _, hours := range []int{40, 30, 20, 10} {
		r.sendAgo(hours, r.wanted(30))
	}
	r.set("START", "15h")
	r.sluice(0, "run")
	r.backfill("--from", "35h", "--to", "25h")

	wide := r.backfill("--from", "45h", "--to", "latest")
	require.Equal(t, [2]int64{60, 60}, [2]int64{wide.Total.Rows, offsetsIn(wide.LeftOut)})
	r.verify()

	r.good = append(r.good, testbed.Sequence(31, 61)...)
	r.backfill("--from", "35h", "--to", "25h", "--again")
	r.backfill("--from", "35h", "--to", "25h", "--again")
	r.verify()
}

func TestABackfillFillsInWhatAResetSkipped(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.send(30)
	r.load()
	r.send(60)
	r.sluice(0, "reset", "--to", "latest", "--yes")
	r.send(30)
	r.sluice(0, "run")
	require.Len(t, r.ids("events"), 60)
	require.EqualValues(t, 60, r.backfill("--from", "1h").Total.Rows)
	r.verify()
}

func TestABackfillIsKilledAndResumes(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.send(300)
	r.set("BATCH_ROWS", "60")
	for _, at := range []testbed.Moment{testbed.BeforeData, testbed.BeforeDataReply} {
		r.killAt(testbed.Trap{Pattern: rowsQuery, Skip: 1, At: at}, "backfill", "--from", "1h")
		r.topic.Produce(t, r.unwanted(3)...)
	}
	summary := r.backfill("--from", "1h")
	require.True(t, summary.Resumed)
	require.Less(t, offsetsIn(summary.Todo), int64(300))
	require.EqualValues(t, 300, summary.Total.Rows)
	r.verify()
}

func TestCopiesOfABackfillShareItsWork(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.send(6000)
	r.set("BATCH_ROWS", "1000")
	// The slow copies alone would take minutes, so each is seen to load before fast ones end the job.
	slow := []string{"--from", "1h", "--rate-limit", "10", "--log-level", "debug"}
	copies := []*testbed.Process{r.startBackfill(slow...), r.startBackfill(slow...)}
	for _, process := range copies {
		process.AwaitLog(t, "finished a batch")
	}
	stopped := reportOf[backfillSummary](t, 1, copies[1].Stop(t))
	require.False(t, stopped.Complete)
	copies[0].Stop(t)
	// One has no partition. Whichever exits 0 first, all is loaded by then.
	fast := slow[:2]
	for _, process := range []*testbed.Process{r.startBackfill(fast...), r.startBackfill(fast...), r.startBackfill(fast...), r.startBackfill(fast...)} {
		require.EqualValues(t, 6000, reportOf[backfillSummary](t, 0, process.Wait(t)).Total.Rows)
		r.verify()
	}
}

func TestAnUnfinishedBackfillExits1AndCanBeCancelled(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.send(3000)
	slow := []string{"--from", "1h", "--name", "slow", "--rate-limit", "10", "--log-level", "debug"}
	require.Equal(t, 1, r.startBackfill(append(slow, "--max-runtime", "1s")...).Wait(t).Code)
	process := r.startBackfill(slow...)
	process.AwaitLog(t, "finished a batch")
	summary := reportOf[backfillSummary](t, 1, process.Stop(t))
	require.Positive(t, summary.Remaining)
	require.LessOrEqual(t, float64(offsetsIn(summary.Todo)-summary.Remaining), 10*(summary.Seconds+1), "the rate limit")
	lane := r.status().Lanes[0]
	require.Equal(t, "backfill:slow", lane.Name)
	require.Equal(t, [2]int64{3000, summary.Remaining}, [2]int64{lane.Span, lane.Remaining})

	require.Zero(t, r.backfill("--from", "2h").Span, "the first one holds it all")
	require.Contains(t, r.sluice(2, "backfill", "--name", "slow", "--cancel"), "add --yes")
	r.sluice(0, "backfill", "--name", "slow", "--cancel", "--yes")
	require.Equal(t, summary.Remaining, r.backfill("--from", "3h").Span)
	r.verify()
}

func TestABackfillSaysWhatRetentionHasTaken(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.sendAgo(20, r.unwanted(30))
	r.sendAgo(10, r.wanted(30))
	for partition := range int32(3) {
		r.topic.Trim(t, partition, 10)
	}
	require.Regexp(t, `Gone.*: 30 offsets\n +\S+/0 +\[0,10\)`, r.sluice(0, "backfill", "--from", "30h"))
	r.verify()
}

func TestABackfillWithLittleOrNothingToLoad(t *testing.T) {
	r := newRig(t, viewSchema()...)
	require.Zero(t, r.backfill("--from", "earliest", "--to", "latest").Span, "an empty topic")
	// Two partitions stay empty, and the third ends in an aborted record and a marker.
	kept, aborted := r.wanted(1)[0], r.unwanted(1)[0]
	kept.Partition, aborted.Partition = 0, 0
	r.topic.Produce(t, kept)
	r.topic.Begin(t, aborted).Abort(t)
	testbed.Eventually(t, "the marker", func() bool { return r.topic.Ends(t)[0] == 3 })
	tomorrow := time.Now().Add(24 * time.Hour)
	require.Zero(t, r.backfill("--from", tomorrow.Format(time.RFC3339), "--to", tomorrow.Add(time.Hour).Format(time.RFC3339)).Span, "after the end")
	require.Contains(t, r.sluice(2, "backfill", "--from", "1h", "--to", "2h"), "is before --from")
	require.EqualValues(t, 1, r.backfill("--from", "1h").Total.Rows)
	r.verify()
}

func TestAdjoiningBackfillsMeetThoughTimestampsAreOutOfOrder(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.sendAgo(50, r.unwanted(3))
	for _, hours := range []int{30, 60, 10, 35, 70, 5, 30} {
		r.sendAgo(hours, r.wanted(3))
	}
	seam := time.Now().Add(-20 * time.Hour).Format(time.RFC3339)
	// A range runs from the first record at or after --from to the first at or after --to.
	require.EqualValues(t, 6, r.backfill("--from", "40h", "--to", seam).Total.Rows)
	testbed.RequireSame(t, "the first range", testbed.Sequence(4, 10), r.ids("events"))
	require.Empty(t, r.backfill("--from", seam, "--to", "latest").LeftOut)
	r.verify()
}

func TestABackfillsBatchSpansHundredsOfTablePartitions(t *testing.T) {
	t.Parallel()
	const days = 200
	// So many parts would slow the shared server.
	server := testbed.StartClickHouse(t, testbed.ClickHouseOptions{})
	r := newRigOn(t, testbed.SharedKafka(t), server, fmt.Sprintf("CREATE TABLE events (id Int64, n UInt8) ENGINE = MergeTree PARTITION BY id %% %d ORDER BY id", days)+
		" SETTINGS non_replicated_deduplication_window = 10000")
	r.send(2 * days)
	r.asOneBatch(2*days, func() {
		r.killAt(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeDataReply}, "backfill", "--from", "1h")
	})
	r.backfill("--from", "1h")
	require.EqualValues(t, days, r.db.Int(t, "SELECT uniqExact(_partition_id) FROM events"))
	r.verify()
}
