package coerce

import (
	"errors"
	"strings"

	"sluice/coerce/internal/column"
	"sluice/coerce/internal/scan"
	"sluice/coerce/internal/value"
)

// recordKey is the key of the record in hand, as a tree that lasts through its rows.
type recordKey struct {
	// decoder is nil for a format that reads no keys. It is not the value's, so that
	// each keeps its own schema and buffers.
	decoder KeyDecoder
	writer  Writer

	// tree is nil until the key has been read. It is a null for no key, and the key's
	// bytes for one that is not in the format and is no JSON.
	tree *value.Value
	// framed says that the tree came from behind a prefix, or out of an envelope.
	framed bool
	// err rejects the message if a row needs the key.
	err   error
	plain value.Value
}

func (k *recordKey) forget() { k.tree, k.framed, k.err = nil, false, nil }

// row implements sink.
func (k *recordKey) row(root *value.Value) error {
	if k.tree = root; root != nil && root.Len() == 1 && root.First.Key == "" {
		k.tree = root.First
	}
	return nil
}

// jsonRows implements sink.
func (k *recordKey) jsonRows(text []byte) error {
	if k.tree = scan.Parse(&k.writer.arena, value.View(text)); k.tree == nil {
		return Rejectf(Malformed, "what follows its schema id is not JSON")
	}
	return nil
}

// readKey decodes the record's key, once. Its error is no fault of the message.
func (w *worker) readKey() error {
	k := &w.recordKey
	if k.tree != nil {
		return nil
	}
	if k.writer.sink == nil {
		k.decoder, _ = w.plan.codec.format.NewDecoder(w.plan.fields).(KeyDecoder)
		k.writer.sink, k.writer.mostInflated = k, w.plan.codec.options.MaxMessageBytes
		k.writer.confine()
	}
	err := k.decode(w.record)
	if err == nil && k.tree != nil {
		w.unwrapKey()
	}
	bad, rejected := errors.AsType[*BadMessage](err)
	_, over := errors.AsType[value.LimitError](err)
	switch {
	case over || k.writer.arena.Full():
		k.err = Rejectf(OverLimit, "the key holds more than %d values, %d levels or %d bytes, which are its limits", smallValues, MaxDepth, smallBytes)
	case rejected:
		k.err = Rejectf(bad.Cause, "the key cannot be read: %s", bad.Reason)
	case err != nil:
		return err
	}
	if k.tree == nil || k.err != nil {
		k.plain = textOrNull(w.record.Key)
		k.tree, k.framed = &k.plain, false
	}
	return nil
}

// decode reads a key by the format, and else as JSON. It may leave the tree nil.
func (k *recordKey) decode(r *Record) error {
	k.writer.beginMessage()
	k.writer.arena.Reset()
	if len(r.Key) == 0 {
		return nil
	}
	if k.decoder != nil {
		err := k.decoder.DecodeKey(r, &k.writer)
		if k.framed = k.tree != nil; err != nil || k.framed {
			return err
		}
	}
	text := value.View(scan.WithoutBOM(r.Key))
	if startsContainer(strings.TrimPrefix(text, `"`)) {
		k.tree = scan.Parse(&k.writer.arena, text)
	}
	return nil
}

// unwrapKey takes the key out of Connect's envelope, unless some path leads through
// that. A key's converter is set apart from the value's, so Options.Envelope has no say.
func (w *worker) unwrapKey() {
	k := &w.recordKey
	// What opens a string or applies a schema works in the arena of the worker's writer.
	w.writer.arena, k.writer.arena = k.writer.arena, w.writer.arena
	k.tree = w.opened(k.tree)
	schema, payload := k.tree.Get("schema"), k.tree.Get("payload")
	if schema != nil && payload != nil && k.tree.Len() == 2 && (schema.IsObject() || schema.Kind == value.Null) && !w.plan.keepsKeyEnvelope {
		w.applySchema(payload, schema)
		k.tree, k.framed = w.opened(payload), true
	}
	w.writer.arena, k.writer.arena = k.writer.arena, w.writer.arena
}

// needKey rejects a message whose key some path cannot lead into. A record that has
// no key only lacks those fields.
func (w *worker) needKey() error {
	if err := w.readKey(); err != nil {
		return err
	}
	switch k := &w.recordKey; {
	case k.err != nil:
		return k.err
	case w.plan.entersKey && len(w.record.Key) > 0 && !k.tree.IsObject() && k.tree.Kind != value.Array && k.tree.Kind != value.Null:
		return Rejectf(Malformed, "a path leads into the key, but that is %s, which is neither JSON with fields nor a record in SLUICE_FORMAT", value.Describe(k.tree))
	}
	return w.countValues(w.recordKey.writer.values())
}

// wholeKey is what a column takes for all of the key. Text has its very bytes, unless
// it is mapped to a key that is one value in a frame.
func (w *worker) wholeKey(s *slotPlan) value.Value {
	k := &w.recordKey
	if s.decodesKey && k.framed && (!isText(s.Family) || k.tree.Kind < value.Array) {
		return *k.tree
	}
	return textOrNull(w.record.Key)
}

func isText(f column.Family) bool { return f == column.Strings || f == column.FixedStrings }

// keyFound says that the row in hand has the key, or a part of it.
func (w *worker) keyFound() bool {
	for _, i := range w.plan.keySlots {
		if w.plan.slots[i].source == fromKey || w.slots[i].seen == w.serial {
			return true
		}
	}
	return false
}
