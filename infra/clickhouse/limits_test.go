package clickhouse_test

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/handler"
	"sluice/infra/clickhouse"
	"sluice/tests/testbed"
)

// blockEater is a proxy that turns each block with the word "eaten" into the empty one that ends an insert. The server
// then does what 24.8 does when it shuts down: it reads no rows, and reports success.
func blockEater(t *testing.T, upstream string) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	const emptyBlockBytes = 12
	start := []byte{2, 0, 1, 0, 2}
	serve := func(client net.Conn) {
		defer client.Close()
		server, err := net.Dial("tcp", upstream)
		if err != nil {
			return
		}
		defer server.Close()
		go func() { _, _ = io.Copy(client, server) }()
		var held []byte
		for buffer := make([]byte, 1<<16); ; {
			n, err := client.Read(buffer)
			if err != nil {
				return
			}
			held = append(held, buffer[:n]...)
			isBlock := bytes.HasPrefix(held, start) && len(held) != emptyBlockBytes
			end := bytes.LastIndex(held, start)
			switch {
			case isBlock && end == 0:
				continue
			case isBlock && bytes.Contains(held, []byte("eaten")):
				held = held[end:]
			}
			_, _ = server.Write(held)
			held = nil
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go serve(client)
		}
	}()
	return listener.Addr().String()
}

func TestAnInsertThatReadNoBlockIsNotAcknowledged(t *testing.T) {
	t.Parallel()
	for name, transform := range map[string]string{"plain": "", "transformed": "SELECT s FROM input WHERE s != 'dropped'"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			database := testbed.SharedClickHouse(t).Database(t)
			r := rigOn(t, database, clickhouse.Config{DSN: database.DSNVia(blockEater(t, database.Server.Addr)), Transform: transform},
				"CREATE TABLE events (s String) ENGINE = MergeTree ORDER BY s"+window)
			table := r.describe()
			_, err := r.target.Insert(t.Context(), insertOf(table, "a", r.block(table, `{"s":"eaten"}`)))
			require.ErrorContains(t, as[*handler.AwayError](t, err), "0 of its 1 rows")
			require.Empty(t, r.Strings(t, "SELECT s FROM events"))

			_, err = r.target.Insert(t.Context(), insertOf(table, "b", r.block(table, `{"s":"dropped"}`)))
			require.NoError(t, err, "a transform may give no rows")
		})
	}
}

func TestAMemoryLimitIsNotTakenForABrokenConnection(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.Config{Settings: map[string]string{"max_memory_usage": "4000000"}},
		"CREATE TABLE events (s String) ENGINE = MergeTree ORDER BY s"+window)
	table := r.describe()
	messages := make([]string, 200)
	for i := range messages {
		messages[i] = `{"s":"` + strings.Repeat("x", 200_000) + `"}`
	}
	block := r.block(table, messages...)
	for range 12 {
		_, err := r.target.Insert(t.Context(), insertOf(table, "heavy", block))
		require.True(t, as[*handler.RefusedError](t, err).Heavy)
	}
}

func TestOnlyCodesThatLieInRowsAreTheirFault(t *testing.T) {
	t.Parallel()
	for code, theirs := range map[int]bool{6: true, 153: true, 395: true, 107: false, 164: false, 86: false, 510: false, 1001: false, 9999: false} {
		r := newRig(t, clickhouse.Config{Settings: map[string]string{"allow_custom_error_code_in_throwif": "1"},
			Transform: fmt.Sprintf("SELECT n + throwIf(n = 1, 'no', toInt32(%d)) AS n FROM input", code)},
			"CREATE TABLE events (n Int64) ENGINE = MergeTree ORDER BY n"+window)
		table := r.describe()
		block := r.block(table, `{"n":1}`)
		_, inserted := r.target.Insert(t.Context(), insertOf(table, "a", block))
		_, tried := r.target.DryRun(t.Context(), table, block)
		for _, err := range []error{inserted, tried} {
			if theirs {
				require.False(t, as[*handler.RefusedError](t, err).Heavy)
			} else {
				require.ErrorContains(t, as[*handler.AwayError](t, err), fmt.Sprint("code ", code))
			}
		}
	}
}

