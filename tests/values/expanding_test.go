package values_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/tests/testbed"
)

// expander writes small messages whose field v has many parts, each of which costs
// the message next to nothing. With no parts, a message is an ordinary one.
type expander struct {
	name     string
	settings testbed.Settings
	// schema is a file's name, and then its text.
	schema []string
	// most is the number of parts that keeps a message small.
	most  int
	write func(parts int) []byte
}

// joined repeats a pattern, in which # stands for the index.
func joined(n int, pattern, separator string) string {
	var out strings.Builder
	for i := range n {
		if i > 0 {
			out.WriteString(separator)
		}
		before, after, numbered := strings.Cut(pattern, "#")
		if out.WriteString(before); numbered {
			fmt.Fprint(&out, i, after)
		}
	}
	return out.String()
}

// field is a Protobuf field that holds bytes.
func field(number byte, body string) string {
	return string(binary.AppendUvarint([]byte{number<<3 | 2}, uint64(len(body)))) + body
}

// containerFile is an Avro container file of one block.
func containerFile(schema, codec string, records int, block []byte) []byte {
	sized := func(text string) string { return string(binary.AppendVarint(nil, int64(len(text)))) + text }
	const marker = "0123456789abcdef"
	header := "Obj\x01\x04" + sized("avro.schema") + sized(schema) + sized("avro.codec") + sized(codec) + "\x00" + marker
	return append(binary.AppendVarint([]byte(header), int64(records)), sized(string(block))+marker...)
}

func expanders(t testing.TB) []expander {
	long := strings.Repeat("k", 10_000)
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	require.NoError(t, err)
	spelled := func(before, part, separator, after string) func(int) []byte {
		return func(parts int) []byte { return []byte(before + joined(parts, part, separator) + after) }
	}
	avro := func(name, items, item string, most int) expander {
		schema := `{"type":"record","name":"m","fields":[{"name":"n","type":"int"},{"name":"v","type":{"type":"array","items":` + items + `}}]}`
		return expander{name, testbed.Settings{"FORMAT": "avro"}, []string{"m.avsc", schema}, most, func(parts int) []byte {
			return slices.Concat(binary.AppendVarint([]byte{2}, int64(parts)), bytes.Repeat([]byte(item), parts), make([]byte, min(parts, 1)))
		}}
	}
	proto := []string{"m.proto", `syntax = "proto3"; message M { int32 n = 1; repeated E v = 2; message E {` + func() (fields string) {
		for i := range 300 {
			fields += fmt.Sprintf("int64 f%d = %d;", i, i+1)
		}
		return fields
	}() + `}}`}
	otlp := func(format string) testbed.Settings {
		return testbed.Settings{"FORMAT": format, "ENVELOPE": "otlp-logs", "COLUMN_PATHS": "n=SeverityNumber"}
	}
	resource := field(1, field(1, field(1, long)+field(2, field(1, long))))
	return []expander{
		{"json nulls", nil, nil, 1_000_000, spelled(`{"n":1,"v":[`, "null", ",", "]}")},
		{"json empty objects", nil, nil, 1_000_000, spelled(`{"n":1,"v":[`, "{}", ",", "]}")},
		{"json strings of json", nil, nil, 400_000, spelled(`{"n":1,"v":[`, `"[0]"`, ",", "]}")},
		{"json members", nil, nil, 400_000, spelled(`{"n":1,"v":{`, `"#":null`, ",", "}}")},
		{"json long key", nil, nil, 100_000, spelled(`{"n":1,"v":{"`+long+`":{`, `"#":0`, ",", "}}}")},
		{"json lines", nil, nil, 700_000, spelled(`{"n":1}`, `{"n":1}`, "", "")},
		{"json exploded", testbed.Settings{"EXPLODE": "e"}, nil, 1_000_000, spelled(`{"n":1,"v":[`+joined(100, "null", ",")+`],"e":[{}`, ",{}", "", "]}")},
		{"json compressed", testbed.Settings{"DECOMPRESS": "zstd"}, nil, 400_000, func(parts int) []byte {
			return encoder.EncodeAll(spelled(`{"n":1}`, `{"n":1,"v":[{},{},{},{},{},{},{},{},{},{}]}`, "", "")(parts), nil)
		}},
		{"json padded", testbed.Settings{"DECOMPRESS": "zstd"}, nil, 490_000, func(parts int) []byte {
			return encoder.EncodeAll(spelled(`{"n":1,"pad":"`+strings.Repeat("x", 28*parts)+`","v":[`, `[""]`, ",", "]}")(parts), nil)
		}},
		{"csv cell", testbed.Settings{"FORMAT": "csv"}, nil, 1_000_000, spelled("n,v\n1,\"[", "NULL", ",", `]"`)},
		{"tsv lines", testbed.Settings{"FORMAT": "tsv", "CSV_HEADER": "true"}, nil, 1_000_000, spelled("n\t"+long+"\n1\t1\n", "1\t1\n", "", "")},
		{"raw", testbed.Settings{"FORMAT": "raw", "COLUMN_CONSTANTS": "n=1"}, nil, 1_000_000, spelled("[", "null", ",", "]")},
		avro("avro nulls", `"null"`, "", 65_000),
		avro("avro long names", `{"type":"record","name":"e","fields":[{"name":"`+long+`","type":"int"}]}`, "\x00", 500_000),
		avro("avro long labels", `{"type":"enum","name":"e","symbols":["`+long+`"]}`, "\x00", 1_000_000),
		avro("avro long decimals", `{"type":"bytes","logicalType":"decimal","precision":400,"scale":400}`, "\x00", 1_000_000),
		{"avro container", testbed.Settings{"FORMAT": "avro"}, nil, 1_000_000, func(parts int) []byte {
			nulls := `{"type":"record","name":"e","fields":[` + joined(100, `{"name":"f#","type":"null"}`, ",") + `]}`
			schema := `{"type":"record","name":"m","fields":[{"name":"n","type":"int"},{"name":"v","type":` + nulls + `}]}`
			return containerFile(schema, "zstandard", 1+parts, encoder.EncodeAll(make([]byte, 1+parts), nil))
		}},
		{"connect", testbed.Settings{"ENVELOPE": "connect"}, nil, 300_000, spelled(`{"schema":{"type":"struct","fields":[{"field":"v","type":"array","items":{"type":"struct","fields":[`+
			joined(20_000, `{"field":"f#"}`, ",")+`]}}]},"payload":{"n":1,"v":[`, "{}", ",", "]}}")},
		{"otlp protobuf", otlp("protobuf"), nil, 1_000_000, func(parts int) []byte {
			return []byte(field(1, resource+field(2, strings.Repeat(field(2, ""), 1+parts))))
		}},
		{"otlp json", otlp("json"), nil, 1_000_000, spelled(`{"resourceLogs":[{"scopeLogs":[{"scope":{"name":"`+long+`"},"logRecords":[{}`, ",{}", "", "]}]}]}")},
		{"protobuf absent fields", testbed.Settings{"FORMAT": "protobuf"}, proto, 20_000, spelled("\x08\x01", "\x12\x00", "", "")},
		{"protobuf framed", testbed.Settings{"FORMAT": "protobuf", "PROTOBUF_FRAMING": "varint"}, proto, 500_000, spelled("\x02\x08\x01", "\x04\x08\x01\x12\x00", "", "")},
	}
}

