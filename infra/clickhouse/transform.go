package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/lex"
	"sluice/infra/clickhouse/internal/quote"
	"sluice/infra/clickhouse/internal/settings"
)

// transform is SLUICE_TRANSFORM, as one server understands it.
type transform struct {
	// sql is as it was written, which a stored hash rests on. parsed is as the server prints
	// what it has parsed, with no comment, heredoc or short form that the lexer could misread.
	sql, parsed     lex.Tokens
	inputs, outputs columns
	// macros holds the SQL functions that users have defined, which it may call.
	macros map[string]string
}

// transformSQL is the transform without a closing semicolon or comment.
func (c Config) transformSQL() lex.Tokens {
	sql := lex.Split(c.Transform)
	for len(sql) > 0 && sql[len(sql)-1].Is(";") {
		sql = sql[:len(sql)-1]
	}
	if c.Transform == "" {
		return lex.Split("SELECT * FROM input")
	}
	return sql
}

// checkTransform refuses what could not be a subquery that reads the batch once.
func checkTransform(sql lex.Tokens) error {
	reads := 0
	for i, t := range sql {
		if t.IsName() && t.Text == "input" && sql.At(i-1).Is("FROM", "JOIN", "IN") {
			reads++
		}
	}
	switch last := sql.At(len(sql) - 1); {
	case !sql.At(0).Is("SELECT", "WITH", "FROM", "(") || slices.ContainsFunc(sql, func(t lex.Token) bool { return t.Is(";") }):
		return errors.New("SLUICE_TRANSFORM must be one SELECT … FROM input")
	case last.Depth != 0 || last.Is("(", "[") || slices.ContainsFunc(sql, func(t lex.Token) bool { return t.Depth < 0 || t.Is("'", "`", `"`) }):
		return errors.New("SLUICE_TRANSFORM has a bracket or a quote that is not matched")
	case reads == 0:
		return errors.New("SLUICE_TRANSFORM must read the messages with FROM input")
	case reads > 1:
		return errors.New("SLUICE_TRANSFORM reads input more than once, which ClickHouse cannot do: use ARRAY JOIN, or materialized views on a Null table")
	}
	return nil
}

func readTransform(ctx context.Context, s *conn.Session, cfg Config, root *table) (*transform, error) {
	tr := &transform{sql: cfg.transformSQL(), inputs: root.columns, macros: map[string]string{}}
	var err error
	if structure := strings.TrimRight(lex.Split(cfg.InputColumns).String(), ","); structure != "" {
		if tr.inputs, err = describeColumns(ctx, s, cfg, "SLUICE_INPUT_COLUMNS", "null("+Literal(structure)+")"); err != nil {
			return nil, err
		}
	}
	empty := "SELECT * FROM null(" + Literal(quote.List(tr.visible(), func(c column) string { return Ident(c.name) + " " + c.typ })) + ")"
	if tr.outputs, err = describeColumns(ctx, s, cfg, "SLUICE_TRANSFORM", "(WITH input AS ("+empty+") SELECT * FROM ("+tr.sql.String()+"))"); err != nil {
		return nil, err
	}
	var printed string
	if err := s.Scan(ctx, "SELECT formatQuerySingleLine("+Literal(tr.sql.String())+")", &printed); err != nil {
		return nil, err
	}
	tr.parsed = lex.Split(printed)
	if err := checkTransform(tr.parsed); err != nil {
		return nil, fault.Misconfigured("%w", err)
	}
	if err := tr.match(root); err != nil {
		return nil, err
	}
	// This finds an output that cannot be cast to its column's type at all.
	targets := tr.targets(root)
	if _, err := describeColumns(ctx, s, cfg, "SLUICE_TRANSFORM", "("+tr.query(quotedNames(targets), empty, root, targets)+")"); err != nil {
		return nil, err
	}
	return tr, s.Query(ctx, conn.Query{SQL: "SELECT name, create_query FROM system.functions WHERE create_query != ''"}, func(row conn.Row) error {
		var name, definition string
		err := row.Scan(&name, &definition)
		tr.macros[name] = definition
		return err
	})
}

