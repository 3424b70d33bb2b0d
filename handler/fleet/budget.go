package fleet

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"sluice/handler"
)

const (
	// floorBytes is a batch that every pipeline may always hold, where the budget allows.
	floorBytes = 1 << 20
	// behindRecords is the lag above which a pipeline counts as behind.
	behindRecords = 5_000
	// longestWait is how long a turn goes to others before it comes regardless of lag.
	longestWait = 5 * time.Second
	// hungAfter is the age from which a turn holds up only the pipelines of its own servers.
	hungAfter = 5 * time.Second
)

// budget shares memory and inserts among accounts.
type budget struct {
	runtime handler.Runtime
	memory  int
	inserts int

	mu       sync.Mutex
	accounts []*account
	// queue has the turns that are waited for, and out those that are granted.
	queue, out []*turn
}

// account is one pipeline's handler.Budget.
type account struct {
	budget   *budget
	priority int
	// most is the pipeline's own bound on a batch.
	most    int
	servers string

	lag int64
	// filling and writing are the grants of the two batches that it may hold.
	filling, writing int
	// lastBytes is the size of its last batch.
	lastBytes int
}

type turn struct {
	account *account
	since   time.Time
	behind  bool
	hung    bool
	granted chan struct{}
}

func (b *budget) open(priority, batchBytes int, servers string) *account {
	b.mu.Lock()
	defer b.mu.Unlock()
	a := &account{budget: b, priority: priority, most: batchBytes, servers: servers}
	b.accounts = append(b.accounts, a)
	return a
}

func (a *account) close() {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.accounts = slices.DeleteFunc(b.accounts, func(other *account) bool { return other == a })
}

// release gives back the memory of a run that has ended.
func (a *account) release() {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	a.lag, a.filling, a.writing, a.lastBytes = 0, 0, 0, 0
}

// BatchBytes grants the pipeline's share, or as much of it as the others have
// given back by now.
func (a *account) BatchBytes(lag int64) int {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	a.lag, a.writing = max(lag, 0), a.filling
	floor := b.floor()
	free := b.memory - a.writing
	for _, other := range b.accounts {
		if other != a {
			free -= max(other.filling, floor) + max(other.writing, floor)
		}
	}
	a.filling = min(max(min(b.share(a), free), floor), a.most)
	return a.filling
}

// floor keeps half of the memory, at most, for all accounts' two least batches.
func (b *budget) floor() int {
	return max(min(floorBytes, b.memory/4/len(b.accounts)), 1)
}

func (a *account) weight() float64 { return float64(a.priority) * float64(a.lag+1) }

// want is the batch that the pipeline could use. One that is caught up needs only
// room to grow.
func (a *account) want() int {
	if a.lag > 0 {
		return a.most
	}
	return min(2*a.lastBytes, a.most)
}

// share splits what is above the floors by weight. What one account cannot use
// goes to the rest.
func (b *budget) share(of *account) int {
	floor := b.floor()
	extra := func(a *account) float64 { return float64(max(a.want()-floor, 0)) }
	spare, weights := float64(b.memory/2-floor*len(b.accounts)), 0.0
	for _, a := range b.accounts {
		weights += a.weight()
	}
	// Those that are sated soonest go first.
	slices.SortStableFunc(b.accounts, func(x, y *account) int { return cmp.Compare(extra(x)/x.weight(), extra(y)/y.weight()) })
	for _, a := range b.accounts {
		part := min(extra(a), spare*a.weight()/max(weights, a.weight()))
		if a == of {
			return floor + int(part)
		}
		spare, weights = spare-part, weights-a.weight()
	}
	return floor
}

// Insert waits for a turn.
func (a *account) Insert(ctx context.Context, bytes int) (func(), error) {
	b := a.budget
	b.mu.Lock()
	a.lastBytes = bytes
	t := &turn{account: a, since: b.runtime.Now(), behind: a.lag > behindRecords, granted: make(chan struct{})}
	b.queue = append(b.queue, t)
	b.grant()
	b.mu.Unlock()

	select {
	case <-t.granted:
		held, end := context.WithCancel(ctx)
		b.runtime.Go(func() { b.watch(held, t) })
		return func() { end(); b.finish(t) }, nil
	case <-ctx.Done():
		b.finish(t)
		return nil, ctx.Err()
	}
}

// watch marks a turn as hung, unless it ends in time.
func (b *budget) watch(held context.Context, t *turn) {
	if b.runtime.Sleep(held, hungAfter) != nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	t.hung = true
	b.grant()
}

// finish ends a turn, or the wait for it.
func (b *budget) finish(t *turn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	ended := func(other *turn) bool { return other == t }
	b.queue, b.out = slices.DeleteFunc(b.queue, ended), slices.DeleteFunc(b.out, ended)
	b.grant()
}

// hasRoom says that a turn may begin. Pipelines that are behind never get the last
// one, so a quiet pipeline does not wait for a flooded one's large batch.
func (b *budget) hasRoom(t *turn) bool {
	all, behind := 0, 0
	for _, other := range b.out {
		if other.hung && other.account.servers != t.account.servers {
			continue
		}
		if all++; other.behind {
			behind++
		}
	}
	return all < b.inserts && (!t.behind || behind < max(b.inserts-1, 1))
}

// grant hands out the free turns.
func (b *budget) grant() {
	now := b.runtime.Now()
	slices.SortStableFunc(b.queue, func(x, y *turn) int {
		return cmp.Or(cmp.Compare(x.class(now), y.class(now)), cmp.Compare(y.claim(now), x.claim(now)))
	})
	b.queue = slices.DeleteFunc(b.queue, func(t *turn) bool {
		if !b.hasRoom(t) {
			return false
		}
		b.out = append(b.out, t)
		close(t.granted)
		return true
	})
}

// The classes of turn, in the order that they are served.
const (
	overdue = iota
	caughtUp
	lagging
)

func (t *turn) class(now time.Time) int {
	switch {
	case now.Sub(t.since) >= longestWait:
		return overdue
	case t.behind:
		return lagging
	default:
		return caughtUp
	}
}

// claim orders the turns of one class: the greatest goes first.
func (t *turn) claim(now time.Time) float64 {
	if t.class(now) == lagging {
		return t.account.weight()
	}
	return float64(now.Sub(t.since))
}
