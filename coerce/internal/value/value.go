// Package value holds a row's values between a format and the columns.
//
// A value keeps all that its message said: no number passes through a float, and
// no text is read as a time, until a column asks for that.
package value

import (
	"math"
	"strconv"
	"unsafe"
)

// Kind says what a value is, and so which of its fields are set.
type Kind uint8

// The kinds.
const (
	Null    Kind = iota
	Bool         // Int is 0 or 1
	Int          // Int; Text may spell it
	Uint         // Int holds the bits of a number above the greatest int64
	Float32      // Int holds the bits of the float64 that equals it
	Float64      // Int holds the bits
	Number       // Text, in JSON's grammar
	Decimal      // Text, with as many digits after the point as its scale
	String       // Text
	Cell         // Text, which may spell a value of any kind
	Bytes        // Text, which is binary
	Label        // Text is an enum's label, and Int its number
	Instant      // Int seconds and Nanos since the epoch
	Wall         // as Instant, but as a clock in an unknown zone shows it
	Date         // Int days since the epoch
	Clock        // Int nanoseconds since midnight, or of a span
	Array        // First and Len; Text is its JSON, if it came as that
	Object       // as Array, and each member has a Key
	Map          // an Object whose keys are data
	Broken       // Text says why no column can take it
)

// Hint is what a value's source says of it, beyond its kind.
type Hint uint8

// The hints.
const (
	NoHint Hint = iota
	// Absent: a Null that only keeps the place of a field which is not there.
	Absent
	// Mended: a String that has U+FFFD for a part of a character.
	Mended
	// LittleEndian: Bytes that are the bits of a number, the lowest first.
	LittleEndian
	// Undeclared: an Int that Debezium wrote without a schema. If it is a time, it has
	// no zone, and counts days, milliseconds or microseconds.
	Undeclared
	// UndeclaredFine is Undeclared from a database that also has nanoseconds.
	UndeclaredFine
	// Unchanged: Broken, in place of a large value that an update left alone.
	Unchanged
)

// Value is one node of a tree. It is good until its Arena is reset.
type Value struct {
	Kind Kind
	// Places, if a Number has any, says that it is Int divided by ten so many times.
	Places uint8
	Hint   Hint
	// Branch is the number of a union's branch that holds the value, from 1, or else 0.
	Branch uint8
	Nanos  int32
	// Int is also the number of an array's or an object's members.
	Int  int64
	Text string
	// Key is the value's name in its object.
	Key string
	// First is the first member, and Next the one after this.
	First, Next *Value
}

// Len is the number of an array's or an object's members.
func (v *Value) Len() int { return int(v.Int) }

// IsObject says that the value has named members.
func (v *Value) IsObject() bool { return v.Kind == Object || v.Kind == Map }

// IsText says that the value is text, in which another value may be spelled.
func (v *Value) IsText() bool { return v.Kind == String || v.Kind == Cell }

// Get returns the first member of that name, or nil. The receiver may be nil.
func (v *Value) Get(key string) *Value {
	if v == nil || !v.IsObject() {
		return nil
	}
	for m := v.First; m != nil; m = m.Next {
		if m.Key == key {
			return m
		}
	}
	return nil
}

// View returns b as a string without a copy. It is good while b is unchanged.
func View(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Raw returns the bytes of s without a copy. They must not be changed.
func Raw(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// Float is the number in a Float32 or a Float64.
func (v *Value) Float() float64 { return math.Float64frombits(uint64(v.Int)) }

// Equal says that two values are the same, whatever their keys.
func Equal(a, b *Value) bool {
	if a.Kind != b.Kind || a.Int != b.Int || a.Nanos != b.Nanos {
		return false
	}
	if a.First == nil {
		return a.Text == b.Text
	}
	for a, b = a.First, b.First; a != nil; a, b = a.Next, b.Next {
		if a.Key != b.Key || !Equal(a, b) {
			return false
		}
	}
	return true
}

// quoted is how many bytes of a value a person is shown.
const quoted = 60

// Quote spells the start of some text for a person, on one line.
func Quote(s string) string {
	if len(s) > quoted {
		return strconv.Quote(s[:quoted]) + "…"
	}
	return strconv.Quote(s)
}

// SetTime sets Int and Nanos, which it brings into [0, 1e9).
func (v *Value) SetTime(seconds, nanos int64) {
	// Far past any column's range, and far from overflow.
	const far = 1 << 55
	seconds = min(max(seconds, -far), far) + nanos/1e9
	if nanos %= 1e9; nanos < 0 {
		seconds, nanos = seconds-1, nanos+1e9
	}
	v.Int, v.Nanos = seconds, int32(nanos)
}
