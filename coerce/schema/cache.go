package schema

import (
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
)

// CacheSize is the number of compiled schemas that are kept.
const CacheSize = 1000

// Cache fetches and compiles each schema once, and keeps those used last. It is
// safe for concurrent use.
type Cache[T any] struct {
	source  Source
	want    Type
	compile func(*Schema) (T, error)

	// fetching makes decoders that meet a new id together ask for it once.
	fetching sync.Mutex
	entries  *lru.Cache[ID, entry[T]]
}

type entry[T any] struct {
	compiled T
	err      error
}

// NewCache returns a cache of the schemas of one language.
func NewCache[T any](source Source, want Type, compile func(*Schema) (T, error)) *Cache[T] {
	entries, _ := lru.New[ID, entry[T]](CacheSize) // It fails only for a size below 1.
	return &Cache[T]{source: source, want: want, compile: compile, entries: entries}
}

// Get returns the compiled schema. Its errors are those of Source.Fetch: a schema
// of another language, or one that does not compile, is unusable.
func (c *Cache[T]) Get(id ID, timestampMs int64) (T, error) {
	if e, ok := c.entries.Get(id); ok {
		return e.compiled, e.err
	}
	c.fetching.Lock()
	defer c.fetching.Unlock()
	e, ok := c.entries.Get(id)
	if ok {
		return e.compiled, e.err
	}
	fetched, err := c.source.Fetch(id, timestampMs)
	if err != nil {
		return e.compiled, err
	}
	if fetched.Type != c.want {
		e.err = Unusable("schema %s is of type %s, but SLUICE_FORMAT asks for %s", id, fetched.Type, c.want)
	} else if e.compiled, err = c.compile(fetched); err != nil {
		e.err = Unusable("schema %s cannot be used: %v", id, err)
	}
	c.entries.Add(id, e)
	return e.compiled, e.err
}
