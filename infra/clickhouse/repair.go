package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"sluice/handler"
	"sluice/handler/repair"
	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/lex"
	"sluice/infra/clickhouse/internal/quote"
	"sluice/infra/clickhouse/internal/settings"
	"sluice/offsets"
)

var _ repair.Tables = (*target)(nil)

// carries says that a column of the table has sluice's own value in every row, however views bring those there.
func (sh *shape) carries(t *table, name string, path ...*table) bool {
	if t == sh.root {
		return sh.stores(name)
	}
	if c, found := t.columns.find(name); !found || !c.stored() || slices.Contains(path, t) {
		return false
	}
	for _, source := range sh.tables {
		for _, view := range source.readers {
			if view.into == t && (!view.passes(name) || !sh.carries(source, name, append(path, t)...)) {
				return false
			}
		}
	}
	return true
}

// passes says that a view gives a column of its source under its name, unchanged.
func (t *table) passes(name string) bool {
	query := lex.Split(t.query)
	_, given := t.columns.find(name)
	expression, renamed := query.Aliases()[name]
	selected := slices.Contains(query.Names(), name) || slices.ContainsFunc(query, func(t lex.Token) bool { return t.Is("*") })
	return given && selected && (!renamed || len(expression) == 1 && expression[0].Text == name)
}

// lacks says which of the columns a table does not carry, or gives "".
func (sh *shape) lacks(t *table, names ...string) string {
	absent := slices.DeleteFunc(names, func(name string) bool { return sh.carries(t, name) })
	if len(absent) == 0 {
		return ""
	}
	return "it does not get " + strings.Join(absent, " or ") + " from sluice, unchanged"
}

// unfit says why loading offsets again would leave a table wrong.
func (sh *shape) unfit(t *table) string {
	family := t.family()
	if family != "MergeTree" && family != "ReplacingMergeTree" && family != "Null" {
		return "its engine, " + t.engine + ", merges rows"
	}
	for _, name := range []string{"_partition", "_offset"} {
		if c, found := t.columns.find(name); found && !integers.MatchString(c.typ) {
			return "its " + name + " is no integer"
		}
	}
	if family == "ReplacingMergeTree" {
		// A merge would otherwise drop the new row for an old one, which is then removed.
		key, engine := t.sortedBy(), t.clauses
		if !slices.Contains(key, "_partition") || !slices.Contains(key, "_offset") || engine.At(1).Is("(") && len(engine.Inside().Names()) > 0 {
			return "its engine, " + t.engine + ", may keep an old row in place of a new one"
		}
	}
	return sh.lacks(t, "_partition", "_offset")
}

// unmarked says why a table's old rows cannot be told from new ones, or from other writers'.
func (sh *shape) unmarked(t *table, views []feeder) string {
	if c, found := t.columns.find("_batch"); found && c.typ != "UInt64" {
		return "its _batch is " + c.typ + ", and must be UInt64"
	}
	for _, view := range views {
		if view.isView() && view.destination() == t.name && sh.find(view.name) == nil {
			return "the view " + view.name.String() + " fills it too, perhaps from the same offsets"
		}
	}
	if reason := sh.lacks(t, "_topic", "_batch"); reason != "" {
		return reason + " (a table can gain them: ADD COLUMN _batch UInt64, ADD COLUMN _topic LowCardinality(String) DEFAULT 'its one topic')"
	}
	return ""
}

// onShards runs work at one replica of each shard in turn, with a fresh reading.
func (t *target) onShards(ctx context.Context, work func(*conn.Session, *reading) error) error {
	v, err := t.known(ctx)
	for i := 0; err == nil && i < len(v.shards); i++ {
		err = v.shards[i].use(ctx, work)
	}
	return fault.OfCaller(err)
}

