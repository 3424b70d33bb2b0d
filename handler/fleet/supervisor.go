package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"sluice/handler"
	"sluice/offsets"
)

// Supervisor runs what its catalog lists.
type Supervisor struct {
	Options Options
	Catalog Catalog
	Monitor Monitor
	Runtime handler.Runtime
	Log     *slog.Logger
	// Worker is this process's Kafka client id, in all of its groups.
	Worker string
	// IdleExit ends a process that has had no pipeline for so long, and MaxRuntime
	// any process. 0 is off.
	IdleExit, MaxRuntime time.Duration
}

// fleet is one run of a Supervisor.
type fleet struct {
	*Supervisor
	budget *budget
	// news is signalled when the process may be done.
	news chan struct{}
	// reading is held while definitions are read and put into effect.
	reading sync.Mutex
	// complaint is what was last said of the definitions. It is guarded by reading.
	complaint string
	// life ends when all pipelines must stop.
	life context.Context

	mu      sync.Mutex
	members map[string]*member
	// leaving holds the last member of each name that was told to stop and has not yet.
	leaving map[string]*member
	// changed says that the members are no longer those of the first reading.
	changed    bool
	emptySince time.Time
}

// Run loads until ctx ends, MaxRuntime passes, or no pipeline has anything left to
// do. It returns once all pipelines have finished their batches.
//
// When ctx ends, its error is that of the pipelines that did not stop cleanly.
// Otherwise it also tells of those that stand halted or failed, and is of the
// type of the gravest.
func (s *Supervisor) Run(ctx context.Context) error {
	life, end := context.WithCancel(ctx)
	defer end()
	f := &fleet{
		Supervisor: s, life: life, news: make(chan struct{}, 1), members: map[string]*member{}, leaving: map[string]*member{},
		budget: &budget{runtime: s.Runtime, memory: s.Options.MemoryBudget, inserts: s.Options.ConcurrentInserts},
	}
	var chores []handler.Task
	if s.MaxRuntime > 0 {
		chores = append(chores, s.Runtime.Go(func() {
			_ = s.Runtime.Sleep(life, s.MaxRuntime)
			end()
		}))
	}
	err := f.begin(life)
	if err == nil {
		chores = append(chores, s.Runtime.Go(func() { f.reloadOften(life) }), s.Runtime.Go(func() { f.spreadOften(life) }))
		f.await(life)
	}
	end()
	for _, chore := range chores {
		for !chore.Wait(time.Hour) { //nolint:revive // The wait is in the condition.
		}
	}
	if ctx.Err() != nil && !is[*handler.ConfigError](err) {
		return f.outcome(false)
	}
	return errors.Join(err, f.outcome(true))
}

// begin waits for the first definitions. There is no last good one to fall back on.
func (f *fleet) begin(ctx context.Context) error {
	backoff := f.Runtime.Backoff(firstRetry, lastRetry/4)
	for {
		pipelines, err := f.Catalog.Pipelines(ctx)
		if err == nil {
			f.reading.Lock()
			defer f.reading.Unlock()
			f.complain(f.apply(pipelines))
			f.changed = len(pipelines) == 0
			return nil
		}
		wait, _ := backoff.Next()
		if !is[*handler.AwayError](err) {
			return err
		}
		f.Log.Warn("waiting to read the definitions", "error", err)
		if f.Runtime.Sleep(ctx, wait) != nil {
			return err
		}
	}
}

func (f *fleet) wake() {
	select {
	case f.news <- struct{}{}:
	default:
	}
}

func (f *fleet) await(ctx context.Context) {
	for ctx.Err() == nil && !f.done() {
		select {
		case <-f.news:
		case <-ctx.Done():
		}
	}
}

// done says that the process has no reason to go on. A pipeline that fails keeps
// it alive, waiting for a mend, unless it is a job or could not start at all.
func (f *fleet) done() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.members) == 0 {
		return f.IdleExit > 0 && f.Runtime.Now().Sub(f.emptySince) >= f.IdleExit
	}
	settled, stillborn := true, !f.changed
	for _, m := range f.members {
		s := m.state()
		settled = settled && (s.shutDown || s.idle || s.failure != nil && m.Options.IdleExit > 0)
		stillborn = stillborn && !s.worked && gravity(s.failure) > 0
	}
	return settled || stillborn
}

// gravity orders errors as their exit codes do. Above 0, a person must act.
func gravity(err error) int {
	switch {
	case is[*offsets.Halt](err):
		return 2
	case is[*handler.ConfigError](err):
		return 1
	default:
		return 0
	}
}

// outcome waits for all members, and joins their errors. Only the gravest keep their type.
func (f *fleet) outcome(withFailures bool) error {
	// A reading that is under way may still start a member, which stops at once.
	f.reading.Lock()
	members := f.list(true)
	f.reading.Unlock()
	var errs []error
	worst := 0
	for _, m := range members {
		<-m.stopped
		s := m.state()
		err := s.unfinished
		if err == nil && withFailures && slices.Contains(f.list(false), m) {
			err = s.failure
		}
		if err != nil {
			errs, worst = append(errs, fmt.Errorf("pipeline %q: %w", m.name(), err)), max(worst, gravity(err))
		}
	}
	for i, err := range errs {
		if gravity(err) < worst {
			errs[i] = errors.New(err.Error())
		}
	}
	return errors.Join(errs...)
}

// list returns the members in the order of their names.
func (f *fleet) list(withLeaving bool) []*member {
	f.mu.Lock()
	defer f.mu.Unlock()
	var members []*member
	for _, name := range slices.Sorted(maps.Keys(f.members)) {
		members = append(members, f.members[name])
	}
	if withLeaving {
		members = slices.AppendSeq(members, maps.Values(f.leaving))
	}
	return members
}
