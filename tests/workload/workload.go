// Package workload makes the benchmark's messages.
//
// A message depends on its workload and its number alone, so any producer on any
// machine gives the same topic.
package workload

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"sluice/coerce"
)

const (
	seed    = 20310203
	startMs = 1927843200_000 // 2031-02-03
)

// Workload is a table and the JSON messages for it.
type Workload struct {
	Name    string
	Columns []coerce.Column
	// OrderBy is the table's sorting key. Every table has the time column ts.
	OrderBy string
	// Options are those that its messages need.
	Options coerce.Options
	write   func(m *message)
}

// All returns the workloads, the main one first.
func All() []Workload { return []Workload{Main(), Shuffled(), Nested(), Small()} }

// Structure lists the columns as CREATE TABLE does.
func (w Workload) Structure() string {
	columns := make([]string, len(w.Columns))
	for i, c := range w.Columns {
		columns[i] = c.Name + " " + c.Type
	}
	return strings.Join(columns, ", ")
}

// CreateTable makes the table under a name, which must be quoted if it needs that.
func (w Workload) CreateTable(name string) string {
	return "CREATE TABLE " + name + " (" + w.Structure() + ") ENGINE = MergeTree PARTITION BY toDate(ts) ORDER BY " +
		w.OrderBy + " SETTINGS non_replicated_deduplication_window = 10000"
}

// Append appends the message of that number.
func (w Workload) Append(dst []byte, n int) []byte {
	m := message{Rand: rand.New(rand.NewPCG(seed, uint64(n))), n: int64(n)}
	w.write(&m)
	return append(append(append(dst, '{'), strings.Join(m.members, ",")...), '}')
}

// Records returns the messages from first up to end, as records of one partition.
func (w Workload) Records(first, end int) []coerce.Record {
	records := make([]coerce.Record, 0, end-first)
	for n := first; n < end; n++ {
		records = append(records, coerce.Record{Topic: w.Name, Offset: int64(n), Value: w.Append(nil, n)})
	}
	return records
}

// columns reads one name and type from each line.
func columns(lines string) (out []coerce.Column) {
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		name, typ, _ := strings.Cut(strings.TrimSpace(line), " ")
		out = append(out, coerce.Column{Name: name, Type: typ})
	}
	return out
}

// message is a JSON object that is being made.
type message struct {
	*rand.Rand
	n       int64
	members []string
}

func (m *message) raw(name, json string) { m.members = append(m.members, `"`+name+`":`+json) }

// text adds a string that is escaped already.
func (m *message) text(name, text string) { m.raw(name, `"`+text+`"`) }

func (m *message) integer(name string, n int64) { m.raw(name, strconv.FormatInt(n, 10)) }

func (m *message) pick(choices ...string) string { return choices[m.IntN(len(choices))] }

func (m *message) below(n int) string { return strconv.Itoa(m.IntN(n)) }

func (m *message) hex(digits int) string {
	b := make([]byte, digits)
	for i := range b {
		b[i] = "0123456789abcdef"[m.IntN(16)]
	}
	return string(b)
}

func (m *message) uuid() string {
	return strings.Join([]string{m.hex(8), m.hex(4), "4" + m.hex(3), "a" + m.hex(3), m.hex(12)}, "-")
}

func (m *message) money() string { return m.below(500) + "." + m.below(10) + m.below(10) }

// time is a millisecond later for each message, and then by so many more.
func (m *message) time(laterMs int64) string {
	return time.UnixMilli(startMs + m.n + laterMs).UTC().Format("2006-01-02T15:04:05.000Z")
}
