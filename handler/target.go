package handler

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"sluice/coerce"
	"sluice/dedup"
	"sluice/handler/internal/outage"
	"sluice/offsets"
)

// target is the table as it was last described, seen through the codec.
type target struct {
	env
	table *Table
	// noticed is the description that was last held against the state.
	noticed *Table
	// columns are those of the table's that the codec fills.
	columns []coerce.Column
	// computed names columns that new fields ask for, and the table computes.
	computed map[string]bool
	// window is the number of blocks that the table and its views' targets
	// remember between them, on the shard where that is least.
	window int64
}

// describe reads the table again, and makes one try.
func (t *target) describe(ctx context.Context) error {
	table, err := t.Target.Describe(ctx)
	if err != nil {
		return err
	}
	columns, err := t.Codec.Fills(table.Columns)
	if err != nil {
		return &ConfigError{fmt.Errorf("table %s: %w", table.Name, err)}
	}
	for _, key := range table.Routing.Columns() {
		if !slices.ContainsFunc(columns, func(c coerce.Column) bool { return c.Name == key }) {
			return misconfigured("table %s is sharded by column %q, which the settings leave unfilled. Fill it, or shard by another", table.Name, key)
		}
	}
	if t.table != nil && t.table.Version == table.Version {
		return nil
	}
	if t.table != nil {
		t.Log.Info("the table has changed", "table", table.Name, "columns", len(columns), "shards", len(table.Routing.Shards))
	}
	t.table, t.columns, t.computed = table, columns, map[string]bool{}
	return nil
}

// noticeSwap says so, once, if another table has taken the place of the one that was loaded.
func (t *target) noticeSwap(ctx context.Context) error {
	table := t.table
	if t.noticed != table && t.state().Tables.Differ(table.IDs) {
		message := fmt.Sprintf("table %s %s", table.Name, offsets.ReplacedTable)
		t.Log.Warn(message)
		err := t.register.Act(ctx, t.lane, func(state *offsets.State) (string, []offsets.Range, error) {
			return message, nil, state.ReplaceTables(table.IDs, t.register.Now())
		})
		if err != nil {
			return err
		}
	}
	t.noticed = table
	return nil
}

// probe reads the gauges for a new attempt. It fails with ErrTableChanged,
// having read the table again, if that is no longer as it was described.
func (t *target) probe(ctx context.Context) ([]offsets.Gauge, error) {
	for {
		probe, err := outage.Value(ctx, t.wait, t.Target.Probe)
		if err != nil {
			return nil, err
		}
		if probe.Version != t.table.Version {
			if err := t.wait.Retry(ctx, t.describe); err != nil {
				return nil, err
			}
			return nil, ErrTableChanged
		}
		var wait time.Duration
		t.window = math.MaxInt32
		for _, g := range probe.Gauges {
			wait, t.window = max(wait, dedup.TooYoung(g)), min(t.window, dedup.Capacity(g))
		}
		if wait == 0 {
			return probe.Gauges, nil
		}
		if err := t.Runtime.Sleep(ctx, wait); err != nil {
			return nil, err
		}
	}
}

// gauges makes one try at a fresh reading of every shard.
func (t *target) gauges(ctx context.Context) ([]offsets.Gauge, error) {
	probe, err := t.Target.Probe(ctx)
	if err == nil && probe.Version != t.table.Version {
		return nil, ErrTableChanged
	}
	return probe.Gauges, err
}

// named picks the table's columns by name, and leaves out those that it lacks.
func (t *target) named(names []string) []coerce.Column {
	byName := make(map[string]coerce.Column, len(t.columns))
	for _, c := range t.columns {
		byName[c.Name] = c
	}
	var columns []coerce.Column
	for _, name := range names {
		if c, ok := byName[name]; ok {
			columns = append(columns, c)
		}
	}
	return columns
}

func (t *target) placement(columns []coerce.Column) uint64 {
	return dedup.Placement(t.Codec.Fingerprint(), t.table.Placement, columns)
}

// agrees reports whether this worker would sort an attempt's records as the
// worker that began it did.
func (t *target) agrees(a offsets.Attempt) bool {
	return t.placement(t.named(a.Columns)) == a.Placement
}

// newAttempt describes an attempt under this worker's table and settings.
func (t *target) newAttempt(send offsets.Send, gauges []offsets.Gauge, now time.Time) offsets.Attempt {
	names := make([]string, len(t.columns))
	for i, c := range t.columns {
		names[i] = c.Name
	}
	return offsets.Attempt{
		Send: send, Worker: t.register.Worker, StartedAt: now,
		Columns: names, Placement: t.placement(t.columns), Gauges: gauges,
	}
}

// redescribe reads a table again that was found to have changed. If it reads as
// before, the change has yet to reach some replica, and is waited for.
func (t *target) redescribe(ctx context.Context) error {
	before := t.table
	if err := t.describe(ctx); err != nil || t.table != before {
		return err
	}
	return &AwayError{"clickhouse", ErrTableChanged}
}

// noEvidence says why the table cannot show which rows of a batch it has, or "".
func (t *target) noEvidence(multiRow bool) string {
	if t.table.NoEvidence != "" {
		return t.table.NoEvidence
	}
	needed := []string{"_topic", "_partition", "_offset", "_batch"}
	if multiRow {
		if !t.table.HasRow {
			return "it has no _row column, and a message held several rows"
		}
		needed = append(needed, "_row")
	}
	if len(t.named(needed)) < len(needed) {
		return "its position columns are not all filled"
	}
	return ""
}

// addColumns adds the columns that new fields ask for. If there are any it fails
// with ErrTableChanged, since the records must be decoded again.
func (t *target) addColumns(ctx context.Context, columns []coerce.Column) error {
	columns = slices.DeleteFunc(slices.Clone(columns), func(c coerce.Column) bool { return t.computed[c.Name] })
	if len(columns) == 0 {
		return nil
	}
	before := t.table
	t.Log.Info("adding columns for new fields", "table", before.Name, "count", len(columns), "first", columns[0].Name)
	err := t.wait.Retry(ctx, func(ctx context.Context) error {
		if err := t.Target.AddColumns(ctx, columns); err != nil {
			return err
		}
		return t.describe(ctx)
	})
	if err != nil {
		return err
	}
	if t.table != before {
		return ErrTableChanged
	}
	// The table has them already, as columns that it computes itself.
	for _, c := range columns {
		t.computed[c.Name] = true
	}
	return nil
}

func (t *target) badValue(r coerce.Reject) *offsets.Halt {
	return &offsets.Halt{
		Kind: offsets.HaltBadValue, Setup: t.setup(), Keys: []offsets.Key{keyOf(&r.Record)},
		Message: spell(r) + ". SLUICE_ON_BAD_VALUE is halt, so loading stopped before its batch, and nothing was skipped. " +
			"Mend the table and start again or, to set such messages aside, start again with --on-bad-value reject",
	}
}

// setup hashes all that makes messages bad enough to halt.
func (t *target) setup() uint64 {
	limits := fmt.Sprint(t.Codec.OnBadValue(), t.Options.MaxRejectShare, t.Options.RejectRun)
	return dedup.Placement(t.Codec.Fingerprint()+limits, t.table.Placement, t.columns)
}

func (p *Pipeline) newBuilder(columns []coerce.Column) (*coerce.Builder, error) {
	builder, err := p.Codec.NewBuilder(columns)
	if err != nil {
		return nil, &ConfigError{err}
	}
	return builder, nil
}
