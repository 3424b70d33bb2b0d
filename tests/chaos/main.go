// Command chaos runs real workers against real servers while it kills, freezes and cuts off all three, and then
// compares the identity of every row with what Kafka holds.
//
// Three pipelines load one topic. One table has materialized views, so only receipts and tokens can keep it right.
// The others can give evidence, and one of those has a TTL. Meanwhile an operator alters, refills and swaps tables.
// The seed fixes the series of faults, but not the instant at which each one strikes. Faults overlap, and count only if
// they strike. Ctrl-C ends them early, and the rest goes on. The topic also holds bad messages, tombstones and transactions.
//
// A run passes when all of these hold:
//
//   - Once the faults stop, all groups reach a lag of 0.
//   - On every replica, the tables, the first view's target and the dead letters hold exactly the ids that an independent
//     client reads from Kafka. The second view's sum is right, and sluice audit finds no difference.
//   - No worker gave up, except by a halt, and a fault explains each halt. The run answers one as a person would.
package main

import (
	"context"
	"flag"
	"math/rand/v2"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"sluice/tests/testbed"
)

type options struct {
	seed              uint64
	faults, records   int
	shards, workers   int
	replicas, brokers int
	gap, deadline     time.Duration
	logs              string
	token, chores     bool
	keep              bool
}

func main() {
	var o options
	flag.Uint64Var(&o.seed, "seed", rand.Uint64N(1_000_000), "the seed of the series of faults")
	flag.IntVar(&o.faults, "faults", 1000, "how many faults must strike")
	flag.IntVar(&o.records, "records", 10_000_000, "how many records are produced")
	flag.IntVar(&o.shards, "shards", 1, "ClickHouse servers; with several, each has two addresses, which fail")
	flag.IntVar(&o.replicas, "replicas", 1, "true replicas of each shard; with several, they and their Keeper fail too")
	flag.IntVar(&o.brokers, "brokers", 1, "Kafka brokers; with several, one at a time is killed, frozen or cut off")
	flag.IntVar(&o.workers, "workers", 3, "workers for each of the three pipelines")
	flag.DurationVar(&o.gap, "gap", 700*time.Millisecond, "the mean time from one fault to the next")
	flag.DurationVar(&o.deadline, "deadline", 4*time.Second, "the insert deadline, which freezes outlast; raise it on a busy machine")
	flag.StringVar(&o.logs, "logs", "", "a folder for the workers' logs (default: a new one, kept if the run fails)")
	flag.BoolVar(&o.token, "token", false, "give each doubt after a kill of ClickHouse to a worker with ON_DOUBT=token, before a person")
	flag.BoolVar(&o.chores, "chores", true, "alter, refill and swap the tables too; the halts that this causes can hide those of a kill")
	flag.BoolVar(&o.keep, "keep", false, "after a failure, keep the servers until an interrupt, so that their tables can be read")
	short := flag.Bool("short", false, "the form that CI runs: 40 faults over 200,000 records")
	flag.Parse()
	if *short {
		o.faults, o.records = 40, 200_000
	}
	os.Exit(testbed.Program(os.Stdout, func(t testbed.TB) { run(t, o) }))
}

func run(t testbed.TB, o options) {
	t.Logf("seed %d: %d faults over %d records, on %d shard(s) of %d replica(s), and %d broker(s)", o.seed, o.faults, o.records, o.shards, o.replicas, o.brokers)
	w := newWorld(t, o)
	var release context.CancelFunc
	w.interrupted, release = signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer release()
	context.AfterFunc(w.interrupted, release) // A second signal ends the program.

	defer func() {
		if o.keep && t.Failed() {
			t.Logf("the servers stay up until an interrupt")
			<-w.interrupted.Done()
		}
	}()

	var working sync.WaitGroup
	running, stopWorkers := context.WithCancel(context.Background())
	defer working.Wait()
	defer stopWorkers()
	for _, p := range w.pipelines {
		for _, worker := range p.workers {
			working.Go(func() { worker.supervise(running) })
		}
	}

	var producing sync.WaitGroup
	producing.Go(w.produce)
	producing.Go(w.transact)
	w.storm()
	producing.Wait()
	if t.Failed() {
		return
	}

	t.Logf("the faults have stopped; waiting for the pipelines to catch up")
	w.awaitCaughtUp()
	stopWorkers()
	working.Wait()
	w.awaitAlike()
	w.reportFaults()
	w.reportHalts()
	w.verify()
	if !t.Failed() {
		t.Logf("PASSED in %s: nothing lost, nothing repeated", time.Since(w.began).Round(time.Second))
	}
}
