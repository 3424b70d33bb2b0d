// Package audit compares what a pipeline has passed with its table and its dead
// letters, offset by offset.
//
// It reads the records again and decodes them as the loader would, so it owes
// nothing to the loader's own counts. It writes nothing itself, takes a fixed amount of
// memory, and may run beside workers. What it cannot check, it says.
package audit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"sluice/coerce"
	"sluice/handler"
	"sluice/offsets"
)

// Kafka is the part of handler.Kafka that an audit uses.
type Kafka interface {
	Describe(ctx context.Context, topics []string) (handler.Cluster, error)
	Compacted(ctx context.Context, topic string) (bool, error)
	Bounds(ctx context.Context, keys []offsets.Key) (map[offsets.Key]offsets.Interval, error)
	OffsetsAt(ctx context.Context, keys []offsets.Key, t time.Time) (map[offsets.Key]int64, error)
	Read(ctx context.Context, ranges []offsets.Range, each func([]coerce.Record) error) error
}

// Store is the reading half of handler.Store.
type Store interface {
	Read(ctx context.Context) (handler.Snapshot, error)
}

// DeadLetters is the reading half of handler.DeadLetters.
type DeadLetters interface {
	Read(ctx context.Context, r offsets.Range, incarnation uint32, each func(handler.Letter) error) error
}

// Target is the table that was loaded, on all of its shards.
type Target interface {
	// Inspect describes the table, safe or not.
	Inspect(ctx context.Context) (*handler.Table, Traits, error)
	// DryRun is handler.Target's.
	DryRun(ctx context.Context, table *handler.Table, block *coerce.Block) ([]coerce.Origin, error)
	// Rows hands over the position of each row in a range, in any order, from reads
	// that see every acknowledged insert. Row is 0 in a table without _row.
	Rows(ctx context.Context, r offsets.Range, each func(offset int64, row uint32)) error
	// Count returns the number of rows in the table.
	Count(ctx context.Context) (int64, error)
}

// Traits say how far a table's rows can testify.
type Traits struct {
	// Blind says why the rows do not tell their partitions and offsets, as a clause
	// ("it does not store _offset"). It is empty when they do.
	Blind string
	// HasTopic says that the table stores _topic.
	HasTopic bool
	// Overwrites says that one record's row may replace another's.
	Overwrites bool
	// Expires says that a TTL deletes rows.
	Expires bool
}

// Auditor audits one pipeline. Every field must be set.
type Auditor struct {
	Pipeline    string
	Codec       *coerce.Codec
	Kafka       Kafka
	Store       Store
	Target      Target
	DeadLetters DeadLetters
	Runtime     handler.Runtime
	Log         *slog.Logger
	// Patience is how long a service that is away is waited for.
	Patience time.Duration
}

// Request narrows an audit. Its zero value asks for all that the pipeline has
// passed and Kafka still has.
type Request struct {
	From, To handler.Point
	// Partitions is empty for all of them.
	Partitions []offsets.Key
	// Window is the number of offsets that are compared at a time, or 0 for
	// DefaultWindow. Each takes some 24 bytes, and each window one scan of the
	// table's position columns.
	Window int64
}

// DefaultWindow keeps the comparison within about 100 MB.
const DefaultWindow = 4_000_000

// run is one audit.
type run struct {
	*Auditor
	table    *handler.Table
	traits   Traits
	foreseer *foreseer
	report   Report
}

// Run audits the pipeline. A difference is no error: see Report.Differs.
func (a *Auditor) Run(ctx context.Context, request Request) (Report, error) {
	r := &run{Auditor: a, report: newReport(a.Pipeline)}
	var scopes []scope
	err := r.patiently(ctx, func() (err error) {
		scopes, err = r.prepare(ctx, request)
		return err
	})
	if err != nil {
		return Report{}, err
	}
	w := &window{size: request.Window}
	if w.size <= 0 {
		w.size = DefaultWindow
	}
	for i := range scopes {
		if err := r.auditPartition(ctx, &scopes[i], w); err != nil {
			return Report{}, err
		}
	}
	if r.traits.Blind != "" {
		err = r.patiently(ctx, func() error {
			rows, err := r.Target.Count(ctx)
			r.report.TableRows = &rows
			return err
		})
	}
	return r.report, err
}

// prepare reads the state and the table, and says what there is to audit.
func (r *run) prepare(ctx context.Context, request Request) ([]scope, error) {
	r.report = newReport(r.Pipeline)
	state, err := r.readState(ctx)
	if err != nil {
		return nil, err
	}
	if state.Seq == 0 {
		return nil, wrong("pipeline %q has no state, so it has passed nothing. Check SLUICE_PIPELINE, or run: sluice status", r.Pipeline)
	}
	if r.table, r.traits, err = r.Target.Inspect(ctx); err != nil {
		return nil, err
	}
	if state.Source.Target != r.table.Name {
		return nil, wrong("pipeline %q loads %s, not %s. Check SLUICE_PIPELINE and SLUICE_TABLE", r.Pipeline, state.Source.Target, r.table.Name)
	}
	r.report.Table = r.table.Name
	r.noteTraits(state)
	if state.Repairing() {
		r.report.limit(fmt.Sprintf("%q is unfinished, so some repeats may be old rows that it has yet to remove. Let it finish, or run it again.", state.Repair().Lane))
	}
	if r.foreseer, err = newForeseer(r.Codec, r.Target, r.table, r.traits, r.Runtime.Now()); err != nil {
		return nil, &handler.ConfigError{Err: err}
	}
	return r.scopes(ctx, state, request)
}

func (r *run) noteTraits(state *offsets.State) {
	if t := &r.traits; t.Blind == "" && !t.HasTopic && len(topicsOf(state.Partitions)) > 1 {
		t.Blind = "it does not store _topic, and the pipeline loads several topics"
	}
	switch {
	case r.traits.Blind != "":
		r.report.limit("No row of the table was checked, because " + r.traits.Blind + ". " +
			"What was checked is that each bad message has its dead letter. " +
			"A MergeTree with the columns _topic, _partition and _offset can be checked in full.")
	case r.traits.Overwrites:
		r.report.limit("A row that is not there may have been replaced by a later one with its key, " +
			"so absent rows are counted as unverified.")
	case r.traits.Expires:
		r.report.limit("The table's TTL deletes rows. Absent rows before a partition's first row are counted as unverified. " +
			"A later one is listed as missing, though it may have expired out of turn: --from leaves out what is that old.")
	}
}

func (r *run) readState(ctx context.Context) (*offsets.State, error) {
	snapshot, err := r.Store.Read(ctx)
	if err != nil {
		return nil, err
	}
	return offsets.Decode(r.Pipeline, snapshot.Rows)
}

// patiently repeats a step while a service is away. The step must be safe to repeat.
func (r *run) patiently(ctx context.Context, step func() error) error {
	backoff := r.Runtime.Backoff(100*time.Millisecond, 5*time.Second)
	var since time.Time
	for {
		err := step()
		if _, away := errors.AsType[*handler.AwayError](err); !away {
			return err
		}
		if since.IsZero() {
			since = r.Runtime.Now()
		}
		if r.Runtime.Now().Sub(since) >= r.Patience {
			return err
		}
		r.Log.Warn("waiting to go on with the audit", "error", err)
		wait, _ := backoff.Next()
		if err := r.Runtime.Sleep(ctx, wait); err != nil {
			return err
		}
	}
}

func wrong(format string, args ...any) error {
	return &handler.ConfigError{Err: fmt.Errorf(format, args...)}
}
