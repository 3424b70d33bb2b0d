package kafka

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/coerce"
	"sluice/handler"
	"sluice/infra/kafka/internal/native"
	"sluice/offsets"
	"sluice/tests/testbed"
)

func TestTheDriverHasItsHandleWhereTheBatchPathLooks(t *testing.T) {
	require.True(t, native.Available())
}

// randomRecords gives every mix of missing, empty and present keys, values and headers.
func randomRecords(rng *rand.Rand, topic string, n int) []*testbed.Record {
	some := func() []byte {
		if rng.IntN(4) == 0 {
			return nil
		}
		b := make([]byte, rng.IntN(3)*rng.IntN(300))
		for i := range b {
			b[i] = byte(rng.IntN(3))
		}
		return b
	}
	records := make([]*testbed.Record, n)
	for i := range records {
		r := &testbed.Record{Topic: topic, Partition: rng.Int32N(2), Key: some(), Value: some(), Timestamp: time.UnixMilli(1e12 + rng.Int64N(1e9))}
		for range rng.IntN(2) * rng.IntN(4) {
			r.Headers = append(r.Headers, testbed.Header{Key: []string{"", "trace", "ключ"}[rng.IntN(3)], Value: some()})
		}
		records[i] = r
	}
	return records
}

func TestRecordsArriveAsTheyWereProduced(t *testing.T) {
	t.Parallel()
	k := testbed.SharedKafka(t)
	topic := k.Topic(t, 2)
	rng := rand.New(rand.NewPCG(1, 2))
	want := map[offsets.Key][]coerce.Record{}
	for _, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		records := randomRecords(rng, topic.Name, 700)
		require.NoError(t, k.Client(t, kgo.ProducerBatchCompression(codec)).ProduceSync(t.Context(), records...).FirstErr())
		for _, r := range records {
			record := coerce.Record{
				Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Key: r.Key, Value: r.Value,
				TimestampMs: r.Timestamp.UnixMilli(), TimestampType: coerce.CreateTime,
			}
			for _, h := range r.Headers {
				record.Headers = append(record.Headers, coerce.Header{Key: []byte(h.Key), Value: h.Value})
			}
			key := offsets.Key{Topic: r.Topic, Partition: r.Partition}
			want[key] = append(want[key], record)
		}
	}
	w := alone(t, open(t, at(k)), topic)
	w.fetch(0, w.owned...)
	for key, records := range want {
		w.reach(key, int64(len(records)))
		require.Len(t, w.records[key], len(records))
		for i := range records {
			require.Equal(t, records[i], w.records[key][i])
		}
	}
}

func TestNothingIsFetchedUntilFetchAndCommitsAreNotRead(t *testing.T) {
	t.Parallel()
	k := testbed.StartFakeKafka(t)
	topic := k.Topic(t, 1)
	topic.Send(t, numbered(0, 10)...)
	topic.Commit(t, "group", 7)
	var asked atomic.Int32
	for _, key := range []kmsg.Key{kmsg.Fetch, kmsg.OffsetFetch} {
		k.Fake().ControlKey(key.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			asked.Add(1)
			return nil, nil, false
		})
	}
	w := join(t, open(t, at(k)), "group", topic.Name)
	w.until("the assignment", func() bool { return len(w.owned) == 1 })
	w.pollFor(500 * time.Millisecond)
	require.Zero(t, asked.Load())

	w.fetch(3, w.owned[0])
	w.reach(w.owned[0], 10)
	require.Equal(t, numbered(3, 10), valuesOf(w.records[w.owned[0]]))
	require.NotZero(t, asked.Load())
}

