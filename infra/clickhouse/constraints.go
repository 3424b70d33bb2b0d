package clickhouse

import (
	"context"
	"fmt"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"sluice/coerce"
	"sluice/handler"
	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
)

// Breaking implements handler.Checker.
func (t *target) Breaking(ctx context.Context, _ *handler.Table, block *coerce.Block) (map[int]string, error) {
	reasons := map[int]string{}
	return reasons, t.onEachPlacement(ctx, block, func(p *conn.Pipe, st *statement) error {
		// Rows keep their places, unless a transform drops or multiplies them.
		located := st.transform != nil
		if len(st.root.constraints()) == 0 || located && !st.locates() {
			return nil
		}
		var broken proto.ColUInt16
		var origins originColumns
		result, places := proto.Results{{Data: &broken}}, map[coerce.Origin]int{}
		if located {
			result = append(result, origins.results()...)
			for row := range block.Rows() {
				origin := block.Origin(row)
				origin.Row = 0
				places[origin] = row
			}
		}
		seen := 0
		_, err := t.selectOn(ctx, p, st, dryRunLimit, st.breakingSQL(located), result, func() {
			for i, constraint := range broken {
				row, known := seen+i, true
				if located {
					origin := origins.at(i)
					origin.Row = 0
					row, known = places[origin]
				}
				if known && constraint > 0 {
					reasons[row] = breaks(st.root.constraints()[constraint-1])
				}
			}
			seen += len(broken)
		})
		return fault.BlameRows(err)
	})
}

func breaks(constraint string) string { return "the row breaks the constraint " + constraint }

// breakingSQL gives, for each row, the number of the first constraint that it breaks or 0, and its origin if asked.
func (st *statement) breakingSQL(origin bool) string {
	var cases []string
	wanted := st.root.columns.usedBy(st.originSQL())
	for i, constraint := range st.root.constraints() {
		wanted = append(wanted, st.root.columns.usedBy(constraint)...)
		cases = append(cases, fmt.Sprintf("NOT ifNull(%s, 0), %d", constraint, i+1))
	}
	expressions := "materialize(toUInt16(multiIf(" + strings.Join(cases, ", ") + ", 0)))"
	if origin {
		expressions += ", " + st.originSQL()
	}
	return st.query(expressions, blockTable, wanted)
}
