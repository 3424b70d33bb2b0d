package clickhouse_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"sluice/handler"
	"sluice/infra/clickhouse"
	"sluice/offsets"
	"sluice/tests/testbed"
)

// swapAfter is a swap to the seq after a snapshot's.
func swapAfter(read handler.Snapshot, writeID uint64) handler.Swap {
	seq, after := offsets.Top(read.Rows)
	return handler.Swap{
		After: after, Expires: read.Now.Add(testbed.Patience), Token: fmt.Sprint(seq + 1),
		Rows: []offsets.Row{{Partition: -1, Seq: seq + 1, WriteID: writeID, RowCount: 1, Version: 1, Kind: offsets.KindPipeline, Data: "{}"}},
	}
}

func (r *rig) read() handler.Snapshot {
	r.t.Helper()
	snapshot, err := r.db.Store().Read(r.t.Context())
	require.NoError(r.t, err)
	return snapshot
}

// advance swaps once, and requires that the swap passed.
func (r *rig) advance() {
	r.t.Helper()
	before := r.read()
	seq, _ := offsets.Top(before.Rows)
	require.NoError(r.t, r.db.Store().Swap(r.t.Context(), swapAfter(before, 100+seq)))
	next, writeID := offsets.Top(r.read().Rows)
	require.Equal(r.t, []uint64{seq + 1, 100 + seq}, []uint64{next, writeID})
}

func (r *rig) prepare() *rig {
	r.t.Helper()
	require.NoError(r.t, r.db.Store().Prepare(r.t.Context()))
	return r
}

func TestManyWorkersCreateTheTablesAtOnce(t *testing.T) {
	t.Parallel()
	database := testbed.SharedClickHouse(t).Database(t)
	state := database.Name + " state"
	database.Exec(t, events("n UInt8"))
	defer database.Exec(t, "DROP DATABASE IF EXISTS `"+state+"`")
	var workers errgroup.Group
	for range 8 {
		r := rigOn(t, database, clickhouse.Config{StateDatabase: state})
		require.Empty(t, r.read().Rows)
		workers.Go(func() error { return r.db.Store().Prepare(t.Context()) })
	}
	require.NoError(t, workers.Wait())
	require.Equal(t, []string{"sluice_dead_letters", "sluice_history", "sluice_offsets", "sluice_status"}, database.Strings(t, "SHOW TABLES FROM `"+state+"`"))
}

func TestOfRacingSwapsOnePasses(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.Config{}, events("n UInt8")).prepare()
	// Nothing may hide a second writer. And this column holds each swap between its
	// guard and its commit, so that all of them race.
	r.Exec(t, "SYSTEM STOP MERGES sluice_offsets", "ALTER TABLE sluice_offsets ADD COLUMN slow UInt8 MATERIALIZED sleepEachRow(0.1) + seq")
	const rounds = 5
	for round := range uint64(rounds) {
		read := r.read()
		var racers errgroup.Group
		for racer := range uint64(4) {
			racers.Go(func() error { return r.db.Store().Swap(t.Context(), swapAfter(read, 1+10*round+racer)) })
		}
		require.NoError(t, racers.Wait())
	}
	testbed.RequireSame(t, "the seqs", testbed.Sequence(1, rounds+1), r.Ints(t, "SELECT seq FROM sluice_offsets"))
}

func TestALostRaceCostsNoConnection(t *testing.T) {
	t.Parallel()
	winner := newRig(t, clickhouse.Config{}, events("n UInt8")).prepare()
	winner.Exec(t, "ALTER TABLE sluice_offsets ADD COLUMN slow UInt8 MATERIALIZED sleepEachRow(2) + seq")
	loser := rigOn(t, winner.Database, clickhouse.Config{})
	read := loser.read()
	var running errgroup.Group
	running.Go(func() error { return winner.db.Store().Swap(t.Context(), swapAfter(read, 1)) })
	const swaps = " WHERE current_database = currentDatabase() AND startsWith(query_id, 'sluice-swap-')"
	require.Eventually(t, func() bool { return winner.Int(t, "SELECT count() FROM system.processes"+swaps) > 0 }, testbed.Patience, time.Millisecond)
	for range 3 {
		require.NoError(t, loser.db.Store().Swap(t.Context(), swapAfter(read, 2)))
	}
	require.NoError(t, running.Wait())
	winner.Exec(t, "SYSTEM FLUSH LOGS query_log")
	require.Equal(t, []int64{1}, winner.Ints(t, "SELECT write_id FROM sluice_offsets"))
	require.Equal(t, int64(1), winner.Int(t, "SELECT uniqExact(port) FROM system.query_log"+swaps+" AND exception_code != 0"))
}

func TestAReadShowsAStateThatWentBackOrAway(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.Config{}, events("n UInt8")).prepare()
	r.advance()
	r.Exec(t, "CREATE TABLE backup AS sluice_offsets", "INSERT INTO backup SELECT * FROM sluice_offsets")
	r.advance()
	r.Exec(t, "EXCHANGE TABLES backup AND sluice_offsets")
	require.Equal(t, uint64(1), r.read().Rows[0].Seq)
	r.Exec(t, "DROP TABLE sluice_offsets")
	require.Empty(t, r.read().Rows)
}

