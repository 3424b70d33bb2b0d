package clickhouse

import "context"

// Own is the quoted name of one of sluice's own tables.
func (db *DB) Own(table string) string { return db.state.name(table).sql() }

// QueryState runs a query on one of sluice's own tables, and sees every write to
// it that was acknowledged. A missing table gives no rows. It stops at each's error.
func (db *DB) QueryState(ctx context.Context, table, sql string, each func(Row) error) error {
	return callerError(db.state.use(ctx, func(s *session, h *home) error {
		return streamed(each, func(each func(Row) error) error {
			return db.state.read(ctx, s, h, table, query{sql: sql, long: true}, each)
		})
	}))
}

// ExecState runs a statement where sluice's own tables are. It may run again at
// another replica, and an insert is never taken for a duplicate.
func (db *DB) ExecState(ctx context.Context, sql string) error {
	return db.state.use(ctx, func(s *session, h *home) error {
		return s.exec(ctx, query{sql: sql, settings: untokened().with(h.quorum())})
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
		err := sh.use(ctx, func(s *session, r *reading) error {
			return streamed(func(row Row) error { return each(r.id, row) }, func(each func(Row) error) error {
				return r.root.read(ctx, s, r.root.name, query{sql: sql(r.root.name.sql()), long: true}, each)
			})
		})
		if err != nil {
			return callerError(err)
		}
	}
	return nil
}

// streamed runs a read whose rows cannot be taken back: once one was handed over,
// no other replica is tried.
func streamed(each func(Row) error, read func(each func(Row) error) error) error {
	begun := false
	err := read(func(row Row) error {
		begun = true
		if err := each(row); err != nil {
			return callersError{err}
		}
		return nil
	})
	if err != nil && begun {
		return final{err}
	}
	return err
}
