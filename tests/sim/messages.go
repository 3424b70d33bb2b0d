package sim

import (
	"fmt"

	"sluice/coerce"
)

// kind is what a message is. It is the message's first byte.
type kind byte

const (
	// good gives one row, and double gives two.
	good   kind = 'g'
	double kind = 'd'
	// bad is always rejected, and iffy only by a strict worker.
	bad  kind = 'b'
	iffy kind = 'i'
	// poison makes the server's constraint throw, and its transform drops filtered.
	poison   kind = 'p'
	filtered kind = 'f'
	// barred is refused by the server for a reason that passes.
	barred kind = 'r'
	// tombstone has no value, and marker is an offset without a record.
	tombstone kind = 't'
	marker    kind = 'm'
)

// rows is how many rows of a message belong in the table, if it is loaded.
func (k kind) rows() int {
	switch k {
	case good, iffy, barred:
		return 1
	case double:
		return 2
	default:
		return 0
	}
}

// format decodes the simulation's messages. Whether it is strict is the setting
// that a fault changes.
type format struct {
	strict  bool
	schemas *schemaCache
}

func (f format) Fingerprint() string                { return fmt.Sprint("sim ", f.strict) }
func (f format) NewDecoder([]string) coerce.Decoder { return f }

func (f format) Decode(record *coerce.Record, w *coerce.Writer) error {
	if err := f.schemas.need(schemaID(record.Value[1])); err != nil {
		return err
	}
	k := kind(record.Value[0])
	if k == bad || k == iffy && f.strict {
		return coerce.Rejectf(coerce.Malformed, "the message is bad")
	}
	for range max(1, k.rows()) {
		w.BeginRow()
		w.Key("n")
		w.Int(record.Offset)
		if err := w.EndRow(); err != nil {
			return err
		}
	}
	return nil
}
