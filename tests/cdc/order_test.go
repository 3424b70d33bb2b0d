package cdc_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/tests/testbed"
)

func TestTheLaterChangeWins(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"UInt64", "UInt256"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			m := newTopic(t, 2)
			m.create(version, "ORDER BY id")
			m.emit(
				event{op: "r", id: 4, row: `"n":1`, lsn: 50},
				event{op: "r", id: 6, row: `"n":1`, lsn: 50},
				event{op: "c", id: 1, row: `"n":1`, commit: 90, lsn: 100},
				event{op: "c", id: 2, row: `"n":1`, commit: 100, lsn: 110},
				event{op: "u", id: 2, row: `"n":2`, commit: 110, lsn: 120},
				event{op: "c", id: 3, row: `"n":1`, commit: 120, lsn: 130},
				event{op: "c", id: 5, row: `"n":1`, commit: 130, lsn: 140},
			)
			m.load()
			m.emit(
				// The key has moved to an added partition, whose offsets are lower.
				event{op: "u", id: 1, row: `"n":2`, commit: 140, lsn: 150, partition: 1},
				// A connector that was restarted sends an old change again.
				event{op: "c", id: 2, row: `"n":1`, commit: 100, lsn: 110, sent: 155},
				// An incremental snapshot has no lsn. A transaction that began before it ends after it.
				event{op: "r", id: 3, row: `"n":2`, commit: 150, lsn: 170},
				event{op: "r", id: 4, row: `"n":1`, commit: 150, lsn: 170},
				event{op: "u", id: 4, row: `"n":2`, commit: 175, lsn: 160, sent: 180, partition: 1},
				// A second snapshot brings what happened while the connector was away.
				event{op: "r", id: 5, row: `"n":2`, lsn: 300},
				event{op: "r", id: 6, row: `"n":1`, lsn: 300},
			)
			m.load()
			want := []string{"1 2", "2 2", "3 2", "4 2", "5 2", "6 1"}
			if version == "UInt256" {
				// The first transaction after a snapshot may have begun before it.
				m.emit(event{op: "u", id: 6, row: `"n":2`, lsn: 290, sent: 310})
				m.load()
				want[5] = "6 2"
			}
			require.Equal(t, want, m.rows())
		})
	}
}

func TestALargeValueIsKeptOrItsMessageRejected(t *testing.T) {
	t.Parallel()
	m := newTopic(t, 1)
	m.create("UInt256", "ORDER BY id")
	m.emit(
		event{op: "c", id: 1, row: `"n":1,"body":"first"`, commit: 1, lsn: 10},
		event{op: "u", id: 1, row: `"n":2,` + unchanged, commit: 10, lsn: 20},
		event{op: "c", id: 2, row: `"n":1,"body":"second"`, commit: 20, lsn: 30},
	)
	m.load()
	m.emit(
		event{op: "u", id: 2, row: `"n":2,` + unchanged, commit: 30, lsn: 40},
		event{op: "u", id: 3, row: `"n":2,` + unchanged, commit: 40, lsn: 50},
	)
	m.load()
	require.Equal(t, []string{"1 2 first", "2 2 second"}, m.rows())
	require.Contains(t, m.db.Value(t, "SELECT reason FROM sluice_dead_letters FINAL"), "no earlier row of its key has it")

	m.emit(event{op: "c", id: 3, row: `"n":1,"body":"third"`, commit: 1, lsn: 5})
	m.load()
	m.sluice(0, "redrive")
	require.Equal(t, []string{"1 2 first", "2 2 second", "3 2 third"}, m.rows())
}

