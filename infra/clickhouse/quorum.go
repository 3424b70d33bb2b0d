package clickhouse

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/sethvargo/go-retry"

	"sluice/dedup"
	"sluice/handler"
	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/settings"
	"sluice/offsets"
)

// Keeper orders the swaps of a replicated state, and a read waits for all of them, so a
// quorum adds nothing to safety. It lets loading outlive a replica: what was
// acknowledged is on another one, and what was not is rolled back, and not waited for.
//
// So nothing may rest on a write whose quorum is open. A read that finds one on top
// waits for it, or else writes the same state over it with no quorum, which is never
// rolled back.

// quorumWait is how long a write to sluice's own tables waits for a replica that is active.
const quorumWait = 2 * time.Second

// ownQuorum follows the replicas of the offsets table, through each read of the state.
type ownQuorum struct {
	mu sync.Mutex
	// size is a majority of the active replicas, or fewer while some of those lag.
	size uint64
	open map[string]*openPart
	// missed says that a write to another table has just missed its quorum.
	missed bool
}

// openPart is a part of the offsets table whose quorum is open.
type openPart struct {
	seenAt time.Time
	// seq is the first top seq that was read from it, or from a merge of it. No later one is its own.
	seq uint64
}

// learn takes in a standing, and the parts in which the top seq was read. It says whether
// that state may yet be rolled back, and whether its quorum is still worth waiting for.
func (q *ownQuorum) learn(st standing, seq uint64, parts map[string]bool) (open, hopeful bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.open == nil {
		q.open = map[string]*openPart{}
	}
	maps.DeleteFunc(q.open, func(name string, _ *openPart) bool { return st.open[name] == 0 })
	q.size = st.active/2 + 1
	within := st.within(parts)
	for name, holders := range st.open {
		if q.open[name] == nil {
			q.open[name] = &openPart{seenAt: time.Now()}
		}
		p := q.open[name]
		stuck := holders >= st.active || time.Since(p.seenAt) > quorumWait
		if stuck {
			q.size = min(q.size, holders)
		}
		if slices.Contains(within, name) && (p.seq == 0 || seq <= p.seq) {
			p.seq, open, hopeful = seq, true, hopeful || !stuck
		}
	}
	return open, hopeful
}

// write runs an insert into one of sluice's own tables, with the settings of its quorum.
func (q *ownQuorum) write(h *home, insert func(quorum settings.Set) error) error {
	if h.path == "" {
		return insert(nil)
	}
	q.mu.Lock()
	size := q.size
	if size < 2 || q.missed {
		size, q.missed = 0, false
	}
	q.mu.Unlock()
	err := insert(quorumOf(strconv.FormatUint(size, 10), quorumWait))
	if missedQuorum(err) {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.missed = true
	}
	return err
}

func missedQuorum(err error) bool {
	return fault.HasCode(err, proto.ErrUnknownStatusOfInsert, proto.ErrTooLessLiveReplicas)
}

// settled reads a replicated state until nothing can take its top back.
func (st *store) settled(ctx context.Context, s *conn.Session, h *home, floor uint64) (handler.Snapshot, error) {
	pace := retry.WithMaxRetries(40, retry.WithCappedDuration(250*time.Millisecond, retry.NewExponential(5*time.Millisecond)))
	return retry.DoValue(context.WithoutCancel(ctx), pace, func(context.Context) (handler.Snapshot, error) {
		top, err := st.scan(ctx, s, h, floor)
		if err != nil {
			return top.Snapshot, err
		}
		standing, err := h.stand(ctx, s, top.parts)
		if err != nil {
			return top.Snapshot, err
		}
		again := retry.RetryableError(fault.Away("the latest write to %s on %s has not reached enough replicas", h.table, s.Address))
		if len(top.Rows) > 0 && standing.now.Sub(top.Now) > standing.session {
			// The replica was inactive since the scan, whose part may have been rolled back.
			return top.Snapshot, again
		}
		seq, _ := offsets.Top(top.Rows)
		open, hopeful := st.state.quorum.learn(standing, seq, top.parts)
		revived, err := top.revived(ctx, s, h)
		if err != nil || !open && !revived {
			return top.Snapshot, err
		}
		if !hopeful {
			err = st.writeOver(ctx, s, h, top)
		}
		switch {
		case fault.HasCode(err, proto.ErrAccessDenied) || err != nil && s.Peer.Settings["readonly"].Value != "0":
			// A user who cannot write can only look, and nothing rests on that.
			return top.latest(), nil
		case err != nil:
			return top.Snapshot, err
		}
		return top.Snapshot, again
	})
}

// writeOver swaps in the top state again, at the next seq and with no quorum.
func (st *store) writeOver(ctx context.Context, s *conn.Session, h *home, top topRows) error {
	seq, after := offsets.Top(top.Rows)
	swap := handler.Swap{After: after, Expires: top.Now.Add(s.Dialer.Timeout), Rows: top.latest().Rows}
	id := rand.Uint64() | 1
	for i := range swap.Rows {
		swap.Rows[i].Seq, swap.Rows[i].WriteID = seq+1, id
	}
	st.log.Info("writing the state again, since its last write did not reach enough replicas", "server", s.Address, "seq", seq)
	_, err := runSwap(ctx, s, h, st.pipeline, dedup.SwapToken(st.pipeline, after, seq+1), st.swapSQL(swap), quorumOf("0", quorumWait))
	return err
}

// revived says that a write which was rolled back has come back beside the one that took
// its seq. A replica that had merged it before it went down brings it back when it returns.
func (top topRows) revived(ctx context.Context, s *conn.Session, h *home) (bool, error) {
	if len(top.written) < 2 {
		return false, nil
	}
	var failed uint64
	first := slices.MinFunc(slices.Collect(maps.Values(top.written)), time.Time.Compare)
	err := s.Scan(ctx, "SELECT countIf(ctime >= "+Instant(first.Add(-time.Minute))+")"+h.nodes(h.root+"/quorum/failed_parts"), &failed)
	return failed > 0, err
}

// latest keeps the rows of the write that was made last.
func (top topRows) latest() handler.Snapshot {
	last := slices.MaxFunc(slices.Collect(maps.Values(top.written)), time.Time.Compare)
	return handler.Snapshot{Now: top.Now, Rows: slices.DeleteFunc(slices.Clone(top.Rows), func(r offsets.Row) bool { return !top.written[r.WriteID].Equal(last) })}
}
