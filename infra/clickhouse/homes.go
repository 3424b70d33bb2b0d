package clickhouse

import (
	"context"
	"slices"

	"sluice/infra/clickhouse/internal/quote"
)

// Home is a pipeline, and the database that holds its state.
type Home struct {
	Pipeline string
	// Database is empty for the state database of the DB that was asked.
	Database string
}

// Pipelines lists the pipelines in the state database, by name.
func (db *DB) Pipelines(ctx context.Context) ([]Home, error) {
	return db.pipelinesIn(ctx, db.Own(offsetsTable), "")
}

// PipelinesAnywhere lists the pipelines in every database that the user may see.
func (db *DB) PipelinesAnywhere(ctx context.Context) ([]Home, error) {
	databases, err := db.firstColumn(ctx, "SELECT database FROM system.tables WHERE name = "+Literal(offsetsTable)+" ORDER BY database")
	if err != nil {
		return nil, err
	}
	var homes []Home
	for _, database := range databases {
		found, err := db.pipelinesIn(ctx, quote.Table{Database: database, Name: offsetsTable}.SQL(), database)
		if err != nil {
			return nil, err
		}
		homes = append(homes, found...)
	}
	return homes, nil
}

// Forerunners lists the pipelines that have loaded one of the topics into the target,
// unless this one has run too.
func (db *DB) Forerunners(ctx context.Context, target string, topics []string) ([]string, error) {
	names, err := db.firstColumn(ctx, "SELECT toString(pipeline) AS name FROM "+db.Own(offsetsTable)+" GROUP BY name"+
		" HAVING name = "+Literal(db.pipeline)+" OR max(kind = 'partition' AND has(["+quote.List(topics, Literal)+"], topic))"+
		" AND JSONExtractString(argMaxIf(data, seq, kind = 'pipeline'), 'source', 'target') = "+Literal(target)+" ORDER BY name")
	if slices.Contains(names, db.pipeline) {
		return nil, err
	}
	return names, err
}

func (db *DB) pipelinesIn(ctx context.Context, table, database string) ([]Home, error) {
	names, err := db.firstColumn(ctx, "SELECT DISTINCT toString(pipeline) AS name FROM "+table+" ORDER BY name")
	homes := make([]Home, len(names))
	for i, name := range names {
		homes[i] = Home{name, database}
	}
	return homes, err
}

func (db *DB) firstColumn(ctx context.Context, sql string) ([]string, error) {
	var values []string
	err := db.QueryState(ctx, offsetsTable, sql, func(row Row) error {
		values = append(values, "")
		return row.Scan(&values[len(values)-1])
	})
	return values, err
}
