package protobuf

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"sluice/coerce"
	"sluice/coerce/schema"
)

// Indexes says how a producer numbers the types that are declared inside a message.
// A map declares one too, and serializers disagree on whether that counts.
type Indexes string

// The ways of numbering.
const (
	AutoIndexes Indexes = "auto"
	JavaIndexes Indexes = "java"
	GoIndexes   Indexes = "go"
)

// file is a schema's types of message, in each order by which a record may name one.
type file struct {
	top []*message
	// sorted holds them all by their full names, however deep they are declared.
	sorted []*message
	// short finds them by their own names. Of several, the outermost wins.
	short map[string]*message
}

func compile(s *schema.Schema) (*file, error) {
	linked, err := link(s)
	if err != nil {
		return nil, err
	}
	f := &file{top: compiler{}.messages(linked.Messages()), short: map[string]*message{}}
	f.sorted = slices.Clone(f.top)
	for i := 0; i < len(f.sorted); i++ {
		m := f.sorted[i]
		f.sorted = append(f.sorted, m.nested...)
		m.describe()
		if name := string(m.name.Name()); f.short[name] == nil && !m.entry {
			f.short[name] = m
		}
	}
	slices.SortFunc(f.sorted, func(a, b *message) int { return cmp.Compare(a.name, b.name) })
	return f, nil
}

// find picks a message by its full name or the end of that. With no name, the file
// must have only one at its top level.
func (f *file) find(name string) (*message, error) {
	if name == "" && len(f.top) == 1 {
		return f.top[0], nil
	}
	name = strings.TrimPrefix(name, ".")
	var all []string
	var matches []*message
	for _, candidate := range f.sorted {
		if candidate.entry {
			continue
		}
		if string(candidate.name) == name {
			return candidate, nil
		}
		all = append(all, string(candidate.name))
		if strings.HasSuffix(string(candidate.name), "."+name) {
			matches = append(matches, candidate)
		}
	}
	if len(matches) == 1 {
		return matches[0], nil
	}
	return nil, fmt.Errorf("name one message after a colon, as in file.proto:Message; the file has %s", cmp.Or(strings.Join(all, ", "), "none"))
}

// choose returns the type that a record names, and the bytes of its message.
func (r *reader) choose(f *file, framed *schema.Framed) (m *message, body []byte, err error) {
	switch {
	case framed.Kind == schema.Glue:
		if i, n := varint(framed.Body); n > 0 && i < uint64(len(f.sorted)) && !f.sorted[i].entry {
			m, body = f.sorted[i], framed.Body[n:]
		}
	case framed.Kind == schema.Apicurio:
		m, body = r.named(f, framed)
	case framed.InHeader:
		counted, uncounted, _ := f.follow(framed.Tail)
		m, body = r.either(counted, uncounted, framed.Body), framed.Body
	default:
		m, body = r.indexed(f, framed.Body)
	}
	if m == nil {
		return nil, nil, schema.Unusable("the message indexes after the id name no message of schema %s", framed.ID)
	}
	return m, body, nil
}

// named reads Apicurio's ways. A name is in a header, or before the message as a short
// message of its own; indexes may follow that, or stand for it.
func (r *reader) named(f *file, framed *schema.Framed) (m *message, body []byte) {
	const nameTag, leastTag = 1<<3 | 2, 1 << 3
	m, body = f.short[string(framed.Name)], framed.Body
	ref, size := protowire.ConsumeBytes(body)
	if len(ref) > 0 && ref[0] == nameTag {
		if name, n := protowire.ConsumeBytes(ref[1:]); n == len(ref)-1 && f.short[string(name)] != nil {
			m, body = f.short[string(name)], body[size:]
		}
	}
	switch {
	case len(body) > 0 && body[0] < leastTag && r.framing == Unframed, m == nil && !framed.InHeader:
		return r.indexed(f, body)
	case m == nil && framed.Name == nil && len(f.top) > 0:
		return f.top[0], body
	}
	return m, body
}

func (r *reader) indexed(f *file, data []byte) (m *message, body []byte) {
	counted, uncounted, body := f.follow(data)
	return r.either(counted, uncounted, body), body
}

// follow reads indexes to a type, once with the types that maps declare and once
// without them. Either is nil if there is no such type.
func (f *file) follow(data []byte) (counted, uncounted *message, rest []byte) {
	if len(data) > 0 && data[0] == 0 && len(f.top) > 0 {
		return f.top[0], f.top[0], data[1:] // A count of 0 is short for the one index 0.
	}
	next := func() int64 {
		n, size := binary.Varint(data)
		if size <= 0 {
			return -1
		}
		data = data[size:]
		return n
	}
	with, without := f.top, f.top
	for count := next(); count > 0; count-- {
		i := next()
		counted, with = nth(with, i, true)
		uncounted, without = nth(without, i, false)
		if counted == nil && uncounted == nil {
			break
		}
	}
	return counted, uncounted, data
}

func nth(types []*message, i int64, countEntries bool) (m *message, nested []*message) {
	for _, m := range types {
		if i == 0 && !m.entry {
			return m, m.nested
		}
		if countEntries || !m.entry {
			i--
		}
	}
	return nil, nil
}

// either picks between the two readings of some indexes.
func (r *reader) either(counted, uncounted *message, body []byte) *message {
	switch {
	case counted == uncounted || r.indexes == GoIndexes:
		return counted
	case counted == nil || r.indexes == JavaIndexes:
		return uncounted
	case uncounted == nil || r.framing != Unframed || !fits(uncounted, body, 0):
		return counted
	case !fits(counted, body, 0):
		return uncounted
	}
	r.w.Caution(fmt.Sprintf("its messages are read as %s, but their indexes name %s if Java's serializer wrote them; set SLUICE_PROTOBUF_INDEXES", counted.name, uncounted.name))
	return counted
}

// fits says that a type's own serializer could have written some bytes: it has each
// field, at any depth, and a value of that field's kind is there.
func fits(m *message, data []byte, depth int) bool {
	for at := 0; at < len(data); {
		number, wire, n := protowire.ConsumeTag(data[at:])
		if n < 0 || m.index(number) < 0 || depth > coerce.MaxDepth {
			return false
		}
		var o occurrence
		at = read(data, at+n, number, wire, &o)
		ok, f := at >= 0, &m.fields[m.index(number)]
		switch {
		case wire != f.wire:
			ok = ok && f.repeated && wire == protowire.BytesType && f.message == nil
		case f.message != nil:
			ok = ok && fits(f.message, data[o.from:o.to], depth+1)
		case f.kind == protoreflect.StringKind:
			ok = ok && utf8.Valid(data[o.from:o.to])
		case f.kind == protoreflect.BoolKind:
			ok = ok && o.bits <= 1
		}
		if !ok {
			return false
		}
	}
	return true
}
