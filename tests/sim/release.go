package sim

import (
	"slices"

	"sluice/offsets"
)

// swapAsTheRelease writes the state again as a worker of the first release does at each swap: without the fields
// that it does not know.
func (c *clickhouse) swapAsTheRelease() {
	state := c.state()
	for i := range state.Pending {
		b := &state.Pending[i]
		b.Epoch, b.Free, b.Attempt.Expected = 0, false, nil
		b.Attempt.Gauges = slices.Clone(b.Attempt.Gauges)
		for i, g := range b.Attempt.Gauges {
			b.Attempt.Gauges[i] = offsets.Gauge{Shard: g.Shard, Now: g.Now, Booted: g.Booted, Release: g.Release, Windows: g.Windows}
		}
	}
	c.rewrite(state)
}
