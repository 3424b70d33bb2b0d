package registry

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"sluice/coerce/schema"
	"sluice/infra/endpoint"
)

// UnknownMode says what happens to a message whose id the registry does not know.
// The default rejects, since such an id means stray bytes, which should not stop a
// pipeline, or the wrong registry, on which SLUICE_MAX_REJECT_SHARE halts.
type UnknownMode string

// The modes.
const (
	UnknownReject UnknownMode = "reject"
	UnknownWait   UnknownMode = "wait"
)

// Config is the settings of a Schema Registry.
type Config struct {
	URLs      []string      `envconfig:"SCHEMA_REGISTRY_URL" secret:"true" desc:"The Schema Registry, for Avro and Protobuf. Several addresses of one registry are comma-separated. A path is kept, so it may name a context."`
	Timeout   time.Duration `envconfig:"SCHEMA_REGISTRY_TIMEOUT" default:"10s" desc:"How long one request for a schema may take."`
	OnUnknown UnknownMode   `envconfig:"SCHEMA_REGISTRY_ON_UNKNOWN" default:"reject" oneof:"reject,wait" desc:"What a schema id that the registry does not know does: dead-letter its message, or wait until the registry knows it. Choose wait where schemas are copied from another registry."`

	Username string `envconfig:"SCHEMA_REGISTRY_USERNAME" desc:"The user, or API key, for basic authentication."`
	Password string `envconfig:"SCHEMA_REGISTRY_PASSWORD" secret:"true" desc:"The password, or API secret, for basic authentication."`
	Token    string `envconfig:"SCHEMA_REGISTRY_TOKEN" secret:"true" desc:"A fixed bearer token."`

	OAuthTokenURL     string   `envconfig:"SCHEMA_REGISTRY_OAUTH_TOKEN_URL" desc:"Where bearer tokens are fetched, with OAuth client credentials."`
	OAuthClientID     string   `envconfig:"SCHEMA_REGISTRY_OAUTH_CLIENT_ID" desc:"The OAuth client's id."`
	OAuthClientSecret string   `envconfig:"SCHEMA_REGISTRY_OAUTH_CLIENT_SECRET" secret:"true" desc:"The OAuth client's secret."`
	OAuthScopes       []string `envconfig:"SCHEMA_REGISTRY_OAUTH_SCOPES" desc:"The OAuth scopes to ask for, comma-separated."`
	LogicalCluster    string   `envconfig:"SCHEMA_REGISTRY_LOGICAL_CLUSTER" desc:"With a bearer token on Confluent Cloud: the registry's cluster id (lsrc-…)."`
	IdentityPool      string   `envconfig:"SCHEMA_REGISTRY_IDENTITY_POOL" desc:"With a bearer token on Confluent Cloud: the identity pool's id."`

	CA         string `envconfig:"SCHEMA_REGISTRY_TLS_CA" desc:"A PEM file of authorities to trust beside the system's, for the registry and for a schema's URL."`
	Cert       string `envconfig:"SCHEMA_REGISTRY_TLS_CERT" desc:"A PEM file with the client's certificate, for mutual TLS."`
	Key        string `envconfig:"SCHEMA_REGISTRY_TLS_KEY" desc:"A PEM file with that certificate's key."`
	SkipVerify bool   `envconfig:"SCHEMA_REGISTRY_TLS_SKIP_VERIFY" default:"false" desc:"Accept any certificate from the registry. Anyone on the path can then read the credentials."`

	Kind       schema.Kind  `envconfig:"SCHEMA_REGISTRY_KIND" default:"confluent" oneof:"confluent,apicurio,glue" desc:"Whose serializers wrote the messages, and so whose API is asked. Karapace and Redpanda are confluent. AWS Glue needs no URL."`
	ApicurioID schema.Space `envconfig:"SCHEMA_REGISTRY_APICURIO_ID" default:"auto" oneof:"auto,content,global" desc:"Which of Apicurio's ids a message's prefix holds, as the producer's use-id says. With auto, 4 bytes are a content id and 8 a global id."`
}

