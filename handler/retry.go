package handler

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	firstWait   = 100 * time.Millisecond
	longestWait = 5 * time.Second
	// complainEvery spaces the log lines and history entries of one outage.
	complainEvery = 30 * time.Second
)

// outage is one spell of waiting for a service.
type outage struct {
	*session
	backoff           Backoff
	began, complained time.Time
}

// note reports a failure and returns how long to wait before the next try. It
// returns the failure itself if waiting cannot cure it, or patience has run out.
func (o *outage) note(err error) (time.Duration, error) {
	away, ok := errors.AsType[*AwayError](err)
	if !ok {
		return 0, err
	}
	now := o.Runtime.Now()
	if o.backoff == nil {
		o.backoff, o.began = o.Runtime.Backoff(firstWait, longestWait), now
	}
	if o.Patience > 0 && now.Sub(o.began) >= o.Patience {
		return 0, fmt.Errorf("gave up after %s: %w", o.Patience, err)
	}
	o.Observer.Retry(away.Service)
	o.Observer.Alive()
	if now.Sub(o.complained) >= complainEvery {
		o.complained = now
		o.Log.Warn("waiting for a service", "service", away.Service, "error", away.Err.Error())
		o.noteError(err)
	}
	wait, _ := o.backoff.Next()
	return wait, nil
}

// wait sleeps after a failure that waiting may cure, and returns any other.
func (o *outage) wait(ctx context.Context, failure error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	wait, err := o.note(failure)
	if err != nil {
		return err
	}
	if err := o.Runtime.Sleep(ctx, wait); err != nil {
		return fmt.Errorf("%w, while %v", err, failure) //nolint:errorlint // The outage is only context: the wait is over.
	}
	return nil
}

// retry calls f until it succeeds, or fails in a way that waiting cannot cure.
func (s *session) retry(ctx context.Context, f func(context.Context) error) error {
	o := outage{session: s}
	for {
		err := f(ctx)
		if err == nil {
			return nil
		}
		if err := o.wait(ctx, err); err != nil {
			return err
		}
	}
}

// retrying is retry for a call with a result.
func retrying[T any](ctx context.Context, s *session, f func(context.Context) (T, error)) (T, error) {
	var result T
	err := s.retry(ctx, func(ctx context.Context) (err error) {
		result, err = f(ctx)
		return err
	})
	return result, err
}
