package kafka

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/handler"
	"sluice/offsets"
	"sluice/tests/testbed"
)

func everyProtocol(t *testing.T, test func(t *testing.T, k *testbed.Kafka, cfg Config)) {
	t.Parallel()
	for name, properties := range map[string]map[string]string{
		"cooperative": nil,
		"consumer":    {"GROUP_PROTOCOL": "consumer"},
		"eager":       {"PARTITION_ASSIGNMENT_STRATEGY": "range"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k := testbed.SharedKafka(t)
			test(t, k, Config{Brokers: []string{k.Addr}, Properties: properties})
		})
	}
}

func TestPartitionsMoveAsMembersComeAndGo(t *testing.T) {
	everyProtocol(t, func(t *testing.T, k *testbed.Kafka, cfg Config) {
		topic, group := k.Topic(t, 4), testbed.Unique("group")
		client := open(t, cfg)
		a := join(t, client, group, topic.Name)
		a.until("all partitions", func() bool { return len(a.owned) == 4 })
		a.fetch(0, a.owned...)

		// A takes no records meanwhile, and still hears of the rebalance.
		a.limit.Records = 0
		topic.Send(t, numbered(0, 40)...)
		b := join(t, open(t, cfg), group, topic.Name)
		b.until("an even split", func() bool {
			a.poll()
			return len(a.owned) == 2 && len(b.owned) == 2
		})
		require.ElementsMatch(t, keysOf(topic), slices.Concat(a.owned, b.owned))
		if cfg.Properties["PARTITION_ASSIGNMENT_STRATEGY"] == "" {
			require.ElementsMatch(t, b.owned, a.revoked, "only what moved was taken")
		} else {
			require.ElementsMatch(t, keysOf(topic), a.revoked)
			a.fetch(0, a.owned...)
		}
		// What A kept is still read, what it lost is not, and cannot be asked for.
		a.limit.Records = 1000
		a.fetch(0, b.owned...)
		for _, key := range a.owned {
			a.reach(key, 10)
			require.Len(t, a.records[key], 10)
		}

		commit := handler.Commit{Key: a.owned[0], Offset: 10, Metadata: "mark"}
		testbed.Eventually(t, "a commit", func() bool { return a.Commit(t.Context(), []handler.Commit{commit}) == nil })
		described, err := client.Group(t.Context(), group, keysOf(topic))
		require.NoError(t, err)
		require.Equal(t, map[offsets.Key]handler.Commit{commit.Key: commit}, described.Commits)
		require.Len(t, described.Members, 2)
		require.Contains(t, described.Members, handler.Member{ClientID: client.chosen["client.id"], Host: described.Members[0].Host, Keys: a.owned})
		require.ErrorContains(t, client.Commit(t.Context(), group, []handler.Commit{commit}), "has members")

		require.NoError(t, b.Close())
		a.until("all partitions again", func() bool { return len(a.owned) == 4 })
	})
}

func TestAFirstRebalanceThatAssignsNothingIsReported(t *testing.T) {
	everyProtocol(t, func(t *testing.T, k *testbed.Kafka, cfg Config) {
		topic, group := k.Topic(t, 1), testbed.Unique("group")
		a := join(t, open(t, cfg), group, topic.Name)
		a.until("the partition", func() bool { return len(a.owned) == 1 })
		b := join(t, open(t, cfg), group, topic.Name)
		b.until("a rebalance", func() bool {
			a.poll()
			return b.rebalances > 0 && len(a.owned)+len(b.owned) == 1
		})
	})
}

func TestAPatternFindsNewTopicsAndPartitions(t *testing.T) {
	everyProtocol(t, func(t *testing.T, k *testbed.Kafka, cfg Config) {
		prefix := testbed.Unique("pattern")
		w := join(t, open(t, cfg), testbed.Unique("group"), "^"+prefix+`\.\d`)
		w.until("a rebalance", func() bool { return w.rebalances > 0 })
		require.Empty(t, w.owned)

		k.NamedTopic(t, prefix+".other", 1)
		topic := k.NamedTopic(t, prefix+".1.suffix", 1)
		w.until("the new topic", func() bool { return len(w.owned) > 0 })
		require.Equal(t, keysOf(topic), w.owned)
		w.fetch(0, w.owned...)
		topic.Send(t, "old")
		w.reach(w.owned[0], 1)

		topic.Grow(t, 2)
		topic.Produce(t, &testbed.Record{Partition: 1, Value: []byte("new")})
		w.until("the new partition", func() bool { return len(w.owned) == 2 })
		w.fetch(0, w.owned[1])
		w.reach(w.owned[1], 1)
		require.Equal(t, []string{"new"}, valuesOf(w.records[w.owned[1]]))
	})
}

func TestARebalanceEndsALongWait(t *testing.T) {
	t.Parallel()
	k := testbed.SharedKafka(t)
	topic := k.Topic(t, 1)
	for _, records := range []int{0, 1} {
		w := join(t, open(t, at(k)), testbed.Unique("group"), topic.Name)
		polled, err := w.Poll(handler.Limit{Records: records, Wait: time.Hour})
		require.NoError(t, err)
		require.Equal(t, keysOf(topic), polled.Owned)
	}
}

func TestJoiningWithWrongSettingsSaysWhich(t *testing.T) {
	t.Parallel()
	k := testbed.SharedKafka(t)
	topic := k.Topic(t, 1)

	w := join(t, open(t, at(k)), testbed.Unique("group"), topic.Name, "misspelt")
	requireType[*handler.ConfigError](t, w.failure(), `no topic "misspelt"`)

	w = join(t, open(t, Config{Brokers: []string{k.Addr}, Properties: map[string]string{"SESSION_TIMEOUT_MS": "50"}}), testbed.Unique("group"), topic.Name)
	requireType[*handler.ConfigError](t, w.failure(), "SLUICE_RDKAFKA_SESSION_TIMEOUT_MS")

	_, err := open(t, Config{Brokers: []string{k.Addr}, Properties: map[string]string{"NO_SUCH": "1"}}).Join("group", []string{topic.Name})
	requireType[*handler.ConfigError](t, err, `"no.such"`)
}

// After a broker's restart, a group can keep a member that will never join again. It is
// waited for as long as any member has asked.
func TestAMemberThatNeverJoinsAgainHoldsTheGroupForSecondsOnly(t *testing.T) {
	t.Parallel()
	for session, want := range map[string]int32{"": 10_000, "30000": 30_000} {
		k := testbed.StartFakeKafka(t)
		var asked atomic.Int32
		k.Fake().ControlKey(kmsg.JoinGroup.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			asked.Store(request.(*kmsg.JoinGroupRequest).RebalanceTimeoutMillis)
			return nil, nil, false
		})
		cfg := at(k)
		if session != "" {
			cfg.Properties = map[string]string{"SESSION_TIMEOUT_MS": session}
		}
		alone(t, open(t, cfg), k.Topic(t, 1))
		require.Equal(t, want, asked.Load())
	}
}
