package clickhouse

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/ClickHouse/ch-go/proto"

	"sluice/coerce"
	"sluice/handler"
	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/quote"
)

// Recall asks every shard, since a key's rows stay where an earlier routing put them.
func (t *target) Recall(ctx context.Context, lookup coerce.Lookup, each func(coerce.StoredRow)) error {
	v, err := t.known(ctx)
	if err != nil {
		return err
	}
	block := wireBlock{rows: lookup.Rows}
	var numbers []byte
	for row := range lookup.Rows {
		numbers = binary.LittleEndian.AppendUint32(numbers, uint32(row))
	}
	for _, key := range lookup.Keys {
		block.columns = append(block.columns, wireColumn{key.Name, key.Type, key.Data})
	}
	block.columns = append(block.columns, wireColumn{"sluice_key", "UInt32", [][]byte{numbers}})
	var mu sync.Mutex
	return conn.Worst(conn.Together(len(v.shards), func(i int) error {
		return v.shards[i].use(ctx, func(s *conn.Session, r *reading) error {
			return t.recallAt(ctx, s, &statement{shape: r.shape, block: block}, lookup, func(row coerce.StoredRow) {
				mu.Lock()
				defer mu.Unlock()
				each(row)
			})
		})
	}))
}

func (t *target) recallAt(ctx context.Context, s *conn.Session, st *statement, lookup coerce.Lookup, each func(coerce.StoredRow)) error {
	absent := func(name string) bool { return !st.stores(name) }
	if slices.ContainsFunc(lookup.Columns, absent) || slices.ContainsFunc(lookup.Keys, func(key coerce.NativeColumn) bool { return !st.takes(key.Column) }) {
		return handler.ErrTableChanged
	}
	if err := st.root.sync(ctx, s, st.root.name, s.Dialer.Timeout*3/4); err != nil {
		return err
	}
	var (
		keys       proto.ColUInt32
		partitions proto.ColInt32
	)
	texts, nulls := new(proto.ColStr).Array(), new(proto.ColUInt8).Array()
	return s.Pipe(ctx, func(p *conn.Pipe) error {
		_, err := t.selectOn(ctx, p, st, dryRunLimit, st.recallSQL(lookup), proto.Results{{Data: &keys}, {Data: &partitions}, {Data: texts}, {Data: nulls}}, func() {
			for i, key := range keys {
				row, text := coerce.StoredRow{Key: int(key), Partition: partitions[i]}, texts.Row(i)
				for j, null := range nulls.Row(i) {
					if row.Values = append(row.Values, &text[j]); null == 1 {
						row.Values[j] = nil
					}
				}
				each(row)
			}
		})
		return err
	})
}

// recallSQL reads without FINAL, which would hide a deleted row and all but the last.
// The third word of a part's name is its last block's number.
func (sh *shape) recallSQL(lookup coerce.Lookup) string {
	keys := quote.List(lookup.Keys, func(c coerce.NativeColumn) string { return Ident(c.Name) })
	spell := func(format, typ string) string {
		return cast("["+quote.List(lookup.Columns, func(name string) string { return fmt.Sprintf(format, Ident(name)) })+"]", typ)
	}
	partition, settings := "-1", "final = 0"
	if sh.stores("_partition") {
		partition = "ifNull(_partition, -1)"
	}
	if sh.root.shared {
		settings += ", select_sequential_consistency = 1"
	}
	return fmt.Sprintf("SELECT sluice_key, sluice_partition, sluice_texts, sluice_nulls FROM ("+
		"SELECT %[1]s, %[2]s AS sluice_partition, %[3]s AS sluice_texts, %[4]s AS sluice_nulls, toInt64(splitByChar('_', _part)[3]) AS sluice_order "+
		"FROM %[5]s WHERE (%[1]s) IN (SELECT %[1]s FROM %[6]s)) AS stored "+
		"ALL INNER JOIN %[6]s AS wanted USING (%[1]s) ORDER BY sluice_order SETTINGS %[7]s",
		keys, "materialize("+cast(partition, "Int32")+")", spell("ifNull(toString(%s), '')", "Array(String)"), spell("isNull(%s)", "Array(UInt8)"),
		sh.root.name.SQL(), blockTable, settings)
}
