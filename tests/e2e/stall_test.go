package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/handler/status"
	"sluice/tests/testbed"
)

func (r *rig) awaitStall(cause status.StallCause) *status.Stall {
	r.t.Helper()
	var stall *status.Stall
	testbed.Eventually(r.t, "a stall of cause "+string(cause), func() bool {
		stall = r.status().Stall
		return stall != nil && stall.Cause == cause
	})
	return stall
}

func TestStatusSaysHowFreshTheTableIsAndWhoHoldsItUp(t *testing.T) {
	r := newRig(t, evidenceSchema()...)
	r.sendAgo(2, r.wanted(30))
	r.load()
	s := r.status()
	require.Nil(t, s.Stall)
	require.WithinDuration(t, s.Time, *s.Freshness.CompleteTo, time.Second)
	require.WithinDuration(t, s.Time.Add(-2*time.Hour), *s.Freshness.NewestRecord, testbed.Patience)

	r.sendAgo(1, r.wanted(6))
	require.Regexp(t, `(?s)Stalled on 3 partitions \(no_worker\).*Freshness +complete up to 2h\S+ ago`, r.sluice(0, "status"))

	r.db.Exec(t, "TRUNCATE TABLE sluice_history") // As if the last batch were long ago.
	r.kafka.Client(t, kgo.ConsumerGroup(r.group()), kgo.ConsumeTopics(r.topic.Name), kgo.ClientID("debugger"), kgo.DisableAutoCommit())
	require.Contains(t, r.awaitStall(status.Stranger).Message, `client "debugger"`)
	require.Regexp(t, `debugger +127.0.0.1 +3 +not named as one of sluice's workers`, r.sluice(0, "status"))
}
