// Package avro is the Avro format.
//
// Each schema is compiled once into a plan, which walks a message's bytes straight
// into the row writer. A message is read with the schema that wrote it, and must
// end where that schema does.
package avro

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"sluice/coerce"
	"sluice/coerce/schema"
)

// bareField names a message's one value, where it is no record.
const bareField = "value"

// Format is Avro, with one schema or with those of a registry. A container file brings
// its own, and is read either way.
type Format struct {
	fingerprint string
	plan        *plan
	plans       *schema.Cache[*plan]
	embedded    *embedded
}

// New returns the format for messages that were all written with one schema.
func New(s *schema.Schema) (*Format, error) {
	p, err := compile(s)
	if err != nil {
		return nil, err
	}
	return &Format{fingerprint: "avro schema=" + s.Hash(), plan: p, embedded: new(embedded)}, nil
}

// NewRegistered returns the format for messages that name their schema by its id.
func NewRegistered(source schema.Source) *Format {
	plans := schema.NewCache(source, schema.Avro, compile)
	return &Format{fingerprint: "avro " + plans.Fingerprint(), plans: plans, embedded: new(embedded)}
}

// NewSelfDescribing returns the format for messages that are all container files.
func NewSelfDescribing() *Format {
	return &Format{fingerprint: "avro containers", embedded: new(embedded)}
}

// Fingerprint implements coerce.Format.
func (f *Format) Fingerprint() string { return f.fingerprint }

// NewDecoder implements coerce.Format.
func (f *Format) NewDecoder([]string) coerce.Decoder {
	d := &decoder{format: f}
	if f.plans != nil {
		d.registered = schema.NewDecoder(f.plans, &d.reader)
	}
	return d
}

type decoder struct {
	format *Format
	// registered is nil without a registry.
	registered *schema.Decoder[*plan]
	reader     reader
}

func (d *decoder) Decode(record *coerce.Record, w *coerce.Writer) error {
	if file, ok := openContainer(record.Value); ok {
		return file.rows(d.format.embedded, w)
	}
	if d.registered != nil {
		return d.registered.Decode(record, w)
	}
	if d.format.plan == nil {
		return coerce.Rejectf(coerce.Malformed, "the message is no Avro container file, so SLUICE_SCHEMA_REGISTRY_URL or SLUICE_SCHEMA must say where its schema is")
	}
	err := d.reader.Value(d.format.plan, schema.Framed{Body: record.Value}, w)
	if d.reader.problem == "" {
		return err
	}
	hint := "check that SLUICE_SCHEMA is the very schema that wrote it"
	switch {
	case bytes.HasPrefix(record.Value, []byte(containerMagic)):
		hint = "it starts as an Avro container file does, but has no whole header"
	case bytes.HasPrefix(record.Value, []byte{0xc3, 0x01}):
		hint = "it looks like Avro's single-object encoding, but a message must be one bare datum"
	case bytes.HasPrefix(record.Value, []byte{0, 0}):
		hint = "if it starts with the registry's prefix, set SLUICE_SCHEMA_REGISTRY_URL in place of SLUICE_SCHEMA"
	}
	return coerce.Rejectf(coerce.Malformed, "%v; %s", err, hint)
}

// DecodeKey implements coerce.KeyDecoder. Only a registry knows a key's schema.
func (d *decoder) DecodeKey(record *coerce.Record, w *coerce.Writer) error {
	if d.registered == nil {
		return nil
	}
	return d.registered.DecodeKey(record, w)
}

// Value implements schema.Reader.
func (r *reader) Value(p *plan, framed schema.Framed, w *coerce.Writer) error {
	*r = reader{data: framed.Body}
	r.datum(r.unsized(p, framed.Kind), true, w)
	return r.finish()
}

// Key implements schema.Reader.
func (r *reader) Key(p *plan, framed schema.Framed, w *coerce.Writer) error {
	*r = reader{data: framed.Body, isKey: true}
	p = r.branch(r.unsized(p, framed.Kind))
	if p != nil {
		r.row(p, true, w)
	}
	return r.finish()
}

// unsized gives a plan for a message that is only bytes. Confluent's serializers write
// those with no length, though the older ones outside Java wrote one.
func (r *reader) unsized(p *plan, kind schema.Kind) *plan {
	if p.name != "bytes" || kind != schema.Confluent {
		return p
	}
	if size, n := binary.Varint(r.data); n > 0 && size == int64(len(r.data)-n) {
		return p
	}
	whole := *p
	whole.size = len(r.data)
	return &whole
}

// datum writes the rows of one value of a schema. An array of records gives a row for
// each, and a null gives none. Last says that the data must end with it.
func (r *reader) datum(p *plan, last bool, w *coerce.Writer) {
	switch p = r.branch(p); {
	case p == nil || p.op == opNull:
	case p.op == opArray && p.parts[0].op == opRecord:
		record := p.parts[0]
		for n := r.block(record.weightless); n > 0; n = r.block(record.weightless) {
			for ; n > 0 && !r.failed; n-- {
				r.row(record, false, w)
			}
		}
	default:
		r.row(p, last, w)
	}
}

// row stores a last row only after the data's end was checked: bytes that were read
// with the wrong schema are then reported as that, and not as a bad value.
func (r *reader) row(p *plan, last bool, w *coerce.Writer) {
	w.SchemaName(p.name)
	w.Declare(p.row)
	w.BeginRow()
	switch {
	case p.op == opRecord:
		r.fields(p, w)
	case p.op == opMap:
		r.items(p, w)
	case r.isKey:
		w.Key("")
		r.value(p, w)
	default:
		w.Key(bareField)
		r.value(p, w)
	}
	if !r.failed && (!last || r.left() == 0) {
		r.check(w.EndRow())
	}
}

func (r *reader) finish() error {
	if r.left() > 0 {
		r.fail("it goes on after the schema's last field")
	}
	if r.problem == "" {
		return r.err
	}
	where := fmt.Sprintf("byte %d of %d", r.failedAt, len(r.data))
	if r.field != "" {
		where += fmt.Sprintf(", in the field %q", r.field)
	}
	return coerce.Rejectf(coerce.Malformed, "the message does not fit its Avro schema: %s (%s)", r.problem, where)
}
