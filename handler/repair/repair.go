// Package repair replaces the rows of offsets that were loaded before, for reload and audit --fix.
package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/coerce"
	"sluice/handler"
	"sluice/handler/internal/intake"
	"sluice/handler/internal/outage"
	"sluice/handler/internal/register"
	"sluice/offsets"
)

// Request names offsets whose rows are to be replaced with what their messages give now.
type Request struct {
	// Name is the command as it was typed. An unfinished repair of that name is resumed, and any other is ended.
	Name string
	// Ranges is used where From is not given. With neither, no new repair begins.
	From, To handler.Point
	Ranges   []offsets.Range
}

// Report says what a repair did.
type Report struct {
	// Resumed says that an earlier run fixed the offsets. Span counts them, and Total sums the batches of all runs.
	Resumed bool           `json:"resumed"`
	Span    int64          `json:"span"`
	Total   offsets.Counts `json:"total"`
	// Kept counts the offsets whose old rows this run left, since nothing could take their place.
	Kept int64 `json:"kept"`
}

// removeEvery is how many offsets have both their old and their new rows, at most, before a removal.
// Each removal is a mutation of every table, which is too costly for each batch.
const removeEvery = 16_000_000

// lookAgain is the wait for a log's start to show what a read has found gone.
const lookAgain = 250 * time.Millisecond

var errFull = errors.New("the batch is full")

type repair struct {
	*handler.Command
	lane   string
	tables Tables
	report Report
	// plan is the repair that is being carried out, and checked the table that was last found fit for it.
	plan    offsets.Repair
	checked *handler.Table
	// generation is the one under which this run took the repair up. Another says that it was abandoned.
	generation uint64
	// passesOn says that the table is a Null one.
	passesOn bool
}

func newRepair(p *handler.Pipeline, lane string, tables Tables) *repair {
	return &repair{Command: p.NewCommand(lane), lane: lane, tables: tables}
}

func (r *repair) state() *offsets.State { return r.Register.State() }

func (r *repair) bounds(ctx context.Context, keys []offsets.Key) (map[offsets.Key]offsets.Interval, error) {
	return outage.Value(ctx, r.Wait, func(ctx context.Context) (map[offsets.Key]offsets.Interval, error) { return r.Kafka.Bounds(ctx, keys) })
}

func (r *repair) newBuilder() (*coerce.Builder, error) {
	builder, err := r.Codec.NewBuilder(r.Layout().Columns)
	if err != nil {
		return nil, &handler.ConfigError{Err: err}
	}
	return builder, nil
}

func misconfigured(format string, args ...any) error {
	return &handler.ConfigError{Err: fmt.Errorf(format, args...)}
}

// Run loads offsets again, and then removes their old rows, from the table and
// from its views' targets. It is safe while workers run, and goes on after a crash.
func Run(ctx context.Context, p *handler.Pipeline, req Request, confirm handler.Confirm) (Report, error) {
	tables, able := p.Target.(Tables)
	if !able {
		return Report{}, misconfigured("this target cannot remove rows, so it cannot be repaired")
	}
	r := newRepair(p, offsets.RepairPrefix+req.Name, tables)
	cluster, err := r.Open(ctx)
	if err != nil {
		return r.report, err
	}
	if state := r.state(); state.RepairsWith(r.lane, r.Layout().Setup) {
		r.generation = state.Lane(r.lane).Generation
		err := r.resume(ctx, confirm, false)
		return r.report, err
	} else if state.Repairing() {
		if err := newRepair(p, state.Repair().Lane, tables).resume(ctx, confirm, true); err != nil {
			return r.report, err
		}
	}
	if req.From.Kind == "" && len(req.Ranges) == 0 {
		return r.report, nil
	}
	err = r.begin(ctx, req, cluster, confirm)
	return r.report, err
}

// resume goes on with the unfinished repair or, to end it, only with what it has loaded.
func (r *repair) resume(ctx context.Context, confirm handler.Confirm, end bool) error {
	if _, err := r.Open(ctx); err != nil {
		return err
	}
	state := r.state()
	if r.plan = state.Repair(); r.plan.Lane != r.lane {
		return offsets.ErrRepairOvertaken
	}
	left := state.Todo(r.lane)
	change := handler.Change{Repeated: left, Summary: fmt.Sprintf("The unfinished %q goes on. It has %d of %d offsets left to load, and %d whose old rows are yet to be removed.",
		r.lane, offsets.Span(left), r.plan.Span, state.Remaining(offsets.Removal))}
	if end {
		change = handler.Change{Summary: fmt.Sprintf("The unfinished %q, which had other arguments or settings, is ended. "+
			"What it has loaded replaces the old rows, and up to %d offsets keep theirs.", r.lane, offsets.Span(left))}
	}
	if err := confirm(change); err != nil {
		return err
	}
	r.report.Resumed = true
	return r.run(ctx, end)
}

