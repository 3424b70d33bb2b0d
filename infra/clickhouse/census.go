package clickhouse

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"sluice/dedup"
	"sluice/handler"
	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/quote"
	"sluice/offsets"
)

// rowsOf is the condition that picks a batch's rows, or "" for a table without the columns.
// _batch alone does so. Where the offsets are as they were sent, they let an index on them narrow the scan.
func (sh *shape) rowsOf(t *table, b *offsets.Batch) string {
	has := func(name string) bool {
		c, found := t.columns.find(name)
		sent := len(b.Attempt.Columns) == 0 || slices.Contains(b.Attempt.Columns, name)
		return found && c.stored() && sh.stores(name) && sent
	}
	if !has("_batch") {
		return ""
	}
	first, end := int64(math.MaxInt64), int64(0)
	for _, p := range b.Parts {
		first, end = min(first, p.Start), max(end, p.End)
	}
	sql := fmt.Sprintf("_batch = %d", b.ID)
	trimmed := slices.ContainsFunc(b.Parts, func(p offsets.Part) bool { return p.Trimmed })
	if c, _ := t.columns.find("_offset"); t == sh.root && has("_offset") && len(b.Parts) > 0 && !trimmed && integers.MatchString(c.typ) {
		sql += fmt.Sprintf(" AND _offset >= %d AND _offset < %d", first, end)
	}
	return sql
}

// readRows selects from a batch's rows, in a read that sees every acknowledged insert.
// scan gets the place for the row's part, which is the first column.
func (sh *shape) readRows(ctx context.Context, s *conn.Session, t *table, b *offsets.Batch, columns, rest string, scan func(row conn.Row, part *string) error) error {
	read := func(s *conn.Session, narrow string) error {
		parts := map[string]bool{}
		sql := fmt.Sprintf("SELECT %s AS sluice_part, %s FROM %s WHERE %s%s%s", t.partSQL(), columns, t.name.SQL(), sh.rowsOf(t, b), narrow, rest)
		err := t.read(ctx, s, t.name, conn.Query{SQL: sql, Long: true}, func(row conn.Row) error {
			var part string
			err := scan(row, &part)
			parts[part] = true
			return err
		})
		if err != nil {
			return err
		}
		return t.confirm(ctx, s, parts)
	}
	// A part that was written well before the plan holds none of them. Leaving those out takes a grant on _part.
	before := time.Unix(max(b.PlannedAt.Add(-time.Hour).Unix(), 0), 0)
	err := read(s, " AND _part NOT IN (SELECT name FROM system.parts WHERE "+t.name.Where("table")+" AND modification_time < "+Instant(before)+")")
	if fault.HasCode(err, proto.ErrAccessDenied) {
		return s.Beside(ctx, func(s *conn.Session) error { return read(s, "") })
	}
	return err
}

// Census implements handler.Witness.
func (t *target) Census(ctx context.Context, shardID string, b *offsets.Batch, downstream bool) (counts []handler.TableCount, _ error) {
	l, err := t.local(ctx, shardID)
	if err != nil {
		return nil, err
	}
	gauge, _ := dedup.Find(b.Attempt.Gauges, shardID)
	parts, logged, err := t.committed(ctx, shardID, handler.Try{Batch: b.ID, Attempt: b.Attempt.Number}, gauge.Now)
	if err != nil {
		return nil, err
	}
	err = l.use(ctx, func(s *conn.Session, r *reading) error {
		counts = nil
		for _, table := range r.tables {
			if table != r.root && (!downstream || !table.keepsTokens()) {
				continue
			}
			count, err := r.count(ctx, s, table, b)
			if err != nil {
				return err
			}
			if logged {
				count.Parts = len(slices.DeleteFunc(slices.Clone(parts), func(p loggedPart) bool { return p.table != table.name }))
			}
			counts = append(counts, count)
		}
		return nil
	})
	return counts, err
}

// count says what one table has of a batch.
func (sh *shape) count(ctx context.Context, s *conn.Session, t *table, b *offsets.Batch) (handler.TableCount, error) {
	count := handler.TableCount{Shard: sh.id, Table: t.name.String(), Expected: -1, Found: -1, Parts: -1}
	var found uint64
	if t.keepsTokens() && sh.rowsOf(t, b) != "" {
		err := s.Beside(ctx, func(s *conn.Session) error {
			found = 0
			return sh.readRows(ctx, s, t, b, "count()", " GROUP BY sluice_part", func(row conn.Row, part *string) error {
				var rows uint64
				err := row.Scan(part, &rows)
				found += rows
				return err
			})
		})
		if err != nil && !fault.Rejected(err) {
			return count, err
		}
		if err == nil {
			count.Found, count.Exact = int(found), t.family() == "MergeTree" && !t.expires(positionColumns())
		}
	}
	if t != sh.root {
		count.Expected = sh.expected(ctx, s, t, b)
	}
	return count, nil
}

// expected runs the views that write to a table on the batch's rows in their sources.
// It is only shown to a person, so whatever fails makes it unknown.
func (sh *shape) expected(ctx context.Context, s *conn.Session, t *table, b *offsets.Batch) (total int) {
	for _, source := range sh.tables {
		for _, view := range source.readers {
			if view.into != t {
				continue
			}
			var rows uint64
			sql := "SELECT count() FROM (" + view.query + ") SETTINGS additional_table_filters = {" + quote.Literal(source.name.String()) + ": " + quote.Literal(sh.rowsOf(source, b)) + "}"
			if sh.rowsOf(source, b) == "" || !source.keepsTokens() || s.Beside(ctx, func(s *conn.Session) error { return s.Scan(ctx, sql, &rows) }) != nil {
				return -1
			}
			total += int(rows)
		}
	}
	return total
}
