package kafka

import (
	"fmt"
	"maps"
	"slices"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"sluice/handler"
	"sluice/infra/kafka/internal/native"
	"sluice/offsets"
)

// fetcher reads the partitions that it is told to, in no group. One goroutine
// uses it. This file starts and stops partitions, and poll.go delivers them.
type fetcher struct {
	in       *instance
	consumer *rd.Consumer
	source   *native.Source
	cursors  map[offsets.Key]*cursor
	// met holds every partition that has been read.
	met map[offsets.Key]bool

	// dry sums the time that polls have waited in vain.
	dry time.Duration

	// taken is the source's last delivery, of which used have been dealt with.
	taken native.Delivery
	used  int
	runs  []handler.Run
	gone  []handler.GoneError
}

// cursor is a partition that is being read.
type cursor struct {
	// Position is the place after all that has been delivered.
	handler.Position
	// suspect says that librdkafka has reported the position gone once.
	suspect bool
	// fedAt is the fetcher's dry at the last delivery, and atEnd says that this was the log's end.
	fedAt time.Duration
	atEnd bool
}

// newFetcher starts to connect. The driver insists on a group, whose coordinator
// it looks up; the fetcher never joins it.
func (c *Client) newFetcher(r role, group string) (*fetcher, error) {
	in, consumer, err := newInstance(c, r, group, rd.NewConsumer)
	if err != nil {
		return nil, err
	}
	f := &fetcher{in: in, consumer: consumer, cursors: map[offsets.Key]*cursor{}, met: map[offsets.Key]bool{}}
	f.source = in.native.NewSource()
	in.pump(consumer, in.serve)
	return f, nil
}

// newLoneFetcher makes a fetcher for one call. It names the group that this client
// has joined, which the ACLs allow.
func (c *Client) newLoneFetcher(r role) (*fetcher, error) {
	c.mu.Lock()
	group := c.group
	c.mu.Unlock()
	return c.newFetcher(r, group)
}

// start reads partitions from new positions.
func (f *fetcher) start(from []handler.Position) error {
	cursors := make(map[offsets.Key]*cursor, len(from))
	for _, p := range from {
		// To librdkafka, a negative offset means the start, the end or the group's commit.
		if p.Offset < 0 {
			return fmt.Errorf("%s: cannot read from offset %d", p.Key, p.Offset)
		}
		cursors[p.Key] = &cursor{Position: p, fedAt: f.dry}
	}
	if len(cursors) == 0 {
		return nil
	}
	if err := f.stop(slices.Collect(maps.Keys(cursors))); err != nil {
		return err
	}
	var all, withEpoch []rd.TopicPartition
	for key, c := range cursors {
		f.source.Attach(key)
		p := partitionOf(key)
		p.Offset = rd.Offset(c.Offset)
		all = append(all, p)
		if c.Epoch >= 0 && c.Offset > 0 {
			p.LeaderEpoch = new(c.Epoch)
			withEpoch = append(withEpoch, p)
		}
	}
	if err := f.consumer.IncrementalAssign(all); err != nil {
		return fmt.Errorf("starting to fetch: %w", err)
	}
	maps.Copy(f.cursors, cursors)
	before := len(f.met)
	for key := range cursors {
		f.met[key] = true
	}
	if len(f.met) > before {
		f.findLeaders()
	}
	return f.validate(withEpoch)
}

// findLeaders asks about the topics of partitions that are read for the first
// time. Left alone, librdkafka would ask at its next tick, up to a second later.
func (f *fetcher) findLeaders() {
	f.in.servers.Go(func() {
		// With no name, the question is about all the topics that are assigned.
		_, _ = f.consumer.GetMetadata(nil, false, int(serveInterval.Milliseconds()))
	})
}

// validate has the broker check positions against their leader epochs. Only a
// seek does that: an assignment's epoch is not checked. The seek also outdates
// whatever was fetched in between.
func (f *fetcher) validate(partitions []rd.TopicPartition) error {
	if len(partitions) == 0 {
		return nil
	}
	results, err := f.consumer.SeekPartitions(partitions)
	if err != nil {
		return fmt.Errorf("checking leader epochs: %w", err)
	}
	for _, p := range results {
		// ErrState says that the position was found gone first. Its event is queued.
		if p.Error != nil && codeOf(p.Error) != rd.ErrState {
			return fmt.Errorf("%s: checking the leader epoch: %w", keyOf(p), p.Error)
		}
	}
	return nil
}

// stop ends the reading of partitions. librdkafka drops the messages that it
// still has of them, and those already taken are marked here.
func (f *fetcher) stop(keys []offsets.Key) error {
	var active []rd.TopicPartition
	for _, key := range keys {
		if f.cursors[key] != nil {
			delete(f.cursors, key)
			active = append(active, partitionOf(key))
		}
	}
	if len(active) == 0 {
		return nil
	}
	for i := f.used; i < len(f.taken.Records); i++ {
		r := &f.taken.Records[i]
		if r.Topic != "" && f.cursors[offsets.Key{Topic: r.Topic, Partition: r.Partition}] == nil {
			f.taken.Notes[i].Code = native.Stale
		}
	}
	err := f.consumer.IncrementalUnassign(active)
	if err == nil {
		// The stop is only queued, and undoes attach when it runs. librdkafka serves
		// its queue in order, so after one more round trip the stop is behind us.
		_, err = f.consumer.Subscription()
	}
	if err != nil {
		return fmt.Errorf("ceasing to fetch: %w", err)
	}
	return nil
}

// starvedAfter is how long a partition may give nothing, short of its end, before its
// broker is given longer.
const starvedAfter = 10 * time.Second

// due returns the role that suits the fetcher's partitions. Before Kafka 3.8, a read from
// tiered storage is given up when the fetch's wait ends, so a short wait can starve it. A
// long one holds up each new position, so it lasts only until all are caught up.
func (f *fetcher) due() role {
	due := roleFetcher
	for _, c := range f.cursors {
		if !c.atEnd && (f.in.role == roleSlowFetcher || f.dry-c.fedAt >= starvedAfter) {
			due = roleSlowFetcher
		}
	}
	return due
}

// become returns the fetcher to go on with, also after an error. It is a new one, since
// librdkafka's properties are fixed.
func (f *fetcher) become(r role) (*fetcher, error) {
	next, err := f.in.client.newLoneFetcher(r)
	if err != nil {
		return f, err
	}
	var from []handler.Position
	for _, c := range f.cursors {
		from = append(from, c.Position)
	}
	_ = within(closeTimeout, f.close) // Its positions are all that is needed of it.
	return next, next.start(from)
}

// close frees the fetcher, and with it every record that it has delivered.
func (f *fetcher) close() error {
	f.in.stop()
	f.source.Close()
	return f.consumer.Close()
}
