package mirror_test

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/handler/internal/mirror"
	"sluice/offsets"
)

type clock struct{}

func (clock) Now() time.Time { return time.Now() }

func (clock) Sleep(_ context.Context, d time.Duration) error {
	time.Sleep(d)
	return nil
}

type task chan struct{}

func (done task) Wait(d time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(d):
		return false
	}
}

func TestACommitThatHangsHoldsUpNoTickAndTheLastOffsetsStillArrive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var commits []int64
		key := offsets.Key{Topic: "orders"}
		m := mirror.Mirror{
			Clock: clock{}, Log: slog.New(slog.DiscardHandler),
			Go: func(f func()) mirror.Task {
				done := make(task)
				go func() { f(); close(done) }()
				return done
			},
			Commit: func(ctx context.Context, next map[offsets.Key]int64) error {
				if commits = append(commits, next[key]); len(commits) == 1 {
					<-ctx.Done()
				}
				return ctx.Err()
			},
		}
		began := time.Now()
		for _, next := range []int64{10, 20, 30} {
			state := &offsets.State{}
			state.Add(key, "").Enrol(offsets.Start{Offset: next})
			m.Follow(state, []offsets.Key{key})
			m.Tick(t.Context())
		}
		require.Equal(t, began, time.Now())
		m.Close(t.Context())
		require.Equal(t, []int64{10, 30}, commits)
	})
}
