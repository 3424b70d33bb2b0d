package main

import (
	"fmt"
	"slices"
	"time"

	"sluice/tests/testbed"
)

// chore is one time that an operator worked on a pipeline's tables.
type chore struct {
	pipeline *pipeline
	ended    time.Time
}

const (
	refillTable = "a table is emptied and refilled"
	swapTable   = "a table is swapped for its copy"
)

// chores are the faults that are ordinary work on a table. Those that are aimed find a batch in hand.
func chores() []fault {
	return []fault{
		{"an ALTER of a table", 4, false, alter},
		{"an ALTER of a table between two steps", 3, true, alter},
		{refillTable, 2, true, func(s strike) { s.replace(refill) }},
		{swapTable, 2, true, func(s strike) { s.replace(swap) }},
	}
}

// pick chooses by the strike's length.
func pick[T any](s strike, among []T) T { return among[int(s.length*1e6)%len(among)] }

// alter changes a table while its workers run.
func alter(s strike) {
	s.serversUp.Lock()
	defer s.serversUp.Unlock()
	// Their numbers share no factor, so that every table meets every change.
	changes := []string{
		"ADD COLUMN IF NOT EXISTS note String", "DROP COLUMN IF EXISTS note", "MODIFY COMMENT 'altered'",
		"MODIFY SETTING non_replicated_deduplication_window = 20000", "MODIFY SETTING non_replicated_deduplication_window = 10000",
	}
	statement := "ALTER TABLE " + pick(s, s.worker.pipeline.tables()) + " " + pick(s, changes)
	for shard := range s.databases {
		s.shard = shard
		s.work(statement)
	}
}

func refill(table string) []string {
	return []string{"TRUNCATE TABLE " + table, "ALTER TABLE " + table + " ATTACH PARTITION ALL FROM spare"}
}

func swap(table string) []string { return []string{"EXCHANGE TABLES " + table + " AND spare"} }

// replace puts a copy of a table's rows in their place. Rows that came during the copying would be lost by the
// operator, so the pipeline's workers are killed first, with whatever they have in hand.
func (s strike) replace(how func(table string) []string) {
	p := s.worker.pipeline
	p.operator.Lock()
	defer p.operator.Unlock()
	s.serversUp.Lock()
	defer s.serversUp.Unlock()
	s.killWorkers(p)
	table := pick(s, p.tables())
	s.work(slices.Concat(
		[]string{"CREATE TABLE spare AS " + table, "ALTER TABLE spare ATTACH PARTITION ALL FROM " + table},
		how(table), []string{"DROP TABLE spare SYNC"})...)
}

// work runs an operator's statements on the strike's shard.
func (s strike) work(statements ...string) {
	s.worker.note(fmt.Sprint(statements))
	s.databases[s.shard].Exec(s.t, statements...)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.chores = append(s.chores, chore{s.worker.pipeline, time.Now()})
}

// killWorkers returns once a pipeline has no worker, and no insert open. The caller holds its operator, and serversUp.
func (w *world) killWorkers(p *pipeline) {
	for _, worker := range p.workers {
		worker.kill()
		worker.eachProxy((*testbed.Proxy).Cut)
	}
	testbed.Eventually(w.t, "the server to end the inserts into "+p.table, func() bool {
		return w.sumOnShards("SELECT count() FROM system.processes WHERE query_kind = 'Insert' AND position(query, '"+p.table+"')") == 0
	})
}
