package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"sluice/coerce"
	"sluice/handler"
	"sluice/offsets"

	"github.com/ClickHouse/ch-go/proto"

	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/lex"
	"sluice/infra/clickhouse/internal/settings"
)

// positionColumns are those that evidence needs. It needs _row too, for a message
// of several rows.
func positionColumns() []string { return []string{"_topic", "_partition", "_offset", "_batch"} }

// stores says that the table keeps the value that sluice gives this column.
func (sh *shape) stores(name string) bool {
	c, found := sh.root.columns.find(name)
	return found && c.stored() && (sh.transform == nil || sh.transform.passes(name))
}

// noEvidence says why the table cannot show which of a batch's rows it has.
func (sh *shape) noEvidence() string {
	root := sh.root
	absent := slices.DeleteFunc(positionColumns(), func(name string) bool {
		c, found := root.columns.find(name)
		return found && c.stored()
	})
	changed := slices.DeleteFunc(positionColumns(), sh.stores)
	switch {
	case len(sh.tables)+len(sh.hidden) > 1:
		return "it has views"
	case root.engine == "Null":
		return "it stores no rows"
	case root.family() != "MergeTree":
		return "its engine, " + root.engine + ", merges rows"
	case root.expires(append(positionColumns(), "_row")):
		return "its TTL may have removed rows"
	case len(absent) > 0:
		return "it does not store " + strings.Join(absent, ", ")
	case len(changed) > 0:
		return "the transform does not pass on " + strings.Join(changed, ", ") + " unchanged"
	}
	return ""
}

// idempotent says that a row that is sent twice ends up in the table once.
func (sh *shape) idempotent() bool {
	return sh.root.family() == "ReplacingMergeTree" && len(sh.tables)+len(sh.hidden) == 1 &&
		sh.rootDrift().of(lex.Split(sh.root.sortingKey)) == ""
}

// originSQL selects a row's origin from its position columns.
func (sh *shape) originSQL() string {
	row := "0"
	if sh.stores("_row") {
		row = "_row"
	}
	return strings.Join([]string{
		cast("ifNull(toString(_topic), '')", "String"), cast("assumeNotNull(_partition)", "Int32"),
		cast("assumeNotNull(_offset)", "Int64"), cast("assumeNotNull("+row+")", "UInt32"),
	}, ", ")
}

func (t *target) Landed(ctx context.Context, _ *handler.Table, batch *offsets.Batch) ([]coerce.Origin, error) {
	v, err := t.known(ctx)
	if err != nil {
		return nil, err
	}
	found := make([][]coerce.Origin, len(v.shards))
	err = conn.Worst(conn.Together(len(v.shards), func(i int) error {
		return v.shards[i].use(ctx, func(s *conn.Session, r *reading) (err error) {
			found[i], err = r.landed(ctx, s, batch)
			return err
		})
	}))
	if err != nil {
		return nil, err
	}
	return slices.Concat(found...), nil
}

func (sh *shape) landed(ctx context.Context, s *conn.Session, batch *offsets.Batch) ([]coerce.Origin, error) {
	if reason := sh.noEvidence(); reason != "" {
		return nil, fmt.Errorf("%w: %s cannot show a batch's rows, because %s", handler.ErrTableChanged, sh.root.name, reason)
	}
	// _batch alone picks the rows. The offsets let an index on them narrow the scan.
	first, end := int64(math.MaxInt64), int64(0)
	for _, p := range batch.Parts {
		first, end = min(first, p.Start), max(end, p.End)
	}
	sql := fmt.Sprintf("SELECT %s, %s FROM %s WHERE _batch = %d", sh.root.partSQL(), sh.originSQL(), sh.root.name.SQL(), batch.ID)
	if c, _ := sh.root.columns.find("_offset"); len(batch.Parts) > 0 && integers.MatchString(c.typ) {
		sql += fmt.Sprintf(" AND _offset >= %d AND _offset < %d", first, end)
	}
	var origins []coerce.Origin
	parts := map[string]bool{}
	err := sh.root.read(ctx, s, sh.root.name, conn.Query{SQL: sql, Long: true}, func(row conn.Row) error {
		var o coerce.Origin
		var part string
		err := row.Scan(&part, &o.Topic, &o.Partition, &o.Offset, &o.Row)
		origins, parts[part] = append(origins, o), true
		return err
	})
	if err != nil {
		return nil, err
	}
	return origins, sh.root.confirm(ctx, s, parts)
}

