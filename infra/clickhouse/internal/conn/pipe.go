package conn

import (
	"context"
	"net"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/sethvargo/go-retry"

	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/settings"
)

// Pipe is one connection of ch-go, which sends blocks. One goroutine uses it at a time.
type Pipe struct {
	*Server
	raw    *heldConn
	client *ch.Client
	// uuid names the server that it leads to, and peer is a session's view of that.
	uuid string
	peer Peer
}

// Pipe lends work a connection to the session's own server, so that what the session
// sees holds for it. After an error it is not used again.
func (s *Session) Pipe(ctx context.Context, work func(*Pipe) error) error {
	p, err := retry.DoValue(context.WithoutCancel(ctx), retry.WithMaxRetries(dials, atOnce), func(context.Context) (*Pipe, error) {
		// The servers of Cloud share their tables.
		fits := func(p *Pipe) bool { return p.uuid == s.Peer.UUID || s.Peer.Cloud() }
		p, kept := s.pipes.take(fits)
		if kept && p.ping(ctx) == nil {
			return p, nil
		}
		if kept {
			p.Close()
		}
		p, err := s.newPipe(ctx)
		if err != nil || fits(p) {
			return p, err
		}
		p.Close()
		return nil, retry.RetryableError(fault.Away("%s: %w", s.Address, errElsewhere))
	})
	if err != nil {
		return err
	}
	p.peer = s.Peer
	err = work(p)
	s.pipes.put(p, err == nil && !s.closed.Load())
	return err
}

func (srv *Server) newPipe(ctx context.Context) (*Pipe, error) {
	dialed, err := srv.dial(ctx)
	if err != nil {
		return nil, err
	}
	raw := &heldConn{Conn: dialed}
	raw.open, raw.release = context.WithCancel(context.Background())
	auth := srv.Dialer.Options.Auth
	client, err := ch.Connect(ctx, raw, ch.Options{
		User: auth.Username, Password: auth.Password, Database: auth.Database, ClientName: "sluice",
		Compression: srv.Dialer.compression(raw.RemoteAddr()), HandshakeTimeout: srv.Dialer.SetupTimeout(), ReadTimeout: ch.NoTimeout,
	})
	if err != nil {
		_ = raw.Close()
		return nil, srv.Dialer.greetingError(ctx, srv.Address, err)
	}
	p := &Pipe{Server: srv, raw: raw, client: client}
	ctx, cancel := context.WithTimeout(ctx, srv.Dialer.Timeout)
	defer cancel()
	var uuid proto.ColStr
	err = p.Do(ctx, ch.Query{Body: "SELECT toString(serverUUID())", Result: proto.Results{{Data: &uuid}}, OnResult: func(context.Context, proto.Block) error {
		if uuid.Rows() > 0 {
			p.uuid = uuid.Row(0)
		}
		return nil
	}}, settings.Fresh())
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// heldConn holds back the failure of a write for a moment. A server that throws in the
// middle of a block says why and hangs up, and the driver reports whichever it notices first.
type heldConn struct {
	net.Conn
	open    context.Context
	release context.CancelFunc
}

func (c *heldConn) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	if err != nil {
		select {
		case <-c.open.Done():
		case <-time.After(500 * time.Millisecond):
		}
	}
	return n, err
}

func (c *heldConn) Close() error {
	c.release()
	return c.Conn.Close()
}

// Close hangs up.
func (p *Pipe) Close() { _ = p.raw.Close() }

func (p *Pipe) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, p.Dialer.SetupTimeout())
	defer cancel()
	defer context.AfterFunc(ctx, p.Close)()
	return p.client.Ping(ctx)
}

// Do runs a query until ctx ends. Its error is classified.
func (p *Pipe) Do(ctx context.Context, q ch.Query, sent settings.Set) error {
	for name, value := range p.Dialer.DSNSettings.With(sent) {
		q.Settings = append(q.Settings, ch.Setting{Key: name, Value: value, Important: true})
	}
	// The driver does not notice the end of ctx while it reads or writes.
	defer context.AfterFunc(ctx, p.Close)()
	return p.peer.classify(ctx, p.Address, p.client.Do(ctx, q))
}
