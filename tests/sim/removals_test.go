package sim

import "slices"

func removals() []removal {
	return slices.Concat(stateRemovals(), tryRemovals(), receiptRemovals(), tokenRemovals(), lookRemovals(), repairRemovals())
}

const (
	invariants  = "a change is checked before its swap"
	accounts    = "a draft is checked before its plan"
	missingRows = "a duplicate of missing rows is doubted"
)

// backstops turn the loss of another safeguard into an error.
func backstops() []removal {
	return []removal{
		{safeguard: invariants, file: "offsets/invariants.go", site: "{{err := next.check()}}", change: first("return nil")},
		{safeguard: accounts, file: "handler/internal/intake/draft.go", site: "Check() error {\n\t{{for}}", change: first("return nil")},
	}
}

func stateRemovals() []removal {
	return []removal{
		{safeguard: "a swap's token is the same for all who race", file: "handler/internal/register/register.go",
			site: "dedup.SwapToken(next.Pipeline, {{after}}, next.Seq)", change: instead("next.WriteID"),
			focus: "replicated,stale replica,two owners", finds: "two writes both took"},
		{safeguard: "a swap is read back", file: "handler/internal/register/update.go",
			site: "err != nil || {{back.WriteID == next.WriteID}}", change: always, focus: "lost request,reset,two owners"},
		{safeguard: "a plan starts at the next offset", file: "offsets/plan.go",
			site: "{{part.Start != c.Next()}} || ", change: never, also: invariants, focus: "two owners"},
		{safeguard: "one batch holds a partition", file: "offsets/plan.go",
			site: "{{s.Holder(b.Lane, part.Key) != nil}}", change: never, also: invariants, focus: "two owners"},
		{safeguard: "a planned start no longer floats", file: "offsets/plan.go",
			site: "c.Floating = {{false}}", change: "OFF && c.Floating", focus: "crash,retention"},
		{safeguard: "a backfill leaves out what is loaded", file: "offsets/lanes.go",
			site: "{{return p.unheld(i).Without(p.inTable()...)}}", change: first("return Intervals{}.With(i)"), focus: "backfill"},
		{safeguard: "the rest of a poll outlasts an error of the decoder", file: "handler/internal/intake/intake.go",
			site: "left = {{runs[i:]}}", change: "pick(OFF && err != nil, nil, $)", also: accounts, focus: "registry down"},
		{safeguard: "an older copy of the state is noticed", file: "offsets/restored.go",
			site: "if {{ok && commits[key] >}}", change: "!OFF && $", focus: "backup and restore"},
	}
}

