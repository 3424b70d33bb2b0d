package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"sluice/tests/testbed"
)

const (
	partitions = 6
	// session is how long Kafka and Keeper take to give up on a server.
	session = 4 * time.Second
)

// world is all that a run is made of.
type world struct {
	options
	t     testbed.TB
	began time.Time
	// interrupted ends the storm early. What was loaded is still compared.
	interrupted context.Context
	// inserts counts the tries at inserting rows.
	inserts atomic.Int64

	kafka *testbed.Kafka
	// kafkaProxies carry the workers' traffic, one for each broker.
	kafkaProxies []*testbed.Proxy
	topic        *testbed.Topic
	databases    []*testbed.Database
	pipelines    []*pipeline
	// keeper, servers and copies are set where there are replicas.
	keeper  *testbed.Keeper
	servers []testbed.Shard
	copies  []testbed.Copies

	// brokerUp and serversUp are held by whoever takes a server down, or needs it to stay up.
	brokerUp, serversUp sync.Mutex
	// queued counts the faults that wait for serversUp.
	queued atomic.Int64

	mu     sync.Mutex
	struck map[string]int
	total  int
	// kills has the time at which ClickHouse was back from each.
	kills  []time.Time
	halts  []halt
	chores []chore
}

// pipeline is one table and its workers.
type pipeline struct {
	table string
	// copies hold the table's ids, and sums hold their count. Views fill both.
	copies, sums []string
	// expires says that a TTL deletes the rows whose id is a multiple of expireEvery.
	expires bool
	// settings reach the servers directly.
	settings testbed.Settings
	workers  []*worker
	// operator is held by whoever answers a halt. No worker starts meanwhile.
	operator sync.Mutex
}

func (p *pipeline) group() string { return "chaos." + p.table }

func (p *pipeline) insertPattern() string { return `INSERT INTO \S*` + p.table }

func (p *pipeline) tables() []string { return slices.Concat([]string{p.table}, p.copies, p.sums) }

func schema() []string {
	const (
		window = " SETTINGS non_replicated_deduplication_window = 10000"
		table  = " (id Int64, n UInt8, _topic LowCardinality(String), _partition Int32, _offset Int64, _batch UInt64)" +
			" ENGINE = MergeTree PARTITION BY id % 2 ORDER BY id"
	)
	return []string{
		"CREATE TABLE with_evidence" + table + window,
		"CREATE TABLE with_ttl" + table + fmt.Sprintf(" TTL toDateTime(if(id %% %d = 0, 1, 4000000000))", expireEvery) + window,
		"CREATE TABLE with_views" + table + window,
		"CREATE TABLE copies (id Int64, _batch UInt64) ENGINE = MergeTree ORDER BY id" + window,
		"CREATE TABLE sums (_batch UInt64, total Int64) ENGINE = SummingMergeTree ORDER BY _batch" + window,
		"CREATE MATERIALIZED VIEW to_copies TO copies AS SELECT id, _batch FROM with_views",
		"CREATE MATERIALIZED VIEW to_sums TO sums AS SELECT _batch, count() AS total FROM copies GROUP BY _batch",
	}
}

func newWorld(t testbed.TB, o options) *world {
	testbed.SluiceBinary(t)
	w := &world{options: o, t: t, struck: map[string]int{}}
	w.keepLogs()

	w.startKafka()
	w.topic = w.kafka.NamedTopic(t, "chaos", partitions)
	if o.replicas > 1 {
		w.startReplicas()
	}
	for len(w.databases) < o.shards {
		db := testbed.StartClickHouse(t, testbed.ClickHouseOptions{}).NamedDatabase(t, "chaos")
		db.Exec(t, schema()...)
		w.databases = append(w.databases, db)
	}
	w.addPipeline(&pipeline{table: "with_views", copies: []string{"copies"}, sums: []string{"sums"}})
	w.addPipeline(&pipeline{table: "with_evidence"})
	w.addPipeline(&pipeline{table: "with_ttl", expires: true})
	w.began = time.Now()
	return w
}

func (w *world) keepLogs() {
	if w.logs != "" {
		w.must(os.MkdirAll(w.logs, 0o750))
		return
	}
	var err error
	w.logs, err = os.MkdirTemp("", "sluice-chaos-")
	w.must(err)
	w.t.Cleanup(func() {
		if w.t.Failed() {
			w.t.Logf("the workers' logs are in %s", w.logs)
		} else {
			_ = os.RemoveAll(w.logs)
		}
	})
}

func (w *world) addPipeline(p *pipeline) {
	var direct [][]string
	for i := range w.databases {
		direct = append(direct, slices.Compact(w.addresses(i)))
	}
	p.settings = w.reaching(direct).With(testbed.Settings{
		"KAFKA_BROKERS": w.kafka.Addr, "TOPICS": w.topic.Name, "TABLE": p.table, "PIPELINE": p.table, "KAFKA_GROUP": p.group(),
		"BATCH_ROWS": "20000", "BATCH_INTERVAL": "500ms", "INSERT_DEADLINE": w.deadline.String(), "LOG_FORMAT": "text",
		"RDKAFKA_SESSION_TIMEOUT_MS": "2000", "RDKAFKA_HEARTBEAT_INTERVAL_MS": "300",
	})
	for i := range w.workers {
		p.workers = append(p.workers, newWorker(w, p, fmt.Sprintf("%s-%d", p.table, i+1)))
	}
	w.pipelines = append(w.pipelines, p)
}

// reaching gives the settings for these addresses of each shard. The first shard holds the state.
func (w *world) reaching(shards [][]string) testbed.Settings {
	settings := testbed.Settings{"CLICKHOUSE_DSN": w.databases[0].DSNVia(shards[0]...)}
	if len(shards) == 1 {
		return settings
	}
	var layout []string
	for _, addrs := range shards {
		layout = append(layout, strings.Join(addrs, ","))
	}
	return settings.With(testbed.Settings{"SHARDS": strings.Join(layout, ";"), "SHARD_KEY": "id", "SHARD_POLICY": "hash"})
}

func (w *world) must(err error) {
	if err != nil {
		w.t.Fatalf("%v", err)
	}
}

// onShards runs a query on every shard, and joins the first columns.
func (w *world) onShards(sql string) []int64 {
	var all []int64
	for _, db := range w.databases {
		all = append(all, db.Ints(w.t, sql)...)
	}
	return all
}

func (w *world) sumOnShards(sql string) (sum int64) {
	for _, n := range w.onShards(sql) {
		sum += n
	}
	return sum
}
