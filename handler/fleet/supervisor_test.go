package fleet_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/handler"
	"sluice/handler/fleet"
	"sluice/infra/host"
	"sluice/offsets"
)

const reload = 5 * time.Second

// stage is a supervisor on a fake clock, with a catalog and a monitor that a test controls.
type stage struct {
	t    *testing.T
	stop context.CancelFunc
	done chan error

	mu        sync.Mutex
	pipelines []fleet.Pipeline
	err       error
	events    []string
	broken    bool
}

type behaviour func(context.Context, fleet.Seat) error

func play(t *testing.T, script func(*stage)) {
	synctest.Test(t, func(t *testing.T) { script(&stage{t: t, done: make(chan error, 1)}) })
}

func (s *stage) start(change ...func(*fleet.Supervisor)) {
	supervisor := &fleet.Supervisor{
		Options: fleet.Options{MemoryBudget: 1 << 20, ConcurrentInserts: 1, ReloadInterval: reload},
		Catalog: s, Monitor: s, Runtime: host.Runtime{}, Log: slog.New(slog.DiscardHandler),
	}
	for _, f := range change {
		f(supervisor)
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		s.done <- supervisor.Run(ctx)
	}()
	s.t.Cleanup(func() {
		stop()
		<-ended
	})
	synctest.Wait()
}

// pipeline is named "name@definition".
func (s *stage) pipeline(id string, idleExit time.Duration, run behaviour) fleet.Pipeline {
	name, _, _ := strings.Cut(id, "@")
	return fleet.Pipeline{
		Options: handler.Options{Pipeline: name, IdleExit: idleExit, BatchBytes: 1}, Fingerprint: id,
		Run: func(ctx context.Context, seat fleet.Seat) error {
			s.note("start " + id)
			defer s.note("end " + id)
			return run(ctx, seat)
		},
	}
}

func (s *stage) define(err error, pipelines ...fleet.Pipeline) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pipelines, s.err = pipelines, err
}

func (s *stage) note(event string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events = append(s.events, event)
}

// after lets time pass, and returns the events since it was last called.
func (s *stage) after(d time.Duration) []string {
	time.Sleep(d)
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	events := s.events
	s.events = nil
	return events
}

func (s *stage) Pipelines(context.Context) ([]fleet.Pipeline, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pipelines, s.err
}

func (s *stage) DefinitionsBroken(broken bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broken = broken
}

func (s *stage) Observer(string) handler.Observer { return deaf{} }
func (s *stage) Failed(name string)               { s.note("failed " + name) }
func (s *stage) Remove(name string)               { s.note("removed " + name) }

type deaf struct{ handler.Observer }

func (deaf) Ready(bool)                   {}
func (deaf) Finished(handler.BatchReport) {}

// loading takes a second to finish its batch.
func loading(ctx context.Context, seat fleet.Seat) error {
	seat.Observer.Ready(true)
	<-ctx.Done()
	time.Sleep(time.Second)
	return nil
}

func failing(err error) behaviour { return func(context.Context, fleet.Seat) error { return err } }

// busyUntil loads a batch each second, and is idle ten seconds after the last.
func busyUntil(end time.Time) behaviour {
	return func(ctx context.Context, seat fleet.Seat) error {
		seat.Observer.Ready(true)
		for time.Now().Before(end) && (host.Runtime{}).Sleep(ctx, time.Second) == nil {
			seat.Observer.Finished(handler.BatchReport{})
		}
		_ = host.Runtime{}.Sleep(ctx, 10*time.Second)
		return nil
	}
}

func halt() error  { return &offsets.Halt{Kind: offsets.HaltBadValue, Message: "halted"} }
func wrong() error { return &handler.ConfigError{Err: errors.New("wrong")} }

func TestOnlyChangedPipelinesRestart(t *testing.T) {
	play(t, func(s *stage) {
		same := s.pipeline("same@1", 0, loading)
		s.define(nil, same, s.pipeline("changed@1", 0, loading), s.pipeline("gone@1", 0, loading))
		s.start()
		require.Len(s.t, s.after(0), 3)

		s.define(nil, same, s.pipeline("changed@2", 0, loading), s.pipeline("new@1", 0, loading))
		require.Equal(s.t, []string{"start new@1"}, s.after(reload), "the others are finishing their batches")
		events := s.after(time.Hour)
		require.ElementsMatch(s.t, []string{"end changed@1", "start changed@2", "end gone@1", "removed gone"}, events)
		require.Less(s.t, slices.Index(events, "end changed@1"), slices.Index(events, "start changed@2"))

		s.stop()
		require.NoError(s.t, <-s.done)
		require.ElementsMatch(s.t, []string{"end same@1", "end changed@2", "end new@1"}, s.after(0))
	})
}

func TestLastGoodDefinitionRunsOn(t *testing.T) {
	play(t, func(s *stage) {
		good := s.pipeline("a@1", 0, loading)
		s.define(nil, good)
		s.start()
		s.after(0)
		for _, breakIt := range []func(){
			func() { s.define(wrong()) },
			func() { s.define(&handler.AwayError{Service: "nacos", Err: errors.New("away")}) },
			func() { s.define(nil, fleet.Pipeline{Options: good.Options, Broken: wrong()}) },
		} {
			breakIt()
			require.Empty(s.t, s.after(time.Minute))
			require.True(s.t, s.broken)
			s.define(nil, good)
			require.Empty(s.t, s.after(time.Minute))
			require.False(s.t, s.broken)
		}
	})
}

