package main

import (
	"math/rand/v2"
	"sync"
	"syscall"
	"time"

	"sluice/tests/testbed"
)

// fault is a kind of harm.
type fault struct {
	name   string
	weight int
	// aimed says that it waits for a worker to reach some step of a batch.
	aimed bool
	harm  func(s strike)
}

// strike is one use of a fault, with all that chance decides about it.
type strike struct {
	*world
	worker *worker
	shard  int
	broker int
	// address picks one of the shard's.
	address int
	step    testbed.Trap
	// length is from 0 to 1.
	length float64
}

func (s strike) upTo(most time.Duration) time.Duration {
	return time.Duration(s.length * float64(most))
}

const (
	freezeAtStep     = "SIGSTOP of a worker between two steps"
	killServerInsert = "SIGKILL of ClickHouse during an insert"
)

func (w *world) catalogue() []fault {
	kill := func(s strike) { s.worker.kill() }
	freeze := func(s strike) { s.worker.freeze(s.upTo(3 * s.deadline)) }
	faults := []fault{
		{"SIGKILL of a worker", 8, false, kill},
		{"SIGKILL of a worker between two steps", 16, true, kill},
		{"SIGSTOP of a worker", 4, false, freeze},
		{freezeAtStep, 8, true, freeze},
		{"SIGTERM and restart of a worker", 12, false, func(s strike) { s.worker.signal(syscall.SIGTERM) }},
		{"a lost request or reply", 22, true, func(strike) {}},
		{"cut connections to ClickHouse", 12, false, func(s strike) { s.worker.eachProxy((*testbed.Proxy).Cut) }},
		{"stalled connections to ClickHouse", 6, false, stallServer},
		{"SIGKILL of ClickHouse", 3, false, killServer},
		{killServerInsert, 2, true, killServer},
		{"an orderly restart of ClickHouse", 2, false, restartServer},
	}
	faults = append(faults, w.brokerFaults()...)
	if w.keeper != nil {
		return append(faults, replicaFaults()...)
	}
	if w.options.chores {
		faults = append(faults, chores()...)
	}
	if w.shards > 1 {
		faults = append(faults, fault{"a failing address of a shard", 20, false, failAddress})
	}
	return faults
}

func stallServer(s strike) {
	s.worker.eachProxy((*testbed.Proxy).Stall)
	time.Sleep(s.upTo(2 * s.deadline))
	s.worker.eachProxy((*testbed.Proxy).Restore)
}

func failAddress(s strike) {
	for _, worker := range s.worker.pipeline.workers {
		proxy := worker.proxies[s.shard][s.address]
		proxy.Refuse()
		defer proxy.Restore()
	}
	time.Sleep(s.upTo(2 * s.deadline))
}

// awaitTurn takes serversUp for a fault, and returns what gives it back.
func (s strike) awaitTurn() (done func()) {
	s.queued.Add(1)
	defer s.queued.Add(-1)
	s.serversUp.Lock()
	return s.serversUp.Unlock
}

func killServer(s strike) {
	defer s.awaitTurn()()
	s.server().Kill(s.t)
	s.server().Start(s.t)
	s.noteKill()
}

func (s strike) server() *testbed.ClickHouse {
	if s.keeper != nil {
		return s.replica().ClickHouse
	}
	return s.databases[s.shard].Server
}

func (s strike) noteKill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kills = append(s.kills, time.Now())
}

func restartServer(s strike) {
	defer s.awaitTurn()()
	s.server().Stop(s.t)
	s.server().Start(s.t)
}

// deal returns the faults in a random order, each as often as its weight. Each kind comes once before any comes
// again, so that a short run meets them all.
func deal(random *rand.Rand, faults []fault) []fault {
	var rest []fault
	for _, f := range faults {
		for range f.weight - 1 {
			rest = append(rest, f)
		}
	}
	for _, hand := range [][]fault{faults, rest} {
		random.Shuffle(len(hand), func(i, j int) { hand[i], hand[j] = hand[j], hand[i] })
	}
	return append(faults, rest...)
}

