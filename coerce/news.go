package coerce

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"sluice/coerce/internal/debezium"
	"sluice/coerce/internal/declared"
	"sluice/coerce/internal/infer"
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

// noteNews learns from the fields of the row in hand that no column took.
func (w *worker) noteNews() {
	if w.unmatched.Value == nil || !w.plan.codec.options.NewColumns {
		return
	}
	for m := w.unmatched.First; m != nil; m = m.Next {
		if f, known := w.news.byName[m.Key]; known && f == nil {
			continue
		}
		// A field that shows no type yet must not take a place under the cap.
		field := w.declaredField(m.Key)
		if len(w.plan.columns) > 0 && infer.Blank(m) && (field == nil || field.Type.Kind == declared.Unknown) {
			continue
		}
		if f := w.news.field(m.Key); f != nil {
			if f.shape.Add(m, &w.writer.arena, w.change.connector == debezium.MongoDB); field != nil {
				f.shape.Declare(field)
			}
		}
	}
}

// declaredField returns what the schema says of a field of the row in hand, or nil. An
// exploded element's fields hide those around it.
func (w *worker) declaredField(name string) *declared.Field {
	t := w.rowType()
	if w.plan.explode == nil {
		return fieldAt(t, name)
	}
	return cmp.Or(fieldAt(elementType(t, w.plan.explode), name), fieldAt(t, name))
}

// fieldAt follows a name that may be a path. What is inside a record that may be null may
// be null itself.
func fieldAt(t *declared.Type, name string) *declared.Field {
	first, rest, nested := strings.Cut(name, ".")
	if field := t.Field(name); field != nil || !nested {
		return field
	}
	outer := t.Member(first)
	field := fieldAt(outer, rest)
	if field == nil || !outer.Nullable {
		return field
	}
	inner := *field.Type
	inner.Nullable = true
	return &declared.Field{Type: &inner}
}

func (n *news) field(name string) *newField {
	o := &n.plan.codec.options
	f, known := n.byName[name]
	// MATERIALIZED and ALIAS columns are not in the plan, and so do not count.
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

// columns are those to add to a table that has rows.
func (n *news) columns() (columns []Column) {
	for _, f := range n.fields {
		columns = append(columns, f.column(f.shape.Added()))
	}
	return columns
}

// proposal is the columns of a table for the rows that were seen, whose keys have these fields.
func (n *news) proposal(rows int, key []Column) (columns []Column) {
	// A copy must hold whatever its source does, which a sample cannot show.
	narrow := !n.plan.codec.Debezium()
	for _, f := range n.fields {
		if slices.ContainsFunc(key, func(k Column) bool { return k.Name == f.name }) {
			// A default would keep the column from placing rows on shards.
			columns = append(columns, Column{Name: f.name, Type: f.shape.ProposedKey(rows, narrow)})
		} else {
			columns = append(columns, f.column(f.shape.Proposed(rows, narrow)))
		}
	}
	return columns
}

func (f *newField) column(typ string) Column {
	// The server would tie its length to that of any other with the same start.
	if strings.Contains(f.name, ".") && strings.HasPrefix(typ, "Array(") {
		return Column{Name: f.name, Type: "Nullable(String)"}
	}
	return Column{Name: f.name, Type: typ, Default: f.shape.Default(typ)}
}
