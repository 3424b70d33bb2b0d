package status

import (
	"context"
	"fmt"
	"slices"
	"time"

	"sluice/handler"
	"sluice/offsets"
)

// addKafka adds lag and workers, or notes why it cannot.
func (v *Viewer) addKafka(ctx context.Context, s *Status, state *offsets.State) {
	if len(s.Partitions) == 0 {
		return
	}
	if v.Kafka == nil {
		s.Notes = append(s.Notes, "Lag and workers are not known: set SLUICE_KAFKA_BROKERS to see them.")
		return
	}
	if err := v.addLag(ctx, s, state); err != nil {
		s.Notes = append(s.Notes, "Lag and workers are not known: "+err.Error())
	} else if err := v.addWorkers(ctx, s); err != nil {
		s.Notes = append(s.Notes, "Workers are not known: "+err.Error())
	}
	if v.StartGroup == "" {
		return
	}
	ahead, err := handler.StartGroupAhead(ctx, v.Kafka, v.StartGroup, state)
	if err != nil {
		s.Notes = append(s.Notes, "The group in SLUICE_START_GROUP cannot be read: "+err.Error())
	} else if len(ahead) > 0 {
		s.Notes = append(s.Notes, fmt.Sprintf("Group %q (SLUICE_START_GROUP) has moved on since the takeover, by %s. "+
			"If its loader writes to this table, those rows are there twice: stop it for good.", v.StartGroup, offsets.Describe(ahead)))
	}
}

func (v *Viewer) addLag(ctx context.Context, s *Status, state *offsets.State) error {
	keys, err := v.keys(ctx, state)
	if err != nil {
		return err
	}
	bounds, err := v.Kafka.Bounds(ctx, keys)
	if err != nil {
		return err
	}
	for _, p := range s.Partitions {
		if p.Partition == 0 && !slices.Contains(keys, p.Key) {
			s.Notes = append(s.Notes, fmt.Sprintf("Topic %q was deleted.", p.Topic))
		}
	}
	var gone, cut []offsets.Range
	s.Partitions, s.Lag = []Partition{}, Lag{LagRecords: new(int64(0))}
	for _, key := range keys {
		cursor, known := state.Cursor(offsets.Live, key)
		log := bounds[key]
		if !known {
			cursor = offsets.Cursor{Todo: offsets.Intervals{{End: offsets.Endless}}, Floating: true}
		}
		if cursor.Floating {
			cursor.Todo = cursor.Todo.Without(offsets.Interval{End: log.Start})
		}
		gone = append(gone, cursor.Todo.Within(offsets.Interval{End: log.Start}).Of(key)...)
		cut = append(cut, offsets.Intervals{}.With(offsets.Interval{Start: log.End, End: cursor.Next()}).Of(key)...)
		lag := lagOf(cursor, log.End, s.Time)
		s.Partitions = append(s.Partitions, Partition{Key: key, Position: cursor.Next(), End: &log.End, Lag: lag})
		*s.LagRecords += *lag.LagRecords
		if lag.LagSeconds != nil && (s.LagSeconds == nil || *lag.LagSeconds > *s.LagSeconds) {
			s.LagSeconds = lag.LagSeconds
		}
	}
	if *s.LagRecords > 0 && s.LagSeconds != nil && *s.LagSeconds == 0 {
		// The partitions that are behind have loaded nothing yet.
		s.LagSeconds = nil
	}
	if len(gone) > 0 {
		s.Notes = append(s.Notes, "Retention has deleted offsets that were not loaded: "+offsets.Describe(gone)+". See: sluice resolve")
	}
	if len(cut) > 0 {
		s.Notes = append(s.Notes, "The position is past the log's last stable offset, so a transaction is open or the log was truncated: "+offsets.Describe(cut))
	}
	return nil
}

// keys lists the partitions that the live lane's topics have now, which may be
// more than the last worker knew.
func (v *Viewer) keys(ctx context.Context, state *offsets.State) ([]offsets.Key, error) {
	// Asked for by name, a topic that a pattern matched and that was deleted would be an error.
	cluster, err := v.Kafka.Describe(ctx, state.Lane(offsets.Live).Topics)
	if err != nil {
		return nil, err
	}
	if cluster.ID != state.Source.Cluster {
		return nil, fmt.Errorf("the pipeline reads Kafka cluster %q, but these brokers are of %q", state.Source.Cluster, cluster.ID)
	}
	var keys []offsets.Key
	for _, topic := range cluster.Topics {
		if err := sameTopic(state, topic); err != nil {
			return nil, err
		}
		for partition := range topic.Partitions {
			keys = append(keys, offsets.Key{Topic: topic.Name, Partition: partition})
		}
	}
	return keys, nil
}

// sameTopic keeps a recreated topic, whose end lies before the position, from
// looking caught up.
func sameTopic(state *offsets.State, topic handler.Topic) error {
	if p := state.Partition(offsets.Key{Topic: topic.Name}); p != nil && p.TopicID != "" && topic.ID != "" && p.TopicID != topic.ID {
		return fmt.Errorf("topic %q was deleted and created again. See: sluice resolve", topic.Name)
	}
	return nil
}

func lagOf(cursor offsets.Cursor, end int64, now time.Time) Lag {
	lag := Lag{LagRecords: new(cursor.Todo.Within(offsets.Interval{End: end}).Len())}
	if *lag.LagRecords == 0 {
		lag.LagSeconds = new(0.0)
	} else if cursor.TimestampMs > 0 {
		lag.LagSeconds = new(max(0, now.Sub(time.UnixMilli(cursor.TimestampMs)).Seconds()))
	}
	return lag
}