func TestFetchAndStopAtAnyTimeNeverDeliverAStaleRecord(t *testing.T) {
	t.Parallel()
	const each = 3000
	k := testbed.SharedKafka(t)
	topic := k.Topic(t, 3)
	topic.Send(t, numbered(0, 3*each)...)
	w := alone(t, open(t, at(k)), topic)
	rng := rand.New(rand.NewPCG(3, 4))
	next := map[offsets.Key]int64{}
	delivered := 0
	for step := 0; step < 300 || delivered < 5000; step++ {
		switch key := w.owned[rng.IntN(3)]; rng.IntN(5) {
		case 0:
			require.NoError(t, w.Stop([]offsets.Key{key}))
			delete(next, key)
		case 1, 2:
			next[key] = rng.Int64N(each / 2)
			require.NoError(t, w.Fetch([]handler.Position{{Key: key, Offset: next[key], Epoch: rng.Int32N(2) - 1}}))
		}
		limit := handler.Limit{Records: 1 + rng.IntN(200), Bytes: 1 + rng.IntN(1000), Wait: time.Duration(rng.IntN(5)) * time.Millisecond}
		polled, err := w.Poll(limit)
		require.NoError(t, err)
		require.Empty(t, polled.Gone)
		for _, run := range polled.Runs {
			require.Contains(t, next, run.Key, "a stopped partition was delivered")
			for _, r := range run.Records {
				require.Equal(t, next[run.Key], r.Offset)
				require.True(t, limit.Records > 0 && limit.Bytes > 0, "the limit was passed")
				next[run.Key]++
				delivered++
				limit.Records--
				limit.Bytes -= r.Size()
			}
			require.Equal(t, next[run.Key], run.Offset)
		}
	}
	// No partition was left deaf by all that.
	w.fetch(each-5, w.owned...)
	for _, key := range w.owned {
		w.reach(key, each)
		require.Len(t, w.records[key], 5)
	}
}

func TestThePositionPassesMarkersAndAbortedRecords(t *testing.T) {
	t.Parallel()
	k := testbed.SharedKafka(t)
	topic := k.Topic(t, 1)
	key := keysOf(topic)[0]
	w := alone(t, open(t, at(k)), topic)
	w.fetch(0, key)

	topic.Begin(t, topic.Records("a", "b")...).Commit(t)
	w.reach(key, 3)
	topic.Begin(t, topic.Records("aborted", "aborted")...).Abort(t)
	w.reach(key, 6)
	require.Equal(t, handler.Position{Key: key, Offset: 6, Epoch: 0}, w.positions[key])

	pending := topic.Begin(t, topic.Records("c")...)
	topic.Send(t, "d")
	w.pollFor(600 * time.Millisecond)
	require.EqualValues(t, 6, w.positions[key].Offset, "an open transaction holds the position")
	pending.Commit(t)
	w.reach(key, 9)
	require.Equal(t, []string{"a", "b", "c", "d"}, valuesOf(w.records[key]))
}

// fakeWithEpochs starts kfake, in which a leader can be changed. librdkafka checks
// an epoch only in version 2 of the request, and kfake starts at version 3. Their
// replies are the same, so version 2 is offered, and served as 3.
func fakeWithEpochs(t *testing.T) *testbed.Kafka {
	k := testbed.StartFakeKafka(t)
	offer, err := kmsg.NewPtrApiVersionsRequest().RequestWith(t.Context(), k.Client(t))
	require.NoError(t, err)
	for i, api := range offer.ApiKeys {
		if api.ApiKey == kmsg.OffsetForLeaderEpoch.Int16() {
			offer.ApiKeys[i].MinVersion = 2
		}
	}
	k.Fake().ControlKey(kmsg.ApiVersions.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		k.Fake().KeepControl()
		reply := r.ResponseKind().(*kmsg.ApiVersionsResponse)
		reply.ApiKeys = offer.ApiKeys
		return reply, nil, true
	})
	k.Fake().ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		r.SetVersion(max(3, r.GetVersion()))
		return nil, nil, false
	})
	return k
}

func TestAnEpochThatTheLogDoesNotBearOutHasDiverged(t *testing.T) {
	t.Parallel()
	k := testbed.SharedKafka(t)
	if k.Fake() != nil {
		k = fakeWithEpochs(t)
	}
	topic := k.Topic(t, 2)
	topic.Send(t, numbered(0, 20)...)
	keys := keysOf(topic)
	w := alone(t, open(t, at(k)), topic)
	require.NoError(t, w.Fetch([]handler.Position{{Key: keys[0], Offset: 5, Epoch: 3}, {Key: keys[1], Offset: 11, Epoch: 0}}))
	w.until("both reports", func() bool { return len(w.gone) == 2 })
	require.Contains(t, w.gone, handler.GoneError{Key: keys[0], Offset: 5, Diverged: true})
	require.Empty(t, w.records)
}

