package clickhouse

import (
	"context"
	"fmt"

	"sluice/handler"
	"sluice/handler/status"
	"sluice/handler/tidy"
	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
)

var _ tidy.Store = (*store)(nil)

// openLetters is the FROM and WHERE of the letters that match, and are neither loaded nor discarded.
func (a archive) openLetters(filter handler.LetterFilter) string {
	sql := " FROM " + a.db.Own(lettersTable) + " FINAL WHERE " + a.during(status.Period{From: filter.From, To: filter.To}) + " AND loaded_by = 0"
	if filter.Cause != "" {
		sql += " AND cause = " + Literal(string(filter.Cause))
	}
	if filter.Column != "" {
		sql += " AND `column` = " + Literal(filter.Column)
	}
	return sql
}

func (st *store) OpenLetters(ctx context.Context, filter handler.LetterFilter) (count int64, err error) {
	err = st.QueryState(ctx, lettersTable, "SELECT toInt64(count())"+archive{st.DB, st.pipeline}.openLetters(filter), func(row Row) error { return row.Scan(&count) })
	return count, err
}

func (st *store) DiscardLetters(ctx context.Context, filter handler.LetterFilter) error {
	const kept = "pipeline, topic, `partition`, incarnation, `offset`, time, batch, cause, `column`, reason, key, value, headers, timestamp, timestamp_type"
	// Each round sees all that was acknowledged, which the insert alone may not, at a replica that lags.
	for {
		if left, err := st.OpenLetters(ctx, filter); err != nil || left == 0 {
			return err
		}
		err := st.ExecState(ctx, fmt.Sprintf("INSERT INTO %s (%s, loaded_by) SELECT %[2]s, %d%s",
			st.Own(lettersTable), kept, handler.Discarded, archive{st.DB, st.pipeline}.openLetters(filter)))
		if err != nil {
			return err
		}
	}
}

func (st *store) Erase(ctx context.Context) error {
	return st.state.use(ctx, func(s *conn.Session, h *home) error {
		for _, name := range []string{lettersTable, offsetsTable} {
			own := table{name: st.state.name(name), replication: h.replication}
			// A lightweight delete would leave the messages on the disk.
			err := own.remove(ctx, s, "pipeline = "+Literal(st.pipeline), false)
			if fault.Rejected(err) {
				return fault.Misconfigured("removing the pipeline from %s, which needs the grant ALTER DELETE: %w", own.name, err)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
