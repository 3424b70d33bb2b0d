package testbed

import (
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Proxy stands between clients and a server, and breaks their connections on request.
type Proxy struct {
	Addr string

	upstreams []string
	// served counts the connections, which go to each upstream in turn.
	served  atomic.Uint64
	running sync.WaitGroup

	mu       sync.Mutex
	changed  *sync.Cond
	links    map[*link]struct{}
	traps    []*armedTrap
	watch    func(request []byte)
	refusing bool
	stalled  bool
}

// StartProxy starts a proxy to an upstream. With several, it is a load balancer that skips those that refuse.
func StartProxy(t TB, upstreams ...string) *Proxy {
	t.Helper()
	return startProxy(t, upstreams, nil)
}

// StartTLSProxy starts a proxy that speaks TLS to its clients, and plain TCP to upstream.
func StartTLSProxy(t TB, upstream string, config *tls.Config) *Proxy {
	t.Helper()
	return startProxy(t, []string{upstream}, config)
}

func startProxy(t TB, upstreams []string, config *tls.Config) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, "starting a proxy", err)
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	p := &Proxy{Addr: listener.Addr().String(), upstreams: upstreams, links: map[*link]struct{}{}}
	p.changed = sync.NewCond(&p.mu)
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		p.Refuse()
		p.running.Wait()
	})
	return p
}

// Cut breaks every open connection. New ones work.
func (p *Proxy) Cut() {
	p.update(func() {
		for l := range p.links {
			l.close()
			delete(p.links, l)
		}
	})
}

// Refuse breaks every open connection, and each new one until Restore.
func (p *Proxy) Refuse() {
	p.update(func() { p.refusing = true })
	p.Cut()
}

// Stall holds all traffic until Restore, and then delivers it, even if its sender has gone.
func (p *Proxy) Stall() { p.update(func() { p.stalled = true }) }

// Restore ends Refuse and Stall.
func (p *Proxy) Restore() { p.update(func() { p.refusing, p.stalled = false, false }) }

// Disarm removes the traps that no request has matched yet.
func (p *Proxy) Disarm() { p.update(func() { p.traps = nil }) }

// Watch shows each piece that a client sends to f, which may be called from several goroutines and must not keep it.
func (p *Proxy) Watch(f func(request []byte)) { p.update(func() { p.watch = f }) }

func (p *Proxy) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Broadcast()
}

// awaitFlow waits out a stall.
func (p *Proxy) awaitFlow(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.stalled {
		if _, open := p.links[l]; !open {
			return
		}
		p.changed.Wait()
	}
}

func (p *Proxy) serve(client net.Conn) {
	var server net.Conn
	var err error
	for range p.upstreams {
		server, err = net.DialTimeout("tcp", p.upstreams[p.served.Add(1)%uint64(len(p.upstreams))], 10*time.Second)
		if err == nil {
			break
		}
	}
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{proxy: p, client: client, server: server}
	p.update(func() {
		if p.refusing {
			l.close()
		}
		p.links[l] = struct{}{}
	})
	var pumps sync.WaitGroup
	pumps.Go(l.pumpRequests)
	pumps.Go(l.pumpReplies)
	pumps.Wait()
	p.update(func() { delete(p.links, l) })
}

// link is one client's connection.
type link struct {
	proxy          *Proxy
	client, server net.Conn

	// The proxy's mutex guards the rest.
	recent  []byte // the end of the last request, in case a pattern spans two reads
	trap    *armedTrap
	reached Moment
}

const pumpBytes = 64 << 10

func (l *link) close() {
	// The server goes first, so that nothing reaches it which the client sends on seeing the cut.
	_ = l.server.Close()
	// Closing a TLS connection writes to it, which could block.
	_ = l.client.SetDeadline(time.Now())
	_ = l.client.Close()
}

func (l *link) pumpRequests() {
	defer l.close()
	buffer := make([]byte, pumpBytes)
	for {
		n, err := l.client.Read(buffer)
		l.proxy.awaitFlow(l)
		if err != nil {
			return
		}
		if trap := l.onRequest(buffer[:n]); trap != nil && !trap.spring() {
			return
		}
		if _, err := l.server.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func (l *link) pumpReplies() {
	defer l.close()
	buffer := make([]byte, pumpBytes)
	for {
		n, err := l.server.Read(buffer)
		l.proxy.awaitFlow(l)
		if err != nil {
			return
		}
		reply := buffer[:n]
		if trap := l.onReply(); trap != nil {
			if reply = l.wholeReply(reply); !trap.spring() {
				return
			}
		}
		if _, err := l.client.Write(reply); err != nil {
			return
		}
	}
}

// wholeReply reads on until the server falls silent, because it reports progress before it has finished.
func (l *link) wholeReply(start []byte) []byte {
	const silence = 250 * time.Millisecond
	defer func() { _ = l.server.SetReadDeadline(time.Time{}) }()
	reply, buffer := append([]byte(nil), start...), make([]byte, pumpBytes)
	for {
		_ = l.server.SetReadDeadline(time.Now().Add(silence))
		n, err := l.server.Read(buffer)
		reply = append(reply, buffer[:n]...)
		if err != nil {
			return reply
		}
	}
}
