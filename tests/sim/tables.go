package sim

import (
	"fmt"
	"slices"
	"time"

	"sluice/coerce"
	"sluice/offsets"
)

// table is one MergeTree, on all of a shard's replicas.
type table struct {
	name string
	// id changes when another table takes the name.
	id string
	// text counts the changes to its definition, or its view's, that were not undone. altered counts them all, and
	// modified is the time of the last.
	text, altered int
	modified      time.Duration

	parts  []*part
	tokens []blockToken
	// numbers counts the block numbers that were given out: for each table partition where it is replicated.
	numbers [maxTablePartitions + 1]int64
}

const (
	maxTablePartitions = 3
	// strangers is the table partition that other writers fill.
	strangers = maxTablePartitions
)

// part is one block's rows in one table partition.
type part struct {
	number, tablePartition int64
	token                  string
	rows                   []storedRow
	// sortingKey is the expression that its rows' keys were computed by.
	sortingKey uint64
	// only is the one replica that has it, or nil once all do.
	only *node
}

type storedRow struct {
	coerce.Origin
	batch offsets.BatchID
}

// blockToken is what a window remembers of one block in one table partition.
type blockToken struct {
	token          string
	tablePartition int64
	release        int
	at             time.Duration
}

func (c *clickhouse) newTable(name string) *table {
	c.identities++
	return &table{name: name, id: fmt.Sprint("uuid-", c.identities), modified: -time.Hour}
}

func (t *table) remembers(token string, tablePartition int64, release int) bool {
	return slices.ContainsFunc(t.tokens, func(b blockToken) bool {
		return b.tablePartition == tablePartition && b.release == release && b.token == token
	})
}

// remember gives a token a slot of the window, which the oldest leave.
func (c *clickhouse) remember(s *server, t *table, token string, tablePartition int64) {
	t.tokens = append(t.tokens, blockToken{token, tablePartition, s.release, c.now})
	t.tokens = t.tokens[max(0, len(t.tokens)-c.window):]
	for c.replicated && c.now-t.tokens[0].at > c.lifetime {
		t.tokens = t.tokens[1:]
	}
}

// number gives out a block number, from 1.
func (c *clickhouse) number(t *table, tablePartition int64) int64 {
	if !c.replicated {
		tablePartition = 0
	}
	t.numbers[tablePartition]++
	return t.numbers[tablePartition]
}

// flood lets another writer put so many blocks into a table, which merge into one part.
func (c *clickhouse) flood(s *server, t *table, blocks int) {
	c.takeSlots(s, t, blocks)
	for i := range blocks {
		number := c.number(t, strangers)
		if i == 0 || i == blocks-1 {
			t.parts = append(t.parts, &part{number: number, tablePartition: strangers})
		}
	}
}

// takeSlots lets another writer use up so many slots of a table's window.
func (c *clickhouse) takeSlots(s *server, t *table, slots int) {
	for range slots {
		c.remember(s, t, "", strangers)
	}
	s.nodes[0].partLog.add(c.now, partEntry{table: t.name, slots: slots})
}

// remove takes parts out, and their tokens with them. It returns the parts.
func (t *table) remove(pick func(*part) bool) (removed []*part) {
	t.parts = slices.DeleteFunc(t.parts, func(p *part) bool {
		if !pick(p) {
			return false
		}
		removed = append(removed, p)
		t.tokens = slices.DeleteFunc(t.tokens, func(b blockToken) bool { return b.token == p.token && b.tablePartition == p.tablePartition })
		return true
	})
	return removed
}

// attach adds parts' rows under new numbers, and no token.
func (c *clickhouse) attach(t *table, parts []*part) {
	for _, p := range parts {
		t.parts = append(t.parts, &part{number: c.number(t, p.tablePartition), tablePartition: p.tablePartition, rows: p.rows, sortingKey: p.sortingKey})
	}
}

// alter notes a change of a table's definition.
func (c *clickhouse) alter(t *table) {
	t.altered, t.modified = t.altered+1, c.now
}

// rowsOf calls each for a batch's rows in a table.
func (t *table) rowsOf(batch offsets.BatchID, each func(storedRow)) {
	for _, p := range t.parts {
		for _, r := range p.rows {
			if r.batch == batch {
				each(r)
			}
		}
	}
}

// counterName is a part's key among a window's counters.
func (c *clickhouse) counterName(p *part) string {
	if !c.replicated {
		return ""
	}
	return "0123"[p.tablePartition : p.tablePartition+1]
}

// measure reads a table's window from the parts that a replica has, which is all that a real server shows.
func (c *clickhouse) measure(t *table, n *node) offsets.Window {
	w := offsets.Window{Table: t.name, ID: t.id, Replicated: c.replicated, Blocks: int64(c.window), Counters: map[string]int64{}, Gone: map[string]int64{}}
	if c.replicated {
		w.Seconds = int64(c.lifetime / time.Second)
	} else {
		w.Counters[""] = 0
	}
	for _, p := range t.parts {
		if p.only != nil && p.only != n {
			continue
		}
		name := c.counterName(p)
		w.Counters[name] = max(w.Counters[name], p.number)
		gone, seen := w.Gone[name]
		if !seen || p.number-1 < gone {
			w.Gone[name] = p.number - 1
		}
	}
	return w
}

func (c *clickhouse) define(t *table, n *node, columns int64) offsets.Definition {
	d := offsets.Definition{Table: t.name, Text: uint64(t.text), Server: n.name, UUID: t.id, Modified: epoch().Add(t.modified).Unix()}
	if c.replicated {
		d.Version = int32(t.altered)
	}
	for i := range columns {
		d.Columns = append(d.Columns, slices.Repeat([]byte{byte(i)}, offsets.ColumnHashSize)...)
	}
	return d
}
