package sim

import (
	"context"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/handler"
	"sluice/offsets"
)

// The first leader's log is as long as what was loaded, and its next record is of a later epoch.
func TestALeaderThatComesBackWithAsManyOtherRecordsIsACut(t *testing.T) {
	s := newStory(t)
	log := s.kafka.logs[0]
	s.send(0, "gg")
	s.loadsAll()
	s.send(0, "ggg")
	first := slices.Clone(log.records)
	log.cut()
	s.send(0, "ggg")
	require.NoError(t, s.load())

	log.records, log.epoch = first, log.epoch+1
	s.send(0, "g")
	s.halts(offsets.HaltTruncated, "parts from that one at offset 2,")
	require.Equal(t, []int64{0, 1, 2, 3, 4}, s.offsetsInTable())
	s.resolves(handler.AdoptTopic)
	require.NoError(t, s.load())
	require.Equal(t, []int64{0, 1, 2, 2, 3, 3, 4, 4, 5}, s.offsetsInTable())
}

func TestABatchThatSpansACutLoadsWhatSurvivedOnce(t *testing.T) {
	for landed, want := range map[bool][]int64{false: {0, 1, 2, 3, 4}, true: {0, 1, 2, 2, 3, 3, 4}} {
		t.Run(fmt.Sprint("landed=", landed), func(t *testing.T) {
			s := newStory(t)
			s.send(0, "gggg")
			s.dieAtInsert(landed)
			s.kafka.logs[0].cut()
			s.send(0, "ggg")
			s.resolves(handler.AdoptTopic)
			require.NoError(t, s.load())
			require.Equal(t, want, s.offsetsInTable())
		})
	}
}

// The second backfill's end is in the new log, and must not vouch for what the first one read in the old.
func TestANewPositionDoesNotHideACut(t *testing.T) {
	s := newStory(t)
	backfill := func(name string) error {
		return s.begin(func(ctx context.Context, p *handler.Pipeline) error {
			_, err := p.Backfill(ctx, handler.BackfillRequest{Name: name, From: handler.Point{Kind: handler.Earliest}, To: handler.Point{Kind: handler.Latest}})
			return err
		})()
	}
	s.send(0, "gggg")
	require.NoError(t, backfill("first"))
	s.kafka.logs[0].cut()
	s.send(0, "gggg")
	require.ErrorContains(t, backfill("second"), "parts from that one at offset 2,")
	require.Equal(t, []int64{0, 1, 2, 3}, s.offsetsInTable())
	s.resolves(handler.AdoptTopic)
	require.NoError(t, backfill("third"))
	require.Equal(t, []int64{0, 1, 2, 2, 3, 3, 4, 5}, s.offsetsInTable())
}

func TestAWholeLogMayReplayShort(t *testing.T) {
	s := newStory(t)
	s.send(0, "ggg")
	s.dieAtInsert(false)
	s.kafka.logs[0].records[1].removed = true
	require.NoError(t, s.load())
	require.Equal(t, []int64{0, 2}, s.offsetsInTable())
}

// closedGroup is a Kafka whose group never takes a worker in.
type closedGroup struct{ *kafka }

func (k closedGroup) Join(name string, _ []string) (handler.Consumer, error) {
	return &member{group: k.group(name), proc: k.running.proc, rejoinAt: math.MaxInt64}, nil
}

func TestAWorkerThatNeverJoinsIsIdleOnlyIfAllIsRead(t *testing.T) {
	s := newStory(t)
	outside := func(ctx context.Context, p *handler.Pipeline) error {
		p.Kafka = closedGroup{s.kafka}
		return p.Run(ctx)
	}
	s.send(0, "gg")
	require.ErrorContains(t, s.begin(outside)(), "has given it to no worker")
	s.loadsAll()
	require.NoError(t, s.begin(outside)())
}
