package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	json "github.com/goccy/go-json"

	"sluice/tests/testbed"
	"sluice/tests/workload"
)

// binaryLoads are the main workload as Avro behind a registry's prefix, and as Protobuf from a schema file.
func (b *bench) binaryLoads() []*load { return []*load{b.avroLoad(), b.protobufLoad()} }

// plainColumns spares the engine's table the dictionaries, which its view's target builds anyway.
func plainColumns(w workload.Workload) string {
	return strings.ReplaceAll(w.Structure(), "LowCardinality(String)", "String")
}

func (b *bench) avroLoad() *load {
	avro := workload.Avro()
	reply, err := json.Marshal(map[string]string{"schema": avro.Schema})
	b.must(err)
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(reply) }))
	b.t.Cleanup(registry.Close)

	l := b.jsonLoad(avro.Workload)
	l.settings = testbed.Settings{"FORMAT": avro.Name, "SCHEMA_REGISTRY_URL": registry.URL}
	l.message = func(dst []byte, n int) []byte { return avro.Append(append(dst, avro.Prefix...), n) }
	l.engine = func() (string, string, string) {
		return plainColumns(l.Workload), fmt.Sprintf("kafka_format = 'AvroConfluent', format_avro_schema_registry_url = '%s'", registry.URL), "SELECT *"
	}
	return l
}

func (b *bench) protobufLoad() *load {
	protobuf := workload.Protobuf()
	schema := filepath.Join(testbed.TempDir(b.t), protobuf.SchemaFile)
	// The engine is given the well-known type's text, since it may not find that file.
	standalone := strings.NewReplacer(`import "google/protobuf/timestamp.proto";`, "message Timestamp { int64 seconds = 1; int32 nanos = 2; }",
		"google.protobuf.", "").Replace(protobuf.Schema)
	b.must(os.WriteFile(schema, []byte(protobuf.Schema), 0o600))

	l := b.jsonLoad(protobuf.Workload)
	l.settings, l.message = testbed.Settings{"FORMAT": protobuf.Name, "SCHEMA": schema + ":Access"}, protobuf.Append
	l.engine = func() (string, string, string) {
		var columns, picks []string
		for _, c := range l.Columns {
			column, pick := c.Name+" "+strings.Replace(c.Type, "LowCardinality(String)", "String", 1), c.Name
			if strings.HasPrefix(c.Type, "DateTime64") {
				column = c.Name + " Tuple(seconds Int64, nanos Int32)"
				pick = fmt.Sprintf("fromUnixTimestamp64Milli(queue.%[1]s.seconds * 1000 + intDiv(queue.%[1]s.nanos, 1000000), 'UTC') AS %[1]s", c.Name)
			}
			columns, picks = append(columns, column), append(picks, pick)
		}
		format := fmt.Sprintf("kafka_format = 'ProtobufSingle', format_schema_source = 'string', format_schema_message_name = 'Access', format_schema = '%s'", standalone)
		return strings.Join(columns, ", "), format, "SELECT " + strings.Join(picks, ", ")
	}
	return l
}
