package sim

import (
	"cmp"
	"context"
	"slices"
	"time"

	"sluice/dedup"
	"sluice/handler"
	"sluice/offsets"
)

// ownTables are the offsets, the dead letters and the history.
type ownTables struct {
	// writes holds every swap that passed, oldest first.
	writes  []write
	tokens  []string
	letters []handler.Letter
	history []offsets.Entry
	// made is when the tables were created, and restores counts the backups that were put back.
	made     time.Duration
	restores int
}

type write struct {
	rows []offsets.Row
	at   time.Duration
}

// topAt returns the rows that a replica has, if it has the first so many writes.
func (o *ownTables) topAt(writes int) []offsets.Row {
	if writes == 0 {
		return nil
	}
	top := o.writes[writes-1].rows
	for i := writes - 2; i >= 0 && o.writes[i].rows[0].Seq >= top[0].Seq; i-- {
		top = append(slices.Clone(top), o.writes[i].rows...)
	}
	return top
}

// store is one process's handler.Store.
type store struct {
	*clickhouse
	// seen is the number of writes that its reads have shown.
	seen int
}

// Prepare implements handler.Store.
func (s *store) Prepare(ctx context.Context) error { return s.reach(ctx, calm, s.servers[0]) }

// Read implements handler.Store. Now and then it breaks its promise in the way
// that a worker can notice: it gives an older state than it gave before.
func (s *store) Read(ctx context.Context) (handler.Snapshot, error) {
	if err := s.reach(ctx, calm, s.servers[0]); err != nil {
		return handler.Snapshot{}, err
	}
	writes := len(s.own.writes)
	if s.replicated && s.seen > 1 && s.strikes(staleReplica, tense) {
		writes = 1 + s.rand.IntN(s.seen-1)
	}
	snapshot := handler.Snapshot{Rows: slices.Clone(s.own.topAt(writes)), Now: s.time().Truncate(time.Millisecond)}
	if err := s.reply(ctx, calm); err != nil {
		return handler.Snapshot{}, err
	}
	s.seen = max(s.seen, writes)
	return snapshot, nil
}

// Swap implements handler.Store.
func (s *store) Swap(ctx context.Context, swap handler.Swap) error {
	if err := s.reach(ctx, tense, s.servers[0]); err != nil {
		return err
	}
	if s.strikes(lateRequest, tense) {
		restores := s.own.restores
		s.after(s.between(0, 2*deadline), func() {
			if s.own.restores == restores {
				s.guardAndWrite(swap)
			}
		})
		return errServerAway
	}
	// A swap whose quorum stays open is rolled back unseen, or a reader writes a copy of it under another id.
	passed := false
	switch open, before := s.replicas == 2 && s.strikes(openQuorum, tense), len(s.own.writes); {
	case !open:
		s.guardAndWrite(swap)
		passed = len(s.own.writes) > before
	case s.chance(0.5):
		s.guardAndWrite(swap)
		s.rewrite(s.state())
	}
	err := s.reply(ctx, tense)
	if err == nil && passed && swap.Passed != nil {
		swap.Passed()
	}
	return err
}

// rewrite swaps in a state that was read just now.
func (c *clickhouse) rewrite(state *offsets.State) {
	if state.Seq == 0 {
		return
	}
	after := state.WriteID
	state.Seq, state.WriteID = state.Seq+1, c.rand.Uint64()|1
	rows, err := state.Encode()
	if err != nil {
		panic(err)
	}
	c.guardAndWrite(handler.Swap{After: after, Expires: c.time().Add(deadline), Token: dedup.SwapToken(pipelineName, after, state.Seq), Rows: rows})
}

// guardAndWrite runs a swap. Where the table is replicated, its guard may read a
// replica that is behind, and only the token keeps two swaps apart.
func (c *clickhouse) guardAndWrite(swap handler.Swap) {
	writes := len(c.own.writes)
	if c.replicated && c.enabled[staleReplica] {
		for writes > 0 && c.now-c.own.writes[writes-1].at < time.Second && c.chance(0.3) {
			writes--
		}
	}
	if _, top := offsets.Top(c.own.topAt(writes)); top != swap.After || !c.time().Before(swap.Expires) || c.serving(c.servers[0]) == nil {
		return
	}
	if c.replicated {
		if slices.Contains(c.own.tokens, swap.Token) {
			return
		}
		c.own.tokens = append(c.own.tokens, swap.Token)
	}
	c.own.writes = append(c.own.writes, write{swap.Rows, c.now})
	c.tracef("swap %d: %s", swap.Rows[0].Seq, traceRows(swap.Rows))
}

// deadLetters is a handler.DeadLetters.
type deadLetters struct{ *clickhouse }

// Write implements handler.DeadLetters.
func (d deadLetters) Write(ctx context.Context, fence handler.Fence, letters []handler.Letter) error {
	if err := d.reach(ctx, tense, d.servers[0]); err != nil {
		return err
	}
	letters = slices.Clone(letters)
	return d.fenced(ctx, &openInsert{Try: fence.Try, node: d.serving(d.servers[0])}, fence, func() error {
		for _, l := range letters {
			l.Record = l.Record.Clone()
			i, found := slices.BinarySearchFunc(d.own.letters, l, compareLetters)
			if !found {
				d.own.letters = slices.Insert(d.own.letters, i, l)
			} else {
				d.own.letters[i] = l
			}
		}
		return nil
	})
}

func compareLetters(a, b handler.Letter) int {
	return cmp.Or(cmp.Compare(a.Record.Topic, b.Record.Topic), cmp.Compare(a.Record.Partition, b.Record.Partition),
		cmp.Compare(a.Incarnation, b.Incarnation), cmp.Compare(a.Record.Offset, b.Record.Offset))
}

// Read implements handler.DeadLetters.
func (d deadLetters) Read(ctx context.Context, r offsets.Range, incarnation uint32, each func(handler.Letter) error) error {
	if err := d.reach(ctx, calm, d.servers[0]); err != nil {
		return err
	}
	for _, l := range d.own.letters {
		if l.Record.Topic == r.Topic && l.Record.Partition == r.Partition && l.Incarnation == incarnation &&
			r.Start <= l.Record.Offset && l.Record.Offset < r.End {
			if err := each(l); err != nil {
				return err
			}
		}
	}
	return d.reply(ctx, calm)
}

// history is a handler.History.
type history struct{ *clickhouse }

// Append implements handler.History.
func (h history) Append(ctx context.Context, entries []offsets.Entry) error {
	if err := h.reach(ctx, calm, h.servers[0]); err != nil {
		return err
	}
	for _, e := range entries {
		if !slices.ContainsFunc(h.own.history, func(old offsets.Entry) bool { return old.ID == e.ID }) {
			h.own.history = append(h.own.history, e)
		}
	}
	return h.reply(ctx, calm)
}
