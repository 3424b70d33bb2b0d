package dedup

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"sluice/offsets"
)

// MaxHeavy is how often the server may refuse an attempt for its size or time.
const MaxHeavy = 5

// Next gives the next step in settling a batch. The first write and every recovery
// go down this one list, and the first stage that has something to do says what.
// docs/guarantee.md has the list in short, and its limits.
//
// A fence asks again once its insert is open, and passes only on a Send to its shard.
func Next(c Case) Step {
	if c.Batch == nil {
		return Step{Action: Leave}
	}
	if owner, _ := c.Batch.Attempt.Owner(); owner != c.ID {
		return c.takeOver()
	}
	if step := c.waitOutTries(); step != nil {
		return *step
	}
	tally, step := c.collectReceipts()
	if step != nil {
		return *step
	}
	for _, stage := range []func(*Case, []int) *Step{(*Case).checkSetup, (*Case).prepare, (*Case).checkTokens} {
		if tally.whole {
			break
		}
		if step := stage(&c, tally.lacking); step != nil {
			return *step
		}
	}
	switch b := c.Batch; {
	case !tally.whole:
		return Step{Action: Send, Shards: tally.lacking, Steady: c.steady(tally.lacking)}
	case !c.Marked && (b.Reload || b.Attempt.Number > 0):
		// Only an earlier batch or attempt can have left a letter for a record that now has rows.
		return Step{Action: MarkLetters}
	}
	return Step{Action: Finish, Receipts: tally.receipts, Reason: tally.risk, Risky: tally.risk != ""}
}

// waitOutTries allows one try at a time. Nothing is sent, looked at or finished
// while an earlier insert can still land.
func (c *Case) waitOutTries() *Step {
	switch {
	case c.Open == nil:
		return &Step{Action: ListTries}
	case c.Open.Running:
		return &Step{Action: Wait, Reason: "an earlier insert is still open"}
	}
	// What a silent replica commits later, it commits under the same token.
	active := slices.IndexFunc(c.Open.Silent, func(s Server) bool { return !s.Inactive })
	if active >= 0 && !c.pastDeadline() {
		return &Step{Action: Wait, Reason: "an earlier insert may be open on " + c.Open.Silent[active].Address + ", which does not answer"}
	}
	return nil
}

// pastDeadline reports whether the server had ended every earlier insert by the
// time of the listing, but for a commit that was under way.
func (c *Case) pastDeadline() bool { return c.Open.At.Sub(c.Since) >= c.Batch.Deadline }

// checkSetup stops a batch that cannot be sent as it was.
func (c *Case) checkSetup(lacking []int) *Step {
	b := c.Batch
	if c.exchanged() {
		return c.inDoubt("the table was exchanged for another, or made anew")
	}
	for _, i := range lacking {
		if !c.hasShard(i) {
			return &Step{Action: Halt, Kind: offsets.HaltShardGone, Reason: fmt.Sprintf(
				"is routed to shard %s, which is no longer among the table's. It is still pending, and nothing was skipped. Bring the shard back "+
					"and start again or, to send all of the batch by today's routing and risk duplicates, run: sluice resolve --replay", b.Routing.Shards[i])}
		}
	}
	if len(c.Heavy) >= MaxHeavy {
		return &Step{Action: Halt, Kind: offsets.HaltTooHeavy, Reason: fmt.Sprintf(
			"was refused %d times for its size or time (%s). It is still pending, and nothing was skipped. Give the server more memory "+
				"and start again or, to give the batch more time, run: sluice resolve --deadline %s", MaxHeavy, c.Heavy[len(c.Heavy)-1], 4*b.Deadline)}
	}
	if !c.Agrees {
		return c.inDoubt("the table or the settings that decide where its rows go have changed")
	}
	return nil
}

func (c *Case) hasShard(i int) bool { return slices.Contains(c.Shards, c.Batch.Routing.Shards[i]) }

// exchanged reports whether other replicated tables have taken the place of all the
// batch's. A replicated shard is known by its table's path, so each has a new id.
func (c *Case) exchanged() bool {
	old := c.Batch.Routing.Shards
	return len(old) == len(c.Shards) && slices.ContainsFunc(c.Batch.Attempt.Gauges, Replicated) &&
		!slices.ContainsFunc(old, func(id string) bool { return slices.Contains(c.Shards, id) })
}

// prepare makes the rows and writes the rejects. Letters go before rows, so any
// receipt stands for them too.
func (c *Case) prepare(lacking []int) *Step {
	switch {
	case c.Built == nil:
		return &Step{Action: Build}
	case c.Refusal != "" && !c.Searched:
		return &Step{Action: FindRefused, Shards: lacking}
	}
	if step := c.look(lacking); step != nil {
		return step
	}
	switch {
	case !c.LettersWritten:
		return &Step{Action: WriteLetters}
	case !c.Announced:
		return &Step{Action: Announce}
	case c.Searched:
		return &Step{Action: Halt, Kind: offsets.HaltRefused, Reason: "has so many messages that the server refuses, that the search for them stopped: " +
			c.Refusal + ". Those that were found are dead letters, and the batch is still pending. To search on, start again. For other choices, run: sluice resolve"}
	}
	return nil
}

