package coerce

import (
	"encoding/base64"
	"strconv"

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
		// A key's changes share a partition, so offsets order them for any source.
		v.Kind, v.Int = value.Int, w.record.Offset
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
	if schema, payload := root.Get("schema"), root.Get("payload"); schema != nil && payload != nil && root.Len() == 2 {
		root = payload
		w.applySchema(root, schema)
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

func (w *worker) changedRow(event *value.Value) (*value.Value, error) {
	side := "after"
	switch op := textOf(event.Get("op")); op {
	case "c", "r", "u":
	case "d":
		side = "before"
	case "":
		return nil, Rejectf(NoMatch, "the message has no op, so it is not one of Debezium's change events; if a transform has flattened it, set SLUICE_ENVELOPE=connect")
	default:
		return nil, Rejectf(BadValue, "Debezium's op %s changes no one row, so it was not applied; t means that the source table was truncated", value.Quote(op))
	}
	row := event.Get(side)
	if row != nil {
		// The connector for MongoDB sends its documents as text.
		row = w.opened(row)
	}
	if row == nil || !row.IsObject() {
		return nil, Rejectf(BadValue, "the change event has no row in %q; let the source send the row as it was, or at least its key", side)
	}
	for m := row.First; m != nil; m = m.Next {
		if m.IsObject() && m.Len() == 2 && m.Get("value") != nil && m.Get("value").Kind == value.Bytes {
			w.variableDecimal(m)
		}
	}
	return row, nil
}

// applySchema turns the values that Connect's JSON encodes into what they stand for.
// It says whether it changed any.
func (w *worker) applySchema(v, schema *value.Value) (changed bool) {
	if v.Kind == value.Null || schema == nil {
		return false
	}
	kind := v.Kind
	switch textOf(schema.Get("type")) {
	case "struct":
		changed = w.applyFields(v, schema.Get("fields"))
	case "array":
		for m := v.First; m != nil; m = m.Next {
			changed = w.applySchema(m, schema.Get("items")) || changed
		}
	case "map":
		changed = w.applyMap(v, schema)
	case "bytes":
		w.fromBase64(v)
	}
	if changed {
		v.Text = ""
	}
	w.applyName(v, schema)
	return changed || v.Kind != kind
}

func (w *worker) applyFields(v, fields *value.Value) (changed bool) {
	if fields == nil || !v.IsObject() {
		return false
	}
	// Members come in the order of their schema, which makes this one pass.
	next := v.First
	for field := fields.First; field != nil; field = field.Next {
		m, name := next, textOf(field.Get("field"))
		if m == nil || m.Key != name {
			m = v.Get(name)
		}
		if m != nil {
			changed, next = w.applySchema(m, field) || changed, m.Next
		}
	}
	return changed
}

// applyMap takes an object, or the pairs that a map becomes if its keys are not text.
func (w *worker) applyMap(v, schema *value.Value) (changed bool) {
	for m := v.First; m != nil; m = m.Next {
		member := m
		if v.Kind == value.Array && m.Kind == value.Array && m.Len() == 2 {
			changed, member = w.applySchema(m.First, schema.Get("keys")) || changed, m.First.Next
			m.Text = ""
		}
		changed = w.applySchema(member, schema.Get("values")) || changed
	}
	return changed
}

func (w *worker) fromBase64(v *value.Value) {
	if v.Kind != value.String {
		return
	}
	b, err := base64.StdEncoding.AppendDecode(w.writer.arena.Room(len(v.Text))[:0], value.Raw(v.Text))
	if err != nil {
		v.Kind, v.Text = value.Broken, value.Quote(v.Text)+", which should be base64,"
		return
	}
	v.Kind, v.Text = value.Bytes, value.View(b)
}

// applyName reads the logical types. A time keeps its digits, for a column of integers.
func (w *worker) applyName(v, schema *value.Value) {
	switch textOf(schema.Get("name")) {
	case "org.apache.kafka.connect.data.Decimal":
		w.scaled(v, v, schema.Get("parameters").Get("scale"))
	case "io.debezium.data.VariableScaleDecimal":
		w.variableDecimal(v)
	case "org.apache.kafka.connect.data.Date", "io.debezium.time.Date":
		if v.Kind == value.Int {
			v.Kind = value.Date
		}
	case "org.apache.kafka.connect.data.Timestamp":
		setCount(v, value.Instant, column.Millis)
	case "io.debezium.time.Timestamp":
		setCount(v, value.Wall, column.Millis)
	case "io.debezium.time.MicroTimestamp":
		setCount(v, value.Wall, column.Micros)
	case "io.debezium.time.NanoTimestamp":
		setCount(v, value.Wall, column.Nanos)
	case "org.apache.kafka.connect.data.Time", "io.debezium.time.Time":
		setCount(v, value.Clock, column.Millis)
	case "io.debezium.time.MicroTime", "io.debezium.time.MicroDuration":
		setCount(v, value.Clock, column.Micros)
	case "io.debezium.time.NanoTime", "io.debezium.time.NanoDuration":
		setCount(v, value.Clock, column.Nanos)
	}
}

func (w *worker) variableDecimal(v *value.Value) {
	if scale := v.Get("scale"); scale != nil {
		w.scaled(v, v.Get("value"), scale)
	}
}

// scaled makes v a decimal, if unscaled is bytes.
func (w *worker) scaled(v, unscaled, scale *value.Value) {
	if unscaled == nil || unscaled.Kind != value.Bytes {
		return
	}
	digits, err := strconv.Atoi(textOf(scale))
	if scale != nil && scale.Kind == value.Int {
		digits, err = int(scale.Int), nil
	}
	bytes := value.Raw(unscaled.Text)
	if v.First, v.Int = nil, 0; err != nil {
		v.Kind, v.Text = value.Broken, "a decimal whose schema gives no scale"
		return
	}
	w.writer.arena.SetDecimal(v, bytes, digits)
}

// setCount makes a time of a count of some unit.
func setCount(v *value.Value, kind value.Kind, unit column.Unit) {
	n := v.Int
	if v.Kind == value.Number {
		var err error
		if n, err = strconv.ParseInt(v.Text, 10, 64); err != nil {
			return
		}
	} else if v.Kind != value.Int {
		return
	}
	perSecond := int64(column.Seconds / unit)
	const longest = 1 << 32 // seconds, which as nanoseconds still fit
	if v.Kind = kind; kind == value.Clock {
		v.Int = min(max(n, -longest*perSecond), longest*perSecond) * int64(unit)
		return
	}
	v.SetTime(n/perSecond, n%perSecond*int64(unit))
}
