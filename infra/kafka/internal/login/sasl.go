package login

import (
	"cmp"
	"fmt"
	"strings"

	"sluice/infra/endpoint"
)

// SASL says how the client logs in.
type SASL struct {
	Mechanism          Mechanism
	Username, Password string

	OAuthTokenURL, OAuthClientID, OAuthClientSecret string
	OAuthScopes, OAuthExtensions                    []string

	KerberosKeytab, KerberosService string
	AWSRegion, AWSRoleARN           string
}

// Mechanism is a way to log in. The empty one is none.
type Mechanism string

// The mechanisms.
const (
	Plain       Mechanism = "plain"
	ScramSHA256 Mechanism = "scram-sha-256"
	ScramSHA512 Mechanism = "scram-sha-512"
	OAuthBearer Mechanism = "oauthbearer"
	GSSAPI      Mechanism = "gssapi"
	MSKIAM      Mechanism = "aws-msk-iam"
)

func (s settings) checkSASL() []error {
	var p problems
	needs := func(value, name string) {
		p.unless(value != "", fmt.Sprintf("SLUICE_KAFKA_%s is not set, but the mechanism %s needs it", name, s.Mechanism))
	}
	switch s.Mechanism {
	case "":
		// A guess could send the password in the clear.
		p.unless(!anySet(s.Username, s.Password, s.OAuthTokenURL, s.OAuthClientID, s.KerberosKeytab, s.AWSRegion, s.AWSRoleARN),
			"SLUICE_KAFKA_SASL_MECHANISM is not set, so the Kafka credentials that are set would not be used")
	case Plain, ScramSHA256, ScramSHA512:
		needs(s.Username, "USERNAME")
		needs(s.Password, "PASSWORD")
	case OAuthBearer:
		needs(s.OAuthTokenURL, "OAUTH_TOKEN_URL")
		if _, isFile := tokenFile(s.OAuthTokenURL); s.OAuthTokenURL != "" && !isFile {
			u := endpoint.HTTP(s.OAuthTokenURL)
			p.unless(u != nil && u.User == nil,
				"SLUICE_KAFKA_OAUTH_TOKEN_URL must be a URL that starts with https://, http:// or file:, and holds no password")
			needs(s.OAuthClientID, "OAUTH_CLIENT_ID")
			needs(s.OAuthClientSecret, "OAUTH_CLIENT_SECRET")
		}
		for _, extension := range s.OAuthExtensions {
			p.unless(strings.Index(extension, "=") > 0, "SLUICE_KAFKA_OAUTH_EXTENSIONS must be name=value pairs, comma-separated")
		}
	case GSSAPI:
		p.unless(hasKerberos(), "SLUICE_KAFKA_SASL_MECHANISM is gssapi, but this build has no Kerberos: use the one from `make kerberos`, or the image's kerberos stage")
		p.unless(s.KerberosKeytab == "" || s.Password == "", "SLUICE_KAFKA_KERBEROS_KEYTAB and SLUICE_KAFKA_PASSWORD are both set: keep one")
		if anySet(s.KerberosKeytab, s.Password) {
			needs(s.Username, "USERNAME")
		}
	case MSKIAM:
		needs(s.awsRegion(), "AWS_REGION")
	default:
		p.unless(false, fmt.Sprintf("SLUICE_KAFKA_SASL_MECHANISM is %q, but must be plain, scram-sha-256, scram-sha-512, oauthbearer, gssapi or aws-msk-iam", s.Mechanism))
	}
	return p
}

func (s settings) saslProperties() properties {
	switch s.Mechanism {
	case OAuthBearer, MSKIAM:
		return properties{"sasl.mechanism": "OAUTHBEARER"}
	case GSSAPI:
		return properties{
			"sasl.mechanism":             "GSSAPI",
			"sasl.kerberos.service.name": cmp.Or(s.KerberosService, "kafka"),
			"sasl.kerberos.principal":    s.Username,
			// librdkafka would run kinit through a shell, for each instance, and with no password.
			"sasl.kerberos.min.time.before.relogin": "0",
		}
	default:
		return properties{"sasl.mechanism": strings.ToUpper(string(s.Mechanism)), "sasl.username": s.Username, "sasl.password": s.Password}
	}
}
