package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"sluice/coerce"
	"sluice/handler"
	"sluice/offsets"
	"sluice/shard"
)

// layout is the kind of target table.
type layout struct {
	// positions: it has the position columns. replacing: it is a ReplacingMergeTree.
	positions, replacing bool
	view, replicated     bool
	transform, partLog   bool
	// window is in blocks, and lifetime applies where the table is replicated.
	window   int
	lifetime time.Duration
	// tablePartitions is how many a batch can span.
	tablePartitions int64
}

// clickhouse is a cluster with one target table. Its first server also holds
// sluice's own tables.
type clickhouse struct {
	*world
	layout
	servers []*server
	// version counts DDL. partitioning is the part of it that moves rows, and
	// extraColumns the part that only adds columns.
	version, partitioning, extraColumns int64
	open                                []*openInsert
	own                                 ownTables
}

// server is one shard.
type server struct {
	id        string
	release   int
	booted    time.Duration
	downUntil time.Duration
	// tables holds the target, and then the view's target if there is one.
	tables []*table
	// log is system.part_log. A kill loses what is past flushed.
	log     []handler.Try
	flushed int
}

// table is one MergeTree.
type table struct {
	name     string
	rows     []storedRow
	tokens   []blockToken
	counters map[string]int64
	// blocks counts all blocks ever taken.
	blocks int
}

type storedRow struct {
	coerce.Origin
	batch          offsets.BatchID
	tablePartition int64
}

// blockToken is what a window remembers of one block in one table partition.
type blockToken struct {
	token          string
	tablePartition int64
	release        int
	at             time.Duration
}

func (c *clickhouse) addServer() {
	s := &server{id: fmt.Sprint("shard-", len(c.servers)), booted: -time.Hour}
	s.tables = []*table{{name: "db.orders", counters: map[string]int64{}}}
	if c.view {
		s.tables = append(s.tables, &table{name: "db.orders_by_day", counters: map[string]int64{}})
	}
	c.servers = append(c.servers, s)
	c.version++
}

func (c *clickhouse) server(id string) *server {
	return c.servers[slices.IndexFunc(c.servers, func(s *server) bool { return s.id == id })]
}

// restart takes a server down for a while. It ends the inserts that are open there.
func (c *clickhouse) restart(s *server, orderly bool, down time.Duration) {
	if orderly {
		s.flushed = len(s.log)
	}
	s.log = s.log[:s.flushed]
	s.downUntil = max(s.downUntil, c.now+down)
	s.booted = s.downUntil
	c.open = slices.DeleteFunc(c.open, func(o *openInsert) bool { return o.server == s })
}

var errServerAway = &handler.AwayError{Service: "clickhouse", Err: errors.New("the connection was lost")}

// reach is the way of a request to some servers.
func (c *clickhouse) reach(ctx context.Context, how tension, servers ...*server) error {
	if err := c.step(ctx, how); err != nil {
		return err
	}
	if slices.ContainsFunc(servers, func(s *server) bool { return c.now < s.downUntil }) || c.strikes(lostRequest, how) {
		return errServerAway
	}
	return nil
}

// reply is the way back.
func (c *clickhouse) reply(ctx context.Context, how tension) error {
	if err := c.step(ctx, how); err != nil {
		return err
	}
	if c.strikes(lostReply, how) {
		return errServerAway
	}
	return nil
}

// Describe implements handler.Target.
func (c *clickhouse) Describe(ctx context.Context) (*handler.Table, error) {
	if err := c.reach(ctx, calm, c.servers...); err != nil {
		return nil, err
	}
	t := &handler.Table{
		Name: "db.orders", Version: uint64(c.version), Placement: c.placement(),
		Columns:     []coerce.Column{{Name: "n", Type: "Int64"}},
		Transformed: c.transform, Idempotent: c.replacing && !c.view, HasRow: c.positions,
	}
	if c.positions {
		t.Columns = append(t.Columns,
			coerce.Column{Name: "_topic", Type: "String"}, coerce.Column{Name: "_partition", Type: "Int32"},
			coerce.Column{Name: "_offset", Type: "Int64"}, coerce.Column{Name: "_row", Type: "UInt32"}, coerce.Column{Name: "_batch", Type: "UInt64"})
	}
	for i := range c.extraColumns {
		t.Columns = append(t.Columns, coerce.Column{Name: fmt.Sprint("extra", i), Type: "Int64"})
	}
	if !c.positions || c.view || c.replacing {
		t.NoEvidence = "it has views, collapses rows or lacks the position columns"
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
		// The server counts its time and its uptime in whole seconds.
		uptime := (c.now - s.booted).Truncate(time.Second)
		g := offsets.Gauge{Shard: s.id, Now: c.time(), Booted: c.time().Truncate(time.Second).Add(-uptime), Release: fmt.Sprint("26.", s.release)}
		for _, t := range s.tables {
			w := offsets.Window{Table: t.name, ID: t.name, Replicated: c.replicated, Blocks: int64(c.window), Counters: maps.Clone(t.counters)}
			if c.replicated {
				w.Seconds = int64(c.lifetime / time.Second)
			}
			g.Windows = append(g.Windows, w)
		}
		probe.Gauges = append(probe.Gauges, g)
	}
	return probe, c.reply(ctx, calm)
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
		case r != nil && r.kind == poison:
			return nil, &handler.RefusedError{Err: errors.New("a constraint is violated")}
		case r == nil || r.kind != filtered:
			origins = append(origins, o)
		}
	}
	return origins, nil
}

// Running implements handler.Target.
func (c *clickhouse) Running(ctx context.Context) ([]handler.Try, error) {
	if err := c.reach(ctx, calm, c.servers...); err != nil {
		return nil, err
	}
	var tries []handler.Try
	for _, o := range c.open {
		tries = append(tries, o.Try)
	}
	return tries, c.reply(ctx, calm)
}

// Landed implements handler.Target.
func (c *clickhouse) Landed(ctx context.Context, _ *handler.Table, batch *offsets.Batch) ([]coerce.Origin, error) {
	var origins []coerce.Origin
	for _, s := range c.servers {
		if err := c.reach(ctx, tense, s); err != nil {
			return nil, err
		}
		for _, r := range s.tables[0].rows {
			if r.batch == batch.ID {
				origins = append(origins, r.Origin)
			}
		}
	}
	return origins, c.reply(ctx, tense)
}

// Committed implements handler.Target.
func (c *clickhouse) Committed(ctx context.Context, shardID string, try handler.Try, _ time.Time) (int, error) {
	s := c.server(shardID)
	if err := c.reach(ctx, calm, s); err != nil || !c.partLog {
		return 0, err
	}
	s.flushed = len(s.log)
	parts := 0
	for _, logged := range s.log {
		if logged == try {
			parts++
		}
	}
	return parts, nil
}

// AddColumns implements handler.Target.
func (c *clickhouse) AddColumns(ctx context.Context, columns []coerce.Column) error {
	if err := c.reach(ctx, calm, c.servers...); err != nil {
		return err
	}
	c.extraColumns += int64(len(columns))
	c.version++
	return nil
}
