package value

import (
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Extended returns the scalar that an object of MongoDB's extended JSON stands for, as
// {"$numberLong":"7"} does for 7. It returns nil for any other value.
// Other forms stay objects, so the seconds of a timestamp are at the path ts.$timestamp.t.
func (a *Arena) Extended(v *Value) *Value {
	m := v.First
	if m == nil || v.Kind != Object || !strings.HasPrefix(m.Key, "$") {
		return nil
	}
	if binary := v.Get("$binary"); binary != nil && binary.IsObject() && v.Len() == 1 {
		return a.binary(binary.Get("base64"), binary.Get("subType"))
	} else if binary != nil && v.Len() == 2 {
		return a.binary(binary, v.Get("$type"))
	}
	switch {
	case v.Len() != 1:
		return nil
	case m.Key == "$date":
		return a.date(m)
	case m.Kind != String:
		return nil
	}
	out := a.Text(String, m.Text)
	switch m.Key {
	case "$oid", "$uuid", "$symbol":
	case "$numberInt", "$numberLong":
		if n, err := strconv.ParseInt(m.Text, 10, 64); err == nil {
			out.Kind, out.Int = Int, n
		}
	case "$numberDouble":
		if f, err := strconv.ParseFloat(m.Text, 64); err == nil {
			*out = Value{Kind: Float64, Int: int64(math.Float64bits(f))}
		}
	case "$numberDecimal":
		// With an exponent, or as NaN, it stays text, which a column of numbers reads.
		if whole, fraction, _ := strings.Cut(strings.TrimPrefix(m.Text, "-"), "."); whole != "" && strings.Trim(whole+fraction, "0123456789") == "" {
			out.Kind = Decimal
		}
	default:
		return nil
	}
	return out
}

// date takes milliseconds, which may be wrapped in their turn, or text.
func (a *Arena) date(v *Value) *Value {
	if long := v.Get("$numberLong"); long != nil {
		v = long
	} else if v.Kind == String {
		return a.Text(String, v.Text)
	}
	text, _ := AppendText(nil, v)
	ms, err := strconv.ParseInt(View(text), 10, 64)
	if err != nil {
		return nil
	}
	out := a.Text(Instant, View(text))
	out.SetTime(ms/1e3, ms%1e3*1e6)
	return out
}

func (a *Arena) binary(encoded, subtype *Value) *Value {
	if encoded == nil || subtype == nil || encoded.Kind != String {
		return nil
	}
	b, err := base64.StdEncoding.AppendDecode(a.Room(len(encoded.Text))[:0], Raw(encoded.Text))
	const uuidSize = 16
	switch {
	case err != nil:
		return nil
	case strings.TrimPrefix(subtype.Text, "0") == "4" && len(b) == uuidSize:
		return a.Text(String, fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:]))
	default:
		return a.Text(Bytes, View(b))
	}
}
