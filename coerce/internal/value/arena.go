package value

import "fmt"

// The limits of one row.
const (
	MaxDepth  = 128
	MaxValues = 1 << 20
)

// LimitError says that a row is past a limit.
type LimitError string

func (e LimitError) Error() string { return string(e) }

// TooDeep is the error of a row that nests deeper than MaxDepth.
func TooDeep() error {
	return LimitError(fmt.Sprintf("the message nests more than %d levels deep", MaxDepth))
}

// TooMany is the error of a row that holds more than MaxValues.
func TooMany() error {
	return LimitError(fmt.Sprintf("a row holds more than %d values", MaxValues))
}

const (
	firstChunk = 8
	chunkSize  = 1024
	keptChunks = 64
	keptBytes  = 4 << 20
)

// Arena owns the values and the text of one row. Its zero value is ready.
type Arena struct {
	// MostText, unless 0, is the number of bytes past which it is Full. Reserved is a
	// number of values that count as taken from the start.
	MostText, Reserved int

	free   []Value
	chunks [][]Value
	next   int // the chunk after the one that free is in
	handed int // the values in the chunks before next
	bytes  []byte
	text   int // the bytes that Room has given
}

// New returns a null.
func (a *Arena) New() *Value {
	if len(a.free) == 0 {
		a.refill()
	}
	v := &a.free[0]
	a.free = a.free[1:]
	*v = Value{}
	return v
}

func (a *Arena) refill() {
	if a.next == len(a.chunks) {
		a.chunks = append(a.chunks, make([]Value, min(max(a.handed, firstChunk), chunkSize)))
	}
	a.free = a.chunks[a.next]
	a.handed += len(a.free)
	a.next++
}

// Used is the number of values since Reset.
func (a *Arena) Used() int { return a.handed - len(a.free) - a.Reserved }

// Full says that the row holds more than MaxValues, or MostText. The arena still
// gives what it is asked for, so a loop that may repeat its input must check.
func (a *Arena) Full() bool { return a.handed-len(a.free) > MaxValues }

// Expect says whether n more values fit. If not, the arena is Full at once.
func (a *Arena) Expect(n int) bool {
	if a.handed-len(a.free)+n > MaxValues {
		a.handed += n
	}
	return !a.Full()
}

// Charge counts what another arena has given as if this one had.
func (a *Arena) Charge(other *Arena) { a.handed, a.text = a.handed+other.Used(), a.text+other.text }

// Err names the limit that a Full arena has passed.
func (a *Arena) Err() error {
	if a.MostText > 0 && a.text > a.MostText {
		return LimitError(fmt.Sprintf("reading a row takes more than %d bytes of text; SLUICE_MAX_MESSAGE_BYTES raises that", a.MostText))
	}
	return TooMany()
}

// Room returns n bytes, of any content, that are the caller's until Reset.
func (a *Arena) Room(n int) []byte {
	a.text += n
	if a.text > a.MostText && a.MostText > 0 {
		a.handed += MaxValues
	}
	if cap(a.bytes)-len(a.bytes) < n {
		// The earlier buffers stay in use, so small pieces do not go on doubling them.
		size := max(2*cap(a.bytes), n, 256)
		if n <= keptBytes/4 {
			size = min(size, keptBytes)
		}
		a.bytes = make([]byte, 0, size)
	}
	at := len(a.bytes)
	a.bytes = a.bytes[:at+n]
	return a.bytes[at : at+n : at+n]
}

// Return gives back the last n bytes of the last Room.
func (a *Arena) Return(n int) { a.bytes, a.text = a.bytes[:len(a.bytes)-n], a.text-n }

// Copy returns a value that equals v and has no next one.
func (a *Arena) Copy(v *Value) *Value {
	out := a.New()
	*out = *v
	out.Next = nil
	return out
}

// Text returns a new value of a kind that has only text.
func (a *Arena) Text(kind Kind, text string) *Value {
	v := a.New()
	v.Kind, v.Text = kind, text
	return v
}

// List adds members to an array or an object.
type List struct {
	*Value
	last *Value
}

// List starts an empty array or object.
func (a *Arena) List(kind Kind) List { return List{Value: a.Text(kind, "")} }

// Add links in a member, which must be in no other list.
func (l *List) Add(member *Value) {
	if l.last == nil {
		l.First = member
	} else {
		l.last.Next = member
	}
	l.last = member
	l.Int++
}

// Keep returns a copy of b that is good until Reset.
func (a *Arena) Keep(b []byte) []byte {
	out := a.Room(len(b))
	copy(out, b)
	return out
}

// Reset ends the life of all values and text.
func (a *Arena) Reset() {
	a.free, a.next, a.handed, a.bytes, a.text = nil, 0, a.Reserved, a.bytes[:0], 0
}

// Mark is a point in an arena's use.
type Mark struct {
	free                      []Value
	next, handed, bytes, text int
}

// Mark returns the present point.
func (a *Arena) Mark() Mark { return Mark{a.free, a.next, a.handed, len(a.bytes), a.text} }

// Rewind ends the life of the values and the text that came after a mark.
func (a *Arena) Rewind(m Mark) {
	// A buffer that is newer than the mark holds nothing from before it.
	a.free, a.next, a.handed, a.bytes, a.text = m.free, m.next, m.handed, a.bytes[:min(m.bytes, len(a.bytes))], m.text
}

// Large says that a huge row has made the arena grow.
func (a *Arena) Large() bool { return len(a.chunks) > keptChunks || cap(a.bytes) > keptBytes }

// Trim is Reset, and gives back the memory that a huge row took.
func (a *Arena) Trim() {
	a.Reset()
	if a.Large() {
		// A stray pointer to one value must not keep all that it is linked to.
		for _, chunk := range a.chunks {
			clear(chunk)
		}
		a.chunks, a.bytes = nil, nil
	}
}
