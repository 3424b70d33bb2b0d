package handler

import (
	"slices"
	"time"

	"sluice/coerce"
	"sluice/offsets"
)

// pollRecords is the most records that one poll takes: enough to spread the cost
// of a call, and few enough to be decoded while they are still in the cache.
const pollRecords = 2048

// intake reads a worker's partitions into the open draft.
//
// It reads ahead of the state: a draft starts where the one before it ends,
// though that is still being written. align puts it right when that was wrong.
type intake struct {
	*Pipeline
	consumer Consumer

	// feeds has the owned partitions, and revoked ones until their draft is sealed.
	feeds map[offsets.Key]*feed
	// keys lists the feeds' keys, sorted.
	keys []offsets.Key

	table      *Table
	columns    []coerce.Column
	generation uint64
	// builder holds the open draft. spare is the one before, and may be in use.
	builder, spare *coerce.Builder

	open openDraft
	// maxRows and maxBytes bound the open draft.
	maxRows, maxBytes int
}

// openDraft is the running account of the draft that is being filled.
type openDraft struct {
	// began is zero while no position has moved.
	began    time.Time
	records  int
	bytes    int
	decode   time.Duration
	oldestMs int64
	// urgent says that it must not wait for more records.
	urgent bool
}

// feed is the reading of one partition.
type feed struct {
	// The open draft holds from.Offset up to at.Offset. Reading ends at end.
	from, at    Position
	end         int64
	records     int64
	timestampMs int64

	status  feedStatus
	revoked bool
}

type feedStatus int

const (
	// unplaced: the feed has no position, or may not be read now.
	unplaced feedStatus = iota
	fetching
	// resting: it has reached its end or its share of the draft.
	resting
	// gone: its position is not in the log.
	gone
)

func (f *feed) holds() bool { return f.at.Offset > f.from.Offset }

func (in *intake) empty() bool { return in.open.began.IsZero() }

func (in *intake) full() bool {
	return !in.empty() && (max(in.open.records, in.builder.Rows()) >= in.maxRows || max(in.open.bytes, in.builder.Size()) >= in.maxBytes)
}

// dueIn is the time until the open draft, which is not empty, must be sealed.
func (in *intake) dueIn() time.Duration {
	if in.open.urgent || in.full() {
		return 0
	}
	return max(0, in.Options.BatchInterval-in.Runtime.Now().Sub(in.open.began))
}

// room is how much the next poll may take.
func (in *intake) room() Limit {
	if in.builder == nil || in.full() {
		return Limit{}
	}
	return Limit{
		Records: min(pollRecords, in.maxRows-max(in.open.records, in.builder.Rows())),
		Bytes:   in.maxBytes - max(in.open.bytes, in.builder.Size()),
	}
}

// owned lists the partitions that the group has given this worker.
func (in *intake) owned() []offsets.Key {
	return slices.DeleteFunc(slices.Clone(in.keys), func(k offsets.Key) bool { return in.feeds[k].revoked })
}

// rebalance takes a new assignment. What was read of a revoked partition is
// planned at once, which is usually before its new owner has read the state.
func (in *intake) rebalance(owned, revoked []offsets.Key) {
	for _, key := range revoked {
		if f := in.feeds[key]; f != nil {
			f.status, f.revoked = unplaced, true
			in.open.urgent = in.open.urgent || f.holds()
		}
	}
	for _, key := range owned {
		if in.feeds[key] == nil {
			in.feeds[key] = &feed{}
			in.keys = append(in.keys, key)
		}
		in.feeds[key].revoked = false
	}
	slices.SortFunc(in.keys, offsets.Key.Compare)
	in.prune()
}

func (in *intake) prune() {
	in.keys = slices.DeleteFunc(in.keys, func(k offsets.Key) bool {
		f := in.feeds[k]
		if f.revoked && !f.holds() {
			delete(in.feeds, k)
		}
		return in.feeds[k] == nil
	})
}

// take adds a poll's runs to the open draft. After an error from the codec the
// draft must be dropped.
func (in *intake) take(runs []Run) error {
	var rest []offsets.Key
	for _, run := range runs {
		f := in.feeds[run.Key]
		if f == nil || f.status != fetching || run.Offset <= f.at.Offset {
			continue
		}
		if err := in.takeRun(f, run); err != nil {
			return err
		}
		if f.status == resting {
			rest = append(rest, run.Key)
		}
	}
	if len(rest) == 0 {
		return nil
	}
	if !slices.ContainsFunc(in.keys, func(k offsets.Key) bool { return in.feeds[k].status == fetching }) {
		in.open.urgent = true
	}
	return in.consumer.Stop(rest)
}

