package security_test

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"

	"sluice/handler"
	"sluice/infra/kafka"
	"sluice/offsets"
	"sluice/tests/testbed"
)

// TestKafka runs all that needs the secured broker, which takes seconds to start.
func TestKafka(t *testing.T) {
	t.Parallel()
	k := startSecuredKafka(t)
	topic := k.Topic(t, 1)
	topic.Send(t, `{"id":1}`)
	for name, test := range map[string]func(*testing.T, *testbed.Topic){
		"gets in":                   k.testWaysIn,
		"names the cause":           k.testRefusals,
		"needs the documented ACLs": k.testACLs,
		"refreshes tokens":          k.testTokenRefresh,
		"shows no secret":           k.testNoSecretIsShown,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, topic)
		})
	}
}

func loader(mechanism kafka.Mechanism, password string) kafka.SASL {
	return kafka.SASL{Mechanism: mechanism, Username: "loader", Password: password}
}

// encryptedKey is the client's key under kafkaKeyPassword, as `openssl ec -aes256` writes it.
func (k *securedKafka) encryptedKey(t *testing.T) string {
	der, err := x509.MarshalECPrivateKey(k.client.Key)
	require.NoError(t, err)
	block, err := x509.EncryptPEMBlock(rand.Reader, "EC PRIVATE KEY", der, []byte(kafkaKeyPassword), x509.PEMCipherAES256) //nolint:staticcheck // Users still have such keys.
	require.NoError(t, err)
	return kafkaFile(t, pem.EncodeToMemory(block))
}

// javaFile writes a client.properties for a listener.
func (k *securedKafka) javaFile(t *testing.T, listener string, lines ...string) kafka.Config {
	return kafka.Config{ClientProperties: kafkaFile(t, []byte("bootstrap.servers="+k.Listeners[listener]+"\r\n"+strings.Join(lines, "\r\n")))}
}

