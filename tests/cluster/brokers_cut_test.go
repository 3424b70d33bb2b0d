//go:build clusters

package cluster

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// The ids of the records that both replicas have, that only the first leader had, and that its successor got.
const (
	sharedEnd, lostEnd = 100, 400
	firstNew, newEnd   = 1000, 1500
)

// story is a pipeline that lives through a cut. Each of its steps may be nil.
type story struct {
	name       string
	short      bool
	partitions int
	// early runs while both replicas agree, and alone when the leader has records that its follower lacks.
	// cut runs once the follower leads, and back once the first leader does again.
	early, alone, cut, back func(*teller)
}

// teller runs a story's steps. Each step has a t of its own.
type teller struct {
	t        *testing.T
	whole    *testing.T
	kafka    *testbed.Kafka
	topic    *testbed.Topic
	db       *testbed.Database
	settings testbed.Settings
	worker   *testbed.Process
	// bad holds the ids whose messages do not fit the table.
	bad []int64
}

// send produces ids with a new producer, since an old one would notice the cut.
func (s *teller) send(first, end int64, at time.Time) {
	var records []*testbed.Record
	for id := first; id < end; id++ {
		n := 1
		if slices.Contains(s.bad, id) {
			n = 300
		}
		records = append(records, &testbed.Record{Partition: int32(id) % int32(s.topic.Partitions), Value: fmt.Appendf(nil, `{"id":%d,"n":%d}`, id, n), Timestamp: at})
	}
	s.kafka.ExistingTopic(s.t, s.topic.Name, s.topic.Partitions).Produce(s.t, records...)
}

func (s *teller) sluice(code int, more testbed.Settings, args ...string) string {
	s.t.Helper()
	result := testbed.RunSluice(s.t, s.settings.With(testbed.Settings{"IDLE_EXIT": "300ms"}).With(more), args...)
	require.Equal(s.t, code, result.Code, "the exit code of sluice %v", args)
	return result.Stdout + result.Stderr
}

func (s *teller) load() { s.sluice(0, nil, "run") }

func (s *teller) ids() []int64 { return s.db.Ints(s.t, "SELECT id FROM events") }

// holds takes the first and the end of each run of ids that the table must have.
func (s *teller) holds(bounds ...int64) {
	s.t.Helper()
	var want []int64
	for run := range slices.Chunk(bounds, 2) {
		want = append(want, testbed.Sequence(run[0], run[1])...)
	}
	testbed.RequireSame(s.t, "events", slices.DeleteFunc(want, func(id int64) bool { return slices.Contains(s.bad, id) }), s.ids())
}

// adopt requires a halt before anything more is loaded, and answers it.
func (s *teller) adopt() {
	s.t.Helper()
	before := s.ids()
	require.Contains(s.t, s.sluice(3, nil, "run"), "sluice resolve --adopt-topic")
	testbed.RequireSame(s.t, "the table at the halt", before, s.ids())
	require.Contains(s.t, s.sluice(0, nil, "resolve", "--adopt-topic", "--yes"), fmt.Sprintf("/0 from offset %d", sharedEnd/s.topic.Partitions))
}

// killAt leaves all records in one pending batch.
func (s *teller) killAt(at testbed.Moment) {
	proxy, started := testbed.StartProxy(s.t, s.db.Server.Addr), make(chan *testbed.Process, 1)
	proxy.Set(testbed.Trap{Pattern: rowsQuery, At: at, Do: func() { (<-started).Kill() }})
	worker := testbed.StartSluice(s.t, s.settings.With(testbed.Settings{
		"CLICKHOUSE_DSN": s.db.DSNVia(proxy.Addr), "BATCH_ROWS": fmt.Sprint(lostEnd), "BATCH_INTERVAL": "5m",
	}))
	started <- worker
	require.Equal(s.t, -1, worker.Wait(s.t).Code)
}

// thenNew is the usual end of a story, in which the table had these ids before the cut.
func thenNew(bounds ...int64) func(*teller) {
	return func(s *teller) {
		s.send(firstNew, newEnd, time.Now())
		s.adopt()
		s.load()
		s.holds(append(bounds, firstNew, newEnd)...)
	}
}

