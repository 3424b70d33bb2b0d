package clickhouse

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"sluice/handler"
	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/quote"
)

// Doctor checks all that the promise rests on, at every replica of every shard.
// With fix it widens windows, and creates sluice's own tables and one that
// CREATE_TABLE asks for; it changes nothing else.
// It fails only when it cannot look at all.
func (db *DB) Doctor(ctx context.Context, fix bool) ([]Finding, error) {
	findings, err := db.examine(ctx, fix)
	if !db.target.creates(err) {
		return findings, err
	}
	missing, err := db.target.examineMissing(ctx, fix)
	if err == nil && missing.Level == Fixed {
		findings, err = db.examine(ctx, fix)
	}
	return append([]Finding{missing}, findings...), err
}

func (db *DB) examine(ctx context.Context, fix bool) ([]Finding, error) {
	l, err := db.target.readLayout(ctx)
	if err != nil {
		return nil, err
	}
	var findings []Finding
	for _, local := range l.shards {
		found, err := db.target.examine(ctx, local, fix)
		if err != nil {
			return nil, err
		}
		findings = append(findings, found...)
	}
	whole := &report{}
	v, err := db.target.surveyOf(ctx, l)
	if err == nil {
		findings = append(findings, v.checkColumns()...)
		err = db.target.examineRouting(ctx, whole, v)
	}
	if fault.IsAway(err) && v != nil && db.target.awaitsSample(v) {
		whole.add("keys", Warning, "", "the messages' keys could not be read: %v", err)
	} else if err != nil && refusal(findings) == nil {
		whole.add("routing", Unsafe, "", "%v", err)
	}
	state, err := db.examineState(ctx, v, fix)
	// The grant that this lacked is among the findings.
	if err != nil && (!fault.HasCode(err, proto.ErrAccessDenied) || refusal(findings) == nil) {
		return nil, err
	}
	all := &report{}
	for _, f := range slices.Concat(findings, whole.findings, state) {
		all.server = f.Server
		all.add(f.Check, f.Level, f.SQL, "%s", f.Message)
	}
	// A check that found something on a server has not also passed there.
	return slices.DeleteFunc(slices.Clone(all.findings), func(f Finding) bool {
		return f.Check == "grants" && f.Level == OK && slices.ContainsFunc(all.findings, func(g Finding) bool {
			return g.Check == f.Check && g.Server == f.Server && g.Level == Unsafe
		})
	}), nil
}

// examine checks every replica of a shard.
func (t *target) examine(ctx context.Context, l *localTable, fix bool) ([]Finding, error) {
	found, shapes := make([][]Finding, len(l.replicas)), make([][]*shape, len(l.replicas))
	var group replication
	var members []member
	// What fails here fails again below, where it is reported for its replica.
	_ = l.replicas.Use(ctx, func(s *conn.Session) error {
		sh, err := t.readShape(ctx, s, l.name)
		if err == nil && sh.replication().path != "" {
			group = sh.replication()
			members, err = group.members(ctx, s)
		}
		return err
	})
	errs := l.replicas.VisitEach(ctx, group.behind(l.replicas), func(i int, s *conn.Session) error {
		sh, err := t.readShape(ctx, s, l.name)
		if err != nil {
			return err
		}
		findings, err := t.examineReplica(ctx, s, sh, fix)
		if err == nil && slices.ContainsFunc(findings, func(f Finding) bool { return f.Level == Fixed }) {
			sh, err = t.readShape(ctx, s, l.name)
		}
		if err == nil {
			found[i], shapes[i] = append(found[i], findings...), append(shapes[i], sh)
		}
		return err
	})
	if err := conn.UnlessSomeAnswered(errs); err != nil {
		return nil, err
	}
	for i, err := range errs {
		if err != nil {
			found[i] = []Finding{{Check: "server", Level: Warning, Server: l.replicas[i].Address, Message: "this replica was not checked: " + err.Error()}}
		}
	}
	if group.replicated() {
		return append(slices.Concat(found...), compareReplicas(slices.Concat(shapes...), members)...), nil
	}
	return slices.Concat(found...), nil
}

func (t *target) examineReplica(ctx context.Context, s *conn.Session, sh *shape, fix bool) (_ []Finding, err error) {
	r := &report{server: s.Address}
	if r.findings, err = t.checkServer(ctx, s, sh); err != nil {
		return nil, err
	}
	if err := sh.checkLost(ctx, s, r); err != nil {
		return nil, err
	}
	if err := t.warnOfWindows(ctx, s, sh, r, fix); err != nil {
		return nil, err
	}
	for i := range r.findings {
		if f := &r.findings[i]; fix && f.Check == "window" && f.SQL != "" {
			if err := f.settle(s.Beside(ctx, func(s *conn.Session) error { return s.Exec(ctx, conn.Query{SQL: f.SQL}) })); err != nil {
				return nil, err
			}
		}
	}
	if err := t.checkKafkaTables(ctx, s, sh, r); err != nil {
		return nil, err
	}
	sh.checkEvidence(r)
	err = sh.checkLogs(ctx, s, r)
	return r.findings, err
}

