// Package inflate decompresses the parts of one message, within a bound on their sum.
package inflate

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// ErrTooLarge says that the parts would take more than Buffer.Most.
var ErrTooLarge = errors.New("it expands past the limit")

// Buffer holds what a message's parts expand to. Its zero value needs only Most.
type Buffer struct {
	Most int
	// data is the newest piece of memory, and total counts the bytes in all pieces.
	data  []byte
	total int

	source bytes.Reader
	gzip   gzip.Reader
	flate  io.Reader
	lz4    *lz4.Reader
	snappy *snappy.Reader
	zstd   *zstd.Decoder
}

// Reset ends the life of all parts.
func (b *Buffer) Reset() { b.data, b.total = b.data[:0], 0 }

// Trim is Reset, and gives back the memory that a huge message took.
func (b *Buffer) Trim() {
	const kept = 1 << 20
	if b.Reset(); cap(b.data) > kept {
		b.data = nil
	}
}

// Part returns what src expands to by gzip, zlib, deflate, zstd, snappy or lz4. It
// is good until Reset.
// LZ4 must be a frame. Snappy may be a block, a framed stream or Java's stream.
func (b *Buffer) Part(method string, src []byte) ([]byte, error) {
	// zstd reads on into whatever room src has.
	src = slices.Clip(src)
	// Not every library can go on where its room ended, so each try starts anew.
	for left := b.Most - b.total; ; {
		at, size := len(b.data), min(cap(b.data)-len(b.data)-slack, left)
		if size >= 0 {
			out, err := b.expand(method, src, b.data[at:at:at+size+slack])
			switch {
			case len(out) > size || errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, xerial.ErrDstTooSmall):
				if size == left {
					return nil, ErrTooLarge
				}
			case err != nil:
				return nil, err
			default:
				b.data, b.total = append(b.data, out...), b.total+len(out)
				return slices.Clip(b.data[at:]), nil
			}
		}
		b.data = make([]byte, 0, min(max(2*cap(b.data), 4*len(src), slack), left)+slack)
	}
}

// slack is room past what is wanted. With more than a block of it, zstd fails for
// want of room only after it has passed that.
const slack = 160 << 10

// expand appends to an empty room, and stops when that is full.
func (b *Buffer) expand(method string, src, room []byte) (out []byte, err error) {
	switch {
	case method == "zstd":
		if b.zstd == nil {
			if b.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true)); err != nil {
				return nil, err
			}
		}
		return b.zstd.DecodeAll(src, room)
	case method == "snappy" && !bytes.HasPrefix(src, []byte(snappyStream)):
		return xerial.DecodeCapped(room, src)
	}
	b.source.Reset(src)
	r, err := b.reader(method)
	if err != nil {
		return nil, err
	}
	for err == nil && len(room) < cap(room) {
		var n int
		n, err = r.Read(room[len(room):cap(room)])
		room = room[:len(room)+n]
	}
	if errors.Is(err, io.EOF) {
		return room, nil
	}
	return room, err
}

// snappyStream starts Snappy's framing format. No block can start so.
const snappyStream = "\xff\x06\x00\x00sNaPpY"

// reader starts a method on b.source. It uses its last reader again, which is large.
// Deflate is the standard library's: klauspost's keeps its table of distances over a
// Reset, so whether it refuses a corrupt message rests on the message before.
func (b *Buffer) reader(method string) (io.Reader, error) {
	switch method {
	case "gzip":
		if err := b.gzip.Reset(&b.source); err != nil {
			return nil, err
		}
		return &b.gzip, nil
	case "zlib":
		return zlib.NewReader(&b.source)
	case "deflate":
		if b.flate == nil {
			b.flate = flate.NewReader(nil)
		}
		return b.flate, b.flate.(flate.Resetter).Reset(&b.source, nil)
	case "snappy":
		if b.snappy == nil {
			b.snappy = snappy.NewReader(nil)
		}
		b.snappy.Reset(&b.source)
		return b.snappy, nil
	case "lz4":
		if b.lz4 == nil {
			b.lz4 = lz4.NewReader(nil)
		}
		b.lz4.Reset(&b.source)
		return b.lz4, nil
	}
	return nil, fmt.Errorf("%q is not a method of compression", method)
}
