package kafka

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/handler"
	"sluice/tests/testbed"
)

// BenchmarkConsume reads a backlog and discards it. It reports this process's CPU,
// so the broker must be Apache Kafka, which runs in another. The peak of memory
// is the process's: run one case at a time to read it.
func BenchmarkConsume(b *testing.B) {
	for _, c := range []struct {
		name                      string
		partitions, records, size int
		headers                   bool
	}{
		{name: "756B", partitions: 4, records: 400_000, size: 756},
		{name: "756B-headers", partitions: 4, records: 400_000, size: 756, headers: true},
		{name: "100B", partitions: 4, records: 1_000_000, size: 100},
		{name: "1MB", partitions: 4, records: 400, size: 1_000_000},
		{name: "1000-partitions", partitions: 1000, records: 400_000, size: 756},
	} {
		b.Run(c.name, func(b *testing.B) {
			k := testbed.SharedKafka(b)
			topic := k.Topic(b, c.partitions, "max.message.bytes=2000000")
			fill(b, k, topic, c.records, c.size, c.headers)
			client := open(b, at(k))
			w := alone(b, client, topic)
			b.ReportAllocs()
			heldBefore, cpuBefore := residentMB(), cpuSeconds()
			peak := heldBefore
			for b.Loop() {
				w.fetch(0, w.owned...)
				for n, polls := 0, 0; n < c.records; polls++ {
					polled, err := w.Poll(handler.Limit{Records: c.records, Wait: time.Second})
					if err != nil {
						b.Fatal(err)
					}
					for _, run := range polled.Runs {
						n += len(run.Records)
					}
					if polls%128 == 0 {
						peak = max(peak, residentMB())
					}
				}
			}
			b.ReportMetric((cpuSeconds()-cpuBefore)*1e6/float64(b.N*c.records), "cpu-s/Mrecords")
			b.ReportMetric(peak-heldBefore, "added-MB")
		})
	}
}

// fill produces messages that lz4 shrinks to about a third, as it does access logs.
func fill(b *testing.B, k *testbed.Kafka, topic *testbed.Topic, records, size int, headers bool) {
	client := k.Client(b, kgo.DefaultProduceTopic(topic.Name), kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.ProducerBatchMaxBytes(1_010_000))
	rng := rand.New(rand.NewPCG(1, 1))
	values := make([][]byte, min(records, 4<<20/size))
	for i := range values {
		for field := 0; len(values[i]) < size; field++ {
			values[i] = fmt.Appendf(values[i], `"field_%d":"value-%d",`, field%30, rng.IntN([]int{4, 50, 1e9}[field%3]))
		}
		values[i] = values[i][:size]
	}
	for i := 0; i < records; {
		var chunk []*kgo.Record
		for ; i < records && len(chunk)*size < 4<<20; i++ {
			r := &kgo.Record{Partition: int32(i * topic.Partitions / records), Value: values[i%len(values)]}
			if headers {
				r.Headers = []kgo.RecordHeader{{Key: "traceparent", Value: r.Value[:55]}, {Key: "source", Value: r.Value[:8]}}
			}
			chunk = append(chunk, r)
		}
		require.NoError(b, client.ProduceSync(b.Context(), chunk...).FirstErr())
	}
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

var residentLine = regexp.MustCompile(`RssAnon:\s*(\d+) kB`)

// residentMB is 0 where there is no /proc.
func residentMB() float64 {
	status, _ := os.ReadFile("/proc/self/status")
	match := residentLine.FindSubmatch(status)
	if match == nil {
		return 0
	}
	kB, _ := strconv.ParseFloat(string(match[1]), 64)
	return kB / 1024
}
