package clickhouse

import (
	"context"

	"sluice/coerce"
	"sluice/handler/status"
)

func (a archive) Truncates(ctx context.Context) (letters []status.Sample, err error) {
	sql := "SELECT toString(topic), `partition`, `offset`, toString(reason) FROM " + a.db.Own(lettersTable) + " FINAL WHERE " + a.during(status.Period{}) +
		" AND loaded_by = 0 AND startsWith(reason, " + Literal(coerce.TruncateReason) + ") ORDER BY time DESC, `offset` DESC LIMIT 1 BY topic LIMIT 20"
	err = a.db.QueryState(ctx, lettersTable, sql, func(row Row) error {
		var l status.Sample
		err := row.Scan(&l.Topic, &l.Partition, &l.Offset, &l.Reason)
		letters = append(letters, l)
		return err
	})
	return letters, err
}
