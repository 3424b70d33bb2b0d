package handler

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sluice/coerce"
	"sluice/offsets"
)

// findRefused answers the server's refusal of a batch. It finds, with dry runs,
// the messages that make something throw, and turns them into rejects. The rest
// then go under the same token, and every replay finds the same messages.
func (s *settler) findRefused(ctx context.Context, w *work, refusal *RefusedError) error {
	if w.records == nil {
		// The search needs the records behind its rows, and compaction may have
		// taken some since they were first read.
		w.result = nil
		return nil
	}
	block := w.result.Block
	search := refusalSearch{settler: s, block: block, reasons: map[recordID]string{}}
	for row := range block.Rows() {
		if row == 0 || originID(block.Origin(row)) != originID(block.Origin(row-1)) {
			search.firstRows = append(search.firstRows, row)
		}
	}
	messages := len(search.firstRows)
	search.firstRows = append(search.firstRows, block.Rows())
	if err := search.run(ctx, 0, messages); err != nil {
		return err
	}
	if len(search.reasons) == 0 {
		return s.haltBatch(ctx, w, offsets.HaltRefused, fmt.Sprintf(
			"was refused, and no message is to blame alone, so a view may have thrown: %v. The batch is still pending, and may have "+
				"landed in part. Mend the cause and start again, which repeats nothing. For other choices, run: sluice resolve", refusal.Err))
	}
	result := search.without(w.result, w.records)
	if s.Codec.OnBadValue() == coerce.OnBadHalt && w.batch.Lane != offsets.Redrive {
		halt := s.target.badValue(result.Rejects[len(w.result.Rejects)])
		halt.Batch = w.batch.ID
		return s.haltAttempt(ctx, w, halt)
	}
	w.result, w.lettersWritten = result, false
	return nil
}

// refusalSearch halves a block, by messages, until it has those that throw.
type refusalSearch struct {
	*settler
	block *coerce.Block
	// firstRows holds each message's first row, and then the number of rows.
	firstRows []int
	reasons   map[recordID]string
}

// run searches the messages from one index up to another.
func (r *refusalSearch) run(ctx context.Context, from, to int) error {
	if from == to {
		return nil
	}
	rows := make([]int, 0, r.firstRows[to]-r.firstRows[from])
	for row := r.firstRows[from]; row < r.firstRows[to]; row++ {
		rows = append(rows, row)
	}
	r.Observer.Alive()
	err := r.wait.Retry(ctx, func(ctx context.Context) error {
		_, err := r.Target.DryRun(ctx, r.target.table, r.block.Select(rows))
		return err
	})
	refusal, refused := errors.AsType[*RefusedError](err)
	switch {
	case !refused:
		return err
	case to-from > 1:
		middle := (from + to) / 2
		if err := r.run(ctx, from, middle); err != nil {
			return err
		}
		return r.run(ctx, middle, to)
	case refusal.Heavy:
		// That may pass, and a replay must find the same messages.
		return &AwayError{"clickhouse", refusal.Err}
	}
	r.reasons[originID(r.block.Origin(rows[0]))] = refusal.Error()
	return nil
}

// without returns a result in which the messages that were found are rejects.
func (r *refusalSearch) without(before *coerce.Result, records []coerce.Record) *coerce.Result {
	after := *before
	after.Rejects = slices.Clone(before.Rejects)
	var rows []int
	for row := range r.block.Rows() {
		if _, refused := r.reasons[originID(r.block.Origin(row))]; !refused {
			rows = append(rows, row)
		}
	}
	after.Block = r.block.Select(rows)
	for _, record := range records {
		if reason, refused := r.reasons[idOf(&record)]; refused {
			after.Rejects = append(after.Rejects, coerce.Reject{Record: record, Cause: coerce.Refused, Reason: reason})
		}
	}
	return &after
}
