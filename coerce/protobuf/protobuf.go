// Package protobuf is the Protobuf format.
//
// Each schema is compiled once into a plan, which walks a message's bytes straight
// into the row writer. What the Protobuf libraries would drop or cut short in
// silence rejects the message here.
package protobuf

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"

	"sluice/coerce"
	"sluice/coerce/schema"
)

// Framing says how several messages lie in one record.
type Framing string

// The framings.
const (
	Unframed Framing = "none"
	Varint   Framing = "varint"
	Fixed64  Framing = "fixed64"
)

// Options are the settings of Protobuf. The zero value is the defaults.
type Options struct {
	Framing Framing `envconfig:"PROTOBUF_FRAMING" default:"none" oneof:"none,varint,fixed64" desc:"The length before each Protobuf message, where a record holds several: a varint, or 8 bytes in either byte order. With none, a record is one message."`
	Indexes Indexes `envconfig:"PROTOBUF_INDEXES" default:"auto" oneof:"auto,java,go" desc:"How the producer numbers a type that is declared inside a message with a map: java leaves the map out, and go counts it. With auto, the bytes decide; where they fit both, it is go."`
}

// Format is Protobuf, with one type of message or with those of a registry.
type Format struct {
	fingerprint string
	framing     Framing
	indexes     Indexes
	message     *message
	files       *schema.Cache[*file]
}

// New returns the format for messages of one type. Its name may be empty where
// the schema has only one.
func New(s *schema.Schema, name string, options Options) (*Format, error) {
	f, err := compile(s)
	if err != nil {
		return nil, err
	}
	m, err := f.find(name)
	if err != nil {
		return nil, err
	}
	return &Format{fingerprint: fmt.Sprintf("schema=%s message=%s", s.Hash(), m.name), framing: cmp.Or(options.Framing, Unframed), message: m}, nil
}

// NewRegistered returns the format for messages that name their schema by its id.
func NewRegistered(source schema.Source, options Options) *Format {
	f := &Format{framing: cmp.Or(options.Framing, Unframed), indexes: cmp.Or(options.Indexes, AutoIndexes), files: schema.NewCache(source, schema.Protobuf, compile)}
	f.fingerprint = f.files.Fingerprint()
	if f.indexes != AutoIndexes {
		f.fingerprint += " indexes=" + string(f.indexes)
	}
	return f
}

// Fingerprint implements coerce.Format.
func (f *Format) Fingerprint() string {
	return fmt.Sprintf("protobuf %s framing=%s", f.fingerprint, f.framing)
}

// NewDecoder implements coerce.Format.
func (f *Format) NewDecoder([]string) coerce.Decoder {
	r := &reader{framing: f.framing, indexes: f.indexes}
	if f.files != nil {
		return schema.NewDecoder(f.files, r)
	}
	return decoder{f.message, r}
}

// decoder reads messages that have no prefix.
type decoder struct {
	message *message
	reader  *reader
}

func (d decoder) Decode(record *coerce.Record, w *coerce.Writer) error {
	if _, _, found := schema.CutID(record.Value); found && d.reader.framing == Unframed {
		return malformed(d.message, "it starts as the registry's prefix does; set SLUICE_SCHEMA_REGISTRY_URL in place of SLUICE_SCHEMA, "+
			"or SLUICE_PROTOBUF_FRAMING if that is a length")
	}
	return d.reader.rows(d.message, record.Value, w)
}

// Value implements schema.Reader.
func (r *reader) Value(f *file, framed schema.Framed, w *coerce.Writer) error {
	r.w = w
	m, body, err := r.choose(f, &framed)
	if err != nil {
		return err
	}
	return r.rows(m, body, w)
}

// Key implements schema.Reader.
func (r *reader) Key(f *file, framed schema.Framed, w *coerce.Writer) error {
	r.w = w
	m, body, err := r.choose(f, &framed)
	if err != nil {
		return err
	}
	return r.row(m, body, w)
}

func (r *reader) rows(m *message, data []byte, w *coerce.Writer) error {
	if r.framing == Unframed {
		return r.row(m, data, w)
	}
	for rest := data; len(rest) > 0; {
		size, n := r.framing.length(rest)
		if n <= 0 || size > uint64(len(rest)-n) {
			return coerce.Rejectf(coerce.Malformed, "the length at byte %d runs past the record's end; check SLUICE_PROTOBUF_FRAMING, which is %s",
				len(data)-len(rest), r.framing)
		}
		if err := r.row(m, rest[n:n+int(size)], w); err != nil {
			return err
		}
		rest = rest[n+int(size):]
	}
	return nil
}

// length reads the length at the start of b. It takes n bytes, which is not above
// 0 where there is none.
func (f Framing) length(b []byte) (size uint64, n int) {
	const fixedSize = 8
	switch {
	case f == Varint:
		return varint(b)
	case len(b) < fixedSize:
		return 0, 0
	}
	// No message reaches 4 GiB, so only one byte order gives a length that can be meant.
	return min(binary.LittleEndian.Uint64(b), binary.BigEndian.Uint64(b)), fixedSize
}

func (r *reader) row(m *message, data []byte, w *coerce.Writer) error {
	r.w = w
	defer r.trim()
	notes, err := r.start(m, data)
	if err != nil {
		return err
	}
	if r.unknown > 0 && len(r.occurrences) == notes.occurrences {
		return coerce.Rejectf(coerce.NoMatch, "none of the message's field numbers is in %s, so it is of another type", m.name)
	}
	w.SchemaName(string(m.name))
	w.Declare(m.typ)
	w.BeginRow()
	if err := r.fields(m, notes); err != nil {
		return err
	}
	w.Unknown(r.unknown)
	return w.EndRow()
}

// start scans a whole message's own fields.
func (r *reader) start(m *message, data []byte) (frame, error) {
	if len(data) > math.MaxInt32 {
		return frame{}, coerce.Rejectf(coerce.OverLimit, "a Protobuf message must be under 2 GiB")
	}
	r.data, r.depth, r.unknown = data, 0, 0
	r.slots, r.entries = r.slots[:0], r.entries[:0]
	r.occurrences = append(r.occurrences[:0], occurrence{}, occurrence{to: uint32(len(data))})
	return r.scan(m, 1, false)
}

// trim gives back the memory that a huge message took.
func (r *reader) trim() {
	const kept = 1 << 16
	if cap(r.occurrences) > kept || cap(r.slots) > kept {
		r.data, r.occurrences, r.slots, r.entries = nil, nil, nil, nil
	}
}
