package avro

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/coerce/internal/formattest"
	"sluice/coerce/schema"
)

func TestDeclaredTypes(t *testing.T) {
	connect := func(base, name, parameters string) string {
		return fmt.Sprintf(`{"type":%q,"connect.name":%q,"connect.parameters":{%s}}`, base, name, parameters)
	}
	for field, want := range map[string]string{
		`"long","default":9007199254740993`:                   "int64 = 9007199254740993",
		`"float","default":0.5`:                               "float32 = 0.5",
		`"boolean","default":true`:                            "bool = true",
		`["null","string"],"default":null`:                    "string?",
		`["string","null"],"default":"a"`:                     `string? = "a"`,
		`["null","int","string"]`:                             `one of ["int" "string"]?`,
		`["null","R"]`:                                        "record?",
		`"int","default":"wrong"`:                             "int32",
		`{"type":"int","connect.type":"int16"}`:               "int16",
		`{"type":"fixed","name":"F","size":2},"default":"ÿa"`: `bytes2 = "\xffa"`,
		`{"type":"string","logicalType":"uuid"}`:              "uuid",
		`{"type":"int","logicalType":"date"},"default":3`:     "date = 3",
		`{"type":"string","logicalType":"timestamp-millis"}`:  "string",

		`{"type":"array","items":["null","int"]},"default":[1,null]`:                          "array of int32? = an array of 2",
		`{"type":"map","values":"double"},"default":[]`:                                       "map of float64",
		`{"type":"enum","name":"E","symbols":["A"]},"default":"A"`:                            `enum = "A"`,
		`{"type":"long","logicalType":"local-timestamp-micros"}`:                              "local timestamp in units of 1µs",
		`{"type":"bytes","logicalType":"decimal","precision":9,"scale":2},"default":"\u007b"`: `decimal(9, 2) = "{"`,

		connect("long", "io.debezium.time.MicroDuration", ""):                                                     "duration in units of 1µs",
		connect("string", "io.debezium.time.ZonedTimestamp", ""):                                                  "timestamp in units of 1µs",
		connect("string", "io.debezium.data.Enum", `"allowed":"a,b"`):                                             "enum",
		connect("bytes", "io.debezium.data.Bits", `"length":"30"`):                                                "bits30",
		connect("bytes", "org.apache.kafka.connect.data.Decimal", `"scale":"2","connect.decimal.precision":"10"`): "decimal(10, 2)",
	} {
		p, err := compile(&schema.Schema{File: schema.File{Text: `{"type":"record","name":"R","fields":[{"name":"v","type":` + field + `}]}`}})
		require.NoError(t, err, field)
		require.Equal(t, want, formattest.Spell(p.row.Fields[0]), field)
	}
}
