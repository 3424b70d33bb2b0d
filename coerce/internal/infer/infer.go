// Package infer picks a ClickHouse type that holds some values without loss.
package infer

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"sluice/coerce/internal/column"
	"sluice/coerce/internal/declared"
	"sluice/coerce/internal/scan"
	"sluice/coerce/internal/value"
	"sluice/coerce/internal/when"
)

// kinds is a set of the kinds of value that were seen.
type kinds uint32

const (
	bools kinds = 1 << iota
	naturals
	negatives
	unsigneds
	wides
	float32s
	float64s
	decimals
	dates
	moments
	uuids
	ipv4s
	ipv6s
	texts
	arrays
	documents
	records
	mappings

	integers = naturals | negatives
)

const (
	// fewDistinct is how many different texts still make a LowCardinality.
	fewDistinct = 64
	// mostDepth keeps types within what the server parses.
	mostDepth = 8
)

// Shape is what some values have in common. Its zero value has seen none.
type Shape struct {
	kinds kinds
	// count is the number of values that were not null.
	count int
	nulls bool
	// seen counts the values, null or not.
	seen int
	// whole and scale are the most digits before and after a decimal's point, and
	// fine the most after a time's.
	whole, scale, fine int
	distinct           map[string]bool
	// inner is the shape of an array's elements or a map's values.
	inner  *Shape
	names  []string
	fields []*Shape
	// declared is nil unless a schema gives the type.
	declared *declared.Field
}

// Blank says that a value shows no type.
func Blank(v *value.Value) bool {
	if v.Kind != value.Array {
		return v.Kind == value.Null || v.Kind == value.Broken || (v.IsText() && v.Text == "")
	}
	for m := v.First; m != nil; m = m.Next {
		if !Blank(m) {
			return false
		}
	}
	return true
}

// Add learns from a value. Typed says that its source marks times and the like, so that
// text is only text.
func (s *Shape) Add(v *value.Value, arena *value.Arena, typed bool) {
	if s.seen++; v.Hint != value.Unchanged {
		s.add(v, arena, typed, 0)
	}
}

func (s *Shape) add(v *value.Value, arena *value.Arena, typed bool, depth int) {
	if v.Kind == value.Null || (v.Kind == value.Cell && v.Text == "") {
		s.nulls = true
		return
	}
	s.count++
	if inner := arena.Extended(v); inner != nil {
		v, typed = inner, false
	}
	switch v = scan.Guess(arena, v); {
	case depth >= mostDepth, typed && v.Kind == value.String:
		s.kinds |= texts
	case v.Kind == value.Array || v.Kind == value.Map:
		s.kinds |= map[value.Kind]kinds{value.Array: arrays, value.Map: mappings}[v.Kind]
		for m := v.First; m != nil; m = m.Next {
			s.elements().add(m, arena, typed, depth+1)
		}
	case v.Kind == value.Object && v.Text == "" && v.Len() > 0:
		// It did not come as JSON, so a schema fixes its members.
		s.kinds |= records
		for m := v.First; m != nil; m = m.Next {
			s.field(m.Key).add(m, arena, typed, depth+1)
		}
	default:
		s.kinds |= s.scalar(v)
	}
}

func (s *Shape) elements() *Shape {
	if s.inner == nil {
		s.inner = &Shape{}
	}
	return s.inner
}

func (s *Shape) field(name string) *Shape {
	at := slices.Index(s.names, name)
	if at < 0 {
		at, s.names, s.fields = len(s.names), append(s.names, strings.Clone(name)), append(s.fields, &Shape{})
	}
	return s.fields[at]
}

func (s *Shape) scalar(v *value.Value) kinds {
	switch v.Kind {
	case value.String:
		return s.text(v.Text)
	case value.Label:
		s.remember(v.Text)
		return texts
	case value.Decimal:
		whole, fraction, _ := strings.Cut(strings.TrimPrefix(v.Text, "-"), ".")
		s.whole, s.scale = max(s.whole, len(whole)), max(s.scale, len(fraction))
		return decimals
	case value.Instant, value.Wall:
		s.noteFine(int64(v.Nanos))
		return moments
	default:
	}
	typ := column.TypeOf(v)
	if typ == "Int64" && (v.Int < 0 || strings.HasPrefix(v.Text, "-")) {
		return negatives
	}
	return map[string]kinds{
		"Bool": bools, "Int64": naturals, "UInt64": unsigneds, "Int256": wides, "Float32": float32s,
		"Float64": float64s, "Date32": dates, "JSON": documents, "String": texts,
	}[typ]
}

func (s *Shape) noteFine(nanos int64) {
	for digits, tick := 6, int64(1e6); tick > 1; digits, tick = digits+3, tick/1e3 {
		if nanos%tick != 0 {
			s.fine = max(s.fine, digits)
		}
	}
}

func (s *Shape) remember(text string) {
	if s.distinct == nil {
		s.distinct = map[string]bool{}
	}
	if len(s.distinct) <= fewDistinct && !s.distinct[text] {
		s.distinct[strings.Clone(text)] = true
	}
}

