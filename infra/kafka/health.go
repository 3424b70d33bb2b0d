package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"sluice/handler"
	"sluice/infra/kafka/internal/login"
)

const (
	// probeAfter is how long a first question may go unanswered before the
	// brokers' ports are examined.
	probeAfter = time.Second
	// patience is how long a refusal must last, where the same settings have
	// worked before. A broker that is starting may refuse a good password.
	patience = 10 * time.Second
	// memory is how long a failure counts as present. librdkafka repeats one
	// that lasts every 30 s.
	memory = 45 * time.Second
)

// health gathers the failures to connect that librdkafka reports beside the
// calls, which themselves only time out, and tells wrong settings from an outage.
type health struct {
	hide   func(string) string
	prober login.Prober

	// proven says that a broker has answered a question.
	proven atomic.Bool

	mu sync.Mutex
	// last is the latest failure, and refusal the latest that waiting cannot cure.
	last, refusal     error
	lastAt, refusalAt time.Time
	// doubtedAt and doubtedLast span the refusals that are still within patience.
	doubtedAt, doubtedLast time.Time
	// failures counts the values of last.
	failures int
	watchers map[*watcher]struct{}
}

// watcher is a call that waits for the brokers.
type watcher struct{ cancel context.CancelCauseFunc }

func newHealth(hide func(string) string, p login.Prober) *health {
	return &health{hide: hide, prober: p, watchers: map[*watcher]struct{}{}}
}

// observe takes note of an error event.
func (h *health) observe(ctx context.Context, event rd.Error) {
	if !isConnectionFailure(event.Code()) {
		return
	}
	text := h.hide(event.Error())
	if strings.Contains(text, certificateRefused) {
		if err := h.prober.Certificate(ctx, text); err != nil {
			h.failed(err)
			return
		}
	}
	h.failed(explainConnection(event.Code(), text, h.proven.Load()))
}

// failed takes note of a *handler.ConfigError or a *handler.AwayError.
func (h *health) failed(err error) {
	now := time.Now()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.last, h.lastAt = err, now
	h.failures++
	refusal, ok := errors.AsType[*handler.ConfigError](err)
	if !ok {
		return
	}
	if now.Sub(h.doubtedLast) > memory {
		h.doubtedAt = now
	}
	h.doubtedLast = now
	if h.proven.Load() && now.Sub(h.doubtedAt) < patience {
		h.last = away(refusal.Err)
		return
	}
	// The first refusal is the cause of those that follow.
	if h.refused(now) == nil {
		h.refusal, h.refusalAt = err, now
	}
	for w := range h.watchers {
		w.cancel(h.refusal)
	}
}

func (h *health) refused(now time.Time) error {
	if now.Sub(h.refusalAt) > memory {
		return nil
	}
	return h.refusal
}

func (h *health) succeeded() { h.proven.Store(true) }

// news returns a present refusal, or else a failure that came after the one
// numbered seen, which it moves on.
func (h *health) news(seen *int) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if *seen == h.failures && h.refusal == nil {
		return nil
	}
	now := time.Now()
	if err := h.refused(now); err != nil {
		return err
	}
	fresh := *seen != h.failures && now.Sub(h.lastAt) < 2*serveInterval
	*seen = h.failures
	if fresh {
		return h.last
	}
	return nil
}

// watch returns a context that ends, with the cause, when waiting for the
// brokers is seen to be in vain.
func (h *health) watch(ctx context.Context) (watched context.Context, done func()) {
	watched, cancel := context.WithCancelCause(ctx)
	w := &watcher{cancel}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.watchers[w] = struct{}{}
	if err := h.refused(time.Now()); err != nil {
		cancel(err)
	}
	if !h.proven.Load() {
		timer := time.AfterFunc(probeAfter, func() {
			if h.proven.Load() {
				return
			}
			if err := h.prober.Ports(watched); err != nil && !h.proven.Load() {
				cancel(err)
			}
		})
		context.AfterFunc(watched, func() { timer.Stop() })
	}
	return watched, func() {
		cancel(nil)
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.watchers, w)
	}
}

// interrupt ends every call that waits.
func (h *health) interrupt(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for w := range h.watchers {
		w.cancel(cause)
	}
}

// silence is the error of a call that got no answer.
func (h *health) silence(what string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if last, ok := errors.AsType[*handler.AwayError](h.last); ok && time.Since(h.lastAt) < memory {
		return away(fmt.Errorf("%s: no answer; the last failure was: %w", what, last.Err))
	}
	if !h.proven.Load() {
		return away(fmt.Errorf("%s: no answer; check that SLUICE_KAFKA_BROKERS names Kafka's own ports", what))
	}
	return away(fmt.Errorf("%s: no answer", what))
}

// classify gives a type to the error of a call, unless it has one.
func (h *health) classify(err error) error {
	if refusal, ok := errors.AsType[*handler.ConfigError](err); ok {
		return refusal
	}
	if outage, ok := errors.AsType[*handler.AwayError](err); ok {
		return outage
	}
	if cause, ok := errors.AsType[rd.Error](err); ok {
		return explainReply(cause, h.hide(err.Error()))
	}
	return err
}
