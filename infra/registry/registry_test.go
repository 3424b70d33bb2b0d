package registry_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/coerce/schema"
	"sluice/handler"
	"sluice/infra/registry"
	"sluice/tests/testbed"
)

const (
	secret  = "hunter2-secret"
	anInt   = `{"schema":"\"int\""}`
	unknown = `{"error_code":40403,"message":"Schema 7 not found"}`
	// longAgo is the timestamp of a record whose id no node can still be waiting for.
	longAgo = 0
)

func seven() schema.ID { return schema.ID{Number: 7} }

func serve(t *testing.T, h http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func openAt(t *testing.T, config registry.Config, now func() time.Time, urls ...string) *registry.Client {
	t.Helper()
	config.URLs = urls
	client, err := registry.Open(config, now, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	return client
}

func fetch(t *testing.T, config registry.Config, urls ...string) error {
	t.Helper()
	_, err := openAt(t, config, time.Now, urls...).Fetch(seven(), longAgo)
	return err
}

func requireKind[E error](t *testing.T, err error, text string) {
	t.Helper()
	require.ErrorAs(t, err, new(E))
	require.ErrorContains(t, err, text)
	require.NotContains(t, err.Error(), secret)
}

func TestReferencesComeBeforeThoseThatUseThem(t *testing.T) {
	replies := map[string]string{
		"/contexts/.eu/schemas/guids/01000000-0000-0000-0000-0000000000ff": `{"schema":"root","schemaType":"PROTOBUF",
			"references":[{"name":"a","subject":"dir/a b.proto","version":2},{"name":"b","subject":"b","version":1}]}`,
		"/contexts/.eu/subjects/dir%2Fa%20b.proto/versions/2?deleted=true": `{"schema":"A","references":[{"name":"b","subject":"b","version":1}]}`,
		"/contexts/.eu/subjects/b/versions/1?deleted=true":                 `{"schema":"B","references":[{"name":"a","subject":"dir/a b.proto","version":2}]}`,
	}
	url := serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, replies[r.RequestURI]) })
	got, err := openAt(t, registry.Config{}, time.Now, url+"/contexts/.eu/").Fetch(schema.ID{GUID: [16]byte{0: 1, 15: 0xff}, IsGUID: true}, longAgo)
	require.NoError(t, err)
	require.Equal(t, schema.Protobuf, got.Type)
	require.Equal(t, "root", got.Text)
	require.Equal(t, []schema.File{{Name: "b", Text: "B"}, {Name: "a", Text: "A"}}, got.References)
}

func TestOnlyTheRegistrysOwnDenialRejects(t *testing.T) {
	at := func(status int, body string) error {
		return fetch(t, registry.Config{}, strings.Replace(serve(t, answer(status, body)), "//", "//user:"+secret+"@", 1))
	}
	requireKind[*coerce.BadMessage](t, at(404, unknown), "does not know schema 7")
	requireKind[*coerce.BadMessage](t, at(200, `{"schema":"x","ruleSet":{"encodingRules":[{}]}}`), "encoding rules")
	for _, status := range []int{408, 429, 500, 502, 503} {
		requireKind[*handler.AwayError](t, at(status, unknown), fmt.Sprint(status))
	}
	requireKind[*handler.ConfigError](t, at(401, ""), "SLUICE_SCHEMA_REGISTRY_USERNAME")
	requireKind[*handler.ConfigError](t, at(403, ""), "right to read")
	requireKind[*handler.ConfigError](t, at(404, `{"error_code":404}`), "SLUICE_SCHEMA_REGISTRY_URL")
	requireKind[*handler.ConfigError](t, at(200, "<html>"), "SLUICE_SCHEMA_REGISTRY_URL")
	requireKind[*handler.ConfigError](t, at(200, strings.Repeat(" ", registry.MaxBytes+1)), "16 MiB")
	requireKind[*handler.AwayError](t, fetch(t, registry.Config{}, "http://user:"+secret+"@"+testbed.FreeAddr()), "refused")

	silent := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	requireKind[*handler.AwayError](t, fetch(t, registry.Config{Timeout: 20 * time.Millisecond}, silent), silent)
}

func TestAProxysPageForARegistryThatWasThereIsWaitedOut(t *testing.T) {
	var down atomic.Bool
	client := openAt(t, registry.Config{}, time.Now, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if down.Swap(true) {
			http.NotFound(w, r)
			return
		}
		fmt.Fprint(w, anInt)
	}))
	_, err := client.Fetch(seven(), longAgo)
	require.NoError(t, err)
	_, err = client.Fetch(seven(), longAgo)
	requireKind[*handler.AwayError](t, err, "404")
}

func TestADenialIsBelievedOnlyForRecordsWellBeforeIt(t *testing.T) {
	var asked atomic.Int32
	url := serve(t, func(w http.ResponseWriter, r *http.Request) { asked.Add(1); answer(404, unknown)(w, r) })
	start := time.Date(2031, 5, 6, 7, 8, 9, 0, time.UTC)
	now := start
	client := openAt(t, registry.Config{}, func() time.Time { return now }, url)
	ask := func(timestampMs int64) error { _, err := client.Fetch(seven(), timestampMs); return err }

	requireKind[*coerce.BadMessage](t, ask(longAgo), "schema 7")
	requireKind[*coerce.BadMessage](t, ask(-1), "schema 7")
	requireKind[*coerce.BadMessage](t, ask(start.AddDate(1, 0, 0).UnixMilli()), "schema 7")
	require.EqualValues(t, 1, asked.Load())
	requireKind[*handler.AwayError](t, ask(start.UnixMilli()), "yet")
	now = start.Add(registry.Grace)
	requireKind[*coerce.BadMessage](t, ask(start.UnixMilli()), "schema 7")
	require.EqualValues(t, 3, asked.Load())

	requireKind[*handler.AwayError](t, fetch(t, registry.Config{OnUnknown: registry.UnknownWait}, url), "yet")
}

