package coerce

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sluice/coerce/internal/declared"
	"sluice/coerce/internal/route"
)

// schemaUse is a type of row that some message of a topic had.
type schemaUse struct {
	topic, id, name, caution string
	row                      *declared.Type
}

// Caution gives a warning about the message's schema, as a clause for a person.
func (w *Writer) Caution(text string) { w.caution = text }

// noteSchema adds the schema of the message in hand to those of the batch.
func (w *worker) noteSchema() {
	use := schemaUse{w.record.Topic, w.writer.schemaID, w.writer.schemaName, w.writer.caution, w.plan.rowType(w.writer.declared)}
	if n := len(w.schemas); use.row != nil && (n == 0 || w.schemas[n-1] != use) {
		w.addSchema(use)
	}
}

func (w *worker) addSchema(use schemaUse) {
	// One that finds no place is noted in a later batch. Of those without an id, which a
	// message may bring with it, only one is held.
	const most = 256
	if len(w.schemas) < most && !slices.ContainsFunc(w.schemas, func(known schemaUse) bool { return known == use || known.id+use.id == "" }) {
		w.schemas = append(w.schemas, use)
	}
}

// SchemaNote says what a schema means for the table.
type SchemaNote struct {
	Topic string `json:"topic"`
	// Warning says that it is about the schema itself, and not about a change.
	Warning bool   `json:"warning,omitempty"`
	Text    string `json:"text"`
}

// SchemaWatch remembers the schemas that topics have had. Its zero value is ready.
type SchemaWatch struct {
	seen map[schemaUse]bool
	// latest holds, by topic, the newest of each type of record.
	latest map[string]map[string]schemaUse
}

// Review returns what there is to say of the schemas that it has not met before.
func (s *SchemaWatch) Review(r Result) (notes []SchemaNote) {
	for _, use := range r.schemas {
		key := use
		key.row = nil
		if s.seen[key] {
			continue
		}
		const most = 10_000
		if s.seen == nil || len(s.seen) >= most {
			s.seen, s.latest = map[schemaUse]bool{}, map[string]map[string]schemaUse{}
		}
		s.seen[key] = true
		if text := s.change(r.Block.plan, use); text != "" {
			notes = append(notes, SchemaNote{Topic: use.topic, Text: text})
		}
		for _, text := range use.warnings(r.Block.plan) {
			notes = append(notes, SchemaNote{use.topic, true, fmt.Sprintf("in %s, %s", use, text)})
		}
	}
	return notes
}

func (u schemaUse) String() string {
	if u.id == "" {
		return fmt.Sprintf("the schema of %q", u.name)
	}
	return fmt.Sprintf("schema %s of %q", u.id, u.name)
}

func (u schemaUse) warnings(p *plan) (texts []string) {
	found := p.findIn(u.row)
	for _, i := range p.bound {
		if found[i] != nil && found[i].Positional {
			texts = append(texts, fmt.Sprintf("the column %q stores an Avro enum by its position, whose meaning changes when a symbol is inserted; "+
				"make it LowCardinality(String) or an Enum", p.columns[i].Name))
		}
	}
	if u.caution != "" {
		texts = append(texts, u.caution)
	}
	return texts
}

// change compares a schema with the topic's last of that name. It is empty for the
// topic's first, and for one that differs in nothing that is read.
func (s *SchemaWatch) change(p *plan, use schemaUse) string {
	types := s.latest[use.topic]
	old, known := types[use.name]
	switch {
	case use.id == "":
		return ""
	case types == nil:
		s.latest[use.topic] = map[string]schemaUse{use.name: use}
		return ""
	}
	types[use.name] = use
	now := p.findIn(use.row)
	if !known {
		return fmt.Sprintf("%s is a new type of record in the topic, and has no field for %s", use, p.spell(func(i int) bool { r, ok := now[i]; return ok && r == nil }))
	}
	before := p.findIn(old.row)
	var clauses []string
	for _, c := range declared.Changes(old.row, use.row) {
		clauses = append(clauses, c.Text+", which affects "+p.spell(func(i int) bool { return reads(before[i], c.Before) || reads(now[i], c.After) }))
	}
	const most = 20
	switch {
	case len(clauses) == 0:
		return ""
	case len(clauses) > most:
		clauses = append(clauses[:most], fmt.Sprintf("%d more changes are not listed", len(clauses)-most))
	}
	lost := func(i int) bool { return before[i] != nil && now[i] == nil }
	if slices.ContainsFunc(p.bound, lost) {
		clauses = append(clauses, "no field is left for "+p.spell(lost))
	}
	return fmt.Sprintf("%s differs from schema %s: %s", use, old.id, strings.Join(clauses, "; "))
}

// findIn is find for a whole row, and for the elements that it is exploded into.
func (p *plan) findIn(row *declared.Type) map[int]*route.Route {
	found := p.find(row, nil)
	if p.explode == nil || elementType(row, p.explode) == nil {
		return found
	}
	for i, r := range p.find(elementType(row, p.explode), p.explode) {
		found[i] = cmp.Or(r.Below(p.explode.name(), false), found[i])
	}
	return found
}

// reads says that a route ends at a field, inside it, or at what holds it.
func reads(r *route.Route, field string) bool {
	return r != nil && field != "" && slices.ContainsFunc(r.Paths, func(path string) bool { return route.Overlap(path, field) })
}

// spell names the columns that are chosen among those that fields fill.
func (p *plan) spell(chosen func(column int) bool) string {
	var names []string
	for _, i := range p.bound {
		if chosen(i) {
			names = append(names, fmt.Sprintf("%q", p.columns[i].Name))
		}
	}
	switch len(names) {
	case 0:
		return "no column"
	case 1:
		return "the column " + names[0]
	}
	return "the columns " + strings.Join(names, ", ")
}
