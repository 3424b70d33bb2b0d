// Package sim runs sluice's real handler, offsets and dedup code against a fake
// clock, Kafka and ClickHouse. A run depends on its seed alone.
//
// Every goroutine of the handler is a coroutine here, and exactly one runs at a
// time. Each call to a fake gives way to the others, and is a place where a
// fault can strike.
//
// A run is a handful of records, up to three workers and up to eight faults, which
// faults.go lists. Some runs add a backfill, a redrive, a repair, a reset or a pause.
// At the end each record is compared with the tables by its identity. Loading must
// go on once the faults stop, and every halt must have its cause among them: a crash,
// a freeze or a lost reply is never one. This tells the story of one run:
//
//	go run ./tests/sim/soak -first 42 -runs 1 -trace
package sim

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"sluice/handler"
)

// scheduler owns the clock.
type scheduler struct {
	rand   *rand.Rand
	now    time.Duration
	events eventQueue
	issued uint64
	// running is the task that has the turn, or nil between turns.
	running *task
	procs   []*process
	idle    *coroutines
}

// epoch is the wall time at which every run begins.
func epoch() time.Time { return time.Unix(1_900_000_000, 0).UTC() }

func (s *scheduler) time() time.Time { return epoch().Add(s.now) }

func (s *scheduler) push(e event) {
	s.issued++
	s.events.push(e)
}

// after runs do, outside any task, once d has passed.
func (s *scheduler) after(d time.Duration, do func()) { s.push(event{at: s.now + d, do: do}) }

// between returns a random duration from least up to most.
func (s *scheduler) between(least, most time.Duration) time.Duration {
	return least + time.Duration(s.rand.Int64N(int64(most-least)+1))
}

func (s *scheduler) chance(p float64) bool { return s.rand.Float64() < p }

// run takes turns until done says so, and reports false if the limit comes first.
func (s *scheduler) run(limit time.Duration, done func() bool) bool {
	for !done() {
		e, due := s.events.pop(limit)
		if !due {
			s.now = max(s.now, limit)
			return false
		}
		s.now = e.at
		switch t := e.task; {
		case t == nil:
			e.do()
		case t.done || t.nap != e.nap:
		case t.proc.dead:
			t.kill()
		case t.proc.thaw > s.now:
			e.at = t.proc.thaw
			s.push(e)
		default:
			s.running = t
			t.resume()
			s.running = nil
		}
	}
	return true
}

// close ends every task that is left.
func (s *scheduler) close() {
	s.running = nil
	for _, p := range s.procs {
		for _, t := range p.tasks {
			t.kill()
		}
	}
}

// process is a run of the sluice binary. It is that run's handler.Runtime.
type process struct {
	*scheduler
	name string
	dead bool
	// thaw is when a frozen process goes on.
	thaw  time.Duration
	tasks []*task
}

// task is a goroutine of a process.
type task struct {
	proc      *process
	coroutine *coroutine
	done      bool
	nap       uint64
	// waiter is woken when this task ends. So is any that is restless.
	waiter   *task
	restless bool
}

func (s *scheduler) spawn(name string, main func(*process)) *process {
	p := &process{scheduler: s, name: name}
	s.procs = append(s.procs, p)
	p.Go(func() {
		main(p)
		p.dead = true
	})
	return p
}

// Go implements handler.Runtime.
func (p *process) Go(f func()) handler.Task {
	t := &task{proc: p}
	t.coroutine = p.idle.take(func() {
		if !t.done {
			f()
		}
	})
	p.tasks = append(slices.DeleteFunc(p.tasks, func(t *task) bool { return t.done }), t)
	t.wakeIn(0)
	return t
}

func (t *task) resume() {
	t.coroutine.resume()
	if t.coroutine.body != nil {
		return
	}
	t.done = true
	if t.waiter != nil {
		t.waiter.wakeIn(0)
	}
	t.proc.stir()
}

func (t *task) kill() {
	if !t.done {
		t.done = true
		t.coroutine.resume()
	}
}

func (t *task) wakeIn(d time.Duration) {
	t.proc.push(event{at: t.proc.now + d, task: t, nap: t.nap})
}

// stir wakes the process's tasks that wait for any news.
func (p *process) stir() {
	for _, t := range p.tasks {
		if t.restless && !t.done {
			t.restless = false
			t.wakeIn(0)
		}
	}
}

// sleep gives up the running task's turn for d, or until it is woken.
func (s *scheduler) sleep(d time.Duration) {
	t := s.running
	if t == nil {
		panic(killed{}) // A dead process's deferred calls get no further.
	}
	t.wakeIn(d)
	t.coroutine.yield(struct{}{})
	if t.done {
		panic(killed{})
	}
	t.nap++
}

// doze is sleep that stir ends.
func (s *scheduler) doze(d time.Duration) {
	t := s.running
	t.restless = true
	s.sleep(d)
	t.restless = false
}

// Wait implements handler.Task.
func (t *task) Wait(d time.Duration) bool {
	if !t.done && d > 0 {
		t.waiter = t.proc.running
		t.proc.sleep(d)
		t.waiter = nil
	}
	return t.done
}

// Now implements handler.Runtime.
func (p *process) Now() time.Time { return p.time() }

// Random implements handler.Runtime.
func (p *process) Random() uint64 { return p.rand.Uint64() }

// Sleep implements handler.Runtime. It sees the end of ctx only when it wakes.
func (p *process) Sleep(ctx context.Context, d time.Duration) error {
	if ctx.Err() == nil {
		p.sleep(d)
	}
	return ctx.Err()
}

// Backoff implements handler.Runtime.
func (p *process) Backoff(first, most time.Duration) handler.Backoff {
	return &backoff{p.scheduler, first, most}
}

type backoff struct {
	*scheduler
	wait, most time.Duration
}

func (b *backoff) Next() (time.Duration, bool) {
	wait := b.between(b.wait/2, b.wait)
	b.wait = min(2*b.wait, b.most)
	return wait, false
}
