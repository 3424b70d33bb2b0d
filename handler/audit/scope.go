package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"sluice/handler"
	"sluice/offsets"
)

// scope is what is audited of one partition.
type scope struct {
	offsets.Key
	todo        offsets.Intervals
	incarnation uint32
	compacted   bool
	// sawRow says that the table holds a row from an earlier offset.
	sawRow bool
}

func topicsOf(partitions []offsets.Partition) []string {
	var topics []string
	for _, p := range partitions {
		topics = append(topics, p.Topic)
	}
	return slices.Compact(topics)
}

// scopes takes what every lane has loaded, so backfills are audited too.
func (r *run) scopes(ctx context.Context, state *offsets.State, request Request) ([]scope, error) {
	for _, key := range request.Partitions {
		if state.Partition(key) == nil {
			return nil, wrong("pipeline %q has no partition %s. To see those that it has, run: sluice status", r.Pipeline, key)
		}
	}
	var scopes []scope
	for _, topic := range topicsOf(state.Partitions) {
		partitions := slices.DeleteFunc(slices.Clone(state.Partitions), func(p offsets.Partition) bool {
			return p.Topic != topic || len(request.Partitions) > 0 && !slices.Contains(request.Partitions, p.Key)
		})
		if len(partitions) == 0 {
			continue
		}
		more, err := r.topicScopes(ctx, state.Source, partitions, request)
		if err != nil {
			return nil, err
		}
		scopes = append(scopes, more...)
	}
	return scopes, nil
}

func (r *run) topicScopes(ctx context.Context, source offsets.Source, partitions []offsets.Partition, request Request) ([]scope, error) {
	topic := partitions[0].Topic
	same, err := r.sameTopic(ctx, source, partitions[0])
	if err != nil {
		return nil, err
	}
	if !same {
		for _, p := range partitions {
			r.report.Gone.add(p.Key, p.Loaded...)
		}
		return nil, nil
	}
	compacted, err := r.compacted(ctx, topic)
	if err != nil {
		return nil, err
	}
	var keys []offsets.Key
	for _, p := range partitions {
		keys = append(keys, p.Key)
	}
	from, err := r.locate(ctx, keys, request.From, handler.Earliest)
	if err != nil {
		return nil, err
	}
	to, err := r.locate(ctx, keys, request.To, handler.Latest)
	if err != nil {
		return nil, err
	}
	var scopes []scope
	for _, p := range partitions {
		asked := offsets.Interval{Start: from[p.Key], End: to[p.Key]}
		r.report.Skipped.add(p.Key, skipped(p).Within(asked)...)
		if p.Incarnation > 0 && r.traits.Blind == "" {
			r.report.limit(fmt.Sprintf("Topic %s was recreated or truncated, and rows from its earlier log have the same offsets. "+
				"They cannot be told from repeats, which were not looked for, and may hide a missing row.", topic))
		}
		scopes = append(scopes, scope{Key: p.Key, todo: p.Loaded.Within(asked), incarnation: p.Incarnation, compacted: compacted})
	}
	return scopes, nil
}

// sameTopic reports whether Kafka still has the topic that the partition was loaded from.
func (r *run) sameTopic(ctx context.Context, source offsets.Source, p offsets.Partition) (bool, error) {
	// A name that is not there would be an error, and a pattern just matches nothing.
	cluster, err := r.Kafka.Describe(ctx, []string{"^" + regexp.QuoteMeta(p.Topic) + "$"})
	if err != nil {
		return false, err
	}
	if source.Cluster != "" && cluster.ID != source.Cluster {
		return false, wrong("pipeline %q was loaded from Kafka cluster %s, not %s. Check SLUICE_KAFKA_BROKERS", r.Pipeline, source.Cluster, cluster.ID)
	}
	if len(cluster.Topics) == 1 && (p.TopicID == "" || p.TopicID == cluster.Topics[0].ID) {
		return true, nil
	}
	r.report.limit(fmt.Sprintf("Topic %s was not checked: the one that was loaded has been deleted, or this user may not see it.", p.Topic))
	return false, nil
}

// compacted takes a topic whose settings this user may not read to be compacted.
func (r *run) compacted(ctx context.Context, topic string) (bool, error) {
	compacted, err := r.Kafka.Compacted(ctx, topic)
	if _, denied := errors.AsType[*handler.ConfigError](err); denied {
		r.report.limit(fmt.Sprintf("Rows without a record in topic %s were put down to compaction, because its settings could not be read: %v.", topic, err))
		return true, nil
	}
	return compacted, err
}

// locate turns a point into offsets. The two ends are left open, so that the
// report can tell what Kafka no longer has.
func (r *run) locate(ctx context.Context, keys []offsets.Key, point handler.Point, otherwise handler.PointKind) (map[offsets.Key]int64, error) {
	at := map[offsets.Key]int64{}
	switch cmp.Or(point.Kind, otherwise) {
	case handler.AtTime:
		return r.Kafka.OffsetsAt(ctx, keys, point.Time(r.Runtime.Now()))
	case handler.Latest:
		for _, key := range keys {
			at[key] = offsets.Endless
		}
	case handler.Earliest:
	default:
		return nil, wrong("an audit's range is given by earliest, latest or a TIME, not by %s", point)
	}
	return at, nil
}

// skipped is what the live lane has passed without any lane having loaded it, or being about to.
func skipped(p offsets.Partition) offsets.Intervals {
	live, ok := p.Cursors[offsets.Live]
	if !ok {
		return nil
	}
	passed := offsets.Interval{Start: live.Began, End: live.Next()}
	if len(p.Loaded) > 0 {
		passed.Start = min(passed.Start, p.Loaded[0].Start)
	}
	left := offsets.Intervals{}.With(passed).Without(p.Loaded...)
	for _, cursor := range p.Cursors {
		left = left.Without(cursor.Todo...)
	}
	return left
}

// auditPartition takes a partition a window at a time. Retention may overtake it.
func (r *run) auditPartition(ctx context.Context, s *scope, w *window) error {
	for len(s.todo) > 0 {
		if err := r.patiently(ctx, func() error { return r.nextWindow(ctx, s, w) }); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) nextWindow(ctx context.Context, s *scope, w *window) error {
	if _, err := r.dropGone(ctx, s); err != nil || len(s.todo) == 0 {
		return err
	}
	w.open(s)
	err := r.auditWindow(ctx, w)
	if _, gone := errors.AsType[*handler.GoneError](err); gone {
		if dropped, boundsErr := r.dropGone(ctx, s); dropped || boundsErr != nil {
			return boundsErr
		}
	}
	if err == nil {
		s.todo = s.todo.Without(w.Interval)
		r.Log.Info("audited", "range", w.String())
	}
	return err
}

// dropGone takes what Kafka does not have out of the scope, and reports whether there was any.
func (r *run) dropGone(ctx context.Context, s *scope) (bool, error) {
	bounds, err := r.Kafka.Bounds(ctx, []offsets.Key{s.Key})
	if err != nil {
		return false, err
	}
	gone := s.todo.Without(bounds[s.Key])
	r.report.Gone.add(s.Key, gone...)
	s.todo = s.todo.Without(gone...)
	return len(gone) > 0, nil
}