// settle records how the mend of a finding went. It fails if the server was away.
func (f *Finding) settle(err error) error {
	_, refused := errors.AsType[*handler.ConfigError](err)
	switch {
	case err == nil:
		f.Level = Fixed
	case refused || fault.Rejected(err):
		f.Message += ". The mend failed: " + err.Error()
	default:
		return err
	}
	return nil
}

// checkEvidence says whether a doubt will need a person.
func (sh *shape) checkEvidence(r *report) {
	switch reason := sh.noEvidence(); {
	case reason == "":
		r.add("evidence", OK, "", "%s can show which rows of a batch it has, so a doubt needs no person", sh.root.name)
	case sh.idempotent():
		r.add("evidence", OK, "", "%s replaces a row that is sent twice, so a doubt needs no person while its keys stay as they are", sh.root.name)
	default:
		r.add("evidence", OK, "", "%s cannot show which rows of a batch it has, because %s. A batch that has no receipt, and whose token is in doubt, "+
			"halts the pipeline, as after a crash of ClickHouse in mid-insert", sh.root.name, reason)
	}
}

func (t *target) examineRouting(ctx context.Context, r *report, v *survey) error {
	described, err := t.describe(v)
	if err != nil {
		return err
	}
	keys, err := t.checkKeys(ctx, v, described)
	if r.findings = append(r.findings, keys...); err != nil || len(v.shards) == 1 {
		return err
	}
	rule := described.Routing
	r.pass("routing", "rows go to %d shards by %s", len(rule.Shards), strings.TrimSpace(string(rule.Rule)+" "+rule.Key))
	return nil
}

// examineState checks sluice's own tables. The survey is nil if it failed.
func (db *DB) examineState(ctx context.Context, v *survey, fix bool) ([]Finding, error) {
	r := &report{}
	err := db.state.use(ctx, func(s *conn.Session, h *home) error {
		r.server, r.findings = s.Address, nil
		if err := checkGrants(ctx, s, r, db.stateGrants(s, h)); err != nil || v == nil {
			return err
		}
		if h.exists && !h.replicated() && v.readings[0].replicated {
			r.add("state", Warning, "", "%s is replicated, but %s is not, so loading stops while %s is down", db.cfg.Target(), db.state.name(offsetsTable), s.Address)
		}
		if err := checkStrangers(ctx, s, h, v, r); err != nil {
			return err
		}
		return db.examineOwnTables(ctx, s, h, r, fix)
	})
	if err != nil {
		return nil, err
	}
	homes, err := db.state.homes(ctx)
	homes = slices.DeleteFunc(homes, func(h *home) bool { return h == nil })
	for _, h := range homes {
		if first := homes[0]; h.id() != first.id() && (h.exists && first.exists || v != nil && !v.readings[0].replicated) {
			r.add("state", Unsafe, "", "%v", db.state.apart(first, h))
		}
	}
	return r.findings, err
}

func (db *DB) examineOwnTables(ctx context.Context, s *conn.Session, h *home, r *report, fix bool) error {
	absent, noView, err := db.missing(ctx, s, ownTables())
	if err != nil {
		return err
	}
	if len(absent) == 0 {
		r.pass("state", "sluice's own tables are in %s", db.state.database)
		// A replica may have been added since they were made.
		if fix && (noView || h.path != "") {
			return db.store.Prepare(ctx)
		}
		return nil
	}
	statements, _, err := db.creation(ctx, s, h, absent)
	if err != nil {
		return err
	}
	names := quote.List(absent, func(t OwnTable) string { return t.Name })
	var needed []grant
	for _, t := range absent {
		needed = append(needed, grant{"CREATE TABLE", db.state.name(t.Name).Typed(), ""})
	}
	rights := &report{}
	if err := checkGrants(ctx, s, rights, needed); err != nil {
		return err
	}
	switch sql := strings.Join(append(statements, db.statusSQL()), ";\n"); {
	case refusal(rights.findings) != nil:
		r.add("state", Unsafe, sql, "%s lacks %s, and this user may not create them", db.state.database, names)
	case fix:
		r.add("state", Unsafe, sql, "%s lacked %s", db.state.database, names)
		return r.findings[len(r.findings)-1].settle(db.store.Prepare(ctx))
	default:
		r.add("state", OK, "", "the first run will create %s in %s", names, db.state.database)
	}
	return nil
}
