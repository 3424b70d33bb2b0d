package when

import (
	"strings"
	"time"
)

// parts is a date and time that is being read from rest.
type parts struct {
	rest                 string
	year, month, day     int
	hour, minute, second int
	nanos                int32
	offset               int64
	timed                bool
	// zoned says that the offset is known, and numeric that digits gave it.
	zoned, numeric bool
	// abbreviated says that a name such as CST stood for the zone, which alone has
	// several meanings.
	abbreviated bool
}

func parseLoose(s string) (Time, bool) {
	const longest = 100
	if len(s) > longest {
		return Time{}, false
	}
	p := parts{rest: s}
	if !p.yearFirst() {
		if p = (parts{rest: s}); !p.monthNamed() {
			return Time{}, false
		}
	}
	return p.time()
}

func (p *parts) time() (Time, bool) {
	if !exists(p.year, p.month, p.day) || p.hour > 23 || p.minute > 59 || p.second > 60 || (p.abbreviated && !p.numeric) {
		return Time{}, false
	}
	t := Time{days(p.year, p.month, p.day)*Day + int64(p.hour*3600+p.minute*60+p.second) - p.offset, p.nanos, p.zoned}
	// A leap second ends a day of UTC, and counts as the second after it.
	return t, p.second < 60 || t.Seconds%Day == 0
}

// take skips one byte, if it is in the set.
func (p *parts) take(set string) bool {
	if p.rest == "" || strings.IndexByte(set, p.rest[0]) < 0 {
		return false
	}
	p.rest = p.rest[1:]
	return true
}

// digits counts the digits that come next.
func (p *parts) digits() int {
	n := 0
	for n < len(p.rest) && isDigit(p.rest[n]) {
		n++
	}
	return n
}

// number reads as many digits as there are, up to most.
func (p *parts) number(to *int, least, most int) bool {
	size := min(p.digits(), most)
	if size < least {
		return false
	}
	*to = 0
	for _, c := range []byte(p.rest[:size]) {
		*to = *to*10 + int(c-'0')
	}
	p.rest = p.rest[size:]
	return true
}

// word returns the letters that come next, and does not skip them.
func (p *parts) word() string {
	n := 0
	for n < len(p.rest) && (p.rest[n]|0x20)-'a' < 26 {
		n++
	}
	return p.rest[:n]
}

// yearFirst reads 2031-02-03, 2031/2/3, 2031.02.03 or 20310203T, and a time.
func (p *parts) yearFirst() bool {
	compact := p.digits() == 8
	if !p.number(&p.year, 4, 4) || p.rest == "" {
		return false
	}
	if compact {
		if !p.number(&p.month, 2, 2) || !p.number(&p.day, 2, 2) || p.rest == "" {
			return false
		}
	} else if mark := p.rest[:1]; !p.take("-/.") || !p.number(&p.month, 1, 2) || !p.take(mark) || !p.number(&p.day, 1, 2) {
		return false
	}
	if p.rest == "" {
		return true
	}
	if !p.take("Tt _") {
		return false
	}
	if p.rest = strings.TrimLeft(p.rest, " "); p.digits() == 6 {
		p.number(&p.hour, 2, 2)
		p.number(&p.minute, 2, 2)
		p.seconds()
	} else if !p.clock(2) {
		return false
	}
	for p.rest != "" {
		if !p.take(" ") && !p.zone() {
			return false
		}
	}
	return true
}

// clock reads H:MM[:SS[.f]], and AM or PM.
func (p *parts) clock(hourDigits int) bool {
	if !p.number(&p.hour, 1, hourDigits) || !p.take(":") || !p.number(&p.minute, 2, 2) || (p.take(":") && !p.seconds()) {
		return false
	}
	p.timed = true
	// Some locales put a narrow space before the half of the day.
	after := parts{rest: strings.TrimLeft(p.rest, " \u00a0\u202f")}
	half := after.word()
	if pm := strings.EqualFold(half, "pm"); pm || strings.EqualFold(half, "am") {
		if p.hour < 1 || p.hour > 12 {
			return false
		}
		if p.hour, p.rest = p.hour%12, after.rest[2:]; pm {
			p.hour += 12
		}
	}
	return p.digits() == 0
}