func TestAnotherAddressIsTriedAndKept(t *testing.T) {
	var asked atomic.Int32
	down := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		asked.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	client := openAt(t, registry.Config{}, time.Now, down, serve(t, answer(200, anInt)))
	for range 2 {
		got, err := client.Fetch(seven(), longAgo)
		require.NoError(t, err)
		require.Equal(t, schema.Avro, got.Type)
	}
	require.EqualValues(t, 1, asked.Load())
}

func TestAuthentication(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		cloud := r.Header.Get("Authorization") == "Bearer token" && r.Header.Get("Target-Sr-Cluster") == "lsrc-1" && r.Header.Get("Confluent-Identity-Pool-Id") == "pool"
		switch {
		case r.URL.Path == "/token" && password == secret && r.FormValue("scope") == "read":
			answer(200, `{"access_token":"token","token_type":"bearer"}`)(w, r)
		case cloud || user == "key" && password == secret:
			fmt.Fprint(w, anInt)
		default:
			answer(401, `{"error":"not `+secret+`"}`)(w, r)
		}
	})
	require.NoError(t, fetch(t, registry.Config{Username: "key", Password: secret}, url))
	require.NoError(t, fetch(t, registry.Config{}, strings.Replace(url, "//", "//key:"+secret+"@", 1)))
	require.NoError(t, fetch(t, registry.Config{Token: "token", LogicalCluster: "lsrc-1", IdentityPool: "pool"}, url))
	requireKind[*handler.ConfigError](t, fetch(t, registry.Config{Username: "other", Password: secret}, url), "401")

	oauth := registry.Config{
		OAuthTokenURL: url + "/token", OAuthClientID: "app", OAuthClientSecret: secret, OAuthScopes: []string{"read"},
		LogicalCluster: "lsrc-1", IdentityPool: "pool",
	}
	require.NoError(t, fetch(t, oauth, url))
	oauth.OAuthScopes = nil
	requireKind[*handler.ConfigError](t, fetch(t, oauth, url), "SLUICE_SCHEMA_REGISTRY_OAUTH_CLIENT_ID")
	oauth.OAuthTokenURL = serve(t, answer(503, ""))
	requireKind[*handler.AwayError](t, fetch(t, oauth, url), "503")
}

func TestTLS(t *testing.T) {
	ca := testbed.NewCA(t)
	start := func(clients tls.ClientAuthType) string {
		server := httptest.NewUnstartedServer(answer(200, anInt))
		server.TLS, server.Config.ErrorLog = ca.ServerTLS(t), log.New(io.Discard, "", 0)
		// In TLS 1.3 the refusal of a client races with its request, and may be seen as a reset.
		server.TLS.ClientAuth, server.TLS.MaxVersion = clients, tls.VersionTLS12
		server.StartTLS()
		t.Cleanup(server.Close)
		return server.URL
	}
	url := start(tls.NoClientCert)
	require.NoError(t, fetch(t, registry.Config{CA: ca.CertFile}, url))
	require.NoError(t, fetch(t, registry.Config{SkipVerify: true}, url))
	requireKind[*handler.ConfigError](t, fetch(t, registry.Config{}, url), "SLUICE_SCHEMA_REGISTRY_TLS_CA")
	requireKind[*handler.ConfigError](t, fetch(t, registry.Config{}, strings.Replace(url, "https", "http", 1)), "needs https://")
	requireKind[*handler.ConfigError](t, fetch(t, registry.Config{}, strings.Replace(serve(t, answer(200, anInt)), "http", "https", 1)), "use http://")

	url, client := start(tls.RequireAndVerifyClientCert), ca.Issue(t, "sluice")
	require.NoError(t, fetch(t, registry.Config{CA: ca.CertFile, Cert: client.CertFile, Key: client.KeyFile}, url))
	requireKind[*handler.ConfigError](t, fetch(t, registry.Config{CA: ca.CertFile}, url), "SLUICE_SCHEMA_REGISTRY_TLS_CERT")
}

func TestWrongSettingsAreNamed(t *testing.T) {
	for want, config := range map[string]registry.Config{
		"SLUICE_SCHEMA_REGISTRY_URL must":  {URLs: []string{"user:" + secret + "@registry:8081"}},
		"only one of":                      {Username: "a", Token: secret},
		"USERNAME is needed":               {Password: secret},
		"OAUTH_CLIENT_ID go together":      {OAuthTokenURL: "http://127.0.0.1:1"},
		"TLS_KEY go together":              {Cert: "cert.pem"},
		"one line":                         {Token: secret + "\nX: y"},
		"SLUICE_SCHEMA_REGISTRY_TLS_CA: ":  {CA: "registry_test.go"},
		"SLUICE_SCHEMA_REGISTRY_TLS_KEY: ": {Cert: "missing.pem", Key: "missing.pem"},
	} {
		_, err := registry.Open(config, time.Now, slog.New(slog.DiscardHandler))
		requireKind[*handler.ConfigError](t, err, want)
	}
}
