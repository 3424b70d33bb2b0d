package handler

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"sluice/coerce"
	"sluice/dedup"
	"sluice/offsets"
)

// session is one worker's, or one command's, dealings with a pipeline. One
// goroutine uses it at a time, but for its register and its error log.
type session struct {
	*Pipeline
	// id differs from that of every other session, also on the same host.
	id string
	// lane is the lane that this session loads, or "" for a command.
	lane     string
	register *register
	// rivals is a guess at how many other workers load the lane.
	rivals int

	table *Table
	// columns are those of the table's that the codec fills.
	columns []coerce.Column
	// warnedOfFields says that unknown fields were reported since the table last changed.
	warnedOfFields bool
	// computed names columns that new fields ask for, and the table computes.
	computed map[string]bool
	// window is the number of blocks that the table and its views' targets
	// remember between them, on the shard where that is least.
	window int64

	// acked is a batch that has landed, and whose finish rides on the next swap.
	acked   *BatchReport
	journal journal
	// loaded sums the batches that this session has finished.
	loaded offsets.Counts
	// shunned holds other lanes' batches that this session cannot finish.
	shunned map[offsets.BatchID]bool
}

func (p *Pipeline) newSession(lane string) *session {
	return &session{
		Pipeline: p,
		id:       fmt.Sprintf("%s/%012x", p.Host, p.Runtime.Random()>>16),
		lane:     lane,
		register: &register{Pipeline: p},
		shunned:  map[offsets.BatchID]bool{},
	}
}

// state is the latest state that was read. It must not be changed.
func (s *session) state() *offsets.State { return s.register.latest().State }

// now is the server's time at the latest read of the state.
func (s *session) now() time.Time { return s.register.latest().now }

func (s *session) since(t time.Time) time.Duration { return s.Runtime.Now().Sub(t) }

// describe reads the table again, and makes one try.
func (s *session) describe(ctx context.Context) error {
	table, err := s.Target.Describe(ctx)
	if err != nil {
		return err
	}
	columns, err := s.Codec.Fills(table.Columns)
	if err != nil {
		return &ConfigError{fmt.Errorf("table %s: %w", table.Name, err)}
	}
	if key := table.Routing.Key; key != "" && !slices.ContainsFunc(columns, func(c coerce.Column) bool { return c.Name == key }) {
		return misconfigured("table %s is sharded by column %q, which the settings leave unfilled. Fill it, or shard by another", table.Name, key)
	}
	if s.table != nil && s.table.Version == table.Version {
		return nil
	}
	if s.table != nil {
		s.Log.Info("the table has changed", "table", table.Name, "columns", len(columns), "shards", len(table.Routing.Shards))
	}
	s.table, s.columns, s.computed, s.warnedOfFields = table, columns, map[string]bool{}, false
	return nil
}

// probe reads the gauges for a new attempt. It fails with ErrTableChanged,
// having read the table again, if that is no longer as it was described.
func (s *session) probe(ctx context.Context) ([]offsets.Gauge, error) {
	for {
		probe, err := retrying(ctx, s, s.Target.Probe)
		if err != nil {
			return nil, err
		}
		if probe.Version != s.table.Version {
			if err := s.retry(ctx, s.describe); err != nil {
				return nil, err
			}
			return nil, ErrTableChanged
		}
		var wait time.Duration
		s.window = math.MaxInt32
		for _, g := range probe.Gauges {
			wait, s.window = max(wait, dedup.TooYoung(g)), min(s.window, dedup.Capacity(g))
		}
		if wait == 0 {
			return probe.Gauges, nil
		}
		if err := s.Runtime.Sleep(ctx, wait); err != nil {
			return nil, err
		}
	}
}

// named picks the table's columns by name, and leaves out those that it lacks.
func (s *session) named(names []string) []coerce.Column {
	byName := make(map[string]coerce.Column, len(s.columns))
	for _, c := range s.columns {
		byName[c.Name] = c
	}
	var columns []coerce.Column
	for _, name := range names {
		if c, ok := byName[name]; ok {
			columns = append(columns, c)
		}
	}
	return columns
}

func (s *session) placement(columns []coerce.Column) uint64 {
	return dedup.Placement(s.Codec.Fingerprint(), s.table.Placement, columns)
}

// agrees reports whether this session would sort an attempt's records as the
// worker that began it did.
func (s *session) agrees(a offsets.Attempt) bool {
	return s.placement(s.named(a.Columns)) == a.Placement
}

// newAttempt describes an attempt under this session's table and settings.
func (s *session) newAttempt(number int, send offsets.Send, gauges []offsets.Gauge) offsets.Attempt {
	names := make([]string, len(s.columns))
	for i, c := range s.columns {
		names[i] = c.Name
	}
	return offsets.Attempt{
		Number: number, Send: send, Worker: s.id, StartedAt: s.now(),
		Columns: names, Placement: s.placement(s.columns), Gauges: gauges,
	}
}

// describeTopics asks Kafka about the topics of some partitions, in one try.
func (s *session) describeTopics(ctx context.Context, keys []offsets.Key) (Cluster, error) {
	return s.Kafka.Describe(ctx, topicsOf(keys))
}

func (s *session) bounds(ctx context.Context, keys []offsets.Key) (map[offsets.Key]offsets.Interval, error) {
	return retrying(ctx, s, func(ctx context.Context) (map[offsets.Key]offsets.Interval, error) {
		return s.Kafka.Bounds(ctx, keys)
	})
}

// topicsOf lists the topics of sorted keys.
func topicsOf(keys []offsets.Key) []string {
	topics := make([]string, len(keys))
	for i, k := range keys {
		topics[i] = k.Topic
	}
	return slices.Compact(topics)
}

// Keys lists the partitions of the cluster's topics, sorted.
func (c Cluster) Keys() []offsets.Key {
	var keys []offsets.Key
	for _, t := range c.Topics {
		for p := range t.Partitions {
			keys = append(keys, offsets.Key{Topic: t.Name, Partition: p})
		}
	}
	return keys
}

func (c Cluster) topicID(name string) string {
	for _, t := range c.Topics {
		if t.Name == name {
			return t.ID
		}
	}
	return ""
}

// unless returns err, or nil if it is one of those expected.
func unless(err error, expected ...error) error {
	if slices.ContainsFunc(expected, func(e error) bool { return errors.Is(err, e) }) {
		return nil
	}
	return err
}

func misconfigured(format string, args ...any) error {
	return &ConfigError{fmt.Errorf(format, args...)}
}
