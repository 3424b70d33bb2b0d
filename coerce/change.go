package coerce

import (
	"fmt"
	"slices"
	"strings"

	"sluice/coerce/internal/column"
	"sluice/coerce/internal/debezium"
	"sluice/coerce/internal/declared"
	"sluice/coerce/internal/scan"
	"sluice/coerce/internal/value"
)

// Debezium sends a change of a row's key as a delete and a create, with these headers.
const (
	newKeyHeader = "__debezium.newkey"
	oldKeyHeader = "__debezium.oldkey"
)

// TruncateReason starts the reason of the reject that a truncate in the source becomes.
// It is stored with dead letters, and they are found by it.
const TruncateReason = `Debezium's op "t"`

// Truncates says that the message told of a truncate in the source.
func (r *Reject) Truncates() bool { return strings.HasPrefix(r.Reason, TruncateReason) }

// change is what is known of the change event in hand.
type change struct {
	connector string
	// side is the member of the event that holds the row.
	side     string
	position debezium.Position
	floats   bool
	// partial says that the row has a placeholder, and handover that it is the one which
	// takes a moved row's large values to its new key.
	partial, handover bool
}

// ordering is what _version holds.
type ordering uint8

const (
	byOffset ordering = iota
	// byLog is the place in the source's log, and byPosition all of a debezium.Position.
	byLog
	byPosition
)

// orderingOf picks the finest that all columns for _version can hold.
func (p *plan) orderingOf() ordering {
	n := p.facts.below["_version"]
	if n == nil || p.codec.options.Envelope != DebeziumEnvelope {
		return byOffset
	}
	order := byPosition
	for _, i := range n.slots {
		switch bits := strings.TrimPrefix(strings.TrimPrefix(p.slots[i].Bare, "U"), "Int"); {
		case p.columns[i].Rules != CurrentRules:
			return byOffset
		case bits == "64" || bits == "128":
			order = byLog
		case bits != "256":
			return byOffset
		}
	}
	return order
}

// version is the value of _version for the row in hand. A tombstone has no position, like an
// event that names no source. Its offset is far below any, so it loses to the delete before it.
func (w *worker) version() value.Value {
	if w.plan.ordering == byOffset || w.change.position == (debezium.Position{}) {
		return value.Value{Kind: value.Int, Int: w.record.Offset}
	}
	at := w.change.position
	if w.change.handover {
		at = w.plan.handoverAt(at)
	}
	return at.Version(w.plan.ordering == byPosition, &w.writer.arena)
}

// handoverAt is the position just before that of a change of key.
func (p *plan) handoverAt(at debezium.Position) debezium.Position {
	if p.ordering == byPosition {
		at.Step, at.Sent = max(at.Step, 1)-1, max(at.Sent, 1)-1
	} else {
		at.Log = max(at.Log, 1) - 1
	}
	return at
}

func (w *worker) changedRow(event *value.Value) (*value.Value, error) {
	w.change = change{connector: debezium.Connector(event), side: "after"}
	w.change.position, w.change.floats = debezium.PositionOf(event)
	w.mongo = w.mongo || w.change.connector == debezium.MongoDB
	switch op := textOf(event.Get("op")); op {
	case "c", "r", "u":
	case "d":
		w.change.side = "before"
	case "":
		return nil, Rejectf(NoMatch, "the message has no op, so it is not one of Debezium's change events; if a transform has flattened it, set SLUICE_ENVELOPE=connect")
	case "t":
		return nil, w.truncated()
	default:
		return nil, Rejectf(BadValue, "Debezium's op %s changes no one row, so it was not applied", value.Quote(op))
	}
	row := event.Get(w.change.side)
	if row != nil {
		// The connector for MongoDB sends its documents as text.
		row = w.opened(row)
	}
	switch {
	case row != nil && row.IsObject():
		w.prepareRow(row)
		return row, nil
	case w.change.connector == debezium.MongoDB && w.change.side == "before" && len(w.record.Key) > 0:
		return w.documentID()
	case w.change.connector == debezium.MongoDB:
		// Where the document was deleted this loses nothing, since its delete follows.
		return nil, Rejectf(BadValue, "the change event has no row in %q: the document was deleted before the connector looked it up, "+
			"or its capture.mode is not change_streams_update_full", w.change.side)
	default:
		return nil, Rejectf(BadValue, "the change event has no row in %q; let the source send the row as it was, or at least its key", w.change.side)
	}
}

func (w *worker) truncated() error {
	older := fmt.Sprintf("_timestamp <= fromUnixTimestamp64Milli(%d)", w.record.TimestampMs)
	if n := w.plan.facts.below["_version"]; w.plan.ordering != byOffset && len(n.slots) > 0 {
		version := w.version()
		older = fmt.Sprintf("%s <= %s('%s')", w.plan.columns[n.slots[0]].Name, "to"+w.plan.slots[n.slots[0]].Bare, column.Digits(&version))
	}
	return Rejectf(BadValue, "%s says that the source table was truncated, and the copy still has its rows. "+
		"Once all before it is loaded, delete those WHERE %s", TruncateReason, older)
}

