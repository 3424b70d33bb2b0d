package schema

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"

	"sluice/coerce"
)

// Kind is a family of serializers, with the registry that they use.
type Kind string

// The kinds.
const (
	Confluent Kind = "confluent"
	Apicurio  Kind = "apicurio"
	Glue      Kind = "glue"
)

// Space is one of the two sets of numbers that Apicurio gives its schemas.
type Space string

// The spaces.
const (
	ContentID Space = "content"
	GlobalID  Space = "global"
)

// Dialect says how messages name their schemas.
type Dialect struct {
	Kind Kind
	// Prefix is the space of an id in Apicurio's prefix. Where it is empty, an id of
	// 8 bytes is global, and one of 4 is left to the registry's client.
	Prefix Space
}

// Fingerprint is the dialect's share of a format's. Confluent's is empty.
func (d Dialect) Fingerprint() string {
	if d.Kind == Confluent {
		return ""
	}
	return " kind=" + string(d.Kind) + "/1" + string(d.Prefix)
}

// side is a record's key or its value, with the headers that speak of it.
type side struct {
	isKey                                   bool
	id, globalID, contentID, encoding, name string
}

var (
	valueSide = &side{false, ValueHeader, "apicurio.value.globalId", "apicurio.value.contentId", "apicurio.value.encoding", "apicurio.protobuf.type"}
	keySide   = &side{true, KeyHeader, "apicurio.key.globalId", "apicurio.key.contentId", "apicurio.key.encoding", "apicurio.protobuf.type.key"}
)

// lastHeader returns the value of the last header of that name that has one.
func lastHeader(headers []coerce.Header, name string) []byte {
	for i := len(headers) - 1; i >= 0; i-- {
		if header := &headers[i]; string(header.Key) == name && len(header.Value) > 0 {
			return header.Value
		}
	}
	return nil
}

// find looks for an id in the headers, and else before the data.
func (d Dialect) find(data []byte, headers []coerce.Header, s *side, framed *Framed) (found bool) {
	*framed = Framed{Kind: d.Kind, Body: data}
	switch d.Kind {
	case Glue:
		return framed.cutGlue()
	case Apicurio:
		framed.Name = lastHeader(headers, s.name)
		return framed.cutApicurio(headers, s, d.Prefix)
	default:
	}
	if id := lastHeader(headers, s.id); id != nil {
		framed.ID, framed.Tail, found = CutID(id)
		framed.InHeader = true
		return found
	}
	framed.ID, framed.Body, found = CutID(data)
	return found
}

// cutGlue takes off a version, a byte for the compression, and a UUID.
func (f *Framed) cutGlue() bool {
	const version, plain, zlib, size = 3, 0, 5, 18
	b := f.Body
	if len(b) < size || b[0] != version || (b[1] != plain && b[1] != zlib) {
		return false
	}
	f.ID, f.Body, f.deflated = ID{GUID: [16]byte(b[2:]), IsGUID: true}, b[size:], b[1] == zlib
	return true
}

// cutApicurio reads a global or content id. Headers that name a group, an artifact or a hash are not read.
func (f *Framed) cutApicurio(headers []coerce.Header, s *side, prefix Space) bool {
	id, space := lastHeader(headers, s.globalID), GlobalID
	if id == nil {
		id, space = lastHeader(headers, s.contentID), ContentID
	}
	if id != nil {
		f.InHeader = true
		if len(id) != 8 || binary.BigEndian.Uint64(id) > math.MaxUint32 {
			return false
		}
		f.ID = ID{Number: binary.BigEndian.Uint32(id[4:]), Space: space}
		return true
	}
	b := f.Body
	if len(b) < 5 || b[0] != magicNumber {
		return false
	}
	// Ids start at 1, so four zeroes are the first half of an id of 8 bytes.
	if len(b) >= 9 && bytes.HasPrefix(b[1:], []byte{0, 0, 0, 0}) {
		b, prefix = b[4:], cmp.Or(prefix, GlobalID)
	}
	f.ID, f.Body = ID{Number: binary.BigEndian.Uint32(b[1:]), Space: prefix}, b[5:]
	return true
}

// noID says why a value names no schema, and what would read it.
func (d Dialect) noID(record *coerce.Record, framed *Framed) error {
	switch {
	case framed.InHeader && d.Kind == Apicurio:
		return Unusable("the header with Apicurio's id must have 8 bytes, and a number below 2³²")
	case framed.InHeader:
		return Unusable("the %s header holds no schema id", ValueHeader)
	}
	for _, kind := range []Kind{Glue, Confluent, Apicurio} {
		if (Dialect{Kind: kind}).find(record.Value, record.Headers, valueSide, framed) {
			return Unusable("the message names its schema as SLUICE_SCHEMA_REGISTRY_KIND=%s reads it; set that", kind)
		}
	}
	return Unusable("the message has no schema id, before it or in a header; if it was written without a registry, set SLUICE_SCHEMA instead")
}
