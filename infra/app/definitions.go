package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"sluice/handler"
	"sluice/infra/config"
	"sluice/infra/definitions"
	"sluice/infra/nacos"
)

const dsnSetting = "CLICKHOUSE_DSN"

// Definitions are the pipelines that a process is pointed at. It must be closed.
type Definitions struct {
	// Settings are those of the flags and variables alone.
	Settings *config.Settings

	base   config.Sources
	reader definitions.Reader
	// stored is nil unless ClickHouse is among the sources.
	stored *Stored
}

// HasDefinitions says that flags and variables point at definitions.
func HasDefinitions(sources config.Sources) bool {
	settings, _ := sources.Load(nil)
	return namesDefinitions(settings) || onlyDSN(sources, settings)
}

// NamesDefinitions says that they do so in so many words, and not by giving only a DSN.
func NamesDefinitions(sources config.Sources) bool {
	settings, _ := sources.Load(nil)
	return namesDefinitions(settings)
}

func namesDefinitions(s *config.Settings) bool {
	return s.Definitions.File != "" || s.Definitions.Stored || s.Nacos.DataID != ""
}

// onlyDSN says that there is nothing to go by but what is stored.
func onlyDSN(sources config.Sources, s *config.Settings) bool {
	return !namesDefinitions(s) && sources.Has(dsnSetting) && !sources.Has("TOPICS") && !sources.Has("TABLE")
}

// OpenDefinitions does no I/O.
func OpenDefinitions(sources config.Sources, log *slog.Logger) (*Definitions, error) {
	settings, err := ProcessSettings(sources)
	if err != nil {
		return nil, err
	}
	d := &Definitions{Settings: settings, base: sources}
	if path := settings.Definitions.File; path != "" {
		d.reader.Sources = append(d.reader.Sources, definitions.File(path))
	}
	if implied := onlyDSN(sources, settings); implied || settings.Definitions.Stored {
		if d.stored, err = OpenStored(sources, log); err != nil {
			return nil, err
		}
		if implied {
			_, lacks := sources.Load(config.ToLoad())
			d.stored.whenEmpty = errors.Join(lacks, errors.New(`to run from definitions instead, set SLUICE_CONFIG, or store some with "sluice apply FILE"`))
		}
		d.reader.Sources = append(d.reader.Sources, d.stored)
	}
	if settings.Nacos.DataID != "" {
		client, err := nacos.Open(settings.Nacos)
		if err != nil {
			d.Close()
			return nil, err
		}
		d.reader.Sources = append(d.reader.Sources, client)
	}
	d.reader.Base = d.over(true)
	return d, nil
}

// ProcessSettings loads flags and variables, and fails only if a setting of the
// process's is wrong. The others may make sense only beside a definition.
func ProcessSettings(sources config.Sources) (*config.Settings, error) {
	settings, err := sources.Load(nil)
	problems, _ := errors.AsType[config.Problems](err)
	catalog := config.NewCatalog()
	if slices.ContainsFunc(problems, func(p config.Problem) bool {
		setting, _ := catalog.Find(p.Name)
		return setting.Process || p.Name == dsnSetting || p.Name == "MAX_RUNTIME" || p.Name == "IDLE_EXIT"
	}) {
		return nil, err
	}
	return settings, nil
}

// Close ends the connection to the stored definitions.
func (d *Definitions) Close() {
	if d.stored != nil {
		d.stored.Close()
	}
}

// over returns the flags and variables that win over a definition. Those that say
// where the definitions are stored do not redirect a pipeline with its own target.
func (d *Definitions) over(ownTarget bool) config.Sources {
	sources := d.base
	for _, layer := range []*config.Values{&sources.Flags, &sources.Variables} {
		*layer = maps.Clone(*layer)
		maps.DeleteFunc(*layer, func(name, _ string) bool {
			return name == "PIPELINE" || definitions.Connects(name) && ownTarget && d.stored != nil
		})
	}
	return sources
}

// sources returns all that a pipeline's settings come from, with its secrets read.
func (d *Definitions) sources(p definitions.Pipeline) (sources config.Sources, err error) {
	_, ownTarget := p.Settings[dsnSetting]
	sources = d.over(ownTarget)
	sources.Definition, err = p.Without(sources).Values()
	return sources, err
}

// chosen is the name that a flag or variable gives, if any.
func (d *Definitions) chosen() string {
	if d.base.Has("PIPELINE") {
		return d.Settings.Options.Pipeline
	}
	return ""
}

// Define returns the sources for a command that works on one pipeline: with its
// definition, if there is one.
func Define(ctx context.Context, sources config.Sources, needs config.Needs, log *slog.Logger) (config.Sources, error) {
	if !HasDefinitions(sources) {
		return sources, nil
	}
	d, err := OpenDefinitions(sources, log)
	if err != nil {
		return sources, err
	}
	defer d.Close()
	if !namesDefinitions(d.Settings) && sources.Meets(needs) {
		// Definitions that are broken or out of reach must not keep anyone from pausing.
		set, err := d.reader.Read(ctx)
		if p, ok := set.Find(d.chosen()); ok && err == nil && !p.PerTopic() {
			var defined config.Sources
			if defined, err = d.sources(p); err == nil {
				return defined, nil
			}
			log.Warn("going on without the pipeline's stored definition", "error", err)
		}
		return sources, nil
	}
	set, err := Patiently(ctx, func() (definitions.Set, error) { return d.reader.Read(ctx) })
	if err != nil {
		return sources, err
	}
	return d.pick(set, needs)
}

// pick finds the pipeline that is meant. A command that can do without one gets
// what all pipelines share.
func (d *Definitions) pick(set definitions.Set, needs config.Needs) (config.Sources, error) {
	name, names := d.chosen(), set.Names()
	if table := d.Settings.ClickHouse.Table; name == "" && table != "" {
		names = slices.DeleteFunc(names, func(n string) bool { return set[n].Settings["TABLE"].Text != table })
	}
	if name == "" && len(names) == 1 && !set[names[0]].PerTopic() {
		name = names[0]
	}
	p, found := set.Find(name)
	switch {
	case found && p.PerTopic():
		return d.base, configError("%q is one pipeline for each topic. Name one, as --pipeline %[1]s:TOPIC", name)
	case found:
		return d.sources(p)
	}
	shared := set.Shared()
	if _, oneTarget := shared.Settings[dsnSetting]; !oneTarget && len(set) > 0 && slices.Equal(needs, config.ToList()) {
		shared = set[set.Names()[0]].Connection()
	}
	sources, err := d.sources(shared)
	switch {
	case name == "" && !d.base.Has("TABLE") && err == nil && sources.Meets(needs):
		return sources, nil
	case d.base.Meets(needs):
		return d.base, nil
	case name == "" && err != nil:
		return sources, err
	}
	return sources, unknownPipeline(name, set)
}

func unknownPipeline(name string, set definitions.Set) error {
	const most = 20
	names := set.Names()
	listed := strings.Join(names[:min(len(names), most)], ", ")
	switch {
	case len(names) == 0:
		listed = "none"
	case len(names) > most:
		listed += ", and more (see: sluice pipelines)"
	}
	if name == "" {
		return configError("say which pipeline is meant, with --pipeline or SLUICE_PIPELINE. Defined are: %s", listed)
	}
	return configError("no pipeline %q is defined. Defined are: %s", name, listed)
}

func configError(format string, args ...any) error {
	return &handler.ConfigError{Err: fmt.Errorf(format, args...)}
}

// Read returns the definitions as they are now.
func (d *Definitions) Read(ctx context.Context) (definitions.Set, error) { return d.reader.Read(ctx) }