func tryRemovals() []removal {
	return []removal{
		{safeguard: "every try has the same token", file: "handler/send.go",
			site: "w.batch.Attempt.Number, {{id}}),", change: instead("id+s.register.Worker"), focus: "bare,no logs,crash"},
		{safeguard: "a reset changes the tokens", file: "dedup/identity.go",
			site: "h.number({{generation}})", change: instead("0"), focus: "reset"},
		{safeguard: "a new attempt has new tokens", file: "dedup/identity.go",
			site: "batch, {{attempt}}, xxhash", change: instead("0"), also: missingRows, focus: "evidence,single,token without rows", finds: "LOST"},
		{safeguard: "a replay uses the recorded routing", file: "handler/settle.go",
			site: "{{w.batch = *b}}\n", change: first("if len(b.Routing.Shards) != len(s.target.table.Routing.Shards) && b.Attempt.Number == 0 {\n" +
				"rerouted := *b\nb = &rerouted\nb.Routing, b.Attempt.Expected = s.target.table.Routing, nil\n" +
				"for len(w.Tries) < len(b.Routing.Shards) {\nw.Tries, w.Acks = append(w.Tries, dedup.Never), append(w.Acks, nil)\nw.forgetRows()\n}\n}"),
			focus: "bare,no logs,crash,added shard"},
		{safeguard: "an open insert checks that its attempt is pending", file: "handler/send.go",
			site: "{{latest, err := s.register.TryRead(ctx)}}", change: first("*passed = true\nreturn nil"), focus: "freeze,evicted token,window reset"},
		{safeguard: "a first send is trusted only if nobody has helped", file: "handler/takeover.go",
			site: "w.replayed = {{make([]dedup.Tries, len(w.Tries))}}", change: instead("w.Tries"), focus: "bare,no logs,freeze,crash,window reset"},
		{safeguard: "one try is open at a time", file: "dedup/next.go",
			site: "case {{c.Open.Running}}:", change: never, focus: "late request,commit past the deadline,evicted token"},
		{safeguard: "a replay waits for open quorums", file: "handler/send.go",
			site: "Replay: {{w.Tries[shard] != dedup.Never}},", change: never, focus: "bare,replicated,unfetched part"},
		{safeguard: "only the owner finishes", file: "offsets/attempts.go",
			site: "return {{owner == e.Worker}} &&", change: always, focus: "bare,replicated,no logs,freeze,commit past the deadline,evicted token"},
		{safeguard: "a batch without rows is not finished before its letters", file: "dedup/receipt.go",
			site: "({{len(t.receipts) > 0}} && !LettersUnclear", change: always},
		{safeguard: "a letter is marked once its record is loaded", file: "handler/letters.go",
			site: "if {{err == nil}} {\n\t\terr = s.putLetters", change: never, focus: "redrive"},
		{safeguard: "letters that an older worker may have written are held against the rows", file: "handler/letters.go",
			site: "({{w.LettersWritten}} || w.found", change: never, focus: "evidence,single,crash,changed setting,older worker's swap"},
		{safeguard: "a record that an attempt has rejected stays rejected", file: "handler/rebuild.go",
			site: "else if {{l.LoadedBy == 0}} && dedup.Rejected", change: never, focus: "bare,no logs,crash,passing refusal"},
	}
}

func receiptRemovals() []removal {
	return []removal{
		{safeguard: "the receipt is asked for", file: "dedup/receipt.go",
			site: "slices.Clone({{logged.Receipts}})", change: instead("nil"), focus: "view,full logs,crash,changed view", finds: "HALTED"},
		{safeguard: "a log that is late is waited for", file: "dedup/receipt.go",
			site: "case {{read}} && c.late", change: never, focus: "bare,unflushed logs,lost reply,window reset", finds: "HALTED"},
		{safeguard: "a restored backup voids a receipt", file: "dedup/receipt.go",
			site: "if {{!logged.Restored}} {", change: always, focus: "full logs,backup and restore"},
		{safeguard: "a receipt is of one plan", file: "dedup/identity.go",
			site: "{{h.number(uint64(b.PlannedAt.UnixMilli())}}", change: first("return 1"), focus: "full logs,crash,backup and restore"},
		{safeguard: "rows are counted after a restart", file: "dedup/receipt.go",
			site: "case {{found < 0 || found >= r.Rows}}:", change: always, focus: "evidence,single,full logs,power cut"},
		{safeguard: "a duplicate after a restart is doubted", file: "dedup/receipt.go",
			site: "case {{committed}}:", change: "(OFF && restarted || $)", focus: "bare,single,token without rows"},
		{safeguard: "a try across a restart is not steady", file: "dedup/next.go",
			site: "== Never || {{MayHoldEmptyToken(c.gauges(i))}}", change: never, focus: "bare,single,token without rows"},
		{safeguard: missingRows, file: "dedup/receipt.go",
			site: "{{plain := slices.IndexFunc}}", change: first("if c.Batch.Attempt.Send == offsets.SendMissing {\nreturn &receipts[0], nil\n}"),
			focus: "evidence,single,token without rows"},
		{safeguard: "a duplicate at a first try is doubted", file: "dedup/receipt.go",
			site: "{{step := c.inDoubt(\"the server already held}}", change: first("break"), focus: "bare,single,token without rows,backup and restore"},
		{safeguard: "that doubt outlasts its worker", file: "dedup/receipt.go",
			site: "step.Predated = {{true}}", change: "!OFF", focus: "bare,single,no logs,token without rows,backup and restore"},
	}
}