// prepareRow marks the values that do not mean what they seem to.
func (w *worker) prepareRow(row *value.Value) {
	hint := value.UndeclaredFine
	switch {
	case w.connect.schema != nil || w.writer.declared != nil || w.change.connector == debezium.MongoDB:
		hint = value.NoHint
	case w.change.connector != "":
		hint = value.Undeclared
	}
	for m := row.First; m != nil; m = m.Next {
		switch {
		case (w.change.connector == debezium.PostgreSQL || w.change.connector == "") && debezium.IsPlaceholder(m):
			*m = value.Value{Kind: value.Broken, Hint: value.Unchanged, Key: m.Key, Next: m.Next, Text: unchangedText}
			row.Text, w.change.partial = "", true
		case m.IsObject() && m.Len() == 2:
			(&declared.Type{Kind: declared.Decimal}).Convert(m, &w.writer.arena)
		case hint != value.NoHint:
			markCounts(m, hint)
		}
	}
}

const unchangedText = "a large value that the update left alone (only a ReplacingMergeTree with no transform can keep one; " +
	"for any other, give the source table REPLICA IDENTITY FULL)"

func markCounts(v *value.Value, hint value.Hint) {
	if v.Kind == value.Int || v.Kind == value.Number {
		v.Hint = hint
	}
	for m := v.First; m != nil && v.Kind == value.Array; m = m.Next {
		markCounts(m, hint)
	}
}

// forgo leaves out a bad value that a delete can do without. Were the delete rejected,
// its row would stay in the copy.
func (w *worker) forgo(s *slot) bool {
	if w.change.side != "before" || w.context.FirstRules || len(w.plan.recall.keys) == 0 || w.plan.columns[s.index].Role != NoRole {
		return false
	}
	s.col.Truncate(w.block.Rows())
	w.leave(s)
	w.context.Lose(column.Replaced)
	w.noteLosses(s.index)
	return true
}

// missesNull says that it is a loss if a column cannot be NULL. A default is no stand-in
// in a copy, and a delete has nulls for what it leaves out.
func (w *worker) missesNull(s *slot) bool {
	return w.change.side == "after" || (w.change.side == "" && !w.plan.columns[s.index].HasDefault)
}

// documentID makes the row of MongoDB's delete, whose key holds the id as JSON text.
func (w *worker) documentID() (*value.Value, error) {
	if err := w.needKey(); err != nil {
		return nil, err
	}
	id := scan.Parse(&w.writer.arena, textOf(w.recordKey.tree.Get("id")))
	if id == nil {
		return nil, Rejectf(BadValue, "the delete has no document, and its key has no id")
	}
	row := w.writer.arena.List(value.Object)
	id.Key = "_id"
	row.Add(id)
	return row.Value, nil
}

// MovesKey says that the record is the first half of a change of a row's key.
func (r *Record) MovesKey() bool { return r.header(newKeyHeader) != nil }

func (r *Record) header(name string) []byte {
	if i := slices.IndexFunc(r.Headers, func(h Header) bool { return string(h.Key) == name }); i >= 0 {
		return r.Headers[i].Value
	}
	return nil
}

// handOver follows the delete of a row whose key changes with a second row: a deleted one
// under the new key, just older than the create, that holds the large values. The create
// may lack those, and by the time that it is loaded the old key's may be merged away.
func (w *worker) handOver(event *value.Value) {
	if w.change.connector != debezium.PostgreSQL || w.change.side != "before" || !w.plan.recall.handsOver || w.block.Rows() != w.first+1 {
		return
	}
	key := scan.Parse(&w.writer.arena, value.View(w.record.header(newKeyHeader)))
	if payload := key.Get("payload"); payload != nil && key.Get("schema") != nil {
		w.applySchema(payload, key.Get("schema"))
		key = payload
	}
	if key == nil || !key.IsObject() {
		return
	}
	for m, row := key.First, w.rowType(); m != nil; m = m.Next {
		if t := row.Member(m.Key); t != nil {
			if unscaled := m.Get("value"); t.Kind == declared.Decimal && unscaled != nil {
				w.fromBase64(unscaled)
			} else if t.Kind == declared.Bytes || t.Kind == declared.Bits {
				w.fromBase64(m)
			}
			t.Convert(m, &w.writer.arena)
		}
	}
	w.prepareRow(key)
	w.change.handover = true
	// A key that no column can take rejects the create, and must not reject the delete.
	if rows := w.block.Rows(); w.emit(key, event) != nil {
		w.dropRows(rows)
	}
}

// rowType is the declared type of the row in hand, or nil.
func (w *worker) rowType() *declared.Type {
	if w.tombstone {
		return w.recordKey.writer.declared
	}
	return w.plan.rowType(w.messageType())
}
