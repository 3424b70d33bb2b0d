package handler

import (
	"errors"
	"fmt"
	"slices"
)

// AwayError marks a failure that waiting may cure. Every port wraps such
// failures in it, and leaves the retry to the handler. Any other error ends the run.
//
// A call that failed this way may still have taken effect, or may yet.
type AwayError struct {
	// Service is "kafka", "clickhouse" or "registry".
	Service string
	Err     error
}

func (e *AwayError) Error() string { return e.Service + " is not available: " + e.Err.Error() }
func (e *AwayError) Unwrap() error { return e.Err }

// ConfigError marks wrong usage or configuration: an unknown topic or table, a
// wrong password, a missing grant, an unsafe table. It means exit code 2.
//
// Exit code 3 is an *offsets.Halt. Any other error is 1: running again is safe.
type ConfigError struct{ Err error }

func (e *ConfigError) Error() string { return e.Err.Error() }
func (e *ConfigError) Unwrap() error { return e.Err }

// RefusedError is the server's refusal of an insert or a dry run, for a cause
// that lies in the batch. Part of the batch may have landed.
type RefusedError struct {
	// Heavy says that the cause is the batch's size or the time that it took.
	// Otherwise something threw on its rows: the transform, a constraint, a
	// column's expression or a view.
	Heavy bool
	Err   error
}

func (e *RefusedError) Error() string { return e.Err.Error() }
func (e *RefusedError) Unwrap() error { return e.Err }

// ErrTableChanged says that the table is not as it was described. No row was sent.
var ErrTableChanged = errors.New("the table has changed")

// ErrRestart ends a run that `sluice restart` reached. The caller closes every
// connection, reads its configuration again, and starts a new run.
var ErrRestart = errors.New("a restart was asked for")

// ErrDeclined says that a person answered no. Nothing was changed.
var ErrDeclined = errors.New("not confirmed, so nothing was changed")

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// unless returns err, or nil if it is one of those expected.
func unless(err error, expected ...error) error {
	if slices.ContainsFunc(expected, func(e error) bool { return errors.Is(err, e) }) {
		return nil
	}
	return err
}

func misconfigured(format string, args ...any) error {
	return &ConfigError{fmt.Errorf(format, args...)}
}
