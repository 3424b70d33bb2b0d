package dedup

import (
	"time"

	"sluice/offsets"
)

// Case is all that the next step in settling a batch rests on.
type Case struct {
	// Batch is as it is stored, or nil once it is over.
	Batch *offsets.Batch
	// Now is the state's server's time. Every time in a Case is by that clock.
	Now time.Time
	Worker
	Progress
	Seen
}

// Worker is the one who asks, with its table and its settings.
type Worker struct {
	ID   string
	Lane string
	// Agrees says that it would sort the attempt's records as the worker that began it did.
	Agrees bool
	// Shards are those that the table has now.
	Shards []string
	// Idempotent, Transformed and NoEvidence are as in handler.Table.
	Idempotent, Transformed bool
	NoEvidence              string
	// Replays and TrustsRestarts are the risks that ON_DOUBT accepts.
	Replays, TrustsRestarts bool
}

// Progress is what the worker has done in the attempt.
type Progress struct {
	// Tries and Acks have one member for each shard of the batch's routing.
	Tries []Tries
	Acks  []*Receipt
	// Built is nil until the records are decoded. The steps after that go in this order.
	Built                     *offsets.Expected
	LettersWritten, Announced bool
	// Marked says that the letters of records which were loaded after all are marked so.
	Marked bool
	// Refusal is the server's last answer, if it threw on the rows. Searched says
	// that the search for those rows reached its bound.
	Refusal  string
	Searched bool
	// Heavy holds the server's answers when it refused the batch for its size or time.
	Heavy []string
	// Vouched says that a person has called the batch wholly there.
	Vouched bool
	// LogsTake is the shorter of the last two readings of the logs. Slow logs would otherwise
	// always be too old to use, while one freeze must not make old ones pass for fresh.
	LogsTake time.Duration
}

// Tries is what a worker knows of all tries, by anybody, under one shard's token.
type Tries int

const (
	// Unknown says that one may have landed, wholly or in part.
	Unknown Tries = iota
	// Never says that none has passed its fence.
	Never
	// Refused says that each was this worker's, and the server threw on it. A part may have landed.
	Refused
)

// Seen is what the worker has found out since any try last passed a fence.
type Seen struct {
	// Since is when it began to find out.
	Since time.Time
	// Open is nil while a try may be open.
	Open *Open
	// ClearAt is when the listings began to show no try, or zero.
	ClearAt time.Time
	// Logs and Found are keyed by a shard's place in the routing. Found counts the
	// batch's rows in the table, and is below 0 where a missing row proves nothing.
	Logs  map[int]Logged
	Found map[int]int
	// Gauges is nil until they are read, which must be after the logs.
	Gauges []offsets.Gauge
	// Missing counts, for each shard, the built rows that a look did not find. It is
	// nil before the look. Unprovable says why the look was no use.
	Missing    []int
	Unprovable string
}

// Open is one listing of the open inserts.
type Open struct {
	// At is when it began.
	At time.Time
	// Running says that one of them is the batch's.
	Running bool
	Silent  []Server
}

// Server is a replica that could not be asked.
type Server struct {
	Address string
	// Inactive says that Keeper has ended its session.
	Inactive bool
}

// Receipt is the server's word that a try completed, views included: its
// acknowledgement, or a row of its query log.
type Receipt struct {
	// Sent rows went in, and Rows came out of the transform.
	Sent, Rows int
	// Blocks counts the parts that the try made or found to be duplicates, and
	// Duplicates the latter.
	Blocks, Duplicates int
	// Steady says that the try's fence found no restart since the attempt's gauge.
	Steady bool
}

// Logged is what one shard's logs show since the attempt's gauge. Any of it may be
// too little, and all of it is zero without the logs.
type Logged struct {
	// At is when the logs were read. The caller sets it.
	At time.Time
	// Lag is how long the server may take to write an event to them, or 0 if they were flushed.
	Lag      time.Duration
	Receipts []Receipt
	// Restored says that the state or the table may have come from a backup since.
	// The log outlives that, and the rows do not.
	Restored bool
	// Parts counts those that the attempt's tries committed. Vanished names a table
	// in which no live part covers one of them.
	Parts    int
	Vanished string
	// Doubt is what one of the replicas shows against the tokens, as a clause.
	Doubt string
	// Taken counts, by table, the window's slots that all writers have used.
	Taken map[string]int64
}

// Action is a kind of step.
type Action string

// The actions.
const (
	// Leave ends the worker's dealings with the batch for now: it is over, or another's.
	Leave Action = "leave"
	// Shun ends them for good: the batch needs its own lane's settings.
	Shun Action = "shun"
	// TakeOver makes the worker the owner. It must then forget all that it has Seen.
	TakeOver Action = "take over"
	// Wait lets a moment pass, after which Open and Logs are out of date.
	Wait Action = "wait"

	// These fill in Seen.
	ListTries  Action = "list tries"
	ReadLogs   Action = "read logs"
	ReadGauges Action = "read gauges"
	CountRows  Action = "count rows"
	Look       Action = "look"

	// These move Progress on.
	Build        Action = "build"
	FindRefused  Action = "find refused"
	WriteLetters Action = "write letters"
	Announce     Action = "announce"
	Send         Action = "send"
	MarkLetters  Action = "mark letters"

	// Begin starts the next attempt.
	Begin  Action = "begin"
	Finish Action = "finish"
	Halt   Action = "halt"
)

// Step is what a worker does next.
type Step struct {
	Action Action
	// Shards are the places in the routing that ReadLogs, CountRows and Send are for.
	Shards []int
	// Steady holds those of a Send whose fences can vouch that there was no restart.
	Steady []int
	// Attempt is the kind that Begin starts, and Replaces is as in offsets.Attempt.
	Attempt  offsets.Send
	Replaces bool
	// Receipts are those that a Finish rests on.
	Receipts []Receipt
	// Kind is a Halt's.
	Kind offsets.HaltKind
	// Reason says, as a clause, what is waited for or doubted. For a Halt it follows the batch's name.
	Reason string
	// Predated says that a Halt's token is older than the attempt's gauges, which the state must remember.
	Predated bool
	// Risky says that ON_DOUBT took the place of a person.
	Risky bool
}
