package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/handler/status"
	"sluice/offsets"
	"sluice/tests/testbed"
)

type statusReport struct{ Pipelines []status.Status }

func statusesOf(t *testing.T, settings testbed.Settings, args ...string) []status.Status {
	t.Helper()
	return reportOf[statusReport](t, 0, testbed.RunSluice(t, settings, append([]string{"status", "--json"}, args...)...)).Pipelines
}

func (r *rig) status() status.Status {
	r.t.Helper()
	statuses := statusesOf(r.t, r.settings)
	require.Len(r.t, statuses, 1)
	return statuses[0]
}

func (r *rig) history(args ...string) status.History {
	r.t.Helper()
	return reportOf[status.History](r.t, 0, testbed.RunSluice(r.t, r.settings, append([]string{"history", "--json"}, args...)...))
}

// byName is all that an operator needs: the server, and the pipeline's name.
func (r *rig) byName() testbed.Settings {
	return testbed.Settings{"CLICKHOUSE_DSN": "clickhouse://" + r.db.Server.Addr, "PIPELINE": r.db.Name + ".events"}
}

func TestStatusFollowsAPipelinesLife(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	require.Equal(t, status.New, r.status().State)
	require.Contains(t, r.sluice(0, "history"), "has no history")
	require.Contains(t, r.sluice(0, "dead-letters"), "has no dead letters")
	require.Equal(t, []string{"events"}, r.db.Strings(t, "SHOW TABLES"), "looking writes nothing")

	r.sendAgo(2, r.wanted(30))
	worker := r.start()
	r.awaitCaughtUp(worker)
	s := r.status()
	host, err := os.Hostname()
	require.NoError(t, err)
	require.Equal(t, status.Running, s.State)
	require.Len(t, s.Partitions, 3)
	for _, p := range s.Partitions {
		require.Equal(t, "10 of 10, 0 behind, on "+host, fmt.Sprintf("%d of %d, %d behind, on %s", p.Position, *p.End, *p.LagRecords, p.Worker))
	}
	require.EqualValues(t, 30, s.LastHour.Rows)
	r.stop(worker)

	r.send(6)
	s = r.status()
	require.Equal(t, status.Idle, s.State)
	require.EqualValues(t, 6, *s.LagRecords)
	require.InDelta(t, 2*time.Hour.Seconds(), *s.LagSeconds, testbed.Patience.Seconds())
	require.Regexp(t, `/2 +10 +12 +2 +2h\S+ +-\n`, r.sluice(0, "status"))

	r.asOneBatch(6, func() { r.killAt(testbed.Trap{Pattern: rowsQuery}) })
	s = r.status()
	require.Len(t, s.Pending, 1)
	require.EqualValues(t, 6, offsetsIn(s.Pending[0].Ranges))
	r.sluice(0, "pause")
	s = r.status()
	require.Equal(t, status.Paused, s.State)
	require.Empty(t, s.Pending, "pause finishes what a dead worker left")
	r.verify()

	r.sluice(0, "resume")
	r.send(6)
	r.topic.Trim(t, 0, 13)
	require.Contains(t, r.sluice(0, "status"), "Retention has deleted offsets that were not loaded: "+r.topic.Name+"/0 [12,13)")
	r.sluice(3, "run")
	s = r.status()
	require.Equal(t, status.Halted, s.State)
	require.Equal(t, offsets.HaltRetention, s.Halt.Kind)
	require.Contains(t, r.sluice(0, "status", "--all"), "is halted (retention)")
	require.Contains(t, r.sluice(3, "doctor"), "--skip-gap")
	require.Len(t, r.history("--kind", "halt").Entries, 1)
}

func TestStatusDoesWithoutKafka(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.send(30)
	r.load()
	for note, settings := range map[string]testbed.Settings{
		"set SLUICE_KAFKA_BROKERS": r.byName(),
		"kafka is not available":   r.settings.With(testbed.Settings{"KAFKA_BROKERS": testbed.FreeAddr()}),
	} {
		s := statusesOf(t, settings)[0]
		require.EqualValues(t, 10, s.Partitions[2].Position)
		require.Nil(t, s.LagRecords)
		require.Nil(t, s.Workers)
		require.Contains(t, s.Notes[0], note)
	}
}