func TestAMarkerOfALaterLeaderIsNotTakenForTruncation(t *testing.T) {
	t.Parallel()
	k := fakeWithEpochs(t)
	topic := k.Topic(t, 1)
	key := keysOf(topic)[0]
	pending := topic.Begin(t, topic.Records("a")...)
	k.Fake().ShufflePartitionLeaders()
	pending.Commit(t)

	w := alone(t, open(t, at(k)), topic)
	w.fetch(0, key)
	w.reach(key, 2)
	require.EqualValues(t, 1, w.positions[key].Epoch)
	require.NoError(t, w.Fetch([]handler.Position{w.positions[key]}))
	topic.Send(t, "b")
	w.until("more", func() bool { return w.positions[key].Offset == 3 || len(w.gone) > 0 })
	require.Empty(t, w.gone)
}

func TestAPositionOutsideTheLogIsGoneAndStopsOnlyItsPartition(t *testing.T) {
	t.Parallel()
	k := testbed.SharedKafka(t)
	topic := k.Topic(t, 3)
	topic.Send(t, numbered(0, 30)...)
	topic.Trim(t, 0, 5)
	keys := keysOf(topic)
	w := alone(t, open(t, at(k)), topic)
	w.fetch(2, keys[0], keys[1])
	w.fetch(11, keys[2])
	w.until("both reports", func() bool { return len(w.gone) == 2 })
	require.ElementsMatch(t, []handler.GoneError{{Key: keys[0], Offset: 2}, {Key: keys[2], Offset: 11}}, w.gone)
	w.reach(keys[1], 10)
	require.Len(t, w.records[keys[1]], 8)
	require.Empty(t, w.records[keys[0]])

	// A report about a position that has been left is not delivered.
	w.gone = nil
	w.fetch(1, keys[0])
	time.Sleep(600 * time.Millisecond)
	w.fetch(5, keys[0])
	w.reach(keys[0], 10)
	require.Len(t, w.records[keys[0]], 5)
	require.Empty(t, w.gone)
}

func TestALogThatWasTruncatedAndGrewAgainHasDiverged(t *testing.T) {
	t.Parallel()
	// Leader 0 is taken to have had 8 records, of which its successor kept 5.
	k := fakeWithEpochs(t)
	topic := k.Topic(t, 1)
	key := keysOf(topic)[0]
	topic.Send(t, numbered(0, 5)...)
	k.Fake().ShufflePartitionLeaders()
	topic.Send(t, numbered(5, 20)...)

	w := alone(t, open(t, at(k)), topic)
	for range 2 { // before librdkafka knows the partition, and after
		w.gone = nil
		require.NoError(t, w.Fetch([]handler.Position{{Key: key, Offset: 8, Epoch: 0}}))
		w.until("the report", func() bool { return len(w.gone)+len(w.records) > 0 })
		require.Equal(t, []handler.GoneError{{Key: key, Offset: 8, Diverged: true}}, w.gone)
		require.Empty(t, w.records)
	}
	require.NoError(t, w.Fetch([]handler.Position{{Key: key, Offset: 5, Epoch: 0}}))
	w.reach(key, 20)
	require.Equal(t, numbered(5, 20), valuesOf(w.records[key]))
	require.EqualValues(t, 1, w.positions[key].Epoch)
}

// recordBatch encodes one record, lets damage change the batch, and then signs it.
func recordBatch(offset int64, value string, damage func(*kmsg.RecordBatch)) []byte {
	record := kmsg.Record{Value: []byte(value)}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	batch := kmsg.RecordBatch{FirstOffset: offset, Magic: 2, ProducerID: -1, NumRecords: 1, Records: record.AppendTo(nil)}
	damage(&batch)
	b := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(b[8:], uint32(len(b)-12))
	binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[21:], crc32.MakeTable(crc32.Castagnoli))+uint32(batch.CRC))
	return b
}

