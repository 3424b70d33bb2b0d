package clickhouse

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

// exception is an error that a server sent.
type exception struct {
	code    proto.Error
	message string
	address string
}

func (e *exception) Error() string {
	return fmt.Sprintf("%s (ClickHouse at %s, code %d)", e.message, e.address, e.code)
}

// passing says that waiting may cure the error.
func (e *exception) passing() bool {
	switch e.code {
	case proto.ErrTimeoutExceeded, proto.ErrQueryWithSameIDIsAlreadyRunning, proto.ErrMemoryLimitExceeded, proto.ErrTooManyParts,
		// A connection, ours or the server's.
		proto.ErrUnexpectedEndOfFile, proto.ErrAttemptToReadAfterEOF, proto.ErrCannotReadFromSocket, proto.ErrCannotWriteToSocket,
		proto.ErrDNSError, proto.ErrSocketTimeout, proto.ErrNetworkError, proto.ErrAllConnectionTriesFailed,
		proto.ErrNoRemoteShardAvailable, proto.ErrPocoException,
		// A limit on load.
		proto.ErrQuotaExceeded, proto.ErrTooManySimultaneousQueries, proto.ErrNoFreeConnection, proto.ErrReceivedErrorTooManyRequests,
		proto.ErrCannotScheduleTask, proto.ErrDeadlockAvoided, proto.ErrServerOverloaded,
		// A disk, an object store or the system.
		proto.ErrCannotReadFromFileDescriptor, proto.ErrCannotWriteToFileDescriptor, proto.ErrCannotOpenFile,
		proto.ErrCannotAllocateMemory, proto.ErrNotEnoughSpace, proto.ErrSystemError, proto.ErrS3Error, proto.ErrAzureBlobStorageError,
		// Replication or Keeper.
		proto.ErrNoZookeeper, proto.ErrTableIsReadOnly, proto.ErrUnexpectedZookeeperError, proto.ErrNoActiveReplicas,
		proto.ErrNoAvailableReplica, proto.ErrTooLessLiveReplicas, proto.ErrUnsatisfiedQuorumForPreviousWrite, proto.ErrReplicaIsNotInQuorum,
		proto.ErrUnknownStatusOfInsert, proto.ErrAllReplicasLost, proto.ErrCannotAssignAlter, proto.ErrNotALeader,
		proto.ErrDatabaseReplicationFailed, proto.ErrKeeperException,
		// A shutdown, a start or a KILL.
		proto.ErrTableIsDropped, proto.ErrAborted, proto.ErrQueryWasCancelled, proto.ErrNotInitialized, proto.ErrQueryWasCancelledByClient:
		return true
	}
	return false
}

// login says that the server does not let the user in.
func (e *exception) login() bool {
	return slices.Contains([]proto.Error{
		proto.ErrUnknownUser, proto.ErrWrongPassword, proto.ErrRequiredPassword,
		proto.ErrIPAddressNotAllowed, proto.ErrAuthenticationFailed, proto.ErrUserExpired,
	}, e.code)
}

// misconfigured says that a grant, a setting or a name is wrong.
func (e *exception) misconfigured() bool {
	return e.login() || slices.Contains([]proto.Error{
		proto.ErrUnknownTable, proto.ErrUnknownDatabase, proto.ErrAccessDenied, proto.ErrUnknownSetting, proto.ErrReadonly,
		proto.ErrDatabaseAccessDenied, proto.ErrQueryIsProhibited, proto.ErrSettingConstraintViolation, proto.ErrClusterDoesntExist,
	}, e.code)
}

// heavy says that the batch was too large, or took too long.
func (e *exception) heavy() bool {
	switch e.code {
	case proto.ErrMemoryLimitExceeded:
		// The limit for the whole server, or for the user, is reached by others too.
		return strings.Contains(e.message, "(for query)") || strings.Contains(e.message, "Query memory limit")
	case proto.ErrTooManyParts:
		return strings.Contains(e.message, "Too many partitions")
	}
	return slices.Contains([]proto.Error{
		proto.ErrTimeoutExceeded, proto.ErrTooManyRows, proto.ErrTooSlow,
		proto.ErrSetSizeLimitExceeded, proto.ErrTooManyBytes, proto.ErrTooManyRowsOrBytes,
	}, e.code)
}

// classify marks a driver's error as the ports require.
func classify(ctx context.Context, address string, err error) error {
	e := exceptionIn(address, err)
	switch {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	case e == nil && ctx.Err() != nil:
		return away("%s did not answer in time: %w", address, ctx.Err())
	case e == nil:
		return away("%s: %w", address, err)
	case e.passing():
		return away("%w", e)
	case e.login():
		return misconfigured("ClickHouse at %s refused the login (code %d): the user is unknown, its password or certificate is wrong, "+
			"or it may not connect from here. Check SLUICE_CLICKHOUSE_DSN and SLUICE_CLICKHOUSE_PASSWORD", address, e.code)
	case e.code == proto.ErrAccessDenied:
		return misconfigured("%w. To list the grants that are missing, run: sluice doctor", e)
	case e.code == proto.ErrUnknownDatabase:
		return misconfigured("%w. Create the database, or correct its name in SLUICE_CLICKHOUSE_DSN, SLUICE_TABLE or SLUICE_STATE_DATABASE", e)
	case e.misconfigured():
		return misconfigured("%w", e)
	}
	return e
}

// blameRows marks the classified error of a statement that was given rows.
func blameRows(err error) error {
	e, sent := errors.AsType[*exception](err)
	switch {
	case !sent:
		return err
	case e.heavy():
		return &handler.RefusedError{Heavy: true, Err: e}
	case e.passing() || e.misconfigured() || e.code == proto.ErrLogicalError:
		return err
	}
	return &handler.RefusedError{Err: e}
}

// exceptionIn finds the server's error in either driver's.
func exceptionIn(address string, err error) *exception {
	if e, ok := errors.AsType[*chgo.Exception](err); ok {
		return &exception{proto.Error(e.Code), oneLine(e.Message), address}
	}
	if e, ok := ch.AsException(err); ok {
		return &exception{e.Code, oneLine(e.Message), address}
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

func away(format string, args ...any) error {
	return &handler.AwayError{Service: "clickhouse", Err: fmt.Errorf(format, args...)}
}

func misconfigured(format string, args ...any) error {
	return &handler.ConfigError{Err: fmt.Errorf(format, args...)}
}

func isAway(err error) bool {
	_, ok := errors.AsType[*handler.AwayError](err)
	return ok
}

func hasCode(err error, codes ...proto.Error) bool {
	e, ok := errors.AsType[*exception](err)
	return ok && slices.Contains(codes, e.code)
}

// rejected says that a server answered, and will answer the same next time.
func rejected(err error) bool {
	e, ok := errors.AsType[*exception](err)
	return ok && !e.passing()
}

// callersError carries the error of a caller's own function, such as a fence's
// check. It does not unwrap, since that error says nothing about this server.
type callersError struct{ cause error }

func (e callersError) Error() string { return e.cause.Error() }

// callerError gives a caller's own error back as it was, and leaves others alone.
func callerError(err error) error {
	if e, ok := errors.AsType[callersError](err); ok {
		return e.cause
	}
	return err
}