func TestATableOfANewerFormatHalts(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.Config{}, events("n UInt8")).prepare()
	r.Exec(t, "ALTER TABLE sluice_dead_letters MODIFY COMMENT 'sluice format 2. Later.'")
	require.Equal(t, offsets.HaltNewerFormat, as[*offsets.Halt](t, r.db.Store().Prepare(t.Context())).Kind)
}

// The sample is never changed: every later build must work on these tables.
func TestTablesOfFormat1(t *testing.T) {
	t.Parallel()
	sample, err := os.ReadFile("testdata/format1.sql")
	require.NoError(t, err)
	r := newRig(t, clickhouse.Config{}, append(strings.Split(strings.TrimSpace(string(sample)), ";\n"), events("n UInt8"))...).prepare()
	r.advance()
	require.NoError(t, r.db.DeadLetters().Write(t.Context(), openFence(), []handler.Letter{{Time: time.Now()}}))
	require.NoError(t, r.db.History().Append(t.Context(), []offsets.Entry{{ID: 3, Time: time.Now()}}))
	require.Equal(t, [][]string{{"1", "3"}}, r.Rows(t, "SELECT (SELECT count() FROM sluice_dead_letters), id FROM sluice_history"))
}

func TestHistoryKeepsAnEntryForItsTTL(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.Config{HistoryTTL: 48 * time.Hour}, events("n UInt8")).prepare()
	now := time.Now().Truncate(time.Millisecond)
	entry := offsets.Entry{
		ID: 1, Kind: offsets.EntryBatch, Time: now, Lane: offsets.Live, Worker: "w'1", Replayed: true, Attempt: 2, Message: "a\\b'); --",
		Ranges: []offsets.Range{{Key: offsets.Key{Topic: "orders", Partition: 3}, Interval: offsets.Interval{Start: 5, End: 9}}},
		Counts: offsets.Counts{Records: 1, Bytes: 2, Rows: 3, Filtered: 4, Rejected: 5, Empty: 6},
		Phases: offsets.Phases{Read: time.Second, Decode: 2 * time.Second, Plan: 3 * time.Second, Write: 500 * time.Millisecond},
	}
	require.NoError(t, r.db.History().Append(t.Context(), []offsets.Entry{entry, {ID: 2, Time: now.Add(-49 * time.Hour)}}))
	r.Exec(t, "OPTIMIZE TABLE sluice_history FINAL")
	require.Equal(t, [][]string{{
		fmt.Sprint(now.UnixMilli()), "1", "batch", "live", "w'1", "[('orders',3,5,9)]", "1", "2", "3", "4", "5", "6", "1", "2", "3", "0.5", "true", "2", entry.Message,
	}}, r.Rows(t, "SELECT toUnixTimestamp64Milli(time), * EXCEPT (pipeline, time, expires) FROM sluice_history"))
}

func TestTheStatusViewShowsTheLatestState(t *testing.T) {
	t.Parallel()
	r := newRig(t, clickhouse.Config{}, events("n UInt8")).prepare()
	partition := func(n int32, next int64) offsets.Partition {
		cursor := offsets.Cursor{Todo: offsets.Intervals{{Start: next, End: offsets.Endless}}, TimestampMs: next * 1000}
		return offsets.Partition{Key: offsets.Key{Topic: "orders", Partition: n}, Cursors: map[string]offsets.Cursor{offsets.Live: cursor}}
	}
	state := &offsets.State{Source: offsets.Source{Target: "db.events"}, Lanes: []offsets.Lane{{Name: offsets.Redrive}, {Name: offsets.Live}}}
	show := func() [][]string {
		state.Seq, state.WriteID = state.Seq+1, state.Seq+1
		rows, err := state.Encode()
		require.NoError(t, err)
		require.NoError(t, r.db.Store().Swap(t.Context(), handler.Swap{After: state.Seq - 1, Expires: time.Now().Add(time.Hour), Rows: rows}))
		return r.Rows(t, "SELECT * EXCEPT (pipeline, updated_at) FROM sluice_status WHERE pipeline = currentDatabase()")
	}
	state.Partitions, state.Pending = []offsets.Partition{partition(0, 0), partition(1, 5)}, []offsets.Batch{{ID: 1}}
	require.Equal(t, [][]string{
		{"orders", "0", "0", "active", "", "", `\N`, "1", "db.events"}, {"orders", "1", "5", "active", "", "", "1970-01-01 00:00:05.000", "1", "db.events"},
	}, show())
	state.Partitions, state.Pending, state.Paused = state.Partitions[:1], nil, true
	require.Equal(t, [][]string{{"orders", "0", "0", "paused", "", "", `\N`, "0", "db.events"}}, show())
	state.Lanes[1].Halt = &offsets.Halt{Kind: offsets.HaltDoubt, Message: "why"}
	require.Equal(t, [][]string{{"orders", "0", "0", "halted", "doubt", "why", `\N`, "0", "db.events"}}, show())
}
