package schema

import (
	"bytes"
	"errors"

	"sluice/coerce"
)

// Reader reads messages of one language, given their compiled schema.
type Reader[T any] interface {
	// Value writes the rows of a record's value.
	Value(compiled T, framed Framed, w *coerce.Writer) error
	// Key writes a record's key as one row, as coerce.KeyDecoder says.
	Key(compiled T, framed Framed, w *coerce.Writer) error
}

// Decoder is a coerce.Decoder for messages that name their schema by its id.
type Decoder[T any] struct {
	cache  *Cache[T]
	reader Reader[T]

	// The schema that was used last spares nearly every message the cache's lock. Its
	// side is nil while there is none.
	opener
	topic    string
	side     *side
	compiled T
}

// NewDecoder returns a decoder for one goroutine.
func NewDecoder[T any](cache *Cache[T], reader Reader[T]) *Decoder[T] {
	return &Decoder[T]{cache: cache, reader: reader}
}

// Decode implements coerce.Decoder.
func (d *Decoder[T]) Decode(record *coerce.Record, w *coerce.Writer) error {
	var framed Framed
	if !d.cache.dialect.find(record.Value, record.Headers, valueSide, &framed) {
		return d.cache.dialect.noID(record, &framed)
	}
	if err := d.use(&framed, record, valueSide, w); err != nil {
		return err
	}
	return d.reader.Value(d.compiled, framed, w)
}

// DecodeKey implements coerce.KeyDecoder.
func (d *Decoder[T]) DecodeKey(record *coerce.Record, w *coerce.Writer) error {
	var framed Framed
	if !d.cache.dialect.find(record.Key, record.Headers, keySide, &framed) || framed.ID.isZero() {
		return nil
	}
	err := d.use(&framed, record, keySide, w)
	if err == nil {
		err = d.reader.Key(d.compiled, framed, w)
	} else if other, ok := errors.AsType[*otherLanguage](err); ok && other.is == jsonSchema {
		return w.JSONRows(framed.Body)
	}
	// A key from Kafka's LongSerializer starts with a zero, as the prefix does.
	const longSize = 8
	if _, bad := errors.AsType[*coerce.BadMessage](err); bad && !framed.InHeader && len(record.Key) == longSize {
		return nil
	}
	return err
}

func (d *Decoder[T]) use(framed *Framed, record *coerce.Record, s *side, w *coerce.Writer) (err error) {
	if framed.ID != d.id || record.Topic != d.topic {
		d.side = nil
	}
	if err := d.open(framed, w); err != nil {
		return err
	}
	if framed.Kind == Apicurio && bytes.Equal(lastHeader(record.Headers, s.encoding), []byte("JSON")) {
		return Unusable("the message is in Avro's JSON encoding, which is not read; set the producer's apicurio.registry.avro.encoding to BINARY")
	}
	if d.side == s {
		return nil
	}
	d.side, d.topic = nil, record.Topic
	d.compiled, err = d.cache.peek(framed.ID, record, s)
	if err == nil {
		d.side = s
	}
	return err
}

// opener makes a framed body ready to be read.
type opener struct {
	// id is the last that it met, and text spells that.
	id   ID
	text string
}

func (o *opener) spell(id ID) string {
	if o.text == "" || id != o.id {
		o.id, o.text = id, id.String()
	}
	return o.text
}

func (o *opener) open(framed *Framed, w *coerce.Writer) (err error) {
	w.SchemaID(o.spell(framed.ID))
	if framed.deflated {
		framed.Body, err = w.Decompress("zlib", framed.Body)
	}
	return err
}
