package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"sluice/handler"
)

// MaxBytes bounds one schema's text, with the reply around it.
const MaxBytes = 16 << 20

const defaultTimeout = 10 * time.Second

// reply is a server's whole answer.
type reply struct {
	status int
	body   []byte
}

func (c Config) httpClient() (*http.Client, error) {
	config, err := c.tls()
	if err != nil {
		return nil, &handler.ConfigError{Err: err}
	}
	return &http.Client{
		Timeout:   cmp.Or(c.Timeout, defaultTimeout),
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, IdleConnTimeout: 30 * time.Second},
	}, nil
}

func (c Config) tokenSource(client *http.Client) oauth2.TokenSource {
	switch {
	case c.OAuthTokenURL != "":
		grant := clientcredentials.Config{ClientID: c.OAuthClientID, ClientSecret: c.OAuthClientSecret, TokenURL: c.OAuthTokenURL, Scopes: c.OAuthScopes}
		return grant.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, client))
	case c.Token != "":
		return oauth2.StaticTokenSource(&oauth2.Token{AccessToken: c.Token})
	}
	return nil
}

func get(ctx context.Context, client *http.Client, address *url.URL, header http.Header) (reply, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return reply{}, transportError(address, err)
	}
	request.Header = header
	return send(client, request)
}

// send makes one request. Failures that waiting may cure, by their status too,
// are an *AwayError, and the rest a *ConfigError.
func send(client *http.Client, request *http.Request) (reply, error) {
	address := request.URL
	response, err := client.Do(request)
	if err != nil {
		return reply{}, transportError(address, err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, MaxBytes+1))
	switch {
	case err != nil:
		return reply{}, transportError(address, err)
	case passing(response.StatusCode):
		return reply{}, away("%s answered %s", shown(address), status(response.StatusCode))
	case len(body) > MaxBytes:
		return reply{}, wrong("%s sent more than the %d MiB that a schema may take", shown(address), MaxBytes>>20)
	}
	return reply{response.StatusCode, body}, nil
}

func passing(code int) bool {
	return code >= http.StatusInternalServerError || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout
}

func status(code int) string { return fmt.Sprintf("%d %s", code, http.StatusText(code)) }

func transportError(address *url.URL, err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // The wrapper quotes the address, secrets and all.
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return wrong("%s: %w; name its authority in SLUICE_SCHEMA_REGISTRY_TLS_CA", shown(address), err)
	}
	// crypto/tls gives the peer's alerts this name, and has no exported type for them.
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" && !strings.Contains(alert.Err.Error(), "internal error") {
		return wrong("%s refused the handshake (%w); check SLUICE_SCHEMA_REGISTRY_TLS_CERT and SLUICE_SCHEMA_REGISTRY_TLS_KEY", shown(address), err)
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return wrong("%s does not speak TLS; use http://", shown(address))
	}
	return away("%s: %w", shown(address), err)
}

// tokenError sorts a failure to get an OAuth token. The server's own words are
// left out, since some servers repeat the request in them.
func tokenError(tokenURL string, err error) error {
	address, _ := url.Parse(tokenURL) // Validate has parsed it.
	refusal, ok := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case !ok:
		return transportError(address, err)
	case passing(refusal.Response.StatusCode):
		return away("%s answered %s", shown(address), status(refusal.Response.StatusCode))
	}
	return wrong("%s gave no token (%s); check SLUICE_SCHEMA_REGISTRY_OAUTH_CLIENT_ID, its secret and its scopes",
		shown(address), status(refusal.Response.StatusCode))
}

// shown spells an address without the parts that may hold a secret.
func shown(address *url.URL) string {
	return (&url.URL{Scheme: address.Scheme, Host: address.Host, Path: address.Path}).String()
}

func away(format string, args ...any) error {
	return &handler.AwayError{Service: "registry", Err: fmt.Errorf(format, args...)}
}

func wrong(format string, args ...any) error {
	return &handler.ConfigError{Err: fmt.Errorf(format, args...)}
}
