package column

import (
	"strconv"

	"sluice/coerce/internal/value"
	"sluice/coerce/internal/when"
)

const noUnit = "Debezium sent it without a schema, and its size does not tell its unit; set SLUICE_TIME_UNIT for this column, or turn schemas on"

// undeclared returns the number in a value, if it is a whole one that Debezium wrote
// without a schema.
func undeclared(v *value.Value) (n int64, whole bool) {
	if v.Hint != value.Undeclared && v.Hint != value.UndeclaredFine {
		return 0, false
	}
	if v.Kind == value.Int {
		return v.Int, true
	}
	n, err := strconv.ParseInt(v.Text, 10, 64)
	return n, err == nil
}

// readUndeclared reads a count that Debezium wrote without a schema. Its size alone
// cannot tell its unit: 1971 in microseconds is 2969 in milliseconds, and the year 9999
// in microseconds is 1978 in nanoseconds. So the column's precision must agree.
// Two cases still pass with the wrong unit, unless one is set: microseconds from 1966 to
// 1973 in a coarser column, and milliseconds past the year 9999.
func (m *moment) readUndeclared(n int64, fine, firstRules bool) (t when.Time, hint string, ok bool) {
	for _, v := range [...]value.Value{{Kind: value.Date, Int: n}, {Kind: value.Wall, Int: floorDiv(n, 1e3)}, {Kind: value.Wall, Int: floorDiv(n, 1e6)}} {
		if sign := v.Infinity(); sign != 0 {
			return when.Time{Seconds: sign * far}, "", true
		}
	}
	unit := m.unitOf(n)
	_, compact, _ := when.Compact(n)
	switch {
	case m.Unit != 0 || unit == Days || n == 0:
		t = counted(n, unit)
	case compact && (m.date || firstRules):
		return m.readCount(n)
	case unit == Nanos && !fine && m.scale <= 6:
		t = counted(n, Micros)
	case m.doubts(n, unit, fine, firstRules):
		return t, noUnit, false
	default:
		t = counted(n, unit)
	}
	// The first release read these as UTC, and a key that rests on one must not move.
	t.Zoned = t.Zoned && firstRules
	return t, "", true
}

// doubts says that a count may well be of another unit than its size suggests.
func (m *moment) doubts(n int64, unit Unit, fine, firstRules bool) bool {
	expected := Millis
	if m.scale > 6 && fine {
		expected = Nanos
	} else if m.scale > 3 {
		expected = Micros
	}
	// The end of the year 9999, in the unit above, and the start of 1971 in seconds.
	const farMillis, year = 253_402_300_800_000, 365 * when.Day
	switch {
	case unit > expected:
		// A pipeline of the first release may rest on having all its times read so.
		return !firstRules || (-year < n && n < year)
	case unit < expected:
		return n > 0 && n/int64(Micros/unit) <= farMillis
	default:
		return false
	}
}
