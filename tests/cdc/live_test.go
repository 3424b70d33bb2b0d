//go:build cdc

package cdc_test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"sluice/tests/testbed"
)

var (
	changes = flag.Int("changes", 100_000, "the number of changes to make in each database")
	seed    = flag.Uint64("seed", 1, "decides the changes")
	record  = flag.Bool("record", false, "write what Debezium sends to testdata, and load nothing")
)

func TestLivePostgreSQL(t *testing.T) {
	live(t, postgres, testbed.StartPostgreSQL(t), "public", sqlScripts{
		quote: `"`, text: "coalesce((?)::text, '\\N')",
		before: "CREATE TYPE mood AS ENUM ('sad', 'glad');",
		after: `ALTER TABLE items ALTER body SET STORAGE EXTERNAL, ALTER blob SET STORAGE EXTERNAL, ALTER document SET STORAGE EXTERNAL,
			ALTER counts SET STORAGE EXTERNAL, ALTER tags SET STORAGE EXTERNAL;`,
	})
}

func TestLiveMySQL(t *testing.T) {
	live(t, mysql, testbed.StartMySQL(t), "shop", sqlScripts{quote: "`", text: `COALESCE(CAST(? AS CHAR), '\\N')`, use: "USE shop;"})
}

func TestLiveMongoDB(t *testing.T) { live(t, mongo, testbed.StartMongoDB(t), "shop", mongoScripts{}) }

// live changes a table in rounds, from two sessions at once. Beside each round, something
// happens to the connector, the workers, the table or the topic.
func live(t *testing.T, d dialect, source *testbed.Source, schema string, s scripts) {
	kafka, prefix := testbed.SharedKafka(t), testbed.Unique("cdc")
	m := newMirror(t, kafka.NamedTopic(t, prefix+"."+schema+".items", 2, "max.message.bytes=8000000"))
	kafka.NamedTopic(t, prefix+"."+schema+".signals", 1)
	source.Run(t, s.create(d.columns))
	sessions := []*session{newSession(*seed, 0, d.columns, s), newSession(*seed, 1, d.columns, s)}

	var connector *testbed.Connector
	workers := make([]*testbed.Process, 2)
	killWorker := func(i int) {
		if workers[i] != nil {
			require.False(t, workers[i].Exited(), "a worker gave up")
			workers[i].Kill()
		}
		if !*record {
			workers[i] = testbed.StartSluice(t, m.settings.With(testbed.Settings{"RDKAFKA_SESSION_TIMEOUT_MS": "6000", "BATCH_INTERVAL": "1s"}), "run")
		}
	}
	// settle waits until the connector has sent all so far, which a new row shows.
	settle := func() {
		script, mark := sessions[0].marker()
		tail := follow(t, m.topic, m.topic.Ends(t))
		source.Run(t, script)
		tail.until(connector, func(r *kgo.Record) bool { return strings.Contains(string(r.Key), mark) })
	}
	events := []func(){
		func() {},
		func() {
			connector = testbed.StartConnector(t, kafka, source, prefix, map[string]string{
				"table.include.list": schema + ".items," + schema + ".signals", "collection.include.list": "shop.items,shop.signals",
				"signal.data.collection": schema + ".signals",
			})
			// The snapshot is taken while rows change.
			for began := time.Now(); slices.Max(m.topic.Ends(t)) == 0 && time.Since(began) < testbed.Patience && !*record; {
				source.Run(t, sessions[0].churn())
				time.Sleep(100 * time.Millisecond)
			}
			killWorker(0)
			killWorker(1)
			settle()
		},
		func() { killWorker(0) },
		func() { settle(); connector.Restart(t) },
		func() { m.topic.Grow(t, 5); killWorker(1) },
		func() {
			tail := follow(t, m.topic, m.topic.Ends(t))
			source.Run(t, s.snapshot(schema))
			tail.until(connector, func(r *kgo.Record) bool { return bytes.Contains(r.Value, []byte(`"snapshot":"incremental"`)) })
		},
		func() { settle(); connector.Restart(t); killWorker(0) },
		func() { killWorker(1) },
	}
	for round, event := range events {
		if round == 5 {
			settle()
			source.Run(t, s.add(d.added))
			sessions[0].columns, sessions[1].columns = d.finalColumns(), d.finalColumns()
		}
		var writers errgroup.Group
		for _, session := range sessions {
			script := session.script(*changes / len(events) / len(sessions))
			writers.Go(func() error { _, err := source.Try(script); return err })
		}
		event()
		require.NoError(t, writers.Wait())
		t.Logf("round %d ended at %s, with the topic at %v", round, time.Now().Format(time.TimeOnly), m.topic.Ends(t))
	}
	settle()
	connector.Kill()
	want := s.read(t, source, d.finalColumns())
	if *record {
		save(t, d.name, recording{Messages: readAll(t, m.topic), Source: want})
		return
	}
	for !m.caughtUp() {
		before := m.topic.Committed(t, m.db.Name)
		workers[0].Await(t, "progress", func() bool { return m.caughtUp() || !slices.Equal(before, m.topic.Committed(t, m.db.Name)) })
	}
	t.Logf("the topic ends at %v", m.topic.Ends(t))
	m.requireCopy(want, d)
	m.sluice(0, "doctor")
}

