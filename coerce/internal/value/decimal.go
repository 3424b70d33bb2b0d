package value

import (
	"math/big"
	"strconv"
)

// The bounds of a decimal that is worth spelling: Decimal256 has 32 bytes and 76 digits.
const (
	maxDecimalBytes = 128
	maxDecimalScale = 400
)

// SetDecimal makes v the number unscaled / 10^scale. Unscaled is big-endian, in
// two's complement.
func (a *Arena) SetDecimal(v *Value, unscaled []byte, scale int) {
	if len(unscaled) > maxDecimalBytes || scale > maxDecimalScale || scale < -maxDecimalScale {
		v.Kind, v.Text = Broken, "a decimal of more digits than any column holds"
		return
	}
	var room [48]byte
	digits := appendUnscaled(room[:0], unscaled)
	out := a.Room(len(digits) + max(scale, -scale) + 2)[:0]
	if digits[0] == '-' {
		out, digits = append(out, '-'), digits[1:]
	}
	whole := max(len(digits)-max(scale, 0), 0)
	out = append(out, digits[:whole]...)
	switch {
	case scale > 0:
		if whole == 0 {
			out = append(out, '0')
		}
		out = append(appendZeros(append(out, '.'), scale-len(digits)), digits[whole:]...)
	case digits[0] != '0':
		out = appendZeros(out, -scale)
	}
	v.Kind, v.Text = Decimal, View(out)
}

func appendZeros(dst []byte, n int) []byte {
	for range n {
		dst = append(dst, '0')
	}
	return dst
}

func appendUnscaled(dst, b []byte) []byte {
	// Bytes that only repeat the sign are common in a field of fixed size.
	for len(b) > 8 && b[0] == byte(int8(b[1])>>7) {
		b = b[1:]
	}
	if len(b) > 8 {
		n := new(big.Int).SetBytes(b)
		if b[0] >= 0x80 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
		}
		return append(dst, n.String()...)
	}
	var n int64
	if len(b) > 0 && b[0] >= 0x80 {
		n = -1
	}
	for _, c := range b {
		n = n<<8 | int64(c)
	}
	return strconv.AppendInt(dst, n, 10)
}
