// Package follow finds a pipeline's place in another Kafka cluster. The old one may be gone, so the
// new one is held against what the state knows of the last records loaded.
package follow

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"sluice/coerce"
	"sluice/handler/internal/outage"
	"sluice/offsets"
)

// Kafka is the part of handler.Kafka that a search uses.
type Kafka interface {
	Bounds(ctx context.Context, keys []offsets.Key) (map[offsets.Key]offsets.Interval, error)
	OffsetsAt(ctx context.Context, keys []offsets.Key, t time.Time) (map[offsets.Key]int64, error)
	Read(ctx context.Context, ranges []offsets.Range, each func([]coerce.Record) error) error
}

// Finder holds a state against the new cluster, whose partitions are Keys. It writes nothing.
type Finder struct {
	State *offsets.State
	Keys  []offsets.Key
	Kafka Kafka
	Wait  *outage.Waiter
	Log   *slog.Logger
}

// SameOffsets doubts each partition of the topics that are still loaded, unless it has the same records before its stored position.
func (f Finder) SameOffsets(ctx context.Context, loads func(topic string) bool) (Doubts, error) {
	logs, err := f.bounds(ctx)
	if err != nil {
		return nil, err
	}
	searches, doubts := map[offsets.Key]*search{}, Doubts{}
	for _, p := range f.State.Partitions {
		lanes := slices.DeleteFunc(slices.Sorted(maps.Keys(p.Cursors)), func(lane string) bool { return lane == offsets.Redrive })
		if len(lanes) == 0 || !loads(p.Topic) {
			continue
		}
		c, live := p.Cursors[offsets.Live]
		if !live {
			c = p.Cursors[lanes[0]]
		}
		switch log, exists := logs[p.Key]; {
		case !exists:
			doubts[p.Key] = "is not there"
		case c.Next() <= log.Start && unbegun(c) || c.Next() == log.Start:
		case newSearch(&p, c) == nil:
			doubts[p.Key] = fmt.Sprintf("cannot be compared, since nothing was loaded just before offset %d", c.Next())
		default:
			searches[p.Key] = newSearch(&p, c)
		}
	}
	if err := f.search(ctx, searches, logs, func(s *search) int64 { return s.Next() + searchMargin }); err != nil {
		return nil, err
	}
	for key, s := range searches {
		if s.matches > 1 && s.last.Start > s.Next() {
			doubts[key] = fmt.Sprintf("has records around offset %d that cannot be told apart", s.Next())
		} else if s.matches == 0 || s.Next() < s.last.Start || s.Next() > s.last.End {
			doubts[key] = fmt.Sprintf("has other records before offset %d than those that were loaded", s.Next())
		}
	}
	return doubts, nil
}

// Places finds the live lane's place in each partition of a mirror, or doubts it.
func (f Finder) Places(ctx context.Context) (map[offsets.Key]offsets.Place, Doubts, error) {
	state := f.State
	logs, err := f.bounds(ctx)
	if err != nil {
		return nil, nil, err
	}
	places, searches, doubts := map[offsets.Key]offsets.Place{}, map[offsets.Key]*search{}, Doubts{}
	for _, old := range state.Keys(offsets.Live) {
		c, _ := state.Cursor(offsets.Live, old)
		key := offsets.Key{Topic: f.mirrorOf(old.Topic), Partition: old.Partition}
		switch log, exists := logs[key]; {
		case !exists:
			doubts[old] = "has no copy among SLUICE_TOPICS, or several"
		case len(c.Todo) > 1:
			doubts[key] = "was loaded in part beyond its position"
		case unbegun(c):
			places[key] = offsets.Place{Start: offsets.Start{Offset: log.Start, Floating: true}}
		case newSearch(state.Partition(old), c) == nil:
			doubts[key] = "has had nothing loaded just before its position"
		default:
			searches[key] = newSearch(state.Partition(old), c)
		}
	}
	if err := f.search(ctx, searches, logs, func(*search) int64 { return offsets.Endless }); err != nil {
		return nil, nil, err
	}
	for key, s := range searches {
		switch s.matches {
		case 0:
			doubts[key] = "lacks the last records that were loaded (the mirror may be behind)"
		case 1:
			places[key] = offsets.Place{Start: offsets.Start{Offset: s.last.Start}, Tail: s.Tail, TimestampMs: s.TimestampMs}
		default:
			doubts[key] = fmt.Sprintf("is ambiguous: %d places follow records like the last that were loaded, the latest at offset %d", s.matches, s.last.Start)
		}
	}
	return places, doubts, nil
}

