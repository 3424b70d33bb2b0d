package dedup_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"sluice/dedup"
	"sluice/offsets"
)

const (
	shardID     = "shard"
	storyT      = time.Minute
	storyWindow = 1000
)

// server is a ClickHouse just large enough for a story. A batch has two halves, which
// fall in two table partitions.
type server struct {
	now, booted time.Time
	release     string
	shard       string
	tables      []*table
	// traits are the words of the story's "the table has" line.
	traits   string
	receipts []dedup.Receipt
	// loggedAt is when the last receipt reaches a log that cannot be flushed.
	loggedAt time.Time
	restored bool
	silent   []dedup.Server
	// held is an insert whose block has not arrived, and heldUntil when the server ends it.
	held      func()
	heldUntil time.Time
}

// table is the target, or a view's.
type table struct {
	offsets.Definition
	key    uint64
	copies [2]int
	tokens map[string]bool
	// numbered and gone count block numbers. slots, parts and vanished are what the part log shows.
	numbered, gone, slots int64
	parts                 int
	vanished              bool
}

func (s *server) has(trait string) bool { return strings.Contains(s.traits, trait) }

func (s *server) addTable(name string) *table {
	t := &table{Definition: offsets.Definition{Table: name, Columns: []byte("col1")}, key: 1, tokens: map[string]bool{}}
	s.tables = append(s.tables, t)
	return t
}

// insert writes some halves to every table, as far as their tokens let it.
func (s *server) insert(token string, halves ...int) (r dedup.Receipt) {
	for _, t := range s.tables {
		for _, half := range halves {
			r.Blocks++
			t.numbered++
			if t.tokens[fmt.Sprint(token, half)] {
				r.Duplicates++
				continue
			}
			t.tokens[fmt.Sprint(token, half)] = true
			t.copies[half]++
			t.parts++
			t.slots++
			if s.has("a replacing engine") && t.key == 1 {
				t.copies[half] = 1
			}
		}
	}
	r.Sent, r.Rows = 50*len(halves), 50*len(halves)
	return r
}

// complete is insert, with its row in the query log.
func (s *server) complete(token string, steady bool, halves ...int) *dedup.Receipt {
	r := s.insert(token, halves...)
	r.Steady = steady
	s.receipts, s.loggedAt = append(s.receipts, r), s.now.Add(7500*time.Millisecond)
	return &r
}

func (s *server) gauges() []offsets.Gauge {
	g := offsets.Gauge{Shard: s.shard, Now: s.now, Booted: s.booted, Release: s.release, Key: s.tables[0].key}
	for _, t := range s.tables {
		g.Definitions = append(g.Definitions, t.Definition)
		g.Windows = append(g.Windows, offsets.Window{
			Table: t.Table, ID: t.UUID, Replicated: s.has("replicas"), Blocks: storyWindow,
			Counters: map[string]int64{"": t.numbered}, Gone: map[string]int64{"": t.gone},
		})
	}
	return []offsets.Gauge{g}
}

func (s *server) logs() dedup.Logged {
	logged := dedup.Logged{At: s.now}
	if s.has("late logs") {
		logged.Lag = 8 * time.Second
	}
	if s.has("no logs") || s.has("late logs") && s.now.Before(s.loggedAt) {
		return logged
	}
	logged.Receipts, logged.Restored, logged.Taken = s.receipts, s.restored, map[string]int64{}
	for _, t := range s.tables {
		logged.Parts, logged.Taken[t.Table] = logged.Parts+t.parts, t.slots
		if t.vanished {
			logged.Vanished = t.Table
		}
	}
	return logged
}

// rows says how often each table has the batch.
func (s *server) rows() string {
	var wrong []string
	for _, t := range s.tables {
		switch {
		case slices.Max(t.copies[:]) > 1:
			wrong = append(wrong, t.Table+" has rows TWICE")
		case slices.Min(t.copies[:]) == 0:
			wrong = append(wrong, t.Table+" lacks rows")
		}
	}
	if len(wrong) == 0 {
		return "each row is there once"
	}
	return strings.Join(wrong, "; ")
}

func (t *table) refill() {
	clear(t.tokens)
	t.gone, t.numbered, t.vanished = t.numbered, t.numbered+2, true
}

// happenings are what may befall the server while a batch is pending, with what each does to its tokens.
func (s *server) happenings() map[string]func() {
	root, last := s.tables[0], s.tables[len(s.tables)-1]
	crowd := func(numbers, slots int64) {
		clear(root.tokens)
		root.numbered, root.slots = root.numbered+numbers, root.slots+slots
	}
	restart := func() { s.now = s.now.Add(10 * time.Second); s.booted = s.now }
	return map[string]func(){
		"somebody copies the table, truncates it, and inserts the copy":     root.refill,
		"somebody truncates the view's target, and fills it from the table": last.refill,
		"somebody sets the window to 0, and back":                           func() { clear(root.tokens); root.Modified++ },
		"somebody adds a column":                                            func() { root.Columns, root.Modified = []byte("col1col2"), root.Modified+1 },
		"somebody creates a view with POPULATE":                             func() { s.addTable("populated").copies = root.copies },
		"somebody renames the view's target, and gives it a new view":       func() { clear(last.tokens); last.Table = "renamed" },
		"somebody changes the value on which the view's target is divided":  func() { clear(last.tokens); last.Text++ },
		"somebody changes the time zone of the sorting key":                 func() { root.Columns, root.key = []byte("zone"), 2; clear(root.tokens) },
		"a merge sums one of the batch's parts to nothing":                  func() { clear(root.tokens); root.vanished = true },
		"somebody detaches its partition, and attaches it again":            func() { clear(root.tokens); root.vanished = true },
		"another writer adds 1,100 blocks":                                  func() { crowd(1100, 1100) },
		"another writer adds 1,100 blocks to a partition, which is dropped": func() { crowd(0, 1100) },
		"another writer's 1,100 asynchronous inserts make three blocks":     func() { crowd(3, 1100) },
		"the server restarts":                                               restart,
		"the server is upgraded":                                            func() { restart(); clear(root.tokens); s.release = "26.8" },
		"the server is killed, and loses the tail of its logs":              func() { restart(); s.receipts, root.parts, last.parts = nil, 0, 0 },
		"the power fails, and a part that was not synced is lost":           func() { restart(); root.copies[1] = 0 },
		"a replica stops answering":                                         func() { s.silent = []dedup.Server{{Address: "r2"}} },
		"Keeper ends that replica's session":                                func() { s.silent[0].Inactive = true },
		"the table and the state are restored from a backup of that instant": func() {
			*root = table{Definition: root.Definition, key: 1, tokens: map[string]bool{}}
			root.UUID, s.restored = "new", true
		},
		"somebody exchanges the replicated table for a copy":          func() { clear(root.tokens); s.shard = "other" },
		"somebody moves the table to a new database of the same name": func() { s.shard = "other" },
		"the proxy lets go": func() {
			if s.now.Before(s.heldUntil) {
				s.held()
				s.heldUntil = s.now
			}
		},
	}
}
