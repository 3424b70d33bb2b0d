package preview

import (
	"context"
	"errors"
	"slices"
	"strings"

	"sluice/coerce"
	"sluice/handler"
)

// Proposal is a table that would hold a sample, and keep the promise.
type Proposal struct {
	// Name is made from the topic, for where no table is named.
	Name string
	// Columns are the messages' fields, and then those that sluice fills.
	Columns []coerce.Column
	// Time is the column to sort and partition by. It is empty where no time is in
	// every message, and the table is then sorted by Position.
	Time     string
	Position []string
	// Key is set for a stream of changes whose keys name columns. The table then
	// keeps each key's last row, and Time is not used.
	Key []string
	// WholeKey is set in its place where every message has a key, whose bytes then serve.
	WholeKey bool
	// ByTopic says that there may be several topics, whose keys are each their own.
	ByTopic bool
	// Wrapped says that the fields look like an envelope's, and not like a row's.
	Wrapped bool
	// OTLP is set for a table of OpenTelemetry's, which has keys and indexes of its own.
	OTLP coerce.Envelope
}

// SortingKey is nil unless the table keeps each key's last row.
func (p *Proposal) SortingKey() []string {
	key := slices.Clone(p.Key)
	if p.WholeKey {
		key = []string{"_key"}
	}
	if key != nil && p.ByTopic {
		key = append(key, "_topic")
	}
	return key
}

// ErrNoMessages is wrapped in the error for topics that have nothing to propose a table by.
var ErrNoMessages = errors.New("the table is created once the topics have a message")

// DefaultSample is the number of messages that a proposal rests on, unless one is asked for.
const DefaultSample = 1000

// Proposal is the table for the messages from a start on, or for the last ones if there
// are none there yet.
func (p *Preview) Proposal(ctx context.Context, start handler.Point) (*Proposal, error) {
	if p.Envelope.IsOTLP() {
		return otlpProposal(p.Envelope), nil
	}
	records, err := p.sample(ctx, Request{From: start, Sample: DefaultSample})
	if err == nil && len(records) == 0 {
		records, err = p.sample(ctx, Request{From: handler.Point{Kind: handler.Latest}, Sample: DefaultSample})
	}
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(records, func(r coerce.Record) bool { return len(r.Value) > 0 }) {
		return nil, &handler.AwayError{Service: "kafka", Err: ErrNoMessages}
	}
	proposal, err := p.propose(records)
	if err == nil && proposal == nil {
		err = &handler.ConfigError{Err: errors.New("no message of the sample gave a field, so there is no table to create; to see why, run: sluice preview")}
	}
	return proposal, err
}

// Latest returns a few of the last messages.
func (p *Preview) Latest(ctx context.Context) ([]coerce.Record, error) {
	const few = 50
	return p.sample(ctx, Request{From: handler.Point{Kind: handler.Latest}, Sample: few})
}

// propose returns nil where the sample shows no field.
func (p *Preview) propose(records []coerce.Record) (*Proposal, error) {
	if p.Envelope.IsOTLP() {
		return otlpProposal(p.Envelope), nil
	}
	columns, err := p.Codec.Propose(records)
	if err != nil || len(records) == 0 || len(columns) == 0 && !p.Raw {
		return nil, err
	}
	if p.Raw {
		columns = []coerce.Column{{Name: "_content", Type: "String"}, {Name: "_key", Type: "String"}, {Name: "_headers", Type: "Map(String, String)"}}
	}
	proposal := &Proposal{Name: strings.NewReplacer(".", "_", "-", "_").Replace(records[0].Topic), Position: []string{"_topic", "_partition", "_offset"}}
	// A plain date is as likely a birthday, which would give a table partition for each month of a century.
	if i := slices.IndexFunc(columns, func(c coerce.Column) bool { return strings.HasPrefix(c.Type, "DateTime") }); i >= 0 {
		proposal.Time = columns[i].Name
	}
	proposal.Wrapped = has(columns, "schema", "payload") || has(columns, "before", "after", "op")
	if p.Codec.Deletes() {
		if columns, err = p.keyBy(proposal, records, columns); err != nil {
			return nil, err
		}
	}
	proposal.Columns = slices.Concat(columns, positionColumns())
	for i := range proposal.Columns {
		if c := &proposal.Columns[i]; p.Codec.Deletes() {
			if c.Rules = coerce.CurrentRules; slices.Contains(proposal.SortingKey(), c.Name) {
				c.Role = coerce.KeyRole
			}
		}
	}
	return proposal, nil
}

// positionColumns let a batch that is in doubt be settled by looking in the table.
func positionColumns() []coerce.Column {
	return []coerce.Column{
		{Name: "_topic", Type: "LowCardinality(String)"},
		{Name: "_partition", Type: "Int32"},
		{Name: "_offset", Type: "Int64"},
		{Name: "_row", Type: "UInt32"},
		{Name: "_batch", Type: "UInt64"},
		{Name: "_timestamp", Type: "DateTime64(3, 'UTC')"},
	}
}

// keyBy makes a proposal one for a stream of changes, and returns its columns.
func (p *Preview) keyBy(proposal *Proposal, records []coerce.Record, columns []coerce.Column) (_ []coerce.Column, err error) {
	if proposal.Key, err = p.key(records, columns); err != nil {
		return nil, err
	}
	proposal.ByTopic = len(p.Topics) > 1 || slices.ContainsFunc(p.Topics, func(name string) bool { return strings.HasPrefix(name, "^") })
	// An event without a key, such as a truncate, has no row either.
	keyed := slices.DeleteFunc(slices.Clone(records), func(r coerce.Record) bool { return len(r.Key) == 0 })
	proposal.WholeKey = proposal.Key == nil && (len(keyed) == len(records) || len(keyed) > 0 && p.Codec.Debezium())
	if proposal.Key == nil && !has(columns, "_key") {
		columns = append(columns, coerce.Column{Name: "_key", Type: "String"})
	}
	version := coerce.Column{Name: "_version", Type: "UInt64"}
	if p.Codec.Debezium() {
		version.Type = "UInt256"
	}
	return append(columns, version, coerce.Column{Name: "_deleted", Type: "UInt8"}), nil
}

// key names the fields of the records' keys. It returns nil unless they are all
// columns that can be sorted by.
func (p *Preview) key(records []coerce.Record, columns []coerce.Column) ([]string, error) {
	fields, err := p.Codec.ProposeKey(records)
	if err != nil {
		return nil, err
	}
	var key []string
	for _, field := range fields {
		if !slices.ContainsFunc(columns, func(c coerce.Column) bool {
			return c.Name == field.Name && !strings.Contains(c.Type, "Nullable") && !strings.Contains(c.Type, "JSON")
		}) {
			return nil, nil
		}
		key = append(key, field.Name)
	}
	return key, nil
}

func has(columns []coerce.Column, names ...string) bool {
	for _, name := range names {
		if !slices.ContainsFunc(columns, func(c coerce.Column) bool { return c.Name == name }) {
			return false
		}
	}
	return true
}
