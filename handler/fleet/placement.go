package fleet

import (
	"cmp"
	"maps"
	"math"
	"math/bits"
	"slices"
)

// placement is where one pipeline's partitions are.
type placement struct {
	pipeline string
	// shares has one member for each worker in the pipeline's group.
	shares map[string]load
	// fixed says that the pipeline counts, but must not move.
	fixed bool
	// onlyIfBehind says that it must not move just to even out counts.
	onlyIfBehind bool
}

// load is some partitions.
type load struct {
	partitions int
	// lag is their lag times their priority, for those that are behind.
	lag int64
}

// move passes what one worker has of a pipeline to a worker that has none of it.
type move struct {
	pipeline, from, to string
}

// coarse keeps a number's first three bits, so that workers that look a moment
// apart mostly see the same.
func coarse(n int64) int64 {
	shift := max(bits.Len64(uint64(n))-3, 0)
	return n >> shift << shift
}

// plan gives the moves that even out the workers: first their lag, then their
// counts of partitions. It moves a pipeline once at most, and its result depends
// on its argument alone.
//
// A group gives each member as many partitions as any other, give or take one. So
// a pipeline can only move where some member has none.
func plan(placements []placement) []move {
	totals := map[string]load{}
	for _, p := range placements {
		for worker, share := range p.shares {
			totals[worker] = totals[worker].plus(share, 1)
		}
	}
	placements = slices.Clone(placements)
	var moves []move
	for {
		at, best := bestMove(placements, totals)
		if at < 0 {
			return moves
		}
		share := placements[at].shares[best.from]
		totals[best.from], totals[best.to] = totals[best.from].plus(share, -1), totals[best.to].plus(share, 1)
		placements[at].fixed = true
		moves = append(moves, best)
	}
}

func (l load) plus(other load, sign int) load {
	return load{l.partitions + sign*other.partitions, l.lag + int64(sign)*other.lag}
}

func (l load) compare(other load) int {
	return cmp.Or(cmp.Compare(l.lag, other.lag), cmp.Compare(l.partitions, other.partitions))
}

// bestMove returns the index of the pipeline whose move gains most, or -1.
func bestMove(placements []placement, totals map[string]load) (at int, best move) {
	at = -1
	var most load
	for i, p := range placements {
		workers := slices.Sorted(maps.Keys(p.shares))
		for _, from := range workers {
			if p.fixed || p.shares[from].partitions == 0 {
				continue
			}
			for _, to := range workers {
				gained := p.gain(p.shares[from], totals[from], totals[to])
				if p.shares[to].partitions == 0 && gained.compare(most) > 0 {
					at, best, most = i, move{p.pipeline, from, to}, gained
				}
			}
		}
	}
	return at, best
}

// gain is how much a move evens out two workers, or nothing if that is not worth a rebalance.
func (p placement) gain(share, from, to load) load {
	counted := from.partitions - to.partitions - share.partitions
	if share.lag == 0 {
		if p.onlyIfBehind || counted <= 0 {
			return load{}
		}
		return load{partitions: counted}
	}
	// Lag drifts, so a move between workers that are nearly even, or one that only
	// swaps their places, would soon be undone.
	gap := from.lag - to.lag
	if gap < from.lag/4 || gap < share.lag+share.lag/4 {
		return load{}
	}
	// The sum of the squares of the workers' lags falls by twice the square of this.
	return load{counted, int64(math.Sqrt(float64(share.lag) * float64(gap-share.lag)))}
}
