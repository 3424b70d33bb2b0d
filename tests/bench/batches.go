package main

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"sluice/tests/testbed"
	"sluice/tests/workload"
)

// The suites here measure what a batch costs besides its rows.

const tinyBatch, tinySpell = 20, 15 * time.Second

// tinyBatches has one worker load a backlog in batches of few rows. It gives the batches in a second, and the
// servers' CPU for each.
func (b *bench) tinyBatches(binary string, l *load, db *testbed.Database, dsn string, pids ...int) (rate, serverMs float64) {
	addr := testbed.FreeAddr()
	worker := b.start(binary, b.workerSettings(l, db).With(testbed.Settings{"CLICKHOUSE_DSN": dsn, "BATCH_ROWS": fmt.Sprint(tinyBatch), "HTTP_ADDR": addr}))
	worker.AwaitLog(b.t, "rebalanced")
	worker.Await(b.t, "some batches", func() bool { return b.metric(addr, "sluice_batches_total") > 5 })
	batches, cpu := b.metric(addr, "sluice_batches_total"), b.cpuSeconds(pids...)
	time.Sleep(tinySpell)
	batches, cpu = b.metric(addr, "sluice_batches_total")-batches, b.cpuSeconds(pids...)-cpu
	worker.Stop(b.t)
	if rows, distinct := db.Int(b.t, "SELECT count() FROM events"), db.Int(b.t, "SELECT uniqExact(ts) FROM events"); rows != distinct || rows < int64(batches)*tinyBatch {
		b.t.Fatalf("%.0f batches left %d rows, of which %d differ", batches, rows, distinct)
	}
	return batches / tinySpell.Seconds(), 1000 * cpu / batches
}

// bareInserts sends as few rows at a time for as long, with nothing else.
func (b *bench) bareInserts(l *load, db *testbed.Database, settings string, pids ...int) (rate, serverMs float64) {
	var rows []byte
	for n := range tinyBatch {
		rows = append(l.message(rows, n), '\n')
	}
	inserts, cpu := 0.0, b.cpuSeconds(pids...)
	for began := time.Now(); time.Since(began) < tinySpell; inserts++ {
		db.Exec(b.t, fmt.Sprintf("INSERT INTO events SETTINGS async_insert = 0, date_time_input_format = 'best_effort', insert_deduplication_token = '%.0f'%s "+
			"FORMAT JSONEachRow %s", inserts, settings, rows))
	}
	return inserts / tinySpell.Seconds(), 1000 * (b.cpuSeconds(pids...) - cpu) / inserts
}

// compareTiny runs bare inserts and each binary in turn, on a table that fresh makes.
func (b *bench) compareTiny(l *load, quorum string, fresh func() (db *testbed.Database, dsn string, drop func()), pids ...int) {
	l.records = 200_000
	b.fill(l)
	samples := map[string][]sample{}
	for range b.rounds {
		for _, name := range append([]string{"bare"}, b.contenders...) {
			db, dsn, drop := fresh()
			var s sample
			if name == "bare" {
				s.recordsPerSecond, s.serverCPU = b.bareInserts(l, db, quorum, pids...)
			} else {
				s.recordsPerSecond, s.serverCPU = b.tinyBatches(name, l, db, dsn, pids...)
			}
			samples[name] = append(samples[name], s)
			drop()
		}
	}
	bare := median(samples["bare"])
	fmt.Printf("bare     %5.1f inserts/s, %5.1f ms of the servers' CPU for each\n", bare.recordsPerSecond, bare.serverCPU)
	for _, name := range b.contenders {
		s := median(samples[name])
		fmt.Printf("%-8s %5.1f batches/s, %5.1f ms of the servers' CPU for each, %.1f more than bare; %.2f of the bare rate\n",
			name, s.recordsPerSecond, s.serverCPU, s.serverCPU-bare.serverCPU, s.recordsPerSecond/bare.recordsPerSecond)
	}
	b.discard(l)
}

func (b *bench) batches() {
	l := b.jsonLoad(workload.Small())
	b.compareTiny(l, "", func() (*testbed.Database, string, func()) {
		db := b.table(l)
		db.Exec(b.t, "SYSTEM START MERGES events")
		return db, db.DSN(), func() { db.Exec(b.t, "DROP DATABASE "+db.Name+" SYNC") }
	}, b.server.PID())
}

// replicas finds a pipeline's ceiling on three replicas, with a view.
func (b *bench) replicas() {
	shard := testbed.StartKeeper(b.t).StartShard(b.t, "1", 3, testbed.ClickHouseOptions{})
	l := b.jsonLoad(workload.Small())
	const window = " SETTINGS replicated_deduplication_window_seconds = 604800"
	b.compareTiny(l, ", insert_quorum = 'auto'", func() (*testbed.Database, string, func()) {
		copies := shard.Database(b.t, testbed.Unique("bench"),
			"CREATE TABLE events ("+l.Structure()+") ENGINE = "+testbed.ReplicatedEngine("MergeTree", "events")+" ORDER BY ts"+window,
			"CREATE TABLE times (ts DateTime64(3)) ENGINE = "+testbed.ReplicatedEngine("MergeTree", "times")+" ORDER BY ts"+window,
			"CREATE MATERIALIZED VIEW to_times TO times AS SELECT ts FROM events")
		return copies[0], copies.DSN(), func() { copies.Exec(b.t, "DROP DATABASE "+copies[0].Name+" SYNC") }
	}, shard[0].PID(), shard[1].PID(), shard[2].PID())
}

// trickle is a slow stream at a short interval, beside the engine. Its figures are shares of a core.
func (b *bench) trickle() {
	const perSecond, seconds = 1000, 20
	l := b.jsonLoad(workload.Main())
	l.records, l.settings = perSecond*seconds, testbed.Settings{"BATCH_INTERVAL": "200ms"}
	l.consumers, l.flushMs = 1, 200 // Each consumer would make a part of its own.
	var digests []string
	for _, name := range append([]string{"engine"}, b.contenders...) {
		l.topic = b.kafka.Topic(b.t, l.partitions)
		db := b.table(l)
		db.Exec(b.t, "SYSTEM START MERGES events")
		var producer sync.WaitGroup
		producer.Go(func() { b.stream(l, perSecond) })
		var s sample
		if name == "engine" {
			s = b.runEngine(l, db)
		} else {
			s = b.run(name, l, db)
		}
		producer.Wait()
		const percent = 100 * perSecond / 1e6
		fmt.Printf("%-8s loader %4.1f%%, server %4.1f%% of a core\n", name, s.loaderCPU*percent, s.serverCPU*percent)
		if digests = append(digests, b.digest(db)); digests[0] != digests[len(digests)-1] {
			b.t.Fatalf("the rows differ: %s", strings.Join(digests, " and "))
		}
	}
}
