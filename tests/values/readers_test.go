package values_test

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/hamba/avro/v2"
	"github.com/hamba/avro/v2/ocf"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"sluice/coerce"
)

// Each table here is one that ClickHouse's own reader fills. sluice must make the same
// rows of the same bytes, and the test states them, so that neither can be empty.

func literal(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text) + "'"
}

// requireAsServer loads messages, and wants the rows that the server reads in them.
func requireAsServer(t *testing.T, columns string, variables map[string]string, messages [][]byte, format, settings, want string) coerce.Result {
	r, err := newRig(t, columns, variables)
	require.NoError(t, err)
	var records []coerce.Record
	var theirs string
	for _, message := range messages {
		records = append(records, coerce.Record{Value: message})
		rows, err := r.db.Try(fmt.Sprintf("SELECT * FROM format(%s, %s, unhex('%s')) SETTINGS %s FORMAT Values",
			format, literal(columns), hex.EncodeToString(message), settings))
		require.NoError(t, err)
		theirs += "," + strings.TrimSpace(rows)
	}
	require.Equal(t, want, theirs[1:], "the server's rows")
	table, result, err := r.decode(t, records)
	require.NoError(t, err)
	require.Empty(t, result.Rejects)
	r.insert(t, table, result.Block)
	ours, err := r.db.Try("SELECT * FROM t ORDER BY n FORMAT Values")
	require.NoError(t, err)
	require.Equal(t, want, strings.TrimSpace(ours))
	return result
}

// The server has no copy of the well-known files, so the schema declares their types.
const protobufTypes = `
	message Geo { string city = 1; string zip_code = 2; Spot spot = 3; repeated int32 xs = 4; }
	message Spot { int32 z = 1; }
	message Pay { oneof way { string card = 2; Spot cash = 5; } }
	enum State { STATE_OFF = 0; STATE_ON = 1; }
	message Timestamp { int64 seconds = 1; int32 nanos = 2; }
	message Duration { int64 seconds = 1; int32 nanos = 2; }
	message Int32Value { int32 value = 1; }
	message FieldMask { repeated string paths = 1; }
	message Date { int32 year = 1; int32 month = 2; int32 day = 3; }
	message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }`

