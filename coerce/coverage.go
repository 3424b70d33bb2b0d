package coerce

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"

	"sluice/coerce/internal/value"
)

// maxStrays bounds the fields that are named, for messages whose keys are data.
const maxStrays = 100

// Gap is a column that no message has filled, or a field that no column takes.
type Gap struct {
	Name string `json:"name"`
	// Near is the field that the column was likely meant for, or the reverse. It may be empty.
	Near string `json:"near,omitempty"`
	// HasDefault says that the server computes the column.
	HasDefault bool `json:"has_default,omitempty"`
}

// Gaps is where some messages and a table fail to meet.
type Gaps struct {
	Columns []Gap `json:"unfilled_columns,omitempty"`
	Fields  []Gap `json:"unmatched_fields,omitempty"`
}

// Sentences spells each gap for a person, with its names quoted.
func (g Gaps) Sentences() (lines []string) {
	for _, c := range g.Columns {
		line := fmt.Sprintf("no message has filled the column %q", c.Name)
		if c.HasDefault {
			line += ", which takes its DEFAULT"
		}
		if c.Near != "" {
			line += fmt.Sprintf("; if the field %q is meant for it, say so in SLUICE_COLUMN_PATHS", c.Near)
		}
		lines = append(lines, line)
	}
	for _, f := range g.Fields {
		line := fmt.Sprintf("no column takes the field %q, so it is not loaded", f.Name)
		if f.Near != "" {
			line += fmt.Sprintf("; the nearest column is %q", f.Near)
		}
		lines = append(lines, line)
	}
	return lines
}

// Coverage finds the gaps in all the results that it is shown, since their columns
// last changed. Its zero value is ready.
type Coverage struct {
	plan *plan
	// rows says that there has been a row. Until then no column counts as unfilled.
	rows     bool
	unfilled []int
	strays   []string
}

// Add takes a result in, and says whether that may have changed the gaps.
func (c *Coverage) Add(r *Result) (changed bool) {
	if r.Block == nil {
		return false
	}
	if c.plan == nil || !slices.Equal(c.plan.columns, r.Block.plan.columns) {
		*c, changed = Coverage{plan: r.Block.plan}, true
	}
	unfilled, strays := len(c.unfilled), len(c.strays)
	switch {
	case r.Block.Rows() == 0:
	case !c.rows:
		c.rows, c.unfilled = true, slices.Clone(r.unfilled)
	default:
		c.unfilled = slices.DeleteFunc(c.unfilled, func(i int) bool {
			_, still := slices.BinarySearch(r.unfilled, i)
			return !still
		})
	}
	for _, name := range r.strays {
		// A field that is about to get a column is no gap.
		gets := slices.ContainsFunc(r.NewColumns, func(col Column) bool { return col.Name == name })
		if len(c.strays) < maxStrays && !gets && !slices.Contains(c.strays, name) {
			c.strays = append(c.strays, name)
		}
	}
	return changed || len(c.unfilled) != unfilled || len(c.strays) != strays
}

// Gaps has the columns in the table's order, and the fields by name.
func (c *Coverage) Gaps() (g Gaps) {
	if c.plan == nil {
		return g
	}
	path := func(slot int) string { return strings.TrimSuffix(c.plan.slots[slot].prefix, ".") }
	for _, i := range c.unfilled {
		gap := Gap{Name: c.plan.columns[i].Name, HasDefault: c.plan.columns[i].HasDefault}
		if at := nearest(path(i), len(c.strays), func(at int) string { return c.strays[at] }); at >= 0 {
			gap.Near = c.strays[at]
		}
		g.Columns = append(g.Columns, gap)
	}
	if c.plan.codec.options.UnmatchedColumn != "" {
		return g
	}
	// Of two columns that are as near, one that is unfilled is the likelier.
	slots := slices.Concat(c.unfilled, c.plan.bound)
	for _, name := range slices.Sorted(slices.Values(c.strays)) {
		gap := Gap{Name: name}
		if at := nearest(name, len(slots), func(at int) string { return path(slots[at]) }); at >= 0 && !strings.HasPrefix(name+".", c.plan.slots[slots[at]].prefix) {
			gap.Near = c.plan.columns[slots[at]].Name
		}
		g.Fields = append(g.Fields, gap)
	}
	return g
}

// nearest returns the index of the one among n names that is most like name, or -1
// if none is much like it.
func nearest(name string, n int, other func(int) string) int {
	best, least := -1, 0
	for i := range n {
		if d, near := distance(name, other(i)); near && (best < 0 || d < least) {
			best, least = i, d
		}
	}
	return best
}

// distance compares letters and digits alone, so userId is user_id. Names are near
// if few of those differ, or one starts or ends the other, as city does geo.city.
func distance(a, b string) (edits int, near bool) {
	bare := func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}
	short, long := strings.Map(bare, a), strings.Map(bare, b)
	if len(short) > len(long) {
		short, long = long, short
	}
	edits = levenshtein.ComputeDistance(short, long)
	swapped := edits == 2 && len(short) > 3 && slices.Equal(slices.Sorted(slices.Values([]byte(short))), slices.Sorted(slices.Values([]byte(long))))
	return edits, swapped || edits <= len(long)/4 || (len(short) >= 3 && (strings.HasPrefix(long, short) || strings.HasSuffix(long, short)))
}

// noteStray names a field that no column takes.
func (w *worker) noteStray(path, name string) {
	if w.strays.Len() < maxStrays && len(path)+len(name) <= maxKeyBytes {
		w.text = append(append(w.text[:0], path...), name...)
		w.strays.ID(w.text)
	}
}

// noteHollow keeps an array that was gathered for a node from counting as a field,
// if no element had one.
func (w *worker) noteHollow(n *node, gathered *value.Value) {
	for e := gathered.First; e != nil; e = e.Next {
		if e.Hint != value.Absent {
			return
		}
	}
	for _, i := range n.slots {
		if s := &w.slots[i]; s.seen != w.serial {
			s.full, s.hollow = s.lastField(), w.serial
		}
	}
}

// lastField is the serial of the last row that had a field for the slot.
func (s *slot) lastField() uint64 {
	if s.seen == s.hollow {
		return s.full
	}
	return max(s.seen, s.full)
}

func (w *worker) coverage() (unfilled []int, strays []string) {
	for _, i := range w.plan.bound {
		if w.slots[i].lastField() <= w.start && w.plan.slots[i].fallback == fromField {
			unfilled = append(unfilled, i)
		}
	}
	for id := range uint32(w.strays.Len()) {
		strays = append(strays, string(w.strays.At(id)))
	}
	return unfilled, strays
}

func (w *worker) absorbCoverage(other *worker) {
	for i := range w.slots {
		if other.slots[i].lastField() > other.start {
			w.slots[i].full = w.start + 1
		}
	}
	for id := range uint32(other.strays.Len()) {
		w.noteStray("", value.View(other.strays.At(id)))
	}
}
