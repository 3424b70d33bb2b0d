package values_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

// kind is a type and a source of JSON for it.
type kind struct {
	typ   string
	value func() string
}

type generator struct{ *rand.Rand }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// list joins up to most elements between two brackets.
func (g generator) list(brackets string, most int, element func(i int) string) string {
	elements := make([]string, g.IntN(most+1))
	for i := range elements {
		elements[i] = element(i)
	}
	return brackets[:1] + strings.Join(elements, ",") + brackets[1:]
}

func (g generator) digits(n int) (text string) {
	for range n {
		text += strconv.Itoa(g.IntN(10))
	}
	return text
}

func (g generator) maybeQuoted(text string) string { return pick(g, text, text, `"`+text+`"`) }

func (g generator) text() string {
	text := `"`
	for range pick(g, 0, 1, 3, 20, 70) {
		text += pick(g, "a", "Z", " ", "word", "é", "木", "🌿", `\n`, `\"`, `\\`, `\/`, `\u0000`, `\u00e9`, `\ud83c\udf3f`, "'")
	}
	return text + `"`
}

func (g generator) integer() kind {
	bits, signed := 8<<g.IntN(6), g.IntN(2)
	return kind{[]string{"UInt", "Int"}[signed] + strconv.Itoa(bits), func() string {
		span := new(big.Int).Lsh(big.NewInt(1), uint(bits))
		n, _ := new(big.Int).SetString(pick(g, "0", "-1", g.digits(2), g.digits(80)), 10)
		if n.Mod(n, span); signed == 1 {
			n.Sub(n, span.Rsh(span, 1))
		}
		return g.maybeQuoted(pick(g, n.String(), strconv.Itoa(g.IntN(100))))
	}}
}

func (g generator) decimal() kind {
	precision := 1 + g.IntN(76)
	scale := g.IntN(precision + 1)
	return kind{fmt.Sprintf("Decimal(%d, %d)", precision, scale), func() string {
		whole, _ := new(big.Int).SetString("0"+g.digits(g.IntN(precision-scale+1)), 10)
		return g.maybeQuoted(pick(g, "", "-") + whole.String() + "." + g.digits(1+g.IntN(scale+2)))
	}}
}

// moment has whole days between its borders and the type's, for any zone.
func (g generator) moment() kind {
	between := func(from, to int) time.Time {
		return time.Date(from, 1, 3, 0, 0, 0, g.IntN(1e9), time.UTC).Add(time.Duration(g.Int64N(int64(to-from)*365*86400/2))*time.Second).AddDate(g.IntN((to-from)/2), 0, 0)
	}
	zoned := func(t time.Time, layout string) string {
		return strconv.Quote(t.In(time.FixedZone("", 1800*(g.IntN(40)-20))).Format(layout))
	}
	zone := pick(g, "UTC", "Europe/Oslo", "Asia/Kolkata", "America/New_York")
	return pick(g,
		kind{"Date", func() string { return strconv.Quote(between(1970, 2148).Format(time.DateOnly)) }},
		kind{"Date32", func() string { return strconv.Quote(between(1900, 2299).Format(time.DateOnly)) }},
		kind{"DateTime('" + zone + "')", func() string {
			t := between(2002, 2105)
			// Noon is in no gap.
			return pick(g, zoned(t, time.RFC3339), zoned(t, time.RFC1123Z), strconv.FormatInt(t.Unix(), 10), strconv.Quote(t.Format("2006-01-02 ")+"12:34:56"))
		}},
		kind{fmt.Sprintf("DateTime64(%d, '%s')", g.IntN(10), zone), func() string { return zoned(between(1971, 2261), time.RFC3339Nano) }},
		kind{"Time", func() string { return fmt.Sprintf(`"%02d:%02d:%02d"`, g.IntN(1000), g.IntN(60), g.IntN(60)) }},
		kind{"Time64(6)", func() string { return fmt.Sprintf(`"%02d:%02d:00.%s"`, g.IntN(24), g.IntN(60), g.digits(6)) }},
	)
}

func (g generator) address() kind {
	ip := func(size int) func() string {
		return func() string {
			b := make([]byte, size)
			for i := range b {
				b[i] = byte(g.IntN(256) * g.IntN(2))
			}
			addr, _ := netip.AddrFromSlice(b)
			return strconv.Quote(addr.String())
		}
	}
	return pick(g, kind{"IPv4", ip(4)}, kind{"IPv6", ip(16)}, kind{"UUID", func() string {
		return fmt.Sprintf(`"%08x-%04X-%04x-%04x-%012x"`, g.Uint32(), g.IntN(1<<16), g.IntN(1<<16), g.IntN(1<<16), g.Int64N(1<<48))
	}})
}

