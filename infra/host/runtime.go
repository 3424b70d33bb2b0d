// Package host is the machine that sluice runs on: its clock, its chance, its
// goroutines, and the limits of its container.
package host

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/sethvargo/go-retry"

	"sluice/handler"
)

// jitterPercent spreads workers that failed together.
const jitterPercent = 50

// Runtime is the real handler.Runtime.
type Runtime struct{}

// Now reads the clock.
func (Runtime) Now() time.Time { return time.Now() }

// Sleep returns ctx's error if that ends first.
func (Runtime) Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
	return ctx.Err()
}

// Random returns 64 bits from a generator that the system seeds for each process.
func (Runtime) Random() uint64 { return rand.Uint64() }

// Backoff returns Waits, one by one.
func (Runtime) Backoff(first, most time.Duration) handler.Backoff {
	return &backoff{waits: Waits(first, most)}
}

// Waits double from about first, and never pass most.
func Waits(first, most time.Duration) retry.Backoff {
	// The cap goes inside the jitter, or all workers would end up in step at it.
	ceiling := most / (100 + jitterPercent) * 100
	return retry.WithJitterPercent(jitterPercent, retry.WithCappedDuration(max(ceiling, 1), retry.NewExponential(max(first, 1))))
}

type backoff struct {
	waits   retry.Backoff
	attempt uint64
}

func (b *backoff) Next() (time.Duration, bool) {
	b.attempt++
	return b.waits(b.attempt - 1)
}

// Go runs f in a goroutine.
func (Runtime) Go(f func()) handler.Task {
	done := make(task)
	go func() {
		defer close(done)
		f()
	}()
	return done
}

type task chan struct{}

func (t task) Wait(d time.Duration) bool {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-t:
		case <-timer.C:
		}
	}
	select {
	case <-t:
		return true
	default:
		return false
	}
}
