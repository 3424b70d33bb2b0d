package clickhouse

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"sluice/infra/clickhouse/internal/lex"
	"sluice/infra/clickhouse/internal/quote"
)

// table is one table or view, as a server defines it.
type table struct {
	name         quote.Table
	uuid, engine string
	// definition is the CREATE statement, and clauses is its part from the engine on.
	definition, clauses lex.Tokens
	partitionKey        string
	sortingKey          string
	// query is a view's SELECT.
	query   string
	columns columns
	replication
	window window
	// modified is the second of the last DDL, and metadataVersion counts those of a replicated table.
	modified        int64
	metadataVersion int32

	// readers are the views that run on each insert, and into is a view's target.
	readers []*table
	into    *table
}

// window is how many tokens a table remembers, and for how long.
type window struct{ blocks, seconds int64 }

// column is a column of a table, or of a transform's input or output.
type column struct {
	name, typ string
	// kind is DEFAULT, MATERIALIZED, ALIAS, EPHEMERAL or empty.
	kind       string
	expression string
}

type columns []column

// fillable says that an INSERT may name the column.
func (c column) fillable() bool { return c.kind != "MATERIALIZED" && c.kind != "ALIAS" }

// stored says that the table keeps what an INSERT gives for the column.
func (c column) stored() bool { return c.kind == "" || c.kind == "DEFAULT" }

// hasDefault is false for an EPHEMERAL column that was given no expression.
func (c column) hasDefault() bool {
	return c.expression != "" && !strings.HasPrefix(c.expression, "defaultValueOfTypeName(")
}

func (cs columns) find(name string) (column, bool) {
	if i := slices.IndexFunc(cs, func(c column) bool { return c.name == name }); i >= 0 {
		return cs[i], true
	}
	return column{}, false
}

// usedBy lists the columns that an expression names.
func (cs columns) usedBy(expression string) columns {
	if expression == "" {
		return nil
	}
	names := lex.Split(expression).Names()
	return slices.DeleteFunc(slices.Clone(cs), func(c column) bool { return !slices.Contains(names, c.name) })
}

// beneath lists the columns that an expression rests on, also through other
// columns' expressions, by name.
func (cs columns) beneath(expression string) columns {
	found := map[string]column{}
	for todo := cs.usedBy(expression); len(todo) > 0; todo = todo[1:] {
		if c := todo[0]; found[c.name] != c {
			found[c.name] = c
			todo = append(todo, cs.usedBy(c.expression)...)
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b column) int { return cmp.Compare(a.name, b.name) })
}

// identity is the same on a table's replicas, and changes when it is swapped or made anew.
func (t *table) identity() string { return cmp.Or(t.group, t.uuid) }

func (t *table) isView() bool { return t.engine == "MaterializedView" }

// keepsTokens says that the table's engine can remember tokens.
func (t *table) keepsTokens() bool { return strings.HasSuffix(t.engine, "MergeTree") }

// family is the engine without the word for its replication.
func (t *table) family() string {
	return strings.TrimPrefix(strings.TrimPrefix(t.engine, "Replicated"), "Shared")
}

// destination names the table that a view writes to.
func (t *table) destination() quote.Table {
	head, _, _ := t.definition.Cut("(", "ENGINE", "AS")
	if _, to, found := head.Cut("TO"); found && to.At(1).Is(".") {
		return quote.Table{Database: to[0].Text, Name: to.At(2).Text}
	}
	if strings.Trim(t.uuid, "0-") == "" {
		return quote.Table{Database: t.name.Database, Name: ".inner." + t.name.Name}
	}
	return quote.Table{Database: t.name.Database, Name: ".inner_id." + t.uuid}
}

// setting reads a number from the table's SETTINGS clause.
func (t *table) setting(name string) (int64, bool) {
	_, all, _ := t.clauses.Cut("SETTINGS")
	for _, item := range all.Items() {
		if item.At(0).Text == name {
			n, err := strconv.ParseUint(item.At(2).Text, 10, 64)
			return int64(min(n, 1<<62)), err == nil
		}
	}
	return 0, false
}

// constraints lists the expressions that every row must meet.
func (t *table) constraints() []string {
	var out []string
	for _, item := range t.definition.Inside().Items() {
		if item.At(0).Is("CONSTRAINT") && item.At(2).Is("CHECK") {
			out = append(out, item[3:].String())
		}
	}
	return out
}

// indexes lists the expressions of the skipping indexes.
func (t *table) indexes() []string {
	var out []string
	for _, item := range t.definition.Inside().Items() {
		if expression, _, _ := item.Cut("TYPE"); item.At(0).Is("INDEX") && len(expression) > 2 {
			out = append(out, expression[2:].String())
		}
	}
	return out
}

func (t *table) ttlRules() []lex.Tokens {
	_, rules, _ := t.clauses.Cut("TTL")
	rules, _, _ = rules.Cut("SETTINGS")
	return rules.Items()
}

// expires says that a TTL may remove or merge rows, or clear one of these columns.
func (t *table) expires(names []string) bool {
	return t.rewrites(names) || slices.ContainsFunc(t.ttlRules(), func(rule lex.Tokens) bool {
		_, _, keeps := rule.Cut("VOLUME", "DISK", "RECOMPRESS")
		return !keeps
	})
}

// rewrites says that a TTL may merge rows, or clear one of these columns. A row
// that is only removed is sent again, and removed again.
func (t *table) rewrites(names []string) bool {
	for _, rule := range t.ttlRules() {
		if _, _, merges := rule.Cut("GROUP"); merges {
			return true
		}
	}
	return slices.ContainsFunc(t.definition.Inside().Items(), func(item lex.Tokens) bool {
		_, _, clears := item.Cut("TTL")
		return clears && slices.Contains(names, item.At(0).Text)
	})
}

// spell gives some expressions, and the columns that they rest on.
func (t *table) spell(expressions []string) string {
	rules := strings.Join(expressions, "; ")
	return rules + " on " + quote.List(t.columns.beneath(rules), func(c column) string {
		return strings.TrimSpace(strings.Join([]string{Ident(c.name), c.typ, c.kind, c.expression}, " "))
	})
}
