// Package values_test loads messages into a real ClickHouse, with no broker between,
// and looks at what the server gives back.
package values_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/handler"
	"sluice/infra/clickhouse"
	"sluice/infra/config"
	"sluice/infra/formats"
	"sluice/tests/testbed"
)

// rig is a table and what loads it, opened from settings as the binary opens them.
type rig struct {
	db     *testbed.Database
	codec  *coerce.Codec
	target handler.Target
}

func createTable(db *testbed.Database, name, columns string) error {
	_, err := db.Try("CREATE TABLE " + name + " (" + columns + ") ENGINE = MergeTree ORDER BY tuple() " +
		"SETTINGS non_replicated_deduplication_window = 10000, allow_suspicious_low_cardinality_types = 1, allow_suspicious_variant_types = 1")
	return err
}

// newRig makes the table t. Its error is that of the settings.
func newRig(t *testing.T, columns string, variables map[string]string) (*rig, error) {
	db := testbed.SharedClickHouse(t).Database(t)
	require.NoError(t, createTable(db, "t", columns))
	values := config.Values{"KAFKA_BROKERS": "127.0.0.1:1", "TOPICS": "events", "TABLE": "t", "CLICKHOUSE_DSN": db.DSN(), "CLICKHOUSE_TIMEOUT": testbed.Patience.String()}
	for name, value := range variables {
		values[strings.TrimPrefix(name, config.Prefix)] = value
	}
	settings, err := config.Sources{Variables: values}.Load(config.ToLoad())
	if err != nil {
		return nil, err
	}
	log := slog.New(slog.DiscardHandler)
	codec, err := formats.Open(t.Context(), settings.Format, settings.Values, log)
	require.NoError(t, err)
	client, err := clickhouse.Open(settings.ClickHouse, db.Name, log)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	return &rig{db, codec, client.Target()}, nil
}

// The batch that every block is stamped with.
const (
	batchID   = 18446744073709551557
	batchTime = 1927857906789 // 2031-02-03 04:05:06.789
)

// decode adds the new columns that the records ask for, and then decodes them. Its
// error is that of a table that cannot be filled.
func (r *rig) decode(t *testing.T, records []coerce.Record) (*handler.Table, coerce.Result, error) {
	table, err := r.target.Describe(t.Context())
	require.NoError(t, err)
	columns, err := r.codec.Fills(table.Columns)
	if err != nil {
		return nil, coerce.Result{}, err
	}
	builder, err := r.codec.NewBuilder(columns)
	require.NoError(t, err)
	require.NoError(t, builder.Add(records))
	result := builder.Result()
	if len(result.NewColumns) > 0 {
		require.NoError(t, r.target.AddColumns(t.Context(), result.NewColumns))
		return r.decode(t, records)
	}
	result.Block.Stamp(batchID, time.UnixMilli(batchTime))
	return table, result, nil
}

func (r *rig) insert(t *testing.T, table *handler.Table, block *coerce.Block) {
	if block.Rows() == 0 {
		return
	}
	_, err := r.target.Insert(t.Context(), handler.Insert{
		Fence: handler.Fence{Deadline: testbed.Patience, Check: func(context.Context) error { return nil }},
		Table: table, Shard: table.Routing.Shards[0], Token: testbed.Unique("token"), Block: block,
	})
	require.NoError(t, err)
}
