package handler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"sluice/coerce"
	"sluice/dedup"
	"sluice/handler/internal/intake"
	"sluice/offsets"
)

// recordID is the identity of a record.
type recordID struct {
	offsets.Key
	offset int64
}

func idOf(r *coerce.Record) recordID { return recordID{keyOf(r), r.Offset} }

func originID(o coerce.Origin) recordID {
	return recordID{offsets.Key{Topic: o.Topic, Partition: o.Partition}, o.Offset}
}

// rebuild decodes a pending batch's records under its attempt's columns. A record
// that the attempt has rejected once stays rejected: a try without it may hold the
// token, and would swallow its rows.
func (s *settler) rebuild(ctx context.Context, w *work) error {
	if err := s.reread(ctx, w); err != nil {
		return err
	}
	if int64(len(w.records)) != w.batch.Records && !w.Searched {
		w.Refusal = "" // What the server refused may be gone.
	}
	began := s.Runtime.Now()
	rejected, found := map[recordID]coerce.Reject{}, map[recordID]bool{}
	err := s.eachLetter(ctx, &w.batch, func(l Letter) {
		// What a person sets aside is opened again, since the rows behind a mark may be gone.
		if l.LoadedBy == w.batch.ID && w.batch.Attempt.Send != offsets.SendLetters {
			found[idOf(&l.Record)] = true
		} else if l.LoadedBy == 0 && dedup.Rejected(&w.batch, l.Batch, l.Time) && (l.Cause == coerce.Refused || !dedup.LettersUnclear(&w.batch)) {
			rejected[idOf(&l.Record)] = coerce.Reject{Cause: l.Cause, Column: l.Column, Reason: l.Reason}
		}
	})
	if err != nil {
		return err
	}
	var records []coerce.Record
	var rejects []coerce.Reject
	for _, r := range w.records {
		reject, ok := rejected[idOf(&r)]
		if w.batch.Attempt.Send == offsets.SendLetters {
			reject, ok = coerce.Reject{Cause: coerce.SetAside, Reason: "its batch was halted, and a person set it aside: the table may hold its rows too"}, true
		}
		if ok {
			reject.Record = r
			rejects = append(rejects, reject)
		} else {
			records = append(records, r)
		}
	}
	result, err := s.decode(ctx, s.target.named(w.batch.Attempt.Columns), records)
	if err != nil {
		return err
	}
	if err := s.completeRebuilt(ctx, w, &result); err != nil {
		return err
	}
	result.Rejects = append(result.Rejects, rejects...)
	w.found, w.phases.Decode = found, s.since(began)
	return w.take(&result)
}

// take makes a result the one that the attempt writes: for a first try, a replay
// and a search for refused messages alike.
func (w *work) take(result *coerce.Result) error {
	b := &w.batch
	result.Block.Stamp(uint64(b.ID), b.PlannedAt)
	rows, err := b.Routing.Split(result.Block)
	if err != nil {
		return fmt.Errorf("routing %s: %w", b, err)
	}
	expected := &offsets.Expected{Rows: make([]int, len(rows)), Counts: offsets.Counts{
		Records: b.Records, Bytes: b.Bytes, Rows: int64(result.Block.Rows()), Rejected: int64(len(result.Rejects)),
		Empty: int64(result.Empty - len(result.Filtered)), Filtered: int64(len(result.Filtered)),
	}}
	if w.records != nil {
		expected.Counts.Records = int64(len(w.records))
	}
	for i, block := range rows {
		expected.Rows[i] = block.Rows()
	}
	w.result, w.rows, w.Built, w.LettersWritten, w.Announced = result, rows, expected, false, expected.Equal(b.Attempt.Expected)
	w.outdate()
	return nil
}

// decode decodes all of a planned batch's records.
func (s *settler) decode(ctx context.Context, columns []coerce.Column, records []coerce.Record) (coerce.Result, error) {
	builder, err := s.newBuilder(columns)
	if err != nil {
		return coerce.Result{}, err
	}
	// A column's offsets have 32 bits.
	taken, err := intake.Fill(ctx, builder, records, coerce.Bound{Rows: math.MaxInt, Bytes: math.MaxInt32})
	if err != nil {
		return coerce.Result{}, err
	}
	if taken < len(records) {
		return coerce.Result{}, misconfigured("under this table and these settings, a pending batch gives over 2 GiB of rows. Finish it with those that it was planned under")
	}
	result := builder.Result()
	return result, intake.Account(&result, int64(len(records)))
}

// reread fetches a pending batch's records, unless work has them.
func (s *settler) reread(ctx context.Context, w *work) error {
	if w.records != nil {
		return nil
	}
	read, began := s.readKafka, s.Runtime.Now()
	if w.batch.Lane == offsets.Redrive {
		read = s.readLetters
	}
	records, err := read(ctx, w)
	if err != nil {
		return err
	}
	// Partitions arrive interleaved by chance. One order makes every replay send
	// the same block.
	slices.SortStableFunc(records, func(a, b coerce.Record) int { return keyOf(&a).Compare(keyOf(&b)) })
	w.records, w.phases.Read = append([]coerce.Record{}, records...), s.since(began)
	return nil
}

func (s *settler) readKafka(ctx context.Context, w *work) ([]coerce.Record, error) {
	b := &w.batch
	// A log that ends inside a range would be waited on for ever.
	keys, err := s.topics.checkTopics(ctx, b.Lane, b.Keys())
	if err != nil {
		return nil, err
	}
	if err := s.topics.checkBounds(ctx, b.Lane, keys); err != nil {
		return nil, err
	}
	var records []coerce.Record
	found := map[offsets.Key]offsets.Part{}
	err = s.Kafka.Read(ctx, b.Ranges(), func(run []coerce.Record) error {
		for i := range run {
			records = append(records, run[i].Clone())
			part := found[keyOf(&run[i])]
			part.Records, part.TimestampMs = part.Records+1, max(0, run[i].TimestampMs)
			found[keyOf(&run[i])] = part
		}
		return nil
	})
	if gone, ok := errors.AsType[*GoneError](err); ok {
		return nil, cmp.Or[error](s.topics.checkLogs(ctx, b.Lane, keys), &AwayError{"kafka", gone})
	}
	if err != nil {
		return nil, err
	}
	// Only now does the check show that the records are of the log that the batch was planned on.
	whole, err := s.topics.wholeLogs(ctx, b.Lane, b.Keys())
	if err != nil {
		return nil, err
	}
	for _, part := range b.Parts {
		if err := s.checkPart(ctx, w, part, found[part.Key], whole[part.Key]); err != nil {
			return nil, err
		}
	}
	return records, nil
}

// checkPart halts if a range does not hold the records that it was planned with. Only
// compaction, or a person, may have taken some away: in a log that is whole, nothing else can.
func (s *settler) checkPart(ctx context.Context, w *work, part, found offsets.Part, whole bool) error {
	sign := fmt.Sprintf("%s held %d records when it was planned, and now holds %d", part.Interval, part.Records, found.Records)
	switch {
	case found.Records < part.Records && (part.Trimmed || whole && part.Epoch != offsets.NoEpoch):
		return nil
	case found.Records < part.Records:
		compacted, err := s.Kafka.Compacted(ctx, part.Topic)
		if err != nil || compacted {
			return err
		}
	case found.Records > part.Records:
	case part.Records == 0 || part.TimestampMs == 0 || found.TimestampMs == part.TimestampMs:
		return nil
	default:
		sign = fmt.Sprintf("the last record of %s has another timestamp than when it was planned", part.Interval)
	}
	return s.halt(ctx, w, truncated([]offsets.Key{part.Key}, sign))
}
