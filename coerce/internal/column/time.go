package column

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"strings"
	"time"

	"sluice/coerce/internal/value"
	"sluice/coerce/internal/when"
)

// Unit is what an epoch number counts, in nanoseconds. 0 leaves it to the number's size.
type Unit int64

// The units.
const (
	Nanos   Unit = 1
	Micros  Unit = 1e3
	Millis  Unit = 1e6
	Seconds Unit = 1e9
	Days    Unit = when.Day * 1e9
)

// The range of Date32 and DateTime64 that every supported server has.
// DateTime64(9) ends sooner, with its int64, in April 2262.
const (
	firstDay = -25567 // 1900-01-01
	lastDay  = 120529 // 2299-12-31
)

// far is a count of seconds that is out of every range, and safe to compute with.
const far = 1 << 40

func floorDiv(a, b int64) int64 {
	if a < 0 {
		return (a+1)/b - 1
	}
	return a / b
}

// moment is a Date, Date32, DateTime or DateTime64 column.
type moment struct {
	fixed
	// zone is the one in which a time without a zone is read.
	zone when.Zone
	*momentType
}

type momentType struct {
	date  bool
	scale int
	// least and most are the borders, in days or ticks.
	least, most int64
	// shown is the zone in which the server shows the column.
	shown when.Zone
	Times
}

func (m *moment) Append(v *value.Value, c *Context) Outcome {
	t, hint, ok := m.read(v, c)
	if !ok && v.IsText() && when.IsZeroDate(v.Text) {
		return Missing
	}
	if !ok {
		return c.refuse(v, m.typ, hint)
	}
	t.Seconds = min(max(t.Seconds, -far), far)
	var n int64
	if m.date {
		if t.Zoned {
			t.Seconds = m.zone.Wall(t.Seconds)
		}
		n = floorDiv(t.Seconds, when.Day)
		if n*when.Day != t.Seconds || t.Nanos != 0 {
			c.cutDigits()
		}
	} else {
		if !t.Zoned {
			if t.Seconds, ok = m.zone.Instant(t.Seconds); !ok {
				return c.refuse(v, m.typ, "the clocks of "+m.zone.String()+" skip that time")
			}
		}
		n = c.ticks(t.Seconds, t.Nanos, m.scale)
	}
	m.put(uint64(min(max(n, m.least), m.most)))
	if n < m.least || n > m.most {
		return c.clamped(v, m.typ)
	}
	return Stored
}

func (c *Context) cutDigits() {
	c.cut = true
	c.Lose(CutDigits)
}

// ticks counts in the unit of a scale. On overflow it gives an end of int64.
func (c *Context) ticks(seconds int64, nanos int32, scale int) int64 {
	tick := uint32(pow10(9 - scale))
	part := uint32(nanos) / tick
	if part*tick != uint32(nanos) {
		c.cutDigits()
	}
	hi, lo := bits.Mul64(uint64(max(seconds, -seconds)), pow10(scale))
	switch {
	case hi == 0 && lo < math.MaxInt64-uint64(part):
		return seconds*int64(pow10(scale)) + int64(part)
	case seconds < 0:
		return math.MinInt64
	default:
		return math.MaxInt64
	}
}

func (m *moment) read(v *value.Value, c *Context) (t when.Time, hint string, ok bool) {
	switch v.Kind {
	case value.String, value.Cell:
		if v.Kind == value.Cell && m.Unit == 0 && (m.Layouts == nil || !m.Layouts.Numeric) && isSerial(v.Text) {
			return t, "it may be a spreadsheet's count of days since 1900; SLUICE_TIME_UNIT makes it an epoch number", false
		}
		return m.readText(v.Text)
	case value.Instant, value.Wall:
		return when.Time{Seconds: v.Int, Nanos: v.Nanos, Zoned: v.Kind == value.Instant}, "", true
	case value.Date:
		return counted(cmp.Or(v.Infinity()*far, v.Int), Days), "", true
	case value.Int, value.Uint, value.Number, value.Decimal, value.Float32, value.Float64:
		if m.Layouts != nil && m.Layouts.Numeric {
			text, _ := c.text(v)
			return m.readText(text)
		}
		if n, whole := undeclared(v); whole {
			return m.readUndeclared(n, v.Hint == value.UndeclaredFine, c.FirstRules)
		}
		if v.Kind == value.Int {
			return m.readCount(v.Int)
		}
		text, _ := c.text(v)
		return m.readNumber(text)
	default:
		return t, "", false
	}
}

// isSerial says that some text is what a spreadsheet saves for a date after 1969.
func isSerial(text string) bool {
	var n numeral
	return n.parse(text) && !n.negative && len(n.whole) == 5 && n.whole >= "25569"
}

func (m *moment) readText(text string) (t when.Time, hint string, ok bool) {
	if m.Layouts != nil {
		if t, ok = m.Layouts.Parse(text); ok || m.Layouts.Exclusive {
			return t, "it does not fit SLUICE_TIME_LAYOUT", ok
		}
	}
	if t, ok = when.Parse(text); ok {
		return t, "", true
	}
	if sign, infinite := map[string]int64{"infinity": 1, "-infinity": -1}[text]; infinite {
		return when.Time{Seconds: sign * far}, "", true
	}
	return m.readNumber(text)
}

func (m *moment) readNumber(text string) (t when.Time, hint string, ok bool) {
	var n numeral
	if !n.parse(text) {
		if strings.ContainsAny(text, "0123456789") {
			hint = "no such time exists, or its form is ambiguous or unknown and needs SLUICE_TIME_LAYOUT"
		}
		return t, hint, false
	}
	size, cut, fits := n.scaled(0)
	whole := int64(size[0])
	if fits = fits && !size.above(&wide{math.MaxInt64}); !fits {
		whole = math.MaxInt64
	}
	if n.negative {
		whole = -whole
	}
	if fits && !cut {
		return m.readCount(whole)
	}
	unit := m.unitOf(whole)
	if unit == Days {
		return t, "a count of days has no fraction", false
	}
	t.Seconds, t.Nanos = n.span(unit)
	t.Zoned = true
	return t, "", true
}

