package clickhouse

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"sluice/handler"
)

// pipe is one connection of ch-go, which sends blocks. One goroutine uses it at a time.
type pipe struct {
	*server
	raw    net.Conn
	client *ch.Client
	// places holds what the connection has shown for placeSQL.
	places map[string]bool
}

// pipe lends a connection to work. After an error it is not used again.
func (srv *server) pipe(ctx context.Context, work func(*pipe) error) error {
	p, kept := srv.pipes.take()
	if kept && p.ping(ctx) != nil {
		p.close()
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

func (srv *server) newPipe(ctx context.Context) (*pipe, error) {
	raw, err := srv.dialer.dial(ctx, srv.address)
	if err != nil {
		return nil, err
	}
	auth := srv.dialer.options.Auth
	client, err := ch.Connect(ctx, raw, ch.Options{
		User: auth.Username, Password: auth.Password, Database: auth.Database, ClientName: "sluice",
		Compression: srv.dialer.compression(raw.RemoteAddr()), HandshakeTimeout: srv.dialer.timeout(), ReadTimeout: ch.NoTimeout,
	})
	if err != nil {
		_ = raw.Close()
		return nil, srv.dialer.greetingError(ctx, srv.address, err)
	}
	return &pipe{server: srv, raw: raw, client: client, places: map[string]bool{}}, nil
}

func (p *pipe) close() { _ = p.raw.Close() }

func (p *pipe) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, p.dialer.timeout())
	defer cancel()
	defer context.AfterFunc(ctx, p.close)()
	return p.client.Ping(ctx)
}

// do runs a query until ctx ends. Its error is classified.
func (p *pipe) do(ctx context.Context, q ch.Query, sent settings) error {
	for name, value := range dsnSettings(p.dialer.options).with(sent) {
		q.Settings = append(q.Settings, ch.Setting{Key: name, Value: value, Important: true})
	}
	// The driver does not notice the end of ctx while it reads or writes.
	defer context.AfterFunc(ctx, p.close)()
	return classify(ctx, p.address, p.client.Do(ctx, q))
}

// confirmPlace fails unless the connection leads to this place. An address may
// lead to several servers, so each connection is asked, once.
func (p *pipe) confirmPlace(ctx context.Context, database, place string) error {
	if p.places[place] {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, p.dialer.cfg.Timeout)
	defer cancel()
	var got proto.ColStr
	err := p.do(ctx, ch.Query{Body: placeSQL(database), Result: proto.Results{{Data: &got}}, OnResult: func(context.Context, proto.Block) error {
		return got.ForEach(func(_ int, shown string) error {
			p.places[shown] = true
			return nil
		})
	}}, fresh())
	if err == nil && !p.places[place] {
		return away("%s leads to more than one server, and the tables in %s are not replicated", p.address, database)
	}
	return err
}

// wireColumn is a column's Native bytes, which are sent as they are.
type wireColumn struct {
	name, typ string
	data      [][]byte
}

// wireBlock is a block as it goes to the server.
type wireBlock struct {
	rows    int
	columns []wireColumn
}

// gate holds a block back: the driver sees no rows until it is let through.
type gate struct {
	rows int
	// open says that the server has asked for the block.
	open bool
}

func (b wireBlock) input(g *gate) proto.Input {
	input := make(proto.Input, len(b.columns))
	for i, c := range b.columns {
		input[i] = proto.InputColumn{Name: c.name, Data: gatedColumn{c, g}}
	}
	return input
}

// gatedColumn is a proto.ColInput.
type gatedColumn struct {
	wireColumn
	gate *gate
}

func (c gatedColumn) Type() proto.ColumnType { return proto.ColumnType(c.typ) }
func (c gatedColumn) Rows() int              { return c.gate.rows }

// Infer is how the driver passes on the server's request for the block.
func (c gatedColumn) Infer(proto.ColumnType) error {
	c.gate.open = true
	return nil
}

func (c gatedColumn) EncodeColumn(b *proto.Buffer) {
	for _, chunk := range c.data {
		b.PutRaw(chunk)
	}
}

func (c gatedColumn) WriteColumn(w *proto.Writer) {
	for _, chunk := range c.data {
		w.ChainWrite(chunk)
	}
}

// fencedInsert is an INSERT that is opened, then checked, then given one block.
type fencedInsert struct {
	handler.Fence
	pipeline string
	sql      string
	settings settings
	block    wireBlock
	// opened, if it is set, runs before the fence's check.
	opened func(context.Context) error
}

// insert runs a fenced insert. Its error is final once the fence was checked.
func (p *pipe) insert(ctx context.Context, in fencedInsert) (ack handler.Ack, sent bool, err error) {
	limit, cancel := context.WithTimeout(ctx, in.Deadline+p.dialer.cfg.Timeout)
	defer cancel()
	var g gate
	var stopped error
	err = p.do(limit, ch.Query{
		Body: in.sql, QueryID: fmt.Sprintf("%s%016x", tryPrefix(in.pipeline, in.Try), rand.Uint64()), Input: in.block.input(&g),
		OnInput: func(running context.Context) error {
			switch {
			case sent:
				g.rows = 0
				return io.EOF
			case !g.open:
				// The driver also comes here when the server has refused the statement.
				<-running.Done()
				return running.Err()
			}
			if stopped = in.pass(ctx); stopped != nil {
				p.close()
				return stopped
			}
			if running.Err() == nil {
				g.rows, sent = in.block.rows, true
			}
			return running.Err()
		},
		OnProfileEvents: func(_ context.Context, events []ch.ProfileEvent) error {
			count(&ack, events)
			return nil
		},
	}, in.settings)
	switch {
	case stopped != nil:
		return handler.Ack{}, false, stopped
	case err != nil && g.open:
		return handler.Ack{}, sent, final{err}
	}
	// 26.7 counts each duplicate twice. So the count is exact for none and for all,
	// and may be too high in between.
	ack.Duplicates = min(ack.Duplicates, max(ack.Blocks, 1))
	return ack, sent, err
}

func (in fencedInsert) pass(ctx context.Context) error {
	if in.opened != nil {
		if err := in.opened(ctx); err != nil {
			return err
		}
	}
	if err := in.Check(ctx); err != nil {
		return final{callersError{err}}
	}
	return nil
}

// count adds up the events of a whole query, which are those of no one thread.
func count(ack *handler.Ack, events []ch.ProfileEvent) {
	for _, e := range events {
		if e.ThreadID != 0 {
			continue
		}
		switch e.Name {
		case "InsertedRows":
			ack.Rows += int(e.Value)
		case "MergeTreeDataWriterBlocks":
			ack.Blocks += int(e.Value)
		case "DuplicatedInsertedBlocks":
			ack.Duplicates += int(e.Value)
		}
	}
}

// insertPrefix starts the query id of each of a pipeline's fenced inserts. The
// ids are part of the protocol: workers of different releases look for each other's.
func insertPrefix(pipeline string) string { return "sluice-insert-" + digest(pipeline) + "-" }

func tryPrefix(pipeline string, try handler.Try) string {
	return fmt.Sprintf("%s%d-%d-", insertPrefix(pipeline), try.Batch, try.Attempt)
}

func parseTry(pipeline, queryID string) (try handler.Try, err error) {
	if _, err := fmt.Sscanf(strings.TrimPrefix(queryID, insertPrefix(pipeline)), "%d-%d-", &try.Batch, &try.Attempt); err != nil {
		return try, fmt.Errorf("the open insert %q names no batch: %w", queryID, err)
	}
	return try, nil
}
