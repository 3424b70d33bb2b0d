package registry

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"sluice/handler"
)

// question is one request to a registry that speaks REST.
type question struct {
	// what names the thing that is asked for, in errors.
	what    string
	address func(base *url.URL) *url.URL
	// take reads the body of a 200, and denies that of a 404. Each is false for a
	// body that is not the registry's.
	take, denies func(body []byte) bool
}

// failOver tries each address in turn, until one is not away.
func (c *Client) failOver(try func(base *url.URL) error) (err error) {
	first := int(c.preferred.Load())
	for i := range c.bases {
		at := (first + i) % len(c.bases)
		err = try(c.bases[at])
		if !isA[*handler.AwayError](err) {
			c.preferred.Store(int64(at))
			break
		}
	}
	return err
}

func isA[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// ask returns the status of the last answer, which is 0 if waiting may bring another.
func (c *Client) ask(ctx context.Context, q question) (code int, err error) {
	header, err := c.header()
	if err != nil {
		return 0, err
	}
	err = c.failOver(func(base *url.URL) error {
		address := q.address(base)
		got, err := get(ctx, c.http, address, header)
		code = got.status
		switch {
		case err != nil:
			return err
		case code == http.StatusOK && q.take(got.body):
			return nil
		case code == http.StatusUnauthorized || code == http.StatusForbidden:
			return wrong("the registry refused to give %s (%s from %s); check SLUICE_SCHEMA_REGISTRY_USERNAME and its password, "+
				"or the token, and their right to read the subject", q.what, status(code), shown(address))
		case code == http.StatusNotFound && q.denies(got.body):
			return &denial{what: q.what}
		case code == http.StatusOK || code == http.StatusNotFound:
			return c.notARegistry(address, code)
		}
		return wrong("%s answered %s; check SLUICE_SCHEMA_REGISTRY_URL, and whether it needs https://", shown(address), status(code))
	})
	return code, err
}

// notARegistry sorts an answer that no registry gives. From an address that has
// given schemas before, it is a proxy's page for a registry that is down.
func (c *Client) notARegistry(address *url.URL, code int) error {
	if c.proven.Load() {
		return away("%s answered %s, but not as a registry does", shown(address), status(code))
	}
	return wrong("%s answered %s, but not as a Schema Registry does; check SLUICE_SCHEMA_REGISTRY_URL and SLUICE_SCHEMA_REGISTRY_KIND", shown(address), status(code))
}

func (c *Client) header() (http.Header, error) {
	request := http.Request{Header: http.Header{"Accept": {"application/vnd.schemaregistry.v1+json, application/json"}}}
	if c.config.Username != "" {
		request.SetBasicAuth(c.config.Username, c.config.Password)
	}
	if c.tokens != nil {
		token, err := c.tokens.Token()
		if err != nil {
			return nil, tokenError(c.config.OAuthTokenURL, err)
		}
		token.SetAuthHeader(&request)
	}
	for name, value := range map[string]string{"Target-Sr-Cluster": c.config.LogicalCluster, "Confluent-Identity-Pool-Id": c.config.IdentityPool} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	return request.Header, nil
}
