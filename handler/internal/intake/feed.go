package intake

import (
	"slices"

	"sluice/coerce"
	"sluice/offsets"
)

// feed is the reading of one partition.
type feed struct {
	// The open draft holds from.Offset up to at.Offset. Reading ends at end.
	from, at    Position
	end         int64
	records     int64
	timestampMs int64
	tail        offsets.Tail
	// marks has the end of each epoch that the draft holds, but for the last.
	marks offsets.Marks
	// given holds the offset of each record that Kafka gave from from.Offset on,
	// whatever became of it.
	given offsets.Intervals

	status  status
	revoked bool
}

type status int

const (
	// unplaced: the feed has no position, or may not be read now.
	unplaced status = iota
	fetching
	// resting: it has reached its end or its share of the draft.
	resting
	// gone: its position is not in the log.
	gone
)

func (f *feed) holds() bool { return f.at.Offset > f.from.Offset }

// mark is where the feed stands in the log.
func (f *feed) mark() offsets.Mark { return offsets.Mark{Epoch: f.at.Epoch, End: f.at.Offset} }

// note adds records to those that Kafka gave.
func (f *feed) note(records []coerce.Record) {
	for i := range records {
		offset, last := records[i].Offset, len(f.given)-1
		switch {
		case last >= 0 && offset == f.given[last].End:
			f.given[last].End++
		case last < 0 || offset > f.given[last].End:
			f.given = append(f.given, offsets.Interval{Start: offset, End: offset + 1})
		}
	}
}

// wanted cuts a run at the feed's end and share, and says where that leaves the feed. The
// run's epoch vouches for every place in it.
func (f *feed) wanted(run *Run, share int) ([]coerce.Record, Position, status) {
	records, at, then := run.Records, run.Position, fetching
	if at.Offset >= f.end {
		for len(records) > 0 && records[len(records)-1].Offset >= f.end {
			records = records[:len(records)-1]
		}
		then = resting
		if at.Offset > f.end {
			at.Offset = f.end
		}
	}
	if room := share - int(f.records); share > 0 && len(records) > room {
		at.Offset = records[room].Offset
		records, then = records[:room], resting
	}
	return records, at, then
}

// seal returns what the feed holds, with the number of records that Kafka gave there.
func (f *feed) seal() (offsets.Part, int64) {
	held := offsets.Interval{Start: f.from.Offset, End: f.at.Offset}
	part := offsets.Part{Range: offsets.Range{Key: f.at.Key, Interval: held}, Records: f.records, Epoch: f.at.Epoch, TimestampMs: f.timestampMs, Tail: f.tail}
	given := f.given.Within(held).Len()
	f.from, f.records, f.tail, f.marks = f.at, 0, 0, nil
	f.given = f.given.Within(offsets.Interval{Start: held.End, End: offsets.Endless})
	return part, given
}

// Owned lists the partitions that the group has given this worker.
func (in *Intake) Owned() []offsets.Key {
	return slices.DeleteFunc(slices.Clone(in.keys), func(k offsets.Key) bool { return in.feeds[k].revoked })
}

// Rebalance takes a new assignment. What was read of a revoked partition is
// planned at once, which is usually before its new owner has read the state.
func (in *Intake) Rebalance(owned, revoked []offsets.Key) {
	for _, key := range revoked {
		if f := in.feeds[key]; f != nil {
			f.status, f.revoked = unplaced, true
			in.open.urgent = in.open.urgent || f.holds()
		}
	}
	if in.feeds == nil {
		in.feeds = map[offsets.Key]*feed{}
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

func (in *Intake) prune() {
	in.keys = slices.DeleteFunc(in.keys, func(k offsets.Key) bool {
		f := in.feeds[k]
		if f.revoked && !f.holds() {
			delete(in.feeds, k)
		}
		return in.feeds[k] == nil
	})
}

// Gone stops a partition whose position is not in its log, until Retry. It
// reports whether the partition was being read.
func (in *Intake) Gone(key offsets.Key) bool {
	f := in.feeds[key]
	if f == nil || f.status != fetching {
		return false
	}
	f.status = gone
	in.Hurry()
	return true
}

// Retry lets the next Align place a partition that was gone.
func (in *Intake) Retry(key offsets.Key) {
	if f := in.feeds[key]; f != nil && f.status == gone {
		f.status = unplaced
	}
}

// View is what a worker knows of its lane and its table.
type View struct {
	// Table is the version of the table that NewBuilder builds rows for.
	Table      uint64
	NewBuilder func() (*coerce.Builder, error)
	Generation uint64
	// Next gives a partition's next interval, with the epoch before it, or false
	// if the partition must not be read now.
	Next func(offsets.Key) (offsets.Interval, int32, bool)
}

// Align makes every feed read on from the state's next offset. No draft may be in use.
func (in *Intake) Align(v View) error {
	renewed := in.builder == nil || v.Table != in.view.Table || v.Generation != in.view.Generation
	in.view = v
	if renewed {
		in.builder, in.spare = nil, nil
	}
	astray := slices.ContainsFunc(in.keys, func(k offsets.Key) bool {
		f := in.feeds[k]
		next, _, ok := v.Next(k)
		return f.holds() && (!ok || f.from.Offset != next.Start || f.at.Offset > next.End)
	})
	if renewed || astray {
		if err := in.Drop(); err != nil {
			return err
		}
	}
	var fetch []Position
	var stop []offsets.Key
	for _, key := range in.keys {
		f := in.feeds[key]
		switch next, epoch, ok := v.Next(key); {
		case f.holds():
			// It is in line, and is placed anew after the seal if it has to be.
		case !ok:
			if f.status == fetching {
				stop = append(stop, key)
			}
			f.status = unplaced
		case f.status == gone:
		case renewed || f.status != fetching || f.from.Offset != next.Start || f.end != next.End:
			f.end = next.End
			fetch = append(fetch, Position{Key: key, Offset: next.Start, Epoch: epoch})
		}
	}
	if err := in.stop(stop); err != nil {
		return err
	}
	return in.fetch(fetch)
}

// fetch has feeds that hold nothing read on from new places. What was polled of
// them before is forgotten, since it comes again.
func (in *Intake) fetch(from []Position) error {
	if len(from) == 0 {
		return nil
	}
	for _, at := range from {
		f := in.feeds[at.Key]
		f.from, f.at, f.given, f.status = at, at, nil, fetching
		in.waiting = slices.DeleteFunc(in.waiting, func(run Run) bool { return run.Key == at.Key })
	}
	return in.Fetch(from)
}

func (in *Intake) stop(keys []offsets.Key) error {
	if len(keys) == 0 {
		return nil
	}
	return in.Stop(keys)
}
