package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"sluice/dedup"
	"sluice/handler"
	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/quote"
	"sluice/infra/clickhouse/internal/settings"
	"sluice/offsets"
)

// logLag is the interval at which a server writes its logs by default, and a second to do so.
const logLag = 8500 * time.Millisecond

// A try's query id says all that its receipt must: that it is of rows, the plan and
// the shard, the rows that were sent, those that the table should get, and whether it
// is steady. The state cannot, since older workers drop the fields that they do not know.
const (
	receiptPrefix = "rows-%016x-"
	receiptFacts  = "%d-%d-%t-"
)

// receiptLabel is an insert's part of its query id. rows is below 0 where only the server counts them.
func receiptLabel(in handler.Insert, rows int) string {
	return fmt.Sprintf(receiptPrefix+receiptFacts, in.Mark, in.Block.Rows(), rows+1, in.Steady)
}

// Logged implements handler.Witness.
func (t *target) Logged(ctx context.Context, shardID string, b *offsets.Batch) (dedup.Logged, error) {
	l, err := t.local(ctx, shardID)
	if v, i := t.latest.Load(), slices.Index(b.Routing.Shards, shardID); errors.Is(err, handler.ErrTableChanged) && i >= 0 && i < len(v.shards) {
		// A shard that gets another id, as by an EXCHANGE of replicated tables, leaves its logs where they were.
		l, err = v.shards[i], nil
	}
	if err != nil {
		return dedup.Logged{}, err
	}
	gauge, _ := dedup.Find(b.Attempt.Gauges, shardID)
	q := logQuery{try: tryPrefix(t.pipeline, handler.Try{Batch: b.ID, Attempt: b.Attempt.Number}), mark: dedup.ReceiptMark(b, shardID), since: gauge.Now}
	var mu sync.Mutex
	servers := map[string]dedup.Logged{}
	err = l.use(ctx, func(_ *conn.Session, r *reading) error {
		q.shape = r.shape
		return nil
	})
	if err != nil {
		return dedup.Logged{}, err
	}
	// Each server keeps its own logs.
	err = conn.UnlessSomeAnswered(l.replicas.VisitEach(ctx, q.replication().sighted, func(_ int, s *conn.Session) error {
		logged, err := q.read(ctx, s)
		mu.Lock()
		defer mu.Unlock()
		if err == nil {
			servers[s.Peer.UUID] = logged
		}
		return err
	}))
	var all dedup.Logged
	for _, one := range servers {
		all.Lag, all.Receipts, all.Restored = max(all.Lag, one.Lag), append(all.Receipts, one.Receipts...), all.Restored || one.Restored
		all.Parts, all.Vanished = all.Parts+one.Parts, cmp.Or(all.Vanished, one.Vanished)
		for table, slots := range one.Taken {
			all.Taken = added(all.Taken, table, slots)
		}
	}
	if err == nil && len(all.Receipts) > 0 && !all.Restored {
		all.Restored, err = t.stateReplaced(ctx, b.Attempt.StartedAt)
	}
	if err == nil && (len(all.Receipts) == 0 || all.Restored) && q.replication().path != "" {
		all.Doubt, err = l.doubt(ctx, q.replication(), gauge)
	}
	return all, err
}

// logs are a server's query and part logs, as far as the user can see them.
type logs struct {
	server *conn.Session
	// names has system.query_log and system.part_log, and what an upgrade has renamed them to.
	names []string
}

// openLogs has the server write out what it has buffered, and reports whether it did.
func openLogs(ctx context.Context, s *conn.Session) (l logs, flushed bool, err error) {
	limit, cancel := context.WithTimeout(ctx, s.Dialer.SetupTimeout())
	defer cancel()
	// Before 25.4 the statement takes no name.
	for _, sql := range []string{"SYSTEM FLUSH LOGS query_log, part_log", "SYSTEM FLUSH LOGS"} {
		err := s.Beside(limit, func(s *conn.Session) error { return s.Exec(limit, conn.Query{SQL: sql}) })
		// On Cloud that reaches only one of the servers.
		flushed = err == nil && !s.Peer.Cloud()
		if !fault.Rejected(err) {
			break
		}
	}
	l.server = s
	err = s.Beside(ctx, func(s *conn.Session) (err error) {
		l.names, err = s.Texts(ctx, conn.Query{SQL: "SELECT name FROM system.tables WHERE database = 'system' AND match(name, '^(query|part)_log(_[0-9]+)?$')"})
		return err
	})
	return l, flushed, err
}

