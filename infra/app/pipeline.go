package app

import (
	"context"
	"io"
	"slices"

	"sluice/handler"
	"sluice/handler/status"
	"sluice/infra/clickhouse"
	"sluice/infra/config"
	"sluice/infra/formats"
	"sluice/infra/kafka"
)

// Pipeline is a handler.Pipeline with the adapters behind it. It must be closed.
type Pipeline struct {
	*handler.Pipeline
	Settings *config.Settings
	DB       *clickhouse.DB

	process *Process
	opened  []io.Closer
}

// Open wires all of a pipeline, whose Patience is for ever. It reads the format's
// schema, if there is one, and connects to nothing else.
func (p *Process) Open(ctx context.Context, settings *config.Settings) (*Pipeline, error) {
	pipeline, err := p.OpenState(settings)
	if err != nil {
		return nil, err
	}
	if err := pipeline.OpenCodec(ctx); err != nil {
		pipeline.Close()
		return nil, err
	}
	return pipeline, nil
}

// OpenState wires what it takes to see and steer a pipeline. That has no Codec,
// and has Kafka and a Target only where the settings name them.
func (p *Process) OpenState(settings *config.Settings) (*Pipeline, error) {
	name := settings.Options.Pipeline
	log := p.Log.With("pipeline", name)
	db, err := clickhouse.Open(settings.ClickHouse, name, log)
	if err != nil {
		return nil, err
	}
	pipeline := &Pipeline{Settings: settings, DB: db, process: p, opened: []io.Closer{db}, Pipeline: &handler.Pipeline{
		Options: settings.Options, Format: settings.Format.Format,
		Store: db.Store(), DeadLetters: db.DeadLetters(), History: db.History(),
		Runtime: p.Runtime, Observer: p.Metrics.Observer(name), Log: log, Host: p.Host, Heard: p.heardBy(name),
	}}
	if settings.ClickHouse.Table != "" {
		pipeline.Target = db.Target()
	}
	if settings.HasKafka {
		client, err := kafka.Open(settings.Kafka, p.ClientID, log)
		if err != nil {
			pipeline.Close()
			return nil, err
		}
		pipeline.Kafka, pipeline.opened = client, append(pipeline.opened, client)
	}
	return pipeline, nil
}

// OpenCodec lets a pipeline that OpenState gave read messages.
func (p *Pipeline) OpenCodec(ctx context.Context) (err error) {
	p.Codec, err = formats.Open(ctx, p.Settings.Format, p.Settings.Values, p.Log)
	if err == nil {
		p.DB.Follow(p.process.previewer(p.Settings, p.Kafka, p.Codec), p.Options.Start)
	}
	return err
}

// Viewer returns what reads the pipeline's status and past.
func (p *Pipeline) Viewer() *status.Viewer {
	return &status.Viewer{Pipeline: p.Options.Pipeline, Group: p.Options.Group, StartGroup: p.Options.StartGroup,
		Store: p.Store, Archive: p.DB.Archive(p.Options.Pipeline), Kafka: p.Kafka}
}

// Close ends every connection. A failure to do so loses nothing, and is only logged.
func (p *Pipeline) Close() {
	for _, adapter := range slices.Backward(p.opened) {
		if err := adapter.Close(); err != nil {
			p.Log.Warn("a connection did not close in good order", "error", err)
		}
	}
}
