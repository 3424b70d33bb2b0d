package register

import (
	"context"
	"slices"
	"sync"
	"time"

	"sluice/handler/internal/outage"
	"sluice/offsets"
)

const (
	// flushEvery spaces a worker's inserts into the history table.
	flushEvery = 5 * time.Second
	// orphanedAfter is the age at which another worker's entries are flushed too.
	orphanedAfter = 3 * flushEvery
	// A journal this large is flushed early, since every swap rewrites it.
	fullEntries, fullRanges = 64, 2048
	// maxErrors bounds the errors that wait for the history table.
	maxErrors = 100
)

// journal moves entries from the state to the history table.
type journal struct {
	// flushed holds the ids of entries that the next swap drops from the state.
	flushed   []uint64
	lastFlush time.Time
	failing   bool

	// errors wait in memory: most are about the server that holds the state.
	mu     sync.Mutex
	errors []offsets.Entry
}

// Entry describes something other than a batch.
func (r *Register) Entry(kind offsets.EntryKind, lane, message string) offsets.Entry {
	return offsets.Entry{ID: r.Runtime.Random(), Kind: kind, Time: r.Runtime.Now().UTC(), Lane: lane, Worker: r.Worker, Message: message}
}

// NoteError keeps an error for the history. Any goroutine may call it.
func (r *Register) NoteError(err error) { r.Note(offsets.EntryError, err.Error()) }

// Note is NoteError for any entry that is no part of a change of the state.
func (r *Register) Note(kind offsets.EntryKind, message string) {
	e := r.Entry(kind, r.Lane, message)
	r.journal.mu.Lock()
	defer r.journal.mu.Unlock()
	if len(r.journal.errors) < maxErrors {
		r.journal.errors = append(r.journal.errors, e)
	}
}

// FlushIfDue writes the history now and then, so that it takes few parts.
func (r *Register) FlushIfDue(ctx context.Context) {
	entries, ranges, mine := r.State().Journal, 0, false
	for _, e := range entries {
		ranges += len(e.Ranges)
		mine = mine || e.Worker == r.Worker || r.Runtime.Now().Sub(e.Time) >= orphanedAfter
	}
	full := len(entries) >= fullEntries || ranges >= fullRanges
	wait := flushEvery
	switch {
	case r.journal.failing:
		wait = outage.ComplainEvery
	case full:
		wait = 0
	}
	if r.Runtime.Now().Sub(r.journal.lastFlush) >= wait {
		r.Flush(ctx, mine || full)
	}
}

// FlushErrors makes one try at writing this worker's errors, so that others can see what holds it up. Any goroutine may call it.
func (r *Register) FlushErrors(ctx context.Context) {
	if state := r.State(); state != nil && state.Seq > 0 {
		_, _ = r.appendWithErrors(ctx, nil) // They wait for the next try, and the outage is in the log.
	}
}

// appendWithErrors writes entries along with the errors that wait, and reports whether there was anything to write.
func (r *Register) appendWithErrors(ctx context.Context, entries []offsets.Entry) (bool, error) {
	r.journal.mu.Lock()
	errs := slices.Clone(r.journal.errors)
	r.journal.mu.Unlock()
	if len(errs)+len(entries) == 0 {
		return false, nil
	}
	if err := r.Append(ctx, append(errs, entries...)); err != nil {
		return true, err
	}
	r.journal.mu.Lock()
	defer r.journal.mu.Unlock()
	r.journal.errors = slices.DeleteFunc(r.journal.errors, func(e offsets.Entry) bool {
		return slices.ContainsFunc(errs, func(written offsets.Entry) bool { return written.ID == e.ID })
	})
	return true, nil
}

// Flush makes one try at writing this worker's errors and, if asked, the
// state's journal. A failure never stops loading.
func (r *Register) Flush(ctx context.Context, withState bool) {
	var entries []offsets.Entry
	if state := r.State(); withState && state != nil {
		for _, e := range state.Journal {
			if !slices.Contains(r.journal.flushed, e.ID) {
				entries = append(entries, e)
			}
		}
	}
	tried, err := r.appendWithErrors(ctx, entries)
	if !tried {
		return
	}
	r.journal.lastFlush, r.journal.failing = r.Runtime.Now(), err != nil
	if err != nil {
		r.Log.Warn("the history could not be written, and will be tried again", "error", err.Error())
		return
	}
	for _, e := range entries {
		r.journal.flushed = append(r.journal.flushed, e.ID)
	}
}
