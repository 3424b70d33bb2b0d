package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	json "github.com/goccy/go-json"

	"sluice/handler"
	"sluice/offsets"
	"sluice/tests/testbed"
)

// halt is one time that a pipeline needed a person.
type halt struct {
	pipeline *pipeline
	handler.Trouble
	// kill is the index of the kill of ClickHouse that the batch was pending across, or -1.
	kill int
	// found says how many of the batch's rows each table held.
	found string
}

// answerHalt does what the person on call would. It stops the workers, so that none finishes the batch behind its
// back. For a doubt it deletes what has landed of the batch, and has all of it sent again.
func (w *world) answerHalt(p *pipeline) {
	p.operator.Lock()
	defer p.operator.Unlock()
	w.serversUp.Lock()
	defer w.serversUp.Unlock()
	w.brokerUp.Lock()
	defer w.brokerUp.Unlock()
	if len(w.troubles(p)) == 0 {
		return // It was answered for another worker.
	}
	for _, worker := range p.workers {
		worker.kill()
		worker.eachProxy((*testbed.Proxy).Cut)
	}
	time.Sleep(deadline) // By then the server has ended whatever was open.

	for _, trouble := range w.troubles(p) {
		h := halt{pipeline: p, Trouble: trouble}
		remedy := "--replay"
		switch batch := batchOf(trouble.Message); offsets.HaltKind(trouble.Kind) {
		case offsets.HaltDoubt:
			h.kill, h.found = w.killDuring(p, batch), w.deleteBatch(p, batch)
		case offsets.HaltTooHeavy:
			remedy = "--deadline=" + (4 * deadline).String()
		default:
			w.t.Fatalf("%s halted, and no fault should cause that: %s", p.table, trouble.Message)
		}
		if result := testbed.RunSluice(quiet{w.t}, p.settings, "resolve", remedy, "--yes"); result.Code != 0 {
			w.t.Fatalf("sluice resolve %s: exit code %d: %s", remedy, result.Code, result.Stderr)
		}
		w.mu.Lock()
		w.halts = append(w.halts, h)
		w.mu.Unlock()
	}
}

// batchOf gives the id of the batch that a halt's message is about, or nothing.
func batchOf(message string) string {
	if match := regexp.MustCompile(`^batch (\d+)`).FindStringSubmatch(message); match != nil {
		return match[1]
	}
	return ""
}

func (w *world) troubles(p *pipeline) []handler.Trouble {
	var report struct{ Troubles []handler.Trouble }
	result := testbed.RunSluice(quiet{w.t}, p.settings, "resolve", "--json")
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		w.t.Fatalf("sluice resolve: exit code %d: %s", result.Code, result.Stderr)
	}
	return report.Troubles
}

// killDuring finds the first kill of ClickHouse since the batch's attempt began.
func (w *world) killDuring(p *pipeline, batch string) int {
	var pending offsets.Batch
	w.must(json.Unmarshal([]byte(w.databases[0].Value(w.t, fmt.Sprintf("SELECT data FROM sluice_offsets WHERE pipeline = '%s' AND "+
		"kind = 'batch' AND JSONExtractString(data, 'id') = '%s' ORDER BY seq DESC LIMIT 1", p.table, batch))), &pending))
	began := pending.Attempt.StartedAt
	for _, gauge := range pending.Attempt.Gauges {
		if gauge.Now.Before(began) {
			began = gauge.Now
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.IndexFunc(w.kills, func(back time.Time) bool { return back.After(began) })
}

func (w *world) deleteBatch(p *pipeline, batch string) string {
	var found []string
	for _, table := range p.tables() {
		count := "count()"
		if slices.Contains(p.sums, table) {
			count = "sum(total)"
		}
		found = append(found, fmt.Sprintf("%d in %s", w.sumOnShards("SELECT "+count+" FROM "+table+" WHERE _batch = "+batch), table))
		for _, db := range w.databases {
			db.Exec(w.t, "ALTER TABLE "+table+" DELETE WHERE _batch = "+batch+" SETTINGS mutations_sync = 1")
		}
	}
	return strings.Join(found, ", ")
}

// reportHalts explains each halt. Only a kill of ClickHouse may cause a doubt, and only where there is no evidence.
func (w *world) reportHalts() {
	for _, p := range w.pipelines {
		guilty := map[int]bool{}
		var count int
		for _, h := range w.halts {
			if h.pipeline != p {
				continue
			}
			count++
			if h.Kind == string(offsets.HaltTooHeavy) {
				w.t.Logf("  halt of %s: the machine was too slow for the deadline of %s, five times running", p.table, deadline)
				continue
			}
			if h.kill < 0 || len(p.copies) == 0 {
				w.t.Errorf("%s halted, and nothing explains it: %s", p.table, h.Message)
				continue
			}
			guilty[h.kill] = true
			w.t.Logf("  halt of %s: a batch was pending across kill %d of ClickHouse. Its rows: %s\n    %s", p.table, h.kill+1, h.found, h.Message)
		}
		w.reportCleared(p)
		history := func(what string) int64 {
			return w.databases[0].Int(w.t, "SELECT countIf("+what+") FROM sluice_history FINAL WHERE pipeline = '"+p.table+"'")
		}
		w.t.Logf("%s: %d batches, of which %d were replayed and %d needed a new attempt", p.table,
			history("kind = 'batch'"), history("kind = 'batch' AND replayed"), history("kind = 'batch' AND attempt > 0"))
		w.t.Logf("%s: %d halts, of which %d needed a person, after %d of %d kills of ClickHouse",
			p.table, history("kind = 'halt'"), count, len(guilty), len(w.kills))
	}
}

// reportCleared explains the halts in the history that no person answered. Each must be about a batch that a worker
// then finished.
func (w *world) reportCleared(p *pipeline) {
	var answered []string
	for _, h := range w.halts {
		if h.pipeline == p {
			answered = append(answered, batchOf(h.Message))
		}
	}
	from := " FROM sluice_history FINAL WHERE pipeline = '" + p.table + "' AND "
	for _, stored := range w.databases[0].Rows(w.t, "SELECT worker, message"+from+"kind = 'halt' ORDER BY time") {
		worker, message, batch := stored[0], stored[1], batchOf(stored[1])
		if i := slices.Index(answered, batch); i >= 0 {
			answered = slices.Delete(answered, i, i+1)
			continue
		}
		finishes := w.databases[0].Rows(w.t, "SELECT worker, if(replayed, 'a replay', 'its first send')"+from+"kind = 'batch' AND toString(id) = '"+batch+"'")
		if len(finishes) != 1 {
			w.t.Errorf("%s halted and went on, and nothing explains it: %s", p.table, message)
			continue
		}
		w.t.Logf("  halt of %s, stored by %s: it cleared when %s finished the batch by %s\n    %s", p.table, worker, finishes[0][0], finishes[0][1], message)
	}
}
