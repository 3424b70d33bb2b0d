package login

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"software.sslmate.com/src/go-pkcs12"
)

// maxFileBytes bounds a store, a token or a client.properties.
const maxFileBytes = 4 << 20

func readSmallFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil && strings.Contains(path, "-----BEGIN") {
		return nil, errors.New("it holds PEM text, but must be the path of a file")
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if err == nil && len(data) > maxFileBytes {
		err = fmt.Errorf("%s is larger than %d MiB, so it is not the file that was meant", path, maxFileBytes>>20)
	}
	return data, err
}

// withoutBOM removes a byte order mark, and undoes the UTF-16 that it may announce.
func withoutBOM(data []byte) []byte {
	if text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data); err == nil {
		return text
	}
	return data
}

// store is the content of a PEM file, a PKCS#12 store or a JKS store.
type store struct {
	certificates []*x509.Certificate
	key          *pem.Block
}

func (s store) encrypted() bool {
	return s.key != nil && (s.key.Type == "ENCRYPTED PRIVATE KEY" || s.key.Headers["DEK-Info"] != "")
}

// putLeafFirst moves the key's certificate to the front. Only OpenSSL can open
// an encrypted key, so then the order is trusted.
func (s store) putLeafFirst() error {
	if s.encrypted() {
		return nil
	}
	leaf := slices.IndexFunc(s.certificates, func(c *x509.Certificate) bool {
		_, err := tls.X509KeyPair([]byte(certificatesPEM([]*x509.Certificate{c})), pem.EncodeToMemory(s.key))
		return err == nil
	})
	if leaf < 0 {
		return errors.New("the private key does not belong to the certificate")
	}
	first := s.certificates[leaf]
	copy(s.certificates[1:], s.certificates[:leaf])
	s.certificates[0] = first
	return nil
}

// storeSource gives a store's bytes.
type storeSource func() ([]byte, error)

func fileSource(path string) storeSource {
	return func() ([]byte, error) { return readSmallFile(path) }
}

func textSource(text string) storeSource {
	return func() ([]byte, error) { return []byte(text), nil }
}

type storeSecrets struct {
	password, keyPassword string
	// trustOnly says that no key is wanted.
	trustOnly bool
}

var errStorePassword = errors.New("the store's password is wrong or missing")

// open tells a store's form by its content: names and declared types are often wrong.
func (source storeSource) open(secrets storeSecrets) (store, error) {
	data, err := source()
	switch {
	case err != nil:
		return store{}, err
	case bytes.HasPrefix(data, []byte("\xfe\xed\xfe\xed")):
		return openJKS(data, secrets)
	case bytes.HasPrefix(data, []byte("\xce\xce\xce\xce")):
		return store{}, errors.New("it is a JCEKS store, which cannot be read: convert it with keytool -importkeystore -deststoretype pkcs12")
	case bytes.Contains(withoutBOM(data), []byte("-----BEGIN ")):
		return openPEM(string(withoutBOM(data)))
	case !bytes.HasPrefix(data, []byte{0x30}):
		return store{}, errors.New("it is neither PEM, PKCS#12 nor JKS")
	}
	if certificates, err := x509.ParseCertificates(data); err == nil {
		return store{certificates: certificates}, nil
	}
	return openPKCS12(data, secrets)
}

// pemBlock finds blocks however they are laid out: in a client.properties, one
// has no line breaks left.
var pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END [A-Z0-9 ]+-----`)

func openPEM(text string) (store, error) {
	var st store
	blocks := pemBlock.FindAllStringSubmatch(text, -1)
	if len(blocks) != strings.Count(text, "-----BEGIN ") {
		return st, errors.New("a PEM block has no END line: the file is cut short")
	}
	for _, found := range blocks {
		kind, body := found[1], strings.TrimSpace(found[2])
		block, _ := pem.Decode(fmt.Appendf(nil, "-----BEGIN %s-----\n%s\n-----END %[1]s-----\n", kind, body))
		switch {
		case block == nil:
			return st, fmt.Errorf("the PEM block %q is damaged", kind)
		case kind == "CERTIFICATE":
			c, err := x509.ParseCertificate(block.Bytes)
			if err != nil {
				return st, fmt.Errorf("certificate %d: %w", len(st.certificates)+1, err)
			}
			st.certificates = append(st.certificates, c)
		case strings.HasSuffix(kind, "PRIVATE KEY") && st.key == nil:
			st.key = block
		}
	}
	return st, nil
}

func openPKCS12(data []byte, secrets storeSecrets) (store, error) {
	var trustErr error
	if secrets.trustOnly {
		var st store
		if st.certificates, trustErr = pkcs12.DecodeTrustStore(data, secrets.password); trustErr == nil {
			return st, nil
		}
	}
	// One store often serves as both, and then has a key.
	key, leaf, others, err := pkcs12.DecodeChain(data, secrets.password)
	switch {
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return store{}, errStorePassword
	case trustErr != nil && err != nil:
		return store{}, fmt.Errorf("%w; openssl pkcs12 -nokeys turns the store into PEM, for SLUICE_KAFKA_TLS_CA", trustErr)
	case err != nil:
		return store{}, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return store{append([]*x509.Certificate{leaf}, others...), &pem.Block{Type: "PRIVATE KEY", Bytes: der}}, err
}

func openJKS(data []byte, secrets storeSecrets) (store, error) {
	var st store
	jks := keystore.New(keystore.WithOrderedAliases())
	if err := jks.Load(bytes.NewReader(data), []byte(secrets.password)); err != nil {
		// The password only signs a truststore, and Java too reads one without it.
		if !strings.Contains(err.Error(), "invalid digest") {
			return st, fmt.Errorf("the JKS store is damaged: %w", err)
		}
		if secrets.password != "" || !secrets.trustOnly {
			return st, errStorePassword
		}
	}
	var chain []keystore.Certificate
	for _, alias := range jks.Aliases() {
		if trusted, err := jks.GetTrustedCertificateEntry(alias); err == nil && secrets.trustOnly {
			chain = append(chain, trusted.Certificate)
		}
		if secrets.trustOnly || !jks.IsPrivateKeyEntry(alias) {
			continue
		}
		if st.key != nil {
			return st, errors.New("the store holds several keys: leave one, with keytool -importkeystore -srcalias")
		}
		entry, err := jks.GetPrivateKeyEntry(alias, []byte(cmp.Or(secrets.keyPassword, secrets.password)))
		if err != nil {
			return st, errors.New("the key in the store cannot be opened: check SLUICE_KAFKA_TLS_KEY_PASSWORD")
		}
		chain, st.key = entry.CertificateChain, &pem.Block{Type: "PRIVATE KEY", Bytes: entry.PrivateKey}
	}
	for _, raw := range chain {
		// A copy of Java's own truststore holds old authorities that Go does not parse.
		if c, err := x509.ParseCertificate(raw.Content); err == nil {
			st.certificates = append(st.certificates, c)
		} else if !secrets.trustOnly {
			return st, err
		}
	}
	return st, nil
}
