package security_test

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"software.sslmate.com/src/go-pkcs12"

	"sluice/handler"
	"sluice/infra/kafka"
	"sluice/offsets"
	"sluice/tests/testbed"
)

// The secrets of the secured broker. Each is distinct, so that it can be searched for.
const (
	kafkaPassword      = `pa55 "w0rd"=x,9Qz`
	kafkaStorePassword = "st0re-7Hq2"
	kafkaKeyPassword   = "k3y-8Lm4"
	kafkaClientSecret  = "cl1ent+5Tr/9="
)

// securedKafka is one Apache Kafka with a listener for each way in, and ACLs. It
// lets loader do anything, and guest nothing.
type securedKafka struct {
	*testbed.Kafka
	ca     testbed.CA
	client *testbed.Certificate
	signer *rsa.PrivateKey
}

func startSecuredKafka(t *testing.T) *securedKafka {
	k := &securedKafka{ca: testbed.NewCA(t)}
	k.client = k.ca.Issue(t, "loader")
	var err error
	k.signer, err = rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	jwks := kafkaFile(t, fmt.Appendf(nil, `{"keys":[{"kty":"RSA","kid":"1","alg":"RS256","e":"AQAB","n":%q}]}`, base64.RawURLEncoding.EncodeToString(k.signer.N.Bytes())))
	require.NoError(t, os.Chmod(jwks, 0o644))

	const modules = "org.apache.kafka.common.security."
	server, elsewhere := k.ca.Issue(t, "localhost", "127.0.0.1"), k.ca.Issue(t, "elsewhere.example")
	properties := map[string]string{
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":           "User:ANONYMOUS;User:loader;User:CN=loader",

		"ssl.keystore.type":              "PEM",
		"ssl.keystore.key":               string(server.KeyPEM),
		"ssl.keystore.certificate.chain": string(server.CertPEM),
		"ssl.truststore.type":            "PEM",
		"ssl.truststore.certificates":    string(k.ca.CertPEM),

		"listener.name.mtls.ssl.client.auth":                     "required",
		"listener.name.elsewhere.ssl.keystore.type":              "PEM",
		"listener.name.elsewhere.ssl.keystore.key":               string(elsewhere.KeyPEM),
		"listener.name.elsewhere.ssl.keystore.certificate.chain": string(elsewhere.CertPEM),

		"sasl.enabled.mechanisms":                     "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
		"listener.name.oauth.sasl.enabled.mechanisms": "OAUTHBEARER",
		// With this the broker also ends a session when its token does.
		"listener.name.oauth.oauthbearer.connections.max.reauth.ms":          "3600000",
		"listener.name.oauth.oauthbearer.sasl.jaas.config":                   modules + "oauthbearer.OAuthBearerLoginModule required;",
		"listener.name.oauth.oauthbearer.sasl.server.callback.handler.class": modules + "oauthbearer.OAuthBearerValidatorCallbackHandler",
		// The default validator of Kafka 4.1.1 accepts a token for any audience.
		"sasl.oauthbearer.jwt.validator.class": modules + "oauthbearer.BrokerJwtValidator",
		"sasl.oauthbearer.jwks.endpoint.url":   "file:" + jwks,
		"sasl.oauthbearer.expected.audience":   "kafka",
		"sasl.oauthbearer.clock.skew.seconds":  "0",
	}
	for _, listener := range []string{"listener.name.sasl.", "listener.name.sasltls."} {
		properties[listener+"plain.sasl.jaas.config"] = fmt.Sprintf("%splain.PlainLoginModule required user_loader=%q user_guest=%[2]q;", modules, kafkaPassword)
		properties[listener+"scram-sha-256.sasl.jaas.config"] = modules + "scram.ScramLoginModule required;"
		properties[listener+"scram-sha-512.sasl.jaas.config"] = modules + "scram.ScramLoginModule required;"
	}
	k.Kafka = testbed.StartKafka(t, testbed.KafkaOptions{
		Properties: properties,
		JVMFlags:   []string{"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=file:" + jwks},
		Files:      []string{jwks},
		Listeners: []testbed.Listener{
			{Name: "TLS", Protocol: "SSL"}, {Name: "MTLS", Protocol: "SSL"}, {Name: "ELSEWHERE", Protocol: "SSL"},
			{Name: "SASL", Protocol: "SASL_PLAINTEXT"}, {Name: "SASLTLS", Protocol: "SASL_SSL"}, {Name: "OAUTH", Protocol: "SASL_SSL"},
		},
	})
	admin := k.Admin(t)
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		altered, err := admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "loader", Mechanism: mechanism, Iterations: 4096, Password: kafkaPassword}})
		require.NoError(t, err)
		require.NoError(t, altered.Error())
	}
	testbed.Eventually(t, "the SCRAM users", func() bool {
		users, err := admin.DescribeUserSCRAMs(t.Context(), "loader")
		return err == nil && len(users["loader"].CredInfos) == 2
	})
	return k
}

