package shard

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"regexp"
	"strconv"

	"github.com/cespare/xxhash/v2"
)

const secondsInDay = 24 * 60 * 60

// stripeReader reads a number or a bool as uint64(key), and a time as epoch seconds.
func stripeReader(t keyType) (reader, error) {
	switch t.family {
	case integer, wideInteger, boolean, dateTime:
		return t.extended, nil
	case date:
		return func(v []byte) uint64 { return t.extended(v) * secondsInDay }, nil
	case dateTime64:
		ticks := int64(math.Pow10(t.scale))
		return func(v []byte) uint64 {
			n := int64(padded(v))
			if n%ticks < 0 {
				return uint64(n/ticks - 1)
			}
			return uint64(n / ticks)
		}, nil
	case decimal:
		one := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(t.scale)), nil)
		low := new(big.Int).SetUint64(math.MaxUint64)
		return func(v []byte) uint64 {
			n := t.whole(v)
			return n.And(n.Quo(n, one), low).Uint64()
		}, nil
	case float:
		return truncated, nil
	default:
		return nil, fmt.Errorf("stripe reads a number, a bool or a time, and the column is %s. For text, set SLUICE_SHARD_POLICY=hash", t.name)
	}
}

// truncated spells out what uint64(f) gives on amd64. Go leaves the cases out of
// range to the processor, and workers on two kinds of processor must agree.
func truncated(value []byte) uint64 {
	f := math.Float64frombits(padded(value))
	if len(value) == 4 {
		f = float64(math.Float32frombits(uint32(padded(value))))
	}
	switch {
	case f >= 0 && f < 1<<64:
		return uint64(f)
	case f < 0 && f >= math.MinInt64:
		return uint64(int64(f))
	default:
		return 1 << 63
	}
}

// textReader gives what ClickHouse's xxHash64(toString(key)) does.
func textReader(t keyType) (reader, error) {
	spell := speller(t)
	if spell == nil {
		return nil, fmt.Errorf("hash reads text, an integer, a bool, an enum, a UUID or an address, and the column is %s. "+
			"For a fraction or a time, set SLUICE_SHARD_POLICY=stripe,<size>", t.name)
	}
	scratch := make([]byte, 0, 80)
	return func(v []byte) uint64 { return xxhash.Sum64(spell(scratch, v)) }, nil
}

// speller returns a function that gives a value's text, perhaps in the scratch
// space, or nil for a type whose text depends on settings.
func speller(t keyType) func(scratch, value []byte) []byte {
	switch t.family {
	case text:
		return func(_, v []byte) []byte { return v }
	case fixedText:
		return func(_, v []byte) []byte { return bytes.TrimRight(v, "\x00") }
	case integer:
		if t.signed {
			return func(s, v []byte) []byte { return strconv.AppendInt(s, int64(t.extended(v)), 10) }
		}
		return func(s, v []byte) []byte { return strconv.AppendUint(s, padded(v), 10) }
	case wideInteger:
		return func(s, v []byte) []byte { return t.whole(v).Append(s, 10) }
	case boolean:
		return func(s, v []byte) []byte { return strconv.AppendBool(s, v[0] != 0) }
	case enum:
		names := enumNames(t.name)
		return func(s, v []byte) []byte { return append(s, names[int64(t.extended(v))]...) }
	case uuid:
		return func(s, v []byte) []byte {
			hi, lo := padded(v), padded(v[8:])
			return fmt.Appendf(s, "%08x-%04x-%04x-%04x-%012x", hi>>32, uint16(hi>>16), uint16(hi), lo>>48, lo&(1<<48-1))
		}
	case ipv4:
		return func(s, v []byte) []byte {
			return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(s, uint32(padded(v))))).AppendTo(s)
		}
	case ipv6:
		return spellIPv6
	default:
		return nil
	}
}

// spellIPv6 differs from Go in one form: six zero groups are followed by an IPv4 address.
func spellIPv6(scratch, v []byte) []byte {
	if zeros := len(v) - len(bytes.TrimLeft(v, "\x00")); zeros/2 == 6 {
		return netip.AddrFrom4([4]byte(v[12:])).AppendTo(append(scratch, "::"...))
	}
	return netip.AddrFrom16([16]byte(v)).AppendTo(scratch)
}

var enumMember = regexp.MustCompile(`'((?:[^'\\]|\\.)*)'\s*=\s*(-?\d+)`)

func enumNames(typeName string) map[int64]string {
	names := map[int64]string{}
	for _, member := range enumMember.FindAllStringSubmatch(typeName, -1) {
		names[int64(digits(member[2]))] = unescape(member[1])
	}
	return names
}

var escape = regexp.MustCompile(`\\.`)

// unescape undoes the escapes that ClickHouse prints between quotes.
func unescape(quoted string) string {
	return escape.ReplaceAllStringFunc(quoted, func(pair string) string {
		if at := bytes.IndexByte([]byte("0bfnrt"), pair[1]); at >= 0 {
			return "\x00\b\f\n\r\t"[at : at+1]
		}
		return pair[1:]
	})
}
