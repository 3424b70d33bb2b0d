package app

import (
	"context"
	"strings"

	"sluice/infra/config"
	"sluice/infra/definitions"
)

// Include adds the pipelines that the sources define, each with its own cluster,
// group and target. It reads the definitions once.
func (b *Board) Include(ctx context.Context, sources config.Sources) error {
	if !b.all || !HasDefinitions(sources) {
		return nil
	}
	d, err := OpenDefinitions(sources, b.base.Log)
	if err != nil {
		return err
	}
	defer d.Close()
	set, err := d.Read(ctx)
	if err != nil {
		// What ClickHouse knows is still worth showing, and Look tells if that is away.
		b.base.Log.Debug("the pipelines are shown without their definitions", "error", err)
		return nil
	}
	for _, name := range set.Names() {
		if err := b.include(ctx, d, set[name]); err != nil {
			b.base.Log.Warn("a pipeline is shown without its definition, if at all", "defined", name, "error", err)
		}
	}
	return nil
}

func (b *Board) include(ctx context.Context, d *Definitions, p definitions.Pipeline) error {
	sources, err := d.sources(p)
	if err != nil {
		return err
	}
	settings, err := p.Load(sources, config.ToSteer())
	if err != nil {
		return err
	}
	pipeline, err := b.base.process.OpenState(settings)
	if err != nil {
		return err
	}
	if !p.PerTopic() {
		b.defined = append(b.defined, pipeline)
		return nil
	}
	defer pipeline.Close()
	homes, err := pipeline.DB.PipelinesAnywhere(ctx)
	for _, home := range homes {
		if child, ok := p.ForTopic(strings.TrimPrefix(home.Pipeline, p.Name+":")); ok && child.Name == home.Pipeline && err == nil {
			err = b.include(ctx, d, child)
		}
	}
	return err
}