func (w *world) draw(random *rand.Rand, f fault) strike {
	p := w.pipelines[random.IntN(len(w.pipelines))]
	s := strike{
		world: w, worker: p.workers[random.IntN(len(p.workers))],
		shard: random.IntN(w.shards), address: random.IntN(len(w.addresses(0))), length: random.Float64(), broker: random.IntN(w.brokers),
		step: testbed.Trap{Pattern: p.insertPattern(), At: testbed.Moment(random.IntN(4))},
	}
	switch where := random.IntN(4); {
	case f.name == killServerInsert:
		s.step.At = testbed.BeforeData
	case f.name == refillTable || f.name == swapTable:
		s.step.At = max(s.step.At, testbed.BeforeData)
	case where == 0:
		s.shard, s.step.Pattern, s.step.At = 0, `INSERT INTO \S*sluice_offsets`, s.step.At%2
	case where == 1:
		s.shard, s.step.Pattern = 0, `INSERT INTO \S*sluice_dead_letters`
	}
	return s
}

// storm starts faults, which overlap, until enough have struck. It returns when all of them are over.
func (w *world) storm() {
	w.awaitFirstRows()
	w.inserts.Store(0)
	random := rand.New(rand.NewPCG(w.seed, 0))
	var weather weather
	var hand []fault
	for !w.stormIsOver() {
		if len(hand) == 0 {
			hand = deal(random, w.catalogue())
		}
		f, s := hand[0], w.draw(random, hand[0])
		hand = hand[1:]
		if f.aimed {
			s.aim(&weather, f)
		} else {
			weather.begin(func() { s.hit(f) })
		}
		time.Sleep(time.Duration(random.Float64() * float64(2*w.gap)))
		w.awaitWork()
	}
	weather.clear()
	for _, p := range w.pipelines {
		for _, worker := range p.workers {
			worker.eachProxy((*testbed.Proxy).Disarm)
		}
	}
}

// awaitWork holds the storm to one fault for each insert. On a slow machine, faults would otherwise come so thick
// that they met only workers that were starting. Nor may outages pile up: the last would meet no traffic.
func (w *world) awaitWork() {
	const lead = 5
	testbed.Eventually(w.t, "the workers to load something", func() bool {
		return w.stormIsOver() || w.queued.Load() <= 2 && int(w.inserts.Load())/w.shards+lead >= w.faults-w.faultsLeft()
	})
}

// aim sets a trap. The fault strikes, and counts, only if that springs.
func (s strike) aim(weather *weather, f fault) {
	trap := s.step
	trap.Do = func() { <-weather.begin(func() { s.hit(f) }) }
	switch f.name {
	case killServerInsert:
		// The block goes on, and the kill comes while the server may be writing it.
		trap.Deliver = true
		trap.Do = func() {
			weather.begin(func() {
				time.Sleep(s.upTo(30 * time.Millisecond))
				s.hit(f)
			})
		}
	case freezeAtStep:
		trap.Deliver = true
	}
	// Which of a shard's addresses is in use is the worker's choice, so each gets the trap.
	var once sync.Once
	strikeOnce := trap.Do
	for address, proxy := range s.worker.proxies[s.shard] {
		trap.Do = func() {
			once.Do(func() {
				s.address = address
				strikeOnce()
			})
		}
		proxy.Set(trap)
	}
}

func (s strike) hit(f fault) {
	s.mu.Lock()
	s.struck[f.name]++
	s.total++
	total := s.total
	s.mu.Unlock()
	s.worker.note(f.name)
	if total%100 == 0 {
		s.t.Logf("%s: %d faults", time.Since(s.began).Round(time.Second), total)
	}
	f.harm(s)
}

func (w *world) faultsLeft() int {
	if w.interrupted.Err() != nil {
		return 0
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return max(0, w.faults-w.total)
}

func (w *world) stormIsOver() bool { return w.faultsLeft() == 0 || w.t.Failed() }

func (w *world) awaitFirstRows() {
	for _, p := range w.pipelines {
		testbed.Eventually(w.t, "the first rows in "+p.table, func() bool {
			return w.t.Failed() || w.sumOnShards("SELECT count() FROM "+p.table) > 0
		})
	}
}

// weather owns the faults that are under way.
type weather struct {
	mu      sync.Mutex
	calm    bool
	raining sync.WaitGroup
}

// begin runs harm beside the caller, unless the weather has cleared. The channel is closed when that is over.
func (w *weather) begin(harm func()) <-chan struct{} {
	over := make(chan struct{})
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.calm {
		close(over)
		return over
	}
	w.raining.Go(func() {
		defer close(over)
		harm()
	})
	return over
}

func (w *weather) clear() {
	w.mu.Lock()
	w.calm = true
	w.mu.Unlock()
	w.raining.Wait()
}
