package offsets

import (
	"fmt"
	"slices"
	"time"

	"sluice/shard"
)

// BatchID identifies a batch. It is the value of the _batch column.
type BatchID uint64

// Batch is a planned batch: all that another worker needs to finish it.
type Batch struct {
	ID   BatchID `json:"id,string"`
	Lane string  `json:"lane"`
	// Parts is sorted by key, with one part for each partition.
	Parts   []Part `json:"parts"`
	Records int64  `json:"records"`
	Bytes   int64  `json:"bytes"`
	// MultiRow says that some message held several rows.
	MultiRow bool `json:"multi_row,omitempty"`
	// Provable says that every attempt so far wrote to a table that can show
	// which of the batch's rows it has.
	Provable bool `json:"provable,omitempty"`
	// Reload says that some of these records were loaded before, so that they
	// may have dead letters already.
	Reload    bool          `json:"reload,omitempty"`
	Routing   shard.Routing `json:"routing"`
	Deadline  time.Duration `json:"deadline_ns"`
	PlannedAt time.Time     `json:"planned_at"`
	Attempt   Attempt       `json:"attempt"`
	// Epoch counts takeovers and renewals, and Free says that the owner has halted.
	// They only set the length of a lease.
	Epoch int  `json:"epoch,omitempty"`
	Free  bool `json:"free,omitempty"`
}

// Part is one partition's share of a batch.
type Part struct {
	Range
	Records int64 `json:"records"`
	// Trimmed says that a person gave up an end of the range, so that a replay
	// finds fewer records.
	Trimmed bool `json:"trimmed,omitempty"`
	// Epoch belongs to the part's last position, and TimestampMs and Tail to its last records.
	Epoch       int32 `json:"epoch"`
	TimestampMs int64 `json:"timestamp_ms,omitempty"`
	Tail        Tail  `json:"tail,string,omitempty"`
}

// Ranges lists the batch's ranges.
func (b *Batch) Ranges() []Range {
	ranges := make([]Range, len(b.Parts))
	for i, p := range b.Parts {
		ranges[i] = p.Range
	}
	return ranges
}

// Part returns the batch's part of a partition, if it has one.
func (b *Batch) Part(key Key) (Part, bool) {
	i, ok := slices.BinarySearchFunc(b.Parts, key, func(p Part, k Key) int { return p.Compare(k) })
	if !ok {
		return Part{}, false
	}
	return b.Parts[i], true
}

// SameParts leaves tails aside, since an older build's swap erases them.
func (b *Batch) SameParts(other *Batch) bool {
	return slices.EqualFunc(b.Parts, other.Parts, func(x, y Part) bool {
		x.Tail = y.Tail
		return x == y
	})
}

// Keys lists the batch's partitions.
func (b *Batch) Keys() []Key {
	keys := make([]Key, len(b.Parts))
	for i, p := range b.Parts {
		keys[i] = p.Key
	}
	return keys
}

func (b *Batch) String() string { return fmt.Sprintf("batch %d (%s)", b.ID, Describe(b.Ranges())) }

// Attempt is a run of tries at a batch that share their tokens.
type Attempt struct {
	Number int  `json:"number"`
	Send   Send `json:"send"`
	// Worker began the attempt, at the server's time StartedAt. It is empty for an
	// attempt that a person asked for, until a worker begins it with its own setup.
	Worker    string    `json:"worker"`
	StartedAt time.Time `json:"started_at"`
	// Helper is the last worker to take the attempt over or to renew its lease, at
	// HelpedAt. While it is empty, none but Worker can have sent anything under these tokens.
	Helper   string    `json:"helper,omitempty"`
	HelpedAt time.Time `json:"helped_at,omitzero"`
	// Columns names the columns that are sent.
	Columns []string `json:"columns"`
	// Placement hashes what decides a row's shard, table partition or rejection.
	Placement uint64 `json:"placement,string"`
	// Gauges has one reading for each shard, from before the attempt began.
	Gauges []Gauge `json:"gauges"`
	// Replaces says that earlier attempts may have landed, and that this one's rows replace theirs.
	Replaces bool `json:"replaces,omitempty"`
	// Expected is nil until the records are decoded, or where an older worker has dropped it.
	Expected *Expected `json:"expected,omitempty"`
}

// Expected is what an attempt's records became. With it, a batch that has landed
// can be finished without them. It is not changed once it is made.
type Expected struct {
	// Rows has one count for each shard of the routing.
	Rows   []int  `json:"rows"`
	Counts Counts `json:"counts"`
}

// Equal reports whether two, of which either may be nil, say the same.
func (e *Expected) Equal(other *Expected) bool {
	if e == nil || other == nil {
		return e == other
	}
	return e.Counts == other.Counts && slices.Equal(e.Rows, other.Rows)
}

// Send says which of a batch's records an attempt writes, and where.
type Send string

const (
	// SendAll sends every row.
	SendAll Send = "all"
	// SendMissing looks in the table first, and sends the rows that it lacks.
	SendMissing Send = "missing"
	// SendLetters sends no row: a person chose to dead-letter the batch.
	SendLetters Send = "letters"
)

// Gauge is a reading of how much one shard's tables can have forgotten.
type Gauge struct {
	Shard string `json:"shard"`
	// Now and Booted are the server's own times. Booted is good to BootSlack.
	Now    time.Time `json:"now"`
	Booted time.Time `json:"booted"`
	// Release is the server's feature release, such as "26.7".
	Release string `json:"release"`
	// Windows has one member for each table that keeps tokens: the target, and
	// the targets of its views, however deep.
	Windows []Window `json:"windows"`
	// Definitions has one member for the target, and for each view and table that an
	// insert reaches. It and Key are empty where an older worker has written the state.
	Definitions []Definition `json:"definitions,omitempty"`
	// Key hashes the target's sorting key, with the columns that it rests on.
	Key uint64 `json:"key,string,omitempty"`
}

// Definition is how one table or view was defined.
type Definition struct {
	Table string `json:"table"`
	// Text hashes all but the columns, and Columns holds ColumnHashSize bytes for each.
	Text    uint64 `json:"text,string"`
	Columns []byte `json:"columns"`
	// Version counts a replicated table's changes, on all of its replicas.
	Version int32 `json:"version,omitempty"`
	// UUID and Modified, in seconds, are as Server has them, and mean nothing on another.
	Server   string `json:"server"`
	UUID     string `json:"uuid"`
	Modified int64  `json:"modified"`
	// Feeds names, for a view, each table below it that keeps tokens. It is not stored.
	Feeds []string `json:"-"`
}

// ColumnHashSize is the length of one column's hash in a Definition.
const ColumnHashSize = 4

// BootSlack is how far two readings of one boot time may differ. The server
// gives its time and its uptime in whole seconds.
const BootSlack = time.Second

// Window is one table's memory of tokens.
type Window struct {
	Table string `json:"table"`
	// ID changes when the table is dropped and created again, or exchanged. It
	// is the same on all of a shard's replicas.
	ID         string `json:"id"`
	Replicated bool   `json:"replicated,omitempty"`
	// Blocks and Seconds are the window's size. Seconds is 0 where time does
	// not matter.
	Blocks  int64 `json:"blocks"`
	Seconds int64 `json:"seconds,omitempty"`
	// Counters holds how many block numbers were given out: for each table
	// partition where the table is replicated, else one count, under "".
	Counters map[string]int64 `json:"counters,omitempty"`
	// Gone holds, under the same keys, how many were given out before the oldest part
	// that still has rows. It is not stored.
	Gone map[string]int64 `json:"-"`
}