// describeColumns gives the columns of a table expression that comes from a setting.
func describeColumns(ctx context.Context, s *conn.Session, cfg Config, setting, expression string) (columns, error) {
	var out columns
	q := conn.Query{SQL: "DESCRIBE " + expression, Settings: settings.Computed(), Forced: cfg.Settings}
	err := s.Query(ctx, q, func(row conn.Row) error {
		var c column
		var unused string
		err := row.Scan(&c.name, &c.typ, &c.kind, &c.expression, &unused, &unused, &unused)
		out = append(out, c)
		return err
	})
	if fault.Rejected(err) {
		return nil, fault.Misconfigured("%s does not work: %w", setting, err)
	}
	return out, err
}

// match checks that the table has a column for each output.
func (tr *transform) match(root *table) error {
	var errs []error
	for _, out := range tr.outputs {
		switch c, found := root.columns.find(out.name); {
		case !found:
			errs = append(errs, fmt.Errorf("SLUICE_TRANSFORM gives %s, which is no column of %s: name it with AS, or leave it out", Ident(out.name), root.name))
		case !c.fillable():
			errs = append(errs, fmt.Errorf("SLUICE_TRANSFORM gives %s, which %s computes itself (%s): leave it out", Ident(out.name), root.name, c.kind))
		}
	}
	if len(errs) > 0 {
		return fault.Misconfigured("%w", errors.Join(errs...))
	}
	return nil
}

// visible lists the columns of the transform's input.
func (tr *transform) visible() columns {
	return slices.DeleteFunc(slices.Clone(tr.inputs), func(c column) bool { return !c.fillable() })
}

// targets lists the table's columns that the transform fills.
func (tr *transform) targets(root *table) columns {
	targets := make(columns, len(tr.outputs))
	for i, out := range tr.outputs {
		targets[i], _ = root.columns.find(out.name)
	}
	return targets
}

// query selects expressions on the wanted columns of the table, from the
// transform's result on an input.
func (tr *transform) query(expressions, input string, root *table, wanted columns) string {
	f := newFilling(root.columns)
	renamed, prefix := make([]string, len(tr.outputs)), root.columns.sparePrefix()
	for i, target := range tr.targets(root) {
		out, name := tr.outputs[i], fmt.Sprintf("%soutput_%d", prefix, i)
		if renamed[i] = Ident(out.name); out.typ == target.typ {
			f.given[out.name] = given{value: Ident(out.name)}
			continue
		}
		renamed[i] += " AS " + name
		g := given{value: name}
		if takesDefault(out, target) {
			g = given{value: "assumeNotNull(" + name + ")", missing: "isNull(" + name + ")"}
		}
		g.value = narrow(g.value, target.typ)
		f.given[out.name] = g
	}
	source := "(SELECT " + strings.Join(renamed, ", ") + " FROM (" + tr.sql.String() + "))"
	return "WITH input AS (" + input + ") SELECT " + expressions + " FROM " + f.from(source, wanted)
}

var nullable = regexp.MustCompile(`^(LowCardinality\()?Nullable\(|^Variant\(|^Dynamic`)

// takesDefault says that the output may be NULL, which its column cannot hold.
func takesDefault(out, target column) bool {
	return nullable.MatchString(out.typ) && !nullable.MatchString(target.typ)
}

var integers = regexp.MustCompile(`^((LowCardinality|Nullable|Array)\(|Map\((LowCardinality\()?String\)?, )*U?Int\d+\)*$`)

// narrow casts to a type. For integers it throws where CAST would wrap around.
func narrow(expression, typ string) string {
	if integers.MatchString(typ) {
		return "accurateCast(" + expression + ", " + Literal(typ) + ")"
	}
	return cast(expression, typ)
}

// passes says that the transform gives an input column under its name, unchanged.
func (tr *transform) passes(name string) bool {
	_, in := tr.inputs.find(name)
	_, out := tr.outputs.find(name)
	expression, renamed := tr.parsed.Aliases()[name]
	return in && out && (!renamed || len(expression) == 1 && expression[0].Text == name)
}

// placement spells the transform without its layout and comments, and the input
// columns that it names.
func (tr *transform) placement() string {
	return quote.List(tr.sql, func(t lex.Token) string { return fmt.Sprintf("%d%q", t.Quote, t.Text) }) + " on " +
		quote.List(tr.inputs.beneath(tr.sql.String()), func(c column) string { return c.name + " " + c.typ + " " + c.expression })
}