// run takes the repair's next step until it has none. The state alone says which that is, so copies share the work.
func (r *repair) run(ctx context.Context, end bool) error {
	for {
		if err := r.Settle(ctx, func(b *offsets.Batch) bool { return b.Lane == r.lane }); err != nil {
			return err
		}
		state := r.state()
		if state.Repair() != r.plan || !end && state.Lane(r.lane).Generation != r.generation {
			return offsets.ErrRepairOvertaken
		}
		r.report.Span, r.report.Total = r.plan.Span, state.Lane(r.lane).Total
		left, removable := state.Todo(r.lane), state.Removable()
		var err error
		switch {
		case !state.Repairing():
			return nil
		case offsets.Span(removable) >= removeEvery || len(left) == 0 && len(removable) > 0:
			err = r.remove(ctx, removable)
		case len(left) == 0:
			err = r.Register.Act(ctx, r.lane, func(state *offsets.State) (string, []offsets.Range, error) {
				return fmt.Sprintf("The repair is over. It loaded %d rows.", r.report.Total.Rows), nil, state.EndRepair(r.plan)
			})
		case end:
			err = r.spare(ctx, left, "The repair was ended early.", func(state *offsets.State) error { return state.Abandon(r.plan, r.Runtime.Random()) })
		default:
			err = r.loadNext(ctx)
		}
		if err == nil {
			err = r.Register.Update(ctx, register.NoChange)
		}
		if err != nil {
			return err
		}
	}
}

func (r *repair) spare(ctx context.Context, ranges []offsets.Range, why string, change register.Change) error {
	r.Log.Warn(why+" Some offsets keep their old rows.", "ranges", offsets.Describe(ranges))
	return r.Register.Act(ctx, r.lane, func(state *offsets.State) (string, []offsets.Range, error) {
		return fmt.Sprintf("%s These keep their old rows: %s.", why, offsets.Describe(ranges)), nil, change(state)
	})
}

// loadNext loads one batch, or else spares what retention has taken.
func (r *repair) loadNext(ctx context.Context) error {
	keys := r.state().Keys(r.lane)
	logs, err := r.bounds(ctx, keys)
	if err != nil {
		return err
	}
	var gone []offsets.Range
	for _, key := range keys {
		c, _ := r.state().Cursor(r.lane, key)
		gone = append(gone, c.Todo.Without(logs[key]).Of(key)...)
	}
	if len(gone) > 0 {
		r.report.Kept += offsets.Span(gone)
		return r.spare(ctx, gone, "Kafka has deleted records since the repair began.", func(state *offsets.State) error { return state.Spare(r.plan, gone) })
	}
	if err := r.Recheck(ctx); err != nil {
		return err
	}
	state, began := r.state(), r.Runtime.Now()
	if state.Paused {
		return fmt.Errorf("pipeline %q is paused, so the repair stopped. Its progress is kept, and rows that it has loaded may be there twice "+
			"until it is over: run sluice resume, and then this again", state.Pipeline)
	}
	if err := r.checkTables(ctx); err != nil || state.Repair() != r.plan || state.Remaining(r.lane) == 0 {
		return err
	}
	d, err := outage.Value(ctx, r.Wait, func(ctx context.Context) (*intake.Draft, error) { return r.draft(ctx, state) })
	if _, gone := errors.AsType[*handler.GoneError](err); gone {
		return r.Runtime.Sleep(ctx, lookAgain) // The next look at the logs finds it.
	}
	if err != nil {
		return err
	}
	if err := r.Load(ctx, d); err != nil {
		return err
	}
	r.Log.Info("repairing", "ranges", offsets.Describe((&offsets.Batch{Parts: d.Parts}).Ranges()), "offsets_left", state.Remaining(r.lane))
	if r.Options.RateLimit == 0 {
		return nil
	}
	due := time.Duration(d.Records()) * time.Second / time.Duration(r.Options.RateLimit)
	return cmp.Or(r.Register.Deliver(ctx), r.Runtime.Sleep(ctx, max(0, due-r.Runtime.Now().Sub(began))))
}

// draft reads an equal share of each partition, so that a removal finds its rows in few of the table's parts.
func (r *repair) draft(ctx context.Context, state *offsets.State) (*intake.Draft, error) {
	builder, err := r.newBuilder()
	if err != nil {
		return nil, err
	}
	keys, rows := state.Keys(r.lane), r.Layout().Rows
	d := &intake.Draft{Table: r.Layout().Table.Version, Generation: state.Lane(r.lane).Generation}
	var ranges []offsets.Range
	for _, key := range keys[:min(len(keys), rows)] {
		c, _ := state.Cursor(r.lane, key)
		next := offsets.Range{Key: key, Interval: c.Todo[0]}
		next.End = min(next.End, next.Start+int64(max(1, rows/len(keys))))
		ranges, d.Parts = append(ranges, next), append(d.Parts, offsets.Part{Range: next, Epoch: offsets.NoEpoch})
	}
	reached := map[offsets.Key]int64{}
	err = r.Kafka.Read(ctx, ranges, func(run []coerce.Record) error {
		taken, err := intake.Fill(ctx, builder, run, coerce.Bound{Rows: rows, Bytes: r.Options.BatchBytes})
		for i := range run[:taken] {
			key := offsets.Key{Topic: run[i].Topic, Partition: run[i].Partition}
			at, _ := slices.BinarySearchFunc(keys, key, offsets.Key.Compare)
			d.Parts[at].Records++
			d.Bytes, reached[key] = d.Bytes+int64(run[i].Size()), run[i].Offset+1
		}
		if err == nil && (taken < len(run) || d.Bytes >= int64(r.Options.BatchBytes)) {
			return errFull
		}
		return err
	})
	if errors.Is(err, errFull) {
		for i := range d.Parts {
			d.Parts[i].End = reached[d.Parts[i].Key]
		}
		d.Parts = slices.DeleteFunc(d.Parts, func(p offsets.Part) bool { return p.Records == 0 })
		err = nil
	}
	for _, part := range d.Parts {
		d.Given = append(d.Given, part.Records)
	}
	d.Result = builder.Result()
	return d, err
}
