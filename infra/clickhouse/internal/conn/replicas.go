package conn

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sethvargo/go-retry"

	"sluice/infra/clickhouse/internal/fault"
)

// Replicas are addresses that should lead to one table, in order of preference.
type Replicas []*Server

// rest gives a replica's rest after so many earlier failures.
var rest = retry.WithCappedDuration(2*time.Minute, retry.NewExponential(2*time.Second))

// failed records that the server was away.
func (srv *Server) failed(err error) {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	// A replica that lags fails some calls and not others, so only time wipes the slate.
	if wait, _ := rest(srv.failures); time.Since(srv.restedAt) > wait+10*time.Second {
		srv.failures = 0
	}
	wait, _ := rest(srv.failures)
	srv.failures, srv.restedAt = srv.failures+1, time.Now().Add(wait)
	if _, answered := errors.AsType[*fault.Exception](err); !answered {
		srv.hangUp()
	}
}

// served ends a rest early, since no other replica would do.
func (srv *Server) served() {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	if srv.mute = nil; time.Now().Before(srv.restedAt) {
		srv.restedAt = time.Now()
	}
}

// resting is how much longer the other replicas go first. For a mute server it also gives
// the failure, and has it probed.
func (srv *Server) resting() (time.Duration, error) {
	srv.mu.Lock()
	defer srv.mu.Unlock()
	if srv.mute != nil {
		go srv.probe()
		return time.Hour, srv.mute
	}
	return max(0, time.Until(srv.restedAt)), nil
}

// probe finds out whether the server answers a new connection. If it is silent, as one that is
// frozen or whose host has gone, every call to it is ended: each would wait out its own limit.
func (srv *Server) probe() {
	srv.mu.Lock()
	if srv.probing || srv.closed.Load() {
		srv.mu.Unlock()
		return
	}
	srv.probing = true
	srv.mu.Unlock()

	s, err := srv.greet(context.Background())
	if err == nil {
		s.Close()
	}
	srv.mu.Lock()
	defer srv.mu.Unlock()
	srv.probing, srv.mute = false, nil
	if timedOut(err) {
		srv.mute = err
		for conn := range srv.open {
			_ = conn.Close()
		}
	}
}

func timedOut(err error) bool {
	timeout, ok := errors.AsType[interface {
		error
		Timeout() bool
	}](err)
	return ok && timeout.Timeout()
}

// attend makes a call, and records a failure. While the call is slow, the server is
// probed, if there is another to go to.
func (r Replicas) attend(srv *Server, call func() error) error {
	done := make(chan struct{})
	defer close(done)
	if len(r) > 1 {
		go func() {
			for {
				select {
				case <-done:
					return
				case <-time.After(2 * time.Second):
					srv.probe()
				}
			}
		}()
	}
	err := call()
	if fault.IsAway(err) {
		srv.failed(err)
	}
	return err
}

// Use tries work at each replica once, until one is not away.
func (r Replicas) Use(ctx context.Context, work func(*Session) error) error {
	rests := map[*Server]time.Duration{}
	mute := map[*Server]error{}
	for _, srv := range r {
		rests[srv], mute[srv] = srv.resting()
	}
	order := slices.SortedStableFunc(slices.Values(r), func(a, b *Server) int { return cmp.Compare(rests[a], rests[b]) })
	var failures error
	for i, srv := range order {
		err := mute[srv]
		if err == nil || i == 0 {
			err = r.attend(srv, func() error {
				// A load balancer may have another replica.
				return srv.each(ctx, func(_ int, err error) bool {
					_, last := errors.AsType[fault.Final](err)
					return fault.IsAway(err) && !last && srv.Balanced() && ctx.Err() == nil
				}, work)
			})
		}
		if !fault.IsAway(err) {
			srv.served()
		}
		if last, ok := errors.AsType[fault.Final](err); ok {
			return last.Err
		}
		if !fault.IsAway(err) || ctx.Err() != nil {
			return err
		}
		if i > 0 {
			err = fault.Away("%w; %w", errors.Unwrap(failures), errors.Unwrap(err))
		}
		failures = err
		if i+1 < len(order) {
			srv.log.Warn("trying another ClickHouse replica", "next", order[i+1].Address, "error", err)
		}
	}
	return failures
}

// Visit runs work at all addresses at once, and returns each one's error.
func (r Replicas) Visit(ctx context.Context, work func(i int, s *Session) error) []error {
	return r.VisitEach(ctx, func(*Server) int { return 1 }, work)
}

// VisitEach is Visit for up to so many servers behind each address. One that is mute is not waited for.
func (r Replicas) VisitEach(ctx context.Context, most func(*Server) int, work func(i int, s *Session) error) []error {
	return Together(len(r), func(i int) error {
		_, mute := r[i].resting()
		if mute != nil {
			return mute
		}
		var errs []error
		return r.attend(r[i], func() error {
			last := r[i].each(ctx, func(done int, err error) bool {
				errs = append(errs, err)
				return done < most(r[i])
			}, func(s *Session) error { return work(i, s) })
			return UnlessSomeAnswered(append(errs, last))
		})
	})
}

// Together runs n jobs at once, and returns each one's error.
func Together(n int, job func(i int) error) []error {
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := 1; i < n; i++ {
		wg.Go(func() { errs[i] = job(i) })
	}
	if n > 0 {
		errs[0] = job(0)
	}
	wg.Wait()
	return errs
}

// Worst picks an error that waiting cannot cure, or else any.
func Worst(errs []error) error {
	var found error
	for _, err := range errs {
		if err != nil && (found == nil || fault.IsAway(found) && !fault.IsAway(err)) {
			found = err
		}
	}
	return found
}

// UnlessSomeAnswered is worst, but forgives replicas that are away if one is not.
func UnlessSomeAnswered(errs []error) error {
	if err := Worst(errs); !fault.IsAway(err) || !slices.Contains(errs, nil) {
		return err
	}
	return nil
}
