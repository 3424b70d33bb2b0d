package protobuf

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"sluice/coerce"
	"sluice/coerce/internal/value"
)

// fields writes every field of a message that was scanned, absent or not.
func (r *reader) fields(m *message, notes frame) error {
	for i := range m.fields {
		f := &m.fields[i]
		r.w.Key(f.name)
		if at := r.slots[notes.slots+i].first; at != 0 && f.plainText {
			o := &r.occurrences[at]
			r.w.String(r.data[o.from:o.to])
		} else if err := r.field(m, notes, i); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) field(m *message, notes frame, i int) error {
	f, at := &m.fields[i], r.slots[notes.slots+i].first
	switch {
	case f.repeated && f.message != nil && f.message.entry:
		return r.mapOf(f.message, at)
	case f.repeated:
		return r.list(f, at)
	case at == 0 && f.required:
		return malformed(m, "its required field %q is missing", f.name)
	case at == 0 && f.nullable:
		r.w.Null()
		return nil
	case f.message != nil:
		return r.nested(f.message, at, true)
	case at == 0:
		// A producer leaves out a zero, so this is the value and not a missing one.
		return r.scalar(f, f.absent, f.absentText)
	}
	o := &r.occurrences[at]
	return r.scalar(f, o.bits, r.data[o.from:o.to])
}

func (r *reader) nested(m *message, at int32, merge bool) error {
	notes, err := r.scan(m, at, merge)
	switch {
	case err != nil:
	case m.known != notKnown:
		err = r.wellKnown(m, notes)
	default:
		if err = r.w.BeginObject(); err == nil {
			err = r.end(r.fields(m, notes))
		}
	}
	r.release(notes)
	return err
}

// end ends an array, an object or a map, unless its members failed.
func (r *reader) end(err error) error {
	if err == nil {
		r.w.End()
	}
	return err
}

func (r *reader) list(f *field, at int32) error {
	err := r.w.BeginArray()
	for ; at != 0 && err == nil; at = r.occurrences[at].next {
		switch o := r.occurrences[at]; {
		case f.message != nil:
			err = r.nested(f.message, at, false)
		case o.packed:
			err = r.packed(f, r.data[o.from:o.to])
		default:
			err = r.scalar(f, o.bits, r.data[o.from:o.to])
		}
	}
	return r.end(err)
}

func (r *reader) packed(f *field, data []byte) error {
	for at := 0; at < len(data); {
		var o occurrence
		if at = read(data, at, 0, f.wire, &o); at < 0 {
			return coerce.Rejectf(coerce.Malformed, "the packed Protobuf field %q is cut short", f.name)
		}
		if err := cmp.Or(r.scalar(f, o.bits, nil), r.w.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) scalar(f *field, bits uint64, text []byte) error {
	switch w := r.w; f.kind {
	case protoreflect.StringKind:
		w.String(text)
	case protoreflect.BytesKind:
		w.Bytes(text)
	case protoreflect.BoolKind:
		w.Bool(bits != 0)
	case protoreflect.DoubleKind:
		w.Float64(math.Float64frombits(bits))
	case protoreflect.FloatKind:
		w.Float32(math.Float32frombits(uint32(bits)))
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		w.Uint(bits)
	default:
		n, err := f.integer(bits)
		if err != nil {
			return err
		}
		if f.labels != nil {
			r.enum(f, n)
		} else {
			w.Int(n)
		}
	}
	return nil
}

// integer reads any integer but an unsigned one of 64 bits. The libraries cut a
// number down to the 32 bits of its field; here that rejects the message.
func (f *field) integer(bits uint64) (int64, error) {
	n, fits := int64(bits), bits <= math.MaxUint32
	switch f.kind {
	case protoreflect.Int64Kind, protoreflect.Sfixed64Kind:
		return n, nil
	case protoreflect.Sint64Kind:
		return protowire.DecodeZigZag(bits), nil
	case protoreflect.Sint32Kind:
		n = protowire.DecodeZigZag(bits)
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
	default:
		n, fits = int64(int32(n)), fits || n == int64(int32(n))
	}
	if !fits {
		return 0, coerce.Rejectf(coerce.Malformed, "the Protobuf field %q is of type %s, but holds a number of more than 32 bits; "+
			"it was written with another schema", f.name, f.kind)
	}
	return n, nil
}

// enum writes a number that the schema does not name with its digits as its label.
func (r *reader) enum(f *field, n int64) {
	label, ok := f.labels[int32(n)]
	if !ok {
		var room [20]byte
		label = value.View(r.w.Keep(strconv.AppendInt(room[:0], n, 10)))
	}
	r.w.Enum(label, n)
}

// entry is a member of a map.
type entry struct {
	key []byte
	at  int32
}

// mapOf writes a map in the order of its keys' text. Of equal keys, the last wins.
func (r *reader) mapOf(m *message, at int32) error {
	from := len(r.entries)
	for ; at != 0; at = r.occurrences[at].next {
		key, err := r.mapKey(m, at)
		if err != nil {
			return err
		}
		r.entries = append(r.entries, entry{key, at})
	}
	entries := r.entries[from:]
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(bytes.Compare(a.key, b.key), cmp.Compare(a.at, b.at)) })
	err := r.w.BeginMap()
	for i := 0; i < len(entries) && err == nil; i++ {
		if i+1 == len(entries) || !bytes.Equal(entries[i].key, entries[i+1].key) {
			err = r.mapValue(m, entries[i])
		}
	}
	r.entries = r.entries[:from]
	return r.end(err)
}

func (r *reader) mapKey(m *message, at int32) ([]byte, error) {
	unknown := r.unknown
	notes, err := r.scan(m, at, false)
	if err != nil {
		return nil, err
	}
	f, o := &m.fields[m.index(1)], r.last(m, notes, 1)
	r.release(notes)
	r.unknown = unknown // The entry is scanned again for its value.
	var room [20]byte
	switch f.kind {
	case protoreflect.StringKind:
		return r.data[o.from:o.to], nil
	case protoreflect.BoolKind:
		return r.w.Keep(strconv.AppendBool(room[:0], o.bits != 0)), nil
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return r.w.Keep(strconv.AppendUint(room[:0], o.bits, 10)), nil
	default:
		n, err := f.integer(o.bits)
		return r.w.Keep(strconv.AppendInt(room[:0], n, 10)), err
	}
}

func (r *reader) mapValue(m *message, e entry) error {
	notes, err := r.scan(m, e.at, false)
	if err == nil {
		r.w.KeyBytes(e.key)
		err = r.field(m, notes, m.index(2))
	}
	r.release(notes)
	return err
}

// last returns a single field's value by its number, or zeroes.
func (r *reader) last(m *message, notes frame, number protowire.Number) occurrence {
	return r.occurrences[r.slots[notes.slots+m.index(number)].last]
}
