package workload

import (
	"fmt"
	"strconv"
	"strings"

	"sluice/coerce"
)

// Changes is Main's rows as Debezium's PostgreSQL connector inserts them, each behind
// Connect's schema: about 5.6 kB. The table also has the operation and its place in the log.
func Changes() Workload {
	w := Main()
	field := func(typ, name string) string { return fmt.Sprintf(`{"type":%q,"optional":true,"field":%q}`, typ, name) }
	types := map[kind]string{isText: "string", isLong: "int64", isInt: "int32", isDouble: "double", isBool: "boolean"}
	var row, source []string
	for _, c := range w.Columns {
		if kindOf(c) == isTime {
			row = append(row, `{"type":"string","optional":false,"name":"io.debezium.time.ZonedTimestamp","version":1,"field":"`+c.Name+`"}`)
		} else {
			row = append(row, field(types[kindOf(c)], c.Name))
		}
	}
	for name := range strings.FieldsSeq("version connector name snapshot db sequence schema table") {
		source = append(source, field("string", name))
	}
	for name := range strings.FieldsSeq("ts_ms ts_us ts_ns txId lsn xmin") {
		source = append(source, field("int64", name))
	}
	record := func(fields []string, typ, name string) string {
		return fmt.Sprintf(`{"type":"struct","fields":[%s],"optional":true,"name":%q,"field":%q}`, strings.Join(fields, ","), typ, name)
	}
	schema := `{"type":"struct","fields":[` + strings.Join([]string{
		record(row, "shop.public.access.Value", "before"), record(row, "shop.public.access.Value", "after"),
		record(source, "io.debezium.connector.postgresql.Source", "source"),
		record([]string{field("string", "id"), field("int64", "total_order"), field("int64", "data_collection_order")}, "event.block", "transaction"),
		field("string", "op"), field("int64", "ts_ms"), field("int64", "ts_us"), field("int64", "ts_ns"),
	}, ",") + `],"optional":false,"name":"shop.public.access.Envelope","version":2}`

	w.Name, w.Columns = "debezium", append(w.Columns, columns("_op LowCardinality(String)\nlsn Int64")...)
	w.Options = coerce.Options{Envelope: coerce.DebeziumEnvelope, Paths: coerce.ByColumn{"lsn": "_source.lsn"}}
	w.write = func(m *message) {
		access(m)
		after, ms, lsn := strings.Join(m.members, ","), strconv.FormatInt(startMs+m.n, 10), 30_000_000+900*m.n
		times := `"ts_ms":` + ms + `,"ts_us":` + ms + `000,"ts_ns":` + ms + `000000`
		m.members = nil
		m.raw("schema", schema)
		m.raw("payload", fmt.Sprintf(`{"before":null,"after":{%s},"source":{"version":"3.1.1.Final","connector":"postgresql","name":"shop",`+
			`"snapshot":"false","db":"shop","sequence":"[\"%d\",\"%d\"]","schema":"public","table":"access",%s,"txId":%d,"lsn":%[3]d,"xmin":null},`+
			`"transaction":null,"op":"c",%[4]s}`, after, lsn-900, lsn, times, 700+m.n))
	}
	return w
}
