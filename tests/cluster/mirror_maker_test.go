//go:build mirror

package cluster

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// The mirror's offsets are lower, since it lacks markers, and what retention took.
func TestAPipelineFollowsMirrorMaker(t *testing.T) {
	db := testbed.SharedClickHouse(t).Database(t)
	db.Exec(t, "CREATE TABLE events (id Int64) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 1000")
	r := newRig(t, testbed.Settings{"CLICKHOUSE_DSN": db.DSN()})
	r.send(996)
	var last []string
	for range 4 {
		r.ids, last = append(r.ids, int64(len(r.ids))), append(last, fmt.Sprintf(`{"id":%d}`, len(r.ids)))
	}
	r.topic.Begin(t, r.topic.Records(last...)...).Commit(t)
	testbed.Eventually(t, "the markers", func() bool { return slices.Equal(r.topic.Ends(t), []int64{501, 501}) })
	r.sluice(0, nil, "run")
	r.send(500)
	r.topic.Trim(t, 0, 300)

	target := testbed.StartKafka(t, testbed.KafkaOptions{})
	mirror := testbed.StartMirrorMaker(t, testbed.SharedKafka(t), target, "east", r.topic.Name)
	name, admin := "east."+r.topic.Name, target.Admin(t)
	mirror.Await(t, "the copy", func() bool {
		ends, err := admin.ListEndOffsets(t.Context(), name)
		return err == nil && ends[name][0].Offset == 450 && ends[name][1].Offset == 750
	})

	r.sluice(0, nil, "pause")
	r.settings = r.settings.With(testbed.Settings{"KAFKA_BROKERS": target.Addr, "TOPICS": name})
	require.Contains(t, r.sluice(0, nil, "resolve", "--follow-mirror", "--yes"), name+"/0 from offset 200, "+name+"/1 from offset 500")
	r.sluice(0, nil, "resume")
	r.sluice(0, nil, "run")
	r.verify("events", db)
}
