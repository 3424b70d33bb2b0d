package testbed

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Certificate is a certificate and its key, in memory and as PEM files. The key is PKCS#8.
type Certificate struct {
	Leaf              *x509.Certificate
	Key               *ecdsa.PrivateKey
	CertPEM, KeyPEM   []byte
	CertFile, KeyFile string
}

// TLS returns the certificate as crypto/tls takes it.
func (c *Certificate) TLS() tls.Certificate {
	return tls.Certificate{Certificate: [][]byte{c.Leaf.Raw}, PrivateKey: c.Key, Leaf: c.Leaf}
}

// CA is a certificate authority that nothing trusts until told to.
type CA struct{ *Certificate }

// NewCA makes an authority.
func NewCA(t TB) CA {
	t.Helper()
	return CA{newCertificate(t, nil, &x509.Certificate{
		Subject:               pkix.Name{CommonName: Unique("testbed")},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	})}
}

// Issue makes a certificate for a server or a client, valid for those names and addresses. The first is its subject.
func (ca CA) Issue(t TB, name string, more ...string) *Certificate {
	t.Helper()
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range append([]string{name}, more...) {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return newCertificate(t, ca.Certificate, template)
}

// Pool returns a pool that trusts only this authority.
func (ca CA) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.Leaf)
	return pool
}

// ServerTLS configures a server on loopback. For mutual TLS, set its ClientAuth.
func (ca CA) ServerTLS(t TB) *tls.Config {
	t.Helper()
	return &tls.Config{
		Certificates: []tls.Certificate{ca.Issue(t, "localhost", "127.0.0.1").TLS()},
		ClientCAs:    ca.Pool(),
		MinVersion:   tls.VersionTLS12,
	}
}

// newCertificate signs template with issuer, or with its own key if issuer is nil.
func newCertificate(t TB, issuer *Certificate, template *x509.Certificate) *Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, "making a key", err)
	if issuer == nil {
		issuer = &Certificate{Leaf: template, Key: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	signed, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.Key)
	must(t, "signing a certificate", err)
	leaf, err := x509.ParseCertificate(signed)
	must(t, "reading a certificate", err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, "encoding a key", err)

	dir := TempDir(t)
	c := &Certificate{
		Leaf:     leaf,
		Key:      key,
		CertPEM:  pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}),
		KeyPEM:   pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
		CertFile: filepath.Join(dir, "cert.pem"),
		KeyFile:  filepath.Join(dir, "key.pem"),
	}
	must(t, "writing a certificate", os.WriteFile(c.CertFile, c.CertPEM, 0o600))
	must(t, "writing a key", os.WriteFile(c.KeyFile, c.KeyPEM, 0o600))
	return c
}
