package nacos

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	json "github.com/goccy/go-json"

	"sluice/handler"
)

const (
	requestTimeout = 5 * time.Second
	// maxReplyBytes holds the largest definitions, however they are escaped.
	maxReplyBytes = 32 << 20
)

// Client is safe for concurrent use. A call tries each server once.
type Client struct {
	cfg     Config
	servers []*url.URL
	http    *http.Client

	mu sync.Mutex
	// first is the server that answered last, and old says that it lacks the v3 API.
	first int
	old   bool
	token string
}

// Open checks the configuration. It does no I/O.
func Open(cfg Config) (*Client, error) {
	if err := cfg.Validate(); err != nil {
		return nil, &handler.ConfigError{Err: err}
	}
	servers, err := cfg.servers()
	return &Client{cfg: cfg, servers: servers, http: &http.Client{
		Timeout: requestTimeout,
		// A redirect would carry the password to wherever it points.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, err
}

// request is one call, in one API.
type request struct {
	method, path string
	params       url.Values
}

// operation is one call, in both APIs.
type operation struct{ v3, v1 request }

// reply is a server's answer.
type reply struct {
	status int
	body   []byte
	// old says that the v1 API gave it.
	old bool
}

// code is Nacos's own code for the outcome, or -1 where the body has none.
func (r reply) code() int {
	envelope := struct{ Code int }{-1}
	if json.Unmarshal(r.body, &envelope) != nil {
		return -1
	}
	return envelope.Code
}

// lacksAPI says that the server may not know the path. The v1 API says the same of
// a missing configuration.
func (r reply) lacksAPI() bool {
	return r.status == http.StatusGone || r.status == http.StatusNotImplemented || r.status == http.StatusNotFound && r.code() != codeNotFound
}

func (r reply) refused() bool {
	return r.status == http.StatusUnauthorized || r.status == http.StatusForbidden
}

// lacksUser recognises a login by an unknown user. Nacos answers 500 with no code of
// its own, so only the words tell it from a failure of the server.
func (r reply) lacksUser(user string) bool {
	return r.status == http.StatusInternalServerError && (unknownUser.Match(r.body) || strings.HasPrefix(string(r.body), "caused: "+user+";"))
}

var unknownUser = regexp.MustCompile(`User .+ not found`)

// unexpected never quotes the body, which may echo the request.
func (r reply) unexpected(doing string) error {
	return configError("Nacos answered HTTP %d (code %d) when asked to %s. Check that SLUICE_NACOS_ADDR is its main port, "+
		"usually 8848, with its context path", r.status, r.code(), doing)
}

func configError(format string, args ...any) error {
	return &handler.ConfigError{Err: fmt.Errorf(format, args...)}
}

// call returns the reply of the first server that has one.
func (c *Client) call(ctx context.Context, op operation) (reply, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var errs []error
	for range c.servers {
		r, err := c.authorized(ctx, op)
		if _, wrong := errors.AsType[*handler.ConfigError](err); err == nil || wrong {
			return r, err
		}
		errs = append(errs, err)
		c.first = (c.first + 1) % len(c.servers)
	}
	return reply{}, &handler.AwayError{Service: "nacos", Err: errors.Join(errs...)}
}

// authorized logs in when it has no token, or when Nacos no longer takes it.
func (c *Client) authorized(ctx context.Context, op operation) (reply, error) {
	if c.cfg.User == "" || c.token != "" {
		r, err := c.either(ctx, op)
		if err != nil || !r.refused() {
			return r, err
		}
		if c.cfg.User == "" {
			return r, configError("Nacos demands a user. Set SLUICE_NACOS_USER and SLUICE_NACOS_PASSWORD")
		}
	}
	if err := c.login(ctx); err != nil {
		return reply{}, err
	}
	r, err := c.either(ctx, op)
	if err == nil && r.refused() {
		return r, configError("Nacos does not allow user %q into namespace %q. Grant it access there", c.cfg.User, c.cfg.Namespace)
	}
	return r, err
}

func (c *Client) login(ctx context.Context) error {
	c.token = ""
	form := url.Values{"username": {c.cfg.User}, "password": {c.cfg.Password}}
	r, err := c.either(ctx, operation{request{http.MethodPost, "v3/auth/user/login", form}, request{http.MethodPost, "v1/auth/login", form}})
	var granted struct {
		AccessToken string `json:"accessToken"`
	}
	switch {
	case r.lacksUser(c.cfg.User):
		return configError("Nacos has no user %q. Check SLUICE_NACOS_USER", c.cfg.User)
	case err != nil:
		return err
	case r.refused():
		return configError("Nacos refused the password of user %q. Check SLUICE_NACOS_USER and SLUICE_NACOS_PASSWORD", c.cfg.User)
	case json.Unmarshal(r.body, &granted) != nil || granted.AccessToken == "":
		return r.unexpected("log in")
	}
	c.token = granted.AccessToken
	return nil
}

// either tries the API that worked last, and then the other: a server may be upgraded.
func (c *Client) either(ctx context.Context, op operation) (reply, error) {
	first, err := c.send(ctx, op, c.old)
	if err != nil || !first.lacksAPI() {
		return first, err
	}
	second, err := c.send(ctx, op, !c.old)
	if err == nil && second.lacksAPI() && first.old {
		return first, nil
	}
	if err == nil {
		c.old = second.old
	}
	return second, err
}

func (c *Client) send(ctx context.Context, op operation, old bool) (reply, error) {
	call := op.v3
	if old {
		call = op.v1
	}
	target, form := c.servers[c.first].JoinPath(call.path), ""
	if call.method == http.MethodPost {
		form = call.params.Encode()
	} else {
		target.RawQuery = call.params.Encode()
	}
	req, err := http.NewRequestWithContext(ctx, call.method, target.String(), strings.NewReader(form))
	if err != nil {
		return reply{}, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	res, err := c.http.Do(req)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, http.ErrSchemeMismatch) {
		return reply{}, configError("TLS with Nacos failed: %w. Check the scheme of SLUICE_NACOS_ADDR, or name a private CA in SSL_CERT_FILE", err)
	} else if err != nil {
		return reply{}, err
	}
	defer res.Body.Close()
	r := reply{status: res.StatusCode, old: old}
	r.body, err = io.ReadAll(io.LimitReader(res.Body, maxReplyBytes))
	// 409 says that the configuration is being written.
	if busy := r.status >= 500 || r.status == http.StatusTooManyRequests || r.status == http.StatusConflict; err == nil && busy && !r.lacksAPI() {
		err = fmt.Errorf("%s answered HTTP %d", target.Host, r.status)
	}
	return r, err
}
