package handler

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"sluice/offsets"
)

// BackfillRequest is a range to load once.
type BackfillRequest struct {
	// To is the zero Point for "up to where the live lane began".
	From, To Point
	// Name is empty for a backfill that is known by its arguments as typed.
	Name string
	// Again loads also what other lanes have loaded or hold.
	Again bool
	// DryRun only reports, and writes nothing.
	DryRun bool
	// Progress, if set, is called at the start and whenever there is news.
	Progress func(BackfillReport)
}

// BackfillReport says how far a backfill, in all of its copies, has come.
type BackfillReport struct {
	Name string `json:"name"`
	// Resumed says that an earlier run or another copy fixed the offsets. Todo is
	// what was left when this run began.
	Resumed bool            `json:"resumed"`
	Todo    []offsets.Range `json:"todo"`
	// LeftOut is what other lanes have loaded or hold. Gone is what retention had
	// deleted, which the range may have begun in. Both are empty when Resumed.
	LeftOut []offsets.Range `json:"left_out"`
	Gone    []offsets.Range `json:"gone"`
	// Span and Remaining count offsets.
	Span      int64          `json:"span"`
	Remaining int64          `json:"remaining"`
	Total     offsets.Counts `json:"total"`
}

func (r BackfillRequest) name() string {
	if r.Name != "" {
		return r.Name
	}
	name := "from " + r.From.Text
	if r.To.Kind != "" {
		name += " to " + r.To.Text
	}
	if r.Again {
		name += " again"
	}
	return name
}

func (r BackfillRequest) lane() string { return offsets.BackfillPrefix + r.name() }

func (r BackfillRequest) check(now time.Time) error {
	switch {
	case r.From.Kind == "" || r.From.Kind == Committed || r.To.Kind == Committed:
		return misconfigured("a backfill needs --from, which is earliest or a TIME, and may have --to, which is latest or a TIME")
	case r.From.Kind == AtTime && r.To.Kind == AtTime && r.To.Time(now).Before(r.From.Time(now)):
		return misconfigured("--to %s is before --from %s. Nothing was loaded: swap them", r.To, r.From)
	}
	return nil
}

// Backfill loads a range once. It returns nil only when all of it is loaded.
func (p *Pipeline) Backfill(ctx context.Context, req BackfillRequest) (BackfillReport, error) {
	b := &backfill{parts: p.newParts(req.lane()), req: req, report: BackfillReport{Name: req.name()}}
	if err := req.check(p.Runtime.Now()); err != nil {
		return b.report, err
	}
	if req.DryRun {
		err := b.claim(ctx)
		return b.report, err
	}
	err := runWorker(ctx, b.parts, b.follow, func(ctx context.Context) (membership, error) {
		if err := b.claim(ctx); err != nil {
			return membership{}, err
		}
		b.follow(b.state())
		keys := b.state().Keys(b.lane)
		if len(keys) == 0 {
			return membership{}, nil
		}
		// A group of its own, so that the live one is never rebalanced.
		return membership{fmt.Sprintf("%s.backfill.%016x", p.Options.Group, xxhash.Sum64String(b.lane)), topicsOf(keys)}, nil
	})
	if err != nil {
		return b.report, err
	}
	return b.report, b.verdict()
}

// errRelist says that the topics may have grown since they were listed.
var errRelist = errors.New("the state has new partitions")

type backfill struct {
	parts
	req    BackfillRequest
	report BackfillReport
}

// verdict says why a backfill that stopped without a failure is not whole, if it is not.
func (b *backfill) verdict() error {
	state := b.state()
	if state == nil || state.Lane(b.lane) == nil {
		return fmt.Errorf("backfill %q was stopped before it began, or was cancelled. To load what is left, run it again", b.report.Name)
	}
	if b.tally(state); b.report.Remaining > 0 {
		return fmt.Errorf("backfill %q stopped with %d of %d offsets left. Its progress is kept: to go on, run it again",
			b.report.Name, b.report.Remaining, b.report.Span)
	}
	return nil
}

func (b *backfill) tally(state *offsets.State) {
	if lane := state.Lane(b.lane); lane != nil {
		b.report.Span, b.report.Remaining, b.report.Total = lane.Span, state.Remaining(b.lane), lane.Total
	}
}

func (b *backfill) follow(state *offsets.State) {
	if b.tally(state); b.req.Progress != nil {
		b.req.Progress(b.report)
	}
}

// claim fixes the backfill's offsets in the state, unless they are fixed already.
func (b *backfill) claim(ctx context.Context) error {
	_, err := b.startup.open(ctx)
	if err != nil {
		return err
	}
	state := b.state()
	if b.report.Resumed = state.Lane(b.lane) != nil; !b.report.Resumed {
		if state, err = b.create(ctx); errors.Is(err, errRelist) {
			return b.claim(ctx)
		} else if err != nil {
			return err
		}
	}
	if lane := state.Lane(b.lane); lane != nil && !slices.Equal(slices.Compact(slices.Clone(lane.Topics)), b.sortedTopics()) {
		return misconfigured("backfill %q was started for the topics %q. To load other topics, give it another --name", b.report.Name, lane.Topics)
	}
	b.report.Todo = state.Todo(b.lane)
	b.tally(state)
	return nil
}

func (b *backfill) sortedTopics() []string {
	return slices.Compact(slices.Sorted(slices.Values(b.Options.Topics)))
}

