package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/handler/status"
	"sluice/tests/testbed"
)

// twoCauses leaves dead letters that are bad in column n and in column id, in turn in each partition, and mends both causes.
func twoCauses(t *testing.T) (r *rig, inN []int64, inID []string) {
	t.Helper()
	r = newRig(t, "CREATE TABLE events (id Int16, n UInt8, "+positionColumns+") ENGINE = MergeTree ORDER BY id"+windowSetting)
	r.send(3)
	for _, large := range [][]string{{`{"id":70001}`, `{"id":70002}`, `{"id":70003}`}, {`{"id":70004}`, `{"id":70005}`, `{"id":70006}`}} {
		r.topic.Send(t, large...)
		inID, inN = append(inID, large...), append(inN, r.sendBad(6)...)
	}
	r.bad = append(r.bad, inID...)
	r.load()
	r.db.Exec(t, "CREATE TABLE wide (id Int64, n UInt16, "+positionColumns+", CONSTRAINT lucky CHECK id != 13) ENGINE = MergeTree ORDER BY id"+windowSetting,
		"INSERT INTO wide SELECT * FROM events", "EXCHANGE TABLES events AND wide")
	return r, inN, inID
}

func TestARedriveTakesOnlyTheLettersThatMatchAlsoWhenKilled(t *testing.T) {
	r, inN, inID := twoCauses(t)
	state := r.db.Int(t, "SELECT max(seq) FROM sluice_offsets")
	require.Contains(t, r.sluice(0, "redrive", "--column", "n", "--dry-run"), "would take 12 dead letters: it would write 11 rows, and 1 would still be bad")
	require.Contains(t, r.sluice(0, "redrive", "--to", "1h", "--dry-run"), "has no dead letters that match")
	require.Equal(t, state, r.db.Int(t, "SELECT max(seq) FROM sluice_offsets"))
	r.verify()

	r.killAt(testbed.Trap{Pattern: rowsQuery, At: testbed.BeforeDataReply}, "redrive", "--column", "n")
	r.sluice(0, "redrive", "--column", "n")
	r.good, r.bad = append(r.good, inN...), append(slices.Clone(inID), `{"id":13,"n":300}`)
	r.giveUp(13)
	r.verify()

	r.sluice(0, "redrive", "--cause", "out_of_range", "--from", "1h")
	r.good, r.bad = append(r.good, testbed.Sequence(70001, 70007)...), r.bad[len(inID):]
	r.verify()
}

func TestDiscardedLettersAreOnRecordAndNeverLoaded(t *testing.T) {
	r, inN, _ := twoCauses(t)
	discard := []string{"dead-letters", "--discard", "--column", "id"}
	require.Regexp(t, `(?s)6 dead letters in column "id" are discarded.*add --yes`, r.sluice(2, discard...))
	r.verify()
	for _, step := range []testbed.Trap{{Pattern: lettersQuery}, {Pattern: lettersQuery, At: testbed.BeforeReply}} {
		r.killAt(step, append(discard, "--yes")...)
	}
	require.Zero(t, testbed.RunSluice(t, r.byName(), append(discard, "--yes")...).Code)
	require.Contains(t, r.sluice(0, "history", "--kind", "action"), `6 dead letters in column "id" are discarded`)

	r.sluice(0, "redrive")
	r.good, r.bad = append(r.good, inN...), []string{`{"id":13,"n":300}`}
	r.giveUp(13)
	r.verify()
	require.EqualValues(t, 6, r.audit(0).Discarded)
}

func TestAForgottenPipelineLeavesItsRowsAndCanBeginAnew(t *testing.T) {
	r := newRig(t, viewSchema()...)
	require.Contains(t, r.sluice(2, "forget", "--yes"), "there is no pipeline")
	r.send(9)
	r.sendBad(3)
	r.db.Exec(t, "CREATE TABLE others AS events")
	r.sluice(0, "run", "--table", "others")
	worker := r.start()
	r.awaitCaughtUp(worker)
	require.Contains(t, r.sluice(2, "forget", "--yes"), "has 1 members")
	r.stop(worker)
	require.Regexp(t, "(?s)of which 3 are not loaded.*add --yes", r.sluice(2, "forget"))

	for _, step := range []testbed.Trap{
		{Pattern: `sluice_dead_letters\S* DELETE`, At: testbed.BeforeReply},
		{Pattern: `sluice_offsets\S* DELETE`, At: testbed.BeforeReply},
	} {
		r.killAt(step, "forget", "--yes")
	}
	r.sluice(0, "forget", "--yes")
	require.Equal(t, status.New, r.status().State)
	require.Contains(t, r.sluice(0, "history", "--kind", "action"), "is forgotten")
	for _, own := range []string{"sluice_offsets", "sluice_dead_letters"} {
		require.Equal(t, []string{r.db.Name + ".others"}, r.db.Strings(t, "SELECT DISTINCT pipeline FROM "+own))
	}
	r.verify()

	r.set("START", "latest")
	r.load()
	r.send(3)
	r.load()
}

func TestAResetThatIsStoppedAndRunAgainLeavesNoPause(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			r := newRig(t, viewSchema()...)
			r.send(9)
			r.load()
			reset := []string{"reset", "--to", "earliest", "--yes"}
			// Its pause has passed, and it has not heard.
			stopped := r.trapped(testbed.Trap{Pattern: swapQuery, At: testbed.BeforeReply}, func(p *testbed.Process) { p.Signal(signal) }, reset...).Wait(t)
			if signal == syscall.SIGINT {
				require.Contains(t, stopped.Stderr, "stopped by a signal")
				require.True(t, !r.status().Paused || strings.Contains(stopped.Stderr, "sluice resume"), "it ends its pause, or says how to")
			}
			r.sluice(0, reset...)
			require.False(t, r.status().Paused)
			r.good = append(r.good, r.good...)
			r.load()
		})
	}
}
