// Package handler holds sluice's use cases: load, recover, backfill and steer.
//
// It works on the small interfaces that it defines, and imports no driver. It
// starts no goroutine, reads no clock and draws no random number except through
// its Runtime.
package handler

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"sluice/coerce"
	"sluice/offsets"
)

// Pipeline is some topics, one table, and all that is needed to load the one
// into the other. Every field but Budget and Patience must be set, with
// Options.Pipeline and Options.Group filled in.
type Pipeline struct {
	Options Options
	// Format is the value of the FORMAT setting.
	Format string
	Codec  *coerce.Codec

	Kafka       Kafka
	Store       Store
	Target      Target
	DeadLetters DeadLetters
	History     History

	Runtime  Runtime
	Observer Observer
	// Budget is nil for a pipeline that has only its own bounds to keep.
	Budget Budget
	Log    *slog.Logger
	// Host names this machine in the state and the history.
	Host string
	// Patience is how long a service that is away is waited for. 0 is for ever.
	Patience time.Duration
}

// Run loads until ctx ends, the options or a shutdown end it, or it fails. When
// ctx ends it finishes the batches in hand, leaves the group and returns nil.
func (p *Pipeline) Run(ctx context.Context) error { return errors.ErrUnsupported }

// BackfillRequest is a range to load once.
type BackfillRequest struct {
	// To is the zero Point for "up to where the live lane began".
	From, To Point
	// Name is empty for a backfill that is known by its arguments as typed.
	Name string
	// Again loads also what other lanes have loaded or hold.
	Again bool
	// DryRun only reports, and writes nothing.
	DryRun bool
	// Progress, if set, is called at the start and whenever there is news.
	Progress func(BackfillReport)
}

// BackfillReport says how far a backfill, in all of its copies, has come.
type BackfillReport struct {
	Name string `json:"name"`
	// Resumed says that an earlier run or another copy fixed the offsets. Todo is
	// what was left when this run began.
	Resumed bool            `json:"resumed"`
	Todo    []offsets.Range `json:"todo"`
	// LeftOut is what other lanes have loaded or hold. Gone is what retention had
	// deleted, which the range may have begun in. Both are empty when Resumed.
	LeftOut []offsets.Range `json:"left_out"`
	Gone    []offsets.Range `json:"gone"`
	// Span and Remaining count offsets.
	Span      int64          `json:"span"`
	Remaining int64          `json:"remaining"`
	Total     offsets.Counts `json:"total"`
}

// Backfill loads a range once. It returns nil only when all of it is loaded.
func (p *Pipeline) Backfill(ctx context.Context, req BackfillRequest) (BackfillReport, error) {
	return BackfillReport{}, errors.ErrUnsupported
}

// CancelBackfill gives up what the named backfill has not loaded, so that it no
// longer holds those offsets.
func (p *Pipeline) CancelBackfill(ctx context.Context, req BackfillRequest, confirm Confirm) (Change, error) {
	return Change{}, errors.ErrUnsupported
}

// Redrive loads the dead letters again, once each. It resumes a redrive that was
// cut short. Those that are still bad stay, with their new reason.
func (p *Pipeline) Redrive(ctx context.Context) (offsets.Counts, error) {
	return offsets.Counts{}, errors.ErrUnsupported
}

// Change is what a command is about to do, or has done.
type Change struct {
	// Summary is one or more sentences for a person.
	Summary string `json:"summary"`
	// Skipped will not be loaded, and Repeated may be loaded a second time.
	Skipped  []offsets.Range `json:"skipped,omitempty"`
	Repeated []offsets.Range `json:"repeated,omitempty"`
}

// Confirm shows a change to a person, and returns ErrDeclined unless they agree.
type Confirm func(Change) error

// Pause stops new batches, and returns once the pending ones have finished.
func (p *Pipeline) Pause(ctx context.Context) error { return errors.ErrUnsupported }

// Resume undoes Pause.
func (p *Pipeline) Resume(ctx context.Context) error { return errors.ErrUnsupported }

// Restart makes running workers finish their batches and return ErrRestart.
func (p *Pipeline) Restart(ctx context.Context) error { return errors.ErrUnsupported }

// Shutdown makes running workers finish their batches and exit.
func (p *Pipeline) Shutdown(ctx context.Context) error { return errors.ErrUnsupported }

// ResetRequest says where the live lane goes: all of it to a point, or single
// partitions to offsets.
type ResetRequest struct {
	To      Point
	Offsets map[offsets.Key]int64
}

// Reset moves the live lane. It is safe while workers run.
func (p *Pipeline) Reset(ctx context.Context, req ResetRequest, confirm Confirm) (Change, error) {
	return Change{}, errors.ErrUnsupported
}

// Remedy is a person's answer to a halt. Its values are the flags of `sluice resolve`.
type Remedy string

// The remedies.
const (
	// Replay sends all of a halted batch again, and may repeat rows.
	Replay Remedy = "replay"
	// SkipBatch gives up a halted batch, and may lose rows.
	SkipBatch Remedy = "skip"
	// DeadLetter puts all of a halted batch's messages in the dead letters.
	DeadLetter Remedy = "dead-letter"
	// RaiseDeadline gives a halted batch ResolveRequest.Deadline for its inserts.
	RaiseDeadline Remedy = "deadline"
	// SkipGap accepts the loss of what retention has deleted.
	SkipGap Remedy = "skip-gap"
	// AdoptTopic goes on with a recreated or truncated log.
	AdoptTopic Remedy = "adopt-topic"
	// AcceptChange stores this configuration's cluster, topics, format and target.
	AcceptChange Remedy = "accept-change"
	// FromCommits rebuilds a lost state from the group's commits.
	FromCommits Remedy = "from-commits"
	// StartOver replaces a lost state with a new one, at START.
	StartOver Remedy = "start-over"
)

// Trouble is something that stops a pipeline, and the ways out.
type Trouble struct {
	Lane string `json:"lane"`
	// Kind is a halt's kind, or "conflict".
	Kind     string          `json:"kind"`
	Message  string          `json:"message"`
	Ranges   []offsets.Range `json:"ranges,omitempty"`
	Remedies []Remedy        `json:"remedies"`
}

// Troubles lists what is in doubt, missing or in conflict. It writes nothing.
func (p *Pipeline) Troubles(ctx context.Context) ([]Trouble, error) {
	return nil, errors.ErrUnsupported
}

// ResolveRequest is a remedy with its argument.
type ResolveRequest struct {
	Remedy   Remedy
	Deadline time.Duration
}

// Resolve applies a remedy to the first trouble that it fits, and records what
// was given up.
func (p *Pipeline) Resolve(ctx context.Context, req ResolveRequest, confirm Confirm) (Change, error) {
	return Change{}, errors.ErrUnsupported
}
