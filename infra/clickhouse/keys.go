package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"sluice/coerce"
	"sluice/handler"
	"sluice/handler/preview"
	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/lex"
	"sluice/offsets"
	"sluice/shard"
)

// source is what the target knows of the pipeline that loads it.
type source struct {
	// topics is nil until Follow.
	topics *preview.Preview
	start  handler.Point
	// sample is nil until the topics have had a message.
	sample atomic.Pointer[[]coerce.Record]
	// firstRules is nil until the pipeline has a state.
	firstRules atomic.Pointer[bool]
}

// readable says that the settings name Kafka and its topics, which not every command needs.
func (s *source) readable() bool {
	return s.topics != nil && s.topics.Kafka != nil && len(s.topics.Topics) > 0
}

// Follow names the messages that the table is for, and where loading starts. Its keys are
// then checked against theirs, and CREATE_TABLE has something to go by. It must come
// before any other use.
func (db *DB) Follow(topics *preview.Preview, start handler.Point) {
	db.target.source.topics, db.target.source.start = topics, start
}

// readFirstRules says that the first release began the pipeline.
func (t *target) readFirstRules(ctx context.Context) (bool, error) {
	if known := t.source.firstRules.Load(); known != nil {
		return *known, nil
	}
	var top, marked uint64
	err := t.state.use(ctx, func(s *conn.Session, h *home) error {
		if !h.exists {
			return nil
		}
		sql := fmt.Sprintf("SELECT max(seq), maxIf(seq, kind = %s) FROM %s WHERE pipeline = %s", Literal(offsets.KindRules), t.Own(offsetsTable), Literal(t.pipeline))
		// Any state has the answer, so only a replica that shows none must catch up first.
		if err := s.Scan(ctx, sql, &top, &marked); err != nil || top > 0 || !h.replicated() {
			return err
		}
		return t.state.read(ctx, s, h, offsetsTable, conn.Query{SQL: sql}, func(row conn.Row) error { return row.Scan(&top, &marked) })
	})
	if fault.IsAway(err) {
		return false, err
	}
	// Any other failure is the store's to report, to a command that needs the state.
	if top > 0 {
		t.source.firstRules.Store(new(marked < top))
	}
	return marked < top, ctx.Err()
}

// replaces says that the table makes one row of those that share its sorting key, in a
// way that a query cannot make up for across shards.
func (t *table) replaces() bool {
	return slices.Contains([]string{"ReplacingMergeTree", "CollapsingMergeTree", "VersionedCollapsingMergeTree", "CoalescingMergeTree"}, t.family())
}

// versionColumn is empty unless the table is a ReplacingMergeTree that names one.
func (t *table) versionColumn() string {
	engine, _, _ := t.clauses.Cut("PARTITION", "PRIMARY", "ORDER")
	for _, argument := range engine.Inside().Items() {
		if argument.At(0).IsName() && t.family() == "ReplacingMergeTree" {
			return argument[0].Text
		}
	}
	return ""
}

// feeding lists the columns that an expression rests on and that messages fill. It is
// false if a transform computes one of them.
func (sh *shape) feeding(expression string) (names []string, known bool) {
	for _, c := range sh.root.columns.beneath(expression) {
		if sh.transform != nil && c.fillable() && !sh.transform.passes(c.name) {
			return nil, false
		}
		if c.fillable() {
			names = append(names, c.name)
		}
	}
	return names, true
}

// sortedBy lists the columns that stand by themselves in the sorting key. The server keeps
// the parentheses of ORDER BY (id).
func (t *table) sortedBy() (names []string) {
	for _, item := range lex.Split(t.sortingKey).Items() {
		if item = slices.DeleteFunc(slices.Clone(item), func(t lex.Token) bool { return t.Is("(") || t.Is(")") }); len(item) == 1 {
			names = append(names, item[0].Text)
		}
	}
	return names
}

// bareKey is those of them that messages fill, in a table that replaces rows.
func (sh *shape) bareKey() []string {
	return slices.DeleteFunc(sh.root.sortedBy(), func(name string) bool { return !sh.root.replaces() || !sh.stores(name) })
}

// assignRoles tells the codec how the table orders a key's rows.
func (t *target) assignRoles(v *survey, columns []coerce.Column) {
	if t.source.topics == nil {
		return
	}
	sh := v.readings[0]
	key, _ := sh.feeding(sh.root.sortingKey)
	for i := range columns {
		c := &columns[i]
		if c.Rules = coerce.CurrentRules; v.firstRules {
			c.Rules = coerce.FirstRules
		}
		switch {
		case sh.transform != nil || sh.root.family() != "ReplacingMergeTree":
		case slices.Contains(key, c.Name):
			c.Role = coerce.KeyRole
		case c.Name == sh.root.versionColumn():
			c.Role = coerce.VersionRole
		}
	}
}

// awaitsSample says that the keys cannot be checked until the topics have a message.
func (t *target) awaitsSample(v *survey) bool {
	topics := t.source.topics
	return t.source.readable() && topics.Codec.Deletes() && v.readings[0].root.replaces() && t.source.sample.Load() == nil
}

// keyReport collects what would make a change miss its row.
type keyReport struct {
	report
	firstRules bool
}

