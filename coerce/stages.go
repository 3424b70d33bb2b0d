package coerce

import "sluice/coerce/internal/value"

// A record becomes rows in stages, of which only the last touches a column:
//
//	decode   the key, and then the value, into trees
//	row      takes each tree out of its envelope
//	emit     keeps what Options.Match chooses, and explodes it
//	finish   stores the fields that were bound to columns
//
// JSON that needs no stage between the first and the last goes straight from its
// text into the columns, in scanRow.

// decode gives a record's rows to the block.
func (w *worker) decode(r *Record) error {
	if len(r.Headers) > 0 {
		if err := r.checkHeaders(); err != nil {
			return err
		}
	}
	o := &w.plan.codec.options
	w.writer.beginMessage()
	w.recordKey.forget()
	if w.plan.prepares {
		if err := w.prepare(); err != nil || w.filtered {
			return err
		}
	} else if max(len(r.Value), len(r.Key)) > o.MaxMessageBytes {
		return o.tooLarge(r)
	}
	if len(w.record.Value) > 0 {
		if err := w.decoder.Decode(w.record, &w.writer); err != nil {
			return err
		}
	}
	if w.plan.tombstones && len(r.Key) > 0 && (r.Value == nil || (w.null && w.block.Rows() == w.first)) {
		return w.tombstoneRow()
	}
	return nil
}

// prepare does what comes before the value is decoded. Each step spares a message
// that Options.Match leaves out the failures of the later ones.
func (w *worker) prepare() (err error) {
	r, o := w.record, &w.plan.codec.options
	w.writer.arena.Reset()
	if !w.meetsAll(onRecord, nil) {
		return w.leaveOut()
	}
	if len(w.plan.conditions[onKey]) > 0 {
		if err := w.needKey(); err != nil {
			return err
		}
		if !w.meetsAll(onKey, nil) {
			return w.leaveOut()
		}
	}
	if max(len(r.Value), len(r.Key)) > o.MaxMessageBytes {
		return o.tooLarge(r)
	}
	if len(r.Value) == 0 {
		return nil
	}
	if w.plan.readsKey {
		if err := w.readKey(); err != nil {
			return err
		}
	}
	// _content takes the result, while a dead letter keeps the original.
	if o.Decompress != NoCompression {
		w.plain, w.record = *r, &w.plain
		w.plain.Value, err = w.writer.Decompress(string(o.Decompress), r.Value)
	}
	return err
}

// tombstoneRow makes one row of a record's key.
func (w *worker) tombstoneRow() error {
	w.tombstone = true
	if err := w.readKey(); err != nil {
		return err
	}
	if w.recordKey.err != nil {
		return w.recordKey.err
	}
	w.writer.arena.Reset()
	root := w.recordKey.tree
	if !root.IsObject() {
		root = w.writer.arena.Text(value.Object, "")
	}
	return w.row(root)
}

// row implements sink.
func (w *worker) row(root *value.Value) error {
	if err := w.countValues(w.writer.values()); err != nil {
		return err
	}
	if root == nil || w.plan.codec.options.Envelope == NoEnvelope {
		return w.emit(root, nil)
	}
	root, event, err := w.unwrap(root)
	if err := w.countValues(0); err != nil {
		return err
	}
	switch {
	case root != nil:
		err := w.emit(root, event)
		if err == nil && w.record.MovesKey() {
			w.handOver(event)
		}
		return err
	case event != nil && !w.meetsAll(onEvent, event):
		// An event that has no row may be just what the conditions are there to leave out.
		return w.leaveOut()
	}
	w.null = true
	return err
}

// emit takes a row that is out of its envelope, or nil for one that has no fields by
// design. Event is nil unless it came in one of Debezium's.
func (w *worker) emit(root, event *value.Value) error {
	var undecided conditionSet
	if w.plan.matches {
		var ok bool
		undecided, ok = w.meetsRow(nil, root, allConditions)
		if !ok || (undecided != 0 && !w.explodes()) || !w.meetsAll(onEvent, event) {
			return w.leaveOut()
		}
	}
	w.begin(event)
	if w.explodes() {
		return w.explodeRow(root, undecided)
	}
	read := w.writer.arena.Used()
	if root == nil {
		w.matched = true
	} else {
		w.bindRow(root)
	}
	err := w.finish()
	// Paths, and a JSON column's typed ones, make more values. The next row is judged with them.
	w.values += w.writer.arena.Used() - read
	return err
}

// leaveOut ends a row that Options.Match has not chosen.
func (w *worker) leaveOut() error {
	w.filtered = true
	return w.withinLimits()
}

// withinLimits must end any work on a row, since what is past a limit is left undone.
func (w *worker) withinLimits() error {
	if w.context.Over() {
		return w.overLimit()
	}
	return nil
}
