package handler

import (
	"context"
	"maps"

	"sluice/coerce"
	"sluice/offsets"
)

func (s *settler) incarnation(key offsets.Key) uint32 { return s.state().Partition(key).Incarnation }

// lettersFence keeps letters from being written for an attempt that is over.
func (s *settler) lettersFence(w *work) Fence {
	return w.fence(func(ctx context.Context) error {
		_, _, err := s.stillPending(ctx, w)
		return err
	})
}

func (s *settler) writeLetters(ctx context.Context, w *work, rejects []coerce.Reject) error {
	letters := make([]Letter, len(rejects))
	for i, r := range rejects {
		letters[i] = Letter{Reject: r, Incarnation: s.incarnation(keyOf(&r.Record)), Batch: w.batch.ID, Time: w.batch.PlannedAt}
	}
	return s.DeadLetters.Write(ctx, s.lettersFence(w), letters)
}

// markLoaded marks the letters of records that have now been loaded after all,
// so that a redrive does not load them a second time. There can be such letters
// only from an earlier attempt, or an earlier batch of the same offsets.
func (s *settler) markLoaded(ctx context.Context, w *work) error {
	stored := s.state().Batch(w.batch.ID)
	if stored == nil {
		return errOver
	}
	if w.batch.Attempt.Number == 0 && !stored.Reload {
		return nil
	}
	// Only a record that gave rows counts, now or in an earlier attempt. A letter
	// whose record compaction has taken since is all that is left of it, and stays.
	block := w.result.Block
	loaded := make(map[recordID]bool, block.Rows())
	maps.Copy(loaded, w.found)
	for row := range block.Rows() {
		loaded[originID(block.Origin(row))] = true
	}
	var marked []Letter
	for _, r := range w.batch.Ranges() {
		err := s.DeadLetters.Read(ctx, r, s.incarnation(r.Key), func(l Letter) error {
			if l.LoadedBy == 0 && loaded[idOf(&l.Record)] {
				l.Record, l.LoadedBy = l.Record.Clone(), w.batch.ID
				marked = append(marked, l)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if len(marked) == 0 {
		return nil
	}
	return s.DeadLetters.Write(ctx, s.lettersFence(w), marked)
}

// readLetters fetches the records of a redrive's batch. Those that the batch has
// marked already are still its own.
func (s *settler) readLetters(ctx context.Context, w *work) ([]coerce.Record, error) {
	var records []coerce.Record
	for _, r := range w.batch.Ranges() {
		err := s.DeadLetters.Read(ctx, r, s.incarnation(r.Key), func(l Letter) error {
			if l.LoadedBy == 0 || l.LoadedBy == w.batch.ID {
				records = append(records, l.Record.Clone())
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return records, nil
}
