package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/sethvargo/go-retry"

	"sluice/handler"
	"sluice/offsets"
)

const (
	// discoverInterval is how often patterns are matched against the topics.
	discoverInterval = 10 * time.Second
	commitTimeout    = 5 * time.Second
)

// member is a member of a group that fetches nothing. Its own goroutine answers
// each rebalance at once, so a worker that is busy never holds the group up. The
// broker itself delays an empty group's first, by 3 s by default.
type member struct {
	in       *instance
	consumer *rd.Consumer
	group    string
	// wake is called when there is something to collect.
	wake func()
	// doubted asks for the topics to be described.
	doubted chan struct{}
	// committing holds a value while a commit is under way.
	committing chan struct{}

	mu sync.Mutex
	// names is the subscription that is wanted, until the pump has made it.
	names          []string
	resubscribe    bool
	owned, revoked map[offsets.Key]bool
	// joined says that a rebalance has ended, and rebalanced that collect has not said so.
	joined, rebalanced bool
	err                error
}

func (c *Client) newMember(group string, topics []string, wake func()) (*member, error) {
	s, err := selectTopics(topics)
	if err != nil {
		return nil, err
	}
	in, consumer, err := newInstance(c, roleMember, group, rd.NewConsumer)
	if err != nil {
		return nil, err
	}
	m := &member{
		in: in, consumer: consumer, group: group, wake: wake,
		doubted: make(chan struct{}, 1), committing: make(chan struct{}, 1),
		owned: map[offsets.Key]bool{}, revoked: map[offsets.Key]bool{},
	}
	if len(s.patterns) == 0 {
		m.want(slices.Compact(slices.Sorted(slices.Values(s.names))))
	}
	in.pump(consumer, m.serve)
	in.servers.Go(func() { m.discover(topics, len(s.patterns) > 0) })
	if c.chosen.brokerAssigns() {
		in.servers.Go(m.awaitMembership)
	}
	return m, nil
}

// awaitMembership reports a first rebalance that assigns nothing. Under the
// consumer protocol librdkafka is silent about that, so the group is asked.
func (m *member) awaitMembership() {
	c := m.in.client
	mine := func(member handler.Member) bool { return member.ClientID == c.chosen["client.id"] }
	listed := false
	// It fails only when the member closes.
	_ = retry.Constant(m.in.ctx, time.Second, func(ctx context.Context) error {
		m.mu.Lock()
		joined := m.joined
		m.mu.Unlock()
		switch {
		case joined:
			return nil
		case listed: // It has had a second to hear of partitions.
			m.record(nil, nil)
			return nil
		}
		group, _ := c.Group(ctx, m.group, nil)
		listed = slices.ContainsFunc(group.Members, mine)
		return retry.RetryableError(errGaveUp)
	})
}

// discover describes the topics at the start, when librdkafka doubts one, and
// from time to time if there are patterns. librdkafka is given names only: its
// patterns are of another dialect under each protocol, and match internal topics.
func (m *member) discover(topics []string, patterns bool) {
	var subscribed []string
	for {
		cluster, err := retry.DoValue(m.in.ctx, retry.NewConstant(time.Second), func(ctx context.Context) (handler.Cluster, error) {
			cluster, err := m.in.client.Describe(ctx, topics)
			if err != nil && ctx.Err() == nil {
				m.fail(err)
			}
			return cluster, retry.RetryableError(err)
		})
		if err != nil {
			return
		}
		var again <-chan time.Time
		if patterns {
			names := []string{}
			for _, t := range cluster.Topics {
				names = append(names, t.Name)
			}
			if subscribed == nil || !slices.Equal(names, subscribed) {
				subscribed = names
				m.want(names)
			}
			again = time.After(discoverInterval)
		}
		select {
		case <-again:
		case <-m.doubted:
		case <-m.in.ctx.Done():
			return
		}
	}
}

// want has the pump subscribe: the driver allows that on no other goroutine.
func (m *member) want(names []string) {
	m.mu.Lock()
	m.names, m.resubscribe = names, true
	m.mu.Unlock()
	m.in.native.WakeEvents()
}

