//go:build cdc

package cdc_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// scripts spells what is done to a source, in its language.
type scripts interface {
	create(columns []column) string
	add(c column) string
	// snapshot asks the connector for an incremental one.
	snapshot(schema string) string
	insert(id int, set []assignment) string
	update(id int, set []assignment) string
	remove(id int) string
	// move changes a row's key, and is empty where that cannot be done.
	move(from, to int) string
	together(changes []string) string
	read(t *testing.T, source *testbed.Source, columns []column) contents
}

type assignment struct{ name, literal string }

// session draws changes to rows that no other session touches.
type session struct {
	scripts
	*rand.Rand
	columns []column
	// next is a key that was never used, and gone holds those that may be used again.
	next       int
	live, gone []int
	markers    int
}

func newSession(seed uint64, number int, columns []column, s scripts) *session {
	return &session{scripts: s, Rand: rand.New(rand.NewPCG(seed, uint64(number))), columns: columns, next: 2 + number}
}

func (s *session) draw(columns []column) (set []assignment) {
	for _, c := range columns {
		literal := c.draw(s.Rand)
		if !strings.Contains(c.typ, "NOT NULL") && s.IntN(6) == 0 {
			literal = "null"
		}
		set = append(set, assignment{c.name, literal})
	}
	return set
}

func (s *session) freeKey() (id int) {
	if last := len(s.gone) - 1; last >= 0 && s.IntN(3) == 0 {
		id, s.gone = s.gone[last], s.gone[:last]
		return id
	}
	s.next += 2
	return s.next
}

// change makes one. Half of them fall on the few newest rows.
func (s *session) change() string {
	kind := s.IntN(100)
	if len(s.live) < 5 || kind < 20 {
		s.live = append(s.live, s.freeKey())
		return s.insert(s.live[len(s.live)-1], s.draw(s.columns))
	}
	at := []int{s.IntN(len(s.live)), len(s.live) - 1 - s.IntN(3)}[s.IntN(2)]
	id := s.live[at]
	switch {
	case kind < 28:
		s.live, s.gone = slices.Delete(s.live, at, at+1), append(s.gone, id)
		return s.remove(id)
	case kind < 34 && s.move(id, id) != "":
		s.live[at] = s.freeKey()
		s.gone = append(s.gone, id)
		return s.move(id, s.live[at])
	}
	var some []column
	for _, i := range s.Perm(len(s.columns))[:1+s.IntN(4)] {
		some = append(some, s.columns[i])
	}
	return s.update(id, s.draw(some))
}

// script makes so many changes, in transactions of up to five.
func (s *session) script(count int) string {
	var script strings.Builder
	for count > 0 {
		changes := make([]string, min(count, 1+s.IntN(5)))
		for i := range changes {
			changes[i] = s.change()
		}
		script.WriteString(s.together(changes))
		count -= len(changes)
	}
	return script.String()
}

// marker inserts a row that nothing else touches, and gives a part of its key's text.
func (s *session) marker() (script, mark string) {
	s.markers++
	id := 777_000_000 + s.markers
	return s.together([]string{s.insert(id, s.draw(s.columns))}), fmt.Sprint(id)
}

// churn inserts some rows, each of which is changed once, and never again.
func (s *session) churn() (script string) {
	for range 20 {
		insert, _ := s.marker()
		script += insert + s.together([]string{s.update(777_000_000+s.markers, s.draw(s.columns[:4]))})
	}
	return script
}

// sqlScripts is for PostgreSQL and MySQL. Text spells a value, or \N.
type sqlScripts struct{ quote, text, use, before, after string }

func (s sqlScripts) name(name string) string { return s.quote + name + s.quote }

func (s sqlScripts) create(columns []column) string {
	script := s.use + s.before + "CREATE TABLE signals (id varchar(42) PRIMARY KEY, type varchar(32) NOT NULL, data varchar(2048));\n" +
		"CREATE TABLE items (region varchar(8), id bigint, "
	for _, c := range columns {
		script += s.name(c.name) + " " + c.typ + ", "
	}
	return script + "PRIMARY KEY (region, id));" + s.after
}

func (s sqlScripts) add(c column) string {
	return s.use + "ALTER TABLE items ADD " + c.name + " " + c.typ
}

