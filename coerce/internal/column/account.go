package column

import (
	"slices"
	"strings"

	"sluice/coerce/internal/value"
	"sluice/coerce/internal/when"
)

// Loss is a way in which a stored value differs from what its message said.
type Loss uint8

// The losses.
const (
	// Replaced: a zero or a border stands for a bad value.
	Replaced Loss = iota
	// CutDigits: the type is too coarse for some digits.
	CutDigits
	// NullToZero: the type has no NULL.
	NullToZero
	// Mended: U+FFFD stands for a part of a character.
	Mended
	losses
)

// Losses counts values by their Loss.
type Losses [losses]int

// Add adds other's counts.
func (l *Losses) Add(other *Losses) {
	for i, n := range other {
		l[i] += n
	}
}

// Lose counts a loss in the value that is being stored.
func (c *Context) Lose(l Loss) {
	c.Lost[l]++
	c.Noted = true
}

func (c *Context) noteStray(name string) {
	const most = 8
	if len(c.Strays) < most {
		c.Strays, c.Noted = append(c.Strays, name), true
	}
}

func (c *Context) noteMended(v *value.Value) {
	if v.Hint == value.Mended {
		c.Lose(Mended)
	}
}

// noteName counts a member's name that was cut, which has no hint of its own.
func (c *Context) noteName(name string) {
	const mark = "\ufffd"
	if strings.IndexByte(name, mark[0]) >= 0 && strings.Contains(name, mark) {
		c.Lose(Mended)
	}
}

// NoteZero counts the zero that a column has just been given for v, if v says that
// there is no value and the column cannot.
func (c *Context) NoteZero(col Column, v *value.Value) {
	if (v.Kind == value.Null && v.Hint != value.Absent) || (when.IsZeroDate(v.Text) && !IsEmpty(col, col.Len()-1)) {
		c.Lose(NullToZero)
	}
}

// EntryBytes is about what a value takes in a dictionary, beside its own bytes.
// Every value is charged that, since a verdict must not rest on earlier messages.
const EntryBytes = 32

// Spend charges the message for bytes that are about to be added. If it is false
// they must not be, and the outcome is Failed.
func (c *Context) Spend(bytes int) bool {
	c.Spent += bytes
	return c.Spent <= c.Most || c.Most == 0
}

// Over says that the message has spent too much, or has filled the arena.
func (c *Context) Over() bool { return (c.Spent > c.Most && c.Most > 0) || c.Arena.Full() }

// appendJSON is value.AppendJSON within what the message may still spend. A name
// that a schema spells once may stand in the text a million times.
func (c *Context) appendJSON(dst []byte, v *value.Value) (out []byte, ok bool) {
	if v.First != nil && v.Text == "" {
		out, ok = value.AppendMembers(dst, v, c.appendJSON)
	} else {
		c.noteMended(v)
		out, ok = value.AppendJSON(dst, v)
	}
	return out, ok && c.affords(len(out))
}

// affords says that text which is being written is not yet too long. It will be in
// memory twice, until its column has a copy.
func (c *Context) affords(bytes int) bool {
	return c.Spent+2*bytes <= c.Most || c.Most == 0 || c.Spend(2*bytes)
}

// roomFor returns an empty buffer for the JSON of v. A long text is refused before
// it is written, or else written without leaving many shorter buffers behind.
func (c *Context) roomFor(v *value.Value, buffer []byte) (room []byte, ok bool) {
	least := len(v.Text)
	if least == 0 {
		least = leastText(v)
	}
	if !c.affords(least) {
		return buffer[:0], false
	}
	return slices.Grow(buffer[:0], least+least/8), true
}

// leastText is a lower bound on the length of a tree's JSON.
func leastText(v *value.Value) (n int) {
	for m := v.First; m != nil; m = m.Next {
		if v.Kind != value.Array {
			n += len(m.Key)
		}
		switch {
		case m.First != nil:
			n += leastText(m)
		case m.Kind >= value.Number && m.Kind <= value.Label:
			n += len(m.Text)
		}
	}
	return n
}

// keptScratch is the most that is kept of a buffer that one value has needed.
const keptScratch = 256 << 10

// Trim gives back the memory that a huge value took.
func (c *Context) Trim() {
	c.Fault = Fault{}
	if cap(c.scratch) > keptScratch {
		c.scratch = nil
	}
}

// WithMode returns a column that is lenient or not, whatever its context is.
func WithMode(col Column, lenient bool) Column { return moded{col, lenient} }

type moded struct {
	Column
	lenient bool
}

func (m moded) Append(v *value.Value, c *Context) Outcome {
	others := c.Lenient
	c.Lenient = m.lenient
	o := c.Settle(m.Column, m.Column.Append(v, c))
	c.Lenient = others
	return o
}
