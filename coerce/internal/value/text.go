package value

import (
	"encoding/base64"
	"math"
	"strconv"
	"time"
	"unicode/utf8"
)

// AppendText spells a value as a String column holds it: a scalar bare, and an
// array or an object as JSON. It is false for a value that JSON cannot hold.
func AppendText(dst []byte, v *Value) ([]byte, bool) {
	if v.Kind >= Instant && v.Infinity() != 0 {
		return append(dst, map[int64]string{1: "infinity", -1: "-infinity"}[v.Infinity()]...), true
	}
	switch v.Kind {
	case Null:
		return append(dst, "null"...), true
	case Bool:
		return strconv.AppendBool(dst, v.Int != 0), true
	case Int:
		return strconv.AppendInt(dst, v.Int, 10), true
	case Uint:
		return strconv.AppendUint(dst, uint64(v.Int), 10), true
	case Float32:
		return AppendFloat(dst, v.Float(), 32), true
	case Float64:
		return AppendFloat(dst, v.Float(), 64), true
	case Instant:
		return time.Unix(v.Int, int64(v.Nanos)).UTC().AppendFormat(dst, time.RFC3339Nano), true
	case Wall:
		return time.Unix(v.Int, int64(v.Nanos)).UTC().AppendFormat(dst, "2006-01-02T15:04:05.999999999"), true
	case Date:
		const far = 1 << 38 // keeps the product from overflow
		return time.Unix(v.Int*86400, 0).UTC().AppendFormat(dst, time.DateOnly), -far < v.Int && v.Int < far
	case Clock:
		return AppendClock(dst, v.Int), true
	case Array, Object, Map:
		return AppendJSON(dst, v)
	default:
		return append(dst, v.Text...), v.Kind != Broken
	}
}

// AppendFloat spells a float with the fewest digits that give it back.
func AppendFloat(dst []byte, f float64, bits int) []byte {
	switch size := math.Abs(f); {
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	default:
		return strconv.AppendFloat(dst, f, 'f', -1, bits)
	}
}

// AppendClock spells a span as HH:MM:SS, with the fraction that it has.
func AppendClock(dst []byte, nanos int64) []byte {
	size := uint64(nanos)
	if nanos < 0 {
		dst, size = append(dst, '-'), -size
	}
	const hour = uint64(time.Hour)
	if size < 10*hour {
		dst = append(dst, '0')
	}
	dst = strconv.AppendUint(dst, size/hour, 10)
	return time.Unix(0, int64(size%hour)).UTC().AppendFormat(dst, ":04:05.999999999")
}

// AppendJSON spells a value as JSON. What came as JSON text keeps that text. It
// is false for a value that JSON cannot hold.
func AppendJSON(dst []byte, v *Value) ([]byte, bool) {
	switch v.Kind {
	case Array, Object, Map:
		if v.Text != "" {
			return append(dst, v.Text...), true
		}
		return AppendMembers(dst, v, AppendJSON)
	case String, Cell, Label:
		return AppendQuoted(dst, v.Text)
	case Bytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), Raw(v.Text)), '"'), true
	case Instant, Wall, Date, Clock:
		return appendTextInQuotes(dst, v)
	case Float32, Float64:
		if f := v.Float(); math.IsInf(f, 0) || math.IsNaN(f) {
			return appendTextInQuotes(dst, v)
		}
		return AppendText(dst, v)
	default:
		return AppendText(dst, v)
	}
}

func appendTextInQuotes(dst []byte, v *Value) ([]byte, bool) {
	dst, ok := AppendText(append(dst, '"'), v)
	return append(dst, '"'), ok
}

// AppendMembers spells an array or an object as JSON, each member's value by spell.
func AppendMembers(dst []byte, v *Value, spell func([]byte, *Value) ([]byte, bool)) ([]byte, bool) {
	var ok bool
	brackets := "{}"
	if v.Kind == Array {
		brackets = "[]"
	}
	dst = append(dst, brackets[0])
	for m := v.First; m != nil; m = m.Next {
		if m != v.First {
			dst = append(dst, ',')
		}
		if v.Kind != Array {
			if dst, ok = AppendQuoted(dst, m.Key); !ok {
				return dst, false
			}
			dst = append(dst, ':')
		}
		if dst, ok = spell(dst, m); !ok {
			return dst, false
		}
	}
	return append(dst, brackets[1]), true
}

// AppendQuoted spells text as a JSON string. It is false unless that is UTF-8.
func AppendQuoted(dst []byte, s string) ([]byte, bool) {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	from := 0
	for i := range len(s) {
		c := s[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		dst, from = append(dst, s[from:i]...), i+1
		switch c {
		case '"', '\\':
			dst = append(dst, '\\', c)
		case '\n':
			dst = append(dst, `\n`...)
		case '\t':
			dst = append(dst, `\t`...)
		default:
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
	}
	return append(append(dst, s[from:]...), '"'), utf8.ValidString(s)
}

// Describe spells the start of a value for a person, on one line.
func Describe(v *Value) string {
	switch v.Kind {
	case Broken:
		return v.Text
	case Array:
		return "an array of " + strconv.Itoa(v.Len())
	case Object, Map:
		return "an object"
	case String, Cell, Bytes, Label:
		return Quote(v.Text)
	default:
		text, _ := AppendText(nil, v)
		if len(text) > quoted {
			return string(text[:quoted]) + "…"
		}
		return string(text)
	}
}
