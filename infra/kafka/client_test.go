package kafka

import (
	"context"
	"encoding/base64"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"sluice/coerce"
	"sluice/handler"
	"sluice/offsets"
	"sluice/tests/testbed"
)

func TestDescribeAsksTheBrokers(t *testing.T) {
	t.Parallel()
	k := testbed.SharedKafka(t)
	prefix := testbed.Unique("describe")
	a, b := k.NamedTopic(t, prefix+".a", 2), k.NamedTopic(t, prefix+".b", 1, "cleanup.policy=compact,delete")
	c := open(t, at(k))
	truth, err := k.Admin(t).Metadata(t.Context(), a.Name, b.Name)
	require.NoError(t, err)
	id := func(name string) string {
		id := truth.Topics[name].ID
		return base64.RawURLEncoding.EncodeToString(id[:])
	}

	cluster, err := c.Describe(t.Context(), []string{b.Name, "^" + prefix, "^__"})
	require.NoError(t, err)
	require.Equal(t, handler.Cluster{ID: truth.Cluster, Topics: []handler.Topic{{Name: a.Name, ID: id(a.Name), Partitions: 2}, {Name: b.Name, ID: id(b.Name), Partitions: 1}}}, cluster)

	cluster, err = c.Describe(t.Context(), []string{"^nothing matches"})
	require.NoError(t, err)
	require.Equal(t, handler.Cluster{ID: truth.Cluster}, cluster)

	a.Recreate(t)
	cluster, err = c.Describe(t.Context(), []string{a.Name})
	require.NoError(t, err)
	require.NotEqual(t, id(a.Name), cluster.Topics[0].ID)

	for topic, want := range map[string]bool{a.Name: false, b.Name: true} {
		compacted, err := c.Compacted(t.Context(), topic)
		require.NoError(t, err)
		require.Equal(t, want, compacted)
	}
	_, err = c.Describe(t.Context(), []string{"^("})
	requireType[*handler.ConfigError](t, err, "not a valid pattern")
}

func TestDescribeTakesOneRequestAndCreatesNoTopic(t *testing.T) {
	t.Parallel()
	k := testbed.StartFakeKafka(t, kfake.AllowAutoTopicCreation(), kfake.SeedTopics(1, "there"))
	c := open(t, at(k))
	_, err := c.Describe(t.Context(), []string{"there", "misspelt"})
	requireType[*handler.ConfigError](t, err, `no topic "misspelt"`)
	require.Nil(t, k.Fake().TopicInfo("misspelt"))

	var requests atomic.Int32
	k.Fake().Control(func(kmsg.Request) (kmsg.Response, error, bool) {
		requests.Add(1)
		return nil, nil, false
	})
	for range 20 {
		_, err = c.Describe(t.Context(), []string{"there"})
		require.NoError(t, err)
	}
	require.InDelta(t, 22, requests.Load(), 2)
}

func TestAnotherClusterAtTheSameAddressIsNoticed(t *testing.T) {
	t.Parallel()
	k := testbed.StartFakeKafka(t, kfake.SeedTopics(1, "events"))
	c := open(t, at(k))
	before, err := c.Describe(t.Context(), []string{"events"})
	require.NoError(t, err)
	k.Stop(t)
	other, err := kfake.NewCluster(kfake.Ports(portOf(t, k.Addr)), kfake.ClusterID("other"), kfake.SeedTopics(1, "events"))
	require.NoError(t, err)
	defer other.Close()
	var after handler.Cluster
	testbed.Eventually(t, "an answer", func() bool {
		after, err = c.Describe(t.Context(), []string{"events"})
		return !isAway(err)
	})
	require.NoError(t, err)
	require.NotEqual(t, "other", before.ID)
	require.Equal(t, "other", after.ID)
}

