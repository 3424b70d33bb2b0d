package login

import (
	"context"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// issuer returns a new token, or a *handler.ConfigError or *handler.AwayError
// that holds no secret.
type issuer func(context.Context) (value string, expires time.Time, err error)

// Tokens shares one bearer token among a client's instances.
type Tokens struct {
	issue      issuer
	extensions map[string]string

	// turn is a lock, on what follows, whose wait can be given up.
	turn       chan struct{}
	current    rd.OAuthBearerToken
	freshUntil time.Time
}

// tokens returns nil unless the mechanism takes tokens.
func (s settings) tokens(k keys) *Tokens {
	t := &Tokens{turn: make(chan struct{}, 1)}
	switch s.Mechanism {
	case OAuthBearer:
		t.issue, t.extensions = s.oauthIssuer(k), s.extensions()
	case MSKIAM:
		t.issue = s.awsIssuer()
	default:
		return nil
	}
	return t
}

// Get returns a token that has at least half of its life before it.
func (t *Tokens) Get(ctx context.Context) (rd.OAuthBearerToken, error) {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return rd.OAuthBearerToken{}, away(ctx.Err())
	}
	if time.Now().Before(t.freshUntil) {
		return t.current, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	value, expires, err := t.issue(ctx)
	if err != nil {
		return rd.OAuthBearerToken{}, err
	}
	// The principal is only for librdkafka's messages: the broker reads its own from the token.
	t.current = rd.OAuthBearerToken{TokenValue: value, Expiration: expires, Principal: "sluice", Extensions: t.extensions}
	t.freshUntil = time.Now().Add(time.Until(expires) / 2)
	return t.current, nil
}
