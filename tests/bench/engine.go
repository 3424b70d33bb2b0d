package main

import (
	"fmt"
	"strings"

	"sluice/tests/testbed"
	"sluice/tests/workload"
)

// engineConfig keeps the engine's consumers from pausing for a second whenever their queue is full.
const engineConfig = `<kafka><fetch_queue_backoff_ms>5</fetch_queue_backoff_ms></kafka>`

const rawBlob = "kafka_format = 'RawBLOB'"

// extractJSON is the engine's cheapest way to read JSON: each message as one string, and one JSONExtract to a tuple.
func extractJSON(w workload.Workload) (columns, format, query string) {
	tuple, picks := tupleOf(w, "t")
	return "raw String", rawBlob, fmt.Sprintf("WITH JSONExtract(raw, '%s') AS t SELECT %s", tuple, picks)
}

// tupleOf gives the type of a row's object, and the list that selects the table's columns from one of that name.
func tupleOf(w workload.Workload, name string) (tuple, selection string) {
	var fields, picks []string
	for _, c := range w.Columns {
		typ, pick := strings.Replace(c.Type, "LowCardinality(String)", "String", 1), name+"."+c.Name
		if strings.HasPrefix(typ, "DateTime64") {
			// Cut to the layout that the fast parser takes.
			typ, pick = "String", fmt.Sprintf("CAST(left(%s, 23) AS %s)", pick, c.Type)
		}
		fields, picks = append(fields, c.Name+" "+typ), append(picks, pick+" AS "+c.Name)
	}
	return "Tuple(" + strings.Join(fields, ", ") + ")", strings.Join(picks, ", ")
}

// runEngine loads a topic with the Kafka engine: consumers with a thread each, and blocks as large as sluice's.
func (b *bench) runEngine(l *load, db *testbed.Database) sample {
	columns, format, query := l.engine()
	if !strings.Contains(query, "FROM queue") {
		query += " FROM queue"
	}
	before := b.cpuSeconds(b.server.PID())
	db.Exec(b.t, fmt.Sprintf(`CREATE TABLE queue (%s) ENGINE = Kafka SETTINGS kafka_broker_list = '%s', kafka_topic_list = '%s',
		kafka_group_name = '%s', kafka_max_block_size = %d, kafka_poll_timeout_ms = 100, kafka_flush_interval_ms = %d,
		kafka_num_consumers = %d, kafka_thread_per_consumer = 1, %s`, columns, b.kafka.Addr, l.topic.Name, db.Name, 100_000/l.rowsEach, l.flushMs, l.consumers, format),
		"CREATE MATERIALIZED VIEW feed TO events AS "+query)
	s := sample{recordsPerSecond: b.follow(l, db, func() {})}
	s.serverCPU = (b.cpuSeconds(b.server.PID()) - before) / (float64(l.records) / 1e6)
	db.Exec(b.t, "DROP VIEW feed SYNC", "DROP TABLE queue SYNC")
	return s
}