func TestATablesOwnAsynchronousInsertsAreNotUsed(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.Config{Settings: map[string]string{"wait_for_async_insert": "0"}},
		"CREATE TABLE events (n Int64) ENGINE = MergeTree ORDER BY n"+window+", async_insert = 1")
	r.load(`{"n":1}`)
	r.Exec(t, "SYSTEM FLUSH LOGS query_log")
	require.Equal(t, []string{"1"}, r.Strings(t, "SELECT DISTINCT Settings['async_insert_max_data_size'] FROM system.query_log WHERE query_kind = 'Insert' "+
		"AND current_database = currentDatabase() AND Settings['wait_for_async_insert'] != '0'"))
	findings, err := r.db.Doctor(t.Context(), false)
	require.NoError(t, err)
	require.Contains(t, fmt.Sprint(findings), "MODIFY SETTING async_insert = 0")
	require.Contains(t, fmt.Sprint(findings), "wait_for_async_insert is ignored")
}

func TestDoctorNamesOtherWritersBeforeItSetsAWindow(t *testing.T) {
	t.Parallel()
	database := testbed.SharedClickHouse(t).Database(t)
	database.Exec(t, "CREATE TABLE events (n Int64) ENGINE = MergeTree ORDER BY n", "CREATE TABLE copy AS events", "CREATE TABLE feed AS events ENGINE = Null",
		view("feeding", "events", "SELECT n FROM feed"), "INSERT INTO copy SELECT * FROM events")
	for range 5 {
		database.Exec(t, "INSERT INTO events VALUES (1)")
	}
	var said, definition string
	log := slog.New(slog.NewTextHandler(writerFunc(func(line []byte) {
		said, definition = string(line), database.Value(t, "SHOW CREATE TABLE events")
	}), nil))
	db, err := clickhouse.Open(clickhouse.Config{DSN: database.DSN(), Table: "events", Timeout: testbed.Patience}, "p", log)
	require.NoError(t, err)
	defer func() { require.NoError(t, db.Close()) }()
	for _, fix := range []bool{false, true} {
		findings, err := db.Doctor(t.Context(), fix)
		require.NoError(t, err)
		require.Regexp(t, `is dropped, with no error.*the view \w+.feeding; the user default \(Go-http-client\S+ at 127.0.0.1, inserts: 5\)`, fmt.Sprint(findings))
	}
	require.Contains(t, said, "inserts: 5")
	require.NotContains(t, definition, "deduplication_window")

	// The advice works.
	for range 2 {
		database.Exec(t, "INSERT INTO events SETTINGS deduplicate_insert = 'disable' VALUES (2)", "INSERT INTO events VALUES (3)")
	}
	require.Equal(t, []int64{2, 2, 3}, database.Ints(t, "SELECT n FROM events WHERE n > 1 ORDER BY n"))
}

type writerFunc func([]byte)

func (f writerFunc) Write(data []byte) (int, error) {
	f(data)
	return len(data), nil
}

func TestAProfilesBoundsAreKeptOrReported(t *testing.T) {
	t.Parallel()
	profiles := map[string]struct{ constraints, barred string }{
		"bounded": {constraints: "<max_query_size><max>1000000</max></max_query_size><max_execution_time><min>1</min><max>15</max></max_execution_time>" +
			"<receive_timeout><max>15</max></receive_timeout><max_partitions_per_insert_block><min>50</min><max>5000</max></max_partitions_per_insert_block>"},
		"late":     {"<max_execution_time><min>600</min></max_execution_time>", "max_execution_time"},
		"parallel": {"<max_insert_threads><min>2</min></max_insert_threads>", "max_insert_threads"},
		"split":    {"<min_insert_block_size_rows><max>2000000</max></min_insert_block_size_rows>", "min_insert_block_size_rows"},
	}
	var users []testbed.User
	for name, p := range profiles {
		users = append(users, testbed.User{Name: name, Constraints: p.constraints})
	}
	server := testbed.StartClickHouse(t, testbed.ClickHouseOptions{Users: append(users, testbed.User{Name: "reader", Settings: map[string]string{"readonly": "2"}})})
	profiles["reader"] = struct{ constraints, barred string }{barred: "readonly"}
	for name, p := range profiles {
		r := rigOn(t, server.Database(t), clickhouse.Config{User: name, InsertDeadline: time.Minute}, events("n UInt8 DEFAULT 1, "+positions))
		if p.barred != "" {
			require.Contains(t, r.refusal(), "may not change "+p.barred)
			continue
		}
		r.prepare().work(`{"n":3}`)
		require.Empty(t, r.doctor(false, clickhouse.Unsafe))
		require.NoError(t, r.db.QueryState(t.Context(), "sluice_offsets", "SELECT 1", func(clickhouse.Row) error { return nil }))
		require.Equal(t, []int64{3}, r.Ints(t, "SELECT n FROM events"))
	}
}