func (s *Shape) text(text string) kinds {
	const longest = 200
	if s.remember(text[:min(len(text), longest)]); s.kinds&texts != 0 || len(text) > longest {
		return texts
	}
	// The years 1900 to 2261, which every date type and scale holds.
	const first, last = -2208902400, 9214646400
	if t, ok := when.Parse(text); ok && t.Seconds >= first && t.Seconds < last && len(text) >= len("2031-02-03") {
		if s.noteFine(int64(t.Nanos)); t.Seconds%when.Day == 0 && t.Nanos == 0 && !t.Zoned && !strings.Contains(text, ":") {
			return dates
		}
		return moments
	}
	if ip, err := netip.ParseAddr(text); err == nil && ip.Zone() == "" {
		if ip.Is4() {
			return ipv4s
		}
		return ipv6s
	}
	if len(text) == 36 && column.IsUUID(text) {
		return uuids
	}
	return texts
}

// Merge learns all that another shape has.
func (s *Shape) Merge(other *Shape) {
	s.kinds, s.count, s.nulls = s.kinds|other.kinds, s.count+other.count, s.nulls || other.nulls
	if s.seen += other.seen; other.declared != nil {
		s.Declare(other.declared)
	}
	s.whole, s.scale, s.fine = max(s.whole, other.whole), max(s.scale, other.scale), max(s.fine, other.fine)
	for text := range other.distinct {
		s.remember(text)
	}
	if other.inner != nil {
		s.elements().Merge(other.inner)
	}
	for i, name := range other.names {
		s.field(name).Merge(other.fields[i])
	}
}

// Added is the type of a column that is added with nobody looking. It leaves room
// for values to come, and is NULL in the rows that lack the field.
func (s *Shape) Added() string {
	if s.isDeclared() {
		return (&speller{left: mostParts}).spell(s.declared.Type, s, false)
	}
	return s.spell(false, true)
}

func (s *Shape) isDeclared() bool {
	return s.declared != nil && s.declared.Type.Kind != declared.Unknown
}

// Proposed is the type to suggest to a person, for a field of so many rows.
// Unless narrow, a guess leaves the room that Added does.
func (s *Shape) Proposed(rows int, narrow bool) string {
	if s.isDeclared() {
		return (&speller{left: mostParts}).spell(s.declared.Type, s, s.seen < rows && s.declared.Default == nil)
	}
	return s.spell(narrow, !narrow || s.count < rows)
}

// ProposedKey is Proposed for a field of the key, which is NULL only if it was seen to be.
func (s *Shape) ProposedKey(rows int, narrow bool) string {
	if !s.isDeclared() {
		return s.spell(narrow, s.count < rows)
	}
	t := *s.declared.Type
	t.Nullable = s.count < rows
	return (&speller{left: mostParts}).spell(&t, s, false)
}

func (s *Shape) spell(narrow, nullable bool) string {
	switch s.kinds {
	case arrays:
		return "Array(" + s.elements().spell(narrow, !narrow) + ")"
	case mappings:
		return "Map(String, " + s.elements().spell(narrow, !narrow) + ")"
	case records:
		elements := make([]string, len(s.names))
		for i, name := range s.names {
			elements[i] = quoteName(name) + " " + s.fields[i].spell(narrow, !narrow || s.fields[i].count < s.count)
		}
		return "Tuple(" + strings.Join(elements, ", ") + ")"
	default:
		if s.only(documents | records | mappings) {
			return "JSON"
		}
	}
	typ := s.scalarType(narrow)
	few := narrow && typ == "String" && len(s.distinct) > 0 && len(s.distinct) <= min(fewDistinct, s.count/4)
	if nullable || s.nulls {
		typ = "Nullable(" + typ + ")"
	}
	if few {
		return "LowCardinality(" + typ + ")"
	}
	return typ
}

func (s *Shape) only(allowed kinds) bool { return s.kinds != 0 && s.kinds&^allowed == 0 }

func (s *Shape) scalarType(narrow bool) string {
	fine := max(s.fine, 3)
	if !narrow {
		fine = max(fine, 6)
	}
	switch digits := max(s.whole, 19) + s.scale; {
	case s.only(bools):
		return "Bool"
	case s.only(integers):
		return "Int64"
	case s.only(naturals | unsigneds):
		return "UInt64"
	case s.only(integers | unsigneds | wides):
		return "Int256"
	case s.only(float32s):
		return "Float32"
	case s.only(integers | float32s | float64s):
		return "Float64"
	case s.only(integers|decimals) && !narrow && max(s.whole, s.scale) <= 38:
		return "Decimal(76, 38)"
	case s.only(integers|decimals) && digits <= 38:
		return fmt.Sprintf("Decimal(38, %d)", s.scale)
	case s.only(integers|decimals) && digits <= 76:
		return fmt.Sprintf("Decimal(76, %d)", s.scale)
	case s.only(dates) && narrow:
		return "Date32"
	case s.only(dates | moments):
		return fmt.Sprintf("DateTime64(%d)", fine)
	case s.only(uuids) && narrow:
		return "UUID"
	case s.only(ipv4s) && narrow:
		return "IPv4"
	case s.only(ipv4s|ipv6s) && narrow:
		return "IPv6"
	default:
		return "String"
	}
}
