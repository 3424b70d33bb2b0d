// Package otlp reads OpenTelemetry's logs and traces, in Protobuf or JSON. Each log
// record or span is a row, with the fields that the Collector's ClickHouse exporter stores.
//
// It reads the wire form itself, since OpenTelemetry's library bounds neither the
// depth of a value nor the memory that a message takes.
package otlp

import (
	"fmt"

	"sluice/coerce"
	"sluice/coerce/internal/value"
)

// Format is one signal in one encoding.
type Format struct {
	// Traces says that messages hold spans, and not log records.
	Traces bool
	JSON   bool
}

// Fingerprint implements coerce.Format.
func (f Format) Fingerprint() string {
	return fmt.Sprintf("otlp rules=1 traces=%t json=%t", f.Traces, f.JSON)
}

// NewDecoder implements coerce.Format.
func (f Format) NewDecoder(fields []string) coerce.Decoder {
	return &decoder{Format: f, fields: fields}
}

const (
	// keptBytes is the most that a decoder keeps between messages.
	keptBytes = 4 << 20
	// mostRepeated bounds the text that a message's rows repeat from its resources and scopes.
	// The builder's own limit is lower, but sees only what a column takes.
	mostRepeated = 1 << 30
	// mostPathBytes bounds the paths of one set of attributes, which repeat their parents' keys.
	mostPathBytes = 4 << 20
)

type decoder struct {
	Format
	fields []string
	json   transcoder

	// The message in hand. Err is its first fault.
	w                       *coerce.Writer
	err                     error
	unknown, repeated, path int
	resource, scope         source
	// attributes and text are stacks: the resource's, then the scope's, then the row's.
	attributes []attribute
	text       []byte
}

// source is a resource or a scope. A resource's name is its service's.
type source struct {
	name, version, schemaURL []byte
	attributes               []attribute
	// size is that of its attributes' keys and texts.
	size int
	// paths are those of its attributes, once a row has needed them.
	paths []string
}

// Decode implements coerce.Decoder.
func (d *decoder) Decode(record *coerce.Record, w *coerce.Writer) error {
	d.w, d.err, d.unknown, d.repeated = w, nil, 0, 0
	request, raw := logsRequest, record.Value
	if d.Traces {
		request = tracesRequest
	}
	if d.JSON {
		d.json.d = d
		raw = d.json.transcode(raw, request)
	}
	items := 0
	for c := d.walk(raw, request); c.next(); {
		items += d.readResource(c.bytes, request.fields[1].of)
	}
	// Another signal, or a form from before OTLP 1.0, must not pass for an empty message.
	if items == 0 && d.unknown > 0 {
		d.malformed("it has unknown fields, and nothing under %s", request.fields[1].name)
	}
	w.Unknown(d.unknown)
	err := d.err
	if cap(d.text)+cap(d.json.room)+cap(d.json.out) > keptBytes {
		*d = decoder{Format: d.Format, fields: d.fields}
	}
	return err
}

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

func (d *decoder) malformed(format string, args ...any) {
	signal, encoding := "logs", "Protobuf"
	if d.Traces {
		signal = "traces"
	}
	if d.JSON {
		encoding = "JSON"
	}
	d.fail(coerce.Rejectf(coerce.Malformed, "the message is not OTLP %s in %s: %s; check SLUICE_ENVELOPE and SLUICE_FORMAT",
		signal, encoding, fmt.Sprintf(format, args...)))
}

// spend counts the bytes of a path, and is false past their limit.
func (d *decoder) spend(bytes int) bool {
	d.path += bytes + 1
	if d.path > mostPathBytes {
		d.fail(value.LimitError(fmt.Sprintf("the paths of a row's attributes take more than %d bytes, which is the limit", mostPathBytes)))
	}
	return d.err == nil
}

// readResource writes the rows of a ResourceLogs or a ResourceSpans, and counts them.
func (d *decoder) readResource(raw []byte, of *message) (items int) {
	d.attributes, d.text = d.attributes[:0], d.text[:0]
	d.resource = d.readSource(raw, of)
	for _, a := range d.resource.attributes {
		if string(a.key) == "service.name" {
			d.resource.name = a.text
			break
		}
	}
	scopes, mark := of.fields[2].of, d.mark()
	for c := d.walkAgain(raw, of); c.nextOf(2); d.rewind(mark) {
		d.scope = d.readSource(c.bytes, scopes)
		items += d.readItems(c.bytes, scopes)
	}
	return items
}

// readSource reads what stands beside the scopes of a resource, or the items of a scope.
func (d *decoder) readSource(raw []byte, of *message) (s source) {
	from, inner := len(d.attributes), of.fields[1].of
	for c := d.walk(raw, of); c.next(); {
		if c.number == 3 {
			s.schemaURL = c.bytes
		}
		for f := d.walk(c.bytes, inner); c.number == 1 && f.next(); {
			switch inner.fields[f.number].name {
			case "name":
				s.name = f.bytes
			case "version":
				s.version = f.bytes
			case "attributes":
				d.push(f.bytes)
			}
		}
	}
	s.attributes, s.size = d.spelled(from), len(s.name)+len(s.version)+len(s.schemaURL)
	for _, a := range s.attributes {
		s.size += len(a.key) + len(a.text)
	}
	return s
}

func (d *decoder) readItems(raw []byte, of *message) (items int) {
	mark := d.mark()
	for c := d.walkAgain(raw, of); c.nextOf(2); d.rewind(mark) {
		d.w.BeginRow()
		if d.Traces {
			d.writeSpan(c.bytes)
		} else {
			d.writeLog(c.bytes)
		}
		d.repeated += d.resource.size + d.scope.size
		if d.repeated > mostRepeated {
			d.fail(value.LimitError(fmt.Sprintf("the message's rows repeat more than %d bytes of their resources and scopes, which is the limit", mostRepeated)))
		}
		if d.err == nil {
			d.fail(d.w.EndRow())
		}
		items++
	}
	return items
}

// mark is the height of the decoder's stacks.
type mark struct{ attributes, text int }

func (d *decoder) mark() mark { return mark{len(d.attributes), len(d.text)} }

func (d *decoder) rewind(m mark) { d.attributes, d.text = d.attributes[:m.attributes], d.text[:m.text] }
