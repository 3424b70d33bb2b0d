package sim

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/handler"
	"sluice/offsets"
)

// story is a world without chance faults, in which a test says what happens.
type story struct {
	*world
	t *testing.T
	// target, if set, stands between the handler and the fake table.
	target func(handler.Target) handler.Target
}

// newStory has one partition, and a table that cannot give evidence.
func newStory(t *testing.T) *story {
	t.Helper()
	t.Parallel()
	w := newPlayer(t).newWorld(1, nil)
	t.Cleanup(w.close)
	w.clickhouse.layout = layout{window: 48, lifetime: time.Hour, tablePartitions: 2, logs: fullLogs}
	w.clickhouse.addServer()
	w.kafka.grow()
	w.options.BatchRows, w.options.IdleExit = 100, 500*time.Millisecond
	return &story{world: w, t: t}
}

// send produces one record for each letter, which is its kind.
func (s *story) send(partition int, kinds string) {
	for _, k := range kinds {
		s.kafka.produce(partition, kind(k))
	}
}

var errKilled = errors.New("killed")

// begin starts a process. The function that it returns waits for its end.
func (s *story) begin(main func(context.Context, *handler.Pipeline) error) func() error {
	err := errKilled
	p := s.spawn("sluice", func(p *process) {
		pipeline := s.pipeline(p, s.strict)
		if s.target != nil {
			pipeline.Target = s.target(pipeline.Target)
		}
		err = main(context.Background(), pipeline)
	})
	return func() error {
		require.True(s.t, s.run(s.now+10*time.Minute, func() bool { return p.dead }), "the process did not end")
		s.kafka.group(groupName).expel()
		return err
	}
}

func runWorker(ctx context.Context, p *handler.Pipeline) error { return p.Run(ctx) }

func (s *story) load() error { return s.begin(runWorker)() }

// hook lets a test act around each insert.
type hook struct {
	*clickhouse
	around func(insert func() (handler.Ack, error)) (handler.Ack, error)
}

func (h hook) Insert(ctx context.Context, in handler.Insert) (handler.Ack, error) {
	return h.around(func() (handler.Ack, error) { return h.clickhouse.Insert(ctx, in) })
}

func (s *story) aroundInserts(around func(func() (handler.Ack, error)) (handler.Ack, error)) {
	s.target = func(handler.Target) handler.Target { return hook{s.clickhouse, around} }
}

// dieAtInsert runs a worker that dies at its first insert, before or after that lands.
func (s *story) dieAtInsert(landed bool) {
	s.aroundInserts(func(insert func() (handler.Ack, error)) (handler.Ack, error) {
		if landed {
			_, err := insert()
			require.NoError(s.t, err)
		}
		s.running.proc.dead = true
		s.sleep(0)
		return handler.Ack{}, errKilled
	})
	require.ErrorIs(s.t, s.load(), errKilled)
	require.Len(s.t, s.state().Pending, 1)
	s.target = nil
}

func (s *story) refuseInserts(heavy bool) {
	s.aroundInserts(func(func() (handler.Ack, error)) (handler.Ack, error) {
		return handler.Ack{}, &handler.RefusedError{Heavy: heavy, Err: errors.New("no")}
	})
}

// halts requires that a worker halts, and the next one too.
func (s *story) halts(kind offsets.HaltKind, next string) {
	s.t.Helper()
	for range 2 {
		var halt *offsets.Halt
		require.ErrorAs(s.t, s.load(), &halt)
		require.Equal(s.t, kind, halt.Kind, halt.Message)
		require.Contains(s.t, halt.Message, next)
	}
}

func (s *story) resolves(remedy handler.Remedy) (change handler.Change) {
	s.t.Helper()
	require.NoError(s.t, s.begin(func(ctx context.Context, p *handler.Pipeline) (err error) {
		change, err = p.Resolve(ctx, handler.ResolveRequest{Remedy: remedy, Deadline: time.Minute}, agree)
		return err
	})())
	return change
}