// A key is changed, and then used again in an added partition, which is loaded first. A merge
// takes the row that had the large value.
func TestAnAddedPartitionThatOvertakesAChangeOfKeyLeavesItsLargeValue(t *testing.T) {
	t.Parallel()
	const backlog = 100
	m := newTopic(t, 2)
	m.create("UInt256", "ORDER BY id")
	m.emit(event{op: "c", id: 1, row: `"n":1,"body":"first"`, commit: 1, lsn: 10})
	m.load()
	for n := range int64(backlog) {
		m.emit(event{op: "u", id: 9, row: `"body":"` + strings.Repeat("x", 1000) + `"`, commit: 10 + n, lsn: 11 + n})
	}
	m.emit(
		event{op: "d", id: 1, commit: 190, lsn: 200, headers: [][2]string{{"__debezium.newkey", `{"id":2}`}}},
		event{op: "c", id: 2, row: `"n":1,` + unchanged, commit: 190, lsn: 200, headers: [][2]string{{"__debezium.oldkey", `{"id":1}`}}},
		event{op: "d", id: 9, commit: 200, lsn: 210},
		event{op: "c", id: 1, row: `"n":2,"body":"second"`, commit: 210, lsn: 9000, partition: 1},
	)

	slow := testbed.StartSluice(t, m.settings.With(testbed.Settings{"BATCH_ROWS": "2", "RATE_LIMIT": "4", "RDKAFKA_MAX_PARTITION_FETCH_BYTES": "1000"}), "run")
	slow.Await(t, "the added partition", func() bool { return m.db.Int(t, "SELECT count() FROM items WHERE body = 'second'") > 0 })
	require.Zero(t, slow.Stop(t).Code)
	require.Less(t, m.topic.Committed(t, m.settings["KAFKA_GROUP"])[0], int64(backlog), "the change of key must still be to come")
	m.db.Exec(t, "OPTIMIZE TABLE items FINAL")
	m.load()
	require.Equal(t, []string{"1 2 second", "2 1 first"}, m.rows())
	require.Zero(t, m.db.Int(t, "SELECT count() FROM sluice_dead_letters"))
}

// The first try's rows have replaced all that its values came from, and the second has a new token.
func TestABatchThatIsSentAgainGivesTheSameLargeValues(t *testing.T) {
	t.Parallel()
	m := newTopic(t, 1)
	m.create("UInt256", "ORDER BY id")
	m.emit(event{op: "c", id: 1, row: `"body":"one"`, commit: 1, lsn: 10}, event{op: "c", id: 2, row: `"body":"two"`, commit: 10, lsn: 20})
	m.load()
	m.emit(
		event{op: "u", id: 1, row: `"n":1,` + unchanged, commit: 20, lsn: 30},
		event{op: "u", id: 1, row: `"n":2,` + unchanged, commit: 30, lsn: 40},
		event{op: "u", id: 2, row: `"n":1,` + unchanged, commit: 40, lsn: 50},
		event{op: "d", id: 2, commit: 50, lsn: 60},
	)
	m.load()
	m.db.Exec(t, "OPTIMIZE TABLE items FINAL", "SYSTEM STOP MERGES items")
	m.topic.Trim(t, 0, 2)
	m.sluice(0, "reset", "--to", "earliest", "--yes")
	m.load()
	require.Equal(t, []string{"1 2 one"}, m.rows())
	require.Equal(t, []string{"one", "one"}, m.db.Strings(t, "SELECT body FROM items WHERE id = 1"))
	require.Zero(t, m.db.Int(t, "SELECT count() FROM sluice_dead_letters"))
}

func TestKeysUnderWhichAChangeWouldMissItsRowAreRefused(t *testing.T) {
	t.Parallel()
	for keys, want := range map[string]string{
		"ORDER BY (day, id)":                     "rests on day, which is not in the messages' key (id)",
		"PARTITION BY toYYYYMM(day) ORDER BY id": "the partition key of",
		"ORDER BY tuple(n)":                      "lacks id of the messages' key",
	} {
		t.Run(keys, func(t *testing.T) {
			t.Parallel()
			m := newTopic(t, 1)
			m.create("UInt256", keys)
			// The topic is empty at first, and cannot tell.
			worker := testbed.StartSluice(t, m.settings, "run")
			worker.Await(t, "the state", func() bool {
				count, _ := m.db.Try("SELECT count() > 0 FROM sluice_offsets")
				return count == "1\n"
			})
			m.emit(event{op: "c", id: 1, row: `"n":1,"day":22000`, lsn: 10})
			result := worker.Wait(t)
			require.Equal(t, 2, result.Code)
			require.Contains(t, result.Stderr, want)
			require.Empty(t, m.rows())
			require.Contains(t, m.sluice(2, "doctor", "--json").Stdout, want)
		})
	}
}

