// Command demo loads sample events through real servers, kills the worker in mid-batch, starts it again, and shows
// that each event is there once.
package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"sluice/tests/testbed"
)

const (
	events    = 10_000
	batchRows = 2_000
)

const createTable = `CREATE TABLE orders (
    id UInt64, at DateTime('UTC'), customer String, items UInt8, total Decimal(10, 2),
    _topic LowCardinality(String), _partition Int32, _offset Int64, _batch UInt64
) ENGINE = MergeTree ORDER BY (at, id)
SETTINGS non_replicated_deduplication_window = 10000`

func main() {
	os.Exit(testbed.Program(os.Stdout, run))
}

type demo struct {
	t        testbed.TB
	db       *testbed.Database
	settings testbed.Settings
	steps    int
}

func run(t testbed.TB) {
	d := &demo{t: t}
	d.step("Build sluice, and start Kafka and ClickHouse. The first run downloads them.")
	testbed.SluiceBinary(t)
	kafka := testbed.StartKafka(t, testbed.KafkaOptions{})
	d.db = testbed.StartClickHouse(t, testbed.ClickHouseOptions{}).NamedDatabase(t, "shop")
	d.settings = testbed.Settings{
		"KAFKA_BROKERS": kafka.Addr, "TOPICS": "orders", "CLICKHOUSE_DSN": d.db.DSN(), "TABLE": "orders",
		"BATCH_ROWS": fmt.Sprint(batchRows), "IDLE_EXIT": "1s", "LOG_FORMAT": "text",
		// The group would otherwise wait much longer for the worker that is killed.
		"RDKAFKA_SESSION_TIMEOUT_MS": "3000", "RDKAFKA_HEARTBEAT_INTERVAL_MS": "500",
	}

	d.step("Create a table. Its columns are the whole mapping.")
	d.db.Exec(t, createTable)
	d.show(createTable)

	messages, good := sample()
	d.step("Produce %d orders, of which %d are bad. The first is:", events, events-len(good))
	kafka.NamedTopic(t, "orders", 3).Send(t, messages...)
	d.show(messages[0])

	d.step("Run a worker, and SIGKILL it at the worst moment: ClickHouse has its second batch, and it has not heard.")
	d.killInMidBatch()
	d.query("SELECT count() AS rows_so_far FROM orders")

	d.step("Run another. It finds that batch pending, and finishes it without repeating a row.")
	d.sluice("run")

	d.step("Each good order is there once.")
	d.query("SELECT count() AS rows, uniqExact(id) AS different_ids FROM orders")
	testbed.RequireSame(t, "orders", good, d.db.Ints(t, "SELECT id FROM orders"))

	d.step("The bad ones were set aside, each with its reason.")
	d.query("SELECT partition, offset, column, reason FROM sluice_dead_letters FINAL ORDER BY offset")

	d.step("The audit reads the topic again, and accounts for every offset.")
	d.sluice("audit")
}

// sample returns the messages, and the ids of the good ones.
func sample() (messages []string, good []int64) {
	bad := map[int64]string{
		1500: `{"id":1500,"at":"2031-05-06T07:25:00Z","customer":"c-17","items":260,"total":12.50}`,
		3000: `{"id":3000,"at":"2031-02-30T07:50:00Z","customer":"c-34","items":2,"total":8.00}`,
		4500: `{"id":4500,"at":"2031-05-06T08:15:00Z","customer":"c-51","items":1,"total":"free"}`,
		6000: `{"id":6000,"at":"2031-05-06T08:4`,
	}
	opening := time.Date(2031, time.May, 6, 7, 0, 0, 0, time.UTC)
	for id := int64(1); id <= events; id++ {
		message, isBad := bad[id]
		if !isBad {
			good = append(good, id)
			message = fmt.Sprintf(`{"id":%d,"at":%q,"customer":"c-%d","items":%d,"total":%d.%02d}`,
				id, opening.Add(time.Duration(id)*time.Second).Format(time.RFC3339), id%97, 1+id%5, 5+id%200, id%100)
		}
		messages = append(messages, message)
	}
	return messages, good
}

// killInMidBatch puts a proxy before ClickHouse, which holds back the acknowledgement.
func (d *demo) killInMidBatch() {
	proxy := testbed.StartProxy(d.t, d.db.Server.Addr)
	started := make(chan *testbed.Process, 1)
	proxy.Set(testbed.Trap{Pattern: `INSERT INTO \S*orders`, Skip: 1, At: testbed.BeforeDataReply, Do: func() { (<-started).Kill() }})
	worker := testbed.StartSluice(d.t, d.settings.With(testbed.Settings{"CLICKHOUSE_DSN": d.db.DSNVia(proxy.Addr)}), "run")
	started <- worker
	result := worker.Wait(d.t)
	if result.Code != -1 {
		d.t.Fatalf("the worker ended by itself, with exit code %d", result.Code)
	}
	d.show("$ sluice run\n" + result.Stderr + "Killed")
}

func (d *demo) sluice(command string) {
	result := testbed.RunSluice(d.t, d.settings, command)
	if result.Code != 0 {
		d.t.Fatalf("sluice %s ended with exit code %d", command, result.Code)
	}
	d.show("$ sluice " + command + "\n" + cmp.Or(result.Stdout, result.Stderr))
}

func (d *demo) query(sql string) {
	output, err := d.db.Try(sql + " SETTINGS output_format_pretty_row_numbers = 0 FORMAT PrettyCompactNoEscapes")
	if err != nil {
		d.t.Fatalf("%s: %v", sql, err)
	}
	d.show(sql + "\n" + output)
}

func (d *demo) step(format string, args ...any) {
	d.steps++
	d.t.Logf("\n%d. %s", d.steps, fmt.Sprintf(format, args...))
}

func (d *demo) show(text string) {
	for line := range strings.Lines(text) {
		d.t.Logf("   %s", strings.TrimSuffix(line, "\n"))
	}
}