// query selects from each log of a kind the rows since a time that meet a condition.
// It reports whether the user could read any.
func (l logs) query(ctx context.Context, kind, columns string, since time.Time, condition string, each func(conn.Row) error) (read bool, _ error) {
	for _, name := range l.names {
		if !strings.HasPrefix(name, kind) {
			continue
		}
		// The logs are sorted by date and time, and the date is in the server's zone.
		err := l.server.Beside(ctx, func(s *conn.Session) error {
			return s.Query(ctx, conn.Query{SQL: fmt.Sprintf("SELECT %s FROM %s WHERE event_date >= toDate(%[3]s) - 1 AND event_time >= toDateTime(%[3]s) "+
				"AND event_time_microseconds >= %[3]s AND %s", columns, everywhere(s, "system."+name), Instant(since), condition)}, each)
		})
		// A log may be forbidden, be too large for the user's limits, or have an old release's columns.
		if err != nil && !fault.Rejected(err) {
			return read, err
		}
		read = read || err == nil
	}
	return read, nil
}

// count adds up the rows that query would select.
func (l logs) count(ctx context.Context, kind string, since time.Time, condition string) (total int64, read bool, err error) {
	read, err = l.query(ctx, kind, "toInt64(count())", since, condition, func(row conn.Row) error {
		var n int64
		err := row.Scan(&n)
		total += n
		return err
	})
	return total, read, err
}

// logQuery asks a server's logs about one attempt on one shard.
type logQuery struct {
	*shape
	// try starts the query ids of the attempt.
	try   string
	mark  uint64
	since time.Time
}

func (q logQuery) read(ctx context.Context, s *conn.Session) (logged dedup.Logged, err error) {
	l, flushed, err := openLogs(ctx, s)
	if err != nil {
		return logged, err
	}
	readable, err := q.receipts(ctx, l, &logged)
	if err != nil {
		return logged, err
	}
	restores, checked, err := l.count(ctx, "query_log", q.since, restoreOf(q.root.name.Database))
	if err != nil {
		return logged, err
	}
	parts, hasParts, err := q.parts(ctx, l)
	if err != nil {
		return logged, err
	}
	logged.Restored, logged.Parts = restores > 0 || readable && !checked, len(parts)
	if !flushed && (readable || hasParts) {
		logged.Lag = logLag
	}
	logged.Vanished, err = q.vanished(ctx, l, parts)
	if err != nil {
		return logged, err
	}
	logged.Taken, err = q.taken(ctx, l)
	return logged, err
}

// receipts adds the tries that completed with their block. Without the profile's
// events, a duplicate would look like an insert.
func (q logQuery) receipts(ctx context.Context, l logs, logged *dedup.Logged) (bool, error) {
	// The id picks them, so the time need only allow for another replica's clock.
	prefix, since := q.try+fmt.Sprintf(receiptPrefix, q.mark), q.since.Add(-time.Hour)
	const columns = "query_id, read_rows, written_rows, ProfileEvents['MergeTreeDataWriterBlocks'], ProfileEvents['DuplicatedInsertedBlocks']"
	return l.query(ctx, "query_log", columns, since, "type = 'QueryFinish' AND startsWith(query_id, "+Literal(prefix)+") AND notEmpty(ProfileEvents)", func(row conn.Row) error {
		var id string
		var read, written, blocks, duplicates uint64
		if err := row.Scan(&id, &read, &written, &blocks, &duplicates); err != nil {
			return err
		}
		r := dedup.Receipt{Blocks: int(blocks), Duplicates: int(min(duplicates, max(blocks, 1)))}
		if _, err := fmt.Sscanf(strings.TrimPrefix(id, prefix), receiptFacts, &r.Sent, &r.Rows, &r.Steady); err != nil {
			return fmt.Errorf("the insert %q does not say its rows: %w", id, err)
		}
		r.Rows--
		if r.Rows < 0 {
			r.Rows = int(written)
		}
		// An insert that got no block completes too. written counts the views' rows as well.
		if int(written) >= r.Rows && (r.Rows > 0 || int(read) >= r.Sent) {
			logged.Receipts = append(logged.Receipts, r)
		}
		return nil
	})
}

