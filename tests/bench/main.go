// Command bench measures sluice beside ClickHouse's tuned Kafka engine, and at scale. It needs Linux, and servers
// that are processes of this machine, since it reads their CPU time from /proc.
//
//	go run ./tests/bench                       the comparison, on every workload
//	go run ./tests/bench -only main -rounds 1
//	go run ./tests/bench -suite scale
//
// Each topic has seeded messages on 4 partitions, in lz4. They go into one MergeTree whose merges are stopped. The
// contenders take turns, at default settings and with every check on, and must store rows with the same digest. A rate
// leaves out the joining of the group and the last batch. The CPU of the broker and of Keeper is counted for none.
// The engine has two consumers with a thread each, blocks of 100,000, and for JSON one JSONExtract on RawBLOB. Its cost
// is mostly for each message, so it wins where those are few and large, as in OTLP.
//
// These ideas were measured, and left out since each gained too little:
//
//   - Marking with AVX2, matching whole orders of keys, and converting 32 rows a column at a time: nothing on main and a
//     fifth of decoding on shuffled, in a prototype with no limits or counts. An index of positions made both slower.
//   - A profile-guided build: 0 to 7% of decoding.
//   - Sorting rows for the server: at most 14% of the server's time, before the worker's cost.
//   - Turning off the server's analyzer, optimizer, profilers or query log for sluice's own queries: nothing. The server
//     takes 3 to 7 ms for each of a batch's five, however little it reads.
package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"sluice/tests/testbed"
)

// bench is the servers, and what was asked for.
type bench struct {
	t       testbed.TB
	kafka   *testbed.Kafka
	server  *testbed.ClickHouse
	records int
	rounds  int
	only    []string
	// contenders names the binaries that are measured.
	contenders []string
	// settings are added to those of every worker.
	settings testbed.Settings
}

func main() {
	suites := map[string]func(*bench){
		"compare": (*bench).compare, "scale": (*bench).scale, "bounds": (*bench).bounds,
		"latency": (*bench).latency, "workers": (*bench).workers, "idle": (*bench).idle, "outage": (*bench).outage,
		"batches": (*bench).batches, "replicas": (*bench).replicas, "trickle": (*bench).trickle,
	}
	b := &bench{settings: testbed.Settings{}, contenders: []string{today}}
	chosen := flag.String("suite", "compare", "comma-separated, from: "+strings.Join(slices.Sorted(maps.Keys(suites)), ", "))
	only := flag.String("only", "", "the cases to run, comma-separated; all by default")
	flag.IntVar(&b.records, "records", 2_000_000, "records in a topic")
	flag.IntVar(&b.rounds, "rounds", 3, "runs of each contender, interleaved; the median is printed")
	flag.Func("set", "a setting for the workers, as NAME=value without SLUICE_", func(pair string) error {
		name, value, _ := strings.Cut(pair, "=")
		b.settings[name] = value
		return nil
	})
	flag.BoolFunc("release", "also run the latest release, in compare, batches, replicas and trickle", func(string) error {
		b.contenders = []string{today, release}
		return nil
	})
	flag.Parse()
	b.only = strings.FieldsFunc(*only, func(r rune) bool { return r == ',' })

	os.Exit(testbed.Program(os.Stderr, func(t testbed.TB) {
		b.t = t
		testbed.SluiceBinary(t)
		b.kafka = testbed.StartKafka(t, testbed.KafkaOptions{})
		b.server = testbed.StartClickHouse(t, testbed.ClickHouseOptions{XML: engineConfig})
		for name := range strings.SplitSeq(*chosen, ",") {
			suite, ok := suites[name]
			if !ok {
				t.Fatalf("there is no suite %q: see -help", name)
			}
			fmt.Printf("\n== %s\n", name)
			suite(b)
		}
	}))
}

func (b *bench) wants(name string) bool { return len(b.only) == 0 || slices.Contains(b.only, name) }

func (b *bench) must(err error) {
	if err != nil {
		b.t.Fatalf("%v", err)
	}
}