// variables returns the settings, with the schema in a file.
func (e expander) variables(t testing.TB) testbed.Settings {
	if e.schema == nil {
		return e.settings
	}
	file := filepath.Join(t.TempDir(), e.schema[0])
	require.NoError(t, os.WriteFile(file, []byte(e.schema[1]), 0o600))
	if e.settings["FORMAT"] == "protobuf" {
		file += ":M"
	}
	return e.settings.With(testbed.Settings{"SCHEMA": file})
}

// container is a table in which the parts of v take much room.
type container struct {
	name     string
	settings testbed.Settings
	// columns has a name and a type for each column but n.
	columns []string
}

func containers() []container {
	wide := "Tuple(" + joined(300, "f# Int64", ", ") + ")"
	of := func(name, typ string) container { return container{name, nil, []string{"v " + typ}} }
	return []container{
		of("array", "Array("+wide+")"),
		of("arrays", "Array(Array(FixedString(128)))"),
		of("map", "Map(String, "+wide+")"),
		of("nested", "Nested("+joined(300, "f# Nullable(UUID)", ", ")+")"),
		of("variant", "Variant(Array("+wide+"), String)"),
		of("variants", "Array(Variant("+wide+", UInt8))"),
		of("dynamic", "Dynamic"),
		of("json", "JSON"),
		of("string", "String"),
		of("strings", "Array(LowCardinality(Nullable(String)))"),
		{"typed json", testbed.Settings{"COLUMN_PATHS": "v=$"}, []string{"v JSON(v Array(Tuple(" + joined(300, "f# UInt8", ", ") + ")))"}},
		{"tuple", testbed.Settings{"COLUMN_PATHS": "v=$"}, []string{"v Tuple(n UInt8, v Array(" + wide + "))"}},
		{"flattened", nil, strings.Split(joined(300, "v.f# Array(Int64)", "\n"), "\n")},
		{"sparse", nil, strings.Split(joined(300, "c# Int64", "\n"), "\n")},
		{"unmatched", testbed.Settings{"UNMATCHED_COLUMN": "rest"}, []string{"rest Map(String, String)"}},
	}
}

func (c container) table() []coerce.Column {
	columns := []coerce.Column{{Name: "n", Type: "UInt8"}}
	for _, column := range c.columns {
		name, typ, _ := strings.Cut(column, " ")
		columns = append(columns, coerce.Column{Name: name, Type: typ, Zone: "UTC"})
	}
	return columns
}

func (c container) definition() string {
	var columns []string
	for _, column := range c.table() {
		columns = append(columns, "`"+column.Name+"` "+column.Type)
	}
	return strings.Join(columns, ", ")
}

func named(t testing.TB, message, table string) (expander, container) {
	some, tables := expanders(t), containers()
	return some[slices.IndexFunc(some, func(e expander) bool { return e.name == message })],
		tables[slices.IndexFunc(tables, func(c container) bool { return c.name == table })]
}
