package kafka

import (
	"fmt"
	"maps"
	"slices"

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
}

// newFetcher starts to connect. The driver insists on a group, whose coordinator
// it looks up; the fetcher never joins it.
func (c *Client) newFetcher(group string) (*fetcher, error) {
	in, consumer, err := newInstance(c, roleFetcher, group, rd.NewConsumer)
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
func (c *Client) newLoneFetcher() (*fetcher, error) {
	c.mu.Lock()
	group := c.group
	c.mu.Unlock()
	return c.newFetcher(group)
}

// start reads partitions from new positions.
func (f *fetcher) start(from []handler.Position) error {
	cursors := make(map[offsets.Key]*cursor, len(from))
	for _, p := range from {
		// To librdkafka, a negative offset means the start, the end or the group's commit.
		if p.Offset < 0 {
			return fmt.Errorf("%s: cannot read from offset %d", p.Key, p.Offset)
		}
		cursors[p.Key] = &cursor{Position: p}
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

// close frees the fetcher, and with it every record that it has delivered.
func (f *fetcher) close() error {
	f.in.stop()
	f.source.Close()
	return f.consumer.Close()
}
