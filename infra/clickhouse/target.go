package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"sluice/coerce"
	"sluice/handler"
	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/quote"
	"sluice/offsets"
	"sluice/shard"
)

// target is a handler.Target.
type target struct {
	*DB
	// entry holds the DSN's servers, which know the layout.
	entry conn.Replicas
	// latest is the last survey that succeeded.
	latest atomic.Pointer[survey]
	source source

	// replicaNames holds, by group and address, the name of the replica that last answered there.
	replicaNames sync.Map

	mu     sync.Mutex
	locals map[string]*localTable
}

// survey is a layout, and one reading of each of its shards.
type survey struct {
	*layout
	readings []*reading
	// firstRules says that the first release began the pipeline.
	firstRules bool
}

func (v *survey) version() uint64 {
	texts := []string{v.cluster, v.key, fmt.Sprint(v.weights, v.firstRules)}
	for _, r := range v.readings {
		texts = append(texts, r.version())
		for _, f := range r.elsewhere {
			texts = append(texts, f.Message)
		}
	}
	return hash(texts...)
}

// known gives the latest survey, or takes the first.
func (t *target) known(ctx context.Context) (*survey, error) {
	if v := t.latest.Load(); v != nil {
		return v, nil
	}
	return t.survey(ctx)
}

// survey reads the layout and every shard.
func (t *target) survey(ctx context.Context) (*survey, error) {
	l, err := t.readLayout(ctx)
	if err != nil {
		return nil, err
	}
	return t.surveyOf(ctx, l)
}

func (t *target) surveyOf(ctx context.Context, l *layout) (*survey, error) {
	v := &survey{layout: l, readings: make([]*reading, len(l.shards))}
	err := conn.Worst(conn.Together(len(l.shards), func(i int) (err error) {
		v.readings[i], err = l.shards[i].survey(ctx)
		return err
	}))
	if err != nil {
		return nil, err
	}
	for i, r := range v.readings {
		if j := slices.IndexFunc(v.readings[:i], func(other *reading) bool { return other.id == r.id }); j >= 0 {
			return nil, fault.Misconfigured("%s and %s are given as different shards, but %s is the same table on both. "+
				"In SLUICE_SHARDS, commas part replicas and semicolons part shards", v.readings[j].address, r.address, r.root.name)
		}
	}
	if v.firstRules, err = t.readFirstRules(ctx); err != nil {
		return nil, err
	}
	t.latest.Store(v)
	return v, nil
}

func (t *target) Probe(ctx context.Context) (handler.Probe, error) {
	var v *survey
	var err error
	last := t.latest.Load()
	if last != nil && last.fixed() {
		if v, err = t.surveyOf(ctx, last.layout); err != nil {
			return handler.Probe{}, err
		}
	}
	// A table that has changed may have been exchanged for a Distributed one.
	if v == nil || v.version() != last.version() {
		if v, err = t.survey(ctx); err != nil {
			return handler.Probe{}, err
		}
	}
	// The first batch of a topic that was empty at the start must not go unchecked.
	if t.awaitsSample(v) {
		if _, err := t.Describe(ctx); err != nil {
			return handler.Probe{}, err
		}
	}
	probe := handler.Probe{Version: v.version(), Gauges: make([]offsets.Gauge, len(v.readings))}
	for i, r := range v.readings {
		probe.Gauges[i] = r.gauge
	}
	return probe, nil
}

func (t *target) Describe(ctx context.Context) (*handler.Table, error) {
	v, err := t.survey(ctx)
	if t.creates(err) {
		if err = t.createTable(ctx); err == nil {
			v, err = t.survey(ctx)
		}
	}
	if err != nil {
		return nil, err
	}
	findings, err := t.check(ctx, v)
	if err = cmp.Or(err, refusal(findings)); err != nil {
		return nil, err
	}
	described, err := t.describe(v)
	if err != nil {
		return nil, err
	}
	keys, err := t.checkKeys(ctx, v, described)
	if err = cmp.Or(err, refusal(keys)); err != nil {
		return nil, err
	}
	for _, f := range append(findings, keys...) {
		if f.Level == Warning {
			t.log.Warn(f.Message, "check", f.Check, "server", f.Server)
		}
	}
	return described, nil
}

// Inspect is Target.Describe without its checks, for commands that write no rows.
// The error for an unknown table wraps ErrNoTable.
func (db *DB) Inspect(ctx context.Context) (*handler.Table, error) {
	v, err := db.target.survey(ctx)
	if err != nil {
		return nil, err
	}
	return db.target.describe(v)
}

