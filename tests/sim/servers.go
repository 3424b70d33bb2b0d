package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sluice/handler"
)

// server is one shard.
type server struct {
	id      string
	release int
	nodes   []*node
	// tables holds the target, and then its views' targets.
	tables []*table
	// stalledUntil ends a spell in which the replicas that are up cannot serve.
	stalledUntil time.Duration
	// logsTrustedUntil is the latest that a replay may rest on the last reading of its logs.
	logsTrustedUntil time.Duration
}

// node is one ClickHouse process: a shard, or one of its replicas.
type node struct {
	name   string
	booted time.Duration
	// A node is silent while it is down, or is cut off from the workers. Keeper ends the session of one that is down.
	silentUntil, inactiveFrom, inactiveUntil time.Duration
	queryLog                                 systemLog[queryEntry]
	partLog                                  systemLog[partEntry]
}

// keeperSession is how long Keeper takes to notice that a replica is down.
const keeperSession = 500 * time.Millisecond

func (c *clickhouse) addServer() {
	s := &server{id: fmt.Sprint("shard-", len(c.servers))}
	for i := range max(1, c.replicas) {
		s.nodes = append(s.nodes, &node{name: fmt.Sprint(s.id, "-replica-", i), booted: -time.Hour})
	}
	s.tables = []*table{c.newTable("db.orders")}
	if len(c.servers) > 0 {
		for _, t := range c.servers[0].tables[1:] {
			s.tables = append(s.tables, c.newTable(t.name))
		}
	} else if c.view {
		s.tables = append(s.tables, c.newTable("db.orders_by_day"))
	}
	c.servers = append(c.servers, s)
	c.version++
}

func (c *clickhouse) server(id string) *server {
	return c.servers[slices.IndexFunc(c.servers, func(s *server) bool { return s.id == id })]
}

func (c *clickhouse) silent(n *node) bool { return c.now < n.silentUntil }

// quorum reports whether a write waits for a second replica.
func (c *clickhouse) quorum() bool { return c.replicas > 2 }

// serving returns a replica that answers, as a load balancer picks one, or nil.
func (c *clickhouse) serving(s *server) *node {
	if c.now < s.stalledUntil {
		return nil
	}
	first := 0
	if len(s.nodes) > 1 {
		first = c.rand.IntN(len(s.nodes))
	}
	for i := range s.nodes {
		n := s.nodes[(first+i)%len(s.nodes)]
		if !c.silent(n) {
			return n
		}
	}
	return nil
}

// restart takes a node down for a while. It ends the inserts that are open there.
func (c *clickhouse) restart(s *server, n *node, orderly bool, down time.Duration) {
	if orderly {
		n.flushLogs()
	}
	// The trace of work that only the part log shows may be in its tail.
	if c.outcome.Faults[reattachedPartition]+c.outcome.Faults[hiddenWriter] > 0 && len(n.partLog.written(c.now)) < len(n.partLog.entries) {
		for _, t := range s.tables {
			c.allowPending(t, everyPart)
		}
	}
	n.queryLog.loseTail(c.now)
	n.partLog.loseTail(c.now)
	c.open = slices.DeleteFunc(c.open, func(o *openInsert) bool { return o.node == n })
	back := max(n.silentUntil, c.now+down)
	// The others go on once Keeper has noticed. After a second failure they cannot know what they lack, and wait.
	resume := min(back, c.now+keeperSession)
	if slices.ContainsFunc(s.nodes, func(other *node) bool { return other != n && c.now < other.inactiveUntil }) {
		resume = back
	}
	s.stalledUntil = max(s.stalledUntil, resume)
	n.silentUntil, n.booted, n.inactiveFrom, n.inactiveUntil = back, back, c.now+keeperSession, back
}

// strand kills a replica before the others have fetched some parts from it. Without a quorum they come when it
// returns. With one they are rolled back, tokens and all, unless it returns first.
func (c *clickhouse) strand(s *server, n *node, parts []*part, down time.Duration) {
	c.restart(s, n, false, down)
	for _, p := range parts {
		p.only = n
	}
	stranded := func(p *part) bool { return p.only == n }
	c.errand(n.silentUntil-c.now, func() {
		for _, p := range parts {
			p.only = nil
		}
	})
	if c.quorum() || c.switchesQuorum {
		c.errand(c.between(keeperSession, 2*deadline), func() {
			for _, t := range s.tables {
				t.remove(stranded)
			}
		})
	}
}

// synced reports whether a SYSTEM SYNC REPLICA would return at a node.
func (s *server) synced(n *node) bool {
	return len(s.nodes) == 1 || !slices.ContainsFunc(s.tables, func(t *table) bool {
		return slices.ContainsFunc(t.parts, func(p *part) bool { return p.only != nil && p.only != n })
	})
}

var errServerAway = &handler.AwayError{Service: "clickhouse", Err: errors.New("the connection was lost")}

// reach is the way of a request to some shards.
func (c *clickhouse) reach(ctx context.Context, how tension, servers ...*server) error {
	if err := c.step(ctx, how); err != nil {
		return err
	}
	if slices.ContainsFunc(servers, func(s *server) bool { return c.serving(s) == nil }) || c.strikes(lostRequest, how) {
		return errServerAway
	}
	return nil
}

// reachSynced is reach for a request that must see every part of a shard.
func (c *clickhouse) reachSynced(ctx context.Context, how tension, s *server) error {
	if err := c.reach(ctx, how, s); err != nil {
		return err
	}
	if !s.synced(c.serving(s)) {
		return errServerAway
	}
	return nil
}

// reply is the way back.
func (c *clickhouse) reply(ctx context.Context, how tension) error {
	if err := c.step(ctx, how); err != nil {
		return err
	}
	if c.strikes(lostReply, how) {
		return errServerAway
	}
	return nil
}
