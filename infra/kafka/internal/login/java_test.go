package login

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

func sampleProperties(t testing.TB) string {
	data, err := os.ReadFile("testdata/client.properties")
	require.NoError(t, err)
	return string(data)
}

func TestAClientPropertiesIsTheSameHoweverItWasSaved(t *testing.T) {
	sample := sampleProperties(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	require.NoError(t, err)
	latin1, err := charmap.ISO8859_1.NewEncoder().String(sample)
	require.NoError(t, err)
	want := settings{Config: Config{
		Brokers: []string{"one.example:9093", "two.example:9093"},
		TLS:     TLS{Enabled: true, Truststore: "/etc/kafka/trust.jks", TruststorePassword: "changeit"},
		SASL:    SASL{Mechanism: ScramSHA512, Username: "loader", Password: `pä$s=w;o#r"d`, OAuthScopes: []string{}, OAuthExtensions: []string{}},
	}}
	for name, text := range map[string]string{
		"as it is":                   sample,
		"with a BOM":                 "\ufeff" + strings.SplitN(sample, "\n", 2)[1],
		"with CRLF":                  strings.ReplaceAll(sample, "\n", "\r\n"),
		"with CR":                    strings.ReplaceAll(sample, "\n", "\r"),
		"in UTF-16":                  utf16,
		"in Latin-1":                 latin1,
		"with an escape":             strings.ReplaceAll(sample, "ä", `\u00e4`),
		"without a last newline":     strings.TrimSpace(sample),
		"with spaces at lines' ends": strings.ReplaceAll(sample, "\n", "  \n"),
		"with blank lines":           strings.ReplaceAll(sample, "\nssl", "\n\n  ssl"),
		"with a no-break space":      strings.ReplaceAll(sample, ", ", ",\u00a0"),
		"with colons":                strings.ReplaceAll(sample, "protocol=", "protocol : "),
		"with single quotes":         strings.ReplaceAll(sample, `"loader"`, `'loader'`),
		"without the semicolon":      strings.ReplaceAll(sample, `d";`, `d"`),
	} {
		got, ignored, err := parseJava([]byte(text))
		require.NoError(t, err, name)
		require.Equal(t, want, got, name)
		require.Equal(t, []string{"linger.ms"}, ignored, name)
	}
}

func TestEachProvidersFileIsUnderstood(t *testing.T) {
	const sasl = "security.protocol=SASL_SSL\n"
	for text, want := range map[string]SASL{
		"sasl.mechanisms=PLAIN\nsasl.username=key\nsasl.password=se/cr+et": {Mechanism: Plain, Username: "key", Password: "se/cr+et"},
		`sasl.mechanism=PLAIN
sasl.jaas.config=a.PlainLoginModule required username="$ConnectionString" password="Endpoint=sb://x.example/;SharedAccessKey=${k}=";`: {
			Mechanism: Plain, Username: "$ConnectionString", Password: "Endpoint=sb://x.example/;SharedAccessKey=${k}=",
		},
		`sasl.mechanism=OAUTHBEARER
sasl.oauthbearer.token.endpoint.url=https://id.example/token
sasl.jaas.config=a.OAuthBearerLoginModule required clientId='id' clientSecret='secret' scope='a b' extension_logicalCluster='lkc-1';`: {
			Mechanism: OAuthBearer, OAuthTokenURL: "https://id.example/token", OAuthClientID: "id", OAuthClientSecret: "secret",
			OAuthScopes: []string{"a", "b"}, OAuthExtensions: []string{"logicalCluster=lkc-1"},
		},
		`sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true /* note */ keyTab="/k.keytab" principal="me@REALM" serviceName=brokers;`: {
			Mechanism: GSSAPI, Username: "me@REALM", KerberosKeytab: "/k.keytab", KerberosService: "brokers",
		},
		`sasl.mechanism=AWS_MSK_IAM
sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required awsRoleArn="arn:aws:iam::1:role/r";`: {Mechanism: MSKIAM, AWSRoleARN: "arn:aws:iam::1:role/r"},
		"sasl.mechanism=OAUTHBEARER\nsasl.login.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler": {Mechanism: MSKIAM},
	} {
		got, ignored, err := parseJava([]byte(sasl + text))
		require.NoError(t, err, text)
		require.Empty(t, ignored, text)
		want.OAuthScopes, want.OAuthExtensions = append([]string{}, want.OAuthScopes...), append([]string{}, want.OAuthExtensions...)
		require.Equal(t, want, got.SASL, text)
	}
}

func TestABrokenClientPropertiesIsExplainedWithoutItsSecret(t *testing.T) {
	const login = "bootstrap.servers=b:1\nsecurity.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nsasl.jaas.config="
	for text, want := range map[string]string{
		login + `M required username="u" password="hunter2;`:                                 "never closed",
		login + `M required username="u" password hunter2;`:                                  "option 2",
		login + `M required username=“u” password=“hunter2”;`:                                "curly",
		login + `M username="u" password="hunter2";`:                                         "the word required",
		login + `M required username="u"; password="hunter2";`:                               "follows the semicolon",
		login + `M required username="u" password="hunter2" tokenauth=true;`:                 "delegation token",
		login + "M required username=\"u\"\npassword=\"hunter2\";":                           "SLUICE_KAFKA_PASSWORD is not set",
		login + `M required username="u" password="hunter2\uZ";`:                             "four hex digits",
		login + "M required password=\"${file:/hunter2}\";\nconfig.providers=file":           "config provider",
		"security.protocol=SASL_SSL\nsasl.jaas.config=a.PlainLoginModule required hunter2=1": "set sasl.mechanism",
		"security.protocol=TLS hunter2":                                                      "security.protocol must be",
		"hunter2":                                                                            "SLUICE_KAFKA_BROKERS is not set",
		"h\x00u\x00":                                                                         "not text",
		strings.Repeat("#", maxFileBytes+1):                                                  "larger than 4 MiB",
	} {
		_, err := Open(Config{ClientProperties: writeFile(t, text)}, nil, slog.New(slog.DiscardHandler))
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, "SLUICE_KAFKA_CLIENT_PROPERTIES")
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestSettingsOverrideAClientProperties(t *testing.T) {
	s, err := readSettings(Config{
		ClientProperties: "testdata/client.properties", TLS: TLS{CA: "ca.pem"}, SASL: SASL{Password: "newer"},
	}, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	require.Equal(t, []string{"loader", "newer", "ca.pem", ""}, []string{s.Username, s.Password, s.CA, s.Truststore})
	require.Len(t, s.Brokers, 2)
}

func writeFile(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// FuzzClientProperties checks that no file crashes the readers, and that any
// password survives being quoted for JAAS.
func FuzzClientProperties(f *testing.F) {
	f.Add(sampleProperties(f))
	f.Add(`M required a="\101\n\8" /* c */ b='x' // d` + "\n;")
	f.Add("-----BEGIN CERTIFICATE----- AAAA -----END CERTIFICATE-----")
	f.Fuzz(func(t *testing.T, text string) {
		if s, _, err := parseJava([]byte(text)); err == nil {
			s.check()
		}
		_, _ = parseJAAS(text)
		_, _ = openPEM(text)
		got, err := parseJAAS(`M required password="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(text) + `";`)
		require.NoError(t, err)
		require.Equal(t, jaas{"M", map[string]string{"password": text}}, got)
	})
}
