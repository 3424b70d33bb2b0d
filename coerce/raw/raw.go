// Package raw is the format that does not look into a message.
//
// Each record is one row, of the columns that sluice fills: _content, _key,
// _headers and the position hold its bytes as they are. In a table without
// _content, the one column that takes a field holds the message.
package raw

import "sluice/coerce"

// Format is the raw format. It has no settings.
type Format struct{}

// Fingerprint implements coerce.Format.
func (Format) Fingerprint() string { return "raw" }

// NewDecoder implements coerce.Format.
func (Format) NewDecoder(fields []string) coerce.Decoder { return decoder{fields} }

type decoder struct{ fields []string }

func (d decoder) Decode(record *coerce.Record, w *coerce.Writer) error {
	switch {
	case len(d.fields) == 0 || w.KeepsContent():
		return w.BareRow()
	case len(d.fields) > 1:
		return coerce.Rejectf(coerce.NoMatch, "no column is known to take the raw message; add one named _content, "+
			"or name one in SLUICE_COLUMN_PATHS, as in %s=_content", d.fields[0])
	}
	w.BeginRow()
	w.Key(d.fields[0])
	w.String(record.Value)
	return w.EndRow()
}
