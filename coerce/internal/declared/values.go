package declared

import (
	"strconv"
	"time"

	"sluice/coerce/internal/value"
)

// Convert turns a count, or some bytes, into the value of this type that it stands for.
// A time keeps its digits, for a column of integers.
func (t *Type) Convert(v *value.Value, arena *value.Arena) {
	switch t.Kind {
	case Decimal:
		t.convertDecimal(v, arena)
	case Bits:
		if v.Kind == value.Bytes {
			v.Hint = value.LittleEndian
		}
	case Date:
		if v.Kind == value.Int {
			v.Kind = value.Date
		}
	case Instant:
		SetCount(v, value.Instant, t.Unit)
	case Wall:
		SetCount(v, value.Wall, t.Unit)
	case Clock, Span:
		SetCount(v, value.Clock, t.Unit)
	default:
	}
}

func (t *Type) convertDecimal(v *value.Value, arena *value.Arena) {
	unscaled, scale := v, t.Scale
	if own := v.Get("scale"); own != nil && own.Kind == value.Int {
		unscaled, scale = v.Get("value"), int(own.Int)
	}
	if unscaled == nil || unscaled.Kind != value.Bytes {
		return
	}
	digits := value.Raw(unscaled.Text)
	if v.First, v.Int = nil, 0; scale == AnyScale {
		v.Kind, v.Text = value.Broken, "a decimal whose schema gives no scale"
		return
	}
	arena.SetDecimal(v, digits, scale)
}

// SetCount makes a time of a count of some unit, from a nanosecond to a second.
func SetCount(v *value.Value, kind value.Kind, unit time.Duration) {
	n := v.Int
	if v.Kind == value.Number {
		var err error
		if n, err = strconv.ParseInt(v.Text, 10, 64); err != nil {
			return
		}
	} else if v.Kind != value.Int {
		return
	}
	perSecond := int64(time.Second / unit)
	const longest = 1 << 32 // seconds, which as nanoseconds still fit
	if v.Kind = kind; kind == value.Clock {
		v.Int = min(max(n, -longest*perSecond), longest*perSecond) * int64(unit)
		return
	}
	v.SetTime(n/perSecond, n%perSecond*int64(unit))
}
