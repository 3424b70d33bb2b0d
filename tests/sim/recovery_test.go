package sim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/handler"
	"sluice/offsets"
)

// The runs found each of these histories.

func TestAnOlderStateIsNoticedOnAPartitionThatItNeverKnew(t *testing.T) {
	s := newStory(t)
	s.send(0, "g")
	s.loadsAll()
	s.clickhouse.takeBackup()
	s.kafka.grow()
	s.send(1, "gg")
	s.loadsAll()
	s.clickhouse.restoreState()
	s.halts(offsets.HaltStateLost, "orders/1 [0,2)")
	s.resolves(handler.FromCommits)
	s.send(1, "g")
	s.loadsAll()
}

// loseLastPart takes the target's newest part, and leaves its token.
func (s *story) loseLastPart() {
	t := s.clickhouse.servers[0].tables[0]
	t.parts = t.parts[:len(t.parts)-1]
}

func (s *story) restartServer() {
	shard := s.clickhouse.servers[0]
	s.clickhouse.restart(shard, shard.nodes[0], true, time.Second)
}

func TestAReceiptForTheMissingRowsDoesNotOutweighALossAtARestart(t *testing.T) {
	s := newStory(t)
	s.clickhouse.positions = true
	s.send(0, "ggg")
	s.dieAtInsert(true)
	s.clickhouse.servers[0].nodes[0].queryLog.entries = nil
	s.loseLastPart()
	s.dieAtInsert(true)
	require.Equal(t, offsets.SendMissing, s.state().Pending[0].Attempt.Send)
	s.loseLastPart()
	s.restartServer()
	s.loadsAll()
}

func TestAfterAnOrderlyRestartAReplaysOwnPartsAreWaitedForInTheLog(t *testing.T) {
	s := newStory(t)
	s.clickhouse.logs = unflushedLogs
	s.send(0, "gg")
	s.dieAtInsert(true)
	// Only the first of its two parts had landed.
	shard := s.clickhouse.servers[0]
	table, n := shard.tables[0], shard.nodes[0]
	table.remove(func(p *part) bool { return p.tablePartition == 1 })
	n.queryLog.entries, n.partLog.entries = nil, n.partLog.entries[:1]
	s.restartServer()
	s.loadsAll()
}
