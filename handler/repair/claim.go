package repair

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"sluice/handler"
	"sluice/handler/internal/outage"
	"sluice/offsets"
)

// Tables is what a Target must also be for its rows to be replaced. Its calls
// cover the table and its views' targets, on every shard, and see every acknowledged insert.
type Tables interface {
	// Reach describes the table, and then each view's target that stores rows.
	Reach(ctx context.Context, ranges []offsets.Range) ([]Reached, error)
	// Batches hands over the offset and the _batch of each row in a range, in any order.
	Batches(ctx context.Context, r offsets.Range, each func(offset int64, batch offsets.BatchID)) error
	// Remove deletes the rows in the ranges that one of the batches wrote. The ranges are sorted.
	// A call that failed may take effect at any later time.
	Remove(ctx context.Context, ranges []offsets.Range, batches []offsets.BatchID) error
}

// Reached is a table that a repair's rows go to.
type Reached struct {
	Name string
	// Null says that it stores no rows.
	Null bool
	// Unfit says why loading offsets again would leave it wrong, as a clause ("it does not store _offset").
	Unfit string
	// Unremovable says, in the same way, why its old rows cannot be removed.
	Unremovable string
	// Rows counts its rows in the ranges, and Unplaced those anywhere that have no position.
	Rows, Unplaced int64
}

// mostRuns bounds the runs of offsets that a repair takes in one partition. Each
// needs a batch of its own, and room in the state.
const mostRuns = 128

// begin fixes a new repair's offsets, says what it will do, and carries it out.
func (r *repair) begin(ctx context.Context, req Request, cluster handler.Cluster, confirm handler.Confirm) error {
	if err := r.Register.Read(ctx); err != nil {
		return err
	}
	state := r.state()
	if state.Repairing() {
		return offsets.ErrRepairOvertaken
	}
	if h := cluster.Recreated(state); h != nil {
		return h
	}
	claim := offsets.RepairClaim{Lane: r.lane, After: state.Repair(), Setup: r.Layout().Setup, Generation: r.Runtime.Random()}
	wanted, notes, err := r.wanted(ctx, req, cluster)
	if err != nil {
		return err
	}
	tables, err := r.reach(ctx, nil)
	if err != nil {
		return err
	}
	if claim.Ranges, err = loadedOf(state, wanted); err != nil || len(claim.Ranges) == 0 {
		return err
	}
	if joined := joinRuns(claim.Ranges); r.unremovable(tables, wanted) == nil && len(joined) < len(claim.Ranges) {
		damaged := offsets.Span(claim.Ranges)
		if claim.Ranges, err = loadedOf(state, joined); err != nil {
			return err
		}
		notes = append(notes, fmt.Sprintf("The damage is scattered, so %d sound offsets that lie within it are replaced too.", offsets.Span(claim.Ranges)-damaged))
	}
	if tables, err = r.reach(ctx, claim.Ranges); err != nil {
		return err
	}
	// Some hindrances show only among the rows themselves.
	hindrance := r.unremovable(tables, wanted)
	if hindrance != nil && slices.ContainsFunc(tables, func(t Reached) bool { return t.Rows > 0 }) {
		return hindrance
	}
	claim.Removes = hindrance == nil
	if state.Paused {
		return fmt.Errorf("pipeline %q is paused, so nothing was changed. Run sluice resume, and then this again", state.Pipeline)
	}
	change := handler.Change{Summary: strings.Join(append(spellRepair(offsets.Span(claim.Ranges), tables), notes...), "\n"), Repeated: claim.Ranges}
	if err := confirm(change); err != nil {
		return err
	}
	claim.Now = r.Runtime.Now()
	err = r.Register.Act(ctx, r.lane, func(state *offsets.State) (string, []offsets.Range, error) {
		return change.Summary + "\nThe offsets are " + offsets.Describe(claim.Ranges) + ".", nil, state.BeginRepair(claim)
	})
	if err != nil {
		return err
	}
	if r.plan, r.generation = r.state().Repair(), claim.Generation; r.plan.Lane != r.lane {
		return offsets.ErrRepairOvertaken
	}
	return r.run(ctx, false)
}

// wanted gives the request's offsets that Kafka has, and sentences on those that are left out.
func (r *repair) wanted(ctx context.Context, req Request, cluster handler.Cluster) (ranges []offsets.Range, notes []string, err error) {
	keys, asked := cluster.Keys(), req.Ranges
	if req.From.Kind != "" {
		req.To.Kind = cmp.Or(req.To.Kind, handler.Latest)
		if asked, err = r.Locate(ctx, keys, req.From, req.To); err != nil {
			return nil, nil, err
		}
	}
	logs, err := r.bounds(ctx, keys)
	var gone, unloaded int64
	for _, a := range asked {
		p, log := r.state().Partition(a.Key), logs[a.Key]
		had := offsets.Intervals{a.Interval}.Within(log)
		ranges = append(ranges, had.Of(a.Key)...)
		if p != nil && req.From.Kind != "" {
			unloaded += had.Without(p.Loaded...).Without(p.Cursors[offsets.Live].Todo...).Len()
			if a.Start <= log.Start {
				gone += p.Loaded.Within(offsets.Interval{End: log.Start}).Len()
			}
		}
	}
	if gone > 0 {
		notes = append(notes, fmt.Sprintf("Kafka no longer has %d earlier offsets. Their rows stay as they are.", gone))
	}
	if unloaded > 0 {
		notes = append(notes, fmt.Sprintf("%d offsets of the range are left out, since this pipeline has not loaded them. A backfill can.", unloaded))
	}
	return ranges, notes, err
}

