package coerce

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"sluice/coerce/internal/column"
	"sluice/coerce/internal/value"
)

// plan is what follows from a codec and some columns. It does not change.
type plan struct {
	codec   *Codec
	columns []Column
	slots   []slotPlan
	// root leads to the columns that a message's fields fill, and facts to those
	// whose path starts at something that sluice knows about the record.
	root, facts *node
	// bound lists the slots that those lead to, and filled all others.
	bound, filled []int
	// fields is for Format.NewDecoder.
	fields []string
	// nested groups the arrays that the server wants to be of one length.
	nested [][]int
	// needsMatch says that a row must have a field for some column.
	needsMatch bool
	// keySlots take the record's key, or a part of it.
	keySlots []int
	// readsKey says that some column may take the key decoded, needsKey that one must,
	// and entersKey that a path leads into it.
	readsKey, needsKey, entersKey bool
	// keepsKeyEnvelope says that a path names a part of Connect's envelope around a key.
	keepsKeyEnvelope bool
	// conditions are Options.Match, and matches says that some wait for the value.
	conditions [subjects][]condition
	matches    bool
	// explode is the node of the array whose elements are the rows, or nil.
	explode *node
	// prepares says that there is work to do before a value is decoded.
	prepares   bool
	tombstones bool
	// collects says that unmatched fields are wanted, and not only counted.
	collects bool
	// direct says that a JSON row's members can be stored while it is being read.
	direct bool
	// remembers says that a schema in Connect's envelope is read only once.
	remembers bool
	// ordering is what _version holds.
	ordering ordering
	recall   recallPlan
	// width is about the size of an empty row.
	width  int
	copies copies
	// mostBytes is the most that one message may add to the columns.
	mostBytes int
}

type slotPlan struct {
	column.Type
	source   source
	constant value.Value
	// fallback fills a column that takes a field, in a row that has none for it.
	fallback source
	// prefix is the path of a column that takes a field, and a dot.
	prefix     string
	lenient    bool
	decodesKey bool
}

func newPlan(c *Codec, columns []Column) (*plan, error) {
	p := &plan{codec: c, columns: slices.Clone(columns), root: &node{}, facts: &node{}, collects: c.options.NewColumns}
	p.slots, p.width, p.mostBytes = make([]slotPlan, len(columns)), originSize, c.options.mostBytes()
	var errs []error
	for i, col := range columns {
		if err := p.addColumn(i); err != nil {
			errs = append(errs, fmt.Errorf("the column %q of type %s cannot be filled: %w", col.Name, col.Type, err))
		}
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	for _, name := range c.options.Exclude {
		p.root.reach(strings.Split(name, "."), false).ignored = true
	}
	if len(columns) > 0 && p.fields == nil {
		p.fields = []string{}
	}
	p.groupNested()
	p.addConditions()
	if c.options.Explode != "" {
		p.addExplode()
	}
	p.ordering = p.orderingOf()
	p.planRecall()
	p.tombstones = c.options.Tombstones == KeepTombstones
	p.keepsKeyEnvelope = p.keepsKeyEnvelope || (p.tombstones && c.options.Envelope == NoEnvelope && p.root.below["payload"] != nil && len(p.root.below["payload"].children) > 0)
	p.prepares = p.readsKey || p.tombstones || len(c.options.Match) > 0 || c.options.Decompress != NoCompression
	p.remembers = c.options.Envelope != NoEnvelope
	p.direct = c.options.Envelope == NoEnvelope && len(p.root.slots) == 0 && !p.matches && p.explode == nil
	return p, nil
}

func (p *plan) addColumn(i int) (err error) {
	o, col, s := &p.codec.options, p.columns[i], &p.slots[i]
	if s.Type, err = column.Compile(col.Type, o.times(col)); err != nil {
		return fmt.Errorf("%w; name it in SLUICE_EXCLUDE_COLUMNS, or fill it with SLUICE_TRANSFORM", err)
	}
	path, mapped := o.Paths[col.Name]
	constant, isConstant := o.Constants[col.Name]
	switch {
	case isConstant:
		s.source, s.constant = fromConstant, value.Value{Kind: value.Cell, Text: constant}
		if err := takes(s.Type, &s.constant); err != nil {
			return fmt.Errorf("in SLUICE_COLUMN_CONSTANTS, %w", err)
		}
	case col.Name == o.UnmatchedColumn:
		s.source, p.collects = fromUnmatched, true
	case mapped:
		s.source = sourceNamed(path)
	default:
		s.source = sourceOf(col.Name)
	}
	p.width, s.lenient = p.width+s.Width, p.codec.modes.of(col.Name) == string(OnBadDefault)
	if s.source.yields() {
		s.source, s.fallback = fromField, s.source
	}
	if s.source == fromField {
		p.addField(i, path, mapped)
		return nil
	}
	p.filled = append(p.filled, i)
	if s.source == fromKey {
		p.keySlots, s.decodesKey = append(p.keySlots, i), mapped || !isText(s.Family)
		p.readsKey, p.needsKey = p.readsKey || s.decodesKey, p.needsKey || !isText(s.Family)
	}
	p.copies.add(s.source)
	return s.source.check(s.Type)
}

func (p *plan) addField(i int, path string, mapped bool) {
	field := p.columns[i].Name
	steps := strings.Split(field, ".")
	if mapped {
		steps, _ = splitPath(path)
		field = strings.Join(steps[:min(len(steps), 1)], "")
	}
	from := p.root
	p.slots[i].prefix = strings.Join(steps, ".") + "."
	switch {
	// A path that starts with $ is the message's own, whatever follows.
	case !strings.HasPrefix(path, "$") && p.codec.options.isFact(field):
		from = p.facts
		p.copies.add(sourceNamed(field))
		if field == "_key" {
			p.keySlots, p.readsKey, p.needsKey = append(p.keySlots, i), true, true
			p.enterKey(steps)
		}
	case p.slots[i].fallback == fromField:
		p.needsMatch = true
		if field != "" && !slices.Contains(p.fields, field) {
			p.fields = append(p.fields, field)
		}
	}
	n := from.reach(steps, p.slots[i].Family == column.Arrays)
	n.slots, p.bound = append(n.slots, i), append(p.bound, i)
}

// enterKey notes a path that starts at the key.
func (p *plan) enterKey(steps []string) {
	if len(steps) > 1 {
		p.entersKey, p.keepsKeyEnvelope = true, p.keepsKeyEnvelope || steps[1] == "payload" || steps[1] == "schema"
	}
}

// groupNested finds the arrays whose names agree up to the first dot. The server
// takes those for one Nested column, however they were declared.
func (p *plan) groupNested() {
	groups := map[string]int{}
	for i, col := range p.columns {
		prefix, rest, _ := strings.Cut(col.Name, ".")
		if prefix == "" || rest == "" || p.slots[i].Family != column.Arrays {
			continue
		}
		if _, ok := groups[prefix]; !ok {
			groups[prefix], p.nested = len(p.nested), append(p.nested, nil)
		}
		p.nested[groups[prefix]] = append(p.nested[groups[prefix]], i)
	}
}
