package handler

import (
	"context"
	"fmt"
	"time"

	"sluice/coerce"
	"sluice/offsets"
)

// Kafka is one cluster, read at the read_committed level. It is safe for
// concurrent use. A call makes one try, bounded in time: the caller retries.
type Kafka interface {
	// Describe asks the brokers, never a cache, about topics. A name that starts
	// with ^ is a pattern, and may match nothing. An unknown name is a
	// *ConfigError. It is called for every batch, with names only.
	Describe(ctx context.Context, topics []string) (Cluster, error)
	// Compacted reports whether a topic's cleanup policy includes compaction.
	Compacted(ctx context.Context, topic string) (bool, error)
	// Bounds returns, for each partition, its first offset and its last stable one.
	Bounds(ctx context.Context, keys []offsets.Key) (map[offsets.Key]offsets.Interval, error)
	// OffsetsAt returns, for each partition, the first offset whose timestamp is
	// at or after t, or the end of the log where there is none. Either may lie past
	// the last stable offset, since an open transaction's records count.
	OffsetsAt(ctx context.Context, keys []offsets.Key, t time.Time) (map[offsets.Key]int64, error)
	// Group describes a group without joining it. An unknown group is empty.
	Group(ctx context.Context, name string, keys []offsets.Key) (Group, error)
	// Commit writes a group's commits from outside. It fails while the group has members.
	Commit(ctx context.Context, group string, commits []Commit) error
	// Read hands over every record in the ranges, in order within a partition, in
	// bounded memory and outside any group. The ranges are of distinct partitions.
	// It returns once its position has passed each end, or with each's error, or
	// with a *GoneError. It is bounded in the time that it makes no progress.
	Read(ctx context.Context, ranges []offsets.Range, each func([]coerce.Record) error) error
	// Join starts to join a group. It does not wait for the brokers.
	Join(group string, topics []string) (Consumer, error)
}

// Epochs is a Kafka that can tell whether a log was cut. Each change of a partition's
// leader begins a new leader epoch. Without this port, only a log that is too short shows a cut.
type Epochs interface {
	// Heads returns where each log ends, open transactions included, and its leader's epoch.
	Heads(ctx context.Context, keys []offsets.Key) (map[offsets.Key]offsets.Mark, error)
	// EpochEnds returns, for each partition, the latest epoch in its log that is not past
	// the given one, and where that ends. The epoch is offsets.NoEpoch if the leader's
	// own is earlier. A partition whose broker cannot say is left out.
	EpochEnds(ctx context.Context, epochs map[offsets.Key]int32) (map[offsets.Key]offsets.Mark, error)
}

// Cluster is what the brokers say of themselves and some topics.
type Cluster struct {
	ID string
	// Topics is sorted by name.
	Topics []Topic
}

// Topic is one topic.
type Topic struct {
	Name string
	// ID is empty where the broker has no topic ids.
	ID         string
	Partitions int32
}

// Group is a consumer group.
type Group struct {
	Members []Member
	// Commits has no member for a partition without a commit.
	Commits map[offsets.Key]Commit
}

// Member is a member of a group.
type Member struct {
	ClientID string
	Host     string
	Keys     []offsets.Key
}

// Commit is a group's offset in one partition.
type Commit struct {
	offsets.Key
	Offset   int64
	Metadata string
}

// GoneError says that a position that was asked for is not in the log.
type GoneError struct {
	Key    offsets.Key
	Offset int64
	// Diverged says that the leader epoch showed the log to be truncated, even
	// if it has grown past Offset again.
	Diverged bool
}

func (e *GoneError) Error() string {
	return fmt.Sprintf("%s: offset %d is not in the log", e.Key, e.Offset)
}

// Consumer is a member of a group. One goroutine uses it.
//
// The group only spreads the work. A consumer fetches nothing until it is told
// where, never reads the group's commits, and never resets a position. Nothing
// is promised about two members believing that they own the same partition.
type Consumer interface {
	// Poll returns as soon as it has anything, or after limit.Wait. With a limit
	// of no records it takes none, but still keeps the member in the group and
	// reports rebalances, in bounded memory and for any length of time. An
	// *AwayError is only news: the consumer reconnects by itself.
	Poll(limit Limit) (Polled, error)
	// Fetch starts, or starts again, to read owned partitions. Nothing fetched
	// from an earlier position is delivered after it.
	Fetch(from []Position) error
	// Stop ends the reading of partitions, and drops what was fetched of them.
	Stop(keys []offsets.Key) error
	// Commit writes the group's commits, and gives up after a few seconds.
	Commit(ctx context.Context, commits []Commit) error
	// Close leaves the group, and gives up after a few seconds.
	Close() error
}

// SharedConsumer is a Consumer whose Commit may run beside its other calls. A slow
// coordinator then does not hold up reading.
type SharedConsumer interface {
	Consumer
	CommitsBesidePolls()
}

// Limit bounds one poll.
type Limit struct {
	Records int
	// Bytes may be passed by the last record.
	Bytes int
	Wait  time.Duration
}

// Position is a place in a partition.
type Position struct {
	offsets.Key
	Offset int64
	// Epoch is the leader epoch of the record before Offset, or offsets.NoEpoch.
	Epoch int32
}

// Polled is the yield of one poll. It is good until the consumer's next call.
type Polled struct {
	// Rebalanced says that a rebalance ended or took partitions away. Owned then
	// lists all that the member owns. A partition that was taken and given back
	// is in Revoked as well, and is not read until the next Fetch.
	Rebalanced bool
	Owned      []offsets.Key
	Revoked    []offsets.Key
	// Runs are in the order of delivery, and of owned partitions only.
	Runs []Run
	// Gone lists partitions that have stopped, at a position not in their log.
	Gone []GoneError
}

// Run is consecutive records of one partition and one leader epoch.
type Run struct {
	// Position is the place after the run: past its last record or, at the end
	// of the partition, past markers and aborted records. Records may be empty.
	Position
	Records []coerce.Record
}
