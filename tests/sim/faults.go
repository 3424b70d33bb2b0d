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
	staleReplica
	registryDown
	lateRequest

	crash
	freeze
	terminate
	twoOwners
	brokerDown
	orderlyRestart
	serverKill
	upgrade
	eviction
	compaction
	retention
	addedColumn
	changedKey
	changedSetting
	addedShard
	addedPartition

	faultKinds
)

func (f fault) String() string {
	return [...]string{
		"lost request", "lost reply", "partial insert", "token without rows", "stale replica", "registry down", "late request",
		"crash", "freeze", "SIGTERM", "two owners", "broker down", "orderly restart", "server kill", "upgrade", "evicted token",
		"compaction", "retention", "added column", "changed key", "changed setting", "added shard", "added partition",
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
	if !w.enabled[f] || w.faultsLeft == 0 || w.now >= faultsEnd || !w.chance(w.faultRate*float64(how)) {
		return false
	}
	if w.faultsLeft--; how >= tense {
		w.shakenUntil = w.now + 2*deadline
	}
	w.outcome.Faults[f]++
	w.tracef("FAULT: %s", f)
	return true
}

// step is any point at which a process waits for a server.
func (w *world) step(ctx context.Context, how tension) error {
	p := w.running.proc
	for f := crash; f < faultKinds && w.faultsLeft > 0 && w.now < faultsEnd; f++ {
		// Most of these matter only to a batch whose worker has been interrupted.
		weight := how
		if f > freeze && w.now > w.shakenUntil {
			weight /= 8
		}
		if w.strikes(f, weight) {
			w.inflict(f, p)
		}
	}
	w.sleep(w.between(100*time.Microsecond, 8*time.Millisecond))
	return ctx.Err()
}

func (w *world) inflict(f fault, p *process) {
	c := w.clickhouse
	s := c.servers[w.rand.IntN(len(c.servers))]
	down := w.between(100*time.Millisecond, 3*time.Second)
	switch f {
	case crash, freeze, terminate, twoOwners:
		w.harm(f, p)
	case brokerDown:
		w.kafka.downUntil = w.now + down
	case orderlyRestart, serverKill:
		c.restart(s, f == orderlyRestart, down)
	case upgrade:
		c.restart(s, true, down)
		s.release++
	case eviction:
		t := s.tables[w.rand.IntN(len(s.tables))]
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
		c.extraColumns++
		c.version++
	case changedKey:
		c.partitioning++
		c.version++
	case changedSetting:
		w.strict = !w.strict
	case addedShard:
		c.addServer()
	default:
		w.kafka.grow()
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
