// confluent-kafka-go links librdkafka, but its header cannot be included from here.
// These are the few parts of the public ABI that are needed.

#include <stdint.h>
#include <sys/types.h>

typedef struct {
	int err;
	void *topic;
	int32_t partition;
	char *value;
	size_t value_len;
	char *key;
	size_t key_len;
	int64_t offset;
	void *op;
} message;

void *rd_kafka_queue_new(void *client);
void *rd_kafka_queue_get_consumer(void *client);
void *rd_kafka_queue_get_partition(void *client, const char *topic, int32_t partition);
void rd_kafka_queue_forward(void *from, void *to);
void rd_kafka_queue_yield(void *queue);
void rd_kafka_queue_destroy(void *queue);
void *rd_kafka_queue_poll(void *queue, int wait_ms);
int rd_kafka_set_log_queue(void *client, void *queue);
int rd_kafka_event_log(void *event, const char **tag, const char **text, int *level);
void rd_kafka_event_destroy(void *event);
ssize_t rd_kafka_consume_batch_queue(void *queue, int wait_ms, message **out, size_t most);
void rd_kafka_message_destroy(message *m);
int64_t rd_kafka_message_timestamp(const message *m, int *type);
int32_t rd_kafka_message_leader_epoch(const message *m);
int rd_kafka_message_headers(const message *m, void **headers);
int rd_kafka_header_get_all(const void *headers, size_t i, const char **name, const void **value, size_t *len);
void *rd_kafka_headers_new(size_t room);
void rd_kafka_message_set_headers(message *m, void *headers);
const char *rd_kafka_topic_name(const void *topic);

enum { ERR_NOENT = -156, ERR_OUTDATED = -167 };

// What librdkafka keeps beside each message.
enum { MESSAGE_OVERHEAD = 400 };