// refuse only warns a pipeline that the first release began, since its rows lie as they do.
func (r *keyReport) refuse(check, format string, args ...any) {
	if r.firstRules {
		r.add(check, Warning, "", format+". This pipeline began under an earlier release, so it goes on as it was", args...)
		return
	}
	r.add(check, Unsafe, "", format, args...)
}

// checkKeys checks that all changes of a row meet in one place, and that the last wins.
func (t *target) checkKeys(ctx context.Context, v *survey, described *handler.Table) ([]Finding, error) {
	r, sh, routing := &keyReport{firstRules: v.firstRules}, v.readings[0].shape, described.Routing
	if unused := t.shardTarget(v, described).Unused(routing); unused > 0 {
		r.refuse("routing", "%s is sharded by the seconds of the date %s, which leaves %d of %d shards empty: set SLUICE_SHARD_POLICY=stripe,86400",
			described.Name, routing.Key, unused, len(routing.Shards))
	}
	if !sh.root.replaces() {
		return r.findings, nil
	}
	if routing.Rule == shard.ByOffset {
		r.refuse("routing", "%s replaces rows, but they go to its shards by offset, so the versions of a key never meet: "+
			"set SLUICE_SHARD_KEY to a column of its sorting key", described.Name)
	}
	keyed, err := t.keyed(ctx, v, described, r)
	if err != nil {
		return nil, err
	}
	sorted, known := sh.feeding(sh.root.sortingKey)
	if keyed != nil && known {
		r.checkAgainst(keyed, sh, routing)
		return r.findings, nil
	}
	for _, name := range routing.Columns() {
		const apart = "%s is sharded by %s, which is not in its sorting key, so two versions of a row that differ in it never meet: shard by a column of that key"
		switch {
		case !known || slices.Contains(sorted, name):
		case sh.root.versionColumn() != "":
			r.refuse("routing", apart, described.Name, name)
		default:
			// Without a version, the rows of one key may well be mere copies.
			r.add("routing", Warning, "", apart, described.Name, name)
		}
	}
	return r.findings, nil
}

// keyed judges the versions of a stream of changes, and returns how its keys reach the
// table. That is nil for any other stream, and while the messages do not tell.
func (t *target) keyed(ctx context.Context, v *survey, described *handler.Table, r *keyReport) (*coerce.Keyed, error) {
	topics, root := t.source.topics, v.readings[0].root
	if !t.source.readable() || !topics.Codec.Deletes() {
		return nil, nil
	}
	columns, unfit := topics.Codec.Fills(described.Columns)
	if unfit != nil {
		return nil, nil //nolint:nilerr // The check of the columns reports it.
	}
	const mend = "To be safe, copy the topic again: under a new SLUICE_PIPELINE, into a table that sluice preview --sql proposes"
	if risk := topics.Codec.VersionRisk(columns, root.versionColumn()); risk != "" {
		r.add("versions", Warning, "", "%s orders changes by %s, and %s. %s", root.name, root.versionColumn(), risk, mend)
	} else if root.versionColumn() == "" && topics.Codec.Debezium() && root.family() == "ReplacingMergeTree" {
		r.add("versions", Warning, "", "%s has no version column, so the change that is loaded last wins, also in a backfill or a redrive. %s", root.name, mend)
	}
	if t.awaitsSample(v) {
		sample, err := topics.Latest(ctx)
		if err != nil || len(sample) == 0 {
			return nil, err
		}
		t.source.sample.Store(&sample)
	}
	return topics.Codec.Keyed(columns, *t.source.sample.Load())
}

// checkAgainst checks the table's keys against the messages'.
func (r *keyReport) checkAgainst(keyed *coerce.Keyed, sh *shape, routing shard.Routing) {
	fields := strings.Join(keyed.Fields, ", ")
	sorted, _ := sh.feeding(sh.root.sortingKey)
	partitioned, _ := sh.feeding(sh.root.partitionKey)
	held := map[string]bool{}
	for _, key := range []struct {
		check, what string
		columns     []string
	}{{"keys", "sorting key", sorted}, {"keys", "partition key", partitioned}, {"routing", "shard key", routing.Columns()}} {
		for _, name := range key.columns {
			parts, steady := keyed.Holds[name]
			if !steady {
				r.refuse(key.check, "the %s of %s rests on %s, which is not in the messages' key (%s). A delete does not carry it, and an update may change it, "+
					"so either would miss its row: use only that key's columns", key.what, sh.root.name, name, fields)
			}
			for _, field := range parts {
				held[field] = held[field] || key.what == "sorting key"
			}
		}
	}
	for _, field := range keyed.Fields {
		bare := slices.ContainsFunc(sh.bareKey(), func(name string) bool { return slices.Contains(keyed.Holds[name], field) })
		if !held[field] {
			r.refuse("keys", "the sorting key of %s lacks %s of the messages' key (%s), so a change of one row would replace another: add it", sh.root.name, field, fields)
		} else if !bare {
			r.add("keys", Warning, "", "the sorting key of %s has %s only inside an expression, so two rows for which that is the same replace each other: "+
				"add the column itself", sh.root.name, field)
		}
	}
	if keyed.Unmarked {
		r.add("keys", Warning, "", "%s has no column for _deleted or _op, so a deleted row stays, with what its delete carries: "+
			"add _deleted UInt8, and name it in the engine after the version", sh.root.name)
	}
	r.pass("keys", "%s is sorted by the messages' key (%s), so every change finds its row", sh.root.name, fields)
}
