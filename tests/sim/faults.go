package sim

import (
	"context"
	"slices"
	"time"

	"sluice/offsets"
)

// fault is a kind of thing that goes wrong.
type fault int

// The faults up to lateRequest strike where a call is lost or broken. The others
// strike at any step.
const (
	lostRequest fault = iota
	lostReply
	partialInsert
	emptyToken
	strandedPart
	openQuorum
	staleReplica
	registryDown
	slowCommit
	lateRequest

	crash
	freeze
	terminate
	twoOwners
	olderWorker
	brokerDown
	orderlyRestart
	serverKill
	powerCut
	cutOffReplica
	upgrade
	eviction
	compaction
	retention
	addedColumn
	changedKey
	changedSetting
	passingRefusal
	addedShard
	addedPartition
	takenBackup

	// The rest are an operator's chores.
	changedSortingKey
	refilledTable
	swappedTable
	reattachedPartition
	droppedPartition
	resetWindow
	hiddenWriter
	addedView
	changedView
	droppedView

	faultKinds
)

func (f fault) String() string {
	return [faultKinds]string{
		lostRequest: "lost request", lostReply: "lost reply", partialInsert: "partial insert", emptyToken: "token without rows",
		strandedPart: "unfetched part", openQuorum: "swap with an open quorum", staleReplica: "stale replica", registryDown: "registry down", slowCommit: "commit past the deadline",
		lateRequest: "late request", crash: "crash", freeze: "freeze", terminate: "SIGTERM", twoOwners: "two owners",
		olderWorker: "older worker's swap", brokerDown: "broker down", orderlyRestart: "orderly restart", serverKill: "server kill",
		powerCut: "power cut", cutOffReplica: "replica cut off", upgrade: "upgrade", eviction: "evicted token", compaction: "compaction",
		retention: "retention", addedColumn: "added column", changedKey: "changed key", changedSetting: "changed setting",
		passingRefusal: "passing refusal", changedSortingKey: "changed sorting key",
		addedShard: "added shard", addedPartition: "added partition", takenBackup: "backup and restore",
		refilledTable: "refilled table", swappedTable: "swapped table", reattachedPartition: "reattached partition",
		droppedPartition: "dropped partition", resetWindow: "window reset", hiddenWriter: "hidden writer",
		addedView: "added view", changedView: "changed view", droppedView: "dropped view",
	}[f]
}

// tension weighs a step's chance of a fault. Most go where they can do harm.
type tension float64

const (
	calm  tension = 1
	tense tension = 12
	// crucial is for the few steps inside a commit.
	crucial tension = 60
)

// strikes decides whether a fault happens now.
func (w *world) strikes(f fault, how tension) bool {
	return w.enabled[f] && w.stormy() && w.chance(w.faultRate*float64(how)) && w.count(f, how)
}

func (w *world) stormy() bool { return w.faultsLeft > 0 && w.now < faultsEnd }

// count notes that a fault strikes, and reports false if it cannot now.
func (w *world) count(f fault, how tension) bool {
	if !w.possible(f) {
		return false
	}
	w.faultsLeft--
	if how >= tense {
		w.shakenUntil = w.now + 2*deadline
	}
	w.outcome.Faults[f]++
	w.tracef("FAULT: %s", f)
	return true
}

// possible reports whether the world is in a state that a fault can strike.
func (w *world) possible(f fault) bool {
	switch c := w.clickhouse; f {
	case swappedTable, addedView:
		return c.quiet()
	case takenBackup:
		return c.quiet() && len(c.own.writes) > 0 && w.outcome.Faults[f] == 0
	case refilledTable, reattachedPartition, droppedPartition:
		return c.settled()
	case changedView, droppedView:
		return c.hasViews()
	case passingRefusal:
		return c.barring
	case powerCut:
		return c.noEvidence() == "" && !w.person.busy && !c.stateAlone
	default:
		return true
	}
}

