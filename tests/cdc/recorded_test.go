package cdc_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

// recordedPartitions is how many a recorded topic came to have.
const recordedPartitions = 5

func (m *mirror) send(messages ...message) {
	var records []*testbed.Record
	bytes := func(text *string) []byte {
		if text == nil {
			return nil
		}
		return []byte(*text)
	}
	for _, msg := range messages {
		r := &testbed.Record{Partition: msg.Partition, Timestamp: time.UnixMilli(msg.TimestampMs), Key: bytes(msg.Key), Value: bytes(msg.Value)}
		for _, h := range msg.Headers {
			r.Headers = append(r.Headers, testbed.Header{Key: h[0], Value: []byte(h[1])})
		}
		records = append(records, r)
	}
	m.topic.Produce(m, records...)
}

// anyTimestamp has a topic take the recorded ones, whatever this machine's clock says.
const anyTimestamp = "message.timestamp.after.max.ms=9223372036854775807"

func newTopic(t *testing.T, partitions int) *mirror {
	return newMirror(t, testbed.SharedKafka(t).Topic(t, partitions, anyTimestamp))
}

func (msg message) has(text string) bool {
	return msg.Value != nil && strings.Contains(*msg.Value, text)
}

// Each recording has a snapshot, changes from two sessions, two kills of the connector,
// added partitions, an added column and an incremental snapshot.
func TestARecordedDatabaseIsCopied(t *testing.T) {
	t.Parallel()
	for _, d := range []dialect{postgres, mysql, mongo} {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			r, m := readRecording(t, d.name), newTopic(t, recordedPartitions)
			require.True(t, slices.ContainsFunc(r.Messages, func(msg message) bool { return msg.has(`"snapshot":"incremental"`) }))
			// The table is made before the source has its last column.
			cut := slices.IndexFunc(r.Messages, func(msg message) bool { return msg.has("later") })
			m.send(r.Messages[:cut]...)
			m.load()
			m.send(r.Messages[cut:]...)
			m.load()
			m.requireCopy(r.Source, d)
			require.Contains(t, m.sluice(0, "doctor", "--json").Stdout, "so every change finds its row")
		})
	}
}

// Small batches load the partitions out of step, so a large value is often still in one
// that lags. Loading all again must then change nothing.
func TestLargeValuesAreFoundInAnyOrderOfLoading(t *testing.T) {
	t.Parallel()
	r, m := readRecording(t, postgres.name), newTopic(t, recordedPartitions)
	m.send(r.Messages...)
	m.settings["BATCH_ROWS"] = "40"
	m.load()
	m.requireCopy(r.Source, postgres)
	m.db.Exec(t, "OPTIMIZE TABLE items FINAL")
	m.sluice(0, "reset", "--to", "earliest", "--yes")
	m.settings["BATCH_ROWS"] = "150"
	m.load()
	m.requireCopy(r.Source, postgres)
}

func TestWorkersThatStartAtOnceMakeOneTableOnEveryShard(t *testing.T) {
	t.Parallel()
	r, m := readRecording(t, postgres.name), newTopic(t, recordedPartitions)
	other := testbed.StartClickHouse(t, testbed.ClickHouseOptions{})
	m.settings = m.settings.With(testbed.Settings{"SHARDS": m.db.Server.Addr + ";" + other.Addr, "TOPICS": "^" + m.topic.Name + ".*"})
	second := other.NamedDatabase(t, m.db.Name)
	// The topic is empty when they start.
	workers := []*testbed.Process{testbed.StartSluice(t, m.settings, "run"), testbed.StartSluice(t, m.settings, "run"), testbed.StartSluice(t, m.settings, "run")}
	workers[0].AwaitLog(t, "once the topics have a message")
	m.send(r.Messages...)
	workers[0].Await(t, "the topic to be loaded", m.caughtUp)
	for _, worker := range workers {
		require.Zero(t, worker.Stop(t).Code)
	}
	const definition = "SHOW CREATE TABLE items"
	require.Equal(t, m.db.Value(t, definition), second.Value(t, definition))
	require.Contains(t, m.db.Value(t, definition), "ORDER BY (region, id, _topic)")
	copied, rest := m.copied(postgres.key, postgres.finalColumns()), (&mirror{T: t, db: second}).copied(postgres.key, postgres.finalColumns())
	require.NotEmpty(t, copied)
	require.NotEmpty(t, rest)
	for key, row := range rest {
		require.NotContains(t, copied, key)
		copied[key] = row
	}
	require.Equal(t, r.Source, copied)
	m.sluice(0, "doctor")
}

