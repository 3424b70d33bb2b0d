package formats_test

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde/protobuf"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"sluice/tests/testbed"
)

const (
	orderColumns = `id UInt64, at DateTime64(3, 'UTC') DEFAULT '2000-01-01 00:00:00', day Nullable(Date), state LowCardinality(String),
		retries Int32 DEFAULT 9, priority Nullable(Int32), note Nullable(String), deltas Array(Int8), labels Map(UInt32, String),
		items Nested(sku String, weight Float64), card Nullable(String), voucher Nullable(String)`
	fullOrder = `{"id":"1","at":"2031-05-06T07:08:09.123Z","day":{"year":2031,"month":5,"day":6},"state":"PAID","retries":2,"priority":0,
		"note":"","deltas":[-1,2],"labels":{"7":"x"},"items":[{"sku":"a","weight":0.5},{"sku":"b"}],"voucher":"v"}`
	fullRow = `1|2031-05-06 07:08:09.123|2031-05-06|PAID|2|0||[-1,2]|{7:'x'}|['a','b']|[0.5,0]|\N|v`
	// A scalar that is left out is its zero, whatever the column's default.
	bareRow = `2|2000-01-01 00:00:00.000|\N|NEW|0|\N|\N|[]|{}|[]|[]|\N|\N`
)

func protoOrder(t *testing.T, text string) proto.Message {
	t.Helper()
	return protoMessage(t, "shop.Order", text)
}

// protoMessage builds a message from its JSON.
func protoMessage(t *testing.T, name protoreflect.FullName, text string) proto.Message {
	t.Helper()
	linked := protocompile.ResolverFunc(func(path string) (protocompile.SearchResult, error) {
		file, err := protoregistry.GlobalFiles.FindFileByPath(path)
		return protocompile.SearchResult{Desc: file}, err
	})
	compiler := protocompile.Compiler{Resolver: protocompile.CompositeResolver{linked, &protocompile.SourceResolver{ImportPaths: []string{"testdata"}}}}
	files, err := compiler.Compile(t.Context(), "shop/order.proto", "shop/item.proto")
	require.NoError(t, err)
	kind, err := files.AsResolver().FindMessageByName(name)
	require.NoError(t, err)
	message := kind.New().Interface()
	require.NoError(t, protojson.Unmarshal([]byte(text), message))
	return message
}

func protoSerializer(t *testing.T, r *registry) *protobuf.Serializer {
	t.Helper()
	serializer, err := protobuf.NewSerializer(r.Client, serde.ValueSerde, protobuf.NewSerializerConfig())
	require.NoError(t, err)
	return serializer
}

func TestProtobufThroughTheRegistry(t *testing.T) {
	t.Parallel()
	r := newRegistry(t)
	p := newPipeline(t, orderColumns, testbed.Settings{"FORMAT": "protobuf", "SCHEMA_REGISTRY_URL": r.url})
	serializer := protoSerializer(t, r)
	prefixed := serialize(t, serializer, protoOrder(t, fullOrder))
	serializer.SchemaIDSerializer = serde.HeaderSchemaIDSerializer
	p.topic.Produce(t, prefixed, serialize(t, serializer, protoOrder(t, `{"id":"2"}`)),
		serialize(t, serializer, protoOrder(t, `{"id":"3","deltas":[200]}`)),
		serialize(t, serializer, protoOrder(t, `{"id":"4","day":{"year":2031,"month":2,"day":30}}`)),
		&testbed.Record{Value: prefixed.Value[:len(prefixed.Value)-1]})
	p.run(t)
	require.Equal(t, []string{fullRow, bareRow}, p.rows(t, "SELECT * FROM events ORDER BY id"))
	require.Equal(t, []string{"2|out_of_range|deltas", "3|bad_value|day", "4|malformed|"}, p.deadLetters(t))
}

func TestProtobufTypesThatShareATopic(t *testing.T) {
	t.Parallel()
	r := newRegistry(t)
	p := newPipeline(t, "_offset Int64, id UInt64, text String, sku String", testbed.Settings{"FORMAT": "protobuf", "SCHEMA_REGISTRY_URL": r.url})
	serializer := protoSerializer(t, r)
	p.topic.Produce(t,
		serialize(t, serializer, protoMessage(t, "shop.Refund", `{"id":"7"}`)),
		serialize(t, serializer, protoMessage(t, "shop.Order.Remark", `{"text":"nested"}`)),
		serialize(t, serializer, protoMessage(t, "shop.Item", `{"sku":"imported"}`)))
	p.run(t)
	require.Equal(t, []string{"0|7||", "1|0|nested|", "2|0||imported"}, p.rows(t, "SELECT * FROM events ORDER BY _offset"))
}

func TestSeveralProtobufMessagesInARecord(t *testing.T) {
	t.Parallel()
	var varint bytes.Buffer
	var fixed []byte
	for _, text := range []string{fullOrder, `{"id":"2"}`} {
		message := protoOrder(t, text)
		_, err := protodelim.MarshalTo(&varint, message)
		require.NoError(t, err)
		body, err := proto.Marshal(message)
		require.NoError(t, err)
		fixed = append(binary.LittleEndian.AppendUint64(fixed, uint64(len(body))), body...)
	}
	for framing, value := range map[string][]byte{"varint": varint.Bytes(), "fixed64": fixed} {
		t.Run(framing, func(t *testing.T) {
			t.Parallel()
			p := newPipeline(t, orderColumns+", _row UInt32",
				testbed.Settings{"FORMAT": "protobuf", "SCHEMA": "testdata/shop/order.proto:Order", "PROTOBUF_FRAMING": framing})
			p.topic.Send(t, string(value), string(value[:len(value)-1]))
			p.run(t)
			require.Equal(t, []string{fullRow + "|0", bareRow + "|1"}, p.rows(t, "SELECT * FROM events ORDER BY id"))
			require.Equal(t, []string{"1|malformed|"}, p.deadLetters(t))
		})
	}
}
