package formats_test

import (
	"math/big"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde/avrov2"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde/jsonschema"
	"github.com/hamba/avro/v2"
	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

const (
	buyerSchema = `{"type":"record","name":"Buyer","namespace":"shop","fields":[{"name":"name","type":"string"},{"name":"age","type":"int"}]}`
	orderSchema = `{"type":"record","name":"Order","namespace":"shop","fields":[
		{"name":"id","type":"long"},
		{"name":"at","type":{"type":"long","logicalType":"timestamp-micros"}},
		{"name":"day","type":{"type":"int","logicalType":"date"}},
		{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":20,"scale":2}},
		{"name":"ref","type":{"type":"string","logicalType":"uuid"}},
		{"name":"state","type":{"type":"enum","name":"State","symbols":["NEW","PAID"]}},
		{"name":"note","type":["null","string"],"default":null},
		{"name":"tags","type":{"type":"array","items":"string"}},
		{"name":"counts","type":{"type":"map","values":"int"}},
		{"name":"buyer","type":"shop.Buyer"}]}`
)

type buyer struct {
	Name string `avro:"name"`
	Age  int    `avro:"age"`
}

type order struct {
	ID     int64          `avro:"id"`
	At     time.Time      `avro:"at"`
	Day    time.Time      `avro:"day"`
	Price  *big.Rat       `avro:"price"`
	Ref    string         `avro:"ref"`
	State  string         `avro:"state"`
	Note   *string        `avro:"note"`
	Tags   []string       `avro:"tags"`
	Counts map[string]int `avro:"counts"`
	Buyer  buyer          `avro:"buyer"`
}

type event struct {
	ID   int64  `avro:"id" json:"id"`
	Note string `avro:"note" json:"note"`
}

func avroSerializer(t *testing.T, r *registry, kind serde.Type, latest bool) *avrov2.Serializer {
	t.Helper()
	config := avrov2.NewSerializerConfig()
	config.AutoRegisterSchemas, config.UseLatestVersion = !latest, latest
	serializer, err := avrov2.NewSerializer(r.Client, kind, config)
	require.NoError(t, err)
	return serializer
}

// orders registers the schema with its reference, and returns a serializer for it.
func orders(t *testing.T, r *registry) *avrov2.Serializer {
	t.Helper()
	_, err := r.Register("buyer", schemaregistry.SchemaInfo{Schema: buyerSchema}, false)
	require.NoError(t, err)
	references := []schemaregistry.Reference{{Name: "shop.Buyer", Subject: "buyer", Version: 1}}
	_, err = r.Register("events-value", schemaregistry.SchemaInfo{Schema: orderSchema, References: references}, false)
	require.NoError(t, err)
	return avroSerializer(t, r, serde.ValueSerde, true)
}

func newOrder(id int64, age int) *order {
	at := time.Date(2031, 5, 6, 7, 8, 9, 123456000, time.UTC)
	return &order{
		ID: id, At: at, Day: at.Truncate(24 * time.Hour), Price: big.NewRat(-123456789012345678, 100), Ref: "61f0c404-5cb3-11e7-907b-a6006ad3dba0",
		State: "PAID", Tags: []string{"a", "b"}, Counts: map[string]int{"k": 2}, Buyer: buyer{"Zoë", age},
	}
}

func TestAvroThroughTheRegistry(t *testing.T) {
	t.Parallel()
	r := newRegistry(t)
	p := newPipeline(t, `id UInt64, at DateTime64(6, 'UTC'), day Date, price Decimal(20, 2), ref UUID, state Enum8('PAID' = 5, 'NEW' = 6),
		note Nullable(String), tags Array(LowCardinality(String)), counts Map(String, UInt8), buyer Tuple(name String, age UInt8)`,
		testbed.Settings{"FORMAT": "avro", "SCHEMA_REGISTRY_URL": r.url})
	serializer := orders(t, r)
	prefixed, tooOld := serialize(t, serializer, newOrder(1, 30)), serialize(t, serializer, newOrder(3, 300))
	serializer.SchemaIDSerializer = serde.HeaderSchemaIDSerializer
	p.topic.Produce(t, prefixed, serialize(t, serializer, newOrder(2, 30)), tooOld,
		serialize(t, avroSerializer(t, r, serde.ValueSerde, false), &event{4, "another schema"}),
		&testbed.Record{Value: prefixed.Value[:len(prefixed.Value)-1]},
		&testbed.Record{Value: []byte{0, 0, 0, 9, 9, 2}, Timestamp: time.Now().Add(-time.Minute)},
		&testbed.Record{Value: []byte(`{"id":5}`)})
	p.run(t)

	const rest = `|2031-05-06 07:08:09.123456|2031-05-06|-1234567890123456.78|61f0c404-5cb3-11e7-907b-a6006ad3dba0|PAID|\N|['a','b']|{'k':2}|('Zoë',30)`
	require.Equal(t, []string{"1" + rest, "2" + rest}, p.rows(t, "SELECT * FROM events WHERE id != 4 ORDER BY id"))
	require.Equal(t, []string{"another schema"}, p.rows(t, "SELECT note FROM events WHERE id = 4"))
	require.Equal(t, []string{"2|out_of_range|buyer", "4|malformed|", "5|malformed|", "6|malformed|"}, p.deadLetters(t))
}

func TestARegistryThatIsDownIsWaitedFor(t *testing.T) {
	t.Parallel()
	r := newRegistry(t)
	p := newPipeline(t, "id UInt64", testbed.Settings{"FORMAT": "avro", "SCHEMA_REGISTRY_URL": r.url})
	serializer := avroSerializer(t, r, serde.ValueSerde, false)
	for id := range int64(20) {
		p.topic.Produce(t, serialize(t, serializer, &event{ID: id}))
	}

	r.status.Store(http.StatusUnauthorized)
	refused := testbed.RunSluice(t, p.settings)
	require.Equal(t, 2, refused.Code, refused.Stderr)
	require.Contains(t, refused.Stderr, "SLUICE_SCHEMA_REGISTRY_USERNAME")

	r.status.Store(http.StatusServiceUnavailable)
	r.requests.Store(0)
	worker := testbed.StartSluice(t, p.settings)
	worker.Await(t, "four tries at the registry", func() bool { return r.requests.Load() >= 4 })
	r.status.Store(0)
	require.Zero(t, worker.Wait(t).Code, worker.Stderr())
	testbed.RequireSame(t, "events", testbed.Sequence(0, 20), p.db.Ints(t, "SELECT id FROM events"))
	require.Empty(t, p.deadLetters(t))
}

func TestARegistrysFailureLosesNoOtherPartitionOfThePoll(t *testing.T) {
	t.Parallel()
	r := newRegistry(t)
	topic := testbed.SharedKafka(t).Topic(t, 6)
	p := newPipeline(t, "id UInt64", testbed.Settings{"FORMAT": "avro", "SCHEMA_REGISTRY_URL": r.url, "TOPICS": topic.Name})
	serializer, records := avroSerializer(t, r, serde.ValueSerde, false), make([]*testbed.Record, 3000)
	for id := range records {
		records[id] = serialize(t, serializer, &event{ID: int64(id)})
		records[id].Partition = int32(id % 6)
	}
	topic.Produce(t, records...)
	r.failures.Store(2)
	p.run(t)
	require.Greater(t, r.requests.Load(), int32(2))
	testbed.RequireSame(t, "events", testbed.Sequence(0, 3000), p.db.Ints(t, "SELECT id FROM events"))
}

func TestAvroTimesAsNumbers(t *testing.T) {
	t.Parallel()
	r := newRegistry(t)
	p := newPipeline(t, "at Int64, day Int32", testbed.Settings{"FORMAT": "avro", "SCHEMA_REGISTRY_URL": r.url})
	p.topic.Produce(t, serialize(t, orders(t, r), newOrder(1, 30)))
	p.run(t)
	require.Equal(t, []string{"1935817689123456|22405"}, p.rows(t, "SELECT * FROM events"))
}

type eventKey struct {
	ID int64 `avro:"id"`
}

type change struct {
	After event  `avro:"after"`
	Op    string `avro:"op"`
}

func TestDebeziumInAvroWithTombstones(t *testing.T) {
	t.Parallel()
	r := newRegistry(t)
	p := newPipeline(t, "id UInt64, note String, _version UInt64, _deleted UInt8",
		testbed.Settings{"FORMAT": "avro", "SCHEMA_REGISTRY_URL": r.url, "ENVELOPE": "debezium", "TOMBSTONES": "keep"})
	created := serialize(t, avroSerializer(t, r, serde.ValueSerde, false), &change{event{7, "new"}, "c"})
	keys := avroSerializer(t, r, serde.KeySerde, false)
	prefixed := serialize(t, keys, &eventKey{7})
	keys.SchemaIDSerializer = serde.HeaderSchemaIDSerializer
	headed := serialize(t, keys, &eventKey{8})
	p.topic.Produce(t, created, &testbed.Record{Key: prefixed.Value}, &testbed.Record{Key: headed.Value, Headers: headed.Headers})
	p.run(t)
	require.Equal(t, []string{"7|new|0|0", "7||1|1", "8||2|1"}, p.rows(t, "SELECT * FROM events ORDER BY _version"))
}

func TestAvroFromAFile(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "buyer.avsc")
	require.NoError(t, os.WriteFile(path, []byte(buyerSchema), 0o600))
	p := newPipeline(t, "name String, age UInt8", testbed.Settings{"FORMAT": "avro", "SCHEMA": path})
	bare, err := avro.Marshal(avro.MustParse(buyerSchema), buyer{"Ash", 30})
	require.NoError(t, err)
	p.topic.Produce(t, &testbed.Record{Value: bare}, serialize(t, avroSerializer(t, newRegistry(t), serde.ValueSerde, false), &buyer{"Elm", 31}))
	p.run(t)
	require.Equal(t, []string{"Ash|30"}, p.rows(t, "SELECT * FROM events"))
	require.Equal(t, []string{"1|malformed|"}, p.deadLetters(t))
}

func TestJSONBehindThePrefix(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, "id UInt64, note String", nil)
	serializer, err := jsonschema.NewSerializer(newRegistry(t).Client, serde.ValueSerde, jsonschema.NewSerializerConfig())
	require.NoError(t, err)
	prefixed := serialize(t, serializer, &event{1, "prefix"})
	serializer.SchemaIDSerializer = serde.HeaderSchemaIDSerializer
	p.topic.Produce(t, prefixed, serialize(t, serializer, &event{2, "header"}))
	p.run(t)
	require.Equal(t, []string{"1|prefix", "2|header"}, p.rows(t, "SELECT * FROM events ORDER BY id"))
}
