package app

import (
	"context"
	"io"
	"slices"

	"sluice/coerce"
	"sluice/coerce/json"
	"sluice/handler"
	"sluice/infra/clickhouse"
	"sluice/infra/config"
)

// Pipeline is a handler.Pipeline with the adapters behind it. It must be closed.
type Pipeline struct {
	*handler.Pipeline
	Settings *config.Settings
	DB       *clickhouse.DB

	opened []io.Closer
}

// Open wires all of a pipeline, whose Patience is for ever. It reads the format's
// schema, if there is one, and connects to nothing else.
func (p *Process) Open(ctx context.Context, settings *config.Settings) (*Pipeline, error) {
	pipeline, err := p.OpenState(settings)
	if err != nil {
		return nil, err
	}
	if pipeline.Codec, err = coerce.NewCodec(json.Format{}, settings.Values); err != nil {
		pipeline.Close()
		return nil, err
	}
	pipeline.Format = "json"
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
	pipeline := &Pipeline{Settings: settings, DB: db, opened: []io.Closer{db}, Pipeline: &handler.Pipeline{
		Options: settings.Options,
		Store:   db.Store(), DeadLetters: db.DeadLetters(), History: db.History(),
		Runtime: p.Runtime, Observer: p.Metrics.Observer(name), Log: log, Host: p.Host,
	}}
	if settings.ClickHouse.Table != "" {
		pipeline.Target = db.Target()
	}
	return pipeline, nil
}

// Close ends every connection. A failure to do so loses nothing, and is only logged.
func (p *Pipeline) Close() {
	for _, adapter := range slices.Backward(p.opened) {
		if err := adapter.Close(); err != nil {
			p.Log.Warn("a connection did not close in good order", "error", err)
		}
	}
}
