package avro

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"sync"

	"sluice/coerce"
	"sluice/coerce/internal/value"
	"sluice/coerce/schema"
)

const (
	containerMagic = "Obj\x01"
	// MaxEmbeddedSchema bounds the bytes of the schema in a container file.
	MaxEmbeddedSchema = 1 << 20
)

// container is a message that is an object container file, read up to its first block.
type container struct {
	reader
	schema, codec, marker []byte
}

// openContainer is false for a message without a whole header: a bare datum may
// start with the same four bytes.
func openContainer(message []byte) (c *container, ok bool) {
	const markerSize = 16
	if !bytes.HasPrefix(message, []byte(containerMagic)) {
		return nil, false
	}
	c = &container{reader: reader{data: message, at: len(containerMagic)}}
	for n := c.block(false); n > 0; n = c.block(false) {
		for ; n > 0 && !c.failed; n-- {
			switch name, text := c.bytes(-1), c.bytes(-1); string(name) {
			case "avro.schema":
				c.schema = text
			case "avro.codec":
				c.codec = text
			}
		}
	}
	c.marker = c.bytes(markerSize)
	return c, !c.failed && c.schema != nil
}

func (c *container) rows(schemas *embedded, w *coerce.Writer) error {
	p, err := schemas.plan(c.schema)
	if err != nil {
		return err
	}
	var data reader
	for c.left() > 0 {
		count, block := c.long(), c.bytes(-1)
		if !bytes.Equal(c.bytes(len(c.marker)), c.marker) {
			return coerce.Rejectf(coerce.Malformed, "the Avro container file is cut short or garbled: a block does not end in its marker")
		}
		block, err = c.expand(block, w)
		if err != nil {
			return err
		}
		data = reader{data: block, weightless: data.weightless}
		for n := data.counted(count, p.weightless); n > 0 && !data.failed; n-- {
			data.datum(p, n == 1, w)
		}
		if err := data.finish(); err != nil {
			return err
		}
	}
	return nil
}

func (c *container) expand(block []byte, w *coerce.Writer) ([]byte, error) {
	switch codec := value.View(c.codec); codec {
	case "", "null":
		return block, nil
	case "deflate":
		return w.Decompress(codec, block)
	case "zstandard":
		return w.Decompress("zstd", block)
	case "snappy":
		end := max(len(block)-crc32.Size, 0)
		plain, err := w.Decompress(codec, block[:end])
		if err == nil && (end == 0 || crc32.ChecksumIEEE(plain) != binary.BigEndian.Uint32(block[end:])) {
			err = coerce.Rejectf(coerce.Malformed, "a block of the Avro container file does not match its checksum")
		}
		return plain, err
	default:
		return nil, coerce.Rejectf(coerce.Malformed, "the Avro container file's codec is %s; only null, deflate, snappy and zstandard are read", value.Quote(codec))
	}
}

// embedded keeps the plans of the schemas that container files have brought.
type embedded struct {
	mu    sync.Mutex
	plans map[string]*plan
	size  int
}

func (e *embedded) plan(text []byte) (*plan, error) {
	if len(text) > MaxEmbeddedSchema {
		return nil, coerce.Rejectf(coerce.OverLimit, "the schema in the Avro container file has more than %d bytes, which is the limit", MaxEmbeddedSchema)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if p, ok := e.plans[string(text)]; ok {
		return p, nil
	}
	file := schema.File{Name: "the schema in the Avro container file", Text: string(text)}
	p, err := compile(&schema.Schema{File: file})
	if limit, over := errors.AsType[value.LimitError](err); over {
		return nil, limit
	} else if err != nil {
		return nil, schema.Unusable("%.300v", err)
	}
	// Any message may bring a new schema, so what is kept is bounded by its size.
	e.size += len(text)
	if e.plans == nil || e.size > MaxEmbeddedSchema {
		e.plans, e.size = map[string]*plan{}, len(text)
	}
	e.plans[file.Text] = p
	return p, nil
}
