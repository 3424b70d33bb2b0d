package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	json "github.com/goccy/go-json"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"sluice/offsets"
	"sluice/tests/testbed"
)

// requireHalt requires that a worker halts with a message that holds says, that resolve knows why, and that the
// next worker halts as well, with nothing written in between.
func (r *rig) requireHalt(kind offsets.HaltKind, says ...string) {
	r.t.Helper()
	output := r.sluice(3)
	for _, text := range says {
		require.Contains(r.t, output, text)
	}
	before := r.ids("events")

	var report struct{ Troubles []struct{ Kind string } }
	listed := testbed.RunSluice(r.t, r.settings, "resolve", "--json")
	require.Equal(r.t, 3, listed.Code)
	require.NoError(r.t, json.Unmarshal([]byte(listed.Stdout), &report))
	require.Len(r.t, report.Troubles, 1)
	require.EqualValues(r.t, kind, report.Troubles[0].Kind)

	r.sluice(3)
	testbed.RequireSame(r.t, "the halted table", before, r.ids("events"))
}

func (r *rig) resolve(args ...string) {
	r.t.Helper()
	r.sluice(0, append([]string{"resolve", "--yes"}, args...)...)
}

// givenUp returns the number of offsets that the history records a person to have given up.
func (r *rig) givenUp() int64 {
	r.t.Helper()
	return r.db.Int(r.t, "SELECT sum(arraySum(r -> r.end - r.start, ranges)) FROM sluice_history FINAL WHERE kind = 'action'")
}

// putInDoubt changes what decides a row's rejection, after which a pending batch's token is not trusted.
func (r *rig) putInDoubt() {
	r.t.Helper()
	r.db.Exec(r.t, "ALTER TABLE events ADD CONSTRAINT small CHECK n < 200")
}

func TestDoubtIsResolvedByAReplay(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.pending(30, testbed.BeforeData)
	r.putInDoubt()
	r.send(6)
	r.requireHalt(offsets.HaltDoubt, r.topic.Name+"/0 [0,10)", "sluice resolve")
	require.Contains(t, r.sluice(0, "status"), "may or may not")
	require.NotZero(t, testbed.RunSluice(t, r.settings, "resolve", "--replay").Code, "nobody said yes")
	r.sluice(3)
	r.resolve("--replay")
	r.load()
}

func TestDoubtIsResolvedByASkip(t *testing.T) {
	r := newRigOwning(t, withoutLogs(), viewSchema()...)
	r.set("INSERT_DEADLINE", "3s")
	r.pending(30, testbed.BeforeDataReply)
	r.putInDoubt()
	r.send(6)
	r.requireHalt(offsets.HaltDoubt)
	r.resolve("--skip")
	r.load()
	require.EqualValues(t, 30, r.givenUp())
	require.EqualValues(t, 30, r.audit(0).Skipped.Count)
}

func TestDoubtIsResolvedByDeadLetters(t *testing.T) {
	r := newRig(t, viewSchema()...)
	ids := r.pending(30, testbed.BeforeData)
	r.putInDoubt()
	r.requireHalt(offsets.HaltDoubt)
	r.resolve("--dead-letter")
	r.sluice(0)
	require.Empty(t, r.ids("events"))
	testbed.RequireSame(t, "the dead letters", ids, r.db.Ints(t, "SELECT JSONExtractInt(assumeNotNull(value), 'id') FROM sluice_dead_letters FINAL"))
	r.sluice(0, "redrive")
	r.verify()
}

func TestOnDoubtReplayPrefersADuplicateToAStop(t *testing.T) {
	r := newRigOwning(t, withoutLogs(), viewSchema()...)
	ids := r.pending(30, testbed.BeforeDataReply)
	r.putInDoubt()
	r.set("ON_DOUBT", "replay")
	r.good = append(r.good, ids...)
	r.load()
	require.EqualValues(t, 30, r.audit(3).Repeated.Count)
}

// fillWindow writes as many blocks as the table remembers, as a busy neighbour would.
func (r *rig) fillWindow() {
	r.t.Helper()
	r.db.Exec(r.t, "INSERT INTO events (id) SELECT -3 * (number + 1) FROM numbers(1000) ORDER BY ALL SETTINGS max_block_size = 1, "+
		"max_insert_block_size = 1, min_insert_block_size_rows = 1, min_insert_block_size_bytes = 1, deduplicate_insert_select = 'enable_even_for_bad_queries'")
}

func TestEvidenceSettlesAForgottenToken(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.set("INSERT_DEADLINE", "3s")
	r.pending(30, testbed.BeforeData)
	// As if the insert had reached only two of its three table partitions, and so had left no receipt.
	batch := r.db.Value(t, "SELECT JSONExtractString(data, 'id') FROM sluice_offsets WHERE kind = 'batch' ORDER BY seq DESC LIMIT 1")
	r.db.Exec(t, "INSERT INTO events SELECT number + 1, 1, '"+r.topic.Name+"', number % 3, intDiv(number, 3), 0, "+batch+" FROM numbers(30) WHERE number % 3 != 0")
	r.fillWindow()
	require.Contains(t, r.sluice(0), "in doubt")
	r.verify()
}

