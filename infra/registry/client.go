// Package registry fetches schemas, from a Confluent Schema Registry or from
// files and URLs.
//
// A registry that does not answer is away, and one that refuses the credentials
// is misconfigured. Neither is ever held against a message. Only the registry's
// own word that it has no such schema rejects one.
package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/goccy/go-json"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/oauth2"

	"sluice/coerce/schema"
	"sluice/handler"
)

const (
	// Grace is how long after a record's timestamp its id may still be on its way
	// to the registry's other nodes. A denial is not believed until then, and is
	// remembered for as long again.
	Grace = 10 * time.Second
	// MaxReferences bounds the schemas that one schema refers to, however deep.
	MaxReferences = 1000
)

// Client is a schema.Source. It asks for a known id each time: schema.Cache
// keeps the answers.
type Client struct {
	config Config
	bases  []*url.URL
	http   *http.Client
	tokens oauth2.TokenSource
	now    func() time.Time
	log    *slog.Logger

	// preferred is the index of the address that answered last.
	preferred atomic.Int64
	// proven says that the registry has given a schema.
	proven  atomic.Bool
	denials *lru.Cache[schema.ID, denial]
}

// denial is the registry's word that it lacks a schema, or one that it refers to.
type denial struct {
	what string
	at   time.Time
}

func (d *denial) Error() string { return "the registry does not know " + d.what }

// version is the registry's description of a schema.
type version struct {
	Text       string      `json:"schema"`
	Type       schema.Type `json:"schemaType"`
	References []reference `json:"references"`
	RuleSet    struct {
		Encoding []json.RawMessage `json:"encodingRules"`
	} `json:"ruleSet"`
	ErrorCode int `json:"error_code"`
}

type reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

// Open returns a client. It reads the TLS files, and sends nothing.
func Open(config Config, now func() time.Time, log *slog.Logger) (*Client, error) {
	if err := config.Validate(); err != nil {
		return nil, &handler.ConfigError{Err: err}
	}
	client, err := config.httpClient()
	if err != nil {
		return nil, err
	}
	c := &Client{config: config, http: client, tokens: config.tokenSource(client), now: now, log: log}
	c.denials, _ = lru.New[schema.ID, denial](schema.CacheSize) // It fails only for a size below 1.
	for _, address := range config.URLs {
		base, _ := url.Parse(address) // Validate has parsed it.
		c.bases = append(c.bases, base)
	}
	return c, nil
}

// Fetch returns the schema with all that it refers to.
//
// A serializer registers a schema before it writes the id, so the registry knows
// the id of every sound record, and every replay gets the same answer. The one
// exception, a node that lags, is waited for.
func (c *Client) Fetch(id schema.ID, timestampMs int64) (*schema.Schema, error) {
	now, written := c.now(), time.UnixMilli(timestampMs)
	believed := func(d denial) bool {
		return c.config.OnUnknown != UnknownWait && d.at.Sub(written).Abs() >= Grace
	}
	denied, ok := c.denials.Get(id)
	if !ok || !believed(denied) || now.Sub(denied.at) >= Grace {
		fetched, err := c.fetch(id)
		fresh, ok := errors.AsType[*denial](err)
		if !ok {
			return fetched, err
		}
		denied = denial{what: fresh.what, at: now}
		c.denials.Add(id, denied)
	}
	if !believed(denied) {
		return nil, away("it does not know %s yet", denied.what)
	}
	return nil, schema.Unusable("%v; check that SLUICE_SCHEMA_REGISTRY_URL is the registry that the producer uses", &denied)
}

func (c *Client) fetch(id schema.ID) (*schema.Schema, error) {
	kind := "ids"
	if id.IsGUID {
		kind = "guids"
	}
	root, err := c.version("schema "+id.String(), "", "schemas", kind, id.String())
	if err != nil {
		return nil, err
	}
	if len(root.RuleSet.Encoding) > 0 {
		return nil, schema.Unusable("schema %s has encoding rules, such as payload encryption, which sluice does not apply", id)
	}
	fetched := &schema.Schema{Type: cmp.Or(root.Type, schema.Avro), File: schema.File{Name: "schema-" + id.String(), Text: root.Text}}
	if err := c.addReferences(fetched, id, root.References, map[string]bool{}); err != nil {
		return nil, err
	}
	c.log.Info("fetched a schema", "id", id.String(), "type", string(fetched.Type), "references", len(fetched.References))
	return fetched, nil
}

func (c *Client) addReferences(to *schema.Schema, id schema.ID, references []reference, seen map[string]bool) error {
	for _, r := range references {
		if seen[r.Name] {
			continue
		}
		if seen[r.Name] = true; len(seen) > MaxReferences {
			return schema.Unusable("schema %s refers to more than %d others", id, MaxReferences)
		}
		what := fmt.Sprintf("version %d of subject %q, which schema %s refers to", r.Version, r.Subject, id)
		// Old messages go on needing a version after it is deleted.
		v, err := c.version(what, "deleted=true", "subjects", url.PathEscape(r.Subject), "versions", strconv.Itoa(r.Version))
		if err != nil {
			return err
		}
		if err := c.addReferences(to, id, v.References, seen); err != nil {
			return err
		}
		to.References = append(to.References, schema.File{Name: r.Name, Text: v.Text})
	}
	return nil
}

// version asks each address in turn, until one is not away.
func (c *Client) version(what, query string, path ...string) (v version, err error) {
	first := int(c.preferred.Load())
	for i := range c.bases {
		at := (first + i) % len(c.bases)
		address := c.bases[at].JoinPath(path...)
		address.RawQuery = query
		v, err = c.ask(what, address)
		if _, isAway := errors.AsType[*handler.AwayError](err); !isAway {
			c.preferred.Store(int64(at))
			break
		}
	}
	return v, err
}

func (c *Client) ask(what string, address *url.URL) (version, error) {
	header, err := c.header()
	if err != nil {
		return version{}, err
	}
	// No caller's context applies: a stopping worker still needs schemas to finish its batch.
	got, err := get(context.Background(), c.http, address, header)
	if err != nil {
		return version{}, err
	}
	var v version
	parsed := json.Unmarshal(got.body, &v) == nil
	switch {
	case got.status == http.StatusOK && parsed && v.Text != "":
		c.proven.Store(true)
		return v, nil
	case got.status == http.StatusUnauthorized || got.status == http.StatusForbidden:
		return v, wrong("the registry refused to give %s (%s from %s); check SLUICE_SCHEMA_REGISTRY_USERNAME and its password, "+
			"or the token, and their right to read the subject", what, status(got.status), shown(address))
	case got.status == http.StatusNotFound && parsed && v.ErrorCode >= 40401 && v.ErrorCode <= 40403:
		// No such subject, version or schema. A bare 404 is a wrong path, or a proxy's.
		return v, &denial{what: what}
	case got.status == http.StatusOK || got.status == http.StatusNotFound:
		return v, c.notARegistry(address, got.status)
	}
	return v, wrong("%s answered %s; check SLUICE_SCHEMA_REGISTRY_URL, and whether it needs https://", shown(address), status(got.status))
}

// notARegistry sorts an answer that no registry gives. From an address that has
// given schemas before, it is a proxy's page for a registry that is down.
func (c *Client) notARegistry(address *url.URL, code int) error {
	if c.proven.Load() {
		return away("%s answered %s, but not as a registry does", shown(address), status(code))
	}
	return wrong("%s answered %s, but not as a Schema Registry does; check SLUICE_SCHEMA_REGISTRY_URL", shown(address), status(code))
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