func TestABrokerAsOldAsKafka22IsRead(t *testing.T) {
	t.Parallel()
	k := testbed.StartFakeKafka(t, kfake.MaxVersions(kversion.V2_2_0()))
	topic := k.Topic(t, 1)
	topic.Send(t, "a", "b")
	c := open(t, at(k))
	cluster, err := c.Describe(t.Context(), []string{topic.Name})
	require.NoError(t, err)
	require.Equal(t, []handler.Topic{{Name: topic.Name, Partitions: 1}}, cluster.Topics)
	w := alone(t, c, topic)
	require.NoError(t, w.Fetch([]handler.Position{{Key: w.owned[0], Offset: 1}}))
	w.reach(w.owned[0], 2)
	require.Equal(t, []string{"b"}, valuesOf(w.records[w.owned[0]]))
}

func TestBoundsStopAtAnOpenTransactionAndTimesDoNot(t *testing.T) {
	t.Parallel()
	k := testbed.SharedKafka(t)
	topic := k.Topic(t, 2)
	keys := keysOf(topic)
	base := time.UnixMilli(1_700_000_000_000)
	stamped := func(second int) *testbed.Record {
		return &testbed.Record{Value: []byte("x"), Timestamp: base.Add(time.Duration(second) * time.Second)}
	}
	topic.Produce(t, stamped(0), stamped(1), stamped(2), stamped(3))
	topic.Trim(t, 0, 1)
	topic.Begin(t, stamped(4), stamped(5))
	c := open(t, at(k))

	bounds, err := c.Bounds(t.Context(), keys)
	require.NoError(t, err)
	require.Equal(t, map[offsets.Key]offsets.Interval{keys[0]: {Start: 1, End: 4}, keys[1]: {}}, bounds)

	for when, want := range map[time.Time]int64{
		{}: 1, base.Add(2 * time.Second): 2, base.Add(2*time.Second + time.Microsecond): 3, base.Add(5 * time.Second): 5, base.Add(time.Hour): 6,
	} {
		found, err := c.OffsetsAt(t.Context(), keys, when)
		require.NoError(t, err)
		require.Equal(t, map[offsets.Key]int64{keys[0]: want, keys[1]: 0}, found, when)
	}
}

func TestAGroupIsSeenAndSetFromOutside(t *testing.T) {
	t.Parallel()
	k := testbed.SharedKafka(t)
	topic, name := k.Topic(t, 2), testbed.Unique("group")
	keys := keysOf(topic)
	c := open(t, at(k))
	group, err := c.Group(t.Context(), name, keys)
	require.NoError(t, err)
	require.Empty(t, group.Members)
	require.Empty(t, group.Commits)

	commit := handler.Commit{Key: keys[1], Offset: 0, Metadata: "sluice"}
	require.NoError(t, c.Commit(t.Context(), name, []handler.Commit{commit}))
	require.Equal(t, []int64{-1, 0}, topic.Committed(t, name))
	group, err = c.Group(t.Context(), name, keys)
	require.NoError(t, err)
	require.Equal(t, map[offsets.Key]handler.Commit{keys[1]: commit}, group.Commits)
}

func TestReadHandsOverExactlyTheRanges(t *testing.T) {
	t.Parallel()
	k := testbed.SharedKafka(t)
	topic := k.Topic(t, 2)
	keys := keysOf(topic)
	topic.Send(t, numbered(0, 8)...)
	topic.Begin(t, &testbed.Record{Value: []byte("aborted")}).Abort(t)
	testbed.Eventually(t, "the marker", func() bool { return topic.Ends(t)[0] == 6 })
	c := open(t, at(k))
	read := func(first, second offsets.Interval) (map[int32][]string, error) {
		got := map[int32][]string{}
		return got, c.Read(t.Context(), []offsets.Range{{Key: keys[0], Interval: first}, {Key: keys[1], Interval: second}}, func(records []coerce.Record) error {
			got[records[0].Partition] = append(got[records[0].Partition], valuesOf(records)...)
			return nil
		})
	}
	got, err := read(offsets.Interval{Start: 2, End: 6}, offsets.Interval{Start: 1, End: 3})
	require.NoError(t, err)
	require.Equal(t, map[int32][]string{0: {"4", "6"}, 1: {"3", "5"}}, got)

	got, err = read(offsets.Interval{Start: 4, End: 5}, offsets.Interval{Start: 9, End: 9})
	require.NoError(t, err)
	require.Empty(t, got)

	topic.Trim(t, 1, 2)
	_, err = read(offsets.Interval{}, offsets.Interval{Start: 1, End: 3})
	require.Equal(t, &handler.GoneError{Key: keys[1], Offset: 1}, err)

	mine := errors.New("mine")
	whole := []offsets.Range{{Key: keys[0], Interval: offsets.Interval{End: 100}}}
	require.Same(t, mine, c.Read(t.Context(), whole, func([]coerce.Record) error { return mine }))
	ctx, cancel := context.WithCancel(t.Context())
	require.ErrorIs(t, c.Read(ctx, whole, func([]coerce.Record) error { cancel(); return nil }), context.Canceled)
}

