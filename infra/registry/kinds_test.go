package registry_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/coerce/schema"
	"sluice/handler"
	"sluice/infra/registry"
)

// pages serves a reply for each address, and a bare 404 for any other. A reply that
// starts with three digits has that status.
func pages(t *testing.T, replies map[string]string) string {
	t.Helper()
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		status, body := http.StatusOK, replies[r.RequestURI]
		if _, err := fmt.Sscanf(body, "%3d", &status); err == nil {
			body = body[3:]
		} else if body == "" {
			status, body = http.StatusNotFound, `{"error_code":404,"message":"HTTP 404 Not Found","name":"NotFoundException"}`
		}
		answer(status, body)(w, r)
	})
}

func find(t *testing.T, config registry.Config, url string, ref schema.Ref) (*schema.Schema, error) {
	t.Helper()
	return openAt(t, config, time.Now, url).Find(t.Context(), ref, longAgo)
}

func TestIDsThatARegistryCanNeverHave(t *testing.T) {
	url := pages(t, map[string]string{"/schemas/ids/7": anInt, "/schemas/ids/2147483647": "404" + unknown})
	for _, mode := range []registry.UnknownMode{registry.UnknownReject, registry.UnknownWait} {
		client := openAt(t, registry.Config{OnUnknown: mode}, time.Now, url)
		// The same holds before and after the registry has given a schema.
		for round := range byte(2) {
			_, err := client.Fetch(schema.ID{Number: 1 << 31}, time.Now().UnixMilli())
			requireKind[*coerce.BadMessage](t, err, "ids end at 2147483647")
			_, err = client.Fetch(schema.ID{GUID: [16]byte{round}, IsGUID: true}, longAgo)
			requireKind[*coerce.BadMessage](t, err, "any other by its GUID")
			_, err = client.Fetch(seven(), longAgo)
			require.NoError(t, err)
		}
	}
}

func TestAProxysPageIsNoWordOnAGUID(t *testing.T) {
	var pagesLeft atomic.Int32
	client := openAt(t, registry.Config{}, time.Now, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if pagesLeft.Add(-1) >= 0 {
			http.NotFound(w, r)
			return
		}
		fmt.Fprint(w, anInt)
	}))
	guid := schema.ID{IsGUID: true}
	pagesLeft.Store(100)
	_, err := client.Fetch(guid, longAgo)
	requireKind[*handler.ConfigError](t, err, "SLUICE_SCHEMA_REGISTRY_URL")
	pagesLeft.Store(1)
	_, err = client.Fetch(guid, longAgo)
	require.NoError(t, err)
	pagesLeft.Store(100)
	_, err = client.Fetch(guid, longAgo)
	requireKind[*handler.AwayError](t, err, "404")
}

func TestTheSubjectIsNamed(t *testing.T) {
	url := pages(t, map[string]string{
		"/schemas/ids/7":                 `{"schema":"alone"}`,
		"/schemas/ids/7?subject=a-value": `{"schema":"in a context"}`,
		"/schemas/ids/7?subject=a-key":   "404" + unknown,
		"/schemas/ids/7?subject=b-value": "403",
	})
	for ref, want := range map[schema.Ref]string{{Topic: "a"}: "in a context", {Topic: "a", IsKey: true}: "alone", {Topic: "b"}: "alone"} {
		ref.ID = seven()
		got, err := find(t, registry.Config{}, url, ref)
		require.NoError(t, err)
		require.Equal(t, want, got.Text)
	}
}

func TestARightThatKarapaceHides(t *testing.T) {
	const noSubject = `404{"error_code":40401}`
	ask := func(user, versions, subjects string) error {
		_, err := find(t, registry.Config{Username: user}, pages(t, map[string]string{
			"/schemas/ids/7": "404" + unknown, "/schemas/ids/7?subject=a-value": "404" + unknown, "/subjects/a-value/versions": versions, "/subjects": subjects,
		}), schema.Ref{ID: seven(), Topic: "a"})
		return err
	}
	requireKind[*handler.ConfigError](t, ask("user", "403", `["other"]`), `may not read the subject "a-value"`)
	requireKind[*handler.ConfigError](t, ask("user", noSubject, `[]`), `may not read the subject "a-value"`)
	requireKind[*coerce.BadMessage](t, ask("user", `[1]`, `["a-value"]`), "does not know schema 7")
	requireKind[*coerce.BadMessage](t, ask("user", noSubject, `["other"]`), "that sluice may read the schema's subject")
	requireKind[*coerce.BadMessage](t, ask("", noSubject, `[]`), "does not know schema 7")
}

