package native

import (
	"slices"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"sluice/coerce"
)

// Delivery is messages and partitions' events, in librdkafka's order. An event
// has a code in its note, and its text for a value.
type Delivery struct {
	Records []coerce.Record
	Notes   []Note
}

// Note is what librdkafka says of a message or an event.
type Note struct {
	// Epoch is the leader epoch of a message.
	Epoch int32
	Code  rd.ErrorCode
}

// Stale marks what was fetched from a position that has since been left.
const Stale = rd.ErrOutdated

func (d *Delivery) resize(n int) {
	d.Records = slices.Grow(d.Records[:0], n)[:n]
	d.Notes = slices.Grow(d.Notes[:0], n)[:n]
}

// milliseconds rounds a wait up, and keeps it from meaning for ever.
func milliseconds(wait time.Duration) int {
	return int((min(max(wait, 0), time.Minute) + time.Millisecond - 1).Milliseconds())
}
