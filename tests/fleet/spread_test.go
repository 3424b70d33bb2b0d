package fleet_test

import (
	"context"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"sluice/tests/testbed"
)

// held counts, for each worker that has any, the partitions of these flows that it owns, least first.
func (r *rig) held(admin *kadm.Client, flows ...*flow) []int {
	var groups []string
	for _, f := range flows {
		groups = append(groups, "sluice."+f.Name)
	}
	described, err := admin.DescribeGroups(context.Background(), groups...)
	require.NoError(r.t, err)
	counts := map[string]int{}
	for _, group := range described {
		for _, member := range group.Members {
			if assigned, ok := member.Assigned.AsConsumer(); ok {
				for _, topic := range assigned.Topics {
					counts[member.ClientID] += len(topic.Partitions)
				}
			}
		}
	}
	return slices.Sorted(maps.Values(counts))
}

func TestPipelinesSpreadOverWorkers(t *testing.T) {
	r := newRig(t)
	admin := r.kafka.Admin(t)
	var flows []*flow
	var defs []string
	for range 6 {
		f := r.flow("spread", 1)
		flows, defs = append(flows, f), append(defs, f.def("rate_limit: 100", "batch_interval: 500ms"))
	}
	r.write(defs...)
	settings := r.fromFile().With(testbed.Settings{"SPREAD_INTERVAL": "1s"})
	first := testbed.StartSluice(t, settings, "run")
	sendAndAwait(first, flows...)

	// Kafka alone would leave all six with the first worker.
	second := testbed.StartSluice(t, settings, "run")
	second.Await(t, "three pipelines each", func() bool { return slices.Equal(r.held(admin, flows...), []int{3, 3}) })

	// Two pipelines of one worker fall behind, and stay so at their rate.
	var behind []*flow
	second.Await(t, "two pipelines of one worker", func() bool {
		at := slices.IndexFunc(flows[1:], func(f *flow) bool { return slices.Equal(r.held(admin, flows[0], f), []int{2}) })
		behind = []*flow{flows[0], flows[at+1]}
		return at >= 0
	})
	for _, f := range behind {
		f.send(40_000)
	}
	second.Await(t, "one lagging pipeline each", func() bool { return slices.Equal(r.held(admin, behind...), []int{1, 1}) })

	for i, f := range flows {
		defs[i] = f.def()
	}
	r.write(defs...)
	r.stop(first)
	sendAndAwait(second, flows...)
	r.stop(second)
}
