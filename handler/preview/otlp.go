package preview

import (
	"slices"

	"sluice/coerce"
)

// otlpProposal is the table of the Collector's ClickHouse exporter, which needs no sample.
func otlpProposal(envelope coerce.Envelope) *Proposal {
	const text, word, instant, attributes = "String", "LowCardinality(String)", "DateTime64(9)", "Map(LowCardinality(String), String)"
	array := func(of string) string { return "Array(" + of + ")" }
	name, columns := "otel_logs", [][2]string{
		{"Timestamp", instant}, {"TraceId", text}, {"SpanId", text}, {"TraceFlags", "UInt8"},
		{"SeverityText", word}, {"SeverityNumber", "UInt8"}, {"ServiceName", word}, {"Body", text},
		{"ResourceSchemaUrl", word}, {"ResourceAttributes", attributes},
		{"ScopeSchemaUrl", word}, {"ScopeName", text}, {"ScopeVersion", word}, {"ScopeAttributes", attributes},
		{"LogAttributes", attributes}, {"EventName", text},
	}
	if envelope == coerce.OTLPTraces {
		name, columns = "otel_traces", [][2]string{
			{"Timestamp", instant}, {"TraceId", text}, {"SpanId", text}, {"ParentSpanId", text}, {"TraceState", text},
			{"SpanName", word}, {"SpanKind", word}, {"ServiceName", word}, {"ResourceAttributes", attributes},
			{"ScopeName", text}, {"ScopeVersion", text}, {"SpanAttributes", attributes},
			{"Duration", "UInt64"}, {"StatusCode", word}, {"StatusMessage", text},
			{"Events.Timestamp", array(instant)}, {"Events.Name", array(word)}, {"Events.Attributes", array(attributes)},
			{"Links.TraceId", array(text)}, {"Links.SpanId", array(text)}, {"Links.TraceState", array(text)}, {"Links.Attributes", array(attributes)},
		}
	}
	proposal := &Proposal{Name: name, Time: "Timestamp", OTLP: envelope}
	for _, c := range columns {
		proposal.Columns = append(proposal.Columns, coerce.Column{Name: c[0], Type: c[1]})
	}
	proposal.Columns = slices.Concat(proposal.Columns, positionColumns())
	return proposal
}
