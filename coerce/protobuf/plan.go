package protobuf

import (
	"math"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"sluice/coerce/internal/declared"
)

// denseNumbers is how many field numbers are looked up in a slice. Their tags take
// two bytes at most.
const denseNumbers = 512

// message is the plan for one type of message. Recursive types give a cycle.
type message struct {
	name   protoreflect.FullName
	fields []field
	// dense and sparse give a field's index, plus 1, by its number.
	dense  []int32
	sparse map[protowire.Number]int32
	oneofs int
	known  wellKnown
	// nested are the types declared in this one, in the order of their indexes.
	nested []*message
	entry  bool
	// typ describes its fields.
	typ        *declared.Type
	descriptor protoreflect.MessageDescriptor
}

// field is the plan for one field.
type field struct {
	name string
	kind protoreflect.Kind
	wire protowire.Type
	// oneof is the index of the field's oneof, or -1.
	oneof    int
	repeated bool
	required bool
	// plainText says that the field is a single string, in no oneof.
	plainText bool
	// nullable says that a field that is absent is null. Any other has the value
	// in absent, or the text in absentText.
	nullable   bool
	absent     uint64
	absentText []byte

	message *message
	labels  map[int32]string
}

func (m *message) index(number protowire.Number) int {
	if int(number) < len(m.dense) {
		return int(m.dense[number]) - 1
	}
	return int(m.sparse[number]) - 1
}

// compiler holds the messages that it has met.
type compiler map[protoreflect.FullName]*message

func (c compiler) messages(all protoreflect.MessageDescriptors) []*message {
	plans := make([]*message, all.Len())
	for i := range plans {
		plans[i] = c.message(all.Get(i))
	}
	return plans
}

func (c compiler) message(d protoreflect.MessageDescriptor) *message {
	if known, ok := c[d.FullName()]; ok {
		return known
	}
	m := &message{name: d.FullName(), oneofs: d.Oneofs().Len(), sparse: map[protowire.Number]int32{}, entry: d.IsMapEntry(), descriptor: d}
	c[m.name] = m
	for i := range d.Fields().Len() {
		f := d.Fields().Get(i)
		m.fields = append(m.fields, c.field(f))
		if number, at := f.Number(), int32(len(m.fields)); number >= denseNumbers {
			m.sparse[number] = at
		} else {
			m.dense = append(m.dense, make([]int32, max(int(number)+1-len(m.dense), 0))...)
			m.dense[number] = at
		}
	}
	m.known, m.nested = findWellKnown(m), c.messages(d.Messages())
	return m
}

func (c compiler) field(d protoreflect.FieldDescriptor) field {
	f := field{
		name: string(d.Name()), kind: d.Kind(), wire: wireType(d.Kind()), oneof: -1,
		repeated: d.Cardinality() == protoreflect.Repeated, required: d.Cardinality() == protoreflect.Required,
	}
	if oneof := d.ContainingOneof(); oneof != nil {
		f.oneof = oneof.Index()
	}
	f.plainText = f.kind == protoreflect.StringKind && !f.repeated && f.oneof < 0
	inEntry := d.ContainingMessage().IsMapEntry()
	f.nullable = d.HasPresence() && !inEntry && (!d.HasDefault() || f.oneof >= 0)
	if d.Message() != nil {
		f.message = c.message(d.Message())
	} else if !f.repeated {
		f.setAbsent(d.Default())
	}
	if enum := d.Enum(); enum != nil {
		f.labels = map[int32]string{}
		for i := enum.Values().Len() - 1; i >= 0; i-- { // Of two names for a number, the first wins.
			v := enum.Values().Get(i)
			f.labels[int32(v.Number())] = string(v.Name())
		}
	}
	return f
}

// setAbsent keeps a default as the wire would carry it.
func (f *field) setAbsent(v protoreflect.Value) {
	switch v := v.Interface().(type) {
	case bool:
		f.absent = protowire.EncodeBool(v)
	case int32:
		f.absent = uint64(v)
	case int64:
		f.absent = uint64(v)
	case protoreflect.EnumNumber:
		f.absent = uint64(v)
	case uint32:
		f.absent = uint64(v)
	case uint64:
		f.absent = v
	case float32:
		f.absent = uint64(math.Float32bits(v))
	case float64:
		f.absent = math.Float64bits(v)
	case string:
		f.absentText = []byte(v)
	case []byte:
		f.absentText = v
	}
	if f.kind == protoreflect.Sint32Kind || f.kind == protoreflect.Sint64Kind {
		f.absent = protowire.EncodeZigZag(int64(f.absent))
	}
}

func wireType(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	default:
		return protowire.VarintType
	}
}
