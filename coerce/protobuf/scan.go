package protobuf

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"sluice/coerce"
	"sluice/coerce/internal/value"
)

// maxOccurrences bounds the memory of a scan. A row may hold fewer values.
const maxOccurrences = 2 * coerce.MaxValues

// occurrence is one appearance of a field on the wire: a number, or the bytes
// data[from:to].
type occurrence struct {
	bits     uint64
	from, to uint32
	// next is the field's next occurrence, or 0.
	next   int32
	packed bool
}

// slot holds the first and last occurrence of a field, or 0. After the slots of a
// message's fields come those of its oneofs, whose first is the field that is set,
// plus 1.
type slot struct{ first, last int32 }

// reader walks one message in two steps. Fields may come in any order, and more
// than once, so it first notes where each lies, and then writes them in the order
// of the schema. The notes of a nested message are stacked on those of its parent.
type reader struct {
	framing Framing
	indexes Indexes
	data    []byte
	w       *coerce.Writer

	// occurrences[0] is never used.
	occurrences []occurrence
	slots       []slot
	entries     []entry
	depth       int
	unknown     int
}

// frame is the place of one message's notes.
type frame struct{ slots, occurrences int }

// scan notes the fields of a message. One that came in several parts is merged, so
// with merge it reads the occurrence at and all that follow it.
func (r *reader) scan(m *message, at int32, merge bool) (frame, error) {
	f := frame{len(r.slots), len(r.occurrences)}
	// A well-known type can nest without the writer, which bounds all else, seeing it.
	if r.depth++; r.depth > 3*coerce.MaxDepth {
		return f, value.TooDeep()
	}
	n := len(m.fields) + m.oneofs
	r.slots = slices.Grow(r.slots, n)[:f.slots+n]
	clear(r.slots[f.slots:])
	for ; at != 0; at = r.occurrences[at].next {
		part := r.occurrences[at]
		if err := r.scanPart(m, r.slots[f.slots:], int(part.from), int(part.to)); err != nil || !merge {
			return f, err
		}
	}
	return f, nil
}

func (r *reader) release(f frame) {
	r.slots, r.occurrences = r.slots[:f.slots], r.occurrences[:f.occurrences]
	r.depth--
}

func (r *reader) scanPart(m *message, slots []slot, at, end int) error {
	data := r.data[:end]
	for at < end {
		if at = r.scanTexts(m, slots, data, at); at == end {
			break
		}
		tag, n := varint(data[at:])
		if n < 0 || tag>>3 == 0 || tag>>3 > uint64(protowire.MaxValidNumber) {
			return malformed(m, "byte %d starts no field", at)
		}
		number, wire := protowire.DecodeTag(tag)
		var o occurrence
		if at = read(data, at+n, number, wire, &o); at < 0 {
			return malformed(m, "field %d is cut short or garbled", number)
		}
		i := m.index(number)
		if i < 0 {
			r.unknown++
			continue
		}
		f := &m.fields[i]
		if wire != f.wire {
			// The libraries skip such a field, which would store a zero in its place.
			if o.packed = f.repeated && wire == protowire.BytesType && f.message == nil; !o.packed {
				return malformed(m, "field %d is not written as %q is, whose type is %s", number, f.name, f.kind)
			}
		}
		if f.oneof >= 0 {
			choose(slots, len(m.fields)+f.oneof, i)
		}
		if err := r.note(f, &slots[i], &o); err != nil {
			return err
		}
	}
	return nil
}

// scanTexts is a short cut through the commonest fields: short, single strings that
// come for the first time. It returns the place of the first field that is not one.
func (r *reader) scanTexts(m *message, slots []slot, data []byte, at int) int {
	noted := r.occurrences
	for at+2 < len(data) {
		tag, from := int(data[at]), at+2
		if tag >= 0x80 {
			tag, from = tag&0x7f|int(data[at+1])<<7, at+3
		}
		size := int(data[from-1])
		if tag&7 != int(protowire.BytesType) || tag>>3 >= len(m.dense) || size >= 0x80 || from+size > len(data) {
			break
		}
		i := m.dense[tag>>3] - 1
		if i < 0 || !m.fields[i].plainText || slots[i].first != 0 {
			break
		}
		at, slots[i] = from+size, slot{int32(len(noted)), int32(len(noted))}
		noted = append(noted, occurrence{from: uint32(from), to: uint32(at)})
	}
	r.occurrences = noted
	return at
}

// choose makes a field its oneof's choice, and forgets an earlier one.
func choose(slots []slot, oneof, field int) {
	if earlier := int(slots[oneof].first) - 1; earlier >= 0 && earlier != field {
		slots[earlier] = slot{}
	}
	slots[oneof].first = int32(field + 1)
}

func (r *reader) note(f *field, s *slot, o *occurrence) error {
	at := int32(len(r.occurrences))
	switch {
	case at > maxOccurrences:
		return value.TooMany()
	case s.first == 0:
		s.first = at
	case f.repeated || f.message != nil:
		r.occurrences[s.last].next = at
	default:
		r.occurrences[s.last] = *o // The last of a single value wins.
		return nil
	}
	r.occurrences, s.last = append(r.occurrences, occurrence{bits: o.bits, from: o.from, to: o.to, packed: o.packed}), at
	return nil
}

// read takes one value at data[at:], and returns the place after it, or -1.
func read(data []byte, at int, number protowire.Number, wire protowire.Type, o *occurrence) int {
	n := -1
	switch wire {
	case protowire.BytesType:
		size, prefix := varint(data[at:])
		if prefix > 0 && size <= uint64(len(data)-at-prefix) {
			n = prefix + int(size)
			o.from, o.to = uint32(at+prefix), uint32(at+n)
		}
	case protowire.VarintType:
		o.bits, n = varint(data[at:])
	case protowire.Fixed64Type:
		o.bits, n = protowire.ConsumeFixed64(data[at:])
	case protowire.Fixed32Type:
		var bits uint32
		bits, n = protowire.ConsumeFixed32(data[at:])
		o.bits = uint64(bits)
	case protowire.StartGroupType:
		var body []byte
		body, n = protowire.ConsumeGroup(number, data[at:])
		o.from, o.to = uint32(at), uint32(at+len(body))
	default:
	}
	if n < 0 {
		return -1
	}
	return at + n
}

func varint(b []byte) (v uint64, n int) {
	if len(b) > 0 && b[0] < 0x80 {
		return uint64(b[0]), 1
	}
	return protowire.ConsumeVarint(b)
}

func malformed(m *message, format string, args ...any) error {
	return coerce.Rejectf(coerce.Malformed, "the message is not a Protobuf %s: %s", m.name, fmt.Sprintf(format, args...))
}
