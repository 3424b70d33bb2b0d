//go:build !dynamic

package kafka

import (
	"bytes"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/handler"
	"sluice/tests/testbed"
)

// expanding holds records that take a few bytes in the log, and far more in memory.
var expanding = map[string]struct {
	count  int
	record testbed.Record
}{
	"values":  {600, testbed.Record{Value: make([]byte, 100<<10)}},
	"keys":    {600, testbed.Record{Key: make([]byte, 100<<10), Value: []byte("x")}},
	"headers": {600, testbed.Record{Headers: []testbed.Header{{Key: "h", Value: make([]byte, 100<<10)}}, Value: []byte("x")}},
	"records": {150_000, testbed.Record{Value: []byte("x")}},
}

// produceCopies gives nine tenths to the first partition, and the rest to the second.
func produceCopies(t testing.TB, k *testbed.Kafka, topic *testbed.Topic, codec kgo.CompressionCodec, record testbed.Record, count int) {
	client := k.Client(t, kgo.DefaultProduceTopic(topic.Name), kgo.ProducerBatchCompression(codec))
	records := make([]*testbed.Record, count)
	for i := range records {
		r := record
		r.Partition = int32(i % 10 / 9)
		records[i] = &r
	}
	require.NoError(t, client.ProduceSync(t.Context(), records...).FirstErr())
}

// Each topic takes 60 MB once it is unpacked, and fits into one reply.
func TestAReplyIsUnpackedOnlyAsFarAsThereIsRoom(t *testing.T) {
	for _, c := range []struct {
		what  string
		codec kgo.CompressionCodec
	}{
		{"values", kgo.ZstdCompression()}, {"keys", kgo.Lz4Compression()}, {"headers", kgo.GzipCompression()}, {"records", kgo.ZstdCompression()},
	} {
		t.Run(c.what, func(t *testing.T) {
			k := testbed.StartFakeKafka(t)
			topic, want := k.Topic(t, 2), expanding[c.what]
			produceCopies(t, k, topic, c.codec, want.record, want.count)
			var fetches atomic.Int32
			k.Fake().ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
				fetches.Add(1)
				return nil, nil, false
			})
			w := alone(t, open(t, at(k)), topic)
			w.fetch(0, w.owned...)
			testbed.Eventually(t, "a fetch", func() bool { return fetches.Load() > 0 })
			time.Sleep(500 * time.Millisecond)
			// With the broker gone, what still comes is what was held in memory.
			k.Stop(t)
			next := make([]int64, topic.Partitions)
			take := func() (n int) {
				polled, _ := w.Poll(handler.Limit{Records: 10_000, Wait: 300 * time.Millisecond})
				for _, key := range polled.Owned {
					require.NoError(t, w.Fetch([]handler.Position{{Key: key, Offset: next[key.Partition], Epoch: -1}}))
				}
				for _, run := range polled.Runs {
					for _, r := range run.Records {
						if r.Offset != next[r.Partition] || !bytes.Equal(r.Key, want.record.Key) || !bytes.Equal(r.Value, want.record.Value) || len(r.Headers) != len(want.record.Headers) {
							t.Fatalf("%s: offset %d is not what was produced at %d", run.Key, r.Offset, next[r.Partition])
						}
						next[r.Partition]++
						n++
					}
				}
				return n
			}
			held := 0
			for range 2 { // One poll may bring only the news of the outage.
				for n := take(); n > 0; n = take() {
					held += n
				}
			}
			require.Less(t, held, want.count*3/4)

			k.Start(t)
			testbed.Eventually(t, "the rest", func() bool {
				for take() > 0 {
					continue
				}
				return next[0]+next[1] == int64(want.count)
			})
		})
	}
}

// BenchmarkExpand reports the memory that a backlog of each kind takes while nothing
// is loaded, and then while it is read. The peak is the process's: run one case at a time.
func BenchmarkExpand(b *testing.B) {
	for what, c := range expanding {
		for name, codec := range map[string]kgo.CompressionCodec{
			"zstd": kgo.ZstdCompression(), "gzip": kgo.GzipCompression(), "lz4": kgo.Lz4Compression(), "snappy": kgo.SnappyCompression(),
		} {
			b.Run(fmt.Sprint(what, "-", name), func(b *testing.B) {
				const times = 16
				k := testbed.SharedKafka(b)
				topic := k.Topic(b, 2)
				for range times {
					produceCopies(b, k, topic, codec, c.record, c.count)
				}
				w := alone(b, open(b, at(k)), topic)
				before, peak := residentMB(), 0.0
				for b.Loop() {
					w.fetch(0, w.owned...)
					time.Sleep(2 * time.Second)
					for n := 0; n < times*c.count; peak = max(peak, residentMB()) {
						polled, err := w.Poll(handler.Limit{Records: c.count, Wait: time.Second})
						require.NoError(b, err)
						for _, run := range polled.Runs {
							n += len(run.Records)
						}
					}
				}
				b.ReportMetric(peak-before, "added-MB")
			})
		}
	}
}
