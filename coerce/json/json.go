// Package json is the JSON format.
//
// A message is an object, an array of objects, or several of those in a row, as
// in JSON lines. The scanner is the writer's own, since a message of any format
// may hold JSON in a string.
package json

import "sluice/coerce"

// Format is the JSON format. It has no settings.
type Format struct{}

// Fingerprint implements coerce.Format.
func (Format) Fingerprint() string { return "json" }

// NewDecoder implements coerce.Format.
func (Format) NewDecoder([]string) coerce.Decoder { return decoder{} }

type decoder struct{}

func (decoder) Decode(record *coerce.Record, w *coerce.Writer) error {
	return w.JSONRows(record.Value)
}
