package metrics

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

func (m *Metrics) routes() http.Handler {
	// Go's own series are many, so they are scraped but not pushed.
	goRuntime := prometheus.NewRegistry()
	goRuntime.MustRegister(collectors.NewGoCollector())

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{m, goRuntime}, promhttp.HandlerOpts{
		ErrorLog: slog.NewLogLogger(m.log.Handler(), slog.LevelWarn), ErrorHandling: promhttp.ContinueOnError,
	}))
	mux.Handle("GET /healthz", probe(m.healthy))
	mux.Handle("GET /readyz", probe(m.ready))
	return mux
}

// probe answers with a verdict, and a line for each pipeline that bears on it.
type probe func() (ok bool, notes []string)

func (p probe) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	ok, notes := p()
	status, verdict := http.StatusOK, "ok"
	if !ok {
		status, verdict = http.StatusServiceUnavailable, "failed"
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = fmt.Fprintln(w, strings.Join(append([]string{verdict}, notes...), "\n"))
}

// healthy fails only for what a restart can cure: a running loop that stands
// still. An outage or a halt would outlast the restart.
func (m *Metrics) healthy() (bool, []string) {
	var notes []string
	for _, o := range m.pipelines() {
		if h := o.health(); h.ready && h.still > m.cfg.HealthStall {
			notes = append(notes, fmt.Sprintf("%q has stood still for %s", o.name, h.still.Round(time.Second)))
		}
	}
	return len(notes) == 0, notes
}

// ready asks for one ready pipeline, not for all, so that a broken one cannot
// block the rollout of the others.
func (m *Metrics) ready() (bool, []string) {
	observers := m.pipelines()
	if len(observers) == 0 {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.allowEmpty, []string{"no pipeline is running"}
	}
	var notes []string
	for _, o := range observers {
		if h := o.health(); h.halt != "" {
			notes = append(notes, fmt.Sprintf("%q is halted: %s", o.name, h.halt))
		} else if !h.ready {
			notes = append(notes, fmt.Sprintf("%q is not ready", o.name))
		}
	}
	return len(notes) < len(observers), notes
}