// restoreOf is the condition for a RESTORE that may reach a database. The log does not list its tables.
func restoreOf(database string) string {
	return "(query_kind = 'Restore' AND (position(query, " + Literal(database) + ") > 0 OR query NOT ILIKE '%TABLE%' AND query NOT ILIKE '%DATABASE%' OR current_database = " + Literal(database) + "))"
}

// stateReplaced reports whether the offsets table was made anew, swapped or emptied since a time,
// as a whole or by its parts. An ALTER or RENAME of it looks the same, and so voids receipts too.
func (t *target) stateReplaced(ctx context.Context, since time.Time) (replaced bool, _ error) {
	name := t.state.name(offsetsTable)
	err := t.state.use(ctx, func(s *conn.Session, _ *home) error {
		err := s.Scan(ctx, "SELECT toBool(max(metadata_modification_time) > "+Instant(since)+") FROM system.tables WHERE "+name.Where("name"), &replaced)
		if err != nil || replaced {
			return err
		}
		l, _, err := openLogs(ctx, s)
		if err != nil {
			return err
		}
		const takesRows = "(query_kind IN ('Rename', 'Drop') OR query_kind = 'Alter' AND match(query, '(?i)(DROP|DETACH|REPLACE|MOVE)[[:space:]]+PART'))"
		changes, _, err := l.count(ctx, "query_log", since, "type = 'QueryFinish' AND ("+takesRows+" AND has(tables, "+
			Literal(name.Typed())+") OR "+restoreOf(name.Database)+")")
		replaced = changes > 0
		return err
	})
	return replaced, err
}

// loggedPart is a part that an insert committed.
type loggedPart struct {
	table     quote.Table
	partition string
	block     int64
}

// parts lists those of the attempt's tries. A duplicate is logged too, with an error.
func (q logQuery) parts(ctx context.Context, l logs) (parts []loggedPart, read bool, err error) {
	read, err = l.query(ctx, "part_log", "DISTINCT database, table, partition_id, toInt64(splitByChar('_', part_name)[2])", q.since,
		q.newParts()+" AND startsWith(query_id, "+Literal(q.try)+")", func(row conn.Row) error {
			var p loggedPart
			err := row.Scan(&p.table.Database, &p.table.Name, &p.partition, &p.block)
			parts = append(parts, p)
			return err
		})
	return parts, read, err
}

func (q logQuery) newParts() string {
	return "event_type = 'NewPart' AND error = 0 AND " + among(namesOf(q.tables), "table")
}

// vanished names a table in which no live part covers one of these. What is dropped
// leaves a live part without rows for a while.
func (q logQuery) vanished(ctx context.Context, l logs, parts []loggedPart) (string, error) {
	if len(parts) == 0 {
		return "", nil
	}
	lacking := slices.Clone(parts)
	err := l.server.Beside(ctx, func(s *conn.Session) error {
		sql := "SELECT database, table, partition_id, min_block_number, max_block_number FROM system.parts WHERE active AND rows > 0 AND " + among(namesOf(q.tables), "table")
		return s.Query(ctx, conn.Query{SQL: sql}, func(row conn.Row) error {
			var live loggedPart
			var last int64
			err := row.Scan(&live.table.Database, &live.table.Name, &live.partition, &live.block, &last)
			lacking = slices.DeleteFunc(lacking, func(p loggedPart) bool {
				return p.table == live.table && p.partition == live.partition && live.block <= p.block && p.block <= last
			})
			return err
		})
	})
	if err != nil || len(lacking) == 0 {
		return "", err
	}
	return lacking[0].table.String(), nil
}

