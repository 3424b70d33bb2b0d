package sim

import (
	"context"
	"errors"
	"time"

	"sluice/coerce"
	"sluice/handler"
)

// schemaID is a message's second byte. A message whose id is 0 needs no schema.
type schemaID byte

const schemaIDs = 4

// registry hands out schemas, and can fail to.
type registry struct {
	*world
	// inUse says that producers write with schemas.
	inUse bool
	// inline says that decoders fetch for themselves, as a program's own format may.
	inline    bool
	downUntil time.Duration
}

var errRegistryAway = &handler.AwayError{Service: "registry", Err: errors.New("503 Service Unavailable")}

// choose picks the schema of a new message.
func (r *registry) choose() schemaID {
	if !r.inUse {
		return 0
	}
	return schemaID(r.rand.IntN(schemaIDs))
}

// request is one question to the registry.
func (r *registry) request() error {
	r.sleep(r.between(100*time.Microsecond, 20*time.Millisecond))
	if r.strikes(registryDown, crucial) {
		r.downUntil = r.now + r.between(time.Millisecond, time.Second)
	}
	if r.now < r.downUntil {
		return errRegistryAway
	}
	return nil
}

// schemaCache holds the schemas that one process has fetched.
type schemaCache struct {
	registry *registry
	held     [schemaIDs]bool
}

// need fails unless the process has a schema.
func (c *schemaCache) need(id schemaID) error {
	if id == 0 || c.held[id] {
		return nil
	}
	fetch := func(context.Context) error {
		err := c.registry.request()
		c.held[id] = c.held[id] || err == nil
		return err
	}
	if c.registry.inline {
		return fetch(context.Background())
	}
	return &coerce.Missing{What: "a schema", Fetch: fetch}
}