func (m *member) subscribe() error {
	m.mu.Lock()
	names, due := m.names, m.resubscribe
	m.resubscribe = false
	m.mu.Unlock()
	switch {
	case !due:
		return nil
	case len(names) > 0:
		return m.consumer.SubscribeTopics(names, m.rebalance)
	}
	// There is nothing to join for, which is a rebalance that assigns nothing.
	m.record(nil, nil)
	return m.consumer.Unsubscribe()
}

func (m *member) serve(event rd.Event) {
	m.in.serve(event)
	if err := m.subscribe(); err != nil {
		m.fail(fmt.Errorf("joining the group %q: %w", m.group, err))
	}
	err, ok := event.(rd.Error)
	switch code := err.Code(); {
	case !ok || isConnectionFailure(code) || code == rd.ErrAllBrokersDown:
	case code == rd.ErrUnknownTopicOrPart || code == rd.ErrUnknownTopic || code == rd.ErrTopicAuthorizationFailed:
		select {
		case m.doubted <- struct{}{}:
		default:
		}
	default:
		m.fail(m.in.client.health.classify(fmt.Errorf("in the group %q: %w", m.group, err)))
	}
}

// rebalance answers librdkafka with an empty assignment. What the member owns in
// the group's eyes is kept apart from that, so nothing is fetched and nothing lost.
func (m *member) rebalance(consumer *rd.Consumer, event rd.Event) error {
	var answer func([]rd.TopicPartition) error
	switch event := event.(type) {
	case rd.AssignedPartitions:
		answer = consumer.IncrementalAssign
		if consumer.GetRebalanceProtocol() == "EAGER" {
			answer = consumer.Assign
		}
		m.record(event.Partitions, nil)
	case rd.RevokedPartitions:
		answer = consumer.IncrementalUnassign
		if consumer.GetRebalanceProtocol() == "EAGER" {
			answer = func([]rd.TopicPartition) error { return consumer.Unassign() }
		}
		m.record(nil, event.Partitions)
	default:
		return nil
	}
	// The driver discards what this function returns.
	if err := answer(nil); err != nil {
		m.fail(fmt.Errorf("answering a rebalance of the group %q: %w", m.group, err))
	}
	return nil
}

func (m *member) record(given, taken []rd.TopicPartition) {
	defer m.wake()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.joined, m.rebalanced = true, true
	for _, p := range given {
		m.owned[keyOf(p)] = true
	}
	for _, p := range taken {
		delete(m.owned, keyOf(p))
		m.revoked[keyOf(p)] = true
	}
}

// fail keeps an error for collect. News of an outage never hides a lasting error.
func (m *member) fail(err error) {
	defer m.wake()
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, passing := errors.AsType[*handler.AwayError](m.err); passing || m.err == nil {
		m.err = err
	}
}

// collect returns the rebalances since the last call as one, or else an error.
func (m *member) collect() (handler.Polled, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.rebalanced {
		err := m.err
		m.err = nil
		return handler.Polled{}, err
	}
	polled := handler.Polled{
		Rebalanced: true,
		Owned:      slices.SortedFunc(maps.Keys(m.owned), offsets.Key.Compare),
		Revoked:    slices.SortedFunc(maps.Keys(m.revoked), offsets.Key.Compare),
	}
	m.rebalanced = false
	clear(m.revoked)
	return polled, nil
}

// commit writes the group's commits. The driver's call cannot be cancelled, so
// one that is given up on runs on, and the next waits for it.
func (m *member) commit(ctx context.Context, commits []handler.Commit) error {
	what := fmt.Sprintf("committing to the group %q", m.group)
	timeout := time.NewTimer(commitTimeout)
	defer timeout.Stop()
	finished := make(chan error, 1)
	for turn := m.committing; ; {
		select {
		case turn <- struct{}{}:
			turn = nil
			partitions := commitPartitions(commits)
			go func() {
				defer func() { <-m.committing }()
				results, err := m.consumer.CommitOffsets(partitions)
				finished <- errors.Join(err, firstFailure(results))
			}()
		case err := <-finished:
			if err != nil {
				return m.in.client.health.classify(fmt.Errorf("%s: %w", what, err))
			}
			return nil
		case <-timeout.C:
			return m.in.client.health.silence(what)
		case <-m.in.ctx.Done():
			return errClosed
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// close leaves the group.
func (m *member) close() error {
	m.in.stop()
	m.committing <- struct{}{}
	return m.consumer.Close()
}
