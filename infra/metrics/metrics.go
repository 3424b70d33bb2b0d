// Package metrics shows what the pipelines of a process do: as Prometheus
// metrics, scraped or pushed, and as the probes /healthz and /readyz.
//
// No message can add series without bound, and no failure of a gateway or a
// scraper holds up a pipeline.
package metrics

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	dto "github.com/prometheus/client_model/go"

	"sluice/handler"
)

// Metrics holds the metrics and the health of one process. Its methods are safe
// for concurrent use.
type Metrics struct {
	cfg     Config
	log     *slog.Logger
	now     func() time.Time
	process *prometheus.Registry
	broken  prometheus.Gauge

	mu         sync.Mutex
	observers  map[string]*Observer
	allowEmpty bool
}

// New does no I/O. A Metrics that is never started only counts.
func New(cfg Config, version string, log *slog.Logger) *Metrics {
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: buildInfo, Help: "Always 1. Its labels say what is running.",
		ConstLabels: prometheus.Labels{"version": version, "goversion": runtime.Version()},
	})
	build.Set(1)
	broken := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "sluice_definitions_broken", Help: "1 while the latest pipeline definitions are refused, and earlier ones stay in force.",
	})
	process := prometheus.NewRegistry()
	process.MustRegister(build, broken, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return &Metrics{cfg: cfg, log: log, now: time.Now, process: process, broken: broken, observers: map[string]*Observer{}}
}

// buildInfo also marks a gateway's group as one of ours.
const buildInfo = "sluice_build_info"

// Observer returns the pipeline's observer. It is the same one until Remove, so
// a pipeline that is restarted keeps its counts.
func (m *Metrics) Observer(pipeline string) *Observer {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.observers[pipeline] == nil {
		m.observers[pipeline] = newObserver(pipeline, m.now)
	}
	return m.observers[pipeline]
}

// Remove drops the series and the health of a pipeline that this process no
// longer has. Do not call it on the way out: the last push would lack them.
func (m *Metrics) Remove(pipeline string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.observers, pipeline)
}

// AllowEmpty makes the process ready also while it has no pipeline. A process
// whose pipelines come and go calls it once it has read their definitions.
func (m *Metrics) AllowEmpty() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.allowEmpty = true
}

// DefinitionsBroken says whether the latest pipeline definitions were refused.
func (m *Metrics) DefinitionsBroken(broken bool) {
	if broken {
		m.broken.Set(1)
	} else {
		m.broken.Set(0)
	}
}

// pipelines returns the observers in the order of their names.
func (m *Metrics) pipelines() []*Observer {
	m.mu.Lock()
	defer m.mu.Unlock()
	out := make([]*Observer, 0, len(m.observers))
	for _, name := range slices.Sorted(maps.Keys(m.observers)) {
		out = append(out, m.observers[name])
	}
	return out
}

// Gather returns the metrics of the process and of all its pipelines.
func (m *Metrics) Gather() ([]*dto.MetricFamily, error) {
	all := prometheus.Gatherers{m.process}
	for _, o := range m.pipelines() {
		all = append(all, o.registry)
	}
	return all.Gather()
}

// Start serves and pushes, as far as the settings ask for either. Both go on
// after ctx ends, while the pipelines finish their batches, until stop is called.
// That makes the last push, and returns within a few seconds.
func (m *Metrics) Start(ctx context.Context) (stop func(), err error) {
	urls, err := m.cfg.gatewayURLs()
	if err != nil {
		return nil, &handler.ConfigError{Err: err}
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	if m.cfg.HTTPAddr != "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", m.cfg.HTTPAddr)
		if err != nil {
			cancel()
			return nil, &handler.ConfigError{Err: fmt.Errorf("cannot serve metrics: %w. Set SLUICE_HTTP_ADDR to a free address", err)}
		}
		m.log.Info("serving metrics and probes", "http_addr", listener.Addr().String())
		running.Go(func() { m.serve(ctx, listener) })
	}
	if len(urls) > 0 {
		p := newPusher(m.cfg, urls, instanceName(), m, m.log)
		running.Go(func() { p.run(ctx) })
	}
	return func() {
		for _, o := range m.pipelines() {
			o.Ready(false)
			o.Lag(nil)
		}
		cancel()
		running.Wait()
	}, nil
}

func (m *Metrics) serve(ctx context.Context, listener net.Listener) {
	const patience = 30 * time.Second
	server := &http.Server{
		Handler: m.routes(), ReadTimeout: patience, WriteTimeout: patience, IdleTimeout: 5 * time.Minute,
		ErrorLog: slog.NewLogLogger(m.log.Handler(), slog.LevelWarn),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); ctx.Err() == nil {
		m.log.Error("metrics and probes are no longer served; loading goes on", "error", err)
	}
}
