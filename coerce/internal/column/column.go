// Package column turns values into the Native bytes of each ClickHouse type.
//
// A column takes a value only if the server will store it and give it back. Any
// column can be cut back to an earlier length, which is how a message that turns
// out to be bad leaves no trace.
package column

import (
	"sluice/coerce/internal/scan"
	"sluice/coerce/internal/value"
)

// Column is a growing sequence of values of one type.
type Column interface {
	// Append is called through Context.Put or Context.Try, which complete it.
	Append(v *value.Value, c *Context) Outcome
	// AppendZero adds the type's own default.
	AppendZero()
	// Copy adds some rows of a column from the same Maker.
	Copy(src Column, from, to int)
	// Len is the number of whole rows.
	Len() int
	// Truncate keeps the first rows, and drops any part of a row after them.
	Truncate(rows int)
	// Size is the bytes that the rows take, and those that the column holds on to.
	Size() (used, held int)
	// Prefix appends what a Native block has before the values.
	Prefix(dst []byte) []byte
	// Data appends the values. They share memory with the column.
	Data(dst [][]byte) [][]byte
}

// Scalar is a column whose values can be read one by one.
type Scalar interface {
	Column
	// At returns a value's Native bytes, or a String's without their length.
	At(row int) (value []byte, null bool)
}

// IsEmpty says that a row holds NULL, no text or no elements.
func IsEmpty(col Column, row int) bool {
	switch col := col.(type) {
	case interface{ Elements(row int) int }:
		return col.Elements(row) == 0
	case *nullable:
		return col.nulls[row] == 1 || IsEmpty(col.inner, row)
	case Scalar:
		cell, null := col.At(row)
		return null || len(cell) == 0 || (len(cell) == 2 && string(cell) == "{}")
	default:
		return false
	}
}

// Outcome is what came of appending a value.
type Outcome uint8

// The outcomes.
const (
	// Stored: a row was added.
	Stored Outcome = iota
	// Missing: the value stands for no value, and nothing was added.
	Missing
	// Wrong: the value is of the wrong kind, and nothing was added.
	Wrong
	// Clamped: the value is out of range, and the nearer border was added.
	Clamped
	// Failed: the message must be rejected, and part of a row may have been added.
	Failed
)

// Fault is the last bad value.
type Fault struct {
	Value      value.Value
	OutOfRange bool
	// Type is the type that did not take the value, and Hint a clause that may help.
	Type, Hint string
}

// String is the fault as a sentence without its full stop.
func (f *Fault) String() string {
	verdict := " is not a value of type "
	if f.OutOfRange {
		verdict = " is out of range for "
	}
	text := value.Describe(&f.Value) + verdict + f.Type
	if f.Hint != "" {
		text += ": " + f.Hint
	}
	return text
}

// Context is what the columns of one goroutine share.
type Context struct {
	Arena *value.Arena
	// Lenient says to store a zero or a border for a bad value, and count it as Replaced.
	Lenient bool
	// FirstRules keeps the readings of the first release where they were not plainly wrong.
	FirstRules bool
	// Spent is about the bytes that the message has added to columns. Most, unless it
	// is 0, is the bound on that.
	Spent, Most int
	// Noted says that Lost or Strays holds something for the caller to take away.
	Noted bool
	Lost  Losses
	// Strays names the first few members that matched no element of a tuple.
	Strays []string
	// Unknown counts the members that matched no element of a tuple.
	Unknown int
	Fault   Fault
	// cut says that a column left out fine digits, a time of day, or a member.
	cut     bool
	scratch []byte
}

// Settle completes an Append that did not give Stored. It returns Stored, Missing
// or Failed.
func (c *Context) Settle(col Column, o Outcome) Outcome {
	if o == Wrong {
		if inner := c.Arena.Extended(&c.Fault.Value); inner != nil {
			o = col.Append(inner, c)
		}
	}
	switch {
	case o != Wrong && o != Clamped:
		return o
	case !c.Lenient || c.Over():
		return Failed
	case o == Wrong:
		col.AppendZero()
	}
	c.Lose(Replaced)
	return Stored
}

// Put adds a row: the type's zero for a value that is nil or missing. If it is
// false, Fault says why, and the column must be truncated.
func (c *Context) Put(col Column, v *value.Value) bool {
	o := Missing
	if v != nil {
		o = col.Append(v, c)
	}
	return o == Stored || c.complete(col, v, o)
}

// complete is the rest of Put, after an Append that did not give Stored.
func (c *Context) complete(col Column, v *value.Value, o Outcome) bool {
	if o = c.Settle(col, o); o == Missing {
		col.AppendZero()
		if v != nil {
			c.NoteZero(col, v)
		}
	}
	return o != Failed
}

// Try adds a row if the column takes the value with nothing replaced, and else
// leaves the column as it was. If whole, it must leave nothing out either.
func (c *Context) Try(col Column, v *value.Value, whole bool) bool {
	rows, lenient, unknown, cut, lost, strays := col.Len(), c.Lenient, c.Unknown, c.cut, c.Lost, len(c.Strays)
	c.Lenient, c.cut = false, false
	ok := col.Append(v, c) == Stored && (!whole || !c.cut)
	if !ok {
		col.Truncate(rows)
		c.Unknown, c.cut, c.Lost, c.Strays = unknown, false, lost, c.Strays[:strays]
	}
	c.Lenient, c.cut = lenient, c.cut || cut
	return ok
}

// refuse is the outcome of a value that a type cannot take.
func (c *Context) refuse(v *value.Value, typ, hint string) Outcome {
	if v.Kind == value.Null || (v.IsText() && v.Text == "") {
		return Missing
	}
	c.Fault = Fault{Value: *v, Type: typ, Hint: hint}
	return Wrong
}

func (c *Context) clamped(v *value.Value, typ string) Outcome {
	c.Fault = Fault{Value: *v, OutOfRange: true, Type: typ}
	return Clamped
}

// open returns the array, object or null that some text holds, and else v.
func (c *Context) open(v *value.Value) *value.Value {
	if v.IsText() && v.Text != "" {
		if in := scan.Inside(c.Arena, v); in != nil && (in.Kind == value.Array || in.Kind == value.Null || in.IsObject()) {
			return in
		}
	}
	return v
}

// text spells a value as a String holds it. It is good until the next call. An array
// or an object is charged for.
func (c *Context) text(v *value.Value) (string, bool) {
	if v.Kind >= value.Number && v.Kind <= value.Label {
		c.noteMended(v)
		return v.Text, true
	}
	var ok bool
	if v.Kind == value.Array || v.IsObject() {
		if inner := c.Arena.Extended(v); inner != nil && !c.FirstRules {
			return c.text(inner)
		}
		if c.scratch, ok = c.roomFor(v, c.scratch); ok {
			c.scratch, ok = c.appendJSON(c.scratch, v)
		}
		return value.View(c.scratch), !c.Over() && c.Spend(len(c.scratch)) && ok
	}
	c.scratch, ok = value.AppendText(c.scratch[:0], v)
	return value.View(c.scratch), ok && v.Kind != value.Null
}