func TestTablesForTheServersProtobufReader(t *testing.T) {
	t.Parallel()
	const geo, ways = `{city: "Oslo" zip_code: "01" spot {z: 7} xs: [1, 2]}`, "Enum8('none' = 0, 'plastic' = 2, 'cash' = 5)"
	for name, c := range map[string]struct {
		pkg, fields, columns string
		messages             []string
		want                 string
		unknown              int
	}{
		"underscores for dots": {
			fields: "Geo geo = 2;", columns: "geo_city String, GEO_zip_code Nullable(String), `geo.spot_z` Int32",
			messages: []string{"geo " + geo, ""}, want: `(1,'Oslo','01',7),(2,'',NULL,0)`, unknown: 1,
		},
		"dots for underscores": {fields: "string user_id = 2;", columns: "`user.id` String", messages: []string{`user_id: "a"`}, want: `(1,'a')`},
		"a field of the very name wins": {
			fields: "Geo geo = 2; string geo_city = 3;", columns: "geo_city String",
			messages: []string{`geo_city: "flat" geo ` + geo}, want: `(1,'flat')`, unknown: 1,
		},
		"through a repeated field": {
			fields: "repeated Geo geo = 2;", columns: "geo_city Array(String), geo_zip_code Array(String), geo_spot_z Array(Int32), geo_xs Array(Array(Int32))",
			messages: []string{"geo " + geo + " geo {}"}, want: `(1,['Oslo',''],['01',''],[7,0],[[1,2],[]])`,
		},
		"in a Nested column": {
			fields: "repeated Geo geo = 2;", columns: "`geo.city` Array(String), `geo.spot_z` Array(Int32)",
			messages: []string{"geo " + geo + " geo {}"}, want: `(1,['Oslo',''],[7,0])`, unknown: 1,
		},
		"in a tuple": {fields: "Geo geo = 2;", columns: "geo Tuple(spot_z Int32, city String)", messages: []string{"geo " + geo}, want: `(1,(7,'Oslo'))`, unknown: 2},
		"a path in a tuple": {
			fields: "Geo geo = 2;", columns: "geo Tuple(`spot.z` Int32, city String)", messages: []string{"geo " + geo}, want: `(1,(7,'Oslo'))`, unknown: 2,
		},
		"a tuple without names": {
			fields: "Geo geo = 2;", columns: "geo Tuple(String, String, Tuple(Int32), Array(Int32))",
			messages: []string{"geo " + geo}, want: `(1,('Oslo','01',(7),[1,2]))`,
		},
		"a map's entries": {
			fields: "map<string, int32> a = 2; map<int32, Spot> b = 3;", columns: "`a.key` Array(String), `a.value` Array(Int32), b Array(Tuple(key Int32, value_z Int32))",
			messages: []string{`a {key: "k" value: 5} b {key: -1 value {z: 6}}`}, want: `(1,['k'],[5],[(-1,6)])`,
		},
		"times": {
			fields:   "Timestamp a = 2; Duration b = 3; Timestamp c = 4; repeated Timestamp d = 5;",
			columns:  "a Tuple(seconds Int64, nanos Int32), b Tuple(Int64, Int32), c_seconds DateTime('UTC'), `c.nanos` Int32, d Array(Tuple(seconds Int64, nanos Int32))",
			messages: []string{"a {seconds: -5 nanos: 6} b {seconds: -61 nanos: -7} c {seconds: 1900000000 nanos: 8} d {seconds: 1} d {}", ""},
			want:     `(1,(-5,6),(-61,-7),'2030-03-17 17:46:40',8,[(1,0),(0,0)]),(2,(0,0),(0,0),'1970-01-01 00:00:00',0,[])`,
		},
		"wrappers": {
			fields: "Int32Value a = 2; Int32Value b = 3; FieldMask c = 4;", columns: "a Tuple(value Int32), b_value Nullable(Int32), c Tuple(paths Array(String))",
			messages: []string{`a {value: 4} b {value: 5} c {paths: "p"}`, ""}, want: `(1,(4),5,(['p'])),(2,(0),NULL,([]))`,
		},
		"days and hours": {
			pkg: "google.type", fields: "Date a = 2; TimeOfDay b = 3;",
			columns:  "a Tuple(year Int32, month Int32, day Int32), b Tuple(hours Int32, minutes Int32, seconds Int32, nanos Int32)",
			messages: []string{"a {year: 2032 month: 2 day: 29} b {hours: 23 minutes: 1 seconds: 2 nanos: 3}", "a {month: 12 day: 24}"},
			want:     `(1,(2032,2,29),(23,1,2,3)),(2,(0,12,24),(0,0,0,0))`,
		},
		"which member of a oneof": {
			fields: "oneof way { string card = 2; Spot cash = 5; }", columns: "way " + ways + ", card String, cash_z Int32",
			messages: []string{`card: ""`, "cash {z: 3}", ""}, want: `(1,'plastic','',0),(2,'cash','',3),(3,'none','',0)`,
		},
		"a oneof further down": {
			fields:   "Pay a = 2; repeated Pay b = 3;",
			columns:  "a_way " + ways + ", a_card String, b Array(Tuple(way " + ways + ", card String, cash_z Int32))",
			messages: []string{`a {card: "x"} b {cash {z: 1}} b {card: "y"} b {}`}, want: `(1,'plastic','x',[('cash','',1),('plastic','y',0),('none','',0)])`, unknown: 1,
		},
		"an enum by its numbers or in another case": {
			fields: "State a = 2; State b = 3;", columns: "a Enum8('off' = 0, 'on' = 1), b Enum8('state_off' = 5, 'state_on' = 6)",
			messages: []string{"a: STATE_ON b: STATE_ON", ""}, want: `(1,'on','state_on'),(2,'off','state_off')`,
		},
		"bytes that are absent or text": {
			fields: "bytes a = 2; bytes b = 3; bytes c = 4;", columns: "a IPv6, b UUID, c FixedString(2)",
			messages: []string{"", `a: "0123456789abcdef" b: "61f0c404-5cb3-11e7-907b-a6006ad3dba0" c: "ab"`},
			want:     `(1,'::','00000000-0000-0000-0000-000000000000','\0\0'),(2,'3031:3233:3435:3637:3839:6162:6364:6566','61f0c404-5cb3-11e7-907b-a6006ad3dba0','ab')`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			source := fmt.Sprintf(`syntax = "proto3"; package %s; message M { int32 n = 1; %s } %s`, cmp.Or(c.pkg, "google.protobuf"), c.fields, protobufTypes)
			path := filepath.Join(t.TempDir(), "m.proto")
			require.NoError(t, os.WriteFile(path, []byte(source), 0o600))
			files, err := (&protocompile.Compiler{Resolver: &protocompile.SourceResolver{}}).Compile(t.Context(), path)
			require.NoError(t, err)
			var messages [][]byte
			for i, text := range c.messages {
				m := dynamicpb.NewMessage(files[0].Messages().ByName("M"))
				require.NoError(t, prototext.Unmarshal(fmt.Appendf(nil, "n: %d %s", i+1, text), m))
				wire, err := proto.Marshal(m)
				require.NoError(t, err)
				messages = append(messages, wire)
			}
			result := requireAsServer(t, "n Int32, "+c.columns, map[string]string{"FORMAT": "protobuf", "SCHEMA": path + ":M"}, messages, "ProtobufSingle",
				"input_format_protobuf_oneof_presence = 1, format_schema_source = 'string', format_schema_message_name = 'M', format_schema = "+literal(source), c.want)
			require.Equal(t, c.unknown, result.UnknownFields, "unknown fields")
		})
	}
}

