package coerce

import (
	"sluice/coerce/internal/column"
	"sluice/coerce/internal/value"
)

// isFact says that a path which starts with this name starts outside the row.
func (o *Options) isFact(name string) bool {
	switch name {
	case "_key", "_headers":
		return true
	case "_version", "_deleted":
		return o.Envelope == DebeziumEnvelope || o.Tombstones == KeepTombstones
	case "_op", "_source", "_before", "_ts_ms":
		return o.Envelope == DebeziumEnvelope
	default:
		return false
	}
}

// bindFacts serves the columns whose paths start outside the row. Event is nil
// unless the row came in one of Debezium's.
func (w *worker) bindFacts(event *value.Value) {
	w.quiet = true
	for _, c := range w.plan.facts.children {
		if v := w.fact(c.name, event); v != nil {
			w.bind(c.node, v, byName)
		}
	}
	w.quiet, w.matched = false, false
}

func (w *worker) fact(name string, event *value.Value) *value.Value {
	v := w.writer.arena.New()
	switch name {
	case "_key":
		return w.recordKey.tree
	case "_headers":
		return w.headers(fromHeaders, column.Maps)
	case "_version":
		*v = w.version()
	case "_deleted":
		if v.Kind = value.Int; w.tombstone || textOf(event.Get("op")) == "d" {
			v.Int = 1
		}
	default:
		if name != "_op" || !w.tombstone {
			return event.Get(name[1:])
		}
		v.Kind, v.Text = value.String, "d"
	}
	return v
}

func textOf(v *value.Value) string {
	if v == nil {
		return ""
	}
	return v.Text
}

// unwrap returns the row in an envelope, or nil for a tombstone in one.
func (w *worker) unwrap(root *value.Value) (row, event *value.Value, err error) {
	w.change, w.connect.schema = change{}, nil
	if schema, payload := root.Get("schema"), root.Get("payload"); schema != nil && payload != nil && root.Len() == 2 {
		w.applySchema(payload, schema)
		root = w.opened(payload)
		if schema.IsObject() {
			w.connect.schema = schema
		}
	}
	switch {
	case w.tombstone && !root.IsObject():
		return w.writer.arena.Text(value.Object, ""), nil, nil
	case root.Kind == value.Null:
		return nil, nil, nil
	case !root.IsObject():
		return nil, nil, Rejectf(Malformed, "the envelope's payload is %s, and not the object of a row", value.Describe(root))
	case w.tombstone || w.plan.codec.options.Envelope != DebeziumEnvelope:
		return root, nil, nil
	}
	row, err = w.changedRow(root)
	return row, root, err
}
