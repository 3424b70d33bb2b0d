package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"sluice/handler"
	"sluice/infra/kafka/internal/native"
	"sluice/offsets"
)

// consumer joins a member and a fetcher into a handler.Consumer.
type consumer struct {
	health  *health
	member  *member
	fetcher *fetcher
	// source is the fetcher's, for the member's goroutine to wake.
	source atomic.Pointer[native.Source]
	// adaptAt is when to look again whether the fetcher suits its partitions.
	adaptAt time.Time
	// woken holds a value when the member may have something to collect.
	woken chan struct{}
	// owned is what the last rebalance that Poll reported left, sorted.
	owned []offsets.Key
	// seen numbers the last failure to connect that Poll has reported.
	seen   int
	closed bool
}

// Join implements handler.Kafka.
func (c *Client) Join(group string, topics []string) (handler.Consumer, error) {
	if group == "" {
		return nil, misconfigured("SLUICE_KAFKA_GROUP is empty")
	}
	c.mu.Lock()
	c.group = group
	c.mu.Unlock()
	f, err := c.newFetcher(roleFetcher, group)
	if err != nil {
		return nil, err
	}
	out := &consumer{health: c.health, fetcher: f, woken: make(chan struct{}, 1)}
	out.source.Store(f.source)
	if out.member, err = c.newMember(group, topics, out.wake); err != nil {
		return nil, errors.Join(err, f.close())
	}
	return out, nil
}

func (c *consumer) wake() {
	select {
	case c.woken <- struct{}{}:
	default:
	}
	c.source.Load().Wake()
}

// adapt replaces the fetcher when another role is due.
func (c *consumer) adapt() error {
	old := c.fetcher
	if time.Now().Before(c.adaptAt) || old.used < len(old.taken.Records) || old.in.client.chosen["fetch.wait.max.ms"] != "" {
		return nil
	}
	c.adaptAt = time.Now().Add(serveInterval)
	if old.due() == old.in.role {
		return nil
	}
	var err error
	c.fetcher, err = old.become(old.due())
	c.source.Store(c.fetcher.source)
	return err
}

// Poll implements handler.Consumer. A limit of no bytes is no bound on bytes.
func (c *consumer) Poll(limit handler.Limit) (handler.Polled, error) {
	if c.closed {
		return handler.Polled{}, errClosed
	}
	if limit.Bytes <= 0 {
		limit.Bytes = math.MaxInt
	}
	for deadline := time.Now().Add(limit.Wait); ; {
		polled, err := c.member.collect()
		if polled.Rebalanced {
			c.owned = slices.Clone(polled.Owned)
			return polled, c.fetcher.stop(polled.Revoked)
		}
		if err == nil {
			err = c.health.news(&c.seen)
		}
		if err == nil {
			err = c.adapt()
		}
		if err != nil {
			return polled, err
		}
		// Nothing wakes the wait for a failure to connect.
		limit.Wait = min(limit.Wait, serveInterval)
		if limit.Records > 0 {
			polled.Runs, polled.Gone, err = c.fetcher.poll(limit)
		} else if limit.Wait > 0 {
			select {
			case <-c.woken:
			case <-time.After(limit.Wait):
			}
		}
		if err != nil || len(polled.Runs) > 0 || len(polled.Gone) > 0 {
			return polled, err
		}
		if limit.Wait = time.Until(deadline); limit.Wait <= 0 {
			return handler.Polled{}, nil
		}
	}
}

// Fetch implements handler.Consumer. It passes over a partition that is not owned.
func (c *consumer) Fetch(from []handler.Position) error {
	if c.closed {
		return errClosed
	}
	return c.fetcher.start(slices.DeleteFunc(slices.Clone(from), func(p handler.Position) bool {
		_, owned := slices.BinarySearchFunc(c.owned, p.Key, offsets.Key.Compare)
		return !owned
	}))
}

// Stop implements handler.Consumer.
func (c *consumer) Stop(keys []offsets.Key) error {
	if c.closed {
		return errClosed
	}
	return c.fetcher.stop(keys)
}

// Commit implements handler.Consumer. It may be called beside the other methods.
func (c *consumer) Commit(ctx context.Context, commits []handler.Commit) error {
	if len(commits) == 0 {
		return nil
	}
	return c.member.commit(ctx, commits)
}

// Close implements handler.Consumer.
func (c *consumer) Close() error {
	if c.closed {
		return nil
	}
	c.closed = true
	var both errgroup.Group
	both.Go(c.member.close)
	both.Go(c.fetcher.close)
	if err := within(closeTimeout, both.Wait); err != nil {
		return away(fmt.Errorf("leaving the group %q: %w", c.member.group, err))
	}
	return nil
}

// CommitsBesidePolls implements handler.SharedConsumer.
func (*consumer) CommitsBesidePolls() {}