// taken counts the slots that all writers have used of each window. A flush of
// asynchronous inserts is one part, and takes a slot for each insert in it.
func (q logQuery) taken(ctx context.Context, l logs) (map[string]int64, error) {
	async, _, err := l.count(ctx, "query_log", q.since, "type = 'QueryFinish' AND query_kind = 'Insert' AND ProfileEvents['AsyncInsertQuery'] > 0 AND hasAny(tables, ["+
		quote.List(q.tables, func(t *table) string { return Literal(t.name.Typed()) })+"])")
	if err != nil {
		return nil, err
	}
	var taken map[string]int64
	for _, t := range q.keepers() {
		taken = added(taken, t.name.String(), async)
	}
	_, err = l.query(ctx, "part_log", "database, table, toInt64(count())", q.since, q.newParts()+" GROUP BY database, table", func(row conn.Row) error {
		var name quote.Table
		var parts int64
		err := row.Scan(&name.Database, &name.Name, &parts)
		taken = added(taken, name.String(), parts)
		return err
	})
	return taken, err
}

// added adds to a table's count, in a map that stays nil while all are 0.
func added(counts map[string]int64, table string, n int64) map[string]int64 {
	if n > 0 && counts == nil {
		counts = map[string]int64{}
	}
	if n > 0 {
		counts[table] += n
	}
	return counts
}

func (t *target) Committed(ctx context.Context, shardID string, try handler.Try, since time.Time) (int, error) {
	parts, _, err := t.committed(ctx, shardID, try, since)
	return len(parts), err
}

func (t *target) committed(ctx context.Context, shardID string, try handler.Try, since time.Time) (parts []loggedPart, read bool, _ error) {
	local, err := t.local(ctx, shardID)
	if err != nil {
		return nil, false, err
	}
	err = local.use(ctx, func(s *conn.Session, r *reading) error {
		l, _, err := openLogs(ctx, s)
		if err == nil {
			parts, read, err = logQuery{shape: r.shape, try: tryPrefix(t.pipeline, try), since: since}.parts(ctx, l)
		}
		return err
	})
	return parts, read, err
}

// checkLogs says what recovery loses without the logs, and how to get them. Without them, a
// crash in the first batch after a table with views was emptied can need a person too.
func (sh *shape) checkLogs(ctx context.Context, s *conn.Session, r *report) error {
	l, flushed, err := openLogs(ctx, s)
	if err != nil {
		return err
	}
	lost := map[string]string{
		"query_log": "nothing shows that a dead worker's insert had completed. Its batch is sent again, and halts if the table or its views were altered, or the window has gone by",
		"part_log":  "a replay cannot see that a batch's rows were taken out and put back, and may then repeat them. Even an orderly restart of ClickHouse in mid-batch can halt the pipeline",
	}
	for _, kind := range []string{"query_log", "part_log"} {
		_, read, err := l.count(ctx, kind, time.Now(), "0")
		if err != nil {
			return err
		}
		if !read {
			r.add("logs", Warning, "GRANT SELECT ON system."+kind+" TO "+quote.Typed(sh.user),
				"system.%s is turned off, or the user %s may not read it. Without it, %s", kind, sh.user, lost[kind])
		}
	}
	wanted := settings.Logged()
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		setting, known := s.Peer.Settings[name]
		if value := setting.Nearest(wanted[name]); known && value != wanted[name] && value != "QUERY_FINISH" {
			r.add("logs", Warning, "", "the profile of the user %s holds %s at %s, so inserts may leave no receipt in system.query_log. Allow %s there. Until then, %s",
				sh.user, name, value, wanted[name], lost["query_log"])
		}
	}
	if !flushed && !s.Peer.Cloud() {
		r.add("logs", Warning, "GRANT SYSTEM FLUSH LOGS ON *.* TO "+quote.Typed(sh.user),
			"the user %s may not flush the logs, so a recovery that reads them waits %s for the server to write them", sh.user, logLag)
	}
	r.pass("logs", "system.query_log and system.part_log show what became of a dead worker's insert")
	return nil
}
