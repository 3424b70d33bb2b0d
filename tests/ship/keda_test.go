//go:build chart

package ship

import (
	"encoding/base64"
	"math"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// startPod does the kubelet's part: it runs the release's container as a process.
// Only the paths of the volumes and the port are not as rendered.
func startPod(t *testing.T, release manifest) (process *testbed.Process, url string) {
	t.Helper()
	pod, dir := release.pod(t), t.TempDir()
	mounts := map[string]string{}
	for _, mount := range pod.Containers[0].VolumeMounts {
		mounts[mount.Name] = filepath.Join(dir, mount.MountPath)
	}
	for _, volume := range pod.Volumes {
		for _, item := range volume.Secret.Items {
			value, err := base64.StdEncoding.DecodeString(as[string](t, release.find("Secret", "data."+item.Key)))
			require.NoError(t, err)
			writeFile(t, filepath.Join(mounts[volume.Name], item.Path), string(value))
		}
		if volume.ConfigMap.Name != "" {
			for name, text := range as[map[string]string](t, release.find("ConfigMap", "data")) {
				writeFile(t, filepath.Join(mounts[volume.Name], name), text)
			}
		}
	}
	settings := testbed.Settings(pod.env())
	for name, value := range settings {
		if strings.HasPrefix(value, "/") {
			settings[name] = filepath.Join(dir, value)
		}
	}
	settings["HTTP_ADDR"] = testbed.FreeAddr()
	return testbed.StartSluice(t, settings, pod.Containers[0].Args...), "http://" + settings["HTTP_ADDR"]
}

// scaledJob is what KEDA reads of a ScaledJob's spec.
type scaledJob struct {
	MinReplicaCount, MaxReplicaCount int
	ScalingStrategy                  struct{ Strategy, MultipleScalersCalculation string }
	Triggers                         []trigger
}

// keda plays KEDA's part for a ScaledJob, by the arithmetic of its Kafka scaler
// and its default strategy. It knows the pipeline only from the triggers.
type keda struct {
	t       *testing.T
	release manifest
	spec    scaledJob
	topics  map[string]*testbed.Topic

	running []*testbed.Process
	// peak is the most jobs that ran at once.
	peak int
}

func newKEDA(t *testing.T, release manifest, topics ...*testbed.Topic) *keda {
	t.Helper()
	k := &keda{t: t, release: release, spec: as[scaledJob](t, release.find("ScaledJob", "spec")), topics: map[string]*testbed.Topic{}}
	require.Equal(t, "default", k.spec.ScalingStrategy.Strategy)
	for _, topic := range topics {
		k.topics[topic.Name] = topic
	}
	return k
}

func (k *keda) number(text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	require.NoError(k.t, err)
	return n
}

// lag sums each partition's high watermark less the group's commit.
func (k *keda) lag(metadata map[string]string) (lag int64) {
	topic := k.topics[metadata["topic"]]
	commits := topic.Committed(k.t, metadata["consumerGroup"])
	for partition, end := range topic.Ends(k.t) {
		switch {
		case commits[partition] >= 0:
			lag += end - commits[partition]
		case metadata["scaleToZeroOnInvalidOffset"] == "true":
		case metadata["offsetResetPolicy"] == "earliest":
			lag += end
		default:
			lag++
		}
	}
	return lag
}

// demand is a trigger's value and the jobs that it calls for, or zeros if it is not active.
func (k *keda) demand(trigger trigger) (value, jobs float64) {
	if trigger.Type == "cron" {
		replicas := float64(k.number(trigger.Metadata["desiredReplicas"]))
		return replicas, replicas
	}
	lag := k.lag(trigger.Metadata)
	if lag <= k.number(trigger.Metadata["activationLagThreshold"]) {
		return 0, 0
	}
	threshold := k.number(trigger.Metadata["lagThreshold"])
	lag = min(lag, threshold*int64(k.topics[trigger.Metadata["topic"]].Partitions))
	return float64(lag), float64(lag) / float64(threshold)
}

// wanted is the number of jobs that KEDA keeps running. It adds the least number to the demand.
func (k *keda) wanted() int {
	var largest, total float64
	for _, trigger := range k.spec.Triggers {
		value, jobs := k.demand(trigger)
		if k.spec.ScalingStrategy.MultipleScalersCalculation == "sum" {
			total += jobs
		} else if value > largest {
			largest, total = value, jobs
		}
	}
	return min(k.spec.MinReplicaCount+int(math.Ceil(total)), k.spec.MaxReplicaCount)
}

// poll is one turn of KEDA's loop. It never ends a job.
func (k *keda) poll() {
	var running []*testbed.Process
	for _, job := range k.running {
		if !job.Exited() {
			running = append(running, job)
			continue
		}
		require.Zero(k.t, job.Wait(k.t).Code, job.Stderr())
	}
	for wanted := k.wanted(); len(running) < wanted; {
		job, _ := startPod(k.t, k.release)
		running = append(running, job)
	}
	k.running, k.peak = running, max(k.peak, len(running))
}

// settle polls until no job runs and none is wanted, and returns the most that ran at once.
func (k *keda) settle() int {
	k.peak = 0
	testbed.Eventually(k.t, "the jobs to reach zero", func() bool {
		k.poll()
		return len(k.running) == 0
	})
	return k.peak
}
