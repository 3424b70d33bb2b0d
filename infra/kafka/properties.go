package kafka

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"sluice/infra/kafka/internal/native"
)

// properties are librdkafka's settings, by their dotted names.
type properties map[string]string

// role is the job of one librdkafka instance.
type role string

const (
	roleAdmin   role = "admin"
	roleMember  role = "member"
	roleFetcher role = "fetcher"
	// roleSlowFetcher lets a broker take seconds over a reply.
	roleSlowFetcher role = "slow fetcher"
)

// pinned returns the value that the promise needs of a property, and the reason.
// An empty value says that no value may be given.
func pinned(name string) (value, reason string) {
	switch name {
	case "isolation.level":
		return "read_committed", "aborted transactions would be loaded"
	case "auto.offset.reset":
		return "error", "offsets would be skipped or loaded twice; SLUICE_START says where a new pipeline starts"
	case "enable.auto.commit", "auto.commit.enable", "enable.auto.offset.store":
		return "false", "the group would show records as loaded that are not"
	case "enable.partition.eof":
		return "true", "positions would never pass transaction markers"
	case "check.crcs":
		return "true", "damaged messages would be loaded"
	case "allow.auto.create.topics":
		return "false", "a misspelt or deleted topic would be created, and look empty"
	case "api.version.request":
		return "true", "the old protocol knows neither transactions nor leader epochs"
	case "group.id":
		return "", "SLUICE_KAFKA_GROUP names the group"
	case "bootstrap.servers", "metadata.broker.list":
		return "", "SLUICE_KAFKA_BROKERS names the brokers"
	case "topic.blacklist":
		return "", "topics would go unread without a word; SLUICE_TOPICS names them"
	case "offset.store.method", "offset.store.path":
		return "", "progress is kept in ClickHouse"
	case "transactional.id", "log.queue", "enabled.events":
		return "", "sluice manages it"
	}
	if strings.HasPrefix(name, "go.") {
		return "", "sluice manages the Go client"
	}
	return "", ""
}

// checkProperty refuses a property that would break the promise. Its error
// follows the name of the setting.
func checkProperty(name, value string) error {
	want, reason := pinned(name)
	if reason == "" {
		// librdkafka takes a topic's property under this prefix too.
		want, reason = pinned(strings.TrimPrefix(name, "topic."))
	}
	switch {
	case reason == "" || want != "" && strings.EqualFold(value, want):
		return nil
	case want == "":
		return fmt.Errorf("cannot be set: %s", reason)
	}
	return fmt.Errorf("must be %s, or %s", want, reason)
}

// propertyName turns a variable's suffix into a property's name.
func propertyName(suffix string) string {
	name := strings.ToLower(strings.NewReplacer("_", ".", "-", ".").Replace(suffix))
	switch name {
	case "log.level":
		return "log_level"
	case "sasl.mechanisms":
		return "sasl.mechanism"
	case "fetch.message.max.bytes":
		return "max.partition.fetch.bytes"
	}
	return name
}

// overrides returns the user's properties under librdkafka's names.
func (c Config) overrides() properties {
	out := properties{}
	for suffix, value := range c.Properties {
		out[propertyName(suffix)] = value
	}
	return out
}

// number returns a property's value, or otherwise where it has none that is a number.
func (p properties) number(name string, otherwise int) int {
	if n, err := strconv.Atoi(p[name]); err == nil {
		return n
	}
	return otherwise
}

// brokerAssigns reports whether the group runs on the consumer protocol, under
// which the broker chooses the assignment, the session's length and the heartbeat.
// A killed worker then holds its partitions for 45 s by default.
func (p properties) brokerAssigns() bool { return strings.EqualFold(p["group.protocol"], "consumer") }

