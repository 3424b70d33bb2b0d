// Package declared is how a format describes the types that its schema declares.
//
// A column's type comes from here where a message has a schema, and is guessed from
// values only where it has none.
package declared

import (
	"time"

	"sluice/coerce/internal/value"
)

// Kind says what a type is, and so which of its fields are set.
type Kind uint8

// The kinds.
const (
	Unknown Kind = iota // only values can tell, as for a union of several types
	Bool
	Int     // Size is 8, 16, 32 or 64 bits
	Uint    // as Int
	Float   // Size is 32 or 64 bits
	Decimal // Precision, or 0 if it is not known, and Scale, which may be AnyScale
	String
	Enum  // Symbols, if they are known
	Bytes // Size is the length of a fixed one, or 0
	Bits  // Size of them, in little-endian bytes
	UUID
	Date    // days since the epoch
	Instant // a count of Unit since the epoch, or text that is no finer than Unit
	Wall    // as Instant, but as a clock in an unknown zone shows it
	Clock   // a count of Unit since midnight
	Span    // a count of Unit
	Array   // Items
	Map     // Items, under keys that are text
	Record  // Fields
)

// AnyScale is the Scale of a decimal whose values each bring their own.
const AnyScale = -1 << 31

// Type is not changed once it is built. A recursive schema gives one with a cycle.
type Type struct {
	Kind                   Kind
	Nullable               bool
	Size, Precision, Scale int
	Unit                   time.Duration
	Symbols                []string
	Items                  *Type
	Fields                 []Field
	// Indexes has that of each field by its name and its aliases. A record that a message
	// brings with it must have them, since it may have very many.
	Indexes map[string]int

	// Name is the full name of a record or an enum.
	Name string
	// Numbers are those of the Symbols. Where there are none, positions stand for them.
	Numbers []int
	// Branches are those of a union, but for null. Each has its type's short name. Where
	// there are several, a value's Branch is the Number of its own.
	Branches []Field
	// Parts is the record that Protobuf writes for a time, a wrapper or a map's entry.
	Parts    *Type
	Protobuf bool
}

// Field is a member of a Record.
type Field struct {
	Name string
	Type *Type
	// Default is nil where the schema gives none, or gives null. It owns its text, and
	// is as a message would hold it: a count for a time, and Bytes for a decimal.
	Default *value.Value
	// Aliases are its earlier names in Avro, and Number is its number in Protobuf.
	Aliases []string
	Number  int
	// Oneof names the group of fields of which one at most is set.
	Oneof string
}

// Field returns the member of that name, or nil. The receiver may be nil.
func (t *Type) Field(name string) *Field {
	if t == nil {
		return nil
	}
	if i, ok := t.Indexes[name]; ok && t.Fields[i].Name == name {
		return &t.Fields[i]
	} else if t.Indexes != nil {
		return nil
	}
	for i := range t.Fields {
		if t.Fields[i].Name == name {
			return &t.Fields[i]
		}
	}
	return nil
}

// Member returns the type of the member of that name or alias, or nil. The receiver may be nil.
func (t *Type) Member(name string) *Type {
	if t == nil {
		return nil
	}
	if i, ok := t.Indexes[name]; ok {
		return t.Fields[i].Type
	}
	if f := t.Field(name); f != nil {
		return f.Type
	}
	return nil
}
