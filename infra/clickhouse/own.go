package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sluice/offsets"

	"github.com/ClickHouse/ch-go/proto"

	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/quote"
	"sluice/infra/clickhouse/internal/settings"
)

// OwnTable defines one of sluice's own tables. Each is a ReplacingMergeTree, and
// is replicated where the offsets table is.
type OwnTable struct {
	Name    string
	Columns string
	// Version is the column whose greatest value wins. Without one, the last row does.
	Version string
	OrderBy string
	// Clauses, such as a TTL, follow the ORDER BY. Settings are added to sluice's own.
	Clauses, Settings string
	// Tokens has a replicated table remember them. No other drops a block.
	Tokens bool
	// Format is the stored format that this build writes, and the newest it reads.
	// It starts the table's comment.
	Format  int
	Comment string
}

const formatMark = "sluice format %d."

// ownEngine says how sluice's own tables are made.
type ownEngine struct {
	// family is "Replicated" or empty. Cloud turns a plain table into a shared one.
	family string
	// folder holds the tables in Keeper, and replica is the server's name there. Both
	// are empty where the database chooses them.
	folder, replica string
	// tokens says that the table will be replicated or shared.
	tokens bool
}

// sql gives the statement that creates the table.
func (t OwnTable) sql(name quote.Table, e ownEngine, onCluster string) string {
	var args []string
	if e.replica != "" {
		args = append(args, Literal(e.folder+"/"+name.Name), Literal(e.replica))
	}
	if t.Version != "" {
		args = append(args, t.Version)
	}
	options := []string{"non_replicated_deduplication_window = 0"}
	switch {
	case e.tokens && t.Tokens:
		options = []string{windowSettings(true)}
	case e.tokens:
		options = []string{"replicated_deduplication_window = 0"}
	}
	if t.Settings != "" {
		options = append(options, t.Settings)
	}
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s%s (%s)\nENGINE = %sReplacingMergeTree(%s)\nORDER BY (%s)%s\nSETTINGS %s\nCOMMENT %s",
		name.Typed(), onCluster, t.Columns, e.family, strings.Join(args, ", "), t.OrderBy, strings.TrimRight(" "+t.Clauses, " "),
		strings.Join(options, ", "), Literal(fmt.Sprintf(formatMark, t.Format)+" "+t.Comment))
}

// CreateOwn creates one of sluice's own tables where it is missing, after those
// that every pipeline has. Many workers may call it at once.
func (db *DB) CreateOwn(ctx context.Context, table OwnTable) error {
	return db.prepare(ctx, append(ownTables(), table))
}

func ownTables() []OwnTable {
	return []OwnTable{offsetsDefinition(), lettersDefinition(), historyDefinition()}
}

// prepare creates what is missing, and checks that all of the DSN's addresses
// that answer lead to the same offsets table.
func (db *DB) prepare(ctx context.Context, tables []OwnTable) error {
	homes, err := db.state.homes(ctx)
	if err != nil {
		return err
	}
	// An address that has the offsets table goes before one that would get a new one.
	if i := slices.IndexFunc(homes, func(h *home) bool { return h != nil && h.exists }); i >= 0 {
		if err := db.state.admit(homes[i]); err != nil && !fault.IsAway(err) {
			return err
		}
	}
	var first *home
	err = db.state.use(ctx, func(s *conn.Session, h *home) error {
		if err := db.createMissing(ctx, s, h, tables); err != nil {
			return err
		}
		if first, err = db.state.look(ctx, s); err != nil {
			return err
		}
		return db.state.admit(first)
	})
	if err != nil || len(homes) == 1 && first.path == "" {
		return err
	}
	return conn.UnlessSomeAnswered(db.state.replicas.VisitEach(ctx, first.behind(db.state.replicas), func(_ int, s *conn.Session) error { return db.join(ctx, s, first, tables) }))
}

// homes looks at every address. One that is away gives nil.
func (st *state) homes(ctx context.Context) ([]*home, error) {
	homes := make([]*home, len(st.replicas))
	return homes, conn.UnlessSomeAnswered(st.replicas.Visit(ctx, func(i int, s *conn.Session) (err error) {
		homes[i], err = st.look(ctx, s)
		return err
	}))
}

// join gives a replica its copies of the tables, and checks that it is one.
func (db *DB) join(ctx context.Context, s *conn.Session, first *home, tables []OwnTable) error {
	if first.replicated() {
		if err := db.createMissing(ctx, s, first, tables); err != nil {
			return err
		}
	}
	h, err := db.state.look(ctx, s)
	if err == nil && h.id() != first.id() {
		return db.state.apart(first, h)
	}
	return err
}

func (st *state) apart(a, b *home) error {
	return fault.Misconfigured("%s and %s in SLUICE_CLICKHOUSE_DSN are different servers, and %s is not replicated between them. "+
		"Name only the one that holds it; shards go in SLUICE_SHARDS or SLUICE_CLUSTER", a.address, b.address, st.name(offsetsTable))
}

