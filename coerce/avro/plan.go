package avro

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/goccy/go-json"
	hamba "github.com/hamba/avro/v2"

	"sluice/coerce/internal/declared"
	"sluice/coerce/internal/value"
	"sluice/coerce/schema"
)

// Java's parser, and so the registry, takes names that the specification does not,
// such as a namespace with a hyphen. The library has no switch for that but this.
func init() { hamba.SkipNameValidation = true } //nolint:gochecknoinits // It must be set before any parse.

// op is how a value is read and written.
type op uint8

const (
	opNull op = iota
	opBool
	opInt
	opLong
	opFloat
	opDouble
	opString
	opBytes
	opBits
	opEnum
	opUnion
	opArray
	opMap
	opRecord
	opDate
	opTime
	opInstant
	opWallTime
	opDecimal
	opBigDecimal
	opScaledDecimal
	opUUID
	opDuration
)

// plan is a compiled schema. A recursive schema gives a plan with a cycle.
type plan struct {
	op op
	// size is the length of a fixed, or -1 where a length comes first.
	size int
	// scale is a decimal's, and unit a time's.
	scale int
	unit  time.Duration
	// names are a record's fields, or an enum's symbols.
	names []string
	// parts are a record's fields, a union's branches, or the items of an array or map.
	parts []*plan
	// weightless says that a value may take no bytes at all.
	weightless bool

	// name is the full name of the type, or else its kind's. Row is the type of the rows
	// that it gives as a whole message.
	name     string
	typ, row *declared.Type
}

func compile(s *schema.Schema) (*plan, error) {
	var parsed hamba.Schema
	named := &hamba.SchemaCache{}
	for _, file := range append(slices.Clone(s.References), s.File) {
		var err error
		if parsed, err = parse(file.Text, named); err != nil {
			return nil, fmt.Errorf("%s: %w", file.Name, err)
		}
	}
	p := (&compiler{records: map[string]*plan{}}).plan(parsed)
	for _, top := range append([]*plan{p}, p.parts...) {
		if top.op != opRecord && top.op != opMap {
			top.row = &declared.Type{Kind: declared.Record, Fields: []declared.Field{{Name: bareField, Type: top.typ}}}
		}
	}
	return p, nil
}

func parse(text string, named *hamba.SchemaCache) (hamba.Schema, error) {
	var tree any
	err := json.Unmarshal([]byte(text), new(json.RawMessage))
	if err == nil {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber() // A default may have more digits than a float.
		err = decoder.Decode(&tree)
	}
	if err != nil {
		return nil, fmt.Errorf("an Avro schema must be JSON: %w", err)
	}
	if tree == nil {
		return nil, errors.New("the schema is empty")
	}
	if err := strip(tree); err != nil {
		return nil, err
	}
	bare, err := json.Marshal(tree)
	if err != nil {
		return nil, err
	}
	return hamba.ParseBytesWithCache(bare, "", named)
}

// The properties under which a field's default, as JSON text, and its aliases pass the parser.
const defaultProperty, aliasesProperty = "sluice.default", "sluice.aliases"

// maxNamespace bounds what the parser copies into the name of every type below it.
const maxNamespace = 500

// strip hides what only a reader's schema needs. Registries hold many schemas
// whose defaults do not fit their types, and the parser would refuse those.
func strip(tree any) error {
	members, _ := tree.([]any)
	if tree, ok := tree.(map[string]any); ok {
		namespace, _ := tree["namespace"].(string)
		name, _ := tree["name"].(string)
		if max(len(namespace), strings.LastIndexByte(name, '.')) > maxNamespace {
			return value.LimitError(fmt.Sprintf("an Avro namespace has more than %d bytes, which is the limit", maxNamespace))
		}
		if given, ok := tree["default"]; ok {
			text, _ := json.Marshal(given) // It has just been parsed.
			tree[defaultProperty] = string(text)
		}
		if aliases, ok := tree["aliases"]; ok {
			tree[aliasesProperty] = aliases
		}
		for _, key := range []string{"default", "aliases", "doc", "order"} {
			delete(tree, key)
		}
		members = slices.Collect(maps.Values(tree))
	}
	for _, member := range members {
		if err := strip(member); err != nil {
			return err
		}
	}
	return nil
}