// Dialect says how the messages name their schemas.
func (c Config) Dialect() schema.Dialect {
	d := schema.Dialect{Kind: cmp.Or(c.Kind, schema.Confluent)}
	if d.Kind == schema.Apicurio && c.ApicurioID != "auto" {
		d.Prefix = c.ApicurioID
	}
	return d
}

// Validate returns one error for each wrong setting, joined.
func (c Config) Validate() error {
	var errs []error
	check := func(ok bool, message string) {
		if !ok {
			errs = append(errs, errors.New(message))
		}
	}
	for _, address := range c.URLs {
		// The address is not quoted: it may hold a password.
		check(endpoint.HTTP(address) != nil, "SLUICE_SCHEMA_REGISTRY_URL must be a URL such as https://registry:8081")
	}
	ways := 0
	for _, set := range []string{c.Username, c.Token, c.OAuthTokenURL} {
		if set != "" {
			ways++
		}
	}
	check(ways <= 1, "set only one of SLUICE_SCHEMA_REGISTRY_USERNAME, SLUICE_SCHEMA_REGISTRY_TOKEN and SLUICE_SCHEMA_REGISTRY_OAUTH_TOKEN_URL")
	check(ways == 0 || c.Kind != schema.Glue, "AWS Glue takes AWS's credentials, so unset SLUICE_SCHEMA_REGISTRY_USERNAME, SLUICE_SCHEMA_REGISTRY_TOKEN and SLUICE_SCHEMA_REGISTRY_OAUTH_TOKEN_URL")
	check(c.Password == "" || c.Username != "", "SLUICE_SCHEMA_REGISTRY_PASSWORD is set, so SLUICE_SCHEMA_REGISTRY_USERNAME is needed")
	check(c.OAuthTokenURL == "" || endpoint.HTTP(c.OAuthTokenURL) != nil, "SLUICE_SCHEMA_REGISTRY_OAUTH_TOKEN_URL must be a URL such as https://login.example.com/token")
	check((c.OAuthTokenURL == "") == (c.OAuthClientID == ""), "SLUICE_SCHEMA_REGISTRY_OAUTH_TOKEN_URL and SLUICE_SCHEMA_REGISTRY_OAUTH_CLIENT_ID go together")
	check((c.Cert == "") == (c.Key == ""), "SLUICE_SCHEMA_REGISTRY_TLS_CERT and SLUICE_SCHEMA_REGISTRY_TLS_KEY go together")
	check(c.Timeout >= 0, "SLUICE_SCHEMA_REGISTRY_TIMEOUT must be above 0")
	check(!strings.ContainsAny(c.Token+c.LogicalCluster+c.IdentityPool, "\r\n\x00"),
		"SLUICE_SCHEMA_REGISTRY_TOKEN, SLUICE_SCHEMA_REGISTRY_LOGICAL_CLUSTER and SLUICE_SCHEMA_REGISTRY_IDENTITY_POOL must each be one line")
	return errors.Join(errs...)
}

func (c Config) tls() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: c.SkipVerify} //nolint:gosec // Only on request.
	if c.CA != "" {
		pem, err := os.ReadFile(c.CA)
		if err != nil {
			return nil, fmt.Errorf("SLUICE_SCHEMA_REGISTRY_TLS_CA: %w", err)
		}
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			config.RootCAs = x509.NewCertPool()
		}
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("SLUICE_SCHEMA_REGISTRY_TLS_CA: %s holds no PEM certificate", c.CA)
		}
	}
	if c.Cert != "" {
		// The files are read for each handshake, so a renewed certificate needs no restart.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(c.Cert, c.Key)
			return &pair, err
		}
		if _, err := config.GetClientCertificate(nil); err != nil {
			return nil, fmt.Errorf("SLUICE_SCHEMA_REGISTRY_TLS_CERT and SLUICE_SCHEMA_REGISTRY_TLS_KEY: %w", err)
		}
	}
	return config, nil
}
