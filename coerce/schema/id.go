package schema

import (
	"encoding/binary"
	"fmt"
	"strconv"
)

// The record headers that may carry an id in place of the prefix.
const (
	ValueHeader = "__value_schema_id"
	KeyHeader   = "__key_schema_id"
)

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
	// Space is empty but for Apicurio's numbers.
	Space Space
}

func (id ID) String() string {
	if !id.IsGUID {
		return strconv.FormatUint(uint64(id.Number), 10)
	}
	g := id.GUID
	return fmt.Sprintf("%x-%x-%x-%x-%x", g[:4], g[4:6], g[6:8], g[8:10], g[10:])
}

// isZero says that no registry has given the id. A key that starts so is a number.
func (id ID) isZero() bool { return id.Number == 0 && !id.IsGUID }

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

// Framed is a key or a value, with its schema id taken off.
type Framed struct {
	ID ID
	// Body is what was serialized, unless Protobuf's message indexes come first.
	Body []byte
	// InHeader says that the id came in a header. Tail is what followed it there,
	// which is then the place of the message indexes.
	InHeader bool
	Tail     []byte
	// Kind says whose serializer framed it. Name is the type of message that
	// Apicurio's named in a header.
	Kind Kind
	Name []byte

	deflated bool
}
