package coerce

import "fmt"

// Format reads one kind of message. It is safe for concurrent use.
type Format interface {
	// Fingerprint spells the format's name and each of its settings that decides
	// which rows a message gives. It holds no secret.
	Fingerprint() string
	// NewDecoder returns a decoder for one goroutine, and must be cheap. Fields are
	// the names that the table's columns take their values from, in the table's
	// order, for a format whose fields have positions. It is nil without a table.
	NewDecoder(fields []string) Decoder
}

// Decoder turns messages into rows.
type Decoder interface {
	// Decode writes the rows of a record, whose Value is not empty. What it writes
	// depends on the record alone. It may be called twice for one record.
	//
	// A *BadMessage, wrapped or not, rejects the message with all of its rows. Any
	// other error is no fault of the message, and stops the decoding before it. A
	// decoder does no I/O: it returns a *Missing.
	Decode(record *Record, w *Writer) error
}

// KeyDecoder is a Decoder that can read keys, for tombstones that are kept as
// rows. For any other, a key that is a JSON object gives the fields.
type KeyDecoder interface {
	// DecodeKey is Decode for the record's Key, which is not empty. It writes no
	// row for a key that is not in the format.
	DecodeKey(record *Record, w *Writer) error
}

// BadMessage is the error that rejects a message. Its fields become a Reject's.
type BadMessage struct { //nolint:errname // It is a verdict on a message, and travels as an error.
	Cause  Cause
	Column string
	Reason string
}

func (e *BadMessage) Error() string { return e.Reason }

// Rejectf returns a *BadMessage about a message as a whole.
func Rejectf(cause Cause, format string, args ...any) error {
	return &BadMessage{Cause: cause, Reason: fmt.Sprintf(format, args...)}
}