// float has few digits, which the server's fast reader gets right.
func (g generator) float() string {
	return strconv.FormatFloat(float64(g.IntN(2000)-1000)/8, 'f', 3, 64)
}

// The enum starts at 0, which the server's reader stores for one that a tuple lacks.
func (g generator) scalar() kind {
	return pick(g, g.integer(), g.integer(), g.decimal(), g.moment(), g.moment(), g.address(),
		kind{"String", g.text}, kind{"String", g.text},
		kind{pick(g, "Float64", "Float32", "BFloat16"), g.float},
		kind{"Bool", func() string { return pick(g, "true", "false", "0", "1") }},
		kind{"FixedString(4)", func() string { return pick(g, `"abcd"`, `"é"`, `""`) }},
		kind{`Enum16('a' = 300, 'it\'s, (odd)' = 0, 'é' = 7)`, func() string { return pick(g, `"a"`, `"it's, (odd)"`, `"é"`, "7") }},
	)
}

// leaf is a scalar, maybe Nullable and maybe LowCardinality.
func (g generator) leaf() kind {
	inner := g.scalar()
	k := inner
	if g.IntN(3) == 0 {
		k = kind{"Nullable(" + inner.typ + ")", func() string { return pick(g, "null", inner.value(), inner.value()) }}
	}
	if family, _, _ := strings.Cut(inner.typ, "("); g.IntN(3) == 0 && !slices.Contains([]string{"Decimal", "DateTime64", "Time64", "Enum16"}, family) {
		k.typ = "LowCardinality(" + k.typ + ")"
	}
	return k
}

// loose is JSON whose types no column fixes.
func (g generator) loose() string {
	return pick(g, strconv.Itoa(g.IntN(1000)-500), `"word"`, "true", "0.5", "null", "[1,null]", `["a"]`, "[[1],[2,3]]")
}

// quotedIfLong keeps a number from the server's reader of JSON columns, which passes
// a bare one through a float.
func quotedIfLong(json string) string {
	if json[0] != '"' && (len(json) > 8 || strings.Contains(json, ".")) {
		return `"` + json + `"`
	}
	return json
}

func (g generator) any(depth int) kind {
	if depth == 0 || g.IntN(3) == 0 {
		return g.leaf()
	}
	a, b, key := g.any(depth-1), g.any(depth-1), g.integer()
	point := func(int) string { return "[" + g.float() + "," + g.float() + "]" }
	array := kind{"Array(" + a.typ + ")", func() string { return g.list("[]", 3, func(int) string { return a.value() }) }}
	typed := g.leaf()
	// The server has no typed paths of this type.
	for strings.Contains(typed.typ, "BFloat16") {
		typed = g.leaf()
	}
	return pick(g, array, array,
		kind{"Map(" + pick(g, "String", "LowCardinality(String)", key.typ) + ", " + a.typ + ")", func() string {
			return g.list("{}", 3, func(i int) string { return fmt.Sprintf(`"%d":%s`, 10*i+g.IntN(10), a.value()) })
		}},
		kind{"Tuple(" + a.typ + ", " + b.typ + ")", func() string { return "[" + a.value() + "," + b.value() + "]" }},
		kind{"Tuple(a " + a.typ + ", `b c` " + b.typ + ")", func() string {
			return pick(g, `{"b c":`+b.value()+`,"a":`+a.value()+"}", `{"a":`+a.value()+"}")
		}},
		kind{"Variant(Array(LowCardinality(String)), Int64, Bool, Map(String, Float64))", func() string {
			return pick(g, "null", "true", "-7", "["+g.text()+"]", `{"k":`+g.float()+"}")
		}},
		kind{"Dynamic", g.loose},
		kind{"JSON(k " + typed.typ + ")", func() string {
			return `{"k":` + quotedIfLong(typed.value()) + `,"x":{"y":` + g.loose() + `,"z":` + g.text() + "}}"
		}},
		kind{"Polygon", func() string { return g.list("[]", 2, func(int) string { return g.list("[]", 3, point) }) }},
	)
}
