package shard

import (
	"fmt"
	"math"
	"math/bits"
	"regexp"
	"slices"
	"strings"

	"sluice/coerce"
)

// Target is what a Routing is made for.
type Target struct {
	// Name is the table's, for errors.
	Name string
	// Shards holds the ids of the shards, in the cluster's order.
	Shards []string
	// Weights has one member for each shard, or none. Only a Distributed table's
	// routing follows them.
	Weights []uint64
	// Columns are those that a message may fill: under a transform, its input.
	Columns []coerce.Column
	// Computed holds the table's other columns, each with its kind (MATERIALIZED,
	// ALIAS). Under a transform it holds all of the table's columns.
	Computed map[string]string
	// Transformed says that the pipeline has a transform.
	Transformed bool
	// BatchRows is the value of BATCH_ROWS.
	BatchRows int
	// SortingKey is set for a table that merges the rows of one key into one, which
	// they must share a shard for. It holds the columns that stand bare in that key.
	SortingKey []string
	// FirstRules keeps the defaults of the first release, for a pipeline that it began:
	// the offset in spite of a SortingKey, and a date's seconds.
	FirstRules bool
}

// Routing gives the routing for a table that is not Distributed. Its error is
// one of configuration.
func (o Options) Routing(t Target) (Routing, error) {
	t.Weights = nil
	return o.route(t)
}

// Distributed gives the routing that places rows as a Distributed table would.
// The key is its sharding expression as the server prints it, or empty. Where
// that leaves placement to chance, the options decide. Its error is one of
// configuration.
func (o Options) Distributed(t Target, key string) (Routing, error) {
	key = strings.TrimSpace(key)
	if key == "" || randomKey.MatchString(key) {
		return o.route(t)
	}
	if o.Key != "" {
		return Routing{}, fmt.Errorf("SLUICE_SHARD_KEY is %q, but the Distributed table %s places rows by %s, and queries may rely on that. "+
			"Unset SLUICE_SHARD_KEY, or %s", o.Key, t.Name, key, useLocal)
	}
	r, err := t.follow(key)
	if err != nil {
		return Routing{}, fmt.Errorf("the Distributed table %s is sharded by %s, which sluice cannot follow: %w. Change the key, or %s",
			t.Name, key, err, useLocal)
	}
	return t.finish(r)
}

const (
	useLocal   = "load its local table with SLUICE_CLUSTER and a SLUICE_SHARD_KEY of your choice"
	identifier = "([A-Za-z_][\\w.]*|`(?:[^`\\\\]|\\\\.)+`)"
)

var (
	randomKey   = regexp.MustCompile(`^(?i:rand|rand32|rand64)\(\s*\)$`)
	columnKey   = regexp.MustCompile(`^` + identifier + `$`)
	functionKey = regexp.MustCompile(`^(\w+)\(\s*` + identifier + `\s*\)$`)
)

func (o Options) route(t Target) (Routing, error) {
	if keys := t.routable(); o.Key == "" && len(keys) > 0 && !t.FirstRules {
		return t.finish(Routing{Rule: BySortingKey, Key: strings.Join(keys, keySeparator)})
	}
	if o.Key == "" {
		return t.finish(Routing{Rule: ByOffset, Size: 1 << bits.Len(uint(max(t.BatchRows, 1)-1))})
	}
	r := Routing{Rule: o.Policy.rule, Key: o.Key, Size: o.Policy.size}
	kind, err := t.keyType(o.Key)
	if err == nil {
		if r.Rule == "" {
			r.Rule, r.Size = kind.defaultPolicy()
			if kind.is(date) && !t.FirstRules {
				r.Size = secondsInDay
			}
		}
		_, err = r.Rule.reader(kind)
	}
	if err != nil {
		return Routing{}, fmt.Errorf("SLUICE_SHARD_KEY is %q, which cannot place the rows of %s: %w", o.Key, t.Name, err)
	}
	return t.finish(r)
}

// routable lists those of the sorting key's columns that can place a row. Any of them
// keep a key's rows together.
func (t Target) routable() []string {
	return slices.DeleteFunc(slices.Clone(t.SortingKey), func(name string) bool {
		kind, err := t.keyType(name)
		return err != nil || kind.is(other) || strings.Contains(name, keySeparator)
	})
}

// Unused counts the shards that a routing can never pick, as its key is a date and its
// stripes do not fit whole days.
func (t Target) Unused(r Routing) int {
	kind, err := t.keyType(r.Key)
	if err != nil || r.Rule != ByStripe || !kind.is(date) || len(r.Weights) > 0 {
		return 0
	}
	used := map[uint64]bool{}
	for day := range uint64(math.MaxUint16) {
		used[day*secondsInDay/r.Size%uint64(len(r.Shards))] = true
	}
	return len(r.Shards) - len(used)
}

// follow reads a sharding expression.
func (t Target) follow(key string) (Routing, error) {
	r := Routing{Rule: ByColumn, Key: key}
	if call := functionKey.FindStringSubmatch(key); call != nil && slices.Contains(Functions(), call[1]) {
		r.Rule, r.Key = Rule(call[1]), call[2]
	} else if !columnKey.MatchString(key) {
		return r, fmt.Errorf("it follows rand(), an integer column, or one column under one of %s", strings.Join(Functions(), ", "))
	}
	if quoted, ok := strings.CutPrefix(r.Key, "`"); ok {
		r.Key = unescape(quoted[:len(quoted)-1])
	}
	if t.Transformed {
		return r, computedError(r.Key, byTransform)
	}
	kind, err := t.keyType(r.Key)
	if err == nil {
		_, err = r.Rule.reader(kind)
	}
	return r, err
}

const byTransform = "an output of SLUICE_TRANSFORM"

func computedError(column, how string) error {
	return fmt.Errorf("column %q is %s, so only the server can compute it, and a row's shard must be known before it is sent", column, how)
}

// keyType gives the type of a column whose value the message alone decides.
func (t Target) keyType(name string) (keyType, error) {
	at := slices.IndexFunc(t.Columns, func(c coerce.Column) bool { return c.Name == name })
	how, computed := t.Computed[name]
	switch {
	case at < 0 && computed && t.Transformed:
		return keyType{}, computedError(name, byTransform)
	case at < 0 && computed:
		return keyType{}, computedError(name, how)
	case at < 0:
		return keyType{}, fmt.Errorf("there is no column %q (a key is one column's name, in its exact case)", name)
	case t.Columns[at].HasDefault:
		return keyType{}, computedError(name, "filled by its DEFAULT where a message lacks it")
	case name == "_batch" || name == "_batch_time":
		return keyType{}, fmt.Errorf("column %q belongs to the batch, so a record that is loaded again would move to another shard", name)
	}
	return parseType(t.Columns[at].Type), nil
}

// finish adds the shards to a rule.
func (t Target) finish(r Routing) (Routing, error) {
	if len(t.Shards) == 1 {
		return Routing{Shards: t.Shards}, nil
	}
	r.Shards = t.Shards
	// Equal weights above 1 are kept: with weights of 2, the numbers 0 and 1 share a shard.
	if slices.ContainsFunc(t.Weights, func(w uint64) bool { return w != 1 }) {
		r.Weights = t.Weights
	}
	if _, err := r.borders(); err != nil {
		return Routing{}, fmt.Errorf("the rows of %s cannot be placed: %w", t.Name, err)
	}
	return r, nil
}
