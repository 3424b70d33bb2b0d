package handler

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"sluice/coerce"
	"sluice/dedup"
	"sluice/offsets"
)

// The steps here find out what became of earlier tries. They write nothing.

func (s *settler) listTries(ctx context.Context, w *work) error {
	at := s.register.Clock()
	open, err := s.witness().OpenTries(ctx)
	if err != nil {
		return err
	}
	running := slices.ContainsFunc(open.Tries, func(t Try) bool { return t.Batch == w.batch.ID })
	w.Note(dedup.Open{At: at, Running: running, Silent: open.Silent}, s.register.Clock())
	return nil
}

func (s *settler) readLogs(ctx context.Context, w *work, shards []int) error {
	if w.Logs == nil {
		w.Logs = map[int]dedup.Logged{}
	}
	began := s.Runtime.Now()
	for _, i := range shards {
		at := s.register.Clock()
		logged, err := s.witness().Logged(ctx, w.batch.Routing.Shards[i], &w.batch)
		if err != nil {
			return err
		}
		// Gauges from before the logs could miss a restart that the logs come after.
		logged.At, w.Gauges = at, nil
		w.Logs[i] = logged
	}
	took := s.since(began)
	w.LogsTake, w.logsTook = min(w.logsTook, took), took
	return nil
}

func (s *settler) countRows(ctx context.Context, w *work, shards []int) error {
	if w.Found == nil {
		w.Found = map[int]int{}
	}
	for _, i := range shards {
		tables, err := s.witness().Census(ctx, w.batch.Routing.Shards[i], &w.batch, false)
		if err != nil {
			return err
		}
		w.Found[i] = -1
		if len(tables) > 0 && tables[0].Exact {
			w.Found[i] = tables[0].Found
		}
	}
	return nil
}

// look takes out of the built rows those that the table has.
func (s *settler) look(ctx context.Context, w *work) (err error) {
	w.Unprovable, err = s.unprovable(ctx, w)
	if err != nil || w.Unprovable != "" {
		return err
	}
	origins, err := s.Target.Landed(ctx, s.target.table, &w.batch)
	if err != nil {
		return err
	}
	if w.found == nil {
		w.found = map[recordID]bool{}
	}
	landed := make(map[coerce.Origin]bool, len(origins))
	for _, o := range origins {
		landed[o], w.found[originID(o)] = true, true
	}
	if w.batch.MultiRow && slices.ContainsFunc(w.result.Rejects, func(r coerce.Reject) bool { return w.found[idOf(&r.Record)] }) {
		w.Unprovable = "a message of which some rows have landed is now rejected, so its other rows cannot be built"
		return nil
	}
	w.missing, w.Missing = make([]*coerce.Block, len(w.rows)), make([]int, len(w.rows))
	for i, block := range w.rows {
		w.missing[i] = selectRows(block, func(o coerce.Origin) bool { return !landed[o] })
		w.Missing[i] = w.missing[i].Rows()
	}
	return nil
}

// unprovable says why a row in the table may not stand for exactly one that was sent, or "".
func (s *settler) unprovable(ctx context.Context, w *work) (string, error) {
	block, why := w.result.Block, s.target.noEvidence(w.batch.MultiRow || w.result.MultiRow)
	if why != "" || !s.target.table.Transformed || block.Rows() == 0 {
		return why, nil
	}
	stored, err := s.Target.DryRun(ctx, s.target.table, block)
	if refusal, ok := errors.AsType[*RefusedError](err); ok {
		// The search goes first, and the look comes again after it.
		return "", cmp.Or(s.note(w, 0, shardTry{err: refusal}), offsets.ErrMoved)
	}
	sent := make(map[coerce.Origin]bool, block.Rows())
	for row := range block.Rows() {
		sent[block.Origin(row)] = true
	}
	for _, origin := range stored {
		if !sent[origin] {
			return "the transform multiplies rows, or changes their positions", err
		}
		delete(sent, origin)
	}
	return "", err
}

func selectRows(block *coerce.Block, keep func(coerce.Origin) bool) *coerce.Block {
	var rows []int
	for row := range block.Rows() {
		if keep(block.Origin(row)) {
			rows = append(rows, row)
		}
	}
	return block.Select(rows)
}
