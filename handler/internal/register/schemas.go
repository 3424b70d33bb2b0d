package register

import "sluice/offsets"

// NoteSchema keeps a change of schema for the history. It waits with the errors.
func (r *Register) NoteSchema(message string) {
	r.journal.mu.Lock()
	defer r.journal.mu.Unlock()
	if len(r.journal.errors) < maxErrors {
		r.journal.errors = append(r.journal.errors, r.Entry(offsets.EntrySchema, r.Lane, message))
	}
}
