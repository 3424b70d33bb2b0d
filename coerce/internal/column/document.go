package column

import (
	"crypto/sha256"
	"encoding/binary"
	"math"

	"sluice/coerce/internal/intern"
	"sluice/coerce/internal/scan"
	"sluice/coerce/internal/value"
)

// document is a JSON column. It goes as text, which the server parses, so it is
// first made into text that the server will neither refuse nor bend.
type document struct {
	String
	typ   string
	typed map[string]*typedPath

	out, path []byte
	// paths holds those seen in this value, each behind the number of its scope:
	// an object in an array has paths of its own.
	paths  intern.Table
	digest [sha256.Size]byte
	scopes uint32
	c      *Context
	// outcome is why writing has failed.
	outcome Outcome
}

func (d *document) Append(v *value.Value, c *Context) Outcome {
	if v = c.open(v); !v.IsObject() {
		return c.refuse(v, d.typ, "it is not an object")
	}
	d.paths.Reset()
	d.c, d.scopes, d.path, d.outcome = c, 0, d.path[:0], Stored
	out, ok := c.roomFor(v, d.out)
	if ok {
		out, ok = d.scope(out, v)
	}
	d.out = out
	if _, held := d.paths.Size(); held+cap(out)+cap(d.path) > keptScratch {
		d.out, d.path, d.paths = nil, nil, intern.Table{}
	}
	if c.Over() || !c.Spend(len(out)) {
		return Failed
	}
	if ok {
		d.Add(out)
		return Stored
	}
	if d.outcome == Stored {
		return c.refuse(v, d.typ, "it holds text that is not whole UTF-8")
	}
	return d.outcome
}

const scopeSize = 4

// scope writes the document itself, or an object in an array.
func (d *document) scope(dst []byte, v *value.Value) ([]byte, bool) {
	start := len(d.path)
	d.path = binary.LittleEndian.AppendUint32(d.path, d.scopes)
	d.scopes++
	dst, ok := d.object(dst, v, start, true)
	d.path = d.path[:start]
	return dst, ok
}

// object writes an object whose path is d.path from start on.
func (d *document) object(dst []byte, v *value.Value, start int, top bool) ([]byte, bool) {
	parent := len(d.path)
	return value.AppendMembers(dst, v, func(dst []byte, m *value.Value) ([]byte, bool) {
		if d.path = d.path[:parent]; !top {
			d.path = append(d.path, '.')
		}
		d.path = append(d.path, m.Key...)
		// The server, too, spells each path in full.
		if !d.c.Spend(len(d.path)-start) || !d.goesOn(dst) {
			return dst, false
		}
		d.c.noteName(m.Key)
		m = scan.Guess(d.c.Arena, m)
		var typed *typedPath
		if start == 0 {
			typed = d.typed[string(d.path[scopeSize:])]
		}
		if typed == nil && m.IsObject() {
			return d.object(dst, m, start, false)
		}
		if d.isRepeated(d.path[start:]) {
			d.outcome = d.c.refuse(v, d.typ, "it has the path "+value.Quote(string(d.path[start+scopeSize:]))+" twice")
			return dst, false
		}
		if typed != nil {
			return d.convert(dst, m, typed)
		}
		return d.value(dst, m)
	})
}

// isRepeated notes a path, and says that it was noted before. Of a long one, which
// may be the start of very many, it keeps only a digest.
func (d *document) isRepeated(path []byte) bool {
	const long = 256
	if len(path) > long {
		d.digest = sha256.Sum256(path)
		path = d.digest[:]
	}
	known := d.paths.Len()
	return int(d.paths.ID(path)) < known
}

// goesOn says that the message is within its limits, with the text so far.
func (d *document) goesOn(text []byte) bool { return !d.c.Over() && d.c.affords(len(text)) }

func (d *document) value(dst []byte, v *value.Value) ([]byte, bool) {
	switch v = scan.Guess(d.c.Arena, v); {
	case !d.goesOn(dst):
		return dst, false
	case v.IsObject():
		return d.scope(dst, v)
	case v.Kind == value.Array:
		return value.AppendMembers(dst, v, d.value)
	case (v.Kind == value.Number || v.Kind == value.Decimal) && !serverReads(v.Text):
		return value.AppendQuoted(dst, v.Text)
	default:
		return d.c.appendJSON(dst, v)
	}
}

// serverReads says that a number is one of 64 bits. The server refuses any other,
// so that is kept as a string.
func serverReads(number string) bool {
	var n numeral
	if n.parse(number); !isInteger(number) {
		return !math.IsInf(n.float(64), 0)
	}
	size, _, fits := n.scaled(0)
	if n.negative {
		return fits && !size.above(&wide{1 << 63})
	}
	return fits && !size.above(&wide{math.MaxUint64})
}

// typedPath is a path that has a type, and a column that converts to it.
type typedPath struct {
	Type
	col Column
}

// clear empties the column, and gives back the memory that a huge value took.
func (t *typedPath) clear() {
	t.col.Truncate(0)
	if _, held := t.col.Size(); held > keptScratch {
		t.col = t.Make()
	}
}

// convert writes the value of a typed path as its type holds it, so that the rules
// are those of a column of that type, not those of the server's reader.
func (d *document) convert(dst []byte, v *value.Value, typed *typedPath) ([]byte, bool) {
	defer typed.clear()
	if !d.c.Put(typed.col, v) {
		d.outcome = Failed
		return dst, false
	}
	if plain := spell(typed.col, 0, d.c); plain != nil {
		return d.c.appendJSON(dst, plain)
	}
	return d.value(dst, v)
}

// spell gives a row back in the form that the server's JSON reader takes best. It
// is nil for a type that has no one such form.
func spell(col Column, row int, c *Context) *value.Value {
	type speller interface {
		spell(row int, c *Context) *value.Value
	}
	if s, ok := col.(speller); ok {
		return s.spell(row, c)
	}
	return nil
}

func (d *document) spell(row int, c *Context) *value.Value {
	v := d.String.spell(row, c)
	v.Kind = value.Object
	return v
}

func (d *document) AppendZero() { d.Add([]byte("{}")) }

func (d *document) Prefix(dst []byte) []byte {
	const asText = 1
	return binary.LittleEndian.AppendUint64(dst, asText)
}
