// Package shard decides which shard a row goes to.
//
// The answer depends on the row and a Routing alone. A batch records its
// Routing, so a replay sends each row where the first try sent it, whatever the
// cluster looks like by then. The package does no I/O and reads no clock.
package shard

import (
	"errors"

	"sluice/coerce"
)

// Rule is a way to turn a row into a number, which then picks a shard.
type Rule string

// Routing is a whole placement rule. Its JSON is part of the stored format.
type Routing struct {
	// Shards holds the ids of the shards, in routing order. It has at least one.
	Shards []string `json:"shards"`
	// Weights is empty when all shards weigh the same.
	Weights []uint64 `json:"weights,omitempty"`
	// Rule, Key and Size are empty when there is one shard.
	Rule Rule   `json:"rule,omitempty"`
	Key  string `json:"key,omitempty"`
	Size uint64 `json:"size,omitempty"`
}

// Split gives one block for each of the routing's shards, in its order. Rows
// keep their order. With one shard, that block is the argument itself.
func (r Routing) Split(block *coerce.Block) ([]*coerce.Block, error) {
	if len(r.Shards) == 1 {
		return []*coerce.Block{block}, nil
	}
	return nil, errors.ErrUnsupported
}