func stories() []story {
	return []story{{
		name: "a position from START", short: true,
		alone: func(s *teller) { s.sluice(0, testbed.Settings{"START": "latest"}, "run") },
		cut:   thenNew(),
	}, {
		name:  "a position from a reset",
		early: (*teller).load,
		alone: func(s *teller) { s.sluice(0, nil, "reset", "--to", "latest", "--yes") },
		cut:   thenNew(0, sharedEnd),
	}, {
		name: "a position from a batch that was cut short",
		alone: func(s *teller) {
			worker := testbed.StartSluice(s.t, s.settings.With(testbed.Settings{"BATCH_PARTITION_RECORDS": "250", "BATCH_INTERVAL": "5m"}))
			topic := s.kafka.ExistingTopic(s.t, s.topic.Name, 1)
			worker.Await(s.t, "the first batch", func() bool { return topic.Committed(s.t, s.topic.Name)[0] == 250 })
			worker.Kill()
		},
		cut: thenNew(0, 250),
	}, {
		name: "new records with older timestamps, in two partitions, and dead letters in both logs", short: true, partitions: 2,
		alone: (*teller).load,
		cut: func(s *teller) {
			s.send(firstNew, firstNew+200, time.Now().Add(-time.Hour))
			s.send(firstNew+200, newEnd, time.Now())
			s.adopt()
			s.load()
			s.holds(0, lostEnd, firstNew, newEnd)
			testbed.RequireSame(s.t, "the dead letters", s.bad,
				s.db.Ints(s.t, "SELECT JSONExtractInt(assumeNotNull(value), 'id') FROM sluice_dead_letters FINAL WHERE loaded_by = 0"))
			// The letter of the record that Kafka lost stays, as it does when a topic is created again.
			s.sluice(0, testbed.Settings{"ON_BAD_VALUE": "default"}, "redrive", "--yes")
			s.bad = []int64{150}
			s.holds(0, lostEnd, firstNew, newEnd)
		},
	}, {
		name:  "a batch that was planned and not sent",
		alone: func(s *teller) { s.killAt(testbed.BeforeData) },
		cut:   thenNew(0, sharedEnd),
	}, {
		name: "a batch that landed, and a log that is still short", short: true,
		alone: func(s *teller) { s.killAt(testbed.BeforeDataReply) },
		cut: func(s *teller) {
			s.sluice(0, nil, "resolve", "--adopt-topic", "--yes")
			s.send(firstNew, newEnd, time.Now())
			s.load()
			s.holds(0, lostEnd, firstNew, newEnd)
		},
	}, {
		name: "a worker that runs all the while",
		alone: func(s *teller) {
			s.worker = testbed.StartSluice(s.whole, s.settings)
			s.worker.Await(s.t, "the rows", func() bool { return len(s.ids()) == lostEnd })
		},
		cut: func(s *teller) {
			s.send(firstNew, newEnd, time.Now())
			require.Equal(s.t, 3, s.worker.Wait(s.t).Code)
			s.holds(0, lostEnd)
			s.adopt()
			s.load()
			s.holds(0, lostEnd, firstNew, newEnd)
		},
	}, {
		name:  "a reset in place of the remedy",
		alone: (*teller).load,
		cut: func(s *teller) {
			s.send(firstNew, newEnd, time.Now())
			s.sluice(3, nil, "run")
			s.sluice(0, nil, "reset", "--to", s.topic.Name+"/0=500", "--yes")
			s.load()
			s.holds(0, lostEnd, newEnd-100, newEnd)
		},
	}, {
		name: "the first leader comes back with its longer log", short: true,
		early: (*teller).load,
		cut: func(s *teller) {
			s.send(firstNew, firstNew+200, time.Now())
			s.load()
			s.holds(0, sharedEnd, firstNew, firstNew+200)
		},
		back: func(s *teller) {
			s.adopt()
			s.load()
			s.holds(0, lostEnd, firstNew, firstNew+200)
		},
	}}
}

// Both parts share one cluster, since its start takes most of the CPU.
func TestThreeBrokers(t *testing.T) {
	t.Parallel()
	kafka := testbed.StartBrokers(t, 3, nil)
	t.Run("a cut log halts, and is adopted where the logs part", func(t *testing.T) { cutLogs(t, kafka) })
	kafka.AwaitInSync(t)
	t.Run("loading goes on while any one is down", func(t *testing.T) { failBrokers(t, kafka) })
}

// cutLogs tells all stories through one cut.
func cutLogs(t *testing.T, kafka *testbed.Kafka) {
	first, second, third := kafka.Brokers[0], kafka.Brokers[1], kafka.Brokers[2]
	told := slices.DeleteFunc(stories(), func(s story) bool { return testing.Short() && !s.short })
	var tellers []*teller
	var topics []*testbed.Topic
	for _, story := range told {
		s := &teller{whole: t, topic: kafka.TopicOn(t, max(1, story.partitions), first, second), db: testbed.SharedClickHouse(t).Database(t)}
		if story.partitions > 1 {
			s.bad = []int64{50, 150, firstNew + 50} // The last two have one offset.
		}
		s.db.Exec(t, "CREATE TABLE events (id Int64, n UInt8) ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 1000")
		s.settings = testbed.Settings{
			"KAFKA_BROKERS": kafka.Addr, "TOPICS": s.topic.Name, "KAFKA_GROUP": s.topic.Name, "CLICKHOUSE_DSN": s.db.DSN(), "TABLE": "events",
			"BATCH_INTERVAL": "100ms", "LOG_FORMAT": "text", "RDKAFKA_SESSION_TIMEOUT_MS": "4000", "RDKAFKA_HEARTBEAT_INTERVAL_MS": "300",
		}
		tellers, topics = append(tellers, s), append(topics, s.topic)
	}
	phase := func(name string, leader *testbed.Broker, from, to int64, step func(story) func(*teller)) {
		t.Run(name, func(t *testing.T) {
			for i, story := range told {
				t.Run(story.name, func(t *testing.T) {
					t.Parallel()
					s := tellers[i]
					s.t, s.kafka = t, kafka.Via(leader)
					s.send(from, to, time.Now())
					if do := step(story); do != nil {
						do(s)
					}
				})
			}
		})
	}
	phase("early", first, 0, sharedEnd, func(s story) func(*teller) { return s.early })
	second.Freeze(t)
	third.AwaitListed(t, second, false)
	phase("alone", first, sharedEnd, lostEnd, func(s story) func(*teller) { return s.alone })

	succeed := func(old, next *testbed.Broker) {
		old.Freeze(t)
		next.Thaw(t)
		third.AwaitListed(t, old, false)
		kafka.Lead(t, next, topics...)
	}
	succeed(first, second)
	phase("cut", second, 0, 0, func(s story) func(*teller) { return s.cut })
	succeed(second, first)
	phase("back", first, 0, 0, func(s story) func(*teller) { return s.back })
	second.Thaw(t)
}