// step is any point at which a process waits for a server.
func (w *world) step(ctx context.Context, how tension) error {
	if w.stormy() && w.chance(w.faultRate*float64(how)*float64(len(w.atSteps))) {
		f := w.atSteps[w.rand.IntN(len(w.atSteps))]
		// Most of these matter only to a batch whose worker has been interrupted.
		apt := f <= freeze || w.now <= w.shakenUntil || w.chance(1.0/8)
		if apt && w.count(f, how) {
			w.inflict(f, w.running.proc)
		}
	}
	w.sleep(w.between(100*time.Microsecond, 8*time.Millisecond))
	return ctx.Err()
}

func (w *world) inflict(f fault, p *process) {
	c := w.clickhouse
	s := c.servers[w.rand.IntN(len(c.servers))]
	n, t := s.nodes[w.rand.IntN(len(s.nodes))], s.tables[w.rand.IntN(len(s.tables))]
	down := w.between(100*time.Millisecond, 3*time.Second)
	switch f {
	case crash, freeze, terminate, twoOwners:
		w.harm(f, p)
	case olderWorker:
		c.swapAsTheRelease()
	case brokerDown:
		w.kafka.downUntil = w.now + down
	case orderlyRestart, serverKill:
		c.restart(s, n, f == orderlyRestart, down)
	case powerCut:
		c.cutPower(s, down)
	case cutOffReplica:
		n.silentUntil = max(n.silentUntil, w.now+3*down)
	case upgrade:
		c.restart(s, n, true, down)
		s.release++
	case eviction:
		if c.replicated && w.chance(0.3) {
			// One block, much later, is enough where tokens expire.
			w.kafka.downUntil = w.now + c.lifetime + 2*time.Second
			w.after(c.lifetime+time.Second, func() { c.flood(s, t, 1) })
		} else {
			c.flood(s, t, c.window/4+w.rand.IntN(2*c.window))
		}
	case compaction, retention:
		w.shrink(f, w.kafka.logs[w.rand.IntN(len(w.kafka.logs))])
	case addedColumn:
		c.addColumns(1)
	case changedKey:
		c.partitioning++
		c.version++
	case changedSetting:
		w.strict = !w.strict
	case passingRefusal:
		c.barring = false
	case addedShard:
		c.addServer()
	case addedPartition:
		w.kafka.grow()
	case takenBackup:
		c.takeBackup()
		w.errand(w.between(10*time.Millisecond, deadline), w.restore)
	default:
		c.chore(f, s, t)
	}
}

// restore puts the backup back, once nobody is in the midst of a command.
func (w *world) restore() {
	if w.person.busy || !w.clickhouse.settled() {
		w.errand(100*time.Millisecond, w.restore)
		return
	}
	how := w.rand.IntN(3)
	w.tracef("restore %s", [...]string{"the state alone", "in place", "into new tables"}[how])
	if how == 0 {
		w.clickhouse.restoreState()
	} else {
		w.clickhouse.restoreAll(how == 1)
	}
}

func (w *world) killWorkers() {
	for _, k := range w.workers {
		w.harm(crash, k.proc)
	}
}

// harm strikes a worker. A person's commands are spared, since the ledger needs
// to hear what they gave up.
func (w *world) harm(f fault, p *process) {
	i := slices.IndexFunc(w.workers, func(k *worker) bool { return k.proc == p })
	if i < 0 {
		return
	}
	switch f {
	case crash:
		p.dead = true
	case freeze:
		p.thaw = w.now + w.between(deadline/10, 5*deadline)
	case terminate:
		w.workers[i].stop()
	default:
		for _, g := range w.kafka.groups {
			if len(g.members) > 0 {
				var all []offsets.Key
				for _, l := range w.kafka.logs {
					all = append(all, l.key)
				}
				g.members[w.rand.IntN(len(g.members))].assign(all)
				w.after(w.between(0, 2*deadline), g.rebalance)
			}
		}
	}
	w.after(sessionTimeout, func() {
		for _, g := range w.kafka.groups {
			g.expel()
		}
	})
}

// shrink takes records out of a log.
func (w *world) shrink(f fault, l *partitionLog) {
	if f == compaction {
		for _, r := range l.records {
			if w.chance(0.3) {
				r.removed, r.excused = true, true
			}
		}
		return
	}
	l.first += w.rand.Int64N(l.end() - l.first + 1)
}