// span gives a count of a unit, other than days, as seconds and nanoseconds.
func (n *numeral) span(unit Unit) (seconds int64, nanos int32) {
	scale := 0
	for pow10(scale) < uint64(unit) {
		scale++
	}
	size, _, fits := n.scaled(scale)
	whole, part := uint64(far), uint64(0)
	if fits && size[3]|size[2] == 0 && size[1] < 1e9 {
		whole, part = bits.Div64(size[1], size[0], 1e9)
	}
	var v value.Value
	if whole = min(whole, far); n.negative {
		v.SetTime(-int64(whole), -int64(part))
	} else {
		v.SetTime(int64(whole), int64(part))
	}
	return v.Int, v.Nanos
}

func (m *moment) readCount(n int64) (t when.Time, hint string, ok bool) {
	if m.Unit == 0 {
		if t, shaped, ok := when.Compact(n); shaped {
			return t, "it looks like YYYYMMDD, but no such time exists; SLUICE_TIME_UNIT makes it an epoch number", ok
		}
		if when.MayBeMinutes(n) {
			return t, "it may be YYYYMMDDhhmm or milliseconds; SLUICE_TIME_LAYOUT=%Y%m%d%H%M or SLUICE_TIME_UNIT=ms decides", false
		}
	}
	return counted(n, m.unitOf(n)), "", true
}

// counted is the time at a count of a unit since the epoch.
func counted(n int64, unit Unit) when.Time {
	var v value.Value
	switch unit {
	case Days:
		return when.Time{Seconds: min(max(n, -far), far) * when.Day}
	case Seconds:
		v.SetTime(n, 0)
	case Millis:
		v.SetTime(n/1e3, n%1e3*1e6)
	case Micros:
		v.SetTime(n/1e6, n%1e6*1e3)
	default:
		v.SetTime(0, n)
	}
	return when.Time{Seconds: v.Int, Nanos: v.Nanos, Zoned: true}
}

// unitOf tells the unit by the size: each holds the years 1973 to 5138.
// A unit that is set for all columns leaves a date column's counts of days alone.
func (m *moment) unitOf(n int64) Unit {
	within := func(size int64) bool { return -size < n && n < size }
	switch {
	case m.date && !m.OwnUnit && within(1e7):
		return Days
	case m.Unit != 0:
		return m.Unit
	case within(1e11):
		return Seconds
	case within(1e14):
		return Millis
	case within(1e17):
		return Micros
	default:
		return Nanos
	}
}

func (m *moment) spell(row int, c *Context) *value.Value {
	n, v := int64(m.word(row)), c.Arena.New()
	if m.date {
		v.Kind, v.Int = value.Date, int64(int32(n))
		return v
	}
	perSecond := int64(pow10(m.scale))
	v.SetTime(n/perSecond, n%perSecond*(1e9/perSecond))
	// The server takes ten digits for seconds, and those have one meaning in any zone.
	text, zone := fmt.Sprint(v.Int), m.shown
	if len(text) != 10 || v.Int < 0 {
		text = time.Unix(zone.Wall(v.Int), 0).UTC().Format(time.DateTime)
	}
	if m.scale > 0 {
		text += fmt.Sprintf(".%09d", v.Nanos)[:1+m.scale]
	}
	return c.Arena.Text(value.String, text)
}

// clock is a Time or Time64 column.
type clock struct {
	fixed
	scale int
	unit  Unit
	// ownUnit says that a setting gives the unit.
	ownUnit bool
}

func (k *clock) Append(v *value.Value, c *Context) Outcome {
	seconds, nanos, ok := k.read(v, c)
	if !ok {
		if _, whole := undeclared(v); whole {
			return c.refuse(v, k.typ, noUnit)
		}
		return c.refuse(v, k.typ, "")
	}
	// Digits are cut towards zero, as in the text.
	sign := int64(1)
	if seconds < 0 {
		var size value.Value
		size.SetTime(-seconds, -int64(nanos))
		sign, seconds, nanos = -1, size.Int, size.Nanos
	}
	n, most := c.ticks(seconds, nanos, k.scale), 1000*3600*int64(pow10(k.scale))-1
	if k.put(uint64(sign * min(n, most))); n > most {
		return c.clamped(v, k.typ)
	}
	return Stored
}

func (k *clock) read(v *value.Value, c *Context) (seconds int64, nanos int32, ok bool) {
	span := v.Int
	if v.IsText() {
		span, ok = when.ParseClock(v.Text)
	}
	// Debezium counts milliseconds or microseconds, and never seconds.
	if n, whole := undeclared(v); whole && n != 0 && !k.ownUnit && !c.FirstRules {
		return 0, 0, false
	}
	if ok || v.Kind == value.Clock {
		var t value.Value
		t.SetTime(0, span)
		return t.Int, t.Nanos, true
	}
	var n numeral
	if text, _ := c.text(v); v.Kind >= value.Bytes || !n.parse(text) {
		return 0, 0, false
	}
	seconds, nanos = n.span(k.unit)
	return seconds, nanos, true
}

func (k *clock) spell(row int, c *Context) *value.Value {
	n, v := int64(k.word(row)), c.Arena.New()
	if k.width == 4 {
		n = int64(int32(n))
	}
	v.Kind, v.Int = value.Clock, n*int64(pow10(9-k.scale))
	return v
}
