package formats_test

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/known/sourcecontextpb"

	"sluice/tests/testbed"
)

const idSchema = `{"type":"record","name":"Event","fields":[{"name":"id","type":"long"}]}`

// serveReplies answers 200 for each path, and any other as a web server does.
func serveReplies(t *testing.T, replies map[string]string) string {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply, found := replies[r.URL.Path]
		if strings.Contains(reply, "error_code") || !found {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, reply)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// old is a record whose id no registry can still be waiting for.
func old(value string, headers ...testbed.Header) *testbed.Record {
	return &testbed.Record{Value: []byte(value), Headers: headers, Timestamp: time.Now().Add(-time.Minute)}
}

func TestStrayBytesThatLookLikeAnID(t *testing.T) {
	t.Parallel()
	url := serveReplies(t, map[string]string{"/schemas/ids/1": fmt.Sprintf(`{"schema":%q}`, idSchema), "/schemas/ids/2147483647": `{"error_code":40403}`})
	p := newPipeline(t, "id UInt64", testbed.Settings{"FORMAT": "avro", "SCHEMA_REGISTRY_URL": url})
	p.topic.Produce(t, old("\x00\x00\x00\x00\x01\x02"), old("\x00\xff\xfe\xfd\xfc\xfb"), old("\x01seventeen bytes."), old("\x00\x00\x00\x00\x01\x04"))
	p.run(t)
	require.Equal(t, []string{"1", "2"}, p.rows(t, "SELECT id FROM events ORDER BY id"))
	require.Equal(t, []string{"1|malformed|", "2|malformed|"}, p.deadLetters(t))
}

func TestApicuriosOwnIDs(t *testing.T) {
	t.Parallel()
	const api = "/apis/registry/v2/ids/"
	url := serveReplies(t, map[string]string{
		api + "globalIds/7": idSchema, api + "globalIds/7/references": "[]",
		api + "contentIds/7": strings.Replace(idSchema, "Event", "Other", 1), api + "contentIds/7/references": "[]",
		api + "globalIds/8": `{"error_code":404,"name":"ArtifactNotFoundException"}`,
	})
	p := newPipeline(t, "id UInt64, _schema_name String", testbed.Settings{"FORMAT": "avro", "SCHEMA_REGISTRY_URL": url, "SCHEMA_REGISTRY_KIND": "apicurio"})
	seven := binary.BigEndian.AppendUint64(nil, 7)
	p.topic.Produce(t, old("\x02", testbed.Header{Key: "apicurio.value.globalId", Value: seven}), old("\x00"+string(seven)+"\x04"),
		old("\x00\x00\x00\x00\x07\x06"), old("\x00\x00\x00\x00\x00\x00\x00\x00\x08\x08"))
	p.run(t)
	require.Equal(t, []string{"1|Event", "2|Event", "3|Other"}, p.rows(t, "SELECT * FROM events ORDER BY id"))
	require.Equal(t, []string{"3|malformed|"}, p.deadLetters(t))
}

func TestADescriptorThatTheRegistryGivesBack(t *testing.T) {
	t.Parallel()
	descriptor, err := proto.Marshal(protodesc.ToFileDescriptorProto(sourcecontextpb.File_google_protobuf_source_context_proto))
	require.NoError(t, err)
	url := serveReplies(t, map[string]string{"/schemas/ids/1": fmt.Sprintf(`{"schemaType":"PROTOBUF","schema":%q}`, base64.StdEncoding.EncodeToString(descriptor))})
	p := newPipeline(t, "file_name String", testbed.Settings{"FORMAT": "protobuf", "SCHEMA_REGISTRY_URL": url})
	p.topic.Produce(t, old("\x00\x00\x00\x00\x01\x00\x0a\x03ash"))
	p.run(t)
	require.Equal(t, []string{"ash"}, p.rows(t, "SELECT * FROM events"))
}

func TestGlue(t *testing.T) {
	t.Parallel()
	const id, idBytes = "30313233-3435-3637-3839-616263646566", "0123456789abcdef"
	glue := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var asked struct{ SchemaVersionID string }
		if err := json.NewDecoder(r.Body).Decode(&asked); err != nil || asked.SchemaVersionID != id {
			http.Error(w, `{"__type":"EntityNotFoundException"}`, http.StatusBadRequest)
			return
		}
		fmt.Fprintf(w, `{"SchemaDefinition":%q,"DataFormat":"AVRO"}`, idSchema)
	}))
	t.Cleanup(glue.Close)
	p := newPipeline(t, "id UInt64, k UInt64, _schema_id UUID", testbed.Settings{"FORMAT": "avro", "SCHEMA_REGISTRY_KIND": "glue", "COLUMN_PATHS": "k=_key.id"})
	compressed := bytes.NewBufferString("\x03\x05" + idBytes)
	w := zlib.NewWriter(compressed)
	_, _ = w.Write([]byte{4})
	require.NoError(t, w.Close())
	keyed := old("\x03\x00" + idBytes + "\x02")
	keyed.Key = compressed.Bytes()
	p.topic.Produce(t, keyed, old(compressed.String()), old("\x03\x00an unknown UUID.\x06"))

	// AWS's SDK gets static keys and an address on loopback, and looks nowhere else.
	cmd, none := testbed.SluiceCommand(t, p.settings), filepath.Join(t.TempDir(), "none")
	cmd.Env = append(slices.DeleteFunc(cmd.Env, func(v string) bool { return strings.HasPrefix(v, "AWS_") }),
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE="+none, "AWS_SHARED_CREDENTIALS_FILE="+none,
		"AWS_REGION=eu-north-1", "AWS_ACCESS_KEY_ID=KEY", "AWS_SECRET_ACCESS_KEY=secret", "AWS_ENDPOINT_URL="+glue.URL)
	result := testbed.StartProcess(t, cmd).Wait(t)
	require.Zero(t, result.Code, result.Stderr)
	require.Equal(t, []string{"1|2|" + id, "2|0|" + id}, p.rows(t, "SELECT * FROM events ORDER BY id"))
	require.Equal(t, []string{"2|malformed|"}, p.deadLetters(t))
}

