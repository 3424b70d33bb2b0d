// Package login turns the settings for reaching a Kafka cluster into librdkafka's
// properties, keeps credentials fresh, and finds out why a connection fails.
package login

import (
	"fmt"
	"log/slog"
	"maps"
	"time"

	"sluice/handler"
)

const (
	// callTimeout bounds one question to a broker, a token server or a KDC.
	callTimeout = 10 * time.Second
	// Hidden stands in for a secret.
	Hidden = "[hidden]"
)

// Config is the brokers and the security settings. The fields of kafka.Config describe them.
type Config struct {
	Brokers          []string
	ClientProperties string
	TLS
	SASL
}

// Check returns what is wrong with the settings. It reads no file, so what a
// client.properties may complete is left to Open.
func (c Config) Check() []error {
	if c.ClientProperties != "" {
		return nil
	}
	return settings{Config: c}.check()
}

// properties are librdkafka's settings, by their dotted names.
type properties = map[string]string

// Login is what a client needs to get in.
type Login struct {
	Properties map[string]string
	// Secrets must never be shown. The properties may hold more.
	Secrets []string
	// Tokens and Kerberos are nil unless the mechanism needs them.
	Tokens   *Tokens
	Kerberos *Kerberos
	Prober   Prober
}

// Open checks the settings and reads the files that they name. The overrides are
// librdkafka's properties, and have the last word.
func Open(cfg Config, overrides map[string]string, log *slog.Logger) (Login, error) {
	s, err := readSettings(cfg, log)
	if err != nil {
		return Login{}, err
	}
	keys, err := s.loadKeys(time.Now())
	if err != nil {
		return Login{}, err
	}
	p := s.properties(keys)
	maps.Copy(p, overrides)
	return Login{
		Properties: p, Secrets: []string{s.Password, s.OAuthClientSecret},
		Tokens: s.tokens(keys), Kerberos: s.kerberos(), Prober: newProber(p, keys),
	}, nil
}

func away(err error) error { return &handler.AwayError{Service: "kafka", Err: err} }

func misconfigured(format string, args ...any) error {
	return &handler.ConfigError{Err: fmt.Errorf(format, args...)}
}
