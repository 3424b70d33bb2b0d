package handler

import (
	"context"
	"maps"
	"slices"

	"sluice/coerce"
	"sluice/dedup"
	"sluice/offsets"
)

func (s *settler) incarnation(key offsets.Key) uint32 { return s.state().Partition(key).Incarnation }

// writeLetters writes the attempt's rejects. A message that an earlier try has
// loaded, and this setup rejects, stays loaded.
func (s *settler) writeLetters(ctx context.Context, w *work) error {
	var letters []Letter
	for _, r := range w.result.Rejects {
		if !w.found[idOf(&r.Record)] {
			letters = append(letters, Letter{Reject: r, Incarnation: s.incarnation(keyOf(&r.Record)), Batch: w.batch.ID, Time: dedup.LetterTime(&w.batch)})
		}
	}
	err := s.putLetters(ctx, w, letters, dedup.WriteLetters)
	w.LettersWritten = err == nil
	return err
}

// putLetters writes letters, if that is still the next step once their insert is open.
func (s *settler) putLetters(ctx context.Context, w *work, letters []Letter, action dedup.Action) error {
	if len(letters) == 0 {
		return nil
	}
	passed := false
	err := s.DeadLetters.Write(ctx, s.fence(w, &passed, func(step dedup.Step) bool { return step.Action == action }), letters)
	if err != nil && passed {
		s.mayBeOpen(w)
	}
	return err
}

// eachLetter hands over the letters in a batch's ranges.
func (s *settler) eachLetter(ctx context.Context, b *offsets.Batch, each func(Letter)) error {
	for _, r := range b.Ranges() {
		err := s.DeadLetters.Read(ctx, r, s.incarnation(r.Key), func(l Letter) error {
			each(l)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// markLoaded marks the letters of records that have now been loaded after all,
// so that a redrive does not load them a second time.
func (s *settler) markLoaded(ctx context.Context, w *work) error {
	var open []Letter
	// A person may vouch for an attempt that has written nothing. The earlier attempts' rejects then stand.
	unwritten := w.batch.Attempt.Expected == nil
	err := s.eachLetter(ctx, &w.batch, func(l Letter) {
		rejected := dedup.Rejected(&w.batch, l.Batch, l.Time) || unwritten && l.Batch == w.batch.ID
		if l.LoadedBy == 0 && (w.LettersWritten || w.found[idOf(&l.Record)] || !rejected) {
			l.Record, l.LoadedBy = l.Record.Clone(), w.batch.ID
			open = append(open, l)
		}
	})
	// An attempt that had every record has loaded all that it did not reject, whatever compaction has taken since.
	hadAll := !w.LettersWritten && !unwritten && w.batch.Attempt.Expected.Counts.Records == w.batch.Records
	if err == nil && len(open) > 0 && !hadAll {
		var loaded map[recordID]bool
		loaded, err = s.loadedRecords(ctx, w)
		open = slices.DeleteFunc(open, func(l Letter) bool { return !loaded[idOf(&l.Record)] })
	}
	if err == nil {
		err = s.putLetters(ctx, w, open, dedup.MarkLetters)
	}
	w.Marked = err == nil
	return err
}

// loadedRecords names the records that gave rows. Where this worker did not write
// the attempt's letters, it names all that are still there, and the letters tell
// the rest. A letter whose record compaction has taken is all that is left of it.
func (s *settler) loadedRecords(ctx context.Context, w *work) (map[recordID]bool, error) {
	loaded := map[recordID]bool{}
	maps.Copy(loaded, w.found)
	if w.LettersWritten {
		for row := range w.result.Block.Rows() {
			loaded[originID(w.result.Block.Origin(row))] = true
		}
		return loaded, nil
	}
	err := s.reread(ctx, w)
	for i := range w.records {
		loaded[idOf(&w.records[i])] = true
	}
	return loaded, err
}

// readLetters fetches the records of a redrive's batch. Those that the batch has
// marked already are still its own.
func (s *settler) readLetters(ctx context.Context, w *work) ([]coerce.Record, error) {
	var records []coerce.Record
	err := s.eachLetter(ctx, &w.batch, func(l Letter) {
		if l.LoadedBy == 0 || l.LoadedBy == w.batch.ID {
			records = append(records, l.Record.Clone())
		}
	})
	return records, err
}
