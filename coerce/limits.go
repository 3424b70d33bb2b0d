package coerce

import (
	"errors"

	"sluice/coerce/internal/value"
)

// The limits on what a message may become. Each is judged by the message alone,
// since a replay must agree with the first try.
const (
	// MaxHeaders is the most headers of one record, and what librdkafka can read.
	MaxHeaders = 100_000
	// headerBytes is what a header takes in memory, beside its name and its value.
	headerBytes = 48
	lostHeaders = "sluice_headers_lost"
)

// LostHeaders stands in a Record for headers that were too many to be read. Such a
// record is rejected, also when its dead letter is loaded again.
func LostHeaders() []Header { return []Header{{Key: []byte(lostHeaders), Value: []byte("true")}} }

// mostBytes is the most that one message may add to the columns.
func (o *Options) mostBytes() int { return 4 * max(o.MaxMessageBytes, defaultMessageBytes) }

// mostValues is the most values in all the rows of one message.
func (o *Options) mostValues() int { return max(o.MaxMessageBytes, defaultMessageBytes) }

// footprint is about the bytes that a record takes in memory.
func (r *Record) footprint() int { return r.Size() + headerBytes*len(r.Headers) }

// checkSize rejects a record that is too large to be read.
func (o *Options) checkSize(r *Record) error {
	if size := max(len(r.Value), len(r.Key)); size > o.MaxMessageBytes {
		return Rejectf(OverLimit, "the message has %d bytes, and SLUICE_MAX_MESSAGE_BYTES is %d", size, o.MaxMessageBytes)
	}
	return nil
}

// checkHeaders rejects a record whose headers are too many.
func (r *Record) checkHeaders() error {
	if len(r.Headers) > MaxHeaders || (len(r.Headers) == 1 && string(r.Headers[0].Key) == lostHeaders) {
		return Rejectf(OverLimit, "the record has more than %d headers, which is the limit", MaxHeaders)
	}
	return nil
}

// checkRows rejects a message that has these rows, and goes on.
func (w *worker) checkRows(rows int) error {
	if most := w.plan.mostBytes; rows*(w.plan.width+w.plan.copies*w.record.footprint()) > most {
		return Rejectf(OverLimit, "the message holds more than %d rows, which would take over %d bytes in this table; SLUICE_MAX_MESSAGE_BYTES raises that", rows, most)
	}
	return nil
}

// countValues adds to the values of the message in hand, and rejects it past their limit.
func (w *worker) countValues(n int) error {
	w.values += n
	if most := w.plan.codec.options.mostValues(); w.values > most {
		return Rejectf(OverLimit, "the message's rows hold more than %d values; SLUICE_MAX_MESSAGE_BYTES raises that", most)
	}
	return nil
}

// errNoRoom is the verdict on a message that may be within its limits, but is past
// the share of them that the worker was given.
var errNoRoom = errors.New("the message needs more room")

// overLimit explains why the context is Over.
func (w *worker) overLimit() error {
	switch most := w.plan.mostBytes; {
	case w.writer.arena.Full() && !w.helps:
		return w.writer.arena.Err()
	case w.context.Spent > most && !w.writer.arena.Full():
		return Rejectf(OverLimit, "the message would take more than %d bytes of columns in this table; SLUICE_MAX_MESSAGE_BYTES raises that", most)
	}
	return errNoRoom
}

// helperBytes is the most that a message may take on a helper. One that needs more
// is left to the main worker, so that only one such is in memory at a time.
const helperBytes = 4 << 20

func newHelper(p *plan) *worker {
	const valueSize = 64
	w := newWorker(p)
	w.helps, w.writer.arena.MostText, w.writer.arena.Reserved = true, helperBytes, value.MaxValues-helperBytes/valueSize
	return w
}
