package kafka

import (
	"context"
	"fmt"
	"slices"
	"strings"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"sluice/handler"
	"sluice/offsets"
)

// Group implements handler.Kafka.
func (c *Client) Group(ctx context.Context, name string, keys []offsets.Key) (handler.Group, error) {
	return ask(ctx, c, fmt.Sprintf("describing the group %q", name), func(ctx context.Context, a *rd.AdminClient) (handler.Group, error) {
		members, err := groupMembers(ctx, a, name)
		if err != nil {
			return handler.Group{}, err
		}
		commits, err := groupCommits(ctx, a, name, keys)
		return handler.Group{Members: members, Commits: commits}, err
	})
}

func groupMembers(ctx context.Context, a *rd.AdminClient, name string) ([]handler.Member, error) {
	result, err := a.DescribeConsumerGroups(ctx, []string{name}, rd.SetAdminRequestTimeout(callTimeout))
	if err != nil {
		return nil, err
	}
	var members []handler.Member
	for _, group := range result.ConsumerGroupDescriptions {
		if err := failure(group.Error); err != nil && codeOf(err) != rd.ErrGroupIDNotFound {
			return nil, err
		}
		for _, m := range group.Members {
			member := handler.Member{ClientID: m.ClientID, Host: strings.TrimPrefix(m.Host, "/")}
			for _, p := range m.Assignment.TopicPartitions {
				member.Keys = append(member.Keys, keyOf(p))
			}
			slices.SortFunc(member.Keys, offsets.Key.Compare)
			members = append(members, member)
		}
	}
	slices.SortStableFunc(members, func(a, b handler.Member) int { return strings.Compare(a.ClientID, b.ClientID) })
	return members, nil
}

func groupCommits(ctx context.Context, a *rd.AdminClient, name string, keys []offsets.Key) (map[offsets.Key]handler.Commit, error) {
	commits := map[offsets.Key]handler.Commit{}
	if len(keys) == 0 {
		return commits, nil
	}
	result, err := a.ListConsumerGroupOffsets(ctx,
		[]rd.ConsumerGroupTopicPartitions{{Group: name, Partitions: partitionsOf(keys)}}, rd.SetAdminRequestTimeout(callTimeout))
	if codeOf(err) == rd.ErrGroupIDNotFound {
		return commits, nil
	}
	if err != nil {
		return nil, err
	}
	for _, group := range result.ConsumerGroupsTopicPartitions {
		for _, p := range group.Partitions {
			if p.Error != nil && codeOf(p.Error) != rd.ErrGroupIDNotFound {
				return nil, fmt.Errorf("%s: %w", keyOf(p), p.Error)
			}
			if p.Error == nil && p.Offset >= 0 {
				commit := handler.Commit{Key: keyOf(p), Offset: int64(p.Offset)}
				if p.Metadata != nil {
					commit.Metadata = *p.Metadata
				}
				commits[commit.Key] = commit
			}
		}
	}
	return commits, nil
}

// Commit implements handler.Kafka. A group that has members gives an error of no
// special type, as waiting is no cure.
func (c *Client) Commit(ctx context.Context, group string, commits []handler.Commit) error {
	if len(commits) == 0 {
		return nil
	}
	request := []rd.ConsumerGroupTopicPartitions{{Group: group, Partitions: commitPartitions(commits)}}
	_, err := ask(ctx, c, fmt.Sprintf("committing to the group %q", group), func(ctx context.Context, a *rd.AdminClient) (struct{}, error) {
		result, err := a.AlterConsumerGroupOffsets(ctx, request, rd.SetAdminRequestTimeout(callTimeout))
		for _, g := range result.ConsumerGroupsTopicPartitions {
			if err == nil {
				err = firstFailure(g.Partitions)
			}
		}
		if code := codeOf(err); code == rd.ErrUnknownMemberID || code == rd.ErrRebalanceInProgress || code == rd.ErrIllegalGeneration {
			err = fmt.Errorf("the group has members, so only they can commit (%s)", code)
		}
		return struct{}{}, err
	})
	return err
}

func commitPartitions(commits []handler.Commit) []rd.TopicPartition {
	out := make([]rd.TopicPartition, len(commits))
	for i, commit := range commits {
		out[i] = partitionOf(commit.Key)
		out[i].Offset, out[i].Metadata = rd.Offset(commit.Offset), &commit.Metadata
	}
	return out
}

func firstFailure(partitions []rd.TopicPartition) error {
	for _, p := range partitions {
		if p.Error != nil {
			return fmt.Errorf("%s: %w", keyOf(p), p.Error)
		}
	}
	return nil
}
