package app

import (
	"context"
	"errors"
	"time"

	"github.com/sethvargo/go-retry"

	"sluice/handler"
	"sluice/infra/host"
)

// Patience is how long a command that a person waits for rides out a service
// that is away. Workers and backfills wait for ever.
const Patience = 15 * time.Second

// Patiently calls try again while a service is away, for about Patience.
func Patiently[T any](ctx context.Context, try func() (T, error)) (T, error) {
	return rideOut(ctx, Patience, try)
}

// rideOut has no end if patience is 0.
func rideOut[T any](ctx context.Context, patience time.Duration, try func() (T, error)) (T, error) {
	began, waits := time.Now(), host.Waits(200*time.Millisecond, 5*time.Second)
	within := func(attempt uint64) (time.Duration, bool) {
		wait, _ := waits(attempt)
		return wait, patience > 0 && time.Since(began)+wait > patience
	}
	// A try that failed may have a result too, such as the findings so far.
	var value T
	err := retry.Do(ctx, within, func(context.Context) (err error) {
		value, err = try()
		if isAway(err) {
			return retry.RetryableError(err)
		}
		return err
	})
	if errors.Is(err, context.Canceled) && ctx.Err() != nil && isAway(err) {
		// The service's last failure is not why it ended.
		return value, ctx.Err()
	}
	return value, err
}

func isAway(err error) bool {
	_, away := errors.AsType[*handler.AwayError](err)
	return away
}
