package schema

import (
	"context"
	"errors"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"sluice/coerce"
)

// CacheSize is the number of compiled schemas that are kept.
const CacheSize = 1000

// Cache fetches and compiles each schema once, and keeps those used last. It is
// safe for concurrent use.
type Cache[T any] struct {
	source  Registry
	dialect Dialect
	want    Type
	compile func(*Schema) (T, error)
	// byTopic says that one id may stand for different schemas in different topics.
	byTopic bool

	// fetching makes callers that meet a new id together ask for it once.
	fetching sync.Mutex
	entries  *lru.Cache[Ref, entry[T]]
	denials  *lru.Cache[asking, error]
}

type entry[T any] struct {
	compiled T
	err      error
}

// otherLanguage rejects a message whose schema is not in the format's language.
type otherLanguage struct {
	error
	is Type
}

func (e *otherLanguage) Unwrap() error { return e.error }

// asking is a record that needs a schema. The source's denial holds for that
// record alone, since the id may be registered before the next one is written.
type asking struct {
	Ref
	partition           int32
	offset, timestampMs int64
}

// NewCache returns a cache of the schemas of one language.
func NewCache[T any](source Source, want Type, compile func(*Schema) (T, error)) *Cache[T] {
	c := &Cache[T]{source: plainSource{source}, want: want, compile: compile}
	if registry, ok := source.(Registry); ok {
		c.source, c.byTopic = registry, registry.Dialect().Kind == Confluent
	}
	c.dialect = c.source.Dialect()
	// These fail only for a size below 1.
	c.entries, _ = lru.New[Ref, entry[T]](CacheSize)
	c.denials, _ = lru.New[asking, error](CacheSize)
	return c
}

// Fingerprint spells where schemas come from, for a format's own.
func (c *Cache[T]) Fingerprint() string { return "registry" + c.dialect.Fingerprint() }

// Get returns the compiled schema, and fetches it if need be. Its errors are those of
// Source.Fetch: a schema of another language, or one that does not compile, is unusable.
func (c *Cache[T]) Get(id ID, timestampMs int64) (T, error) {
	e, err := c.fetch(context.Background(), Ref{ID: id, Want: c.want}, timestampMs)
	if err != nil {
		return e.compiled, err
	}
	return e.compiled, e.err
}

// peek is Get without I/O: for a schema that is not here, it returns a *coerce.Missing.
func (c *Cache[T]) peek(id ID, record *coerce.Record, s *side) (T, error) {
	ref := Ref{ID: id, Want: c.want}
	if c.byTopic && !id.IsGUID {
		ref.Topic, ref.IsKey = record.Topic, s.isKey
	}
	e, ok := c.entries.Get(ref)
	if ok {
		return e.compiled, e.err
	}
	asked := asking{ref, record.Partition, record.Offset, record.TimestampMs}
	if denied, ok := c.denials.Get(asked); ok {
		return e.compiled, denied
	}
	return e.compiled, &coerce.Missing{What: "schema " + id.String(), Fetch: func(ctx context.Context) error {
		_, err := c.fetch(ctx, asked.Ref, asked.timestampMs)
		if _, denied := errors.AsType[*coerce.BadMessage](err); denied {
			c.denials.Add(asked, err)
			return nil
		}
		return err
	}}
}

func (c *Cache[T]) fetch(ctx context.Context, ref Ref, timestampMs int64) (entry[T], error) {
	if e, ok := c.entries.Get(ref); ok {
		return e, nil
	}
	c.fetching.Lock()
	defer c.fetching.Unlock()
	e, ok := c.entries.Get(ref)
	if ok {
		return e, nil
	}
	fetched, err := c.source.Find(ctx, ref, timestampMs)
	if err != nil {
		return e, err
	}
	if fetched.Type != c.want {
		e.err = &otherLanguage{Unusable("schema %s is of type %s, but SLUICE_FORMAT asks for %s", ref.ID, fetched.Type, c.want), fetched.Type}
	} else if e.compiled, err = c.compile(fetched); err != nil {
		e.err = Unusable("schema %s cannot be used: %v", ref.ID, err)
	}
	c.entries.Add(ref, e)
	return e, nil
}