// withoutSchemas is what the converter writes when it is told to leave those out.
func withoutSchemas(t *testing.T, messages []message) (bare []message) {
	payload := func(text *string) *string {
		if text == nil {
			return nil
		}
		var envelope struct{ Payload json.RawMessage }
		require.NoError(t, json.Unmarshal([]byte(*text), &envelope))
		return new(string(envelope.Payload))
	}
	for _, msg := range messages {
		msg.Key, msg.Value = payload(msg.Key), payload(msg.Value)
		bare = append(bare, msg)
	}
	return bare
}

func TestFarTimesAndThoseNear1970AreRightOrRejected(t *testing.T) {
	t.Parallel()
	recorded := readRecording(t, "edges").Messages
	// The year 20000 in milliseconds is 1988 in microseconds, which only a unit can tell.
	told := slices.DeleteFunc(withoutSchemas(t, recorded), func(msg message) bool { return msg.has(`"coarse":568971820800000,`) })
	for name, c := range map[string]struct {
		messages []message
		units    string
		// loaded has, for each column, the edges that it must hold.
		loaded [4][]int
	}{
		"with schemas":    {recorded, "", [4][]int{{0, 1, 2, 3, 4, 5, 6}, {0, 1, 2, 3, 4, 5, 6}, {0, 1, 2, 3, 4, 5, 6}, {0, 1, 2, 3, 4, 5, 6}}},
		"without schemas": {told, "", [4][]int{{0, 1, 2, 3, 4, 5, 6}, {0, 1, 6}, {0, 1, 6}, {0, 1, 2, 3, 4, 5, 6}}},
		"with units":      {withoutSchemas(t, recorded), "seen=us,coarse=ms", [4][]int{{0, 1, 2, 3, 4, 5, 6}, {0, 1, 2, 3, 4, 5, 6}, {0, 1, 2, 3, 4, 5, 6}, {0, 1, 2, 3, 4, 5, 6}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newTopic(t, 1)
			m.db.Exec(t, `CREATE TABLE items (id Int32, day Nullable(Date32), seen Nullable(DateTime64(6, 'Asia/Tokyo')), coarse Nullable(DateTime64(3, 'America/Lima')),
				zoned Nullable(DateTime64(6, 'UTC')), _version UInt256, _deleted UInt8) ENGINE = ReplacingMergeTree(_version, _deleted) ORDER BY id
				SETTINGS non_replicated_deduplication_window = 1000`)
			m.settings = m.settings.With(testbed.Settings{"CREATE_TABLE": "", "TIME_UNIT": c.units, "MAX_REJECT_SHARE": "1"})
			m.send(c.messages...)
			m.load()
			for i, column := range []string{"day", "seen", "coarse", "zoned"} {
				var want []string
				for _, edge := range c.loaded[i] {
					at, err := time.Parse(time.DateTime, edges[edge])
					require.NoError(t, err)
					want = append(want, fmt.Sprint(i*len(edges)+edge+1, " ", at.Format([]string{time.DateOnly, micros, millis, micros}[i])))
				}
				require.Equal(t, want, m.db.Strings(t, fmt.Sprintf("SELECT concat(toString(id), ' ', toString(%s)) FROM items WHERE %[1]s IS NOT NULL ORDER BY id", column)))
			}
			require.Equal(t, int64(len(c.messages)), m.db.Int(t, "SELECT (SELECT count() FROM items) + (SELECT count() FROM sluice_dead_letters)"))
		})
	}
}

