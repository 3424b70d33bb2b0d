package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ClickHouse/ch-go/proto"

	"sluice/coerce"
	"sluice/handler"
	"sluice/handler/preview"
	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/quote"
)

// Preview computes rows, and stores none.
func (db *DB) Preview() preview.Server { return previewer{db.target} }

type previewer struct{ *target }

func (v previewer) Table(ctx context.Context) (table *handler.Table, err error) {
	if v.cfg.Table != "" {
		if table, err = v.Inspect(ctx); errors.Is(err, ErrNoTable) {
			err = nil
		}
	}
	return table, err
}

// Refusal is the error with which a worker would refuse the table as it was last read, for a cause that
// `sluice doctor --fix` or a grant would not mend. It is nil where no table was read.
func (db *DB) Refusal() error {
	var findings []Finding
	if v := db.target.latest.Load(); v != nil {
		for _, r := range v.readings {
			findings = append(findings, r.findings...)
		}
	}
	return refusal(slices.DeleteFunc(findings, func(f Finding) bool { return f.SQL != "" }))
}

func (v previewer) Rows(ctx context.Context, described *handler.Table, block *coerce.Block) (rows []preview.Row, err error) {
	native := block.Native()
	if described == nil {
		root := &table{}
		for _, n := range native {
			root.columns = append(root.columns, column{name: n.Name, typ: n.Type})
		}
		err = v.entry.Use(ctx, func(s *conn.Session) (err error) {
			rows, err = v.compute(ctx, s, (&shape{peer: s.Peer, root: root}).statement(block.Rows(), native))
			return err
		})
		return rows, err
	}
	known, err := v.known(ctx)
	if err != nil {
		return nil, err
	}
	err = known.shards[0].use(ctx, func(s *conn.Session, r *reading) (err error) {
		for _, n := range native {
			if !r.takes(n.Column) {
				return handler.ErrTableChanged
			}
		}
		rows, err = v.compute(ctx, s, r.statement(block.Rows(), native))
		return err
	})
	return rows, err
}

// compute gives the text of every column that would be stored.
func (v previewer) compute(ctx context.Context, s *conn.Session, st *statement) (rows []preview.Row, err error) {
	stored := slices.DeleteFunc(slices.Clone(st.root.columns), func(c column) bool { return c.kind == "ALIAS" || c.kind == "EPHEMERAL" })
	expressions := fmt.Sprintf("materialize(%s), materialize(%s)",
		cast("["+quote.List(stored, func(c column) string { return "ifNull(toString(" + Ident(c.name) + "), '')" })+"]", "Array(String)"),
		cast("["+quote.List(stored, func(c column) string { return "isNull(" + Ident(c.name) + ")" })+"]", "Array(UInt8)"))
	texts, nulls := new(proto.ColStr).Array(), new(proto.ColUInt8).Array()
	keep := func() {
		for i := range min(texts.Rows(), preview.MaxRows-len(rows)) {
			row, text, null := make(preview.Row, len(stored)), texts.Row(i), nulls.Row(i)
			for j, c := range stored {
				if row[j] = (preview.Value{Column: c.name, Type: c.typ}); null[j] == 0 {
					row[j].Text = &text[j]
				}
			}
			rows = append(rows, row)
		}
	}
	err = s.Pipe(ctx, func(p *conn.Pipe) error {
		// Only a dry run checks the constraints and computes the keys.
		if _, err := v.dryRun(ctx, p, st); err != nil {
			return err
		}
		_, err := v.selectOn(ctx, p, st, dryRunLimit, st.query(expressions, blockTable, stored), proto.Results{{Data: texts}, {Data: nulls}}, keep)
		return err
	})
	return rows, err
}
