package app

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"sluice/handler"
	"sluice/handler/fleet"
	"sluice/infra/config"
	"sluice/infra/definitions"
	"sluice/infra/kafka"
)

const (
	prefetchSetting = "KAFKA_PREFETCH_BYTES"
	// leastPrefetch is the least that the setting may be.
	leastPrefetch = 1 << 20
	// topicsWait keeps a cluster that is away from holding up the others' reloads.
	topicsWait = 5 * time.Second
)

// catalog is definitions as a fleet.Catalog.
type catalog struct {
	process *Process
	defined *Definitions
	// count is the number of pipelines at the last reading.
	count atomic.Int64

	// loaded holds the last reading's settings, by fingerprint, and topics the last
	// that each pattern was seen to match.
	loaded map[string]*config.Settings
	topics map[string][]string
	// clusters holds one client for all the pipelines on each cluster.
	clusters map[string]*kafka.Client
	// groups names the pipeline that had each group at the last reading.
	groups map[kafkaGroup]string
}

func newCatalog(process *Process, defined *Definitions) *catalog {
	return &catalog{process: process, defined: defined, topics: map[string][]string{}, clusters: map[string]*kafka.Client{}}
}

func (c *catalog) close() {
	for _, client := range c.clusters {
		_ = client.Close()
	}
}

// reading is one call of Pipelines.
type reading struct {
	*catalog
	nowLoaded map[string]*config.Settings
	inUse     map[*kafka.Client]bool
}

// Pipelines implements fleet.Catalog.
func (c *catalog) Pipelines(ctx context.Context) ([]fleet.Pipeline, error) {
	set, err := c.wanted(ctx)
	if err != nil {
		return nil, err
	}
	r := reading{c, map[string]*config.Settings{}, map[*kafka.Client]bool{}}
	var pipelines []fleet.Pipeline
	for _, name := range set.Names() {
		if set[name].PerTopic() {
			pipelines = append(pipelines, r.perTopic(ctx, set[name])...)
		} else {
			pipelines = append(pipelines, r.pipeline(set[name]))
		}
	}
	c.loaded, c.groups = r.nowLoaded, keepGroupsApart(pipelines, c.groups)
	maps.DeleteFunc(c.clusters, func(_ string, client *kafka.Client) bool { return !r.inUse[client] && client.Close() == nil })
	c.count.Store(int64(len(pipelines)))
	c.process.Metrics.AllowEmpty()
	return pipelines, nil
}

// wanted returns the definitions that this process runs.
func (c *catalog) wanted(ctx context.Context) (definitions.Set, error) {
	set, err := c.defined.Read(ctx)
	if err != nil {
		return nil, err
	}
	if name := c.defined.chosen(); name != "" {
		p, found := set.Find(name)
		if !found && c.loaded == nil {
			return nil, unknownPipeline(name, set)
		}
		if set = (definitions.Set{}); found {
			set[name] = p
		}
	}
	several := len(set) > 1 || slices.ContainsFunc(set.Names(), func(name string) bool { return set[name].PerTopic() })
	for _, name := range []string{"TOPICS", "TABLE", "KAFKA_GROUP"} {
		if several && c.defined.base.Has(name) {
			return nil, configError("SLUICE_%s is set, and would win over the definitions of all pipelines. Unset it, or run one with SLUICE_PIPELINE", name)
		}
	}
	return set, nil
}

func (r reading) pipeline(p definitions.Pipeline) fleet.Pipeline {
	out := fleet.Pipeline{Options: handler.Options{Pipeline: p.Name, IdleExit: r.defined.Settings.Options.IdleExit}}
	if idle, err := time.ParseDuration(p.Without(r.defined.base).Settings["IDLE_EXIT"].Text); err == nil {
		out.Options.IdleExit = idle
	}
	sources, err := r.defined.sources(p)
	if out.Broken = err; err != nil {
		return out
	}
	out.Fingerprint = fingerprint(sources.Definition)
	settings := r.loaded[out.Fingerprint]
	if settings == nil {
		if settings, out.Broken = p.Load(sources, config.ToLoad()); out.Broken != nil {
			return out
		}
		r.warnOfOverrides(p, sources)
	}
	r.nowLoaded[out.Fingerprint] = settings
	out.Options, out.Share, out.Servers = settings.Options, settings.Share, settings.ClickHouse.Servers()
	out.Kafka, out.Broken = r.cluster(settings.Kafka)
	out.Run = func(ctx context.Context, seat fleet.Seat) error { return r.run(ctx, p, sources, seat) }
	return out
}