func TestATruncateIsShownWithWhatToDo(t *testing.T) {
	t.Parallel()
	m := newTopic(t, 1)
	messages := readRecording(t, "edges").Messages
	m.send(slices.Concat(messages[:3], messages[len(messages)-2:])...)
	log := m.load()
	status := m.sluice(0, "status").Stdout
	require.Contains(t, log, "truncated")
	require.Contains(t, status, "truncated")
	_, condition, found := strings.Cut(strings.Join(strings.Fields(status), " "), "WHERE ")
	require.True(t, found, status)
	condition = condition[:strings.Index(condition, ")")+1]
	require.Contains(t, log, condition)
	m.db.Exec(t, "DELETE FROM items WHERE "+condition)
	require.Equal(t, []int64{1000}, m.db.Ints(t, "SELECT id FROM items FINAL"))
	m.sluice(0, "dead-letters", "--discard", "--yes")
	require.NotContains(t, m.sluice(0, "status").Stdout, "truncated")
}

// event is a change in the form of PostgreSQL's connector, without schemas.
type event struct {
	op        string
	id        int
	row       string
	partition int32
	// commit and lsn are the sequence, where 0 is null. Sent is in milliseconds.
	commit, lsn, sent int64
	headers           [][2]string
}

const unchanged = `"body":"__debezium_unavailable_value"`

func (m *mirror) emit(events ...event) {
	for _, e := range events {
		side, lsn, commit := "after", fmt.Sprint(e.lsn), fmt.Sprintf(`\"%d\"`, e.commit)
		if e.commit == 0 {
			commit = "null"
		}
		if e.op == "d" {
			side = "before"
		} else if e.op == "r" && e.commit > 0 {
			lsn = "null"
		}
		sent := 1_800_000_000_000 + cmp.Or(e.sent, e.lsn)
		m.send(message{Partition: e.partition, TimestampMs: sent, Headers: e.headers, Key: new(fmt.Sprintf(`{"id":%d}`, e.id)), Value: new(fmt.Sprintf(
			`{%q:{"id":%d%s},"source":{"connector":"postgresql","lsn":%s,"sequence":"[%s,\"%d\"]"},"op":%q,"ts_ms":%d}`,
			side, e.id, strings.TrimSuffix(","+e.row, ","), lsn, commit, e.lsn, e.op, sent))})
	}
}

func (m *mirror) create(version, keys string) {
	delete(m.settings, "CREATE_TABLE")
	m.db.Exec(m, "CREATE TABLE items (id Int64, n Int32, body String, day Date, _partition Int32, _version "+version+", _deleted UInt8) "+
		"ENGINE = ReplacingMergeTree(_version, _deleted) "+keys+" SETTINGS non_replicated_deduplication_window = 1000")
}

func (m *mirror) rows() []string {
	return m.db.Strings(m, "SELECT trim(concat(toString(id), ' ', toString(n), ' ', body)) FROM items FINAL ORDER BY id")
}

func TestOneDefinitionCopiesEveryTableOfADatabase(t *testing.T) {
	t.Parallel()
	kafka, prefix := testbed.SharedKafka(t), testbed.Unique("shop")
	people := newMirror(t, kafka.NamedTopic(t, prefix+".public.people", 1, anyTimestamp))
	items := &mirror{T: t, topic: kafka.NamedTopic(t, prefix+".public.items", 1, anyTimestamp), db: people.db}
	people.emit(event{op: "c", id: 1, row: `"name":"ash"`, commit: 1, lsn: 10})
	items.emit(event{op: "c", id: 2, row: `"n":1,"body":"elm"`, commit: 10, lsn: 20})
	config := filepath.Join(t.TempDir(), "pipelines.yaml")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, "version: 1\npipelines:\n  %s: {topics: '^%[1]s\\.public\\.(.+)$', table: '%s.{1}', envelope: debezium, create_table: true}\n",
		prefix, people.db.Name), 0o600))
	worker := testbed.StartSluice(t, testbed.Settings{"KAFKA_BROKERS": kafka.Addr, "CLICKHOUSE_DSN": people.db.DSN(), "CONFIG": config, "BATCH_INTERVAL": "100ms"}, "run")
	worker.Await(t, "both copies", func() bool {
		both, _ := people.db.Try("SELECT name, body FROM people FINAL, items FINAL")
		return both == "ash\telm\n"
	})
	require.Equal(t, []string{"id", "id"}, people.db.Strings(t, "SELECT trimBoth(sorting_key, '()') FROM system.tables WHERE database = currentDatabase() AND name IN ('people', 'items')"))
}
