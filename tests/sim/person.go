package sim

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"sluice/dedup"
	"sluice/handler"
	"sluice/offsets"
)

// person is the operator, who does one thing at a time.
type person struct {
	busy  bool
	queue []func(context.Context, *handler.Pipeline)
}

func (o *person) do(w *world, chore func(context.Context, *handler.Pipeline)) {
	if o.queue = append(o.queue, chore); o.busy {
		return
	}
	o.busy = true
	w.spawn("person", func(p *process) {
		for ; len(o.queue) > 0; o.queue = o.queue[1:] {
			o.queue[0](context.Background(), w.pipeline(p, w.strict))
		}
		o.busy = false
	})
}

// call pages the person, unless they have a page waiting.
func (o *person) call(w *world) {
	if len(o.queue) < 2 && !w.ending && !w.unattended {
		o.do(w, w.resolve)
	}
}

func agree(handler.Change) error { return nil }

// resolve answers the first trouble with any of its remedies.
func (w *world) resolve(ctx context.Context, p *handler.Pipeline) {
	w.sleep(w.between(0, deadline))
	troubles, err := p.Troubles(ctx)
	if err != nil {
		w.violate("listing the troubles: %v", err)
	}
	if len(troubles) == 0 {
		return
	}
	t := troubles[0]
	w.explain(offsets.HaltKind(t.Kind), t.Message)
	if len(t.Remedies) == 0 {
		return
	}
	remedy := t.Remedies[w.rand.IntN(len(t.Remedies))]
	if t.Kind == string(offsets.HaltStateLost) {
		// Only the person knows whether the tables went back with the state.
		remedy = handler.Replay
		if w.clickhouse.stateAlone {
			remedy = handler.FromCommits
		}
	}
	var halted []offsets.Range
	change, err := p.Resolve(ctx, handler.ResolveRequest{Remedy: remedy, Deadline: 2 * deadline}, func(handler.Change) error {
		// The change names no ranges for a dead-lettering, so they are looked up.
		state := w.state()
		for _, lane := range state.Lanes {
			if lane.Halt != nil && lane.Halt.Batch != 0 {
				halted = append(halted, state.Batch(lane.Halt.Batch).Ranges()...)
			}
		}
		return nil
	})
	w.tracef("resolve --%s: %+v, %v", remedy, change, err)
	if err != nil {
		return // The trouble has gone by itself, and a page follows if it has not.
	}
	w.outcome.Halts[offsets.HaltKind(t.Kind)]++
	if t.Kind == string(offsets.HaltStateLost) {
		return
	}
	w.each(change.Skipped, missing)
	w.each(change.Skipped, func(f *fate) { f.spare++ })
	w.each(change.Repeated, repeated)
	if remedy == handler.DeadLetter || remedy == handler.TrustToken {
		w.each(halted, repeated)
	}
	if remedy == handler.Landed || remedy == handler.TrustToken {
		w.each(halted, missing)
	}
}

// explain checks that a halt has a cause among the faults. Crashes, freezes, lost messages and rebalances are never
// one, and an orderly restart is one only on a server that keeps no log of its parts.
func (w *world) explain(halt offsets.HaltKind, message string) {
	var causes []fault
	switch c := w.clickhouse; halt {
	case offsets.HaltRetention:
		causes = []fault{retention}
	case offsets.HaltRefused:
		causes = []fault{passingRefusal}
	case offsets.HaltStateLost:
		causes = []fault{takenBackup}
	case offsets.HaltDoubt:
		causes = []fault{emptyToken, serverKill, powerCut, upgrade, eviction, changedKey, changedSetting}
		for f := takenBackup; f < faultKinds; f++ {
			causes = append(causes, f)
		}
		if c.repairs && strings.Contains(message, "emptied") {
			return // The rows that were deleted may have been all that the table had when the batch was planned.
		}
		if c.logs == noLogs || w.struck(compaction, retention) {
			causes = append(causes, orderlyRestart)
		}
		if c.replicated {
			// A look at the rows needs every replica.
			causes = append(causes, orderlyRestart, cutOffReplica, strandedPart)
		}
	default:
	}
	if !w.struck(causes...) {
		w.violate("a %s halt has no cause: %s", halt, message)
	}
}

func (w *world) struck(faults ...fault) bool {
	return slices.ContainsFunc(faults, func(f fault) bool { return w.outcome.Faults[f] > 0 })
}

// checkNoReceipt holds that a batch whose receipts are in the query log never halts, unless it was restored from a
// backup, or has lost rows.
func (w *world) checkNoReceipt(halt *offsets.Halt) {
	c := w.clickhouse
	if halt.Batch == 0 || c.logs < unflushedLogs || w.struck(takenBackup, powerCut, droppedPartition) {
		return
	}
	b := w.state().Batch(halt.Batch)
	if b == nil || b.Attempt.Expected == nil || !slices.ContainsFunc(b.Attempt.Expected.Rows, func(n int) bool { return n > 0 }) {
		return
	}
	for i, id := range b.Routing.Shards {
		wanted := queryID{handler.Try{Batch: b.ID, Attempt: b.Attempt.Number}, dedup.ReceiptMark(b, id)}
		// A replica's log cannot be read while it is silent.
		hasReceipt := func(n *node) bool {
			return (!c.replicated || n.silentUntil == 0) && slices.ContainsFunc(n.queryLog.entries, func(e timed[queryEntry]) bool {
				return e.entry.id == wanted && e.entry.receipt.Duplicates == 0 && epoch().Add(e.at).Before(halt.Since)
			})
		}
		if b.Attempt.Expected.Rows[i] > 0 && !slices.ContainsFunc(c.server(id).nodes, hasReceipt) {
			return
		}
	}
	w.violate("a batch with a receipt has HALTED: %s", halt.Message)
}

// reset moves one partition to any offset.
func (w *world) reset(ctx context.Context, p *handler.Pipeline) {
	l := w.kafka.logs[w.rand.IntN(len(w.kafka.logs))]
	to := l.first + w.rand.Int64N(l.end()-l.first+1)
	change, err := p.Reset(ctx, handler.ResetRequest{Offsets: map[offsets.Key]int64{l.key: to}}, agree)
	w.tracef("reset to %d: %+v, %v", to, change, err)
	if err != nil {
		w.tracef("resume, as a reset that fails may ask: %v", p.Resume(ctx))
		return
	}
	w.each(change.Skipped, missing)
	w.each(change.Repeated, func(f *fate) { f.owed++ })
}

// pauseAndResume checks that nothing is pending or planned while a pipeline is paused.
func (w *world) pauseAndResume(ctx context.Context, p *handler.Pipeline) {
	err := p.Pause(ctx)
	w.tracef("pause: %v", err)
	if _, tooEarly := errors.AsType[*handler.ConfigError](err); tooEarly {
		return
	}
	if w.sleep(w.between(0, time.Second)); err == nil && len(w.state().Pending) > 0 {
		w.violate("a batch is pending though pause has returned")
	}
	if err := errors.Join(p.Restart(ctx), p.Resume(ctx)); err != nil {
		w.violate("resuming: %v", err)
	}
}