func TestAMessageThatCannotBeReadIsAnErrorAndNoHole(t *testing.T) {
	t.Parallel()
	for text, damage := range map[string]func(*kmsg.RecordBatch){
		"CRC32C":      func(b *kmsg.RecordBatch) { b.CRC = 1 },
		"codec 0x7":   func(b *kmsg.RecordBatch) { b.Attributes = 7 },
		"codec 0x3":   func(b *kmsg.RecordBatch) { b.Attributes = 3 },
		"MagicByte 9": func(b *kmsg.RecordBatch) { b.Magic = 9 },
	} {
		t.Run(text, func(t *testing.T) {
			t.Parallel()
			k := testbed.StartFakeKafka(t)
			topic := k.Topic(t, 1)
			topic.Send(t, "good", "bad", "good")
			sound := func(*kmsg.RecordBatch) {}
			log := append(append(recordBatch(0, "good", sound), recordBatch(1, "bad", damage)...), recordBatch(2, "good", sound)...)
			k.Fake().ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
				k.Fake().KeepControl()
				asked := r.(*kmsg.FetchRequest).Topics[0]
				if asked.Partitions[0].FetchOffset != 0 {
					return nil, nil, false
				}
				p := kmsg.NewFetchResponseTopicPartition()
				p.HighWatermark, p.LastStableOffset, p.RecordBatches = 3, 3, log
				reply := r.ResponseKind().(*kmsg.FetchResponse)
				reply.Topics = []kmsg.FetchResponseTopic{{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{p}}}
				return reply, nil, true
			})
			c := open(t, at(k))
			w := alone(t, c, topic)
			key := w.owned[0]
			w.fetch(0, key)
			require.ErrorContains(t, w.failure(), text)
			require.ErrorContains(t, w.failure(), "Nothing was skipped", "polling on does not pass it")
			require.Equal(t, []string{"good"}, valuesOf(w.records[key]))
			require.EqualValues(t, 1, w.positions[key].Offset)

			err := c.Read(t.Context(), []offsets.Range{{Key: key, Interval: offsets.Interval{End: 3}}}, func([]coerce.Record) error { return nil })
			require.ErrorContains(t, err, text)
		})
	}
}

func TestAMessageLargerThanThePrefetchIsDelivered(t *testing.T) {
	t.Parallel()
	k := testbed.SharedKafka(t)
	topic := k.Topic(t, 1, "max.message.bytes=8000000", "compression.type=uncompressed")
	values := []string{"small", strings.Repeat("x", 3<<20), "small"}
	topic.Send(t, values...)
	w := alone(t, open(t, Config{Brokers: []string{k.Addr}, PrefetchBytes: minPrefetchBytes}), topic)
	w.fetch(0, w.owned[0])
	w.reach(w.owned[0], 3)
	require.Equal(t, values, valuesOf(w.records[w.owned[0]]))
}

func TestAWorkerThatTakesNothingStaysInTheGroupAndFetchesLittle(t *testing.T) {
	t.Parallel()
	k := testbed.StartFakeKafka(t)
	const total = 200
	// Compression is taken out, so that a reply is as large as its messages.
	topic := k.Topic(t, 1)
	client := k.Client(t, kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.DefaultProduceTopic(topic.Name))
	for range total {
		require.NoError(t, client.ProduceSync(t.Context(), &kgo.Record{Value: make([]byte, 100<<10)}).FirstErr())
	}
	var farthest atomic.Int64
	k.Fake().ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		farthest.Store(r.(*kmsg.FetchRequest).Topics[0].Partitions[0].FetchOffset)
		return nil, nil, false
	})
	w := alone(t, open(t, Config{Brokers: []string{k.Addr}, PrefetchBytes: 2 << 20, Properties: map[string]string{"MAX_POLL_INTERVAL_MS": "4000"}}), topic)
	key := w.owned[0]
	w.fetch(0, key)
	w.limit.Records = 0
	w.pollFor(5 * time.Second)
	require.Empty(t, w.records)
	require.Empty(t, w.revoked)
	require.Less(t, farthest.Load(), int64(20), "more than the prefetch was fetched")

	w.limit.Records = 1000
	w.reach(key, total)
	require.Len(t, w.records[key], total)
}

