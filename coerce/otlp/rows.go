package otlp

import (
	"encoding/hex"
	"math"
	"slices"
	"time"

	"sluice/coerce/internal/value"
)

// The exporter's words for a span's kind and status, by number.
var (
	spanKinds   = []string{"Unspecified", "Internal", "Server", "Client", "Producer", "Consumer"}
	statusCodes = []string{"Unset", "Ok", "Error"}
)

// item holds the last of each field of a log record, a span, an event or a link, by its number.
type item struct {
	bits       [17]uint64
	bytes      [17][]byte
	attributes []attribute
}

func (d *decoder) readItem(raw []byte, of *message) (it item) {
	from := len(d.attributes)
	for c := d.walk(raw, of); c.next(); {
		it.bits[c.number], it.bytes[c.number] = c.bits, c.bytes
		if of.fields[c.number].of == keyValueType {
			d.push(c.bytes)
		}
	}
	it.attributes = d.spelled(from)
	return it
}

func (d *decoder) writeLog(raw []byte) {
	const timestamp, severityNumber, severityText, body, flags, traceID, spanID, observed, eventName = 1, 2, 3, 5, 8, 9, 10, 11, 12
	log := d.readItem(raw, logType)
	if log.bits[timestamp] == 0 {
		log.bits[timestamp] = log.bits[observed]
	}
	d.writeTime(log.bits[timestamp])
	d.writeID("TraceId", log.bytes[traceID])
	d.writeID("SpanId", log.bytes[spanID])
	// The higher bits are reserved, and no part of W3C's flags.
	d.writeInt("TraceFlags", int64(uint8(log.bits[flags])))
	d.writeText("SeverityText", log.bytes[severityText])
	d.writeInt("SeverityNumber", int64(log.bits[severityNumber]))
	d.writeText("Body", d.spell(d.anyValue(log.bytes[body])))
	d.writeSources()
	d.writeText("ResourceSchemaUrl", d.resource.schemaURL)
	d.writeText("ScopeSchemaUrl", d.scope.schemaURL)
	d.writeAttributes("ScopeAttributes", d.scope.attributes)
	d.writeKeys("ScopeAttributesKeys", &d.scope)
	d.writeAttributes("LogAttributes", log.attributes)
	d.writeKeys("LogAttributesKeys", &source{attributes: log.attributes})
	// Older tables lack the column, and most records the name.
	if len(log.bytes[eventName]) > 0 || slices.Contains(d.fields, "EventName") {
		d.writeText("EventName", log.bytes[eventName])
	}
}

func (d *decoder) writeSpan(raw []byte) {
	const traceID, spanID, traceState, parentID, name, kind, start, end, events, links, status = 1, 2, 3, 4, 5, 6, 7, 8, 11, 13, 15
	span := d.readItem(raw, spanType)
	d.writeTime(span.bits[start])
	d.writeID("TraceId", span.bytes[traceID])
	d.writeID("SpanId", span.bytes[spanID])
	d.writeID("ParentSpanId", span.bytes[parentID])
	d.writeText("TraceState", span.bytes[traceState])
	d.writeText("SpanName", span.bytes[name])
	d.writeEnum("SpanKind", spanKinds, span.bits[kind])
	d.writeSources()
	d.writeAttributes("SpanAttributes", span.attributes)
	d.writeKeys("SpanAttributesKeys", &source{attributes: span.attributes})
	d.writeDuration(span.bits[start], span.bits[end])
	outcome := d.readItem(span.bytes[status], statusType)
	d.writeText("StatusMessage", outcome.bytes[2])
	d.writeEnum("StatusCode", statusCodes, outcome.bits[3])
	d.writeNested("Events", raw, events, func(event item) {
		d.writeTime(event.bits[1])
		d.writeText("Name", event.bytes[2])
	})
	d.writeNested("Links", raw, links, func(link item) {
		d.writeID("TraceId", link.bytes[traceID])
		d.writeID("SpanId", link.bytes[spanID])
		d.writeText("TraceState", link.bytes[traceState])
	})
}

func (d *decoder) writeSources() {
	d.writeText("ServiceName", d.resource.name)
	d.writeAttributes("ResourceAttributes", d.resource.attributes)
	d.writeKeys("ResourceAttributesKeys", &d.resource)
	d.writeText("ScopeName", d.scope.name)
	d.writeText("ScopeVersion", d.scope.version)
}

// writeNested writes a span's events or links, each with its attributes.
func (d *decoder) writeNested(name string, span []byte, number int, write func(item)) {
	if !d.begin(name, d.w.BeginArray) {
		return
	}
	for c := d.walkAgain(span, spanType); c.nextOf(number) && d.begin("", d.w.BeginObject); d.w.End() {
		it := d.readItem(c.bytes, spanType.fields[number].of)
		write(it)
		d.writeAttributes("Attributes", it.attributes)
	}
	d.w.End()
}

// begin opens an array, an object or a map. After a failure the row is left as it is.
func (d *decoder) begin(name string, open func() error) bool {
	if d.err == nil {
		d.w.Key(name)
		d.fail(open())
	}
	return d.err == nil
}

// writeAttributes gives a Map column each value's text, and a JSON column its type.
func (d *decoder) writeAttributes(name string, set []attribute) {
	if !d.begin(name, d.w.BeginMap) {
		return
	}
	for i := range set {
		a := &set[i]
		d.w.KeyBytes(a.key)
		switch a.number {
		case noValue:
			d.w.Null()
		case stringValue, bytesValue:
			d.w.String(a.text)
		default:
			d.w.Cell(a.text)
		}
	}
	d.w.End()
}

// writeKeys lists the paths of some attributes, for the exporter's tables with JSON columns.
func (d *decoder) writeKeys(name string, of *source) {
	if !slices.Contains(d.fields, name) || !d.begin(name, d.w.BeginArray) {
		return
	}
	if of.paths == nil {
		unknown := d.unknown
		d.path, of.paths = 0, []string{}
		for _, a := range of.attributes {
			of.paths = d.paths(of.paths, "", a)
		}
		d.unknown = unknown // They were counted as the values were spelled.
		slices.Sort(of.paths)
		of.paths = slices.Compact(of.paths)
	}
	for _, path := range of.paths {
		d.w.String(value.Raw(path))
	}
	d.w.End()
}

func (d *decoder) writeText(name string, text []byte) {
	d.w.Key(name)
	d.w.String(text)
}

func (d *decoder) writeInt(name string, n int64) {
	d.w.Key(name)
	d.w.Int(n)
}

// writeID writes an id in hex. One of zeros is no id.
func (d *decoder) writeID(name string, id []byte) {
	start := len(d.text)
	if slices.ContainsFunc(id, func(b byte) bool { return b != 0 }) {
		d.text = hex.AppendEncode(d.text, id)
	}
	d.writeText(name, d.text[start:])
}

func (d *decoder) writeTime(nanos uint64) {
	const second = uint64(time.Second)
	d.w.Key("Timestamp")
	d.w.Instant(int64(nanos/second), int64(nanos%second))
}

// writeDuration keeps the sign of a span that ends before it starts, where the exporter stores some 584 years.
func (d *decoder) writeDuration(start, end uint64) {
	d.w.Key("Duration")
	if end < start {
		d.w.Int(-int64(min(start-end, math.MaxInt64)))
		return
	}
	d.w.Uint(end - start)
}

// writeEnum gives a number that has no word the empty one, as the exporter does.
func (d *decoder) writeEnum(name string, words []string, number uint64) {
	word := ""
	if number < uint64(len(words)) {
		word = words[number]
	}
	d.w.Key(name)
	d.w.Enum(word, int64(number))
}
