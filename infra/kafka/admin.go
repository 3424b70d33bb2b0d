package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"sluice/handler"
)

// askAgainAfter is how long a question waits before it is also put by a new client.
const askAgainAfter = 2 * time.Second

// admin is the instance that asks questions. It is made from a producer, because
// a bare admin client reports no failure to connect. It never produces.
type admin struct {
	*rd.AdminClient
	in       *instance
	producer *rd.Producer
	// calls counts its users, which it must outlive.
	calls sync.WaitGroup
}

func (c *Client) newAdmin() (*admin, error) {
	in, producer, err := newInstance(c, roleAdmin, "", rd.NewProducer)
	if err != nil {
		return nil, err
	}
	a := &admin{in: in, producer: producer}
	in.servers.Go(a.run)
	if a.AdminClient, err = rd.NewAdminClientFromProducer(producer); err != nil {
		a.close()
		return nil, err
	}
	return a, nil
}

func (a *admin) run() {
	tick := time.NewTicker(serveInterval)
	defer tick.Stop()
	for {
		select {
		case event := <-a.producer.Events():
			a.in.serve(event)
		case <-tick.C:
			a.in.serve(nil)
			if err := a.in.client.kerberos.Renew(); err != nil {
				a.in.client.health.failed(err)
			}
		case <-a.in.ctx.Done():
			return
		}
	}
}

func (a *admin) close() {
	a.in.stop()
	a.producer.Close()
}

// acquire returns the admin client, which the caller releases through its calls.
func (c *Client) acquire() (*admin, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, errClosed
	}
	if c.admin == nil {
		a, err := c.newAdmin()
		if err != nil {
			return nil, err
		}
		c.admin = a
	}
	c.admin.calls.Add(1)
	return c.admin, nil
}

// retire frees an admin client once its calls are over. The next question gets a new one.
func (c *Client) retire(a *admin) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if a == nil || a != c.admin {
		return
	}
	c.admin = nil
	c.retiring.Go(func() {
		a.calls.Wait()
		a.close()
	})
}

// ask makes one bounded try at a question, which must be safe to put twice. It may go
// on running after ask has returned, as some cannot be cancelled.
//
// librdkafka waits for the broker that it remembers, though that is dead or frozen
// and the cluster has long replaced it. A new client remembers none.
func ask[T any](ctx context.Context, c *Client, what string, question func(context.Context, *rd.AdminClient) (T, error)) (T, error) {
	type reply struct {
		from   *admin
		answer T
		err    error
	}
	return bounded(ctx, c, what, func(ctx context.Context) (none T, _ error) {
		replies := make(chan reply, callTimeout/askAgainAfter+1)
		for {
			a, err := c.acquire()
			if err != nil {
				return none, err
			}
			go func() {
				defer a.calls.Done()
				answer, err := question(ctx, a.AdminClient)
				replies <- reply{a, answer, err}
			}()
			var again <-chan time.Time
			// Until the settings have worked, a new client would only log in anew.
			if c.health.proven.Load() {
				again = time.After(askAgainAfter)
			}
			select {
			case r := <-replies:
				if _, passing := errors.AsType[*handler.AwayError](c.health.classify(r.err)); passing && ctx.Err() == nil {
					c.retire(r.from)
				}
				return r.answer, r.err
			case <-ctx.Done():
				return none, ctx.Err()
			case <-again:
				c.retire(a)
			}
		}
	})
}

// bounded ends a call when waiting for the brokers is in vain, and gives its failure a type.
func bounded[T any](ctx context.Context, c *Client, what string, call func(context.Context) (T, error)) (none T, _ error) {
	timed, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	watched, done := c.health.watch(timed)
	defer done()
	switch answer, err := call(watched); {
	case err == nil:
		c.health.succeeded()
		return answer, nil
	case ctx.Err() != nil:
		return none, context.Cause(ctx)
	case timed.Err() != nil:
		return none, c.health.silence(what)
	case watched.Err() != nil:
		return none, context.Cause(watched)
	default:
		return none, c.health.classify(fmt.Errorf("%s: %w", what, err))
	}
}
