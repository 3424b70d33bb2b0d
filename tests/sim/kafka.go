package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"sluice/coerce"
	"sluice/handler"
	"sluice/offsets"
)

const topicName = "orders"

// kafka is a cluster with one topic.
type kafka struct {
	*world
	topicID   int
	compacted bool
	// mute says that the brokers cannot say where a leader epoch ends.
	mute      bool
	logs      []*partitionLog
	groups    []*group
	downUntil time.Duration
}

// partitionLog holds a partition's records by offset.
type partitionLog struct {
	key     offsets.Key
	first   int64
	records []*record
	// epoch is the leader's.
	epoch int32
}

// record is an offset's content, with what must become of it.
type record struct {
	kind   kind
	schema schemaID
	at     time.Time
	epoch  int32
	// removed says that compaction took it.
	removed bool
	fate
}

func (l *partitionLog) end() int64 { return int64(len(l.records)) }

// between returns the records from one offset up to another.
func (l *partitionLog) between(from, to int64) []coerce.Record {
	var out []coerce.Record
	for offset := from; offset < to; offset++ {
		r := l.records[offset]
		if r.kind == marker || r.removed {
			continue
		}
		out = append(out, coerce.Record{Topic: l.key.Topic, Partition: l.key.Partition, Offset: offset, TimestampMs: r.at.UnixMilli()})
		if r.kind != tombstone {
			out[len(out)-1].Value = []byte{byte(r.kind), byte(r.schema)}
		}
	}
	return out
}

func (k *kafka) grow() {
	k.logs = append(k.logs, &partitionLog{key: offsets.Key{Topic: topicName, Partition: int32(len(k.logs))}})
	for _, g := range k.groups {
		g.rebalance()
	}
}

func (k *kafka) produce(partition int, what kind) {
	l := k.logs[partition]
	if l.end()%epochRecords == epochRecords-1 {
		l.epoch++
	}
	l.records = append(l.records, &record{kind: what, epoch: l.epoch, schema: k.registry.choose(), at: k.time()})
	for _, g := range k.groups {
		for _, m := range g.members {
			m.proc.stir()
		}
	}
}

func (k *kafka) record(topic string, partition int32, offset int64) *record {
	if topic != topicName || int(partition) >= len(k.logs) || offset >= k.logs[partition].end() {
		return nil
	}
	return k.logs[partition].records[offset]
}

var errKafkaAway = &handler.AwayError{Service: "kafka", Err: errors.New("no broker answers")}

// request is the way of a request to the brokers, and of its reply.
func (k *kafka) request(ctx context.Context) error {
	if err := k.step(ctx, calm); err != nil {
		return err
	}
	if k.now < k.downUntil || k.strikes(lostRequest, calm) {
		return errKafkaAway
	}
	return nil
}

// Describe implements handler.Kafka.
func (k *kafka) Describe(ctx context.Context, _ []string) (handler.Cluster, error) {
	err := k.request(ctx)
	topic := handler.Topic{Name: topicName, ID: fmt.Sprint("topic-", k.topicID), Partitions: int32(len(k.logs))}
	return handler.Cluster{ID: "cluster", Topics: []handler.Topic{topic}}, err
}

// Compacted implements handler.Kafka.
func (k *kafka) Compacted(ctx context.Context, _ string) (bool, error) {
	return k.compacted, k.request(ctx)
}

// Bounds implements handler.Kafka.
func (k *kafka) Bounds(ctx context.Context, keys []offsets.Key) (map[offsets.Key]offsets.Interval, error) {
	if err := k.request(ctx); err != nil {
		return nil, err
	}
	bounds := map[offsets.Key]offsets.Interval{}
	for _, key := range keys {
		bounds[key] = offsets.Interval{Start: k.logs[key.Partition].first, End: k.logs[key.Partition].end()}
	}
	return bounds, k.step(ctx, calm)
}

// OffsetsAt implements handler.Kafka.
func (k *kafka) OffsetsAt(ctx context.Context, keys []offsets.Key, t time.Time) (map[offsets.Key]int64, error) {
	if err := k.request(ctx); err != nil {
		return nil, err
	}
	found := map[offsets.Key]int64{}
	for _, key := range keys {
		l := k.logs[key.Partition]
		offset := l.first
		for offset < l.end() && l.records[offset].at.UnixMilli() < t.UnixMilli() {
			offset++
		}
		found[key] = offset
	}
	return found, nil
}

// Group implements handler.Kafka.
func (k *kafka) Group(ctx context.Context, name string, _ []offsets.Key) (handler.Group, error) {
	if err := k.request(ctx); err != nil {
		return handler.Group{}, err
	}
	g := k.group(name)
	// A member that is dead is listed, with its partitions, until its session ends.
	members := make([]handler.Member, len(g.members))
	for i, m := range g.members {
		members[i].Keys = m.offered
	}
	return handler.Group{Members: members, Commits: maps.Clone(g.commits)}, nil
}

// Commit implements handler.Kafka.
func (k *kafka) Commit(ctx context.Context, name string, commits []handler.Commit) error {
	if err := k.request(ctx); err != nil {
		return err
	}
	g := k.group(name)
	if len(g.members) > 0 {
		return errors.New("the group has members")
	}
	g.commit(commits)
	return nil
}

// Read implements handler.Kafka.
func (k *kafka) Read(ctx context.Context, ranges []offsets.Range, each func([]coerce.Record) error) error {
	ranges = slices.Clone(ranges)
	k.rand.Shuffle(len(ranges), func(i, j int) { ranges[i], ranges[j] = ranges[j], ranges[i] })
	for _, r := range ranges {
		if err := k.request(ctx); err != nil {
			return err
		}
		l := k.logs[r.Partition]
		if r.Start < l.first || r.Start > l.end() {
			return &handler.GoneError{Key: r.Key, Offset: r.Start}
		}
		if r.End > l.end() {
			return errKafkaAway
		}
		if err := each(l.between(r.Start, r.End)); err != nil {
			return err
		}
	}
	return nil
}

// Join implements handler.Kafka.
func (k *kafka) Join(name string, _ []string) (handler.Consumer, error) {
	m := &member{group: k.group(name), proc: k.running.proc, positions: map[offsets.Key]int64{}}
	m.join()
	return m, nil
}

func (k *kafka) group(name string) *group {
	for _, g := range k.groups {
		if g.name == name {
			return g
		}
	}
	g := &group{kafka: k, name: name, commits: map[offsets.Key]handler.Commit{}}
	k.groups = append(k.groups, g)
	return g
}