// TestLiveEdges records what PostgreSQL's connector makes of values that no column
// holds, and of a truncate. Without -record, it checks that those still are what was recorded.
func TestLiveEdges(t *testing.T) {
	kafka, prefix, source := testbed.SharedKafka(t), testbed.Unique("cdc"), testbed.StartPostgreSQL(t)
	topic := kafka.NamedTopic(t, prefix+".public.items", 1)
	source.Run(t, "CREATE TABLE items (id int PRIMARY KEY, day date, seen timestamp, coarse timestamp(3), zoned timestamptz); INSERT INTO items (id) VALUES (0);")
	tail := follow(t, topic, topic.Ends(t))
	connector := testbed.StartConnector(t, kafka, source, prefix, nil)
	tail.until(connector, func(*kgo.Record) bool { return true })
	id := 0
	for _, name := range []string{"day", "seen", "coarse", "zoned"} {
		for _, text := range edges {
			id++
			source.Run(t, fmt.Sprintf("INSERT INTO items (id, %s) VALUES (%d, '%s')", name, id, text))
		}
	}
	source.Run(t, "TRUNCATE items; INSERT INTO items (id) VALUES (1000);")
	testbed.Eventually(t, "all changes", func() bool { return topic.Ends(t)[0] == int64(id+3) })
	now := recording{Messages: readAll(t, topic)}
	if *record {
		save(t, "edges", now)
	}
	rows := func(r recording) (all []string) {
		for _, m := range r.Messages {
			var event struct {
				Payload struct{ After json.RawMessage }
			}
			require.NoError(t, json.Unmarshal([]byte(*m.Value), &event))
			all = append(all, string(event.Payload.After))
		}
		return all
	}
	require.Equal(t, rows(readRecording(t, "edges")), rows(now))
}

// tail reads a topic from some offsets on.
type tail struct {
	*testing.T
	client *kgo.Client
}

func follow(t *testing.T, topic *testbed.Topic, from []int64) tail {
	starts := map[int32]kgo.Offset{}
	for partition, offset := range from {
		starts[int32(partition)] = kgo.NewOffset().At(offset)
	}
	return tail{t, testbed.SharedKafka(t).Client(t, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic.Name: starts}))}
}

// until reads on until a record is found. The connector may be far behind, but not silent.
func (f tail) until(connector *testbed.Connector, found func(*kgo.Record) bool) {
	for done := false; !done; {
		connector.Await(f, "a message", func() bool {
			ctx, cancel := context.WithTimeout(f.Context(), time.Second)
			defer cancel()
			records := f.client.PollFetches(ctx).Records()
			done = slices.ContainsFunc(records, found)
			return len(records) > 0
		})
	}
	f.client.Close()
}

func readAll(t *testing.T, topic *testbed.Topic) (messages []message) {
	var total int64
	for _, end := range topic.Ends(t) {
		total += end
	}
	text := func(b []byte) *string {
		if b == nil {
			return nil
		}
		return new(string(b))
	}
	for client := follow(t, topic, make([]int64, topic.Partitions)).client; int64(len(messages)) < total; {
		for _, r := range client.PollFetches(t.Context()).Records() {
			m := message{Partition: r.Partition, TimestampMs: r.Timestamp.UnixMilli(), Key: text(r.Key), Value: text(r.Value)}
			for _, h := range r.Headers {
				m.Headers = append(m.Headers, [2]string{h.Key, string(h.Value)})
			}
			messages = append(messages, m)
		}
	}
	slices.SortStableFunc(messages, func(a, b message) int { return cmp.Compare(a.TimestampMs, b.TimestampMs) })
	return messages
}

func save(t *testing.T, name string, r recording) {
	file, err := os.Create("testdata/" + name + ".json.gz")
	require.NoError(t, err)
	packed, _ := gzip.NewWriterLevel(file, gzip.BestCompression)
	require.NoError(t, json.NewEncoder(packed).Encode(r))
	require.NoError(t, packed.Close())
	require.NoError(t, file.Close())
}
