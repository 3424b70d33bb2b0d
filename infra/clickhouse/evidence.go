package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"sluice/coerce"
	"sluice/handler"
	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/lex"
	"sluice/offsets"
)

// positionColumns are those that evidence needs. It needs _row too, for a message
// of several rows.
func positionColumns() []string { return []string{"_topic", "_partition", "_offset", "_batch"} }

// stores says that the table keeps the value that sluice gives this column.
func (sh *shape) stores(name string) bool {
	c, found := sh.root.columns.find(name)
	return found && c.stored() && (sh.transform == nil || sh.transform.passes(name))
}

// noEvidence says why the table cannot show which of a batch's rows it has.
func (sh *shape) noEvidence() string {
	root := sh.root
	absent := slices.DeleteFunc(positionColumns(), func(name string) bool {
		c, found := root.columns.find(name)
		return found && c.stored()
	})
	changed := slices.DeleteFunc(positionColumns(), sh.stores)
	switch {
	case len(sh.tables)+len(sh.hidden) > 1:
		return "it has views"
	case root.engine == "Null":
		return "it stores no rows"
	case root.family() != "MergeTree":
		return "its engine, " + root.engine + ", merges rows"
	case root.rewrites(append(positionColumns(), "_row")):
		return "its TTL may have merged rows, or cleared their positions"
	case sh.unreadable:
		return "this user may not read its position columns"
	case len(absent) > 0:
		return "it does not store " + strings.Join(absent, ", ")
	case len(changed) > 0:
		return "the transform does not pass on " + strings.Join(changed, ", ") + " unchanged"
	}
	return ""
}

// checkReadable notes whether the user may read the positions of a table with a TTL.
// For any other table that has evidence, the grant is required.
func (sh *shape) checkReadable(ctx context.Context, s *conn.Session) error {
	if !sh.root.expires(nil) || sh.noEvidence() != "" {
		return nil
	}
	err := s.Use(ctx, func(s *conn.Session) error {
		return s.Exec(ctx, conn.Query{SQL: "SELECT _batch, " + sh.root.partSQL() + ", " + sh.originSQL() + " FROM " + sh.root.name.SQL() + " LIMIT 0"})
	})
	sh.unreadable = fault.HasCode(err, proto.ErrAccessDenied)
	if sh.unreadable {
		return nil
	}
	return err
}

// idempotent says that a row that is sent twice ends up in the table once.
func (sh *shape) idempotent() bool {
	return sh.root.family() == "ReplacingMergeTree" && len(sh.tables)+len(sh.hidden) == 1 &&
		sh.rootDrift().of(lex.Split(sh.root.sortingKey)) == ""
}

// originSQL selects a row's origin from its position columns.
func (sh *shape) originSQL() string {
	row := "0"
	if sh.stores("_row") {
		row = "_row"
	}
	return strings.Join([]string{
		cast("ifNull(toString(_topic), '')", "String"), cast("assumeNotNull(_partition)", "Int32"),
		cast("assumeNotNull(_offset)", "Int64"), cast("assumeNotNull("+row+")", "UInt32"),
	}, ", ")
}

func (t *target) Landed(ctx context.Context, _ *handler.Table, batch *offsets.Batch) ([]coerce.Origin, error) {
	v, err := t.known(ctx)
	if err != nil {
		return nil, err
	}
	found := make([][]coerce.Origin, len(v.shards))
	err = conn.Worst(conn.Together(len(v.shards), func(i int) error {
		return v.shards[i].use(ctx, func(s *conn.Session, r *reading) (err error) {
			found[i], err = r.landed(ctx, s, batch)
			return err
		})
	}))
	if err != nil {
		return nil, err
	}
	return slices.Concat(found...), nil
}

func (sh *shape) landed(ctx context.Context, s *conn.Session, batch *offsets.Batch) ([]coerce.Origin, error) {
	if reason := sh.noEvidence(); reason != "" {
		return nil, fmt.Errorf("%w: %s cannot show a batch's rows, because %s", handler.ErrTableChanged, sh.root.name, reason)
	}
	var origins []coerce.Origin
	err := sh.readRows(ctx, s, sh.root, batch, sh.originSQL(), "", func(row conn.Row, part *string) error {
		var o coerce.Origin
		err := row.Scan(part, &o.Topic, &o.Partition, &o.Offset, &o.Row)
		origins = append(origins, o)
		return err
	})
	return origins, err
}
