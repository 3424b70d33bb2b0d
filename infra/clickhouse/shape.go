package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/lex"
	"sluice/infra/clickhouse/internal/quote"
	"sluice/offsets"
)

// shape is the target on one server, with all that an insert into it reaches. It
// is not changed once it is read.
type shape struct {
	address string
	user    string
	peer    conn.Peer
	root    *table
	// tables holds the root, its views and their targets, however deep, each once.
	tables []*table
	// hidden names those that the user cannot see, or that were dropped.
	hidden    []quote.Table
	transform *transform

	// id names the shard. It is the same on its replicas, and nowhere else.
	id string
	// replicated says that every table that keeps tokens is.
	replicated bool
	place      string
	// definitions and uuids are sums of hashes, with a term for each table.
	definitions, uuids uint64
	findings           []Finding
	// gauged is the part of a gauge that the definitions give.
	gauged     offsets.Gauge
	unreadable bool
}

// The terms of shape.definitions and shape.uuids, as expressions on system.tables.
const (
	definitionHash = "sipHash64(create_table_query, arraySort(arrayMap((d, t) -> concat(d, '.', t), dependencies_database, dependencies_table)))"
	uuidHash       = "sipHash64(toString(uuid), metadata_modification_time, metadata_version)"
)

// among is the condition that picks some tables in a system table. The server
// narrows its scan only by conditions on the database or the name alone.
func among(names []quote.Table, column string) string {
	if len(names) == 1 {
		return names[0].Where(column)
	}
	return fmt.Sprintf("database IN (%s) AND %s IN (%s) AND (database, %[2]s) IN (%[4]s)",
		quote.List(names, func(n quote.Table) string { return Literal(n.Database) }), column,
		quote.List(names, func(n quote.Table) string { return Literal(n.Name) }),
		quote.List(names, func(n quote.Table) string { return "(" + Literal(n.Database) + ", " + Literal(n.Name) + ")" }))
}

func namesOf(tables []*table) []quote.Table {
	names := make([]quote.Table, len(tables))
	for i, t := range tables {
		names[i] = t.name
	}
	return names
}

// watched names the tables whose change would change the shape.
func (sh *shape) watched() []quote.Table { return append(namesOf(sh.tables), sh.hidden...) }

func (sh *shape) find(name quote.Table) *table {
	if i := slices.IndexFunc(sh.tables, func(t *table) bool { return t.name == name }); i >= 0 {
		return sh.tables[i]
	}
	return nil
}

// keepers lists the tables that remember tokens.
func (sh *shape) keepers() []*table {
	return slices.DeleteFunc(slices.Clone(sh.tables), func(t *table) bool { return !t.keepsTokens() })
}

// unchanged says whether the tables are still defined as they were.
func (sh *shape) unchanged(ctx context.Context, s *conn.Session) (bool, error) {
	var definitions, uuids uint64
	err := s.Scan(ctx, "SELECT sum("+definitionHash+"), sum("+uuidHash+") FROM system.tables WHERE "+among(sh.watched(), "name"), &definitions, &uuids)
	return definitions == sh.definitions && uuids == sh.uuids, err
}

// readShape reads and checks the target on a session's server.
func (t *target) readShape(ctx context.Context, s *conn.Session, name quote.Table) (*shape, error) {
	sh := &shape{address: s.Address, user: s.Dialer.Options.Auth.Username, peer: s.Peer}
	if err := sh.walk(ctx, s, name); err != nil {
		return nil, err
	}
	if sh.root = sh.find(name); sh.root == nil {
		return nil, fault.Misconfigured("%w: %s on %s does not exist, or this user has no grant on it. Check SLUICE_TABLE; "+
			"to have a table proposed, run: sluice preview", ErrNoTable, name, s.Address)
	}
	if err := sh.readColumns(ctx, s); err != nil {
		return nil, err
	}
	for _, keeper := range sh.keepers() {
		var err error
		if keeper.replication, err = readReplication(ctx, s, keeper.name, keeper.engine, keeper.uuid); err != nil {
			return nil, err
		}
		if keeper.window, err = readWindow(ctx, s, keeper); err != nil {
			return nil, err
		}
	}
	if err := sh.identify(ctx, s); err != nil {
		return nil, err
	}
	if t.cfg.Transform != "" || t.cfg.InputColumns != "" {
		var err error
		if sh.transform, err = readTransform(ctx, s, t.cfg, sh.root); err != nil {
			return nil, err
		}
	}
	sh.findings, sh.gauged = sh.check(), offsets.Gauge{Shard: sh.id, Definitions: sh.defined(), Key: hash(sh.root.spell([]string{sh.root.sortingKey}))}
	return sh, sh.checkReadable(ctx, s)
}

// walk reads the target, then its views, then their targets, and so on.
func (sh *shape) walk(ctx context.Context, s *conn.Session, root quote.Table) error {
	readers := map[*table][]quote.Table{}
	for todo := []quote.Table{root}; len(todo) > 0; {
		var next []quote.Table
		err := s.Query(ctx, conn.Query{SQL: "SELECT database, name, toString(uuid), engine, create_table_query, engine_full, partition_key, sorting_key, as_select, " +
			"toInt64(metadata_modification_time), toInt32(metadata_version), dependencies_database, dependencies_table, " + definitionHash + ", " + uuidHash + " FROM system.tables WHERE " + among(todo, "name") + " ORDER BY database, name"},
			func(row conn.Row) error {
				t, views, err := sh.scanTable(row)
				readers[t], next = views, append(next, views...)
				if t.isView() {
					next = append(next, t.destination())
				}
				return err
			})
		if err != nil {
			return err
		}
		sh.hidden = append(sh.hidden, slices.DeleteFunc(todo, func(n quote.Table) bool { return sh.find(n) != nil })...)
		slices.SortFunc(next, compareNames)
		todo = slices.DeleteFunc(slices.Compact(next), func(n quote.Table) bool { return slices.Contains(sh.watched(), n) })
	}
	for _, t := range sh.tables {
		for _, name := range readers[t] {
			if view := sh.find(name); view != nil {
				t.readers = append(t.readers, view)
			}
		}
		if t.isView() {
			t.into = sh.find(t.destination())
		}
	}
	return nil
}

