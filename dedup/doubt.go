package dedup

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"sluice/offsets"
)

// Doubt says why a shard may have forgotten the tokens that it was sent since
// the reading then, or "" if it still has them all and will for the next
// deadline. The reason is a clause for a person.
func Doubt(then, now offsets.Gauge, deadline time.Duration) string {
	return TokenDoubt(then, now, Logged{}, deadline)
}

// TokenDoubt is Doubt, with what the shard's logs show.
func TokenDoubt(then, now offsets.Gauge, logged Logged, deadline time.Duration) string {
	if then.Release != now.Release {
		return fmt.Sprintf("ClickHouse went from release %s to %s, which may hash tokens differently", then.Release, now.Release)
	}
	idle := map[string]bool{}
	for _, u := range uses(then, now) {
		switch age, taken := now.Now.Sub(then.Now), max(u.taken, logged.Taken[u.table]); {
		case u.replaced:
			return fmt.Sprintf("table %s was replaced or emptied, and its tokens with it", u.table)
		case 2*taken >= u.blocks:
			return fmt.Sprintf("table %s has taken %d blocks since, and remembers only %d", u.table, taken, u.blocks)
		case u.lifetime > 0 && taken > 0 && age+deadline >= u.lifetime:
			return fmt.Sprintf("%s have passed, and table %s remembers a token for %s", age.Round(time.Second), u.table, u.lifetime)
		default:
			// A replica may hold a part that the others know nothing of yet.
			idle[u.table] = taken == 0 && !Replicated(now)
		}
	}
	if logged.Vanished != "" {
		return fmt.Sprintf("a part that it made in table %s is gone, and its token may have gone with it", logged.Vanished)
	}
	return cmp.Or(redefined(then.Definitions, now.Definitions, idle), logged.Doubt)
}

// redefined names what differs between two sets of definitions. Two things may. One is
// an added column: a replay sends the columns that the attempt recorded. The other is a
// view that feeds only idle tables, as when it threw and was mended: nothing can repeat there.
func redefined(then, now []offsets.Definition, idle map[string]bool) string {
	if len(then) == 0 {
		return ""
	}
	for _, d := range now {
		i := slices.IndexFunc(then, func(old offsets.Definition) bool { return old.Table == d.Table })
		if i < 0 {
			return fmt.Sprintf("inserts now also reach %s", d.Table)
		}
		if len(d.Feeds) > 0 && !slices.ContainsFunc(d.Feeds, func(table string) bool { return !idle[table] }) {
			continue
		}
		old := then[i]
		sameServer := old.Server == d.Server
		// A change that was undone leaves only its time.
		touched := old.Version != d.Version || sameServer && old.Modified != d.Modified
		widened := len(d.Columns) > len(old.Columns)
		if old.Text != d.Text || !holds(d.Columns, old.Columns) || sameServer && old.UUID != d.UUID || touched && !widened {
			return fmt.Sprintf("%s was altered or made anew", d.Table)
		}
	}
	if len(now) < len(then) {
		return "a view was dropped or detached"
	}
	return ""
}

// holds reports whether some columns are all among others, in their order.
func holds(all, some []byte) bool {
	for hash := range slices.Chunk(all, offsets.ColumnHashSize) {
		some = bytes.TrimPrefix(some, hash)
	}
	return len(some) == 0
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

// TooYoung is how much longer to wait before a reading can be told from one taken
// after the next restart, or the next ALTER. The server times both in whole seconds.
func TooYoung(g offsets.Gauge) (wait time.Duration) {
	if hasLocalWindow(g) {
		wait = 2*offsets.BootSlack - g.Now.Sub(g.Booted)
	}
	for _, d := range g.Definitions {
		// A time in the future, as a copied file may have, tells changes apart as it is.
		if left := time.Unix(d.Modified+1, 0).Sub(g.Now); left <= time.Second {
			wait = max(wait, left)
		}
	}
	return max(0, wait)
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

// uses leaves out a table that only one reading has.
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
		// All that was there is gone, and so is what came next.
		for partition, count := range old.Counters {
			u.replaced = u.replaced || w.Gone[partition] > count
		}
		// A table partition that has gone is in old alone, and so is ignored.
		for partition, count := range w.Counters {
			before, existed := old.Counters[partition]
			if !existed {
				// One that a TTL had removed goes on from its old numbers, when a late row comes.
				before = w.Gone[partition]
			}
			u.taken += max(0, count-before)
		}
		out = append(out, u)
	}
	return out
}
