package app

import (
	"context"

	"sluice/handler"
	"sluice/handler/fleet"
	"sluice/infra/config"
	"sluice/infra/metrics"
	"sluice/infra/nacos"
)

// Supervise runs the pipelines that are defined, as they change, and serves or
// pushes metrics meanwhile.
func (p *Process) Supervise(ctx context.Context, defined *Definitions) error {
	stop, err := p.Metrics.Start(ctx)
	if err != nil {
		return err
	}
	defer stop()
	catalog := newCatalog(p, defined)
	defer catalog.close()
	settings := defined.Settings
	supervisor := fleet.Supervisor{
		Options: settings.Fleet, Catalog: catalog, Monitor: monitor{p.Metrics}, Runtime: p.Runtime, Log: p.Log,
		Worker: p.ClientID, IdleExit: settings.Options.IdleExit, MaxRuntime: settings.Options.MaxRuntime,
	}
	return supervisor.Run(ctx)
}

// monitor is metrics as a fleet.Monitor.
type monitor struct{ *metrics.Metrics }

func (m monitor) Observer(pipeline string) handler.Observer { return m.Metrics.Observer(pipeline) }
func (m monitor) Failed(pipeline string)                    { m.Metrics.Observer(pipeline).Failed() }

// Register lists the worker in Nacos until deregister is called, if the settings ask for that.
func (p *Process) Register(ctx context.Context, settings *config.Settings, version string) (deregister func(), err error) {
	if settings.Nacos.Service == "" {
		return func() {}, nil
	}
	client, err := nacos.Open(settings.Nacos)
	if err != nil {
		return nil, err
	}
	return client.Register(ctx, nacos.Instance{
		HTTPAddr: settings.Metrics.HTTPAddr, Beat: nacos.BeatInterval,
		Metadata: map[string]string{"host": p.Host, "version": version},
	}, p.Log)
}
