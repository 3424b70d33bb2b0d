package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"sluice/coerce"
	"sluice/handler/preview"
	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/quote"
)

// CreateTable spells a proposal, as the configured table if there is one.
func CreateTable(cfg Config, proposal *preview.Proposal) string {
	name := quote.Table{Name: proposal.Name}
	if cfg.Table != "" {
		name = cfg.target()
	}
	note := ""
	if proposal.Wrapped {
		note = "-- These fields look like an envelope. For the rows inside it, set SLUICE_ENVELOPE to debezium or connect.\n"
	}
	sql := note + "CREATE TABLE " + tableOrBare(name) + "\n" + proposed(proposal, false).sql(nil) + ";"
	if proposal.OTLP == coerce.OTLPTraces {
		sql += traceLookup(name)
	}
	return sql
}

// design is a MergeTree table, less its name and its place in Keeper.
type design struct {
	// columns has its parentheses. Family is the engine without the word for its replication.
	columns, family string
	arguments       []string
	clauses         string
	replicated      bool
}

func (d design) sql(keeper []string) string {
	engine := d.family
	if d.replicated {
		engine = "Replicated" + engine
	}
	if arguments := slices.Concat(keeper, d.arguments); len(arguments) > 0 {
		engine += "(" + strings.Join(arguments, ", ") + ")"
	}
	return d.columns + "\nENGINE = " + engine + "\n" + d.clauses
}

// proposed takes whether the table will share its tokens with replicas.
func proposed(p *preview.Proposal, shared bool) design {
	if p.OTLP.IsOTLP() {
		return otlpDesign(p, shared)
	}
	lines := make([]string, len(p.Columns))
	for i, c := range p.Columns {
		lines[i] = "    " + declaration(c)
	}
	d := design{columns: "(\n" + strings.Join(lines, ",\n") + "\n)", family: "MergeTree", clauses: "ORDER BY (" + quote.List(p.Position, Ident) + ")"}
	if key := p.SortingKey(); key != nil {
		d.family, d.arguments, d.clauses = "ReplacingMergeTree", []string{"`_version`", "`_deleted`"}, "ORDER BY ("+quote.List(key, Ident)+")"
	} else if p.Time != "" {
		d.clauses = fmt.Sprintf("PARTITION BY toYYYYMM(%s)\nORDER BY %[1]s", Ident(p.Time))
	}
	d.clauses += "\nSETTINGS " + windowSettings(shared)
	return d
}

func declaration(c coerce.Column) string {
	if c.Default == "" {
		return Ident(c.Name) + " " + c.Type
	}
	return Ident(c.Name) + " " + c.Type + " DEFAULT " + c.Default
}

// seat is a server that should have the table.
type seat struct {
	*conn.Server
	name quote.Table
	uuid string
	// managed says that the database or the service replicates the table by itself.
	managed, cloud, hasDatabase bool
	// replica is its name in Keeper. Found and path are those of a table that is there.
	replica, path string
	found         *design
}

var engineClause = regexp.MustCompile(`(?s)^(Replicated|Shared)?(\w*MergeTree)(?:\((?:'(?:[^'\\]|\\.)*'(?:, )?)*([^)]*)\))? (.*)$`)

func (st *seat) look(ctx context.Context, s *conn.Session) error {
	var databaseEngine, macro, definition, engine string
	err := s.Scan(ctx, "SELECT assumeNotNull((SELECT any(engine) FROM system.databases WHERE name = "+Literal(st.name.Database)+")), "+
		"any(create_table_query), any(engine_full) FROM system.tables WHERE "+st.name.Where("name"), &databaseEngine, &definition, &engine)
	if err != nil {
		return err
	}
	st.uuid, st.cloud, st.hasDatabase = s.Peer.UUID, s.Peer.Cloud(), databaseEngine != ""
	st.managed, st.replica = st.cloud || databaseEngine == "Replicated", st.uuid
	// A macro lets a tool copy the definition to a new replica. Without the right to read
	// it, the server's own id serves.
	if s.Use(ctx, func(s *conn.Session) error {
		return s.Scan(ctx, "SELECT macro FROM system.macros WHERE macro = 'replica'", &macro)
	}) == nil && macro != "" {
		st.replica = "{replica}"
	}
	if definition == "" {
		return nil
	}
	parts, from, to := engineClause.FindStringSubmatch(engine), strings.Index(definition, " (`"), strings.LastIndex(definition, " ENGINE = "+engine)
	if parts == nil || from < 0 || to < from {
		return fault.Misconfigured("%s is missing on some servers, and SLUICE_CREATE_TABLE copies only a MergeTree table, which the one on %s is not", st.name, st.Address)
	}
	st.found = &design{columns: definition[from+1 : to], family: parts[2], clauses: parts[4], replicated: parts[1] == "Replicated"}
	if parts[3] != "" {
		st.found.arguments = []string{parts[3]}
	}
	if !st.found.replicated {
		return nil
	}
	return s.Scan(ctx, "SELECT zookeeper_path FROM system.replicas WHERE "+st.name.Where("table"), &st.path)
}

