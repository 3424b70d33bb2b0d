package column

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"sluice/coerce/internal/value"
)

// exact is an integer or a decimal column.
type exact struct {
	fixed
	// An Int from least to most is stored as it is.
	least, most int64
	*exactType
}

type exactType struct {
	// below and above are the sizes of the borders.
	below, above wide
	decimal      bool
	scale        int
	unit         Unit
}

func integerMaker(typ string, bitCount int, signed bool, unit Unit) Maker {
	t := &exactType{above: ones(bitCount), unit: unit}
	if signed {
		t.above, t.below = ones(bitCount-1), ones(bitCount-1)
		t.below.mulAdd(1, 1)
	}
	least, most := int64(-t.below[0]), int64(min(t.above[0], math.MaxInt64))
	if bitCount > 64 {
		least, most = 0, -1
	}
	return func() Column { return &exact{fixed{width: bitCount / 8, typ: typ}, least, most, t} }
}

func decimalMaker(typ string, precision, scale int) Maker {
	t := &exactType{decimal: true, scale: scale}
	for range precision {
		t.above.mulAdd(10, 9)
	}
	t.below = t.above
	width := 4
	for _, digits := range []int{9, 18, 38} {
		if precision > digits {
			width *= 2
		}
	}
	return func() Column { return &exact{fixed{width: width, typ: typ}, 0, -1, t} }
}

func (e *exact) Append(v *value.Value, c *Context) Outcome {
	if v.Kind == value.Int && v.Int >= e.least && v.Int <= e.most {
		e.reserve(8)
		e.putReserved(uint64(v.Int))
		return Stored
	}
	if places := int(v.Places); v.Kind == value.Number && places > 0 && places <= e.scale && e.width <= 8 {
		factor := pow10(e.scale - places)
		if over, size := bits.Mul64(uint64(max(v.Int, -v.Int)), factor); over == 0 && size <= e.above[0] {
			e.reserve(8)
			e.putReserved(uint64(v.Int) * factor)
			return Stored
		}
	}
	var n numeral
	if v.Kind == value.Instant || v.Kind == value.Wall || v.Kind == value.Clock {
		if !e.count(&n, v, c) {
			return c.refuse(v, e.typ, "SLUICE_TIME_UNIT can give the unit in which this column counts time")
		}
	} else if !c.numeral(&n, v) {
		return c.refuse(v, e.typ, "")
	}
	size, cut, fits := n.scaled(e.scale)
	border := &e.above
	if n.negative {
		border = &e.below
	}
	if !fits || size.above(border) {
		e.putWide(*border, n.negative)
		return c.clamped(v, e.typ)
	}
	if cut && !e.decimal {
		return c.refuse(v, e.typ, "it has a fraction")
	}
	if cut {
		c.cut = true
		c.Lose(CutDigits)
	}
	e.putWide(size, n.negative)
	return Stored
}

// count gives a time as a number: in the column's unit, or else as its message did.
func (e *exact) count(n *numeral, v *value.Value, c *Context) bool {
	if e.unit == 0 {
		return n.parse(v.Text)
	}
	seconds, nanos := v.Int, int64(v.Nanos)
	if v.Kind == value.Clock {
		seconds, nanos = 0, v.Int
	}
	if e.unit == Days {
		c.scratch = strconv.AppendInt(c.scratch[:0], floorDiv(seconds+floorDiv(nanos, 1e9), 86400), 10)
		return n.parse(value.View(c.scratch))
	}
	perSecond := int64(1e9 / e.unit)
	if most := math.MaxInt64/perSecond - 1; seconds > most || seconds < -most {
		return n.parse(strconv.FormatInt(seconds, 10) + "e99")
	}
	c.scratch = strconv.AppendInt(c.scratch[:0], seconds*perSecond+nanos/int64(e.unit), 10)
	return n.parse(value.View(c.scratch))
}