func TestHaltedPipelineIsTriedAgainAndStopsNoOther(t *testing.T) {
	play(t, func(s *stage) {
		s.define(nil, s.pipeline("good@1", 0, loading), s.pipeline("bad@1", 0, failing(halt())))
		s.start()
		events := s.after(time.Hour)
		require.NotContains(s.t, events, "end good@1")
		tries := strings.Count(strings.Join(events, " "), "failed bad")
		require.True(s.t, tries >= 60 && tries < 200, "%d tries in an hour", tries)
		s.stop()
		require.NoError(s.t, <-s.done, "a signal is no failure")
	})
}

func TestProcessEndsWhenNoPipelineCanStart(t *testing.T) {
	play(t, func(s *stage) {
		s.define(nil, s.pipeline("a@1", 0, failing(wrong())), fleet.Pipeline{Options: handler.Options{Pipeline: "b"}, Broken: wrong()})
		s.start()
		err := <-s.done
		require.ErrorAs(s.t, err, new(*handler.ConfigError))
		require.EqualError(s.t, err, "pipeline \"a\": wrong\npipeline \"b\": wrong")
	})
}

func TestFirstReadingIsWaitedForOnlyWhileItIsAway(t *testing.T) {
	play(t, func(s *stage) {
		s.define(&handler.AwayError{Service: "clickhouse", Err: errors.New("away")})
		s.start()
		s.after(time.Hour)
		require.Empty(s.t, s.done)
		s.define(wrong())
		require.ErrorAs(s.t, <-s.done, new(*handler.ConfigError))
	})
}

func TestIdleExitWaitsForAllAndReportsTheGravest(t *testing.T) {
	play(t, func(s *stage) {
		began, idle := time.Now(), 10*time.Second
		s.define(nil, s.pipeline("quiet@1", idle, busyUntil(began)), s.pipeline("busy@1", idle, busyUntil(began.Add(time.Minute))),
			s.pipeline("halted@1", idle, failing(halt())), s.pipeline("wrong@1", idle, failing(wrong())))
		s.start()
		err := <-s.done
		require.Equal(s.t, time.Minute+idle, time.Since(began))
		require.ErrorAs(s.t, err, new(*offsets.Halt))
		require.NotErrorAs(s.t, err, new(*handler.ConfigError))
		require.ErrorContains(s.t, err, `pipeline "wrong"`)
		require.Equal(s.t, 6, strings.Count(strings.Join(s.after(0), " "), "start quiet"), "it must go on looking while the other works")
	})
}

func TestPipelineThatLoadsAgainIsNoLongerIdle(t *testing.T) {
	play(t, func(s *stage) {
		began, idle, runs := time.Now(), 10*time.Second, 0
		late := func(ctx context.Context, seat fleet.Seat) error {
			runs++
			return busyUntil(began.Add(time.Duration(runs-1)*2*time.Minute))(ctx, seat)
		}
		s.define(nil, s.pipeline("late@1", idle, late), s.pipeline("busy@1", idle, busyUntil(began.Add(time.Minute))))
		s.start()
		require.NoError(s.t, <-s.done)
		require.Equal(s.t, 2*time.Minute+idle, time.Since(began))
	})
}

func TestProcessWithNoPipelineWaitsForSome(t *testing.T) {
	play(t, func(s *stage) {
		s.start()
		s.after(time.Hour)
		s.define(nil, s.pipeline("a@1", 0, failing(wrong())))
		require.Contains(s.t, s.after(time.Hour), "failed a")
		require.Empty(s.t, s.done)
	})
	play(t, func(s *stage) {
		began := time.Now()
		s.start(func(s *fleet.Supervisor) { s.IdleExit = time.Minute })
		require.NoError(s.t, <-s.done)
		require.Equal(s.t, time.Minute, time.Since(began))
	})
}

func TestMaxRuntimeEndsAllAndReportsAHalt(t *testing.T) {
	play(t, func(s *stage) {
		began := time.Now()
		s.define(nil, s.pipeline("good@1", 0, loading), s.pipeline("bad@1", 0, failing(halt())))
		s.start(func(s *fleet.Supervisor) { s.MaxRuntime = time.Minute })
		require.ErrorAs(s.t, <-s.done, new(*offsets.Halt))
		require.Equal(s.t, time.Minute+time.Second, time.Since(began))
	})
}

func TestRestartReadsTheDefinitionsFirst(t *testing.T) {
	play(t, func(s *stage) {
		s.define(nil, s.pipeline("a@1", 0, func(context.Context, fleet.Seat) error {
			s.define(nil, s.pipeline("a@2", 0, loading))
			return handler.ErrRestart
		}))
		s.start()
		require.Equal(s.t, []string{"start a@1", "end a@1", "start a@2"}, s.after(0))
	})
}

func TestShutDownPipelineStaysDown(t *testing.T) {
	play(t, func(s *stage) {
		shutDownAfter := func(d time.Duration) behaviour {
			return func(_ context.Context, seat fleet.Seat) error {
				time.Sleep(d)
				seat.OnShutdown()
				return nil
			}
		}
		s.define(nil, s.pipeline("a@1", time.Second, shutDownAfter(time.Second)), s.pipeline("b@1", 0, shutDownAfter(time.Hour)))
		s.start()
		require.NoError(s.t, <-s.done)
		require.ElementsMatch(s.t, []string{"start a@1", "start b@1", "end a@1", "end b@1"}, s.after(0))
	})
}

func TestUnfinishedBatchIsReportedAfterASignal(t *testing.T) {
	play(t, func(s *stage) {
		unfinished := errors.New("a batch is in hand")
		s.define(nil, s.pipeline("a@1", 0, func(ctx context.Context, _ fleet.Seat) error {
			<-ctx.Done()
			return unfinished
		}))
		s.start()
		s.stop()
		require.ErrorIs(s.t, <-s.done, unfinished)
	})
}
