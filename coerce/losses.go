package coerce

import (
	"cmp"
	"slices"

	"sluice/coerce/internal/column"
)

// loss is what some of a slot's values lost.
type loss struct {
	slot int
	column.Losses
}

// noteLosses puts down to a slot what the columns have just counted.
func (w *worker) noteLosses(slot int) {
	if c := &w.context; c.Noted {
		w.losses = append(w.losses, loss{slot, c.Lost})
		c.Noted, c.Lost = false, column.Losses{}
	}
}

// foldLosses keeps the list of a message with many rows short.
func (w *worker) foldLosses() {
	if len(w.losses) <= 16*len(w.slots) {
		return
	}
	slices.SortFunc(w.losses, func(a, b loss) int { return cmp.Compare(a.slot, b.slot) })
	folded := w.losses[:1]
	for _, l := range w.losses[1:] {
		if last := &folded[len(folded)-1]; last.slot == l.slot {
			last.Add(&l.Losses)
		} else {
			folded = append(folded, l)
		}
	}
	w.losses = folded
}
