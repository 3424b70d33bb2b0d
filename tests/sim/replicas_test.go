package sim

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/dedup"
	"sluice/handler"
	"sluice/offsets"
)

// newReplicatedStory has one shard of so many replicas.
func newReplicatedStory(t *testing.T, replicas int) *story {
	t.Helper()
	s := newStory(t)
	c := s.clickhouse
	c.replicated, c.replicas, c.servers = true, replicas, nil
	c.addServer()
	return s
}

// strandFirstInsert lets the first insert commit, and kills its replica for a minute before another has fetched a part.
// The worker hears nothing.
func (s *story) strandFirstInsert() {
	c, shard, stranded := s.clickhouse, s.clickhouse.servers[0], false
	s.aroundInserts(func(insert func() (handler.Ack, error)) (handler.Ack, error) {
		ack, err := insert()
		if stranded {
			return ack, err
		}
		stranded = true
		holder := slices.IndexFunc(shard.nodes, func(n *node) bool { return len(n.partLog.entries) > 0 })
		shard.nodes[holder].queryLog.entries = nil
		c.strand(shard, shard.nodes[holder], slices.Clone(shard.tables[0].parts), time.Minute)
		return ack, errServerAway
	})
}

func (s *story) duplicates() (n int) {
	for _, replica := range s.clickhouse.servers[0].nodes {
		for _, e := range replica.queryLog.entries {
			n += e.entry.receipt.Duplicates
		}
	}
	return n
}

func TestOnTwoReplicasTheSurvivorGoesOnAndTheRowsComeOnce(t *testing.T) {
	s := newReplicatedStory(t, 2)
	s.send(0, "gg")
	s.strandFirstInsert()
	require.NoError(t, s.load())
	require.Less(t, s.now, 10*time.Second, "on the fake clock")
	require.Equal(t, 2, s.duplicates())
	require.False(t, s.clickhouse.settled(), "the rows are still on the dead replica alone")
	s.run(2*time.Minute, s.clickhouse.settled)
	s.loadsAll()
}

func TestUnderAQuorumAReplayWaitsForAnOpenPartToBeRolledBack(t *testing.T) {
	s := newReplicatedStory(t, 3)
	s.send(0, "gg")
	s.strandFirstInsert()
	s.loadsAll()
	require.Less(t, s.now, 10*time.Second, "on the fake clock")
	require.Zero(t, s.duplicates())
}

// These are why the adapter waits for open quorums before a replay, and asks for none on two replicas.
func TestADuplicateOfAPartThatIsRolledBackLosesItsRows(t *testing.T) {
	t.Parallel()
	for _, mistake := range []string{"no wait for open quorums", "a quorum that is switched off"} {
		player := newPlayer(t)
		player.Focus = []string{"bare", "replicated", strandedPart.String(), mistake}
		lost := false
		for seed := uint64(1); seed < 500 && !lost; seed++ {
			lost = strings.Contains(strings.Join(player.Run(seed, nil).Violations, ""), "is LOST")
		}
		require.True(t, lost, mistake)
	}
}

func TestAReplicaThatIsLeftAloneAfterASecondFailureWaits(t *testing.T) {
	s := newReplicatedStory(t, 2)
	c, shard := s.clickhouse, s.clickhouse.servers[0]
	s.send(0, "gg")
	c.restart(shard, shard.nodes[0], false, 20*time.Second)
	require.NoError(t, s.load())
	swaps := len(c.own.writes)

	c.restart(shard, shard.nodes[1], false, time.Minute)
	s.send(0, "g")
	wait := s.begin(runWorker)
	s.run(s.now+50*time.Second, func() bool { return false })
	require.Len(t, c.own.writes, swaps)
	require.NoError(t, wait())
	s.loadsAll()
}

func TestACommitThatOutlastsTheDeadlineIsWaitedFor(t *testing.T) {
	s := newReplicatedStory(t, 3)
	s.enabled[slowCommit], s.faultsLeft, s.faultRate = true, 1, 1
	s.send(0, "gg")
	wait := s.begin(runWorker)
	s.run(time.Minute, func() bool { return s.faultsLeft == 0 })
	s.clickhouse.flood(s.clickhouse.servers[0], s.clickhouse.servers[0].tables[0], 48)
	require.NoError(t, wait())
	require.Greater(t, s.now, deadline)
	require.Zero(t, s.duplicates(), "its receipt settles it")
	s.loadsAll()
}

// slowLogs is a server whose logs take longer to read than an insert may.
type slowLogs struct {
	*clickhouse
	takes time.Duration
}

func (s slowLogs) Logged(ctx context.Context, shard string, b *offsets.Batch) (dedup.Logged, error) {
	s.sleep(s.takes)
	return s.clickhouse.Logged(ctx, shard, b)
}

func TestLogsThatTakeLongerThanTheDeadlineAreNotReadForEver(t *testing.T) {
	s := newStory(t)
	s.send(0, "ggg")
	s.dieAtInsert(false)
	s.target = func(handler.Target) handler.Target { return slowLogs{s.clickhouse, 2 * s.options.InsertDeadline} }
	s.loadsAll()
}
