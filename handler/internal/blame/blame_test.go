package blame_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/handler/internal/blame"
)

// server refuses a group for its last bad message, and counts the queries.
func server(bad map[int]string, queries *int) blame.Test {
	return func(from, to int) (string, error) {
		*queries++
		for i := to - 1; i >= from; i-- {
			if bad[i] != "" {
				return bad[i], nil
			}
		}
		return "", nil
	}
}

func scattered(r *rand.Rand, n, count int) map[int]string {
	bad := map[int]string{}
	for _, i := range r.Perm(n)[:count] {
		bad[i] = fmt.Sprint("message ", i)
	}
	return bad
}

func TestEachBadMessageIsFoundWithItsOwnReason(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		n := r.IntN(200)
		bad := scattered(r, n, r.IntN(n+1)/(1+r.IntN(20)))
		found, err := blame.Search(n, server(bad, new(int)))
		require.NoError(t, err)
		require.Equal(t, bad, found, "seed %d", seed)
	}
}

func TestTheQueriesGrowWithTheBadMessages(t *testing.T) {
	for _, c := range []struct{ n, bad, most int }{{100_000, 1, 25}, {2000, 100, 800}, {2000, 2000, 2100}} {
		queries := 0
		_, err := blame.Search(c.n, server(scattered(rand.New(rand.NewPCG(1, 1)), c.n, c.bad), &queries))
		require.NoError(t, err)
		require.LessOrEqual(t, queries, c.most, "%d of %d", c.bad, c.n)
	}
}

func TestASearchStopsAtItsBound(t *testing.T) {
	queries, bad := 0, scattered(rand.New(rand.NewPCG(2, 2)), 100_000, 5000)
	found, err := blame.Search(100_000, server(bad, &queries))
	require.ErrorIs(t, err, blame.ErrBound)
	require.Equal(t, blame.MaxQueries, queries)
	require.Greater(t, len(found), 600)
	require.Subset(t, bad, found)
}

func TestNoMessageIsBlamedForWhatOnlyAGroupDoes(t *testing.T) {
	found, err := blame.Search(50, func(from, to int) (string, error) {
		if to-from > 1 {
			return "too many", nil
		}
		return "", nil
	})
	require.NoError(t, err)
	require.Empty(t, found)
}
