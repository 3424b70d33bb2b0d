package column

import (
	"encoding/binary"
	"math"
	"math/big"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/coerce/internal/scan"
	"sluice/coerce/internal/value"
	"sluice/coerce/internal/when"
)

// convert returns the bytes that a type makes of some text.
func convert(t *testing.T, typ, text string) ([]byte, Outcome) {
	return convertValue(t, typ, &value.Value{Kind: value.String, Text: text})
}

func convertValue(t *testing.T, typ string, v *value.Value) ([]byte, Outcome) {
	made, err := Compile(typ, Times{})
	require.NoError(t, err)
	col := made.Make().(Scalar)
	o := col.Append(v, &Context{Arena: new(value.Arena)})
	if o != Stored && o != Clamped {
		require.Zero(t, col.Len())
		return nil, o
	}
	b, _ := col.At(0)
	return b, o
}

func TestADictionaryWidensAndCopies(t *testing.T) {
	made, err := Compile("LowCardinality(Nullable(String))", Times{})
	require.NoError(t, err)
	first, second := made.Make().(*Dictionary), made.Make().(*Dictionary)
	for _, rows := range []int{70_000, 300} {
		first.Truncate(0)
		second.Truncate(0)
		for row := range rows {
			first.Add([]byte(strconv.Itoa(rows - row)))
		}
		first.AppendZero()
		second.Copy(first, 1, rows+1)
		for row := 1; row < rows; row++ {
			if got, _ := second.At(row - 1); string(got) != strconv.Itoa(rows-row) {
				t.Fatalf("row %d of %d is %q", row, rows, got)
			}
		}
		_, null := second.At(rows - 1)
		require.True(t, null)
	}
}

// checkExact holds integers and decimals to math/big.
func checkExact(t *testing.T, text string, exact *big.Rat) {
	power := func(base, n int64) *big.Int { return new(big.Int).Exp(big.NewInt(base), big.NewInt(n), nil) }
	for _, c := range []struct {
		typ          string
		scale        int64
		below, above *big.Int
	}{
		{"Int8", 0, big.NewInt(129), big.NewInt(128)},
		{"UInt64", 0, big.NewInt(1), power(2, 64)},
		{"Int256", 0, new(big.Int).Add(power(2, 255), big.NewInt(1)), power(2, 255)},
		{"Decimal(9, 2)", 2, power(10, 9), power(10, 9)},
		{"Decimal(76, 30)", 30, power(10, 76), power(10, 76)},
	} {
		want, rest := new(big.Int).QuoRem(new(big.Int).Mul(exact.Num(), power(10, c.scale)), exact.Denom(), new(big.Int))
		outcome := Stored
		switch {
		case want.Cmp(c.above) >= 0:
			outcome, want = Clamped, want.Sub(c.above, big.NewInt(1))
		case want.Sign() < 0 && want.CmpAbs(c.below) >= 0:
			outcome, want = Clamped, want.Sub(big.NewInt(1), c.below)
		case c.scale == 0 && rest.Sign() != 0:
			outcome = Wrong
		}
		b, o := convert(t, c.typ, text)
		require.Equal(t, outcome, o, c.typ)
		if slices.Reverse(b); o != Wrong {
			require.Equal(t, want.Mod(want, power(256, int64(len(b)))).FillBytes(make([]byte, len(b))), b, c.typ)
		}
	}
}

func checkFloats(t *testing.T, text string, exact *big.Rat) {
	b, o := convert(t, "Float64", text)
	want, _ := exact.Float64()
	require.Equal(t, math.IsInf(want, 0), o == Clamped)
	require.Zero(t, max(min(want, math.MaxFloat64), -math.MaxFloat64)-math.Float64frombits(binary.LittleEndian.Uint64(b)))
	b, o = convert(t, "Float32", text)
	narrow, _ := exact.Float32()
	require.Equal(t, math.IsInf(float64(narrow), 0), o == Clamped)
	require.Zero(t, max(min(narrow, math.MaxFloat32), -math.MaxFloat32)-math.Float32frombits(binary.LittleEndian.Uint32(b)))
	checkCutDigits(t, text, exact, 8, want)
	checkCutDigits(t, text, exact, 4, float64(narrow))
}

// checkCutDigits holds a float's count to the distance of what it stores from the number.
func checkCutDigits(t *testing.T, text string, exact *big.Rat, width int, stored float64) {
	var n numeral
	n.parse(text)
	digits := strings.TrimLeft(n.whole+n.fraction, "0")
	significant := strings.TrimRight(digits, "0")
	if math.IsInf(stored, 0) || len(significant) > 100 || (width == 8 && len(digits) <= 17 && n.fraction != "") {
		return
	}
	c := Context{Arena: new(value.Arena)}
	require.True(t, c.Put(&float{fixed{width: width}}, &value.Value{Kind: value.Number, Text: text}))
	halfUnit, _ := new(big.Rat).SetString("5e" + strconv.Itoa(n.exponent+len(digits)-len(significant)-1))
	distance := new(big.Rat).Sub(exact, new(big.Rat).SetFloat64(stored))
	// At a power of ten, the digits just below are ten times finer.
	if side := distance.Abs(distance).Cmp(halfUnit); side > 0 || (side < 0 && significant != "1") {
		require.Equal(t, side > 0, c.Lost[CutDigits] == 1, "%s in %d bytes", text, width)
	}
}

