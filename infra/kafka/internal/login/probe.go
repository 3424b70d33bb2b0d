package login

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"sluice/handler"
)

// Prober finds out why librdkafka cannot connect. To librdkafka, a port that
// speaks another protocol looks like a broker that is down, and every fault of a
// certificate looks the same. A probe sends no credentials, and trusts nothing
// that it hears: its findings become error messages only.
type Prober struct {
	brokers []string
	// What the settings use.
	tls, sasl, clientCertificate, checksHost bool
	// roots is nil for the system's.
	roots *x509.CertPool
	// knowsRoots is false where librdkafka reads the authorities by itself.
	knowsRoots bool
}

func newProber(p properties, k keys) Prober {
	protocol := strings.ToLower(p["security.protocol"])
	out := Prober{
		brokers:           strings.Split(p["bootstrap.servers"], ","),
		tls:               strings.HasSuffix(protocol, "ssl"),
		sasl:              strings.HasPrefix(protocol, "sasl"),
		clientCertificate: anySet(p["ssl.certificate.pem"], p["ssl.certificate.location"], p["ssl.keystore.location"]),
		checksHost:        p["ssl.endpoint.identification.algorithm"] != "none",
		knowsRoots:        p["ssl.ca.location"] == "" && p["ssl.ca.pem"] == certificatesPEM(k.authorities),
	}
	if len(k.authorities) > 0 {
		out.roots = k.trustedWith(nil)
	}
	return out
}

// Ports returns what is wrong with the first brokers, or nil if any may be sound.
func (p Prober) Ports(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	findings := make(chan error, len(p.brokers))
	for _, address := range p.brokers {
		go func() { findings <- p.port(ctx, address) }()
	}
	var err error
	for range p.brokers {
		if err = <-findings; err == nil || errors.As(err, new(*handler.ConfigError)) {
			return err
		}
	}
	if ctx.Err() != nil {
		return nil // A slow port says nothing.
	}
	return away(err)
}

// The requests of a probe: each is its key, version, correlation id, empty client
// id and body. Every supported broker takes them.
const (
	apiVersionsRequest = "\x00\x12\x00\x00" + probeID + "\x00\x00"
	metadataRequest    = "\x00\x03\x00\x04" + probeID + "\x00\x00" + "\x00\x00\x00\x00\x00"
	handshakeRequest   = "\x00\x11\x00\x01" + probeID + "\x00\x00" + "\x00\x01?"
	probeID            = "slce"
)

var mechanismName = regexp.MustCompile(`[A-Z][A-Z0-9_-]{3,}`)

func (p Prober) port(ctx context.Context, address string) error {
	_, err := exchange(ctx, address, p.tls, apiVersionsRequest)
	if err != nil {
		return p.mismatch(ctx, address, err)
	}
	if p.sasl {
		return nil
	}
	// A port that wants a login hangs up on any other question, and lists its
	// mechanisms when it is offered an unknown one.
	if _, err := exchange(ctx, address, p.tls, metadataRequest); err == nil {
		return nil
	}
	reply, err := exchange(ctx, address, p.tls, handshakeRequest)
	if offered := mechanismName.FindAllString(string(reply), 10); err == nil && len(offered) > 0 {
		slices.Sort(offered)
		return misconfigured("the broker at %s wants a login, by %s: set SLUICE_KAFKA_SASL_MECHANISM and its credentials", address, strings.Join(offered, " or "))
	}
	return err
}

