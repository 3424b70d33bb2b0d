package coerce

import (
	"errors"
	"slices"

	"sluice/coerce/internal/column"
	"sluice/coerce/internal/intern"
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
	// room holds the scanner's text, and innerRoom that of JSON inside a string.
	room, innerRoom []byte
	quoted          bool
	keys            keys
	news            news
	// strays names the batch's fields that no column took. Its rows have serials above start.
	strays intern.Table
	start  uint64
	// helps says that it is a helper, and held is what its block held when it was
	// last emptied or compacted.
	helps bool
	held  int
	// outsized says that one message of the batch has taken over outsizedBytes of columns.
	outsized bool

	rejects     []Reject
	rejectBytes int
	empty       int
	leftOut     []Origin
	multiRow    bool

	// The message in hand. First is its first row, and values counts those of its rows.
	// Its losses count only if it is loaded.
	record        *Record
	first, values int
	losses        []loss
	// null says that it held a null in place of a row, and tombstone that its key is
	// being read in place of its value.
	null, tombstone bool
	// filtered says that Options.Match has left out a row of it, or all.
	filtered  bool
	recordKey recordKey
	// plain is the record with its value decompressed.
	plain     Record
	inherited []inherited
	gathered  []value.List
	sorted    [][]lead

	// schemas are those of the batch, and routes those of the row in hand.
	schemas    []schemaUse
	routes     *routes
	routeCache routeCache

	// mongo says that some event was MongoDB's.
	mongo   bool
	change  change
	connect connectTypes
	// replacesMs is for Result.MayOvertake.
	replacesMs int64

	rowState
	// Each of these is good until its next use.
	spare value.Value
	text  []byte
	names intern.Table
}

func newWorker(p *plan) *worker {
	// One slot more than there are columns is the probe, for looking a path up.
	w := &worker{plan: p, block: newBlock(p), slots: make([]slot, len(p.slots)+1), decoder: p.codec.format.NewDecoder(p.fields)}
	w.writer.sink, w.news.plan = w, p
	w.context.Arena, w.scanner.Arena = &w.writer.arena, &w.writer.arena
	w.writer.arena.MostText, w.writer.mostInflated = p.mostBytes, p.codec.options.MaxMessageBytes
	w.context.FirstRules = len(p.columns) > 0 && p.columns[0].Rules == FirstRules
	w.context.Lenient = p.codec.modes.of(AllColumns) == string(OnBadDefault)
	for i, col := range w.block.columns {
		w.slots[i].index = i
		w.use(i, col)
	}
	return w
}

// message loads or rejects a record. Its error is no fault of the message, which
// has then left no trace.
func (w *worker) message(r *Record) error {
	w.record, w.first, w.values, w.losses = r, w.block.Rows(), 0, w.losses[:0]
	w.null, w.tombstone, w.filtered, w.context.Spent = false, false, false, 0
	unknown := w.context.Unknown
	err := w.decode(r)
	if w.writer.declared != nil {
		w.noteSchema()
	}
	if err != nil {
		if w.context.Over() {
			// Whatever else went wrong may have followed from that.
			err = w.overLimit()
		}
		w.dropRows(w.first)
		w.writer.arena.Reset()
		w.context.Unknown = unknown
		return w.reject(r, err)
	}
	for i := range w.losses {
		w.slots[w.losses[i].slot].lost.Add(&w.losses[i].Losses)
	}
	switch rows := w.block.Rows() - w.first; {
	case rows == 0 && w.filtered:
		w.empty, w.leftOut = w.empty+1, append(w.leftOut, Origin{r.Topic, r.Partition, r.Offset, 0})
	case rows == 0:
		w.empty++
	case rows > 1:
		w.multiRow = true
	}
	return nil
}

// dropRows keeps the first rows, and forgets what a part of a row had lost.
func (w *worker) dropRows(rows int) {
	w.block.truncate(rows)
	w.context.Noted, w.context.Lost, w.context.Strays = false, column.Losses{}, nil
}

func (w *worker) reject(r *Record, err error) error {
	bad, ok := errors.AsType[*BadMessage](err)
	switch limit, over := errors.AsType[value.LimitError](err); {
	case over && w.helps:
		return errNoRoom
	case over:
		bad = &BadMessage{Cause: OverLimit, Reason: string(limit)}
	case !ok:
		return err
	}
	// A reject is held twice: here, and in the block of its dead letter.
	const copies, overhead = 2, 250
	w.rejects = append(w.rejects, Reject{r.Clone(), bad.Cause, bad.Column, bad.Reason})
	size := copies * (r.footprint() + len(bad.Reason) + overhead)
	w.rejectBytes, w.context.Spent = w.rejectBytes+size, w.context.Spent+size
	return nil
}

// absorb adds all that another worker has made.
func (w *worker) absorb(other *worker) {
	w.block.copy(&other.block, span{0, other.block.Rows()})
	w.rejects, w.rejectBytes = append(w.rejects, other.rejects...), w.rejectBytes+other.rejectBytes
	w.empty, w.leftOut, w.multiRow = w.empty+other.empty, append(w.leftOut, other.leftOut...), w.multiRow || other.multiRow
	w.context.Unknown, w.replacesMs = w.context.Unknown+other.context.Unknown, max(w.replacesMs, other.replacesMs)
	for i := range w.slots {
		w.slots[i].lost.Add(&other.slots[i].lost)
	}
	w.news.absorb(&other.news)
	w.absorbCoverage(other)
	for _, use := range other.schemas {
		w.addSchema(use)
	}
}

func (w *worker) reset() {
	w.block.truncate(0)
	for i := range w.slots {
		w.slots[i].lost = column.Losses{}
	}
	w.record, w.rejects, w.rejectBytes, w.empty, w.leftOut, w.multiRow, w.context.Unknown = nil, nil, 0, 0, w.leftOut[:0], false, 0
	w.news.reset()
	w.strays.Reset()
	w.serial++
	w.start, w.replacesMs = w.serial, 0
	w.schemas = slices.Delete(w.schemas, 0, len(w.schemas))
	w.keys.trim()
	w.connect.known.trim()
	_, w.held = w.block.size()
}

// size is the number of bytes that the rows and rejects take.
func (w *worker) size() int {
	used, _ := w.block.size()
	return used + w.block.owed + w.rejectBytes
}

// trim gives back the memory that reading a huge message took.
func (w *worker) trim() {
	if w.writer.arena.Large() {
		w.gathered, w.sorted, w.names = nil, nil, intern.Table{}
	}
	w.writer.trim()
	w.recordKey.writer.trim()
	w.plain = Record{}
	w.context.Trim()
	if cap(w.room)+cap(w.innerRoom) > keptRoom {
		w.room, w.innerRoom, w.scanner = nil, nil, scan.Scanner{Arena: &w.writer.arena}
	}
}