func TestReadingGoesOnAfterAnOutage(t *testing.T) {
	t.Parallel()
	k := testbed.StartFakeKafka(t)
	topic := k.Topic(t, 1)
	topic.Send(t, numbered(0, 10)...)
	w := alone(t, open(t, at(k)), topic)
	key := w.owned[0]
	w.fetch(0, key)
	w.reach(key, 10)

	k.Stop(t)
	testbed.Eventually(t, "news of the outage", func() bool { return isAway(w.try()) })
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	require.Error(t, w.Commit(ctx, []handler.Commit{{Key: key, Offset: 10}}))
	k.Start(t)
	topic.Send(t, numbered(10, 20)...)
	w.until("the rest", func() bool {
		if len(w.revoked) > 0 && len(w.owned) == 1 {
			w.revoked = nil
			require.NoError(t, w.Fetch([]handler.Position{w.positions[key]}))
		}
		return w.positions[key].Offset == 20
	})
	require.Equal(t, numbered(0, 20), valuesOf(w.records[key]))
}

func TestPollingAllocatesNothing(t *testing.T) {
	k := testbed.SharedKafka(t)
	topic := k.Topic(t, 1)
	records := topic.Records(numbered(0, 15000)...)
	for _, r := range records {
		r.Headers = []testbed.Header{{Key: "trace", Value: r.Value}}
	}
	topic.Produce(t, records...)
	w := alone(t, open(t, at(k)), topic)
	w.fetch(0, w.owned[0])
	w.reach(w.owned[0], 3000)
	count := 0
	allocations := testing.AllocsPerRun(100, func() {
		polled, _ := w.Poll(handler.Limit{Records: 100, Wait: time.Minute})
		for _, run := range polled.Runs {
			count += len(run.Records)
		}
	})
	require.Greater(t, count, 5000)
	require.Zero(t, allocations)
}

func TestManyHeadersComeInSmallPollsAndTooManyAreMarkedAsLost(t *testing.T) {
	t.Parallel()
	k := testbed.SharedKafka(t)
	topic := k.Topic(t, 1)
	counts := []int{0, 0, 100_001, 0, 100_000, 20_000, 20_000, 1}
	records := topic.Records(numbered(0, len(counts))...)
	for i, r := range records {
		r.Headers = make([]testbed.Header, counts[i])
	}
	topic.Produce(t, records...)
	w := alone(t, open(t, at(k)), topic)
	key := w.owned[0]
	w.fetch(0, key)
	w.reach(key, 5)
	require.Len(t, w.records[key], 5, "the poll went on past a record that takes 13 MB")

	// What was left waiting behind that record is not delivered after a new start.
	w.fetch(1, key)
	w.reach(key, int64(len(counts)))
	require.Equal(t, numbered(1, len(counts)), valuesOf(w.records[key]))
	for _, r := range w.records[key] {
		if counts[r.Offset] > 100_000 {
			require.Equal(t, coerce.LostHeaders(), r.Headers)
		} else {
			require.Len(t, r.Headers, counts[r.Offset])
		}
	}
}

// So does a broker before Kafka 3.8 whose tiered storage takes a second.
func TestABrokerThatGivesNothingWithinAShortWaitIsGivenLonger(t *testing.T) {
	t.Parallel()
	k := testbed.StartFakeKafka(t)
	topic := k.Topic(t, 1)
	topic.Send(t, "old")
	var wait atomic.Int32
	k.Fake().ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		k.Fake().KeepControl()
		request := r.(*kmsg.FetchRequest)
		wait.Store(request.MaxWaitMillis)
		if request.MaxWaitMillis >= 1000 || request.Topics[0].Partitions[0].FetchOffset > 0 {
			request.MaxWaitMillis = 100
			return nil, nil, false
		}
		k.Fake().SleepControl(func() { time.Sleep(time.Duration(request.MaxWaitMillis) * time.Millisecond) })
		return r.ResponseKind(), nil, true
	})
	c := open(t, at(k))
	key, read := keysOf(topic)[0], make(chan error, 1)
	go func() {
		read <- c.Read(t.Context(), []offsets.Range{{Key: key, Interval: offsets.Interval{End: 1}}}, func([]coerce.Record) error { return nil })
	}()
	w := alone(t, c, topic)
	w.fetch(0, key)
	w.reach(key, 1)
	require.NoError(t, <-read)
	w.until("the short wait again", func() bool { return wait.Load() == 250 })
	topic.Send(t, "new")
	w.reach(key, 2)
	require.Equal(t, []string{"old", "new"}, valuesOf(w.records[key]))
}
