// Package contract pins the facts about ClickHouse that the protocol leans on.
//
// The suite knows only the handler's ports and a Server. It runs on the real
// adapter and on the simulation's fake, so that the fake cannot drift. It starts no
// goroutine and reads no clock: what must happen during an insert happens in the
// fence's check, and time passes through Server.Sleep.
package contract

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/coerce"
	"sluice/coerce/json"
	"sluice/handler"
	"sluice/offsets"
)

// Window is the number of blocks that each table of a Server remembers.
const Window = 1000

// TablePartitions is how many the tables have. A row's is its offset modulo this.
const TablePartitions = 3

// Setup says what a test needs. The target has one shard, is not replicated, and
// has the column n and all position columns.
type Setup struct {
	// View adds a materialized view, which copies every row into a second table.
	View bool
	// Transform adds a transform that drops Filtered records.
	Transform bool
	// Replacing makes the target a ReplacingMergeTree.
	Replacing bool
	// Restarts says that the test restarts, kills or restores the server.
	Restarts bool
	Logs     Logs
	// Floods says that the test fills a window, which replicas trim only later.
	Floods bool
}

// Logs is what a worker may do with the server's logs.
type Logs int

// The rights to the logs.
const (
	// Flushed logs may be flushed and read, and Unflushed ones only read.
	Flushed Logs = iota
	Unflushed
	// None are kept.
	None
)

// Kind is what the server makes of a record.
type Kind int

// The kinds of record.
const (
	Good Kind = iota
	// Filtered is dropped by the transform.
	Filtered
	// Poison breaks a constraint.
	Poison
)

// Ports are one worker's.
type Ports struct {
	Store   handler.Store
	Target  handler.Target
	Letters handler.DeadLetters
	History handler.History
}

// Server is a new ClickHouse with one pipeline's target, and no state yet.
type Server interface {
	// Context is for calls of the ports.
	Context() context.Context
	// Worker gives the ports of one more worker of the pipeline.
	Worker() Ports
	// Record gives a JSON record of one row. All are of one Kafka partition.
	Record(offset int64, kind Kind) coerce.Record
	// Stored gives the offsets of the rows in the target, then in the view's target
	// if there is one. It leaves out Flood's rows.
	Stored() [][]int64
	// Entries gives the ids in the history.
	Entries() []uint64
	// Flood has another writer put so many blocks into the target.
	Flood(blocks int)
	// Retype changes the type of the column n.
	Retype()
	// Restart shuts the server down in order, and returns once it is back.
	Restart()
	// Kill is Restart with SIGKILL.
	Kill()
	// Do has an operator work on the target.
	Do(Chore)
	// Backup copies the target and the state. Restore puts them back: into the same tables, or into new ones.
	Backup()
	Restore(inPlace bool)
	// Sleep lets time pass.
	Sleep(time.Duration)
}

// Run runs the suite. with must call body with a new Server, and may do so from
// within a scheduler of its own.
func Run(t *testing.T, with func(t *testing.T, setup Setup, body func(Server))) {
	t.Helper()
	run(t, append(commonFacts(), choreFacts()...), with)
}

// RunReplicated runs the part of the suite that holds as it is for a shard of several replicas.
func RunReplicated(t *testing.T, with func(t *testing.T, setup Setup, body func(Server))) {
	t.Helper()
	run(t, slices.DeleteFunc(commonFacts(), func(f fact) bool { return f.setup.Restarts || f.setup.Floods || f.setup.Logs != Flushed }), with)
}

func commonFacts() []fact {
	return slices.Concat(swapFacts(), tokenFacts(), fenceFacts(), evidenceFacts(), letterFacts(), receiptFacts())
}

func run(t *testing.T, facts []fact, with func(t *testing.T, setup Setup, body func(Server))) {
	t.Helper()
	for _, f := range facts {
		t.Run(f.name, func(t *testing.T) {
			with(t, f.setup, func(server Server) {
				s := &scene{T: t, Server: server, Ports: server.Worker(), ctx: server.Context()}
				require.NoError(t, s.Store.Prepare(s.ctx))
				f.check(s)
			})
		})
	}
}

// fact is one test.
type fact struct {
	name  string
	setup Setup
	check func(*scene)
}

// scene is a test, its server and its first worker.
type scene struct {
	*testing.T
	Server
	Ports
	ctx       context.Context
	described *handler.Table
	other     handler.Witness
}

// patience is a deadline that no test reaches, even on a loaded machine.
const patience = 3 * time.Minute

func (s *scene) table() *handler.Table {
	if s.described == nil {
		var err error
		s.described, err = s.Target.Describe(s.ctx)
		require.NoError(s, err)
	}
	return s.described
}

func (s *scene) probe() handler.Probe {
	probe, err := s.Target.Probe(s.ctx)
	require.NoError(s, err)
	require.Len(s, probe.Gauges, 1)
	return probe
}

// good gives good records at these offsets.
func (s *scene) good(at ...int64) []coerce.Record {
	records := make([]coerce.Record, len(at))
	for i, offset := range at {
		records[i] = s.Record(offset, Good)
	}
	return records
}

func (s *scene) block(batch offsets.BatchID, records []coerce.Record) *coerce.Block {
	codec, err := coerce.NewCodec(json.Format{}, coerce.Options{})
	require.NoError(s, err)
	builder, err := codec.NewBuilder(s.table().Columns)
	require.NoError(s, err)
	require.NoError(s, builder.Add(records))
	block := builder.Result().Block
	require.Equal(s, len(records), block.Rows())
	block.Stamp(uint64(batch), time.Unix(1_900_000_000, 0))
	return block
}

// fence is one whose check passes.
func fence(batch offsets.BatchID) handler.Fence {
	return handler.Fence{Try: handler.Try{Batch: batch}, Deadline: patience, Check: func(context.Context) error { return nil }}
}

func (s *scene) insertOf(batch offsets.BatchID, token string, records []coerce.Record) handler.Insert {
	return handler.Insert{Fence: fence(batch), Table: s.table(), Shard: s.table().Routing.Shards[0], Token: token, Block: s.block(batch, records)}
}

// insert sends good records as batch 1.
func (s *scene) insert(token string, at ...int64) handler.Ack {
	ack, err := s.Target.Insert(s.ctx, s.insertOf(1, token, s.good(at...)))
	require.NoError(s, err)
	return ack
}

// holds requires that every table has the rows of these offsets, and no others.
func (s *scene) holds(at ...int64) {
	s.Helper()
	for _, stored := range s.Stored() {
		require.ElementsMatch(s, at, stored)
	}
}

func (s *scene) running() []handler.Try {
	tries, err := s.Target.Running(s.ctx)
	require.NoError(s, err)
	return tries
}

// await lets time pass until done reports true.
func (s *scene) await(what string, done func() bool) {
	s.Helper()
	const step = 100 * time.Millisecond
	for waited := time.Duration(0); !done(); waited += step {
		require.Less(s, waited, patience, "waiting for %s", what)
		s.Sleep(step)
	}
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
