package login

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	javaproperties "github.com/magiconair/properties"
)

// javaFile holds the keys of a client.properties that have not been taken yet.
type javaFile map[string]string

// take removes keys, and returns the first value that they have.
func (f javaFile) take(keys ...string) string {
	var value string
	for _, key := range keys {
		value = cmp.Or(value, f[key])
		delete(f, key)
	}
	return value
}

// keyName matches what is safe to log as a key. A stray line may be half a password.
var keyName = regexp.MustCompile(`^[a-z]+(\.[a-z]+)+$`)

// parseJava reads a client.properties: Java's, or the one that Confluent Cloud
// hands out for librdkafka. It also returns the keys that it has no use for.
func parseJava(data []byte) (s settings, ignored []string, err error) {
	f, err := loadJava(data)
	if err != nil {
		return s, nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(f)) {
		if f["config.providers"] != "" && strings.Contains(f[key], "${") && keyName.MatchString(key) {
			return s, nil, fmt.Errorf("%s is filled by a config provider, which only Java can run: write the value in, or give it as a setting with _FILE", key)
		}
	}
	s.Brokers = strings.Fields(strings.ReplaceAll(f.take("bootstrap.servers"), ",", " "))
	s.rack = f.take("client.rack")
	protocol := strings.ToUpper(cmp.Or(f.take("security.protocol"), "PLAINTEXT"))
	if !slices.Contains([]string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}, protocol) {
		return s, nil, errors.New("security.protocol must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL, alone on its line")
	}
	if strings.HasSuffix(protocol, "SSL") {
		s.takeTLS(f)
	}
	if strings.HasPrefix(protocol, "SASL") {
		if err := s.takeSASL(f); err != nil {
			return s, nil, err
		}
	}
	return s, slices.DeleteFunc(slices.Sorted(maps.Keys(f)), func(key string) bool { return !keyName.MatchString(key) }), nil
}

// lineEnd takes the spaces before a line's end with it. After a backslash they
// cannot be seen, and would keep the line from being continued.
var lineEnd = regexp.MustCompile(`[ \t]*(\r\n|\r|\n)`)

func loadJava(data []byte) (javaFile, error) {
	data = withoutBOM(data)
	loader := javaproperties.Loader{Encoding: javaproperties.UTF8, DisableExpansion: true}
	if !utf8.Valid(data) {
		loader.Encoding = javaproperties.ISO_8859_1
	}
	text := lineEnd.ReplaceAllString(string(data), "\n")
	loaded, err := loader.LoadBytes([]byte(text + "\n\n"))
	if err != nil {
		// The library's message may quote the line.
		return nil, errors.New(`it is not a properties file: a line has no name, or has \u without four hex digits (in a path, write \\ for \)`)
	}
	f := javaFile{}
	for key, value := range loaded.Map() {
		if strings.ContainsRune(key+value, 0) {
			return nil, errors.New("it is not text: save it as UTF-8")
		}
		// Kafka trims every value, passwords included.
		f[key] = strings.TrimSpace(value)
	}
	return f, nil
}

func (s *settings) takeTLS(f javaFile) {
	check, stated := f["ssl.endpoint.identification.algorithm"]
	s.TLS = TLS{
		Enabled:            true,
		Truststore:         f.take("ssl.truststore.location", "ssl.ca.location"),
		TruststorePassword: f.take("ssl.truststore.password"),
		Keystore:           f.take("ssl.keystore.location"),
		KeystorePassword:   f.take("ssl.keystore.password"),
		Cert:               f.take("ssl.certificate.location"),
		Key:                f.take("ssl.key.location"),
		KeyPassword:        f.take("ssl.key.password"),
		SkipHostnameCheck:  stated && (check == "" || strings.EqualFold(check, "none")),
	}
	s.inline.ca, s.inline.cert, s.inline.key = f.take("ssl.truststore.certificates"), f.take("ssl.keystore.certificate.chain"), f.take("ssl.keystore.key")
	f.take("ssl.endpoint.identification.algorithm", "ssl.truststore.type", "ssl.keystore.type")
}

func (s *settings) takeSASL(f javaFile) error {
	var login jaas
	if line := f.take("sasl.jaas.config"); line != "" {
		var err error
		if login, err = parseJAAS(line); err != nil {
			return fmt.Errorf("sasl.jaas.config cannot be read: %w", err)
		}
	}
	option := javaFile(login.options).take
	mechanism := cmp.Or(f.take("sasl.mechanism", "sasl.mechanisms"), string(GSSAPI))
	s.SASL = SASL{
		Mechanism:         Mechanism(strings.ReplaceAll(strings.ToLower(mechanism), "_", "-")),
		Username:          cmp.Or(option("username", "principal"), f.take("sasl.username", "sasl.kerberos.principal")),
		Password:          cmp.Or(option("password"), f.take("sasl.password")),
		OAuthTokenURL:     cmp.Or(f.take("sasl.oauthbearer.token.endpoint.url"), option("oauth.token.endpoint.uri")),
		OAuthClientID:     cmp.Or(f.take("sasl.oauthbearer.client.credentials.client.id", "sasl.oauthbearer.client.id"), option("clientId", "oauth.client.id")),
		OAuthClientSecret: cmp.Or(f.take("sasl.oauthbearer.client.credentials.client.secret", "sasl.oauthbearer.client.secret"), option("clientSecret", "oauth.client.secret")),
		OAuthScopes:       strings.Fields(cmp.Or(f.take("sasl.oauthbearer.scope"), option("scope", "oauth.scope"))),
		OAuthExtensions:   strings.FieldsFunc(f.take("sasl.oauthbearer.extensions"), func(r rune) bool { return r == ',' }),
		KerberosKeytab:    cmp.Or(option("keyTab"), f.take("sasl.kerberos.keytab")),
		KerberosService:   cmp.Or(f.take("sasl.kerberos.service.name"), option("serviceName")),
		AWSRoleARN:        option("awsRoleArn"),
	}
	s.awsProfile, s.awsExternalID = option("awsProfileName"), option("awsRoleExternalId")
	for _, name := range slices.Sorted(maps.Keys(login.options)) {
		if extension, ok := strings.CutPrefix(name, "extension_"); ok {
			s.OAuthExtensions = append(s.OAuthExtensions, extension+"="+login.options[name])
		}
	}
	if strings.Contains(f.take("sasl.client.callback.handler.class")+f.take("sasl.login.callback.handler.class"), "software.amazon.msk.auth.iam") {
		s.Mechanism = MSKIAM
	}
	switch {
	case strings.EqualFold(option("tokenauth"), "true"):
		return errors.New("sasl.jaas.config logs in with a delegation token, which librdkafka cannot do: use a SCRAM user")
	case option("awsRoleAccessKeyId") != "":
		return errors.New("sasl.jaas.config gives AWS keys, which AWS's signer for Go does not take: put them in a profile, and name it with awsProfileName")
	case s.Mechanism == GSSAPI && login.module != "" && !strings.HasSuffix(login.module, "Krb5LoginModule"):
		return errors.New("sasl.mechanism is GSSAPI or missing, but sasl.jaas.config is not for Kerberos: set sasl.mechanism")
	}
	return nil
}
