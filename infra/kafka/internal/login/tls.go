package login

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"time"
)

// TLS says how connections are encrypted, and what is trusted.
type TLS struct {
	Enabled                        bool
	CA, Cert, Key, KeyPassword     string
	Keystore, KeystorePassword     string
	Truststore, TruststorePassword string
	SkipHostnameCheck              bool
}

func (s settings) usesTLS() bool {
	return s.TLS != TLS{} || anySet(s.inline.ca, s.inline.cert) || s.Mechanism == MSKIAM
}

func (s settings) checkTLS() []error {
	var p problems
	p.unless(s.CA == "" || s.Truststore == "", "SLUICE_KAFKA_TLS_CA and SLUICE_KAFKA_TLS_TRUSTSTORE are both set: keep one")
	p.unless(s.Cert == "" || s.Keystore == "", "SLUICE_KAFKA_TLS_CERT and SLUICE_KAFKA_TLS_KEYSTORE are both set: keep one")
	p.unless(s.Key == "" || s.Cert != "", "SLUICE_KAFKA_TLS_KEY is set, so SLUICE_KAFKA_TLS_CERT must name its certificate")
	return p
}

// keys is what TLS needs, whichever form it came in.
type keys struct {
	// authorities is empty where the system's are trusted.
	authorities []*x509.Certificate
	// client is the client's identity, if it has one.
	client store
}

// loadKeys reads the stores. librdkafka is given PEM text, as it reads no JKS,
// no truststore, and no PKCS#12 of the older ciphers.
func (s settings) loadKeys(now time.Time) (keys, error) {
	var k keys
	var err error
	switch {
	case s.CA != "":
		k.authorities, err = loadAuthorities("SLUICE_KAFKA_TLS_CA", fileSource(s.CA), s.TruststorePassword)
	case s.Truststore != "":
		k.authorities, err = loadAuthorities("SLUICE_KAFKA_TLS_TRUSTSTORE", fileSource(s.Truststore), s.TruststorePassword)
	case s.inline.ca != "":
		k.authorities, err = loadAuthorities("ssl.truststore.certificates", textSource(s.inline.ca), "")
	}
	if err != nil {
		return k, err
	}
	name, sources := "SLUICE_KAFKA_TLS_CERT", []storeSource{fileSource(s.Cert)}
	switch {
	case s.Key != "":
		name, sources = "SLUICE_KAFKA_TLS_CERT and SLUICE_KAFKA_TLS_KEY", append(sources, fileSource(s.Key))
	case s.Keystore != "":
		name, sources = "SLUICE_KAFKA_TLS_KEYSTORE", []storeSource{fileSource(s.Keystore)}
	case anySet(s.inline.cert, s.inline.key):
		name, sources = "ssl.keystore.certificate.chain and ssl.keystore.key", []storeSource{textSource(s.inline.cert + "\n" + s.inline.key)}
	case s.Cert == "":
		return k, nil
	}
	if k.client, err = s.loadIdentity(sources, now); err != nil {
		return k, fmt.Errorf("%s: %w", name, err)
	}
	return k, nil
}

func loadAuthorities(name string, source storeSource, password string) ([]*x509.Certificate, error) {
	st, err := source.open(storeSecrets{password: password, trustOnly: true})
	if err == nil && len(st.certificates) == 0 {
		err = errors.New("it holds no certificate")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return st.certificates, nil
}

func (s settings) loadIdentity(sources []storeSource, now time.Time) (store, error) {
	var identity store
	for _, source := range sources {
		st, err := source.open(storeSecrets{password: s.KeystorePassword, keyPassword: s.KeyPassword})
		if err != nil {
			return identity, err
		}
		if identity.certificates == nil {
			identity.certificates = st.certificates
		}
		if st.key != nil {
			identity.key = st.key
		}
	}
	switch {
	case len(identity.certificates) == 0:
		return identity, errors.New("there is no certificate")
	case identity.key == nil:
		return identity, errors.New("there is no private key")
	case identity.encrypted() && s.KeyPassword == "":
		return identity, errors.New("the key is encrypted, so SLUICE_KAFKA_TLS_KEY_PASSWORD must be set")
	}
	if err := identity.putLeafFirst(); err != nil {
		return identity, err
	}
	if fault := validity(identity.certificates[0], now); fault != "" {
		return identity, fmt.Errorf("the client's certificate %s", fault)
	}
	return identity, nil
}

// validity says how a certificate is out of date, or nothing.
func validity(c *x509.Certificate, now time.Time) string {
	switch {
	case now.After(c.NotAfter):
		return fmt.Sprintf("(%q) expired at %s: renew it", c.Subject, c.NotAfter.UTC().Format(time.RFC3339))
	case now.Before(c.NotBefore):
		return fmt.Sprintf("(%q) is not valid until %s: check this machine's clock", c.Subject, c.NotBefore.UTC().Format(time.RFC3339))
	}
	return ""
}

func (s settings) tlsProperties(k keys) properties {
	p := properties{
		"ssl.ca.pem":                            certificatesPEM(k.authorities),
		"ssl.certificate.pem":                   certificatesPEM(k.client.certificates),
		"ssl.endpoint.identification.algorithm": "https",
	}
	if k.client.key != nil {
		p["ssl.key.pem"] = string(pem.EncodeToMemory(k.client.key))
	}
	if k.client.encrypted() {
		p["ssl.key.password"] = s.KeyPassword
	}
	if s.SkipHostnameCheck {
		p["ssl.endpoint.identification.algorithm"] = "none"
	}
	return p
}

func certificatesPEM(certificates []*x509.Certificate) string {
	var out []byte
	for _, c := range certificates {
		out = append(out, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw})...)
	}
	return string(out)
}

// trustedWith returns base with the authorities added.
func (k keys) trustedWith(base *x509.CertPool) *x509.CertPool {
	if base == nil {
		base = x509.NewCertPool()
	}
	for _, c := range k.authorities {
		base.AddCert(c)
	}
	return base
}
