package handler

import (
	"context"
	"fmt"
	"slices"

	"sluice/handler/internal/outage"
	"sluice/offsets"
)

// decideBatch applies a person's decision on a halted batch. A replay is left to
// the next worker, which has the settings to send it with.
func (r *resolver) decideBatch(ctx context.Context, t Trouble, req ResolveRequest) (treatment, error) {
	var gauges []offsets.Gauge
	var err error
	if req.Remedy == TrustToken {
		gauges, err = r.target.probe(ctx)
	}
	return func(state *offsets.State) (Change, error) {
		lane, b := state.Lane(t.Lane), state.Batch(t.halt.Batch)
		if b == nil || lane.Halt == nil || lane.Halt.Batch != b.ID {
			return Change{}, errResolved
		}
		var change Change
		switch req.Remedy {
		case RaiseDeadline:
			if req.Deadline <= b.Deadline {
				return change, misconfigured("--deadline must be more than the %s that the batch has now", b.Deadline)
			}
			state.RaiseDeadline(b.ID, req.Deadline)
			change.Summary = fmt.Sprintf("The next worker tries %s again, with %s for each insert.", b, req.Deadline)
		case TrustToken:
			state.TrustToken(b.ID, gauges, r.target.placement(r.target.named(b.Attempt.Columns)))
			change.Summary = fmt.Sprintf("The next worker sends %s again under its own token. Where a table still has the token, it takes nothing, "+
				"even if it lacks the rows. Where it has lost the token, rows that have landed will be there twice.", b)
		case SkipBatch:
			change = Change{Skipped: b.Ranges(), Summary: fmt.Sprintf("The pipeline goes on past %s. Those of its rows that have not landed stay missing.", b)}
			state.Skip(b.ID)
		case DeadLetter:
			state.AskAttempt(b.ID, offsets.SendLetters)
			change.Summary = fmt.Sprintf("The next worker puts the messages of %s in the dead letters. Rows that have landed stay in the table.", b)
		default:
			state.AskAttempt(b.ID, offsets.SendAll)
			change = Change{Repeated: b.Ranges(), Summary: fmt.Sprintf("The next worker sends all of %s again. Rows that have landed will be there twice.", b)}
		}
		return change, nil
	}, err
}

// vouch finishes a batch on a person's word that it is wholly there. It goes the way
// of any other, so it too waits for open inserts, and marks the letters of what it loaded.
func (r *resolver) vouch(ctx context.Context, t Trouble, confirm Confirm) (Change, error) {
	halted := r.state().Batch(t.halt.Batch)
	change := Change{Summary: fmt.Sprintf("The pipeline counts %s as loaded, and sends none of it. Any of its rows that have not landed stay missing.", halted)}
	if err := confirm(change); err != nil {
		return change, err
	}
	w, err := r.settler.work(ctx, halted)
	for err == nil && r.state().Batch(halted.ID) != nil {
		r.settler.follow(w)
		if w.batch.Attempt.Number != halted.Attempt.Number {
			return change, errResolved
		}
		w.Vouched = true
		err = r.settler.awaitTurn(ctx, &w.batch)
	}
	if err == nil {
		err = r.act(ctx, t.Lane, &change, func(*offsets.State) error { return nil })
	}
	if err == nil {
		r.topics.mirrorAlone(ctx)
	}
	return change, err
}

// census says what each table has of a batch, on each of its shards that is still there.
func (r *resolver) census(ctx context.Context, b *offsets.Batch) (all []TableCount, _ error) {
	for i, shard := range b.Routing.Shards {
		if !slices.Contains(r.target.table.Routing.Shards, shard) {
			continue
		}
		tables, err := outage.Value(ctx, r.wait, func(ctx context.Context) ([]TableCount, error) { return r.witness().Census(ctx, shard, b, true) })
		if err != nil {
			return nil, err
		}
		if len(tables) > 0 && b.Attempt.Expected != nil && !r.target.table.Transformed {
			tables[0].Expected = b.Attempt.Expected.Rows[i]
		}
		// What the views should have made is known only of the rows that are there.
		for j := 1; j < len(tables) && tables[0].Found != tables[0].Expected; j++ {
			tables[j].Expected = -1
		}
		all = append(all, tables...)
	}
	return all, nil
}
