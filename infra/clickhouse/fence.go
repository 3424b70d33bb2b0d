package clickhouse

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"

	"github.com/ClickHouse/ch-go"

	"sluice/handler"
	"sluice/infra/clickhouse/internal/conn"
	"sluice/infra/clickhouse/internal/fault"
	"sluice/infra/clickhouse/internal/settings"
)

// fencedInsert is an INSERT that is opened, then checked, then given one block.
type fencedInsert struct {
	handler.Fence
	pipeline string
	// label goes into the query id, after the try.
	label    string
	sql      string
	settings settings.Set
	block    wireBlock
	// least is how many rows the server must count for its word to be taken.
	least int
	// opened, if it is set, runs before the fence's check.
	opened func(context.Context) error
}

// run sends the insert. Its error is final once the fence was checked.
//
// It outwaits the deadline, and no insert is ever killed: one that is cancelled can
// leave rows in the table and none in its view.
func (in fencedInsert) run(ctx context.Context, p *conn.Pipe) (ack handler.Ack, sent bool, err error) {
	limit, cancel := context.WithTimeout(ctx, in.Deadline+p.Dialer.Timeout)
	defer cancel()
	var g gate
	var stopped error
	err = p.Do(limit, ch.Query{
		Body: in.sql, QueryID: fmt.Sprintf("%s%s%016x", tryPrefix(in.pipeline, in.Try), in.label, rand.Uint64()), Input: in.block.input(&g),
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
				p.Close()
				return stopped
			}
			if running.Err() == nil {
				g.rows, sent = in.block.rows, true
			}
			return running.Err()
		},
		OnProfileEvents: counter(&ack),
	}, in.settings)
	switch {
	case stopped != nil:
		return handler.Ack{}, false, stopped
	case err != nil && g.open:
		return handler.Ack{}, sent, fault.Final{Err: err}
	case err == nil && (!sent || ack.Rows < in.least):
		return handler.Ack{}, sent, cutShort(p, ack.Rows, max(in.least, 1))
	}
	// 26.7 counts each duplicate twice. So the count is exact for none and for all,
	// and may be too high in between.
	ack.Duplicates = min(ack.Duplicates, max(ack.Blocks, 1))
	return ack, sent, err
}

// cutShort is the error for an insert that ended well without its block, as one can
// on a server that is shutting down.
func cutShort(p *conn.Pipe, counted, rows int) error {
	return fault.Final{Err: fault.Away("%s ended an insert having counted %d of its %d rows", p.Address, counted, rows)}
}

func (in fencedInsert) pass(ctx context.Context) error {
	if in.opened != nil {
		if err := in.opened(ctx); err != nil {
			return err
		}
	}
	if err := in.Check(ctx); err != nil {
		return fault.Final{Err: fault.Callers{Cause: err}}
	}
	return nil
}

// counter adds up the events of a whole query, which are those of no one thread.
func counter(ack *handler.Ack) func(context.Context, []ch.ProfileEvent) error {
	return func(_ context.Context, events []ch.ProfileEvent) error {
		for _, e := range events {
			switch {
			case e.ThreadID != 0:
			case e.Name == "InsertedRows":
				ack.Rows += int(e.Value)
			case e.Name == "MergeTreeDataWriterBlocks":
				ack.Blocks += int(e.Value)
			case e.Name == "DuplicatedInsertedBlocks":
				ack.Duplicates += int(e.Value)
			}
		}
		return nil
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