func TestApicurio(t *testing.T) {
	const v2, v3, item = "/apis/registry/v2", "/apis/registry/v3", "/groups/default/artifacts/shop%2Fitem.proto/versions/1.0"
	const references = `[{"groupId":null,"artifactId":"shop/item.proto","version":"1.0","name":"item"}]`
	url := pages(t, map[string]string{
		v2 + "/ids/globalIds/7": "global", v2 + "/ids/globalIds/7/references": references, v2 + item: "item", v2 + item + "/references": "[]",
		v3 + "/ids/globalIds/7": "global", v3 + "/ids/globalIds/7/references": references, v3 + item + "/content": "item", v3 + item + "/references": "[]",
		v2 + "/ids/contentIds/7":         "content",
		"/apis/ccompat/v7/schemas/ids/7": `{"schema":"compatible","schemaType":"PROTOBUF"}`,
		v2 + "/ids/globalIds/8":          `404{"error_code":404,"name":"ArtifactNotFoundException"}`,
		v3 + "/ids/contentIds/8":         `404{"status":404,"name":"ContentNotFoundException"}`,
		v2 + "/ids/globalIds/9":          "<html>",
		v2 + "/ids/globalIds/10":         "global", v2 + "/ids/globalIds/10/references": "503",
	})
	ask := func(path string, number uint32, space schema.Space) (*schema.Schema, error) {
		return find(t, registry.Config{Kind: schema.Apicurio}, url+path, schema.Ref{ID: schema.ID{Number: number, Space: space}, Want: schema.Protobuf})
	}
	for _, path := range []string{"", "/", v2, v3 + "/", "/apis/ccompat/v7"} {
		got, err := ask(path, 7, schema.GlobalID)
		require.NoError(t, err, path)
		require.Equal(t, &schema.Schema{
			Type: schema.Protobuf, File: schema.File{Name: "schema-7", Text: "global"}, References: []schema.File{{Name: "item", Text: "item"}},
		}, got)
	}
	for path, want := range map[string]string{v2: "content", "/apis/ccompat/v7": "compatible"} {
		got, err := ask(path, 7, "")
		require.NoError(t, err, path)
		require.Equal(t, want, got.Text)
	}
	errorOf := func(_ *schema.Schema, err error) error { return err }
	requireKind[*coerce.BadMessage](t, errorOf(ask(v2, 8, schema.GlobalID)), "the global id 8")
	requireKind[*coerce.BadMessage](t, errorOf(ask(v3, 8, schema.ContentID)), "the content id 8")
	requireKind[*handler.ConfigError](t, errorOf(ask(v2, 9, schema.GlobalID)), "SLUICE_SCHEMA_REGISTRY_URL")
	requireKind[*handler.ConfigError](t, errorOf(ask("/elsewhere", 7, schema.GlobalID)), "SLUICE_SCHEMA_REGISTRY_URL")
	requireKind[*handler.AwayError](t, errorOf(ask(v2, 10, schema.GlobalID)), "503")
}

// isolateAWS leaves AWS's SDK nothing to look in but these variables.
func isolateAWS(t *testing.T, variables ...string) {
	t.Helper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	none := filepath.Join(t.TempDir(), "none")
	for _, variable := range append(variables, "AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE="+none, "AWS_SHARED_CREDENTIALS_FILE="+none) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

func TestGlue(t *testing.T) {
	var reply atomic.Pointer[http.HandlerFunc]
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.JSONEq(t, `{"SchemaVersionId":"01000000-0000-0000-0000-0000000000ff"}`, string(body))
		assert.Equal(t, "POST / AWSGlue.GetSchemaVersion application/x-amz-json-1.1 "+secret,
			fmt.Sprint(r.Method, " ", r.URL, " ", r.Header.Get("X-Amz-Target"), " ", r.Header.Get("Content-Type"), " ", r.Header.Get("X-Amz-Security-Token")))
		assert.Regexp(t, `^AWS4-HMAC-SHA256 Credential=KEY/\d{8}/eu-north-1/glue/aws4_request, SignedHeaders=.*x-amz-target, Signature=\w{64}$`, r.Header.Get("Authorization"))
		(*reply.Load())(w, r)
	})
	ask := func(status int, body string, urls ...string) (*schema.Schema, error) {
		reply.Store(new(answer(status, body)))
		client, err := registry.Open(registry.Config{Kind: schema.Glue, URLs: urls}, time.Now, slog.New(slog.DiscardHandler))
		if err != nil {
			return nil, err
		}
		return client.Fetch(schema.ID{GUID: [16]byte{0: 1, 15: 0xff}, IsGUID: true}, longAgo)
	}
	fault := func(name string) error {
		_, err := ask(400, `{"__type":"`+name+`","Message":"`+secret+`"}`, url)
		return err
	}

	isolateAWS(t, "AWS_REGION=eu-north-1", "AWS_ACCESS_KEY_ID=KEY", "AWS_SECRET_ACCESS_KEY=x", "AWS_SESSION_TOKEN="+secret, "AWS_ENDPOINT_URL_GLUE="+url)
	for _, urls := range [][]string{nil, {serve(t, answer(503, "")), url}} {
		got, err := ask(200, `{"SchemaDefinition":"text","DataFormat":"PROTOBUF","Status":"AVAILABLE"}`, urls...)
		require.NoError(t, err)
		require.Equal(t, []string{"PROTOBUF", "text"}, []string{string(got.Type), got.Text})
	}
	requireKind[*coerce.BadMessage](t, fault("EntityNotFoundException"), "account and region")
	requireKind[*coerce.BadMessage](t, fault("com.amazonaws.glue#InvalidInputException"), "does not know")
	requireKind[*handler.AwayError](t, fault("ThrottlingException"), "Throttling")
	requireKind[*handler.ConfigError](t, fault("AccessDeniedException"), "glue:GetSchemaVersion")
	requireKind[*handler.ConfigError](t, fault("InvalidSignatureException"), "check the AWS credentials")
	requireKind[*handler.ConfigError](t, fault(""), "not as a Schema Registry does")

	isolateAWS(t, "AWS_REGION=eu-north-1")
	requireKind[*handler.ConfigError](t, fault("ThrottlingException"), "no AWS credentials")
	isolateAWS(t)
	requireKind[*handler.ConfigError](t, fault("ThrottlingException"), "set AWS_REGION")
	// Opening sends nothing, and finds the region in the address.
	_, err := registry.Open(registry.Config{Kind: schema.Glue, URLs: []string{"https://glue.eu-west-1.amazonaws.com"}}, time.Now, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
}
