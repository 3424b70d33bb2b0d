package clickhouse

import (
	"fmt"
	"strings"

	"sluice/coerce"
	"sluice/handler/preview"
	"sluice/infra/clickhouse/internal/quote"
)

// otlpDesign has the keys of the exporter's tables, and indexes for what Grafana and
// HyperDX search by, of kinds that every supported release has.
func otlpDesign(p *preview.Proposal, shared bool) design {
	var lines []string
	for _, c := range p.Columns {
		codec := "ZSTD(1)"
		if c.Name == p.Time || c.Name == "_offset" {
			codec = "Delta, " + codec
		}
		lines = append(lines, declaration(c)+" CODEC("+codec+")")
	}
	own, order := "SpanAttributes", "ServiceName, SpanName, toDateTime(Timestamp)"
	if p.OTLP == coerce.OTLPLogs {
		own, order = "LogAttributes", "toStartOfFiveMinutes(Timestamp), ServiceName, Timestamp"
		// Grafana and HyperDX filter by this column, which the exporter's older tables stored.
		lines = append(lines, "`TimestampTime` DateTime ALIAS toDateTime(Timestamp)", "INDEX body lower(Body) TYPE tokenbf_v1(32768, 3, 0) GRANULARITY 8")
	} else {
		lines = append(lines, "INDEX duration Duration TYPE minmax")
	}
	lines = append(lines, "INDEX trace TraceId TYPE bloom_filter(0.001)")
	for _, column := range []string{"ResourceAttributes", own} {
		for _, part := range []string{"Keys", "Values"} {
			lines = append(lines, fmt.Sprintf("INDEX %s_%s map%[2]s(%[1]s) TYPE bloom_filter(0.01)", column, part))
		}
	}
	return design{
		columns: "(\n    " + strings.Join(lines, ",\n    ") + "\n)", family: "MergeTree",
		clauses: "PARTITION BY toDate(Timestamp)\nORDER BY (" + order + ")\nSETTINGS ttl_only_drop_parts = 1, " + windowSettings(shared),
	}
}

// traceLookup spells the table in which Grafana finds a trace's times by its id, and
// the view that fills it.
func traceLookup(traces quote.Table) string {
	named := func(suffix string) string {
		return tableOrBare(quote.Table{Database: traces.Database, Name: traces.Name + suffix})
	}
	return fmt.Sprintf(`

CREATE TABLE %[2]s (TraceId String CODEC(ZSTD(1)), Start DateTime, End DateTime)
ENGINE = MergeTree
PARTITION BY toDate(Start)
ORDER BY (TraceId, Start)
SETTINGS ttl_only_drop_parts = 1, %[4]s;

CREATE MATERIALIZED VIEW %[3]s TO %[2]s AS
SELECT TraceId, min(Timestamp) AS Start, max(Timestamp) AS End FROM %[1]s WHERE TraceId != '' GROUP BY TraceId;`,
		named(""), named("_trace_id_ts"), named("_trace_id_ts_mv"), windowSettings(false))
}

func tableOrBare(t quote.Table) string {
	if t.Database == "" {
		return Ident(t.Name)
	}
	return t.SQL()
}
