package protobuf

import (
	"regexp"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"sluice/coerce/internal/declared"
	"sluice/coerce/internal/value"
)

// describe returns the record of a message's fields. It is called only while the
// schema is compiled, and sets typ.
func (m *message) describe() *declared.Type {
	if m.typ != nil {
		return m.typ
	}
	// The fields have their places from the start, since one of them may copy the type.
	m.typ = &declared.Type{Kind: declared.Record, Name: string(m.name), Fields: make([]declared.Field, len(m.fields)), Protobuf: true}
	for i := range m.fields {
		f, d := &m.fields[i], m.descriptor.Fields().Get(i)
		t := f.describe(d)
		t.Protobuf = true
		switch {
		case f.repeated && f.message != nil && f.message.entry:
			entry := f.message.describe()
			t = &declared.Type{Kind: declared.Map, Items: f.message.fieldType(2), Parts: entry}
		case f.repeated:
			t = &declared.Type{Kind: declared.Array, Items: t}
		default:
			t.Nullable = t.Nullable || (f.nullable && !f.required)
		}
		m.typ.Fields[i] = declared.Field{Name: f.name, Type: t, Number: int(d.Number()), Default: f.explicitDefault(d)}
		if oneof := d.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
			m.typ.Fields[i].Oneof = string(oneof.Name())
		}
	}
	return m.typ
}

// fieldType returns a copy of a field's type, which is Unknown if it leads back to m.
func (m *message) fieldType(number protowire.Number) *declared.Type {
	if t := m.describe().Fields[m.index(number)].Type; t != nil {
		return new(*t)
	}
	return new(declared.Type)
}

// describe returns a new type for one value of the field.
func (f *field) describe(d protoreflect.FieldDescriptor) *declared.Type {
	t := &declared.Type{Kind: declared.Int, Size: 64}
	switch f.kind {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return f.message.asValue(d)
	case protoreflect.EnumKind:
		t = &declared.Type{Kind: declared.Enum, Name: string(d.Enum().FullName())}
		for i := range d.Enum().Values().Len() {
			if v := d.Enum().Values().Get(i); f.labels[int32(v.Number())] == string(v.Name()) {
				t.Symbols, t.Numbers = append(t.Symbols, string(v.Name())), append(t.Numbers, int(v.Number()))
			}
		}
	case protoreflect.BoolKind:
		t = &declared.Type{Kind: declared.Bool}
	case protoreflect.StringKind:
		t = &declared.Type{Kind: declared.String}
	case protoreflect.BytesKind:
		t = &declared.Type{Kind: declared.Bytes}
	case protoreflect.DoubleKind:
		t.Kind = declared.Float
	case protoreflect.FloatKind:
		t.Kind, t.Size = declared.Float, 32
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		t.Kind = declared.Uint
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		t.Kind, t.Size = declared.Uint, 32
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		t.Size = 32
		t.Narrow(parameter(d, "connect.type"))
	default:
	}
	return t
}

// asValue returns a new type for a field that holds the message.
func (m *message) asValue(d protoreflect.FieldDescriptor) *declared.Type {
	t := &declared.Type{Unit: time.Nanosecond, Parts: m.describe()}
	switch m.known {
	case notKnown:
		return new(*m.typ)
	case knownValue:
		return &declared.Type{Nullable: true}
	case knownWrapper:
		t = m.fieldType(1)
		t.Narrow(parameter(d, "connect.type"))
		switch t.Parts = m.typ; m.name {
		case "google.protobuf.Struct", "google.protobuf.ListValue":
			t.Parts = nil // Their members' names are data.
		case "google.type.Decimal":
			t.Kind, t.Scale = declared.Decimal, declared.AnyScale
		}
	case knownTimestamp:
		t.Kind = declared.Instant
	case knownDuration:
		t.Kind = declared.Span
	case knownTimeOfDay:
		t.Kind = declared.Clock
	case knownDate:
		t.Kind, t.Unit = declared.Date, 0
	case knownDecimal:
		t = &declared.Type{Kind: declared.Decimal, Scale: declared.AnyScale}
		if scale, err := strconv.ParseInt(parameter(d, "scale"), 10, 16); err == nil {
			precision, _ := strconv.ParseInt(parameter(d, "precision"), 10, 16)
			t.Precision, t.Scale = int(precision), int(scale)
		}
	}
	return t
}

// explicitDefault is proto2's default, or nil.
func (f *field) explicitDefault(d protoreflect.FieldDescriptor) *value.Value {
	switch {
	case !d.HasDefault() || f.nullable || f.message != nil:
		return nil
	case f.kind == protoreflect.BytesKind:
		return &value.Value{Kind: value.Bytes, Text: string(f.absentText)}
	case f.labels != nil:
		return &value.Value{Kind: value.Label, Text: f.labels[int32(f.absent)], Int: int64(f.absent)}
	case f.kind == protoreflect.BoolKind:
		return &value.Value{Kind: value.Bool, Int: int64(f.absent)}
	}
	// A column of numbers reads their text, which spells infinities too.
	return &value.Value{Kind: value.String, Text: d.Default().String()}
}

// keepMeta saves the text of Confluent's field_meta option, in which Connect's converter
// gives a decimal's scale and an integer's size. Options that are not understood do not
// pass the linker, and unknown fields do.
func keepMeta(o *descriptorpb.FieldOptions) {
	const metaNumber = 1088
	for _, option := range o.GetUninterpretedOption() {
		if optionName(option) == "confluent.field_meta" {
			o.ProtoReflect().SetUnknown(protowire.AppendString(protowire.AppendTag(nil, metaNumber, protowire.BytesType), option.GetAggregateValue()))
		}
	}
}

// metaEntry matches one of field_meta's parameters, whose key and value come in either order.
var metaEntry = regexp.MustCompile(`key\s*:\s*"([\w.]+)"[\s,]*value\s*:\s*"([\w-]+)"|value\s*:\s*"([\w-]+)"[\s,]*key\s*:\s*"([\w.]+)"`)

func parameter(d protoreflect.FieldDescriptor, key string) string {
	for _, m := range metaEntry.FindAllStringSubmatch(string(d.Options().ProtoReflect().GetUnknown()), -1) {
		if m[1]+m[4] == key {
			return m[2] + m[3]
		}
	}
	return ""
}