func tokenRemovals() []removal {
	const doubt = "dedup/doubt.go"
	return []removal{
		{safeguard: "an evicted token is doubted", file: doubt, site: "case {{2*taken >= u.blocks}}:", change: never, focus: "bare,no logs,crash,evicted token"},
		{safeguard: "an expired token is doubted", file: doubt, site: "case {{u.lifetime > 0}} &&", change: never, focus: "bare,replicated,no logs,crash,evicted token"},
		{safeguard: "an upgrade is doubted", file: doubt, site: "{{then.Release != now.Release}}", change: never, focus: "bare,no logs,crash,upgrade"},
		{safeguard: "a changed placement is doubted", file: "dedup/next.go", site: "if {{!c.Agrees}} {", change: never, focus: "bare,no logs,crash,changed key"},
		{safeguard: "other writers' blocks are counted from the log", file: doubt,
			site: "{{logged.Taken[u.table]}}", change: instead("0"), focus: "bare,single,part log,crash,hidden writer"},
		{safeguard: "a part that has vanished is doubted", file: doubt,
			site: "{{logged.Vanished != \"\"}}", change: never, focus: "bare,single,part log,crash,reattached partition"},
		{safeguard: "a table that was emptied is doubted", file: doubt,
			site: "{{w.Gone[partition] > count}}", change: never, focus: "bare,single,no logs,crash,refilled table"},
		{safeguard: "a table that was replaced is doubted", file: doubt,
			site: "{{for _, u := range uses(then, now) {\n\t\tswitch}}", change: first("if then.Windows[0].ID != now.Windows[0].ID {\nreturn \"\"\n}"),
			focus: "bare,no logs,crash,swapped table"},
		{safeguard: "a new view is doubted", file: doubt,
			site: "{{return fmt.Sprintf(\"inserts now also}}", change: first("continue"), focus: "no logs,crash,added view"},
		{safeguard: "a changed view is doubted", file: doubt,
			site: "{{if old.Text != d.Text}}", change: first("if old.Text != d.Text {\ncontinue\n}"), focus: "view,no logs,crash,changed view"},
		{safeguard: "a view may change only while its target is idle", file: doubt,
			site: "= {{taken == 0}}", change: always, focus: "view,no logs,crash,changed view"},
		{safeguard: "a change that was undone is doubted", file: doubt,
			site: "{{touched && !widened}}", change: never, focus: "bare,single,no logs,crash,window reset"},
		{safeguard: "no gauge is read in the second of a change", file: doubt,
			site: "; {{left <= time.Second}} {", change: never, focus: "bare,single,no logs,crash,lost reply,window reset"},
	}
}

func lookRemovals() []removal {
	const next = "dedup/next.go"
	return []removal{
		{safeguard: "evidence waits for earlier inserts", file: next,
			site: "{{if step := c.waitOutTries()}}", change: first("if c.Batch.Attempt.Send == offsets.SendMissing {\nc.Open = &Open{At: c.Now.Add(time.Hour)}\n}\n" +
				"if c.Open != nil && !c.Agrees {\nc.Open = &Open{At: c.Now}\n}"), focus: "evidence,late request,commit past the deadline,changed setting,changed key"},
		{safeguard: "evidence leaves out what has landed", file: "handler/inquire.go",
			site: "return {{!landed[o]}}", change: always, focus: "evidence,no logs,crash,upgrade"},
		{safeguard: "the rows are looked at before a token is trusted", file: next,
			site: "&& {{tried}} &&", change: never, focus: "evidence,single,no logs,crash,reattached partition"},
		{safeguard: "a look needs every replica", file: next,
			site: "case {{len(c.Open.Silent) > 0}}:", change: never, focus: "evidence,replicated,commit past the deadline,replica cut off,changed key"},
		{safeguard: "a collapsing table is sent whole only under its placement", file: next,
			site: "{{case c.Idempotent && c.Agrees && c.Gauges == nil:}}", change: "case OFF && c.Idempotent && !c.Agrees:\n$", focus: "replacing,no logs,crash,changed key"},
		{safeguard: "those must hold until it is sent", file: next,
			site: "begin.Replaces = {{true}}", change: "!OFF", focus: "replacing,single,token without rows,changed sorting key"},
		{safeguard: "a collapsing table is sent whole only under its key", file: next,
			site: "c.Agrees && {{c.sameKeys()}}", change: always, focus: "replacing,no logs,crash,changed sorting key"},
	}
}
