package schema

import (
	"bytes"

	"github.com/goccy/go-json"

	"sluice/coerce"
)

// JSON is the JSON format, for messages with or without the registry's prefix. No
// JSON text starts as the prefix does, and none needs its schema to be read, so
// the prefix is dropped without asking a registry.
type JSON struct{ coerce.Format }

// NewDecoder implements coerce.Format.
func (f JSON) NewDecoder(fields []string) coerce.Decoder {
	return f.In(Dialect{Kind: Confluent}).NewDecoder(fields)
}

// In returns the format for the prefixes of some registry's serializers.
func (f JSON) In(dialect Dialect) coerce.Format { return jsonFormat{f.Format, dialect} }

type jsonFormat struct {
	plain   coerce.Format
	dialect Dialect
}

func (f jsonFormat) Fingerprint() string { return f.plain.Fingerprint() + f.dialect.Fingerprint() }

func (f jsonFormat) NewDecoder(fields []string) coerce.Decoder {
	return &jsonDecoder{plain: f.plain.NewDecoder(fields), dialect: f.dialect}
}

type jsonDecoder struct {
	plain   coerce.Decoder
	dialect Dialect
	opener
}

// lastMagic is the greatest byte that starts any prefix.
const lastMagic = 3

func (d *jsonDecoder) Decode(record *coerce.Record, w *coerce.Writer) error {
	if record.Value[0] > lastMagic && len(record.Headers) == 0 {
		return d.plain.Decode(record, w)
	}
	var framed Framed
	if d.dialect.find(record.Value, nil, valueSide, &framed) && (framed.deflated || isJSON(framed.Body)) {
		if err := d.open(&framed, w); err != nil {
			return err
		}
		return w.JSONRows(framed.Body)
	}
	if d.dialect.find(record.Value, record.Headers, valueSide, &framed) && framed.InHeader {
		w.SchemaID(d.spell(framed.ID))
	}
	return d.plain.Decode(record, w)
}

// DecodeKey implements coerce.KeyDecoder.
func (d *jsonDecoder) DecodeKey(record *coerce.Record, w *coerce.Writer) error {
	var framed Framed
	if !d.dialect.find(record.Key, nil, keySide, &framed) || framed.ID.isZero() {
		return nil
	}
	if err := d.open(&framed, w); err != nil || !json.Valid(framed.Body) {
		return err
	}
	return w.JSONRows(framed.Body)
}

// isJSON says that some bytes start as an object or an array does, also inside a string,
// and not as UTF-16.
func isJSON(data []byte) bool {
	text := bytes.TrimLeft(data, " \t\r\n\"")
	return len(text) > 1 && (text[0] == '{' || text[0] == '[') && text[1] != 0
}
