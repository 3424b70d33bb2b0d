package coerce

import (
	"encoding/base64"
	"strconv"
	"strings"

	"sluice/coerce/internal/declared"
	"sluice/coerce/internal/value"
)

// applySchema turns the values that Connect's JSON encodes into what they stand for.
// It says whether it changed any.
func (w *worker) applySchema(v, schema *value.Value) (changed bool) {
	if v.Kind == value.Null || schema == nil || !w.affordsSearch(len(schema.Text)) {
		return false
	}
	kind := v.Kind
	switch textOf(schema.Get("type")) {
	case "struct":
		changed = w.applyFields(v, schema.Get("fields"))
	case "array":
		for m := v.First; m != nil; m = m.Next {
			changed = w.applySchema(m, schema.Get("items")) || changed
		}
	case "map":
		changed = w.applyMap(v, schema)
	case "bytes":
		w.fromBase64(v)
	}
	if changed {
		v.Text = ""
	}
	if schema.Get("name") != nil {
		if t, found := logicalType(schema); found {
			t.Convert(v, &w.writer.arena)
		}
	}
	return changed || v.Kind != kind
}

func logicalType(schema *value.Value) (declared.Type, bool) {
	return declared.Connect(textOf(schema.Get("name")), func(name string) string {
		parameter := schema.Get("parameters").Get(name)
		if parameter != nil && parameter.Kind == value.Int {
			return strconv.FormatInt(parameter.Int, 10)
		}
		return textOf(parameter)
	})
}

func (w *worker) applyFields(v, fields *value.Value) (changed bool) {
	if fields == nil || !v.IsObject() {
		return false
	}
	// Members come in the order of their schema, which makes this one pass.
	next := v.First
	for field := fields.First; field != nil; field = field.Next {
		m, name := next, textOf(field.Get("field"))
		if m == nil || m.Key != name {
			if !w.affordsSearch(2 * v.Len()) {
				break
			}
			m = v.Get(name)
		}
		if m != nil {
			changed, next = w.applySchema(m, field) || changed, m.Next
		}
	}
	return changed
}

// applyMap takes an object, or the pairs that a map becomes if its keys are not text.
func (w *worker) applyMap(v, schema *value.Value) (changed bool) {
	for m := v.First; m != nil; m = m.Next {
		member := m
		if v.Kind == value.Array && m.Kind == value.Array && m.Len() == 2 {
			changed, member = w.applySchema(m.First, schema.Get("keys")) || changed, m.First.Next
			m.Text = ""
		}
		changed = w.applySchema(member, schema.Get("values")) || changed
	}
	return changed
}

func (w *worker) fromBase64(v *value.Value) {
	if v.Kind != value.String {
		return
	}
	b, err := base64.StdEncoding.AppendDecode(w.writer.arena.Room(len(v.Text))[:0], value.Raw(v.Text))
	if err != nil {
		v.Kind, v.Text = value.Broken, value.Quote(v.Text)+", which should be base64,"
		return
	}
	v.Kind, v.Text = value.Bytes, value.View(b)
}

// connectTypes holds the type of the last schema that came with a message.
type connectTypes struct {
	// schema is that of the message in hand, or nil.
	schema *value.Value
	text   string
	last   *declared.Type
	known  knownSchemas
}

// messageType is the declared type of what the decoder wrote, or of the payload in that.
// It is nil where there is no schema.
func (w *worker) messageType() *declared.Type {
	c := &w.connect
	if c.schema == nil {
		return w.writer.declared
	}
	if c.text != c.schema.Text || c.text == "" {
		c.text, c.last = strings.Clone(c.schema.Text), w.connectType(c.schema)
	}
	return c.last
}

var connectPrimitives = map[string]declared.Type{
	"boolean": {Kind: declared.Bool}, "string": {Kind: declared.String}, "bytes": {Kind: declared.Bytes},
	"int8": {Kind: declared.Int, Size: 8}, "int16": {Kind: declared.Int, Size: 16},
	"int32": {Kind: declared.Int, Size: 32}, "int64": {Kind: declared.Int, Size: 64},
	"float": {Kind: declared.Float, Size: 32}, "double": {Kind: declared.Float, Size: 64},
	"float32": {Kind: declared.Float, Size: 32}, "float64": {Kind: declared.Float, Size: 64},
}

func (w *worker) connectType(schema *value.Value) *declared.Type {
	t, found := logicalType(schema)
	switch name := textOf(schema.Get("type")); {
	case found:
	case name == "array":
		t = declared.Type{Kind: declared.Array, Items: w.connectType(schema.Get("items"))}
	case name == "map":
		t = declared.Type{Kind: declared.Map, Items: w.connectType(schema.Get("values"))}
	case name == "struct" && schema.Get("fields") != nil:
		t.Kind, t.Indexes = declared.Record, map[string]int{}
		for field := schema.Get("fields").First; field != nil; field = field.Next {
			name := strings.Clone(textOf(field.Get("field")))
			t.Indexes[name] = len(t.Fields)
			t.Fields = append(t.Fields, declared.Field{Name: name, Type: w.connectType(field), Default: w.connectDefault(field)})
		}
	default:
		t = connectPrimitives[name]
	}
	optional := schema.Get("optional")
	t.Nullable = optional != nil && optional.Int == 1
	return &t
}

// connectDefault returns a field's default, unless that is an array or an object.
func (w *worker) connectDefault(field *value.Value) *value.Value {
	given := field.Get("default")
	if given == nil || given.Kind == value.Null || given.Kind >= value.Array {
		return nil
	}
	v := *given
	if textOf(field.Get("type")) == "bytes" {
		w.fromBase64(&v)
	}
	v.Text, v.Key, v.Next = strings.Clone(v.Text), "", nil
	return &v
}
