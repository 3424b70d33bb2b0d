package coerce_test

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/coerce/avro"
	"sluice/coerce/internal/formattest"
	"sluice/coerce/protobuf"
	"sluice/coerce/schema"
)

// versions is a registry whose ids count from 1.
type versions []string

func (v versions) Fetch(id schema.ID, _ int64) (*schema.Schema, error) {
	s := &schema.Schema{Type: schema.Avro, File: schema.File{Name: "s", Text: v[id.Number-1]}}
	if strings.HasPrefix(s.Text, "message") {
		s.Type, s.Text = schema.Protobuf, `syntax = "proto3";`+s.Text
	}
	return s, nil
}

func (v versions) format() coerce.Format {
	if strings.HasPrefix(v[0], "message") {
		return protobuf.NewRegistered(v, protobuf.Options{})
	}
	return avro.NewRegistered(v)
}

func ofVersion(id int, body string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), body...)
}

// avroRecord takes each field as its name, a colon, and the JSON from its type on.
func avroRecord(name string, fields ...string) string {
	for i, field := range fields {
		name, rest, _ := strings.Cut(field, ":")
		fields[i] = fmt.Sprintf(`{"name":%q,"type":%s}`, name, rest)
	}
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(fields, ","))
}

func avroEnum(symbols string) string { return `{"type":"enum","name":"E","symbols":[` + symbols + `]}` }

func TestAnAliasKeepsItsColumn(t *testing.T) {
	const renamed, ash = `buyer:"string","aliases":["client","customer"]`, "\x06ash"
	inner := avroRecord("In", renamed)
	list := avroRecord("R", `items:{"type":"array","items":`+inner+`}`)
	for _, c := range []struct {
		schema, body string
		options      coerce.Options
		columns      []string
		want         string
	}{
		{avroRecord("R", renamed), ash, coerce.Options{}, []string{"Customer"}, "ash"},
		{avroRecord("R", renamed), ash, coerce.Options{}, []string{"customer", "buyer"}, "ash|ash"},
		{avroRecord("R", renamed, `customer:"int"`), ash + "\x02", coerce.Options{}, []string{"customer", "buyer"}, "1|ash"},
		{avroRecord("R", `new:["null",`+inner+`],"aliases":["old"]`), "\x02" + ash, coerce.Options{}, []string{"old.customer"}, "ash"},
		{avroRecord("R", "in:"+inner), ash, coerce.Options{Paths: coerce.ByColumn{"who": "in.customer"}}, []string{"who"}, "ash"},
		{list, "\x04" + ash + "\x06elm\x00", coerce.Options{Explode: "items"}, []string{"customer", "items.client"}, "ash|ash; elm|elm"},
		{avroRecord("R", renamed), ash, coerce.Options{Match: coerce.ByColumn{"customer": "ash"}}, []string{"buyer"}, "ash"},
		{list, "\x04" + ash + "\x06elm\x00", coerce.Options{Explode: "items", Match: coerce.ByColumn{"client": "elm"}}, []string{"buyer"}, "elm"},
		{avroRecord("R", `lines:{"type":"array","items":`+inner+`},"aliases":["items"]`), "\x04" + ash + "\x06elm\x00",
			coerce.Options{Explode: "items"}, []string{"customer"}, "ash; elm"},
		{avroRecord("R", `before:["null",`+inner+`]`, `after:["null","In"]`, `op:"string"`), "\x02" + ash + "\x00\x02d",
			coerce.Options{Envelope: coerce.DebeziumEnvelope}, []string{"customer", "_deleted"}, "ash|1"},
	} {
		c.options.NewColumns, c.options.NewColumnsMax = true, 100
		tb := formattest.New(t, versions{c.schema}.format(), c.options, c.columns...)
		require.Equal(t, c.want, tb.Text(t, ofVersion(1, c.body)), c.schema)
		require.Empty(t, tb.Builder.Result().NewColumns, c.schema)
		require.Zero(t, tb.Builder.Result().UnknownFields, c.schema)
	}
}

