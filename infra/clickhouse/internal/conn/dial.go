package conn

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"strings"
	"time"

	"github.com/ClickHouse/ch-go"
	chgo "github.com/ClickHouse/clickhouse-go/v2"

	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/settings"
)

// Dialer makes the connections for both drivers.
type Dialer struct {
	// Options are the DSN's, and DSNSettings are those of them that are the server's.
	Options     *chgo.Options
	DSNSettings settings.Set
	// Secure turns TLS on. The others are paths of PEM files, or empty.
	Secure        bool
	CA, Cert, Key string
	// Method is how inserts are compressed: auto, none, lz4 or zstd.
	Method string
	// Timeout is how long a server may stay silent.
	Timeout time.Duration
}

// SetupTimeout bounds a connection's set-up. A Cloud service that is waking takes
// longer: it counts as away, and is tried again.
func (d *Dialer) SetupTimeout() time.Duration {
	return cmp.Or(d.Options.DialTimeout, min(5*time.Second, d.Timeout))
}

// dial connects, with TLS where that is asked for. Its error is classified.
func (d *Dialer) dial(ctx context.Context, address string) (net.Conn, error) {
	config, err := d.tlsConfig(address)
	if err != nil {
		return nil, err
	}
	conn, err := d.dialWith(ctx, address, config)
	if err != nil {
		return nil, cmp.Or(tlsMistake(address, err), fault.Classify(ctx, address, err))
	}
	return conn, nil
}

func (d *Dialer) dialWith(ctx context.Context, address string, config *tls.Config) (net.Conn, error) {
	plain := &net.Dialer{Timeout: d.SetupTimeout()}
	if config == nil {
		return plain.DialContext(ctx, "tcp", address)
	}
	return (&tls.Dialer{NetDialer: plain, Config: config}).DialContext(ctx, "tcp", address)
}

// tlsConfig is nil without TLS. It reads its files each time, so that renewed
// certificates are picked up.
func (d *Dialer) tlsConfig(address string) (*tls.Config, error) {
	if !d.Secure {
		return nil, nil //nolint:nilnil // A nil configuration is how crypto/tls's users say "no TLS".
	}
	config := &tls.Config{}
	if d.Options.TLS != nil {
		config = d.Options.TLS.Clone()
	}
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(address)
	}
	if d.CA != "" {
		pem, err := os.ReadFile(d.CA)
		if err != nil {
			return nil, unreadable("SLUICE_CLICKHOUSE_TLS_CA", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(withoutBOM(pem)) {
			return nil, fault.Misconfigured("SLUICE_CLICKHOUSE_TLS_CA names %s, which holds no PEM certificate", d.CA)
		}
	}
	if d.Cert != "" {
		pair, err := d.clientCertificate()
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (d *Dialer) clientCertificate() (tls.Certificate, error) {
	cert, err := os.ReadFile(d.Cert)
	if err != nil {
		return tls.Certificate{}, unreadable("SLUICE_CLICKHOUSE_TLS_CERT", err)
	}
	key, err := os.ReadFile(cmp.Or(d.Key, d.Cert))
	if err != nil {
		return tls.Certificate{}, unreadable("SLUICE_CLICKHOUSE_TLS_KEY", err)
	}
	pair, err := tls.X509KeyPair(withoutBOM(cert), withoutBOM(key))
	if err != nil {
		return pair, fault.Misconfigured("SLUICE_CLICKHOUSE_TLS_CERT and SLUICE_CLICKHOUSE_TLS_KEY must be a PEM certificate and its unencrypted key: %w", err)
	}
	return pair, nil
}

// unreadable leaves the path out, since it may be a key that was pasted in its place.
func unreadable(setting string, err error) error {
	return fault.Misconfigured("%s must be the path of a PEM file that can be read: %w", setting, errors.Unwrap(err))
}

func withoutBOM(pem []byte) []byte { return []byte(strings.TrimPrefix(string(pem), "\ufeff")) }

// tlsMistake names a failure of TLS that waiting cannot cure, or gives nil.
func tlsMistake(address string, err error) error {
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return fault.Misconfigured("%s does not speak TLS: use the secure native port (9440 as a rule), "+
			"or take secure=true out of SLUICE_CLICKHOUSE_DSN and unset SLUICE_CLICKHOUSE_TLS_*", address)
	}
	if e, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fault.Misconfigured("the certificate of %s is not trusted (%w): give its CA in SLUICE_CLICKHOUSE_TLS_CA, "+
			"and check its dates and that it names this host", address, e.Err)
	}
	// crypto/tls reports the peer's alert in this way, and has no type for it.
	if e, ok := errors.AsType[*net.OpError](err); ok && e.Op == "remote error" && !strings.Contains(e.Err.Error(), "internal error") {
		return fault.Misconfigured("%s refused the TLS handshake (%w): it may want a client certificate, or not trust this one. "+
			"Check SLUICE_CLICKHOUSE_TLS_CERT", address, e.Err)
	}
	return nil
}

// greetingError classifies the failure of ClickHouse's own handshake.
func (d *Dialer) greetingError(ctx context.Context, address string, err error) error {
	if mistake := tlsMistake(address, err); mistake != nil {
		return mistake
	}
	// 72 is the H of an HTTP status line.
	if strings.Contains(err.Error(), "unexpected packet [72]") {
		return fault.Misconfigured("%s answers in HTTP, but sluice needs ClickHouse's native port: 9000 as a rule, or 9440 with secure=true", address)
	}
	if fault.In(address, err) == nil && !os.IsTimeout(err) && !d.Secure && d.speaksTLS(ctx, address) {
		return fault.Misconfigured("%s speaks TLS: add ?secure=true to SLUICE_CLICKHOUSE_DSN", address)
	}
	return fault.Classify(ctx, address, err)
}

// speaksTLS tells a TLS port, which hangs up on a plain greeting, from a server
// that is going down. With no CA to trust, the handshake ends at the certificate.
func (d *Dialer) speaksTLS(ctx context.Context, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err := d.dialWith(ctx, address, &tls.Config{RootCAs: x509.NewCertPool()})
	_, shown := errors.AsType[*tls.CertificateVerificationError](err)
	return shown
}

// compression picks the compression of inserts to a peer.
func (d *Dialer) compression(peer net.Addr) ch.Compression {
	way := d.Method
	if asked := d.Options.Compression; asked != nil && (way == "auto" || way == "") {
		way = asked.Method.String()
	}
	switch tcp, _ := peer.(*net.TCPAddr); {
	case way == "none":
		return ch.CompressionDisabled
	case way == "zstd":
		return ch.CompressionZSTD
	case (way == "auto" || way == "") && tcp != nil && (tcp.IP.IsLoopback() || tcp.IP.IsPrivate()):
		return ch.CompressionDisabled
	}
	return ch.CompressionLZ4
}
