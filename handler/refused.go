package handler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"sluice/coerce"
	"sluice/handler/internal/blame"
	"sluice/handler/internal/outage"
	"sluice/offsets"
)

// findRefused answers the server's refusal of some shards' rows. It finds, with dry
// runs, the messages that make something throw, and turns them into rejects. The
// rest then go under the same token.
func (s *settler) findRefused(ctx context.Context, w *work, shards []int) error {
	if w.records == nil {
		// The search needs the records behind its rows, and compaction may have
		// taken some since they were first read.
		w.forgetRows()
		return nil
	}
	s.Log.Warn("the server refused a batch, so its messages are searched for the cause", "batch", w.batch.String(), "error", w.Refusal)
	search := refusalSearch{settler: s, work: w, reasons: map[recordID]string{}}
	var err error
	for i := 0; i < len(shards) && err == nil; i++ {
		err = search.run(ctx, w.rows[shards[i]])
	}
	if unless(err, blame.ErrBound) != nil {
		return err
	}
	s.Log.Info("the search is over", "batch", w.batch.String(), "refused", len(search.reasons), "queries", search.queries, "whole", err == nil)
	if len(search.reasons) == 0 {
		return s.halt(ctx, w, &offsets.Halt{Kind: offsets.HaltRefused, Keys: w.batch.Keys(), Message: fmt.Sprintf(
			"%s was refused, and no message is to blame alone, so a view may have thrown: %s. The batch is still pending, and may have "+
				"landed in part. Mend the cause and start again. For other choices, run: sluice resolve", &w.batch, w.Refusal)})
	}
	result := search.without()
	if s.Codec.Halts("") && w.batch.Lane != offsets.Redrive {
		return s.halt(ctx, w, s.target.badValue(result.Rejects[len(w.result.Rejects)]))
	}
	w.Searched = err != nil
	if !w.Searched {
		w.Refusal = ""
	}
	return w.take(result)
}

// refusalSearch collects the messages that the server refuses, with its reasons.
type refusalSearch struct {
	*settler
	work    *work
	reasons map[recordID]string
	queries int
}

// run searches one block: for all that break a constraint at once, and then for each that throws.
func (r *refusalSearch) run(ctx context.Context, block *coerce.Block) error {
	if checker, ok := r.Target.(Checker); ok {
		r.queries++
		breaking, err := checker.Breaking(ctx, r.target.table, block)
		if err != nil && !is[*RefusedError](err) {
			return err
		}
		for _, row := range slices.Sorted(maps.Keys(breaking)) {
			r.reasons[originID(block.Origin(row))] = breaking[row]
		}
		block = selectRows(block, r.passes)
	}
	// firstRows holds each message's first row, and then the number of rows.
	var firstRows, rows []int
	for row := range block.Rows() {
		if row == 0 || originID(block.Origin(row)) != originID(block.Origin(row-1)) {
			firstRows = append(firstRows, row)
		}
		rows = append(rows, row)
	}
	firstRows = append(firstRows, block.Rows())
	found, err := blame.Search(len(firstRows)-1, func(from, to int) (string, error) {
		return r.test(ctx, block.Select(rows[firstRows[from]:firstRows[to]]), to-from == 1)
	})
	for message, reason := range found {
		r.reasons[originID(block.Origin(firstRows[message]))] = reason
	}
	return err
}

// test makes a dry run, and returns the server's reason if that refuses it.
func (r *refusalSearch) test(ctx context.Context, block *coerce.Block, alone bool) (string, error) {
	const reportEvery = 500
	r.Observer.Alive()
	r.queries++
	if r.queries%reportEvery == 0 {
		r.Log.Info("still searching for the messages that the server refuses", "queries", r.queries, "most", blame.MaxQueries)
	}
	if err := r.keepLease(ctx, r.work); err != nil {
		return "", err
	}
	_, err := outage.Value(ctx, r.wait, func(ctx context.Context) ([]coerce.Origin, error) { return r.Target.DryRun(ctx, r.target.table, block) })
	refusal, refused := errors.AsType[*RefusedError](err)
	switch {
	case !refused:
		return "", err
	case refusal.Heavy && alone:
		// That may pass, and is no fault of the message.
		return "", r.note(r.work, 0, shardTry{err: refusal})
	}
	return refusal.Error(), nil
}

func (r *refusalSearch) passes(o coerce.Origin) bool { return r.reasons[originID(o)] == "" }

// without returns the work's result with the messages that were found as rejects.
func (r *refusalSearch) without() *coerce.Result {
	after := *r.work.result
	after.Block, after.Rejects = selectRows(after.Block, r.passes), slices.Clone(after.Rejects)
	for _, record := range r.work.records {
		if reason := r.reasons[idOf(&record)]; reason != "" {
			after.Rejects = append(after.Rejects, coerce.Reject{Record: record, Cause: coerce.Refused, Reason: reason})
		}
	}
	return &after
}
