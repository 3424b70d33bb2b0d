package main

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"sluice/tests/testbed"
)

// startReplicas gives each shard true replicas, on one Keeper. The first of each stands for its shard.
func (w *world) startReplicas() {
	w.keeper = testbed.StartKeeper(w.t)
	for i := range w.shards {
		shard := w.keeper.StartShard(w.t, strconv.Itoa(i+1), w.replicas, testbed.ClickHouseOptions{})
		copies := shard.Database(w.t, "chaos", replicated(schema())...)
		w.servers, w.copies, w.databases = append(w.servers, shard), append(w.copies, copies), append(w.databases, copies[0])
	}
}

// replicated makes the tables of a schema replicated, and has each row say when it landed.
func replicated(statements []string) []string {
	table := regexp.MustCompile(`^CREATE TABLE (\w+) \((.*)\) ENGINE = (\w+)`)
	for i, sql := range statements {
		if m := table.FindStringSubmatch(sql); m != nil {
			sql = fmt.Sprintf("CREATE TABLE %s (%s, landed DateTime64(3) MATERIALIZED now64(3)) ENGINE = %s", m[1], m[2], testbed.ReplicatedEngine(m[3], m[1])) + sql[len(m[0]):]
			statements[i] = strings.Replace(sql, "non_replicated_deduplication_window = 10000", "replicated_deduplication_window_seconds = 604800", 1)
		}
	}
	return statements
}

// addresses gives a shard's servers, as its workers know them. One without replicas has two addresses, if there are several shards.
func (w *world) addresses(shard int) []string {
	if w.keeper != nil {
		return w.copies[shard].Addrs()
	}
	return slices.Repeat([]string{w.databases[shard].Server.Addr}, min(w.shards, 2))
}

func replicaFaults() []fault {
	return []fault{
		{"a replica that is down for a while", 4, false, outage(killReplica)},
		{"a replica that is killed between two steps, and is down for a while", 4, true, outage(killReplica)},
		{"a replica of every shard that is down for a while", 2, false, outage(killZone)},
		{"SIGSTOP of a replica", 3, false, outage(freezeReplica)},
		{"a replica that is cut off from Keeper", 3, false, outage(cutOffReplica)},
		{"an expired session with Keeper", 3, false, outage(expireSession)},
		{"SIGKILL of Keeper", 1, false, outage(killKeeper)},
		{"a lost reply from Keeper to a commit", 6, false, loseKeepersReply},
		{"a replica that lags", 5, false, lag},
		{"a failing address of a replica", 5, false, failAddress},
	}
}

// outage takes servers down, one spell at a time. begin returns what ends it, or nil if it is over.
// Half of the spells outlast a session with Keeper.
func outage(begin func(strike) (end func())) func(strike) {
	return func(s strike) {
		defer s.awaitTurn()()
		if end := begin(s); end != nil {
			time.Sleep(s.upTo(s.upTo(4 * session)))
			end()
		}
		s.noteKill()
	}
}

func (s strike) replica() *testbed.Replica { return s.servers[s.shard][s.address] }

func killReplica(s strike) func() {
	s.replica().Kill(s.t)
	return func() { s.replica().Start(s.t) }
}

func killZone(s strike) func() {
	for _, shard := range s.servers {
		shard[s.address].Kill(s.t)
	}
	return func() {
		for _, shard := range s.servers {
			shard[s.address].Start(s.t)
		}
	}
}

func freezeReplica(s strike) func() {
	s.replica().Freeze(s.t)
	return func() { s.replica().Thaw(s.t) }
}

func cutOffReplica(s strike) func() {
	s.replica().ToKeeper.Refuse()
	return s.replica().ToKeeper.Restore
}

// expireSession holds a replica's traffic until Keeper has given up on it, and then delivers it.
func expireSession(s strike) func() {
	s.replica().ToKeeper.Stall()
	time.Sleep(s.keeper.SessionTimeout + time.Second)
	s.replica().ToKeeper.Restore()
	return nil
}

func killKeeper(s strike) func() {
	s.keeper.Kill(s.t)
	s.keeper.Start(s.t)
	return nil
}

// loseKeepersReply lets Keeper take a part, and holds its reply for up to twice the deadline before it is lost.
func loseKeepersReply(s strike) {
	table := []string{s.worker.pipeline.table, "copies", "sluice_offsets"}[int(s.length*1000)%3]
	s.replica().ToKeeper.Set(testbed.Trap{
		Pattern: "/" + table + "/log/log-", At: testbed.BeforeReply, Do: func() { time.Sleep(s.upTo(2 * s.deadline)) },
	})
}

// lag fails on a replica that is down, which forgets it anyway.
func lag(s strike) {
	db := s.copies[s.shard][s.address]
	_, _ = db.Try("SYSTEM STOP FETCHES")
	time.Sleep(s.upTo(4 * session))
	testbed.Eventually(s.t, "a replica to fetch again", func() bool {
		_, err := db.Try("SYSTEM START FETCHES")
		return err == nil
	})
}

// awaitAlike waits until the replicas of each shard have the same rows. A replica shows a part that
// Keeper never took until it checks it, five minutes later. Restarting the table has it check at once.
func (w *world) awaitAlike() {
	for i, copies := range w.copies {
		for j, db := range copies {
			w.servers[i][j].ToKeeper.Disarm()
			w.servers[i][j].AwaitActive(w.t)
			for _, table := range db.Strings(w.t, "SELECT table FROM system.replicas WHERE parts_to_check > 0") {
				w.t.Logf("  %s on %s had a part to check", table, db.Server.Addr)
				db.Exec(w.t, "SYSTEM RESTART REPLICA "+table)
			}
		}
		copies.Sync(w.t, copies[0].Strings(w.t, "SELECT table FROM system.replicas")...)
	}
}

// verifyReplicas compares every replica but the first, which was compared already, and reports the longest pause.
func (w *world) verifyReplicas(good, bad []int64) {
	for replica := 1; replica < w.replicas; replica++ {
		for i, copies := range w.copies {
			w.databases[i] = copies[replica]
		}
		w.t.Logf("replica %d:", replica+1)
		for _, p := range w.pipelines {
			w.verifyTables(p, good, bad)
		}
	}
	for _, p := range w.pipelines {
		times := w.onShards("SELECT DISTINCT toUnixTimestamp64Milli(landed) FROM " + p.table)
		slices.Sort(times)
		var longest, end int64
		for i := 1; i < len(times); i++ {
			if gap := times[i] - times[i-1]; gap > longest {
				longest, end = gap, times[i]
			}
		}
		w.t.Logf("%s: the longest pause between two inserts was %s, until %s", p.table,
			time.Duration(longest)*time.Millisecond, time.UnixMilli(end).UTC().Format(time.TimeOnly))
	}
}
