// Package kafka reads a Kafka cluster through librdkafka.
//
// It delivers committed records in order from the positions that it is given,
// and never moves a position by itself: what cannot be delivered is an error.
//
// The work is split among three instances of librdkafka. The admin client asks
// questions, on connections that no waiting fetch holds up. The member is in the
// group, and fetches nothing. The fetcher reads the partitions that it is told
// to, and is in no group. So no rebalance can move a position or drop a record.
package kafka

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"sluice/handler"
	"sluice/infra/kafka/internal/login"
	"sluice/infra/kafka/internal/native"
)

const (
	// callTimeout bounds one question to the brokers.
	callTimeout = 10 * time.Second
	// closeTimeout bounds leaving a group, and freeing an instance.
	closeTimeout = 3 * time.Second
)

var errClosed = errors.New("the Kafka client is closed")

// Client is one cluster. It implements handler.Kafka.
type Client struct {
	// chosen holds the properties that follow from the user's settings.
	chosen        properties
	prefetchBytes int
	// tokens and kerberos are nil unless the way to log in needs them.
	tokens   *login.Tokens
	kerberos *login.Kerberos
	health   *health
	logs     *logs

	mu     sync.Mutex
	admin  *admin
	group  string
	closed bool
	// retiring counts the admin clients that are still to be freed.
	retiring sync.WaitGroup
}

var _ handler.Kafka = (*Client)(nil)

// Open checks the settings and reads the files that they name. It connects to
// nothing. Its error is a *handler.ConfigError.
func Open(cfg Config, clientID string, log *slog.Logger) (*Client, error) {
	if !native.Available() {
		return nil, misconfigured("this build's confluent-kafka-go is not one that sluice can read through: build with the version in sluice's go.mod")
	}
	if err := cfg.Validate(); err != nil {
		return nil, &handler.ConfigError{Err: err}
	}
	overrides := properties{"client.id": clientID}
	maps.Copy(overrides, cfg.overrides())
	way, err := login.Open(cfg.login(), overrides, log)
	if err != nil {
		return nil, &handler.ConfigError{Err: err}
	}
	c := &Client{
		chosen:        way.Properties,
		prefetchBytes: cmp.Or(cfg.PrefetchBytes, defaultPrefetchBytes),
		tokens:        way.Tokens,
		kerberos:      way.Kerberos,
		group:         "sluice",
	}
	native.AllowUnpacked(unpackedBytes(c.prefetchBytes, c.chosen))
	c.logs = newLogs(log, append(c.chosen.secrets(), way.Secrets...))
	c.health = newHealth(c.logs.hide, way.Prober)
	return c, nil
}

// Version is the version of librdkafka.
func Version() string {
	_, version := rd.LibraryVersion()
	return version
}

// Close frees the client, and gives up after a few seconds. Consumers are
// closed by themselves, and first.
func (c *Client) Close() error {
	c.mu.Lock()
	a := c.admin
	c.closed = true
	c.mu.Unlock()
	c.health.interrupt(errClosed)
	c.retire(a)
	// Nothing is lost if freeing takes longer, so that is no error.
	_ = within(closeTimeout, func() error {
		c.retiring.Wait()
		return nil
	})
	return nil
}

var errGaveUp = errors.New("no answer in time")

// within waits for f, but no longer than limit. After that f runs on alone.
func within(limit time.Duration, f func() error) error {
	finished := make(chan error, 1)
	go func() { finished <- f() }()
	select {
	case err := <-finished:
		return err
	case <-time.After(limit):
		return errGaveUp
	}
}
