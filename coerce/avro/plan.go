package avro

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/goccy/go-json"
	hamba "github.com/hamba/avro/v2"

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
	return compiler{}.plan(parsed), nil
}

func parse(text string, named *hamba.SchemaCache) (hamba.Schema, error) {
	var tree any
	if err := json.Unmarshal([]byte(text), &tree); err != nil {
		return nil, fmt.Errorf("an Avro schema must be JSON: %w", err)
	}
	if tree == nil {
		return nil, errors.New("the schema is empty")
	}
	bare, err := json.Marshal(stripped(tree))
	if err != nil {
		return nil, err
	}
	return hamba.ParseBytesWithCache(bare, "", named)
}

// stripped drops what only a reader's schema needs. Registries hold many schemas
// whose defaults do not fit their types, and the parser would refuse those.
func stripped(tree any) any {
	switch tree := tree.(type) {
	case []any:
		for _, member := range tree {
			stripped(member)
		}
	case map[string]any:
		for _, key := range []string{"default", "aliases", "doc", "order"} {
			delete(tree, key)
		}
		for _, member := range tree {
			stripped(member)
		}
	}
	return tree
}

// compiler holds the records that it has met, by name.
type compiler map[string]*plan

func (c compiler) plan(s hamba.Schema) *plan {
	switch s := s.(type) {
	case *hamba.RefSchema:
		return c.plan(s.Schema())
	case *hamba.RecordSchema:
		return c.record(s)
	case *hamba.EnumSchema:
		return &plan{op: opEnum, names: s.Symbols()}
	case *hamba.ArraySchema:
		return &plan{op: opArray, parts: []*plan{c.plan(s.Items())}}
	case *hamba.MapSchema:
		return &plan{op: opMap, parts: []*plan{c.plan(s.Values())}}
	case *hamba.UnionSchema:
		union := &plan{op: opUnion}
		for _, branch := range s.Types() {
			union.parts = append(union.parts, c.plan(branch))
		}
		return union
	case *hamba.FixedSchema:
		return withLogicalType(&plan{op: opBytes, size: max(s.Size(), 0), weightless: s.Size() <= 0}, s)
	case *hamba.PrimitiveSchema:
		ops := map[hamba.Type]op{
			hamba.Boolean: opBool, hamba.Int: opInt, hamba.Long: opLong, hamba.Float: opFloat,
			hamba.Double: opDouble, hamba.String: opString, hamba.Bytes: opBytes,
		}
		return withLogicalType(&plan{op: ops[s.Type()], size: -1}, s)
	}
	return &plan{op: opNull, weightless: true}
}

func (c compiler) record(s *hamba.RecordSchema) *plan {
	if known, ok := c[s.FullName()]; ok {
		return known
	}
	record := &plan{op: opRecord}
	c[s.FullName()] = record
	for _, field := range s.Fields() {
		record.names, record.parts = append(record.names, field.Name()), append(record.parts, c.plan(field.Type()))
	}
	record.weightless = !slices.ContainsFunc(record.parts, func(p *plan) bool { return !p.weightless })
	if s.FullName() == "io.debezium.data.VariableScaleDecimal" && len(record.parts) == 2 &&
		record.parts[0].op == opInt && record.parts[1].op == opBytes && record.parts[1].size < 0 {
		record.op = opScaledDecimal
	}
	return record
}
