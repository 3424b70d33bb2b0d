package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// mirrored is a pipeline that has loaded 90 records, of which its topic has 30 more.
type mirrored struct {
	*rig
	records []*testbed.Record
}

// newMirrored gives all records one timestamp, so that only their content tells them apart.
func newMirrored(t *testing.T) *mirrored {
	m := &mirrored{rig: newRig(t, evidenceSchema()...)}
	at := time.Now().Truncate(time.Millisecond)
	m.produce(90, func(int) time.Time { return at })
	m.load()
	m.produce(30, func(int) time.Time { return at })
	return m
}

func (m *mirrored) produce(count int, at func(i int) time.Time) {
	records := m.wanted(count)
	for i, r := range records {
		r.Timestamp = at(i)
	}
	m.topic.Produce(m.t, records...)
	m.records = append(m.records, records...)
}

// switchTo gives the settings another cluster, with a copy of some records under that name.
func (m *mirrored) switchTo(name string, records []*testbed.Record) {
	m.kafka = testbed.StartFakeKafka(m.t)
	m.topic = m.kafka.NamedTopic(m.t, name, 3)
	m.copy(records)
	m.set("KAFKA_BROKERS", m.kafka.Addr, "TOPICS", name)
}

func (m *mirrored) copy(records []*testbed.Record) {
	var copies []*testbed.Record
	for _, r := range records {
		copies = append(copies, &testbed.Record{Partition: r.Partition, Value: r.Value, Timestamp: r.Timestamp})
	}
	m.topic.Produce(m.t, copies...)
}

// killedAndRunAgain kills a command just before its swap, and then runs it to its end.
func (m *mirrored) killedAndRunAgain(args ...string) string {
	args = append(args, "--yes")
	m.killAt(testbed.Trap{Pattern: swapQuery, At: testbed.BeforeRequest}, args...)
	return m.sluice(0, args...)
}

func TestAnotherClusterIsAcceptedIfItHasTheSameOffsets(t *testing.T) {
	m := newMirrored(t)
	m.switchTo(m.topic.Name, m.records)
	require.Contains(t, m.killedAndRunAgain("resolve", "--accept-change"), "holds the same records")
	m.load()
}

func TestAMirrorWithOtherOffsetsIsRefusedAndThenFollowed(t *testing.T) {
	m := newMirrored(t)
	m.switchTo(m.topic.Name, m.records[18:])
	require.Contains(t, m.sluice(2, "resolve", "--accept-change", "--yes"), "sluice resolve --follow-mirror")
	require.Contains(t, m.killedAndRunAgain("resolve", "--follow-mirror"), m.topic.Name+"/2 from offset 24")
	require.Equal(t, []int64{24, 24, 24}, m.topic.Committed(t, m.group()))
	m.load()
	m.sluice(0, "backfill", "--from", "earliest")
	m.verify()
}

func TestAMirrorThatIsBehindIsFollowedOnceItHasCaughtUp(t *testing.T) {
	m := newMirrored(t)
	m.switchTo("east."+m.topic.Name, m.records[3:88])
	require.Contains(t, m.sluice(2, "resolve", "--follow-mirror", "--yes"), "may be behind")
	m.copy(m.records[88:])
	// The swap passes, and the command is killed before it hears of that.
	m.killAt(testbed.Trap{Pattern: swapQuery, At: testbed.BeforeReply}, "resolve", "--follow-mirror", "--yes")
	require.Contains(t, m.sluice(2, "resolve", "--follow-mirror", "--yes"), "nothing in pipeline")
	m.load()
}

func TestAMirrorThatRepeatsTheLastRecordsIsAmbiguous(t *testing.T) {
	m := newMirrored(t)
	again := slices.DeleteFunc(slices.Clone(m.records[:90]), func(r *testbed.Record) bool { return r.Partition != 1 })
	m.switchTo(m.topic.Name, slices.Concat(m.records[:90], again, m.records[90:]))
	list := func(second string) string { return fmt.Sprintf("%s/0=30,%[1]s/1=%s,%[1]s/2=30", m.topic.Name, second) }
	said := m.sluice(2, "resolve", "--follow-mirror", "--yes")
	require.Contains(t, said, m.topic.Name+"/1 is ambiguous")
	require.Contains(t, said, "sluice reset --to "+list("OFFSET"))
	require.Contains(t, m.sluice(2, "reset", "--yes", "--to", m.topic.Name+"/1=60"), "an offset for each partition")
	m.killedAndRunAgain("reset", "--to", list("60"))
	m.load()
}

// The release stored only the last record's timestamp.
func TestAPipelineOfTheReleaseFollowsAMirrorByTime(t *testing.T) {
	m := &mirrored{rig: newRig(t, evidenceSchema()...)}
	began := time.Now().Add(-time.Hour).Truncate(time.Millisecond)
	at := func(i int) time.Time { return began.Add(time.Duration(len(m.records)+i) * time.Millisecond) }
	m.produce(90, at)
	m.asRelease(m.load)
	m.produce(30, at)
	m.switchTo(m.topic.Name, m.records[18:])
	m.sluice(2, "resolve", "--accept-change", "--yes")
	m.resolve("--follow-mirror")
	m.load()
}

func TestResetTakesAnotherGroupsCommits(t *testing.T) {
	m := newMirrored(t)
	other := testbed.Unique("other")
	m.topic.Commit(t, other, 31, 30)
	require.Contains(t, m.sluice(2, "reset", "--yes", "--to", "group:"+other), "no commit for "+m.topic.Name+"/2")
	m.topic.Commit(t, other, 31, 30, 32)
	require.Contains(t, m.killedAndRunAgain("reset", "--to", "group:"+other), "3 offsets are skipped")
	m.giveUp(91, 93, 96)
	m.load()

	m.produce(30, func(int) time.Time { return time.Now() })
	m.switchTo(m.topic.Name, m.records[60:])
	m.topic.Commit(t, other, 20, 20, 20)
	m.sluice(0, "reset", "--yes", "--to", "group:"+other)
	m.load()
}
