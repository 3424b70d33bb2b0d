package coerce

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"sluice/coerce/internal/infer"
	"sluice/coerce/internal/value"
)

// news collects the fields that should become columns.
type news struct {
	plan   *plan
	fields []*newField
	// byName is nil for a name that may not become a column.
	byName map[string]*newField
}

type newField struct {
	name  string
	shape infer.Shape
}

// note learns from an object of unmatched fields, which may be nil.
func (n *news) note(unmatched *value.Value, arena *value.Arena) {
	if unmatched == nil || !n.plan.codec.options.NewColumns {
		return
	}
	for m := unmatched.First; m != nil; m = m.Next {
		// A field that shows no type yet must not take a place under the cap.
		if len(n.plan.columns) > 0 && infer.Blank(m) {
			continue
		}
		if f := n.field(m.Key); f != nil {
			f.shape.Add(m, arena)
		}
	}
}

func (n *news) field(name string) *newField {
	o := &n.plan.codec.options
	f, known := n.byName[name]
	if known || len(n.plan.columns)+len(o.Exclude)+len(n.fields) >= o.NewColumnsMax {
		return f
	}
	name = strings.Clone(name)
	// A name in another case is a field that the first one's column will match.
	if at := slices.IndexFunc(n.fields, func(f *newField) bool { return strings.EqualFold(f.name, name) }); at >= 0 {
		f = n.fields[at]
	} else if n.allowed(name) {
		f = &newField{name: name}
		n.fields = append(n.fields, f)
	}
	if n.byName == nil {
		n.byName = map[string]*newField{}
	}
	if len(n.byName) < maxKeys && len(name) <= maxKeyBytes {
		n.byName[name] = f
	}
	return f
}

// allowed says that the options and the server take a new column of that name.
func (n *news) allowed(name string) bool {
	c := n.plan.codec
	const longest = 128
	switch {
	case name == "" || len(name) > longest || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return false
	case sourceOf(name) != fromField || c.options.isFact(name):
		return false
	case slices.Contains([]string{"_row_exists", "_block_number", "_block_offset"}, name):
		return false
	case (c.allow != nil && !c.allow.MatchString(name)) || (c.deny != nil && c.deny.MatchString(name)):
		return false
	}
	// Below or above another column, a name could be taken for a part of that.
	return !slices.ContainsFunc(n.plan.columns, func(col Column) bool {
		return strings.EqualFold(col.Name, name) || strings.HasPrefix(name, col.Name+".") || strings.HasPrefix(col.Name, name+".")
	})
}

func (n *news) absorb(other *news) {
	for _, theirs := range other.fields {
		if f := n.field(theirs.name); f != nil {
			f.shape.Merge(&theirs.shape)
		}
	}
}

func (n *news) reset() { n.fields, n.byName = nil, nil }

// columns are those to add to a table that has rows, for which they are NULL.
func (n *news) columns() []Column {
	return n.typed(func(s *infer.Shape) string { return s.Added() })
}

// proposal is the columns of a table for the rows that were seen.
func (n *news) proposal(rows int) []Column {
	return n.typed(func(s *infer.Shape) string { return s.Proposed(rows) })
}

func (n *news) typed(typeOf func(*infer.Shape) string) (columns []Column) {
	for _, f := range n.fields {
		typ := typeOf(&f.shape)
		// The server would tie its length to that of any other with the same start.
		if strings.Contains(f.name, ".") && strings.HasPrefix(typ, "Array(") {
			typ = "Nullable(String)"
		}
		columns = append(columns, Column{Name: f.name, Type: typ})
	}
	return columns
}
