package dedup

import (
	"fmt"
	"slices"
	"time"

	"sluice/offsets"
)

// Doubt says why a shard may have forgotten the tokens that it was sent since
// the reading then, or "" if it still has them all and will for the next
// deadline. The reason is a clause for a person.
func Doubt(then, now offsets.Gauge, deadline time.Duration) string {
	if then.Release != now.Release {
		return fmt.Sprintf("ClickHouse went from release %s to %s, which may hash tokens differently", then.Release, now.Release)
	}
	for _, u := range uses(then, now) {
		switch age := now.Now.Sub(then.Now); {
		case u.replaced:
			return fmt.Sprintf("table %s was replaced or emptied, and its tokens with it", u.table)
		case 2*u.taken >= u.blocks:
			return fmt.Sprintf("table %s has taken %d blocks since, and remembers only %d", u.table, u.taken, u.blocks)
		case u.lifetime > 0 && u.taken > 0 && age+deadline >= u.lifetime:
			return fmt.Sprintf("%s have passed, and table %s remembers a token for %s", age.Round(time.Second), u.table, u.lifetime)
		}
	}
	return ""
}

// AtRisk reports whether the tokens sent since the reading then are half way to
// being in doubt. New batches then wait, so that they do not push them over.
func AtRisk(then, now offsets.Gauge) bool {
	return slices.ContainsFunc(uses(then, now), func(u use) bool { return 4*u.taken >= u.blocks })
}

// MayHoldEmptyToken reports whether a shard may have kept a token without its
// rows since the reading then. A table that is not replicated records the token
// just before it commits the part, so a kill can fall between the two.
func MayHoldEmptyToken(then, now offsets.Gauge) bool {
	return hasLocalWindow(now) && now.Booted.Sub(then.Booted).Abs() > offsets.BootSlack
}

// TooYoung is how much longer a server must run before a reading of it can be
// told from one taken after its next restart.
func TooYoung(g offsets.Gauge) time.Duration {
	if !hasLocalWindow(g) {
		return 0
	}
	return max(0, 2*offsets.BootSlack-g.Now.Sub(g.Booted))
}

// Capacity is the number of blocks that a shard's tables remember between them.
func Capacity(g offsets.Gauge) (blocks int64) {
	for _, w := range g.Windows {
		blocks += w.Blocks
	}
	return blocks
}

// Replicated reports whether any of a shard's tables is replicated.
func Replicated(g offsets.Gauge) bool {
	return slices.ContainsFunc(g.Windows, func(w offsets.Window) bool { return w.Replicated })
}

func hasLocalWindow(g offsets.Gauge) bool {
	return slices.ContainsFunc(g.Windows, func(w offsets.Window) bool { return !w.Replicated })
}

// Find returns a shard's gauge.
func Find(gauges []offsets.Gauge, shardID string) (offsets.Gauge, bool) {
	i := slices.IndexFunc(gauges, func(g offsets.Gauge) bool { return g.Shard == shardID })
	if i < 0 {
		return offsets.Gauge{}, false
	}
	return gauges[i], true
}

// use is how much of one table's window went by between two readings.
type use struct {
	table         string
	taken, blocks int64
	lifetime      time.Duration
	replaced      bool
}

// uses leaves out a table that only one reading has. A view that is new has
// seen none of the batch, and one that is gone takes none of it.
func uses(then, now offsets.Gauge) []use {
	var out []use
	for _, old := range then.Windows {
		i := slices.IndexFunc(now.Windows, func(w offsets.Window) bool { return w.Table == old.Table })
		if i < 0 {
			continue
		}
		w := now.Windows[i]
		u := use{
			table:    w.Table,
			blocks:   min(old.Blocks, w.Blocks),
			lifetime: time.Duration(min(old.Seconds, w.Seconds)) * time.Second,
			replaced: w.ID != old.ID || !w.Replicated && w.Counters[""] < old.Counters[""],
		}
		// A table partition that has gone is in old alone, and so is ignored.
		for partition, count := range w.Counters {
			u.taken += max(0, count-old.Counters[partition])
		}
		out = append(out, u)
	}
	return out
}
