package clickhouse

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"sluice/handler"
	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/quote"
	"sluice/infra/clickhouse/internal/settings"
	"sluice/offsets"
)

const (
	offsetsTable = "sluice_offsets"
	statusView   = "sluice_status"
)

func offsetsDefinition() OwnTable {
	return OwnTable{
		Name: offsetsTable, Format: 1, Tokens: true,
		Comment: "A pipeline's state is its rows at the highest seq. Read it through sluice_status, and change it only with sluice.",
		Columns: `
    pipeline String,
    topic String,
    partition Int32,
    seq UInt64,
    write_id UInt64,
    row_count UInt32,
    version UInt16,
    kind String,
    next_offset Int64,
    data String,
    written_at DateTime64(3, 'UTC')
`,
		Version: "seq", OrderBy: "pipeline, topic, partition",
		// Every swap adds a part: keep each to a few files, and remove merged ones soon.
		Settings: "index_granularity = 1024, min_bytes_for_wide_part = 1073741824, old_parts_lifetime = 60, max_cleanup_delay_period = 60",
	}
}

// statusSQL creates the view that shows each partition of each pipeline. It scans
// the table once, so that it never mixes two states.
func (db *DB) statusSQL() string {
	return `CREATE VIEW IF NOT EXISTS ` + db.state.name(statusView).Typed() + ` AS
SELECT pipeline, topic, partition, next_offset,
    multiIf(halt != '', 'halted', JSONExtractBool(head, 'paused'), 'paused', 'active') AS state,
    JSONExtractString(live, 'halt', 'kind') AS halt,
    JSONExtractString(live, 'halt', 'message') AS halt_message,
    fromUnixTimestamp64Milli(nullIf(JSONExtractInt(data, 'cursors', 'live', 'timestamp_ms'), 0), 'UTC') AS last_record_at,
    pending_batches,
    JSONExtractString(head, 'source', 'target') AS target,
    written_at AS updated_at
FROM (
    SELECT *, arrayFirst(lane -> JSONExtractString(lane, 'name') = 'live', JSONExtractArrayRaw(head, 'lanes')) AS live
    FROM (
        SELECT *, max(seq) OVER (PARTITION BY pipeline) AS top,
            anyIf(data, kind = 'pipeline') OVER (PARTITION BY pipeline, seq) AS head,
            countIf(kind = 'batch') OVER (PARTITION BY pipeline, seq) AS pending_batches
        FROM ` + db.state.name(offsetsTable).Typed() + `))
WHERE seq = top AND kind = 'partition'
ORDER BY pipeline, topic, partition`
}

// store is a handler.Store.
type store struct {
	*DB
	// floor is the highest seq of the last read. Older rows need not be read again.
	floor atomic.Uint64
}

func (st *store) Prepare(ctx context.Context) error { return st.prepare(ctx, ownTables()) }

func (st *store) Read(ctx context.Context) (snapshot handler.Snapshot, err error) {
	err = st.state.use(ctx, func(s *conn.Session, h *home) error {
		if !h.exists {
			if err := st.confirmAbsent(ctx, s); err != nil {
				return err
			}
		}
		if floor := st.floor.Load(); floor > 0 && h.exists {
			if snapshot, err = st.top(ctx, s, h, floor); err != nil || len(snapshot.Rows) > 0 {
				return err
			}
		}
		// This is the first read, or the state is older than it was. With no rows the
		// scan gives no time, so that is taken first.
		var before handler.Snapshot
		if err := s.Scan(ctx, "SELECT now64(3, 'UTC')", &before.Now); err != nil {
			return err
		}
		if snapshot, err = st.top(ctx, s, h, 0); len(snapshot.Rows) == 0 {
			snapshot = before
		}
		return err
	})
	if err != nil {
		return handler.Snapshot{}, err
	}
	if len(snapshot.Rows) > 0 {
		st.floor.Store(snapshot.Rows[0].Seq)
	}
	return snapshot, nil
}

// top reads the rows at the highest seq, if that is at least the floor.
func (st *store) top(ctx context.Context, s *conn.Session, h *home, floor uint64) (handler.Snapshot, error) {
	if h.path != "" {
		return st.settled(ctx, s, h, floor)
	}
	top, err := st.scan(ctx, s, h, floor)
	return top.Snapshot, err
}

// topRows is one scan, with the parts that its rows are in and the time of each write.
type topRows struct {
	handler.Snapshot
	parts   map[string]bool
	written map[uint64]time.Time
}