// Doubts says of each partition, as a predicate, why its place is not known.
type Doubts map[offsets.Key]string

func (doubts Doubts) String() string {
	const most = 5
	var spelt []string
	for _, key := range slices.SortedFunc(maps.Keys(doubts), offsets.Key.Compare)[:min(most, len(doubts))] {
		spelt = append(spelt, key.String()+" "+doubts[key])
	}
	if len(doubts) > most {
		spelt = append(spelt, fmt.Sprintf("and %d more partitions are in doubt", len(doubts)-most))
	}
	return strings.Join(spelt, "; ")
}

// mirrorOf names a topic's copy. MirrorMaker puts the source's alias before the name, so
// one name may end in the other.
func (f Finder) mirrorOf(topic string) string {
	var named []string
	for _, key := range f.Keys {
		if key.Topic == topic {
			return topic
		}
		_, taken := f.State.Cursor(offsets.Live, key)
		if key.Partition == 0 && !taken && (strings.HasSuffix(key.Topic, "."+topic) || strings.HasSuffix(topic, "."+key.Topic)) {
			named = append(named, key.Topic)
		}
	}
	if len(named) != 1 {
		return ""
	}
	return named[0]
}

func (f Finder) bounds(ctx context.Context) (map[offsets.Key]offsets.Interval, error) {
	return outage.Value(ctx, f.Wait, func(ctx context.Context) (map[offsets.Key]offsets.Interval, error) {
		return f.Kafka.Bounds(ctx, f.Keys)
	})
}

// searchMargin is how many offsets are read before and after those that must be, for a
// tail and the markers within it.
const searchMargin = 16

// search looks in one log for the last records that a cursor has passed.
type search struct {
	offsets.Cursor
	seen offsets.Tail
	// matches counts the places found. The last lies after the record before last.Start,
	// and before the one at last.End.
	matches int
	last    offsets.Interval
}

// newSearch returns nil if the state knows nothing of the records before a cursor. An
// older build kept only the last one's timestamp.
func newSearch(p *offsets.Partition, c offsets.Cursor) *search {
	if c.Tail == 0 && (c.TimestampMs == 0 || len(p.Loaded.Within(offsets.Interval{Start: c.Next() - 1, End: c.Next()})) == 0) {
		return nil
	}
	return &search{Cursor: c}
}

func (s *search) take(r *coerce.Record) {
	s.seen, s.last.End = s.seen.Then(r.Key, r.Value), min(s.last.End, r.Offset)
	// A mirror keeps a record's timestamp, unless its topic sets its own.
	sameTime := max(0, r.TimestampMs) == s.TimestampMs || s.Tail != 0 && r.TimestampType == coerce.LogAppendTime
	if sameTime && s.Tail.Agrees(s.seen) {
		s.matches, s.last = s.matches+1, offsets.Interval{Start: r.Offset + 1, End: offsets.Endless}
	}
}

// search reads each log from the time of its search's last record on, up to the offset that end gives.
func (f Finder) search(ctx context.Context, searches map[offsets.Key]*search, logs map[offsets.Key]offsets.Interval, end func(*search) int64) error {
	var ranges []offsets.Range
	for _, key := range slices.SortedFunc(maps.Keys(searches), offsets.Key.Compare) {
		s := searches[key]
		first, err := outage.Value(ctx, f.Wait, func(ctx context.Context) (map[offsets.Key]int64, error) {
			if s.TimestampMs == 0 {
				return nil, nil
			}
			return f.Kafka.OffsetsAt(ctx, []offsets.Key{key}, time.UnixMilli(s.TimestampMs))
		})
		if err != nil {
			return err
		}
		ranges = append(ranges, offsets.Intervals{}.With(offsets.Interval{Start: max(0, first[key]-searchMargin), End: end(s)}).Within(logs[key]).Of(key)...)
	}
	f.Log.Info("looking for the last records loaded", "partitions", len(ranges), "offsets", offsets.Span(ranges))
	err := f.Wait.Retry(ctx, func(ctx context.Context) error {
		for _, s := range searches {
			*s = search{Cursor: s.Cursor}
		}
		return f.Kafka.Read(ctx, ranges, func(records []coerce.Record) error {
			for i := range records {
				searches[offsets.Key{Topic: records[i].Topic, Partition: records[i].Partition}].take(&records[i])
			}
			return nil
		})
	})
	for _, r := range ranges {
		searches[r.Key].last.End = min(searches[r.Key].last.End, r.End)
	}
	return err
}

// unbegun reports whether a cursor is still at the start of its log, wherever that is.
func unbegun(c offsets.Cursor) bool { return c.Floating || c.Next() == 0 }
