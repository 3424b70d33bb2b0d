package sim

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/offsets"
)

const runsInCI = 2000

func TestNothingIsLostOrRepeated(t *testing.T) {
	t.Parallel()
	var faults [faultKinds]int
	halts, replays := map[offsets.HaltKind]int{}, 0
	for seed := uint64(1); seed <= runsInCI; seed++ {
		outcome := Run(seed, nil)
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
		require.Greater(t, n, 20, "fault %s", fault(f))
	}
	require.Greater(t, replays, runsInCI/5)
	require.Positive(t, halts[offsets.HaltDoubt])
	require.Positive(t, halts[offsets.HaltRetention])
}

// These seeds reach corners that a few thousand runs do not.
func TestRareSeeds(t *testing.T) {
	t.Parallel()
	for _, seed := range []uint64{505, 1115, 15364, 106710, 226579} {
		require.Empty(t, Run(seed, nil).Violations, "seed %d", seed)
	}
}

func TestARunDependsOnItsSeedAlone(t *testing.T) {
	t.Parallel()
	for seed := range uint64(40) {
		var first, second strings.Builder
		outcome := Run(seed, &first)
		require.Equal(t, outcome, Run(seed, &second), "seed %d", seed)
		require.Equal(t, first.String(), second.String(), "seed %d", seed)
		require.Equal(t, outcome, Run(seed, nil), "seed %d, untraced", seed)
	}
}

func BenchmarkRun(b *testing.B) {
	for seed := uint64(0); b.Loop(); seed++ {
		if v := Run(seed, nil).Violations; len(v) > 0 {
			b.Fatal(fmt.Sprint("seed ", seed), v)
		}
	}
}
