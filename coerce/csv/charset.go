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
	// encoding is nil for UTF-8 and for binary.
	encoding encoding.Encoding
}

func findCharset(name string) (charset, error) {
	switch strings.ToLower(name) {
	case "":
		return charset{name: utf8Name}, nil
	case binaryName:
		return charset{name: binaryName}, nil
	}
	found, err := htmlindex.Get(name)
	if err != nil || found == encoding.Replacement {
		return charset{}, fmt.Errorf("SLUICE_CSV_ENCODING is %q, which is not a character set such as utf-8, windows-1252 or utf-16le, nor binary", name)
	}
	if name, _ = htmlindex.Name(found); name == utf8Name {
		found = nil
	}
	return charset{name, found}, nil
}

// marked returns the charset that a message's byte-order mark names, or else c.
func (c charset) marked(message []byte) (charset, []byte) {
	switch {
	case c.name == binaryName:
	case bytes.HasPrefix(message, []byte(utf8Mark)):
		return charset{name: utf8Name}, message[len(utf8Mark):]
	case bytes.HasPrefix(message, []byte("\xff\xfe")):
		return charset{"utf-16le", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)}, message[2:]
	case bytes.HasPrefix(message, []byte("\xfe\xff")):
		return charset{"utf-16be", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)}, message[2:]
	}
	return c, message
}

// decode returns the message's text, in room if it had to be converted.
func (c charset) decode(message []byte, room *[]byte) ([]byte, error) {
	c, text := c.marked(message)
	var sound bool
	switch {
	case c.name == binaryName:
		return text, nil
	case c.encoding == nil:
		sound = utf8.Valid(text)
	default:
		var err error
		*room, _, err = transform.Append(c.encoding.NewDecoder(), (*room)[:0], text)
		// The decoders do not fail on bytes that they cannot read: they replace them.
		text, sound = *room, err == nil && !bytes.ContainsRune(*room, utf8.RuneError)
	}
	if !sound {
		return nil, coerce.Rejectf(coerce.Malformed, "the message is not %s text; name its character set in SLUICE_CSV_ENCODING, such as windows-1252", c.name)
	}
	return text, nil
}
