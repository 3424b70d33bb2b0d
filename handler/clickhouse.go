package handler

import (
	"context"
	"time"

	"sluice/coerce"
	"sluice/offsets"
	"sluice/shard"
)

// The ports in this file each serve one pipeline, and are safe for concurrent
// use. A call makes one try at each replica at most, bounded in time: the
// caller retries. Opening one does no I/O.

// Store is the offsets table: a compare-and-swap register.
type Store interface {
	// Prepare creates sluice's own tables where they are missing. Many workers
	// may call it at once.
	Prepare(ctx context.Context) error
	// Read returns the pipeline's rows at the highest seq, and maybe older ones,
	// from one scan that sees every swap acknowledged before it began. A missing
	// table gives no rows.
	Read(ctx context.Context) (Snapshot, error)
	// Swap writes the rows as one block, if the top write id is still the one that
	// was read and the read is not too old. Of swaps from one read, one passes at
	// most. No error does not mean that this one passed: read the state back.
	Swap(ctx context.Context, swap Swap) error
}

// Snapshot is one read of the register.
type Snapshot struct {
	Rows []offsets.Row
	// Now is the server's time when the scan began, to the millisecond.
	Now time.Time
}

// Swap is one write of the register.
type Swap struct {
	// After is the greatest write id at the highest seq that was read, or 0 when
	// there were no rows.
	After uint64
	// Expires is the server's time from which the swap must not pass.
	Expires time.Time
	// Token is the same for all swaps from one read, and for no others.
	Token string
	Rows  []offsets.Row
	// Passed, if it is set, may be called before Swap returns, to say that this swap has
	// passed and will not be rolled back.
	Passed func()
}

// Target is the table that is loaded, on all of its shards.
type Target interface {
	// Describe reads the table and the cluster's layout, and checks all that the
	// promise rests on. An unsafe table is a *ConfigError that holds its mend.
	Describe(ctx context.Context) (*Table, error)
	// Probe takes a fresh reading of every shard. It is called for every batch.
	Probe(ctx context.Context) (Probe, error)
	// Insert opens an INSERT, then calls Fence.Check, then sends one block. The
	// statement's form depends on the table and the columns, never on the rows.
	// It fails with ErrTableChanged, before Check, unless the table still takes
	// the block's columns as they were described.
	Insert(ctx context.Context, insert Insert) (Ack, error)
	// DryRun computes all that an insert would (casts, the transform, defaults,
	// constraints and keys, but no views) and stores nothing. It fails with a
	// *RefusedError where the insert would. It returns the origins of the rows
	// that would be stored, as their position columns give them, or nil for a
	// table without those.
	DryRun(ctx context.Context, table *Table, block *coerce.Block) ([]coerce.Origin, error)
	// Running lists the pipeline's open inserts, of rows and of dead letters, on
	// every replica of every shard. It fails unless all of them answer.
	Running(ctx context.Context) ([]Try, error)
	// Landed returns the origins of the batch's rows on all shards, from reads that
	// see every acknowledged insert. Row is 0 in a table without that column.
	Landed(ctx context.Context, table *Table, batch *offsets.Batch) ([]coerce.Origin, error)
	// Committed counts the parts that a shard's own log shows the attempt's tries
	// to have committed, in the target and its views' targets. It may count too
	// few, and is 0 on a server that keeps no such log.
	Committed(ctx context.Context, shardID string, try Try, since time.Time) (int, error)
	// AddColumns adds columns on every shard. Many workers may call it at once.
	AddColumns(ctx context.Context, columns []coerce.Column) error
}

// Table is a description of the target. It is not changed once it is returned.
type Table struct {
	// Name is "db.table", as configured.
	Name string
	// Version changes with any DDL on the table, its views or their targets, and
	// with the cluster's layout.
	Version uint64
	// IDs holds, for each server that was read, an id that changes when the table is swapped or made anew.
	IDs map[string]string
	// Columns are those that a message may fill: under a transform, its input.
	Columns []coerce.Column
	// Placement spells what the server adds to deciding a row's table partition or
	// rejection: partition keys and what they rest on, constraints, the transform.
	// An added column does not change it.
	Placement string
	// Routing is the rule for new batches. A shard keeps its id when others are
	// added, and when its replicas change.
	Routing shard.Routing
	// Transformed says that a transform may drop or multiply rows.
	Transformed bool
	// Idempotent says that a row that is sent twice ends up there once: the table
	// is a ReplacingMergeTree without views.
	Idempotent bool
	// NoEvidence says why the table cannot show which of a batch's rows it has,
	// as a clause ("it has views"). It is empty when it can.
	NoEvidence string
	// HasRow says that the table stores _row.
	HasRow bool
	// Sleeps says that the service is suspended while nobody queries it, as on ClickHouse Cloud.
	Sleeps bool
}

// Probe is a reading of the target.
type Probe struct {
	// Version is what Describe would give as Table.Version.
	Version uint64
	// Gauges has one member for each shard.
	Gauges []offsets.Gauge
}

// Try names an attempt at a batch.
type Try struct {
	Batch   offsets.BatchID
	Attempt int
}

// Fence keeps a frozen worker from writing late.
type Fence struct {
	Try
	// Deadline is how long the server lets the INSERT stay open.
	Deadline time.Duration
	// Check runs once the INSERT is open and shows in Running. If it fails,
	// nothing is sent, and its error is returned as it is.
	Check func(ctx context.Context) error
}

// Insert is one shard's share of a batch.
type Insert struct {
	Fence
	Table *Table
	Shard string
	Token string
	// Mark and Steady go into the try's receipt: see Witness.
	Mark   uint64
	Steady bool
	// Replay says that rows may have been sent under the token before.
	Replay bool
	// FromMs is a timestamp from which Kafka gives all of the batch's records, or 0 where none is known.
	FromMs int64
	// Block has at least one row.
	Block *coerce.Block
}

// Ack is the server's acknowledgement of an insert.
type Ack struct {
	// Rows is the number of rows that came out of the transform, or were sent
	// where there is none, whether or not they were duplicates.
	Rows int
	// Blocks counts the parts that the insert made or found to be duplicates, in
	// the target and its views' targets. Duplicates counts the latter.
	Blocks, Duplicates int
}

// DeadLetters is the table of rejected messages. It holds one letter for each
// record, however often that was written.
type DeadLetters interface {
	// Write stores letters, fenced as Target.Insert is. A letter replaces the
	// earlier one for its record, also one that is marked as loaded.
	Write(ctx context.Context, fence Fence, letters []Letter) error
	// Read hands over the letters in a range, by offset, in bounded memory and
	// from a read that sees every acknowledged write. It stops at each's error.
	Read(ctx context.Context, r offsets.Range, incarnation uint32, each func(Letter) error) error
}

// Letter is a dead letter. It gives back its record exactly, nil or empty.
type Letter struct {
	coerce.Reject
	Incarnation uint32
	// Batch rejected the record, in the attempt that began at Time.
	Batch offsets.BatchID
	Time  time.Time
	// LoadedBy is the later batch that loaded the record after all, Discarded, or 0.
	LoadedBy offsets.BatchID
}

// History is the history table.
type History interface {
	// Append stores entries in one insert. An entry counts once, however often it
	// is appended.
	Append(ctx context.Context, entries []offsets.Entry) error
}
