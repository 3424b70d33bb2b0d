// Package nacos reads a configuration from Nacos, and registers a worker there.
//
// It speaks the HTTP API of Nacos 3, and the v1 API of the servers before it. It
// polls, since Nacos 3 has no long polling.
package nacos

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"sluice/infra/endpoint"
)

// Config says where Nacos is, and what is wanted of it.
type Config struct {
	Addresses []string `envconfig:"NACOS_ADDR" desc:"Nacos's servers, comma-separated, as host:8848 or https://host/nacos."`
	User      string   `envconfig:"NACOS_USER" desc:"The user, where Nacos demands one."`
	Password  string   `envconfig:"NACOS_PASSWORD" secret:"true" desc:"That user's password."`
	Namespace string   `envconfig:"NACOS_NAMESPACE" default:"public" desc:"The id of the namespace, not its name."`
	Group     string   `envconfig:"NACOS_GROUP" default:"DEFAULT_GROUP" desc:"The group of the configuration and of the service."`
	DataID    string   `envconfig:"NACOS_DATA_ID" desc:"The configuration that holds the definitions of pipelines."`
	Service   string   `envconfig:"NACOS_SERVICE" desc:"The service under which a worker registers itself while it runs."`
	Advertise string   `envconfig:"NACOS_ADVERTISE" desc:"The host:port that a worker registers. By default it is the address from which it reaches Nacos, with the port of HTTP_ADDR."`
}

// Validate returns one error for each wrong setting, joined.
func (c Config) Validate() error {
	_, err := c.servers()
	errs := []error{err}
	check := func(ok bool, message string) {
		if !ok {
			errs = append(errs, errors.New(message))
		}
	}
	wanted := c.DataID != "" || c.Service != ""
	check(len(c.Addresses) == 0 || wanted, "SLUICE_NACOS_ADDR is set, so set SLUICE_NACOS_DATA_ID to read definitions, or SLUICE_NACOS_SERVICE to register")
	check(len(c.Addresses) > 0 || !wanted, "SLUICE_NACOS_ADDR must be set, to use SLUICE_NACOS_DATA_ID or SLUICE_NACOS_SERVICE")
	check((c.User == "") == (c.Password == ""), "SLUICE_NACOS_USER and SLUICE_NACOS_PASSWORD go together: set both, or neither")
	check(c.Advertise == "" || endpoint.IsHostPort(c.Advertise), "SLUICE_NACOS_ADVERTISE must be host:port")
	return errors.Join(errs...)
}

// splitAddress gives no port unless the address has a real one.
func splitAddress(address string) (host, port string) {
	host, port, _ = net.SplitHostPort(address)
	if !endpoint.IsPort(port) {
		return host, ""
	}
	return host, port
}

// servers gives each server's URL, with its context path.
func (c Config) servers() ([]*url.URL, error) {
	var servers []*url.URL
	for i, address := range c.Addresses {
		bare := !strings.Contains(address, "://")
		if bare {
			address = "http://" + address
		}
		server := endpoint.HTTP(address)
		if server == nil || server.User != nil || server.RawQuery != "" {
			return nil, fmt.Errorf("SLUICE_NACOS_ADDR: address %d must be host:port or an HTTP URL, with no user or password", i+1)
		}
		if bare && server.Port() == "" {
			server.Host = net.JoinHostPort(server.Hostname(), "8848")
		}
		if server.Path == "" || server.Path == "/" {
			server.Path = "/nacos"
		}
		servers = append(servers, server)
	}
	return servers, nil
}
