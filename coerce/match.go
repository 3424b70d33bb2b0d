package coerce

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"sluice/coerce/internal/column"
	"sluice/coerce/internal/value"
)

// subject is what a condition looks at, in the order in which those become known.
type subject uint8

const (
	onRecord subject = iota
	onKey
	onEvent // the envelope, and the schema
	onRow
	subjects
)

// condition is one of Options.Match.
type condition struct {
	// The path starts at a source, or else at a fact, or else at the row. Node leads
	// from there to the worker's probe.
	source source
	fact   string
	node   *node
	path   string
	values []string
}

// conditionSet has a bit for each condition on the row.
type conditionSet uint64

const (
	maxConditions = 64
	allConditions = conditionSet(1<<maxConditions - 1)
)

func (o Options) checkMatch() (errs []error) {
	if len(o.Match) > maxConditions {
		errs = append(errs, fmt.Errorf("SLUICE_MATCH has %d conditions, and may have %d", len(o.Match), maxConditions))
	}
	for _, path := range o.Match.columns() {
		_, err := splitPath(path)
		switch s := sourceNamed(path); {
		case path == AllColumns:
			err = errors.New("each condition must be path=value, as in kind=buy|refund,_headers.dest=a")
		case strings.TrimRight(path, "!<>~") != path || strings.HasPrefix(o.Match[path], "="):
			err = fmt.Errorf("%s=%s is no condition: only a single = compares, as in kind=buy|refund", path, o.Match[path])
		case s == fromRow || s == fromBatch || s == fromBatchTime || s == fromContent:
			err = fmt.Errorf("no message can be chosen by %s", path)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("SLUICE_MATCH: %w", err))
		}
	}
	return errs
}

// alternatives cuts text at each bar that has no backslash before it, with the spaces beside that.
func alternatives(text string) (values []string) {
	for at := 0; at < len(text); at++ {
		switch {
		case strings.HasPrefix(text[at:], `\|`):
			text = text[:at] + text[at+1:]
		case text[at] == '|':
			values, text, at = append(values, strings.TrimRight(text[:at], " ")), strings.TrimLeft(text[at+1:], " "), -1
		}
	}
	return append(values, text)
}

func (p *plan) addConditions() {
	o := &p.codec.options
	for _, path := range o.Match.columns() {
		c, on := condition{node: &node{}, values: alternatives(o.Match[path])}, onRow
		steps, _ := splitPath(path)
		switch s := sourceNamed(path); {
		case s == fromKey:
			c.source, on, steps = s, onKey, nil
		case s == fromSchemaID || s == fromSchemaName:
			c.source, on, steps = s, onEvent, nil
		case s != fromField && (s < fromHeaders || s > fromHeaderValues):
			c.source, on, steps = s, onRecord, nil
		case strings.HasPrefix(path, "$") || !o.isFact(steps[0]):
		case steps[0] == "_headers":
			c.fact, on, steps = steps[0], onRecord, steps[1:]
		case steps[0] == "_key":
			p.enterKey(steps)
			c.fact, on, steps = steps[0], onKey, steps[1:]
		default:
			c.fact, on, steps = steps[0], onEvent, steps[1:]
		}
		end := c.node.reach(steps, false)
		end.slots, c.path = []int{len(p.slots)}, end.name()
		p.conditions[on] = append(p.conditions[on], c)
	}
	p.matches = len(p.conditions[onEvent])+len(p.conditions[onRow]) > 0
}

// meetsAll says that every condition on something outside the row holds.
func (w *worker) meetsAll(on subject, event *value.Value) bool {
	for i := range w.plan.conditions[on] {
		c, mark := &w.plan.conditions[on][i], w.writer.arena.Mark()
		var from *value.Value
		switch {
		case c.fact != "":
			from = w.fact(c.fact, event)
		case c.source == fromKey:
			w.spare = w.wholeKey(&slotPlan{Type: column.Type{Family: column.Strings}, decodesKey: true})
			from = &w.spare
		default:
			from = w.valueOf(c.source, column.Strings)
		}
		if !w.holds(c, w.lookUp(c.node, from)) {
			return false
		}
		if !w.writer.arena.Full() {
			w.writer.arena.Rewind(mark)
		}
	}
	return true
}

// meetsRow judges some of the conditions on the row. Those whose path it lacks are
// undecided. At is nil unless the row is an element of the exploded array there.
func (w *worker) meetsRow(at *node, root *value.Value, some conditionSet) (undecided conditionSet, ok bool) {
	conditions := w.plan.conditions[onRow]
	for some &= 1<<len(conditions) - 1; some != 0; some &= some - 1 {
		i := bits.TrailingZeros64(uint64(some))
		v := w.lookUp(conditions[i].node, root)
		if r := w.routesAt(at); r != nil && r.conditions[i] != nil {
			v = r.conditions[i].Follow(&w.writer.arena, root)
		}
		switch {
		case v == nil:
			undecided |= 1 << i
		case !w.holds(&conditions[i], v):
			return 0, false
		}
	}
	return undecided, true
}

// lookUp returns the field that a column with n's path would take, or nil. No row
// may be in hand.
func (w *worker) lookUp(n *node, from *value.Value) *value.Value {
	if from == nil {
		return nil
	}
	w.rowState = rowState{serial: w.serial + 1, waiting: w.waiting[:0], quiet: true}
	w.bind(n, from, byName)
	if probe := &w.slots[len(w.plan.slots)]; probe.seen == w.serial {
		return probe.value
	}
	return nil
}

// holds says that v, or an element of it, is spelled as one of a condition's values.
func (w *worker) holds(c *condition, v *value.Value) bool {
	switch {
	case v == nil || v.Kind == value.Null || v.Kind == value.Broken || v.IsObject():
		return false
	case v.Kind == value.Array:
		for e := v.First; e != nil; e = e.Next {
			if w.holds(c, e) {
				return true
			}
		}
		return false
	case v.Kind >= value.Number && v.Kind <= value.Label:
		return slices.Contains(c.values, v.Text)
	}
	w.text, _ = value.AppendText(w.text[:0], v)
	return slices.Contains(c.values, value.View(w.text))
}
