package coerce

import (
	"cmp"
	"slices"

	"sluice/coerce/internal/column"
)

// Loss counts the values of a column that were stored with less than their messages said.
type Loss struct {
	Column string   `json:"column"`
	Kind   LossKind `json:"kind"`
	Values int      `json:"values"`
}

// LossKind says what was lost. Its few values label a metric.
type LossKind string

// The kinds of loss.
const (
	// CutDigits: a decimal, a float or a time has fewer digits than it came with.
	CutDigits LossKind = "cut_digits"
	// NullAsZero: a null is the type's zero, since there is no NULL. In a copy of a database, a DEFAULT counts too.
	NullAsZero LossKind = "null_as_zero"
	// CutCharacter: text has U+FFFD where it was cut inside a character.
	CutCharacter LossKind = "cut_character"
)

// Advice says what happened to the values, and what would keep them whole.
func (k LossKind) Advice() string {
	switch k {
	case CutDigits:
		return "digits were cut, which a finer type would keep"
	case NullAsZero:
		return "null was stored as a zero or a default, which Nullable would tell apart"
	default:
		return "text that was cut inside a character has U+FFFD there"
	}
}

// countLosses fills a result's Changed and Losses.
func (w *worker) countLosses(r *Result) {
	for i, col := range w.plan.columns {
		for of, kind := range [...]LossKind{column.CutDigits: CutDigits, column.NullToZero: NullAsZero, column.Mended: CutCharacter} {
			switch n := w.slots[i].lost[of]; {
			case n == 0:
			case kind != "":
				r.Losses = append(r.Losses, Loss{col.Name, kind, n})
			case r.Changed == nil:
				r.Changed = map[string]int{col.Name: n}
			default:
				r.Changed[col.Name] = n
			}
		}
	}
}

// loss is what some of a slot's values lost.
type loss struct {
	slot int
	column.Losses
}

// noteLosses puts down to a slot what the columns have just counted.
func (w *worker) noteLosses(slot int) {
	if c := &w.context; c.Noted {
		w.losses = append(w.losses, loss{slot, c.Lost})
		for _, name := range c.Strays {
			w.noteStray(w.plan.slots[slot].prefix, name)
		}
		c.Noted, c.Lost, c.Strays = false, column.Losses{}, c.Strays[:0]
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
