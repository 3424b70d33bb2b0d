// Package avro is the Avro format.
//
// Each schema is compiled once into a plan, which walks a message's bytes straight
// into the row writer. A message is read with the schema that wrote it, and must
// end where that schema does.
package avro

import (
	"bytes"
	"fmt"

	"sluice/coerce"
	"sluice/coerce/schema"
)

// Format is Avro, with one schema or with those of a registry.
type Format struct {
	fingerprint string
	plan        *plan
	plans       *schema.Cache[*plan]
}

// New returns the format for messages that were all written with one schema.
func New(s *schema.Schema) (*Format, error) {
	p, err := compile(s)
	if err != nil {
		return nil, err
	}
	return &Format{fingerprint: "avro schema=" + s.Hash(), plan: p}, nil
}

// NewRegistered returns the format for messages that name their schema by its id.
func NewRegistered(source schema.Source) *Format {
	return &Format{fingerprint: "avro registry", plans: schema.NewCache(source, schema.Avro, compile)}
}

// Fingerprint implements coerce.Format.
func (f *Format) Fingerprint() string { return f.fingerprint }

// NewDecoder implements coerce.Format.
func (f *Format) NewDecoder([]string) coerce.Decoder {
	if f.plans != nil {
		return schema.NewDecoder(f.plans, &reader{})
	}
	return &decoder{plan: f.plan}
}

// decoder reads messages that have no prefix.
type decoder struct {
	plan   *plan
	reader reader
}

func (d *decoder) Decode(record *coerce.Record, w *coerce.Writer) error {
	err := d.reader.Value(d.plan, schema.Framed{Body: record.Value}, w)
	if d.reader.problem == "" {
		return err
	}
	hint := "check that SLUICE_SCHEMA is the very schema that wrote it"
	switch {
	case bytes.HasPrefix(record.Value, []byte("Obj\x01")):
		hint = "it looks like an Avro container file, but a message must be one bare datum"
	case bytes.HasPrefix(record.Value, []byte{0xc3, 0x01}):
		hint = "it looks like Avro's single-object encoding, but a message must be one bare datum"
	case bytes.HasPrefix(record.Value, []byte{0, 0}):
		hint = "if it starts with the registry's prefix, set SLUICE_SCHEMA_REGISTRY_URL in place of SLUICE_SCHEMA"
	}
	return coerce.Rejectf(coerce.Malformed, "%v; %s", err, hint)
}

// Value implements schema.Reader. An array of records gives a row for each, and a
// null gives none.
func (r *reader) Value(p *plan, framed schema.Framed, w *coerce.Writer) error {
	*r = reader{data: framed.Body}
	switch p = r.branch(p); {
	case p == nil || p.op == opNull:
	case p.op == opArray && p.parts[0].op == opRecord:
		record := p.parts[0]
		for n := r.block(record.weightless); n > 0; n = r.block(record.weightless) {
			for ; n > 0 && !r.failed; n-- {
				if r.row(record, w); !r.failed {
					r.check(w.EndRow())
				}
			}
		}
	default:
		return r.onlyRow(p, w)
	}
	return r.finish()
}

// Key implements schema.Reader.
func (r *reader) Key(p *plan, framed schema.Framed, w *coerce.Writer) error {
	*r = reader{data: framed.Body}
	switch p = r.branch(p); {
	case p == nil:
		return r.finish()
	case p.op != opRecord:
		return nil
	}
	return r.onlyRow(p, w)
}

// onlyRow stores its row after the message's end was checked: bytes that were read
// with the wrong schema are then reported as that, and not as a bad value.
func (r *reader) onlyRow(p *plan, w *coerce.Writer) error {
	r.row(p, w)
	if err := r.finish(); err != nil {
		return err
	}
	return w.EndRow()
}

func (r *reader) row(p *plan, w *coerce.Writer) {
	w.BeginRow()
	switch p.op {
	case opRecord:
		r.fields(p, w)
	case opMap:
		r.items(p, w)
	default:
		w.Key("value")
		r.value(p, w)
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
