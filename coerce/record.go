// Package coerce turns message bytes into ClickHouse's Native column bytes.
//
// A row's values depend on its message alone, so a replay agrees with the first
// try. A value that does not fit its column is never stored without a word. The
// package does no I/O and reads no clock.
package coerce

import "bytes"

// Record is one Kafka record. Whoever is handed one may use its slices only
// until the call returns.
type Record struct {
	Topic     string
	Partition int32
	Offset    int64
	// TimestampMs is -1 when the record has no timestamp.
	TimestampMs   int64
	TimestampType TimestampType
	// Key is nil when there is none, and Value is nil for a tombstone.
	Key, Value []byte
	Headers    []Header
}

// Header is one of a record's headers. A key may repeat.
type Header struct {
	Key, Value []byte
}

// TimestampType says who set a record's timestamp.
type TimestampType int8

// The types of timestamp, numbered as librdkafka numbers them.
const (
	NoTimestamp TimestampType = iota
	CreateTime
	LogAppendTime
)

// Size is the number of bytes that count towards a batch's bound.
func (r *Record) Size() int {
	n := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += len(h.Key) + len(h.Value)
	}
	return n
}

// Clone returns a record that owns its bytes.
func (r *Record) Clone() Record {
	out := *r
	out.Key, out.Value, out.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), nil
	for _, h := range r.Headers {
		out.Headers = append(out.Headers, Header{bytes.Clone(h.Key), bytes.Clone(h.Value)})
	}
	return out
}

// Origin is the identity of a row: its record, and its index in the message.
type Origin struct {
	Topic     string
	Partition int32
	Offset    int64
	Row       uint32
}

// Reject is a message that gave no rows because something in it was bad. It
// owns its bytes.
type Reject struct {
	Record Record
	Cause  Cause
	// Column is empty when the message as a whole was bad.
	Column string
	// Reason is one sentence for a person. It may quote the start of the value.
	Reason string
}

// Cause is the kind of a reject. Its few values label a metric.
type Cause string

// The causes of a reject.
const (
	// Malformed: the message does not parse.
	Malformed Cause = "malformed"
	// NoMatch: no field matches any column.
	NoMatch Cause = "no_match"
	// BadValue: a value is of the wrong kind, or does not parse.
	BadValue Cause = "bad_value"
	// OutOfRange: a value is too large, small or long for its column.
	OutOfRange Cause = "out_of_range"
	// OverLimit: the message is past a limit of size or nesting.
	OverLimit Cause = "over_limit"
	// Refused: the transform or a constraint threw on the message.
	Refused Cause = "refused"
	// SetAside: a person chose to dead-letter the message's batch.
	SetAside Cause = "set_aside"
)

// Column is a column that messages may fill.
type Column struct {
	Name string
	// Type is spelled as system.columns spells it.
	Type string
	// HasDefault says that the server computes a value where a field is missing.
	HasDefault bool
	// Zone is the server's time zone, for a time type that names none.
	Zone string
	// Default is, for a column that is to be made, an expression of SQL, or empty.
	Default string
	Role    Role
	// Rules are those of the pipeline that loads the table.
	Rules Rules
}

// Role is a column's part in a table that keeps the last row of each key.
type Role uint8

// The roles.
const (
	NoRole Role = iota
	KeyRole
	VersionRole
)

// Rules says which defaults a pipeline began with. Its stored rows rest on them.
type Rules uint8

// The rules. UnstatedRules reads values by the current ones, and orders rows by offset.
const (
	UnstatedRules Rules = iota
	FirstRules
	CurrentRules
)
