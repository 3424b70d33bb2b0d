package clickhouse_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/infra/clickhouse"
	"sluice/offsets"
	"sluice/tests/testbed"
)

// BenchmarkCalls gives the CPU time that the server's queries spend on each call
// of a batch, on a table of 30 columns.
func BenchmarkCalls(b *testing.B) {
	server := testbed.StartClickHouse(b, testbed.ClickHouseOptions{})
	var columns []string
	for i := range 29 {
		columns = append(columns, fmt.Sprintf("c%d String", i))
	}
	measure := func(r *rig, name string, call func() error) {
		b.Run(name, func(b *testing.B) {
			const spent = "SELECT sum(value) FROM system.events WHERE event IN ('UserTimeMicroseconds', 'SystemTimeMicroseconds')"
			require.NoError(b, call())
			before := r.Int(b, spent)
			for b.Loop() {
				require.NoError(b, call())
			}
			b.ReportMetric(float64(r.Int(b, spent)-before)/1000/float64(b.N), "server-ms/op")
		})
	}
	for _, last := range []string{"n UInt8", "n UInt8 DEFAULT 1"} {
		r := rigOn(b, server.Database(b), clickhouse.Config{}, events(strings.Join(append(columns, last), ", ")))
		r.Exec(b, "SYSTEM STOP MERGES events")
		table := r.describe()
		for _, rows := range []int{1, 100_000} {
			block := r.block(table, slices.Repeat([]string{`{"n":1,"c0":"some text"}`}, rows)...)
			measure(r, fmt.Sprintf("Insert/%s/%d rows", last, rows), func() error {
				_, err := r.target.Insert(b.Context(), insertOf(table, testbed.Unique("token"), block))
				return err
			})
		}
	}
	for _, partitions := range []int{4, 1000} {
		r := rigOn(b, server.Database(b), clickhouse.Config{}, events("n UInt8")).prepare()
		swap := swapAfter(r.read(), 0)
		for i := range partitions {
			swap.Rows = append(swap.Rows, offsets.Row{Topic: "orders", Partition: int32(i), Data: strings.Repeat("x", 200)})
		}
		measure(r, fmt.Sprintf("Swap/%d partitions", partitions), func() error {
			swap.After = swap.Rows[0].WriteID
			for i := range swap.Rows {
				swap.Rows[i].Seq, swap.Rows[i].WriteID = swap.After+1, swap.After+1
			}
			return r.db.Store().Swap(b.Context(), swap)
		})
		measure(r, fmt.Sprintf("Read/%d partitions", partitions), func() error {
			_, err := r.db.Store().Read(b.Context())
			return err
		})
	}
	r := rigOn(b, server.Database(b), clickhouse.Config{}, events(strings.Join(columns, ", ")))
	measure(r, "Probe", func() error {
		_, err := r.target.Probe(b.Context())
		return err
	})
}