// loadedOf gives what the pipeline has loaded of the ranges, sorted.
func loadedOf(state *offsets.State, ranges []offsets.Range) (loaded []offsets.Range, err error) {
	todo, err := state.Repairable(ranges)
	for _, p := range state.Partitions {
		loaded = append(loaded, todo[p.Key].Of(p.Key)...)
	}
	return loaded, err
}

// joinRuns closes the narrowest gaps between sorted ranges, until each partition has mostRuns at most.
func joinRuns(ranges []offsets.Range) (joined []offsets.Range) {
	gaps := map[offsets.Key][]int64{}
	for i := 1; i < len(ranges); i++ {
		if key := ranges[i].Key; key == ranges[i-1].Key {
			gaps[key] = append(gaps[key], ranges[i].Start-ranges[i-1].End)
		}
	}
	for _, widths := range gaps {
		slices.Sort(widths)
	}
	for _, r := range ranges {
		last, widths := len(joined)-1, gaps[r.Key]
		if len(widths) >= mostRuns && last >= 0 && joined[last].Key == r.Key && r.Start-joined[last].End <= widths[len(widths)-mostRuns] {
			joined[last].End = r.End
		} else {
			joined = append(joined, r)
		}
	}
	return joined
}

func spellRepair(span int64, tables []Reached) []string {
	lines := []string{fmt.Sprintf("%d offsets are loaded again, as their messages read now. Their old rows are removed after that, "+
		"so both may show for a while. An offset whose record Kafka no longer has keeps its rows.", span)}
	for i, t := range tables {
		line := fmt.Sprintf("  Table %s", t.Name)
		if i > 0 {
			line = fmt.Sprintf("  View's target %s", t.Name)
		}
		switch {
		case t.Null:
			line += " passes the new rows on."
		case t.Rows == 0:
			line += " takes the new rows, and has no old ones."
		default:
			line += fmt.Sprintf(" takes the new rows, and loses up to %d old ones.", t.Rows)
		}
		if t.Unplaced > 0 {
			line += fmt.Sprintf(" It has %d rows with no position, which stay: any that came from these offsets will be there twice.", t.Unplaced)
		}
		lines = append(lines, line)
	}
	return lines
}

// reach describes the tables, and refuses if loading offsets again would leave one of them wrong.
func (r *repair) reach(ctx context.Context, ranges []offsets.Range) ([]Reached, error) {
	tables, err := outage.Value(ctx, r.Wait, func(ctx context.Context) ([]Reached, error) { return r.tables.Reach(ctx, ranges) })
	if err != nil {
		return nil, err
	}
	root := &tables[0]
	if !r.Layout().Fills("_partition", "_offset") {
		root.Unfit = cmp.Or(root.Unfit, "the settings leave _partition or _offset unfilled")
	}
	if !r.Layout().Fills("_topic", "_batch") {
		root.Unremovable = cmp.Or(root.Unremovable, "the settings leave _topic or _batch unfilled")
	}
	if root.Unfit != "" {
		return nil, misconfigured("table %s cannot be repaired, because %s. No more was changed. To load a range again by hand, "+
			"delete its rows, unless the table replaces them by itself, and run: sluice backfill --again --from TIME --to TIME", root.Name, root.Unfit)
	}
	var wrong []string
	for _, t := range tables[1:] {
		if t.Unplaced > 0 && root.Unplaced == 0 && !root.Null {
			t.Unfit = cmp.Or(t.Unfit, "some of its rows have no position")
		}
		if t.Unfit != "" {
			wrong = append(wrong, fmt.Sprintf("%s, because %s", t.Name, t.Unfit))
		}
	}
	if len(wrong) > 0 {
		return nil, misconfigured("a repair of %s cannot keep these views' targets right: %s. No more was changed. %s", root.Name, strings.Join(wrong, "; "), withoutView)
	}
	return tables, nil
}

const withoutView = "To go on, drop the view, and run this again. Then run sluice pause, empty the view's target and fill it anew " +
	"with the view's SELECT, create the view, and run sluice resume"

// unremovable is the refusal for a repair that has old rows to remove, or nil. Other pipelines and
// earlier logs are known only from this sluice_offsets: the rows of any others pass for old rows.
func (r *repair) unremovable(tables []Reached, ranges []offsets.Range) error {
	for i, t := range tables {
		switch {
		case t.Unremovable == "":
		case i == 0:
			return misconfigured("old rows cannot be removed from %s, because %s. No more was changed. Mend that, and run this again", t.Name, t.Unremovable)
		default:
			return misconfigured("old rows cannot be removed from the view's target %s, because %s. No more was changed. "+
				"Mend that, or else do without the view. %s", t.Name, t.Unremovable, withoutView)
		}
	}
	for _, asked := range ranges {
		if p := r.state().Partition(asked.Key); p != nil && p.Incarnation > 0 {
			return misconfigured("%s was created again, cut or moved, so rows of its earlier log, which Kafka cannot give back, may have these very offsets. "+
				"No more was changed. Delete the rows to be replaced yourself, and run: sluice backfill --again --from TIME --to TIME", asked.Key)
		}
	}
	return nil
}

// checkTables refuses to go on with tables that have become unfit since the repair began.
func (r *repair) checkTables(ctx context.Context) error {
	if r.checked == r.Layout().Table {
		return nil
	}
	tables, err := r.reach(ctx, nil)
	if err == nil && r.state().Remaining(offsets.Removal) > 0 {
		err = r.unremovable(tables, nil)
	}
	if err == nil {
		r.checked, r.passesOn = r.Layout().Table, tables[0].Null
	}
	return err
}
