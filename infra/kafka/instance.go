package kafka

import (
	"context"
	"sync"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"sluice/infra/kafka/internal/native"
)

// serveInterval is the longest that an instance's log lines wait.
const serveInterval = time.Second

// instance is what the three roles share: one librdkafka client, whose events
// and log lines must be served.
type instance struct {
	client *Client
	role   role
	handle rd.Handle
	native *native.Client
	// tokenExpires belongs to whichever goroutine serves the events.
	tokenExpires time.Time

	// ctx ends when the instance starts to close.
	ctx     context.Context
	cancel  context.CancelFunc
	servers sync.WaitGroup
}

// newInstance creates a librdkafka client with create, which starts to connect.
func newInstance[H rd.Handle](c *Client, r role, group string, create func(*rd.ConfigMap) (H, error)) (*instance, H, error) {
	if err := c.kerberos.Renew(); err != nil {
		var none H
		return nil, none, err
	}
	in := &instance{client: c, role: r}
	config := c.configMap(r, group)
	config["log.queue"] = true
	if r == roleAdmin {
		// The defaults would take 32 MB.
		config["go.events.channel.size"], config["go.produce.channel.size"] = 64, 1
	}
	h, err := create(&config)
	if err != nil {
		return nil, h, explainSettings(c.logs.hide(err.Error()))
	}
	in.handle, in.native = h, native.Open(h)
	in.ctx, in.cancel = context.WithCancel(context.Background())
	return in, h, nil
}

// serve handles an event that is neither a message nor a rebalance, if there is
// one, and the log lines that wait.
func (in *instance) serve(event rd.Event) {
	switch event := event.(type) {
	case rd.OAuthBearerTokenRefresh:
		in.refreshToken()
	case rd.Error:
		// A broker refuses a token that has lapsed. The cause is then with its issuer.
		lapsed := in.client.tokens != nil && time.Until(in.tokenExpires) < serveInterval
		if event.Code() != rd.ErrAuthentication || !lapsed {
			in.client.health.observe(in.ctx, event)
		}
	}
	in.native.DrainLogs(func(line rd.LogEvent) { in.client.logs.write(in.role, line) })
}

// refreshToken gives librdkafka a token. It asks for the next when four fifths
// of this one's life have passed, or ten seconds after a failure.
func (in *instance) refreshToken() {
	c := in.client
	if c.tokens == nil {
		c.health.failed(misconfigured("OAUTHBEARER has no source of tokens: set SLUICE_KAFKA_SASL_MECHANISM and SLUICE_KAFKA_OAUTH_TOKEN_URL"))
		return
	}
	token, err := c.tokens.Get(in.ctx)
	if err == nil {
		if in.handle.SetOAuthBearerToken(token) == nil {
			in.tokenExpires = token.Expiration
			return
		}
		// librdkafka's reason may quote the token.
		err = misconfigured("the OAuth token cannot be used: it has expired, which a wrong clock can cause, or it or SLUICE_KAFKA_OAUTH_EXTENSIONS holds an illegal character")
	}
	if in.ctx.Err() == nil {
		c.health.failed(err)
	}
	// This fails only where the mechanism is another.
	_ = in.handle.SetOAuthBearerTokenFailure(err.Error())
}

// pump hands a consumer's events to each, on a goroutine of its own, until stop.
// The event is nil when there was none for a while.
func (in *instance) pump(consumer *rd.Consumer, each func(rd.Event)) {
	in.servers.Go(func() {
		for in.ctx.Err() == nil {
			each(consumer.Poll(int(serveInterval.Milliseconds())))
		}
	})
}

// stop ends the instance's goroutines. The librdkafka client may then be closed.
func (in *instance) stop() {
	in.cancel()
	in.native.WakeEvents()
	in.servers.Wait()
	in.serve(nil)
	in.native.Close()
}