func (t *target) describe(v *survey) (*handler.Table, error) {
	first := v.readings[0]
	out := &handler.Table{Name: t.cfg.Target(), Version: v.version(), Transformed: first.transform != nil, Idempotent: true, HasRow: true, Sleeps: first.peer.Cloud()}
	var placements []string
	out.IDs = map[string]string{}
	for _, r := range v.readings {
		server := r.peer.UUID
		if r.peer.Cloud() {
			server = "cloud" // Its servers come and go, and share their tables.
		}
		out.IDs[server] = r.root.uuid
		placements = append(placements, r.placement())
		out.Idempotent = out.Idempotent && r.idempotent()
		out.HasRow = out.HasRow && r.stores("_row")
		if out.NoEvidence == "" {
			out.NoEvidence = r.noEvidence()
		}
	}
	// A shard that is like the others must not change the placement.
	slices.Sort(placements)
	out.Placement = strings.Join(slices.Compact(placements), "\n\n")
	var err error
	if out.Columns, err = v.columns(); err != nil {
		return nil, err
	}
	t.assignRoles(v, out.Columns)
	if out.Routing, err = t.routing(v, out); err != nil {
		return nil, &handler.ConfigError{Err: err}
	}
	return out, nil
}

// offered is the column as a message may fill it.
func (sh *shape) offered(c column) coerce.Column {
	return coerce.Column{Name: c.name, Type: c.typ, HasDefault: c.hasDefault(), Zone: sh.peer.Zone}
}

// takes says that a message may fill the column as it was described.
func (sh *shape) takes(described coerce.Column) bool {
	c, found := sh.inputs().find(described.Name)
	return found && c.fillable() && c.typ == described.Type && c.hasDefault() == described.HasDefault
}

// columns lists those that a message may fill on every shard. One that an ALTER
// has added to some shards only is left out for now.
func (v *survey) columns() ([]coerce.Column, error) {
	var out []coerce.Column
	first := v.readings[0]
next:
	for _, c := range first.inputs() {
		if !c.fillable() {
			continue
		}
		offered := first.offered(c)
		for _, r := range v.readings[1:] {
			other, found := r.inputs().find(c.name)
			if !found {
				continue next
			}
			if !r.takes(offered) {
				return nil, fault.Away("the column %s is %s on %s, but %s on %s. Loading goes on once an ALTER has made them alike", c.name,
					strings.TrimSpace(c.typ+" "+c.kind), first.address, strings.TrimSpace(other.typ+" "+other.kind), r.address)
			}
		}
		out = append(out, offered)
	}
	return out, nil
}

func (t *target) routing(v *survey, described *handler.Table) (shard.Routing, error) {
	if v.distributed {
		return t.cfg.Distributed(t.shardTarget(v, described), v.key)
	}
	return t.cfg.Routing(t.shardTarget(v, described))
}

func (t *target) shardTarget(v *survey, described *handler.Table) shard.Target {
	to := shard.Target{
		Name: described.Name, Weights: v.weights, Columns: described.Columns, Computed: map[string]string{},
		Transformed: described.Transformed, BatchRows: t.cfg.BatchRows, SortingKey: v.readings[0].bareKey(), FirstRules: v.firstRules,
	}
	for _, r := range v.readings {
		to.Shards = append(to.Shards, r.id)
	}
	for _, c := range v.readings[0].root.columns {
		if !c.fillable() || described.Transformed {
			to.Computed[c.name] = c.kind
		}
	}
	return to
}

func (t *target) AddColumns(ctx context.Context, added []coerce.Column) error {
	v, err := t.known(ctx)
	if err != nil || len(added) == 0 {
		return err
	}
	if v.readings[0].transform != nil {
		return fault.Misconfigured("columns cannot be added for new fields under SLUICE_TRANSFORM or SLUICE_INPUT_COLUMNS: turn one of the two off")
	}
	alter := func(s *conn.Session, name quote.Table) error {
		err := s.Exec(ctx, conn.Query{SQL: "ALTER TABLE " + name.SQL() + " " + quote.List(added, func(c coerce.Column) string {
			return "ADD COLUMN IF NOT EXISTS " + declaration(c)
		})})
		if fault.Rejected(err) {
			return fault.Misconfigured("adding columns to %s, which needs the grant ALTER ADD COLUMN: %w", name, err)
		}
		return err
	}
	if v.distributed {
		// This goes first: once the shards have the columns, nobody comes here again.
		if err := t.alterDistributed(ctx, v, alter); err != nil {
			return err
		}
	}
	return conn.Worst(conn.Together(len(v.shards), func(i int) error {
		return v.shards[i].use(ctx, func(s *conn.Session, r *reading) error { return alter(s, r.root.name) })
	}))
}

// alterDistributed alters the Distributed table on each server that has it and answers.
func (t *target) alterDistributed(ctx context.Context, v *survey, alter func(*conn.Session, quote.Table) error) error {
	all := slices.Clone(t.entry)
	for _, l := range v.shards {
		all = append(all, l.replicas...)
	}
	name := t.cfg.target()
	return conn.UnlessSomeAnswered(all.Visit(ctx, func(_ int, s *conn.Session) error {
		var exists uint8
		if err := s.Scan(ctx, "EXISTS TABLE "+name.SQL(), &exists); err != nil || exists == 0 {
			return err
		}
		return alter(s, name)
	}))
}
