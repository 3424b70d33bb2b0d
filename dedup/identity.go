// Package dedup gives a batch its identity and its tokens, and gives each step
// in settling it: see Next.
//
// The package does no I/O and reads no clock. Its hashes are stored, in states
// and in the server's windows, so no release may change them.
package dedup

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"sluice/coerce"
	"sluice/offsets"
)

// hasher frames each value, so that no two lists of values give the same bytes.
type hasher []byte

func (h *hasher) number(values ...uint64) {
	for _, v := range values {
		*h = binary.LittleEndian.AppendUint64(*h, v)
	}
}

func (h *hasher) text(values ...string) {
	for _, v := range values {
		h.number(uint64(len(v)))
		*h = append(*h, v...)
	}
}

// BatchID hashes the pipeline, the target, the lane with its generation, and
// the ranges with their topics' ids. It is never 0, which stands for no batch.
// A repair numbers its batches instead.
func BatchID(s *offsets.State, lane string, generation uint64, parts []offsets.Part) offsets.BatchID {
	if lane == s.Repair().Lane && lane != "" {
		return s.NextRepairBatch()
	}
	var h hasher
	h.text(s.Pipeline, s.Source.Target, lane)
	h.number(generation)
	for _, part := range parts {
		topicID := ""
		if p := s.Partition(part.Key); p != nil {
			topicID = p.TopicID
		}
		h.text(part.Topic, topicID)
		h.number(uint64(part.Partition), uint64(part.Start), uint64(part.End))
	}
	return offsets.BatchID(max(1, xxhash.Sum64(h)))
}

// Token is the insert_deduplication_token of an attempt's insert on one shard.
func Token(batch offsets.BatchID, attempt int, shardID string) string {
	return fmt.Sprintf("sluice-%d-%d-%016x", batch, attempt, xxhash.Sum64String(shardID))
}

// ReceiptMark tells the receipts of one shard in one plan from all others. A pipeline
// that was restored can plan the same batch again, and a person who trusts a
// token anew sets its earlier receipts aside.
func ReceiptMark(b *offsets.Batch, shardID string) uint64 {
	gauge, _ := Find(b.Attempt.Gauges, shardID)
	var h hasher
	h.text(shardID)
	h.number(uint64(b.PlannedAt.UnixMilli()), uint64(gauge.Now.UnixMilli()))
	return xxhash.Sum64(h)
}

// SwapToken is the token of the swap that writes seq over the write id after.
// All who race for that seq use the same one, so the first writer wins.
func SwapToken(pipeline string, after, seq uint64) string {
	return fmt.Sprintf("sluice-swap-%016x-%016x-%d", xxhash.Sum64String(pipeline), after, seq)
}

// Placement hashes what decides a row's table partition or rejection: the
// codec's fingerprint, the server's share, and the columns that are sent. A
// row's shard rests on those and on the routing, which the batch records.
//
// A token covers one table partition. If a replay put a row in another one, or
// rejected it, the row would be repeated or lost.
func Placement(codec, table string, columns []coerce.Column) uint64 {
	var h hasher
	h.text(codec, table)
	for _, c := range columns {
		h.text(c.Name, c.Type, c.Zone, fmt.Sprint(c.HasDefault))
	}
	return xxhash.Sum64(h)
}

// LetterTime is the time that an attempt's dead letters bear.
func LetterTime(b *offsets.Batch) time.Time {
	if b.Attempt.Number == 0 {
		return b.PlannedAt
	}
	return b.Attempt.StartedAt
}

// Rejected reports whether a dead letter, of that batch and time, may be of the batch's attempt.
func Rejected(b *offsets.Batch, batch offsets.BatchID, at time.Time) bool {
	return batch == b.ID && (at.UnixMilli() == LetterTime(b).UnixMilli() || LettersUnclear(b) && at.UnixMilli() == b.PlannedAt.UnixMilli())
}

// LettersUnclear reports whether the attempt's dead letters cannot be told from an earlier
// one's. The workers that keep no definitions give them all the plan's time.
func LettersUnclear(b *offsets.Batch) bool {
	return b.Attempt.Number > 0 && !slices.ContainsFunc(b.Attempt.Gauges, func(g offsets.Gauge) bool { return len(g.Definitions) > 0 })
}
