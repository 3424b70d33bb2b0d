package coerce

import (
	"errors"
	"fmt"

	"sluice/coerce/internal/inflate"
	"sluice/coerce/internal/value"
)

// SchemaID gives the registry's id of the message's schema, as text, for _schema_id.
// It holds for the rows that end after it, up to the message's end.
func (w *Writer) SchemaID(id string) { w.schemaID = id }

// SchemaName is SchemaID for the full name of a record type, and _schema_name.
func (w *Writer) SchemaName(name string) { w.schemaName = name }

// Decompress returns what a part of the message expands to, by gzip, zlib, deflate,
// zstd, snappy or lz4. That is good until the message's end. All of its parts together
// may take Options.MaxMessageBytes.
func (w *Writer) Decompress(method string, part []byte) ([]byte, error) {
	if w.inflated == nil {
		w.inflated = &inflate.Buffer{Most: w.mostInflated}
	}
	out, err := w.inflated.Part(method, part)
	switch {
	case errors.Is(err, inflate.ErrTooLarge):
		return nil, value.LimitError(fmt.Sprintf("the message expands to more than %d bytes by %s; SLUICE_MAX_MESSAGE_BYTES raises that", w.mostInflated, method))
	case err != nil:
		return nil, Rejectf(Malformed, "the message cannot be decompressed by %s: %v", method, err)
	}
	return out, nil
}

// beginMessage forgets the message before.
func (w *Writer) beginMessage() {
	w.schemaID, w.schemaName, w.caution, w.declared, w.named = "", "", "", nil, 0
	if w.inflated != nil {
		w.inflated.Reset()
	}
}

// trim gives back the memory that a huge message took.
func (w *Writer) trim() {
	w.arena.Trim()
	if w.inflated != nil {
		w.inflated.Trim()
	}
}

// confine lowers the limits, to a sixteenth of a row's at default settings.
func (w *Writer) confine() {
	w.arena.MostText, w.arena.Reserved, w.mostInflated = smallBytes, MaxValues-smallValues, min(w.mostInflated, smallBytes)
	w.arena.Reset()
}
