package sim

import (
	"slices"

	"sluice/offsets"
)

// backup is a copy of sluice's own tables, and of each shard's parts.
type backup struct {
	own   ownTables
	parts map[*server]map[string][]*part
}

func (c *clickhouse) takeBackup() {
	own := c.own
	own.writes, own.letters, own.history = slices.Clone(own.writes), slices.Clone(own.letters), slices.Clone(own.history)
	c.backup = &backup{own: own, parts: map[*server]map[string][]*part{}}
	for _, s := range c.servers {
		c.backup.parts[s] = map[string][]*part{}
		for _, t := range s.tables {
			c.backup.parts[s][t.name] = slices.Clone(t.parts)
		}
	}
}

// stopLoading is what an operator does before a restore.
func (c *clickhouse) stopLoading() {
	c.killWorkers()
	c.open = nil
	c.own.restores++
}

// restoreAll puts the backup back: into new tables, or into the same ones once they are emptied. The logs stay.
func (c *clickhouse) restoreAll(inPlace bool) {
	c.stopLoading()
	for _, s := range c.servers {
		for _, t := range slices.Clone(s.tables) {
			t.parts, t.tokens = nil, nil
			parts, backedUp := c.backup.parts[s][t.name]
			if !backedUp {
				parts = s.tables[0].parts // A later view is populated anew.
			}
			c.attach(t, parts)
			if !inPlace {
				c.swap(s, t)
			}
		}
		for _, n := range s.nodes {
			n.queryLog.add(c.now, queryEntry{restore: true})
			n.flushLogs()
		}
	}
	old := c.backup.own
	old.tokens, old.restores, old.made = nil, c.own.restores, c.own.made
	if !inPlace {
		old.made = c.now
	}
	c.own, c.backup = old, nil
	for _, s := range c.servers {
		for _, t := range s.tables {
			if inPlace {
				c.emptied(t)
			}
		}
	}
}

// restoreState puts back an older copy of the state alone. What was loaded past the group's commits leaves no
// trace, and is loaded again.
func (c *clickhouse) restoreState() {
	c.stopLoading()
	commits := c.kafka.group(groupName).commits
	for _, l := range c.kafka.logs {
		uncommitted := offsets.Range{Key: l.key, Interval: offsets.Interval{Start: commits[l.key].Offset, End: l.end()}}
		c.each([]offsets.Range{uncommitted}, repeated)
	}
	c.own.writes, c.own.tokens, c.own.made = c.backup.own.writes, nil, c.now
	c.backup, c.stateAlone = nil, true
}