// jaasLine quotes a password for JAAS, and then for a properties file.
func jaasLine(password string) string {
	quoted := strings.ReplaceAll(fmt.Sprintf("%q", password), `\`, `\\`)
	return "sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\r\n  username=\"loader\" \\\r\n  password=" + quoted + ";"
}

func (k *securedKafka) testWaysIn(t *testing.T, topic *testbed.Topic) {
	ca, stores, tokens := k.ca.CertFile, k.stores(t), k.startTokenServer(t, time.Hour)
	trust, none := kafka.TLS{CA: ca}, kafka.SASL{}
	continued := func(pem []byte) string { return strings.ReplaceAll(strings.TrimSpace(string(pem)), "\n", " \\\r\n  ") }
	windows := func(pem []byte) string {
		return kafkaFile(t, []byte("\ufeff"+strings.ReplaceAll(string(pem), "\n", "\r\n")))
	}

	for name, cfg := range map[string]kafka.Config{
		"TLS":                           k.at("TLS", trust, none),
		"TLS without the host check":    k.at("ELSEWHERE", kafka.TLS{CA: ca, SkipHostnameCheck: true}, none),
		"TLS, a JKS without password":   k.at("TLS", kafka.TLS{Truststore: stores.trustJKS}, none),
		"mTLS from PEM":                 k.at("MTLS", kafka.TLS{CA: ca, Cert: k.client.CertFile, Key: k.client.KeyFile}, none),
		"mTLS from one file, any order": k.at("MTLS", kafka.TLS{CA: windows(k.ca.CertPEM), Cert: windows(slices.Concat(k.client.KeyPEM, k.ca.CertPEM, k.client.CertPEM))}, none),
		"mTLS from an encrypted key":    k.at("MTLS", kafka.TLS{CA: ca, Cert: k.client.CertFile, Key: k.encryptedKey(t), KeyPassword: kafkaKeyPassword}, none),
		"mTLS from PKCS#12": k.at("MTLS", kafka.TLS{
			Truststore: stores.trustP12, TruststorePassword: kafkaStorePassword, Keystore: stores.p12, KeystorePassword: kafkaStorePassword,
		}, none),
		"mTLS from one old PKCS#12": k.at("MTLS", kafka.TLS{
			Truststore: stores.legacyP12, TruststorePassword: kafkaStorePassword, Keystore: stores.legacyP12, KeystorePassword: kafkaStorePassword,
		}, none),
		"mTLS from JKS": k.at("MTLS", kafka.TLS{
			Truststore: stores.trustJKS, TruststorePassword: kafkaStorePassword, Keystore: stores.jks, KeystorePassword: kafkaStorePassword, KeyPassword: kafkaKeyPassword,
		}, none),
		"PLAIN":                  k.at("SASL", kafka.TLS{}, loader(kafka.Plain, kafkaPassword)),
		"SCRAM-SHA-256":          k.at("SASL", kafka.TLS{}, loader(kafka.ScramSHA256, kafkaPassword)),
		"SCRAM-SHA-512":          k.at("SASL", kafka.TLS{}, loader(kafka.ScramSHA512, kafkaPassword)),
		"PLAIN over TLS":         k.at("SASLTLS", trust, loader(kafka.Plain, kafkaPassword)),
		"SCRAM-SHA-256 over TLS": k.at("SASLTLS", trust, loader(kafka.ScramSHA256, kafkaPassword)),
		"SCRAM-SHA-512 over TLS": k.at("SASLTLS", trust, loader(kafka.ScramSHA512, kafkaPassword)),
		"OIDC":                   k.at("OAUTH", trust, tokens.login()),
		"a token in a file":      k.at("OAUTH", trust, kafka.SASL{Mechanism: kafka.OAuthBearer, OAuthTokenURL: "file:" + kafkaFile(t, []byte(k.token("kafka", time.Hour)+"\n"))}),

		"Java's file, SCRAM": k.javaFile(t, "SASLTLS", "security.protocol=SASL_SSL", "sasl.mechanism=SCRAM-SHA-512", jaasLine(kafkaPassword),
			"ssl.truststore.location="+stores.trustJKS, "ssl.truststore.password="+kafkaStorePassword, "key.deserializer=a.Class"),
		"Java's file, inline PEM": k.javaFile(t, "MTLS", "security.protocol=SSL", "ssl.keystore.type=PEM", "ssl.keystore.key="+continued(k.client.KeyPEM),
			"ssl.keystore.certificate.chain="+continued(k.client.CertPEM), "ssl.truststore.type=PEM", "ssl.truststore.certificates="+continued(k.ca.CertPEM)),
		"Java's file, no host check": k.javaFile(t, "ELSEWHERE", "security.protocol=SSL", "ssl.truststore.location="+ca, "ssl.endpoint.identification.algorithm="),
		"Java's file, OIDC": k.javaFile(t, "OAUTH", "security.protocol=SASL_SSL", "ssl.truststore.location="+ca, "sasl.mechanism=OAUTHBEARER",
			"sasl.oauthbearer.token.endpoint.url="+tokens.url, "sasl.jaas.config=a.OAuthBearerLoginModule required clientId='loader' scope='kafka' clientSecret='"+kafkaClientSecret+"';"),
	} {
		t.Run(name, func(t *testing.T) { requireKafkaReads(t, cfg, topic) })
	}
}

// expired returns a certificate like c, which ended yesterday.
func (k *securedKafka) expired(t *testing.T, c *testbed.Certificate) []byte {
	template := *c.Leaf
	template.NotBefore, template.NotAfter = time.Now().Add(-48*time.Hour), time.Now().Add(-24*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, &template, k.ca.Leaf, c.Key.Public(), k.ca.Key)
	require.NoError(t, err)
	return der
}

func (k *securedKafka) testRefusals(t *testing.T, topic *testbed.Topic) {
	ca, stores, tokens := k.ca.CertFile, k.stores(t), k.startTokenServer(t, time.Hour)
	trust, plain, none := kafka.TLS{CA: ca}, kafka.TLS{}, kafka.SASL{}
	strangers := testbed.NewCA(t)
	stranger, server := strangers.Issue(t, "loader"), k.ca.Issue(t, "127.0.0.1")
	outdated := testbed.StartFakeKafka(t, kfake.TLS(&tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{k.expired(t, server)}, PrivateKey: server.Key}}}))
	expiredClient := kafkaFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: k.expired(t, k.client)}))
	wrongSecret, wrongAudience := tokens.login(), tokens.login()
	wrongSecret.OAuthClientSecret, wrongAudience.OAuthScopes = "wrong secret", []string{"another"}

	for name, c := range map[string]struct {
		cfg   kafka.Config
		cause string
	}{
		"a wrong PLAIN password":    {k.at("SASLTLS", trust, loader(kafka.Plain, "wrong password")), "refused the login"},
		"a wrong SCRAM password":    {k.at("SASL", plain, loader(kafka.ScramSHA512, "wrong password")), "refused the login"},
		"a wrong mechanism":         {k.at("OAUTH", trust, loader(kafka.Plain, kafkaPassword)), "does not offer this way to log in"},
		"no login":                  {k.at("SASL", plain, none), "wants a login, by PLAIN or SCRAM-SHA-256 or SCRAM-SHA-512"},
		"no login over TLS":         {k.at("OAUTH", trust, none), "wants a login, by OAUTHBEARER"},
		"a login to an open port":   {k.at("PLAINTEXT", plain, loader(kafka.Plain, kafkaPassword)), "takes no login"},
		"TLS to a plain port":       {k.at("PLAINTEXT", trust, none), "does not speak TLS"},
		"TLS to a plain SASL port":  {k.at("SASL", trust, loader(kafka.Plain, kafkaPassword)), "does not speak TLS"},
		"no TLS to a TLS port":      {k.at("TLS", plain, none), "speaks TLS, and the settings do not"},
		"no TLS to an mTLS port":    {k.at("MTLS", plain, none), "speaks TLS, and the settings do not"},
		"another authority":         {k.at("TLS", kafka.TLS{CA: strangers.CertFile}, none), "is not trusted"},
		"the system's authorities":  {k.at("TLS", kafka.TLS{Enabled: true}, none), "is not trusted"},
		"untrusted, no host check":  {k.at("TLS", kafka.TLS{SkipHostnameCheck: true}, none), "is not trusted"},
		"another host's name":       {k.at("ELSEWHERE", trust, none), "is for another host name"},
		"an expired broker":         {kafka.Config{Brokers: []string{outdated.Addr}, TLS: trust}, "expired at"},
		"no client certificate":     {k.at("MTLS", trust, none), "SLUICE_KAFKA_TLS_CERT"},
		"a stranger's certificate":  {k.at("MTLS", kafka.TLS{CA: ca, Cert: stranger.CertFile, Key: stranger.KeyFile}, none), "refused the client's certificate"},
		"an expired client":         {k.at("MTLS", kafka.TLS{CA: ca, Cert: expiredClient, Key: k.client.KeyFile}, none), "expired at"},
		"another certificate's key": {k.at("MTLS", kafka.TLS{CA: ca, Cert: k.client.CertFile, Key: stranger.KeyFile}, none), "does not belong"},
		"a wrong PEM key password":  {k.at("MTLS", kafka.TLS{CA: ca, Cert: k.client.CertFile, Key: k.encryptedKey(t), KeyPassword: "wrong password"}, none), "SLUICE_KAFKA_TLS_KEY_PASSWORD"},
		"a wrong PKCS#12 password":  {k.at("MTLS", kafka.TLS{Keystore: stores.p12, KeystorePassword: "wrong password"}, none), "password is wrong"},
		"a wrong JKS password":      {k.at("TLS", kafka.TLS{Truststore: stores.trustJKS, TruststorePassword: "wrong password"}, none), "password is wrong"},
		"a wrong JKS key password":  {k.at("MTLS", kafka.TLS{Keystore: stores.jks, KeystorePassword: kafkaStorePassword}, none), "SLUICE_KAFKA_TLS_KEY_PASSWORD"},
		"a wrong client secret":     {k.at("OAUTH", trust, wrongSecret), "invalid_client"},
		"a token for another":       {k.at("OAUTH", trust, wrongAudience), "refused the login"},
		"an untrusted token server": {k.at("OAUTH", kafka.TLS{CA: strangers.CertFile}, tokens.login()), "certificate"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			requireKafkaRefuses(t, c.cfg, topic, c.cause)
		})
	}
}

// testACLs grants guest one right after another, and sees each missed before it is there.
func (k *securedKafka) testACLs(t *testing.T, topic *testbed.Topic) {
	cfg := k.at("SASL", kafka.TLS{}, kafka.SASL{Mechanism: kafka.Plain, Username: "guest", Password: kafkaPassword})
	group, admin := testbed.Unique("group"), k.Admin(t)
	grant := func(acl *kadm.ACLBuilder, operation kadm.ACLOperation) {
		acl.ResourcePatternType(kadm.ACLPatternLiteral).Allow("User:guest").AllowHosts("*").Operations(operation)
		_, err := admin.CreateACLs(t.Context(), acl)
		require.NoError(t, err)
		testbed.Eventually(t, "the ACL", func() bool {
			found, err := admin.DescribeACLs(t.Context(), acl)
			return err == nil && len(found) == 1 && len(found[0].Described) == 1
		})
	}
	refused := func(cause string) {
		r := joinKafka(t, cfg, group, topic.Name)
		err := r.until(t, func() bool { return len(r.values) > 0 })
		require.ErrorAs(t, err, new(*handler.ConfigError))
		require.ErrorContains(t, err, cause)
		require.NoError(t, r.Close())
	}
	requireKafkaRefuses(t, cfg, topic, "Read and Describe on the topic")
	grant(kadm.NewACLs().Topics(topic.Name), kadm.OpDescribe)
	refused("Read on the group")
	grant(kadm.NewACLs().Groups(group), kadm.OpRead)
	refused("Read and Describe on the topic")
	grant(kadm.NewACLs().Topics(topic.Name), kadm.OpRead)

	r := joinKafka(t, cfg, group, topic.Name)
	require.NoError(t, r.until(t, func() bool { return len(r.values) > 0 }))
	key := offsets.Key{Topic: topic.Name}
	require.NoError(t, r.Commit(t.Context(), []handler.Commit{{Key: key, Offset: 1}}))
	client, err := openKafka(t, cfg)
	require.NoError(t, err)
	_, err = client.Bounds(t.Context(), []offsets.Key{key})
	require.NoError(t, err)
	_, err = client.Group(t.Context(), group, []offsets.Key{key})
	require.NoError(t, err)

	_, err = client.Compacted(t.Context(), topic.Name)
	require.ErrorAs(t, err, new(*handler.ConfigError))
	grant(kadm.NewACLs().Topics(topic.Name), kadm.OpDescribeConfigs)
	_, err = client.Compacted(t.Context(), topic.Name)
	require.NoError(t, err)
}

// testTokenRefresh reads past the end of one token, and through an outage of the
// token server that outlasts another.
func (k *securedKafka) testTokenRefresh(t *testing.T, shared *testbed.Topic) {
	// The broker's first login can take longer than a short token lasts.
	requireKafkaReads(t, k.at("OAUTH", kafka.TLS{CA: k.ca.CertFile}, k.startTokenServer(t, time.Hour).login()), shared)
	const life = 8 * time.Second
	topic, tokens := k.Topic(t, 1), k.startTokenServer(t, life)
	r := joinKafka(t, k.at("OAUTH", kafka.TLS{CA: k.ca.CertFile}, tokens.login()), testbed.Unique("group"), topic.Name)
	wait := func(d time.Duration) {
		start := time.Now()
		require.NoError(t, r.until(t, func() bool { return time.Since(start) > d }))
	}
	pass := func(value string) {
		topic.Send(t, value)
		require.NoError(t, r.until(t, func() bool { return slices.Contains(r.values, value) }))
	}
	pass("first")
	wait(life + time.Second)
	pass("after the first token")
	require.GreaterOrEqual(t, len(tokens.tokens()), 2)

	tokens.down.Store(true)
	wait(life + time.Second)
	tokens.down.Store(false)
	pass("after the outage")
	require.Len(t, r.values, 3)
}

// testNoSecretIsShown runs the real binary as loudly as it goes, with right secrets and wrong ones.
func (k *securedKafka) testNoSecretIsShown(t *testing.T, topic *testbed.Topic) {
	db := testbed.SharedClickHouse(t).Database(t)
	stores, tokens := k.stores(t), k.startTokenServer(t, time.Hour)
	const wrong = "wr0ng-3Xv7"
	oauth := testbed.Settings{
		"KAFKA_BROKERS": k.Listeners["OAUTH"], "KAFKA_TLS_CA": k.ca.CertFile, "KAFKA_SASL_MECHANISM": "OAUTHBEARER", "KAFKA_OAUTH_TOKEN_URL": tokens.url,
		"KAFKA_OAUTH_CLIENT_ID": "loader", "KAFKA_OAUTH_CLIENT_SECRET": kafkaClientSecret, "KAFKA_OAUTH_SCOPES": "kafka",
	}
	java := func(password string) testbed.Settings {
		return testbed.Settings{"KAFKA_CLIENT_PROPERTIES": k.javaFile(t, "SASLTLS", "security.protocol=SASL_SSL", "sasl.mechanism=PLAIN", jaasLine(password),
			"ssl.truststore.location="+stores.trustP12, "ssl.truststore.password="+kafkaStorePassword).ClientProperties}
	}
	scram := testbed.Settings{"KAFKA_BROKERS": k.Listeners["SASL"], "KAFKA_SASL_MECHANISM": "scram-sha-256", "KAFKA_USERNAME": "loader"}
	mutual := testbed.Settings{
		"KAFKA_BROKERS": k.Listeners["MTLS"], "KAFKA_TLS_CA": k.ca.CertFile, "KAFKA_TLS_KEYSTORE": stores.jks,
		"KAFKA_TLS_KEYSTORE_PASSWORD": kafkaStorePassword, "KAFKA_TLS_KEY_PASSWORD": kafkaKeyPassword,
	}
	var shown strings.Builder
	for i, run := range []struct {
		code     int
		settings testbed.Settings
	}{
		{0, oauth}, {2, oauth.With(testbed.Settings{"KAFKA_OAUTH_CLIENT_SECRET": wrong})}, {2, oauth.With(testbed.Settings{"KAFKA_OAUTH_SCOPES": "another"})},
		{0, java(kafkaPassword)}, {2, java(wrong)},
		{0, scram.With(testbed.Settings{"KAFKA_PASSWORD_FILE": kafkaFile(t, []byte(kafkaPassword+"\n"))})},
		{2, scram.With(testbed.Settings{"KAFKA_PASSWORD": kafkaPassword, "RDKAFKA_SASL_PASSWORD": wrong})},
		{0, mutual}, {2, mutual.With(testbed.Settings{"KAFKA_TLS_KEY_PASSWORD": wrong})},
	} {
		table := fmt.Sprint("events", i)
		db.Exec(t, "CREATE TABLE "+table+" (id Int64) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 1000")
		settings := run.settings.With(testbed.Settings{
			"CLICKHOUSE_DSN": db.DSN(), "TABLE": table, "TOPICS": topic.Name, "IDLE_EXIT": "100ms", "BATCH_INTERVAL": "10ms", "LOG_LEVEL": "debug", "RDKAFKA_DEBUG": "all",
		})
		result := testbed.RunSluice(t, settings, "run")
		require.Equal(t, run.code, result.Code, "run %d ended with: %s", i, result.Stderr[max(0, len(result.Stderr)-2000):])
		if run.code == 0 {
			require.Equal(t, []int64{1}, db.Ints(t, "SELECT id FROM "+table))
		}
		doctor := testbed.RunSluice(t, settings, "doctor", "--json")
		shown.WriteString(result.Stdout + result.Stderr + doctor.Stdout + doctor.Stderr)
	}
	for _, table := range []string{"sluice_offsets", "sluice_history"} {
		fmt.Fprint(&shown, db.Rows(t, "SELECT * FROM "+table))
	}
	require.Contains(t, shown.String(), "sasl.password", "librdkafka's dump of its settings is among what is searched")

	keyLine := strings.Split(string(k.client.KeyPEM), "\n")[2]
	secrets := []string{"w0rd", kafkaStorePassword, kafkaKeyPassword, kafkaClientSecret, wrong, keyLine}
	for _, token := range tokens.tokens() {
		secrets = append(secrets, token[strings.LastIndex(token, ".")+1:][:20])
	}
	for _, secret := range secrets {
		for _, spelling := range []string{secret, url.QueryEscape(secret), base64.RawStdEncoding.EncodeToString([]byte(secret))} {
			before, after, found := strings.Cut(shown.String(), spelling)
			require.False(t, found, "%q is shown in: …%s", spelling, before[max(0, len(before)-300):]+spelling+after[:min(100, len(after))])
		}
	}
}
