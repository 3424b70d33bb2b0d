package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/handler"
	"sluice/handler/status"
	"sluice/offsets"
	"sluice/tests/testbed"
)

// steer runs a command with no settings but the server and the pipeline's name.
func (r *rig) steer(command string) {
	r.t.Helper()
	result := testbed.RunSluice(r.t, r.byName(), command, "--yes")
	require.Zero(r.t, result.Code, result.Stderr)
}

func TestRunningWorkersArePausedResumedRestartedAndShutDown(t *testing.T) {
	r := newRig(t, viewSchema()...)
	require.Contains(t, r.sluice(2, "pause"), "there is no pipeline")
	workers := []*testbed.Process{r.start(), r.start()}
	r.awaitMembers(2)
	stop := r.flood()
	r.awaitProgress(workers[0])

	r.steer("pause")
	held := r.ids("events")
	testbed.Eventually(t, "a lag", func() bool { return *r.status().LagRecords > 300 })
	r.steer("restart")
	for _, worker := range workers {
		worker.AwaitLog(t, "restarting")
	}
	// A third worker joins, finds the pause, and leaves with exit code 0.
	r.sluice(0, "run")
	testbed.RequireSame(t, "the paused table", held, r.ids("events"))

	r.steer("resume")
	r.awaitProgress(workers[0])
	r.awaitMembers(2)
	r.steer("shutdown")
	for _, worker := range workers {
		require.Zero(t, worker.Wait(t).Code)
	}
	s := r.status()
	require.Equal(t, status.Idle, s.State)
	require.Empty(t, s.Pending)

	stop()
	r.load()
	var actions []string
	for _, entry := range r.history("--kind", "action").Entries {
		actions = append(actions, entry.Message)
	}
	require.Regexp(t, "paused.*restart.*resumed.*shut down", fmt.Sprint(actions))
	require.EqualValues(t, len(r.good), r.history().Total.Rows)
}

// expectChange applies a reset's report to the ids that the table should hold.
func (r *rig) expectChange(change handler.Change, sent []*testbed.Record) {
	for i, record := range sent {
		id := int64(i + 1)
		covers := func(part offsets.Range) bool {
			return part.Partition == record.Partition && part.Start <= record.Offset && record.Offset < part.End
		}
		if slices.ContainsFunc(change.Repeated, covers) {
			r.good = append(r.good, id)
		} else if slices.ContainsFunc(change.Skipped, covers) {
			// Where a reload is skipped, the first copy stays.
			at := slices.Index(r.good, id)
			r.good = slices.Delete(r.good, at, at+1)
		}
	}
}

func TestAResetUnderRunningWorkersDoesWhatItReports(t *testing.T) {
	r := newRig(t, viewSchema()...)
	sent := r.wanted(6000)
	r.topic.Produce(t, sent...)
	// They are slow enough to be in mid-topic at each reset.
	slow := r.settings.With(testbed.Settings{"RATE_LIMIT": "30"})
	workers := []*testbed.Process{testbed.StartSluice(t, slow), testbed.StartSluice(t, slow)}
	r.awaitMembers(2)
	reset := func(to string) handler.Change {
		r.awaitProgress(workers[0])
		change := reportOf[handler.Change](t, 0, testbed.RunSluice(t, r.settings, "reset", "--json", "--yes", "--to", to))
		r.expectChange(change, sent)
		return change
	}
	require.NotEmpty(t, reset("earliest").Repeated)
	require.NotEmpty(t, reset(fmt.Sprintf("%[1]s/0=1900,%[1]s/2=1990", r.topic.Name)).Skipped)
	r.awaitProgress(workers[0])
	for _, worker := range workers {
		r.stop(worker)
	}
	r.load()
}

func TestAResetAsksAndOldTokensDoNotSwallowItsReload(t *testing.T) {
	r := newRig(t, viewSchema()...)
	r.sendAgo(20, r.wanted(30))
	r.sendAgo(10, r.wanted(30))
	// The reload is then the very batch that the table has a token for.
	r.asOneBatch(60, r.load)

	refusal := r.sluice(2, "reset", "--to", "15h")
	require.Contains(t, refusal, "Loaded again: 30 offsets")
	require.Contains(t, refusal, "add --yes")
	require.Contains(t, r.sluice(2, "reset", "--yes", "--to", r.topic.Name+"/0=21"), "choose one from 0 to 20")
	require.Zero(t, *r.status().LagRecords)

	r.steer("pause")
	r.sluice(0, "reset", "--to", "earliest", "--yes")
	require.Equal(t, status.Paused, r.status().State, "a reset keeps the pause that it found")
	require.Equal(t, []int64{0, 0, 0}, r.topic.Committed(t, r.group()), "KEDA sees the new lag")
	r.steer("resume")
	r.good = append(r.good, r.good...)
	r.asOneBatch(60, r.load)

	r.sluice(0, "reset", "--to", "15h", "--yes")
	r.good = append(r.good, testbed.Sequence(31, 61)...)
	r.load()
}
