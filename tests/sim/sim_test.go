package sim

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/offsets"
)

const runsInCI = 2000

func newPlayer(tb testing.TB) *Player {
	tb.Helper()
	player := &Player{}
	tb.Cleanup(player.Close)
	return player
}

func TestNothingIsLostOrRepeated(t *testing.T) {
	t.Parallel()
	player := newPlayer(t)
	var faults [faultKinds]int
	halts, replays := map[offsets.HaltKind]int{}, 0
	for seed := uint64(1); seed <= runsInCI; seed++ {
		outcome := player.Run(seed, nil)
		require.Empty(t, outcome.Violations, "to see the run: go run ./tests/sim/soak -first %d -runs 1 -trace", seed)
		for f, n := range outcome.Faults {
			faults[f] += n
		}
		for kind, n := range outcome.Halts {
			halts[kind] += n
		}
		replays += outcome.Replays
	}
	// Runs that met no trouble would prove nothing.
	for f, n := range faults {
		require.Greater(t, n, 4, "fault %s", fault(f))
	}
	require.Greater(t, replays, runsInCI/5)
	require.Positive(t, halts[offsets.HaltDoubt])
	require.Positive(t, halts[offsets.HaltRetention])
	require.Positive(t, halts[offsets.HaltStateLost])
}

// Each of these has found a fault in a corner that a few thousand plain runs do not reach.
func TestRareCorners(t *testing.T) {
	t.Parallel()
	player := newPlayer(t)
	for _, corner := range []string{
		"full logs,crash,backup and restore", "crash,retention,backup and restore", "single,token without rows,backup and restore",
		"replacing,single,token without rows,changed key", "view,replicated,unfetched part,changed view", "passing refusal,compaction", "evidence,crash,changed setting,older worker's swap",
	} {
		player.Focus = strings.Split(corner, ",")
		for seed := uint64(1); seed <= 100; seed++ {
			require.Empty(t, player.Run(seed, nil).Violations, "to see the run: go run ./tests/sim/soak -focus %q -first %d -runs 1 -trace", corner, seed)
		}
	}
}

func TestSeedsThatOnceFailed(t *testing.T) {
	t.Parallel()
	player := newPlayer(t)
	for seed, story := range map[uint64]string{
		138932: "a renewed attempt's table partition is attached again",
		174407: "a record that was refused is loaded, and compacted before its letter is marked",
		278693: "a power cut takes a redriven row, and a person sets its batch aside",
		459422: "a token without rows outlives a restore of the state, and the workers crash",
		519031: "two batches are in doubt, and a remedy must meet the one that was shown",
		588730: "a token without rows outlives resolve --from-commits, on a table without evidence",
		875994: "a token without rows outlives a restore of the state, and the next try is refused",
	} {
		require.Empty(t, player.Run(seed, nil).Violations, story)
	}
}

func TestARunDependsOnItsSeedAlone(t *testing.T) {
	t.Parallel()
	player := newPlayer(t)
	for seed := range uint64(40) {
		var first, second strings.Builder
		outcome := player.Run(seed, &first)
		require.Equal(t, outcome, player.Run(seed, &second), "seed %d", seed)
		require.Equal(t, first.String(), second.String(), "seed %d", seed)
		require.Equal(t, outcome, player.Run(seed, nil), "seed %d, untraced", seed)
	}
}

func BenchmarkRun(b *testing.B) {
	player := newPlayer(b)
	for seed := uint64(0); b.Loop(); seed++ {
		if v := player.Run(seed, nil).Violations; len(v) > 0 {
			b.Fatal(fmt.Sprint("seed ", seed), v)
		}
	}
}
