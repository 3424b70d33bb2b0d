package sim

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"sluice/coerce"
	"sluice/handler"
	"sluice/offsets"
	"sluice/shard"
)

// layout is the kind of target table, and of its servers.
type layout struct {
	// positions: it has the position columns. replacing: it is a ReplacingMergeTree. expires: it has a TTL that deletes.
	positions, replacing, expires bool
	view, transform               bool
	// replicas is the number that each shard has, where the table is replicated. Three take a quorum, and two do not.
	replicated bool
	replicas   int
	// These are mistakes that the real adapter must not make. With neverWaits, a replay does not wait for open quorums.
	// With switchesQuorum, two replicas take a quorum while both are up.
	neverWaits, switchesQuorum bool
	logs                       logAccess
	// window is in blocks, and lifetime applies where the table is replicated.
	window   int
	lifetime time.Duration
	// tablePartitions is how many a batch can span.
	tablePartitions int64
}

// clickhouse is a cluster with one target table. Its first shard also holds sluice's own tables.
type clickhouse struct {
	*world
	layout
	servers []*server
	// version counts DDL. partitioning is the part of it that moves rows, and
	// extraColumns the part that only adds columns.
	version, partitioning, extraColumns int64
	sortingKey                          uint64
	// barring says that the server still refuses barred records.
	barring    bool
	identities int
	open       []*openInsert
	own        ownTables
	backup     *backup
	// stateAlone says that the state was restored, and the tables were not.
	stateAlone bool
	// repairs says that the run has a repair.
	repairs bool
}

func (c *clickhouse) hasViews() bool { return len(c.servers[0].tables) > 1 }

func (c *clickhouse) noEvidence() string {
	if !c.positions || c.hasViews() || c.replacing {
		return "it has views, collapses rows or lacks the position columns"
	}
	return ""
}

// Describe implements handler.Target.
func (c *clickhouse) Describe(ctx context.Context) (*handler.Table, error) {
	if err := c.reach(ctx, calm, c.servers...); err != nil {
		return nil, err
	}
	t := &handler.Table{
		Name: "db.orders", Version: uint64(c.version), Placement: c.placement(),
		Columns:     []coerce.Column{{Name: "n", Type: "Int64"}},
		Transformed: c.transform, Idempotent: c.replacing && !c.hasViews(), HasRow: c.positions, NoEvidence: c.noEvidence(),
	}
	if c.positions {
		t.Columns = append(t.Columns,
			coerce.Column{Name: "_topic", Type: "String"}, coerce.Column{Name: "_partition", Type: "Int32"},
			coerce.Column{Name: "_offset", Type: "Int64"}, coerce.Column{Name: "_row", Type: "UInt32"}, coerce.Column{Name: "_batch", Type: "UInt64"})
	}
	for i := range c.extraColumns {
		t.Columns = append(t.Columns, coerce.Column{Name: fmt.Sprint("extra", i), Type: "Int64"})
	}
	target := shard.Target{Name: t.Name, Columns: t.Columns, BatchRows: 2}
	for _, s := range c.servers {
		target.Shards = append(target.Shards, s.id)
	}
	var err error
	if t.Routing, err = (shard.Options{}).Routing(target); err != nil {
		return nil, err
	}
	return t, c.reply(ctx, calm)
}

func (c *clickhouse) placement() string { return fmt.Sprint("partitioning ", c.partitioning) }

// Probe implements handler.Target.
func (c *clickhouse) Probe(ctx context.Context) (handler.Probe, error) {
	if err := c.reach(ctx, calm, c.servers...); err != nil {
		return handler.Probe{}, err
	}
	probe := handler.Probe{Version: uint64(c.version)}
	for _, s := range c.servers {
		probe.Gauges = append(probe.Gauges, c.gauge(s, c.serving(s)))
	}
	return probe, c.reply(ctx, calm)
}

func (c *clickhouse) gauge(s *server, n *node) offsets.Gauge {
	// The server counts its time and its uptime in whole seconds.
	uptime := (c.now - n.booted).Truncate(time.Second)
	g := offsets.Gauge{
		Shard: s.id, Now: c.time().Truncate(time.Millisecond), Booted: c.time().Truncate(time.Second).Add(-uptime),
		Release: "26." + strconv.Itoa(s.release), Key: 1 + c.sortingKey,
	}
	columns := 1 + c.extraColumns
	for i, t := range s.tables {
		d := c.define(t, n, columns)
		if i > 0 {
			// One definition stands for a view and its target.
			d.Feeds = []string{t.name}
		}
		g.Windows, g.Definitions = append(g.Windows, c.measure(t, n)), append(g.Definitions, d)
		columns = 1
	}
	return g
}

// DryRun implements handler.Target.
func (c *clickhouse) DryRun(ctx context.Context, _ *handler.Table, block *coerce.Block) ([]coerce.Origin, error) {
	if err := c.reach(ctx, calm, c.servers[0]); err != nil {
		return nil, err
	}
	origins, err := c.compute(block)
	if !c.positions {
		origins = nil
	}
	return origins, err
}

// compute runs the transform and the constraint over a block.
func (c *clickhouse) compute(block *coerce.Block) ([]coerce.Origin, error) {
	var origins []coerce.Origin
	for row := range block.Rows() {
		o := block.Origin(row)
		switch r := c.kafka.record(o.Topic, o.Partition, o.Offset); {
		case r != nil && (r.kind == poison || r.kind == barred && c.barring):
			return nil, &handler.RefusedError{Err: errors.New("a constraint is violated")}
		case r == nil || r.kind != filtered:
			origins = append(origins, o)
		}
	}
	return origins, nil
}

// AddColumns implements handler.Target.
func (c *clickhouse) AddColumns(ctx context.Context, columns []coerce.Column) error {
	if err := c.reach(ctx, calm, c.servers...); err != nil {
		return err
	}
	c.addColumns(len(columns))
	return nil
}