// at is the settings for one listener.
func (k *securedKafka) at(listener string, tls kafka.TLS, sasl kafka.SASL) kafka.Config {
	return kafka.Config{Brokers: []string{k.Listeners[listener]}, TLS: tls, SASL: sasl}
}

func kafkaFile(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

// kafkaStores are the client's identity and its trust, in each kind of store.
type kafkaStores struct{ p12, legacyP12, trustP12, jks, trustJKS string }

func (k *securedKafka) stores(t *testing.T) kafkaStores {
	saved := func(content []byte, err error) string {
		require.NoError(t, err)
		return kafkaFile(t, content)
	}
	jks := func(fill func(keystore.KeyStore) error) string {
		store := keystore.New()
		require.NoError(t, fill(store))
		var out bytes.Buffer
		err := store.Store(&out, []byte(kafkaStorePassword))
		return saved(out.Bytes(), err)
	}
	key, err := x509.MarshalPKCS8PrivateKey(k.client.Key)
	require.NoError(t, err)
	authority := []*x509.Certificate{k.ca.Leaf}
	return kafkaStores{
		p12:       saved(pkcs12.Modern.Encode(k.client.Key, k.client.Leaf, authority, kafkaStorePassword)),
		legacyP12: saved(pkcs12.LegacyRC2.Encode(k.client.Key, k.client.Leaf, authority, kafkaStorePassword)),
		trustP12:  saved(pkcs12.Modern.EncodeTrustStore(authority, kafkaStorePassword)),
		jks: jks(func(store keystore.KeyStore) error {
			chain := []keystore.Certificate{{Type: "X.509", Content: k.client.Leaf.Raw}}
			return store.SetPrivateKeyEntry("client", keystore.PrivateKeyEntry{PrivateKey: key, CertificateChain: chain}, []byte(kafkaKeyPassword))
		}),
		trustJKS: jks(func(store keystore.KeyStore) error {
			return store.SetTrustedCertificateEntry("ca", keystore.TrustedCertificateEntry{Certificate: keystore.Certificate{Type: "X.509", Content: k.ca.Leaf.Raw}})
		}),
	}
}

// tokenServer is an OIDC token endpoint for the client credentials grant. A token's
// audience is the scope that was asked for.
type tokenServer struct {
	url  string
	down atomic.Bool

	mu     sync.Mutex
	issued []string
}

func (k *securedKafka) token(audience string, life time.Duration) string {
	token := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{
		"sub": "loader", "aud": audience, "iat": time.Now().Unix(), "exp": time.Now().Add(life).Unix(), "jti": rand.Text(),
	})
	token.Header["kid"] = "1"
	signed, _ := token.SignedString(k.signer)
	return signed
}

