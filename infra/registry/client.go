// Package registry fetches schemas, from a registry or from files and URLs.
//
// A registry that does not answer is away, and one that refuses the credentials
// is misconfigured. Neither is ever held against a message. Only the registry's
// own word that it has no such schema rejects one, or an id that it can never have.
package registry

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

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

// Client is a schema.Registry. It asks for a known id each time: schema.Cache
// keeps the answers.
type Client struct {
	config Config
	bases  []*url.URL
	http   *http.Client
	tokens oauth2.TokenSource
	glue   *glue
	now    func() time.Time
	log    *slog.Logger

	// preferred is the index of the address that answered last.
	preferred atomic.Int64
	// proven says that the registry has given a schema.
	proven  atomic.Bool
	denials *lru.Cache[schema.Ref, denial]
}

// denial is the registry's word that it lacks a schema, or one that it refers to.
type denial struct {
	what string
	at   time.Time
	// forGood says that the registry has no ids of this form, so waiting is no use.
	forGood bool
}

func (d *denial) Error() string { return "the registry does not know " + d.what }

// Open returns a client. It reads the TLS files and AWS's settings, and sends nothing.
func Open(config Config, now func() time.Time, log *slog.Logger) (*Client, error) {
	if err := config.Validate(); err != nil {
		return nil, &handler.ConfigError{Err: err}
	}
	client, err := config.httpClient()
	if err != nil {
		return nil, err
	}
	c := &Client{config: config, http: client, tokens: config.tokenSource(client), now: now, log: log}
	c.denials, _ = lru.New[schema.Ref, denial](schema.CacheSize) // It fails only for a size below 1.
	for _, address := range config.URLs {
		base, _ := url.Parse(address) // Validate has parsed it.
		c.bases = append(c.bases, base)
	}
	if config.Kind == schema.Glue {
		if err := c.openGlue(); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Dialect implements schema.Registry.
func (c *Client) Dialect() schema.Dialect { return c.config.Dialect() }

// Fetch is Find for a record of no known topic.
func (c *Client) Fetch(id schema.ID, timestampMs int64) (*schema.Schema, error) {
	return c.Find(context.Background(), schema.Ref{ID: id}, timestampMs)
}

// Find returns the schema with all that it refers to.
//
// A serializer registers a schema before it writes the id, so the registry knows
// the id of every sound record, and every replay gets the same answer. The one
// exception, a node that lags, is waited for. Only an id that is copied in or
// deleted between a try and its replay can get two answers.
func (c *Client) Find(ctx context.Context, ref schema.Ref, timestampMs int64) (*schema.Schema, error) {
	now, written := c.now(), time.UnixMilli(timestampMs)
	believed := func(d denial) bool {
		return (d.forGood || c.config.OnUnknown != UnknownWait) && d.at.Sub(written).Abs() >= Grace
	}
	denied, ok := c.denials.Get(ref)
	if !ok || !believed(denied) || now.Sub(denied.at) >= Grace {
		fetched, err := c.fetch(ctx, ref)
		fresh, ok := errors.AsType[*denial](err)
		if !ok {
			return fetched, err
		}
		denied, denied.at = *fresh, now
		c.denials.Add(ref, denied)
	}
	if !believed(denied) {
		return nil, away("it does not know %s yet", denied.what)
	}
	return nil, schema.Unusable("%v; %s", &denied, c.advice(ref.ID))
}

// advice says what to check when the registry denies an id.
func (c *Client) advice(id schema.ID) string {
	switch {
	case c.glue != nil:
		return "check that the AWS account and region are those that the producer uses"
	case id == schema.ID{} && c.config.Kind != schema.Apicurio:
		return "if Apicurio's serializer wrote the message, its id has 8 bytes: set SLUICE_SCHEMA_REGISTRY_KIND=apicurio"
	case c.config.Kind == schema.Apicurio:
		return "check that SLUICE_SCHEMA_REGISTRY_URL is the registry that the producer uses, and SLUICE_SCHEMA_REGISTRY_APICURIO_ID"
	}
	return "check that SLUICE_SCHEMA_REGISTRY_URL is the registry that the producer uses, and that sluice may read the schema's subject"
}

func (c *Client) fetch(ctx context.Context, ref schema.Ref) (*schema.Schema, error) {
	fetch := c.fromConfluent
	switch {
	case c.glue != nil:
		fetch = c.fromGlue
	case c.config.Kind == schema.Apicurio:
		fetch = c.fromApicurio
	}
	root, err := fetch(ctx, ref)
	if err != nil {
		return nil, err
	}
	fetched := &schema.Schema{Type: cmp.Or(root.language, schema.Avro), File: schema.File{Name: "schema-" + ref.ID.String(), Text: root.text}}
	if err := addReferences(fetched, ref.ID, root, map[string]bool{}); err != nil {
		return nil, err
	}
	c.proven.Store(true)
	c.log.Info("fetched a schema", "id", ref.ID.String(), "type", string(fetched.Type), "references", len(fetched.References))
	return fetched, nil
}

// document is one schema, as any registry gives it.
type document struct {
	text       string
	language   schema.Type
	references []link
}

// link is a document's reference to another.
type link struct {
	name   string
	follow func() (document, error)
}

func addReferences(to *schema.Schema, id schema.ID, from document, seen map[string]bool) error {
	for _, r := range from.references {
		if seen[r.name] {
			continue
		}
		seen[r.name] = true
		if len(seen) > MaxReferences {
			return schema.Unusable("schema %s refers to more than %d others", id, MaxReferences)
		}
		next, err := r.follow()
		if err != nil {
			return err
		}
		if err := addReferences(to, id, next, seen); err != nil {
			return err
		}
		to.References = append(to.References, schema.File{Name: r.name, Text: next.text})
	}
	return nil
}
