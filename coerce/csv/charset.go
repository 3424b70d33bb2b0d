package csv

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"sluice/coerce"
)

const (
	utf8Name   = "utf-8"
	binaryName = "binary"
	utf8Mark   = "\xef\xbb\xbf"
)

// charset turns a message into UTF-8, or refuses to guess.
type charset struct {
	name string
	// encoding is Nop for UTF-8, and nil for binary.
	encoding encoding.Encoding
}

func findCharset(name string) (charset, error) {
	switch strings.ToLower(name) {
	case "":
		return charset{utf8Name, encoding.Nop}, nil
	case binaryName:
		return charset{name: binaryName}, nil
	}
	found, err := htmlindex.Get(name)
	if err != nil || found == encoding.Replacement {
		return charset{}, fmt.Errorf("SLUICE_CSV_ENCODING is %q, which is not a character set such as utf-8, windows-1252 or utf-16le, nor binary", name)
	}
	if name, _ = htmlindex.Name(found); name == utf8Name {
		found = encoding.Nop
	}
	return charset{name, found}, nil
}

// decode returns the message's text, in room if it had to be converted. A byte-order
// mark overrides the character set.
func (c charset) decode(message []byte, room *[]byte) ([]byte, error) {
	if c.name == binaryName {
		return message, nil
	}
	text := message
	var err error
	if c.encoding != encoding.Nop || (len(message) > 0 && message[0] >= utf8.RuneSelf) {
		*room, _, err = transform.Append(unicode.BOMOverride(c.encoding.NewDecoder()), (*room)[:0], message)
		text = *room
		// The decoders do not fail on bytes that they cannot read: they replace them.
		if replacement := []byte(string(utf8.RuneError)); bytes.Contains(text, replacement) && !bytes.Contains(message, replacement) {
			err = encoding.ErrInvalidUTF8
		}
	}
	if err != nil || !utf8.Valid(text) {
		return nil, coerce.Rejectf(coerce.Malformed, "the message is not %s text, nor what a byte-order mark at its start says; "+
			"name its character set in SLUICE_CSV_ENCODING, such as windows-1252", c.name)
	}
	return text, nil
}