// missing lists the tables that a server lacks, and says whether it lacks the
// view. A table of a newer format is a halt.
func (db *DB) missing(ctx context.Context, s *conn.Session, tables []OwnTable) (absent []OwnTable, noView bool, err error) {
	comments := map[string]string{}
	err = s.Query(ctx, conn.Query{SQL: "SELECT name, comment FROM system.tables WHERE database = " + Literal(db.state.database) + " AND startsWith(name, 'sluice_')"},
		func(row conn.Row) error {
			var name, comment string
			err := row.Scan(&name, &comment)
			comments[name] = comment
			return err
		})
	if err != nil {
		return nil, false, err
	}
	for _, t := range tables {
		comment, exists := comments[t.Name]
		if !exists {
			absent = append(absent, t)
		}
		var format int
		if _, err := fmt.Sscanf(comment, formatMark, &format); err == nil && format > t.Format {
			return nil, false, &offsets.Halt{Kind: offsets.HaltNewerFormat, Message: fmt.Sprintf(
				"%s is stored in format %d, and this build reads formats up to %d. Nothing was written. "+
					"Upgrade sluice on this worker, then run: sluice run", db.state.name(t.Name), format, t.Format)}
		}
	}
	_, hasView := comments[statusView]
	return absent, !hasView, nil
}

// createMissing sends no DDL where all exists, so that a user needs no right to it then.
func (db *DB) createMissing(ctx context.Context, s *conn.Session, h *home, tables []OwnTable) error {
	absent, noView, err := db.missing(ctx, s, tables)
	if err != nil {
		return err
	}
	if len(absent) > 0 {
		if err := db.create(ctx, s, h, absent); err != nil {
			return err
		}
	}
	if !noView {
		return nil
	}
	// Loading does not need the view. A session of its own takes the refusal.
	err = s.Beside(ctx, func(s *conn.Session) error { return s.Exec(ctx, conn.Query{SQL: db.statusSQL()}) })
	if fault.Rejected(err) {
		db.log.Debug("the view sluice_status was not created", "error", err)
		return nil
	}
	return err
}

func (db *DB) create(ctx context.Context, s *conn.Session, h *home, absent []OwnTable) error {
	statements, everywhere, err := db.creation(ctx, s, h, absent)
	if err != nil {
		return err
	}
	// ON CLUSTER only spares the other servers a step: it may fail, or reach some late.
	for _, sql := range everywhere {
		err := s.Beside(ctx, func(s *conn.Session) error {
			return s.Exec(ctx, conn.Query{SQL: sql, Settings: settings.Set{"distributed_ddl_output_mode": "none", "distributed_ddl_task_timeout": "0"}})
		})
		if err != nil {
			db.log.Warn("sluice's own tables are created only on the servers in the DSN", "error", err)
			break
		}
	}
	run := func(sql string) error {
		return s.Beside(ctx, func(s *conn.Session) error {
			return s.Exec(ctx, conn.Query{SQL: sql, Settings: settings.Set{"distributed_ddl_output_mode": "none_only_active"}})
		})
	}
	for _, sql := range statements {
		err := run(sql)
		if fault.HasCode(err, proto.ErrReplicaAlreadyExists) {
			// A server that was wiped has left its name behind, or the macros are not unique.
			err = run(strings.Replace(sql, Literal(macroName), Literal(uuidName), 1))
		}
		switch {
		case fault.HasCode(err, proto.ErrTableAlreadyExists):
			return fault.Away("another worker is creating sluice's own tables: %w", err)
		case fault.HasCode(err, proto.ErrAccessDenied):
			return fault.Misconfigured("%s is missing or hidden, and this user may not create it: %s. "+
				"Grant that, or run `sluice doctor --fix` once as a user who may", db.state.name(absent[0].Name), fault.Said(err))
		case fault.Rejected(err):
			return fault.Misconfigured("creating sluice's own tables in %s: %w", db.state.database, err)
		case err != nil:
			return err
		}
	}
	return nil
}

// creation gives the statements that create the tables on one server, and on all
// of the cluster where there is one and they are replicated.
func (db *DB) creation(ctx context.Context, s *conn.Session, h *home, absent []OwnTable) (here, everywhere []string, err error) {
	var databaseEngine string
	if err := s.Scan(ctx, "SELECT engine FROM system.databases WHERE name = "+Literal(db.state.database), &databaseEngine); err != nil {
		return nil, nil, err
	}
	engine, cluster, err := db.ownEngine(ctx, s, h, databaseEngine)
	if err != nil {
		return nil, nil, err
	}
	spell := func(onCluster string) (statements []string) {
		if databaseEngine == "" {
			statements = append(statements, "CREATE DATABASE IF NOT EXISTS "+quote.Typed(db.state.database)+onCluster)
		}
		for _, t := range absent {
			statements = append(statements, t.sql(db.state.name(t.Name), engine, onCluster))
		}
		return statements
	}
	if cluster != "" {
		everywhere = spell(onCluster(cluster))
	}
	return spell(""), everywhere, nil
}

func onCluster(cluster string) string {
	if cluster == "" {
		return ""
	}
	return " ON CLUSTER " + Literal(cluster)
}

// ownEngine follows the offsets table if there is one, and else the target.
func (db *DB) ownEngine(ctx context.Context, s *conn.Session, h *home, databaseEngine string) (e ownEngine, cluster string, err error) {
	switch {
	case s.Peer.Cloud() || h.shared:
		return ownEngine{tokens: true}, "", nil
	case h.exists && !h.replicated():
		return e, "", nil
	case databaseEngine == "Replicated":
		// The server chooses the path, one for each shard, so the DSN's hosts must be of one shard.
		return ownEngine{family: "Replicated", tokens: true}, "", nil
	}
	var v *survey
	if db.cfg.Table != "" {
		v, err = db.target.known(ctx)
		if err != nil {
			return e, "", err
		}
		cluster = v.cluster
	}
	e = ownEngine{family: "Replicated", tokens: true}
	e.folder, err = db.ownFolder(ctx, s, h, v)
	if e.folder == "" || err != nil {
		return ownEngine{}, "", err
	}
	e.replica, err = replicaName(ctx, s)
	return e, cluster, err
}
