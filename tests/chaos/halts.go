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
	// chore says that an operator worked on the pipeline's tables while it was pending.
	chore bool
	// byToken says that a worker with ON_DOUBT=token finished it, so that no person had to.
	byToken bool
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
	w.killWorkers(p)
	w.awaitAlike()
	for _, trouble := range w.troubles(p) {
		h := w.answer(p, trouble)
		w.mu.Lock()
		w.halts = append(w.halts, h)
		w.mu.Unlock()
	}
}

func (w *world) answer(p *pipeline, trouble handler.Trouble) halt {
	h := halt{pipeline: p, Trouble: trouble}
	remedy, batch := "--replay", batchOf(trouble.Message)
	switch offsets.HaltKind(trouble.Kind) {
	case offsets.HaltDoubt:
		h.kill, h.chore = w.causes(p, batch)
		h.found = w.countBatch(p, batch)
		h.byToken = w.token && h.kill >= 0 && w.tryToken(p, batch)
		if h.byToken {
			h.found += "; after ON_DOUBT=token, " + w.countBatch(p, batch)
			return h
		}
		w.deleteBatch(p, batch)
	case offsets.HaltTooHeavy:
		remedy = "--deadline=" + (4 * w.deadline).String()
	default:
		w.t.Fatalf("%s halted, and no fault should cause that: %s", p.table, trouble.Message)
	}
	result := testbed.RunSluice(quiet{w.t}, p.settings, "resolve", remedy, "--yes")
	if result.Code != 0 {
		w.t.Fatalf("sluice resolve %s: exit code %d: %s", remedy, result.Code, result.Stderr)
	}
	return h
}

// tryToken runs a worker with ON_DOUBT=token until it halts or has finished a batch, and reports which.
func (w *world) tryToken(p *pipeline, batch string) bool {
	worker := testbed.StartSluice(quiet{w.t}, p.settings.With(testbed.Settings{"ON_DOUBT": "token"}))
	finished := false
	testbed.Eventually(w.t, "ON_DOUBT=token to settle batch "+batch, func() bool {
		exited := worker.Exited()
		finished = w.databases[0].Int(w.t, "SELECT countIf(kind = 'batch' AND JSONExtractString(data, 'id') = '"+batch+"') FROM sluice_offsets "+
			"WHERE pipeline = '"+p.table+"' GROUP BY seq ORDER BY seq DESC LIMIT 1") == 0
		return finished || exited
	})
	worker.Stop(quiet{w.t})
	return finished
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

// causes finds the first kill of ClickHouse since the batch's attempt began, and whether there was a chore.
func (w *world) causes(p *pipeline, batch string) (kill int, worked bool) {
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
	return slices.IndexFunc(w.kills, func(back time.Time) bool { return back.After(began) }),
		slices.ContainsFunc(w.chores, func(c chore) bool { return c.pipeline == p && c.ended.After(began) })
}

func (w *world) countBatch(p *pipeline, batch string) string {
	var found []string
	for _, table := range p.tables() {
		count := "count()"
		if slices.Contains(p.sums, table) {
			count = "sum(total)"
		}
		found = append(found, fmt.Sprintf("%d in %s", w.sumOnShards("SELECT "+count+" FROM "+table+" WHERE _batch = "+batch), table))
	}
	return strings.Join(found, ", ")
}

func (w *world) deleteBatch(p *pipeline, batch string) {
	for _, table := range p.tables() {
		for _, db := range w.databases {
			db.Exec(w.t, "ALTER TABLE "+table+" DELETE WHERE _batch = "+batch+" SETTINGS mutations_sync = 2")
		}
	}
}

// reportHalts explains each halt, and counts the kills of ClickHouse that led to one.
func (w *world) reportHalts() {
	for _, p := range w.pipelines {
		// A kill is guilty if nothing else befell the batch, and pardoned if ON_DOUBT=token settled all that it left.
		guilty, unpardoned := map[int]bool{}, map[int]bool{}
		var count, afterChores int
		for _, h := range w.halts {
			if h.pipeline != p {
				continue
			}
			count++
			switch {
			case !w.explain(h):
			case h.chore:
				afterChores++
			case h.byToken:
				guilty[h.kill] = true
			default:
				guilty[h.kill], unpardoned[h.kill] = true, true
			}
		}
		w.reportCleared(p)
		history := func(what string) int64 {
			return w.databases[0].Int(w.t, "SELECT countIf("+what+") FROM sluice_history FINAL WHERE pipeline = '"+p.table+"'")
		}
		w.t.Logf("%s: %d batches, of which %d were replayed and %d needed a new attempt", p.table,
			history("kind = 'batch'"), history("kind = 'batch' AND replayed"), history("kind = 'batch' AND attempt > 0"))
		w.t.Logf("%s: %d halts, of which %d needed a person: %d after work on its tables, and others after %d of %d kills of ClickHouse",
			p.table, history("kind = 'halt'"), count, afterChores, len(guilty), len(w.kills))
		if w.token {
			w.t.Logf("%s: with ON_DOUBT=token, %d of those kills still needed a person", p.table, len(unpardoned))
		}
	}
}

// explain tells a halt's cause, and reports whether it was a doubt with one. Only a kill of ClickHouse or work on a
// table may cause a doubt. A table with evidence never has one.
func (w *world) explain(h halt) bool {
	p := h.pipeline
	switch {
	case h.Kind == string(offsets.HaltTooHeavy):
		w.t.Logf("  halt of %s: the machine was too slow for the deadline of %s, five times running", p.table, w.deadline)
		return false
	case w.keeper != nil && strings.Contains(h.Message, "does not answer"):
		w.t.Logf("  halt of %s: a batch needed a new token while a replica was away. Its rows: %s\n    %s", p.table, h.found, h.Message)
	case h.kill < 0 && !h.chore || len(p.copies) == 0:
		w.t.Errorf("%s halted, and nothing explains it: %s", p.table, h.Message)
		return false
	case h.chore:
		w.t.Logf("  halt of %s: a batch without a receipt was pending across work on its tables. Its rows: %s\n    %s", p.table, h.found, h.Message)
	default:
		w.t.Logf("  halt of %s: a batch was pending across kill %d of ClickHouse. Its rows: %s\n    %s", p.table, h.kill+1, h.found, h.Message)
	}
	return true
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
