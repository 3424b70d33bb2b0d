package coerce

import (
	"slices"
	"strings"
)

// Keyed is how the keys of a stream of changes reach a table.
type Keyed struct {
	// Fields are the key's. A key that has none is the one field _key.
	Fields []string
	// Holds has the columns whose value is the same in all changes of one key, deletes
	// too, and for each the Fields that it holds.
	Holds map[string][]string
	// Unmarked says that Debezium's deletes are loaded, and no column tells them from rows.
	Unmarked bool
}

// Keyed returns nil where a sample does not tell what a delete carries.
func (c *Codec) Keyed(columns []Column, sample []Record) (*Keyed, error) {
	fields, err := c.ProposeKey(sample)
	if err != nil || !slices.ContainsFunc(sample, func(r Record) bool { return len(r.Key) > 0 }) {
		return nil, err
	}
	p, err := c.plan(columns)
	// Debezium's deletes have fields, whatever has been made of their keys.
	if err != nil || (len(fields) == 0 && c.Debezium()) {
		return nil, err
	}
	k := &Keyed{Holds: map[string][]string{}}
	k.Unmarked = c.Debezium() && p.facts.below["_deleted"] == nil && p.facts.below["_op"] == nil && len(p.conditions[onEvent]) == 0
	for _, f := range fields {
		k.Fields = append(k.Fields, f.Name)
	}
	if len(fields) == 0 {
		k.Fields = []string{"_key"}
	}
	for i, s := range p.slots {
		switch s.source {
		case fromKey:
			k.Holds[columns[i].Name] = k.Fields
		case fromConstant, fromTopic:
			k.Holds[columns[i].Name] = nil
		default:
		}
	}
	k.follow(p, p.root)
	if key := p.facts.below["_key"]; key != nil {
		k.follow(p, key)
	}
	for _, name := range []string{"connector", "name", "db", "schema", "table", "collection"} {
		k.hold(p, p.facts.below["_source."+name])
	}
	return k, nil
}

// follow finds the columns that the key's fields fill, from a node that they are members of.
func (k *Keyed) follow(p *plan, from *node) {
	for _, field := range k.Fields {
		n, _ := from.find(field)
		k.hold(p, n, field)
	}
}

func (k *Keyed) hold(p *plan, n *node, fields ...string) {
	if n == nil {
		return
	}
	for _, i := range n.slots {
		k.Holds[p.columns[i].Name] = fields
	}
	for _, c := range n.children {
		k.hold(p, c.node, fields...)
	}
}

// Debezium says that the messages are Debezium's change events.
func (c *Codec) Debezium() bool { return c.options.Envelope == DebeziumEnvelope }

// VersionRisk says, as a clause, when an older change can beat a later one in a table
// that orders them by this column. It is empty where none can.
func (c *Codec) VersionRisk(columns []Column, version string) string {
	p, err := c.plan(columns)
	i := slices.IndexFunc(columns, func(col Column) bool { return col.Name == version })
	if err != nil || i < 0 || !c.Debezium() {
		return ""
	}
	switch path := strings.TrimSuffix(p.slots[i].prefix, "."); {
	case path == "_source.lsn":
		return "it is null in an incremental snapshot, whose rows then lose"
	case path == "_version" && p.ordering == byPosition:
		return ""
	case path == "_version" && p.ordering == byLog:
		return "its type, which is not UInt256, holds only the place in the source's log, so a transaction that spans the start of a snapshot can lose to it"
	case path == "_version" || p.slots[i].source == fromOffset:
		return "it holds the offset, so once partitions are added to the topic, later changes lose to earlier ones"
	default:
		return "it is not filled from _version, so it may not rise with every change"
	}
}
