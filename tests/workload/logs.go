package workload

import (
	"math/rand/v2"

	"google.golang.org/protobuf/encoding/protowire"

	"sluice/coerce"
)

// LogsPerMessage is how many log records each of AppendLogs's messages holds.
const LogsPerMessage = 100

// Logs is a table for AppendLogs's messages.
func Logs() Workload {
	return Workload{
		Name: "otlp", OrderBy: "(ServiceName, ts)", Options: coerce.Options{Paths: coerce.ByColumn{"ts": "Timestamp"}},
		Columns: columns(`
			ts DateTime64(9, 'UTC')
			TraceId String
			SpanId String
			SeverityText LowCardinality(String)
			SeverityNumber UInt8
			ServiceName LowCardinality(String)
			Body String
			ResourceAttributes Map(LowCardinality(String), String)
			ScopeName String
			LogAttributes Map(LowCardinality(String), String)`),
	}
}

// AppendLogs appends OTLP logs in Protobuf: one resource with six attributes, and records with six each.
func AppendLogs(dst []byte, n int) []byte {
	m := message{Rand: rand.New(rand.NewPCG(seed, uint64(n)))}
	resource := attributes(nil, 1, "cloud.region", m.pick("eu-west-1", "us-east-1"), "deployment.environment", "prod", "host.name", "web-"+m.below(200),
		"k8s.pod.name", "pod-"+m.hex(10), "service.name", m.pick("checkout", "search", "catalog", "auth"), "service.version", "2."+m.below(6))
	scope := nest(nil, 1, nest(nil, 1, []byte("example.com/http")))
	for i := range LogsPerMessage {
		nanos := uint64(startMs+n*LogsPerMessage+i) * 1e6
		record := protowire.AppendFixed64(protowire.AppendTag(nil, 1, protowire.Fixed64Type), nanos)
		level := m.IntN(3)
		record = protowire.AppendVarint(protowire.AppendTag(record, 2, protowire.VarintType), uint64(9+4*level))
		record = nest(record, 3, []byte([]string{"INFO", "WARN", "ERROR"}[level]))
		record = nest(record, 5, nest(nil, 1, []byte("upstream pool-"+m.below(20)+" answered request "+m.uuid()+" after "+m.below(4)+" retries")))
		record = attributes(record, 6, "client.address", "10.0."+m.below(256)+"."+m.below(256), "http.request.method", m.pick("GET", "POST"),
			"http.response.status_code", m.pick("200", "404"), "url.path", "/v1/items/"+m.below(100000), "url.scheme", "https", "user.id", "u"+m.below(1000000))
		scope = nest(scope, 2, nest(nest(record, 9, []byte(m.hex(16))), 10, []byte(m.hex(8))))
	}
	return nest(dst, 1, nest(nest(nil, 1, resource), 2, scope))
}

func nest(dst []byte, number protowire.Number, inner []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(dst, number, protowire.BytesType), inner)
}

// attributes takes keys and their texts in turn.
func attributes(dst []byte, number protowire.Number, pairs ...string) []byte {
	for i := 0; i < len(pairs); i += 2 {
		dst = nest(dst, number, nest(nest(nil, 1, []byte(pairs[i])), 2, nest(nil, 1, []byte(pairs[i+1]))))
	}
	return dst
}
