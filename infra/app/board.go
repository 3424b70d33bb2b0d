package app

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"sluice/handler"
	"sluice/handler/status"
	"sluice/infra/clickhouse"
	"sluice/infra/config"
)

const (
	// looksAtOnce bounds the load that a status of many pipelines puts on the servers.
	looksAtOnce = 8
	// brokerWait is how long a status waits for Kafka before it does without.
	brokerWait = 5 * time.Second
)

// Board reads the status of one pipeline or all. It keeps its connections from
// one look to the next, and must be closed.
type Board struct {
	base   *Pipeline
	all    bool
	others map[clickhouse.Home]*Pipeline
	// defined are those that Include added. They have Kafka clients of their own.
	defined []*Pipeline
}

// Board reads this pipeline alone, or all that have state beside it. They
// share its Kafka client.
func (p *Pipeline) Board(all bool) *Board {
	return &Board{base: p, all: all, others: map[clickhouse.Home]*Pipeline{}}
}

// Look makes one try.
func (b *Board) Look(ctx context.Context) ([]status.Status, error) {
	pipelines, err := b.pipelines(ctx)
	if err != nil {
		return nil, err
	}
	brokers := &hastyKafka{Kafka: b.base.Kafka}
	statuses := make([]status.Status, len(pipelines))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(looksAtOnce)
	for i, pipeline := range pipelines {
		viewer := pipeline.Viewer()
		if pipeline.Kafka != nil {
			viewer.Kafka = &hastyKafka{Kafka: pipeline.Kafka}
		} else if brokers.Kafka != nil {
			viewer.Kafka = brokers
		}
		group.Go(func() (err error) {
			statuses[i], err = viewer.Status(ctx)
			return err
		})
	}
	return statuses, group.Wait()
}

func (b *Board) pipelines(ctx context.Context) ([]*Pipeline, error) {
	if !b.all {
		return []*Pipeline{b.base}, nil
	}
	homes, err := findHomes(ctx, b.base.DB, !fixesHome(b.base.Settings), func(clickhouse.Home) bool { return true })
	if err != nil {
		return nil, err
	}
	homes = slices.DeleteFunc(homes, func(home clickhouse.Home) bool {
		return slices.ContainsFunc(b.defined, func(p *Pipeline) bool { return p.Options.Pipeline == home.Pipeline })
	})
	pipelines := make([]*Pipeline, len(homes))
	for i, home := range homes {
		if b.others[home] == nil {
			if pipelines[i], err = b.base.process.OpenState(b.settingsOf(home)); err != nil {
				return nil, err
			}
			b.others[home] = pipelines[i]
		}
		pipelines[i] = b.others[home]
	}
	return slices.Concat(b.defined, pipelines), nil
}

func (b *Board) settingsOf(home clickhouse.Home) *config.Settings {
	settings := *b.base.Settings
	settings.HasKafka = false
	if home.Database != "" {
		settings.ClickHouse.StateDatabase = home.Database
	}
	if home.Pipeline != settings.Options.Pipeline {
		settings.Options.Pipeline, settings.Options.Group = home.Pipeline, config.DefaultGroup(home.Pipeline)
	}
	return &settings
}

// Close ends the connections that the board made. The base pipeline stays open.
func (b *Board) Close() {
	for _, pipeline := range slices.AppendSeq(b.defined, maps.Values(b.others)) {
		pipeline.Close()
	}
}

// hastyKafka waits for brokers that are away once in a look, not once for each
// pipeline. A viewer starts with Describe, and goes no further if that fails.
type hastyKafka struct {
	handler.Kafka
	away atomic.Pointer[error]
}

func (k *hastyKafka) Describe(ctx context.Context, topics []string) (handler.Cluster, error) {
	if err := k.away.Load(); err != nil {
		return handler.Cluster{}, *err
	}
	ctx, cancel := context.WithTimeout(ctx, brokerWait)
	defer cancel()
	cluster, err := k.Kafka.Describe(ctx, topics)
	if errors.Is(err, context.DeadlineExceeded) {
		err = &handler.AwayError{Service: "kafka", Err: errors.New("no broker answered within " + brokerWait.String())}
	}
	if isAway(err) {
		k.away.Store(&err)
	}
	return cluster, err
}
