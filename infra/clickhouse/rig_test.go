package clickhouse_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/coerce/json"
	"sluice/handler"
	"sluice/infra/clickhouse"
	"sluice/tests/testbed"
)

// window ends the definition of a safe table.
const window = " SETTINGS non_replicated_deduplication_window = 1000"

// positions are the columns that give evidence.
const positions = "_topic String, _partition Int32, _offset Int64, _batch UInt64"

// rig is a database with a table "events", and an adapter to it.
type rig struct {
	*testbed.Database
	t      testing.TB
	db     *clickhouse.DB
	target handler.Target
}

// newRig runs the statements in a new database of the shared server.
func newRig(t *testing.T, cfg clickhouse.Config, statements ...string) *rig {
	t.Helper()
	return rigOn(t, testbed.SharedClickHouse(t).Database(t), cfg, statements...)
}

func rigOn(t testing.TB, database *testbed.Database, cfg clickhouse.Config, statements ...string) *rig {
	t.Helper()
	database.Exec(t, statements...)
	if cfg.DSN == "" {
		cfg.DSN = database.DSN()
	}
	if cfg.Table == "" {
		cfg.Table = "events"
	}
	if cfg.Timeout == 0 {
		cfg.Timeout = testbed.Patience
	}
	cfg.BatchRows = 4
	db, err := clickhouse.Open(cfg, database.Name, nil)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return &rig{database, t, db, db.Target()}
}

func (r *rig) describe() *handler.Table {
	r.t.Helper()
	table, err := r.target.Describe(r.t.Context())
	require.NoError(r.t, err)
	return table
}

// refusal is the text of the ConfigError with which Describe fails.
func (r *rig) refusal() string {
	r.t.Helper()
	_, err := r.target.Describe(r.t.Context())
	return as[*handler.ConfigError](r.t, err).Error()
}

// block decodes JSON messages, which get the offsets from 0 on.
func (r *rig) block(table *handler.Table, messages ...string) *coerce.Block {
	r.t.Helper()
	codec, err := coerce.NewCodec(json.Format{}, coerce.Options{})
	require.NoError(r.t, err)
	columns, err := codec.Fills(table.Columns)
	require.NoError(r.t, err)
	builder, err := codec.NewBuilder(columns)
	require.NoError(r.t, err)
	records := make([]coerce.Record, len(messages))
	for i, m := range messages {
		records[i] = coerce.Record{Topic: "t", Offset: int64(i), Value: []byte(m)}
	}
	require.NoError(r.t, builder.Add(records))
	result := builder.Result()
	require.Empty(r.t, result.Rejects)
	result.Block.Stamp(7, time.Unix(1_900_000_000, 0))
	return result.Block
}

// insertOf is an insert into the first shard, whose check passes.
func insertOf(table *handler.Table, token string, block *coerce.Block) handler.Insert {
	return handler.Insert{Fence: openFence(), Table: table, Shard: table.Routing.Shards[0], Token: token, Block: block}
}

func openFence() handler.Fence {
	return handler.Fence{Try: handler.Try{Batch: 7}, Deadline: testbed.Patience, Check: func(context.Context) error { return nil }}
}

// load inserts the messages, and then replays them: all of the replay must be a duplicate.
func (r *rig) load(messages ...string) handler.Ack {
	r.t.Helper()
	table := r.describe()
	insert := insertOf(table, testbed.Unique("token"), r.block(table, messages...))
	ack, err := r.target.Insert(r.t.Context(), insert)
	require.NoError(r.t, err)
	require.Zero(r.t, ack.Duplicates)
	replay, err := r.target.Insert(r.t.Context(), insert)
	require.NoError(r.t, err)
	require.Equal(r.t, handler.Ack{Rows: ack.Rows, Blocks: ack.Blocks, Duplicates: ack.Blocks}, replay)
	return ack
}

func as[E error](t testing.TB, err error) E {
	t.Helper()
	e, ok := errors.AsType[E](err)
	require.True(t, ok, "want %T, got %T: %v", e, err, err)
	return e
}