func TestWhatChangedInASchema(t *testing.T) {
	const optional = "is now optional, and a null is stored as zero or the default unless the column is Nullable"
	for _, c := range []struct {
		before, after string
		want          string
	}{
		{avroRecord("R", `a:"int"`), avroRecord("R", `a:"int","doc":"words"`), ""},
		{avroRecord("R", `a:"int"`), avroRecord("R", `x:"int","aliases":["a"]`), `"x" was named "a", which affects the column "a"`},
		{avroRecord("R", `a:"int"`), avroRecord("R", `x:"int"`),
			`"x" is new, of type int32, which affects no column; "a" is gone, which affects the column "a"; no field is left for the column "a"`},
		{avroRecord("R", `a:"int"`), avroRecord("R", `a:["null","int"]`), `"a" ` + optional + `, which affects the column "a"`},
		{avroRecord("R", `a:"float"`), avroRecord("R", `a:"double"`), `"a" was float32 and is now float64, which affects the column "a"`},
		{avroRecord("R", `a:"int"`), avroRecord("R", `a:"int","default":1`, `b:"string","default":"eu"`),
			`"a" had no default and now has the default 1, which affects the column "a"; ` +
				`"b" is new, of type string, with the default "eu", which the rows of earlier schemas lack, which affects the column "b"`},
		{avroRecord("R", "a:"+avroEnum(`"NEW","PAID","OLD"`)), avroRecord("R", "a:"+avroEnum(`"NEW","HELD","PAID"`)),
			`"a" has the new symbol "HELD", numbered 1, which affects the column "a"; ` +
				`"a" has "PAID" at 2 and no longer at 1, so its number means something else, which affects the column "a"; ` +
				`"a" no longer has the symbol "OLD", which affects the column "a"`},
		{avroRecord("R", "g:"+avroRecord("G", `z:"int"`, `next:["null","G"]`)), avroRecord("R", "g:"+avroRecord("G", `z:"long"`, `next:["null","G"]`)),
			`"g.z" was int32 and is now int64, which affects the columns "g", "g.z"`},
		{`message R { int32 a = 1; }`, `message R { int32 b = 1; }`, `"b" was named "a", which affects the columns "a", "b"; no field is left for the column "a"`},
		{`message R { G g = 1; } message G { int32 y = 1; }`, `message R { G g = 1; } message G { optional int32 y = 1; }`,
			`"g.y" ` + optional + `, which affects the columns "g", "g_y"`},
	} {
		tb, watch := formattest.New(t, versions{c.before, c.after}.format(), coerce.Options{}, "a", "b", "g", "g.z", "g_y"), coerce.SchemaWatch{}
		var said []string
		// Producers of both versions run side by side. A message need not be sound to show its schema.
		for _, id := range []int{1, 1, 2, 1, 2} {
			tb.Text(t, ofVersion(id, "\x00"))
			for _, note := range watch.Review(tb.Builder.Result()) {
				said = append(said, strings.TrimPrefix(note.Text, `schema 2 of "R" differs from schema 1: `))
			}
		}
		require.Equal(t, c.want, strings.Join(said, "\n"), c.after)
	}
}

func TestSchemasAreComparedByTopicAndName(t *testing.T) {
	all := versions{avroRecord("A", `a:"int"`), avroRecord("B", `b:"int"`), avroRecord("A", `a:"long"`)}
	tb := formattest.New(t, all.format(), coerce.Options{}, "a", "b")
	var records []coerce.Record
	for _, message := range []string{"x1", "x2", "y3", "x1", "x3"} {
		records = append(records, coerce.Record{Topic: message[:1], Value: ofVersion(int(message[1]-'0'), "\x00")})
	}
	require.NoError(t, tb.Builder.Add(records))
	require.Equal(t, []coerce.SchemaNote{
		{Topic: "x", Text: `schema 2 of "B" is a new type of record in the topic, and has no field for the column "a"`},
		{Topic: "x", Text: `schema 3 of "A" differs from schema 1: "a" was int32 and is now int64, which affects the column "a"`},
	}, new(coerce.SchemaWatch).Review(tb.Builder.Result()))
}

func TestAnEnumThatIsStoredByItsPosition(t *testing.T) {
	record := avroRecord("R", "a:"+avroEnum(`"NEW"`), `b:["null","E"]`, `c:{"type":"array","items":"E"}`, `d:"E"`, `e:"E"`)
	tb := formattest.New(t, versions{record}.format(), coerce.Options{}, "a UInt8", "b Nullable(Int32)", "c Array(UInt8)", "d Enum8('NEW' = 4)", "e")
	require.Equal(t, "NEW", tb.Text(t, ofVersion(1, "\x00\x00\x00\x00\x00")))
	notes := new(coerce.SchemaWatch).Review(tb.Builder.Result())
	require.Len(t, notes, 3)
	for i, column := range []string{"a", "b", "c"} {
		require.True(t, notes[i].Warning)
		require.Contains(t, notes[i].Text, fmt.Sprintf("the column %q stores an Avro enum by its position", column))
	}

	// Protobuf's numbers are written down, and stay.
	tb = formattest.New(t, versions{`message R { E a = 1; } enum E { NEW = 0; }`}.format(), coerce.Options{}, "a UInt8")
	tb.Text(t, ofVersion(1, "\x00"))
	require.Equal(t, 1, tb.Builder.Rows())
	require.Empty(t, new(coerce.SchemaWatch).Review(tb.Builder.Result()))
}

func TestTheNameOfARecordInAUnion(t *testing.T) {
	union := "[" + avroRecord("bank.Deposited", `a:"int"`) + "," + avroRecord("bank.Withdrawn", `a:"int"`) + "]"
	tb := formattest.New(t, versions{union}.format(), coerce.Options{}, "a", "_schema_name", "_schema_id")
	require.Equal(t, "1|bank.Deposited|1", tb.Text(t, ofVersion(1, "\x00\x02")))
	require.Equal(t, "1|bank.Withdrawn|1", tb.Text(t, ofVersion(1, "\x02\x02")))
}

// Each column has its own copy of what it takes from each element.
func TestRoutesThatOutgrowARowRejectIt(t *testing.T) {
	columns := []string{"g_y Array(Int32)", "G_y Array(Int32)", "g_Y Array(Int32)", "G_Y Array(Int32)"}
	for _, mode := range []coerce.BadValueMode{coerce.OnBadReject, coerce.OnBadDefault} {
		tb := formattest.New(t, versions{`message R { repeated G g = 1; } message G { int32 y = 1; }`}.format(), coerce.Options{OnBadValue: mode}, columns...)
		require.Contains(t, tb.Text(t, ofVersion(1, "\x00"+strings.Repeat("\x0a\x00", coerce.MaxValues/5))), "over_limit")
	}
}