func (k *securedKafka) startTokenServer(t *testing.T, life time.Duration) *tokenServer {
	s := &tokenServer{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch secret := r.FormValue("client_secret"); {
		case s.down.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.FormValue("grant_type") != "client_credentials" || r.FormValue("client_id") != "loader" || secret != kafkaClientSecret:
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, "no client has the secret "+secret)
		default:
			token := k.token(r.FormValue("scope"), life)
			s.mu.Lock()
			defer s.mu.Unlock()
			s.issued = append(s.issued, token)
			fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":%d}`, token, int(life.Seconds()))
		}
	}))
	server.TLS = k.ca.ServerTLS(t)
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.StartTLS()
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *tokenServer) tokens() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.issued[:len(s.issued):len(s.issued)]
}

func (s *tokenServer) login() kafka.SASL {
	return kafka.SASL{
		Mechanism: kafka.OAuthBearer, OAuthTokenURL: s.url, OAuthClientID: "loader", OAuthClientSecret: kafkaClientSecret,
		OAuthScopes: []string{"kafka"}, OAuthExtensions: []string{"logicalCluster=lkc-1"},
	}
}

func openKafka(t *testing.T, cfg kafka.Config) (*kafka.Client, error) {
	client, err := kafka.Open(cfg, "test", slog.New(slog.DiscardHandler))
	if err == nil {
		t.Cleanup(func() { require.NoError(t, client.Close()) })
	}
	return client, err
}

// kafkaReader is a member of a group that reads a topic of one partition.
type kafkaReader struct {
	handler.Consumer
	next   int64
	values []string
}

func joinKafka(t *testing.T, cfg kafka.Config, group, topic string) *kafkaReader {
	client, err := openKafka(t, cfg)
	require.NoError(t, err)
	consumer, err := client.Join(group, []string{topic})
	require.NoError(t, err)
	t.Cleanup(func() { _ = consumer.Close() })
	return &kafkaReader{Consumer: consumer}
}

// until polls until done, or until an error that is no outage.
func (r *kafkaReader) until(t *testing.T, done func() bool) error {
	for start := time.Now(); !done(); {
		polled, err := r.Poll(handler.Limit{Records: 100, Wait: 100 * time.Millisecond})
		if _, passing := err.(*handler.AwayError); err != nil && !passing { //nolint:errorlint // The type must be the outermost.
			return err
		}
		require.Less(t, time.Since(start), testbed.Patience, "the last error was %v", err)
		for _, key := range polled.Owned {
			require.NoError(t, r.Fetch([]handler.Position{{Key: key, Offset: r.next, Epoch: offsets.NoEpoch}}))
		}
		for _, run := range polled.Runs {
			r.next = run.Offset
			for _, record := range run.Records {
				r.values = append(r.values, string(record.Value))
			}
		}
	}
	return nil
}

// requireKafkaReads checks that the settings get a member into a group, and to the topic's one record.
func requireKafkaReads(t *testing.T, cfg kafka.Config, topic *testbed.Topic) {
	r := joinKafka(t, cfg, testbed.Unique("group"), topic.Name)
	require.NoError(t, r.until(t, func() bool { return len(r.values) > 0 }))
	require.Equal(t, []string{`{"id":1}`}, r.values)
}

// requireKafkaRefuses checks that the settings give a *handler.ConfigError that names a cause.
func requireKafkaRefuses(t *testing.T, cfg kafka.Config, topic *testbed.Topic, cause string) {
	client, err := openKafka(t, cfg)
	// A machine that is very busy may time a first try out.
	for try := 0; client != nil && try < 3; try++ {
		_, err = client.Describe(t.Context(), []string{topic.Name})
		if _, passing := err.(*handler.AwayError); !passing { //nolint:errorlint // The type must be the outermost.
			break
		}
		t.Log(err)
	}
	require.ErrorAs(t, err, new(*handler.ConfigError))
	require.ErrorContains(t, err, cause)
	t.Log(err)
}
