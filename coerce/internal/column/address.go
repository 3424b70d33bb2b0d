package column

import (
	"encoding/binary"
	"fmt"
	"math"
	"net/netip"
	"strings"

	"sluice/coerce/internal/scan"
	"sluice/coerce/internal/value"
)

// uuid is a UUID column: the high half and then the low half, each little-endian.
type uuid struct{ fixed }

func (u *uuid) Append(v *value.Value, c *Context) Outcome {
	var high, low uint64
	ok := false
	switch {
	case v.Kind == value.Bytes && len(v.Text) == 16:
		b := value.Raw(v.Text)
		high, low, ok = binary.BigEndian.Uint64(b), binary.BigEndian.Uint64(b[8:]), true
	case v.IsText():
		high, low, ok = parseUUID(v.Text)
	}
	if !ok {
		return c.refuse(v, u.typ, "")
	}
	u.data = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(u.data, high), low)
	return Stored
}

// IsUUID says that a UUID column takes the text.
func IsUUID(text string) bool {
	_, _, ok := parseUUID(text)
	return ok
}

// parseUUID reads 32 digits, with or without dashes, braces or urn:uuid:.
func parseUUID(s string) (high, low uint64, ok bool) {
	if len(s) != 36 {
		if s = strings.TrimPrefix(strings.TrimSpace(s), "urn:uuid:"); len(s) == 38 && s[0] == '{' && s[37] == '}' {
			s = s[1:37]
		}
	}
	var seen byte
	hex := func(word uint64, digits string) uint64 {
		for _, c := range []byte(digits) {
			digit := scan.Hex(c)
			word, seen = word<<4|uint64(digit), seen|digit
		}
		return word
	}
	switch {
	case len(s) == 32:
		high, low = hex(0, s[:16]), hex(0, s[16:])
	case len(s) == 36 && s[8] == '-' && s[13] == '-' && s[18] == '-' && s[23] == '-':
		high, low = hex(hex(hex(0, s[:8]), s[9:13]), s[14:18]), hex(hex(0, s[19:23]), s[24:])
	default:
		return 0, 0, false
	}
	return high, low, seen <= 15
}

func (u *uuid) spell(row int, c *Context) *value.Value {
	b, _ := u.At(row)
	s := fmt.Sprintf("%016x%016x", binary.LittleEndian.Uint64(b), binary.LittleEndian.Uint64(b[8:]))
	return c.Arena.Text(value.String, strings.Join([]string{s[:8], s[8:12], s[12:16], s[16:20], s[20:]}, "-"))
}

// address is an IPv4 column, which is a little-endian number, or an IPv6 column.
type address struct{ fixed }

func (a *address) Append(v *value.Value, c *Context) Outcome {
	var ip netip.Addr
	switch {
	case v.Kind == value.Bytes:
		ip, _ = netip.AddrFromSlice(value.Raw(v.Text))
	case v.IsText() && strings.ContainsAny(v.Text, ".:"):
		ip, _ = netip.ParseAddr(strings.TrimSpace(v.Text))
	case a.width == 4 && (v.IsText() || v.Kind == value.Int):
		return a.appendNumber(v, c)
	}
	switch {
	case a.width == 16 && ip.IsValid() && ip.Zone() == "":
		b := ip.As16()
		a.data = append(a.data, b[:]...)
	case a.width == 4 && ip.Unmap().Is4() && ip.Zone() == "":
		b := ip.As4()
		a.put(uint64(binary.BigEndian.Uint32(b[:])))
	default:
		return c.refuse(v, a.typ, "")
	}
	return Stored
}

func (a *address) appendNumber(v *value.Value, c *Context) Outcome {
	var n numeral
	if text, _ := c.text(v); !n.parse(text) || n.exponent != 0 {
		return c.refuse(v, a.typ, "")
	}
	switch size, _, fits := n.scaled(0); {
	case n.negative:
		a.put(0)
	case !fits || size.above(&wide{math.MaxUint32}):
		a.put(math.MaxUint32)
	default:
		a.put(size[0])
		return Stored
	}
	return c.clamped(v, a.typ)
}

func (a *address) spell(row int, c *Context) *value.Value {
	b, _ := a.At(row)
	if a.width == 4 {
		b = []byte{b[3], b[2], b[1], b[0]}
	}
	ip, _ := netip.AddrFromSlice(b)
	return c.Arena.Text(value.String, ip.String())
}
