package kafka

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sluice/infra/kafka/internal/login"
)

// Config says how to reach a cluster.
type Config struct {
	Brokers       []string `envconfig:"KAFKA_BROKERS" desc:"Brokers, as host:port, comma-separated. Required, unless KAFKA_CLIENT_PROPERTIES names them."`
	PrefetchBytes int      `envconfig:"KAFKA_PREFETCH_BYTES" default:"16MiB" unit:"bytes" desc:"About how many bytes of messages are fetched ahead: 1MiB at least. Each broker's reply may add a sixteenth of it, times the topic's compression ratio. Raise it for distant brokers."`

	ClientProperties string `envconfig:"KAFKA_CLIENT_PROPERTIES" desc:"A Java client.properties file, from which the brokers and the security settings are taken, the JAAS line included. The other Kafka settings override it."`
	TLS
	SASL

	Properties map[string]string `prefix:"RDKAFKA_" desc:"Any librdkafka property, with underscores for dots: SLUICE_RDKAFKA_SESSION_TIMEOUT_MS. It overrides the other Kafka settings. One that would break the promise is refused."`
}

// TLS says how connections are encrypted, and what is trusted.
type TLS struct {
	Enabled            bool   `envconfig:"KAFKA_TLS" default:"false" desc:"Speak TLS to the brokers. Any other KAFKA_TLS_ setting implies it."`
	CA                 string `envconfig:"KAFKA_TLS_CA" desc:"A PEM file of the authorities to trust, in place of the system's."`
	Cert               string `envconfig:"KAFKA_TLS_CERT" desc:"A PEM file with the client's certificate and its chain, for mutual TLS."`
	Key                string `envconfig:"KAFKA_TLS_KEY" desc:"A PEM file with that certificate's key, unless KAFKA_TLS_CERT holds it too."`
	KeyPassword        string `envconfig:"KAFKA_TLS_KEY_PASSWORD" secret:"true" desc:"The password of an encrypted PEM key, or of the key in a JKS store where it is not the store's."`
	Keystore           string `envconfig:"KAFKA_TLS_KEYSTORE" desc:"A PKCS#12 or JKS store with the client's key and certificate, in place of KAFKA_TLS_CERT."`
	KeystorePassword   string `envconfig:"KAFKA_TLS_KEYSTORE_PASSWORD" secret:"true" desc:"The keystore's password."`
	Truststore         string `envconfig:"KAFKA_TLS_TRUSTSTORE" desc:"A PKCS#12 or JKS store of the authorities to trust, in place of KAFKA_TLS_CA."`
	TruststorePassword string `envconfig:"KAFKA_TLS_TRUSTSTORE_PASSWORD" secret:"true" desc:"The truststore's password. A JKS store can be read without it."`
	SkipHostnameCheck  bool   `envconfig:"KAFKA_TLS_SKIP_HOSTNAME_CHECK" default:"false" desc:"Accept a trusted certificate that is made out to another host. Whoever holds one can then pose as a broker."`
}

// SASL says how the client logs in.
type SASL struct {
	Mechanism Mechanism `envconfig:"KAFKA_SASL_MECHANISM" oneof:"plain,scram-sha-256,scram-sha-512,oauthbearer,gssapi,aws-msk-iam" desc:"How to log in to the brokers. gssapi is Kerberos, which needs the Kerberos build. aws-msk-iam implies TLS."`
	Username  string    `envconfig:"KAFKA_USERNAME" desc:"The user or API key for plain and scram, or the principal for gssapi."`
	Password  string    `envconfig:"KAFKA_PASSWORD" secret:"true" desc:"The password or API secret. For gssapi it takes the place of a keytab."`

	OAuthTokenURL     string   `envconfig:"KAFKA_OAUTH_TOKEN_URL" desc:"With oauthbearer: the OIDC token endpoint, for the client credentials grant; or file:PATH, for a token that something else keeps fresh."`
	OAuthClientID     string   `envconfig:"KAFKA_OAUTH_CLIENT_ID" desc:"The OAuth client's id."`
	OAuthClientSecret string   `envconfig:"KAFKA_OAUTH_CLIENT_SECRET" secret:"true" desc:"The OAuth client's secret."`
	OAuthScopes       []string `envconfig:"KAFKA_OAUTH_SCOPES" desc:"The OAuth scopes to ask for, comma-separated."`
	OAuthExtensions   []string `envconfig:"KAFKA_OAUTH_EXTENSIONS" desc:"SASL extensions to send with the token, as name=value, comma-separated: Confluent Cloud's logicalCluster and identityPoolId."`

	KerberosKeytab  string `envconfig:"KAFKA_KERBEROS_KEYTAB" desc:"With gssapi: the principal's keytab. With neither this nor a password, the ticket cache is used as it is."`
	KerberosService string `envconfig:"KAFKA_KERBEROS_SERVICE" desc:"With gssapi: the first part of the brokers' principals. By default it is kafka."`

	AWSRegion  string `envconfig:"KAFKA_AWS_REGION" desc:"With aws-msk-iam: the cluster's region. By default it is read from the brokers' names, or else from AWS_REGION."`
	AWSRoleARN string `envconfig:"KAFKA_AWS_ROLE_ARN" desc:"With aws-msk-iam: a role to assume. The credentials themselves are found where AWS's tools find them."`
}

// Mechanism is a way to log in. The empty one is none.
type Mechanism string

// The mechanisms.
const (
	Plain       = Mechanism(login.Plain)
	ScramSHA256 = Mechanism(login.ScramSHA256)
	ScramSHA512 = Mechanism(login.ScramSHA512)
	OAuthBearer = Mechanism(login.OAuthBearer)
	GSSAPI      = Mechanism(login.GSSAPI)
	MSKIAM      = Mechanism(login.MSKIAM)
)

func (c Config) login() login.Config {
	return login.Config{Brokers: c.Brokers, ClientProperties: c.ClientProperties, TLS: login.TLS(c.TLS), SASL: login.SASL{
		Mechanism: login.Mechanism(c.Mechanism), Username: c.Username, Password: c.Password,
		OAuthTokenURL: c.OAuthTokenURL, OAuthClientID: c.OAuthClientID, OAuthClientSecret: c.OAuthClientSecret,
		OAuthScopes: c.OAuthScopes, OAuthExtensions: c.OAuthExtensions,
		KerberosKeytab: c.KerberosKeytab, KerberosService: c.KerberosService, AWSRegion: c.AWSRegion, AWSRoleARN: c.AWSRoleARN,
	}}
}

const (
	defaultPrefetchBytes = 16 << 20
	minPrefetchBytes     = 1 << 20
	maxPrefetchBytes     = 1 << 30
)

// Validate returns one error for each wrong setting, joined. It reads no file,
// so what a client.properties may supply is checked by Open.
func (c Config) Validate() error {
	errs := c.login().Check()
	if c.PrefetchBytes != 0 && (c.PrefetchBytes < minPrefetchBytes || c.PrefetchBytes > maxPrefetchBytes) {
		errs = append(errs, fmt.Errorf("SLUICE_KAFKA_PREFETCH_BYTES is %d, but must be from 1MiB to 1GiB", c.PrefetchBytes))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Properties)) {
		if err := checkProperty(propertyName(name), c.Properties[name]); err != nil {
			errs = append(errs, fmt.Errorf("SLUICE_RDKAFKA_%s %w", strings.ToUpper(name), err))
		}
	}
	return errors.Join(errs...)
}