func TestAReplacingTableNeedsNoEvidence(t *testing.T) {
	r := newRig(t, "CREATE TABLE events (id Int64, n UInt8) ENGINE = ReplacingMergeTree ORDER BY id"+windowSetting)
	r.pending(30, testbed.BeforeDataReply)
	r.putInDoubt()
	r.sluice(0)
	testbed.RequireSame(t, "events", r.good, r.ids("events FINAL"))
}

func TestRetentionPassesTheNextOffset(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.send(6)
	r.load()
	ids := r.send(12)
	r.topic.Trim(t, 0, 4)
	r.requireHalt(offsets.HaltRetention, r.topic.Name+"/0", "sluice resolve --skip-gap")
	r.resolve("--skip-gap")
	r.giveUp(ids[0], ids[3])
	r.load()
	require.EqualValues(t, 2, r.givenUp())
}

func TestRetentionPassesAPendingRange(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.set("INSERT_DEADLINE", "3s")
	ids := r.pending(12, testbed.BeforeData)
	r.topic.Trim(t, 1, 2)
	r.requireHalt(offsets.HaltRetention, r.topic.Name+"/1")
	r.resolve("--skip-gap")
	r.giveUp(ids[1], ids[4])
	r.load()
}

func TestARecreatedTopicIsAdopted(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.sendBad(3)
	r.send(6)
	r.load()
	r.topic.Recreate(t)
	// The new log is longer than the old, so only the topic's id shows the change.
	r.sendBad(3)
	r.send(30)
	r.requireHalt(offsets.HaltRecreated, r.topic.Name, "sluice resolve --adopt-topic")
	require.Len(t, r.ids("events"), 6)
	r.resolve("--adopt-topic")
	r.load()
	require.NotEmpty(t, r.audit(0).Limits)
}

// The broker comes back from an older copy of its disk. That is kfake here, which cannot say where a leader epoch ends.
func TestATruncatedLogIsAdopted(t *testing.T) {
	t.Parallel()
	disk, backup := filepath.Join(t.TempDir(), "disk"), filepath.Join(t.TempDir(), "backup")
	kafka := testbed.StartFakeKafka(t, kfake.DataDir(disk))
	r := newRigOn(t, kafka, testbed.SharedClickHouse(t), evidenceSchema()...)
	r.send(6)
	kafka.Stop(t)
	require.NoError(t, os.CopyFS(backup, os.DirFS(disk)))
	kafka.Start(t)
	r.send(12)
	r.load()
	kafka.Stop(t)
	require.NoError(t, errors.Join(os.RemoveAll(disk), os.Rename(backup, disk)))
	kafka.Start(t)

	r.requireHalt(offsets.HaltTruncated, "sluice resolve --adopt-topic")
	// All three logs grow past the old position before anyone answers.
	r.topic = kafka.ExistingTopic(t, r.topic.Name, 3)
	r.send(30)
	r.resolve("--adopt-topic")
	r.load()
}

func TestAPendingBatchNeedsAShardThatIsGone(t *testing.T) {
	t.Parallel()
	first, second := testbed.StartClickHouse(t, testbed.ClickHouseOptions{}), testbed.StartClickHouse(t, testbed.ClickHouseOptions{})
	r := newRigOn(t, testbed.SharedKafka(t), first, evidenceSchema()...)
	other := second.NamedDatabase(t, r.db.Name)
	other.Exec(t, evidenceSchema()...)
	proxies := []*testbed.Proxy{testbed.StartProxy(t, first.Addr), testbed.StartProxy(t, second.Addr)}
	both := proxies[0].Addr + ";" + proxies[1].Addr
	r.set("SHARDS", both, "SHARD_KEY", "id", "SHARD_POLICY", "stripe,1")
	r.send(30)

	sprung := proxies[1].Set(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeData, Do: proxies[1].Refuse})
	r.asOneBatch(30, func() {
		worker := r.start()
		r.awaitSprung(worker, sprung)
		worker.Await(t, "the first shard's rows", func() bool { return len(r.ids("events")) == 15 })
		worker.Kill()
	})
	r.set("SHARDS", proxies[0].Addr)
	r.requireHalt(offsets.HaltShardGone, "sluice resolve --replay")

	// Once the cause is gone, nobody has to decide.
	proxies[1].Restore()
	r.set("SHARDS", both)
	r.sluice(0)
	testbed.RequireSame(t, "both shards", r.good, append(r.ids("events"), other.Ints(t, "SELECT id FROM events")...))
	require.EqualValues(t, 30, r.audit(0).InTable)
}

func TestABatchIsTooSlowForItsDeadline(t *testing.T) {
	r := newRig(t, slices.Concat(evidenceSchema(), copyView("id + sleep(1.5) + sleep(1.4)"))...)
	r.set("INSERT_DEADLINE", "2s", "BATCH_ROWS", "6", "BATCH_INTERVAL", "1m")
	r.send(6)
	require.Contains(t, r.sluice(3), "sluice resolve --deadline")
	r.resolve("--deadline", "2m")
	r.load()
}

