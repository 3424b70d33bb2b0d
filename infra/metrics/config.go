package metrics

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"sluice/infra/endpoint"
)

// Config holds the settings of a process, which all its pipelines share.
type Config struct {
	HTTPAddr    string        `envconfig:"HTTP_ADDR" desc:"Where /metrics, /healthz and /readyz are served, such as :9090. It is off by default, and :9090 in the image."`
	HealthStall time.Duration `envconfig:"HEALTH_STALL" default:"5m" desc:"How long a worker's loop may stand still before /healthz fails. Waiting out a service that is away is not standing still. Keep it above twice INSERT_DEADLINE."`

	PushGateways  []string      `envconfig:"PUSH_GATEWAYS" secret:"true" desc:"Prometheus push gateways, as comma-separated URLs, which may hold user:password@. A process pushes to one, and moves to the next when that fails."`
	PushJob       string        `envconfig:"PUSH_JOB" default:"sluice" desc:"The job label of pushed metrics."`
	PushInterval  time.Duration `envconfig:"PUSH_INTERVAL" default:"10s" desc:"The time between pushes. There is also one at the start and one at exit."`
	PushRetention time.Duration `envconfig:"PUSH_RETENTION" default:"5m" desc:"How long the last push of a process stays on the gateway before another deletes it. Keep it above twice the scrape interval."`
}

// Validate returns one error for each wrong setting, joined.
func (c Config) Validate() error {
	var errs []error
	if c.HTTPAddr != "" && !isListenAddr(c.HTTPAddr) {
		errs = append(errs, fmt.Errorf("SLUICE_HTTP_ADDR is %q, but must be host:port or :port, such as :9090", c.HTTPAddr))
	}
	if c.HealthStall <= 0 {
		errs = append(errs, fmt.Errorf("SLUICE_HEALTH_STALL is %s, but must be above 0", c.HealthStall))
	}
	if _, err := c.gatewayURLs(); err != nil {
		errs = append(errs, err)
	}
	if c.PushJob == "" {
		errs = append(errs, errors.New("SLUICE_PUSH_JOB must not be empty"))
	}
	if c.PushInterval <= 0 {
		errs = append(errs, fmt.Errorf("SLUICE_PUSH_INTERVAL is %s, but must be above 0", c.PushInterval))
	} else if c.PushRetention < 2*c.PushInterval {
		errs = append(errs, fmt.Errorf("SLUICE_PUSH_RETENTION is %s, but must be at least twice SLUICE_PUSH_INTERVAL (%s), "+
			"or the metrics of running workers would be deleted", c.PushRetention, c.PushInterval))
	}
	return errors.Join(errs...)
}

func isListenAddr(addr string) bool {
	_, port, err := net.SplitHostPort(addr)
	if err != nil {
		return false
	}
	_, err = strconv.ParseUint(port, 10, 16)
	return err == nil
}

// gatewayURLs names a wrong entry by its position, since it may hold a password.
func (c Config) gatewayURLs() ([]*url.URL, error) {
	var urls []*url.URL
	for i, text := range c.PushGateways {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		if !strings.Contains(text, "://") {
			text = "http://" + text
		}
		u := endpoint.HTTP(strings.TrimRight(text, "/"))
		if u == nil || u.RawQuery != "" || u.Fragment != "" {
			return nil, fmt.Errorf("SLUICE_PUSH_GATEWAYS: entry %d is not a URL such as http://pushgateway:9091", i+1)
		}
		urls = append(urls, u)
	}
	return urls, nil
}
