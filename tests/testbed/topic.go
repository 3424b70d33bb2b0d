package testbed

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Record is a record to produce: set Partition, Key, Value, Headers and Timestamp. Producing sets its Offset.
type Record = kgo.Record

// Header is a record's header.
type Header = kgo.RecordHeader

// Topic produces to one topic and administers it.
type Topic struct {
	Name       string
	Partitions int

	kafka   *Kafka
	client  *kgo.Client
	configs map[string]*string
	sent    int
}

// Topic creates a topic with a new name. Each config is "name=value".
func (k *Kafka) Topic(t TB, partitions int, configs ...string) *Topic {
	t.Helper()
	return k.NamedTopic(t, Unique("topic"), partitions, configs...)
}

// NamedTopic creates a topic with that name.
func (k *Kafka) NamedTopic(t TB, name string, partitions int, configs ...string) *Topic {
	t.Helper()
	topic := &Topic{Name: name, Partitions: partitions, kafka: k, configs: map[string]*string{}}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		topic.configs[key] = &value
	}
	topic.create(t)
	if k.shared {
		admin := topic.admin() // a later client would be closed by then
		t.Cleanup(func() { _, _ = admin.DeleteTopic(context.Background(), name) })
	}
	return topic
}

// ExistingTopic returns a topic that is there already, with a new producer.
func (k *Kafka) ExistingTopic(t TB, name string, partitions int) *Topic {
	t.Helper()
	topic := &Topic{Name: name, Partitions: partitions, kafka: k}
	topic.connect(t)
	return topic
}

func (p *Topic) admin() *kadm.Client { return kadm.NewClient(p.client) }

// connect takes a new client, which remembers nothing of the topic, and sends batches as large as the topic accepts.
func (p *Topic) connect(t TB) {
	t.Helper()
	options := []kgo.Opt{kgo.DefaultProduceTopic(p.Name)}
	if limit := p.configs["max.message.bytes"]; limit != nil {
		bytes, err := strconv.ParseInt(*limit, 10, 32)
		must(t, "max.message.bytes", err)
		options = append(options, kgo.ProducerBatchMaxBytes(int32(bytes)))
	}
	p.client = p.kafka.Client(t, options...)
}

func (p *Topic) create(t TB) {
	t.Helper()
	p.connect(t)
	_, err := p.admin().CreateTopic(context.Background(), int32(p.Partitions), int16(min(3, max(1, len(p.kafka.Brokers)))), p.configs, p.Name)
	must(t, "creating topic "+p.Name, err)
	p.Ends(t)
}

// Recreate deletes the topic and creates an empty one with the same name.
func (p *Topic) Recreate(t TB) {
	t.Helper()
	_, err := p.admin().DeleteTopic(context.Background(), p.Name)
	must(t, "deleting topic "+p.Name, err)
	Eventually(t, "topic "+p.Name+" to go", func() bool {
		topics, err := p.admin().ListTopics(context.Background(), p.Name)
		return err == nil && errors.Is(topics[p.Name].Err, kerr.UnknownTopicOrPartition)
	})
	p.create(t)
}

// Grow raises the number of partitions to total.
func (p *Topic) Grow(t TB, total int) {
	t.Helper()
	responses, err := p.admin().UpdatePartitions(context.Background(), total, p.Name)
	must(t, "adding partitions", errors.Join(err, responses.Error()))
	p.Partitions = total
	p.Ends(t)
	p.connect(t)
}

// Trim deletes a partition's records below offset, as retention would.
func (p *Topic) Trim(t TB, partition int32, offset int64) {
	t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(p.Name, partition, offset, -1)
	responses, err := p.admin().DeleteRecords(context.Background(), offsets)
	must(t, "deleting records", errors.Join(err, responses.Error()))
}

// Ends returns each partition's high watermark, once every partition has a leader.
func (p *Topic) Ends(t TB) []int64 {
	t.Helper()
	ends := make([]int64, p.Partitions)
	Eventually(t, "the leaders of "+p.Name, func() bool {
		listed, err := p.admin().ListEndOffsets(context.Background(), p.Name)
		if err != nil || listed.Error() != nil || len(listed[p.Name]) != p.Partitions {
			return false
		}
		listed.Each(func(end kadm.ListedOffset) { ends[end.Partition] = end.Offset })
		return true
	})
	return ends
}

// Committed returns the group's commit for each partition, or -1 where it has none.
func (p *Topic) Committed(t TB, group string) []int64 {
	t.Helper()
	fetched, err := p.admin().FetchOffsets(context.Background(), group)
	if !errors.Is(err, kerr.GroupIDNotFound) {
		must(t, "fetching the commits of "+group, err)
	}
	commits := make([]int64, p.Partitions)
	for partition := range commits {
		commits[partition] = -1
		if commit, ok := fetched.Lookup(p.Name, int32(partition)); ok {
			commits[partition] = commit.At
		}
	}
	return commits
}

// Commit commits offsets for partitions 0, 1 and so on, in a group that has no members.
func (p *Topic) Commit(t TB, group string, commits ...int64) {
	t.Helper()
	var offsets kadm.Offsets
	for partition, offset := range commits {
		offsets.AddOffset(p.Name, int32(partition), offset, -1)
	}
	must(t, "committing for "+group, p.admin().CommitAllOffsets(context.Background(), group, offsets))
}

// Records makes a record of each value, dealing them to the partitions in turn.
func (p *Topic) Records(values ...string) []*Record {
	records := make([]*Record, len(values))
	for i, value := range values {
		records[i] = &Record{Partition: int32(p.sent % p.Partitions), Value: []byte(value)}
		p.sent++
	}
	return records
}

// Send produces the values, dealing them to the partitions in turn, and returns their records.
func (p *Topic) Send(t TB, values ...string) []*Record {
	t.Helper()
	records := p.Records(values...)
	p.Produce(t, records...)
	return records
}

// Produce produces the records and waits until the broker has them.
func (p *Topic) Produce(t TB, records ...*Record) {
	t.Helper()
	produce(t, p.client, records)
}

func produce(t TB, client *kgo.Client, records []*Record) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	must(t, "producing", client.ProduceSync(ctx, records...).FirstErr())
}

// Transaction is an open transaction.
type Transaction struct{ client *kgo.Client }

// Begin produces the records in a transaction, and leaves it open.
func (p *Topic) Begin(t TB, records ...*Record) Transaction {
	t.Helper()
	client := p.kafka.Client(t, kgo.DefaultProduceTopic(p.Name), kgo.TransactionalID(Unique("transaction")),
		kgo.TransactionTimeout(Patience))
	must(t, "beginning a transaction", client.BeginTransaction())
	produce(t, client, records)
	return Transaction{client}
}

// Commit commits the transaction. The broker writes its markers a moment later.
func (x Transaction) Commit(t TB) {
	t.Helper()
	must(t, "committing a transaction", x.client.EndTransaction(context.Background(), kgo.TryCommit))
}

// Abort aborts the transaction. The broker writes its markers a moment later.
func (x Transaction) Abort(t TB) {
	t.Helper()
	must(t, "aborting a transaction", x.client.EndTransaction(context.Background(), kgo.TryAbort))
}
