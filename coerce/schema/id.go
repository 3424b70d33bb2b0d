package schema

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"

	"sluice/coerce"
)

// Header is the record header that may carry the id in place of the prefix.
const Header = "__value_schema_id"

// The first byte of an id says which form follows.
const (
	magicNumber = 0
	magicGUID   = 1
)

// ID names a schema in a registry, by number or by GUID.
type ID struct {
	Number uint32
	GUID   [16]byte
	IsGUID bool
}

func (id ID) String() string {
	if !id.IsGUID {
		return strconv.FormatUint(uint64(id.Number), 10)
	}
	g := id.GUID
	return fmt.Sprintf("%x-%x-%x-%x-%x", g[:4], g[4:6], g[6:8], g[8:10], g[10:])
}

// CutID reads the id at the start of b, and returns what follows it.
func CutID(b []byte) (id ID, rest []byte, found bool) {
	switch {
	case len(b) >= 5 && b[0] == magicNumber:
		return ID{Number: binary.BigEndian.Uint32(b[1:])}, b[5:], true
	case len(b) >= 17 && b[0] == magicGUID:
		return ID{GUID: [16]byte(b[1:]), IsGUID: true}, b[17:], true
	}
	return ID{}, b, false
}

// Framed is a record's schema id, and the bytes after it.
type Framed struct {
	ID ID
	// Rest follows the id, in the header or in the value. Protobuf's message
	// indexes are at its start.
	Rest []byte
	// InHeader says that the record's value has no prefix.
	InHeader bool
}

var (
	errNoID = Unusable("the message has no schema id: it does not start with the registry's prefix, and has no %s header; "+
		"for messages that were written without a registry, set SLUICE_SCHEMA", Header)
	errBadHeader = Unusable("the %s header holds no schema id", Header)
)

// Find looks for a record's id in its last id header, and else before its value.
// Its error is an *UnusableError.
func Find(record *coerce.Record) (Framed, error) {
	for _, header := range slices.Backward(record.Headers) {
		if string(header.Key) != Header || len(header.Value) == 0 {
			continue
		}
		id, rest, found := CutID(header.Value)
		if !found {
			return Framed{}, errBadHeader
		}
		return Framed{ID: id, Rest: rest, InHeader: true}, nil
	}
	id, rest, found := CutID(record.Value)
	if !found {
		return Framed{}, errNoID
	}
	return Framed{ID: id, Rest: rest}, nil
}
