package clickhouse

import (
	"context"
	"sync"

	"github.com/ClickHouse/ch-go/proto"

	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/lex"
	"sluice/infra/clickhouse/internal/quote"
)

// state is the server, or the replicas, that hold sluice's own tables.
type state struct {
	replicas conn.Replicas
	database string
	// shown is what each connection has shown of the offsets table, once that exists.
	shown  conn.Memo[*home]
	quorum ownQuorum

	mu sync.Mutex
	// pinned is the first home that had an offsets table. No other is used.
	pinned *home
}

// home is what one connection shows of the offsets table.
type home struct {
	replication
	address, database string
	// exists says that the offsets table does.
	exists bool
	// place names the database on this one server.
	place string
}

// id is the same for two connections only if they lead to the same offsets table.
func (h *home) id() string {
	if h.replicated() {
		return h.group
	}
	return h.place
}

// placeSQL is a query that names a database on one server. The database's
// UUID would not do alone: ON CLUSTER gives all servers the same.
func placeSQL(database string) string {
	return "SELECT concat(toString(serverUUID()), '/', any(name), '/', toString(any(uuid))) FROM system.databases WHERE name = " + Literal(database)
}

func (st *state) name(table string) quote.Table {
	return quote.Table{Database: st.database, Name: table}
}

// look finds out where a connection leads.
func (st *state) look(ctx context.Context, s *conn.Session) (*home, error) {
	if h := st.shown.Get(s); h != nil {
		return h, nil
	}
	h := &home{address: s.Address, database: st.database}
	var engine, clauses, uuid string
	name := st.name(offsetsTable)
	err := s.Scan(ctx, "SELECT assumeNotNull(("+placeSQL(st.database)+")), any(engine), any(engine_full), toString(any(uuid)) FROM system.tables WHERE "+name.Where("name"),
		&h.place, &engine, &clauses, &uuid)
	if err != nil {
		return nil, err
	}
	if h.replication, err = readReplication(ctx, s, name, engine, uuid); err != nil {
		return nil, err
	}
	if h.replicated() {
		// Its swaps rest on tokens.
		if err := st.checkRelease(s); err != nil {
			return nil, err
		}
		t, r := &table{name: name, clauses: lex.Split(clauses), replication: h.replication}, &report{server: s.Address}
		if t.window, err = readWindow(ctx, s, t); err != nil {
			return nil, err
		}
		if t.checkWindow(r); refusal(r.findings) != nil {
			return nil, fault.Misconfigured("%s remembers too few tokens to keep two workers' writes apart. On %s run: %s", name, s.Address, r.findings[0].SQL)
		}
	}
	if h.exists = engine != ""; h.exists {
		st.shown.Set(s, h)
	}
	return h, nil
}

// admit fails unless the home is the one that this process has used so far.
func (st *state) admit(h *home) error {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.pinned == nil && h.exists {
		st.pinned = h
	}
	switch pinned := st.pinned; {
	case pinned == nil || pinned.id() == h.id():
		return nil
	case pinned.address != h.address, pinned.replicated() && !h.exists && pinned.place != h.place:
		return fault.Away("%s does not hold the %s that %s does, so it is not used in its place", h.address, st.name(offsetsTable), pinned.address)
	case h.exists:
		return fault.Misconfigured("%s now leads to another %s than before. Nothing was written to it. If the address balances "+
			"over several servers, name one of them in SLUICE_CLICKHOUSE_DSN; if the server was replaced, start sluice again", h.address, st.name(offsetsTable))
	}
	// The table is gone from where it was, which a read must show.
	return nil
}

// use runs work at a replica of the offsets table.
func (st *state) use(ctx context.Context, work func(*conn.Session, *home) error) error {
	return st.replicas.Use(ctx, func(s *conn.Session) error {
		h, err := st.look(ctx, s)
		if err == nil {
			err = st.admit(h)
		}
		if err == nil && h.replicated() {
			err = sameTokens(ctx, s, st.replicas)
		}
		if err != nil {
			return err
		}
		return work(s, h)
	})
}

// read runs a query on one of sluice's own tables that sees every acknowledged
// write. A missing table gives no rows.
func (st *state) read(ctx context.Context, s *conn.Session, h *home, table string, q conn.Query, each func(conn.Row) error) error {
	err := h.read(ctx, s, st.name(table), q, each)
	if fault.HasCode(err, proto.ErrUnknownTable, proto.ErrUnknownDatabase) {
		return nil
	}
	return err
}