func (e *exact) putWide(size wide, negative bool) {
	if negative {
		size.negate()
	}
	if e.width <= 8 {
		e.put(size[0])
		return
	}
	e.reserve(e.width)
	for _, word := range size[:e.width/8] {
		e.data = binary.LittleEndian.AppendUint64(e.data, word)
	}
}

func (e *exact) spell(row int, c *Context) *value.Value {
	little, _ := e.At(row)
	// A byte in front keeps an unsigned number's top bit from reading as a sign.
	be := append(append(c.Arena.Room(e.width + 1)[:0], little...), 0)
	if e.below != (wide{}) {
		be = be[:e.width]
	}
	slices.Reverse(be)
	v := c.Arena.New()
	if c.Arena.SetDecimal(v, be, e.scale); e.decimal || e.width > 8 {
		v.Kind = value.String
	}
	return v
}

// float is a Float64, Float32 or BFloat16 column.
type float struct{ fixed }

func (f *float) Append(v *value.Value, c *Context) Outcome {
	var x float64
	finite, cut := true, false
	switch {
	case v.Kind == value.Int && f.width == 8 && max(v.Int, -v.Int) < 1<<53 && v.Int != math.MinInt64:
		x = float64(v.Int)
	case v.Kind == value.Number && f.width == 8 && v.Places > 0 && max(v.Int, -v.Int) < 1<<53:
		// Both sides are exact, so the one rounding is the right one.
		x = float64(v.Int) / float64(pow10(int(v.Places)))
	case v.Kind == value.Float32 || v.Kind == value.Float64:
		x = v.Float()
		finite = !math.IsInf(x, 0)
		if f.width < 8 && f.held(x) != x {
			var n numeral
			cut = c.numeral(&n, v) && !f.keeps(&n, x, c)
		}
	default:
		var n numeral
		if c.numeral(&n, v) {
			x = n.float(max(8*f.width, 32))
			cut = !f.keeps(&n, x, c)
		} else if x, finite = nonFinite(v); finite {
			return c.refuse(v, f.typ, "")
		}
	}
	rounded, most := x, math.MaxFloat64
	if f.width < 8 {
		rounded, most = narrow(x), math.MaxFloat32
	}
	if finite && math.IsInf(rounded, 0) {
		f.putFloat(math.Copysign(most, x))
		return c.clamped(v, f.typ)
	}
	if cut {
		c.Lose(CutDigits)
	}
	f.putFloat(rounded)
	return Stored
}

// held is the number that the column holds for x.
func (f *float) held(x float64) float64 {
	if f.width == 8 {
		return x
	}
	return float64(math.Float32frombits(math.Float32bits(float32(narrow(x))) >> (32 - 8*f.width) << (32 - 8*f.width)))
}

// keeps says that what the column holds for x has every digit of n, when it is
// printed to as many. So 0.1 loses nothing in any float.
func (f *float) keeps(n *numeral, x float64, c *Context) bool {
	// Programs print a float64 with up to 17 digits, and a float32 always gives back 6.
	switch normal := math.Abs(x) > 1e-37; {
	case !n.short():
	case n.word == 0:
		return true
	case f.width == 8 && normal && (n.word < 1e15 || (n.word < 1e17 && n.fraction != "")):
		return true
	case f.width == 4 && normal && n.word < 1e6:
		return true
	case f.width < 8 && n.exponent < 0 && n.exponent >= -wordDigits && n.word < 1e15 && n.word%10 != 0:
		return math.Abs(math.Abs(f.held(x))*float64(pow10(-n.exponent))-float64(n.word)) <= 0.5
	}
	// n may be in c.scratch, so the text goes after that.
	at := len(c.scratch)
	c.scratch = append(append(c.scratch, n.whole...), n.fraction...)
	given := bytes.Trim(c.scratch[at:], "0")
	const manyDigits = 100
	if len(given) == 0 || len(given) > manyDigits {
		c.scratch = c.scratch[:at]
		return len(given) == 0
	}
	var room [manyDigits + 8]byte
	held := strconv.AppendFloat(room[:0], math.Abs(f.held(x)), 'e', len(given)-1, 64)
	c.scratch = c.scratch[:at]
	return held[0] == given[0] && bytes.HasPrefix(held[2:], given[1:])
}

