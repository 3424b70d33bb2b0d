package app

import (
	"context"
	"errors"
	"time"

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
	var runtime host.Runtime
	began, backoff := runtime.Now(), runtime.Backoff(200*time.Millisecond, 5*time.Second)
	for {
		value, err := try()
		wait, _ := backoff.Next()
		if !isAway(err) || patience > 0 && runtime.Now().Sub(began)+wait > patience {
			return value, err
		}
		if err := runtime.Sleep(ctx, wait); err != nil {
			return value, err
		}
	}
}

func isAway(err error) bool {
	_, away := errors.AsType[*handler.AwayError](err)
	return away
}
