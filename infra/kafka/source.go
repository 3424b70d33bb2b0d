package kafka

import (
	"slices"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"sluice/coerce"
)

// delivery is messages and partitions' events, in librdkafka's order. An event
// has a code in its note, and its text for a value.
type delivery struct {
	records []coerce.Record
	notes   []note
}

type note struct {
	// epoch is the leader epoch of a message.
	epoch int32
	code  rd.ErrorCode
}

// codeStale marks what was fetched from a position that has since been left.
const codeStale = rd.ErrOutdated

func (d *delivery) resize(n int) {
	d.records = slices.Grow(d.records[:0], n)[:n]
	d.notes = slices.Grow(d.notes[:0], n)[:n]
}

// milliseconds rounds a wait up, and keeps it from meaning for ever.
func milliseconds(wait time.Duration) int {
	return int((min(max(wait, 0), time.Minute) + time.Millisecond - 1).Milliseconds())
}