// loadsAll requires that a worker ends well, with each record accounted for.
func (s *story) loadsAll() {
	s.t.Helper()
	require.NoError(s.t, s.load())
	s.audit()
	require.Empty(s.t, s.outcome.Violations)
	for _, l := range s.kafka.logs {
		require.Equal(s.t, l.end(), s.kafka.group(groupName).commits[l.key].Offset, "the mirror of %s", l.key)
	}
}

// offsetsInTable lists the offset of each row, sorted.
func (s *story) offsetsInTable() []int64 {
	var found []int64
	for origin, n := range s.clickhouse.copies(0) {
		found = append(found, slices.Repeat([]int64{origin.Offset}, n)...)
	}
	slices.Sort(found)
	return found
}

func rangesUpTo(end int64) []offsets.Range {
	return offsets.Intervals{{End: end}}.Of(offsets.Key{Topic: topicName})
}

func TestAnOrderlyRestartAfterALostReplyNeedsNoPerson(t *testing.T) {
	s := newStory(t)
	s.send(0, "ggbdgm")
	s.dieAtInsert(true)
	s.clickhouse.restart(s.clickhouse.servers[0], s.clickhouse.servers[0].nodes[0], true, time.Second)
	s.loadsAll()
}

func TestEachAnswerToADoubt(t *testing.T) {
	for remedy, want := range map[handler.Remedy]struct {
		rows    []int64
		letters int
		loaded  int64
	}{
		handler.Replay:     {[]int64{0, 0, 1, 1, 2}, 0, 3},
		handler.Landed:     {[]int64{0, 1, 2}, 0, 3},
		handler.TrustToken: {[]int64{0, 0, 1, 1, 2}, 0, 3},
		handler.SkipBatch:  {[]int64{0, 1, 2}, 0, 1},
		handler.DeadLetter: {[]int64{0, 1, 2}, 2, 3},
	} {
		t.Run(string(remedy), func(t *testing.T) {
			s := newStory(t)
			s.clickhouse.logs = noLogs
			s.send(0, "gg")
			s.dieAtInsert(true)
			s.send(0, "g")
			s.clickhouse.flood(s.clickhouse.servers[0], s.clickhouse.servers[0].tables[0], 48)
			s.halts(offsets.HaltDoubt, "run: sluice resolve")
			s.resolves(remedy)
			require.NoError(t, s.load())
			require.Equal(t, want.rows, s.offsetsInTable())
			require.Len(t, s.clickhouse.own.letters, want.letters)
			require.Equal(t, want.loaded, s.state().Partitions[0].Loaded.Len())
		})
	}
}

func TestOnDoubtReplayPrefersADuplicateToAStop(t *testing.T) {
	s := newStory(t)
	s.options.OnDoubt, s.clickhouse.logs = handler.DoubtReplay, noLogs
	s.send(0, "gg")
	s.dieAtInsert(true)
	s.clickhouse.servers[0].release++
	require.NoError(t, s.load())
	require.Equal(t, []int64{0, 0, 1, 1}, s.offsetsInTable())
}

func TestPositionColumnsAddedLaterAreNoEvidence(t *testing.T) {
	s := newStory(t)
	s.clickhouse.logs = noLogs
	s.send(0, "gg")
	s.dieAtInsert(true)
	s.clickhouse.positions = true
	s.clickhouse.version++
	s.clickhouse.servers[0].release++
	s.halts(offsets.HaltDoubt, "when the batch was first sent")
}

func TestABusyNeighbourDoesNotPushADeadWorkersBatchIntoDoubt(t *testing.T) {
	s := newStory(t)
	s.options.InsertDeadline = time.Hour
	s.send(0, strings.Repeat("g", 200))
	s.options.Start = handler.Point{Kind: handler.Latest}
	require.NoError(t, s.load())
	s.send(0, "gg")
	s.dieAtInsert(true)
	s.options.BatchRows = 2
	require.NoError(t, s.begin(func(ctx context.Context, p *handler.Pipeline) error {
		_, err := p.Backfill(ctx, handler.BackfillRequest{From: handler.Point{Kind: handler.Earliest}})
		return err
	})())
	s.loadsAll()
}

