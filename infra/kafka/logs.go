package kafka

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"sluice/infra/kafka/internal/login"
)

const (
	// Of each kind of line, logBurst are written in a logWindow.
	logBurst  = 3
	logWindow = time.Minute

	syslogWarning = 4
	syslogDebug   = 7
)

// logs passes librdkafka's lines to slog, without secrets and without flooding.
type logs struct {
	log     *slog.Logger
	secrets *strings.Replacer

	mu    sync.Mutex
	kinds map[string]*logKind
}

// logKind counts the lines that have one tag.
type logKind struct {
	since            time.Time
	written, dropped int
}

func newLogs(log *slog.Logger, secrets []string) *logs {
	// A secret that starts with another must be matched first.
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, secret := range secrets {
		if secret != "" {
			pairs = append(pairs, secret, login.Hidden)
		}
	}
	return &logs{log: log, secrets: strings.NewReplacer(pairs...), kinds: map[string]*logKind{}}
}

// secrets returns the values that must never be shown.
func (p properties) secrets() []string {
	var out []string
	for name, value := range p {
		if matchesAny(strings.HasSuffix, name, "password", "secret", "passphrase", "key.pem", "oauthbearer.config") {
			out = append(out, value)
		}
	}
	return out
}

func (l *logs) hide(text string) string { return l.secrets.Replace(text) }

func (l *logs) write(r role, line rd.LogEvent) {
	level := slog.LevelInfo
	switch {
	case line.Tag == "CONFWARN" && strings.Contains(line.Message, "will be ignored by this"):
		// The admin client is a producer, and is given the consumer's properties too.
		return
	case line.Level <= syslogWarning:
		// librdkafka retries by itself. What ends a run is returned, and logged there.
		level = slog.LevelWarn
	case line.Level < syslogDebug:
		level = slog.LevelDebug
	}
	attrs := []slog.Attr{slog.String("client", string(r)), slog.String("tag", line.Tag)}
	// Debug lines come only when the debug property asks for them, so all are shown.
	if line.Level < syslogDebug {
		dropped, ok := l.admit(line.Tag, line.Timestamp)
		if !ok {
			return
		}
		if dropped > 0 {
			attrs = append(attrs, slog.Int("similar_dropped", dropped))
		}
	}
	l.log.LogAttrs(context.Background(), level, "librdkafka: "+l.hide(line.Message), attrs...)
}

// admit reports whether a line may be written, and how many were not since the last.
func (l *logs) admit(tag string, now time.Time) (dropped int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	kind := l.kinds[tag]
	if kind == nil {
		kind = &logKind{}
		l.kinds[tag] = kind
	}
	if now.Sub(kind.since) >= logWindow {
		dropped, *kind = kind.dropped, logKind{since: now}
	}
	if kind.written == logBurst {
		kind.dropped++
		return 0, false
	}
	kind.written++
	return dropped, true
}
