package clickhouse

import (
	"context"
	"slices"

	"github.com/ClickHouse/ch-go/proto"

	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/lex"
	"sluice/infra/clickhouse/internal/quote"
)

// feeder is a materialized view or a Kafka table, which puts rows into other tables by itself.
type feeder struct {
	*table
	// detached says that it is at rest until the server next starts.
	detached bool
}

// reads says whether a view's query names the table. The server stores every name with its database.
func (f feeder) reads(name quote.Table) bool {
	for i, t := range f.definition {
		if t.Is("FROM") && f.definition.At(i+1).Text == name.Database && f.definition.At(i+2).Is(".") && f.definition.At(i+3).Text == name.Name {
			return true
		}
	}
	return false
}

func newFeeder(t table, definition string, detached bool) feeder {
	t.definition = lex.Split(definition)
	_, engine, _ := t.definition.Cut("ENGINE")
	if t.engine = engine.At(1).Text; t.definition.At(1).Is("MATERIALIZED") {
		t.engine = "MaterializedView"
	}
	return feeder{&t, detached}
}

// attachedFeeders lists those that the user can see on a server, in any database.
func attachedFeeders(ctx context.Context, s *conn.Session) (feeders []feeder, err error) {
	err = s.Query(ctx, conn.Query{SQL: "SELECT database, name, toString(uuid), create_table_query FROM system.tables " +
		"WHERE engine IN ('MaterializedView', 'Kafka') AND " + localDatabases + " ORDER BY database, name"}, func(row conn.Row) error {
		var t table
		var definition string
		err := row.Scan(&t.name.Database, &t.name.Name, &t.uuid, &definition)
		feeders = append(feeders, newFeeder(t, definition, false))
		return err
	})
	return feeders, err
}

// localDatabases leaves out those that stand for another system, which may be away, or cannot list what is detached.
const localDatabases = "database IN (SELECT name FROM system.databases WHERE engine IN ('Atomic', 'Ordinary', 'Replicated', 'Shared'))"

// detachedFeeders lists the tables that a restart would attach, which may be of any engine.
func detachedFeeders(ctx context.Context, s *conn.Session) (feeders []feeder, err error) {
	var resting []table
	err = s.Query(ctx, conn.Query{SQL: "SELECT database, table, toString(uuid) FROM system.detached_tables " +
		"WHERE NOT is_permanently AND " + localDatabases + " ORDER BY database, table"}, func(row conn.Row) error {
		var t table
		err := row.Scan(&t.name.Database, &t.name.Name, &t.uuid)
		resting = append(resting, t)
		return err
	})
	for i := 0; err == nil && i < len(resting); i++ {
		var definition string
		err = s.Beside(ctx, func(s *conn.Session) error {
			return s.Scan(ctx, "SHOW CREATE TABLE "+resting[i].name.SQL(), &definition)
		})
		if fault.HasCode(err, proto.ErrUnknownTable, proto.ErrUnknownDatabase, proto.ErrCannotGetCreateTableQuery) {
			err = nil // It was dropped meanwhile.
		}
		feeders = append(feeders, newFeeder(resting[i], definition, true))
	}
	return feeders, err
}

// reached finds the first of the wanted tables that views fill from a table, however indirectly.
func reached(from quote.Table, views []feeder, wanted []quote.Table) (quote.Table, bool) {
	seen := []quote.Table{from}
	for i := 0; i < len(seen); i++ {
		for _, view := range views {
			if !view.isView() || !view.reads(seen[i]) || slices.Contains(seen, view.destination()) {
				continue
			}
			if seen = append(seen, view.destination(), view.name); slices.Contains(wanted, view.destination()) {
				return view.destination(), true
			}
		}
	}
	return quote.Table{}, false
}

// checkKafkaTables names each table of ClickHouse's Kafka engine whose rows reach a table that sluice fills.
func (t *target) checkKafkaTables(ctx context.Context, s *conn.Session, sh *shape, r *report) error {
	attached, err := attachedFeeders(ctx, s)
	if err != nil {
		return err
	}
	var detached []feeder
	err = s.Beside(ctx, func(s *conn.Session) (err error) {
		detached, err = detachedFeeders(ctx, s)
		return err
	})
	if err != nil && !fault.IsAway(err) && ctx.Err() == nil {
		r.add("kafka engine", OK, "", "detached tables, which a restart would bring back, were not checked: %s", fault.Said(err))
		err = nil
	}
	all, ours := slices.Concat(attached, detached), append(sh.watched(), t.cfg.target())
	for _, f := range all {
		filled, ever := reached(f.name, all, ours)
		if f.engine != "Kafka" || !ever {
			continue
		}
		const advice = "Rows that it and sluice both read are stored twice. To take over from it, drop it before sluice starts, " +
			"and keep its view with a Null table of the same name"
		if _, now := reached(f.name, attached, ours); now && !f.detached {
			r.add("kafka engine", Warning, "", "the Kafka table %s feeds %s. %s", f.name, filled, advice)
		} else {
			r.add("kafka engine", Warning, "", "the Kafka table %s will feed %s again when ClickHouse restarts, which undoes a DETACH. %s", f.name, filled, advice)
		}
	}
	return err
}