func (t *target) Reach(ctx context.Context, ranges []offsets.Range) ([]repair.Reached, error) {
	// A shard may be read again at another replica, so each has its own sums.
	byShard, order := map[string][]repair.Reached{}, []string{}
	err := t.onShards(ctx, func(s *conn.Session, r *reading) (err error) {
		order = append(order, r.id)
		byShard[r.id], err = r.reach(ctx, s, ranges)
		return err
	})
	if err != nil {
		return nil, err
	}
	var all []repair.Reached
	for _, id := range slices.Compact(order) {
		for i, one := range byShard[id] {
			at := slices.IndexFunc(all, func(r repair.Reached) bool { return i == 0 || r.Name == one.Name })
			if at < 0 {
				all = append(all, one)
				continue
			}
			sum := &all[at]
			sum.Unfit, sum.Unremovable = cmp.Or(sum.Unfit, one.Unfit), cmp.Or(sum.Unremovable, one.Unremovable)
			sum.Rows, sum.Unplaced, sum.Null = sum.Rows+one.Rows, sum.Unplaced+one.Unplaced, sum.Null && one.Null
		}
	}
	rivals, err := t.rivals(ctx)
	if len(rivals) > 0 {
		all[0].Unremovable = cmp.Or(all[0].Unremovable, fmt.Sprintf("pipeline %q loads the same topic into it, and their rows cannot be told apart "+
			"(if that one read this very log, and is no longer used, run: sluice forget --pipeline NAME)", rivals[0]))
	}
	return all, err
}

// rivals lists the other pipelines that have loaded one of this one's topics into its table.
func (db *DB) rivals(ctx context.Context) ([]string, error) {
	return db.firstColumn(ctx, fmt.Sprintf("SELECT toString(pipeline) AS name FROM %[1]s GROUP BY name HAVING name != %[2]s"+
		" AND max(kind = 'partition' AND topic IN (SELECT topic FROM %[1]s WHERE pipeline = %[2]s AND kind = 'partition'))"+
		" AND JSONExtractString(argMaxIf(data, seq, kind = 'pipeline'), 'source', 'target') = %[3]s ORDER BY name",
		db.Own(offsetsTable), Literal(db.pipeline), Literal(db.cfg.Target())))
}

func (sh *shape) reach(ctx context.Context, s *conn.Session, ranges []offsets.Range) ([]repair.Reached, error) {
	views, err := attachedFeeders(ctx, s)
	if err != nil {
		return nil, err
	}
	var reached []repair.Reached
	for _, t := range sh.tables {
		if t != sh.root && !t.keepsTokens() {
			continue
		}
		one := repair.Reached{Name: t.name.String(), Null: t.engine == "Null", Unfit: sh.unfit(t), Unremovable: sh.unmarked(t, views)}
		if reached = append(reached, one); one.Null || one.Unfit != "" {
			continue
		}
		last, rights := &reached[len(reached)-1], &report{}
		if err := checkGrants(ctx, s, rights, []grant{{"ALTER DELETE, ALTER UPDATE", t.name.Typed(), "to remove old rows"}}); err != nil {
			return nil, err
		}
		if refusal(rights.findings) != nil {
			last.Unremovable = cmp.Or(one.Unremovable, "this user lacks a right ("+rights.findings[0].SQL+")")
		}
		if len(ranges) == 0 {
			continue
		}
		unplaced, defaulted := "0", "0"
		if sh.carries(t, "_topic") {
			unplaced = "ifNull(_topic, '') = ''"
		}
		if last.Unremovable == "" {
			// Where _topic has a default, a row that was written without a position has that of the very first record.
			const first = "sluice_within AND _partition = 0 AND _offset = 0"
			defaulted = "if(countIf(" + first + ") > 1, countIf(" + first + " AND _batch = 0), 0)"
		}
		sql := fmt.Sprintf("WITH (%s) AS sluice_within SELECT toInt64(countIf(sluice_within)), toInt64(countIf(%s)), toInt64(%s) FROM %s",
			atOffsets(ranges, sh.carries(t, "_topic")), unplaced, defaulted, t.name.SQL())
		var doubtful int64
		err := t.read(ctx, s, t.name, conn.Query{SQL: sql, Long: true}, func(row conn.Row) error { return row.Scan(&last.Rows, &last.Unplaced, &doubtful) })
		if err != nil {
			return nil, err
		}
		if doubtful > 0 {
			last.Unremovable = fmt.Sprintf("%d of its rows have 0 as _partition, _offset and _batch, and so may be another writer's, or older than those columns "+
				"(give them an empty _topic, or keep that offset out with --from)", doubtful)
		}
	}
	return reached, nil
}

