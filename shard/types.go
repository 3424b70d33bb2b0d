package shard

import (
	"encoding/binary"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// family is a group of types whose values are read alike.
type family int

const (
	other family = iota
	integer
	wideInteger
	boolean
	float
	decimal
	date
	dateTime
	dateTime64
	text
	fixedText
	enum
	uuid
	ipv4
	ipv6
)

// keyType is what routing must know of a column's type.
type keyType struct {
	name   string
	family family
	signed bool
	// scale is the number of digits after the point, in a decimal or a time.
	scale int
}

var wrapper = regexp.MustCompile(`^(?:Nullable|LowCardinality)\((.*)\)$`)

func parseType(name string) keyType {
	if inner := wrapper.FindStringSubmatch(name); inner != nil {
		return parseType(inner[1])
	}
	base, rest, _ := strings.Cut(name, "(")
	args := strings.Split(strings.TrimSuffix(rest, ")"), ",")
	t := keyType{name: name}
	switch base {
	case "Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64":
		t.family, t.signed = integer, base[0] == 'I'
	case "Int128", "Int256", "UInt128", "UInt256":
		t.family, t.signed = wideInteger, base[0] == 'I'
	case "Bool":
		t.family = boolean
	case "Float32", "Float64":
		t.family = float
	case "Decimal", "Decimal32", "Decimal64", "Decimal128", "Decimal256":
		t.family, t.signed, t.scale = decimal, true, digits(args[len(args)-1])
	case "Date", "Date32":
		t.family, t.signed = date, base == "Date32"
	case "DateTime":
		t.family = dateTime
	case "DateTime64":
		t.family, t.signed, t.scale = dateTime64, true, digits(args[0])
	case "String":
		t.family = text
	case "FixedString":
		t.family = fixedText
	case "Enum8", "Enum16":
		t.family, t.signed = enum, true
	case "UUID":
		t.family = uuid
	case "IPv4":
		t.family = ipv4
	case "IPv6":
		t.family = ipv6
	}
	return t
}

// digits reads a type's scale, which the server has checked.
func digits(arg string) int {
	n, _ := strconv.Atoi(strings.TrimSpace(arg))
	return n
}

func (t keyType) is(families ...family) bool { return slices.Contains(families, t.family) }

func (t keyType) defaultPolicy() (Rule, uint64) {
	if _, err := stripeReader(t); err == nil {
		return ByStripe, 1
	}
	return ByHash, 0
}

// padded reads the low 64 bits of a value, with zeros above a narrower one.
func padded(value []byte) uint64 {
	var word [8]byte
	copy(word[:], value)
	return binary.LittleEndian.Uint64(word[:])
}

// extended reads a value as a conversion to uint64 does: a negative one wraps.
func (t keyType) extended(value []byte) uint64 {
	if !t.signed || len(value) >= 8 {
		return padded(value)
	}
	shift := 64 - 8*len(value)
	return uint64(int64(padded(value)<<shift) >> shift)
}

// whole reads an integer of any width.
func (t keyType) whole(value []byte) *big.Int {
	reversed := slices.Clone(value)
	slices.Reverse(reversed)
	n := new(big.Int).SetBytes(reversed)
	if t.signed && reversed[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(value))))
	}
	return n
}
