package preview

import (
	"slices"
	"strings"

	"sluice/coerce"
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
	// Wrapped says that the fields look like an envelope's, and not like a row's.
	Wrapped bool
}

// propose returns nil where the sample shows no field.
func (p *Preview) propose(records []coerce.Record) (*Proposal, error) {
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
		if proposal.Key, err = p.key(records, columns); err != nil {
			return nil, err
		}
		if proposal.Key == nil && !has(columns, "_key") {
			columns = append(columns, coerce.Column{Name: "_key", Type: "String"})
		}
		columns = append(columns, coerce.Column{Name: "_version", Type: "UInt64"}, coerce.Column{Name: "_deleted", Type: "UInt8"})
	}
	// With these, a batch that is in doubt is settled by looking in the table.
	proposal.Columns = slices.Concat(columns, []coerce.Column{
		{Name: "_topic", Type: "LowCardinality(String)"},
		{Name: "_partition", Type: "Int32"},
		{Name: "_offset", Type: "Int64"},
		{Name: "_row", Type: "UInt32"},
		{Name: "_batch", Type: "UInt64"},
		{Name: "_timestamp", Type: "DateTime64(3, 'UTC')"},
	})
	return proposal, nil
}

// key names the fields of the records' keys. It returns nil unless they are all
// columns that can be sorted by, and of one topic, whose offsets can be compared.
func (p *Preview) key(records []coerce.Record, columns []coerce.Column) ([]string, error) {
	if slices.ContainsFunc(records, func(r coerce.Record) bool { return r.Topic != records[0].Topic }) {
		return nil, nil
	}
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
