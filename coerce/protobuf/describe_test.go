package protobuf

import (
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/coerce/internal/formattest"
	"sluice/coerce/schema"
)

func TestDeclaredTypes(t *testing.T) {
	const imports = `import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto"; import "google/protobuf/struct.proto";
		import "google/type/date.proto"; import "confluent/type/decimal.proto"; import "confluent/meta.proto";
		import "confluent/type/variant.proto"; import "google/type/phone_number.proto"; enum E { ZERO = 0; ONE = 1; }`
	for syntax, fields := range map[string]map[string]string{
		"proto3": {
			`sint32 v = 1;`:                     "int32",
			`optional fixed64 v = 1;`:           "uint64?",
			`oneof o { float v = 1; }`:          "float32?",
			`repeated E v = 1;`:                 "array of enum",
			`map<int32, M> v = 1;`:              "map of record",
			`M v = 1;`:                          "record?",
			`google.protobuf.Timestamp v = 1;`:  "timestamp in units of 1ns?",
			`google.protobuf.BytesValue v = 1;`: "bytes?",
			`google.protobuf.Struct v = 1;`:     "map? of any?",
			`google.type.Date v = 1;`:           "date?",
			`google.type.PhoneNumber v = 1;`:    "record?",
			`confluent.type.Variant v = 1;`:     "record?",
			`confluent.type.Decimal v = 1;`:     "decimal?",

			`int32 v = 1 [(confluent.field_meta) = { params: [{ key: "connect.type", value: "int8" }] }];`:                                           "int8",
			`confluent.type.Decimal v = 1 [(confluent.field_meta) = { params: [{ value: "10", key: "precision" }, { value: "2", key: "scale" }] }];`: "decimal(10, 2)?",
		},
		"proto2": {
			`required bool v = 1;`:                     "bool",
			`optional sint32 v = 1 [default = -4];`:    `int32 = "-4"`,
			`optional E v = 1 [default = ONE];`:        `enum = "ONE"`,
			`optional bytes v = 1 [default = "\xff"];`: `bytes = "\xff"`,
		},
	} {
		for field, want := range fields {
			f, err := compile(&schema.Schema{File: schema.File{Name: "m.proto", Text: `syntax = "` + syntax + `";` + imports + `message M {` + field + `}`}})
			require.NoError(t, err, field)
			require.Equal(t, want, formattest.Spell(f.top[0].typ.Fields[0]), field)
		}
	}
}
