package fleet

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/infra/host"
)

const mib = 1 << 20

// settle has each account ask a few times, as its batches come and go.
func settle(lags map[*account]int64) map[*account]int {
	grants := map[*account]int{}
	for range 6 {
		for a, lag := range lags {
			grants[a] = a.BatchBytes(lag)
		}
	}
	return grants
}

func TestMemoryGoesByLagTimesPriority(t *testing.T) {
	b := &budget{memory: 2 * (3 + 40) * mib}
	plain, urgent, quiet := b.open(1, 100*mib, ""), b.open(6, 100*mib, ""), b.open(1000, 100*mib, "")
	grants := settle(map[*account]int64{plain: 2_000_000, urgent: 1_000_000, quiet: 0})
	require.InDelta(t, 11*mib, grants[plain], 1000)
	require.InDelta(t, 31*mib, grants[urgent], 1000)
	require.Equal(t, mib, grants[quiet])
}

func TestMemoryThatOneCannotUseGoesToTheRest(t *testing.T) {
	b := &budget{memory: 2 * 40 * mib}
	bounded, other := b.open(1, 8*mib, ""), b.open(1, 100*mib, "")
	grants := settle(map[*account]int64{bounded: 1e9, other: 10})
	require.Equal(t, 8*mib, grants[bounded])
	require.InDelta(t, 32*mib, grants[other], 1000)
}

func TestCaughtUpPipelineHasRoomToGrow(t *testing.T) {
	b := &budget{memory: 100 * mib, inserts: 1, runtime: host.Runtime{}}
	a := b.open(1, 48*mib, "")
	done, err := a.Insert(t.Context(), 3*mib)
	require.NoError(t, err)
	done()
	require.Equal(t, 6*mib, a.BatchBytes(0))
}

func TestGrantsNeverPassTheBudget(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{1, 2, 7, 50, 500} {
		b := &budget{memory: 192 * mib}
		held := map[*account][2]int{}
		var accounts []*account
		for range n {
			accounts = append(accounts, b.open(1+random.IntN(10), 1+random.IntN(200*mib), ""))
		}
		for range 1000 {
			a := accounts[random.IntN(n)]
			grant := a.BatchBytes(random.Int64N(1 << random.IntN(40)))
			require.Positive(t, grant)
			held[a] = [2]int{held[a][1], grant}
			sum := 0
			for _, two := range held {
				sum += two[0] + two[1]
			}
			require.LessOrEqual(t, sum, b.memory, "%d pipelines", n)
		}
	}
}

// queue asks for turns, and records the order in which they come.
type queue struct {
	t      *testing.T
	budget *budget
	// servers are those of the pipelines that ask next.
	servers string

	mu      sync.Mutex
	granted []string
	done    map[string]func()
}

func newQueue(t *testing.T, inserts int) *queue {
	return &queue{t: t, budget: &budget{memory: 100 * mib, inserts: inserts, runtime: host.Runtime{}}, done: map[string]func(){}}
}

func (q *queue) ask(ctx context.Context, name string, priority int, lag int64) {
	a := q.budget.open(priority, mib, q.servers)
	a.BatchBytes(lag)
	go func() {
		if done, err := a.Insert(ctx, 1); err == nil {
			q.mu.Lock()
			defer q.mu.Unlock()
			q.granted, q.done[name] = append(q.granted, name), done
		}
	}()
	synctest.Wait()
}

func (q *queue) order() []string {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.granted)
}

func (q *queue) finish(name string) {
	q.done[name]()
	synctest.Wait()
}

func TestTurnsGoToTheQuietAndThenByLag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t, 1)
		q.ask(t.Context(), "first", 1, 10_000)
		q.ask(t.Context(), "little", 1, 10_000)
		q.ask(t.Context(), "much", 1, 500_000)
		q.ask(t.Context(), "urgent", 100, 10_000)
		q.ask(t.Context(), "quiet", 1, 3)
		for _, name := range []string{"first", "quiet", "urgent", "much"} {
			require.Equal(t, name, q.order()[len(q.order())-1])
			q.finish(name)
		}
		require.Equal(t, []string{"first", "quiet", "urgent", "much", "little"}, q.order())
	})
}

func TestOneTurnIsKeptForTheQuiet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t, 3)
		for _, name := range []string{"a", "b", "c"} {
			q.ask(t.Context(), name, 1, 1e6)
		}
		q.ask(t.Context(), "quiet", 1, 0)
		q.ask(t.Context(), "fifth", 1, 0)
		require.Equal(t, []string{"a", "b", "quiet"}, q.order())
	})
}

func TestNoPipelineStarves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t, 1)
		q.ask(t.Context(), "first", 1, 1e9)
		q.ask(t.Context(), "little", 1, 10_000)
		time.Sleep(longestWait)
		q.ask(t.Context(), "much", 1000, 1e9)
		q.finish("first")
		require.Equal(t, []string{"first", "little"}, q.order())
	})
}

func TestTurnThatIsGivenUpOrBackTwiceIsCountedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t, 1)
		ctx, cancel := context.WithCancel(t.Context())
		q.ask(t.Context(), "first", 1, 0)
		q.ask(ctx, "gone", 1, 0)
		q.ask(t.Context(), "second", 1, 0)
		q.ask(t.Context(), "third", 1, 0)
		cancel()
		synctest.Wait()
		q.finish("first")
		q.finish("first")
		require.Equal(t, []string{"first", "second"}, q.order())
	})
}

func TestHungTurnsHoldUpOnlyTheirOwnServers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t, 1)
		q.ask(t.Context(), "hung", 1, 1e6)
		q.ask(t.Context(), "beside it", 1, 1e6)
		q.servers = "other"
		q.ask(t.Context(), "elsewhere", 1, 1e6)
		time.Sleep(time.Millisecond)
		q.ask(t.Context(), "next", 1, 1e6)
		require.Equal(t, []string{"hung"}, q.order())

		time.Sleep(hungAfter)
		synctest.Wait()
		require.Equal(t, []string{"hung", "elsewhere"}, q.order())
		q.finish("elsewhere")
		q.finish("next")
		require.Equal(t, []string{"hung", "elsewhere", "next"}, q.order())
		q.finish("hung")
		require.Equal(t, []string{"hung", "elsewhere", "next", "beside it"}, q.order())
	})
}