func (st *store) scan(ctx context.Context, s *conn.Session, h *home, floor uint64) (topRows, error) {
	top := topRows{parts: map[string]bool{}, written: map[uint64]time.Time{}}
	sql := fmt.Sprintf("SELECT now64(3, 'UTC'), %s, written_at, topic, partition, seq, write_id, row_count, version, kind, next_offset, data "+
		"FROM %s PREWHERE pipeline = %s AND seq >= %d ORDER BY seq DESC LIMIT 1 WITH TIES", h.partSQL(), st.Own(offsetsTable), Literal(st.pipeline), floor)
	err := st.state.read(ctx, s, h, offsetsTable, conn.Query{SQL: sql}, func(row conn.Row) error {
		var r offsets.Row
		var part string
		var at time.Time
		err := row.Scan(&top.Now, &part, &at, &r.Topic, &r.Partition, &r.Seq, &r.WriteID, &r.RowCount, &r.Version, &r.Kind, &r.NextOffset, &r.Data)
		top.Rows, top.parts[part], top.written[r.WriteID] = append(top.Rows, r), true, at
		return err
	})
	return top, err
}

func (st *store) Swap(ctx context.Context, swap handler.Swap) error {
	return st.state.use(ctx, func(s *conn.Session, h *home) error {
		// Without the table, it is not known which form of the swap is safe.
		if !h.exists {
			return fault.Misconfigured("%s does not exist on %s. To create it, run: sluice doctor --fix", st.state.name(offsetsTable), s.Address)
		}
		err := st.state.quorum.write(h, func(quorum settings.Set) error {
			passed, err := runSwap(ctx, s, h, st.pipeline, swap.Token, st.swapSQL(swap), quorum)
			if passed && swap.Passed != nil {
				swap.Passed()
			}
			return err
		})
		if missedQuorum(err) {
			return nil // The read that follows finds out.
		}
		return err
	})
}

// runSwap runs a guarded INSERT so that, of those from one read of the register,
// one passes at most. It reports whether the server counted this one's rows as new.
func runSwap(ctx context.Context, s *conn.Session, h *home, register, token, sql string, quorum settings.Set) (passed bool, err error) {
	// The server runs one query of an id at a time. There is no token, since a
	// crash can keep a token and lose its rows, and no swap would pass again.
	id, exclusive := "sluice-swap-"+digest(register), settings.Untokened()
	if h.replicated() {
		// The first writer of a token wins.
		id, exclusive = "", settings.Tokened(digest(register)+"-"+token).With(quorum)
	}
	var ack handler.Ack
	// It goes through a pipe, because a session would be closed at each lost race.
	err = s.Pipe(ctx, func(p *conn.Pipe) error {
		ctx, cancel := context.WithTimeout(ctx, s.Dialer.Timeout)
		defer cancel()
		err := p.Do(ctx, ch.Query{Body: sql, QueryID: id, OnProfileEvents: counter(&ack)},
			s.SettingsOf(conn.Query{Settings: settings.OneBlock().With(exclusive, settings.Set{"send_profile_events": "1"})}))
		if fault.HasCode(err, proto.ErrQueryWithSameIDIsAlreadyRunning) {
			return nil
		}
		return err
	})
	return err == nil && ack.Blocks > 0 && ack.Duplicates == 0, err
}

// swapSQL holds the rows itself, so that the server never waits for the client
// while it holds the query id. They are arrays, because the server parses an array
// of literals as one node however long it is.
func (st *store) swapSQL(swap handler.Swap) string {
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	var arrays []string
	var names []string
	add := func(name string, spell func(offsets.Row) string) {
		arrays, names = append(arrays, "["+quote.List(swap.Rows, spell)+"] AS "+name), append(names, name)
	}
	add("topic", func(r offsets.Row) string { return Literal(r.Topic) })
	add("partition", func(r offsets.Row) string { return number(int64(r.Partition)) })
	add("seq", func(r offsets.Row) string { return strconv.FormatUint(r.Seq, 10) })
	add("write_id", func(r offsets.Row) string { return strconv.FormatUint(r.WriteID, 10) })
	add("row_count", func(r offsets.Row) string { return number(int64(r.RowCount)) })
	add("version", func(r offsets.Row) string { return number(int64(r.Version)) })
	add("kind", func(r offsets.Row) string { return Literal(r.Kind) })
	// As numbers, -1 and an offset past 32 bits would have no common type.
	add("next_offset", func(r offsets.Row) string { return "'" + number(r.NextOffset) + "'" })
	add("data", func(r offsets.Row) string { return Literal(r.Data) })
	return fmt.Sprintf("INSERT INTO %[1]s (pipeline, written_at, %[3]s) SELECT %[2]s, now64(3), %[3]s FROM system.one ARRAY JOIN %[4]s "+
		"WHERE (SELECT max((t.seq, t.write_id)).2 FROM %[1]s AS t WHERE t.pipeline = %[2]s) = %[5]d AND now64(3) < %[6]s",
		st.Own(offsetsTable), Literal(st.pipeline), strings.Join(names, ", "), strings.Join(arrays, ", "), swap.After, Instant(swap.Expires))
}
