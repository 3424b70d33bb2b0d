package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/tests/testbed"
	"sluice/tests/workload"
)

// The suites here watch workers over a spell of time: on a stream, in a crowd, and at rest.

// stream produces a load's records at a steady rate, and returns when each was handed to the producer.
func (b *bench) stream(l *load, perSecond int) []time.Time {
	client := b.kafka.Client(b.t, kgo.DefaultProduceTopic(l.topic.Name), kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.ProducerLinger(5*time.Millisecond))
	defer client.Close()
	sent, began := make([]time.Time, 0, l.records), time.Now()
	for len(sent) < l.records {
		for due := min(l.records, int(time.Since(began).Seconds()*float64(perSecond))); len(sent) < due; {
			n := len(sent)
			sent = append(sent, time.Now())
			client.Produce(context.Background(), &kgo.Record{Partition: int32(n % l.partitions), Value: l.message(nil, n)}, nil)
		}
		time.Sleep(2 * time.Millisecond)
	}
	b.must(client.Flush(context.Background()))
	return sent
}

// latency times each record from its production to the first query that sees its row.
func (b *bench) latency() {
	const perSecond, seconds = 10_000, 30
	l := b.jsonLoad(workload.Main())
	l.records, l.topic, l.settings = perSecond*seconds, b.kafka.Topic(b.t, l.partitions), testbed.Settings{"BATCH_INTERVAL": "200ms"}
	db := b.table(l)
	db.Exec(b.t, "ALTER TABLE events ADD COLUMN _partition Int32, ADD COLUMN _offset Int64", "SYSTEM START MERGES events")
	worker := testbed.StartSluice(b.t, b.workerSettings(l, db))
	worker.AwaitLog(b.t, "rebalanced")

	var sent []time.Time
	var producer sync.WaitGroup
	producer.Go(func() { sent = b.stream(l, perSecond) })
	seen, next := make([]time.Time, l.records), make([]int, l.partitions)
	for left, began := l.records, time.Now(); left > 0; time.Sleep(20 * time.Millisecond) {
		rows, now := db.Rows(b.t, "SELECT _partition, max(_offset) FROM events GROUP BY _partition"), time.Now()
		for _, row := range rows {
			for p, last := int(b.number(row[0])), int(b.number(row[1])); next[p] <= last; next[p], left = next[p]+1, left-1 {
				seen[next[p]*l.partitions+p] = now
			}
		}
		if now.Sub(began) > testbed.Patience {
			b.t.Fatalf("%d rows never came", left)
		}
	}
	producer.Wait()
	worker.Stop(b.t)
	waits := make([]time.Duration, l.records)
	for n := range waits {
		waits[n] = seen[n].Sub(sent[n]).Round(time.Millisecond)
	}
	slices.Sort(waits)
	fmt.Printf("%d records/s, 200 ms interval: median %s, 99%% within %s, longest %s\n", perSecond, waits[len(waits)/2], waits[len(waits)*99/100], waits[len(waits)-1])
	b.checkEachOnce(l, db)
}

// workers finds the ceiling of one pipeline's register: on a backlog, with tiny batches, each worker plans as often as it can.
func (b *bench) workers() {
	const seconds = 30
	l := b.jsonLoad(workload.Small())
	l.partitions, l.records = 32, 640_000
	b.fill(l)
	for _, count := range []int{1, 2, 8, 32} {
		l.settings = testbed.Settings{"BATCH_ROWS": "20"}
		db := b.table(l)
		db.Exec(b.t, "SYSTEM START MERGES events")
		workers, addrs := b.startGroup(l, db, count)
		before := b.tally(db, addrs)
		time.Sleep(seconds * time.Second)
		after := b.tally(db, addrs)
		for _, w := range workers {
			w.Signal(syscall.SIGTERM)
		}
		for _, w := range workers {
			w.Wait(b.t)
		}
		for i := range after.batches {
			after.batches[i] -= before.batches[i]
		}
		swaps := after.swaps - before.swaps
		fmt.Printf("%2d workers: %5.1f swaps/s, %5.2f conflicts for each; a worker finished from %.0f to %.0f batches in %d s\n",
			count, swaps/seconds, (after.conflicts-before.conflicts)/swaps, slices.Min(after.batches), slices.Max(after.batches), seconds)
		l.settings = nil
		b.runSluice(l, db)
		b.checkEachOnce(l, db)
	}
	b.discard(l)
}

// tally is what a group has done so far. It has the batches of each worker.
type tally struct {
	swaps, conflicts float64
	batches          []float64
}

func (b *bench) tally(db *testbed.Database, addrs []string) tally {
	t := tally{swaps: float64(db.Int(b.t, "SELECT max(seq) FROM sluice_offsets"))}
	for _, addr := range addrs {
		t.conflicts, t.batches = t.conflicts+b.metric(addr, "sluice_swap_conflicts_total"), append(t.batches, b.metric(addr, "sluice_batches_total"))
	}
	return t
}

// startGroup starts workers, and waits until each has its share of the partitions.
func (b *bench) startGroup(l *load, db *testbed.Database, count int) (workers []*testbed.Process, addrs []string) {
	for range count {
		addrs = append(addrs, testbed.FreeAddr())
		workers = append(workers, testbed.StartSluice(b.t, b.workerSettings(l, db).With(testbed.Settings{"HTTP_ADDR": addrs[len(addrs)-1]})))
	}
	for _, w := range workers {
		w.AwaitLog(b.t, "rebalanced")
	}
	for i, w := range workers {
		w.Await(b.t, "its share", func() bool { return int(b.metric(addrs[i], "sluice_owned_partitions")) == l.partitions/count })
	}
	return workers, addrs
}

func (b *bench) metric(addr, name string) float64 {
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, "http://"+addr+"/metrics", nil)
	b.must(err)
	response, err := http.DefaultClient.Do(request)
	b.must(err)
	page, err := io.ReadAll(response.Body)
	b.must(errors.Join(err, response.Body.Close()))
	match := regexp.MustCompile(`(?m)^` + name + `\S* (\S+)$`).FindSubmatch(page)
	if match == nil {
		b.t.Fatalf("the worker has no metric %s", name)
	}
	return b.number(string(match[1]))
}

// idle measures a worker that has caught up.
func (b *bench) idle() {
	const seconds = 30
	l := b.jsonLoad(workload.Main())
	l.records = 10_000
	b.fill(l)
	db := b.table(l)
	worker := testbed.StartSluice(b.t, b.workerSettings(l, db))
	b.follow(l, db, func() {})
	time.Sleep(12 * time.Second) // The last finish, and its history, are written meanwhile.
	written := "SELECT sum(last) FROM (SELECT max(max_block_number) AS last FROM system.parts WHERE database = currentDatabase() GROUP BY table)"
	blocks, cpu := db.Int(b.t, written), b.cpuSeconds(worker.PID())
	time.Sleep(seconds * time.Second)
	fmt.Printf("in %d s: %.2f%% of a core, %d blocks written, %.0f MB at its peak\n",
		seconds, 100*(b.cpuSeconds(worker.PID())-cpu)/seconds, db.Int(b.t, written)-blocks, worker.PeakMB(b.t))
	worker.Stop(b.t)
}