func TestFloatsCountTheDigitsThatTheyCut(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 3000 {
		digits := strconv.FormatUint(random.Uint64()>>random.IntN(64), 10) + []string{"", "", "00", "12345"}[random.IntN(4)]
		point := random.IntN(len(digits) + 1)
		text := digits[:point] + "." + digits[point:] + []string{"", "", "e-7", "e12", "e-44"}[random.IntN(5)]
		exact, ok := new(big.Rat).SetString(text)
		require.True(t, ok)
		checkFloats(t, text, exact)
	}
}

// checkScanned requires a JSON number, whose digits the scanner has read already, to give what its text does.
func checkScanned(t *testing.T, text string) {
	v := scan.Parse(new(value.Arena), text)
	if v == nil || (v.Kind != value.Int && v.Kind != value.Number) {
		return
	}
	for _, typ := range []string{"Decimal(9, 2)", "Decimal(18, 18)", "Decimal(18, 6)", "Decimal(38, 6)", "Int64", "Float64", "Float32"} {
		want, outcome := convert(t, typ, v.Text)
		got, o := convertValue(t, typ, v)
		require.Equal(t, outcome, o, "%s as %s", text, typ)
		require.Equal(t, want, got, "%s as %s", text, typ)
	}
}

func TestScannedNumbersAgreeWithTheirText(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	digits := func() string { return strconv.FormatUint(random.Uint64()>>random.IntN(64), 10) }
	for range 5000 {
		fraction := "000"[:random.IntN(4)] + digits()
		checkScanned(t, "-"[:random.IntN(2)]+digits()+"."+fraction[:1+random.IntN(len(fraction))])
	}
}

func checkTimes(t *testing.T, text string) {
	got, ok := when.Parse(text)
	// A space in front keeps the text off the fast path.
	slow, slowOK := when.Parse(" " + text)
	require.True(t, len(text) > 100 || (ok == slowOK && (!ok || got == slow)), "the paths differ: %v, %v", got, slow)
	for _, layout := range []string{time.RFC3339, time.RFC1123Z, time.ANSIC, time.DateTime, "02/Jan/2006:15:04:05 -0700"} {
		want, err := time.ParseInLocation(layout, text, time.UTC)
		_, offset := want.Zone()
		if err == nil && (ok || (want.Format(layout) == text && want.Year() > 0 && max(offset, -offset) < when.Day)) {
			require.True(t, ok, layout)
			require.Equal(t, want.UTC(), time.Unix(got.Seconds, int64(got.Nanos)).UTC(), layout)
		}
	}
	if layouts, err := when.NewLayouts(text); err == nil {
		layouts.Parse(text)
	}
}

// FuzzText gives the same text to every parser of scalars, and of types.
func FuzzText(f *testing.F) {
	for _, seed := range []string{
		"0", "-128", "1.5", "42.000", "1e2", "-0.001", " +007. ", "18446744073709551616", "9999999.995", "3.4028235677973366e38", "1e400", "1e-400",
		"-0.0", "9999999.99", "-10000000.00", "0.99999999999999999", "900719925474099.3", "18446744073709.552",
		strings.Repeat("9", 77), "1" + strings.Repeat("0", 900) + "e-890", "NaN", "-inf", "1900000000.123", "20310203", "-838:59:59.5",
		"2031-02-03T04:05:06.789+05:30", "Mon, 03 Feb 2031 04:05:06 -0700", "03/Feb/2031:04:05:06 +0100", "Mon Feb  3 04:05:06 2031", "%d/%m/%Y",
		"6ba7b810-9dad-11d1-80b4-00c04fd430c8", "::ffff:1.2.3.4", "Map(String, Tuple(`a b` Enum8('x\\'' = 1), c JSON(d Date, SKIP e)))",
	} {
		f.Add(seed)
	}
	number := regexp.MustCompile(`^ *[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?(\d+))? *$`)
	f.Fuzz(func(t *testing.T, text string) {
		match := number.FindStringSubmatch(text)
		require.Equal(t, match != nil, new(numeral).parse(text))
		if match != nil && len(match[3]) <= 4 {
			exact, ok := new(big.Rat).SetString(strings.TrimSpace(text))
			require.True(t, ok)
			checkExact(t, text, exact)
			checkFloats(t, text, exact)
		}
		checkScanned(t, text)
		checkTimes(t, text)
		for _, typ := range []string{"Int128", "BFloat16", "Bool", "UUID", "IPv4", "IPv6", "Date", "DateTime64(9)", "Time64(3)", "Enum8('a' = -1)"} {
			convert(t, typ, text)
		}
		if made, err := Compile(text, Times{}); err == nil {
			col := made.Make()
			col.AppendZero()
			require.Equal(t, 1, col.Len())
		}
	})
}
