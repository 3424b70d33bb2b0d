// Record writes the files in the folder above: messages from OpenTelemetry's own library,
// and the columns and rows that the Collector's ClickHouse exporter makes of them.
// It is a module of its own, so that the product depends on neither.
//
//	go mod tidy && TESTBED_CLICKHOUSE=NATIVE_ADDR,HTTP_ADDR go run .
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"math"
	"net/http"
	"os"
	"strings"

	"github.com/open-telemetry/opentelemetry-collector-contrib/exporter/clickhouseexporter"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/exporter/exporterhelper"
	"go.opentelemetry.io/collector/exporter/exportertest"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

const began = pcommon.Timestamp(1935817689123456789)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// everyKind puts attributes of each type, out of order.
func everyKind(m pcommon.Map) {
	m.PutStr("http.route", "/orders/{id}")
	m.PutInt("http.status_code", 503)
	m.PutStr("digits", "007")
	m.PutStr("looks.like.json", `{"b": 1}`)
	m.PutStr("blank", "")
	m.PutStr("ключ", "naïve 😀")
	m.PutInt("least", math.MinInt64)
	m.PutInt("zero", 0)
	m.PutBool("retried", false)
	m.PutBool("cached", true)
	for i, f := range []float64{0, 2, -0.25, 1e-7, 1.5e-12, 1e21, 1e15, math.MaxFloat64} {
		m.PutDouble(fmt.Sprint("double", i), f)
	}
	m.PutEmptyBytes("bytes").FromRaw([]byte{0, 255, 254, 1})
	m.PutEmpty("none")
	m.PutEmptySlice("no.items")
	m.PutEmptyMap("no.members")
	check(m.PutEmptySlice("tags").FromRaw([]any{"a", "b"}))
	check(m.PutEmptySlice("mixed").FromRaw([]any{1, 2.5, "x", nil, true, []byte("hi"), []any{1e-9}}))
	nested := m.PutEmptyMap("nested")
	nested.PutStr("z", "<a href=\"x\">&\\\r\n\t\b\f\x01\x7f\u2028é")
	nested.PutEmptyMap("a").PutInt("depth", 2)
}

func resource(r pcommon.Resource, service string) {
	r.Attributes().PutStr("service.name", service)
	r.Attributes().PutStr("k8s.pod.name", service+"-0")
	r.Attributes().PutInt("process.pid", 7)
	r.SetDroppedAttributesCount(1)
}

func scope(s pcommon.InstrumentationScope, name string) {
	s.SetName(name)
	s.SetVersion("1.2.3")
	s.Attributes().PutStr("origin", name)
}

func logs() plog.Logs {
	all, at := plog.NewLogs(), began
	for _, service := range []string{"checkout", "billing"} {
		r := all.ResourceLogs().AppendEmpty()
		resource(r.Resource(), service)
		r.SetSchemaUrl("https://example.com/resource/" + service)
		for _, name := range []string{"http", "db"} {
			s := r.ScopeLogs().AppendEmpty()
			scope(s.Scope(), name)
			s.SetSchemaUrl("https://example.com/scope/" + name)
			record := s.LogRecords().AppendEmpty()
			at++
			record.SetTimestamp(at)
			record.SetObservedTimestamp(at + 1e9)
			record.SetSeverityNumber(plog.SeverityNumberError2)
			record.SetSeverityText("ERROR")
			record.Body().SetStr("the order failed\nfor " + service)
			record.SetTraceID([16]byte{0, 0xab, 15: byte(at)})
			record.SetSpanID([8]byte{0xcd, 7: byte(at)})
			record.SetFlags(0x101)
			record.SetEventName("order.failed")
			record.Attributes().PutStr("in", name)
		}
	}
	// No resource and no scope, only the time of observation, and a body of each kind.
	bare, bodies := all.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords(), pcommon.NewMap()
	everyKind(bodies)
	bodies.PutDouble("nan", math.NaN())
	bodies.PutDouble("infinite", math.Inf(-1))
	for _, body := range bodies.All() {
		at++
		record := bare.AppendEmpty()
		record.SetObservedTimestamp(at)
		body.CopyTo(record.Body())
	}
	everyKind(bare.At(0).Attributes())
	return all
}

