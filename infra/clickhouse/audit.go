package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"sluice/handler"
	"sluice/handler/audit"
	"sluice/offsets"
)

// Audited is the target as an audit reads it.
func (db *DB) Audited() audit.Target { return audited{db.target} }

type audited struct{ *target }

func (a audited) Inspect(ctx context.Context) (*handler.Table, audit.Traits, error) {
	v, err := a.survey(ctx)
	if err != nil {
		return nil, audit.Traits{}, err
	}
	// The table can show only what each of its shards can.
	traits := audit.Traits{HasTopic: true}
	for _, r := range v.readings {
		traits.Blind = cmp.Or(traits.Blind, r.blindness())
		traits.HasTopic = traits.HasTopic && r.stores("_topic")
		traits.Overwrites = traits.Overwrites || r.overwrites()
		traits.Expires = traits.Expires || r.root.expires(append(positionColumns(), "_row"))
	}
	table, err := a.describe(v)
	return table, traits, err
}

// blindness says why the table's rows do not tell their positions.
func (sh *shape) blindness() string {
	needed := []string{"_partition", "_offset"}
	if sh.transform != nil {
		needed = append(needed, "_topic") // A dry run gives no origins without it.
	}
	absent := strings.Join(slices.DeleteFunc(needed, sh.stores), ", ")
	switch family := sh.root.family(); {
	case !sh.root.keepsTokens():
		return "its engine is " + sh.root.engine
	case family != "MergeTree" && family != "ReplacingMergeTree":
		return "its engine, " + sh.root.engine + ", merges rows"
	case absent != "" && sh.transform != nil:
		return "it does not get " + absent + " unchanged from the transform"
	case absent != "":
		return "it does not store " + absent
	}
	return ""
}

func (sh *shape) replaces() bool { return sh.root.family() == "ReplacingMergeTree" }

// overwrites says that a merge may take away a row that is no repeat: its sorting
// key lacks part of the position, or its engine deletes rows that are marked.
func (sh *shape) overwrites() bool {
	if !sh.replaces() {
		return false
	}
	for _, name := range []string{"_topic", "_partition", "_offset", "_row"} {
		if sh.stores(name) && !slices.Contains(sh.root.sortedBy(), name) {
			return true
		}
	}
	// The engine's columns are its version and then its mark.
	engine := sh.root.clauses
	return engine.At(1).Is("(") && len(engine.Inside().Names()) > 1
}

func (a audited) Rows(ctx context.Context, r offsets.Range, each func(offset int64, row uint32)) error {
	v, err := a.known(ctx)
	if err != nil {
		return err
	}
	return a.QueryShards(ctx, func(table string) string { return v.positionsSQL(table, r) }, func(_ string, result Row) error {
		var offset int64
		var row uint32
		if err := result.Scan(&offset, &row); err != nil {
			return err
		}
		each(offset, row)
		return nil
	})
}

// positionsSQL selects the offset and index of each row in a range.
func (v *survey) positionsSQL(table string, r offsets.Range) string {
	all := func(test func(*reading) bool) bool {
		return !slices.ContainsFunc(v.readings, func(r *reading) bool { return !test(r) })
	}
	// A bare column lets an index narrow the scan.
	number := func(name string) string {
		if all(func(r *reading) bool { c, _ := r.root.columns.find(name); return integers.MatchString(c.typ) }) {
			return name
		}
		return "toInt64OrNull(toString(" + name + "))"
	}
	row := "0"
	if all(func(r *reading) bool { return r.stores("_row") }) {
		row = "assumeNotNull(" + number("_row") + ")"
	}
	if all((*reading).replaces) {
		table += " FINAL"
	}
	sql := fmt.Sprintf("SELECT toInt64(assumeNotNull(%[1]s)), toUInt32(%[2]s) FROM %[3]s WHERE %[4]s = %[5]d AND %[1]s >= %[6]d AND %[1]s < %[7]d",
		number("_offset"), row, table, number("_partition"), r.Partition, r.Start, r.End)
	if all(func(r *reading) bool { return r.stores("_topic") }) {
		sql += " AND _topic = " + Literal(r.Topic)
	}
	return sql
}

func (a audited) Count(ctx context.Context) (int64, error) {
	var total int64
	err := a.QueryShards(ctx, func(table string) string { return "SELECT toInt64(count()) FROM " + table }, func(_ string, result Row) error {
		var rows int64
		err := result.Scan(&rows)
		total += rows
		return err
	})
	return total, err
}
