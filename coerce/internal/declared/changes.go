package declared

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sluice/coerce/internal/value"
)

// Change is one way in which a schema differs from an earlier one.
type Change struct {
	// Before and After are the field's paths, of which one may be empty.
	Before, After string
	// Text is a clause for a person.
	Text string
}

// Changes lists how a type differs from an earlier one. A type that is used in several
// places is looked at in the first.
func Changes(before, after *Type) []Change {
	c := comparison{seen: map[[2]*Type]bool{}}
	c.types(before, after, "", "")
	return c.changes
}

type comparison struct {
	changes []Change
	seen    map[[2]*Type]bool
}

func (c *comparison) add(before, after, format string, args ...any) {
	c.changes = append(c.changes, Change{before, after, fmt.Sprintf("%q ", cmp.Or(after, before)) + fmt.Sprintf(format, args...)})
}

func (c *comparison) types(old, now *Type, before, after string) {
	if c.seen[[2]*Type{old, now}] {
		return
	}
	c.seen[[2]*Type{old, now}] = true
	switch {
	case now.Nullable && !old.Nullable:
		c.add(before, after, "is now optional, and a null is stored as zero or the default unless the column is Nullable")
	case old.Nullable && !now.Nullable:
		c.add(before, after, "is no longer optional")
	}
	if old.String() != now.String() {
		c.add(before, after, "was %s and is now %s", old, now)
	}
	switch {
	case old.Kind != now.Kind:
	case now.Kind == Record:
		c.fields(old, now, before, after)
	case now.Kind == Enum:
		c.symbols(old, now, before, after)
	case now.Items != nil:
		c.types(old.Items, now.Items, before, after)
	default:
		for _, branch := range now.Branches {
			if i := slices.IndexFunc(old.Branches, func(f Field) bool { return f.Name == branch.Name }); i >= 0 && now.Kind == Unknown {
				c.types(old.Branches[i].Type, branch.Type, before, after)
			}
		}
	}
}

func (c *comparison) fields(old, now *Type, before, after string) {
	join := func(path, name string) string { return strings.TrimPrefix(path+"."+name, ".") }
	kept := map[*Field]bool{}
	for _, f := range now.Fields {
		to := join(after, f.Name)
		earlier := old.earlier(f, now)
		if earlier == nil {
			if f.Default == nil {
				c.add("", to, "is new, of type %s", f.Type)
			} else {
				c.add("", to, "is new, of type %s, with the default %s, which the rows of earlier schemas lack", f.Type, value.Describe(f.Default))
			}
			continue
		}
		from := join(before, earlier.Name)
		kept[earlier] = true
		if earlier.Name != f.Name {
			c.add(from, to, "was named %q", earlier.Name)
		}
		if was, is := earlier.defaultText(), f.defaultText(); was != is {
			c.add(from, to, "had %s and now has %s", was, is)
		}
		c.types(earlier.Type, f.Type, from, to)
	}
	for i := range old.Fields {
		if !kept[&old.Fields[i]] {
			c.add(join(before, old.Fields[i].Name), "", "is gone")
		}
	}
}

// earlier returns what a field of a later record was in t, or nil.
func (t *Type) earlier(f Field, later *Type) *Field {
	i := slices.IndexFunc(t.Fields, func(old Field) bool {
		if t.Protobuf {
			return old.Number == f.Number
		}
		return old.Name == f.Name || (slices.Contains(f.Aliases, old.Name) && later.Field(old.Name) == nil)
	})
	if i < 0 {
		return nil
	}
	return &t.Fields[i]
}

func (f *Field) defaultText() string {
	if f.Default == nil {
		return "no default"
	}
	return "the default " + value.Describe(f.Default)
}

func (c *comparison) symbols(old, now *Type, before, after string) {
	number := func(t *Type, i int) int {
		if t.Numbers == nil {
			return i
		}
		return t.Numbers[i]
	}
	for i, symbol := range now.Symbols {
		switch was := slices.Index(old.Symbols, symbol); {
		case was < 0:
			c.add(before, after, "has the new symbol %q, numbered %d", symbol, number(now, i))
		case number(old, was) != number(now, i):
			c.add(before, after, "has %q at %d and no longer at %d, so its number means something else", symbol, number(now, i), number(old, was))
		}
	}
	for _, symbol := range old.Symbols {
		if !slices.Contains(now.Symbols, symbol) {
			c.add(before, after, "no longer has the symbol %q", symbol)
		}
	}
}

var kindNames = map[Kind]string{
	Unknown: "any", Bool: "bool", Int: "int", Uint: "uint", Float: "float", Decimal: "decimal", String: "string", Enum: "enum",
	Bytes: "bytes", Bits: "bits", UUID: "uuid", Date: "date", Instant: "timestamp", Wall: "local timestamp", Clock: "time",
	Span: "duration", Array: "array", Map: "map", Record: "record",
}

// String spells a type for a person, without what it holds.
func (t *Type) String() string {
	switch name := kindNames[t.Kind]; {
	case len(t.Branches) > 1:
		var names []string
		for _, branch := range t.Branches {
			names = append(names, branch.Name)
		}
		return fmt.Sprintf("one of %q", names)
	case t.Kind == Decimal && t.Scale != AnyScale:
		return fmt.Sprintf("decimal(%d, %d)", t.Precision, t.Scale)
	case t.Size > 0:
		return fmt.Sprint(name, t.Size)
	case t.Unit > 0:
		return fmt.Sprintf("%s in units of %s", name, t.Unit)
	default:
		return name
	}
}