// fingerprint covers secrets too, so a pipeline restarts when one is rotated. Maps
// are printed in the order of their keys.
func fingerprint[T any](value T) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%#v", value)))
}

func (r reading) warnOfOverrides(p definitions.Pipeline, sources config.Sources) {
	var overridden []string
	for name := range p.Settings {
		if _, used := sources.Definition[name]; !used {
			overridden = append(overridden, config.Prefix+name)
		}
	}
	if slices.Sort(overridden); len(overridden) > 0 {
		r.process.Log.Warn("flags or variables win over the pipeline's definition", "pipeline", p.Name, "settings", strings.Join(overridden, ", "))
	}
}

func (r reading) cluster(cfg kafka.Config) (handler.Kafka, error) {
	key := fingerprint(cfg)
	if r.clusters[key] == nil {
		client, err := kafka.Open(cfg, r.process.ClientID, r.process.Log)
		if err != nil {
			return nil, err
		}
		r.clusters[key] = client
	}
	r.inUse[r.clusters[key]] = true
	return r.clusters[key], nil
}

// perTopic gives a pipeline for each topic that the definition matches. While the
// brokers cannot say, those are the topics that they named last.
func (r reading) perTopic(ctx context.Context, p definitions.Pipeline) []fleet.Pipeline {
	parent := r.pipeline(p)
	if parent.Broken == nil {
		parent.Broken = r.listTopics(ctx, parent)
	}
	topics, listed := r.topics[p.Name]
	if !listed {
		return []fleet.Pipeline{parent}
	}
	var pipelines []fleet.Pipeline
	for _, topic := range topics {
		if child, ok := p.ForTopic(topic); ok {
			pipelines = append(pipelines, r.pipeline(child))
		}
	}
	return pipelines
}

func (r reading) listTopics(ctx context.Context, p fleet.Pipeline) error {
	// A topic that is listed by name and missing must fail its own pipeline alone.
	var names, patterns []string
	for _, topic := range p.Options.Topics {
		if strings.HasPrefix(topic, "^") {
			patterns = append(patterns, topic)
		} else {
			names = append(names, topic)
		}
	}
	if len(patterns) > 0 {
		bounded, cancel := context.WithTimeout(ctx, topicsWait)
		defer cancel()
		cluster, err := p.Kafka.Describe(bounded, patterns)
		if err != nil {
			return fmt.Errorf("listing the topics that match: %w", err)
		}
		for _, topic := range cluster.Topics {
			names = append(names, topic.Name)
		}
	}
	r.topics[p.Options.Pipeline] = slices.Compact(slices.Sorted(slices.Values(names)))
	return nil
}

// run loads the settings anew, since a restart must read all files again.
func (c *catalog) run(ctx context.Context, p definitions.Pipeline, sources config.Sources, seat fleet.Seat) error {
	usual := c.defined.Settings
	share := usual.Fleet.MemoryBudget / 4 / int(max(c.count.Load(), 1))
	fitted := config.Values{}
	maps.Copy(fitted, sources.Fitted)
	fitted[prefetchSetting] = strconv.Itoa(max(min(share, usual.Kafka.PrefetchBytes), leastPrefetch))
	sources.Fitted = fitted
	settings, err := p.Load(sources, config.ToLoad())
	if err != nil {
		return err
	}
	// The supervisor keeps MAX_RUNTIME, for all pipelines at once.
	settings.Options.MaxRuntime = 0
	return c.process.serveOnce(ctx, settings, func(pipeline *Pipeline) error {
		pipeline.Budget, pipeline.Observer, pipeline.OnShutdown = seat.Budget, seat.Observer, seat.OnShutdown
		return pipeline.Run(ctx)
	})
}
