package fleet

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// onFirst puts single-partition pipelines with these lags on the first of some workers.
func onFirst(workers int, lags ...int64) []placement {
	var placements []placement
	for i, lag := range lags {
		p := placement{pipeline: fmt.Sprint("p", i), shares: map[string]load{"w0": {1, lag}}}
		for w := 1; w < workers; w++ {
			p.shares[fmt.Sprint("w", w)] = load{}
		}
		placements = append(placements, p)
	}
	return placements
}

// rounds carries out plans until there is none, and returns the workers' loads, least first.
func rounds(t *testing.T, placements []placement) []load {
	t.Helper()
	for round := 0; len(plan(placements)) > 0; round++ {
		require.Less(t, round, 20, "the moves never end")
		for _, mv := range plan(placements) {
			p := placements[slices.IndexFunc(placements, func(p placement) bool { return p.pipeline == mv.pipeline })]
			require.Zero(t, p.shares[mv.to])
			p.shares[mv.to], p.shares[mv.from] = p.shares[mv.from], load{}
		}
	}
	totals := map[string]load{}
	for _, p := range placements {
		for worker, share := range p.shares {
			totals[worker] = totals[worker].plus(share, 1)
		}
	}
	return slices.SortedFunc(maps.Values(totals), load.compare)
}

func TestCaughtUpPipelinesSpreadByCount(t *testing.T) {
	require.Equal(t, []load{{2, 0}, {2, 0}, {3, 0}}, rounds(t, onFirst(3, make([]int64, 7)...)))
}

func TestLaggingPipelinesDoNotPileUp(t *testing.T) {
	require.Equal(t, []load{{3, 600}, {3, 800}, {3, 900}}, rounds(t, onFirst(3, 900, 0, 0, 800, 0, 0, 600, 0, 0)))
}

func TestSmallGainIsNotWorthAMove(t *testing.T) {
	nearlyEven := onFirst(2, 1000, 100, 900)
	nearlyEven[2].shares = map[string]load{"w0": {}, "w1": {1, 900}}
	require.Empty(t, plan(nearlyEven))
	require.Empty(t, plan(onFirst(2, 1000)))
	require.Len(t, plan(onFirst(2, 1000, 400)), 1)
}

func TestWhatMustNotMoveStays(t *testing.T) {
	placements := onFirst(2, 1000, 1000, 0, 0, 0)
	placements[0].fixed = true
	for i := range placements {
		placements[i].onlyIfBehind = true
	}
	require.Equal(t, []move{{"p1", "w0", "w1"}}, plan(placements))
}

func TestOnlyAMemberWithoutAPartitionTakesOne(t *testing.T) {
	require.Empty(t, plan([]placement{
		{pipeline: "everywhere", shares: map[string]load{"a": {2, 9000}, "b": {1, 0}}},
		{pipeline: "only on a", shares: map[string]load{"a": {1, 9000}}},
	}))
}

func TestRandomFleetsComeToRestEvenly(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		lags := make([]int64, 1+random.IntN(30))
		for i := range lags {
			lags[i] = coarse(random.Int64N(1e7) * random.Int64N(2))
		}
		totals := rounds(t, onFirst(2+random.IntN(5), lags...))
		least, most := totals[0].lag, totals[len(totals)-1].lag
		require.LessOrEqual(t, most-least, max(slices.Max(lags)*5/4, most/4), "%v gave %v", lags, totals)
	}
}
