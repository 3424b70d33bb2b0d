// Package shard decides which shard a row goes to.
//
// The answer depends on the row and a Routing alone. A batch records its
// Routing, so a replay sends each row where the first try sent it, whatever the
// cluster looks like by then. The package does no I/O and reads no clock.
package shard

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"sluice/coerce"
)

// Rule is a way to turn a row into a number, which then picks a shard. Beside
// the constants, the name of each of ClickHouse's hash functions that is known
// here is a rule: that function of the key.
type Rule string

// The rules that are no function of ClickHouse's.
const (
	// ByOffset is the record's offset, divided by Size.
	ByOffset Rule = "offset"
	// ByStripe is the key as a UInt64, divided by Size.
	ByStripe Rule = "stripe"
	// ByHash is the xxHash64 of the key's text.
	ByHash Rule = "hash"
	// ByColumn is an integer key, as a Distributed table reads it.
	ByColumn Rule = "column"
	// BySortingKey is the xxHash64 of the Native bytes of several columns.
	BySortingKey Rule = "sorting key"
)

// keySeparator parts the columns in the Key of BySortingKey.
const keySeparator = ", "

// Routing is a whole placement rule. Its JSON is part of the stored format.
type Routing struct {
	// Shards holds the ids of the shards, in routing order. It has at least one.
	Shards []string `json:"shards"`
	// Weights is empty when all shards weigh 1.
	Weights []uint64 `json:"weights,omitempty"`
	// Rule, Key and Size are empty when there is one shard.
	Rule Rule   `json:"rule,omitempty"`
	Key  string `json:"key,omitempty"`
	Size uint64 `json:"size,omitempty"`
}

// Columns lists those whose values place a row.
func (r Routing) Columns() []string {
	switch {
	case r.Key == "":
		return nil
	case r.Rule == BySortingKey:
		return strings.Split(r.Key, keySeparator)
	default:
		return []string{r.Key}
	}
}

// Split gives one block for each of the routing's shards, in its order. Rows
// keep their order. With one shard, that block is the argument itself.
func (r Routing) Split(block *coerce.Block) ([]*coerce.Block, error) {
	if len(r.Shards) == 1 {
		return []*coerce.Block{block}, nil
	}
	borders, err := r.borders()
	if err != nil {
		return nil, err
	}
	number, err := r.numbers(block)
	if err != nil {
		return nil, err
	}
	rows := make([][]int, len(r.Shards))
	for row := range block.Rows() {
		// The first border above the remainder is that of the row's shard.
		at, _ := slices.BinarySearch(borders, number(row)%borders[len(borders)-1]+1)
		rows[at] = append(rows[at], row)
	}
	blocks := make([]*coerce.Block, len(rows))
	for i := range rows {
		blocks[i] = block.Select(rows[i])
	}
	return blocks, nil
}

// borders gives the running sum of the weights.
func (r Routing) borders() ([]uint64, error) {
	if len(r.Weights) != 0 && len(r.Weights) != len(r.Shards) {
		return nil, fmt.Errorf("the routing has %d weights for %d shards", len(r.Weights), len(r.Shards))
	}
	var sum uint64
	borders := make([]uint64, len(r.Shards))
	for i := range borders {
		if len(r.Weights) == 0 {
			sum++
		} else {
			sum += r.Weights[i]
		}
		borders[i] = sum
	}
	if sum == 0 {
		return nil, errors.New("no shard has a weight above 0, so no shard can take a row")
	}
	return borders, nil
}

// numbers gives the function from a row's index to its number.
func (r Routing) numbers(block *coerce.Block) (func(row int) uint64, error) {
	size := max(r.Size, 1)
	if r.Rule == ByOffset {
		return func(row int) uint64 { return uint64(block.Origin(row).Offset) / size }, nil
	}
	var all []coerce.Cells
	for _, name := range r.Columns() {
		cells, err := block.Cells(name)
		if err != nil {
			return nil, fmt.Errorf("rows are routed by column %q, which must be among those that are sent: %w", name, err)
		}
		all = append(all, cells)
	}
	switch {
	case len(all) == 0:
		return nil, fmt.Errorf("the routing has the rule %q, and no key", r.Rule)
	case r.Rule == BySortingKey:
		return hashOfAll(all), nil
	}
	cells := all[0]
	read, err := r.Rule.reader(parseType(cells.Type))
	if err != nil {
		return nil, fmt.Errorf("rows cannot be routed by column %q: %w", r.Key, err)
	}
	return func(row int) uint64 {
		value, null := cells.At(row)
		if null {
			return 0
		}
		return read(value) / size
	}, nil
}

func hashOfAll(columns []coerce.Cells) func(row int) uint64 {
	var joined []byte
	return func(row int) uint64 {
		joined = joined[:0]
		for _, cells := range columns {
			value, _ := cells.At(row)
			joined = append(joined, value...)
		}
		return xxhash.Sum64(joined)
	}
}

// A reader turns a value's Native bytes into a number. One goroutine uses it.
type reader func(value []byte) uint64

// reader fails for a type that the rule cannot read.
func (r Rule) reader(t keyType) (reader, error) {
	switch r {
	case ByStripe:
		return stripeReader(t)
	case ByHash:
		return textReader(t)
	case ByColumn:
		return columnReader(t)
	default:
		return functionReader(r, t)
	}
}
