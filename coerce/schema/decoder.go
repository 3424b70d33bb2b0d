package schema

import (
	"errors"

	"sluice/coerce"
)

// Reader reads messages of one language, given their compiled schema.
type Reader[T any] interface {
	// Value writes the rows of a record's value.
	Value(compiled T, framed Framed, w *coerce.Writer) error
	// Key writes a record's key as one row, or as none if it has no fields.
	Key(compiled T, framed Framed, w *coerce.Writer) error
}

// Decoder is a coerce.Decoder for messages that name their schema by its id.
type Decoder[T any] struct {
	cache  *Cache[T]
	reader Reader[T]

	// The schema that was used last spares nearly every message the cache's lock.
	last     ID
	compiled T
	warm     bool
}

// NewDecoder returns a decoder for one goroutine.
func NewDecoder[T any](cache *Cache[T], reader Reader[T]) *Decoder[T] {
	return &Decoder[T]{cache: cache, reader: reader}
}

// Decode implements coerce.Decoder.
func (d *Decoder[T]) Decode(record *coerce.Record, w *coerce.Writer) error {
	framed, found := find(record.Value, record.Headers, ValueHeader)
	switch {
	case !found && framed.InHeader:
		return Unusable("the %s header holds no schema id", ValueHeader)
	case !found:
		return Unusable("the message has no schema id, before it or in a %s header; "+
			"if it was written without a registry, set SLUICE_SCHEMA instead", ValueHeader)
	}
	if err := d.use(framed.ID, record.TimestampMs); err != nil {
		return err
	}
	return d.reader.Value(d.compiled, framed, w)
}

// DecodeKey implements coerce.KeyDecoder.
func (d *Decoder[T]) DecodeKey(record *coerce.Record, w *coerce.Writer) error {
	framed, found := find(record.Key, record.Headers, KeyHeader)
	if !found || framed.ID == (ID{}) {
		return nil
	}
	err := d.use(framed.ID, record.TimestampMs)
	if err == nil {
		err = d.reader.Key(d.compiled, framed, w)
	}
	// A key from Kafka's LongSerializer starts with a zero, as the prefix does.
	const longSize = 8
	if _, bad := errors.AsType[*coerce.BadMessage](err); bad && !framed.InHeader && len(record.Key) == longSize {
		return nil
	}
	return err
}

func (d *Decoder[T]) use(id ID, timestampMs int64) (err error) {
	if !d.warm || id != d.last {
		d.compiled, err = d.cache.Get(id, timestampMs)
		d.last, d.warm = id, err == nil
	}
	return err
}
