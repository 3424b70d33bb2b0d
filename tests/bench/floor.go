package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"time"

	"sluice/coerce"
	"sluice/coerce/json"
	"sluice/handler"
	"sluice/infra/clickhouse"
	"sluice/infra/kafka"
	"sluice/offsets"
	"sluice/tests/testbed"
)

// floorBlockBytes is about the size of a batch at the default bounds.
const floorBlockBytes = 48 << 20

// runFloor measures what no loader on these clients can do without: consuming and discarding, plus sending blocks
// that are ready. It runs in this process, which is otherwise at rest.
func (b *bench) runFloor(l *load, db *testbed.Database) sample {
	send := b.readyBlocks(l, db)
	runtime.GC()
	own, server := b.cpuSeconds(os.Getpid()), b.cpuSeconds(b.server.PID())
	began := time.Now()
	b.consume(l)
	send()
	millions := float64(l.records) / 1e6
	return sample{
		loaderCPU: (b.cpuSeconds(os.Getpid()) - own) / millions, serverCPU: (b.cpuSeconds(b.server.PID()) - server) / millions,
		recordsPerSecond: float64(l.records) / time.Since(began).Seconds(),
	}
}

func (b *bench) consume(l *load) {
	client, err := kafka.Open(kafka.Config{Brokers: []string{b.kafka.Addr}}, "floor", slog.New(slog.DiscardHandler))
	b.must(err)
	defer client.Close()
	consumer, err := client.Join(testbed.Unique("floor"), []string{l.topic.Name})
	b.must(err)
	for n := 0; n < l.records; {
		polled, err := consumer.Poll(handler.Limit{Records: l.records, Wait: time.Second})
		b.must(err)
		if polled.Rebalanced {
			var from []handler.Position
			for _, key := range polled.Owned {
				from = append(from, handler.Position{Key: key, Epoch: offsets.NoEpoch})
			}
			b.must(consumer.Fetch(from))
		}
		for _, run := range polled.Runs {
			n += len(run.Records)
		}
	}
	b.must(consumer.Close())
}

// readyBlocks decodes one block, and returns a function that sends it until the table has as many rows as the topic.
func (b *bench) readyBlocks(l *load, db *testbed.Database) func() {
	ctx := context.Background()
	server, err := clickhouse.Open(clickhouse.Config{DSN: db.DSN(), Table: "events", Timeout: time.Minute}, "floor", slog.New(slog.DiscardHandler))
	b.must(err)
	table, err := server.Target().Describe(ctx)
	b.must(err)
	codec, err := coerce.NewCodec(json.Format{}, coerce.Options{})
	b.must(err)
	builder, err := codec.NewBuilder(table.Columns)
	b.must(err)
	b.must(builder.Add(l.Records(0, min(100_000, floorBlockBytes/len(l.message(nil, 0))))))
	block := builder.Result().Block
	return func() {
		for sent := 0; sent < l.records; sent += block.Rows() {
			_, err := server.Target().Insert(ctx, handler.Insert{
				Fence: handler.Fence{Deadline: time.Minute, Check: func(context.Context) error { return nil }},
				Table: table, Shard: table.Routing.Shards[0], Token: fmt.Sprint(sent), Block: block,
			})
			b.must(err)
		}
		b.must(server.Close())
	}
}
