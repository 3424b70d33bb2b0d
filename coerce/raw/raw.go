// Package raw is the format that does not look into a message.
//
// Each record is one row, of the columns that sluice fills: _content, _key,
// _headers and the position hold its bytes as they are.
package raw

import "sluice/coerce"

// Format is the raw format. It has no settings.
type Format struct{}

// Fingerprint implements coerce.Format.
func (Format) Fingerprint() string { return "raw" }

// NewDecoder implements coerce.Format.
func (Format) NewDecoder([]string) coerce.Decoder { return decoder{} }

type decoder struct{}

func (decoder) Decode(_ *coerce.Record, w *coerce.Writer) error { return w.BareRow() }

// DecodeKey leaves a tombstone's key unread too.
func (decoder) DecodeKey(*coerce.Record, *coerce.Writer) error { return nil }
