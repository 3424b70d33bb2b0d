package handler

import (
	"context"
	"slices"
	"sync"
	"time"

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

// entry describes something other than a batch.
func (s *session) entry(kind offsets.EntryKind, lane, message string) offsets.Entry {
	return offsets.Entry{ID: s.Runtime.Random(), Kind: kind, Time: s.Runtime.Now().UTC(), Lane: lane, Worker: s.id, Message: message}
}

// noteError keeps an error for the history. Any goroutine may call it.
func (s *session) noteError(err error) {
	e := s.entry(offsets.EntryError, s.lane, err.Error())
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	if len(s.journal.errors) < maxErrors {
		s.journal.errors = append(s.journal.errors, e)
	}
}

// flushIfDue writes the history now and then, so that it takes few parts.
func (s *session) flushIfDue(ctx context.Context) {
	entries, ranges, mine := s.state().Journal, 0, false
	for _, e := range entries {
		ranges += len(e.Ranges)
		mine = mine || e.Worker == s.id || s.Runtime.Now().Sub(e.Time) >= orphanedAfter
	}
	full := len(entries) >= fullEntries || ranges >= fullRanges
	wait := flushEvery
	switch {
	case s.journal.failing:
		wait = complainEvery
	case full:
		wait = 0
	}
	if s.since(s.journal.lastFlush) >= wait {
		s.flush(ctx, mine || full)
	}
}

// flush makes one try at writing this session's errors and, if asked, the
// state's journal. A failure never stops loading.
func (s *session) flush(ctx context.Context, withState bool) {
	s.journal.mu.Lock()
	entries := slices.Clone(s.journal.errors)
	s.journal.mu.Unlock()
	errs := len(entries)
	if state := s.state(); withState && state != nil {
		for _, e := range state.Journal {
			if !slices.Contains(s.journal.flushed, e.ID) {
				entries = append(entries, e)
			}
		}
	}
	if len(entries) == 0 {
		return
	}
	err := s.History.Append(ctx, entries)
	s.journal.lastFlush, s.journal.failing = s.Runtime.Now(), err != nil
	if err != nil {
		s.Log.Warn("the history could not be written, and will be tried again", "error", err.Error())
		return
	}
	for _, e := range entries[errs:] {
		s.journal.flushed = append(s.journal.flushed, e.ID)
	}
	s.journal.mu.Lock()
	s.journal.errors = s.journal.errors[errs:]
	s.journal.mu.Unlock()
}
