package login

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/goccy/go-json"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// assumedLife is the life of a token that does not state one.
const assumedLife = 5 * time.Minute

func (s settings) extensions() map[string]string {
	out := map[string]string{}
	for _, extension := range s.OAuthExtensions {
		name, value, _ := strings.Cut(extension, "=")
		out[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return out
}

func tokenFile(tokenURL string) (path string, ok bool) {
	path, ok = strings.CutPrefix(tokenURL, "file:")
	return strings.TrimPrefix(path, "//"), ok
}

func (s settings) oauthIssuer(k keys) issuer {
	if path, ok := tokenFile(s.OAuthTokenURL); ok {
		return func(context.Context) (string, time.Time, error) {
			data, err := readSmallFile(path)
			if err != nil {
				return "", time.Time{}, misconfigured("SLUICE_KAFKA_OAUTH_TOKEN_URL: %w", err)
			}
			token := strings.TrimSpace(string(withoutBOM(data)))
			return token, expiry(token, time.Time{}), nil
		}
	}
	grant := &clientcredentials.Config{ClientID: s.OAuthClientID, ClientSecret: s.OAuthClientSecret, TokenURL: s.OAuthTokenURL, Scopes: s.OAuthScopes}
	// The brokers' authorities are trusted for the token server too, beside the system's.
	system, _ := x509.SystemCertPool()
	client := &http.Client{Transport: &http.Transport{
		Proxy:             http.ProxyFromEnvironment,
		TLSClientConfig:   &tls.Config{RootCAs: k.trustedWith(system), MinVersion: tls.VersionTLS12},
		DisableKeepAlives: true,
	}}
	return func(ctx context.Context) (string, time.Time, error) {
		token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
		if err != nil {
			return "", time.Time{}, explainGrant(err, s.OAuthClientSecret)
		}
		return token.AccessToken, expiry(token.AccessToken, token.Expiry), nil
	}
}

// expiry returns the earlier of what the server stated and what a JWT says itself.
func expiry(token string, stated time.Time) time.Time {
	var claims struct {
		Exp float64 `json:"exp"`
	}
	if parts := strings.Split(token, "."); len(parts) == 3 {
		if payload, err := base64.RawURLEncoding.DecodeString(parts[1]); err == nil && json.Unmarshal(payload, &claims) == nil && claims.Exp > 0 {
			if own := time.Unix(int64(claims.Exp), 0); stated.IsZero() || own.Before(stated) {
				return own
			}
		}
	}
	if stated.IsZero() {
		return time.Now().Add(assumedLife)
	}
	return stated
}

// explainGrant gives a type to a failed request for a token. The reply's body is
// left out, as a server may echo the request in it.
func explainGrant(err error, secret string) error {
	if reply, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		status := reply.Response.StatusCode
		said := strings.TrimSpace(fmt.Sprintf("%s %s %s", reply.Response.Status, reply.ErrorCode, reply.ErrorDescription))
		said = strings.NewReplacer(secret, Hidden, url.QueryEscape(secret), Hidden).Replace(said)
		if status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout {
			return away(fmt.Errorf("the OAuth token server answers %q", said))
		}
		return misconfigured("the OAuth token server answers %q: check SLUICE_KAFKA_OAUTH_CLIENT_ID, _CLIENT_SECRET, _SCOPES and _TOKEN_URL", said)
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return misconfigured("the OAuth token server's certificate was not accepted: its authority must be the system's or in SLUICE_KAFKA_TLS_CA: %w", err)
	}
	if _, unreachable := errors.AsType[*url.Error](err); !unreachable && !strings.Contains(err.Error(), "cannot fetch token") || errors.Is(err, http.ErrSchemeMismatch) {
		return misconfigured("SLUICE_KAFKA_OAUTH_TOKEN_URL does not answer as a token endpoint: %w", err)
	}
	return away(fmt.Errorf("asking for an OAuth token: %w", err))
}
