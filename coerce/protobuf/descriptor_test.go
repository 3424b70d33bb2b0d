package protobuf_test

import (
	"encoding/base64"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"

	"sluice/coerce"
	"sluice/coerce/internal/formattest"
	"sluice/coerce/protobuf"
	"sluice/coerce/schema"
)

var compiledSources = map[string]string{
	"shop/order.proto": `syntax = "proto3"; import "shop/item.proto"; import "google/protobuf/timestamp.proto";
		message M { repeated shop.Item v = 1 [deprecated = true]; map<string, int32> m = 2; optional google.protobuf.Timestamp at = 3; oneof o { bool b = 4; } }
		service S { rpc Get(M) returns (M); }`,
	"shop/item.proto": `syntax = "proto2"; package shop; message Item { optional string sku = 1 [default = "none"]; extensions 10 to 20; }`,
}

// descriptor is a file as Python's serializer registers it, before base64.
func descriptor(t testing.TB, name string) []byte {
	t.Helper()
	resolver := protocompile.WithStandardImports(&protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(compiledSources)})
	files, err := (&protocompile.Compiler{Resolver: resolver}).Compile(t.Context(), name)
	require.NoError(t, err)
	raw, err := proto.Marshal(protodesc.ToFileDescriptorProto(files[0]))
	require.NoError(t, err)
	return raw
}

func withItem(order, item []byte) *schema.Schema {
	s := file(base64.StdEncoding.EncodeToString(order))
	s.References = []schema.File{{Name: "shop/item.proto", Text: base64.StdEncoding.EncodeToString(item)}}
	return s
}

func TestADescriptorInBase64(t *testing.T) {
	item := descriptor(t, "shop/item.proto")
	format, err := protobuf.New(withItem(descriptor(t, "shop/order.proto"), item), "M", protobuf.Options{})
	require.NoError(t, err)
	message := join(sized(1, text(1, "a")), sized(1), sized(2, text(1, "k"), number(2, 5)), sized(3, number(1, 1)))
	require.Equal(t, `[{"sku":"a"},{"sku":"none"}]|{"k":5}|1970-01-01T00:00:01Z`, formattest.New(t, format, coerce.Options{}, "v", "m", "at").Text(t, message))

	_, err = protobuf.New(withItem([]byte("not one"), item), "M", protobuf.Options{})
	require.ErrorContains(t, err, "is base64, but not of a Protobuf descriptor")
}

// FuzzDescriptor wants no crash from a schema that no parser has made.
func FuzzDescriptor(f *testing.F) {
	f.Add(descriptor(f, "shop/order.proto"), descriptor(f, "shop/item.proto"), join(sized(1, text(1, "a")), sized(2), sized(3)))
	f.Fuzz(func(t *testing.T, order, item, message []byte) {
		if format, err := protobuf.New(withItem(order, item), "M", protobuf.Options{}); err == nil {
			tb := formattest.New(t, format, coerce.Options{}, "v", "v_sku", "m", "at_seconds")
			require.Equal(t, tb.Text(t, message), tb.Text(t, message))
		}
	})
}