// create returns a state with the backfill's lane: the stored one or, for a dry
// run, the one that would be.
func (b *backfill) create(ctx context.Context) (*offsets.State, error) {
	// Listed after the state was read, the topics have every partition that it has.
	cluster, err := b.topics.list(ctx)
	if err != nil {
		return nil, err
	}
	keys := cluster.Keys()
	if h := recreated(b.state(), cluster, keys); h != nil {
		return nil, h
	}
	from, to, first := map[offsets.Key]offsets.Start{}, map[offsets.Key]offsets.Start{}, map[offsets.Key]offsets.Start{}
	end := b.req.To
	if end.Kind == "" || end.Kind == Latest {
		// The end of the log, which an open transaction does not hold back.
		end = Point{Kind: AtTime, at: time.UnixMilli(math.MaxInt64 >> 16)}
	}
	for _, step := range []struct {
		point Point
		found map[offsets.Key]offsets.Start
	}{{Point{Kind: Earliest}, first}, {b.req.From, from}, {end, to}} {
		if err := b.topics.locate(ctx, step.point, keys, step.found); err != nil {
			return nil, err
		}
	}
	stable, err := b.topics.bounds(ctx, keys)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(keys, func(k offsets.Key) bool { return stable[k].End < to[k].Offset }); i >= 0 {
		b.Log.Warn("a transaction is open within the range, so the backfill ends only after it", "partition", keys[i].String(), "offset", stable[keys[i]].End)
	}
	var generation uint64
	known := len(b.state().Partitions)
	change := func(state *offsets.State) error {
		if lane := state.Lane(b.lane); lane != nil {
			if lane.Generation != generation {
				b.report = BackfillReport{Name: b.report.Name, Resumed: true}
			}
			return offsets.ErrUnchanged
		}
		if err := b.startup.conflict(state, cluster); err != nil {
			return err
		}
		if len(state.Partitions) != known {
			return errRelist
		}
		b.report.LeftOut, b.report.Gone = nil, nil
		following := topicsOf(state.Keys(offsets.Live))
		for _, key := range keys {
			wanted := offsets.Interval{Start: from[key].Offset, End: to[key].Offset}
			b.claimPartition(state.Add(key, cluster.topicID(key.Topic)), wanted, first[key].Offset, slices.Contains(following, key.Topic))
		}
		b.startup.openLane(state, cluster, b.lane)
		state.AddTopics(b.lane, b.sortedTopics())
		lane := state.Lane(b.lane)
		generation = lane.Generation
		entry := b.register.Entry(offsets.EntryAction, b.lane, fmt.Sprintf("a backfill of %d offsets began", lane.Span))
		state.Record(entry)
		return nil
	}
	if b.req.DryRun {
		state := b.state().Clone()
		return state, change(state)
	}
	if err := b.wait.Retry(ctx, b.Store.Prepare); err != nil {
		return nil, err
	}
	err = b.register.Update(ctx, change)
	return b.state(), err
}

// claimPartition gives the lane its share of one partition, whose log starts at
// first. followed says that the live lane has its topic.
func (b *backfill) claimPartition(p *offsets.Partition, wanted offsets.Interval, first int64, followed bool) {
	live, hasLive := p.Cursors[offsets.Live]
	open := b.req.To.Kind == ""
	switch {
	case followed && !hasLive && !b.req.Again:
		// The partition is new, and the live lane is about to load all of it.
		b.report.LeftOut = append(b.report.LeftOut, offsets.Intervals{}.With(wanted).Of(p.Key)...)
		return
	case open && hasLive && b.req.Again:
		wanted.End = min(wanted.End, live.Began)
	case open && hasLive:
		// What the live lane holds is no part of the range, but what it skipped is.
		wanted.End = live.Next()
	case open && !followed:
		p.HandOver(wanted.End)
	}
	if wanted.Start <= first && b.req.From.Kind == AtTime {
		b.report.Gone = append(b.report.Gone, offsets.Intervals{}.With(offsets.Interval{Start: p.Inherited, End: first}).Without(p.Loaded...).Of(p.Key)...)
	}
	todo := offsets.Intervals{}.With(wanted)
	if !b.req.Again {
		free := p.Free(wanted)
		b.report.LeftOut, todo = append(b.report.LeftOut, todo.Without(free...).Of(p.Key)...), free
	}
	p.Claim(b.lane, todo, false)
}

// CancelBackfill gives up what the named backfill has not loaded, so that it no
// longer holds those offsets.
func (p *Pipeline) CancelBackfill(ctx context.Context, req BackfillRequest, confirm Confirm) (Change, error) {
	s, lane := p.NewCommand(""), req.lane()
	if err := s.startup.readExisting(ctx); err != nil {
		return Change{}, err
	}
	if s.state().Lane(lane) == nil {
		return Change{}, misconfigured("pipeline %q has no backfill %q. To list them, run: sluice status", p.Options.Pipeline, req.name())
	}
	change := Change{Summary: fmt.Sprintf("Backfill %q is given up. What it has loaded stays.", req.name()), Skipped: s.state().Todo(lane)}
	if err := confirm(change); err != nil {
		return change, err
	}
	if err := s.equip(ctx); err != nil {
		return change, err
	}
	if err := s.settler.drain(ctx, func(b *offsets.Batch) bool { return b.Lane == lane }); err != nil {
		return change, err
	}
	err := s.act(ctx, lane, &change, func(state *offsets.State) error {
		if state.Lane(lane) == nil {
			return offsets.ErrUnchanged
		}
		if len(state.PendingOf(lane)) > 0 {
			return fmt.Errorf("backfill %q has a pending batch, so it was not cancelled. Stop its copies, and see: sluice resolve", req.name())
		}
		change.Skipped = state.Todo(lane)
		state.RemoveLane(lane)
		return nil
	})
	return change, err
}
