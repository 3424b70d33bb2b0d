package handler

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"sluice/coerce"
	"sluice/offsets"
)

// lookAgain spaces the looks at something that another worker or the server is doing.
const lookAgain = 250 * time.Millisecond

// doubtError says that an attempt's tokens cannot be trusted.
type doubtError struct {
	reason string
	// unprovable, if set, says why the table's evidence is no use after all.
	unprovable string
}

func (e *doubtError) Error() string { return "in doubt: " + e.reason }

// answerDoubt moves a batch that is in doubt on to its next attempt, or halts.
func (s *settler) answerDoubt(ctx context.Context, w *work, doubt *doubtError) error {
	b := &w.batch
	if b.Lane != s.lane && !s.target.agrees(b.Attempt) {
		return errForeign
	}
	why := cmp.Or(doubt.unprovable, s.target.noEvidence(b.MultiRow))
	if why == "" && !b.Provable {
		why = "it could not when the batch was first sent"
	}
	// Where nothing was sent there is nothing to doubt, and the attempt only
	// needs new gauges and columns.
	if (why == "" || b.Attempt.Send != offsets.SendMissing) && w.untouched(b) {
		return s.nextAttempt(ctx, w, b.Attempt.Send, w.untouched)
	}
	send := offsets.SendAll
	switch {
	case b.Attempt.Send == offsets.SendLetters:
		return s.nextAttempt(ctx, w, offsets.SendLetters, nil)
	case s.target.table.Idempotent:
	case why == "":
		send = offsets.SendMissing
	case s.Options.OnDoubt != DoubtReplay:
		s.Observer.Doubt()
		return s.haltBatch(ctx, w, offsets.HaltDoubt, fmt.Sprintf(
			"may or may not be in table %s: %s. The table cannot show which rows it has: %s. The batch is still pending, and "+
				"nothing was skipped or repeated. To see the choices, run: sluice resolve", s.target.table.Name, doubt.reason, why))
	default:
		s.register.NoteError(fmt.Errorf("%s was replayed in doubt, so its rows may be there twice: %s", b, doubt.reason))
	}
	s.Observer.Doubt()
	s.Log.Warn("a batch is in doubt, and gets a new attempt", "batch", b.String(), "reason", doubt.reason, "send", string(send))
	w.replayed = true
	return s.nextAttempt(ctx, w, send, nil)
}

// nextAttempt swaps in an attempt under this worker's table and settings, if
// the stored batch still meets the condition. It returns errOvertaken, whoever won.
func (s *settler) nextAttempt(ctx context.Context, w *work, send offsets.Send, condition func(*offsets.Batch) bool) error {
	gauges, err := s.target.probe(ctx)
	if err != nil {
		return err
	}
	if w.batch.Lane != s.lane && !s.target.agrees(w.batch.Attempt) {
		return errForeign
	}
	number := w.batch.Attempt.Number + 1
	err = s.register.Update(ctx, func(state *offsets.State) error {
		b, err := w.stored(state)
		if err != nil {
			return err
		}
		if condition != nil && !condition(b) {
			return errOvertaken
		}
		if b.Attempt.Worker == "" {
			b.Routing = s.target.table.Routing // A person chose to send it anew.
		}
		b.Provable = b.Provable && s.target.noEvidence(b.MultiRow) == ""
		b.Attempt = s.target.newAttempt(number, send, gauges)
		return nil
	})
	if err := unless(err, errOvertaken); err != nil {
		return err
	}
	if b := s.state().Batch(w.batch.ID); b != nil && b.Attempt.Number == number && b.Attempt.Worker == s.register.Worker {
		parts := w.batch.Parts
		w.enter(*b, s.Runtime.Now())
		w.batch.Parts, w.own = parts, true // takeUp compares them with the stored ones.
	}
	return errOvertaken
}

// outstanding returns the rows and rejects that the attempt has to write.
func (s *settler) outstanding(ctx context.Context, w *work) (*coerce.Block, []coerce.Reject, error) {
	block, rejects := w.result.Block, w.result.Rejects
	if w.batch.Attempt.Number == 0 {
		return block, rejects, nil
	}
	if err := s.waitOutEarlier(ctx, w); err != nil {
		return nil, nil, err
	}
	if w.batch.Attempt.Send != offsets.SendMissing {
		return block, rejects, nil
	}
	if err := s.checkEvidence(ctx, w); err != nil {
		return nil, nil, err
	}
	origins, err := s.Target.Landed(ctx, s.target.table, &w.batch)
	if err != nil {
		return nil, nil, err
	}
	return w.missing(origins)
}

// waitOutEarlier returns once no insert of an earlier attempt can still land.
//
// The deadline is counted from when this worker saw the attempt. The attempt's
// own time would not do: its swap may have passed a whole deadline after that.
func (s *settler) waitOutEarlier(ctx context.Context, w *work) error {
	evidence := w.batch.Attempt.Send == offsets.SendMissing
	for {
		if _, _, err := s.stillPending(ctx, w); err != nil {
			return err
		}
		passed := s.since(w.seen) >= w.batch.Deadline
		if passed || !evidence {
			running, err := s.Target.Running(ctx)
			// With no evidence to spoil, a replica that is down need not be asked.
			if err != nil && (evidence || !passed || !is[*AwayError](err)) {
				return err
			}
			if !slices.ContainsFunc(running, func(t Try) bool { return t.Batch == w.batch.ID && t.Attempt < w.batch.Attempt.Number }) {
				return nil
			}
		}
		s.Observer.Alive()
		if err := s.Runtime.Sleep(ctx, max(lookAgain, w.batch.Deadline/8)); err != nil {
			return err
		}
	}
}

// checkEvidence checks that a row in the table stands for exactly one that was sent.
func (s *settler) checkEvidence(ctx context.Context, w *work) error {
	why := s.target.noEvidence(w.batch.MultiRow || w.result.MultiRow)
	if block := w.result.Block; why == "" && s.target.table.Transformed && block.Rows() > 0 {
		block.Stamp(uint64(w.batch.ID), w.batch.PlannedAt)
		stored, err := s.Target.DryRun(ctx, s.target.table, block)
		if err != nil {
			return err
		}
		sent := make(map[coerce.Origin]bool, block.Rows())
		for row := range block.Rows() {
			sent[block.Origin(row)] = true
		}
		for _, origin := range stored {
			if !sent[origin] {
				why = "the transform multiplies rows, or changes their positions"
			}
			delete(sent, origin)
		}
	}
	if why != "" {
		return &doubtError{reason: "an earlier attempt's outcome is not known", unprovable: why}
	}
	return nil
}

// missing takes out of the attempt's rows and rejects what the table has.
func (w *work) missing(origins []coerce.Origin) (*coerce.Block, []coerce.Reject, error) {
	landed := make(map[coerce.Origin]bool, len(origins))
	w.found = map[recordID]bool{}
	for _, o := range origins {
		landed[o], w.found[originID(o)] = true, true
	}
	var rows []int
	for row := range w.result.Block.Rows() {
		if !landed[w.result.Block.Origin(row)] {
			rows = append(rows, row)
		}
	}
	// A message that an earlier setup took, and this one rejects, stays taken.
	rejects := slices.DeleteFunc(slices.Clone(w.result.Rejects), func(r coerce.Reject) bool { return w.found[idOf(&r.Record)] })
	if len(rejects) < len(w.result.Rejects) && w.batch.MultiRow {
		return nil, nil, &doubtError{
			reason:     "the table or the settings now reject a message of which some rows have landed",
			unprovable: "the message's other rows can no longer be built",
		}
	}
	return w.result.Block.Select(rows), rejects, nil
}
