// Package native holds all of sluice's C: what it asks of librdkafka directly.
package native

// confluent-kafka-go has no batch call, and its Poll costs a cgo call and several
// allocations for each message.

/*
#include <stdlib.h>
#include <string.h>

#include "rdkafka.h"

enum { MOST = 1024, STEP = 128, ENOUGH_BYTES = 1 << 20, HEADER_OVERHEAD = 128 };

typedef struct {
	const char *key, *value;
	size_t key_len, value_len;
} header;

// What takes a call to learn about a message.
typedef struct {
	const char *topic;
	int64_t timestamp;
	int timestamp_type;
	int32_t epoch;
	// headers is -1 where librdkafka will not read them: past 100,000.
	int headers;
} detail;

typedef struct {
	void *queue;
	// Of len messages, those in [from, to) are delivered, and the rest wait.
	int from, to, len;
	message *messages[MOST];
	detail details[MOST];
	header *headers;
	size_t headers_len, headers_cap;
} batch;

// add_headers returns the memory that a message's headers take.
static size_t add_headers(batch *b, const message *m, detail *d) {
	void *all;
	int err = rd_kafka_message_headers(m, &all);
	if (err) {
		d->headers = err == ERR_NOENT ? 0 : -1;
		return 0;
	}
	size_t bytes = 0;
	for (header h; !rd_kafka_header_get_all(all, d->headers, &h.key, (const void **)&h.value, &h.value_len); d->headers++) {
		if (b->headers_len == b->headers_cap) {
			b->headers_cap = 2 * b->headers_cap + 64;
			if (!(b->headers = realloc(b->headers, b->headers_cap * sizeof(header)))) abort();
		}
		h.key_len = strlen(h.key);
		b->headers[b->headers_len++] = h;
		bytes += HEADER_OVERHEAD + h.key_len + h.value_len;
	}
	return bytes;
}

// deliver adds the next message that waits to the delivery, and returns its size.
static size_t deliver(batch *b) {
	const message *m = b->messages[b->to];
	detail *d = &b->details[b->to++];
	*d = (detail){.topic = m->topic ? rd_kafka_topic_name(m->topic) : ""};
	if (m->err) return 0;
	d->timestamp = rd_kafka_message_timestamp(m, &d->timestamp_type);
	d->epoch = rd_kafka_message_leader_epoch(m);
	return m->key_len + m->value_len + add_headers(b, m, d);
}

static void release(batch *b, int end) {
	while (b->from < end) rd_kafka_message_destroy(b->messages[b->from++]);
	if (b->from == b->len) b->from = b->to = b->len = 0;
	b->headers_len = 0;
}

// take frees the last delivery and fills the next. It waits for one message only.
static void take(batch *b, int wait_ms) {
	release(b, b->to);
	size_t bytes = 0;
	for (ssize_t want = 1, got = 1;; wait_ms = 0) {
		while (b->to < b->len && bytes < ENOUGH_BYTES) bytes += deliver(b);
		if (bytes >= ENOUGH_BYTES || got < want || b->len == MOST || b->from > 0) return;
		want = b->len == 0 || bytes * STEP > (size_t)ENOUGH_BYTES * b->len ? 1 : STEP;
		if (want > MOST - b->len) want = MOST - b->len;
		got = rd_kafka_consume_batch_queue(b->queue, wait_ms, b->messages + b->len, want);
		if (got > 0) b->len += got;
	}
}

static void outdate(batch *b, const char *topic, int32_t partition) {
	for (int i = b->to; i < b->len; i++) {
		message *m = b->messages[i];
		if (m->topic && m->partition == partition && !strcmp(rd_kafka_topic_name(m->topic), topic)) m->err = ERR_OUTDATED;
	}
}
*/
import "C"

import (
	"reflect"
	"sync"
	"time"
	"unsafe"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"sluice/coerce"
	"sluice/offsets"
)

// MessageOverhead is the memory that librdkafka takes for a message, besides its bytes.
const MessageOverhead = C.MESSAGE_OVERHEAD

// Available reports whether the driver keeps its rd_kafka_t where it is
// looked for.
func Available() bool {
	for _, t := range []reflect.Type{reflect.TypeFor[rd.Consumer](), reflect.TypeFor[rd.Producer]()} {
		handle, ok := t.FieldByName("handle")
		if !ok || handle.Type.Kind() != reflect.Struct {
			return false
		}
		rk, ok := handle.Type.FieldByName("rk")
		if !ok || rk.Type.Kind() != reflect.Pointer || rk.Type.Elem().Name() != "_Ctype_struct_rd_kafka_s" {
			return false
		}
	}
	return true
}

// Client is the rd_kafka_t of one instance. It is closed before the instance is.
type Client struct{ client, logs unsafe.Pointer }

// Open takes over the log lines of an instance whose log.queue is set.
func Open(h rd.Handle) *Client {
	n := &Client{client: reflect.ValueOf(h).Elem().FieldByName("handle").FieldByName("rk").UnsafePointer()}
	n.logs = C.rd_kafka_queue_new(n.client)
	C.rd_kafka_set_log_queue(n.client, n.logs)
	return n
}

