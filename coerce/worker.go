package coerce

import (
	"errors"
	"fmt"

	"sluice/coerce/internal/column"
	"sluice/coerce/internal/scan"
	"sluice/coerce/internal/value"
)

// worker decodes records into a block, on one goroutine.
type worker struct {
	plan    *plan
	block   Block
	slots   []slot
	decoder Decoder
	writer  Writer
	context column.Context
	scanner scan.Scanner
	room    []byte
	keys    keys
	news    news

	rejects     []Reject
	rejectBytes int
	empty       int
	multiRow    bool

	// The message in hand. First is its first row, and changes holds a slot for each
	// value that was replaced, which counts only if the message is loaded.
	record  *Record
	first   int
	changes []int
	// null says that it held a null in place of a row, and tombstone that its key is
	// being read in place of its value.
	null, tombstone bool

	rowState
	spare value.Value
}

func newWorker(p *plan) *worker {
	w := &worker{plan: p, block: newBlock(p), slots: make([]slot, len(p.slots)), decoder: p.codec.format.NewDecoder(p.fields)}
	w.writer.sink, w.news.plan = w, p
	w.context.Arena, w.scanner.Arena = &w.writer.arena, &w.writer.arena
	w.context.Lenient = p.codec.options.OnBadValue == OnBadDefault
	for i, col := range w.block.columns {
		w.slots[i] = newSlot(i, col)
	}
	return w
}

func (w *worker) add(records []Record) error {
	for i := range records {
		if i+1 < len(records) {
			scan.Prefetch(records[i+1].Value)
		}
		if err := w.message(&records[i]); err != nil {
			r := &records[i]
			return fmt.Errorf("decoding %s/%d at offset %d: %w", r.Topic, r.Partition, r.Offset, err)
		}
	}
	return nil
}

// message loads or rejects a record. Its error is no fault of the message.
func (w *worker) message(r *Record) error {
	w.record, w.first, w.changes, w.null, w.tombstone = r, w.block.Rows(), w.changes[:0], false, false
	unknown := w.context.Unknown
	if err := w.decode(r); err != nil {
		w.block.truncate(w.first)
		w.context.Unknown = unknown
		return w.reject(r, err)
	}
	for _, i := range w.changes {
		w.slots[i].changed++
	}
	switch rows := w.block.Rows() - w.first; {
	case rows == 0:
		w.empty++
	case rows > 1:
		w.multiRow = true
	}
	return nil
}

func (w *worker) decode(r *Record) error {
	o := &w.plan.codec.options
	if size := max(len(r.Value), len(r.Key)); size > o.MaxMessageBytes {
		return Rejectf(OverLimit, "the message has %d bytes, and SLUICE_MAX_MESSAGE_BYTES is %d", size, o.MaxMessageBytes)
	}
	if len(r.Value) > 0 {
		if err := w.decoder.Decode(r, &w.writer); err != nil {
			return err
		}
	}
	if o.Tombstones == KeepTombstones && len(r.Key) > 0 && (r.Value == nil || (w.null && w.block.Rows() == w.first)) {
		return w.decodeKey(r)
	}
	return nil
}

// decodeKey makes one row of a tombstone.
func (w *worker) decodeKey(r *Record) error {
	w.tombstone = true
	if keys, ok := w.decoder.(KeyDecoder); ok {
		if err := keys.DecodeKey(r, &w.writer); err != nil || w.block.Rows() > w.first {
			return err
		}
	}
	w.writer.arena.Reset()
	root := scan.Parse(&w.writer.arena, value.View(r.Key))
	if root == nil || !root.IsObject() {
		root = w.writer.arena.Text(value.Object, "")
	}
	return w.row(root)
}

func (w *worker) reject(r *Record, err error) error {
	bad, ok := errors.AsType[*BadMessage](err)
	if limit, over := errors.AsType[value.LimitError](err); over {
		bad = &BadMessage{Cause: OverLimit, Reason: string(limit)}
	} else if !ok {
		return err
	}
	// A reject is held twice: here, and in the block of its dead letter.
	const copies, overhead = 2, 250
	w.rejects = append(w.rejects, Reject{r.Clone(), bad.Cause, bad.Column, bad.Reason})
	w.rejectBytes += copies * (r.Size() + len(bad.Reason) + overhead)
	return nil
}

// absorb adds all that another worker has made.
func (w *worker) absorb(other *worker) {
	w.block.copy(&other.block, span{0, other.block.Rows()})
	w.rejects, w.rejectBytes = append(w.rejects, other.rejects...), w.rejectBytes+other.rejectBytes
	w.empty, w.multiRow = w.empty+other.empty, w.multiRow || other.multiRow
	w.context.Unknown += other.context.Unknown
	for i := range w.slots {
		w.slots[i].changed += other.slots[i].changed
	}
	w.news.absorb(&other.news)
}

func (w *worker) reset() {
	w.block.truncate(0)
	for i := range w.slots {
		w.slots[i].changed = 0
	}
	w.record, w.rejects, w.rejectBytes, w.empty, w.multiRow, w.context.Unknown = nil, nil, 0, 0, false, 0
	w.news.reset()
	w.keys.trim()
	w.writer.arena.Trim()
	if cap(w.room) > keptRoom {
		w.room, w.scanner = nil, scan.Scanner{Arena: &w.writer.arena}
	}
}