func TestANewSchemaIsReported(t *testing.T) {
	t.Parallel()
	r := newRegistry(t)
	p := newPipeline(t, "customer String, state UInt8", testbed.Settings{"FORMAT": "avro", "SCHEMA_REGISTRY_URL": r.url, "NEW_COLUMNS": "true"})
	for i, version := range [][2]string{{`"customer"`, `"NEW","PAID"`}, {`"buyer","aliases":["customer"]`, `"NEW","HELD","PAID"`}} {
		id, err := r.Register(p.topic.Name+"-value", schemaregistry.SchemaInfo{Schema: fmt.Sprintf(`{"type":"record","name":"Order","fields":[
			{"name":%s,"type":"string"},{"name":"state","type":{"type":"enum","name":"State","symbols":[%s]}}]}`, version[0], version[1])}, false)
		require.NoError(t, err)
		p.topic.Produce(t, old(fmt.Sprintf("\x00\x00\x00\x00%c\x02%d\x02", id, i)))
	}
	log := p.run(t).Stderr
	require.Equal(t, []string{"0|1", "1|1"}, p.rows(t, "SELECT * FROM events ORDER BY customer"))
	history := p.run(t, "history", "--kind", "schema").Stdout
	for _, said := range []string{strings.ReplaceAll(log, `\"`, `"`), history} {
		require.Contains(t, said, `"buyer" was named "customer", which affects the column "customer"`)
		require.Contains(t, said, `"state" has "PAID" at 2 and no longer at 1`)
	}
	require.Contains(t, p.run(t, "doctor").Stdout, `the column "state" stores an Avro enum by its position`)
	require.Contains(t, p.run(t, "preview").Stdout, `"buyer" was named "customer"`)
}
