package testbed

import (
	"regexp"
	"slices"
)

// Moment is a point in the exchange that begins with a request. A native INSERT has all four: the query, the
// server's list of columns, the client's block, and the acknowledgement. Any other query has the first two.
type Moment int

const (
	// BeforeRequest holds the request: the server has not seen it.
	BeforeRequest Moment = iota
	// BeforeReply holds the reply: the server has answered, and the client has not heard.
	BeforeReply
	// BeforeData holds what the client sends after that reply.
	BeforeData
	// BeforeDataReply holds the reply to that: the server has taken the block, and the client has not heard.
	BeforeDataReply
)

// Trap stops one connection at one moment, once.
type Trap struct {
	// Pattern is a regular expression for the request. ClickHouse never compresses a query's text.
	Pattern string
	// Skip lets that many matching requests pass first.
	Skip int
	At   Moment
	// Do, if set, runs while the traffic is held: it may kill a process, or block to delay the traffic.
	Do func()
	// Deliver passes the held traffic on afterwards. Otherwise it is lost, and the connection is cut.
	Deliver bool
}

type armedTrap struct {
	Trap
	pattern *regexp.Regexp
	sprung  chan struct{}
}

// Set arms a trap, and returns a channel that is closed once it has sprung. To lose the acknowledgement of an insert:
//
//	proxy.Set(Trap{Pattern: "INSERT INTO \\S*events", At: BeforeDataReply})
func (p *Proxy) Set(trap Trap) <-chan struct{} {
	armed := &armedTrap{Trap: trap, pattern: regexp.MustCompile(trap.Pattern), sprung: make(chan struct{})}
	p.update(func() { p.traps = append(p.traps, armed) })
	return armed.sprung
}

// spring reports whether the traffic goes on.
func (a *armedTrap) spring() bool {
	defer close(a.sprung)
	if a.Do != nil {
		a.Do()
	}
	return a.Deliver
}

// onRequest returns the trap that springs on this piece of a request, if any.
func (l *link) onRequest(piece []byte) *armedTrap {
	p := l.proxy
	p.mu.Lock()
	watch := p.watch
	p.mu.Unlock()
	if watch != nil {
		watch(piece)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if l.trap != nil {
		return l.advance(BeforeReply)
	}
	if len(p.traps) == 0 {
		return nil
	}
	const overlap = 256
	text := slices.Concat(l.recent, piece)
	l.recent = text[max(0, len(text)-overlap):]
	for i, trap := range p.traps {
		if !trap.pattern.Match(text) {
			continue
		}
		l.recent = nil
		if trap.Skip--; trap.Skip < 0 {
			p.traps = slices.Delete(p.traps, i, i+1)
			l.trap, l.reached = trap, BeforeRequest
			return l.due()
		}
	}
	return nil
}

// onReply returns the trap that springs on this piece of a reply, if any.
func (l *link) onReply() *armedTrap {
	l.proxy.mu.Lock()
	defer l.proxy.mu.Unlock()
	l.recent = nil
	if l.trap == nil {
		return nil
	}
	return l.advance(BeforeRequest, BeforeData)
}

// advance moves to the next moment if the exchange is at one of those given, where it is the other side's turn.
func (l *link) advance(from ...Moment) *armedTrap {
	if slices.Contains(from, l.reached) {
		l.reached++
	}
	return l.due()
}

func (l *link) due() *armedTrap {
	trap := l.trap
	if l.reached != trap.At {
		return nil
	}
	l.trap = nil
	return trap
}
