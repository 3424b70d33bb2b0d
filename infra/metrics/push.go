package metrics

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	// pushTimeout bounds a request, so that a silent gateway leaves time for the next.
	pushTimeout = 2 * time.Second
	// exitTimeout bounds what gateways can add to the time that a process takes to stop.
	exitTimeout = 5 * time.Second
)

// pusher keeps one group, this process's, on one of the gateways.
//
// A gateway never forgets a group, and one deleted at exit would take its last
// counts along before they were scraped. So a process leaves its group behind,
// and deletes those that others left longer ago than the retention.
type pusher struct {
	cfg      Config
	instance string
	source   prometheus.Gatherer
	log      *slog.Logger
	gateways []gateway
	// current indexes the gateway that is tried first, and holder is the one that
	// took the last push, or nil.
	current int
	holder  *gateway
	failing bool
}

// instanceName tells apart processes that run at once, in containers or not.
func instanceName() string {
	host, err := os.Hostname()
	if err != nil {
		host = "unknown"
	}
	return fmt.Sprintf("%s-%d", host, os.Getpid())
}

func newPusher(cfg Config, urls []*url.URL, instance string, source prometheus.Gatherer, log *slog.Logger) *pusher {
	p := &pusher{cfg: cfg, instance: instance, source: source, log: log}
	client := &http.Client{Timeout: pushTimeout}
	for _, u := range urls {
		p.gateways = append(p.gateways, newGateway(u, cfg.PushJob, client))
	}
	hash := fnv.New32a()
	hash.Write([]byte(instance))
	p.current = int(hash.Sum32()>>1) % len(urls)
	return p
}

// run pushes and sweeps until ctx ends, and then pushes once more.
func (p *pusher) run(ctx context.Context) {
	// A push is never cut short by the end of ctx: the gateway might apply it
	// after the last one. And a short job must get its sweep in.
	grace, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(exitTimeout, cancel) })()

	var sweepers sync.WaitGroup
	for _, g := range p.gateways {
		sweepers.Go(func() { every(ctx, p.cfg.PushRetention/2, func() { p.sweep(grace, g) }) })
	}
	every(ctx, p.cfg.PushInterval, func() { p.push(grace) })
	p.push(grace)
	sweepers.Wait()
}

// every calls f now and after each interval, until ctx ends.
func every(ctx context.Context, interval time.Duration, f func()) {
	for {
		f()
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
	}
}

// push stays with a gateway for as long as that works, since a group on two of
// them is counted twice.
func (p *pusher) push(ctx context.Context) {
	var errs []error
	for range p.gateways {
		g := &p.gateways[p.current]
		err := g.put(ctx, p.instance, p.source)
		if err == nil {
			p.moveTo(ctx, g)
			return
		}
		errs = append(errs, err)
		p.current = (p.current + 1) % len(p.gateways)
	}
	if !p.failing {
		p.log.Warn("no push gateway takes the metrics; loading is not affected", "error", errors.Join(errs...))
	}
	p.failing = true
}

func (p *pusher) moveTo(ctx context.Context, g *gateway) {
	if p.holder != g || p.failing {
		p.log.Info("pushing metrics", "gateway", g.url, "instance", p.instance)
	}
	if p.holder != g && p.holder != nil {
		// If the old gateway is still away, a later sweep does this.
		_ = p.holder.delete(ctx, p.instance)
	}
	p.holder, p.failing = g, false
}

func (p *pusher) sweep(ctx context.Context, g gateway) {
	instances, err := g.olderThan(ctx, p.cfg.PushRetention)
	for _, instance := range instances {
		if err = g.delete(ctx, instance); err != nil {
			break
		}
	}
	if err != nil && ctx.Err() == nil {
		p.log.Warn("the metrics of ended workers stay on a push gateway until the next sweep", "gateway", g.url, "error", err)
	}
}
