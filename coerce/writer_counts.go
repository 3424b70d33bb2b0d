package coerce

import (
	"slices"
	"strconv"
	"time"

	"sluice/coerce/internal/declared"
	"sluice/coerce/internal/value"
)

// InstantIn is Instant for a count of some unit, from a nanosecond to a second. A
// column of numbers takes the count as it is.
func (w *Writer) InstantIn(unit time.Duration, n int64) { w.counted(value.Instant, unit, n) }

// WallTimeIn is InstantIn for a time that has no zone, counted as if that were UTC.
// It is read in the column's zone.
func (w *Writer) WallTimeIn(unit time.Duration, n int64) { w.counted(value.Wall, unit, n) }

// TimeOfDayIn is to TimeOfDay as InstantIn is to Instant. The count must be of less
// than a century.
func (w *Writer) TimeOfDayIn(unit time.Duration, n int64) { w.counted(value.Clock, unit, n) }

func (w *Writer) counted(kind value.Kind, unit time.Duration, n int64) {
	const mostDigits = 20
	v := w.add(value.Int)
	v.Int, v.Text = n, value.View(strconv.AppendInt(w.arena.Room(mostDigits)[:0], n, 10))
	declared.SetCount(v, kind, unit)
}

// Unknown counts fields that the decoder could not even name.
func (w *Writer) Unknown(fields int) {
	if worker, ok := w.sink.(*worker); ok {
		worker.context.Unknown += fields
	}
}

// KeepsContent says whether some column takes the whole message, as _content does.
func (w *Writer) KeepsContent() bool {
	worker, ok := w.sink.(*worker)
	return ok && slices.ContainsFunc(worker.plan.filled, func(i int) bool { return worker.plan.slots[i].source == fromContent })
}
