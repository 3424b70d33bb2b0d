package audit

import (
	"context"
	"slices"

	"sluice/coerce"
	"sluice/handler"
	"sluice/offsets"
)

// window is some consecutive positions of one partition, with a slot for each.
type window struct {
	offsets.Range
	scope *scope
	size  int64
	slots []slot
}

// open moves the window to the start of what is left of a scope.
func (w *window) open(s *scope) {
	next := s.todo[0]
	next.End = next.Start + min(next.Len(), w.size)
	w.Range, w.scope = offsets.Range{Key: s.Key, Interval: next}, s
	w.slots = slices.Grow(w.slots[:0], int(next.Len()))[:next.Len()]
	clear(w.slots)
}

// at returns a position's slot. A position outside the window gets one that counts for nothing.
func (w *window) at(offset int64) *slot {
	if offset < w.Start || offset >= w.End {
		return &slot{}
	}
	return &w.slots[offset-w.Start]
}

// auditWindow changes the report only once nothing can fail, so it is safe to repeat.
func (r *run) auditWindow(ctx context.Context, w *window) error {
	if err := r.readStored(ctx, w); err != nil {
		return err
	}
	if err := r.foresee(ctx, w); err != nil {
		return err
	}
	var inFlight offsets.Intervals
	if r.markSuspects(w) {
		// A redrive moves a record from the dead letters to the table in two steps. If
		// one was seen halfway, it is either pending now or whole at the second look.
		state, err := r.readState(ctx)
		if err != nil {
			return err
		}
		inFlight = pendingIn(state, w.Range)
		if err := r.readStored(ctx, w); err != nil {
			return err
		}
	}
	r.record(w, inFlight)
	return nil
}

// readStored fills in what the dead letters and the table hold.
func (r *run) readStored(ctx context.Context, w *window) error {
	for i := range w.slots {
		w.slots[i].lettered, w.slots[i].discarded, w.slots[i].found = false, false, rows{}
	}
	err := r.DeadLetters.Read(ctx, w.Range, w.scope.incarnation, func(letter handler.Letter) error {
		s := w.at(letter.Record.Offset)
		s.lettered, s.discarded = letter.LoadedBy == 0, letter.LoadedBy == handler.Discarded
		return nil
	})
	if err != nil || r.traits.Blind != "" {
		return err
	}
	return r.Target.Rows(ctx, w.Range, func(offset int64, row uint32) { w.at(offset).found.add(row) })
}

// foresee fills in what Kafka's records should have become.
func (r *run) foresee(ctx context.Context, w *window) error {
	r.foreseer.reset()
	err := r.Kafka.Read(ctx, []offsets.Range{w.Range}, func(records []coerce.Record) error {
		return r.foreseer.add(ctx, w, records)
	})
	if err != nil {
		return err
	}
	return r.foreseer.flush(ctx, w)
}

// markSuspects marks the slots that differ at the first look, and reports whether there are any.
func (r *run) markSuspects(w *window) bool {
	j, found := r.judgeFor(w), false
	for i := range w.slots {
		s := &w.slots[i]
		s.first = j.judge(s)
		found = found || s.first.differs()
	}
	return found
}

func pendingIn(state *offsets.State, r offsets.Range) offsets.Intervals {
	var pending offsets.Intervals
	for _, batch := range state.Pending {
		for _, part := range batch.Parts {
			if part.Key == r.Key {
				pending = pending.With(part.Interval)
			}
		}
	}
	return pending.Within(r.Interval)
}

// record adds a window to the report. A difference counts if both looks showed it.
func (r *run) record(w *window, inFlight offsets.Intervals) {
	j := r.judgeFor(w)
	r.report.Checked.add(w.Key, offsets.Intervals{w.Interval}.Without(inFlight...)...)
	r.report.InFlight.add(w.Key, inFlight...)
	for i := range w.slots {
		s, offset := &w.slots[i], w.Start+int64(i)
		v := j.judge(s)
		if !s.first.differs() {
			v = s.first
		}
		if !inFlight.Contains(offset) {
			r.report.count(s, v, w.Key, offset)
		}
	}
	w.scope.sawRow = j.sawRow
}

func (r *run) judgeFor(w *window) judge {
	return judge{
		Traits:    r.traits,
		numbered:  r.table.HasRow && !r.table.Transformed,
		singleRow: !r.foreseer.multiRow,
		compacted: w.scope.compacted,
		reused:    w.scope.incarnation > 0,
		sawRow:    w.scope.sawRow,
	}
}

func (r *Report) count(s *slot, v verdict, key offsets.Key, offset int64) {
	if s.record != noRecord {
		r.Records++
		r.Rows += int64(s.wanted.count)
	}
	here := offsets.Interval{Start: offset, End: offset + 1}
	switch v {
	case vacant:
	case inTable:
		r.InTable++
	case deadLettered:
		r.DeadLettered++
	case discarded:
		r.Discarded++
		r.Rows -= int64(s.wanted.count)
	case filtered:
		r.Filtered++
	case empty:
		r.Empty++
	case unverified:
		r.Unverified++
	case compactedAway:
		r.Compacted++
	case missing:
		r.Missing.add(key, here)
	case repeated:
		r.Repeated.add(key, here)
	case mixedUp:
		r.Missing.add(key, here)
		r.Repeated.add(key, here)
	case unexpected:
		r.Unexpected.add(key, here)
	}
}
