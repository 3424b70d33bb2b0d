package host

import (
	"context"
	"math"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestBackoffGrowsToItsCapAndStaysJittered(t *testing.T) {
	const first, most = 100 * time.Millisecond, 10 * time.Second
	backoff := Runtime{}.Backoff(first, most)
	wait, _ := backoff.Next()
	require.InDelta(t, first, wait, float64(first)/2)
	late := map[time.Duration]bool{}
	for attempt := range 200 {
		wait, stop := backoff.Next()
		require.False(t, stop)
		require.LessOrEqual(t, wait, most)
		if attempt >= 10 {
			require.Greater(t, wait, most/4)
			late[wait] = true
		}
	}
	require.Greater(t, len(late), 100)
}

func TestSleepAndWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r Runtime
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		began := r.Now()
		require.NoError(t, r.Sleep(ctx, time.Second))
		var err error
		task := r.Go(func() { err = r.Sleep(ctx, time.Hour) })
		require.False(t, task.Wait(0))
		require.False(t, task.Wait(time.Second))
		require.True(t, task.Wait(time.Hour))
		require.True(t, task.Wait(0))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Equal(t, time.Minute, r.Now().Sub(began))
	})
}

func TestLimitHeap(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(math.MaxInt64))
	t.Setenv("GOMEMLIMIT", "1GiB")
	Memory(300 << 20).LimitHeap()
	t.Setenv("GOMEMLIMIT", "")
	Memory(0).LimitHeap()
	require.EqualValues(t, math.MaxInt64, debug.SetMemoryLimit(-1))
	Memory(300 << 20).LimitHeap()
	require.EqualValues(t, 200<<20, debug.SetMemoryLimit(-1))
}
