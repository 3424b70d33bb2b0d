package kafka

import (
	"fmt"
	"time"

	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"sluice/coerce"
	"sluice/handler"
	"sluice/infra/kafka/internal/native"
	"sluice/offsets"
)

// poll delivers what has been fetched, within the limit. It may return early with
// nothing. An error comes alone, after all the records that precede it.
func (f *fetcher) poll(limit handler.Limit) ([]handler.Run, []handler.GoneError, error) {
	f.runs, f.gone = f.runs[:0], f.gone[:0]
	if f.used == len(f.taken.Records) {
		began := time.Now()
		f.source.Take(&f.taken, limit.Wait)
		if len(f.taken.Records) == 0 {
			f.dry += time.Since(began)
		}
		f.used = 0
	}
	for f.used < len(f.taken.Records) && limit.Records > 0 && limit.Bytes > 0 {
		r, code := &f.taken.Records[f.used], f.taken.Notes[f.used].Code
		c := f.cursors[offsets.Key{Topic: r.Topic, Partition: r.Partition}]
		switch {
		case code == native.Stale || c == nil && r.Topic != "" || code == rd.ErrNoError && r.Offset < c.Offset:
			f.used++
		case code == rd.ErrNoError:
			f.run(c, &limit)
		case code == rd.ErrPartitionEOF:
			f.used++
			f.end(c, r.Offset)
		case len(f.runs) > 0 || len(f.gone) > 0:
			return f.runs, f.gone, nil
		default:
			if err := f.trouble(c, r, code); err != nil {
				return nil, nil, err
			}
		}
	}
	return f.runs, f.gone, nil
}

// run delivers the next record, and those of its partition and epoch that follow it.
func (f *fetcher) run(c *cursor, limit *handler.Limit) {
	records, notes := f.taken.Records, f.taken.Notes
	first := f.used
	for ; f.used < len(records) && limit.Records > 0 && limit.Bytes > 0; f.used++ {
		r := &records[f.used]
		if notes[f.used].Code != rd.ErrNoError || r.Partition != c.Partition || r.Offset < c.Offset || r.Topic != records[first].Topic ||
			notes[f.used].Epoch != notes[first].Epoch {
			break
		}
		c.Offset = r.Offset + 1
		limit.Records--
		limit.Bytes -= r.Size()
	}
	c.Epoch, c.suspect, c.fedAt, c.atEnd = notes[f.used-1].Epoch, false, f.dry, false
	f.runs = append(f.runs, handler.Run{Position: c.Position, Records: records[first:f.used:f.used]})
}

// end delivers the news that a partition has nothing more for now.
func (f *fetcher) end(c *cursor, offset int64) {
	if offset > c.Offset {
		// The last record's epoch will not do. The markers after it may be of a later
		// one, and the broker would then take this position for a truncated one.
		c.Offset, c.Epoch = offset, offsets.NoEpoch
		if at := f.consumed([]offsets.Key{c.Key}); len(at) == 1 && int64(at[0].Offset) == offset {
			c.Epoch = epochOf(at[0].LeaderEpoch)
		}
	}
	c.suspect, c.atEnd = false, true
	f.runs = append(f.runs, handler.Run{Position: c.Position})
}

// consumed returns how far librdkafka has handed partitions over, markers included.
func (f *fetcher) consumed(keys []offsets.Key) []rd.TopicPartition {
	// It fails only on a closed client, and then knows of no position.
	at, _ := f.consumer.Position(partitionsOf(keys))
	return at
}

// isUndeliverable reports whether an error stands for messages that cannot be
// read. After some of these, librdkafka goes on with the next message.
func isUndeliverable(code rd.ErrorCode) bool {
	switch code {
	case rd.ErrBadMsg, rd.ErrBadCompression, rd.ErrNotImplemented, rd.ErrCritSysResource,
		rd.ErrInvalidMsg, rd.ErrMsgSizeTooLarge, rd.ErrUnsupportedCompressionType:
		return true
	default:
		return false
	}
}

// trouble deals with the next event, which is an error. c is nil where it is about no partition.
func (f *fetcher) trouble(c *cursor, event *coerce.Record, code rd.ErrorCode) error {
	where, text := "a partition", string(event.Value)
	if c != nil {
		where = c.String()
	}
	if isUndeliverable(code) {
		if code == rd.ErrBadCompression {
			text += " (a zstd batch also fails if it unpacks to near SLUICE_RDKAFKA_RECEIVE_MESSAGE_MAX_BYTES, 100 MB by default)"
		}
		// The event is left in place, so that no later poll passes it.
		return fmt.Errorf("%s holds a message that cannot be read: %s. Nothing was skipped. "+
			"If it fails again, the broker's log is damaged: elect another replica, or pass the message with sluice reset", where, text)
	}
	f.used++
	if code == rd.ErrAutoOffsetReset && c != nil {
		return f.lost(c, event.Offset, truncationIn(event.Value))
	}
	return explainReply(rd.NewError(code, text, false), fmt.Sprintf("fetching %s: %s", where, text))
}

// lost deals with a report that a position is not in the log. Such a report is
// not outdated by a new position, and may be about one past the cursor. So it is
// believed only when it is repeated, after a new start from the cursor.
func (f *fetcher) lost(c *cursor, offset int64, cut *truncation) error {
	current := offset == c.Offset
	if cut != nil {
		current = cut.checked == offsets.Mark{Epoch: c.Epoch, End: c.Offset}
	}
	if !c.suspect || !current {
		err := f.start([]handler.Position{c.Position})
		if err == nil {
			f.cursors[c.Key].suspect = true
		}
		return err
	}
	f.gone = append(f.gone, handler.GoneError{Key: c.Key, Offset: c.Offset, Diverged: cut != nil})
	return f.stop([]offsets.Key{c.Key})
}
