// Package outage waits for a service that is away.
package outage

import (
	"context"
	"fmt"
	"time"

	"github.com/sethvargo/go-retry"
)

const (
	firstWait   = 100 * time.Millisecond
	longestWait = 5 * time.Second
	// ComplainEvery spaces the log lines and history entries of one outage.
	ComplainEvery = 30 * time.Second
)

// Clock is the caller's time, which a simulation may own.
type Clock interface {
	Now() time.Time
	Sleep(ctx context.Context, d time.Duration) error
}

// Waiter says which failures are waited out, and how. It is safe for concurrent use.
type Waiter struct {
	Clock Clock
	// Backoff returns a new series of waits.
	Backoff func(first, most time.Duration) retry.Backoff
	// Patience bounds an outage. 0 is for ever.
	Patience time.Duration
	// Service names the service that a failure shows to be away, or gives "" if
	// waiting cannot cure it.
	Service func(error) string
	// Report is told of each failure that is waited out. It should complain only when asked.
	Report func(service string, err error, complain bool)
	// Publish, if set, follows a complaint where the caller is about to sleep anyway, and so may take time.
	Publish func(context.Context)
}

// Outage is one spell of waiting.
type Outage struct {
	waiter            *Waiter
	backoff           retry.Backoff
	failures          uint64
	began, complained time.Time
}

// Begin returns an outage that starts with its first failure.
func (w *Waiter) Begin() *Outage { return &Outage{waiter: w} }

// End makes the next failure the first of a new outage.
func (o *Outage) End() { o.failures = 0 }

// Note reports a failure and returns how long to wait before the next try. It
// returns the failure itself if waiting cannot cure it, or patience has run out.
func (o *Outage) Note(failure error) (time.Duration, error) {
	w := o.waiter
	service := w.Service(failure)
	if service == "" {
		return 0, failure
	}
	now := w.Clock.Now()
	if o.failures == 0 {
		o.backoff, o.began = w.Backoff(firstWait, longestWait), now
	}
	if w.Patience > 0 && now.Sub(o.began) >= w.Patience {
		return 0, fmt.Errorf("gave up after %s: %w", w.Patience, failure)
	}
	complain := now.Sub(o.complained) >= ComplainEvery
	if complain {
		o.complained = now
	}
	w.Report(service, failure, complain)
	wait, _ := o.backoff(o.failures)
	o.failures++
	return wait, nil
}

// Wait sleeps after a failure that waiting may cure, and returns any other.
func (o *Outage) Wait(ctx context.Context, failure error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	before := o.complained
	wait, err := o.Note(failure)
	if err != nil {
		return err
	}
	if o.waiter.Publish != nil && !o.complained.Equal(before) {
		o.waiter.Publish(ctx)
	}
	if err := o.waiter.Clock.Sleep(ctx, wait); err != nil {
		return fmt.Errorf("%w, while %v", err, failure) //nolint:errorlint // The outage is only context: the wait is over.
	}
	return nil
}

// Value calls f until it succeeds, or fails in a way that waiting cannot cure.
func Value[T any](ctx context.Context, w *Waiter, f func(context.Context) (T, error)) (T, error) {
	o := Outage{waiter: w}
	// The wait is spent on the Waiter's clock, so none is left for the real one.
	atOnce := func(uint64) (time.Duration, bool) { return 0, false }
	return retry.DoValue(ctx, atOnce, func(ctx context.Context) (T, error) {
		result, failure := f(ctx)
		if failure == nil {
			return result, nil
		}
		if err := o.Wait(ctx, failure); err != nil {
			return result, err
		}
		return result, retry.RetryableError(failure)
	})
}

// Retry is Value for a call without a result.
func (w *Waiter) Retry(ctx context.Context, f func(context.Context) error) error {
	_, err := Value(ctx, w, func(ctx context.Context) (struct{}, error) { return struct{}{}, f(ctx) })
	return err
}