func TestTablesForTheServersAvroReader(t *testing.T) {
	t.Parallel()
	const opened, closed = `{"type":"record","name":"Opened","fields":[{"name":"by","type":"string"}]}`, `{"type":"record","name":"Closed","fields":[{"name":"by","type":"string"}]}`
	type object = map[string]any
	for name, c := range map[string]struct {
		field, columns string
		values         []any
		want           string
	}{
		"each kind of branch": {
			`["null",` + opened + `,` + closed + `,"string","long",{"type":"array","items":"int"},{"type":"enum","name":"E","symbols":["P"]}]`,
			"`v.Opened.by` Nullable(String), `v.Closed` Tuple(by String), `v.string` String, `v.long` Nullable(Int64), `v.array` Array(Int32), `v.E` String",
			[]any{
				nil, object{"bank.Opened": object{"by": "a"}}, object{"bank.Closed": object{"by": "b"}}, object{"string": `{"long":1}`}, object{"long": int64(9)},
				object{"array": []any{3}}, object{"bank.E": "P"},
			},
			`(1,NULL,(''),'',NULL,[],''),(2,'a',(''),'',NULL,[],''),(3,NULL,('b'),'',NULL,[],''),(4,NULL,(''),'{"long":1}',NULL,[],''),` +
				`(5,NULL,(''),'',9,[],''),(6,NULL,(''),'',NULL,[3],''),(7,NULL,(''),'',NULL,[],'P')`,
		},
		"an optional record": {`["null",` + opened + `]`, "`v.Opened.by` Nullable(String)", []any{object{"bank.Opened": object{"by": "a"}}, nil}, `(1,'a'),(2,NULL)`},
		"a union in a union's record": {
			`["long",{"type":"record","name":"Wrap","fields":[{"name":"in","type":[` + opened + `,` + closed + `]}]}]`, "`v.long` Int64, `v.Wrap.in.Opened.by` String, `v.Wrap.in.Closed.by` String",
			[]any{object{"bank.Wrap": object{"in": object{"bank.Closed": object{"by": "b"}}}}, object{"long": int64(2)}}, `(1,0,'','b'),(2,2,'','')`,
		},
		"a map":                         {`["long",{"type":"map","values":"int"}]`, "`v.long` Int64, `v.map` Map(String, Int32)", []any{object{"map": object{"long": 4}}}, `(1,0,{'long':4})`},
		"an underscore is no dot in it": {opened, "v_by String, `v.by` String", []any{object{"by": "a"}}, `(1,'','a')`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			schema, err := avro.ParseWithCache(`{"type":"record","name":"bank.R","fields":[{"name":"n","type":"int"},{"name":"v","type":`+c.field+`}]}`, "", &avro.SchemaCache{})
			require.NoError(t, err)
			var file bytes.Buffer
			encoder, err := ocf.NewEncoderWithSchema(schema, &file, ocf.WithCodec(ocf.Deflate), ocf.WithBlockLength(3))
			require.NoError(t, err)
			for i, v := range c.values {
				require.NoError(t, encoder.Encode(object{"n": i + 1, "v": v}))
			}
			require.NoError(t, encoder.Close())
			result := requireAsServer(t, "n Int32, "+c.columns, map[string]string{"FORMAT": "avro"}, [][]byte{file.Bytes()}, "Avro", "input_format_avro_allow_missing_fields = 1", c.want)
			require.Zero(t, result.UnknownFields)
		})
	}
}
