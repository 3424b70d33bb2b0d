package otlp

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"sluice/coerce/internal/value"
)

// mostAttributes bounds those of a row, with the members of their maps. The SDKs stop at 128.
const mostAttributes = 1 << 16

// anyValue is a body or an attribute's value, with an array or a map still in its bytes.
type anyValue struct {
	number int
	bits   uint64
	bytes  []byte
}

type attribute struct {
	key []byte
	anyValue
	// text is the value as a Map column holds it.
	text []byte
}

func (d *decoder) anyValue(raw []byte) (v anyValue) {
	if text, rest := short(raw, stringValue); text != nil && len(rest) == 0 {
		return anyValue{number: stringValue, bytes: text}
	}
	for c := d.walk(raw, anyValueType); c.next(); {
		v = anyValue{c.number, c.bits, c.bytes}
	}
	return v
}

// push adds a KeyValue to d.attributes.
func (d *decoder) push(raw []byte) {
	var a attribute
	key, rest := short(raw, 1)
	if inner, rest := short(rest, 2); key != nil && inner != nil && len(rest) == 0 {
		a.key, a.anyValue = key, d.anyValue(inner)
	} else {
		for c := d.walk(raw, keyValueType); c.next(); {
			if c.number == 1 {
				a.key = c.bytes
			} else {
				a.anyValue = d.anyValue(c.bytes)
			}
		}
	}
	if len(d.attributes) >= mostAttributes {
		d.fail(value.LimitError(fmt.Sprintf("a log record or span has more than %d attributes, which is the limit", mostAttributes)))
		return
	}
	d.attributes = append(d.attributes, a)
}

// sorted returns the attributes that were pushed from an index on, by key.
func (d *decoder) sorted(from int) []attribute {
	set := d.attributes[from:]
	slices.SortStableFunc(set, func(a, b attribute) int { return bytes.Compare(a.key, b.key) })
	return set
}

// spelled is sorted, with each value's text.
func (d *decoder) spelled(from int) []attribute {
	for i := from; i < len(d.attributes); i++ {
		text := d.spell(d.attributes[i].anyValue)
		d.attributes[i].text = text
	}
	return d.sorted(from)
}

// spell gives the text that the Collector makes of a value: a scalar bare, bytes in
// base64, and an array or a map as JSON.
func (d *decoder) spell(v anyValue) []byte {
	start := len(d.text)
	switch v.number {
	case noValue, stringValue:
		return v.bytes
	case bytesValue:
		d.text = base64.StdEncoding.AppendEncode(d.text, v.bytes)
	case doubleValue:
		d.text = appendDouble(d.text, math.Float64frombits(v.bits))
	default:
		d.spellJSON(v, 0)
	}
	return d.text[start:]
}

func appendDouble(dst []byte, f float64) []byte {
	dst = value.AppendFloat(dst, f, 64)
	// JavaScript's form, which the Collector follows, has 1e-7 for 1e-07.
	if math.Abs(f) < 1e-6 && bytes.HasSuffix(dst[:len(dst)-1], []byte("e-0")) && f != 0 {
		return slices.Delete(dst, len(dst)-2, len(dst)-1)
	}
	return dst
}

func (d *decoder) spellJSON(v anyValue, depth int) {
	if depth >= value.MaxDepth {
		d.fail(value.TooDeep())
		return
	}
	switch f := math.Float64frombits(v.bits); v.number {
	case noValue:
		d.text = append(d.text, "null"...)
	case stringValue:
		d.text = appendQuoted(d.text, v.bytes)
	case boolValue:
		d.text = strconv.AppendBool(d.text, v.bits != 0)
	case intValue:
		d.text = strconv.AppendInt(d.text, int64(v.bits), 10)
	case doubleValue:
		// JSON has no such number, and the exporter stores no text at all for the whole value.
		if math.IsNaN(f) || math.IsInf(f, 0) {
			d.text = append(appendDouble(append(d.text, '"'), f), '"')
		} else {
			d.text = appendDouble(d.text, f)
		}
	case bytesValue:
		d.text = append(base64.StdEncoding.AppendEncode(append(d.text, '"'), v.bytes), '"')
	case arrayValue:
		d.text = append(d.text, '[')
		for c := d.walk(v.bytes, arrayType); c.next(); {
			d.spellJSON(d.anyValue(c.bytes), depth+1)
			d.text = append(d.text, ',')
		}
		d.text = append(bytes.TrimSuffix(d.text, []byte(",")), ']')
	case kvlistValue:
		d.text = append(d.text, '{')
		d.members(v.bytes, func(member attribute) {
			d.text = append(appendQuoted(d.text, member.key), ':')
			d.spellJSON(member.anyValue, depth+1)
			d.text = append(d.text, ',')
		})
		d.text = append(bytes.TrimSuffix(d.text, []byte(",")), '}')
	}
}

// members visits a map by its keys. Of equal keys the last wins.
func (d *decoder) members(raw []byte, visit func(attribute)) {
	from := len(d.attributes)
	for c := d.walk(raw, kvlistType); c.next(); {
		d.push(c.bytes)
	}
	set := d.sorted(from)
	for i, member := range set {
		if i+1 == len(set) || !bytes.Equal(member.key, set[i+1].key) {
			visit(member)
		}
	}
	d.attributes = d.attributes[:from]
}

// appendQuoted escapes just what the Collector does, since queries compare the text.
func appendQuoted(dst, text []byte) []byte {
	const plain, escapes = "\"\\\b\f\n\r\t", `"\bfnrt`
	dst = append(dst, '"')
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r >= ' ' && r != '"' && r != '\\' && r != '\u2028' && r != '\u2029' && (r != utf8.RuneError || size > 1):
			dst = append(dst, text[:size]...)
		case bytes.ContainsRune([]byte(plain), r):
			dst = append(dst, '\\', escapes[bytes.IndexRune([]byte(plain), r)])
		default:
			dst = fmt.Appendf(dst, `\u%04x`, r)
		}
		text = text[size:]
	}
	return append(dst, '"')
}

// paths adds the dotted path of each value in an attribute that is no map. The
// attribute has been spelled, so its depth is within the limit.
func (d *decoder) paths(paths []string, prefix string, a attribute) []string {
	if !d.spend(len(prefix) + len(a.key)) {
		return paths
	}
	path := prefix + string(a.key)
	if a.number != kvlistValue {
		return append(paths, path)
	}
	d.members(a.bytes, func(member attribute) { paths = d.paths(paths, path+".", member) })
	return paths
}
