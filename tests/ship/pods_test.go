//go:build chart

package ship

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// release renders an example for this job. More replaces top-level values, but adds to the settings.
func (j *job) release(t *testing.T, name string, more tree) manifest {
	t.Helper()
	settings := tree{}
	for name, value := range j.settings().With(testbed.Settings{"CLICKHOUSE_DSN": ""}) {
		settings[name] = value
	}
	values := tree{
		"secret":    tree{"existing": "", "values": tree{"CLICKHOUSE_DSN": j.db.DSN() + "\n"}},
		"scaledJob": tree{"idleExitSeconds": 2},
		"keda":      tree{"lagPerWorker": 1000, "maxWorkers": 3},
	}
	maps.Copy(values, more)
	added, _ := more["settings"].(tree)
	maps.Copy(settings, added)
	values["settings"] = settings
	return render(t, name, values)
}

func (j *job) requireNothingPending(t *testing.T) {
	t.Helper()
	require.Zero(t, j.db.Int(t, "SELECT countIf(kind = 'batch') FROM sluice_offsets WHERE seq = (SELECT max(seq) FROM sluice_offsets)"))
	require.NotZero(t, j.db.Int(t, "SELECT countIf(kind = 'partition') FROM sluice_offsets"))
}

func TestPodsScaleFromZeroAndBack(t *testing.T) {
	t.Parallel()
	j := newJob(t, 4)
	second := j.kafka.Topic(t, 1)
	k := newKEDA(t, j.release(t, "scaledjob", tree{"settings": tree{"TOPICS": []string{j.topic.Name, second.Name}}}), j.topic, second)
	settle := func(workers int, why string) {
		t.Helper()
		require.Equal(t, workers, k.settle(), why)
		j.requireEachOnce(t)
		j.requireNothingPending(t)
	}
	require.Zero(t, k.settle(), "empty topics start nothing")

	j.send(t, 20_000)
	settle(3, "a new group starts from zero, and a burst gets keda.maxWorkers")
	settle(0, "a quiet spell starts nothing")

	second.Send(t, j.events(5000)...)
	settle(1, "one partition gets one worker")

	j.topic.Begin(t, j.topic.Records(j.events(10)...)...).Commit(t)
	j.topic.Begin(t, j.topic.Records(`{"id": -2}`, `{"id": -3}`)...).Abort(t)
	j.topic.Send(t, "not JSON")
	settle(1, "markers, aborted records and rejects leave no lag")

	j.send(t, 1500)
	settle(2, "one worker for each keda.lagPerWorker")
}

func TestPodsHaveAFloorThatIsNotAddedToTheDemand(t *testing.T) {
	t.Parallel()
	j := newJob(t, 4)
	k := newKEDA(t, j.release(t, "scaledjob", tree{"keda": tree{"lagPerWorker": 10, "minWorkers": 2}}), j.topic)
	for _, step := range []struct{ more, jobs int }{{0, 2}, {5, 2}, {15, 2}, {1, 3}, {500, 4}} {
		j.send(t, step.more)
		require.Equal(t, step.jobs, k.wanted(), "after %d more records", step.more)
	}
}

func TestPodsFixAStartOfLatestAtOnce(t *testing.T) {
	t.Parallel()
	j := newJob(t, 3)
	j.topic.Send(t, `{"id": -2}`)
	k := newKEDA(t, j.release(t, "scaledjob", tree{"settings": tree{"START": "latest"}}), j.topic)
	require.Equal(t, 1, k.settle(), "one job commits the start, also for empty partitions")
	j.send(t, 10)
	require.Equal(t, 1, k.settle())
	j.requireEachOnce(t)
}

func TestPodsAreReplacedOnABusyTopic(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	// On a slow machine a job's time can pass before it has begun, so the next gets more.
	for seconds, loaded := 3, false; !loaded; seconds *= 2 {
		job, _ := startPod(t, j.release(t, "scaledjob", tree{"scaledJob": tree{"idleExitSeconds": 600, "maxRuntimeSeconds": seconds}}))
		testbed.Eventually(t, "the job to end", func() bool {
			j.send(t, 50)
			return job.Exited()
		})
		if !strings.Contains(job.Stderr(), "before loading could begin") {
			require.Zero(t, job.Wait(t).Code)
			loaded = j.db.Int(t, "SELECT count() FROM events") > 0
		}
	}
	j.requireNothingPending(t)
	newKEDA(t, j.release(t, "scaledjob", nil), j.topic).settle()
	j.requireEachOnce(t)
}

func TestPodsWithNoPartitionLeave(t *testing.T) {
	t.Parallel()
	j := newJob(t, 1)
	release := j.release(t, "scaledjob", tree{"scaledJob": tree{"idleExitSeconds": 4}})
	a, _ := startPod(t, release)
	b, _ := startPod(t, release)
	testbed.Eventually(t, "one job to leave a topic that is never quiet", func() bool {
		j.send(t, 10)
		return a.Exited() || b.Exited()
	})
	require.Zero(t, a.Wait(t).Code)
	require.Zero(t, b.Wait(t).Code)
	newKEDA(t, release, j.topic).settle()
	j.requireEachOnce(t)
}

func TestPodsOfADeploymentAnswerTheirProbes(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	definitions := fmt.Sprintf("version: 1\npipelines:\n  %s:\n    topics: [%s]\n    table: %[1]s\n", j.table(), j.topic.Name)
	for _, more := range []tree{nil, {"definitions": definitions, "settings": tree{"TOPICS": nil, "TABLE": nil}}} {
		release := j.release(t, "deployment", more)
		j.send(t, 100)
		worker, url := startPod(t, release)
		container := release.pod(t).Containers[0]
		awaitOK(t, worker, url+container.ReadinessProbe.HTTPGet.Path)
		awaitOK(t, worker, url+container.LivenessProbe.HTTPGet.Path)
		worker.Await(t, "the rows", func() bool { return j.loaded(t) })
		require.Zero(t, worker.Stop(t).Code)
		require.NotContains(t, worker.Stderr(), `"level":"WARN"`)
		j.requireEachOnce(t)
	}
}

func TestPodsShareABackfill(t *testing.T) {
	t.Parallel()
	j := newJob(t, 4)
	j.send(t, 5000)
	release := j.release(t, "backfill", tree{"backfill": tree{"from": "1h"}})
	var pods []*testbed.Process
	for range as[int](t, release.find("Job", "spec.parallelism")) {
		pod, _ := startPod(t, release)
		pods = append(pods, pod)
	}
	for _, pod := range pods {
		require.Zero(t, pod.Wait(t).Code)
		j.requireEachOnce(t)
	}
}
