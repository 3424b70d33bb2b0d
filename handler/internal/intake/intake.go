// Package intake turns a worker's polls into drafts.
//
// Its rule is that a range holds every record that Kafka gave within it, as a row,
// a reject or a counted skip. So a position moves only past what the builder has
// taken. The rest of a poll waits here, and Draft.Check holds the result against
// a count that is kept apart.
package intake

import (
	"slices"
	"time"

	"sluice/coerce"
	"sluice/offsets"
)

// pollRecords is the most records that one poll takes: enough to spread the cost
// of a call, and few enough to be decoded while they are still in the cache.
const pollRecords = 2048

// Position is a place in a partition.
type Position struct {
	offsets.Key
	Offset int64
	// Epoch is the leader epoch of the record before Offset, or offsets.NoEpoch.
	Epoch int32
}

// Run is consecutive records of one partition and one leader epoch, and the place after them.
type Run struct {
	Position
	Records []coerce.Record
}

// Intake reads a worker's partitions into the open draft. One goroutine uses it.
//
// It reads ahead of the state: a draft starts where the one before it ends,
// though that is still being written. Align puts it right when that was wrong.
type Intake struct {
	// Fetch and Stop are the consumer's.
	Fetch func([]Position) error
	Stop  func([]offsets.Key) error
	Now   func() time.Time
	// Interval is the longest that a draft stays open.
	Interval time.Duration
	// Share is the most records that one partition adds to a draft, or 0.
	Share int

	// feeds has the owned partitions, and revoked ones until their draft is sealed.
	feeds map[offsets.Key]*feed
	// keys lists the feeds' keys, sorted.
	keys []offsets.Key
	// waiting is what polls gave and the builder has yet to take, in their order.
	waiting []Run

	view  View
	bound coerce.Bound
	// builder holds the open draft. spare is the one before, and may be in use.
	builder, spare *coerce.Builder
	open           openDraft
}

// openDraft is the running account of the draft that is being filled.
type openDraft struct {
	// began is zero while no position has moved.
	began    time.Time
	records  int
	bytes    int
	decode   time.Duration
	oldestMs int64
	// urgent says that it must not wait for more records, and full that it takes none.
	urgent, full bool
}

// Empty reports whether the open draft holds no position.
func (in *Intake) Empty() bool { return in.open.began.IsZero() }

// Waiting reports whether there are records for Decode to take.
func (in *Intake) Waiting() bool { return len(in.waiting) > 0 && !in.full() }

func (in *Intake) full() bool {
	return !in.Empty() && (in.open.full ||
		max(in.open.records, in.builder.Rows()) >= in.bound.Rows || max(in.open.bytes, in.builder.Size()) >= in.bound.Bytes)
}

// Hurry makes the open draft due, unless it is empty.
func (in *Intake) Hurry() { in.open.urgent = !in.Empty() }

// DueIn is the time until the open draft, which is not empty, must be sealed.
func (in *Intake) DueIn() time.Duration {
	if in.open.urgent || in.full() {
		return 0
	}
	return max(0, in.Interval-in.Now().Sub(in.open.began))
}

// Bound sets the size of drafts, and gives back a builder that is far larger.
// No sealed draft may be in use.
func (in *Intake) Bound(bound coerce.Bound) {
	in.bound = bound
	if in.spare != nil && in.spare.Size() > 2*bound.Bytes {
		in.spare = nil
	}
}

// Room is how much the next poll may take.
func (in *Intake) Room() (records, bytes int) {
	if in.builder == nil || in.full() || len(in.waiting) > 0 {
		return 0, 0
	}
	return min(pollRecords, in.bound.Rows-max(in.open.records, in.builder.Rows())), in.bound.Bytes - max(in.open.bytes, in.builder.Size())
}

// Add takes a poll's runs, which need last only for the call, and decodes what it can.
func (in *Intake) Add(runs []Run) (taken int, err error) {
	for _, run := range runs {
		if f := in.feeds[run.Key]; f != nil {
			f.note(run.Records)
		}
	}
	if len(in.waiting) > 0 {
		in.keep(runs)
		return in.Decode()
	}
	left, taken, err := in.take(runs)
	in.keep(left)
	return taken, err
}

// keep copies runs to the end of those that wait.
func (in *Intake) keep(runs []Run) {
	for _, run := range runs {
		kept := Run{run.Position, make([]coerce.Record, len(run.Records))}
		for i := range run.Records {
			kept.Records[i] = run.Records[i].Clone()
		}
		in.waiting = append(in.waiting, kept)
	}
}

// Decode goes on with the records that wait, and counts those that it took. An
// error of the codec, such as a *coerce.Missing, leaves the others waiting.
func (in *Intake) Decode() (taken int, err error) {
	in.waiting, taken, err = in.take(in.waiting)
	return taken, err
}

