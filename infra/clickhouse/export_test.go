package clickhouse

import (
	"context"

	"sluice/handler"
	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/quote"
)

// SwapByToken swaps as on a replicated table. A plain table with a window stands in for one.
func (db *DB) SwapByToken(ctx context.Context, swap handler.Swap) error {
	return db.state.use(ctx, func(s *conn.Session, _ *home) error {
		return runSwap(ctx, s, &home{replication: replication{group: "any"}}, db.pipeline, swap.Token, db.store.swapSQL(swap))
	})
}

// ReplicatedDDL is how sluice's own tables are created on a cluster.
func ReplicatedDDL(database, cluster string) (statements []string) {
	for _, t := range ownTables() {
		statements = append(statements, t.sql(quote.Table{Database: database, Name: t.Name}, ownEngine{family: "Replicated", replica: "{server_uuid}", tokens: true}, onCluster(cluster)))
	}
	return statements
}
