package cli

import (
	"fmt"
	"log/slog"
	"math"
	"strings"
	"sync"
	"time"

	"sluice/handler"
)

const (
	// rateWindow is how far back the rate looks, so that a stall soon stops counting.
	rateWindow = 30 * time.Second
	// logEvery spaces the log lines that stand for the bar where there is no terminal.
	logEvery = 10 * time.Second
	barWidth = 20
)

// progress shows how far a backfill has come, in all of its copies.
type progress struct {
	console *console
	log     *slog.Logger
	now     func() time.Time

	mu      sync.Mutex
	samples []sample
	logged  time.Time
}

type sample struct {
	at        time.Time
	remaining int64
}

func newProgress(console *console, log *slog.Logger, now func() time.Time) *progress {
	return &progress{console: console, log: log, now: now}
}

func (p *progress) update(report handler.BackfillReport) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if report.Span == 0 {
		return
	}
	now := p.now()
	rate := p.rate(sample{now, report.Remaining})
	done := report.Span - report.Remaining
	percent := int(float64(done) / float64(report.Span) * 100)
	left := "unknown"
	if rate > 0 {
		left = seconds(math.Ceil(float64(report.Remaining) / rate)).String()
	}
	if p.console.terminal {
		filled := min(max(percent, 0), 100) * barWidth / 100
		// It fits in 80 columns: a line that wraps cannot be erased.
		p.console.setFooter(fmt.Sprintf("[%s%s] %3d%%  %s  %s/s  left: %s",
			strings.Repeat("#", filled), strings.Repeat(".", barWidth-filled), percent, number(done), number(int64(rate)), left))
	} else if now.Sub(p.logged) >= logEvery {
		p.logged = now
		p.log.Info("backfill progress", "backfill", report.Name, "percent", percent, "offsets_done", done,
			"offsets_left", report.Remaining, "offsets_per_second", int64(rate), "time_left", left)
	}
}

// rate adds a sample, and returns the recent offsets a second, or 0 if that is not known.
func (p *progress) rate(latest sample) float64 {
	p.samples = append(p.samples, latest)
	for len(p.samples) > 2 && latest.at.Sub(p.samples[1].at) >= rateWindow {
		p.samples = p.samples[1:]
	}
	first := p.samples[0]
	if !latest.at.After(first.at) {
		return 0
	}
	return float64(first.remaining-latest.remaining) / latest.at.Sub(first.at).Seconds()
}

// end takes the bar away.
func (p *progress) end() { p.console.setFooter("") }
