// Package formats_test loads every format with the real binary, from a real broker
// into a real ClickHouse. Bytes for a registry come from Confluent's own serializers.
package formats_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde"
	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// pipeline is one topic of one partition, and a table named events.
type pipeline struct {
	db       *testbed.Database
	topic    *testbed.Topic
	settings testbed.Settings
}

// newPipeline makes no table where columns is empty.
func newPipeline(t *testing.T, columns string, settings testbed.Settings) pipeline {
	t.Helper()
	kafka := testbed.SharedKafka(t)
	p := pipeline{db: testbed.SharedClickHouse(t).Database(t), topic: kafka.Topic(t, 1)}
	if columns != "" {
		p.db.Exec(t, "CREATE TABLE events ("+columns+") ENGINE = MergeTree ORDER BY tuple() SETTINGS non_replicated_deduplication_window = 10000")
	}
	p.settings = testbed.Settings{
		"KAFKA_BROKERS": kafka.Addr, "TOPICS": p.topic.Name, "CLICKHOUSE_DSN": p.db.DSN(), "TABLE": "events",
		"IDLE_EXIT": "300ms", "BATCH_INTERVAL": "50ms",
	}.With(settings)
	return p
}

func (p pipeline) run(t *testing.T, args ...string) testbed.Result {
	t.Helper()
	result := testbed.RunSluice(t, p.settings, args...)
	require.Zero(t, result.Code, result.Stderr)
	return result
}

// rows returns a query's rows, each with | between its values.
func (p pipeline) rows(t *testing.T, sql string) (lines []string) {
	t.Helper()
	for _, row := range p.db.Rows(t, sql) {
		lines = append(lines, strings.Join(row, "|"))
	}
	return lines
}

func (p pipeline) deadLetters(t *testing.T) []string {
	t.Helper()
	return p.rows(t, "SELECT offset, cause, column FROM sluice_dead_letters FINAL WHERE loaded_by = 0 ORDER BY offset")
}

// registry serves, as a Schema Registry does, what serializers have registered
// with Confluent's mock client.
type registry struct {
	schemaregistry.Client
	url string
	// status, unless it is 0, is the answer to every request.
	status   atomic.Int32
	requests atomic.Int32
	// failures is how many of the first requests get a 503.
	failures atomic.Int32
}

func newRegistry(t *testing.T) *registry {
	t.Helper()
	client, err := schemaregistry.NewClient(schemaregistry.NewConfig("mock://"))
	require.NoError(t, err)
	r := &registry{Client: client}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /schemas/ids/{id}", r.handle(40403, func(req *http.Request) (schemaregistry.SchemaInfo, error) {
		id, _ := strconv.Atoi(req.PathValue("id"))
		return client.GetBySubjectAndID("", id)
	}))
	mux.HandleFunc("GET /schemas/guids/{guid}", r.handle(40403, func(req *http.Request) (schemaregistry.SchemaInfo, error) {
		return client.GetByGUID(req.PathValue("guid"))
	}))
	mux.HandleFunc("GET /subjects/{subject}/versions/{version}", r.handle(40402, func(req *http.Request) (schemaregistry.SchemaInfo, error) {
		version, _ := strconv.Atoi(req.PathValue("version"))
		metadata, err := client.GetSchemaMetadata(req.PathValue("subject"), version)
		return metadata.SchemaInfo, err
	}))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *registry) handle(notFound int, find func(*http.Request) (schemaregistry.SchemaInfo, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		if r.requests.Add(1) <= r.failures.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		if status := r.status.Load(); status != 0 {
			w.WriteHeader(int(status))
			return
		}
		info, err := find(req)
		if err != nil {
			w.WriteHeader(http.StatusNotFound)
			_ = json.NewEncoder(w).Encode(map[string]int{"error_code": notFound})
			return
		}
		_ = json.NewEncoder(w).Encode(&info)
	}
}

func serialize(t *testing.T, serializer serde.Serializer, message any) *testbed.Record {
	t.Helper()
	headers, value, err := serializer.SerializeWithHeaders("events", message)
	require.NoError(t, err)
	record := &testbed.Record{Value: value}
	for _, h := range headers {
		record.Headers = append(record.Headers, testbed.Header{Key: h.Key, Value: h.Value})
	}
	return record
}
