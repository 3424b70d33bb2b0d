package formats_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/handler"
	"sluice/infra/formats"
	"sluice/tests/testbed"
)

func folder(t *testing.T) string {
	t.Helper()
	root := t.TempDir()
	for name, text := range map[string]string{
		"shop/v1/order.proto": "\ufeffsyntax = \"proto3\";\r\npackage shop.v1;\r\n" + `import "common/money.proto"; import "validate/validate.proto";
			message Order { common.Money total = 1 [(validate.rules).message.required = true]; } message Other { int32 x = 1; }`,
		"common/money.proto": `syntax = "proto3"; package common; import "unit.proto"; message Money { int64 cents = 1; Unit unit = 2; }`,
		"unit.proto":         `syntax = "proto3"; enum Unit { EUR = 0; }`,
		"escape.proto":       `syntax = "proto3"; import "../unit.proto"; message M { Unit u = 1; }`,
		"money.avsc":         "\ufeff" + `{"type":"record","name":"Money","fields":[{"name":"cents","type":"long"}]}`,
		"order.avsc":         `{"type":"record","name":"Order","fields":[{"name":"total","type":"Money"}]}`,
	} {
		path := filepath.Join(root, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o750))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	}
	return root
}

func open(t *testing.T, config formats.Config) (*coerce.Codec, error) {
	return formats.Open(t.Context(), config, coerce.Options{}, slog.New(slog.DiscardHandler))
}

func TestSchemasFromFilesAndURLs(t *testing.T) {
	root := folder(t)
	files := http.FileServer(http.Dir(root))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the registry's credentials were sent to a schema's URL")
		}
		files.ServeHTTP(w, r)
	}))
	defer server.Close()
	fingerprints := map[string]bool{}
	for _, base := range []string{root, server.URL} {
		for message, config := range map[string]formats.Config{
			"\x0a\x02\x08\x07": {Format: formats.Protobuf, Schema: []string{base + "/shop/v1/order.proto:Order"}},
			"\x0e":             {Format: formats.Avro, Schema: []string{base + "/money.avsc", base + "/order.avsc"}},
		} {
			config.Token = "for the registry alone"
			codec, err := open(t, config)
			require.NoError(t, err)
			builder, err := codec.NewBuilder([]coerce.Column{{Name: "total.cents", Type: "String"}})
			require.NoError(t, err)
			require.NoError(t, builder.Add([]coerce.Record{{Value: []byte(message)}}))
			cells, err := builder.Result().Block.Cells("total.cents")
			require.NoError(t, err)
			cents, _ := cells.At(0)
			require.Equal(t, "7", string(cents))
			fingerprints[codec.Fingerprint()] = true
		}
	}
	require.Len(t, fingerprints, 2, "a fingerprint rests on the schema, not on where it lies")
}

func TestWrongSettingsAreNamed(t *testing.T) {
	root := folder(t)
	for want, config := range map[string]formats.Config{
		"must say where the schema is": {Format: formats.Protobuf},
		"used only when":               {Format: formats.JSON, Schema: []string{"a.avsc"}},
		"must be one .proto file":      {Format: formats.Protobuf, Schema: []string{"a.proto", "b.proto"}},
		"no such file":                 {Format: formats.Avro, Schema: []string{root + "/missing.avsc"}},
		"unknown type: Money":          {Format: formats.Avro, Schema: []string{root + "/order.avsc"}},
		"an Avro schema must be JSON":  {Format: formats.Avro, Schema: []string{root + "/unit.proto"}},
		"shop.v1.Order, shop.v1.Other": {Format: formats.Protobuf, Schema: []string{root + "/shop/v1/order.proto"}},
		"not a path below":             {Format: formats.Protobuf, Schema: []string{root + "/escape.proto"}},
		"SLUICE_CSV_QUOTE":             {Format: formats.TSV, CSVOptions: formats.CSVOptions{Quote: "ab"}},
	} {
		_, err := open(t, config)
		require.ErrorAs(t, err, new(*handler.ConfigError))
		require.ErrorContains(t, err, want)
	}
}

func TestAURLThatIsDownIsAway(t *testing.T) {
	_, err := open(t, formats.Config{Format: formats.Protobuf, Schema: []string{"http://" + testbed.FreeAddr() + "/a.proto?key=hunter2"}})
	require.ErrorAs(t, err, new(*handler.AwayError))
	require.NotErrorAs(t, err, new(*handler.ConfigError))
	require.NotContains(t, err.Error(), "hunter2")
}