func TestRetentionPassesAPendingBatch(t *testing.T) {
	s := newStory(t)
	s.send(0, "gggg")
	s.dieAtInsert(false)
	s.kafka.logs[0].first = 3
	s.halts(offsets.HaltRetention, "sluice resolve --skip-gap")
	require.Equal(t, rangesUpTo(3), s.resolves(handler.SkipGap).Skipped)
	require.NoError(t, s.load())
	require.Equal(t, []int64{3}, s.offsetsInTable())
}

func TestARecreatedTopicIsLoadedFromItsStart(t *testing.T) {
	s := newStory(t)
	s.send(0, "gb")
	s.loadsAll()
	s.kafka.topicID++
	s.kafka.logs[0].records = nil
	s.send(0, "gbg")
	s.halts(offsets.HaltRecreated, "sluice resolve --adopt-topic")
	require.Equal(t, []int64{0}, s.offsetsInTable())
	s.resolves(handler.AdoptTopic)
	require.NoError(t, s.load())
	require.Equal(t, []int64{0, 0, 2}, s.offsetsInTable())
	require.Len(t, s.clickhouse.own.letters, 2, "the two records at offset 1 each keep their letter")
}

func TestWithoutEpochsATruncatedLogGoesOnAtItsFirstNewRecord(t *testing.T) {
	s := newStory(t)
	s.kafka.mute = true
	s.send(0, "ggggg")
	s.loadsAll()
	s.kafka.logs[0].cut()
	s.send(0, "g")
	s.halts(offsets.HaltTruncated, "sluice resolve --adopt-topic")
	s.send(0, "ggg")
	s.halts(offsets.HaltTruncated, "sluice resolve --adopt-topic")
	s.resolves(handler.AdoptTopic)
	require.NoError(t, s.load())
	require.Equal(t, []int64{0, 1, 2, 2, 3, 3, 4, 4, 5}, s.offsetsInTable())
}

func TestWithoutEpochsOnlyACompactedTopicMayReplayShort(t *testing.T) {
	s := newStory(t)
	s.kafka.mute = true
	s.send(0, "ggg")
	s.dieAtInsert(false)
	s.kafka.logs[0].records[1].removed = true
	s.halts(offsets.HaltTruncated, "held 3 records when it was planned, and now holds 2")
	s.kafka.compacted = true
	require.NoError(t, s.load())
	require.Equal(t, []int64{0, 2}, s.offsetsInTable())
}

func TestAHaltForAShardEndsWhenItIsBack(t *testing.T) {
	s := newStory(t)
	c := s.clickhouse
	c.addServer()
	s.send(0, "gggggg")
	s.dieAtInsert(true)
	all := c.servers
	c.servers = all[:1]
	c.version++
	s.halts(offsets.HaltShardGone, "sluice resolve --replay")
	c.servers = all
	c.version++
	s.loadsAll()
}

func TestABatchThatIsTooHeavyGetsMoreTime(t *testing.T) {
	s := newStory(t)
	s.send(0, "ggg")
	s.refuseInserts(true)
	s.halts(offsets.HaltTooHeavy, "sluice resolve --deadline 8s")
	s.resolves(handler.RaiseDeadline)
	require.Equal(t, time.Minute, s.state().Pending[0].Deadline)
	s.target = nil
	s.loadsAll()
}

func TestABrokenConnectionDoesNotStartTheCountOfHeavyTriesAnew(t *testing.T) {
	s := newStory(t)
	s.send(0, "ggg")
	tries := 0
	s.aroundInserts(func(func() (handler.Ack, error)) (handler.Ack, error) {
		if tries++; tries%2 == 0 {
			return handler.Ack{}, &handler.AwayError{Service: "clickhouse", Err: errors.New("connection reset")}
		}
		require.Less(t, tries, 50)
		return handler.Ack{}, &handler.RefusedError{Heavy: true, Err: errors.New("no")}
	})
	s.halts(offsets.HaltTooHeavy, "sluice resolve --deadline")
}

