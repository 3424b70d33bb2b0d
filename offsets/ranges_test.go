package offsets_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/offsets"
)

func span(start, end int64) offsets.Interval { return offsets.Interval{Start: start, End: end} }

func TestIntervalsAgreeWithABitmap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		var set offsets.Intervals
		var want [40]bool
		for range 12 {
			i, add := span(random.Int64N(41), random.Int64N(41)), random.IntN(3) > 0
			if add {
				set = set.With(i)
			} else {
				set = set.Without(i)
			}
			for offset := i.Start; offset < i.End; offset++ {
				want[offset] = add
			}
			window, total := span(random.Int64N(41), random.Int64N(41)), int64(0)
			for offset, has := range want {
				at := int64(offset)
				require.Equal(t, has, set.Contains(at))
				require.Equal(t, has && window.Start <= at && at < window.End, set.Within(window).Contains(at))
				if has {
					total++
				}
			}
			require.Equal(t, total, set.Len())
			for n, member := range set {
				require.Positive(t, member.Len())
				require.True(t, n == 0 || set[n-1].End < member.Start, "%v is not sorted and apart", set)
			}
		}
	}
}

func TestDescribeStopsAfterAFewRanges(t *testing.T) {
	var ranges []offsets.Range
	for p := range int32(10) {
		ranges = append(ranges, offsets.Range{Key: offsets.Key{Topic: "t", Partition: p}, Interval: span(1, offsets.Endless)})
	}
	require.Equal(t, "t/0 [1,…), t/1 [1,…)", offsets.Describe(ranges[:2]))
	require.Contains(t, offsets.Describe(ranges), "t/7 [1,…), and 2 more")
}
