package main

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/tests/testbed"
	"sluice/tests/workload"
)

// load is a topic's messages, and the table that they go to.
type load struct {
	workload.Workload
	partitions, records int
	message             func(dst []byte, n int) []byte
	settings            testbed.Settings
	// engine gives the Kafka engine's columns, its format settings and its view's SELECT, which may leave out FROM queue.
	engine func() (columns, format, selection string)
	// counted is the table that takes one row for each record.
	counted string
	// rowsEach is how many of the records one message holds.
	rowsEach int
	// consumers and flushMs tune the engine.
	consumers, flushMs int
	// more makes what the database has beside the table.
	more []string

	topic *testbed.Topic
}

func (b *bench) jsonLoad(w workload.Workload) *load {
	return &load{
		Workload: w, partitions: 4, records: b.records, message: w.Append, counted: "events", rowsEach: 1, consumers: 2, flushMs: 1000,
		engine: func() (string, string, string) { return extractJSON(w) },
	}
}

// fill produces the load's topic, compressed with lz4.
func (b *bench) fill(l *load) {
	l.topic = b.kafka.Topic(b.t, l.partitions, "max.message.bytes=4000000")
	client := b.kafka.Client(b.t, kgo.DefaultProduceTopic(l.topic.Name),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.ProducerBatchMaxBytes(1_100_000), kgo.MaxBufferedRecords(1<<20))
	defer client.Close()
	for n, messages := 0, l.records/l.rowsEach; n < messages; {
		var chunk []*kgo.Record
		for size := 0; n < messages && size < 16<<20; n++ {
			chunk = append(chunk, &kgo.Record{Partition: int32(n % l.partitions), Value: l.message(nil, n)})
			size += len(chunk[len(chunk)-1].Value) + 100
		}
		b.must(client.ProduceSync(context.Background(), chunk...).FirstErr())
	}
}

// discard deletes a load's topic, which may be many gigabytes.
func (b *bench) discard(l *load) {
	_, err := b.kafka.Admin(b.t).DeleteTopic(context.Background(), l.topic.Name)
	b.must(err)
}

// table makes a new database with the load's table, which does not merge.
func (b *bench) table(l *load) *testbed.Database {
	db := b.server.Database(b.t)
	db.Exec(b.t, l.CreateTable("events")+", parts_to_delay_insert = 100000, parts_to_throw_insert = 100000", "SYSTEM STOP MERGES events")
	db.Exec(b.t, l.more...)
	return db
}

// digest identifies a table's rows, and then drops them.
func (b *bench) digest(db *testbed.Database) string {
	digest := db.Value(b.t, "SELECT toString((count(), sum(cityHash64(toString(tuple(* EXCEPT '_batch')))))) FROM events")
	db.Exec(b.t, "DROP DATABASE "+db.Name+" SYNC")
	return digest
}

func (b *bench) workerSettings(l *load, db *testbed.Database) testbed.Settings {
	settings := testbed.Settings{"KAFKA_BROKERS": b.kafka.Addr, "TOPICS": l.topic.Name, "CLICKHOUSE_DSN": db.DSN(), "TABLE": "events"}
	return settings.With(l.settings).With(b.settings)
}

// follow waits until a table has a row for each record, and returns the rate. That is taken between the first rows
// and nine tenths of them, which leaves out the joining of the group and the wait for the last, part-filled batch.
func (b *bench) follow(l *load, db *testbed.Database, alive func()) float64 {
	count := fmt.Sprintf("SELECT ifNull(max(total_rows), 0) FROM system.tables WHERE database = currentDatabase() AND name = '%s'", l.counted)
	var first, last int64
	var began, ended time.Time
	for changed := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		alive()
		switch rows, now := db.Int(b.t, count), time.Now(); {
		case rows >= int64(l.records):
			if ended.IsZero() || last == first {
				last, ended = rows, now
			}
			return float64(last-first) / ended.Sub(began).Seconds()
		case rows > 0 && first == 0:
			first, last, began, changed = rows, rows, now, now
		case rows > last && (ended.IsZero() || 10*last < 9*int64(l.records)):
			last, ended, changed = rows, now, now
		case now.Sub(changed) > testbed.Patience:
			b.t.Fatalf("%s: stuck at %d of %d rows", l.Name, rows, l.records)
		}
	}
}

// The names of the binaries: the working tree's, and the latest release's.
const today, release = "sluice", "release"

func (b *bench) start(binary string, settings testbed.Settings) *testbed.Process {
	cmd := testbed.SluiceCommand(b.t, settings)
	if binary == release {
		cmd.Path = testbed.ReleaseBinary(b.t)
	}
	return testbed.StartProcess(b.t, cmd)
}

func (b *bench) runSluice(l *load, db *testbed.Database) sample { return b.run(today, l, db) }

// run loads a topic with a real binary, and every check on.
func (b *bench) run(binary string, l *load, db *testbed.Database) sample {
	millions, before := float64(l.records)/1e6, b.cpuSeconds(b.server.PID())
	worker := b.start(binary, b.workerSettings(l, db))
	s := sample{recordsPerSecond: b.follow(l, db, func() {
		if worker.Exited() {
			b.t.Fatalf("%s: sluice ended early", l.Name)
		}
	})}
	s.peakMB = worker.PeakMB(b.t)
	if result := worker.Stop(b.t); result.Code != 0 {
		b.t.Fatalf("%s: sluice ended with code %d", l.Name, result.Code)
	}
	s.loaderCPU = (worker.State().UserTime() + worker.State().SystemTime()).Seconds() / millions
	s.serverCPU = (b.cpuSeconds(b.server.PID()) - before) / millions
	return s
}
