package coerce

import (
	"math"

	"sluice/coerce/internal/declared"
	"sluice/coerce/internal/inflate"
	"sluice/coerce/internal/value"
)

// The limits of one row. Past them its message is rejected.
const (
	MaxDepth  = value.MaxDepth
	MaxValues = value.MaxValues
)

// Writer takes a message's rows from a Decoder:
//
//	w.BeginRow()
//	w.Key("id")
//	w.Int(7)
//	w.Key("tags")
//	err := w.BeginArray()
//	w.String(tag)
//	w.End()
//	err = w.EndRow()
//
// A decoder writes every field as what it is, and knows nothing of columns: the
// writer matches, converts and counts. Bytes are not copied, and must stay as they
// are until EndRow. The decoder returns at once any error that it gets here.
type Writer struct {
	arena value.Arena
	// open holds the row and the arrays and objects in it that have not ended.
	open []frame
	// tail is where the next value is linked in, and count is its parent's length.
	tail  **value.Value
	count int64
	key   string
	// named is what the row's names and labels count as, in values. They come from a
	// header or a schema, so the message's size does not bound them.
	named int
	spill value.Value
	sink  sink

	schemaID, schemaName string
	inflated             *inflate.Buffer
	mostInflated         int
	// declared is the type of the rows, or nil where no schema gives it.
	declared *declared.Type
	caution  string
}

// frame is an array or object that is being written.
type frame struct {
	node *value.Value
	// siblings is the count of its parent's members, itself included.
	siblings int64
}

// sink is where a writer's rows go.
type sink interface {
	// row takes an object, or nil for a row that has no fields by design.
	row(root *value.Value) error
	// jsonRows takes the rows that some JSON text holds.
	jsonRows(text []byte) error
}

// BeginRow starts a row, whose fields follow as in an object.
func (w *Writer) BeginRow() {
	w.arena.Reset()
	root := w.arena.New()
	root.Kind = value.Object
	w.open, w.tail, w.count, w.named = append(w.open[:0], frame{node: root}), &root.First, 0, 0
}

// EndRow ends a row, and hands it on.
func (w *Writer) EndRow() error {
	if err := w.Err(); err != nil {
		return err
	}
	root := w.open[0].node
	root.Int = w.count
	return w.sink.row(root)
}

// BareRow writes a whole row that has only the columns that sluice fills.
func (w *Writer) BareRow() error {
	w.arena.Reset()
	w.named = 0
	return w.sink.row(nil)
}

// JSONRows writes the whole rows that JSON text holds: an object, an array of
// objects, or several of those in a row.
func (w *Writer) JSONRows(text []byte) error { return w.sink.jsonRows(text) }

// Err is not nil once the row has more than MaxValues. A loop whose length the
// message's size does not bound must check it.
func (w *Writer) Err() error {
	if w.arena.Full() {
		return w.arena.Err()
	}
	return nil
}

// Keep returns a copy of b that is good until EndRow, for bytes in a buffer that
// the decoder uses again. It must be called after BeginRow.
func (w *Writer) Keep(b []byte) []byte { return w.arena.Keep(b) }

// Key names the next value of a row, an object or a map.
func (w *Writer) Key(name string) {
	w.key = name
	w.weigh(name)
}

func (w *Writer) weigh(name string) {
	if len(name) >= valueBytes {
		w.named += len(name) / valueBytes
	}
}

// values is what the row in hand counts as.
func (w *Writer) values() int { return w.arena.Used() + w.named }

// KeyBytes is Key. A map's key that is a number or a bool is given as its text.
func (w *Writer) KeyBytes(name []byte) { w.key = value.View(name) }

func (w *Writer) add(kind value.Kind) *value.Value {
	if w.arena.Full() {
		return &w.spill
	}
	v := w.arena.New()
	v.Kind, v.Key = kind, w.key
	*w.tail = v
	w.tail = &v.Next
	w.count++
	return v
}

// BeginArray starts an array, whose values follow until End.
func (w *Writer) BeginArray() error { return w.begin(value.Array) }

// BeginObject starts a record with named fields, which follow until End.
func (w *Writer) BeginObject() error { return w.begin(value.Object) }

// BeginMap is BeginObject for keys that are data. It is proposed as a Map.
func (w *Writer) BeginMap() error { return w.begin(value.Map) }

func (w *Writer) begin(kind value.Kind) error {
	if len(w.open) >= MaxDepth {
		return value.TooDeep()
	}
	v := w.add(kind)
	w.open, w.tail, w.count = append(w.open, frame{v, w.count}), &v.First, 0
	return w.Err()
}

// End ends an array, an object or a map.
func (w *Writer) End() {
	top := w.open[len(w.open)-1]
	top.node.Int = w.count
	w.open, w.tail, w.count = w.open[:len(w.open)-1], &top.node.Next, top.siblings
}

// Null writes a null.
func (w *Writer) Null() { w.add(value.Null) }

// Bool writes a bool.
func (w *Writer) Bool(b bool) {
	if v := w.add(value.Bool); b {
		v.Int = 1
	}
}

// Int writes an integer.
func (w *Writer) Int(n int64) { w.add(value.Int).Int = n }

// Uint writes an integer.
func (w *Writer) Uint(n uint64) {
	if n > math.MaxInt64 {
		w.add(value.Uint).Int = int64(n)
		return
	}
	w.Int(int64(n))
}

// Float32 writes a float. As text or as a decimal, it has its shortest digits.
func (w *Writer) Float32(f float32) { w.add(value.Float32).Int = int64(math.Float64bits(float64(f))) }

// Float64 writes a float.
func (w *Writer) Float64(f float64) { w.add(value.Float64).Int = int64(math.Float64bits(f)) }

// Decimal writes unscaled / 10^scale. Unscaled is big-endian, in two's complement.
func (w *Writer) Decimal(unscaled []byte, scale int) {
	w.arena.SetDecimal(w.add(value.Decimal), unscaled, scale)
}

// String writes text. A column of another type parses it: a number, a time, a
// UUID, or JSON for an array, a map or a tuple.
func (w *Writer) String(text []byte) { w.add(value.String).Text = value.View(text) }

// Cell writes text from a format that has no types. It is String, but it may also
// spell ['a'], (1,'b') or {'k':2} as ClickHouse does, and 42 is a number wherever
// the column leaves the choice. An empty cell is missing unless its column is text.
func (w *Writer) Cell(text []byte) { w.add(value.Cell).Text = value.View(text) }

// Bytes writes binary data: as it is into a String or FixedString, big-endian into
// a UUID or an IP address, and as base64 inside JSON text.
func (w *Writer) Bytes(b []byte) { w.add(value.Bytes).Text = value.View(b) }

// Enum writes a symbol: its label into text or an Enum, its number into a number.
func (w *Writer) Enum(label string, number int64) {
	v := w.add(value.Label)
	v.Text, v.Int = label, number
	w.weigh(label)
}

// Instant writes a point in time, since the epoch. Nanos may be of any size or sign.
func (w *Writer) Instant(seconds, nanos int64) { w.add(value.Instant).SetTime(seconds, nanos) }

// Date writes a day, counted from 1970-01-01.
func (w *Writer) Date(days int64) { w.add(value.Date).Int = days }

// TimeOfDay writes a time since midnight, or a span.
func (w *Writer) TimeOfDay(nanos int64) { w.add(value.Clock).Int = nanos }
