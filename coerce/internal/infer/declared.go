package infer

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"sluice/coerce/internal/column"
	"sluice/coerce/internal/declared"
	"sluice/coerce/internal/value"
	"sluice/coerce/internal/when"
)

// Declare learns a schema's word on the field, which beats any guess. Of several
// schemas the last counts, with room for the values of the earlier ones.
func (s *Shape) Declare(f *declared.Field) {
	if s.declared != nil && s.declared.Type != f.Type {
		f = &declared.Field{Type: widened(s.declared.Type, *f.Type), Default: f.Default}
	}
	s.declared = f
}

func widened(old *declared.Type, t declared.Type) *declared.Type {
	t.Nullable = t.Nullable || old.Nullable
	is := func(a, b declared.Kind) bool { return old.Kind == a && t.Kind == b || old.Kind == b && t.Kind == a }
	switch {
	case is(declared.Int, declared.Float):
		t.Kind, t.Size = declared.Float, 64
	case old.Kind != t.Kind:
		t.Kind = declared.Unknown
	case t.Kind == declared.Decimal && min(old.Scale, t.Scale) == declared.AnyScale:
		t.Scale = declared.AnyScale
	case t.Kind == declared.Decimal && min(old.Precision, t.Precision) > 0:
		scale := max(old.Scale, t.Scale)
		t.Precision, t.Scale = max(old.Precision-old.Scale, t.Precision-t.Scale)+scale, scale
	case t.Kind == declared.Decimal:
		t.Precision, t.Scale = 0, max(old.Scale, t.Scale)
	default:
		t.Size, t.Unit = max(old.Size, t.Size), min(old.Unit, t.Unit)
	}
	return &t
}

// speller spells declared types. It bounds them, as a schema may hold itself, or use one
// record at a million places.
type speller struct {
	left   int
	within []*declared.Type
}

const mostParts = 2000

// spell takes the shape of the values, for what the schema leaves open.
func (p *speller) spell(t *declared.Type, s *Shape, nullable bool) string {
	nullable = nullable || t.Nullable
	composite := t.Kind >= declared.Array
	if p.left--; t.Kind == declared.Unknown || (t.Kind == declared.Record && len(t.Fields) == 0) {
		return s.spell(false, true)
	}
	// A union's copy of a record has the same fields.
	again := len(t.Fields) > 0 && slices.ContainsFunc(p.within, func(outer *declared.Type) bool { return len(outer.Fields) > 0 && &outer.Fields[0] == &t.Fields[0] })
	if !composite || again || p.left < 0 || len(p.within) >= mostDepth {
		typ := scalarType(t)
		if nullable {
			typ = "Nullable(" + typ + ")"
		}
		if t.Kind == declared.Enum {
			typ = "LowCardinality(" + typ + ")"
		}
		return typ
	}
	p.within = append(p.within, t)
	defer func() { p.within = p.within[:len(p.within)-1] }()
	switch t.Kind {
	case declared.Array:
		// An array cannot be NULL, so a null is stored as an empty one, and counted.
		return "Array(" + p.spell(t.Items, s.elements(), false) + ")"
	case declared.Map:
		return "Map(String, " + p.spell(t.Items, s.elements(), false) + ")"
	default:
		// A tuple cannot be NULL, so its members stand in for it.
		elements := make([]string, len(t.Fields))
		for i, f := range t.Fields {
			elements[i] = quoteName(f.Name) + " " + p.spell(f.Type, s.field(f.Name), nullable)
		}
		return "Tuple(" + strings.Join(elements, ", ") + ")"
	}
}

