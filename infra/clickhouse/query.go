package clickhouse

import (
	"context"
	"time"

	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/quote"
	"sluice/infra/clickhouse/internal/settings"
)

// Ident quotes a name for SQL.
func Ident(name string) string { return quote.Ident(name) }

// Literal quotes a string for SQL. It may hold any bytes.
func Literal(text string) string { return quote.Literal(text) }

// Instant spells a time for SQL, to the millisecond.
func Instant(t time.Time) string { return quote.Instant(t) }

// Row is one row of a result.
type Row interface {
	Scan(dest ...any) error
}

// Own is the quoted name of one of sluice's own tables.
func (db *DB) Own(table string) string { return db.state.name(table).SQL() }

// QueryState runs a query on one of sluice's own tables, and sees every write to
// it that was acknowledged. A missing table gives no rows. It stops at each's error.
func (db *DB) QueryState(ctx context.Context, table, sql string, each func(Row) error) error {
	return fault.OfCaller(db.state.use(ctx, func(s *conn.Session, h *home) error {
		return streamed(each, func(each func(conn.Row) error) error {
			return db.state.read(ctx, s, h, table, conn.Query{SQL: sql, Long: true}, each)
		})
	}))
}

// ExecState runs a statement where sluice's own tables are. It may run again at
// another replica, and an insert is never taken for a duplicate.
func (db *DB) ExecState(ctx context.Context, sql string) error {
	return db.state.use(ctx, func(s *conn.Session, h *home) error {
		return db.state.quorum.write(h, func(quorum settings.Set) error {
			return s.Exec(ctx, conn.Query{SQL: sql, Settings: settings.Untokened().With(quorum)})
		})
	})
}

// QueryShards runs a query on one shard after another, and sees every acknowledged
// insert. sql is given the quoted name of the shard's table. It stops at each's error.
func (db *DB) QueryShards(ctx context.Context, sql func(table string) string, each func(shard string, row Row) error) error {
	v, err := db.target.known(ctx)
	if err != nil {
		return err
	}
	for _, sh := range v.shards {
		err := sh.use(ctx, func(s *conn.Session, r *reading) error {
			return streamed(func(row Row) error { return each(r.id, row) }, func(each func(conn.Row) error) error {
				return r.root.read(ctx, s, r.root.name, conn.Query{SQL: sql(r.root.name.SQL()), Long: true}, each)
			})
		})
		if err != nil {
			return fault.OfCaller(err)
		}
	}
	return nil
}

// streamed runs a read whose rows cannot be taken back: once one was handed over,
// no other replica is tried.
func streamed(each func(Row) error, read func(each func(conn.Row) error) error) error {
	begun := false
	err := read(func(row conn.Row) error {
		begun = true
		if err := each(row); err != nil {
			return fault.Callers{Cause: err}
		}
		return nil
	})
	if err != nil && begun {
		return fault.Final{Err: err}
	}
	return err
}
