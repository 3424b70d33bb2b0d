package schema

import (
	"bytes"

	"sluice/coerce"
)

// JSON is the JSON format, for messages with or without the registry's prefix. No
// JSON text starts as the prefix does, and none needs its schema to be read, so
// the prefix is dropped without asking a registry.
type JSON struct{ coerce.Format }

// NewDecoder implements coerce.Format.
func (f JSON) NewDecoder(fields []string) coerce.Decoder {
	return jsonDecoder{f.Format.NewDecoder(fields)}
}

type jsonDecoder struct{ plain coerce.Decoder }

func (d jsonDecoder) Decode(record *coerce.Record, w *coerce.Writer) error {
	if text, found := cutJSON(record.Value); found {
		return w.JSONRows(text)
	}
	return d.plain.Decode(record, w)
}

func cutJSON(data []byte) (text []byte, found bool) {
	if _, text, found = CutID(data); !found {
		return nil, false
	}
	text = bytes.TrimLeft(text, " \t\r\n")
	return text, len(text) > 1 && (text[0] == '{' || text[0] == '[') && text[1] != 0
}