func TestStatusOfAllPipelinesIsWatchedThroughAnOutage(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.send(30)
	r.load()
	r.db.Exec(t, "CREATE TABLE others AS events")
	r.sluice(0, "run", "--table", "others", "--pipeline", "other's \x1b[31m")
	r.send(3)
	proxy, settings := r.proxied()
	settings = settings.With(testbed.Settings{"TABLE": "", "TOPICS": ""})

	all := statusesOf(t, settings)
	require.ElementsMatch(t, []string{r.db.Name + ".events", "other's \x1b[31m"}, []string{all[0].Pipeline, all[1].Pipeline})
	require.Equal(t, [2]int64{3, 3}, [2]int64{*all[0].LagRecords, *all[1].LagRecords})

	watch := testbed.StartSluice(t, settings, "status", "--watch", "--every", "200ms")
	watch.Await(t, "a first look", func() bool { return strings.Contains(watch.Stdout(), `other's \x1b[31m`) })
	proxy.Refuse()
	watch.AwaitLog(t, "cannot be read for now")
	r.sluice(0, "pause")
	proxy.Restore()
	watch.Await(t, "the pause", func() bool { return strings.Contains(watch.Stdout(), "paused") })
	result := watch.Stop(t)
	require.Zero(t, result.Code)
	require.NotContains(t, result.Stdout, "\x1b")
}

func TestHistorySumsToWhatWasLoadedThroughKills(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.set("BATCH_ROWS", "40")
	r.send(300)
	r.sendBad(7)
	r.topic.Produce(t, &testbed.Record{}, &testbed.Record{})
	r.killAt(testbed.Trap{Pattern: rowsQuery, Skip: 2, At: testbed.BeforeDataReply})
	// The history table takes entries that the state still holds.
	r.sluice(0, "restart")
	r.load()
	r.sluice(0, "pause")

	h := r.history("--limit", "1000")
	require.Equal(t, status.Counts{Records: 309, Rows: 300, Rejected: 7, Empty: 2, Bytes: h.Total.Bytes}, h.Total.Counts)
	require.Equal(t, [2]int64{1, 2}, [2]int64{h.Total.Replays, h.Total.Actions})
	var want, got []string
	for _, entry := range h.Entries {
		for _, part := range entry.Ranges {
			for offset := part.Start; offset < part.End; offset++ {
				got = append(got, fmt.Sprint(part.Partition, "/", offset))
			}
		}
	}
	for partition, end := range r.topic.Ends(t) {
		for offset := range end {
			want = append(want, fmt.Sprint(partition, "/", offset))
		}
	}
	testbed.RequireSame(t, "the history's ranges", want, got)
	require.EqualValues(t, 300, r.db.Int(t, "SELECT sum(rows) FROM sluice_history FINAL WHERE kind = 'batch'"))

	latest := r.history("--limit", "1")
	require.Equal(t, h.Entries[len(h.Entries)-1:], latest.Entries)
	require.Equal(t, h.Total.Counts, latest.Total.Counts)
	require.Empty(t, r.history("--to", "1h").Entries)
	require.Empty(t, r.history("--from", "9999-01-01").Entries)
	require.Empty(t, r.history("--lane", "no ' lane").Entries)
	require.Regexp(t, `(?s)300 rows written.*HOUR +BATCHES.*:00:00Z`, r.sluice(0, "history", "--by-hour", "--from", "1h"))
}

func TestDeadLettersAreGroupedAndShownSafely(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	const hostile = "\x1b]0;title\a\xff\r"
	r.sendBad(5)
	r.topic.Send(t, hostile+strings.Repeat("x", 1000))
	r.sluice(0, "run")
	letters := func(args ...string) status.DeadLetters {
		return reportOf[status.DeadLetters](t, 0, testbed.RunSluice(t, r.byName(), append([]string{"dead-letters", "--json"}, args...)...))
	}

	all := letters()
	require.EqualValues(t, 6, all.Count)
	require.Len(t, all.Groups, 2)
	large, small := all.Groups[0], all.Groups[1]
	require.Equal(t, "5 out_of_range in n, 3 samples", fmt.Sprintf("%d %s in %s, %d samples", large.Count, large.Cause, large.Column, len(large.Samples)))
	require.Contains(t, r.bad, large.Samples[0].Text)
	require.Equal(t, coerce.Malformed, small.Cause)
	require.Equal(t, (hostile + strings.Repeat("x", 200))[:200], string(small.Samples[0].Value))
	require.EqualValues(t, 5, letters("--column", "n", "--samples", "0").Count)
	require.EqualValues(t, 1, letters("--cause", "malformed", "--from", "1h").Count)

	text := r.sluice(0, "dead-letters")
	require.Contains(t, text, `\x1b]0;title\a\xff\r`)
	require.NotContains(t, text, "\x1b")

	r.db.Exec(t, "ALTER TABLE events MODIFY COLUMN n UInt16")
	require.Contains(t, r.sluice(0, "redrive"), "5 rows written, 1 rejected")
	require.EqualValues(t, 1, letters().Count)
}