func TestReadFindsThatTheLogEndsShortOfARange(t *testing.T) {
	t.Parallel()
	k := testbed.SharedKafka(t)
	topic := k.Topic(t, 1)
	topic.Send(t, "a", "b")
	key := keysOf(topic)[0]
	err := open(t, at(k)).Read(t.Context(), []offsets.Range{{Key: key, Interval: offsets.Interval{End: 5}}}, func([]coerce.Record) error { return nil })
	require.Equal(t, &handler.GoneError{Key: key, Offset: 2}, err)
}

func TestABrokerThatIsDownIsAway(t *testing.T) {
	t.Parallel()
	hangsUp := testbed.StartProxy(t, testbed.FreeAddr())
	hangsUp.Refuse()
	for name, cfg := range map[string]Config{
		"nothing listens":          {Brokers: []string{testbed.FreeAddr()}},
		"a proxy hangs up":         {Brokers: []string{hangsUp.Addr}},
		"a proxy hangs up on TLS":  {Brokers: []string{hangsUp.Addr}, TLS: TLS{Enabled: true}},
		"a proxy hangs up on SASL": {Brokers: []string{hangsUp.Addr}, SASL: SASL{Mechanism: Plain, Username: "u", Password: "a password"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := open(t, cfg).Describe(t.Context(), []string{"events"})
			requireType[*handler.AwayError](t, err, cfg.Brokers[0])
		})
	}
}

func TestTheBrokerSaysWhereAnEpochEnds(t *testing.T) {
	t.Parallel()
	k := testbed.SharedKafka(t)
	if k.Fake() != nil {
		k = fakeWithEpochs(t)
	}
	topic := k.Topic(t, 2)
	topic.Send(t, numbered(0, 5)...)
	keys, c := keysOf(topic), open(t, at(k))
	want := map[offsets.Key]offsets.Mark{keys[0]: {End: 3}, keys[1]: {End: 2}}
	heads, err := c.Heads(t.Context(), keys)
	require.NoError(t, err)
	require.Equal(t, want, heads)
	// The question races with librdkafka's own, about the log's end.
	for range 200 {
		ends, err := c.EpochEnds(t.Context(), map[offsets.Key]int32{keys[0]: 0, keys[1]: 0})
		require.NoError(t, err)
		require.Equal(t, want, ends)
	}

	ends, err := c.EpochEnds(t.Context(), map[offsets.Key]int32{keys[0]: 7})
	require.NoError(t, err)
	require.Equal(t, map[offsets.Key]offsets.Mark{keys[0]: {Epoch: offsets.NoEpoch, End: -1}}, ends)
}

// kfake has the request only in versions that librdkafka does not speak.
func TestABrokerThatCannotSayWhereAnEpochEndsGivesNoAnswer(t *testing.T) {
	t.Parallel()
	k := testbed.StartFakeKafka(t)
	topic := k.Topic(t, 1)
	topic.Send(t, "a")
	ends, err := open(t, at(k)).EpochEnds(t.Context(), map[offsets.Key]int32{keysOf(topic)[0]: 0})
	require.NoError(t, err)
	require.Empty(t, ends)
}