func (p *parts) seconds() bool {
	if !p.number(&p.second, 2, 2) {
		return false
	}
	if len(p.rest) > 1 && isDigit(p.rest[1]) && p.take(".,") {
		p.nanos, p.rest = fraction(p.rest)
	}
	return true
}

// zone reads one thing that may follow a time: an offset, a zone's name, or the
// remark that Java, JavaScript or Go puts after an offset.
func (p *parts) zone() bool {
	sign, word := p.rest[0], p.word()
	switch {
	case p.take("+-"):
		return p.offsetAfter(sign)
	case p.zoned && (sign == '[' || sign == '('):
		last := p.rest[len(p.rest)-1]
		p.rest = ""
		return last == ']' || last == ')'
	case p.numeric && strings.HasPrefix(p.rest, "m="):
		p.rest = ""
		return true
	case word == "Z" || word == "z" || word == "UTC" || word == "GMT" || word == "UT":
		if p.offset != 0 {
			return false
		}
		// GMT+0100 has an offset, and Z+0100 has two.
		p.zoned, p.numeric = true, p.numeric || len(word) == 1
	case len(word) >= 3 && len(word) <= 5 && word == strings.ToUpper(word):
		p.abbreviated = true
	default:
		return false
	}
	p.rest = p.rest[len(word):]
	return true
}

func (p *parts) offsetAfter(sign byte) bool {
	var hours, minutes, seconds int
	if p.digits() == 3 || !p.number(&hours, 1, 2) {
		return false
	}
	if (p.take(":") || p.digits() > 0) && !p.number(&minutes, 2, 2) {
		return false
	}
	if p.take(":") && !p.number(&seconds, 2, 2) {
		return false
	}
	offset := signed(sign, int64(hours*3600+minutes*60+seconds))
	// Go repeats the offset as the name of a zone that has none.
	ok := (!p.numeric || offset == p.offset) && hours <= 23 && minutes <= 59 && seconds <= 59 && p.digits() == 0
	p.offset, p.zoned, p.numeric = offset, true, true
	return ok
}

// monthNamed reads the parts in any order, which is safe as each has its own shape:
// Mon, 03 Feb 2031 04:05:06 GMT, or 03/Feb/2031:04:05:06 +0100, or Feb 3, 2031.
func (p *parts) monthNamed() bool {
	for p.rest != "" {
		size, word := p.digits(), p.word()
		ok := true
		switch {
		case size == 4:
			ok = p.year == 0 && p.number(&p.year, 4, 4) && p.year != 0
			p.take(":")
		case size > 0 && strings.HasPrefix(p.rest[size:], ":"):
			ok = !p.timed && p.clock(2)
		case size > 0:
			ok = p.day == 0 && size <= 2 && p.number(&p.day, 1, 2) && p.day != 0
			if end := p.word(); end == "st" || end == "nd" || end == "rd" || end == "th" {
				p.rest = p.rest[2:]
			}
		case p.name(word):
			p.rest = p.rest[len(word):]
		case p.take(" ,/."), !p.timed && p.take("-"):
		default:
			ok = p.timed && p.zone()
		}
		if !ok {
			return false
		}
	}
	return p.year != 0
}

// name notes the first month, and knows a weekday, which says nothing new.
func (p *parts) name(word string) bool {
	starts := func(name string) bool {
		return len(word) >= 3 && len(word) <= len(name) && strings.EqualFold(word, name[:len(word)])
	}
	for month := time.January; month <= time.December && p.month == 0; month++ {
		if starts(month.String()) {
			p.month = int(month)
			return true
		}
	}
	for day := time.Sunday; day <= time.Saturday; day++ {
		if starts(day.String()) {
			return true
		}
	}
	return word == "at"
}