// mismatch explains a port that did not answer as the settings expect.
func (p Prober) mismatch(ctx context.Context, address string, err error) error {
	op, _ := errors.AsType[*net.OpError](err)
	switch {
	case op != nil && op.Op == "dial":
	case !p.tls:
		if chain, _ := certificatesAt(ctx, address); len(chain) > 0 {
			return misconfigured("the broker at %s speaks TLS, and the settings do not: set SLUICE_KAFKA_TLS=true, or use its plain port", address)
		}
	case op != nil && op.Op == "remote error":
		// A probe has no certificate, so an alert says nothing about one that is set.
		if _, asked := certificatesAt(ctx, address); asked && !p.clientCertificate {
			return misconfigured("the broker at %s wants a client certificate: set SLUICE_KAFKA_TLS_CERT and SLUICE_KAFKA_TLS_KEY, or SLUICE_KAFKA_TLS_KEYSTORE", address)
		}
		return nil
	default:
		if _, err := exchange(ctx, address, false, apiVersionsRequest); err == nil {
			return misconfigured("the broker at %s does not speak TLS on that port: unset the SLUICE_KAFKA_TLS settings, or use its TLS port", address)
		}
		if _, asked := certificatesAt(ctx, address); asked && p.clientCertificate {
			return nil
		}
	}
	return fmt.Errorf("no broker answers at %s: %w", address, err)
}

// failedBroker finds the address in librdkafka's "ssl://host:port/1: …" and
// "GroupCoordinator: host:port: …".
var failedBroker = regexp.MustCompile(`(\[[^\]]+\]|[\w.-]+):\d+`)

// Certificate says what is wrong with the certificate that an error's text is
// about, or returns nil if it cannot tell.
func (p Prober) Certificate(ctx context.Context, text string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	address := failedBroker.FindString(text)
	host, _, _ := net.SplitHostPort(address)
	chain, _ := certificatesAt(ctx, address)
	if len(chain) == 0 {
		return nil
	}
	leaf := chain[0]
	if fault := validity(leaf, time.Now()); fault != "" {
		return misconfigured("the certificate of the broker at %s %s", address, fault)
	}
	_, err := leaf.Verify(x509.VerifyOptions{Roots: p.roots, Intermediates: keys{authorities: chain[1:]}.trustedWith(nil)})
	if err != nil && p.knowsRoots {
		return misconfigured("the certificate of the broker at %s is not trusted: give its authority, %q, in SLUICE_KAFKA_TLS_CA or SLUICE_KAFKA_TLS_TRUSTSTORE (%w)",
			address, chain[len(chain)-1].Issuer, err)
	}
	if err := leaf.VerifyHostname(host); err != nil && p.checksHost {
		return misconfigured("the certificate of the broker at %s is for another host name: use a name that it lists, or set SLUICE_KAFKA_TLS_SKIP_HOSTNAME_CHECK=true (%w)", address, err)
	}
	return nil
}

// certificatesAt returns the chain that a port presents, and whether it asks for the client's.
func certificatesAt(ctx context.Context, address string) (chain []*x509.Certificate, asked bool) {
	config := unverified()
	config.VerifyConnection = func(state tls.ConnectionState) error {
		chain = state.PeerCertificates
		return nil
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		asked = true
		return &tls.Certificate{}, nil
	}
	if conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", address); err == nil {
		conn.Close()
	}
	return chain, asked
}

func unverified() *tls.Config {
	return &tls.Config{InsecureSkipVerify: true} //nolint:gosec // A probe sends nothing secret, and must see a bad certificate to describe it.
}

// exchange sends one request on a new connection, and returns the start of the reply's body.
func exchange(ctx context.Context, address string, secure bool, request string) ([]byte, error) {
	dial := (&net.Dialer{}).DialContext
	if secure {
		dial = (&tls.Dialer{Config: unverified()}).DialContext
	}
	conn, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	// If this fails, the read tells more: it may find an alert.
	_, _ = conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(request))), request...))
	var head [8]byte
	if _, err := io.ReadFull(conn, head[:]); err != nil {
		return nil, err
	}
	if string(head[4:]) != probeID {
		return nil, errors.New("the reply is not Kafka's")
	}
	return io.ReadAll(io.LimitReader(conn, min(int64(binary.BigEndian.Uint32(head[:]))-4, 1024)))
}
