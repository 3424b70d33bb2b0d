// Package handler holds sluice's use cases: load, recover, backfill and steer.
//
// It works on the small interfaces that it defines, and imports no driver. It
// starts no goroutine, reads no clock and draws no random number except through
// its Runtime.
package handler

import (
	"log/slog"
	"time"

	"sluice/coerce"
	"sluice/offsets"
)

// Pipeline is some topics, one table, and all that is needed to load the one
// into the other. Budget, Patience, OnShutdown and Heard are optional. All else must be
// set, with Options.Pipeline and Options.Group filled in.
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
	// OnShutdown, if set, is called when `sluice shutdown` ends a run.
	OnShutdown func()
	// Heard, if set, is shared by a process's successive runs of the pipeline, so
	// that a shutdown which falls between two of them is not missed.
	Heard *Heard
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
