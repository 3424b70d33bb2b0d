package coerce

import "errors"

// The limits on what a message may become. Each is judged by the message alone,
// since a replay must agree with the first try.
const (
	// MaxHeaders is the most headers of one record, and what librdkafka can read.
	MaxHeaders = 100_000
	// headerBytes is what a header takes in memory, beside its name and its value.
	headerBytes = 48
	lostHeaders = "sluice_headers_lost"
	// The limits of a key that is decoded, and of a message on a helper.
	smallBytes  = 4 << 20
	smallValues = 1 << 16
	// valueBytes of text count as one value, where a message spells it once and has it read
	// many times.
	valueBytes = 32
	// outsizedBytes of columns from one message are not kept room for.
	outsizedBytes = 24 << 20
)

// LostHeaders stands in a Record for headers that were too many to be read. Such a
// record is rejected, also when its dead letter is loaded again.
func LostHeaders() []Header { return []Header{{Key: []byte(lostHeaders), Value: []byte("true")}} }

// mostBytes is the most that one message may add to the columns.
func (o *Options) mostBytes() int { return 4 * max(o.MaxMessageBytes, defaultMessageBytes) }

// mostValues is the most values in all the rows of one message.
// Of all limits it takes longest to reach: up to 2 s of CPU at the default, on an AMD EPYC,
// where most others take under 1 s.
func (o *Options) mostValues() int { return max(o.MaxMessageBytes, defaultMessageBytes) }

// footprint is about the bytes that a record takes in memory.
func (r *Record) footprint() int { return r.Size() + headerBytes*len(r.Headers) }

func (o *Options) tooLarge(r *Record) error {
	return Rejectf(OverLimit, "the message has %d bytes, and SLUICE_MAX_MESSAGE_BYTES is %d", max(len(r.Value), len(r.Key)), o.MaxMessageBytes)
}

// checkHeaders rejects a record whose headers are too many.
func (r *Record) checkHeaders() error {
	if len(r.Headers) > MaxHeaders || (len(r.Headers) == 1 && string(r.Headers[0].Key) == lostHeaders) {
		return Rejectf(OverLimit, "the record has more than %d headers, which is the limit", MaxHeaders)
	}
	return nil
}

// copies says how many columns read each part of a record again for every row.
type copies struct{ value, key, headers int }

func (c *copies) add(s source) {
	switch s {
	case fromContent:
		c.value++
	case fromKey:
		c.key++
	case fromHeaders, fromHeaderNames, fromHeaderValues:
		c.headers++
	default:
	}
}

// checkRows rejects a message that has these rows, and goes on.
func (w *worker) checkRows(rows int) error {
	r, c := w.record, &w.plan.copies
	copied := c.value*len(r.Value) + c.key*len(r.Key)
	if c.headers > 0 {
		copied += c.headers * (r.footprint() - len(r.Value) - len(r.Key))
	}
	if most := w.plan.mostBytes; rows*(w.plan.width+copied) > most {
		return Rejectf(OverLimit, "the message holds more than %d rows, which would take over %d bytes in this table; SLUICE_MAX_MESSAGE_BYTES raises that", rows, most)
	}
	return nil
}

// countValues adds to the values of the message in hand, and rejects it past their limit.
func (w *worker) countValues(n int) error {
	w.values += n
	if most := w.plan.codec.options.mostValues(); w.values > most {
		return Rejectf(OverLimit, "the message's rows hold more than %d values, with one for each %d bytes of a name or text that they repeat; "+
			"SLUICE_MAX_MESSAGE_BYTES raises that", most, valueBytes)
	}
	return nil
}

// affordsSearch counts as values a search through so many bytes of a schema that came
// in the message. Once it is false, countValues rejects the message.
func (w *worker) affordsSearch(bytes int) bool {
	w.values += 1 + 2*bytes/valueBytes
	return w.values <= w.plan.codec.options.mostValues()
}

// errNoRoom is the verdict on a message that may be within its limits, but is past
// the share of them that the worker was given.
var errNoRoom = errors.New("the message needs more room")

// overLimit explains why the context is Over.
func (w *worker) overLimit() error {
	switch most := w.plan.mostBytes; {
	case w.writer.arena.Full():
		return w.writer.arena.Err()
	case w.context.Spent > most:
		return Rejectf(OverLimit, "the message would take more than %d bytes of columns in this table; SLUICE_MAX_MESSAGE_BYTES raises that", most)
	}
	return errNoRoom
}

// newHelper returns a worker that leaves any but small messages to the main one, so
// that only one huge message is in memory at a time.
func newHelper(p *plan) *worker {
	w := newWorker(p)
	w.helps = true
	w.writer.confine()
	return w
}