func traces() ptrace.Traces {
	all, at := ptrace.NewTraces(), began
	for _, service := range []string{"checkout", "billing"} {
		r := all.ResourceSpans().AppendEmpty()
		resource(r.Resource(), service)
		s := r.ScopeSpans().AppendEmpty()
		scope(s.Scope(), "http")
		for i := range 6 {
			at += 1e9
			span := s.Spans().AppendEmpty()
			span.SetTraceID([16]byte{0xfe, 15: service[0]})
			span.SetSpanID([8]byte{7: byte(i + 1)})
			span.SetParentSpanID([8]byte{7: byte(i)})
			span.SetName(fmt.Sprint("GET /", i))
			span.SetKind(ptrace.SpanKind(i))
			span.SetFlags(0x301)
			span.SetStartTimestamp(at)
			span.SetEndTimestamp(at + pcommon.Timestamp(i*1234567))
			span.Status().SetCode(ptrace.StatusCode(i % 3))
			span.Status().SetMessage(strings.Repeat("no", i%3))
			span.TraceState().FromRaw(strings.Repeat("k=v", i%2))
			for j := range i % 3 {
				event, link := span.Events().AppendEmpty(), span.Links().AppendEmpty()
				event.SetTimestamp(at + pcommon.Timestamp(j))
				event.SetName(fmt.Sprint("retry ", j))
				link.SetTraceID([16]byte{byte(j)})
				link.SetSpanID([8]byte{byte(i), 1})
				if j == 1 {
					event.Attributes().PutInt("try", int64(i))
					event.Attributes().PutStr("exception.type", "Timeout")
					link.TraceState().FromRaw("a=b")
					link.Attributes().PutBool("sampled", true)
				}
			}
		}
	}
	everyKind(all.ResourceSpans().At(0).ScopeSpans().At(0).Spans().At(1).Attributes())
	bare := all.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans().AppendEmpty()
	bare.SetStartTimestamp(began)
	bare.SetEndTimestamp(began)
	return all
}

func main() {
	native, web, _ := strings.Cut(os.Getenv("TESTBED_CLICKHOUSE"), ",")
	query := func(sql string) []byte {
		reply := must(http.Post("http://"+web+"/?session_timezone=UTC", "text/plain", strings.NewReader(sql)))
		defer reply.Body.Close()
		body := must(io.ReadAll(reply.Body))
		if reply.StatusCode != http.StatusOK {
			log.Fatalf("%s: %s", sql, body)
		}
		return body
	}
	save := func(name string, data []byte) { check(os.WriteFile("../"+name, data, 0o644)) }
	save("logs.protobuf", must(new(plog.ProtoMarshaler).MarshalLogs(logs())))
	save("logs.json", must(new(plog.JSONMarshaler).MarshalLogs(logs())))
	save("traces.protobuf", must(new(ptrace.ProtoMarshaler).MarshalTraces(traces())))
	save("traces.json", must(new(ptrace.JSONMarshaler).MarshalTraces(traces())))

	ctx, factory := context.Background(), clickhouseexporter.NewFactory()
	for _, attributes := range []string{"map", "json"} {
		config := factory.CreateDefaultConfig().(*clickhouseexporter.Config)
		config.Endpoint, config.Database, config.JSON = "tcp://"+native, "exporter_"+attributes, attributes == "json"
		config.QueueSettings, config.BackOffConfig.Enabled = configoptional.None[exporterhelper.QueueBatchConfig](), false
		query("DROP DATABASE IF EXISTS " + config.Database + " SYNC")
		forLogs := must(factory.CreateLogs(ctx, exportertest.NewNopSettings(factory.Type()), config))
		check(forLogs.Start(ctx, componenttest.NewNopHost()))
		check(forLogs.ConsumeLogs(ctx, logs()))
		forTraces := must(factory.CreateTraces(ctx, exportertest.NewNopSettings(factory.Type()), config))
		check(forTraces.Start(ctx, componenttest.NewNopHost()))
		check(forTraces.ConsumeTraces(ctx, traces()))

		for _, signal := range []string{"logs", "traces"} {
			from := " FROM " + config.Database + ".otel_" + signal
			save(signal+"."+attributes+".rows", query("SELECT *"+from+" ORDER BY Timestamp FORMAT TSVWithNamesAndTypes"))
		}
	}
	save("traces.lookup.rows", query("SELECT * FROM exporter_map.otel_traces_trace_id_ts ORDER BY TraceId FORMAT TSVWithNamesAndTypes"))
}
