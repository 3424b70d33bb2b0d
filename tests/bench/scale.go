package main

import (
	"fmt"
	"strconv"
	"strings"

	"sluice/coerce"
	"sluice/tests/testbed"
	"sluice/tests/workload"
)

// scale stretches one measure at a time, to show whether cost or memory grows faster than the job.
func (b *bench) scale() {
	cases := []struct {
		name    string
		stretch func(*load)
	}{
		{"base", func(*load) {}},
		{"tenfold", func(l *load) { l.records *= 10 }},
		{"partitions", func(l *load) { l.partitions = 1000 }},
		{"columns", wide},
		{"megabyte", megabyte},
		{"rejects", func(l *load) {
			l.records, l.counted, l.settings = l.records/4, "sluice_dead_letters", testbed.Settings{"MAX_REJECT_SHARE": "1"}
			l.message = func(dst []byte, n int) []byte { whole := l.Append(dst, n); return whole[:len(whole)-1] }
		}},
	}
	for _, c := range cases {
		if !b.wants(c.name) {
			continue
		}
		l := b.jsonLoad(workload.Main())
		l.Name = c.name
		c.stretch(l)
		b.fill(l)
		db := b.table(l)
		s := b.runSluice(l, db)
		size := len(l.message(nil, 0))
		fmt.Printf("%-10s %s  (%d records of %d bytes, %.2f loader CPU-s/GB; %d batches, %d parts)\n", l.Name, s, l.records, size,
			s.loaderCPU*1000/float64(size), db.Int(b.t, "SELECT count() FROM sluice_history FINAL WHERE kind = 'batch'"),
			db.Int(b.t, "SELECT count() FROM system.parts WHERE database = currentDatabase() AND table = 'events'"))
		b.checkEachOnce(l, db)
		b.discard(l)
	}
}

// checkEachOnce checks that the table holds a different row for each record, and drops it.
func (b *bench) checkEachOnce(l *load, db *testbed.Database) {
	identity := "ts"
	if l.counted != "events" {
		identity = "(partition, offset)"
	}
	got := db.Value(b.t, fmt.Sprintf("SELECT toString((count(), uniqExact(%s))) FROM %s", identity, l.counted))
	if want := fmt.Sprintf("(%d,%d)", l.records, l.records); got != want {
		b.t.Fatalf("%s: the rows and the distinct rows are %s, not %s", l.Name, got, want)
	}
	db.Exec(b.t, "DROP DATABASE "+db.Name+" SYNC")
}

// beginMessage starts a message whose time is its identity.
func beginMessage(dst []byte, n int) []byte {
	return strconv.AppendInt(append(dst, `{"ts":`...), 1927843200_000+int64(n), 10)
}

func timeColumn() []coerce.Column { return []coerce.Column{{Name: "ts", Type: "DateTime64(3, 'UTC')"}} }

func wide(l *load) {
	const columns = 500
	l.records, l.OrderBy, l.Columns = l.records/10, "ts", timeColumn()
	for i := 1; i < columns; i++ {
		l.Columns = append(l.Columns, coerce.Column{Name: fmt.Sprint("c", i), Type: []string{"Int64", "String"}[i%2]})
	}
	l.message = func(dst []byte, n int) []byte {
		dst = beginMessage(dst, n)
		for i := 1; i < columns; i++ {
			dst = fmt.Appendf(dst, []string{`,"c%d":%d`, `,"c%d":"v%d"`}[i%2], i, n*i%100_003)
		}
		return append(dst, '}')
	}
}

func megabyte(l *load) {
	l.records, l.OrderBy, l.Columns = l.records/1000, "ts", append(timeColumn(), coerce.Column{Name: "body", Type: "String"})
	var text strings.Builder
	for n := 0; text.Len() < 1_000_000; n++ {
		text.WriteString(strings.NewReplacer(`"`, "'", `\`, "/").Replace(string(workload.Main().Append(nil, n))))
	}
	l.message = func(dst []byte, n int) []byte {
		return append(append(append(beginMessage(dst, n), `,"body":"`...), text.String()...), `"}`...)
	}
}

// bounds shows what a batch's size costs and saves.
func (b *bench) bounds() {
	l := b.jsonLoad(workload.Main())
	b.fill(l)
	sizes := []string{"4MiB", "16MiB", "32MiB", "48MiB", "96MiB"}
	samples := make([][]sample, len(sizes))
	for range b.rounds {
		for i, size := range sizes {
			l.settings = testbed.Settings{"BATCH_BYTES": size, "BATCH_ROWS": "1000000"}
			db := b.table(l)
			samples[i] = append(samples[i], b.runSluice(l, db))
			b.checkEachOnce(l, db)
		}
	}
	for i, size := range sizes {
		fmt.Printf("BATCH_BYTES=%-6s %s\n", size, median(samples[i]))
	}
	b.discard(l)
}