func (t *target) Running(ctx context.Context) ([]handler.Try, error) {
	v, err := t.known(ctx)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	open := map[string]bool{}
	look := func(s *conn.Session) error {
		ids, err := s.Texts(ctx, conn.Query{
			SQL:      "SELECT query_id FROM " + everywhere(s, "system.processes") + " WHERE startsWith(query_id, " + Literal(insertPrefix(t.pipeline)) + ")",
			Settings: settings.Set{"skip_unavailable_shards": "0"},
		})
		mu.Lock()
		defer mu.Unlock()
		for _, id := range ids {
			open[id] = true
		}
		return err
	}
	// All addresses of a table that is not replicated lead to one server, so any will do.
	ask := func(all conn.Replicas, s *conn.Session, replicated bool) error {
		if !replicated {
			return look(s)
		}
		if err := conn.Worst(all.Visit(ctx, func(_ int, s *conn.Session) error { return look(s) })); err != nil {
			return fault.Final{Err: fault.Callers{Cause: err}}
		}
		return nil
	}
	err = conn.Worst(conn.Together(len(v.shards)+1, func(i int) error {
		if i == len(v.shards) {
			return fault.OfCaller(t.state.use(ctx, func(s *conn.Session, h *home) error { return ask(t.state.replicas, s, h.replicated()) }))
		}
		return fault.OfCaller(v.shards[i].use(ctx, func(s *conn.Session, r *reading) error { return ask(v.shards[i].replicas, s, r.replicated) }))
	}))
	if err != nil {
		return nil, err
	}
	return t.tries(open)
}

func (t *target) tries(queryIDs map[string]bool) ([]handler.Try, error) {
	var tries []handler.Try
	for id := range queryIDs {
		try, err := parseTry(t.pipeline, id)
		if err != nil {
			return nil, err
		}
		tries = append(tries, try)
	}
	slices.SortFunc(tries, func(a, b handler.Try) int { return cmp.Or(cmp.Compare(a.Batch, b.Batch), a.Attempt-b.Attempt) })
	return tries, nil
}

// everywhere names a system table on all servers behind the address. Cloud has
// several behind one.
func everywhere(s *conn.Session, systemTable string) string {
	if s.Peer.Cloud() {
		return "clusterAllReplicas(default, " + systemTable + ")"
	}
	return systemTable
}

func (t *target) Committed(ctx context.Context, shardID string, try handler.Try, since time.Time) (int, error) {
	l, err := t.local(ctx, shardID)
	if err != nil {
		return 0, err
	}
	var parts uint64
	err = l.use(ctx, func(s *conn.Session, r *reading) error {
		parts = 0
		if len(r.keepers()) == 0 {
			return nil
		}
		if err := flushPartLog(ctx, s); err != nil {
			return err
		}
		// A duplicate is logged too, with an error. event_date only narrows the scan.
		err := s.Scan(ctx, fmt.Sprintf("SELECT uniqExact(database, table, part_name) FROM system.part_log "+
			"WHERE event_date >= toDate(%[1]s) - 1 AND event_time >= toDateTime(%[1]s) AND event_type = 'NewPart' AND error = 0 AND startsWith(query_id, %s) AND %s",
			Instant(since), Literal(tryPrefix(t.pipeline, try)), among(namesOf(r.keepers()), "table")), &parts)
		if fault.HasCode(err, proto.ErrUnknownTable, proto.ErrAccessDenied) {
			return nil
		}
		return err
	})
	return int(parts), err
}

// flushPartLog has the server write out what it has buffered, if it may and can.
// What it logged before an orderly shutdown needs no flush.
func flushPartLog(ctx context.Context, s *conn.Session) error {
	limit, cancel := context.WithTimeout(ctx, s.Dialer.SetupTimeout())
	defer cancel()
	// Before 25.4 the statement takes no name.
	for _, sql := range []string{"SYSTEM FLUSH LOGS part_log", "SYSTEM FLUSH LOGS"} {
		if err := s.Use(limit, func(s *conn.Session) error { return s.Exec(limit, conn.Query{SQL: sql}) }); !fault.HasCode(err, proto.ErrSyntaxError) {
			break
		}
	}
	return ctx.Err()
}
