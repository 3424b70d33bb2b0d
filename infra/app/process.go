// Package app wires settings and adapters into pipelines that are ready to run.
package app

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"

	// A column's time zone must be known in an image that has no zone files.
	_ "time/tzdata"

	"sluice/handler"
	"sluice/handler/status"
	"sluice/infra/config"
	"sluice/infra/host"
	"sluice/infra/metrics"
)

// Process is what the pipelines of one process share.
type Process struct {
	Log     *slog.Logger
	Metrics *metrics.Metrics
	Runtime host.Runtime
	Host    string
	// ClientID tells this process from all others in a Kafka group.
	ClientID string

	mu    sync.Mutex
	heard map[string]*handler.Heard
}

// heardBy is what all of this process's runs of a pipeline have heard.
func (p *Process) heardBy(pipeline string) *handler.Heard {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.heard[pipeline] == nil {
		p.heard[pipeline] = &handler.Heard{}
	}
	return p.heard[pipeline]
}

// NewProcess does no I/O. Its metrics only count, until they are started.
func NewProcess(settings *config.Settings, version string, log *slog.Logger) *Process {
	name, err := os.Hostname()
	if err != nil {
		name = "unknown"
	}
	p := &Process{Log: log, Metrics: metrics.New(settings.Metrics, version, log), Host: name, heard: map[string]*handler.Heard{}}
	p.ClientID = status.ClientID(name, p.Runtime.Random())
	return p
}

// Serve runs a job on a pipeline, and serves or pushes metrics meanwhile. When a
// restart is asked for, it closes the pipeline, loads the settings again, and
// starts the job anew. MAX_RUNTIME counts across restarts.
func (p *Process) Serve(ctx context.Context, settings *config.Settings, reload func() (*config.Settings, error), job func(*Pipeline) error) error {
	observer := p.Metrics.Observer(settings.Options.Pipeline)
	stop, err := p.Metrics.Start(ctx)
	if err != nil {
		return err
	}
	defer stop()
	began := p.Runtime.Now()
	for err = p.serveOnce(ctx, settings, job); errors.Is(err, handler.ErrRestart); {
		p.Log.Info("restarting, as was asked for", "pipeline", settings.Options.Pipeline)
		if settings, err = reload(); err != nil {
			break
		}
		if limit := &settings.Options.MaxRuntime; *limit > 0 {
			*limit = max(*limit-p.Runtime.Now().Sub(began), time.Nanosecond)
		}
		err = p.serveOnce(ctx, settings, job)
	}
	if err != nil {
		observer.Failed()
	}
	return err
}

func (p *Process) serveOnce(ctx context.Context, settings *config.Settings, job func(*Pipeline) error) error {
	pipeline, err := rideOut(ctx, settings.Options.MaxRuntime, func() (*Pipeline, error) {
		pipeline, err := p.Open(ctx, settings)
		if isAway(err) {
			p.Log.Warn("waiting for the format's schema", "error", err)
		}
		return pipeline, err
	})
	if err != nil {
		return err
	}
	defer pipeline.Close()
	return job(pipeline)
}
