package sim

import (
	"context"
	"fmt"
	"time"

	"sluice/handler"
)

// arrange draws a run's table, settings, faults, records and commands. Each run
// has only some kinds of fault, so that rare pairs of them meet often.
func (w *world) arrange(wanted focus) {
	c := w.clickhouse
	c.layout = layout{
		positions: w.chance(0.6), replacing: w.chance(0.1), view: w.chance(0.25), replicated: w.chance(0.3),
		transform: w.chance(0.25), expires: w.chance(0.1),
		logs:   [...]logAccess{noLogs, noLogs, partLogOnly, unflushedLogs, fullLogs, fullLogs}[w.rand.IntN(6)],
		window: 48, lifetime: 30 * time.Second, tablePartitions: 1 + w.rand.Int64N(3),
	}
	wanted.shape(&c.layout)
	if c.replicated && c.replicas == 0 {
		c.replicas = 2 + w.rand.IntN(2)
	}
	for range 1 + w.rand.IntN(2) {
		c.addServer()
	}
	for range 1 + w.rand.IntN(3) {
		w.kafka.grow()
	}
	w.options.BatchRows = 3 + w.rand.IntN(6)
	if w.chance(0.3) {
		w.options.IdleExit = w.between(200*time.Millisecond, 2*time.Second)
	}
	if w.chance(0.1) {
		w.options.BatchPartitionRecords = 2
	}

	if w.chance(0.1) {
		w.options.OnDoubt = handler.DoubtToken
	}
	w.arrangeFaults(wanted)

	for range 2 + w.rand.IntN(2) {
		w.errand(w.between(0, recordsEnd), w.burst)
	}
	w.burst()
	liveAfter := w.arrangeCommands(wanted)
	for f := crash; f < faultKinds; f++ {
		if w.enabled[f] {
			w.atSteps = append(w.atSteps, f)
		}
	}
	for i := range 1 + w.rand.IntN(3) {
		w.errand(liveAfter+w.between(0, time.Duration(i)*time.Second), func() {
			w.supervise(fmt.Sprint("worker-", i), false, func(ctx context.Context, p *process) error {
				return w.pipeline(p, w.strict).Run(ctx)
			})
		})
	}
	w.tracef("table %+v, options %+v", c.layout, w.options)
}

// arrangeFaults draws the kinds of fault that the run has, of those that its table can meet.
func (w *world) arrangeFaults(wanted focus) {
	c, on := w.clickhouse, &w.enabled
	share := 0.05 + 0.25*w.rand.Float64()
	if len(wanted) > 0 {
		share = 0.02
	}
	for f := range faultKinds {
		on[f] = w.chance(share) || wanted.has(f.String())
	}
	on[crash] = on[crash] || w.chance(0.4)
	// A view that was populated from a table that collapses rows would get those that have yet to collapse.
	on[changedSortingKey], on[addedView] = on[changedSortingKey] && c.replacing, on[addedView] && !c.replacing
	c.barring = on[passingRefusal]
	on[cutOffReplica] = on[cutOffReplica] && c.replicated
	on[powerCut] = on[powerCut] && !c.replicated && !c.expires
	// Beside an older worker the promise is that release's, which leaves out chores and backups.
	for f := takenBackup; f < faultKinds && on[olderWorker]; f++ {
		on[f] = false
	}
	w.registry.inUse, w.registry.inline = on[registryDown], w.chance(0.3)
	w.kafka.compacted = on[compaction]
	w.faultsLeft, w.faultRate = 2+w.rand.IntN(7), 0.001+0.003*w.rand.Float64()
}

// burst produces a few records.
func (w *world) burst() {
	kinds := []kind{good, good, good, good, good, good, double, bad, iffy, iffy, tombstone, marker}
	if w.clickhouse.transform {
		kinds = append(kinds, filtered, poison)
	}
	if w.enabled[passingRefusal] {
		kinds = append(kinds, barred, barred, barred)
	}
	for range 2 + w.rand.IntN(6) {
		w.kafka.produce(w.rand.IntN(len(w.kafka.logs)), kinds[w.rand.IntN(len(kinds))])
		w.outcome.Records++
	}
}

// arrangeCommands draws what people do beside the live workers, and returns when those start.
func (w *world) arrangeCommands(wanted focus) time.Duration {
	when := w.between(500*time.Millisecond, recordsEnd)
	if w.enabled[takenBackup] {
		return 0 // A restore would undo what they did.
	}
	switch wanted.command(w.rand.IntN(10)) {
	case 0:
		// A live lane at latest and a backfill from earliest must meet with no gap
		// and no overlap, whichever comes first.
		w.options.Start, w.enabled[retention] = handler.Point{Kind: handler.Latest}, false
		for i := range 1 + w.rand.IntN(2) {
			w.errand(w.between(0, time.Second), func() {
				w.supervise(fmt.Sprint("backfill-", i), true, func(ctx context.Context, p *process) error {
					_, err := w.pipeline(p, w.strict).Backfill(ctx, handler.BackfillRequest{From: handler.Point{Kind: handler.Earliest, Text: "earliest"}})
					return err
				})
			})
		}
		return w.between(0, time.Second)
	case 1:
		w.errand(when, w.redrive)
	case 2:
		w.errand(when, func() { w.person.do(w, w.reset) })
	case 3:
		w.errand(when, func() { w.person.do(w, w.pauseAndResume) })
	case 4:
		w.arrangeRepair(when, w.chance(0.5))
	}
	return 0
}

// redrive loads the dead letters under the setting that takes iffy messages.
func (w *world) redrive() {
	if len(w.clickhouse.own.writes) == 0 {
		w.errand(time.Second, w.redrive)
		return
	}
	w.supervise("redrive", true, func(ctx context.Context, p *process) error {
		_, err := w.pipeline(p, false).Redrive(ctx)
		return err
	})
}
