package clickhouse

import (
	"fmt"
	"slices"
	"strings"

	"sluice/coerce"
	"sluice/infra/clickhouse/internal/quote"
)

// filling computes a table's columns as an INSERT would, but takes a default for
// single rows, where the server would take it only for a whole block.
//
// A column's expression may use other columns, so each is computed one SELECT
// further out than those that it uses.
type filling struct {
	columns columns
	// given holds the columns that the source has a value for.
	given map[string]given
	// depth holds, for each column so far, the layer that computes it. The source is 0.
	depth  map[string]int
	layers [][]string
}

// given is a column's value, as an expression on the source.
type given struct {
	value string
	// missing is true for the rows that take the default. It may be empty.
	missing string
}

func newFilling(cs columns) *filling {
	return &filling{columns: cs, given: map[string]given{}, depth: map[string]int{}}
}

func cast(expression, typ string) string { return "_CAST(" + expression + ", " + Literal(typ) + ")" }

// need has the column computed, and returns its layer.
func (f *filling) need(c column) int {
	if depth, done := f.depth[c.name]; done {
		return depth
	}
	f.depth[c.name] = 0
	g, isGiven := f.given[c.name]
	if g.value == Ident(c.name) {
		return 0
	}
	depth, expression := 1, g.value
	if !isGiven || g.missing != "" {
		fallback := "defaultValueOfTypeName(" + Literal(c.typ) + ")"
		if c.hasDefault() {
			fallback = cast(c.expression, c.typ)
		}
		for _, used := range f.columns.usedBy(c.expression) {
			depth = max(depth, f.need(used)+1)
		}
		if expression = fallback; isGiven {
			expression = cast("if("+g.missing+", "+fallback+", "+g.value+")", c.typ)
		}
	}
	for len(f.layers) < depth {
		f.layers = append(f.layers, nil)
	}
	f.layers[depth-1] = append(f.layers[depth-1], expression+" AS "+Ident(c.name))
	f.depth[c.name] = depth
	return depth
}

// from wraps the source so that it has the wanted columns, under their names.
func (f *filling) from(source string, wanted columns) string {
	for _, c := range wanted {
		f.need(c)
	}
	for _, layer := range f.layers {
		source = "(SELECT *, " + strings.Join(layer, ", ") + " FROM " + source + ")"
	}
	return source
}

// sparePrefix starts names of sluice's own making. No column has such a name, whatever
// messages have called the ones that were added for them.
func (cs columns) sparePrefix() string {
	prefix := "sluice_"
	for slices.ContainsFunc(cs, func(c column) bool { return strings.HasPrefix(c.name, prefix) }) {
		prefix += "_"
	}
	return prefix
}

func quotedNames(cs columns) string {
	return quote.List(cs, func(c column) string { return Ident(c.name) })
}

// statement turns a block into the target's rows. It depends on the block's
// columns, and never on its rows.
type statement struct {
	*shape
	block wireBlock
	// sent are the input columns that the block has, and given holds their values.
	sent  columns
	given map[string]given
}

func (sh *shape) statement(rows int, native []coerce.NativeColumn) *statement {
	st := &statement{shape: sh, block: wireBlock{rows: rows}, given: map[string]given{}}
	prefix := sh.inputs().sparePrefix()
	for i, n := range native {
		c, _ := sh.inputs().find(n.Name)
		wire := wireColumn{n.Name, n.Type, n.Data}
		asText := sh.peer.Before(24, 10) && plainJSON.MatchString(n.Type)
		if n.Missing != nil || asText {
			wire.name = fmt.Sprintf("%svalue_%d", prefix, i)
		}
		g := given{value: Ident(wire.name)}
		if asText {
			// Past its prefix, the column is that of its texts.
			wire.typ, wire.data, g.value = "String", n.Data[1:], cast(g.value, n.Type)
		}
		st.block.columns = append(st.block.columns, wire)
		if n.Missing != nil {
			g.missing = fmt.Sprintf("%smissing_%d", prefix, i)
			st.block.columns = append(st.block.columns, wireColumn{g.missing, "UInt8", n.Missing})
		}
		st.sent, st.given[c.name] = append(st.sent, c), g
	}
	return st
}

// plain says that the table takes the block as it is, which costs the server least.
func (st *statement) plain() bool {
	return st.transform == nil && !slices.ContainsFunc(st.sent, func(c column) bool { return st.given[c.name].value != Ident(c.name) })
}

// stored lists the target's columns that the INSERT names.
func (st *statement) stored() columns {
	if st.transform != nil {
		return st.transform.targets(st.root)
	}
	return st.sent
}

// query selects expressions on the wanted columns of the target, from a source
// that has the block's columns.
func (st *statement) query(expressions, source string, wanted columns) string {
	f := newFilling(st.inputs())
	f.given = st.given
	if st.transform == nil {
		return "SELECT " + expressions + " FROM " + f.from(source, wanted)
	}
	visible := st.transform.visible()
	return st.transform.query(expressions, "SELECT "+quotedNames(visible)+" FROM "+f.from(source, visible), st.root, wanted)
}

func (st *statement) insertSQL() string {
	names := quotedNames(st.stored())
	sql := "INSERT INTO " + st.root.name.SQL() + " (" + names + ") "
	if st.plain() {
		return sql + "VALUES"
	}
	structure := quote.List(st.block.columns, func(c wireColumn) string { return Ident(c.name) + " " + c.typ })
	return sql + st.query(names, "input("+Literal(structure)+")", st.stored()) + " FORMAT Native"
}

// blockTable is the name under which a block goes along with a SELECT.
const blockTable = "sluice_block"

// dryRunSQL computes every stored column, key, index and constraint. Its first
// column is a dummy, and the others are the origin if that is asked for.
func (st *statement) dryRunSQL(origin bool) string {
	var computed []string
	wanted := slices.DeleteFunc(slices.Clone(st.root.columns), func(c column) bool { return c.kind == "ALIAS" })
	for _, expression := range []string{quotedNames(wanted), st.root.partitionKey, st.root.sortingKey} {
		if expression != "" {
			computed = append(computed, expression)
		}
	}
	for _, index := range st.root.indexes() {
		wanted, computed = append(wanted, st.root.columns.usedBy(index)...), append(computed, index)
	}
	for _, constraint := range st.root.constraints() {
		wanted = append(wanted, st.root.columns.usedBy(constraint)...)
		computed = append(computed, "throwIf(NOT ifNull("+constraint+", 0), "+Literal(breaks(constraint))+")")
	}
	expressions := "materialize(ignore(" + strings.Join(computed, ", ") + "))"
	if origin {
		expressions += ", " + st.originSQL()
	}
	return st.query(expressions, blockTable, wanted)
}

// selects says that an insert may take the form INSERT … SELECT … FROM input().
func (sh *shape) selects() bool {
	return sh.transform != nil || slices.ContainsFunc(sh.root.columns, func(c column) bool {
		return c.fillable() && (c.hasDefault() || sh.peer.Before(24, 10) && plainJSON.MatchString(c.typ))
	})
}
