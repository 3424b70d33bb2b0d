package kafka

import (
	"slices"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"sluice/coerce"
	"sluice/offsets"
)

// source is the way in which messages leave librdkafka.
type source interface {
	// attach prepares for a partition that is about to be assigned.
	attach(key offsets.Key)
	// take frees the last delivery and fills the next. It may return early, with nothing.
	take(into *delivery, wait time.Duration)
	// wake ends the wait of a take soon. Any goroutine may call it, at any time.
	wake()
	close()
}

// delivery is messages and partitions' events, in librdkafka's order. An event
// has a code in its note, and its text for a value.
type delivery struct {
	records []coerce.Record
	notes   []note
}

type note struct {
	// epoch is the leader epoch of a message.
	epoch int32
	code  rd.ErrorCode
}

// codeStale marks what was fetched from a position that has since been left.
const codeStale = rd.ErrOutdated

func (d *delivery) resize(n int) {
	d.records = slices.Grow(d.records[:0], n)[:n]
	d.notes = slices.Grow(d.notes[:0], n)[:n]
}

func (d *delivery) add(r coerce.Record, n note) {
	d.records, d.notes = append(d.records, r), append(d.notes, n)
}

// milliseconds rounds a wait up, and keeps it from meaning for ever.
func milliseconds(wait time.Duration) int {
	return int((min(max(wait, 0), time.Minute) + time.Millisecond - 1).Milliseconds())
}

const (
	plainWait     = 50 * time.Millisecond
	plainMessages = 256
	plainBytes    = 1 << 20
)

// plainSource takes messages through the driver's Poll, one at a time. It is the
// fallback for batchSource, and the reference that it is tested against. The
// driver's errors name no partition, so its events have no topic.
type plainSource struct {
	in       *instance
	consumer *rd.Consumer
}

func (plainSource) attach(offsets.Key) {}
func (plainSource) wake()              {}
func (plainSource) close()             {}

func (s plainSource) take(into *delivery, wait time.Duration) {
	into.resize(0)
	wait = min(wait, plainWait)
	for bytes := 0; len(into.records) < plainMessages && bytes < plainBytes; wait = 0 {
		switch event := s.consumer.Poll(milliseconds(wait)).(type) {
		case *rd.Message:
			record := plainRecord(event)
			bytes += record.Size()
			into.add(record, note{epoch: epochOf(event.TopicPartition), code: codeOf(event.TopicPartition.Error)})
		case rd.PartitionEOF:
			into.add(coerce.Record{Topic: *event.Topic, Partition: event.Partition, Offset: int64(event.Offset)}, note{code: rd.ErrPartitionEOF})
		case rd.Error:
			s.in.serve(event)
			if code := event.Code(); code == rd.ErrAutoOffsetReset || code == rd.ErrTopicAuthorizationFailed || isUndeliverable(code) {
				into.add(coerce.Record{Value: []byte(event.Error())}, note{code: code})
				return
			}
		default:
			s.in.serve(event)
			return
		}
	}
}

func plainRecord(m *rd.Message) coerce.Record {
	r := coerce.Record{
		Topic: *m.TopicPartition.Topic, Partition: m.TopicPartition.Partition, Offset: int64(m.TopicPartition.Offset),
		TimestampMs: -1, Key: m.Key, Value: m.Value,
	}
	if m.TimestampType != rd.TimestampNotAvailable {
		r.TimestampMs, r.TimestampType = m.Timestamp.UnixMilli(), coerce.TimestampType(m.TimestampType)
	}
	for _, h := range m.Headers {
		r.Headers = append(r.Headers, coerce.Header{Key: []byte(h.Key), Value: h.Value})
	}
	return r
}

func epochOf(p rd.TopicPartition) int32 {
	if p.LeaderEpoch == nil {
		return offsets.NoEpoch
	}
	return *p.LeaderEpoch
}