// compiler holds the records that it has met, by name, and the text of their defaults.
type compiler struct {
	records map[string]*plan
	arena   value.Arena
}

func (c *compiler) plan(s hamba.Schema) *plan {
	p := &plan{name: string(s.Type()), typ: new(declared.Type)}
	switch s := s.(type) {
	case *hamba.RefSchema:
		return c.plan(s.Schema())
	case *hamba.RecordSchema:
		return c.record(s)
	case *hamba.EnumSchema:
		p.op, p.name, p.names = opEnum, s.FullName(), s.Symbols()
		*p.typ = declared.Type{Kind: declared.Enum, Name: p.name, Symbols: p.names}
	case *hamba.ArraySchema:
		p.op, p.parts = opArray, []*plan{c.plan(s.Items())}
		*p.typ = declared.Type{Kind: declared.Array, Items: p.parts[0].typ}
	case *hamba.MapSchema:
		p.op, p.parts = opMap, []*plan{c.plan(s.Values())}
		*p.typ = declared.Type{Kind: declared.Map, Items: p.parts[0].typ}
	case *hamba.UnionSchema:
		for _, branch := range s.Types() {
			p.parts = append(p.parts, c.plan(branch))
		}
		p.op, *p.typ = opUnion, unionType(p.parts)
	case *hamba.FixedSchema:
		p.op, p.name, p.size, p.weightless = opBytes, s.FullName(), max(s.Size(), 0), s.Size() <= 0
		*p.typ = declared.Type{Kind: declared.Bytes, Size: p.size}
		p.refine(s)
	case *hamba.PrimitiveSchema:
		p.op, p.size, *p.typ = primitives[s.Type()].op, -1, primitives[s.Type()].typ
		p.refine(s)
	default:
		p.weightless, p.typ.Nullable = true, true
	}
	return p
}

var primitives = map[hamba.Type]struct {
	op  op
	typ declared.Type
}{
	hamba.Boolean: {opBool, declared.Type{Kind: declared.Bool}},
	hamba.Int:     {opInt, declared.Type{Kind: declared.Int, Size: 32}},
	hamba.Long:    {opLong, declared.Type{Kind: declared.Int, Size: 64}},
	hamba.Float:   {opFloat, declared.Type{Kind: declared.Float, Size: 32}},
	hamba.Double:  {opDouble, declared.Type{Kind: declared.Float, Size: 64}},
	hamba.String:  {opString, declared.Type{Kind: declared.String}},
	hamba.Bytes:   {opBytes, declared.Type{Kind: declared.Bytes}},
}

func (c *compiler) record(s *hamba.RecordSchema) *plan {
	if known, ok := c.records[s.FullName()]; ok {
		return known
	}
	// The fields have their places from the start, since a union among them may copy the type.
	typ := &declared.Type{Kind: declared.Record, Name: s.FullName(), Fields: make([]declared.Field, len(s.Fields())), Indexes: map[string]int{}}
	record := &plan{op: opRecord, name: typ.Name, typ: typ, row: typ}
	c.records[typ.Name] = record
	for i, field := range s.Fields() {
		part := c.plan(field.Type())
		record.names, record.parts = append(record.names, field.Name()), append(record.parts, part)
		typ.Fields[i] = c.field(field, part.typ)
		for _, alias := range typ.Fields[i].Aliases {
			typ.Indexes[alias] = i
		}
	}
	for i, name := range record.names {
		typ.Indexes[name] = i
	}
	record.weightless = !slices.ContainsFunc(record.parts, func(p *plan) bool { return !p.weightless })
	if typ.Name == "io.debezium.data.VariableScaleDecimal" && len(record.parts) == 2 &&
		record.parts[0].op == opInt && record.parts[1].op == opBytes && record.parts[1].size < 0 {
		record.op, record.typ = opScaledDecimal, &declared.Type{Kind: declared.Decimal, Scale: declared.AnyScale}
	}
	return record
}
