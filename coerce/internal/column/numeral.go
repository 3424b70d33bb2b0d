package column

import (
	"math/big"
	"math/bits"
	"slices"
	"strings"

	"sluice/coerce/internal/value"
)

// wide is an unsigned number of 256 bits, the low word first.
type wide [4]uint64

// mulAdd sets w to w*by + add. It is false on overflow.
func (w *wide) mulAdd(by, add uint64) bool {
	for i, word := range w {
		hi, lo := bits.Mul64(word, by)
		var carry uint64
		w[i], carry = bits.Add64(lo, add, 0)
		add = hi + carry
	}
	return add == 0
}

func (w *wide) above(other *wide) bool {
	for i := len(w) - 1; i >= 0; i-- {
		if w[i] != other[i] {
			return w[i] > other[i]
		}
	}
	return false
}

func (w *wide) negate() {
	var borrow uint64
	for i, word := range w {
		w[i], borrow = bits.Sub64(0, word, borrow)
	}
}

// ones is the number whose low n bits are set.
func ones(n int) (w wide) {
	for i := range w {
		w[i] = 1<<min(max(n-64*i, 0), 64) - 1
	}
	return w
}

// pow10 is for exponents up to 19.
func pow10(n int) uint64 { return powersOfTen[n] }

var powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19}

// wordDigits is the number of digits that always fit a uint64.
const wordDigits = 19

// numeral is a decimal number, taken apart: its digits times ten to the exponent.
type numeral struct {
	text            string
	whole, fraction string
	exponent        int
	negative        bool
	// word holds the digits, if there are no more than wordDigits.
	word uint64
}

// parse reads JSON's numbers, and also +1, 007, .5 and 5. with spaces around them.
func (n *numeral) parse(s string) bool {
	if s != "" && (s[0] == ' ' || s[len(s)-1] == ' ') {
		s = strings.Trim(s, " ")
	}
	*n = numeral{text: s}
	if s != "" && (s[0] == '-' || s[0] == '+') {
		n.negative, s = s[0] == '-', s[1:]
	}
	n.whole, s = n.digits(s)
	if s != "" && s[0] == '.' {
		n.fraction, s = n.digits(s[1:])
	}
	n.exponent = -len(n.fraction)
	return len(n.whole)+len(n.fraction) > 0 && (s == "" || (s[0]|0x20 == 'e' && n.parseExponent(s[1:])))
}

func (n *numeral) digits(s string) (digits, rest string) {
	i, word := 0, n.word
	for ; i < len(s) && s[i]-'0' <= 9; i++ {
		word = word*10 + uint64(s[i]-'0')
	}
	n.word = word
	return s[:i], s[i:]
}

func (n *numeral) parseExponent(s string) bool {
	sign, size := 1, 0
	if s != "" && (s[0] == '-' || s[0] == '+') {
		if s[0] == '-' {
			sign = -1
		}
		s = s[1:]
	}
	for _, c := range []byte(s) {
		if c-'0' > 9 {
			return false
		}
		// More than any message has digits, so the result is the same.
		size = min(size*10+int(c-'0'), 1<<40)
	}
	n.exponent += sign * size
	return s != ""
}

func (n *numeral) short() bool { return len(n.whole)+len(n.fraction) <= wordDigits }

// scaled returns the number's size times ten to the scale, less any fraction. Cut
// says that there was one, and fits that the size is below 2^256.
func (n *numeral) scaled(scale int) (size wide, cut, fits bool) {
	shift := n.exponent + scale
	switch {
	case !n.short() || shift > wordDigits || shift < -wordDigits:
		return n.scaledLong(shift)
	case shift >= 0:
		size[1], size[0] = bits.Mul64(n.word, pow10(shift))
		return size, false, true
	default:
		size[0] = n.word / pow10(-shift)
		return size, size[0]*pow10(-shift) != n.word, true
	}
}

func (n *numeral) scaledLong(shift int) (size wide, cut, fits bool) {
	keep := len(n.whole) + len(n.fraction) + shift
	for _, digits := range [...]string{n.whole, n.fraction} {
		for _, c := range []byte(digits) {
			if keep--; keep < 0 {
				cut = cut || c != '0'
			} else if !size.mulAdd(10, uint64(c-'0')) {
				return size, false, false
			}
		}
	}
	for ; keep > 0 && size != (wide{}); keep-- {
		if !size.mulAdd(10, 0) {
			return size, false, false
		}
	}
	return size, cut, true
}

// numeral takes apart any value that is a number, or spells one.
func (c *Context) numeral(n *numeral, v *value.Value) bool {
	switch v.Kind {
	case value.Number, value.Decimal:
		return n.parse(v.Text)
	case value.String, value.Cell:
		if strings.EqualFold(v.Text, "true") {
			return n.parse("1")
		}
		return n.parse(v.Text) || (strings.EqualFold(v.Text, "false") && n.parse("0"))
	case value.Bool, value.Label, value.Date:
		text, _ := c.text(&value.Value{Kind: value.Int, Int: v.Int})
		return n.parse(text)
	case value.Int, value.Uint, value.Float32, value.Float64:
		text, _ := c.text(v)
		return n.parse(text)
	case value.Bytes:
		// No column is wider, and a long number takes long to spell.
		const widest = 32
		return v.Hint == value.LittleEndian && len(strings.TrimRight(v.Text, "\x00")) <= widest && n.parse(Digits(v))
	default:
		return false
	}
}

// Digits spells an Int, or the number whose bits some Bytes are.
func Digits(v *value.Value) string {
	if v.Kind == value.Int {
		return big.NewInt(v.Int).String()
	}
	bits := []byte(v.Text)
	slices.Reverse(bits)
	return new(big.Int).SetBytes(bits).String()
}
