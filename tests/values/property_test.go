package values_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
)

var seeds = flag.Int("seeds", 6, "how many tables the property test makes")

// TestRandomValuesAgreeWithTheServersReader loads the same JSON through sluice and
// through JSONEachRow. The values are all in range, where that reader is right.
// Bad messages lie between the good ones, and the block goes in two parts, so that
// every type is also rolled back and copied.
func TestRandomValuesAgreeWithTheServersReader(t *testing.T) {
	t.Parallel()
	const width, rows = 40, 40
	for seed := range *seeds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			g := generator{rand.New(rand.NewPCG(uint64(seed), 0))}
			columns, kinds := "n UInt32", make([]kind, width)
			for i := range kinds {
				kinds[i] = g.any(3)
				columns += fmt.Sprintf(", c%d %s", i, kinds[i].typ)
			}
			var records []coerce.Record
			var lines []string
			var parts [2][]int
			for n := range rows {
				lines = append(lines, g.row(kinds, n))
				records = append(records, coerce.Record{Value: []byte(lines[n])}, coerce.Record{Value: []byte(g.row(kinds, -1))})
				part := g.IntN(2)
				parts[part] = append(parts[part], n)
			}

			r, err := newRig(t, columns, nil)
			require.NoError(t, err)
			table, result, err := r.decode(t, records)
			require.NoError(t, err)
			for _, reject := range result.Rejects {
				require.Equal(t, "n", reject.Column, reject.Reason)
			}
			r.insert(t, table, result.Block)
			r.insert(t, table, result.Block.Select(parts[0]))
			r.insert(t, table, result.Block.Select(parts[1]))
			require.NoError(t, createTable(r.db, "theirs", columns))
			_, err = r.db.Try("INSERT INTO theirs SETTINGS date_time_input_format = 'best_effort', precise_float_parsing = 1, " +
				"input_format_try_infer_dates = 0, input_format_try_infer_datetimes = 0 FORMAT JSONEachRow\n" + strings.Join(lines, "\n"))
			require.NoError(t, err)

			want, got := r.db.Rows(t, "SELECT * FROM theirs ORDER BY n"), r.db.Rows(t, "SELECT * FROM t ORDER BY n")
			require.Len(t, want, rows)
			require.Len(t, got, 2*rows)
			for at, row := range got {
				for i, k := range kinds {
					require.Equal(t, want[at/2][1+i], row[1+i], "c%d %s in row %d", i, k.typ, at/2)
				}
			}
		})
	}
}

// row has most of the columns, in any order, and n last.
func (g generator) row(kinds []kind, n int) string {
	text := "{"
	for _, i := range g.Perm(len(kinds))[g.IntN(3):] {
		text += fmt.Sprintf(`"c%d":%s,`, i, kinds[i].value())
	}
	return text + `"n":` + strconv.Itoa(n) + "}"
}