// take adds runs to the open draft, and returns what is left of them.
func (in *Intake) take(runs []Run) (left []Run, taken int, err error) {
	before := in.open.records
	var rest []offsets.Key
	for i := range runs {
		run := &runs[i]
		f := in.feeds[run.Key]
		if f == nil || f.status != fetching || run.Offset <= f.at.Offset {
			continue
		}
		var whole bool
		whole, err = in.takeRun(f, run)
		if !whole {
			left = runs[i:]
			break
		}
		if f.status == resting {
			rest = append(rest, run.Key)
		}
	}
	if len(rest) > 0 && !slices.ContainsFunc(in.keys, func(k offsets.Key) bool { return in.feeds[k].status == fetching }) {
		in.Hurry()
	}
	if stopErr := in.stop(rest); stopErr != nil {
		err = stopErr
	}
	return left, in.open.records - before, err
}

// takeRun reports whether the feed is done with the run. If not, it leaves in the
// run the records that were not taken.
func (in *Intake) takeRun(f *feed, run *Run) (whole bool, err error) {
	if in.full() {
		return false, nil
	}
	records, at, status := f.wanted(run, in.Share)
	now := in.Now()
	taken, err := in.builder.Take(records[:min(len(records), in.bound.Rows-in.open.records)], in.bound)
	whole = taken == len(records)
	if !whole {
		in.open.full = err == nil
		if taken == 0 {
			return false, err
		}
		at.Offset, status = records[taken].Offset, fetching
		run.Records = run.Records[taken:]
	}
	if in.Empty() {
		in.open.began = now
	}
	if f.holds() && at.Epoch != f.at.Epoch {
		f.marks = f.marks.With(f.mark())
	}
	f.at, f.status = at, status
	in.count(f, records[:taken])
	in.open.decode += in.Now().Sub(now)
	return whole, err
}

func (in *Intake) count(f *feed, records []coerce.Record) {
	if len(records) == 0 {
		return
	}
	first := records[0].TimestampMs
	if f.records == 0 && first > 0 && (in.open.oldestMs == 0 || first < in.open.oldestMs) {
		in.open.oldestMs = first
	}
	f.records += int64(len(records))
	f.timestampMs = max(0, records[len(records)-1].TimestampMs)
	for _, r := range records[max(0, len(records)-offsets.TailRecords):] {
		f.tail = f.tail.Then(r.Key, r.Value)
	}
	in.open.records += len(records)
	for i := range records {
		in.open.bytes += records[i].Size()
	}
}

// Seal closes the open draft, and opens the next where it ends. The draft before
// it must be done with, since its builder is used again.
func (in *Intake) Seal() (*Draft, error) {
	d := &Draft{
		Table: in.view.Table, Generation: in.view.Generation, Bytes: int64(in.open.bytes), Result: in.builder.Result(), OldestMs: in.open.oldestMs,
		Marks:  map[offsets.Key]offsets.Marks{},
		Phases: offsets.Phases{Read: in.Now().Sub(in.open.began) - in.open.decode, Decode: in.open.decode},
	}
	for _, key := range in.keys {
		if f := in.feeds[key]; f.holds() {
			d.Marks[key] = f.marks.With(f.mark())
			part, given := f.seal()
			d.Parts, d.Given = append(d.Parts, part), append(d.Given, given)
		}
	}
	in.builder, in.spare = in.spare, in.builder
	if err := in.restart(); err != nil {
		return nil, err
	}
	// A feed that had its share goes on at once.
	var again []Position
	for _, key := range in.keys {
		if f := in.feeds[key]; f.status == resting && f.at.Offset < f.end {
			again = append(again, f.at)
		}
	}
	return d, in.fetch(again)
}

// restart opens an empty draft.
func (in *Intake) restart() (err error) {
	in.open = openDraft{}
	in.prune()
	switch {
	case in.builder != nil:
		in.builder.Reset()
	case in.view.NewBuilder != nil:
		in.builder, err = in.view.NewBuilder()
	}
	return err
}

// Drop throws the open draft away. What it held is read again after the next Align.
func (in *Intake) Drop() error {
	var stop []offsets.Key
	for _, key := range in.keys {
		f := in.feeds[key]
		if !f.holds() {
			continue
		}
		if f.status == fetching {
			stop = append(stop, key)
		}
		f.at, f.records, f.tail, f.marks, f.status = f.from, 0, 0, nil, unplaced
	}
	if err := in.restart(); err != nil {
		return err
	}
	return in.stop(stop)
}

// Release gives the builders' memory back. No draft may be open or in use.
func (in *Intake) Release() error {
	in.builder, in.spare = nil, nil
	return in.restart()
}