// scalarType gives text for a time of day, since Time64 needs a recent server and a
// setting, and for whatever no other type holds.
func scalarType(t *declared.Type) string {
	const mostDigits = 76
	switch t.Kind {
	case declared.Bool:
		return "Bool"
	case declared.Int:
		return fmt.Sprint("Int", t.Size)
	case declared.Uint:
		return fmt.Sprint("UInt", t.Size)
	case declared.Float:
		return fmt.Sprint("Float", t.Size)
	case declared.Decimal:
		precision, scale := t.Precision, t.Scale
		switch {
		case scale == declared.AnyScale:
			precision, scale = mostDigits, mostDigits/2
		case precision <= 0:
			precision, scale = mostDigits, max(scale, 0)
		case scale < 0:
			precision, scale = precision-scale, 0
		}
		if precision = max(precision, scale); precision <= mostDigits {
			return fmt.Sprintf("Decimal(%d, %d)", precision, scale)
		}
	case declared.Bits:
		if t.Size > 0 && t.Size <= 64 {
			return "UInt64"
		}
	case declared.UUID:
		return "UUID"
	case declared.Date:
		return "Date32"
	case declared.Instant, declared.Wall:
		// In UTC, a time without a zone shows as it did in its source, and none is skipped.
		scale := 0
		for unit := time.Second; unit > t.Unit && scale < 9; unit /= 10 {
			scale++
		}
		return fmt.Sprintf("DateTime64(%d, 'UTC')", scale)
	case declared.Span:
		return "Int64"
	default:
	}
	return "String"
}

// Default spells the declared default as a literal of SQL. It is empty where there is
// none, or none that a column of this type holds.
func (s *Shape) Default(typ string) string {
	if s.declared == nil || s.declared.Default == nil {
		return ""
	}
	var arena value.Arena
	t, v := s.declared.Type, arena.Copy(s.declared.Default)
	t.Convert(v, &arena)
	compiled, err := column.Compile(typ, column.Times{})
	// A null takes the default of a column that cannot be NULL.
	if c := (column.Context{Arena: &arena}); err != nil || !c.Try(compiled.Make(), v, true) || (t.Kind >= declared.Array && (t.Nullable || v.Len() == 0)) {
		return ""
	}
	return literal(t, v, &arena)
}

// literal is empty for a value that it cannot spell.
func literal(t *declared.Type, v *value.Value, arena *value.Arena) string {
	text, _ := value.AppendText(nil, v)
	switch {
	case v.Kind == value.Null:
		return "NULL"
	case t.Kind == declared.Array || t.Kind == declared.Map:
		var parts []string
		for m := v.First; m != nil; m = m.Next {
			member := arena.Copy(m)
			if t.Items.Convert(member, arena); t.Kind == declared.Map {
				parts = append(parts, quoteText(m.Key))
			}
			parts = append(parts, literal(t.Items, member, arena))
		}
		if slices.Contains(parts, "") {
			return ""
		}
		return fmt.Sprintf(map[declared.Kind]string{declared.Array: "[%s]", declared.Map: "map(%s)"}[t.Kind], strings.Join(parts, ", "))
	case t.Kind == declared.Instant || t.Kind == declared.Wall:
		at, _ := when.Parse(string(text))
		return quoteText(time.Unix(at.Seconds, int64(at.Nanos)).UTC().Format("2006-01-02 15:04:05.999999999"))
	case t.Kind == declared.Span:
		return v.Text
	case scalarType(t) == "UInt64" && v.Kind == value.Bytes:
		return "reinterpretAsUInt64(" + quoteText(v.Text) + ")"
	case t.Kind == declared.Record || t.Kind == declared.Unknown:
		return ""
	case v.Kind <= value.Number && t.Kind <= declared.Float:
		return string(text)
	default:
		return quoteText(string(text))
	}
}

func quoteText(text string) string {
	quoted := []byte{'\''}
	for _, c := range []byte(text) {
		switch {
		case c == '\'' || c == '\\':
			quoted = append(quoted, '\\', c)
		case c < ' ' || c > '~':
			quoted = fmt.Appendf(quoted, `\x%02x`, c)
		default:
			quoted = append(quoted, c)
		}
	}
	return string(quoted) + "'"
}

func quoteName(name string) string {
	return "`" + strings.NewReplacer(`\`, `\\`, "`", "\\`").Replace(name) + "`"
}
