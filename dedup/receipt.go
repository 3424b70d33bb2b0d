package dedup

import (
	"fmt"
	"slices"

	"sluice/offsets"
)

// tally is how far a batch's shards are known to have come.
type tally struct {
	// lacking holds the shards that may still need rows, and whole says that nothing is left to write.
	lacking  []int
	whole    bool
	receipts []Receipt
	// risk is a doubt that ON_DOUBT has overruled.
	risk string
}

// collectReceipts asks each shard what became of the last try. It needs neither the
// records nor the settings that they were sent under, so nothing that was done to
// a table or a topic since can stand in the way of a batch that has landed.
func (c *Case) collectReceipts() (t tally, _ *Step) {
	if c.Vouched {
		return tally{whole: true}, nil
	}
	expected := c.Batch.Attempt.Expected
	if c.LettersWritten {
		expected = c.Built
	}
	var late *Step
	for i := range c.Tries {
		if expected != nil && expected.Rows[i] == 0 || c.LettersWritten && c.Missing != nil && c.Missing[i] == 0 {
			continue
		}
		receipt, step := c.receipt(i, expected, &t.risk)
		switch logged, read := c.Logs[i]; {
		case step != nil:
			return t, step
		case receipt != nil:
			t.receipts = append(t.receipts, *receipt)
			continue
		case read && c.late(logged):
			late = waitForLogs()
		}
		t.lacking = append(t.lacking, i)
	}
	// Where the letters do not say which records the attempt has loaded, only its rows do.
	t.whole = len(t.lacking) == 0 && (len(t.receipts) > 0 && !LettersUnclear(c.Batch) || c.LettersWritten)
	return t, late
}

// receipt returns one that shows a shard to have all of its rows, if there is one,
// or else the step that must come first.
func (c *Case) receipt(i int, expected *offsets.Expected, risk *string) (*Receipt, *Step) {
	ack := c.Acks[i]
	if ack != nil && c.speaksForItself(*ack) {
		return ack, nil
	}
	// A shard gets another id with another database or engine. If it kept its place, its logs may still be there.
	if !c.hasShard(i) && len(c.Shards) != len(c.Tries) || ack == nil && c.Tries[i] != Unknown {
		return nil, nil
	}
	logged, read := c.Logs[i]
	if !read {
		return nil, &Step{Action: ReadLogs, Shards: []int{i}}
	}
	var receipts []Receipt
	if !logged.Restored {
		receipts = slices.Clone(logged.Receipts)
	}
	if ack != nil {
		receipts = append(receipts, *ack)
	}
	if len(receipts) == 0 {
		return nil, nil
	}
	if c.Gauges == nil {
		return nil, &Step{Action: ReadGauges}
	}
	plain := slices.IndexFunc(receipts, c.speaksForItself)
	best, restarted := receipts[max(plain, 0)], MayHoldEmptyToken(c.gauges(i))
	// The log gives only a count of parts, which says something only if every try sent the same rows.
	committed := logged.Parts >= best.Blocks && expected != nil && expected.Counts.Records == c.Batch.Records
	const unbacked = "ClickHouse has restarted since, and holds its token, but a kill can leave a token without its rows"
	// A receipt for the missing rows does not count the others, so after a restart only a look shows what is left.
	onlyMissing := c.Batch.Attempt.Send == offsets.SendMissing
	lookAgain := onlyMissing && restarted && c.noEvidence() == ""
	switch {
	case lookAgain && ack == nil:
		return nil, nil
	case plain >= 0 && !lookAgain:
	case onlyMissing:
		return nil, c.inDoubt("the server holds the token of rows that the table lacks")
	case committed:
	case !restarted:
		// Only a state that was restored sends a token for the first time twice.
		step := c.inDoubt("the server already held its token, from a try that the state does not know of")
		step.Predated = true
		return nil, step
	case c.late(logged):
		return nil, waitForLogs()
	case c.TrustsRestarts && c.noEvidence() != "" && !c.Idempotent:
		*risk = unbacked
	default:
		return nil, c.inDoubt(unbacked)
	}
	if restarted {
		return &best, c.checkRows(i, best)
	}
	return &best, nil
}

// late reports whether logs may have been read before they showed the last try.
func (c *Case) late(logged Logged) bool { return logged.At.Sub(c.ClearAt) < logged.Lag }

func waitForLogs() *Step { return &Step{Action: Wait, Reason: "the server has yet to write its logs"} }

// speaksForItself reports whether a receipt shows that its rows were written. The
// word "duplicate" does so only of a token that was always sent with the same rows,
// to a server that has not restarted: it records a token just before it commits.
func (c *Case) speaksForItself(r Receipt) bool {
	return r.Duplicates == 0 || r.Steady && c.Batch.Attempt.Send != offsets.SendMissing
}

// checkRows holds a receipt against the table, since a crash can lose what it had not synced.
func (c *Case) checkRows(i int, r Receipt) *Step {
	found, counted := c.Found[i]
	switch {
	case !counted:
		return &Step{Action: CountRows, Shards: []int{i}}
	case found < 0 || found >= r.Rows:
		return nil
	}
	reason := fmt.Sprintf("ClickHouse took %d of its rows, but has restarted since, and now has %d. Rows of earlier batches may be lost too, which sluice audit shows", r.Rows, found)
	if c.Replays {
		return c.inDoubt(reason)
	}
	return askPerson(reason)
}