// narrow rounds to a float32. Go leaves the conversion of one too large open.
func narrow(x float64) float64 {
	const halfway = math.MaxFloat32 + 0x1p103
	if math.Abs(x) >= halfway {
		return math.Copysign(math.Inf(1), x)
	}
	return float64(float32(x))
}

func (f *float) putFloat(x float64) {
	if f.width == 8 {
		f.reserve(8)
		f.putReserved(math.Float64bits(x))
		return
	}
	// A BFloat16 is the top half of a float32.
	f.put(uint64(math.Float32bits(float32(x)) >> (32 - 8*f.width)))
}

func (f *float) spell(row int, c *Context) *value.Value {
	v := c.Arena.New()
	if v.Kind, v.Int = value.Float64, int64(f.word(row)); f.width < 8 {
		v.Int = int64(math.Float64bits(float64(math.Float32frombits(uint32(v.Int) << (32 - 8*f.width)))))
	}
	return v
}

// nonFinite reads the words for NaN and the infinities.
func nonFinite(v *value.Value) (x float64, finite bool) {
	word := strings.TrimSpace(v.Text)
	if !v.IsText() || len(word) > len("-infinity") || strings.ContainsAny(word, "0123456789") || !strings.ContainsAny(word, "nN") {
		return 0, true
	}
	if strings.EqualFold(word, "-nan") {
		return math.NaN(), false
	}
	x, err := strconv.ParseFloat(word, 64)
	return x, err != nil
}

// float returns the nearest float of that many bits, which may be infinite.
func (n *numeral) float(bitCount int) float64 {
	if bitCount == 64 && n.short() && n.word < 1<<53 && n.exponent <= 0 && n.exponent >= -wordDigits {
		// Both sides are exact, so the one rounding is the right one.
		x := float64(int64(n.word)) / float64(pow10(-n.exponent))
		if n.negative {
			return -x
		}
		return x
	}
	// strconv misplaces the point when there are more than this many digits.
	const manyDigits = 800
	if len(n.text) > manyDigits {
		return n.longFloat(bitCount)
	}
	x, _ := strconv.ParseFloat(n.text, bitCount)
	return x
}

func (n *numeral) longFloat(bitCount int) float64 {
	digits := strings.TrimLeft(n.whole+n.fraction, "0")
	x, _ := strconv.ParseFloat("0."+digits+"e"+strconv.Itoa(n.exponent+len(digits)), bitCount)
	if n.negative {
		return -x
	}
	return x
}

// boolean is a Bool column.
type boolean struct{ fixed }

func (b *boolean) Append(v *value.Value, c *Context) Outcome {
	if v.Kind == value.Bool {
		b.data = append(b.data, byte(v.Int))
		return Stored
	}
	if v.IsText() {
		for i, word := range [...]string{"false", "true", "f", "t", "no", "yes", "n", "y", "off", "on"} {
			if strings.EqualFold(strings.Trim(v.Text, " "), word) {
				b.put(uint64(i % 2))
				return Stored
			}
		}
	}
	var n numeral
	if v.Kind == value.Date || !c.numeral(&n, v) {
		return c.refuse(v, b.typ, "")
	}
	size, cut, fits := n.scaled(0)
	switch {
	case cut:
		return c.refuse(v, b.typ, "")
	case fits && (size == wide{} || (size == wide{1} && !n.negative)):
		b.put(size[0])
		return Stored
	case n.negative:
		b.put(0)
	default:
		b.put(1)
	}
	return c.clamped(v, b.typ)
}

func (b *boolean) spell(row int, c *Context) *value.Value {
	v := c.Arena.New()
	v.Kind, v.Int = value.Bool, int64(b.data[row])
	return v
}
