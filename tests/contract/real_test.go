package contract_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/infra/clickhouse"
	"sluice/tests/contract"
	"sluice/tests/testbed"
)

func TestRealClickHouse(t *testing.T) {
	contract.Run(t, func(t *testing.T, setup contract.Setup, body func(contract.Server)) {
		t.Helper()
		t.Parallel()
		body(newServer(t, setup))
	})
}

// server is a contract.Server. Its own SQL goes over HTTP, past the adapter.
type server struct {
	t     *testing.T
	db    *testbed.Database
	setup contract.Setup
	// addrs are those that the next worker is given.
	addrs []string
}

func newServer(t *testing.T, setup contract.Setup) *server {
	t.Helper()
	s := &server{t: t, setup: setup}
	if setup.Restarts || setup.Logs != contract.Flushed {
		s.db = testbed.StartClickHouse(t, ownOptions(setup)).Database(t)
	} else {
		s.db = testbed.SharedClickHouse(t).Database(t)
	}
	s.addrs = []string{s.db.Server.Addr}
	s.db.Exec(t, tables(setup, "non_replicated", func(family, _ string) string { return family })...)
	return s
}

// tables gives the statements that make the target. kind starts the name of the window's setting.
func tables(setup contract.Setup, kind string, engine func(family, table string) string) []string {
	family := "MergeTree"
	if setup.Replacing {
		family = "ReplacingMergeTree"
	}
	clauses := fmt.Sprintf(" PARTITION BY _offset %% %d ORDER BY _offset SETTINGS %s_deduplication_window = %d", contract.TablePartitions, kind, contract.Window)
	statements := []string{"CREATE TABLE events (n Int64, _topic String, _partition Int32, _offset Int64, _row UInt32, _batch UInt64, " +
		fmt.Sprintf("CONSTRAINT no_poison CHECK n != %d) ENGINE = ", contract.Poison) + engine(family, "events") + clauses}
	if setup.View {
		statements = append(statements, "CREATE TABLE copies (_offset Int64) ENGINE = "+engine("MergeTree", "copies")+clauses,
			"CREATE MATERIALIZED VIEW copy TO copies AS SELECT _offset FROM events")
	}
	return statements
}

func (s *server) Context() context.Context { return s.t.Context() }

func (s *server) Worker() contract.Ports {
	cfg := clickhouse.Config{DSN: s.db.DSNVia(s.addrs...) + "?dial_timeout=1m", Table: "events", Timeout: testbed.Patience}
	if s.setup.Logs == contract.Unflushed {
		cfg.User = "unflushing"
	}
	if s.setup.Transform {
		cfg.Transform = fmt.Sprintf("SELECT * FROM input WHERE n != %d", contract.Filtered)
	}
	db, err := clickhouse.Open(cfg, s.db.Name, nil)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { require.NoError(s.t, db.Close()) })
	return contract.Ports{Store: db.Store(), Target: db.Target(), Letters: db.DeadLetters(), History: db.History()}
}

func (s *server) Record(offset int64, kind contract.Kind) coerce.Record {
	return coerce.Record{Topic: "orders", Partition: 2, Offset: offset, Value: fmt.Appendf(nil, `{"n":%d}`, kind)}
}

func (s *server) Stored() [][]int64 {
	stored := [][]int64{s.db.Ints(s.t, "SELECT _offset FROM events WHERE _offset >= 0")}
	if s.setup.View {
		stored = append(stored, s.db.Ints(s.t, "SELECT _offset FROM copies WHERE _offset >= 0"))
	}
	return stored
}

func (s *server) Entries() []uint64 {
	var ids []uint64
	for _, text := range s.db.Strings(s.t, "SELECT id FROM sluice_history FINAL") {
		id, err := strconv.ParseUint(text, 10, 64)
		require.NoError(s.t, err)
		ids = append(ids, id)
	}
	return ids
}

func (s *server) Flood(blocks int) {
	s.db.Exec(s.t, "ALTER TABLE events MODIFY SETTING parts_to_delay_insert = 100000, parts_to_throw_insert = 100000", "SYSTEM STOP MERGES events",
		fmt.Sprintf("INSERT INTO events (_offset) SELECT -1 FROM numbers(%d) SETTINGS max_block_size = 1, min_insert_block_size_rows = 1, "+
			"max_threads = 1, insert_deduplication_token = '%s'", blocks, testbed.Unique("flood")))
}

func (s *server) Retype() { s.db.Exec(s.t, "ALTER TABLE events MODIFY COLUMN n Int8") }

func (s *server) Restart() {
	s.db.Server.Stop(s.t)
	s.db.Server.Start(s.t)
}

func (s *server) Sleep(d time.Duration) { time.Sleep(d) }