// atOffsets is the condition for the rows in some sorted ranges. Its size in the server's syntax tree does not grow with a partition's ranges.
func atOffsets(ranges []offsets.Range, hasTopic bool) string {
	var terms []string
	for len(ranges) > 0 {
		n := 1
		for n < len(ranges) && ranges[n].Key == ranges[0].Key {
			n++
		}
		term := fmt.Sprintf("_partition = %d AND _offset >= %d AND _offset < %d", ranges[0].Partition, ranges[0].Start, ranges[n-1].End)
		if hasTopic {
			term += " AND _topic = " + Literal(ranges[0].Topic)
		}
		if n > 1 {
			term += fmt.Sprintf(" AND roundDown(toInt64(_offset), [%s]) IN (%s)",
				quote.List(ranges[:n], func(r offsets.Range) string { return fmt.Sprintf("%d, %d", r.Start, r.End) }),
				quote.List(ranges[:n], func(r offsets.Range) string { return strconv.FormatInt(r.Start, 10) }))
		}
		terms, ranges = append(terms, "("+term+")"), ranges[n:]
	}
	return strings.Join(terms, " OR ")
}

// removable fails unless the rows of every table can be told by their positions.
func (sh *shape) removable() error {
	for _, t := range sh.keepers() {
		if reason := cmp.Or(sh.unfit(t), sh.unmarked(t, nil)); reason != "" {
			return fmt.Errorf("%w: old rows cannot be removed from %s, because %s", handler.ErrTableChanged, t.name, reason)
		}
	}
	return nil
}

func (t *target) Batches(ctx context.Context, r offsets.Range, each func(int64, offsets.BatchID)) error {
	return t.onShards(ctx, func(s *conn.Session, sh *reading) error {
		err := sh.removable()
		for _, keeper := range sh.keepers() {
			if err != nil {
				break
			}
			sql := "SELECT toInt64(assumeNotNull(_offset)), _batch FROM " + keeper.name.SQL() + " WHERE " + atOffsets([]offsets.Range{r}, true)
			err = keeper.read(ctx, s, keeper.name, conn.Query{SQL: sql, Long: true}, func(row conn.Row) error {
				var offset int64
				var batch uint64
				err := row.Scan(&offset, &batch)
				if err == nil {
					each(offset, offsets.BatchID(batch))
				}
				return err
			})
		}
		return err
	})
}

// mostListed bounds the ranges and the batches of one mutation, whose text must fit in a node of Keeper.
const mostListed = 8000

func (t *target) Remove(ctx context.Context, ranges []offsets.Range, batches []offsets.BatchID) error {
	return t.onShards(ctx, func(s *conn.Session, sh *reading) error {
		if err := sh.removable(); err != nil {
			return err
		}
		for _, keeper := range sh.keepers() {
			// A lightweight delete rewrites no column, but a table with projections refuses it.
			light := !slices.ContainsFunc(keeper.definition.Inside().Items(), func(item lex.Tokens) bool { return item.At(0).Is("PROJECTION") })
			for some := range slices.Chunk(ranges, mostListed) {
				for ids := range slices.Chunk(batches, mostListed) {
					where := fmt.Sprintf("(%s) AND _batch IN (%s)", atOffsets(some, true), quote.List(ids, func(id offsets.BatchID) string { return fmt.Sprint(id) }))
					if err := keeper.remove(ctx, s, where, light); err != nil {
						return err
					}
				}
			}
		}
		return nil
	})
}

// remove deletes rows, and waits until every replica that is active has.
func (t *table) remove(ctx context.Context, s *conn.Session, where string, light bool) error {
	left := func() (rows uint64, err error) {
		err = s.Beside(ctx, func(s *conn.Session) error {
			return t.read(ctx, s, t.name, conn.Query{SQL: "SELECT count() FROM " + t.name.SQL() + " WHERE " + where, Long: true},
				func(row conn.Row) error { return row.Scan(&rows) })
		})
		return rows, err
	}
	if rows, err := left(); err != nil || rows == 0 {
		return err
	}
	sql := "ALTER TABLE " + t.name.SQL() + " DELETE WHERE " + where
	if light {
		sql = "DELETE FROM " + t.name.SQL() + " WHERE " + where
	}
	err := s.Beside(ctx, func(s *conn.Session) error {
		return s.Exec(ctx, conn.Query{SQL: sql, Long: true, Quiet: true, Forced: settings.Set{"mutations_sync": "2", "lightweight_deletes_sync": "2"}})
	})
	if !fault.HasCode(err, proto.ErrUnfinished) {
		return err
	}
	// A replica that is down will run it when it returns. The same code reports a mutation that fails.
	rows, countErr := left()
	if countErr != nil || rows == 0 {
		return countErr
	}
	return fmt.Errorf("rows that were to go are still in %s. See system.mutations, and then run this again: %s", t.name, err.Error())
}