func TestAViewThrowsUntilItIsMended(t *testing.T) {
	r := newRig(t, slices.Concat(evidenceSchema(), copyView("id + throwIf(id IN (5, 14), 'it is unlucky')"))...)
	r.send(9)
	r.requireHalt(offsets.HaltRefused, "it is unlucky")
	r.db.Exec(t, "ALTER TABLE to_copies MODIFY QUERY SELECT id + throwIf(id = 14, 'it is unlucky') AS id FROM events")
	r.load()

	// Once the view's target has taken a block, that may be the batch's.
	r.send(9)
	r.requireHalt(offsets.HaltRefused, "it is unlucky")
	r.db.Exec(t, "INSERT INTO copies VALUES (-1)", "ALTER TABLE to_copies MODIFY QUERY SELECT id FROM events")
	r.requireHalt(offsets.HaltDoubt, "to_copies")
	r.resolve("--token")
	r.load()
}

// forgeState adds a later write that holds only the pipeline's own row, with some columns replaced.
func (r *rig) forgeState(replacements string) {
	r.t.Helper()
	r.db.Exec(r.t, "INSERT INTO sluice_offsets SELECT * REPLACE (seq + 1 AS seq, "+replacements+") FROM "+
		"(SELECT * FROM sluice_offsets WHERE kind = 'pipeline' ORDER BY seq DESC LIMIT 1)")
}

func TestAStateFromALaterReleaseIsLeftAlone(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.send(6)
	r.load()
	r.forgeState("99 AS version")
	const top = "SELECT max(seq) FROM sluice_offsets"
	seq := r.db.Int(t, top)
	r.topic.Produce(t, r.unwanted(6)...)
	r.requireHalt(offsets.HaltNewerFormat, "Upgrade sluice")
	r.verify()
	require.Equal(t, seq, r.db.Int(t, top))
}

func TestAStateIsRebuiltFromTheCommits(t *testing.T) {
	t.Parallel()
	for kind, damage := range map[offsets.HaltKind]func(*rig){
		offsets.HaltStateLost:   func(r *rig) { r.db.Exec(r.t, "DROP TABLE sluice_offsets SYNC") },
		offsets.HaltStateBroken: func(r *rig) { r.forgeState("7 AS write_id") },
	} {
		t.Run(string(kind), func(t *testing.T) {
			r := newRig(t, evidenceSchema()...)
			r.send(6)
			r.load()
			damage(r)
			r.send(6)
			r.requireHalt(kind, "sluice resolve --from-commits")
			r.resolve("--from-commits")
			r.load()

			r.sluice(0, "backfill", "--from", "earliest")
			r.verify()
			r.db.Exec(t, "DELETE FROM events WHERE id = 2", "INSERT INTO events SELECT * FROM events WHERE id = 3")
			r.sluice(0, "audit", "--fix", "--yes")
			r.verify()
		})
	}
}

func TestAStateThatIsRebuiltFromTheCommitsClaimsNothingBeforeItsStart(t *testing.T) {
	const forgets = "a backfill would load it again"
	r := newRig(t, evidenceSchema()...)
	r.set("START", "latest")
	r.topic.Produce(t, r.unwanted(6)...)
	r.load()
	began := time.Now().UTC().Format("2006-01-02T15:04:05.000Z")
	r.send(6)
	r.load()
	for _, c := range []struct {
		flags   []string
		audited string
	}{
		{nil, "3 records at 3 offsets"},
		{[]string{"--start", "committed", "--start-group", "expired", "--start-fallback", "latest"}, "3 records at 3 offsets"},
		{[]string{"--start", began}, "15 records at 15 offsets"},
	} {
		r.db.Exec(t, "DROP TABLE sluice_offsets SYNC")
		require.Contains(t, r.sluice(0, "status"), "its state is lost")
		r.send(3)
		require.Contains(t, r.sluice(0, append([]string{"resolve", "--from-commits", "--yes"}, c.flags...)...), forgets)
		r.load()
		require.Contains(t, r.sluice(0, "audit"), c.audited)
	}
}

func TestALostStateStartsOver(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.send(6)
	r.load()
	r.db.Exec(t, "TRUNCATE TABLE sluice_offsets", "TRUNCATE TABLE events")
	r.requireHalt(offsets.HaltStateLost)
	r.resolve("--start-over")
	r.load()
}

func TestAWorkerForOtherTopicsIsRefusedUntilThatIsConfirmed(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.send(6)
	r.load()
	r.topic = r.kafka.Topic(t, 2)
	r.set("TOPICS", r.topic.Name)
	r.send(6)
	require.Contains(t, r.sluice(2), "SLUICE_PIPELINE")
	require.Len(t, r.ids("events"), 6)
	r.resolve("--accept-change")
	r.load()
}