func TestAViewThatThrowsHaltsUntilItIsMended(t *testing.T) {
	s := newStory(t)
	s.send(0, "ggg")
	s.refuseInserts(false)
	s.halts(offsets.HaltRefused, "a view may have thrown")
	require.Empty(t, s.clickhouse.own.letters)
	s.target = nil
	s.loadsAll()
}

func TestABadValueHaltsBeforeItsBatch(t *testing.T) {
	for _, bad := range []string{"b", "p"} {
		t.Run(bad, func(t *testing.T) {
			s := newStory(t)
			s.onBadValue = coerce.OnBadHalt
			s.send(0, "g"+bad+"g")
			s.halts(offsets.HaltBadValue, "orders/0 offset 1")
			require.Empty(t, s.offsetsInTable())
			s.onBadValue = coerce.OnBadReject
			s.loadsAll()
		})
	}
}

func TestARunOfRejectsIsCountedAcrossWorkers(t *testing.T) {
	s := newStory(t)
	s.options.MaxRejectShare, s.options.RejectRun = 0.5, 10
	s.send(0, "iiiiig")
	require.NoError(t, s.load())
	s.send(0, "iiiiig")
	s.halts(offsets.HaltRejects, "10 of the last 12 messages")
	require.Len(t, s.clickhouse.own.letters, 5)
	s.strict = false
	s.loadsAll()
}

func TestALostStateIsNotStartedAnewInSilence(t *testing.T) {
	for name, lose := range map[offsets.HaltKind]func(*ownTables){
		offsets.HaltStateLost:   func(o *ownTables) { o.writes = nil },
		offsets.HaltStateBroken: func(o *ownTables) { last := &o.writes[len(o.writes)-1]; last.rows = last.rows[1:] },
	} {
		t.Run(string(name), func(t *testing.T) {
			s := newStory(t)
			s.clickhouse.replicated = true
			s.send(0, "gg")
			s.loadsAll()
			lose(&s.clickhouse.own)
			s.send(0, "g")
			s.halts(name, "sluice resolve --from-commits")
			s.resolves(handler.FromCommits)
			require.NoError(t, s.load())
			require.Equal(t, []int64{0, 1, 2}, s.offsetsInTable())
		})
	}
}

func TestADeletedStatesTokensDoNotWedgeTheNext(t *testing.T) {
	s := newStory(t)
	s.clickhouse.replicated = true
	s.send(0, "g")
	s.loadsAll()
	s.clickhouse.own.writes, s.kafka.groups = nil, nil
	require.NoError(t, s.load())
	require.Equal(t, []int64{0, 0}, s.offsetsInTable())
}

func TestAnotherFormatIsRefusedUntilItIsAccepted(t *testing.T) {
	s := newStory(t)
	s.send(0, "g")
	s.loadsAll()
	s.send(0, "g")
	asCSV := func(main func(context.Context, *handler.Pipeline) error) error {
		return s.begin(func(ctx context.Context, p *handler.Pipeline) error { p.Format = "csv"; return main(ctx, p) })()
	}
	var wrong *handler.ConfigError
	require.ErrorAs(t, asCSV(runWorker), &wrong)
	require.ErrorContains(t, wrong, "SLUICE_PIPELINE")
	require.NoError(t, asCSV(func(ctx context.Context, p *handler.Pipeline) error {
		_, err := p.Resolve(ctx, handler.ResolveRequest{Remedy: handler.AcceptChange}, agree)
		return err
	}))
	require.NoError(t, asCSV(runWorker))
	require.Equal(t, []int64{0, 1}, s.offsetsInTable())
}

func TestAnIdleWorkerWritesNothing(t *testing.T) {
	s := newStory(t)
	s.options.IdleExit, s.options.MaxRuntime = 0, 5*time.Minute
	s.send(0, "ggg")
	wait := s.begin(runWorker)
	s.run(20*time.Second, func() bool { return false })
	own := &s.clickhouse.own
	writes, entries := len(own.writes), len(own.history)
	require.NoError(t, wait())
	require.Equal(t, 1, entries)
	require.Len(t, own.writes, writes)
	require.Len(t, own.history, entries)
}

