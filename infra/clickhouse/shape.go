package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ClickHouse/ch-go/proto"
)

// shape is the target on one server, with all that an insert into it reaches. It
// is not changed once it is read.
type shape struct {
	address string
	user    string
	peer    peer
	root    *table
	// tables holds the root, its views and their targets, however deep, each once.
	tables []*table
	// hidden names those that the user cannot see, or that were dropped.
	hidden    []tableName
	transform *transform

	// id names the shard. It is the same on its replicas, and nowhere else.
	id string
	// replicated says that every table that keeps tokens is.
	replicated bool
	place      string
	// definitions and uuids are sums of hashes, with a term for each table.
	definitions, uuids uint64
	findings           []Finding
}

// The terms of shape.definitions and shape.uuids, as expressions on system.tables.
const (
	definitionHash = "sipHash64(create_table_query, arraySort(arrayMap((d, t) -> concat(d, '.', t), dependencies_database, dependencies_table)))"
	uuidHash       = "sipHash64(toString(uuid))"
)

// among is the condition that picks some tables in a system table. The server
// narrows its scan only by conditions on the database or the name alone.
func among(names []tableName, column string) string {
	if len(names) == 1 {
		return names[0].where(column)
	}
	return fmt.Sprintf("database IN (%s) AND %s IN (%s) AND (database, %[2]s) IN (%[4]s)",
		list(names, func(n tableName) string { return Literal(n.database) }), column,
		list(names, func(n tableName) string { return Literal(n.table) }),
		list(names, func(n tableName) string { return "(" + Literal(n.database) + ", " + Literal(n.table) + ")" }))
}

func namesOf(tables []*table) []tableName {
	names := make([]tableName, len(tables))
	for i, t := range tables {
		names[i] = t.name
	}
	return names
}

// watched names the tables whose change would change the shape.
func (sh *shape) watched() []tableName { return append(namesOf(sh.tables), sh.hidden...) }

func (sh *shape) find(name tableName) *table {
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
func (sh *shape) unchanged(ctx context.Context, s *session) (bool, error) {
	var definitions, uuids uint64
	err := s.scan(ctx, "SELECT sum("+definitionHash+"), sum("+uuidHash+") FROM system.tables WHERE "+among(sh.watched(), "name"), &definitions, &uuids)
	return definitions == sh.definitions && uuids == sh.uuids, err
}

// readShape reads and checks the target on a session's server.
func (t *target) readShape(ctx context.Context, s *session, name tableName) (*shape, error) {
	sh := &shape{address: s.address, user: s.dialer.options.Auth.Username, peer: s.peer}
	if err := sh.walk(ctx, s, name); err != nil {
		return nil, err
	}
	if sh.root = sh.find(name); sh.root == nil {
		return nil, misconfigured("%w: %s on %s does not exist, or this user has no grant on it. Check SLUICE_TABLE; "+
			"to have a table proposed, run: sluice preview", ErrNoTable, name, s.address)
	}
	if err := sh.readColumns(ctx, s); err != nil {
		return nil, err
	}
	for _, keeper := range sh.keepers() {
		var err error
		if keeper.replication, err = s.replication(ctx, keeper.name, keeper.engine, keeper.uuid); err != nil {
			return nil, err
		}
		if keeper.window, err = s.window(ctx, keeper); err != nil {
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
	sh.findings = sh.check()
	return sh, nil
}

// walk reads the target, then its views, then their targets, and so on.
func (sh *shape) walk(ctx context.Context, s *session, root tableName) error {
	readers := map[*table][]tableName{}
	for todo := []tableName{root}; len(todo) > 0; {
		var next []tableName
		err := s.query(ctx, query{sql: "SELECT database, name, toString(uuid), engine, create_table_query, engine_full, partition_key, sorting_key, as_select, " +
			"dependencies_database, dependencies_table, " + definitionHash + ", " + uuidHash + " FROM system.tables WHERE " + among(todo, "name") + " ORDER BY database, name"},
			func(row Row) error {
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
		sh.hidden = append(sh.hidden, slices.DeleteFunc(todo, func(n tableName) bool { return sh.find(n) != nil })...)
		slices.SortFunc(next, compareNames)
		todo = slices.DeleteFunc(slices.Compact(next), func(n tableName) bool { return slices.Contains(sh.watched(), n) })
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

func compareNames(a, b tableName) int {
	return cmp.Or(cmp.Compare(a.database, b.database), cmp.Compare(a.table, b.table))
}

func (sh *shape) scanTable(row Row) (*table, []tableName, error) {
	var (
		t                   table
		definition, clauses string
		databases, names    []string
		hash, uuid          uint64
	)
	err := row.Scan(&t.name.database, &t.name.table, &t.uuid, &t.engine, &definition, &clauses, &t.partitionKey, &t.sortingKey, &t.query,
		&databases, &names, &hash, &uuid)
	t.definition, t.clauses = lex(definition), lex(clauses)
	sh.tables, sh.definitions, sh.uuids = append(sh.tables, &t), sh.definitions+hash, sh.uuids+uuid
	views := make([]tableName, len(names))
	for i := range names {
		views[i] = tableName{databases[i], names[i]}
	}
	slices.SortFunc(views, compareNames)
	return &t, views, err
}

func (sh *shape) readColumns(ctx context.Context, s *session) error {
	return s.query(ctx, query{sql: "SELECT database, table, name, type, default_kind, default_expression FROM system.columns WHERE " +
		among(namesOf(sh.tables), "table") + " ORDER BY position"}, func(row Row) error {
		var name tableName
		var c column
		if err := row.Scan(&name.database, &name.table, &c.name, &c.typ, &c.kind, &c.expression); err != nil {
			return err
		}
		t := sh.find(name)
		t.columns = append(t.columns, c)
		return nil
	})
}

// window reads a table's window: its own settings, or else the server's. Where the
// user may not read those it is 0, and the mend is to give the table its own.
func (s *session) window(ctx context.Context, t *table) (w window, err error) {
	read := func(name, defaults string) (n int64, err error) {
		if n, own := t.setting(name); own {
			return n, nil
		}
		err = s.use(ctx, func(s *session) error {
			return s.scan(ctx, "SELECT toInt64OrZero(value) FROM system."+defaults+" WHERE name = "+Literal(name), &n)
		})
		if hasCode(err, proto.ErrAccessDenied) {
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
func (sh *shape) identify(ctx context.Context, s *session) error {
	if err := s.scan(ctx, placeSQL(sh.root.name.database), &sh.place); err != nil {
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
	ids := []string{cmp.Or(t.group, t.uuid)}
	seen := map[*table]bool{}
	for todo := []*table{t}; len(todo) > 0; todo = todo[1:] {
		for _, source := range sh.tables {
			for _, view := range source.readers {
				if view.into == todo[0] && !seen[view] {
					seen[view] = true
					ids, todo = append(ids, view.name.String()), append(todo, source)
					if sh.peer.before(26, 7) {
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
	return strings.Join(append(lines, "zone "+sh.peer.zone), "\n")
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
	texts := []string{sh.id, sh.peer.zone, sh.peer.version, strconv.FormatUint(sh.definitions, 10)}
	for _, t := range sh.keepers() {
		texts = append(texts, sh.windowID(t), fmt.Sprint(t.window))
	}
	return digest(texts...)
}
