package coerce

import (
	"errors"
	"time"
)

// BadValueMode says what a bad value does.
type BadValueMode string

// The modes. To this package OnBadHalt is OnBadReject: the caller halts.
const (
	OnBadReject  BadValueMode = "reject"
	OnBadDefault BadValueMode = "default"
	OnBadHalt    BadValueMode = "halt"
)

// Options are the settings that hold for every format.
type Options struct {
	OnBadValue BadValueMode `envconfig:"ON_BAD_VALUE" default:"reject" oneof:"reject,default,halt" desc:"What a bad value does: dead-letter its message, store the type's zero or nearer border, or halt."`
}

// Codec is a format with its options. It is safe for concurrent use.
type Codec struct {
	format  Format
	options Options
}

// NewCodec checks the options and binds them to a format.
func NewCodec(format Format, options Options) (*Codec, error) {
	return &Codec{format, options}, nil
}

// OnBadValue is the codec's mode.
func (c *Codec) OnBadValue() BadValueMode { return c.options.OnBadValue }

// Fingerprint spells everything, beside the columns, that decides which rows and
// rejects a message gives. It is the same from one run and release to the next
// unless those change, and the same for OnBadReject and OnBadHalt.
func (c *Codec) Fingerprint() string { return "" }

// Fills picks, from a table's columns, those that are sent. Its error names each
// column that cannot be filled, and each option that names no column.
func (c *Codec) Fills(table []Column) ([]Column, error) { return table, nil }

// NewBuilder returns a builder for columns that Fills gave, or some of them. It
// is cheap: buffers grow with use.
func (c *Codec) NewBuilder(columns []Column) (*Builder, error) { return nil, errors.ErrUnsupported }

// Propose returns columns that would hold the fields of some sample records, in
// the order of their first appearance. Messages that do not parse are left out, and
// so are the columns that sluice fills. Its error is as that of Builder.Add.
func (c *Codec) Propose(records []Record) ([]Column, error) { return nil, errors.ErrUnsupported }

// Builder collects the rows of one batch. One goroutine uses it at a time.
type Builder struct{}

// Add decodes records, on several cores when there are enough of them. A message
// is loaded whole or rejected whole, and rows keep the order of their records.
//
// An error is no fault of any message: a schema could not be fetched, say. It
// wraps the cause, and the builder must be Reset.
func (b *Builder) Add(records []Record) error { return errors.ErrUnsupported }

// Rows is the number of rows so far.
func (b *Builder) Rows() int { return 0 }

// Size is the number of bytes that the rows and rejects so far take.
func (b *Builder) Size() int { return 0 }

// Result returns what the records became. It is good until the next Add or Reset.
func (b *Builder) Result() Result { return Result{} }

// Reset empties the builder and keeps its buffers.
func (b *Builder) Reset() {}

// Result is what some records became.
type Result struct {
	Block   *Block
	Rejects []Reject
	// Empty counts the messages that held no row, such as tombstones.
	Empty int
	// MultiRow says that some message held several rows.
	MultiRow bool
	// UnknownFields counts the fields that matched no column.
	UnknownFields int
	// Changed counts, by column, the values that OnBadDefault replaced.
	Changed map[string]int
	// NewColumns are the columns to add before these records are decoded again.
	// It is empty unless the options ask for that, and respects their cap.
	NewColumns []Column
}

// Block is rows, column by column. Stamp aside, it is safe for concurrent use.
type Block struct{}

// Rows is the number of rows.
func (b *Block) Rows() int { return 0 }

// Origin tells where a row came from.
func (b *Block) Origin(row int) Origin { return Origin{} }

// Select returns a block of these rows, which must ascend. It has b's stamp.
func (b *Block) Select(rows []int) *Block { return b }

// Stamp fills _batch and _batch_time, which are known only once the batch is planned.
func (b *Block) Stamp(batch uint64, planned time.Time) {}

// Cells gives access to the values of a column of scalars, to route by.
func (b *Block) Cells(column string) (Cells, error) { return Cells{}, errors.ErrUnsupported }

// Cells reads one column's values.
type Cells struct {
	// Type is the column's type without Nullable and LowCardinality.
	Type string
	// At returns a value's Native bytes, or a String's without their length.
	At func(row int) (value []byte, null bool)
}

// Native returns the columns as they go on the wire, in the builder's order.
func (b *Block) Native() []NativeColumn { return nil }

// NativeColumn is one column of a Native block.
type NativeColumn struct {
	Column
	// WireType is the type of Data. It depends on the Column alone, and is its
	// Type, or one that the server's CAST turns into that with no loss.
	WireType string
	// Data, joined, is the column's serialization prefix and then its values.
	Data [][]byte
	// Missing, joined, has one byte for each row: 1 where the server must compute
	// the default. It is nil unless HasDefault.
	Missing [][]byte
}
