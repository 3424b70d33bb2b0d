package kafka

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/sethvargo/go-retry"

	"sluice/handler"
)

// A broker hears of a new topic a little after the controller, so a name is
// asked for again before it counts as unknown.
const (
	unknownRetries = 4
	unknownPause   = 250 * time.Millisecond
)

// selection is topics as the user gives them.
type selection struct {
	names    []string
	patterns []*regexp.Regexp
}

func selectTopics(topics []string) (selection, error) {
	var s selection
	for _, topic := range topics {
		if topic == "" {
			return s, misconfigured("SLUICE_TOPICS holds an empty name")
		}
		if !strings.HasPrefix(topic, "^") {
			s.names = append(s.names, topic)
			continue
		}
		pattern, err := regexp.Compile(topic)
		if err != nil {
			return s, misconfigured("SLUICE_TOPICS holds %q, which is not a valid pattern: %w", topic, err)
		}
		s.patterns = append(s.patterns, pattern)
	}
	return s, nil
}

// matches reports whether a pattern selects a topic. None selects an internal one.
func (s selection) matches(topic string) bool {
	return !strings.HasPrefix(topic, "__") &&
		slices.ContainsFunc(s.patterns, func(p *regexp.Regexp) bool { return p.MatchString(topic) })
}

// resolve returns the names that the selection now stands for, sorted and distinct.
func (s selection) resolve(a *rd.AdminClient) ([]string, error) {
	names := slices.Clone(s.names)
	if len(s.patterns) > 0 {
		all, err := a.GetMetadata(nil, true, int(callTimeout.Milliseconds()))
		if err != nil {
			return nil, err
		}
		for name := range maps.Keys(all.Topics) {
			if s.matches(name) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// Describe implements handler.Kafka. For names alone it makes one request.
func (c *Client) Describe(ctx context.Context, topics []string) (handler.Cluster, error) {
	s, err := selectTopics(topics)
	if err != nil {
		return handler.Cluster{}, err
	}
	return ask(ctx, c, "describing topics", func(ctx context.Context, a *rd.AdminClient) (handler.Cluster, error) {
		names, err := s.resolve(a)
		if err != nil {
			return handler.Cluster{}, err
		}
		var cluster handler.Cluster
		if len(names) > 0 {
			cluster.Topics, err = retry.DoValue(ctx, retry.WithMaxRetries(unknownRetries, retry.NewConstant(unknownPause)), func(ctx context.Context) ([]handler.Topic, error) {
				return s.describe(ctx, a, names)
			})
		}
		if err != nil {
			return cluster, err
		}
		cluster.ID, err = clusterID(ctx, a, len(names) > 0)
		return cluster, err
	})
}

// describe asks about topics. Only one that the user named must be there.
func (s selection) describe(ctx context.Context, a *rd.AdminClient, names []string) ([]handler.Topic, error) {
	result, err := a.DescribeTopics(ctx, rd.NewTopicCollectionOfTopicNames(names), rd.SetAdminRequestTimeout(callTimeout))
	if err != nil {
		return nil, err
	}
	var topics []handler.Topic
	var unknown []string
	for _, t := range result.TopicDescriptions {
		switch t.Error.Code() {
		case rd.ErrNoError:
			topic := handler.Topic{Name: t.Name, Partitions: int32(len(t.Partitions))}
			if t.TopicID.GetMostSignificantBits() != 0 || t.TopicID.GetLeastSignificantBits() != 0 {
				// Kafka's own tools spell an id in the URL alphabet.
				topic.ID = strings.NewReplacer("+", "-", "/", "_").Replace(t.TopicID.String())
			}
			topics = append(topics, topic)
		case rd.ErrUnknownTopicOrPart:
			if slices.Contains(s.names, t.Name) {
				unknown = append(unknown, fmt.Sprintf("%q", t.Name))
			}
		default:
			return nil, fmt.Errorf("topic %q: %w", t.Name, t.Error)
		}
	}
	if len(unknown) > 0 {
		return nil, retry.RetryableError(misconfigured("Kafka has no topic %s: check SLUICE_TOPICS, or create it", strings.Join(unknown, ", ")))
	}
	slices.SortFunc(topics, func(a, b handler.Topic) int { return strings.Compare(a.Name, b.Name) })
	return topics, nil
}

// clusterID returns the cluster's id. Every reply about topics carries it, so
// where one is fresh, no request is needed.
func clusterID(ctx context.Context, a *rd.AdminClient, fresh bool) (string, error) {
	if fresh {
		// Where the broker has given no id, the driver waits until the context ends.
		brief, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		defer cancel()
		if id, err := a.ClusterID(brief); err == nil {
			return id, nil
		}
	}
	result, err := a.DescribeCluster(ctx, rd.SetAdminRequestTimeout(callTimeout))
	if err != nil || result.ClusterID == nil {
		return "", err
	}
	return *result.ClusterID, nil
}

// Compacted implements handler.Kafka.
func (c *Client) Compacted(ctx context.Context, topic string) (bool, error) {
	return ask(ctx, c, fmt.Sprintf("reading the cleanup policy of %q", topic), func(ctx context.Context, a *rd.AdminClient) (bool, error) {
		results, err := a.DescribeConfigs(ctx, []rd.ConfigResource{{Type: rd.ResourceTopic, Name: topic}}, rd.SetAdminRequestTimeout(callTimeout))
		if err != nil {
			return false, err
		}
		for _, result := range results {
			if result.Error.Code() == rd.ErrTopicAuthorizationFailed {
				return false, misconfigured("the cleanup policy of %q cannot be read: Kafka's ACLs must allow this user DescribeConfigs on the topic", topic)
			}
			if err := failure(result.Error); err != nil {
				return false, err
			}
			if strings.Contains(result.Config["cleanup.policy"].Value, "compact") {
				return true, nil
			}
		}
		return false, nil
	})
}
