package sim

import (
	"slices"
	"time"

	"sluice/dedup"
	"sluice/handler"
)

// logAccess is what a worker may do with the server's logs.
type logAccess int

const (
	noLogs logAccess = iota
	// partLogOnly may flush and read system.part_log.
	partLogOnly
	// unflushedLogs may read both logs, but must wait for the server to write them.
	unflushedLogs
	fullLogs
)

// flushEvery is how often a server writes its logs out.
const flushEvery = 1500 * time.Millisecond

// systemLog is one of a node's logs. An entry cannot be read until it is written out, and a kill loses it until then.
type systemLog[E any] struct {
	entries []timed[E]
	flushed int
}

type timed[E any] struct {
	at    time.Duration
	entry E
}

func (l *systemLog[E]) add(now time.Duration, entry E) {
	l.entries = append(l.entries, timed[E]{now, entry})
}

func (l *systemLog[E]) flush() { l.flushed = len(l.entries) }

// written returns the entries that can be read.
func (l *systemLog[E]) written(now time.Duration) []timed[E] {
	for l.flushed < len(l.entries) && l.entries[l.flushed].at < now.Truncate(flushEvery) {
		l.flushed++
	}
	return l.entries[:l.flushed]
}

func (l *systemLog[E]) loseTail(now time.Duration) { l.entries = slices.Clip(l.written(now)) }

// queryID is what an insert's query id says of it.
type queryID struct {
	handler.Try
	mark uint64
}

// queryEntry is a QueryFinish: of an insert of rows, or of a RESTORE.
type queryEntry struct {
	id      queryID
	receipt dedup.Receipt
	restore bool
}

// partEntry is a NewPart, or stands for another writer's.
type partEntry struct {
	id                     queryID
	table                  string
	number, tablePartition int64
	// slots is how many it took of the window.
	slots int
}

func (n *node) flushLogs() {
	n.queryLog.flush()
	n.partLog.flush()
}
