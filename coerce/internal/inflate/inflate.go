// Package inflate decompresses the parts of one message, within a bound on their sum.
package inflate

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zlib"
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
func (b *Buffer) Part(method string, src []byte) ([]byte, error) {
	// Not every library can go on where its room ended, so each try starts anew.
	for left := b.Most - b.total; ; {
		at := len(b.data)
		room := b.data[at:at:min(cap(b.data), at+left)]
		out, err := b.expand(method, src, room)
		switch {
		case err == nil:
			b.data, b.total = b.data[:at+copy(room[:len(out)], out)], b.total+len(out)
			return b.data[at:len(b.data):len(b.data)], nil
		case !errors.Is(err, ErrTooLarge) || cap(room) == left:
			return nil, err
		}
		b.data = make([]byte, 0, min(max(4*cap(b.data), 4*len(src), 4096), left))
	}
}

// expand appends to an empty room, and never past its capacity.
func (b *Buffer) expand(method string, src, room []byte) (out []byte, err error) {
	switch {
	case method == "zstd":
		if b.zstd == nil {
			if b.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true)); err != nil {
				return nil, err
			}
		}
		out, err = b.zstd.DecodeAll(src, room)
	case method == "snappy" && !bytes.HasPrefix(src, []byte(snappyStream)):
		out, err = xerial.DecodeCapped(room, src)
	default:
		return b.stream(method, src, room)
	}
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, xerial.ErrDstTooSmall) || len(out) > cap(room) {
		return nil, ErrTooLarge
	}
	return out, err
}

// snappyStream starts Snappy's framing format. No block can start so.
const snappyStream = "\xff\x06\x00\x00sNaPpY"

func (b *Buffer) stream(method string, src, room []byte) ([]byte, error) {
	b.source.Reset(src)
	r, err := b.reader(method)
	for err == nil && len(room) < cap(room) {
		var n int
		n, err = r.Read(room[len(room):cap(room)])
		room = room[:len(room)+n]
	}
	if err == nil {
		// The room is full, which is fine only if the stream ends here.
		if _, err = io.ReadFull(r, make([]byte, 1)); err == nil {
			return nil, ErrTooLarge
		}
	}
	if r != nil && errors.Is(err, io.EOF) {
		return room, nil
	}
	return nil, err
}

// reader starts a method on b.source. It uses its last reader again, which is large.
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