func compareNames(a, b quote.Table) int {
	return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Name, b.Name))
}

func (sh *shape) scanTable(row conn.Row) (*table, []quote.Table, error) {
	var (
		t                   table
		definition, clauses string
		databases, names    []string
		hash, uuid          uint64
	)
	err := row.Scan(&t.name.Database, &t.name.Name, &t.uuid, &t.engine, &definition, &clauses, &t.partitionKey, &t.sortingKey, &t.query,
		&t.modified, &t.metadataVersion, &databases, &names, &hash, &uuid)
	t.definition, t.clauses = lex.Split(definition), lex.Split(clauses)
	sh.tables, sh.definitions, sh.uuids = append(sh.tables, &t), sh.definitions+hash, sh.uuids+uuid
	views := make([]quote.Table, len(names))
	for i := range names {
		views[i] = quote.Table{Database: databases[i], Name: names[i]}
	}
	slices.SortFunc(views, compareNames)
	return &t, views, err
}

func (sh *shape) readColumns(ctx context.Context, s *conn.Session) error {
	return s.Query(ctx, conn.Query{SQL: "SELECT database, table, name, type, default_kind, default_expression FROM system.columns WHERE " +
		among(namesOf(sh.tables), "table") + " ORDER BY position"}, func(row conn.Row) error {
		var name quote.Table
		var c column
		if err := row.Scan(&name.Database, &name.Name, &c.name, &c.typ, &c.kind, &c.expression); err != nil {
			return err
		}
		t := sh.find(name)
		t.columns = append(t.columns, c)
		return nil
	})
}

// readWindow reads a table's window: its own settings, or else the server's. Where the
// user may not read those it is 0, and the mend is to give the table its own.
func readWindow(ctx context.Context, s *conn.Session, t *table) (w window, err error) {
	read := func(name, defaults string) (n int64, err error) {
		if n, own := t.setting(name); own {
			return n, nil
		}
		err = s.Beside(ctx, func(s *conn.Session) error {
			return s.Scan(ctx, "SELECT toInt64OrZero(value) FROM system."+defaults+" WHERE name = "+Literal(name), &n)
		})
		if fault.HasCode(err, proto.ErrAccessDenied) {
			return 0, nil
		}
		return n, err
	}
	if !t.replicated() {
		w.blocks, err = read("non_replicated_deduplication_window", "merge_tree_settings")
		return w, err
	}
	if w.blocks, err = read("replicated_deduplication_window", "replicated_merge_tree_settings"); err != nil {
		return w, err
	}
	w.seconds, err = read("replicated_deduplication_window_seconds", "replicated_merge_tree_settings")
	return w, err
}

// identify names the shard: by its place in Keeper if all of it is replicated, and
// else by its server and database, which outlive the table.
func (sh *shape) identify(ctx context.Context, s *conn.Session) error {
	if err := s.Scan(ctx, placeSQL(sh.root.name.Database), &sh.place); err != nil {
		return err
	}
	keepers := sh.keepers()
	sh.replicated = len(keepers) > 0 && !slices.ContainsFunc(keepers, func(t *table) bool { return !t.replicated() })
	sh.id = digest(sh.place)
	if sh.replicated {
		sh.id = digest(keepers[0].group)
	}
	return nil
}

// windowID changes when a table's tokens no longer match those that a replay
// brings. The tokens in a view's target name the views on the way: by their UUIDs
// in 24.8, while in 26.7 they outlast a view that is dropped and created again.
func (sh *shape) windowID(t *table) string {
	ids := []string{t.identity()}
	seen := map[*table]bool{}
	for todo := []*table{t}; len(todo) > 0; todo = todo[1:] {
		for _, source := range sh.tables {
			for _, view := range source.readers {
				if view.into == todo[0] && !seen[view] {
					seen[view] = true
					ids, todo = append(ids, view.name.String()), append(todo, source)
					if sh.peer.Before(26, 7) {
						ids = append(ids, view.uuid)
					}
				}
			}
		}
	}
	return digest(ids...)
}

// placement spells what the server adds to deciding where a row goes. It names no
// table, so that it is the same on every shard. It leaves out what makes a view
// throw, so that the same token can finish a batch once that is mended.
func (sh *shape) placement() string {
	lines := []string{"target " + sh.root.spell(append([]string{sh.root.partitionKey}, sh.root.constraints()...))}
	for _, t := range sh.keepers() {
		if t != sh.root && t.partitionKey != "" {
			lines = append(lines, "view's target "+t.spell([]string{t.partitionKey}))
		}
	}
	if sh.transform != nil {
		lines = append(lines, "transform "+sh.transform.placement())
	}
	slices.Sort(lines)
	return strings.Join(append(lines, "zone "+sh.peer.Zone), "\n")
}

// inputs are the columns that a message may fill.
func (sh *shape) inputs() columns {
	if sh.transform != nil {
		return sh.transform.inputs
	}
	return sh.root.columns
}

// version changes with all that a description says of this shard.
func (sh *shape) version() string {
	texts := []string{sh.id, sh.peer.Zone, sh.peer.Version, strconv.FormatUint(sh.definitions, 10)}
	for _, t := range sh.keepers() {
		texts = append(texts, sh.windowID(t), fmt.Sprint(t.window))
	}
	return digest(texts...)
}
