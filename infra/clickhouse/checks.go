package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sluice/handler"
	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/quote"
)

// Level says how much a finding matters.
type Level string

// The levels. Only Unsafe keeps sluice from loading.
const (
	OK      Level = "ok"
	Fixed   Level = "fixed"
	Warning Level = "warning"
	Unsafe  Level = "unsafe"
)

// Finding is the outcome of one check.
type Finding struct {
	// Check is one of: server, version, settings, grants, engine, window, writers, clock,
	// columns, routing, evidence, kafka engine, state.
	Check string `json:"check"`
	Level Level  `json:"level"`
	// Server is the address that the finding is about, if it is about one.
	Server  string `json:"server,omitempty"`
	Message string `json:"message"`
	// SQL mends what was found, when it is run on that server.
	SQL string `json:"sql,omitempty"`
}

// report collects the findings about one server.
type report struct {
	server   string
	findings []Finding
}

func (r *report) add(check string, level Level, sql, format string, args ...any) {
	f := Finding{Check: check, Level: level, Server: r.server, Message: fmt.Sprintf(format, args...), SQL: sql}
	if !slices.Contains(r.findings, f) {
		r.findings = append(r.findings, f)
	}
}

// pass records that a check found nothing, unless it did.
func (r *report) pass(check, format string, args ...any) {
	if !slices.ContainsFunc(r.findings, func(f Finding) bool { return f.Check == check }) {
		r.add(check, OK, "", format, args...)
	}
}

// refusal is the error for the findings that are unsafe, or nil. It has a line for each.
func refusal(findings []Finding) error {
	var errs []error
	for _, f := range findings {
		switch {
		case f.Level != Unsafe:
		case f.SQL == "":
			errs = append(errs, fmt.Errorf("%s", f.Message))
		case f.Check == "window":
			errs = append(errs, fmt.Errorf("%s. Run `sluice doctor --fix`, or on %s run: %s", f.Message, f.Server, f.SQL))
		default:
			errs = append(errs, fmt.Errorf("%s. On %s run: %s", f.Message, f.Server, f.SQL))
		}
	}
	if len(errs) == 0 {
		return nil
	}
	return &handler.ConfigError{Err: errors.Join(slices.CompactFunc(errs, func(a, b error) bool { return a.Error() == b.Error() })...)}
}

// The least window that is accepted, and the one that a mend sets.
const (
	leastBlocks  = 1000
	leastSeconds = 600
	mendBlocks   = 10_000
	mendSeconds  = 7 * 24 * 60 * 60
)

func windowSettings(replicated bool) string {
	if replicated {
		return fmt.Sprintf("replicated_deduplication_window = %d, replicated_deduplication_window_seconds = %d", mendBlocks, mendSeconds)
	}
	return fmt.Sprintf("non_replicated_deduplication_window = %d", mendBlocks)
}

// check makes the checks that need no more queries.
func (sh *shape) check() []Finding {
	r := &report{server: sh.address}
	sh.checkVersion(r)
	sh.checkEngines(r)
	for _, t := range sh.keepers() {
		t.checkWindow(r)
	}
	sh.checkDrift(r)
	r.pass("clock", "no partition key or transform depends on the clock or on chance")
	return r.findings
}

func (sh *shape) checkEngines(r *report) {
	for _, name := range sh.hidden {
		r.add("engine", Unsafe, "GRANT SHOW TABLES, SHOW COLUMNS ON "+name.Typed()+" TO "+quote.Typed(sh.user),
			"inserts into %s reach %s, which was dropped or which this user cannot see, so it cannot be checked", sh.root.name, name)
	}
	for _, t := range sh.tables {
		switch {
		case t == sh.root && t.isView():
			r.add("engine", Unsafe, "", "%s is a materialized view: load the table that it reads, or the one that it writes to", t.name)
		case t.engine == "Null" && len(sh.tables)+len(sh.hidden) == 1:
			r.add("engine", Warning, "", "%s is a Null table with no views, so its rows are stored nowhere", t.name)
		case t.engine == "Null" || t.isView():
		case !t.keepsTokens():
			r.add("engine", Unsafe, "", "%s has the engine %s, which remembers no tokens, so a retried batch would be stored twice. "+
				"Use a MergeTree table, or a Null table with materialized views into MergeTree tables", t.name, t.engine)
		case len(t.columns) == 0:
			r.add("engine", Unsafe, "GRANT SHOW COLUMNS ON "+t.name.Typed()+" TO "+quote.Typed(sh.user), "this user cannot see the columns of %s, so it cannot be checked", t.name)
		}
	}
	r.pass("engine", "%s is a %s table", sh.root.name, sh.root.engine)
}

func (t *table) checkWindow(r *report) {
	mend := "ALTER TABLE " + t.name.Typed() + " MODIFY SETTING " + windowSettings(t.replicated())
	switch w := t.window; {
	case w.blocks == 0:
		r.add("window", Unsafe, mend, "%s has no deduplication window, so a retried batch would be stored twice", t.name)
	case w.blocks < leastBlocks:
		r.add("window", Unsafe, mend, "%s has a deduplication window of %d blocks, and %d is the least that is safe", t.name, w.blocks, leastBlocks)
	case t.replicated() && w.seconds < leastSeconds:
		r.add("window", Unsafe, mend, "%s has a deduplication window of %d seconds, and %d is the least that is safe", t.name, w.seconds, leastSeconds)
	case t.replicated() && w.seconds < mendSeconds:
		r.add("window", Warning, mend, "%s has a deduplication window of %d seconds, so a batch that is pending for longer will be in doubt", t.name, w.seconds)
	default:
		r.add("window", OK, "", "%s remembers the tokens of %d blocks", t.name, w.blocks)
	}
}

// check makes every check that loading rests on, at one replica of each shard.
func (t *target) check(ctx context.Context, v *survey) ([]Finding, error) {
	found := make([][]Finding, len(v.shards))
	err := conn.Worst(conn.Together(len(v.shards), func(i int) error {
		return v.shards[i].use(ctx, func(s *conn.Session, r *reading) (err error) {
			found[i], err = t.checkServer(ctx, s, r.shape)
			found[i] = append(found[i], r.elsewhere...)
			return err
		})
	}))
	return append(slices.Concat(found...), v.checkColumns()...), err
}

func (t *target) checkServer(ctx context.Context, s *conn.Session, sh *shape) ([]Finding, error) {
	r := &report{server: s.Address, findings: slices.Clone(sh.findings)}
	if err := checkGrants(ctx, s, r, sh.grants()); err != nil {
		return nil, err
	}
	err := t.checkSettings(ctx, s, sh, r)
	return r.findings, err
}

// checkColumns finds the columns that only some shards have.
func (v *survey) checkColumns() []Finding {
	var findings []Finding
	for _, lacking := range v.readings {
		r := &report{server: lacking.address}
		for _, other := range v.readings {
			for _, c := range other.root.columns {
				if _, found := lacking.root.columns.find(c.name); !found {
					r.add("columns", Warning, "ALTER TABLE "+lacking.root.name.Typed()+" ADD COLUMN IF NOT EXISTS "+
						strings.TrimSpace(strings.Join([]string{quote.Typed(c.name), c.typ, c.kind, c.expression}, " ")),
						"%s on %s lacks the column %s, so no shard is given its values", lacking.root.name, lacking.address, c.name)
				}
			}
		}
		findings = append(findings, r.findings...)
	}
	return findings
}
