package otlp

import "google.golang.org/protobuf/encoding/protowire"

// cursor walks the known fields of one Protobuf message. It stops at the decoder's
// first error, so a loop needs no check of its own.
type cursor struct {
	d    *decoder
	of   *message
	rest []byte
	// again says that the message was walked before, and its unknown fields counted.
	again bool

	// The field in hand has bits if it is a number, and else bytes.
	number int
	bits   uint64
	bytes  []byte
}

func (d *decoder) walk(raw []byte, of *message) cursor { return cursor{d: d, of: of, rest: raw} }

func (d *decoder) walkAgain(raw []byte, of *message) cursor {
	return cursor{d: d, of: of, rest: raw, again: true}
}

// short takes a field of that number and under 128 bytes off the start of a message, or gives
// nil. Most attributes are made of such, and need no cursor.
func short(raw []byte, number byte) (field, rest []byte) {
	if len(raw) < 2 || raw[0] != number<<3|byte(protowire.BytesType) || raw[1] >= 0x80 || len(raw) < 2+int(raw[1]) {
		return nil, nil
	}
	return raw[2 : 2+int(raw[1])], raw[2+int(raw[1]):]
}

// nextOf moves to the next field of one number.
func (c *cursor) nextOf(number int) bool {
	for c.next() {
		if c.number == number {
			return true
		}
	}
	return false
}

func (c *cursor) next() bool {
	for len(c.rest) > 0 && c.d.err == nil {
		number, wireType, n := protowire.ConsumeTag(c.rest)
		if n < 0 || !c.consume(wireType, c.rest[n:]) {
			c.d.malformed("%s is cut short, or is not Protobuf", c.of.name)
			return false
		}
		c.number = int(number)
		if c.number >= len(c.of.fields) || c.of.fields[c.number].kind == kindNone {
			if !c.again {
				c.d.unknown++
			}
			continue
		}
		f := &c.of.fields[c.number]
		switch size := f.kind.idSize(); {
		case wireType != f.kind.wireType():
			c.d.malformed("%s has a field %d that is not its %s", c.of.name, number, f.protoName)
		case size > 0 && len(c.bytes) > 0 && len(c.bytes) != size:
			c.d.malformed("the %s of a %s has %d bytes, and not %d", f.protoName, c.of.name, len(c.bytes), size)
		default:
			return true
		}
	}
	return false
}

// consume reads the value that starts raw. OTLP has no groups.
func (c *cursor) consume(wireType protowire.Type, raw []byte) bool {
	n := -1
	c.bits, c.bytes = 0, nil
	switch wireType {
	case protowire.VarintType:
		c.bits, n = protowire.ConsumeVarint(raw)
	case protowire.Fixed64Type:
		c.bits, n = protowire.ConsumeFixed64(raw)
	case protowire.Fixed32Type:
		var bits uint32
		bits, n = protowire.ConsumeFixed32(raw)
		c.bits = uint64(bits)
	case protowire.BytesType:
		c.bytes, n = protowire.ConsumeBytes(raw)
	default:
	}
	c.rest = raw[max(n, 0):]
	return n >= 0
}
