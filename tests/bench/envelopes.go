package main

import (
	"fmt"
	"slices"
	"strings"

	"sluice/coerce"
	"sluice/tests/testbed"
	"sluice/tests/workload"
)

// changesLoad is Debezium's envelope, with schemas. Its messages are large, so it has fewer.
func (b *bench) changesLoad() *load {
	l := b.jsonLoad(workload.Changes())
	l.records, l.settings = l.records/2, testbed.Settings{"ENVELOPE": "debezium", "COLUMN_PATHS": "lsn=_source.lsn"}
	l.engine = func() (string, string, string) {
		tuple, picks := tupleOf(workload.Main(), "t.after")
		return "raw String", rawBlob, fmt.Sprintf("WITH JSONExtract(raw, 'payload', 'Tuple(after %s, source Tuple(lsn Int64), op String)') AS t "+
			"SELECT %s, t.op AS _op, t.source.lsn AS lsn", tuple, picks)
	}
	return l
}

// logsSchema is as much of OTLP as the workload uses.
const logsSchema = `syntax = "proto3";
message Value { string string_value = 1; }
message Pair { string key = 1; Value value = 2; }
message Resource { repeated Pair attributes = 1; }
message Scope { string name = 1; }
message Record { fixed64 nanos = 1; uint32 severity = 2; string level = 3; Value body = 5; repeated Pair attributes = 6; bytes trace = 9; bytes span = 10; }
message ScopeLogs { Scope scope = 1; repeated Record records = 2; }
message ResourceLogs { Resource resource = 1; repeated ScopeLogs scopes = 2; }
message Logs { repeated ResourceLogs resources = 1; }`

// logsLoad is OTLP logs in Protobuf. Each log record counts as a record.
func (b *bench) logsLoad() *load {
	l := b.jsonLoad(workload.Logs())
	l.message, l.rowsEach = workload.AppendLogs, workload.LogsPerMessage
	l.settings = testbed.Settings{"FORMAT": "protobuf", "ENVELOPE": "otlp-logs", "COLUMN_PATHS": "ts=Timestamp"}
	l.engine = func() (string, string, string) {
		const value, pairs = "Tuple(string_value String)", "attributes Array(Tuple(key String, value Tuple(string_value String)))"
		columns := "resources Array(Tuple(resource Tuple(" + pairs + "), scopes Array(Tuple(scope Tuple(name String), records Array(" +
			"Tuple(nanos UInt64, severity UInt8, level String, body " + value + ", " + pairs + ", trace String, span String))))))"
		format := fmt.Sprintf("kafka_format = 'ProtobufSingle', format_schema_source = 'string', format_schema_message_name = 'Logs', format_schema = '%s'", logsSchema)
		return columns, format, `SELECT fromUnixTimestamp64Nano(toInt64(r.nanos), 'UTC') AS ts, lower(hex(r.trace)) AS TraceId, lower(hex(r.span)) AS SpanId,
			r.level AS SeverityText, r.severity AS SeverityNumber, ServiceName, r.body.string_value AS Body, ResourceAttributes, s.scope.name AS ScopeName,
			mapFromArrays(r.attributes.key, r.attributes.value.string_value) AS LogAttributes
			FROM (SELECT mapFromArrays(g.resource.attributes.key, g.resource.attributes.value.string_value) AS ResourceAttributes,
				ResourceAttributes['service.name'] AS ServiceName, g.scopes AS scopes FROM queue ARRAY JOIN resources AS g)
			ARRAY JOIN scopes AS s ARRAY JOIN s.records AS r`
	}
	return l
}

// viewLoad is the main workload in a table with the position columns, and a view that sums it.
func (b *bench) viewLoad() *load {
	l := b.jsonLoad(workload.Main())
	l.Name, l.Columns = "view", slices.Concat(l.Columns, []coerce.Column{
		{Name: "_topic", Type: "LowCardinality(String)"}, {Name: "_partition", Type: "Int32"}, {Name: "_offset", Type: "Int64"},
		{Name: "_row", Type: "UInt32"}, {Name: "_batch", Type: "UInt64"},
	})
	l.more = []string{
		"CREATE TABLE minutes (minute DateTime, service LowCardinality(String), requests UInt64, bytes Int64) ENGINE = SummingMergeTree " +
			"ORDER BY (service, minute) SETTINGS non_replicated_deduplication_window = 10000",
		"CREATE MATERIALIZED VIEW to_minutes TO minutes AS SELECT toStartOfMinute(ts) AS minute, service, count() AS requests, sum(bytes) AS bytes " +
			"FROM events GROUP BY minute, service",
	}
	l.engine = func() (string, string, string) {
		columns, format, query := extractJSON(workload.Main())
		return columns, format, strings.Replace(query, "SELECT ", "SELECT _topic, _partition, _offset, ", 1)
	}
	return l
}
