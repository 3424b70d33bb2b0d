package nacos

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"time"

	json "github.com/goccy/go-json"
)

const (
	// BeatInterval is how often Nacos expects to hear from an instance.
	BeatInterval = 5 * time.Second
	// The codes for a beat of an instance that has expired, in the v3 and v1 APIs.
	codeExpired, codeExpiredOld = 21003, 20404
)

// Instance is a worker, as Nacos lists it.
type Instance struct {
	// HTTPAddr is where the worker listens.
	HTTPAddr string
	Metadata map[string]string
	// Beat is the time between signs of life.
	Beat time.Duration
}

// Register keeps the worker listed under the service until stop is called. It does
// not wait for Nacos, whose failures are only logged.
func (c *Client) Register(ctx context.Context, instance Instance, log *slog.Logger) (stop func(), err error) {
	r := &registration{Client: c, metadata: instance.Metadata}
	if r.host, r.port = splitAddress(cmp.Or(c.cfg.Advertise, instance.HTTPAddr)); r.port == "" {
		return nil, configError("SLUICE_NACOS_SERVICE is set, so SLUICE_HTTP_ADDR or SLUICE_NACOS_ADVERTISE must give the port to register")
	}
	// The worker stays listed while it finishes its batches.
	lasting := context.WithoutCancel(ctx)
	beating, cancel := context.WithCancel(lasting)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		r.keep(beating, instance.Beat, log)
	}()
	return func() {
		cancel()
		<-stopped
		leaving, cancel := context.WithTimeout(lasting, 2*time.Second)
		defer cancel()
		if _, err := r.do(leaving, http.MethodDelete, "deregister the worker"); err != nil {
			log.Warn("the worker stays listed in Nacos until it expires", "error", err)
		}
	}, nil
}

type registration struct {
	*Client
	host, port string
	metadata   map[string]string
	listed     bool
}

func (r *registration) keep(ctx context.Context, beat time.Duration, log *slog.Logger) {
	ticker := time.NewTicker(beat)
	defer ticker.Stop()
	for failing := false; ctx.Err() == nil; {
		err := r.renew(ctx, log)
		if err != nil && !failing && ctx.Err() == nil {
			log.Warn("the worker cannot register with Nacos; loading goes on", "error", err)
		}
		failing = err != nil
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

func (r *registration) renew(ctx context.Context, log *slog.Logger) (err error) {
	if r.listed {
		if r.listed, err = r.do(ctx, http.MethodPut, "renew the worker"); r.listed || err != nil {
			return err
		}
	}
	if ip := net.ParseIP(r.host); r.host == "" || ip != nil && ip.IsUnspecified() {
		if r.host, err = r.outboundHost(ctx); err != nil {
			return err
		}
	}
	if r.listed, err = r.do(ctx, http.MethodPost, "register the worker"); r.listed {
		log.Info("registered with Nacos", "service", r.cfg.Service, "address", net.JoinHostPort(r.host, r.port))
	}
	return err
}

// outboundHost asks the system for its route to Nacos. Nothing is sent.
func (r *registration) outboundHost(ctx context.Context) (string, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "udp", net.JoinHostPort(r.servers[0].Hostname(), "8848"))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	host, _, err := net.SplitHostPort(conn.LocalAddr().String())
	return host, err
}

// do registers with POST, renews with PUT and deregisters with DELETE. It reports
// whether Nacos knew the instance.
func (r *registration) do(ctx context.Context, method, doing string) (bool, error) {
	metadata, err := json.Marshal(r.metadata)
	if err != nil {
		return false, err
	}
	params := func(service string) url.Values {
		return url.Values{
			"namespaceId": {r.cfg.Namespace}, "groupName": {r.cfg.Group}, "serviceName": {service},
			"ip": {r.host}, "port": {r.port}, "ephemeral": {"true"}, "metadata": {string(metadata)},
		}
	}
	op := operation{
		v3: request{method, "v3/client/ns/instance", params(r.cfg.Service)},
		v1: request{method, "v1/ns/instance", params(r.cfg.Group + "@@" + r.cfg.Service)},
	}
	if method == http.MethodPut {
		op.v3.method, op.v1.path = http.MethodPost, "v1/ns/instance/beat"
		op.v3.params.Set("heartBeat", "true")
	}
	switch reply, err := r.call(ctx, op); {
	case err != nil:
		return false, err
	case reply.code() == codeExpired || reply.code() == codeExpiredOld:
		return false, nil
	case reply.status != http.StatusOK || !reply.old && reply.code() != 0:
		return false, reply.unexpected(doing)
	}
	return true, nil
}
