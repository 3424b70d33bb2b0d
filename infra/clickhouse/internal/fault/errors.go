// Package fault sorts a server's and a driver's errors into those that the ports tell apart.
package fault

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	chgo "github.com/ClickHouse/clickhouse-go/v2"

	"sluice/handler"
)

// Exception is an error that a server sent.
type Exception struct {
	code    proto.Error
	message string
	address string
}

func (e *Exception) Error() string {
	return fmt.Sprintf("%s (ClickHouse at %s, code %d)", e.message, e.address, e.code)
}

// Classify marks a driver's error as the ports require.
func Classify(ctx context.Context, address string, err error) error {
	e := In(address, err)
	switch {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	case e == nil && ctx.Err() != nil:
		return Away("%s did not answer in time: %w", address, ctx.Err())
	case e == nil:
		return Away("%s: %w", address, err)
	case e.passing():
		return Away("%w", e)
	case e.login():
		return Misconfigured("ClickHouse at %s refused the login (code %d): the user is unknown, its password or certificate is wrong, "+
			"or it may not connect from here. Check SLUICE_CLICKHOUSE_DSN and SLUICE_CLICKHOUSE_PASSWORD", address, e.code)
	case e.code == proto.ErrAccessDenied:
		return Misconfigured("%w. To list the grants that are missing, run: sluice doctor", e)
	case e.code == proto.ErrUnknownDatabase:
		return Misconfigured("%w. Create the database, or correct its name in SLUICE_CLICKHOUSE_DSN, SLUICE_TABLE or SLUICE_STATE_DATABASE", e)
	case e.misconfigured():
		return Misconfigured("%w", e)
	}
	return e
}

// BlameRows marks the classified error of a statement that was given rows.
func BlameRows(err error) error {
	e, sent := errors.AsType[*Exception](err)
	switch {
	case !sent:
		return err
	case e.heavy():
		return &handler.RefusedError{Heavy: true, Err: e}
	case e.inRows():
		return &handler.RefusedError{Err: e}
	case IsAway(err) || e.misconfigured() || e.code == proto.ErrLogicalError:
		return err
	}
	return Away("%w", e)
}

// In finds the server's error in either driver's.
func In(address string, err error) *Exception {
	if e, ok := errors.AsType[*chgo.Exception](err); ok {
		return &Exception{proto.Error(e.Code), oneLine(e.Message), address}
	}
	if e, ok := ch.AsException(err); ok {
		return &Exception{e.Code, oneLine(e.Message), address}
	}
	return nil
}

// oneLine shortens a server's message, which may quote a whole statement.
func oneLine(message string) string {
	const most = 700
	message = strings.TrimPrefix(message, "DB::Exception: ")
	for _, tail := range []string{": while executing 'FUNCTION", ". Stack trace:"} {
		message, _, _ = strings.Cut(message, tail)
	}
	if len(message) > most {
		message = message[:most] + "…"
	}
	return strings.TrimSuffix(strings.Join(strings.Fields(strings.ToValidUTF8(message, "?")), " "), ".")
}

// Away makes an error that waiting may cure.
func Away(format string, args ...any) error {
	return &handler.AwayError{Service: "clickhouse", Err: fmt.Errorf(format, args...)}
}

// Misconfigured makes an error that a person must cure, in a setting or on the server.
func Misconfigured(format string, args ...any) error {
	return &handler.ConfigError{Err: fmt.Errorf(format, args...)}
}

// IsAway says that waiting may cure the error.
func IsAway(err error) bool {
	_, ok := errors.AsType[*handler.AwayError](err)
	return ok
}

// HasCode says that a server sent the error, with one of these codes.
func HasCode(err error, codes ...proto.Error) bool {
	e, ok := errors.AsType[*Exception](err)
	return ok && slices.Contains(codes, e.code)
}

// Said is what the server sent, without the advice that was added to it, or else the whole error.
func Said(err error) string {
	if e, ok := errors.AsType[*Exception](err); ok {
		return e.Error()
	}
	return err.Error()
}

// Rejected says that a server answered, and will answer the same next time.
func Rejected(err error) bool {
	_, sent := errors.AsType[*Exception](err)
	return sent && !IsAway(err)
}

// Callers carries the error of a caller's own function, such as a fence's
// check. It does not unwrap, since that error says nothing about this server.
type Callers struct{ Cause error }

func (e Callers) Error() string { return e.Cause.Error() }

// OfCaller gives a caller's own error back as it was, and leaves others alone.
func OfCaller(err error) error {
	if e, ok := errors.AsType[Callers](err); ok {
		return e.Cause
	}
	return err
}

// Final marks an error after which no other replica may be tried, because rows
// have already gone one way or the other.
type Final struct{ Err error }

func (f Final) Error() string { return f.Err.Error() }
func (f Final) Unwrap() error { return f.Err }