func (st *seat) create(ctx context.Context, d design, path string) error {
	var keeper, statements []string
	if d.replicated && !st.managed {
		keeper = []string{Literal(path), Literal(st.replica)}
	}
	if !st.hasDatabase {
		statements = append(statements, "CREATE DATABASE IF NOT EXISTS "+Ident(st.name.Database))
	}
	return st.Use(ctx, func(s *conn.Session) error {
		for _, sql := range append(statements, "CREATE TABLE IF NOT EXISTS "+st.name.SQL()+" "+d.sql(keeper)) {
			switch err := s.Exec(ctx, conn.Query{SQL: sql, Settings: map[string]string{"distributed_ddl_output_mode": "none_only_active"}}); {
			case fault.HasCode(err, proto.ErrTableAlreadyExists, proto.ErrReplicaIsAlreadyExist):
				return fault.Away("another worker is creating %s, or Keeper still has one that was dropped: %w", st.name, err)
			case fault.Rejected(err):
				return fault.Misconfigured("creating %s on %s, which needs the grant CREATE TABLE: %w", st.name, st.Address, err)
			case err != nil:
				return err
			}
		}
		return st.look(ctx, s)
	})
}

// seats looks at every replica of every shard. All must answer: one that is silent may
// have the table, with other columns.
func (t *target) seats(ctx context.Context) ([][]*seat, error) {
	l, err := t.readLayout(ctx)
	if err != nil {
		return nil, err
	}
	shards := make([][]*seat, len(l.shards))
	for i, local := range l.shards {
		for _, server := range local.replicas {
			shards[i] = append(shards[i], &seat{Server: server, name: local.name})
		}
	}
	all := slices.Concat(shards...)
	return shards, conn.Worst(conn.Together(len(all), func(i int) error {
		return all[i].Use(ctx, func(s *conn.Session) error { return all[i].look(ctx, s) })
	}))
}

// creates says that an error is of a missing table that is to be made.
func (t *target) creates(err error) bool {
	return errors.Is(err, ErrNoTable) && t.cfg.CreateTable && t.source.readable()
}

// createTable makes the table wherever it is missing. Workers that start at once may have
// read different samples, so only the first server gets a proposal, and all others a copy
// of what that server then has.
func (t *target) createTable(ctx context.Context) error {
	shards, err := t.seats(ctx)
	if err != nil {
		return err
	}
	model := holder(slices.Concat(shards...))
	if model == nil {
		model = shards[0][0]
		if err := t.createFirst(ctx, shards); err != nil {
			return err
		}
	}
	for _, shard := range shards {
		// The replicas of a shard must agree, also while another shard is being altered.
		like := cmp.Or(holder(shard), model)
		for _, st := range shard {
			if st.found != nil {
				continue
			}
			if err := st.create(ctx, *like.found, keeperPath(shard)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *target) createFirst(ctx context.Context, shards [][]*seat) error {
	proposal, err := t.source.topics.Proposal(ctx, t.source.start)
	if err != nil {
		return err
	}
	first := shards[0][0]
	shared := first.managed || slices.ContainsFunc(shards, func(shard []*seat) bool { return len(serverIDs(shard)) > 1 })
	d := proposed(proposal, shared)
	d.replicated = shared && !first.cloud
	if err := first.create(ctx, d, keeperPath(shards[0])); err != nil {
		return err
	}
	if first.found == nil {
		return fault.Misconfigured("%s was created on %s, but this user may not see it: it needs the grant SHOW TABLES", first.name, first.Address)
	}
	t.log.Info("created the table", "table", first.name.String(), "columns", len(proposal.Columns), "key", strings.Join(proposal.SortingKey(), ", "))
	if _, err := t.readFirstRules(ctx); err == nil && t.source.firstRules.Load() != nil {
		t.log.Warn("the table is new, and the pipeline is not. If it had loaded rows into a table that was dropped, load them again: sluice reset --to earliest")
	}
	return nil
}

func holder(seats []*seat) *seat {
	if i := slices.IndexFunc(seats, func(st *seat) bool { return st.found != nil }); i >= 0 {
		return seats[i]
	}
	return nil
}

func serverIDs(shard []*seat) []string {
	ids := make([]string, len(shard))
	for i, st := range shard {
		ids[i] = st.uuid
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// keeperPath is that of a replica which has the table. A new one rests on the servers'
// ids, as two clusters with the same names may share a Keeper.
func keeperPath(shard []*seat) string {
	if st := holder(shard); st != nil {
		return st.path
	}
	return "/clickhouse/sluice/tables/" + digest(append(serverIDs(shard), shard[0].name.SQL())...)
}

// examineMissing is the doctor's word on a table that is to be made.
func (t *target) examineMissing(ctx context.Context, fix bool) (Finding, error) {
	f := Finding{Check: "table", Level: OK, Message: "the first run will create " + t.cfg.Target() + " where it is missing"}
	proposal, err := t.source.topics.Proposal(ctx, t.source.start)
	switch {
	case errors.Is(err, preview.ErrNoMessages):
		f.Level, f.Message = Warning, f.Message+", once the topics have a message"
	case err != nil:
		return f, err
	case fix:
		f.Level, f.Message = Fixed, t.cfg.Target()+" was missing"
		return f, t.createTable(ctx)
	default:
		f.SQL = CreateTable(t.cfg, proposal)
	}
	return f, nil
}
