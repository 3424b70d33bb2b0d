package sim

import (
	"context"
	"errors"
	"slices"
	"time"

	"sluice/coerce"
	"sluice/dedup"
	"sluice/handler"
)

// openInsert is an INSERT that a node has open.
type openInsert struct {
	handler.Try
	node *node
	// committing says that its block has come, so that the deadline no longer ends it.
	committing bool
	// unseen says that a worker asked for the open inserts while its node was silent.
	unseen bool
}

var errTimedOut = &handler.AwayError{Service: "clickhouse", Err: errors.New("the insert passed its deadline")}

// end takes an insert off the list, and reports whether it was there.
func (c *clickhouse) end(o *openInsert) bool {
	before := len(c.open)
	c.open = slices.DeleteFunc(c.open, func(other *openInsert) bool { return other == o })
	return len(c.open) < before
}

// fenced opens an insert, runs its check, and then lets the data arrive: at once or, to a client that has given up,
// later. That is before the deadline, unless a replicated commit outlasts it.
func (c *clickhouse) fenced(ctx context.Context, o *openInsert, fence handler.Fence, arrive func() error) error {
	c.open = append(c.open, o)
	c.after(fence.Deadline, func() {
		if !o.committing {
			c.end(o)
		}
	})
	later := func(d time.Duration) error {
		c.errand(d, func() {
			if c.end(o) {
				_ = arrive() // Nobody is left to hear.
			}
		})
		return errServerAway
	}
	err := c.step(ctx, tense)
	if err == nil {
		err = fence.Check(ctx)
	}
	if err == nil {
		err = c.step(ctx, tense)
	}
	switch {
	case err != nil:
		c.end(o)
		return err
	case c.strikes(lateRequest, crucial):
		return later(c.between(0, fence.Deadline))
	case c.replicated && c.strikes(slowCommit, crucial):
		o.committing = true
		return later(c.between(fence.Deadline, 4*fence.Deadline))
	case !c.end(o):
		return errTimedOut
	}
	if err := arrive(); err != nil {
		return err
	}
	return c.reply(ctx, crucial)
}

// rowsInsert is an open insert of rows. It keeps the tables that it found when it opened.
type rowsInsert struct {
	openInsert
	server     *server
	tables     []*table
	id         queryID
	token      string
	sortingKey uint64
	// blocks holds the rows of each table partition.
	blocks [maxTablePartitions][]storedRow
	// remembered says, for each table and table partition, that the window had the token at the opening.
	remembered [][maxTablePartitions]bool
	receipt    dedup.Receipt
}

// Insert implements handler.Target.
func (c *clickhouse) Insert(ctx context.Context, in handler.Insert) (handler.Ack, error) {
	s := c.server(in.Shard)
	if err := c.reach(ctx, tense, s); err != nil {
		return handler.Ack{}, err
	}
	n := c.serving(s)
	switch {
	case in.Table.Placement != c.placement():
		return handler.Ack{}, handler.ErrTableChanged
	case in.Replay && c.quorum() && !c.neverWaits && !s.synced(n):
		return handler.Ack{}, errServerAway
	}
	origins, refusal := c.compute(in.Block)
	o := &rowsInsert{
		openInsert: openInsert{Try: in.Try, node: n}, server: s, tables: slices.Clone(s.tables), token: in.Token, sortingKey: c.sortingKey,
		id: queryID{in.Try, in.Mark}, receipt: dedup.Receipt{Sent: in.Block.Rows(), Rows: len(origins), Steady: in.Steady},
		remembered: make([][maxTablePartitions]bool, len(s.tables)),
	}
	for _, origin := range origins {
		tp := c.tablePartition(origin)
		o.blocks[tp] = append(o.blocks[tp], storedRow{origin, in.Batch})
	}
	for i, t := range s.tables {
		for tp := range c.tablePartitions {
			o.remembered[i][tp] = t.remembers(in.Token, tp, s.release)
		}
	}
	err := c.fenced(ctx, &o.openInsert, in.Fence, func() error {
		if refusal != nil {
			return refusal
		}
		return c.commit(o)
	})
	return handler.Ack{Rows: o.receipt.Rows, Blocks: o.receipt.Blocks, Duplicates: o.receipt.Duplicates}, err
}

func (c *clickhouse) tablePartition(o coerce.Origin) int64 {
	return (o.Offset/(1+c.partitioning) + int64(o.Row) + c.partitioning) % c.tablePartitions
}

// commit writes one part for each table partition: in the target, then in its views' targets. Only when all are
// written does the query log get a receipt.
func (c *clickhouse) commit(o *rowsInsert) error {
	var made []*part
	for i := range o.tables {
		for tp, rows := range o.blocks {
			if len(rows) == 0 {
				continue
			}
			p, err := c.commitPart(o, i, int64(tp))
			if err != nil {
				return err
			}
			if p == nil {
				continue
			}
			made = append(made, p)
			if c.replicas > 1 && c.strikes(strandedPart, crucial) {
				c.strand(o.server, o.node, made[len(made)-1:], c.between(100*time.Millisecond, 4*deadline))
				return errServerAway
			}
		}
	}
	o.node.queryLog.add(c.now, queryEntry{id: o.id, receipt: o.receipt})
	c.tracef("%s commits %d parts of attempt %d, and finds %d duplicates", o.node.name, len(made), o.Attempt, o.receipt.Duplicates)
	if c.replicas == 2 && len(made) > 0 && c.strikes(strandedPart, crucial) {
		c.strand(o.server, o.node, made, c.between(100*time.Millisecond, 4*deadline))
	}
	return nil
}

// commitPart returns nil for a duplicate, which takes a block number all the same.
func (c *clickhouse) commitPart(o *rowsInsert, table int, tablePartition int64) (*part, error) {
	s, t, rows := o.server, o.tables[table], o.blocks[tablePartition]
	if c.strikes(partialInsert, crucial) {
		return nil, errServerAway
	}
	o.receipt.Blocks++
	p := &part{number: c.number(t, tablePartition), tablePartition: tablePartition, token: o.token, rows: rows, sortingKey: o.sortingKey}
	if t.remembers(o.token, tablePartition, s.release) {
		o.receipt.Duplicates++
		return nil, nil //nolint:nilnil // A duplicate is neither.
	}
	// The promise leaves out a pending batch's replay that is held up while its token leaves the window, and a commit that nobody could wait for.
	if o.remembered[table][tablePartition] && c.state().Batch(o.Batch) != nil ||
		o.unseen && slices.ContainsFunc(t.parts, func(p *part) bool {
			return p.token == o.token || p.token == "" && len(p.rows) > 0 && p.rows[0].batch == o.Batch
		}) {
		c.allow(rows, repeated)
		if c.struck(emptyToken) {
			// In the part log, the part that is repeated can stand in for one that a kill has kept out.
			for _, block := range o.blocks {
				c.allow(block, missing)
			}
		}
	}
	c.remember(s, t, o.token, tablePartition)
	if !c.replicated && c.strikes(emptyToken, crucial) {
		if c.options.OnDoubt == handler.DoubtToken {
			c.allow(rows, missing)
		}
		c.restart(s, o.node, false, c.between(100*time.Millisecond, time.Second))
		return nil, errServerAway
	}
	t.parts = append(t.parts, p)
	o.node.partLog.add(c.now, partEntry{id: o.id, table: t.name, number: p.number, tablePartition: tablePartition, slots: 1})
	return p, nil
}