// defaults returns the properties that suit a role, given those that the user chose.
func defaults(r role, prefetchBytes int, chosen properties) properties {
	p := properties{
		"allow.auto.create.topics": "false",
		"socket.keepalive.enable":  "true",
		"socket.nagle.disable":     "true",
		// A broker that is back is found within this time.
		"reconnect.backoff.max.ms": strconv.Itoa(max(2000, chosen.number("reconnect.backoff.ms", 0))),
		// An address that swallows packets gives way to the next within one call.
		"socket.connection.setup.timeout.ms": "8000",
		// A frozen broker keeps its connections open. They are given up after this time.
		"socket.timeout.ms": strconv.Itoa(min(300_000, 10_000+2*chosen.number("fetch.wait.max.ms", 0))),
		// New partitions and new leaders are found within this time.
		"topic.metadata.refresh.interval.ms": "5000",
		"enable.metrics.push":                "false",
		"log.thread.name":                    "false",
	}
	if r == roleAdmin {
		return p
	}
	maps.Copy(p, properties{
		"isolation.level":          "read_committed",
		"auto.offset.reset":        "error",
		"enable.auto.commit":       "false",
		"enable.auto.offset.store": "false",
		"enable.partition.eof":     "true",
		"check.crcs":               "true",
		// librdkafka would derive it from the time between refreshes.
		"metadata.max.age.ms": "30000",
	})
	if r != roleMember {
		maps.Copy(p, fetchDefaults(prefetchBytes, chosen))
		if r == roleSlowFetcher {
			p["fetch.wait.max.ms"], p["socket.timeout.ms"] = "5000", "30000"
		}
		return p
	}
	// A member asks one broker for its coordinator, and keeps to that one until it fails.
	p["socket.timeout.ms"] = "6000"
	if !chosen.brokerAssigns() {
		session := min(8000, chosen.number("max.poll.interval.ms", 8000))
		p["partition.assignment.strategy"] = "cooperative-sticky"
		p["session.timeout.ms"] = strconv.Itoa(session)
		p["heartbeat.interval.ms"] = strconv.Itoa(min(1000, chosen.number("session.timeout.ms", session)/3+1))
		// This is also how long a rebalance waits for a member that the broker still lists, as it
		// can after a restart. A live one answers at once.
		p["max.poll.interval.ms"] = strconv.Itoa(max(10_000, chosen.number("session.timeout.ms", session)))
	}
	return p
}

// fetchDefaults bound the memory of a fetcher. librdkafka asks each broker for
// one more reply whenever its queue is under the bound. So the reply must be small
// beside the queue, though on a backlog some partitions then drain before others.
func fetchDefaults(prefetchBytes int, chosen properties) properties {
	queue := prefetchBytes / 2
	reply := chosen.number("fetch.max.bytes", max(prefetchBytes/16, chosen.number("message.max.bytes", 0)))
	return properties{
		"queued.max.messages.kbytes": strconv.Itoa(queue >> 10),
		"queued.min.messages":        strconv.Itoa(queue / native.MessageOverhead),
		// A broker sends a larger record batch all the same, by itself.
		"fetch.max.bytes":           strconv.Itoa(reply),
		"max.partition.fetch.bytes": strconv.Itoa(max(1, reply)),
		// It bounds nothing in a consumer, but must not exceed fetch.max.bytes.
		"message.max.bytes":      strconv.Itoa(max(1000, reply)),
		"fetch.queue.backoff.ms": "5",
		// A new position, and the news of a partition's end, wait for the request
		// that is open. An idle worker makes one request in this time.
		"fetch.wait.max.ms":      "250",
		"fetch.error.backoff.ms": "200",
	}
}

// unpackedBytes is the memory that one reply may take. What is past it is fetched
// again, so it lies above what ordinary messages expand to.
func unpackedBytes(prefetchBytes int, chosen properties) int {
	const ratio = 24
	return ratio * max(1<<20, fetchDefaults(prefetchBytes, chosen).number("fetch.max.bytes", 0))
}

// concerns reports whether a user's property is meant for a role. Only the
// member may act in the group, and the admin client is no consumer.
func concerns(r role, name string) bool {
	switch {
	case matchesAny(strings.HasPrefix, name, "group.", "session.", "heartbeat.", "partition.assignment.", "max.poll."):
		return r == roleMember
	case matchesAny(strings.HasPrefix, name, "fetch.", "queued.", "max.partition."):
		return r == roleFetcher || r == roleSlowFetcher
	}
	return true
}

func matchesAny(match func(text, part string) bool, text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return match(text, part) })
}

// configMap returns all the properties of one instance.
func (c *Client) configMap(r role, group string) rd.ConfigMap {
	out := rd.ConfigMap{}
	for name, value := range defaults(r, c.prefetchBytes, c.chosen) {
		out[name] = value
	}
	for name, value := range c.chosen {
		if concerns(r, name) {
			out[name] = value
		}
	}
	if r != roleAdmin {
		out["group.id"] = group
	}
	return out
}
