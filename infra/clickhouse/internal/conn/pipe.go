package conn

import (
	"context"
	"net"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/settings"
)

// Pipe is one connection of ch-go, which sends blocks. One goroutine uses it at a time.
type Pipe struct {
	*Server
	raw    net.Conn
	client *ch.Client
	// shown holds the texts that the connection has shown.
	shown map[string]bool
}

// Pipe lends a connection to work. After an error it is not used again.
func (srv *Server) Pipe(ctx context.Context, work func(*Pipe) error) error {
	p, kept := srv.pipes.take()
	if kept && p.ping(ctx) != nil {
		p.Close()
		kept = false
	}
	if !kept {
		var err error
		if p, err = srv.newPipe(ctx); err != nil {
			return err
		}
	}
	err := work(p)
	srv.pipes.put(p, err == nil && !srv.closed.Load())
	return err
}

func (srv *Server) newPipe(ctx context.Context) (*Pipe, error) {
	raw, err := srv.Dialer.dial(ctx, srv.Address)
	if err != nil {
		return nil, err
	}
	auth := srv.Dialer.Options.Auth
	client, err := ch.Connect(ctx, raw, ch.Options{
		User: auth.Username, Password: auth.Password, Database: auth.Database, ClientName: "sluice",
		Compression: srv.Dialer.compression(raw.RemoteAddr()), HandshakeTimeout: srv.Dialer.SetupTimeout(), ReadTimeout: ch.NoTimeout,
	})
	if err != nil {
		_ = raw.Close()
		return nil, srv.Dialer.greetingError(ctx, srv.Address, err)
	}
	return &Pipe{Server: srv, raw: raw, client: client, shown: map[string]bool{}}, nil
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
	return fault.Classify(ctx, p.Address, p.client.Do(ctx, q))
}

// Shows says whether the query, of one String column, gives this text. An address
// may lead to several servers, so each connection is asked, until it has shown it.
func (p *Pipe) Shows(ctx context.Context, sql, text string) (bool, error) {
	if p.shown[text] {
		return true, nil
	}
	ctx, cancel := context.WithTimeout(ctx, p.Dialer.Timeout)
	defer cancel()
	var got proto.ColStr
	err := p.Do(ctx, ch.Query{Body: sql, Result: proto.Results{{Data: &got}}, OnResult: func(context.Context, proto.Block) error {
		return got.ForEach(func(_ int, shown string) error {
			p.shown[shown] = true
			return nil
		})
	}}, settings.Fresh())
	return p.shown[text], err
}
