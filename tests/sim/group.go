package sim

import (
	"context"
	"slices"
	"time"

	"sluice/handler"
	"sluice/offsets"
)

// sessionTimeout is how long a group keeps a member that is dead or frozen.
const sessionTimeout = 1500 * time.Millisecond

// group is a consumer group. Each member learns of a rebalance in its own time,
// so for a while two may own a partition, or none.
type group struct {
	*kafka
	name    string
	members []*member
	commits map[offsets.Key]handler.Commit
	// unsettledUntil is the end of a long rebalance, during which commits are refused.
	unsettledUntil time.Duration
}

func (g *group) commit(commits []handler.Commit) {
	for _, c := range commits {
		g.commits[c.Key] = c
	}
}

func (g *group) rebalance() {
	if len(g.members) == 0 {
		return
	}
	shift := g.rand.IntN(len(g.members))
	for i, m := range g.members {
		var keys []offsets.Key
		for p, l := range g.logs {
			if (p+shift)%len(g.members) == i {
				keys = append(keys, l.key)
			}
		}
		m.assign(keys)
	}
}

// expel throws out the members whose processes have been silent for too long.
func (g *group) expel() {
	before := len(g.members)
	g.members = slices.DeleteFunc(g.members, func(m *member) bool { return m.proc.dead || m.proc.thaw > g.now })
	if len(g.members) < before {
		g.rebalance()
	}
}

// member is a handler.Consumer.
type member struct {
	*group
	proc      *process
	owned     []offsets.Key
	positions map[offsets.Key]int64
	// offered is the assignment that the member hears of at offerAt.
	offered  []offsets.Key
	offerAt  time.Duration
	hasOffer bool
	// rejoinAt is when a member that was thrown out notices it.
	rejoinAt time.Duration
}

func (m *member) join() {
	m.members = append(m.members, m)
	m.rebalance()
}

func (m *member) assign(keys []offsets.Key) {
	delay := m.between(0, 150*time.Millisecond)
	m.offered, m.offerAt, m.hasOffer = keys, m.now+delay, true
	m.after(delay, m.proc.stir)
}

// Poll implements handler.Consumer.
func (m *member) Poll(limit handler.Limit) (handler.Polled, error) {
	polled := m.gather(limit)
	switch {
	case polled.Rebalanced || len(polled.Runs)+len(polled.Gone) > 0:
		m.sleep(m.between(0, 20*time.Millisecond))
	case limit.Wait > 0:
		// To oversleep is what any process may do. It spares the run empty turns.
		m.doze(max(limit.Wait, 100*time.Millisecond))
	}
	return polled, nil
}

func (m *member) gather(limit handler.Limit) (polled handler.Polled) {
	if m.now < m.downUntil {
		return polled
	}
	// A member that was thrown out goes on fetching for a while.
	if !slices.Contains(m.members, m) {
		if m.rejoinAt == 0 {
			m.rejoinAt = m.now + m.between(0, time.Second)
		} else if m.now >= m.rejoinAt {
			m.rejoinAt = 0
			m.join()
		}
	}
	if m.hasOffer && m.now >= m.offerAt {
		for _, key := range m.owned {
			if !slices.Contains(m.offered, key) {
				polled.Revoked = append(polled.Revoked, key)
				delete(m.positions, key)
			}
		}
		m.owned, m.hasOffer = m.offered, false
		polled.Rebalanced, polled.Owned = true, m.owned
		return polled
	}
	// One poll holds runs of several partitions, and any of them may come first.
	first := m.rand.IntN(max(1, len(m.owned)))
	for i := range m.owned {
		key := m.owned[(first+i)%len(m.owned)]
		at, fetching := m.positions[key]
		switch l := m.logs[key.Partition]; {
		case !fetching || limit.Records <= 0 || at == l.end() && at >= l.first:
		case at < l.first || at > l.end():
			polled.Gone = append(polled.Gone, handler.GoneError{Key: key, Offset: at})
			delete(m.positions, key)
		default:
			to := min(l.end(), at+1+m.rand.Int64N(int64(limit.Records)))
			epoch := l.records[at].epoch
			to = min(to, l.epochEnd(epoch).End)
			run := handler.Run{Position: handler.Position{Key: key, Offset: to, Epoch: epoch}, Records: l.between(at, to)}
			polled.Runs, m.positions[key], limit.Records = append(polled.Runs, run), to, limit.Records-len(run.Records)
		}
	}
	return polled
}

// Fetch implements handler.Consumer.
func (m *member) Fetch(from []handler.Position) error {
	for _, p := range from {
		if slices.Contains(m.owned, p.Key) {
			m.positions[p.Key] = p.Offset
		}
	}
	return nil
}

// Stop implements handler.Consumer.
func (m *member) Stop(keys []offsets.Key) error {
	for _, key := range keys {
		delete(m.positions, key)
	}
	return nil
}

// Commit implements handler.Consumer.
func (m *member) Commit(ctx context.Context, commits []handler.Commit) error {
	if err := m.request(ctx); err != nil {
		return err
	}
	if !slices.Contains(m.members, m) || m.now < m.unsettledUntil {
		return errKafkaAway
	}
	m.commit(commits)
	return nil
}

// CommitsBesidePolls implements handler.SharedConsumer.
func (*member) CommitsBesidePolls() {}

// Close implements handler.Consumer.
func (m *member) Close() error {
	m.members = slices.DeleteFunc(m.members, func(other *member) bool { return other == m })
	m.rebalance()
	return nil
}
