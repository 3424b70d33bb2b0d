package otlp

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"sluice/coerce/internal/scan"
	"sluice/coerce/internal/value"
)

// mostLevels bounds the messages inside one another. A level of a value takes up to three.
const mostLevels = 4 * value.MaxDepth

// transcoder respells OTLP's JSON as its Protobuf, so that one reader makes the rows of
// both. It builds no tree, so a message may hold more values than one row may.
type transcoder struct {
	scan.Scanner
	d               *decoder
	arena           value.Arena
	room, out, text []byte
}

// transcode takes one request, or several in a row. Its result is good until the next call.
func (t *transcoder) transcode(text []byte, request *message) []byte {
	text = scan.WithoutBOM(text)
	size := scan.Room(len(text))
	t.room, t.out, t.Arena = slices.Grow(t.room[:0], size), t.out[:0], &t.arena
	t.Load(text, t.room[:size])
	at := t.Space(0)
	for at != scan.Failed && at < t.End {
		at = t.space(t.object(at, request, 0))
	}
	t.arena.Trim()
	if at == scan.Failed && t.d.err == nil {
		limit, over := errors.AsType[value.LimitError](t.Err())
		if over {
			t.d.fail(limit)
		}
		t.d.malformed("%v", t.Err())
	}
	return t.out
}

func (t *transcoder) space(at int) int {
	if at == scan.Failed {
		return at
	}
	return t.Space(at)
}

// members reads an object or an array, each member by read.
func (t *transcoder) members(at int, brackets, what string, read func(at int) int) int {
	if t.Text[at] != brackets[0] {
		return t.Fail(at, what)
	}
	at = t.Space(at + 1)
	if t.Text[at] == brackets[1] {
		return at + 1
	}
	for {
		at = t.space(read(at))
		switch {
		case at == scan.Failed:
			return at
		case t.Text[at] == brackets[1]:
			return at + 1
		case t.Text[at] != ',':
			return t.Fail(at, "a comma or a closing bracket")
		}
		at = t.Space(at + 1)
	}
}

func (t *transcoder) object(at int, of *message, level int) int {
	if level > mostLevels {
		t.d.fail(value.TooDeep())
		return scan.Failed
	}
	return t.members(at, "{}", "an object", func(at int) int {
		t.arena.Reset()
		key, at := t.Key(at)
		if at == scan.Failed {
			return at
		}
		number := of.number(key)
		if number == 0 {
			t.d.unknown++
		}
		f := &of.fields[number]
		switch {
		case number == 0 || string(t.Text[at:at+4]) == "null":
			// An unknown field, or a null, which stands for none.
			return t.Value(t.arena.New(), at, 0)
		case f.kind == kindList:
			return t.members(at, "[]", "an array", func(at int) int { return t.nested(at, number, f.of, level) })
		case f.kind == kindMessage:
			return t.nested(at, number, f.of, level)
		}
		v := t.arena.New()
		at = t.Value(v, at, 0)
		t.out = protowire.AppendTag(t.out, protowire.Number(number), f.kind.wireType())
		if at != scan.Failed && !t.scalar(f, v) {
			t.d.malformed("%s cannot have %s as its %s", of.name, value.Describe(v), f.name)
			return scan.Failed
		}
		return at
	})
}

// number returns 0 for a name that is no field's.
func (m *message) number(name string) int {
	for i := 1; i < len(m.fields); i++ {
		f := &m.fields[i]
		if f.kind != kindNone && (f.name == name || f.protoName == name) {
			return i
		}
	}
	return 0
}

// nested writes a message behind its length, which is padded so that it can be filled in afterwards.
func (t *transcoder) nested(at, number int, of *message, level int) int {
	const width = 5
	t.out = append(protowire.AppendTag(t.out, protowire.Number(number), protowire.BytesType), 0x80, 0x80, 0x80, 0x80, 0)
	start := len(t.out)
	at = t.object(at, of, level+1)
	for i := range width {
		t.out[start-width+i] |= byte((len(t.out)-start)>>(7*i)) & 0x7f
	}
	return at
}

// scalar is false for a value that the field cannot have. Any number may be in quotes.
func (t *transcoder) scalar(f *field, v *value.Value) bool {
	if f.kind.wireType() == protowire.BytesType {
		return v.Kind == value.String && t.bytes(f.kind, value.Raw(v.Text))
	}
	t.text, _ = value.AppendText(t.text[:0], v)
	text := value.View(t.text)
	switch f.kind {
	case kindBool:
		t.out = protowire.AppendVarint(t.out, protowire.EncodeBool(v.Int != 0))
		return v.Kind == value.Bool
	case kindDouble:
		n, err := strconv.ParseFloat(text, 64)
		t.out = protowire.AppendFixed64(t.out, math.Float64bits(n))
		return err == nil
	case kindFixed32:
		n, err := strconv.ParseUint(text, 10, 32)
		t.out = protowire.AppendFixed32(t.out, uint32(n))
		return err == nil
	case kindFixed64:
		n, err := strconv.ParseUint(text, 10, 64)
		t.out = protowire.AppendFixed64(t.out, n)
		return err == nil
	default:
		symbol := slices.Index(f.symbols, text)
		if symbol >= 0 {
			t.out = protowire.AppendVarint(t.out, uint64(symbol))
			return true
		}
		n, err := strconv.ParseInt(text, 10, 64)
		t.out = protowire.AppendVarint(t.out, uint64(n))
		return err == nil
	}
}

// bytes takes an id in hex, as OTLP demands, or in base64, as Protobuf's own JSON
// writers give it. Their lengths tell them apart.
func (t *transcoder) bytes(k kind, text []byte) bool {
	var err error
	switch {
	case k == kindText:
		t.out = protowire.AppendBytes(t.out, text)
		return true
	case len(text) == 2*k.idSize():
		t.text, err = hex.AppendDecode(t.text[:0], text)
	default:
		t.text, err = base64.StdEncoding.AppendDecode(t.text[:0], text)
	}
	t.out = protowire.AppendBytes(t.out, t.text)
	return err == nil && (k == kindBytes || len(text) == 0 || len(t.text) == k.idSize())
}
