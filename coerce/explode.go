package coerce

import (
	"errors"
	"fmt"
	"slices"

	"sluice/coerce/internal/value"
)

// Options.Explode leads to an array, perhaps through others. Each of those stands
// for one of its elements at a time. A column takes the innermost field that it can
// find: in the element, then at its path through the array, then in what is around.
// A condition of Options.Match looks in the other order: the outermost field decides.

// exploding is the state of that walk.
type exploding struct {
	// seeking says that binding stops at an array on the path, and notes it and its node.
	seeking bool
	array   *value.Value
	at      *node
	// element is the node of the array whose element is being bound as a row.
	element *node
}

// inherited is a field that a slot has from outside the element in hand.
type inherited struct {
	slot  *slot
	value *value.Value
	twice bool
}

func (o Options) checkExplode() error {
	if o.Explode == "" {
		return nil
	}
	steps, err := splitPath(o.Explode)
	if err == nil && (len(steps) == 0 || (o.Explode[0] != '$' && o.isFact(steps[0]))) {
		err = errors.New("it must be a path to an array inside the message, such as data or order.items")
	}
	if err != nil {
		return fmt.Errorf("SLUICE_EXPLODE: %w", err)
	}
	return nil
}

// addExplode marks the nodes at which an array is exploded. It is not where the path
// goes on with an index.
func (p *plan) addExplode() {
	steps, _ := splitPath(p.codec.options.Explode)
	for depth := len(steps); depth > 0; depth-- {
		n := p.root.reach(steps[:depth], false)
		if depth == len(steps) {
			n.exploded, p.explode = true, n
		} else {
			n.exploded = !slices.ContainsFunc(n.children, func(c child) bool { return c.indexed && c.name == steps[depth] })
		}
	}
}

// explodes says that the message in hand is to be exploded. A tombstone has no array,
// and stays one row.
func (w *worker) explodes() bool { return w.plan.explode != nil && !w.tombstone }

// stopsAt says that binding must not go on into v, which is at a node on the path.
func (w *worker) stopsAt(n *node, v *value.Value) bool {
	v = w.opened(v)
	// Of two arrays whose names differ in case alone, the first serves.
	if v.Kind == value.Array && w.array == nil {
		w.array, w.at = v, n
	}
	return v.Kind == value.Array || n == w.plan.explode
}

// explodeRow makes the rows of a message, for which begin has been called.
func (w *worker) explodeRow(root *value.Value, undecided conditionSet) error {
	if root == nil {
		return nil
	}
	w.seeking = true
	w.bindRow(root)
	w.inherited = w.inherited[:0]
	return w.explodeArray(undecided)
}

// explodeArray makes the rows of the array that binding has stopped at, if any.
func (w *worker) explodeArray(undecided conditionSet) error {
	if err := w.withinLimits(); err != nil || w.array == nil {
		return err
	}
	array, at, matched, unmatched := w.array, w.at, w.matched, w.unmatched.Value
	// Every row converts these again, so each counts them as its own.
	from, weight := len(w.inherited), weigh(unmatched)
	for _, i := range w.waiting {
		s := &w.slots[i]
		w.inherited, weight = append(w.inherited, inherited{s, s.value, s.twice}), weight+weigh(s.value)
	}
	around, mark := w.inherited[from:], w.writer.arena.Mark()
	for e := array.First; e != nil; e = e.Next {
		if err := w.countValues(weight); err != nil {
			return err
		}
		open := w.opened(e)
		left, ok := w.meetsRow(at, open, undecided)
		var err error
		if !ok || (left != 0 && at == w.plan.explode) {
			err = w.leaveOut()
		} else if err = w.bindElement(at, e, open); err == nil {
			w.inherit(around, unmatched)
			w.matched = w.matched || matched
			err = w.endElement(at, left)
		}
		if err != nil {
			return err
		}
		w.writer.arena.Rewind(mark)
	}
	w.inherited = w.inherited[:from]
	return nil
}

func (w *worker) endElement(at *node, undecided conditionSet) error {
	if at == w.plan.explode {
		return w.finish()
	}
	return w.explodeArray(undecided)
}

// bindElement starts a row with an element of the array at a node. Open is the
// element, or what its text holds.
func (w *worker) bindElement(at *node, element, open *value.Value) error {
	w.newRow()
	if open.IsObject() {
		w.element, w.quiet = at, len(at.slots) > 0
		w.bindRow(open)
		w.element = nil
		w.fixFields()
	} else if len(at.slots)+len(at.children) == 0 {
		return Rejectf(Malformed, "SLUICE_EXPLODE met %s in %s, where the object of a row should be; a column of that name would take it",
			value.Describe(element), value.Quote(at.name()))
	}
	w.seeking, w.quiet = true, true
	for _, i := range at.slots {
		w.offer(&w.slots[i], element, byName)
	}
	if len(at.children) > 0 {
		w.bindParts(at, open, byPath)
	}
	w.quiet = false
	return nil
}

// fixFields lets no later field replace those that the slots have.
func (w *worker) fixFields() {
	for _, i := range w.waiting {
		w.slots[i].rank = byElement
	}
}

// inherit gives the row what it lacks of the fields around its element.
func (w *worker) inherit(around []inherited, unmatched *value.Value) {
	matched := w.matched
	for _, in := range around {
		if in.slot.seen != w.serial {
			w.offer(in.slot, in.value, byName)
			in.slot.twice = in.twice
		}
	}
	w.matched = matched
	if unmatched == nil || unmatched.First == nil {
		return
	}
	w.names.Reset()
	for m := w.unmatched.First; m != nil; m = m.Next {
		w.names.ID(value.Raw(m.Key))
	}
	for m := unmatched.First; m != nil; m = m.Next {
		if _, hidden := w.names.Find(value.Raw(m.Key)); !hidden {
			w.unmatched.Add(w.writer.arena.Copy(m))
		}
	}
}

// weigh counts the values in a tree, which may be nil, and long text as several.
func weigh(v *value.Value) int {
	if v == nil {
		return 0
	}
	n := 1 + (len(v.Key)+len(v.Text))/valueBytes
	for m := v.First; m != nil; m = m.Next {
		n += weigh(m)
	}
	return n
}