func TestATableThatMayDifferFromItsSourceGetsWarnings(t *testing.T) {
	t.Parallel()
	m := newTopic(t, 1)
	m.db.Exec(t, "CREATE TABLE items (id Int64, _version UInt256) ENGINE = ReplacingMergeTree(_version) ORDER BY intDiv(id, 10) SETTINGS non_replicated_deduplication_window = 1000")
	m.emit(event{op: "c", id: 1, lsn: 10})
	report := m.sluice(0, "doctor", "--json").Stdout
	require.Contains(t, report, "only inside an expression")
	require.Contains(t, report, "has no column for _deleted or _op")
	require.NotContains(t, report, "every change finds its row")
}

// shards is a mirror whose table is on two servers.
func shards(t *testing.T, other *testbed.ClickHouse, keys string) (first, second *mirror) {
	first = newTopic(t, 1)
	second = &mirror{T: t, db: other.NamedDatabase(t, first.db.Name)}
	first.settings = first.settings.With(testbed.Settings{"SHARDS": first.db.Server.Addr + ";" + other.Addr, "BATCH_ROWS": "2", "NEW_COLUMNS": ""})
	first.create("UInt64", keys)
	second.create("UInt64", keys)
	return first, second
}

func TestSharding(t *testing.T) {
	t.Parallel()
	other := testbed.StartClickHouse(t, testbed.ClickHouseOptions{})
	changes := func(n string, lsn int64) (events []event) {
		for id := range 2 {
			events = append(events, event{op: "u", id: id, row: `"day":22000,"n":` + n, commit: 1, lsn: lsn + int64(id)})
		}
		return events
	}
	t.Run("a new pipeline keeps a key's versions together", func(t *testing.T) {
		t.Parallel()
		m, second := shards(t, other, "ORDER BY (id)")
		m.emit(append(changes("1", 10), changes("2", 20)...)...)
		m.load()
		require.ElementsMatch(t, []string{"0 2", "1 2"}, append(m.rows(), second.rows()...))
		m.settings["SHARD_KEY"] = "n"
		require.Contains(t, m.sluice(2, "doctor", "--json").Stdout, "the shard key of")
		m.settings = m.settings.With(testbed.Settings{"ENVELOPE": "", "SHARD_KEY": "day", "SHARD_POLICY": "stripe,1"})
		report := m.sluice(2, "doctor", "--json").Stdout
		require.Contains(t, report, "leaves 1 of 2 shards empty")
		require.Contains(t, report, "which is not in its sorting key")
	})
	t.Run("one that the release began keeps its routing and its versions", func(t *testing.T) {
		t.Parallel()
		m, second := shards(t, other, "ORDER BY (id, day)")
		m.emit(changes("1", 10)...)
		m.loadAsRelease()
		m.emit(changes("2", 20)...)
		log := m.load()
		require.Equal(t, []string{"0 1", "1 1"}, m.rows())
		require.Equal(t, []string{"0 2", "1 2"}, second.rows())
		require.Equal(t, []int64{2, 3}, second.db.Ints(t, "SELECT _version FROM items ORDER BY id"))
		report := m.sluice(0, "doctor", "--json").Stdout
		for _, warning := range []string{"go to its shards by offset", "rests on day", "it holds the offset"} {
			require.Contains(t, log, warning)
			require.Contains(t, report, warning)
		}
	})
}

// The release's workers erase the fields that they do not know.
func TestAPipelineKeepsItsRulesThroughTheReleasesSwaps(t *testing.T) {
	t.Parallel()
	m := newTopic(t, 1)
	m.create("UInt64", "ORDER BY id")
	m.emit(event{op: "c", id: 1, commit: 1, lsn: 100})
	m.load()
	m.emit(event{op: "c", id: 2, commit: 1, lsn: 200})
	m.loadAsRelease()
	m.emit(event{op: "c", id: 3, commit: 1, lsn: 300})
	m.load()
	require.Equal(t, []int64{100, 1, 300}, m.db.Ints(t, "SELECT _version FROM items ORDER BY id"))
}

func (m *mirror) loadAsRelease() {
	cmd := testbed.SluiceCommand(m, m.settings.With(nil), "run")
	cmd.Path = testbed.ReleaseBinary(m)
	worker := testbed.StartProcess(m, cmd)
	worker.Await(m, "the topic to be loaded", m.caughtUp)
	require.Zero(m, worker.Stop(m).Code)
}
