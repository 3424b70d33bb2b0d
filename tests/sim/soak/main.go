// Command soak plays many simulated runs, or tells the story of one.
//
//	go run ./tests/sim/soak -runs 1000000
//	go run ./tests/sim/soak -first 1234 -runs 1 -trace
package main

import (
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"sluice/offsets"
	"sluice/tests/sim"
)

func main() {
	first := flag.Uint64("first", 1, "the first seed")
	runs := flag.Uint64("runs", 1_000_000, "how many seeds to play")
	threads := flag.Int("threads", runtime.GOMAXPROCS(0), "how many runs to play at a time")
	most := flag.Int("failures", 10, "stop after so many runs with violations")
	trace := flag.Bool("trace", false, "tell each run on standard output")
	focus := flag.String("focus", "", "the faults and traits that every run has, with commas between")
	only := flag.String("only", "", "count only the violations that match this regular expression")
	flag.Parse()
	counted := regexp.MustCompile(*only)
	// A run keeps little, so with the default the collector would run all the time.
	debug.SetGCPercent(800)

	var story io.Writer
	if *trace {
		story, *threads = os.Stdout, 1
	}
	fmt.Printf("seeds %d to %d\n", *first, *first+*runs-1)
	total := totals{halts: map[offsets.HaltKind]int{}}
	var taken atomic.Uint64
	var group sync.WaitGroup
	for range *threads {
		group.Go(func() {
			player := sim.Player{Focus: strings.FieldsFunc(*focus, func(r rune) bool { return r == ',' })}
			defer player.Close()
			for n := taken.Add(1); n <= *runs; n = taken.Add(1) {
				seed := *first + n - 1
				outcome := player.Run(seed, story)
				outcome.Violations = slices.DeleteFunc(outcome.Violations, func(v string) bool { return !counted.MatchString(v) })
				if total.add(seed, outcome) >= *most {
					return
				}
			}
		})
	}
	group.Wait()
	total.print()
	if total.failures > 0 {
		os.Exit(1)
	}
}

type totals struct {
	mu             sync.Mutex
	sum            sim.Outcome
	halts          map[offsets.HaltKind]int
	runs, failures int
}

// add counts a run, and returns how many have failed.
func (t *totals) add(seed uint64, o sim.Outcome) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sum.Records, t.sum.Replays, t.sum.Doubts = t.sum.Records+o.Records, t.sum.Replays+o.Replays, t.sum.Doubts+o.Doubts
	for f, n := range o.Faults {
		t.sum.Faults[f] += n
	}
	for kind, n := range o.Halts {
		t.halts[kind] += n
	}
	if len(o.Violations) > 0 {
		t.failures++
		fmt.Printf("seed %d: %s\n", seed, strings.Join(o.Violations[:min(3, len(o.Violations))], "; "))
	}
	if t.runs++; t.runs%100_000 == 0 {
		fmt.Printf("%d runs, %d with violations\n", t.runs, t.failures)
	}
	return t.failures
}

func (t *totals) print() {
	faults := 0
	for f, n := range t.sum.Faults {
		faults += n
		fmt.Printf("%10d %s\n", n, sim.FaultName(f))
	}
	for _, kind := range slices.Sorted(maps.Keys(t.halts)) {
		fmt.Printf("%10d halts for %s that a person resolved\n", t.halts[kind], kind)
	}
	fmt.Printf("%d runs, %d records, %d faults, %d replays, %d doubts: %d runs with violations\n",
		t.runs, t.sum.Records, faults, t.sum.Replays, t.sum.Doubts, t.failures)
}
