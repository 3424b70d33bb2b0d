package handler

import (
	"context"
	"slices"

	"sluice/coerce"
	"sluice/handler/internal/intake"
	"sluice/handler/internal/outage"
	"sluice/handler/internal/register"
	"sluice/offsets"
)

// Command is one run of a person's command: its hold on the state, the table and the topics. It is exported
// for the commands in this package's subpackages, and may change with them. One goroutine uses it.
type Command struct {
	parts
	Register *register.Register
	Wait     *outage.Waiter
	width    width
}

// NewCommand does no I/O. lane is the one that the command loads by itself, outside any group, or "".
func (p *Pipeline) NewCommand(lane string) *Command {
	c := &Command{parts: p.newParts(lane)}
	c.Register, c.Wait = c.register, c.wait
	return c
}

// act swaps in a person's change once, along with its entry in the history.
func (c *Command) act(ctx context.Context, lane string, what *Change, change register.Change) error {
	return c.register.Act(ctx, lane, func(state *offsets.State) (string, []offsets.Range, error) {
		err := change(state)
		return what.Summary, what.Skipped, err
	})
}

// ReadState reads the state of a pipeline that must have run before. It needs only the Store.
func (c *Command) ReadState(ctx context.Context) error { return c.startup.readExisting(ctx) }

// Open is ReadState for a command that loads: it also checks the table, and holds the settings against the state.
func (c *Command) Open(ctx context.Context) (Cluster, error) {
	cluster, err := c.startup.open(ctx)
	if err != nil {
		return cluster, err
	}
	return cluster, c.ReadState(ctx)
}

// Layout is the table as it was last described.
type Layout struct {
	// Table is the same pointer for as long as the table has not changed.
	Table *Table
	// Columns are those that the settings fill, and Setup hashes all that decides a record's rows.
	Columns []coerce.Column
	Setup   uint64
	// Rows is the most that the next batch should have.
	Rows int
}

// Fills reports whether the settings fill all of these columns.
func (l Layout) Fills(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool {
		return !slices.ContainsFunc(l.Columns, func(c coerce.Column) bool { return c.Name == name })
	})
}

// Layout does no I/O.
func (c *Command) Layout() Layout {
	t := c.target
	return Layout{Table: t.table, Columns: t.columns, Setup: t.placement(t.columns), Rows: c.width.rows(c.Options.BatchRows)}
}

// Describe reads the table again.
func (c *Command) Describe(ctx context.Context) error { return c.wait.Retry(ctx, c.target.describe) }

// Locate gives each partition's offsets from one point to another.
func (c *Command) Locate(ctx context.Context, keys []offsets.Key, from, to Point) (ranges []offsets.Range, err error) {
	starts, ends := map[offsets.Key]offsets.Start{}, map[offsets.Key]offsets.Start{}
	if err := c.topics.locate(ctx, from, keys, starts); err != nil {
		return nil, err
	}
	err = c.topics.locate(ctx, to, keys, ends)
	for _, key := range keys {
		ranges = append(ranges, offsets.Range{Key: key, Interval: offsets.Interval{Start: starts[key].Offset, End: ends[key].Offset}})
	}
	return ranges, err
}

// Recreated returns the halt for a topic that is not the one that the state's offsets are of, or nil.
func (c Cluster) Recreated(state *offsets.State) *offsets.Halt { return recreated(state, c, c.Keys()) }

// CheckTopics halts the command's lane for such a topic.
func (c *Command) CheckTopics(ctx context.Context, keys []offsets.Key) error {
	_, err := c.topics.checkTopics(ctx, c.lane, keys)
	return err
}

// Settle returns once the pending batches that the filter picks are finished. It finishes abandoned ones itself.
func (c *Command) Settle(ctx context.Context, pick func(*offsets.Batch) bool) error {
	return c.settler.drain(ctx, pick)
}

// Recheck returns the halt of the command's lane, unless its cause is gone.
func (c *Command) Recheck(ctx context.Context) error { return c.settler.recheck(ctx) }

// Load plans a draft of the command's lane, and writes it. One that has gone stale is dropped without an error.
func (c *Command) Load(ctx context.Context, d *intake.Draft) error {
	rows := d.Result.Block.Rows()
	blocks, err := c.planner.load(ctx, d)
	if err == nil {
		c.width.learn(c.target, rows, blocks)
	}
	return err
}
