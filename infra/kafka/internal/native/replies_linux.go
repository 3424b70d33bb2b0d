//go:build !dynamic

package native

// librdkafka unpacks a reply whole, however far it expands, and counts only values
// towards its queue's bound. No property changes that, so the linker sends six of
// the bundled library's own calls through here. They read none of its structures
// but the public message. Each broker has a thread, which asks and then unpacks.

/*
#cgo LDFLAGS: -Wl,--wrap=rd_kafka_broker_fetch_toppars -Wl,--wrap=rd_slice_narrow_copy_relative
#cgo LDFLAGS: -Wl,--wrap=rd_kafka_buf_new_shadow -Wl,--wrap=rd_slice_ensure_contig -Wl,--wrap=rd_kafka_op_new_fetch_msg
#cgo LDFLAGS: -Wl,--wrap=rd_kafka_headers_destroy

#include "rdkafka.h"

typedef struct { int64_t offset; int32_t epoch; uint8_t validated; } position;

int __real_rd_kafka_broker_fetch_toppars(void *broker, int64_t now);
int __real_rd_slice_narrow_copy_relative(void *reader, void *copy, size_t len);
void *__real_rd_kafka_buf_new_shadow(const void *bytes, size_t len, void (*release)(void *));
const void *__real_rd_slice_ensure_contig(void *reader, size_t len);
void *__real_rd_kafka_op_new_fetch_msg(message **m, void *partition, int32_t version, void *buffer, position at,
	size_t key_len, const void *key, size_t value_len, const void *value);
void __real_rd_kafka_headers_destroy(void *headers);
size_t rd_slice_reader(void *reader, const void **bytes);

static _Atomic size_t most_unpacked;

static void allow(size_t bytes) {
	if (bytes > most_unpacked) most_unpacked = bytes;
}

static __thread struct {
	void *reader;
	// unpacked is the memory that the reply has taken so far.
	size_t unpacked;
	// field is the length of the last key, value or list of headers that was read.
	size_t field;
} reply;

int __wrap_rd_kafka_broker_fetch_toppars(void *broker, int64_t now) {
	reply.reader = NULL;
	reply.unpacked = 0;
	return __real_rd_kafka_broker_fetch_toppars(broker, now);
}

// This precedes the checksum of each record batch. Once the reply has taken its
// share, it is made to end here. Brokers cut replies off in mid-batch all the time,
// and librdkafka asks for that batch again. The oldest formats nest batches, under
// another reader: those are never cut.
int __wrap_rd_slice_narrow_copy_relative(void *reader, void *copy, size_t len) {
	if (!reply.reader) reply.reader = reader;
	if (reader != reply.reader || reply.unpacked <= most_unpacked) return __real_rd_slice_narrow_copy_relative(reader, copy, len);
	for (const void *rest; rd_slice_reader(reader, &rest);) {}
	return 0;
}

void *__wrap_rd_kafka_buf_new_shadow(const void *bytes, size_t len, void (*release)(void *)) {
	reply.unpacked += len;
	return __real_rd_kafka_buf_new_shadow(bytes, len, release);
}

const void *__wrap_rd_slice_ensure_contig(void *reader, size_t len) {
	reply.field = len;
	return __real_rd_slice_ensure_contig(reader, len);
}

// no_headers is shared by all messages that have none, and is never changed or freed.
static void *no_headers;

__attribute__((constructor)) static void make_no_headers(void) { no_headers = rd_kafka_headers_new(0); }

void __wrap_rd_kafka_headers_destroy(void *headers) {
	if (headers != no_headers) __real_rd_kafka_headers_destroy(headers);
}

// A message is made right after its headers were passed over. The queue counts the
// length that it is made with.
void *__wrap_rd_kafka_op_new_fetch_msg(message **m, void *partition, int32_t version, void *buffer, position at,
	size_t key_len, const void *key, size_t value_len, const void *value) {
	void *op = __real_rd_kafka_op_new_fetch_msg(m, partition, version, buffer, at, key_len, key, key_len + value_len + reply.field, value);
	(*m)->value_len = value_len;
	// One byte is a count of none. Told so, librdkafka builds no parser to find that out.
	if (reply.field == 1) rd_kafka_message_set_headers(*m, no_headers);
	reply.unpacked += MESSAGE_OVERHEAD;
	return op;
}
*/
import "C"

// AllowUnpacked lets one reply take that much memory, and one record batch more.
// The highest value that was given holds for the whole process.
func AllowUnpacked(bytes int) { C.allow(C.size_t(bytes)) }
