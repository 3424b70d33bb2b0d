// Package when reads dates and times.
//
// It takes only what has one meaning. It never mends a date that does not exist,
// and never asks the clock or the machine's zone.
package when

import "strings"

// Day is the number of seconds in a day.
const Day = 86400

// Time is a date and time as some text gave it.
type Time struct {
	// Seconds count from the epoch. Unless Zoned, they count as if the zone were UTC.
	Seconds int64
	Nanos   int32
	Zoned   bool
}

// Parse reads RFC 3339, the other forms that start with the year, and those that
// name the month.
func Parse(s string) (Time, bool) {
	if t, ok := parseRFC3339(s); ok {
		return t, true
	}
	return parseLoose(strings.TrimSpace(s))
}

// parseRFC3339 is the fast path for the usual forms, and agrees with parseLoose.
func parseRFC3339(s string) (Time, bool) {
	if len(s) < 19 || s[4] != '-' || s[7] != '-' || (s[10] != 'T' && s[10] != ' ') || s[13] != ':' || s[16] != ':' {
		return Time{}, false
	}
	century, year := pair(s[0], s[1]), pair(s[2], s[3])
	month, day := pair(s[5], s[6]), pair(s[8], s[9])
	hour, minute, second := pair(s[11], s[12]), pair(s[14], s[15]), pair(s[17], s[18])
	if century|year > 127 || hour > 23 || minute > 59 || second > 59 || !exists(century*100+year, month, day) {
		return Time{}, false
	}
	t := Time{Seconds: days(century*100+year, month, day)*Day + int64(hour*3600+minute*60+second)}
	if s = s[19:]; len(s) > 1 && s[0] == '.' && isDigit(s[1]) {
		t.Nanos, s = fraction(s[1:])
	}
	if len(s) == 6 && s[3] == ':' && (s[0] == '+' || s[0] == '-') {
		hours, minutes := pair(s[1], s[2]), pair(s[4], s[5])
		t.Seconds -= signed(s[0], int64(hours*3600+minutes*60))
		t.Zoned = true
		return t, hours <= 23 && minutes <= 59
	}
	t.Zoned = s == "Z"
	return t, t.Zoned || s == ""
}

// pair reads two digits. It gives more than 127 for anything else.
func pair(tens, ones byte) int {
	if tens -= '0'; tens > 9 || ones-'0' > 9 {
		return 255
	}
	return int(tens*10 + ones - '0')
}

func isDigit(c byte) bool { return c-'0' <= 9 }

func signed(sign byte, n int64) int64 {
	if sign == '-' {
		return -n
	}
	return n
}

// fraction reads the digits after a point, and cuts those past the ninth.
func fraction(s string) (nanos int32, rest string) {
	i := 0
	for ; i < len(s) && isDigit(s[i]); i++ {
		if i < 9 {
			nanos = nanos*10 + int32(s[i]-'0')
		}
	}
	for range 9 - i {
		nanos *= 10
	}
	return nanos, s[i:]
}

func exists(year, month, day int) bool {
	if month < 1 || month > 12 || day < 1 {
		return false
	}
	if month != 2 {
		return day <= 30+(month+month/8)&1
	}
	return day <= 28 || (day == 29 && year%4 == 0 && (year%100 != 0 || year%400 == 0))
}

// days counts from 1970-01-01 to a date in the years 0 to 9999.
func days(year, month, day int) int64 {
	// Years start in March, which puts the leap day last, and one era early, which
	// keeps them positive.
	y, m := uint32(year+400), uint32(month)
	if m <= 2 {
		y, m = y-1, m+12
	}
	const epoch = 719468 + 146097
	return int64(y*365+y/4-y/100+y/400+(153*(m-3)+2)/5+uint32(day-1)) - epoch
}

// Compact reads the number YYYYMMDD or YYYYMMDDhhmmss, in the years 1900 to 2299.
// As an epoch number, either would mean a time that no message does. Shaped says
// that n is of that size, and ok that the date exists.
func Compact(n int64) (t Time, shaped, ok bool) {
	const first, last = 1900_00_00, 2300_00_00
	if n >= first && n < last {
		n *= 1e6
	}
	if n < first*1e6 || n >= last*1e6 {
		return Time{}, false, false
	}
	p := parts{
		year: int(n / 1e10), month: int(n / 1e8 % 100), day: int(n / 1e6 % 100),
		hour: int(n / 1e4 % 100), minute: int(n / 100 % 100), second: int(n % 100),
	}
	t, ok = p.time()
	return t, true, ok
}

// MayBeMinutes says that a number spells a time as YYYYMMDDhhmm. It is as good a count
// of milliseconds, in 1976 or 1977.
func MayBeMinutes(n int64) bool {
	const least, most = 1e11, 1e12
	if n < least || n >= most {
		return false
	}
	_, _, ok := Compact(n * 100)
	return ok
}

// IsZeroDate says that some text is what MySQL has for no date: 0000-00-00, alone or with
// a time of zeros.
func IsZeroDate(s string) bool {
	rest, found := strings.CutPrefix(s, "0000-00-00")
	return found && strings.Trim(rest, "0:. TZ+") == ""
}

// ParseClock reads [-]H:MM[:SS[.f]] with up to six digits of hours, or a time of
// day with AM or PM, as nanoseconds.
func ParseClock(s string) (int64, bool) {
	s, negative := strings.CutPrefix(strings.TrimSpace(s), "-")
	p := parts{rest: s}
	if !p.clock(6) || p.rest != "" {
		return 0, false
	}
	nanos := int64(p.hour*3600+p.minute*60+p.second)*1e9 + int64(p.nanos)
	if negative {
		nanos = -nanos
	}
	return nanos, p.minute <= 59 && p.second <= 59
}