func (in *intake) takeRun(f *feed, run Run) error {
	records, at := run.Records, run.Position
	if at.Offset >= f.end {
		for len(records) > 0 && records[len(records)-1].Offset >= f.end {
			records = records[:len(records)-1]
		}
		f.status = resting
		if at.Offset > f.end {
			at.Offset, at.Epoch = f.end, offsets.NoEpoch
		}
	}
	if share := int64(in.Options.BatchPartitionRecords); share > 0 && f.records+int64(len(records)) > share {
		at.Offset, at.Epoch = records[share-f.records].Offset, offsets.NoEpoch
		records, f.status = records[:share-f.records], resting
	}
	now := in.Runtime.Now()
	if in.empty() {
		in.open.began = now
	}
	if f.at = at; len(records) == 0 {
		return nil
	}
	if first := records[0].TimestampMs; f.records == 0 && first > 0 && (in.open.oldestMs == 0 || first < in.open.oldestMs) {
		in.open.oldestMs = first
	}
	f.records += int64(len(records))
	f.timestampMs = max(0, records[len(records)-1].TimestampMs)
	in.open.records += len(records)
	for i := range records {
		in.open.bytes += records[i].Size()
	}
	err := in.builder.Add(records)
	in.open.decode += in.Runtime.Now().Sub(now)
	return err
}

// seal closes the open draft, and opens the next where it ends. The draft before
// it must be done with, since its builder is used again.
func (in *intake) seal() (*draft, error) {
	d := &draft{
		table: in.table, generation: in.generation, bytes: int64(in.open.bytes), result: in.builder.Result(), oldestMs: in.open.oldestMs,
		phases: offsets.Phases{Read: in.Runtime.Now().Sub(in.open.began) - in.open.decode, Decode: in.open.decode},
	}
	for _, key := range in.keys {
		f := in.feeds[key]
		if f.holds() {
			d.parts = append(d.parts, offsets.Part{
				Range:   offsets.Range{Key: key, Interval: offsets.Interval{Start: f.from.Offset, End: f.at.Offset}},
				Records: f.records, Epoch: f.at.Epoch, TimestampMs: f.timestampMs,
			})
		}
		f.from, f.records = f.at, 0
	}
	in.builder, in.spare = in.spare, in.builder
	if err := in.restart(); err != nil {
		return nil, err
	}
	// A feed that had its share goes on at once.
	var again []Position
	for _, key := range in.keys {
		if f := in.feeds[key]; f.status == resting && f.at.Offset < f.end {
			f.status = fetching
			again = append(again, f.at)
		}
	}
	return d, in.fetch(again)
}

// restart opens an empty draft.
func (in *intake) restart() (err error) {
	in.open = openDraft{}
	in.prune()
	if in.builder != nil {
		in.builder.Reset()
		return nil
	}
	if in.table == nil {
		return nil
	}
	if in.builder, err = in.Codec.NewBuilder(in.columns); err != nil {
		return &ConfigError{err}
	}
	return nil
}

// drop throws the open draft away. What it held is read again after the next align.
func (in *intake) drop() error {
	var stop []offsets.Key
	for _, key := range in.keys {
		f := in.feeds[key]
		if !f.holds() {
			continue
		}
		if f.status == fetching {
			stop = append(stop, key)
		}
		f.at, f.records, f.status = f.from, 0, unplaced
	}
	if err := in.restart(); err != nil {
		return err
	}
	return in.stop(stop)
}

// release gives the builders' memory back. No draft may be open or in use.
func (in *intake) release() error {
	in.builder, in.spare = nil, nil
	return in.restart()
}

// view is what a session knows of a lane, for the intake to align with.
type view struct {
	table      *Table
	columns    []coerce.Column
	generation uint64
	// next gives a partition's next interval, with the epoch before it, or false
	// if the partition must not be read now.
	next func(offsets.Key) (offsets.Interval, int32, bool)
}

// align makes every feed read on from the state's next offset. No draft may be in use.
func (in *intake) align(v view) error {
	renewed := v.table != in.table || v.generation != in.generation
	if renewed {
		in.table, in.columns, in.generation = v.table, v.columns, v.generation
		in.builder, in.spare = nil, nil
	}
	astray := slices.ContainsFunc(in.keys, func(k offsets.Key) bool {
		f := in.feeds[k]
		next, _, ok := v.next(k)
		return f.holds() && (!ok || f.from.Offset != next.Start || f.at.Offset > next.End)
	})
	if renewed || astray {
		if err := in.drop(); err != nil {
			return err
		}
	}
	var fetch []Position
	var stop []offsets.Key
	for _, key := range in.keys {
		f := in.feeds[key]
		switch next, epoch, ok := v.next(key); {
		case f.holds():
			// It is in line, and is placed anew after the seal if it has to be.
		case !ok:
			if f.status == fetching {
				stop = append(stop, key)
			}
			f.status = unplaced
		case f.status == gone:
		case renewed || f.status != fetching || f.from.Offset != next.Start || f.end != next.End:
			at := Position{Key: key, Offset: next.Start, Epoch: epoch}
			f.from, f.at, f.end, f.status = at, at, next.End, fetching
			fetch = append(fetch, at)
		}
	}
	if err := in.stop(stop); err != nil {
		return err
	}
	return in.fetch(fetch)
}

func (in *intake) fetch(from []Position) error {
	if len(from) == 0 {
		return nil
	}
	return in.consumer.Fetch(from)
}

func (in *intake) stop(keys []offsets.Key) error {
	if len(keys) == 0 {
		return nil
	}
	return in.consumer.Stop(keys)
}
