package shard

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Options are the settings that place rows.
type Options struct {
	Key    string `envconfig:"SHARD_KEY" desc:"The column that picks a row's shard. Without it, the sorting key does in a table that replaces rows, and elsewhere runs of offsets go to the shards in turn."`
	Policy Policy `envconfig:"SHARD_POLICY" desc:"How SHARD_KEY picks a shard: hash, or stripe,<size>. By default it is stripe,1 for a number, a bool or a time, stripe,86400 for a date, and hash for the rest."`
}

// Validate returns an error if the settings do not fit together.
func (o Options) Validate() error {
	if o.Key == "" && o.Policy.rule != "" {
		return errors.New("SLUICE_SHARD_POLICY is set, so SLUICE_SHARD_KEY must name the column that it reads")
	}
	return nil
}

// Policy is a value of SHARD_POLICY. The zero Policy leaves the choice to the key's type.
type Policy struct {
	rule Rule
	size uint64
}

// UnmarshalText reads "hash" or "stripe,<size>".
func (p *Policy) UnmarshalText(text []byte) error {
	name, rest, hasSize := strings.Cut(string(text), ",")
	rule := Rule(strings.ToLower(strings.TrimSpace(name)))
	size, err := strconv.ParseUint(strings.TrimSpace(rest), 10, 64)
	switch {
	case !hasSize && (rule == "" || rule == ByHash):
		*p = Policy{rule: rule}
	case rule == ByStripe && err == nil && size > 0:
		*p = Policy{rule, size}
	default:
		return fmt.Errorf("%q is neither hash nor stripe,<size> with a whole size of 1 or more (such as stripe,86400)", text)
	}
	return nil
}

func (p Policy) String() string {
	if p.rule == ByStripe {
		return fmt.Sprintf("%s,%d", p.rule, p.size)
	}
	return string(p.rule)
}
