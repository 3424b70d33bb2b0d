package handler

// width keeps a batch's blocks well under the window, where fewer rows achieve that.
type width struct {
	// limit bounds a batch's rows, or is 0.
	limit int
	// cutAt is the number of blocks at the last cut.
	cutAt int
	// futile says that a cut did not help: the rows are not in order of their
	// table partitions, and smaller batches would only make more parts.
	futile bool
}

// leastRows is as far as a batch is ever cut.
const leastRows = 1000

func (w *width) rows(most int) int {
	if w.limit == 0 {
		return most
	}
	return min(most, w.limit)
}

// learn takes the rows and blocks of a batch that was written.
func (w *width) learn(s *target, rows, blocks int) {
	safe := int(s.window / 4)
	switch {
	case w.futile || blocks == 0:
	case blocks <= safe/2:
		w.cutAt = 0
		if w.limit *= 2; w.limit >= s.Options.BatchRows {
			w.limit = 0
		}
	case blocks <= safe:
		w.cutAt = 0
	case w.cutAt > 0 && 4*blocks > 3*w.cutAt:
		w.limit, w.futile = 0, true
		s.Log.Warn("each batch spans so many table partitions that a crash could put it in doubt. To widen the window, run: sluice doctor --fix",
			"blocks", blocks, "window", s.window)
	default:
		w.limit, w.cutAt = max(leastRows, rows/2), blocks
	}
}
