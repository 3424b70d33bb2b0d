package main

import (
	"context"
	"maps"
	"slices"
	"time"

	json "github.com/goccy/go-json"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/tests/testbed"
)

// awaitCaughtUp requires that loading goes on once the faults stop, until the groups show no lag.
func (w *world) awaitCaughtUp() {
	for _, p := range w.pipelines {
		for at := w.topic.Committed(w.t, p.group()); !slices.Equal(at, w.topic.Ends(w.t)); {
			before := at
			testbed.Eventually(w.t, p.table+" to move on", func() bool {
				if w.t.Failed() {
					w.t.FailNow()
				}
				at = w.topic.Committed(w.t, p.group())
				return !slices.Equal(at, before)
			})
		}
	}
}

func (w *world) reportFaults() {
	w.t.Logf("%d faults struck in %s:", w.total, time.Since(w.began).Round(time.Second))
	for _, name := range slices.Sorted(maps.Keys(w.struck)) {
		w.t.Logf("  %5d  %s", w.struck[name], name)
	}
}

// readBack returns the ids of the committed messages, as a client that has nothing in common with sluice's reads them.
func (w *world) readBack() (good, bad []int64) {
	client := w.kafka.Client(w.t, kgo.ConsumeTopics(w.topic.Name), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	ctx, cancel := context.WithTimeout(context.Background(), 10*testbed.Patience)
	defer cancel()
	for ends, at := w.topic.Ends(w.t), make([]int64, partitions); !slices.Equal(at, ends); {
		fetches := client.PollFetches(ctx)
		w.must(fetches.Err())
		for r := range fetches.RecordsAll() {
			at[r.Partition] = r.Offset + 1
			if r.Attrs.IsControl() || r.Value == nil {
				continue
			}
			var message struct{ ID, N int64 }
			w.must(json.Unmarshal(r.Value, &message))
			if message.N > 255 {
				bad = append(bad, message.ID)
			} else {
				good = append(good, message.ID)
			}
		}
	}
	return good, bad
}

func (w *world) verify() {
	good, bad := w.readBack()
	w.t.Logf("Kafka holds %d good messages and %d bad ones, beside tombstones and aborted records", len(good), len(bad))
	for _, p := range w.pipelines {
		w.verifyTables(p, good, bad)
		if p.expires {
			continue // An audit takes a row that expired out of turn for a missing one.
		}
		audit := testbed.RunSluice(quiet{w.t}, p.settings, "audit")
		if audit.Code == 0 {
			w.t.Logf("%s: sluice audit finds no difference", p.table)
		} else {
			w.t.Errorf("%s: sluice audit exits %d:\n%s%s", p.table, audit.Code, audit.Stdout, audit.Stderr)
		}
	}
	if w.keeper != nil {
		w.verifyReplicas(good, bad)
	}
}

func (w *world) verifyTables(p *pipeline, good, bad []int64) {
	for _, table := range append([]string{p.table}, p.copies...) {
		got := w.onShards("SELECT id FROM " + table)
		w.compare(table, p.kept(good), p.kept(got))
	}
	for _, table := range p.sums {
		if total := w.sumOnShards("SELECT sum(total) FROM " + table); total != int64(len(good)) {
			w.t.Errorf("%s: counts %d rows, not %d", table, total, len(good))
		}
	}
	w.compare("the dead letters of "+p.table, bad, w.databases[0].Ints(w.t,
		"SELECT JSONExtractInt(assumeNotNull(value), 'id') FROM sluice_dead_letters FINAL WHERE pipeline = '"+p.table+"'"))
}

// kept leaves out the ids that the table's TTL deletes, sooner or later.
func (p *pipeline) kept(ids []int64) []int64 {
	if !p.expires {
		return ids
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id int64) bool { return id%expireEvery == 0 })
}

func (w *world) compare(where string, want, got []int64) {
	report := w.t.Logf
	difference := testbed.Compare(want, got)
	if !difference.None() {
		report = w.t.Errorf
	}
	report("%s: %d rows; %s", where, len(got), difference)
}
