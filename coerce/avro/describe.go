package avro

import (
	"slices"
	"strings"

	hamba "github.com/hamba/avro/v2"

	"sluice/coerce/internal/declared"
	"sluice/coerce/internal/scan"
	"sluice/coerce/internal/value"
)

// unionType is the type of the one branch that is not null, and Unknown for several.
func unionType(parts []*plan) (t declared.Type) {
	var branches []declared.Field
	for i, part := range parts {
		if part.op != opNull {
			branches = append(branches, declared.Field{Name: part.name[strings.LastIndexByte(part.name, '.')+1:], Type: part.typ, Number: i + 1})
		}
	}
	if len(branches) == 1 {
		t = *branches[0].Type
	}
	t.Nullable, t.Branches = len(branches) < len(parts), branches
	return t
}

func (c *compiler) field(f *hamba.Field, t *declared.Type) declared.Field {
	field := declared.Field{Name: f.Name(), Type: t}
	aliases, _ := f.Prop(aliasesProperty).([]any)
	for _, alias := range aliases {
		if name, ok := alias.(string); ok {
			field.Aliases = append(field.Aliases, name)
		}
	}
	if text, ok := f.Prop(defaultProperty).(string); ok {
		field.Default = fitted(scan.Parse(&c.arena, text), t)
	}
	return field
}

// fitted returns a default as a message would hold it, or nil if it does not suit its type.
func fitted(v *value.Value, t *declared.Type) *value.Value {
	if v == nil || v.Kind == value.Null {
		return nil
	}
	isText, suits := v.Kind == value.String, false
	switch t.Kind {
	case declared.Bytes, declared.Decimal, declared.Bits:
		// Each character stands for one byte.
		var raw []byte
		for _, r := range v.Text {
			raw, isText = append(raw, byte(r)), isText && r <= 0xff
		}
		v.Kind, v.Text, suits = value.Bytes, string(raw), isText && t.Scale != declared.AnyScale
	case declared.Array, declared.Map:
		suits = (v.Kind == value.Array && t.Kind == declared.Array) || (v.IsObject() && t.Kind == declared.Map)
		for m := v.First; m != nil && suits; m = m.Next {
			suits = (m.Kind == value.Null && t.Items.Nullable) || fitted(m, t.Items) != nil
		}
		v.Text = ""
	case declared.Bool:
		suits = v.Kind == value.Bool
	case declared.Enum:
		suits = isText && (t.Symbols == nil || slices.Contains(t.Symbols, v.Text))
	case declared.String, declared.UUID:
		suits = isText
	case declared.Record, declared.Unknown:
	default:
		suits = v.Kind == value.Int || v.Kind == value.Number || (isText && t.Kind == declared.Instant)
	}
	if !suits {
		return nil
	}
	return v
}