func (s sqlScripts) snapshot(schema string) string {
	return s.use + `INSERT INTO signals VALUES ('1', 'execute-snapshot', '{"data-collections": ["` + schema + `.items"], "type": "incremental"}')`
}

func region(id int) string { return []string{"'eu'", "'us'", "'ap'"}[id%3] }

func where(id int) string { return fmt.Sprintf(" WHERE region = %s AND id = %d", region(id), id) }

func (s sqlScripts) insert(id int, set []assignment) string {
	names, values := "region, id", fmt.Sprint(region(id), ", ", id)
	for _, a := range set {
		names, values = names+", "+s.name(a.name), values+", "+a.literal
	}
	return "INSERT INTO items (" + names + ") VALUES (" + values + ")"
}

func (s sqlScripts) update(id int, set []assignment) string {
	var parts []string
	for _, a := range set {
		parts = append(parts, s.name(a.name)+" = "+a.literal)
	}
	return "UPDATE items SET " + strings.Join(parts, ", ") + where(id)
}

func (sqlScripts) remove(id int) string { return "DELETE FROM items" + where(id) }

func (sqlScripts) move(from, to int) string {
	return fmt.Sprintf("UPDATE items SET region = %s, id = %d%s", region(to), to, where(from))
}

func (s sqlScripts) together(changes []string) string {
	return s.use + "BEGIN;\n" + strings.Join(changes, ";\n") + ";\nCOMMIT;\n"
}

func (s sqlScripts) read(t *testing.T, source *testbed.Source, columns []column) contents {
	query := s.use + "SELECT concat(region, id)"
	for _, c := range columns {
		query += ", " + strings.ReplaceAll(strings.ReplaceAll(s.text, "?", c.source), "?", s.name(c.name))
	}
	var rows [][]string
	for line := range strings.Lines(source.Run(t, query+" FROM items")) {
		rows = append(rows, strings.Split(strings.TrimSuffix(line, "\n"), "\t"))
	}
	return gather(t, rows, columns)
}

type mongoScripts struct{}

func (mongoScripts) create([]column) string {
	return `{"create": "items", "changeStreamPreAndPostImages": {"enabled": true}}` + "\n" + `{"create": "signals"}`
}

func (mongoScripts) add(column) string { return `{"ping": 1}` }

func (mongoScripts) snapshot(string) string {
	return `{"insert": "signals", "documents": [{"type": "execute-snapshot", "data": {"data-collections": ["shop.items"], "type": "incremental"}}]}`
}

func document(id int, set []assignment) string {
	text := fmt.Sprintf(`{"_id": {"$oid": "%024d"}`, id)
	for _, a := range set {
		text += fmt.Sprintf(", %q: %s", a.name, a.literal)
	}
	return text + "}"
}

func (mongoScripts) insert(id int, set []assignment) string {
	return `{"insert": "items", "documents": [` + document(id, set) + `]}`
}

func (mongoScripts) update(id int, set []assignment) string {
	return `{"update": "items", "updates": [{"q": ` + document(id, nil) + `, "u": {"$set": ` + document(id, set) + `}}]}`
}

func (mongoScripts) remove(id int) string {
	return `{"delete": "items", "deletes": [{"q": ` + document(id, nil) + `, "limit": 1}]}`
}

func (mongoScripts) move(int, int) string { return "" }

func (mongoScripts) together(changes []string) string { return strings.Join(changes, "\n") + "\n" }

func (mongoScripts) read(t *testing.T, source *testbed.Source, columns []column) contents {
	spelled := `"_id": {"$toString": "$_id"}`
	for _, c := range columns {
		spelled += fmt.Sprintf(`, %q: {"$toString": "$%s"}`, c.name, c.name)
	}
	var reply struct {
		Cursor struct {
			ID         int64
			FirstBatch []map[string]*string
		}
	}
	output := source.Run(t, `{"aggregate": "items", "pipeline": [{"$project": {`+spelled+`}}], "cursor": {"batchSize": 1000000}}`)
	require.NoError(t, json.Unmarshal([]byte(output), &reply))
	require.Zero(t, reply.Cursor.ID, "the collection does not fit one reply")
	all := contents{}
	for _, fields := range reply.Cursor.FirstBatch {
		row := map[string]string{}
		for _, c := range columns {
			if text := fields[c.name]; text != nil {
				row[c.name] = *text
			}
		}
		all[*fields["_id"]] = row
	}
	return all
}