func TestAWorkerThatLeavesDuringARebalanceLeavesNoLag(t *testing.T) {
	s := newStory(t)
	s.send(0, "ggg")
	s.kafka.group(groupName).unsettledUntil = 4 * time.Second
	s.loadsAll()
}

func TestARebalanceThatNeverEndsDoesNotHoldAWorker(t *testing.T) {
	s := newStory(t)
	s.send(0, "ggg")
	s.kafka.group(groupName).unsettledUntil = time.Hour
	require.NoError(t, s.load())
	require.Equal(t, []int64{0, 1, 2}, s.offsetsInTable())
	require.Less(t, s.now, 8*time.Second, "on the fake clock")
}

func TestUnderLoadABatchCostsOneSwap(t *testing.T) {
	s := newStory(t)
	s.options.BatchRows = 2
	s.send(0, strings.Repeat("g", 200))
	s.loadsAll()
	require.Len(t, s.clickhouse.own.history, 100)
	require.Less(t, len(s.clickhouse.own.writes), 106)
}

func TestOnePartitionCannotCrowdOutTheRest(t *testing.T) {
	s := newStory(t)
	s.kafka.grow()
	s.options.BatchRows, s.options.BatchPartitionRecords = 10, 4
	s.send(0, strings.Repeat("g", 40))
	s.send(1, "ggg")
	s.loadsAll()
	first := s.clickhouse.own.history[0]
	require.Equal(t, append(rangesUpTo(4), offsets.Range{Key: s.kafka.logs[1].key, Interval: offsets.Interval{End: 3}}), first.Ranges)
}

func TestTheRateLimitHolds(t *testing.T) {
	s := newStory(t)
	s.options.RateLimit = 20
	s.send(0, strings.Repeat("g", 200))
	s.loadsAll()
	require.InDelta(t, 12, s.now.Seconds(), 2.5, "seconds on the fake clock")
}

func TestAShutdownDuringARestartIsObeyed(t *testing.T) {
	s := newStory(t)
	s.options.IdleExit = 0
	heard := &handler.Heard{}
	serve := func(ctx context.Context, p *handler.Pipeline) error { p.Heard = heard; return p.Run(ctx) }
	first := s.begin(serve)
	s.run(5*time.Second, func() bool { return false })
	require.NoError(t, s.begin(func(ctx context.Context, p *handler.Pipeline) error { return p.Restart(ctx) })())
	require.ErrorIs(t, first(), handler.ErrRestart)
	require.NoError(t, s.begin(func(ctx context.Context, p *handler.Pipeline) error { return p.Shutdown(ctx) })())
	require.NoError(t, s.begin(serve)())
}

func TestALetterIsMarkedThoughTheLastAttemptRejectsItsRecordAgain(t *testing.T) {
	s := newStory(t)
	s.clickhouse.positions = true
	s.send(0, "gi")
	s.dieAtInsert(false)
	s.strict = false
	s.dieAtInsert(true)
	s.strict = true
	s.loadsAll()
	require.Equal(t, []int64{0, 1}, s.offsetsInTable())
}

func TestABackfillLeavesOutWhatAnEarlierLoaderLoaded(t *testing.T) {
	s := newStory(t)
	s.send(0, "ggggg")
	s.kafka.group("old").commit([]handler.Commit{{Key: s.kafka.logs[0].key, Offset: 3}})
	s.options.Start, s.options.StartGroup = handler.Point{Kind: handler.Committed}, "old"
	require.NoError(t, s.load())
	backfill := func(again bool) (report handler.BackfillReport) {
		require.NoError(t, s.begin(func(ctx context.Context, p *handler.Pipeline) (err error) {
			report, err = p.Backfill(ctx, handler.BackfillRequest{From: handler.Point{Kind: handler.Earliest}, Again: again})
			return err
		})())
		return report
	}
	require.Equal(t, rangesUpTo(5), backfill(false).LeftOut)
	require.Equal(t, []int64{3, 4}, s.offsetsInTable())
	require.Equal(t, rangesUpTo(3), backfill(true).Todo)
	require.Equal(t, []int64{0, 1, 2, 3, 4}, s.offsetsInTable())
}