// look reads which of the rows the table has. An attempt that sends the missing
// ones rests on that alone. For any other it is a check on the token.
func (c *Case) look(lacking []int) *Step {
	a := &c.Batch.Attempt
	if a.Send != offsets.SendMissing {
		tried := slices.ContainsFunc(lacking, func(i int) bool { return c.Tries[i] != Never })
		if c.Missing == nil && tried && c.noEvidence() == "" && !c.Transformed && len(c.Open.Silent) == 0 {
			return &Step{Action: Look}
		}
		return nil
	}
	// Replicas may hide behind one address, so their listing is not enough.
	hidden := slices.ContainsFunc(a.Gauges, Replicated)
	switch {
	case c.noEvidence() != "":
		return c.inDoubt("an earlier attempt's outcome is not known")
	case (hidden || len(c.Open.Silent) > 0) && !c.pastDeadline():
		return &Step{Action: Wait, Reason: "an earlier insert may be open on another replica"}
	case len(c.Open.Silent) > 0:
		return askPerson("the server " + c.Open.Silent[0].Address + " does not answer, and may yet commit an earlier insert. Bring it back, and start again")
	case c.Missing == nil:
		return &Step{Action: Look}
	}
	return nil
}

// checkTokens lets a token be sent again only if all that it rests on is unchanged.
func (c *Case) checkTokens(lacking []int) *Step {
	b := c.Batch
	// A token that was never sent cannot have been forgotten. Its gauge is only
	// renewed once it is old, so that a crash does not find it in doubt.
	stale := c.untouched() && c.Now.Sub(b.Attempt.StartedAt) >= b.Deadline
	for _, i := range lacking {
		if b.Attempt.Send == offsets.SendMissing || c.Tries[i] == Never && !stale && !b.Attempt.Replaces {
			continue
		}
		logged := c.Logs[i]
		switch {
		case c.Tries[i] == Unknown && c.Now.Sub(logged.At) > b.Deadline+2*c.LogsTake:
			return &Step{Action: ReadLogs, Shards: lacking}
		case c.Gauges == nil:
			return &Step{Action: ReadGauges}
		case c.Missing != nil && c.Missing[i] < c.Built.Rows[i]:
			return c.inDoubt("only some of its rows are in the table")
		}
		then, now := c.gauges(i)
		if reason := TokenDoubt(then, now, logged, b.Deadline); reason != "" {
			return c.inDoubt(reason)
		}
	}
	return nil
}

// gauges returns a shard's reading from before the attempt, and the latest.
func (c *Case) gauges(i int) (then, now offsets.Gauge) {
	then, _ = Find(c.Batch.Attempt.Gauges, c.Batch.Routing.Shards[i])
	now, _ = Find(c.Gauges, c.Batch.Routing.Shards[i])
	return then, now
}

// steady picks the shards that were seen not to have restarted. The fence of an attempt
// that sends the missing rows reads no gauge, so it could not vouch for that. And where a
// look has just missed the rows, the word "duplicate" would be wrong.
func (c *Case) steady(shards []int) []int {
	if c.Gauges == nil || c.Missing != nil || c.Batch.Attempt.Send == offsets.SendMissing {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(shards), func(i int) bool { return c.Tries[i] == Never || MayHoldEmptyToken(c.gauges(i)) })
}

// untouched reports whether no row can have left any worker under the attempt's tokens.
func (c *Case) untouched() bool {
	return !slices.ContainsFunc(c.Tries, func(t Tries) bool { return t != Never })
}

// noEvidence says why the table cannot show which of the batch's rows it has, or "".
func (c *Case) noEvidence() string {
	why := cmp.Or(c.Unprovable, c.NoEvidence)
	if why == "" && !c.Batch.Provable {
		return "it could not when the batch was first sent"
	}
	return why
}

// inDoubt gives up the attempt's tokens, for new ones where that repeats nothing.
func (c *Case) inDoubt(reason string) *Step {
	b, why := c.Batch, c.noEvidence()
	begin := &Step{Action: Begin, Attempt: offsets.SendAll, Reason: reason}
	switch {
	case b.Lane != c.Lane && !c.Agrees:
		return &Step{Action: Shun}
	case b.Attempt.Send == offsets.SendLetters, c.untouched() && !b.Attempt.Replaces && (why == "" || b.Attempt.Send != offsets.SendMissing):
		// No row was sent, so the attempt only needs new gauges and columns.
		return &Step{Action: Begin, Attempt: b.Attempt.Send}
	case c.Idempotent && c.Agrees && c.Gauges == nil:
		return &Step{Action: ReadGauges}
	case c.Idempotent && c.Agrees && c.sameKeys():
		begin.Replaces = true
	case why == "":
		begin.Attempt = offsets.SendMissing
	case c.Replays:
		begin.Risky = true
	default:
		return askPerson(reason + ". The table cannot show which rows it has: " + why)
	}
	return begin
}

// sameKeys reports whether a row that is sent again replaces its earlier self.
func (c *Case) sameKeys() bool {
	return !slices.ContainsFunc(c.Batch.Attempt.Gauges, func(then offsets.Gauge) bool {
		now, _ := Find(c.Gauges, then.Shard)
		return then.Key != 0 && then.Key != now.Key
	})
}

func askPerson(reason string) *Step {
	return &Step{Action: Halt, Kind: offsets.HaltDoubt, Reason: "may or may not be in the table: " + reason +
		". The batch is still pending, and nothing was skipped or repeated. To see the choices, run: sluice resolve"}
}

// Fresh is the progress of a worker that has just begun an attempt, or has come upon another's.
func Fresh(b *offsets.Batch, worker string, now time.Time) (Progress, Seen) {
	shards := len(b.Routing.Shards)
	progress, seen := Progress{Tries: make([]Tries, shards), Acks: make([]*Receipt, shards)}, Seen{Since: now}
	if b.Attempt.Worker == worker && b.Attempt.Helper == "" {
		progress.Tries = slices.Repeat([]Tries{Never}, shards)
		if b.Attempt.Number == 0 {
			seen.Note(Open{At: now}, now)
		}
	}
	return progress, seen
}