// DrainLogs hands over the log lines that wait.
func (n *Client) DrainLogs(each func(rd.LogEvent)) {
	for event := C.rd_kafka_queue_poll(n.logs, 0); event != nil; event = C.rd_kafka_queue_poll(n.logs, 0) {
		var tag, text *C.char
		var level C.int
		if C.rd_kafka_event_log(event, &tag, &text, &level) == 0 { //nolint:gocritic // The complaint is about the code that cgo generates.
			each(rd.LogEvent{Tag: C.GoString(tag), Message: C.GoString(text), Level: int(level), Timestamp: time.Now()})
		}
		C.rd_kafka_event_destroy(event)
	}
}

// WakeEvents makes a consumer's Poll return, now or when it next would wait.
func (n *Client) WakeEvents() {
	if queue := C.rd_kafka_queue_get_consumer(n.client); queue != nil {
		C.rd_kafka_queue_yield(queue)
		C.rd_kafka_queue_destroy(queue)
	}
}

// Close frees the queue of log lines.
func (n *Client) Close() { C.rd_kafka_queue_destroy(n.logs) }

// Source takes messages from a queue of its own, many to a call, and leaves
// their bytes where librdkafka put them.
type Source struct {
	client  unsafe.Pointer
	headers []coerce.Header
	topics  map[string]string

	// mu keeps Wake, which any goroutine may call, from a batch that is freed.
	mu    sync.Mutex
	batch *C.batch
}

// NewSource makes a queue for a consumer's messages.
func (n *Client) NewSource() *Source {
	// Unlike calloc, cgo's malloc never returns nil.
	b := (*C.batch)(C.malloc(C.sizeof_batch))
	C.memset(unsafe.Pointer(b), 0, C.sizeof_batch)
	b.queue = C.rd_kafka_queue_new(n.client)
	return &Source{client: n.client, batch: b, topics: map[string]string{}}
}

// Attach prepares for a partition that is about to be assigned. What still waits
// here of an earlier assignment becomes stale.
func (s *Source) Attach(key offsets.Key) {
	topic := C.CString(key.Topic)
	defer C.free(unsafe.Pointer(topic))
	C.outdate(s.batch, topic, C.int32_t(key.Partition))
	if queue := C.rd_kafka_queue_get_partition(s.client, topic, C.int32_t(key.Partition)); queue != nil {
		C.rd_kafka_queue_forward(queue, s.batch.queue)
		C.rd_kafka_queue_destroy(queue)
	}
}

// Take frees the last delivery and fills the next. It may return early, with nothing.
func (s *Source) Take(into *Delivery, wait time.Duration) {
	b := s.batch
	C.take(b, C.int(milliseconds(wait)))
	into.resize(int(b.to - b.from))

	s.headers = s.headers[:0]
	for _, h := range unsafe.Slice(b.headers, b.headers_len) {
		s.headers = append(s.headers, coerce.Header{Key: inPlace(h.key, h.key_len), Value: inPlace(h.value, h.value_len)})
	}
	headers := s.headers
	var name *C.char
	var topic string
	for i := range into.Records {
		m, d, r := b.messages[int(b.from)+i], &b.details[int(b.from)+i], &into.Records[i]
		if d.topic != name {
			name, topic = d.topic, s.intern(d.topic)
		}
		r.Topic, r.Partition, r.Offset = topic, int32(m.partition), int64(m.offset)
		r.TimestampMs, r.TimestampType = int64(d.timestamp), coerce.TimestampType(d.timestamp_type)
		if r.TimestampMs == -1 {
			r.TimestampType = coerce.NoTimestamp
		}
		r.Key, r.Value, r.Headers = inPlace(m.key, m.key_len), inPlace(m.value, m.value_len), nil
		if n := int(d.headers); n > 0 {
			r.Headers, headers = headers[:n:n], headers[n:]
		}
		if d.headers < 0 {
			r.Headers = coerce.LostHeaders()
		}
		into.Notes[i] = Note{Epoch: int32(d.epoch), Code: rd.ErrorCode(m.err)}
	}
}

func inPlace(p *C.char, n C.size_t) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(p)), n)
}

// intern returns a topic's name as a string that outlives the message.
func (s *Source) intern(name *C.char) string {
	n := C.size_t(0)
	for *(*byte)(unsafe.Add(unsafe.Pointer(name), n)) != 0 {
		n++
	}
	topic, ok := s.topics[string(inPlace(name, n))]
	if !ok {
		topic = string(inPlace(name, n))
		s.topics[topic] = topic
	}
	return topic
}

// Wake ends the wait of a Take soon. Any goroutine may call it, at any time.
func (s *Source) Wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.batch != nil {
		C.rd_kafka_queue_yield(s.batch.queue)
	}
}

// Close frees the queue, and the last delivery.
func (s *Source) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	C.release(s.batch, s.batch.len)
	C.rd_kafka_queue_destroy(s.batch.queue)
	C.free(unsafe.Pointer(s.batch.headers))
	C.free(unsafe.Pointer(s.batch))
	s.batch = nil
}
