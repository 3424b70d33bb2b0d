package handler

import (
	"context"
	"time"

	"sluice/coerce"
	"sluice/offsets"
)

// Runtime is time, chance and concurrency. This package has no other source of
// them, so that a simulation can replay any run from its seed.
type Runtime interface {
	Now() time.Time
	// Sleep returns ctx's error if that ends first.
	Sleep(ctx context.Context, d time.Duration) error
	// Random returns 64 random bits.
	Random() uint64
	// Backoff returns capped, jittered waits that start near first and grow.
	Backoff(first, most time.Duration) Backoff
	// Go runs f beside the caller, who must wait for it.
	Go(f func()) Task
}

// Backoff is a series of waits, as go-retry gives them.
type Backoff interface {
	Next() (wait time.Duration, stop bool)
}

// Task is a function that Runtime.Go started.
type Task interface {
	// Wait reports whether the function has returned, waiting up to d for that.
	Wait(d time.Duration) bool
}

// Observer is told what a worker does. Its methods are safe for concurrent use,
// and return at once.
type Observer interface {
	// Ready says whether the worker has passed its checks and joined its group.
	Ready(ready bool)
	// Alive is called on every turn of the worker's loop, and on every retry.
	Alive()
	// Finished reports a batch that this worker saw through.
	Finished(batch BatchReport)
	// Lag replaces all earlier figures with those of the partitions owned now.
	Lag(lags []Lag)
	// Conflict reports a swap that lost to another.
	Conflict()
	// Retry reports a failure that is being waited out.
	Retry(service string)
	// Doubt reports a batch that was in doubt, whether or not that led to a halt.
	Doubt()
	Halted(kind offsets.HaltKind)
}

// BatchReport describes a finished batch.
type BatchReport struct {
	offsets.Entry
	Rejects       map[RejectKind]int
	Changed       map[string]int
	UnknownFields int
	Losses        []coerce.Loss
	// Gaps are those of all the worker's batches so far. It is nil unless they have changed.
	Gaps *coerce.Gaps
	// Latency runs from the Kafka timestamp of the oldest of the partitions' first
	// records to the server's acknowledgement. It is 0 where that is not known.
	Latency time.Duration
}

// RejectKind is a cause of rejects, with its column if it has one.
type RejectKind struct {
	Cause  coerce.Cause
	Column string
}

// Lag is how far one partition is behind.
type Lag struct {
	offsets.Key
	Records int64
	// Age is the time since the last loaded record's timestamp, or 0 when the
	// partition is caught up or that is not known.
	Age time.Duration
}

// Budget is one pipeline's part in the memory and the inserts of its process.
type Budget interface {
	// BatchBytes returns the most that the pipeline's next batch may hold, given
	// how many records it is behind. A worker holds two batches at a time.
	BatchBytes(lag int64) int
	// Insert waits for the pipeline's turn to write a batch of that size. The turn
	// is given back between tries, so a table that is away blocks no other.
	Insert(ctx context.Context, bytes int) (done func(), err error)
}
