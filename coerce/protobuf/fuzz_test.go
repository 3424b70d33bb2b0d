package protobuf_test

import (
	"encoding/base64"
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"sluice/coerce"
	"sluice/coerce/internal/formattest"
	"sluice/coerce/protobuf"
)

const treeSource = `syntax = "proto3";
	enum E { ZERO = 0; ONE = 1; }
	message M { Tree v = 1; }
	message Tree {
		int32 a = 1; sint64 b = 2; uint32 c = 3; fixed64 d = 4; optional sint32 e = 5; string s = 6; bytes raw = 7; E kind = 8;
		repeated int64 list = 9; repeated sfixed32 wide = 10; Tree child = 11; repeated Tree kids = 12;
		map<string, Tree> named = 13; map<int32, bool> flags = 14;
		oneof choice { uint64 n = 15; Tree other = 16; } string far = 17;
	}`

// expected spells a message that the library has read, as its JSON text would parse.
func expected(m protoreflect.Message) map[string]any {
	out := map[string]any{}
	for i := range m.Descriptor().Fields().Len() {
		f := m.Descriptor().Fields().Get(i)
		name, v := string(f.Name()), m.Get(f)
		switch {
		case f.IsMap():
			members := map[string]any{}
			for key, v := range v.Map().Range {
				members[key.String()] = expectedValue(f.MapValue(), v)
			}
			out[name] = members
		case f.IsList():
			items := []any{}
			for j := range v.List().Len() {
				items = append(items, expectedValue(f, v.List().Get(j)))
			}
			out[name] = items
		case f.HasPresence() && !m.Has(f):
			out[name] = nil
		default:
			out[name] = expectedValue(f, v)
		}
	}
	return out
}

func expectedValue(f protoreflect.FieldDescriptor, v protoreflect.Value) any {
	switch f.Kind() {
	case protoreflect.MessageKind:
		return expected(v.Message())
	case protoreflect.BytesKind:
		return base64.StdEncoding.EncodeToString(v.Bytes())
	case protoreflect.StringKind, protoreflect.BoolKind:
		return v.Interface()
	case protoreflect.EnumKind:
		if known := f.Enum().Values().ByNumber(v.Enum()); known != nil {
			return string(known.Name())
		}
		return strconv.Itoa(int(v.Enum()))
	default:
		return json.Number(v.String())
	}
}

func libraryReads(body []byte, into proto.Message) bool {
	// The library panics on a map entry whose key comes again with another wire type.
	defer func() { _ = recover() }()
	return proto.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: 50}.Unmarshal(body, into) == nil
}

// FuzzAgainstLibrary wants each message that is loaded to hold what the library
// reads in it, and all that the library writes to be loaded.
func FuzzAgainstLibrary(f *testing.F) {
	leaf := join(number(1, -1), number(2, 3), text(6, "é"), text(7, "\xff"), number(8, 4), sized(9, []byte{1, 2}), number(9, 3), text(10, "abcd"), text(17, "far"))
	f.Add(leaf)
	f.Add(join(sized(11, leaf), sized(11, number(5, 0)), sized(12, leaf), sized(13, text(1, "k"), sized(2, leaf)), sized(13, text(1, "k")),
		sized(14, number(1, 2), number(2, 1)), sized(16, leaf), number(15, 1)))
	sources := &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(map[string]string{"tree.proto": treeSource})}
	files, err := (&protocompile.Compiler{Resolver: sources}).Compile(f.Context(), "tree.proto")
	require.NoError(f, err)
	tb := table(f, treeSource, "", "v")
	f.Fuzz(func(t *testing.T, body []byte) {
		rows, reject := tb.Decode(t, coerce.Record{Value: sized(1, body)})
		read := dynamicpb.NewMessage(files[0].Messages().ByName("Tree"))
		if !libraryReads(body, read) {
			return
		}
		if reject != nil {
			written, err := proto.Marshal(read)
			require.NoError(t, err)
			rows, reject = tb.Decode(t, coerce.Record{Value: sized(1, written)})
			require.Nil(t, reject)
		}
		decoder := json.NewDecoder(strings.NewReader(rows[0][0]))
		decoder.UseNumber()
		var got map[string]any
		require.NoError(t, decoder.Decode(&got))
		require.Equal(t, expected(read), got)
	})
}

// FuzzFramesAndWellKnown wants no crash, and the same result twice.
func FuzzFramesAndWellKnown(f *testing.F) {
	body := join(sized(1, sized(1, text(1, "k"), sized(2, text(3, "a")))), sized(2, number(1, 5)), sized(3, number(2, -5)),
		sized(4, number(1, 2031), number(2, 1), number(3, 1)), sized(5, text(1, "a"), number(3, 2)), sized(6, number(1, 1)), sized(7, text(1, "b")))
	f.Add(join([]byte{0, 0, 0, 0, 1, 2, 2}, body))
	f.Add(join([]byte{0, 0, 0, 0, 1, 2, 2, byte(len(body))}, body))
	source := oneSchema(proto3(`google.protobuf.Struct a = 1; google.protobuf.Timestamp b = 2; google.protobuf.Duration c = 3;
		google.type.Date d = 4; confluent.type.Decimal e = 5; google.type.TimeOfDay f = 6; repeated google.protobuf.BytesValue g = 7;`))
	var tables []*formattest.Table
	for _, framing := range []protobuf.Framing{protobuf.Unframed, protobuf.Varint, protobuf.Fixed64} {
		format := protobuf.NewRegistered(source, protobuf.Options{Framing: framing})
		tables = append(tables, formattest.New(f, format, coerce.Options{}, "a", "b", "c", "d", "e", "f", "g"))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		if len(message) > 5 && message[0] <= 1 {
			copy(message, []byte{0, 0, 0, 0, 1}) // Each new id would only compile the schema again.
		}
		for _, tb := range tables {
			require.Equal(t, tb.Text(t, message), tb.Text(t, message))
		}
	})
}

// FuzzAnySchema wants no crash from a schema, which is compiled without all of the library's checks.
func FuzzAnySchema(f *testing.F) {
	f.Add(treeSource, sized(1, sized(13, text(1, "k"))))
	f.Add(`syntax = "proto2"; package google.protobuf; message M { repeated VEntry v = 1; optional Duration d = 2;
		message VEntry { option map_entry = true; optional string key = 1; optional bool value = 2 [default = true]; } }
		message Duration { optional int64 s = 1; optional int32 n = 2; }`, join(sized(1), sized(2)))
	f.Fuzz(func(t *testing.T, source string, message []byte) {
		if format, err := protobuf.New(file(source), "M", protobuf.Options{}); err == nil {
			tb := formattest.New(t, format, coerce.Options{}, "v", "v_named_key Array(String)", "d Tuple(Int64, Int32)",
				"v_choice Enum8('none' = 0, 'n' = 1)", "v_raw IPv6", "v_kids Array(Tuple(child_a Int32, kind Enum8('a' = 0, 'b' = 1)))")
			require.Equal(t, tb.Text(t, message), tb.Text(t, message))
		}
	})
}
